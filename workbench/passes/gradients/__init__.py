"""Gradients as a graph-to-graph pass, between specialising and optimising. They are for explaining, not for training.

`backward.py` is the pass. The other modules fill the table of rules when they are imported.
"""

from workbench.passes.gradients import elementwise, layers, movement, reductions, sampling
from workbench.passes.gradients.backward import Report, differentiate, gradient_alone
from workbench.passes.gradients.terms import Term

__all__ = [
    "Report",
    "Term",
    "differentiate",
    "elementwise",
    "gradient_alone",
    "layers",
    "movement",
    "reductions",
    "sampling",
]
