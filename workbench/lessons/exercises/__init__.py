"""The judges of the lessons' exercises, by name.

A judge takes an answer, raises `AssertionError` with a hint if it is wrong, and else returns a remark. It tries a
function on several cases, and takes the truth from the runtime or from NumPy, never from the folded solution.
"""

from workbench.lessons.exercises import integers, kernels, memory, models, timelines, windows  # noqa: F401
from workbench.lessons.exercises.judging import JUDGES

__all__ = ["JUDGES"]
