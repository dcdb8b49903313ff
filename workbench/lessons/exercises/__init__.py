"""The judges of the lessons' exercises, by name.

A judge takes an answer, raises `AssertionError` with a hint if it is wrong, and else returns a remark. It tries a
function on several cases, and takes the truth from the runtime or from NumPy, never from the folded solution. A hint
names a mistake only if that mistake gives the very numbers that the answer gave.
"""

from workbench.lessons.exercises import (  # noqa: F401
    heat,
    integers,
    kernels,
    memory,
    models,
    timelines,
    transformers,
    windows,
)
from workbench.lessons.exercises.judging import JUDGES

__all__ = ["JUDGES"]
