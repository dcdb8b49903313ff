"""Element-wise operators and activations."""

import math

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.floor_division import floor_divide
from workbench.formats.lowering import fixed_number
from workbench.formats.openvino.dialect import DIALECT, broadcasts_as_numpy, choose, lowers, word
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value

_SAME_NAMES = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Floor Identity IsNaN Log Relu Sigmoid Sign Sin Sinh"
)
DIALECT.direct({name: getattr(ops, name)() for name in f"{_SAME_NAMES} Sqrt Tan Tanh".split()})
DIALECT.direct(
    {
        "BitwiseNot": ops.Not(),
        "Ceiling": ops.Ceil(),
        "HSigmoid": ops.HardSigmoid(1 / 6),
        "HSwish": ops.HardSwish(),
        "LogicalNot": ops.Not(),
        "Negative": ops.Neg(),
        "ReLU": ops.Relu(),
        "SoftPlus": ops.Softplus(),
    }
)

# Subtract and Multiply are with the quantization, since they also unpack integer weights.
_BROADCASTING: dict[str, Op] = {
    "Add": ops.Add(),
    "BitwiseAnd": ops.And(),
    "BitwiseLeftShift": ops.ShiftLeft(),
    "BitwiseOr": ops.Or(),
    "BitwiseRightShift": ops.ShiftRight(),
    "BitwiseXor": ops.Xor(),
    "Equal": ops.Equal(),
    "FloorMod": ops.Mod(),
    "Greater": ops.Greater(),
    "GreaterEqual": ops.GreaterOrEqual(),
    "Less": ops.Less(),
    "LessEqual": ops.LessOrEqual(),
    "LogicalAnd": ops.And(),
    "LogicalOr": ops.Or(),
    "LogicalXor": ops.Xor(),
    "Maximum": ops.Max(),
    "Minimum": ops.Min(),
    "Mod": ops.Mod(fmod=True),
    "Power": ops.Pow(),
    "Select": ops.Where(),
}


@lowers(*_BROADCASTING)
def broadcasting(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    broadcasts_as_numpy(attrs)
    return b.add(_BROADCASTING[attrs.node.op_type], *inputs)


@lowers("Divide")
def divide(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    broadcasts_as_numpy(attrs)
    if attrs.get("m_pythondiv", True) and x.dtype.kind == "i":  # which rounds down, not toward zero
        return floor_divide(b, x, y)
    return b.add(ops.Div(), x, y)


@lowers("NotEqual")
def not_equal(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    broadcasts_as_numpy(attrs)
    return b.add(ops.Not(), b.add(ops.Equal(), x, y))


@lowers("SquaredDifference")
def squared_difference(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    broadcasts_as_numpy(attrs)
    difference = b.add(ops.Sub(), x, y)
    return b.add(ops.Mul(), difference, difference)


@lowers("IsFinite")
def is_finite(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Less(), b.add(ops.Abs(), x), math.inf)


@lowers("IsInf")
def is_inf(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    # Nothing equals NaN, so it stands for an infinity that is not looked for.
    high = math.inf if attrs.get("detect_positive", True) else math.nan
    low = -math.inf if attrs.get("detect_negative", True) else math.nan
    return b.add(ops.Or(), b.add(ops.Equal(), x, high), b.add(ops.Equal(), x, low))


@lowers("Round")
def round_(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    if word(attrs, "mode", "half_to_even", "half_away_from_zero") == "half_to_even" or x.dtype.kind in "iu":
        return b.add(ops.Round(), x)
    even = b.add(ops.Round(), x)
    tie = b.add(ops.Equal(), b.add(ops.Abs(), b.add(ops.Sub(), x, even)), 0.5)
    return b.add(ops.Where(), tie, b.add(ops.Add(), x, b.add(ops.Mul(), b.add(ops.Sign(), x), 0.5)), even)


@lowers("Clamp")
def clamp(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    low = float(attrs.number("min"))
    high = float(attrs.number("max"))
    if x.dtype.kind in "iu":
        require(low < math.inf and high > -math.inf, f"no integer is between {low} and {high}")
        low = math.ceil(low) if low > ops.lowest(x.dtype) else -math.inf
        high = math.floor(high) if high < ops.highest(x.dtype) else math.inf
    return b.add(ops.Clip(low, high), x)


@lowers("Elu")
def elu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Elu(float(attrs.number("alpha"))), x)


@lowers("Selu")
def selu(b: GraphBuilder, attrs: Attributes, x: Value, alpha: Value, scale: Value) -> Value:
    return b.add(ops.Mul(), b.add(ops.Elu(fixed_number(alpha, "alpha")), x), fixed_number(scale, "lambda"))


@lowers("Gelu")
def gelu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Gelu(choose(attrs, "approximation_mode", {"erf": False, "tanh": True}, "erf")), x)


@lowers("HardSigmoid")
def hard_sigmoid(b: GraphBuilder, attrs: Attributes, x: Value, alpha: Value, beta: Value) -> Value:
    return b.add(ops.HardSigmoid(fixed_number(alpha, "alpha"), fixed_number(beta, "beta")), x)


@lowers("Mish")
def mish(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Mul(), x, b.add(ops.Tanh(), b.add(ops.Softplus(), x)))


@lowers("SoftSign")
def soft_sign(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Div(), x, b.add(ops.Add(), b.add(ops.Abs(), x), 1))


@lowers("Swish")
def swish(b: GraphBuilder, attrs: Attributes, x: Value, beta: Value | None = None) -> Value:
    if beta is None or (beta.data is not None and beta.data.ravel().tolist() == [1]):
        return b.add(ops.Silu(), x)
    return b.add(ops.Mul(), x, b.add(ops.Sigmoid(), b.add(ops.Mul(), x, beta)))


@lowers("PReLU", "PRelu")
def prelu(b: GraphBuilder, attrs: Attributes, x: Value, slope: Value) -> Value:
    if slope.constant and slope.type.size == 1:
        return b.add(ops.LeakyRelu(fixed_number(slope, "the slope")), x)
    if slope.rank == 1 and x.rank > 2 and x.dims[1] in (slope.dims[0], None):  # one for each channel
        slope = b.add(ops.Unsqueeze(), slope, range(1, x.rank - 1))
    return b.add(ops.PRelu(), x, slope)
