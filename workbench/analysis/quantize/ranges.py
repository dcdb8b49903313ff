"""Choose each rounded tensor's range, and the scale that moves from its outlying channels into the weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TypeAlias

import numpy as np

from workbench.analysis.calibration import Calibration
from workbench.analysis.histogram import STEPS, Histogram
from workbench.analysis.quantize.rounding import Rounding, is_product
from workbench.analysis.quantize.sensitivity import Sensitivity
from workbench.analysis.quantize.weights import Filters, least_scales
from workbench.errors import InputError, check_choice
from workbench.graph.graph import Graph, Node, Value
from workbench.tensors.types import Array, Quant

Method: TypeAlias = Callable[[Histogram], tuple[float, float]]

SMALLEST_SCALE = 1e-15  # the product of two is still an ordinary float32
MACS_PER_PASS = 30  # a pass over a float tensor takes about as long as so many multiplications for each element
_FILTERS_TRIED = 96  # of a layer, to estimate the harm of rounding all
_LEFT_BY_COMPENSATION = 0.5  # of the harm of rounding each weight by itself
_HEADROOM = 1.3  # over a channel's extremes, which vary more between inputs than a whole tensor's do
_DETECTOR_HEADROOM = 1.5
_CAUTION = 4  # other inputs will be clipped more than those that calibrated
_POWERS = ((0.25, 0), (0.5, 0), (0.75, 0), (1, 0), (0.25, 0.25), (0.5, 0.5), (0.75, 0.25), (1, 0.5))


@dataclass(frozen=True, eq=False)
class Range:
    """What 8 bits cover of a tensor, once each channel is divided by its entry of `divisors`, if there are any."""

    low: float
    high: float
    divisors: Array | None = None

    @property
    def quant(self) -> Quant:
        span = self.high - self.low
        scale = np.float32(max(span / STEPS, SMALLEST_SCALE) if span > 0 else 1 / STEPS)
        # Runtimes fuse a clamp only if the range is within it, so the scale must not have been rounded up.
        scale = np.nextafter(scale, np.float32(0)) if float(scale) * STEPS > span else scale
        return Quant.of(scale, np.clip(round(-self.low / float(scale)), 0, STEPS))


def named_method(name: str, percentile: float) -> Method | None:
    """None for "auto", which looks beyond the histogram."""
    methods: dict[str, Method | None] = {
        "auto": None,
        "minmax": Histogram.extremes,
        "percentile": partial(Histogram.percentiles, percent=percentile),
        "mse": Histogram.least_squares,
    }
    check_choice("method", name, methods)
    if not isinstance(percentile, Real) or not 50 < percentile <= 100:
        raise InputError(f"percentile must be over 50 and at most 100, such as 99.99, not {percentile!r}")
    return methods[name]


def histogram_of(x: Value, calibration: Calibration) -> Histogram:
    histogram = calibration.histograms.get(x.name)
    if histogram is None:
        raise InputError(f"the calibration is of another model: it has no tensor {x.name!r}")
    if histogram.broken:
        raise InputError(
            f"tensor {x.name!r} held NaN or infinity during calibration; "
            "check the inputs, or name the nodes that make and read it in keep_float="
        )
    return histogram


def ranges_by(method: Method | None, rounding: Rounding, calibration: Calibration) -> dict[Value, Range]:
    """From the histograms alone. With no method, what a matrix product reads is not clipped: its outliers matter."""

    def usual(x: Value) -> Method:
        return Histogram.extremes if rounding.channel_axes.get(x) == -1 else Histogram.least_squares

    return {x: Range(*(method or usual(x))(histogram_of(x, calibration))) for x in rounding.sources}


class Harm:
    """Estimates of the squared relative error that each rounding adds to the output, and the ranges with the least."""

    def __init__(
        self, graph: Graph, rounding: Rounding, calibration: Calibration, sensitivity: Sensitivity, bits: int | None
    ) -> None:
        self.sensitivity = sensitivity
        self.macs = max(sum(layer.macs for layer in sensitivity.layers.values()), 1)
        self._calibration = calibration
        self._bits = bits
        self._readers = {x: [node for node in graph.readers[x] if node in rounding.integer] for x in rounding.ranges}
        self.ranges = {x: self._clipped(x) for x in rounding.ranges}
        self._smooth([x for x in rounding.sources if self._can_smooth(x, rounding)], rounding)

    def of_tensor(self, x: Value, covered: Range) -> float:
        found = self.sensitivity.tensors[x]
        step = (covered.high - covered.low) / STEPS
        if covered.divisors is not None:
            return float(np.sum(found.harm * covered.divisors**2)) * step**2 / 12
        clipped = histogram_of(x, self._calibration).clipped(covered.low, covered.high) / self._calibration.count
        return found.total * step**2 / 12 + found.clipping_harm * clipped

    def of_weights(self, node: Node, candidates: Sequence[Range]) -> Array:
        """For each of several ranges of the layer's input."""
        found = self.sensitivity.layers[node]
        harms = np.zeros(len(candidates))
        if not found.places:
            return harms
        filters = Filters(node)
        matrix = filters.matrix()
        channels = filters.channels
        stride = -(-matrix.shape[2] // _FILTERS_TRIED)
        tried = np.ascontiguousarray(matrix[..., ::stride])
        harm = np.reshape(found.harm, (filters.groups, -1))
        harm = np.add.reduceat(harm, range(0, harm.shape[1], stride), 1)
        powers = np.einsum("gbii->gbi", found.moments).reshape(filters.groups, -1)[:, : matrix.shape[1]]
        for at, covered in enumerate(candidates):
            divisors = np.ones(channels.shape, np.float32) if covered.divisors is None else covered.divisors[channels]
            steps = least_scales(tried * divisors[..., None], filters.limits(self._bits))
            harms[at] = (harm * steps**2).sum(1) @ (powers / divisors**2).sum(1) / 12
        return _LEFT_BY_COMPENSATION * harms

    def _clipped(self, x: Value) -> Range:
        found = self.sensitivity.tensors[x]
        histogram = histogram_of(x, self._calibration)
        if not found.total > 0:
            return Range(*histogram.extremes())
        weight = found.clipping_harm * found.elements / found.total
        return Range(*histogram.least_squares(_CAUTION * max(weight, 1)))

    def _can_smooth(self, x: Value, rounding: Rounding) -> bool:
        """It takes a multiplication in float before the rounding, and weights in every reader."""
        readers = self._readers[x]
        has_weights = bool(readers) and all(map(is_product, readers)) and len({type(n.op) for n in readers}) == 1
        is_known = x.name in (self._calibration.extremes or ()) and np.ndim(self.sensitivity.tensors[x].harm) == 1
        return has_weights and is_known and x not in rounding.results

    def _smooth(self, tensors: Sequence[Value], rounding: Rounding) -> None:
        """Where that takes away a larger share of the harm than it adds to the time."""
        best = {}
        for x in tensors:
            candidates = [self.ranges[x], *self._smoothings(x)]
            harms = np.array([self.of_tensor(x, each) for each in candidates])
            harms += sum(self.of_weights(node, candidates) for node in self._readers[x])
            best[x] = candidates[harms.argmin()], harms.min(), harms[0] - harms.min()
        total = sum(best[x][1] if x in best else self.of_tensor(x, self.ranges[x]) for x in rounding.sources)
        for x, (smoothed, _, gain) in best.items():
            if gain > total * MACS_PER_PASS * self.sensitivity.tensors[x].size / self.macs:
                self.ranges[x] = smoothed

    def _smoothings(self, x: Value) -> Iterator[Range]:
        """After SmoothQuant (Xiao and others, 2023): powers of each channel's peak, and of its largest weight."""
        assert self._calibration.extremes is not None
        lows, highs = _expected_extremes(*self._calibration.extremes[x.name])
        peaks = np.maximum(-lows, highs)
        weights = np.zeros_like(peaks)
        for filters in map(Filters, self._readers[x]):
            np.maximum.at(weights, filters.channels, np.abs(filters.matrix()).max(2))
        if not peaks.any() or not weights.any():
            return
        peaks = np.maximum(peaks, np.quantile(peaks[peaks > 0], 0.1))
        weights = np.maximum(weights, np.median(weights[weights > 0]) / 4)
        for of_peaks, of_weights in _POWERS:
            divisors = peaks**of_peaks / weights**of_weights
            divisors = (divisors / np.median(divisors)).astype(np.float32)
            yield Range(min(float((lows / divisors).min()), 0), max(float((highs / divisors).max()), 0), divisors)


def _expected_extremes(lows: Array, highs: Array) -> tuple[Array, Array]:
    """What each channel may reach on other inputs.

    After a Relu or a GELU a channel is a detector, of fur or of wheels. One that was quiet in calibration may be as
    loud as any on the next picture, so only the few that stand far above the others count as outliers.
    """
    if -lows.min() < highs.max() / 4:
        loud = min(_DETECTOR_HEADROOM * np.quantile(highs, 0.99), highs.max())
        return lows, _HEADROOM * np.maximum(highs, loud)
    return _HEADROOM * np.minimum(lows, np.median(lows)), _HEADROOM * np.maximum(highs, np.median(highs))
