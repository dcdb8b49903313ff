"""The gradients of arithmetic, of activations and of quantization. At a kink, each takes PyTorch's side or zero.

A rule reads the result rather than the input where it can, so that the node may still be the epilogue of a layer.
"""

import math

import numpy as np

from workbench import ops
from workbench.passes.gradients.table import Site, define, gradient
from workbench.passes.gradients.terms import Term

define(ops.Add, lambda s: s.g, lambda s: s.g)
define(ops.Sub, lambda s: s.g, lambda s: -s.g)
define(ops.Mul, lambda s: s.g * s.input(1), lambda s: s.g * s.x)
define(ops.Div, lambda s: s.g / s.input(1), lambda s: -s.g * s.y / s.input(1))
define(ops.Mod, lambda s: s.g, lambda s: s.g * (s.y - s.x) / s.input(1))
define(ops.Max, lambda s: s.g.where(s.x > s.input(1)), lambda s: s.g.unless(s.x > s.input(1)))
define(ops.Min, lambda s: s.g.where(s.x < s.input(1)), lambda s: s.g.unless(s.x < s.input(1)))

define(ops.Neg, lambda s: -s.g)
define(ops.Abs, lambda s: s.g.where(s.x > 0) - s.g.where(s.x < 0))
define(ops.Sqrt, lambda s: (s.g / s.y * 0.5).where(s.y > 0))  # so that the length of a zero vector gives no NaN
define(ops.Exp, lambda s: s.g * s.y)
define(ops.Expm1, lambda s: s.g * (s.y + 1))
define(ops.Log, lambda s: s.g / s.x)
define(ops.Log1p, lambda s: s.g / (s.x + 1))
define(ops.Erf, lambda s: s.g * (-(s.x * s.x)).exp() * (2 / math.sqrt(math.pi)))

define(ops.Sin, lambda s: s.g * s.x.then(ops.Cos()))
define(ops.Cos, lambda s: -s.g * s.x.then(ops.Sin()))
define(ops.Tan, lambda s: s.g * (s.y * s.y + 1))
define(ops.Asin, lambda s: s.g / (1 - s.x * s.x).sqrt())
define(ops.Acos, lambda s: -s.g / (1 - s.x * s.x).sqrt())
define(ops.Atan, lambda s: s.g / (s.x * s.x + 1))
define(ops.Sinh, lambda s: s.g * s.x.then(ops.Cosh()))
define(ops.Cosh, lambda s: s.g * s.x.then(ops.Sinh()))
define(ops.Tanh, lambda s: s.g * (1 - s.y * s.y))
define(ops.Asinh, lambda s: s.g / (s.x * s.x + 1).sqrt())
define(ops.Acosh, lambda s: s.g / (s.x * s.x - 1).sqrt())
define(ops.Atanh, lambda s: s.g / (1 - s.x * s.x))

define(ops.Relu, lambda s: s.g.where(s.y > 0))
define(ops.Clip, lambda s: _between(s.g, s.y, s.op.low, s.op.high))
define(ops.LeakyRelu, lambda s: s.g.where(s.x > 0, s.g * s.op.alpha))
define(ops.PRelu, lambda s: s.g.where(s.x > 0, s.g * s.input(1)), lambda s: (s.g * s.x).where(s.x < 0))
define(ops.Elu, lambda s: s.g.where(s.x > 0, s.g * (s.y + s.op.alpha)))
define(ops.Sigmoid, lambda s: s.g * s.y * (1 - s.y))
define(ops.HardSigmoid, lambda s: _between(s.g * s.op.alpha, s.y, 0, 1))
define(ops.HardSwish, lambda s: (s.g * (s.x / 3 + 0.5)).where(s.x < 3, s.g).where(s.x > -3))
define(ops.Softplus, lambda s: s.g * s.x.then(ops.Sigmoid()))

# These are flat between their steps.
for flat in (ops.Sign, ops.Floor, ops.Ceil, ops.Predicate):
    define(flat)
for bitwise in (ops.Not, ops.And, ops.Or, ops.Xor, ops.ShiftLeft, ops.ShiftRight):
    define(bitwise)

# So is rounding, but a quantized model would then have no gradient at all. It passes straight through.
define(ops.Round, lambda s: s.g)
define(ops.Cast, lambda s: s.g)
define(ops.Dequantize, lambda s: s.g * s.g.constant(s.op.quant.arrays(s.g.rank)[0]))


@gradient(ops.Quantize)
def _quantize(s: Site) -> Term:
    """What saturates gets no gradient, for converters often leave a ReLU to the range of the integers.

    The step above the range still counts as inside: that is where a probability of 1 lies.
    """
    scale, zero = s.op.quant.arrays(s.g.rank)
    limits = np.iinfo(s.op.dtype)
    low = s.g.constant((limits.min - 0.5 - zero) * scale)
    high = s.g.constant((limits.max + 1.5 - zero) * scale)
    return (s.g / s.g.constant(scale)).where(s.x > low).where(s.x < high)


@gradient(ops.Where, of=(1, 2))
def _where(s: Site) -> Term:
    return s.g.where(s.operand(0)) if s.at == 1 else s.g.unless(s.operand(0))


@gradient(ops.Pow)
def _base(s: Site) -> Term:
    exponent = s.input(1)
    return (s.g * exponent * s.x.then(ops.Pow(), exponent - 1)).unless(exponent.equals(0))


@gradient(ops.Pow, of=(1,))
def _exponent(s: Site) -> Term:
    return (s.g * s.y * s.x.then(ops.Log())).where(s.x > 0)


@gradient(ops.Silu)
def _silu(s: Site) -> Term:
    gate = s.x.then(ops.Sigmoid())
    return s.g * gate * ((1 - gate) * s.x + 1)


@gradient(ops.Gelu)
def _gelu(s: Site) -> Term:
    """GELU is x times a gate: the normal distribution's integral, or a tanh that is close to it."""
    x = s.x
    if s.op.approximate:
        factor = math.sqrt(2 / math.pi)
        tanh = ((x * x * 0.044715 + 1) * x * factor).then(ops.Tanh())
        gate = tanh * 0.5 + 0.5
        slope = (1 - tanh * tanh) * (x * x * (3 * 0.044715) + 1) * (factor / 2)
    else:
        gate = (x * math.sqrt(0.5)).then(ops.Erf()) * 0.5 + 0.5
        slope = (x * x * -0.5).exp() * (1 / math.sqrt(2 * math.pi))
    return (slope * x + gate) * s.g


def _between(g: Term, y: Term, low: float, high: float) -> Term:
    g = g if low == -math.inf else g.where(y > low)
    return g if high == math.inf else g.where(y < high)
