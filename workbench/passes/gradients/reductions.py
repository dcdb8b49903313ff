"""The gradients of operators that combine the elements along some axes."""

from dataclasses import replace

from workbench import ops
from workbench.ops.axes import axes_of
from workbench.passes.gradients.table import Site, define, gradient
from workbench.passes.gradients.terms import Term

define(ops.ArgExtreme)

define(ops.ReduceSum, lambda s: _unreduced(s, s.g))
define(ops.CumSum, lambda s: s.g.then(replace(s.op, reverse=not s.op.reverse), s.operand(1)))
define(ops.Softmax, lambda s: (s.g - (s.g * s.y).sum([s.op.axis])) * s.y)
define(ops.LogSoftmax, lambda s: s.g - s.y.exp() * s.g.sum([s.op.axis]))


@gradient(ops.ReduceMean)
def _mean(s: Site) -> Term:
    count = s.operand(0).shape.then(ops.Gather(), _axes(s)).then(ops.ReduceProd(keepdims=False))
    return _unreduced(s, s.g) / count.then(ops.Cast(s.g.value.dtype))


@gradient(ops.ReduceMax, ops.ReduceMin)
def _extreme(s: Site) -> Term:
    """Elements that tie share the gradient."""
    winners = s.g.constant(1).where(s.x.equals(_unreduced(s, s.y)))
    return winners * (_unreduced(s, s.g) / winners.sum(_axes(s)))


@gradient(ops.ReduceProd)
def _product(s: Site) -> Term:
    """The product of all the other elements, found without dividing by zero."""
    is_zero = s.x.equals(0)
    factors = s.x.unless(is_zero, 1)
    zeros = s.g.constant(1).where(is_zero)
    others = factors.then(ops.ReduceProd(), _axes(s)) / factors
    return (_unreduced(s, s.g) * others).where(zeros.equals(zeros.sum(_axes(s))))


@gradient(ops.TopK)
def _top_k(s: Site) -> Term:
    return s.g.zeros(s.operand(0)).then(ops.ScatterElements(axis=s.op.axis), s.node.outputs[1], s.g)


@gradient(ops.Normalize)
def _normalize(s: Site) -> Term:
    axes = range(s.op.axis % s.g.rank, s.g.rank)
    centred = s.x - s.x.mean(axes)
    spread: Term = ((centred * centred).mean(axes) + s.op.epsilon).sqrt()
    y = centred / spread  # computed again, so that the node may still fuse with the scale and the shift after it
    return (s.g - s.g.mean(axes) - y * (s.g * y).mean(axes)) / spread


@gradient(ops.BatchNorm, of=range(5))
def _batch_norm(s: Site) -> Term:
    scale, _, mean, variance = (s.input(at).reshape([-1, *[1] * (s.g.rank - 2)]) for at in range(1, 5))
    spread: Term = (variance + s.op.epsilon).sqrt()
    if s.at == 0:
        return s.g * (scale / spread)
    normal = (s.x - mean) / spread
    slopes: dict[int, Term | float] = {
        1: normal,
        2: 1.0,
        3: -scale / spread,
        4: normal * scale / (spread * spread) * -0.5,
    }
    return (s.g * slopes[s.at]).sum([0, *range(2, s.g.rank)], keepdims=False)


def _axes(s: Site) -> list[int]:
    rank = s.operand(0).rank
    return list(axes_of(s.numbers(1) if len(s.node.inputs) > 1 else range(rank), rank))


def _unreduced(s: Site, result: Term) -> Term:
    """With an axis of 1 for each that was reduced, so that it broadcasts against the input."""
    return result if s.op.keepdims else result.then(ops.Unsqueeze(), _axes(s))
