"""What the judges share."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from workbench.tensors.types import Array

JUDGES: dict[str, Callable[..., str]] = {}
J = TypeVar("J", bound=Callable[..., str])


class UntriedError(Exception):
    """The answer still has its three dots."""


def judge(function: J) -> J:
    """Make `output_size` the judge of the exercise "output size"."""
    JUDGES[function.__name__.replace("_", " ")] = function
    return function


def expect(condition: object, hint: str) -> None:
    """An assertion that `python -O` cannot take out."""
    if not condition:
        raise AssertionError(hint)


def numbers(value: Any, shape: tuple[int, ...] = ()) -> Array:
    """An answer as an array of that shape."""
    expect(value is not None, "That gave None. Is a `return` missing?")
    array = np.asarray(value)
    wanted = f"an array of shape {shape}" if shape else "one number"
    expect(array.dtype.kind in "biuf", f"The answer should be {wanted}, and yours is a {type(value).__name__}.")
    expect(array.shape == shape, f"The answer should be {wanted}, and yours has the shape {array.shape}.")
    return array


def close(mine: Array, truth: Any, tolerance: float = 1e-4) -> bool:
    """Within a fraction of the largest true value."""
    return bool(np.abs(mine.astype(float) - truth).max() <= tolerance * np.abs(truth).max())


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
