"""What a tensor's numbers are like, and the colours that stand for them."""

from dataclasses import dataclass

import numpy as np

from workbench.tensors.types import Array
from workbench.views.theme import colour_map, rgb

BINS = 48
NAN_COLOUR, INFINITY_COLOUR = "#ff00e6", "#39ff14"  # in neither colour map


@dataclass(frozen=True)
class Scale:
    """The range of numbers that the colours span. One that has both signs is centred on zero, which is white."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> "Scale":
        """The rarest values at either end are left out, or a few outliers would make all the rest one colour."""
        sample = values.ravel()[:: values.size // 20_000 | 1]
        finite = sample[np.isfinite(sample)]
        if not finite.size:
            return cls(0, 0)
        low, high = np.quantile(finite, (0.002, 0.998), method="nearest").tolist()
        if low == high:
            low = float(finite.min())
            high = float(finite.max())
        return cls(-max(-low, high), max(-low, high)) if low < 0 < high else cls(low, high)

    def colours(self, values: Array) -> Array:
        """uint8 RGB on a new last axis."""
        pixels = colour_map(fractions(values, self.low, self.high), "RdBu_r" if self.low < 0 < self.high else "viridis")
        return flagged(pixels, values[..., None])

    def strength(self, values: Array) -> Array:
        """From 0 to 1: how far each value is from the end of the scale that is nearest zero, or from zero itself."""
        parts = fractions(values, self.low, self.high)
        return np.abs(2 * parts - 1) if self.low < 0 < self.high else parts if self.high > 0 else 1 - parts


@dataclass(frozen=True)
class Statistics:
    """All but the counts of NaN and infinities are of the finite values, and are 0 if there are none."""

    count: int
    nans: int
    infinities: int
    first_broken: int | None  # the position of the first NaN or infinity
    zeros: int
    low: float
    high: float
    mean: float
    deviation: float
    histogram: Array  # BINS counts, from `low` to `high`
    scale: Scale

    @classmethod
    def of(cls, values: Array) -> "Statistics":
        """`values` has one axis."""
        good = np.isfinite(values)
        whole = bool(good.all())
        finite, nans = (values, 0) if whole else (values[good], int(np.isnan(values).sum()))
        counts = nans, values.size - finite.size - nans, None if whole else int(good.argmin())
        if not finite.size:
            return cls(values.size, *counts, 0, 0, 0, 0, 0, np.zeros(BINS, int), Scale(0, 0))
        low = float(finite.min())
        high = float(finite.max())
        zeros = int(np.count_nonzero(finite == 0))
        parts = fractions(finite, low, high)  # their squares, unlike the values', cannot overflow
        histogram = np.bincount(np.minimum(parts * BINS, BINS - 1).astype(np.uint8), minlength=BINS)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(finite.mean(dtype=np.float64))
        deviation = float(parts.std()) * 2 * (high / 2 - low / 2)
        return cls(values.size, *counts, zeros, low, high, mean, deviation, histogram, Scale.of(finite))


def fractions(values: Array, low: float, high: float) -> Array:
    """How far each value is from `low` to `high`, from 0 to 1. The halves keep the widest range from overflowing."""
    with np.errstate(all="ignore"):
        parts = (values / 2 - low / 2) / (high / 2 - low / 2)
    return np.asarray(np.fmin(np.fmax(parts, 0), 1))  # which turns NaN into 0


def flagged(pixels: Array, values: Array) -> Array:
    """`pixels`, marked wherever the last axis of `values` has a NaN or an infinity."""
    pixels[np.isinf(values).any(-1)] = rgb(INFINITY_COLOUR)
    pixels[np.isnan(values).any(-1)] = rgb(NAN_COLOUR)
    return pixels
