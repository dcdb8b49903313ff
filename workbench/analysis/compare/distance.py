"""How far one tensor is from another."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.tensors.types import Array

_CHUNK = 1 << 16  # elements widened to float64 at a time


@dataclass
class Distance:
    """The size of the difference as a fraction of the size of the expected values, over all the pairs so far.

    Equal NaNs and infinities agree. Any others, or a difference of shape, make the distance infinite.
    """

    noise: float = 0
    signal: float = 0

    @classmethod
    def between(cls, expected: Array, actual: Array) -> "Distance":
        distance = cls()
        distance.add(expected, actual)
        return distance

    def add(self, expected: Array, actual: Array) -> None:
        if expected.shape != actual.shape:
            self.noise = math.inf
            return
        flags = ["external_loop", "buffered", "zerosize_ok"]
        widened = [np.float64] * 2
        chunks = np.nditer([expected, actual], flags, op_dtypes=widened, casting="unsafe", buffersize=_CHUNK)  # type: ignore[call-overload]
        for x, y in chunks:
            with np.errstate(all="ignore"):
                noise = np.square(y - x).sum()
                signal = np.square(x).sum()
            if not np.isfinite(noise):
                finite = np.isfinite(x) & np.isfinite(y)
                agree = np.array_equal(x[~finite], y[~finite], equal_nan=True)
                noise = np.square(y[finite] - x[finite]).sum() if agree else np.inf
                signal = np.square(x[finite]).sum()
            self.noise, self.signal = self.noise + float(noise), self.signal + float(signal)

    def __add__(self, other: "Distance") -> "Distance":
        return Distance(self.noise + other.noise, self.signal + other.signal)

    def __mul__(self, weight: float) -> "Distance":
        return Distance(self.noise * weight, self.signal * weight)

    def __float__(self) -> float:
        return math.sqrt(self.noise / self.signal) if self.signal else math.inf if self.noise else 0.0


def distances(expected: Iterable[Sequence[Array]], actual: Iterable[Sequence[Array]]) -> list[float]:
    """For each of a model's outputs, given all of them for each of several inputs."""
    totals: dict[int, Distance] = {}
    for wanted, got in zip(expected, actual, strict=True):
        for at, pair in enumerate(zip(wanted, got, strict=True)):
            totals.setdefault(at, Distance()).add(*pair)
    return [float(total) for total in totals.values()]


def format_error(error: float) -> str:
    """A percentage, or a power of ten where that would be all zeros."""
    if error in (0, math.inf):
        return "0" if error == 0 else "∞"
    if error < 0.95e-4:
        return f"{error:.0e}".replace("e-0", "e-")
    return f"{error:.0%}" if error >= 0.0995 else f"{error * 100:.2g}%"
