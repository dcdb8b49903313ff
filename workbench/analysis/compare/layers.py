"""Line two models up: find the tensors that both have, and cut each model into the layers between those."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from workbench import ops
from workbench.analysis.quantize.assembly import CHANNELS_FIRST
from workbench.analysis.quantize.rounding import selects
from workbench.errors import InputError
from workbench.graph.graph import Graph, Node, Value
from workbench.model import Model
from workbench.passes.patterns import made_by
from workbench.tensors.types import Array, Quant, Shape, TensorInfo, is_float

Side: TypeAlias = Literal[0, 1]
A: Side = 0
B: Side = 1


@dataclass(frozen=True)
class Tap:
    """Where one model holds a tensor: as integers if there is a `quant`; `turned` if as NCHW, not NHWC."""

    value: Value
    quant: Quant | None = None
    turned: bool = False

    @property
    def form(self) -> object:
        """Equal for two taps whose arrays can stand for each other as they are."""
        return self.value.dtype, self.quant, self.turned

    @property
    def limits(self) -> tuple[float, float] | None:
        """The least and the greatest number that the integers can stand for."""
        if self.quant is None:
            return None
        (scales, zeros) = self.quant.arrays(1)
        integers = np.iinfo(self.value.dtype)
        return float(((integers.min - zeros) * scales).min()), float(((integers.max - zeros) * scales).max())

    def real(self, stored: Array) -> Array:
        """The numbers that an array of this tap stands for, in the layout that both taps share."""
        numbers = stored if self.quant is None else ops.Dequantize(self.quant).evaluate(stored)
        return np.asarray(numbers.transpose(ops.TO_CHANNELS_LAST.perm) if self.turned else numbers)

    def stored(self, real: Array) -> Array:
        """The inverse of `real`, but for rounding."""
        numbers = real.transpose(ops.TO_CHANNELS_FIRST.perm) if self.turned else real
        dtype = self.value.dtype
        return np.asarray(numbers if self.quant is None else ops.Quantize(self.quant, dtype).evaluate(numbers), dtype)


@dataclass(frozen=True, eq=False)
class Layer:
    """A tensor of both models, with the nodes of each that compute it from the earlier layers that it `reads`.

    The models' inputs are layers with no nodes.
    """

    tensor: str
    taps: tuple[Tap, Tap]
    nodes: tuple[Sequence[Node], Sequence[Node]] = ((), ())
    reads: tuple["Layer", ...] = ()

    @property
    def origin(self) -> tuple[str, ...]:
        """The first model's source nodes, the one that does most of the work first."""
        ranked = sorted(self.nodes[A], key=_lightness)
        return tuple(dict.fromkeys(name for node in ranked for name in node.origin))

    @property
    def rounds_input(self) -> bool:
        """Whether the second model rounds anything here but the result."""
        return any(
            isinstance(node.op, ops.Quantize) and node.output is not self.taps[B].value for node in self.nodes[B]
        )

    @property
    def inherits_rounding(self) -> bool:
        """Whether the second model only selects among integers here, which were rounded by the layer before."""
        quant = self.taps[B].quant
        work = [node.op for node in self.nodes[B] if not _converts(node)]
        return quant is not None and all(map(selects, work)) and all(x.taps[B].quant == quant for x in self.reads)


@dataclass(frozen=True)
class Alignment:
    """`layers` are in an order in which they can run. `outputs` has the layer of each output.

    `names` has what each model calls those outputs.
    """

    inputs: tuple[Layer, ...]
    layers: tuple[Layer, ...]
    outputs: Mapping[str, Layer]
    names: tuple[tuple[str, ...], tuple[str, ...]]


def align(a: Model, b: Model, outputs: tuple[Sequence[str], Sequence[str]]) -> Alignment:
    """Tensors are matched by name; inputs and outputs, failing that, by position."""
    graphs = a.graph.cut(outputs[A]), b.graph.cut(outputs[B])
    inputs = [Layer(x, _end_taps(a, x, b, y)) for x, y in _matched("inputs", a.source.inputs, b.source.inputs)]
    twins = dict(_matched("outputs", *outputs))
    ends = {x: _end_taps(a, x, b, y) for x, y in twins.items()}
    found: dict[Value, tuple[str, tuple[Tap, Tap]]] = {}
    for name, taps in (*_shared(a, b, graphs), *ends.items()):
        found[taps[A].value] = name, taps  # a tensor with several names, or a clamp's two sides, goes by the last
    owners = {taps[B].value: taps for _, taps in found.values()}

    orders = [{node: at for at, node in enumerate(graph.nodes)} for graph in graphs]
    known = [{layer.taps[side].value: layer for layer in inputs} for side in (A, B)]
    layers = []
    for name, taps in sorted(found.values(), key=lambda pair: orders[A].get(pair[1][A].value.producer, -1)):  # type: ignore[arg-type]
        if name in ends or (owners[taps[B].value] is taps and taps[B].value not in known[B]):
            (first, reads), (second, more) = (_upstream(taps[side].value, known[side], orders[side]) for side in (A, B))
            layers.append(Layer(name, taps, (first, second), tuple(dict.fromkeys(reads + more))))
            for side in (A, B):
                known[side][taps[side].value] = layers[-1]
    results = {name: known[A][taps[A].value] for name, taps in ends.items()}
    return Alignment(tuple(inputs), tuple(layers), results, (tuple(twins), tuple(twins.values())))


def _matched(what: str, first: Sequence[str], second: Sequence[str]) -> list[tuple[str, str]]:
    if len(first) != len(second):
        hint = "; choose matching ones with model.compile(outputs=...)" if what == "outputs" else ""
        raise InputError(f"the models cannot be compared: their {what} are {list(first)} and {list(second)}{hint}")
    return list(zip(first, first if set(first) == set(second) else second, strict=True))


def _end_taps(a: Model, first: str, b: Model, second: str) -> tuple[Tap, Tap]:
    def info(model: Model, name: str) -> TensorInfo:
        value = model.graph.tensors[name]
        inner = TensorInfo(name, value.shape, value.dtype, quant=value.type.quant)
        return next((end for end in (*model.inputs, *model.outputs) if end.name == name), inner)

    x = info(a, first)
    y = info(b, second)
    taps = (
        Tap(a.graph.tensors[first], x.quant, (x.layout, y.layout) == ("NCHW", "NHWC")),
        Tap(b.graph.tensors[second], y.quant, (x.layout, y.layout) == ("NHWC", "NCHW")),
    )
    if not _fit(*taps):
        raise InputError(f"the models cannot be compared: one has {x} where the other has {y}")
    return taps


def _shared(a: Model, b: Model, graphs: tuple[Graph, Graph]) -> Iterator[tuple[str, tuple[Tap, Tap]]]:
    """The activations that have the same name in both models."""
    live = [{y for node in graph.nodes if not _is_weight(node) for y in node.outputs} for graph in graphs]
    ours, theirs = ({name: x for name, x in m.graph.tensors.items() if x in live[at]} for at, m in enumerate((a, b)))
    for name, value in ours.items():
        plain = name.removesuffix(CHANNELS_FIRST)
        other = name + CHANNELS_FIRST if name + CHANNELS_FIRST in theirs else name if name in theirs else plain
        if other not in theirs or (other == name and name + CHANNELS_FIRST in ours):
            continue
        first = _tap(graphs[A], value)
        second = _tap(graphs[B], theirs[other])
        if first is None or second is None:
            continue
        # A range that stops at zero does a Relu's work, so such integers are compared with what the Relu gives.
        first, second = _clamped(graphs[A], first, second), _clamped(graphs[B], second, first)
        taps = replace(first, turned=len(name) > len(other)), replace(second, turned=len(other) > len(name))
        if _fit(*taps) and first.value in live[A] and second.value in live[B]:
            yield name, taps


def _tap(graph: Graph, value: Value) -> Tap | None:
    """The integers that `value` comes from or is about to become, or else itself.

    None for what is no real number, and for a float on its way to being rounded, which no integer kernel ever holds.
    """
    if not is_float(value.dtype):
        return Tap(value, value.type.quant) if value.type.quant else None
    if (maker := made_by(value, ops.Dequantize)) is not None and isinstance(maker.op, ops.Dequantize):
        return Tap(maker.inputs[0], maker.op.quant)
    here = value
    only_clamps = True
    while (reader := graph.sole_reader(here)) is not None:
        if isinstance(reader.op, ops.Quantize):
            return Tap(reader.output, reader.op.quant) if only_clamps else None
        others = [x for x in reader.inputs if x is not here and x.constant is None]
        if not isinstance(reader.op, ops.Elementwise) or not all(x.producer and _is_weight(x.producer) for x in others):
            break
        here = reader.output
        only_clamps = only_clamps and isinstance(reader.op, ops.Relu | ops.Clip)
    return Tap(value)


def _clamped(graph: Graph, tap: Tap, other: Tap) -> Tap:
    while tap.quant is None and other.quant is not None and (reader := graph.sole_reader(tap.value)):
        if not isinstance(reader.op, ops.Relu | ops.Clip):
            break
        tap = Tap(reader.output)
    return tap


def _fit(*taps: Tap) -> bool:
    shapes: list[Shape] = []
    for tap in taps:
        if (shape := tap.value.shape) is None:
            return True
        shapes.append((shape[0], *shape[2:], shape[1]) if tap.turned and len(shape) == 4 else shape)
    return len(shapes[A]) == len(shapes[B]) and all(
        None in pair or pair[0] == pair[1] for pair in zip(*shapes, strict=True)
    )


def _upstream(value: Value, known: Mapping[Value, Layer], order: Mapping[Node, int]) -> tuple[list[Node], list[Layer]]:
    """The nodes between `value` and the known tensors before it, and the layers of those."""
    waiting = [value]
    nodes = set()
    reads = []
    while waiting:
        here = waiting.pop()
        if here in known:
            reads.append(known[here])
        elif here.producer is not None and here.producer not in nodes:
            nodes.add(here.producer)
            waiting += here.producer.inputs
    return sorted(nodes, key=order.__getitem__), reads


def _converts(node: Node) -> bool:
    return isinstance(node.op, ops.Quantize | ops.Dequantize)


def _is_weight(node: Node) -> bool:
    return all(x.constant is not None for x in node.inputs)


def _lightness(node: Node) -> int:
    if isinstance(node.op, ops.Convolution | ops.MatMul):
        return 0
    return 2 if _converts(node) or node.op.rearranges or not is_float(node.output.dtype) else 1
