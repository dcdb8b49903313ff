"""Seeded random tensors of any numeric type."""

from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from workbench.errors import InputError, ModelError
from workbench.limits import reports_memory, require_memory
from workbench.tensors.layout import Sizes
from workbench.tensors.requests import as_dtype, as_shape, native
from workbench.tensors.types import Array, DType, TensorType, is_float

_BYTES_A_NUMBER = 32  # while it is drawn: four arrays of 64 bits


@reports_memory
def random_tensor(
    shape: int | Iterable[int],
    dtype: DTypeLike = "float32",
    low: float | None = None,
    high: float | None = None,
    *,
    seed: int | np.random.Generator = 0,
) -> Array:
    """Uniform values, the same for the same seed.

    Integers and booleans lie in [low, high], by default the type's whole range. Floats, and both parts of complex
    numbers, lie in [low, high) even after rounding to the type, by default [0, 1).
    """
    kind = TensorType(native(as_dtype(dtype)), as_shape(shape))
    if not kind.is_static:
        raise InputError(f"cannot fill {kind}, which has an open size")
    try:
        require_memory(_BYTES_A_NUMBER * kind.size, f"a random {kind}")
    except ModelError as problem:
        raise InputError(str(problem)) from None
    try:
        rng = np.random.default_rng(seed)
    except (TypeError, ValueError) as problem:
        raise InputError(f"a seed is a whole number that is not negative, not {seed!r}") from problem
    if kind.dtype.kind == "c":
        parts = random_tensor((*kind.sizes, 2), np.finfo(kind.dtype).dtype, low, high, seed=rng)
        return parts.view(kind.dtype).reshape(kind.sizes)
    if is_float(kind.dtype):
        return _floats(rng, kind.sizes, kind.dtype, 0 if low is None else low, 1 if high is None else high)
    if not kind.dtype.name.startswith(("int", "uint", "bool")):
        raise InputError(f"cannot fill {kind} at random, since it is not numeric")
    return _integers(rng, kind.sizes, kind.dtype, low, high)


def _limits(dtype: DType) -> tuple[Any, Any]:
    info = (ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo)(dtype)
    return info.min, info.max


def _integers(rng: np.random.Generator, shape: Sizes, dtype: DType, low: float | None, high: float | None) -> Array:
    least, most = (0, 1) if dtype.kind == "b" else _limits(dtype)
    low = least if low is None else low
    high = most if high is None else high
    if not least <= low <= high <= most or low % 1 or high % 1:
        raise InputError(f"bounds for {dtype} are whole numbers from {least} up to {most}, not {low} and {high}")
    return rng.integers(int(low), int(high), shape, np.int64 if least else np.uint64, endpoint=True).astype(dtype)


def _floats(rng: np.random.Generator, shape: Sizes, dtype: DType, low: float, high: float) -> Array:
    least, most = map(float, _limits(dtype))
    low = float(low)
    high = float(high)
    if not least <= low < high <= most:
        raise InputError(f"bounds for {dtype} rise from {least:g} to at most {most:g}, not from {low:g} to {high:g}")
    # Rounding to the type can carry a value over either bound, so find the outermost values that lie within them.
    first, last, bottom, top = np.array([low, high, least, most]).astype(dtype)
    first = float(np.nextafter(first, top) if float(first) < low else first)
    last = float(np.nextafter(last, bottom) if float(last) >= high else last)
    if first > last:
        raise InputError(f"{dtype} has no value from {low} up to {high}; widen the bounds")
    share = rng.random(shape)
    return np.asarray(np.clip(low * (1 - share) + high * share, first, last)).astype(dtype)  # high - low may overflow
