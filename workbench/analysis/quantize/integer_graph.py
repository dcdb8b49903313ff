"""Copy a float graph into ONNX's QDQ form, as ONNX Runtime and OpenVINO need it to multiply in integers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench import ops
from workbench.analysis.calibration import Calibration
from workbench.analysis.quantize.ranges import SMALLEST_SCALE, Range
from workbench.analysis.quantize.rounding import Rounding, bias_after, is_product
from workbench.analysis.quantize.sensitivity import LayerSensitivity
from workbench.analysis.quantize.weights import Filters, compensated, in_blocks, least_scales, nearest
from workbench.errors import ModelError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Node, Value
from workbench.tensors.types import Array, Quant

UINT8 = np.dtype(np.uint8)
LARGEST_BIAS = 2**30  # in steps: the other half of an int32 is left for the sum
_ROUND_GATE = ops.Quantize(Range(0, 1).quant, UINT8)
_READ_GATE = ops.Dequantize(_ROUND_GATE.quant)


@dataclass
class IntegerWeights:
    """Makes each layer's int8 weights and int32 bias, once for each range of its input."""

    calibration: Calibration
    per_channel: bool
    bits: int | None
    layers: Mapping[Node, LayerSensitivity] = field(default_factory=dict)
    _made: dict[tuple[Node, Range], tuple[Value, Value]] = field(default_factory=dict)

    def of(self, node: Node, bias: Value | None, covered: Range) -> tuple[Value, Value]:
        if (node, covered) not in self._made:
            self._made[node, covered] = self._make(Filters(node), bias, covered)
        return self._made[node, covered]

    def _make(self, filters: Filters, given: Value | None, covered: Range) -> tuple[Value, Value]:
        channels = filters.channels
        divisors = np.ones(channels.shape, np.float32) if covered.divisors is None else covered.divisors[channels]
        matrix = filters.matrix() * divisors[..., None]
        groups, _, each = matrix.shape
        bias = np.zeros((groups, each)) if given is None else np.asarray(given.data, np.float64).reshape(groups, each)
        step = np.float32(covered.quant.scale[0])
        limits = filters.limits(self.bits)
        scales = least_scales(matrix, limits)
        scales = np.maximum(np.where(scales > 0, scales, scales.max()), SMALLEST_SCALE)
        # A filter that has died in training has tiny weights, and a bias that must still fit.
        scales = np.maximum(scales, np.abs(bias) / (float(step) * LARGEST_BIAS)).astype(np.float32)
        scales = scales if self.per_channel else np.full_like(scales, scales.max())
        steps = matrix / scales[:, None]

        found = self.layers.get(filters.node)
        if found is not None and found.places:
            factors = in_blocks(1 / divisors, 1)
            whole = compensated(steps, limits, found.moments * factors[..., None] * factors[:, :, None], found.places)
        else:
            whole = nearest(steps, limits)
        # After a Relu no input is negative, so the weights' errors do not average out. The bias makes up for them.
        means = (self._levels(filters)[channels] / divisors).astype(np.float32)
        drift = (means[:, None] @ (whole - steps))[:, 0]
        bias_steps = np.rint(bias / (step * scales) - drift / step).ravel()

        scale = scales.ravel() if self.per_channel else scales.max()
        constant = GraphBuilder().constant
        weights = constant(filters.stored(whole), quant=Quant.of(scale, 0, filters.axis))
        return weights, constant(bias_steps, np.int32, Quant.of(step * scale, 0, 0))

    def _levels(self, filters: Filters) -> Array:
        """The mean of each channel that the layer reads, or zeros if that is unknown."""
        x = filters.node.inputs[0]
        count = filters.groups * filters.depth
        levels = np.asarray(self.calibration.levels.get(x.name, 0.0))
        return levels / self.calibration.count if levels.shape == (count,) else np.zeros(count)


def check_weights(graph: Graph, rounding: Rounding, names: Mapping[Node, str]) -> None:
    for node in graph.nodes:
        if node in rounding.integer and is_product(node):
            constants = [node.inputs[1], _bias(graph, node)]
            if not all(np.isfinite(np.asarray(x.data)).all() for x in constants if x is not None):
                raise ModelError(f"the weights of node {names[node]!r} hold NaN or infinity; name it in keep_float=")


def node_names(graph: Graph, lowered: Graph) -> dict[Node, str]:
    """Of the source nodes that were merged into a node, the one that had its operator. A product shares no name."""
    kinds = defaultdict(set)
    for node in lowered.nodes:
        kinds[node.origin[0]].add(type(node.op))
    names = {n: next((name for name in n.origin if type(n.op) in kinds[name]), n.origin[-1]) for n in graph.nodes}
    products = {name: node for node, name in names.items() if is_product(node)}
    return {n: name if products.get(name, n) is n else f"{name}/{n.op.name}" for n, name in names.items()}


class IntegerGraph(GraphBuilder):
    """Has `Quantize` and `Dequantize` after each rounded tensor, and integers for the weights.

    `serves` has, for the name of each new node, the float nodes for which it works.
    """

    def __init__(
        self,
        graph: Graph,
        names: Mapping[Node, str],
        rounding: Rounding,
        ranges: Mapping[Value, Range],
        weights: IntegerWeights,
    ) -> None:
        super().__init__()
        self.serves: dict[str, Sequence[Node]] = {}
        self._graph = graph
        self._names = names
        self._rounding = rounding
        self._ranges = {x: ranges[source] for x, source in rounding.ranges.items()}
        self._weights = weights
        self._copies: dict[Value, Value] = {}  # what float nodes read
        self._rounded: dict[Value, Value] = {}  # what integer nodes read

    def build(self, nodes: Iterable[Node]) -> Graph:
        """`nodes` are the graph's, perhaps behind a progress bar."""
        for x in self._graph.inputs:
            self._note(x, x, x.name)
        for node in nodes:
            if node in self._rounding.integer and is_product(node):
                self._copy_product(node)
            elif self._is_between_integers(node) and isinstance(node.op, ops.Silu):
                self._copy_silu(node)
            elif node.output not in self._copies:  # a bias is copied with its product
                self._copy(node)
        outputs = tuple(self._copies.get(y, y) for y in self._graph.outputs)
        return Graph(tuple(self.nodes), self._graph.inputs, outputs, self._graph.output_names)

    def _copy(self, node: Node) -> None:
        integer = node in self._rounding.integer
        inputs = [self._rounded[x] if integer and x in self._rounded else self._copies.get(x, x) for x in node.inputs]
        self._begin(self._names[node], [node])
        for old, new in zip(node.outputs, self.add_many(node.op, *inputs), strict=True):
            if integer and isinstance(node.op, ops.Transpose):  # every runtime moves integers through this one
                new.name = old.name
                self._copies[old] = self._rounded[old] = new
            else:
                self._note(old, new, self._names[node])

    def _is_between_integers(self, node: Node) -> bool:
        covered = self._ranges.get(node.output)
        return node.inputs[0] in self._rounding.results and covered is not None and covered.divisors is None

    def _copy_silu(self, node: Node) -> None:
        """ONNX Runtime has integer kernels for a Sigmoid and a Mul, but only if what passes between is rounded."""
        name = self._names[node]
        x = self._rounded[node.inputs[0]]
        gate = x
        for part, op in (("gate", ops.Sigmoid()), ("gate/quantize", _ROUND_GATE), ("gate/dequantize", _READ_GATE)):
            self._begin(f"{name}/{part}", [node])
            gate = self.add(op, gate)
        self._begin(name, [node])
        self._note(node.output, self.add(ops.Mul(), x, gate), name)

    def _copy_product(self, node: Node) -> None:
        """A matrix product always gets an int32 bias. ONNX Runtime would make a float Gemm of it and a float Add."""
        name = self._names[node]
        x = node.inputs[0]
        given = _bias(self._graph, node)
        integers = self._weights.of(node, given, self._ranges[x])
        weights = self._constant(integers[0], node.inputs[1].name, f"{name}/weights", node)
        bias = self._constant(integers[1], given.name if given else "", f"{name}/bias", node)
        self._begin(name, [node])
        last = node
        if isinstance(node.op, ops.Conv):
            y = self.add(node.op, self._rounded[x], weights, bias)
        else:
            last = bias_after(self._graph, node) or node
            sums = self.add(node.op, self._rounded[x], weights)
            sums.name = f"{node.output.name}/sums" if last is node else node.output.name
            self._begin(f"{name}/Add" if last is node else self._names[last], [last])
            y = self.add(ops.Add(), sums, bias)
        self._note(last.output, y, self._names[last])

    def _note(self, old: Value, new: Value, owner: str) -> None:
        """The author's name goes to the form of the tensor that the rest of the model sees."""
        self._copies[old] = new
        new.name = old.name
        if old not in self._ranges:
            return
        covered = self._ranges[old]
        replaces = old in self._rounding.inside and covered.divisors is None
        readers = [node for node in self._graph.readers[old] if node in self._rounding.integer]
        served = [old.producer] if replaces and old.producer else readers
        name = old.name
        if covered.divisors is not None:
            shape = [-1] + [1] * (old.rank - 2 if self._rounding.channel_axes[old] == 1 else 0)
            self._begin(f"{owner}/scale", served)
            new = self.add(ops.Mul(), new, (1 / covered.divisors).reshape(shape))
            new.name = name = f"{name}/scaled"
        self._begin(f"{owner}/quantize", served)
        integers = self.add(ops.Quantize(covered.quant, UINT8), new)
        self._begin(f"{owner}/dequantize", served)
        self._rounded[old] = rounded = self.add(ops.Dequantize(covered.quant), integers)
        integers.name = f"{name}/quantized"
        rounded.name = f"{name}/rounded"
        if replaces:
            self._copies[old] = rounded
            new.name = f"{name}/unrounded"
            rounded.name = name

    def _constant(self, integers: Value, name: str, origin: str, node: Node) -> Value:
        """The numbers that a constant's integers stand for."""
        assert integers.type.quant is not None
        self._begin(origin, [node])
        real = self.add(ops.Dequantize(integers.type.quant), replace(integers, name=f"{name or origin}/quantized"))
        real.name = name or origin
        return real

    def _begin(self, name: str, served: Sequence[Node]) -> None:
        self.origin = (name,)
        self.serves[name] = served


def _bias(graph: Graph, product: Node) -> Value | None:
    add = bias_after(graph, product)
    candidates = product.inputs[2:] if add is None else add.inputs
    return next((x for x in candidates if x.constant is not None), None)
