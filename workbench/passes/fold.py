"""Move constant work into a convolution's weights and padding, where it costs nothing."""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.rewriter import Declined, Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import known
from workbench.passes.patterns import made_by, with_constant
from workbench.tensors.types import is_float


def fold_into_weights(graph: Graph) -> Graph:
    """Fold BatchNorm, and any other scale or shift of whole channels, into the convolution before it; and zero padding
    into the one after it."""
    return rewrite(graph, [_fold_affine, _fold_pad])


@rule(ops.Add, ops.Sub, ops.Mul, ops.Div)
def _fold_affine(b: Rewriter, node: Node) -> Replacement:
    pair = with_constant(node)
    conv = made_by(pair[0], ops.Convolution) if pair is not None else None
    if pair is None or conv is None or any(x.constant is None for x in conv.inputs[1:]) or not is_float(pair[0].dtype):
        return None
    (y, constant), (x, weights, *bias), op = pair, conv.inputs, conv.op
    assert isinstance(op, ops.Convolution)
    sizes, filters = (1,) * (y.rank - constant.rank) + constant.sizes, y.dims[1] or 0
    if constant.type.size != sizes[1]:
        return Declined("not folded into the convolution: the constant varies along more than the channels")
    if b.is_shared(y):
        return Declined("not folded into the convolution: its own result is needed elsewhere")
    numbers = np.broadcast_to(np.ravel(constant.data), filters)  # type: ignore[arg-type]
    scales = isinstance(node.op, ops.Mul | ops.Div)
    if not np.isfinite(numbers).all() or (isinstance(node.op, ops.Div) and not numbers.all()):
        return None
    if scales:
        weights = _scale_filters(b, node, op, weights, b.constant(numbers))
    new_bias = b.add(node.op, bias[0] if bias else np.zeros(filters, y.dtype), numbers)
    return b.add(op, x, weights, new_bias)


def _scale_filters(b: Rewriter, node: Node, op: ops.Convolution, weights: Value, factors: Value) -> Value:
    ones = [1] * (weights.rank - 2)
    if isinstance(op, ops.Conv):
        return b.add(node.op, weights, b.add(ops.Reshape(), factors, [-1, 1, *ones]))
    channels, each = weights.sizes[:2]
    by_group = b.add(ops.Expand(), b.add(ops.Reshape(), factors, [op.groups, 1, each]), [1, channels // op.groups, 1])
    return b.add(node.op, weights, b.add(ops.Reshape(), by_group, [channels, each, *ones]))


@rule(ops.Conv)
def _fold_pad(b: Rewriter, node: Node) -> Replacement:
    pad, op = made_by(node.inputs[0], ops.Pad), node.op
    if pad is None or pad.op != ops.Pad("constant") or not all(x.type.is_static for x in (*node.inputs, *pad.inputs)):
        return None
    assert isinstance(op, ops.Conv)
    x, pads, fill = pad.inputs[0], known(pad.inputs[1]), pad.inputs[2].data
    if pads is None or fill is None or fill.any() or min(pads) < 0:
        return None
    batch, channels, *extra = ops.Pad.widths(x.rank, pads)
    if any(batch + channels):
        return None
    own = op.window(node.inputs[1].sizes).pads(node.inputs[0].sizes[2:])
    padding = tuple((a[0] + c[0], a[1] + c[1]) for a, c in zip(own, extra, strict=True))
    return b.add(replace(op, padding=padding), x, *node.inputs[1:])
