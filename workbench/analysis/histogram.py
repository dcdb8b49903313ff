"""What values a tensor takes, gathered in one pass, and the range that 8 bits should cover."""

import math
from dataclasses import dataclass, field

import numpy as np

from workbench.tensors.types import Array

STEPS = 255  # between the least and the greatest 8-bit integer
_SHRINKAGES = np.geomspace(1, 1 / 64, 97)  # the fractions of an extreme at which clipping is tried


@dataclass(frozen=True, eq=False)
class Histogram:
    """A value's bin is the upper half of its float32, so each bin is under 0.8% wide and none depends on the data.

    Histograms therefore add up exactly, in any order. Only bins that are in use are stored. `low` and `high` are the
    exact extremes, and `broken` counts the NaNs and infinities, which are in no bin.
    """

    bins: Array = field(default_factory=lambda: np.zeros(0, np.uint32))
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    low: float = math.inf
    high: float = -math.inf
    broken: int = 0

    @classmethod
    def of(cls, tensor: Array) -> "Histogram":
        values = np.asarray(tensor, np.float32).ravel("K")
        if not values.size:
            return cls()
        low = float(values.min())
        high = float(values.max())
        if not math.isfinite(high - low):
            finite = values[np.isfinite(values)]
            return cls.of(finite) + cls(broken=values.size - finite.size)
        counts = np.bincount(values.view(np.uint32) >> 16)
        (bins,) = counts.nonzero()
        return cls(bins.astype(np.uint32), counts[bins], low, high)

    def __add__(self, other: "Histogram") -> "Histogram":
        bins = np.union1d(self.bins, other.bins)
        counts = np.zeros(len(bins), np.int64)
        for each in (self, other):
            counts[bins.searchsorted(each.bins)] += each.counts
        return Histogram(bins, counts, min(self.low, other.low), max(self.high, other.high), self.broken + other.broken)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    def between(self, edges: Array) -> Array:
        """About how many values lie between each of these rising numbers and the next."""
        starts, ends, counts = self._spans()
        return np.diff([(np.clip((edge - starts) / (ends - starts + 1e-45), 0, 1) * counts).sum() for edge in edges])

    def extremes(self) -> tuple[float, float]:
        """Like the other ranges, this includes zero, which padding needs to be exact."""
        return min(self.low, 0), max(self.high, 0)

    def percentiles(self, percent: float) -> tuple[float, float]:
        """The range that leaves out at most `100 - percent` percent of the values at each end."""
        if not self.total:
            return 0, 0
        starts, ends, counts = self._spans()
        spare = self.total * (100 - percent) / 100
        first, last = (side.cumsum().searchsorted(spare, "right") for side in (counts, counts[::-1]))
        return min(float(starts[first]), 0), max(float(ends[-1 - last]), 0)

    def clipped(self, low: float, high: float) -> float:
        """The sum of the squared errors of clipping to this range."""
        starts, ends, counts = self._spans()
        values = (starts + ends) / 2
        return float((values - values.clip(low, high)) ** 2 @ counts)

    def least_squares(self, clipping_weight: float = 1) -> tuple[float, float]:
        """The range for which clipping and rounding together give the least squared error."""
        starts, ends, counts = self._spans()
        values = (starts + ends) / 2
        (least, greatest) = self.extremes()

        def best(lows: Array | float, highs: Array | float) -> tuple[float, float]:
            low, high = (side[:, None] for side in np.broadcast_arrays(lows, highs))
            clipping = clipping_weight * (values - np.clip(values, low, high)) ** 2
            rounding = np.minimum(((high - low) / STEPS) ** 2 / 12, values**2)  # what is near zero becomes zero
            at = ((clipping + rounding) * counts).sum(1).argmin()
            return float(low[at, 0]), float(high[at, 0])

        low, high = best(least * _SHRINKAGES, greatest * _SHRINKAGES)
        if least < 0 < greatest:
            low, high = best(least * _SHRINKAGES, high)
            low, high = best(low, greatest * _SHRINKAGES)
        return low, high

    def _spans(self) -> tuple[Array, Array, Array]:
        """Where each bin starts and ends, and its count, in rising order."""
        bounds = (self.bins << 16 | np.array([[0], [0xFFFF]], np.uint32)).view(np.float32).astype(np.float64)
        starts, ends = np.sort(bounds.clip(self.low, self.high), 0)
        order = starts.argsort()
        return starts[order], ends[order], self.counts[order]
