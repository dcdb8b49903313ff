"""A dtype and a shape as a caller may give them, checked."""

from collections.abc import Iterable

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the other small types)
import numpy as np
from numpy.typing import DTypeLike

from workbench.errors import InputError
from workbench.tensors.types import DType, Shape


def as_dtype(given: DTypeLike) -> DType:
    try:
        return np.dtype(given)
    except (TypeError, ValueError) as problem:
        raise InputError(f"{given!r} is not a dtype, such as 'float32' or 'uint8'") from problem


def as_shape(given: int | Iterable[int | None]) -> Shape:
    sizes = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(size is None or (isinstance(size, int | np.integer) and size >= 0) for size in sizes):
        raise InputError(f"a shape is whole numbers that are not negative, not {given!r}")
    return tuple(None if size is None else int(size) for size in sizes)


def native(dtype: DType) -> DType:
    """The same type in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")
