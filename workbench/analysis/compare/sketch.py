"""A few numbers that stand for a tensor, so that all of one model's tensors can be held beside another's."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from workbench.tensors.types import Array

_COLUMNS = 61  # a prime, so that a column is no one channel or row of the tensor
_SUMS = 4
_BLOCK = 2048  # rows that are widened to float64 at a time
SIZE = _SUMS * _COLUMNS


@dataclass(frozen=True)
class Sketch:
    """`sums` add up the elements with random signs. Those of two tensors are about as far apart as the tensors are.

    Every element counts, so a difference in one channel shows. NaNs and infinities count as zero.
    """

    shape: tuple[int, ...]
    sums: Array
    norm: float

    @classmethod
    def of(cls, tensor: Array) -> "Sketch":
        flat = tensor.reshape(-1)
        sums = np.zeros((_SUMS, _COLUMNS))
        squares = 0.0
        for block, start in enumerate(range(0, flat.size, _BLOCK * _COLUMNS)):
            piece = flat[start : start + _BLOCK * _COLUMNS]
            numbers = np.zeros(-(-piece.size // _COLUMNS) * _COLUMNS)
            np.copyto(numbers[: piece.size], piece, casting="unsafe", where=np.isfinite(piece))
            rows = numbers.reshape(-1, _COLUMNS)
            sums += _signs(block % 64)[:, : len(rows)] @ rows
            squares += float(numbers @ numbers)
        return cls(tensor.shape, sums.ravel() / np.sqrt(_SUMS), squares**0.5)


@cache
def _signs(block: int) -> Array:
    return np.random.default_rng(block).choice([-1.0, 1.0], (_SUMS, _BLOCK))
