"""`wb.quantize`: an int8 model from a float one, with no training."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from workbench import ops
from workbench.analysis.calibration import Calibration, calibrate, model_in
from workbench.analysis.histogram import STEPS, Histogram
from workbench.analysis.progress import Progress
from workbench.analysis.quantize.assembly import as_model
from workbench.analysis.quantize.rounding import Rounding, choose_rounding, is_product, prepared
from workbench.errors import InputError, ModelError, check_choice
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.names import whole_name
from workbench.model import Model
from workbench.runtime.feeds import check_names
from workbench.tensors.types import Array, Quant
from workbench.vision.pipeline import Pipeline, metadata_of

UINT8 = np.dtype(np.uint8)
LARGEST_BIAS = 2**30  # in steps: the other half of an int32 is left for the sum
SMALLEST_SCALE = 1e-15  # the product of two is still an ordinary float32


def quantize(
    model: Model | Pipeline,
    inputs: Any,
    *,
    method: str = "mse",
    percentile: float = 99.999,
    per_channel: bool = True,
    weight_bits: int = 8,
    keep_float: Iterable[str] = (),
    client: Any = None,
    progress: Progress = True,
) -> Model:
    """A model that computes with uint8 activations and int8 weights. Its inputs and outputs stay as they were.

    Args:
        model: a float model of any format, or a `Pipeline` around one.
        inputs: typical inputs, read once and one at a time: an iterable of what `session.run` takes; for a pipeline, of
            pictures, or their folder. A `Calibration` may stand for them.
        method: how an activation's range is chosen: "minmax", "percentile", or "mse" for the least squared error.
        percentile: with that method, how many values in a hundred lie below the range's top, and above its bottom.
        per_channel: a scale for each filter's weights, not one for all of a layer's.
        weight_bits: 7 suits runtimes whose sums saturate on CPUs without VNNI. Ours never do.
        keep_float: names of source nodes to leave in float, each with the normalisation and clamp that follow it.
        client: a `distributed.Client`, whose workers then run the model on the inputs.
        progress: whether to show a bar, or a function that hears `(done, total)`.
    """
    network = model_in(model)
    if weight_bits not in range(2, 9):
        raise InputError(f"weight_bits must be from 2 to 8, not {weight_bits!r}")
    range_of = _method(method, percentile)
    kept = [keep_float] if isinstance(keep_float, str) else list(keep_float)
    node_names = {node.name for node in network.source.nodes}
    kept = [whole_name(name, node_names) for name in kept]
    check_names(kept, (node.name for node in network.source.nodes), "node")
    is_ready = isinstance(inputs, Calibration)
    calibration = inputs if is_ready else calibrate(model, inputs, client=client, progress=progress)
    if not calibration.count:
        raise InputError("there are no inputs to calibrate on; a generator that has been read once is empty")
    graph = prepared(network)
    rounding = choose_rounding(graph, set(kept))
    scales = {x: _activation_quant(x, calibration, range_of) for x in dict.fromkeys(rounding.ranges.values())}
    quants = {x: scales[source] for x, source in rounding.ranges.items()}
    quantizer = _Quantizer(rounding, quants, calibration, per_channel, 2 ** (weight_bits - 1) - 1)
    # The ranges hold only for the pipeline's preprocessing, so the result records it.
    like = replace(network.source, metadata=metadata_of(model)) if isinstance(model, Pipeline) else network.source
    return as_model(quantizer.copy(graph, _node_names(graph, network.graph)), like)


def _method(name: str, percentile: float) -> Callable[[Histogram], tuple[float, float]]:
    methods: dict[str, Callable[[Histogram], tuple[float, float]]] = {
        "minmax": Histogram.extremes,
        "percentile": partial(Histogram.percentiles, percent=percentile),
        "mse": Histogram.least_squares,
    }
    check_choice("method", name, methods)
    if not isinstance(percentile, Real) or not 50 < percentile <= 100:
        raise InputError(f"percentile must be over 50 and at most 100, such as 99.99, not {percentile!r}")
    return methods[name]


def _activation_quant(
    x: Value, calibration: Calibration, range_of: Callable[[Histogram], tuple[float, float]]
) -> Quant:
    histogram = calibration.histograms.get(x.name)
    if histogram is None:
        raise InputError(f"the calibration is of another model: it has no tensor {x.name!r}")
    if histogram.broken:
        raise InputError(
            f"tensor {x.name!r} held NaN or infinity during calibration; "
            "check the inputs, or name the nodes that make and read it in keep_float="
        )
    low, high = range_of(histogram)
    scale = np.float32(max((high - low) / STEPS, SMALLEST_SCALE) if high > low else 1 / STEPS)
    # Runtimes fuse a clamp only if the range is within it, so the scale must not have been rounded up.
    scale = np.nextafter(scale, np.float32(0)) if float(scale) * STEPS > high - low else scale
    return Quant.of(scale, np.clip(round(-low / float(scale)), 0, STEPS))


def _node_names(graph: Graph, lowered: Graph) -> dict[Node, str]:
    """Of the source nodes that were merged into a node, the one that had its operator. A product shares no name."""
    kinds = defaultdict(set)
    for node in lowered.nodes:
        kinds[node.origin[0]].add(type(node.op))
    names = {n: next((name for name in n.origin if type(n.op) in kinds[name]), n.origin[-1]) for n in graph.nodes}
    products = {name: node for node, name in names.items() if is_product(node)}
    return {n: name if products.get(name, n) is n else f"{name}/{n.op.name}" for n, name in names.items()}


class _Quantizer(GraphBuilder):
    """Copies a graph, with `Quantize` and `Dequantize` after each rounded tensor and integers for the weights."""

    def __init__(
        self, rounding: Rounding, quants: Mapping[Value, Quant], calibration: Calibration, per_channel: bool, reach: int
    ) -> None:
        super().__init__()
        self._rounding = rounding
        self._quants = quants
        self._calibration = calibration
        self._per_channel = per_channel
        self._reach = reach
        self._copies: dict[Value, Value] = {}  # what float nodes read
        self._rounded: dict[Value, Value] = {}  # what integer nodes read

    def copy(self, graph: Graph, names: Mapping[Node, str]) -> Graph:
        for x in graph.inputs:
            self._note(x, x, x.name)
        for node, name in names.items():
            integer = node in self._rounding.integer
            inputs = [
                self._rounded[x] if integer and x in self._rounded else self._copies.get(x, x) for x in node.inputs
            ]
            if integer and is_product(node):
                inputs[1:] = self._weights(node, name)
            self.origin = (name,)
            for old, new in zip(node.outputs, self.add_many(node.op, *inputs), strict=True):
                new.name = old.name
                if integer and isinstance(node.op, ops.Transpose):  # every runtime moves integers through this one
                    self._copies[old] = self._rounded[old] = new
                else:
                    self._note(old, new, name)
        outputs = tuple(self._copies.get(y, y) for y in graph.outputs)
        return Graph(tuple(self.nodes), graph.inputs, outputs, graph.output_names)

    def _note(self, old: Value, new: Value, owner: str) -> None:
        """The author's name goes to the form of the tensor that the rest of the model sees."""
        self._copies[old] = new
        if old not in self._quants:
            return
        self.origin = (f"{owner}/quantize",)
        integers = self.add(ops.Quantize(self._quants[old], UINT8), new)
        self._rounded[old] = rounded = self._dequantized(integers, self._quants[old], f"{owner}/dequantize")
        integers.name = f"{old.name}/quantized"
        rounded.name = f"{old.name}/rounded"
        if old in self._rounding.inside:
            self._copies[old] = rounded
            new.name = f"{old.name}/unrounded"
            rounded.name = old.name

    def _weights(self, node: Node, name: str) -> list[Value]:
        """Symmetric int8 weights; and for a convolution an int32 bias, in the steps of their sums."""
        x, weights, *given = node.inputs[0], *(np.asarray(each.data) for each in node.inputs[1:])
        if not all(np.isfinite(each).all() for each in (weights, *given)):
            raise ModelError(f"the weights of node {name!r} hold NaN or infinity; name it in keep_float=")
        axis = int(isinstance(node.op, ops.MatMul))
        step = self._quants[x].scale[0]
        peaks = np.abs(weights).max(tuple(other for other in range(weights.ndim) if other != axis))
        bias = given[0].astype(np.float64) if given else np.zeros(len(peaks))
        scales = np.maximum(np.where(peaks > 0, peaks, peaks.max()) / self._reach, SMALLEST_SCALE)
        # A filter that has died in training has tiny weights, and a bias that must still fit.
        scales = np.maximum(scales, np.abs(bias) / (step * LARGEST_BIAS))
        quant = Quant.of(scales if self._per_channel else scales.max(), 0, axis)
        stored, rounded = self._stored(weights, quant, np.int8, node.inputs[1].name, f"{name}/weights")
        if not isinstance(node.op, ops.Conv):
            return [stored]
        bias -= _drift(rounded - weights, self._calibration.levels[x.name] / self._calibration.count, node.op.groups)
        sums = Quant.of(np.float32(step) * np.array(quant.scale, np.float32), 0, 0)
        return [stored, self._stored(bias, sums, np.int32, node.inputs[2].name if given else "", f"{name}/bias")[0]]

    def _stored(self, data: Array, quant: Quant, dtype: type, name: str, origin: str) -> tuple[Value, Array]:
        """A constant that is kept as integers, and the numbers that those stand for."""
        scales, _ = quant.arrays(data.ndim)
        steps = np.rint(data / scales)
        integers = self.constant(np.ascontiguousarray(steps, dtype), quant=quant)
        real = self._dequantized(integers, quant, origin)
        integers.name = f"{name or origin}/quantized"
        real.name = name or origin
        return real, steps * scales

    def _dequantized(self, integers: Value, quant: Quant, origin: str) -> Value:
        self.origin = (origin,)
        return self.add(ops.Dequantize(quant), integers)


def _drift(errors: Array, levels: Array | float, groups: int) -> Array:
    """How far the errors of a convolution's weights move each filter's mean result, given each channel's mean input.

    After a Relu no input is negative, so those errors do not average out; but the bias can make up for them.
    """
    filters, depth = errors.shape[:2]
    by_channel = errors.reshape(groups, filters // groups, depth, -1).sum(-1, np.float64)
    return np.asarray((by_channel * np.broadcast_to(levels, groups * depth).reshape(groups, 1, depth)).sum(-1).ravel())
