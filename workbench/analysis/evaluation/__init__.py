"""`wb.evaluate`: a pipeline over a data set.

`data` and `lists` find the images and what is known of them, a `Task` turns one prediction into the cells of a row,
`results` keeps the rows in a file, and `report` works the figures out from that file alone.
"""

from workbench.analysis.evaluation.report import Evaluation
from workbench.analysis.evaluation.run import evaluate

__all__ = ["Evaluation", "evaluate"]
