"""Find the functions that exporters spell out: hard-swish, SiLU, GELU, PReLU, layer norm, global pools."""

import math
from functools import partial, reduce

from workbench import ops
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import axes_of, known
from workbench.passes.patterns import made_by, near, scaled, shifted, with_constant, with_scalar
from workbench.passes.shuffles import recognise_depth_to_space
from workbench.tensors.types import FLOAT32


def recognise_activations(graph: Graph) -> Graph:
    """Replace each spelt-out function by its operator, which takes one pass over memory or none."""
    return rewrite(
        graph, [_gated, _hard_sigmoid, _undo_scale, _prelu, _layer_norm, _global_pool, recognise_depth_to_space]
    )


@rule(ops.Mul)
def _gated(b: Rewriter, node: Node) -> Replacement:
    """`x * gate(x)`, where either factor may carry a constant."""
    if node.output.dtype != FLOAT32:
        return None
    for first, second in (node.inputs, node.inputs[::-1]):
        gate, gate_scale = scaled(second.producer) or (second, 1.0)
        found = _gate(gate)
        if found is None or b.is_shared(second):
            continue
        x, activation, scale = found
        factor, factor_scale = (x, 1.0) if first is x else scaled(first.producer) or (first, 1.0)
        if factor is x:
            return _times(b, b.add(activation, x), scale * gate_scale * factor_scale)
    return None


def _gate(value: Value) -> tuple[Value, Op, float] | None:
    """x, f and k, if `x * value` is `k * f(x)`."""
    node = value.producer
    if node is None:
        return None
    if isinstance(node.op, ops.Sigmoid):
        return node.inputs[0], ops.Silu(), 1
    if isinstance(node.op, ops.HardSigmoid) and near(node.op.alpha, 1 / 6) and node.op.beta == 0.5:
        return node.inputs[0], ops.HardSwish(), 1
    if (x := _relu6_of_shifted(value)) is not None:
        return x, ops.HardSwish(), 6
    erf = made_by(shifted(value, 1) or value, ops.Erf) if isinstance(node.op, ops.Add) else None
    inner = scaled(erf.inputs[0].producer) if erf is not None else None
    return (inner[0], ops.Gelu(), 2) if inner is not None and near(inner[1], math.sqrt(0.5)) else None


def _relu6_of_shifted(value: Value) -> Value | None:
    clip = made_by(value, ops.Clip)
    return shifted(clip.inputs[0], 3) if clip is not None and clip.op == ops.Clip(0, 6) else None


@rule(ops.Mul, ops.Div)
def _hard_sigmoid(b: Rewriter, node: Node) -> Replacement:
    pair = scaled(node)
    x = _relu6_of_shifted(pair[0]) if pair is not None and near(pair[1], 1 / 6) else None
    return None if x is None else b.add(ops.HardSigmoid(1 / 6), x)


@rule(ops.Mul, ops.Div)
def _undo_scale(b: Rewriter, node: Node) -> Replacement:
    """Merge the constant that `_gated` left over with the one that the author wrote after it."""
    outer = scaled(node)
    inner = scaled(outer[0].producer) if outer is not None else None
    if outer is None or inner is None or not made_by(inner[0], ops.HardSwish, ops.Gelu):
        return None
    return _times(b, inner[0], inner[1] * outer[1])


def _times(b: Rewriter, x: Value, factor: float) -> Value:
    return x if near(factor, 1) else b.add(ops.Mul(), x, factor)


@rule(ops.Add)
def _prelu(b: Rewriter, node: Node) -> Replacement:
    """`relu(x)` plus constants times `x - abs(x)` or `relu(-x)`, as TensorFlow's and Keras's users get it."""
    for positive, rest in (node.inputs, node.inputs[::-1]):
        if (relu := made_by(positive, ops.Relu)) is None or positive.dtype != FLOAT32:
            continue
        (x,), factors = relu.inputs, list[Value]()
        while (pair := with_constant(made_by(rest, ops.Mul))) is not None:
            rest, factors = pair[0], [*factors, pair[1]]
        last = made_by(rest, ops.Sub, ops.Relu)
        inner = last and made_by(last.inputs[-1], ops.Abs if isinstance(last.op, ops.Sub) else ops.Neg)
        if last and inner and factors and all(each is x for each in (*inner.inputs, *last.inputs[:-1])):
            slopes = reduce(partial(b.add, ops.Mul()), factors)
            return b.add(ops.PRelu(), x, b.add(ops.Mul(), slopes, 2 if isinstance(last.op, ops.Sub) else -1))
    return None


@rule(ops.Div)
def _layer_norm(b: Rewriter, node: Node) -> Replacement:
    """`d / sqrt(mean(d * d) + epsilon)`, where `d = x - mean(x)`."""
    centred, spread = node.inputs
    sub, root = made_by(centred, ops.Sub), made_by(spread, ops.Sqrt)
    padded = with_scalar(made_by(root.inputs[0], ops.Add)) if root is not None else None
    if sub is None or padded is None:
        return None
    mean, variance = _trailing_mean(sub.inputs[1]), _trailing_mean(padded[0])
    if mean is None or variance is None or mean != (sub.inputs[0], variance[1]):
        return None
    square = made_by(variance[0], ops.Mul)
    if square is None or square.inputs != (centred, centred):
        return None
    return b.add(ops.Normalize(mean[1], padded[1]), mean[0])


def _trailing_mean(value: Value) -> tuple[Value, int] | None:
    """x and an axis, if `value` is the mean of x over that axis and all later ones."""
    node = value.producer
    if node is None or node.op != ops.ReduceMean(keepdims=True) or len(node.inputs) < 2 or node.inputs[0].shape is None:
        return None
    x = node.inputs[0]
    axes = sorted(axes_of(known(node.inputs[1]) or [], x.rank))
    return (x, axes[0]) if axes and axes == list(range(axes[0], x.rank)) else None


@rule(ops.Pool)
def _global_pool(b: Rewriter, node: Node) -> Replacement:
    (x,), op = node.inputs, node.op
    assert isinstance(op, ops.Pool)
    if x.dtype != FLOAT32 or not x.type.is_static or not op.kernel == op.window.spans == x.sizes[2:]:
        return None
    if any(map(any, op.window.pads(op.kernel))):
        return None
    return b.add(ops.ReduceMax() if isinstance(op, ops.MaxPool) else ops.ReduceMean(), x, range(2, x.rank))
