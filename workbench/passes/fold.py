"""Move constant work into a convolution's weights and padding, where it costs nothing."""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.rewriter import Declined, Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import known
from workbench.passes.patterns import made_by, with_constant
from workbench.passes.shuffles import reorder_filters
from workbench.tensors.types import is_float


def fold_into_weights(graph: Graph) -> Graph:
    """Fold BatchNorm, and any other scale or shift of whole channels, into the convolution before it; and zero padding
    into the one after it. Channels that are the same at every pixel become a bias."""
    return rewrite(graph, [_fold_affine, _fold_pad, _fold_flat_channels, reorder_filters])


@rule(ops.Add, ops.Sub, ops.Mul, ops.Div)
def _fold_affine(b: Rewriter, node: Node) -> Replacement:
    pair = with_constant(node)
    conv = made_by(pair[0], ops.Convolution) if pair is not None else None
    if pair is None or conv is None or any(x.constant is None for x in conv.inputs[1:]) or not is_float(pair[0].dtype):
        return None
    (y, constant) = pair
    (x, weights, *bias) = conv.inputs
    op = conv.op
    assert isinstance(op, ops.Convolution)
    sizes = (1,) * (y.rank - constant.rank) + constant.sizes
    filters = y.dims[1] or 0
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
    pad = made_by(node.inputs[0], ops.Pad)
    op = node.op
    if pad is None or pad.op != ops.Pad("constant") or not all(x.type.is_static for x in (*node.inputs, *pad.inputs)):
        return None
    assert isinstance(op, ops.Conv)
    x = pad.inputs[0]
    pads = known(pad.inputs[1])
    fill = pad.inputs[2].data
    if pads is None or fill is None or fill.any() or min(pads) < 0:
        return None
    batch, channels, *extra = ops.Pad.widths(x.rank, pads)
    if any(batch + channels):
        return None
    own = op.window(node.inputs[1].sizes).pads(node.inputs[0].sizes[2:])
    padding = tuple((a[0] + c[0], a[1] + c[1]) for a, c in zip(own, extra, strict=True))
    return b.add(replace(op, padding=padding), x, *node.inputs[1:])


@rule(ops.Conv)
def _fold_flat_channels(b: Rewriter, node: Node) -> Replacement:
    """Segmenters spread a pooled vector over the image and join it on. Its products need making only once."""
    (x, weights, *bias) = node.inputs
    op = node.op
    concat = made_by(node.inputs[0], ops.Concat)
    assert isinstance(op, ops.Conv)
    if concat is None or weights.constant is None or b.is_shared(x) or op.groups > 1:
        return None
    if not all(part.type.is_static for part in concat.inputs):
        return None
    pointwise = set(weights.sizes[2:]) == set(op.strides) == {1}
    padded = any(map(any, op.window(weights.sizes).pads(x.sizes[2:])))
    vectors = [_spread_vector(part) for part in concat.inputs]
    along_channels = concat.op.attributes["axis"] % x.rank == 1
    if not pointwise or padded or not along_channels or len(vectors) - vectors.count(None) != 1:
        return None
    ((at, vector),) = ((at, each) for at, each in enumerate(vectors) if each is not None)
    others = concat.inputs[:at] + concat.inputs[at + 1 :]
    start = sum(part.sizes[1] for part in concat.inputs[:at])
    if not others:
        return None
    flat = np.arange(start, start + vector.sizes[1])
    own, rest = (b.add(ops.Gather(1), weights, some) for some in (flat, np.delete(np.arange(x.sizes[1]), flat)))
    once = b.add(op, vector, own, *bias)
    return b.add(ops.Add(), b.add(op, b.add(concat.op, *others) if others[1:] else others[0], rest), once)


def _spread_vector(x: Value) -> Value | None:
    """The [N, C, 1, 1] tensor of which x only has copies."""
    node = made_by(x, ops.Resize, ops.Expand, ops.Tile)
    spreads = node is not None and node.inputs[0].shape == (*x.sizes[:2], *[1] * (x.rank - 2)) != x.shape
    return node.inputs[0] if node is not None and spreads else None
