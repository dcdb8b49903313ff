"""Counting the elements in which two tensors differ."""

import numpy as np
from numpy.typing import ArrayLike

from workbench.errors import InputError
from workbench.tensors.requests import native
from workbench.tensors.types import describe, is_float


def count_mismatches(a: ArrayLike, b: ArrayLike, tolerance: float = 0) -> int:
    """How many elements are more than `tolerance` apart. The two must have the same dtype and shape.

    NaN matches only NaN, and an infinity only itself. Integers are compared exactly, however large.
    """
    a = np.asarray(a)
    b = np.asarray(b)
    if a.shape != b.shape or native(a.dtype) != native(b.dtype):
        raise InputError(f"cannot compare {describe(a.dtype, a.shape)} with {describe(b.dtype, b.shape)}")
    if not 0 <= tolerance < np.inf:
        raise InputError(f"a tolerance is a finite number that is not negative, not {tolerance}")
    if is_float(a.dtype) or a.dtype.kind == "c":
        wide = np.complex128 if a.dtype.kind == "c" else np.float64
        with np.errstate(over="ignore"):
            differ = ~np.isclose(a.astype(wide), b.astype(wide), rtol=0, atol=tolerance, equal_nan=True)
    elif a.dtype.name.startswith(("int", "uint")):
        # In uint64 the larger less the smaller is right, even where the type's own subtraction would wrap.
        differ = np.subtract(np.maximum(a, b).astype(np.uint64), np.minimum(a, b).astype(np.uint64)) > int(tolerance)
    else:
        differ = a != b
    return int(np.count_nonzero(differ))
