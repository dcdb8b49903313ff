"""Build a graph that takes some layers from one model and some from the other."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from workbench import ops
from workbench.analysis.compare.layers import Layer
from workbench.analysis.compare.taps import Side, other_than
from workbench.analysis.quantize.assembly import CHANNELS_FIRST
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Value, needed
from workbench.tensors.types import FLOAT32


def splice(
    given: Iterable[Layer],
    given_side: Side,
    sides: Mapping[Layer, Side],
    results: Mapping[str, Layer],
    result_side: Side,
    *,
    exact: bool = False,
) -> Graph:
    """From the tensors of the `given` layers, through each layer of `sides` as that model has it, to the `results`.

    A tensor that passes from one model to the other is rounded, turned or widened to suit. With `exact`, a layer that
    expects integers reads the unrounded numbers instead: the rounding is the fault of the layer before.
    An input that is `apart` is always given as the side of the results has it.
    """
    b = _Splicer(exact)
    inputs = tuple(b.take(layer, result_side if layer.apart else given_side) for layer in given)
    for layer, side in sides.items():
        b.copy(layer, side)
    outputs = tuple(b.tensor(layer, result_side) for layer in results.values())
    return Graph(needed(b.nodes, outputs), inputs, outputs, tuple(results))


class _Splicer(GraphBuilder):
    def __init__(self, exact: bool) -> None:
        super().__init__()
        self._exact = exact
        self._copies: tuple[dict[Value, Value], ...] = ({}, {})  # of each model's values
        self._unrounded: dict[Value, Value] = {}

    def take(self, layer: Layer, side: Side) -> Value:
        old = layer.taps[side].value
        self._copies[side][old] = new = Value(old.type, name=old.name)
        return new

    def copy(self, layer: Layer, side: Side) -> None:
        copies = self._copies[side]
        for earlier in layer.reads:
            self.tensor(earlier, side)
        for node in layer.nodes[side]:
            if all(y in copies for y in node.outputs):  # it serves an earlier layer too
                continue
            inputs = [copies.get(x, x) for x in node.inputs]
            self.origin = node.origin
            if isinstance(node.op, ops.Dequantize) and inputs[0] in self._unrounded:
                copies[node.output] = self._unrounded[inputs[0]]
                continue
            for old, new in zip(node.outputs, self.add_many(node.op, *inputs), strict=True):
                new.name = old.name
                copies.setdefault(old, new)

    def tensor(self, layer: Layer, side: Side) -> Value:
        """A layer's tensor, in the form in which this side's model holds it."""
        wanted = layer.taps[side]
        other = other_than(side)
        if wanted.value.constant is not None:
            return wanted.value
        if wanted.value not in self._copies[side]:
            held = layer.taps[other]
            x = self._copies[other].get(held.value, held.value)
            self._copies[side][wanted.value] = x if held.form == wanted.form else self._converted(layer, x, side)
        return self._copies[side][wanted.value]

    def _converted(self, layer: Layer, x: Value, side: Side) -> Value:
        wanted = layer.taps[side]
        held = layer.taps[other_than(side)]
        owner = next(iter(layer.origin()), layer.tensor)
        if held.quant is not None:
            self.origin = (f"{owner}/dequantize",)
            x = self.add(ops.Dequantize(held.quant), x)
            x.name = layer.tensor.removesuffix(CHANNELS_FIRST) + CHANNELS_FIRST * held.turned
        self.origin = (f"{owner}/convert",)
        if held.turned != wanted.turned:
            x = self.add(ops.TO_CHANNELS_FIRST if wanted.turned else ops.TO_CHANNELS_LAST, x)
        dtype = FLOAT32 if wanted.quant else wanted.value.dtype
        x = x if x.dtype == dtype else self.add(ops.Cast(dtype), x)
        if wanted.quant is None:
            return x
        maker = wanted.value.producer
        self.origin = (f"{owner}/quantize",)
        own = (
            maker.op if maker and isinstance(maker.op, ops.Quantize) else ops.Quantize(wanted.quant, wanted.value.dtype)
        )
        integers = self.add(replace(own, quant=wanted.quant), x)  # which keeps the format's way with halves
        integers.name = wanted.value.name if wanted.value.name != layer.tensor else ""
        if self._exact:
            self._unrounded[integers] = x
        return integers
