"""The family of a source node, which gives it its colour. It comes from what the node lowers to, in any format."""

from collections.abc import Iterable
from functools import cache

from workbench import ops
from workbench.graph.graph import Op
from workbench.views.theme import FAMILIES

_MEMBERS: dict[str, tuple[type[Op], ...]] = {
    "layer": (ops.Convolution, ops.MatMul, ops.Recurrent),
    "normalisation": (ops.BatchNorm, ops.Normalize),
    "pooling": (ops.Pool, ops.Reduce, ops.Resize),
    "arithmetic": (ops.Add, ops.Sub, ops.Mul, ops.Div),
    "activation": (ops.Softmax, ops.LogSoftmax, ops.Tanh),
    "quantization": (ops.Quantize, ops.Dequantize),
    "shape": (ops.Concat, ops.Split, ops.Slice, ops.Pad, ops.Gather),
}
_MODULES = {"elementwise": "arithmetic", "activations": "activation", "shapes": "shape"}  # for the rest


def family_of(operators: Iterable[Op]) -> str:
    """With no operators, a node only works out a shape or passes its input on."""
    return _family_of_kinds(frozenset(map(type, operators)))


@cache
def _family_of_kinds(kinds: frozenset[type[Op]]) -> str:
    found = set(map(_family, kinds))
    # A quantized node lowers to its operator between a Dequantize and a Quantize, which say nothing of it.
    return min(found - {"quantization"} or found, key=list(FAMILIES).index, default="shape")


def _family(kind: type[Op]) -> str:
    listed = (family for family, members in _MEMBERS.items() if issubclass(kind, members))
    return next(listed, None) or _MODULES.get(kind.__module__.rpartition(".")[2], "other")
