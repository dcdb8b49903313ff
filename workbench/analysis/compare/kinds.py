"""What sort of work a node does, in words that serve for our operators and for PyTorch's functions alike."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cache

from workbench import ops
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.tensors.types import is_float

PRODUCTS = frozenset({"conv", "convtranspose", "matmul"})
NORMS = frozenset({"normalize", "batchnorm"})
WINDOWED = frozenset({"conv", "convtranspose", "maxpool", "averagepool", "resize"})
ACTIVATIONS = frozenset(
    [
        "relu",
        "clip",
        "leakyrelu",
        "prelu",
        "elu",
        "selu",
        "celu",
        "sigmoid",
        "hardsigmoid",
        "hardswish",
        "silu",
        "softplus",
        "gelu",
        "mish",
        "tanh",
    ]
)
AFFINE = frozenset({"batchnorm", "add", "sub", "mul", "div"})  # if all their other inputs are weights
CONVERSIONS = frozenset({"quantize", "dequantize", "cast"})
MOVES = frozenset({"reshape", "transpose", "identity"})
SELECTIONS = frozenset({"slice", "split", "concat", "gather", "pad", "roll", "expand"})

_OTHER_WORDS = {
    "matmul": "linear mm bmm addmm baddbmm einsum scaleddotproductattention multiheadattentionforward",
    "normalize": "layernorm groupnorm instancenorm rmsnorm",
    "averagepool": "avgpool",
    "reducemean": "mean adaptiveavgpool",
    "resize": "interpolate",
    "clip": "relu6 hardtanh clamp",
    "concat": "cat",
    "split": "chunk unbind",
    "slice": "getitem",
    "reshape": "view flatten unflatten squeeze unsqueeze",
    "transpose": "permute",
    "identity": "contiguous clone detach dropout",
    "cast": "to float type typeas",
    "add": "radd iadd",
    "sub": "rsub isub",
    "mul": "rmul imul",
    "div": "truediv itruediv",
}
_KINDS = {word: kind for kind, words in _OTHER_WORDS.items() for word in words.split()}


@dataclass(frozen=True)
class Called(Op):
    """A function that a live module called. Only the module can compute it."""

    function: str
    epsilon: float | None = None

    @property
    def name(self) -> str:
        return self.function


def kind_of(node: Node) -> str:
    """Such as "maxpool", for both `MaxPool` and `max_pool2d`."""
    return _kind_named(node.op.name)


@cache
def _kind_named(name: str) -> str:
    word = re.sub(r"_|\dd", "", name.lower())
    return _KINDS.get(word, word)


def lightness(node: Node) -> int:
    """0 for a product, 2 for what only moves or converts numbers, and 1 for the rest."""
    if kind_of(node) in PRODUCTS:
        return 0
    is_called_move = isinstance(node.op, Called) and kind_of(node) in MOVES
    return 2 if converts(node) or node.op.rearranges or is_called_move or not is_float(node.output.dtype) else 1


def converts(node: Node) -> bool:
    return isinstance(node.op, ops.Quantize | ops.Dequantize)


def is_weight(node: Node) -> bool:
    return all(x.constant is not None for x in node.inputs)


def activations(graph: Graph) -> set[Value]:
    """The values that depend on the numbers in an input, and not only on its sizes."""
    found = set(graph.inputs)
    for node in graph.nodes:
        if not isinstance(node.op, ops.Shape) and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def upstream(values: Iterable[Value], known: Container[Value]) -> tuple[set[Node], list[Value]]:
    """The nodes between `values` and the known values before them, and those known values."""
    waiting = list(values)
    nodes = set()
    reads = []
    while waiting:
        here = waiting.pop()
        if here in known:
            reads.append(here)
        elif here.producer is not None and here.producer not in nodes:
            nodes.add(here.producer)
            waiting += here.producer.inputs
    return nodes, list(dict.fromkeys(reads))
