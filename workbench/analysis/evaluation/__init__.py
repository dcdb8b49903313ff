"""`wb.evaluate`: a pipeline over a data set.

`data` finds the images and what is known of them. `survey` settles what the data leaves open: the `numbering` of its
classes and the `orientation` of its boxes and masks. On the workers, `rows` has one of the `tasks` turn each
prediction into cells. `results` keeps the rows in a file, and `report` works the figures out from that file alone.
"""

from workbench.analysis.evaluation.report import Evaluation
from workbench.analysis.evaluation.run import evaluate

__all__ = ["Evaluation", "evaluate"]
