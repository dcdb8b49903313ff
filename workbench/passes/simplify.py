"""Leave fewer kinds of node for the later passes and the backends to know."""

import math
from itertools import accumulate, pairwise

from workbench import ops
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import known
from workbench.passes.patterns import with_scalar
from workbench.tensors.types import FLOAT32, DType

_HALVES = ("float16", "bfloat16")


def widen_floats(graph: Graph) -> Graph:
    """Compute a 16-bit float model in float32, converting at its ends and where it asks for a cast."""
    if not any(_is_half(x.dtype) for node in graph.nodes for x in node.inputs):
        return graph
    return rewrite(graph, [_compute_in_float32])


def simplify(graph: Graph) -> Graph:
    """Drop nodes that do nothing, and spell out BatchNorm and Split."""
    rules = [_drop_no_op, _drop_neutral, _batch_norm_to_affine, _split_to_slices, _bound_to_clip]
    return rewrite(graph, rules)


def _is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtype.name in _HALVES


class _Narrow(ops.Cast):
    """A cast that `widen_floats` added, which need not happen if its reader wants float32 again."""


@rule(Op)
def _compute_in_float32(b: Rewriter, node: Node) -> Replacement:
    if isinstance(node.op, ops.Foreign | ops.Nested | ops.SequenceOp) or not any(
        _is_half(x.dtype) for x in node.inputs
    ):
        return None

    def wide(x: Value) -> Value:
        if x.producer is not None and isinstance(x.producer.op, _Narrow):
            return x.producer.inputs[0]
        return b.add(ops.Cast(FLOAT32), x) if _is_half(x.dtype) else x

    results = zip(b.add_many(node.op, *map(wide, node.inputs)), node.outputs, strict=True)
    return [new if new.dtype == old.dtype else b.add(_Narrow(old.dtype), new) for new, old in results]


@rule(ops.Identity, ops.Cast, ops.Reshaping, ops.Expand, ops.Tile, ops.Concat, ops.Pad)
def _drop_no_op(b: Rewriter, node: Node) -> Replacement:
    x = node.inputs[0]
    if isinstance(node.op, ops.Pad) and any(known(node.inputs[1]) or [1]):
        return None
    sure = x.type.is_static or isinstance(node.op, ops.Identity | ops.Cast)
    return x if sure and (x.dtype, x.shape) == (node.output.dtype, node.output.shape) else None


@rule(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow)
def _drop_neutral(b: Rewriter, node: Node) -> Replacement:
    pair = with_scalar(node)
    if pair is not None and isinstance(node.op, ops.Pow) and pair[1] == 2:
        return b.add(ops.Mul(), pair[0], pair[0])
    return pair[0] if pair is not None and pair[1] == (0 if isinstance(node.op, ops.Add | ops.Sub) else 1) else None


@rule(ops.BatchNorm)
def _batch_norm_to_affine(b: Rewriter, node: Node) -> Replacement:
    x = node.inputs[0]
    if x.shape is None or not isinstance(node.op, ops.BatchNorm):
        return None
    scale, bias, mean, variance = (
        b.add(ops.Cast(x.dtype), item) if item.dtype != x.dtype else item for item in node.inputs[1:]
    )
    factor = b.add(ops.Div(), scale, b.add(ops.Sqrt(), b.add(ops.Add(), variance, node.op.epsilon)))
    shift = b.add(ops.Sub(), bias, b.add(ops.Mul(), mean, factor))
    factor, shift = (b.add(ops.Reshape(), item, [-1] + [1] * (x.rank - 2)) for item in (factor, shift))
    return b.add(ops.Add(), b.add(ops.Mul(), x, factor), shift)


@rule(ops.Split)
def _split_to_slices(b: Rewriter, node: Node) -> Replacement:
    if not isinstance(node.op, ops.Split) or not all(part.type.is_static for part in node.outputs):
        return None
    axis = node.op.axis
    edges = accumulate((part.sizes[axis] for part in node.outputs), initial=0)
    return [b.add(ops.Slice(), node.inputs[0], [start], [end], [axis], [1]) for start, end in pairwise(edges)]


@rule(ops.Min, ops.Max)
def _bound_to_clip(b: Rewriter, node: Node) -> Replacement:
    pair = with_scalar(node)
    if pair is None or math.isnan(pair[1]):
        return None
    return b.add(ops.Clip(low=pair[1]) if isinstance(node.op, ops.Max) else ops.Clip(high=pair[1]), pair[0])
