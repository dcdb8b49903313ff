"""Decide which nodes of a float graph will compute in integers, and which tensors are rounded to 8 bits for them."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from workbench import ops
from workbench.analysis.quantize.assembly import without_transposes
from workbench.errors import InputError
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.graph.source import unique_names
from workbench.model import Model
from workbench.passes.fold import fold_into_weights
from workbench.passes.patterns import made_by, with_constant
from workbench.passes.recognise import recognise_functions
from workbench.passes.simplify import simplify, widen_floats
from workbench.passes.specialise import specialise
from workbench.tensors.types import FLOAT32

_SELECTIONS = ops.Reshaping | ops.Transpose | ops.BlockShuffle | ops.Slice | ops.Split | ops.MaxPool | ops.Pad


@dataclass
class Rounding:
    """`integer` nodes read rounded tensors. `ranges` maps each rounded tensor to the one whose range sets its scale.

    `inside` are the tensors that integer work makes. If one is rounded, no unrounded form of it exists. `results` has
    those that an integer node writes itself, and that node. `channel_axes` is for the tensors that a product reads.
    """

    integer: set[Node] = field(default_factory=set)
    ranges: dict[Value, Value] = field(default_factory=dict)
    inside: set[Value] = field(default_factory=set)
    results: dict[Value, Node] = field(default_factory=dict)
    channel_axes: dict[Value, int] = field(default_factory=dict)

    @property
    def sources(self) -> list[Value]:
        """The tensors that have a range of their own."""
        return list(dict.fromkeys(self.ranges.values()))


def prepared(model: Model) -> Graph:
    """The model in float32, with BatchNorm folded, activations recognised and every tensor named. Sizes stay open."""
    graph = model.graph.cut(model.source.outputs)
    if any(isinstance(node.op, ops.Quantize) for node in graph.nodes):
        raise InputError(f"{model.name!r} is quantized already; pass the float model that it was made from")
    graph = without_transposes(specialise(graph, [x.shape for x in graph.inputs]))
    graph = rewrite(widen_floats(graph), [_plain_cast, _float_weights, _unrounded])
    graph = rewrite(without_transposes(simplify(graph)), [_one_clamp])
    graph = fold_into_weights(recognise_functions(graph))
    unnamed = {y: f"{node.origin[-1]}/{node.op.name}" for node in graph.nodes for y in node.outputs if not y.name}
    names = unique_names([*model.graph.tensors, *unnamed.values()])[len(model.graph.tensors) :]
    for y, name in zip(unnamed, names, strict=True):
        y.name = name
    return graph


@rule(ops.Cast)
def _plain_cast(b: Rewriter, node: Node) -> Replacement:
    """The casts that `widen_floats` marks as its own have no ONNX form."""
    return None if type(node.op) is ops.Cast else b.add(ops.Cast(node.output.dtype), *node.inputs)


@rule(ops.Dequantize)
def _float_weights(b: Rewriter, node: Node) -> Replacement:
    """For a model that stores its weights as integers and computes in float."""
    return None if node.inputs[0].constant is None else b.fold(node.op, node.inputs)


@rule(ops.Div)
def _unrounded(b: Rewriter, node: Node) -> Replacement:
    """Drops the rounding that a dynamic-range operator does during the run, since a fixed one takes its place."""
    x, factor = node.inputs
    for kind in (ops.Sub, ops.Clip, ops.Add, ops.Round, ops.Mul):
        if (maker := made_by(x, kind)) is None or maker.origin != node.origin:
            return None
        x = maker.inputs[0]
    return x if maker is not None and maker.inputs[1] is factor else None


@rule(ops.Clip)
def _one_clamp(b: Rewriter, node: Node) -> Replacement:
    """Other runtimes fuse one clamp into an integer convolution, but not a maximum and then a minimum."""
    first = made_by(node.inputs[0], ops.Relu, ops.Clip)
    if first is None or b.is_shared(first.output):
        return None
    bounds = first.op if isinstance(first.op, ops.Clip) else ops.Clip(low=0)
    low, high = node.op.evaluate(bounds.evaluate(np.array([-np.inf, np.inf]))).tolist()
    return b.add(ops.Clip(low, high), first.inputs[0])


def choose_rounding(graph: Graph, keep_float: Set[Node] = frozenset()) -> Rounding:
    """Every product with constant weights computes in integers, and so does what lies between two of them.

    What comes before the first or after the last, such as the decoding of boxes, loses nothing by staying in float.
    """
    layers = {node: [node, *_finish(graph, node)] for node in graph.nodes}
    kept = {node for nodes in layers.values() if not keep_float.isdisjoint(nodes) for node in nodes}
    roles = {node: None if node in kept else _role(node) for node in graph.nodes}
    wanted: set[Value] = set()  # by a later product, with no float node on the way
    for node in reversed(graph.nodes):
        if roles[node] == "product" or (roles[node] and not wanted.isdisjoint(node.outputs)):
            wanted.update(_operands(node))

    plan = Rounding()
    for node, role in roles.items():
        between = role and plan.inside.issuperset(_operands(node)) and not wanted.isdisjoint(node.outputs)
        if role != "product" and not between:
            continue
        if role == "product":
            x = node.inputs[0]
            plan.channel_axes[x] = 1 if isinstance(node.op, ops.Conv) else plan.channel_axes.get(x, -1)
        if role == "product" and _has_float_result(node):
            plan.integer.add(node)
            plan.ranges.setdefault(node.inputs[0], node.inputs[0])
            continue
        plan.inside.update(y for each in layers[node] for y in each.outputs)
        if role == "function":  # a chain of these is one table, with nothing rounded on the way
            continue
        plan.integer.add(node)
        sources = [plan.ranges.setdefault(x, x) for x in _operands(node)]
        for y in node.outputs if role == "selection" else layers[node][-1].outputs:
            # A convolution with a float result is not an integer operator to other runtimes. A matrix product is.
            if y in wanted or isinstance(node.op, ops.Conv):
                plan.ranges[y] = sources[0] if role == "selection" else y
                plan.results[y] = node
    return plan


def _has_float_result(product: Node) -> bool:
    """A transformer's matrix products are followed by float work, so rounding their results would gain no time."""
    return isinstance(product.op, ops.MatMul) and (product.output.shape is None or product.output.rank > 2)


def is_product(node: Node) -> bool:
    return _role(node) == "product"


def selects(op: Op) -> bool:
    """Whether each element of the result is one of the input's, or padding, so that the input's scale serves."""
    return isinstance(op, _SELECTIONS) or (isinstance(op, ops.Resize) and op.mode == "nearest")


def _role(node: Node) -> Literal["product", "selection", "mixture", "function"] | None:
    op = node.op
    operands = _operands(node)
    if not operands or any(x.dtype != FLOAT32 for x in (*operands, *node.outputs)):
        return None
    if isinstance(op, ops.Conv | ops.MatMul):
        fixed = all(x.constant is not None and x.type.size for x in node.inputs[1:])
        is_layer = fixed and (isinstance(op, ops.Conv) or _is_learnt_matrix(node.inputs[1]))
        return "product" if is_layer else None
    if isinstance(op, ops.Pad) and ((fill := node.inputs[2].data) is None or fill.any()):
        return None
    if selects(op):
        return "selection"
    if isinstance(op, ops.Elementwise) and len(set(operands)) == 1:
        return "function"
    mixes = isinstance(op, ops.Add | ops.Sub | ops.Mul | ops.AveragePool | ops.ReduceMean | ops.Resize)
    return "mixture" if mixes or (isinstance(op, ops.Concat) and len(operands) == len(node.inputs)) else None


def _is_learnt_matrix(matrix: Value) -> bool:
    """YOLOv7 turns centres and sizes into corners with a 4 x 4 matrix of halves and ones. That is decoding."""
    is_decoding = matrix.sizes == (4, 4) and set(np.abs(np.asarray(matrix.data)).ravel().tolist()) == {0, 0.5, 1}
    return matrix.rank == 2 and not is_decoding


def _operands(node: Node) -> list[Value]:
    """The activations among a node's inputs: not its weights, shapes or axes."""
    inputs = node.inputs if isinstance(node.op, ops.Elementwise | ops.Concat) else node.inputs[:1]
    return [x for x in inputs if x.constant is None]


def _finish(graph: Graph, node: Node) -> list[Node]:
    """The bias and the clamps after a node, which its integer kernel applies before it rounds."""
    nodes = [node]
    while _role(node) in ("product", "mixture") and (reader := graph.sole_reader(nodes[-1].output)):
        if reader is not bias_after(graph, nodes[-1]) and not isinstance(reader.op, ops.Relu | ops.Clip):
            break
        nodes.append(reader)
    return nodes[1:]


def bias_after(graph: Graph, product: Node) -> Node | None:
    """The node that adds one constant to each column of a matrix product."""
    add = graph.sole_reader(product.output) if isinstance(product.op, ops.MatMul) else None
    pair = with_constant(add) if add is not None and isinstance(add.op, ops.Add) else None
    return add if pair and pair[1].sizes[-1:] == product.inputs[1].sizes[1:] == (pair[1].type.size,) else None
