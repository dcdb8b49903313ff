"""Normalisation layers. A scale or a bias that is None is left out."""

from collections.abc import Sequence

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


def scale_and_shift(b: GraphBuilder, x: Value, scale: Value | None, bias: Value | None) -> Value:
    x = x if scale is None else b.add(ops.Mul(), x, scale)
    return x if bias is None else b.add(ops.Add(), x, bias)


def layer_norm(b: GraphBuilder, x: Value, scale: Value | None, bias: Value | None, axis: int, epsilon: float) -> Value:
    """Over `axis` and all later axes. The scale and the bias broadcast."""
    return scale_and_shift(b, b.add(ops.Normalize(axis, epsilon), x), scale, bias)


def instance_norm(b: GraphBuilder, x: Value, scale: Value | None, bias: Value | None, epsilon: float) -> Value:
    """Over each channel of x[N, C, ...]. The scale and the bias have C elements."""
    return _per_channel(b, b.add(ops.Normalize(2, epsilon), x), scale, bias)


def group_norm(
    b: GraphBuilder, x: Value, scale: Value | None, bias: Value | None, groups: int, epsilon: float
) -> Value:
    """Over each run of C / groups channels of x[N, C, ...]. The scale and the bias have C elements, or one a group."""
    y = b.add(ops.Normalize(2, epsilon), b.add(ops.Reshape(), x, [0, groups, -1]))
    if scale is not None and scale.shape == (groups,):
        y = _per_channel(b, y, scale, bias)
        scale = None
        bias = None
    return _per_channel(b, b.add(ops.Reshape(), y, b.add(ops.Shape(), x)), scale, bias)


def l2_norm(b: GraphBuilder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """`x / sqrt(max(sum(x * x), epsilon))`."""
    squares = b.add(ops.ReduceSum(), b.add(ops.Mul(), x, x), axes)
    return b.add(ops.Div(), x, b.add(ops.Sqrt(), b.add(ops.Clip(low=epsilon), squares)))


def _per_channel(b: GraphBuilder, x: Value, scale: Value | None, bias: Value | None) -> Value:
    shape = [-1] + [1] * (x.rank - 2)
    return scale_and_shift(b, x, *(item and b.add(ops.Reshape(), item, shape) for item in (scale, bias)))
