"""Reductions in disguise: layer normalisation that is spelt out, and a pool over the whole picture."""

from workbench import ops
from workbench.graph.graph import Node, Value
from workbench.graph.rewriter import Declined, Replacement, Rewriter, rule
from workbench.ops.axes import axes_of, known
from workbench.passes.patterns import made_by, with_scalar
from workbench.tensors.types import FLOAT32


@rule(ops.Div)
def recognise_layer_norm(b: Rewriter, node: Node) -> Replacement:
    """`d / sqrt(mean(d * d) + epsilon)`, where `d = x - mean(x)`."""
    centred, spread = node.inputs
    sub = made_by(centred, ops.Sub)
    root = made_by(spread, ops.Sqrt)
    padded = with_scalar(made_by(root.inputs[0], ops.Add)) if root is not None else None
    if sub is None or padded is None:
        return None
    x, mean = sub.inputs
    variance, epsilon = padded
    mean_of = _mean(mean)
    variance_of = _mean(variance)
    if mean_of is None or variance_of is None or mean_of[0] is not x:
        return None
    square = made_by(variance_of[0], ops.Mul)
    if square is None or square.inputs != (centred, centred):
        return None
    axes = mean_of[1]
    if axes != variance_of[1]:
        return Declined("not recognised as a layer norm: its mean and its variance are over different axes")
    if axes == list(range(axes[0], x.rank)):
        return b.add(ops.Normalize(axes[0], epsilon), x)
    to_the_end = ops.Transpose((*(axis for axis in range(x.rank) if axis not in axes), *axes))
    return b.add(to_the_end.inverse, b.add(ops.Normalize(x.rank - len(axes), epsilon), b.add(to_the_end, x)))


def _mean(value: Value) -> tuple[Value, list[int]] | None:
    """x and the axes, if the value is the mean of x over axes that are known."""
    node = value.producer
    if node is None or node.op != ops.ReduceMean(keepdims=True) or len(node.inputs) < 2 or node.inputs[0].shape is None:
        return None
    x = node.inputs[0]
    axes = sorted(axes_of(known(node.inputs[1]) or [], x.rank))
    return (x, axes) if axes else None


@rule(ops.Pool)
def recognise_global_pool(b: Rewriter, node: Node) -> Replacement:
    """A pool whose one window is the whole picture is a mean or a maximum."""
    (x,) = node.inputs
    op = node.op
    assert isinstance(op, ops.Pool)
    if x.dtype != FLOAT32 or not x.type.is_static or not op.kernel == op.window.spans == x.sizes[2:]:
        return None
    if any(map(any, op.window.pads(op.kernel))):
        return None
    return b.add(ops.ReduceMax() if isinstance(op, ops.MaxPool) else ops.ReduceMean(), x, range(2, x.rank))
