"""Functions of one tensor, element by element."""

import math
from functools import partial

from workbench import ops
from workbench.errors import ModelError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.formulas import FORMULAS, Formula
from workbench.formats.paddle.dialect import lowers, scalar, spelt
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value


def _plain(op: Op, b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(op, x)


def _formula(formula: Formula, b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return formula(b, x)


for _op in (
    *(ops.Relu, ops.Sigmoid, ops.Silu, ops.Abs, ops.Sign, ops.Floor, ops.Ceil, ops.Sqrt, ops.Exp, ops.Log, ops.Erf),
    *(ops.Sin, ops.Cos, ops.Tan, ops.Asin, ops.Acos, ops.Atan),
    *(ops.Sinh, ops.Cosh, ops.Tanh, ops.Asinh, ops.Acosh, ops.Atanh),
):
    lowers(_op.__name__.lower())(partial(_plain, _op()))
lowers("logical_not bitwise_not")(partial(_plain, ops.Not()))
lowers("isnan", old="isnan_v2")(partial(_plain, ops.IsNaN()))

_FORMULAS: dict[str, Formula] = {
    "log2": lambda b, x: b.add(ops.Div(), b.add(ops.Log(), x), math.log(2)),
    "log10": lambda b, x: b.add(ops.Div(), b.add(ops.Log(), x), math.log(10)),
    "logsigmoid": lambda b, x: b.add(ops.Neg(), b.add(ops.Softplus(), b.add(ops.Neg(), x))),
    "tanh_shrink": lambda b, x: b.add(ops.Sub(), x, b.add(ops.Tanh(), x)),
}
for _name, _function in (FORMULAS | _FORMULAS).items():
    lowers(_name)(partial(_formula, _function))


@lowers("round")
def round_(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """Paddle 2 sent halves away from zero, and Paddle 3 sends them to the even neighbour."""
    attrs.expect("decimals", 0)
    if attrs.version:
        return b.add(ops.Round(), x)
    return b.add(ops.Mul(), b.add(ops.Sign(), x), b.add(ops.Floor(), b.add(ops.Add(), b.add(ops.Abs(), x), 0.5)))


@lowers("relu6")
def relu6(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Clip(0.0, attrs.number("threshold", 6.0)), x)


@lowers("hardtanh", old="brelu")
def hardtanh(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Clip(attrs.number("t_min"), attrs.number("t_max")), x)


@lowers("clip", "X Min|min Max|max")
def clip(b: GraphBuilder, attrs: Attributes, x: Value, low: Value, high: Value) -> Value:
    low = scalar(b, low, x.dtype)
    high = scalar(b, high, x.dtype)
    if low.data is not None and high.data is not None:
        return b.add(ops.Clip(low.data.item(), high.data.item()), x)
    return b.add(ops.Min(), b.add(ops.Max(), x, low), high)


@lowers("leaky_relu")
def leaky_relu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.LeakyRelu(attrs.number(spelt(attrs, "negative_slope", "alpha"))), x)


@lowers("prelu", "X Alpha")
def prelu(b: GraphBuilder, attrs: Attributes, x: Value, slopes: Value) -> Value:
    first = attrs.get("data_format", "NCHW").startswith("NC")
    if attrs.choose("mode", {"all": False, "element": False, "channel": first}):
        slopes = b.add(ops.Reshape(), slopes, [-1] + [1] * (x.rank - 2))
    return b.add(ops.PRelu(), x, slopes)


@lowers("elu")
def elu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Elu(attrs.number("alpha")), x)


@lowers("selu")
def selu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Mul(), elu(b, attrs, x), attrs["scale"])


@lowers("celu")
def celu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Mul(), b.add(ops.Elu(), b.add(ops.Div(), x, attrs.number("alpha"))), attrs.number("alpha"))


@lowers("gelu")
def gelu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Gelu(attrs.get("approximate", False)), x)


@lowers("swish")
def swish(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.expect("beta", 1.0)
    return b.add(ops.Silu(), x)


@lowers("hardsigmoid", old="hard_sigmoid")
def hard_sigmoid(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.HardSigmoid(attrs.number("slope"), attrs.number("offset")), x)


@lowers("hardswish", old="hard_swish")
def hard_swish(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    for name, value in ("threshold", 6.0), ("scale", 6.0), ("offset", 3.0):
        attrs.expect(name, value)
    return b.add(ops.HardSwish(), x)


@lowers("softplus")
def softplus(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    beta = attrs.number("beta", 1.0)
    threshold = attrs.number(spelt(attrs, "threshold", "lambda"), 20.0)
    if beta == 1 and threshold >= 20:  # from there on, the curve is the line in float32
        return b.add(ops.Softplus(), x)
    scaled = b.add(ops.Mul(), x, beta)
    curve = b.add(ops.Div(), b.add(ops.Softplus(), scaled), beta)
    return b.add(ops.Where(), b.add(ops.Greater(), scaled, threshold), x, curve)


@lowers("mish")
def mish(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Mul(), x, b.add(ops.Tanh(), softplus(b, attrs, x)))


@lowers("hardshrink", old="hard_shrink")
def hard_shrink(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Where(), b.add(ops.LessOrEqual(), b.add(ops.Abs(), x), attrs.number("threshold")), 0, x)


@lowers("softshrink")
def soft_shrink(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    limit = attrs.number(spelt(attrs, "threshold", "lambda"))
    return b.add(ops.Sub(), x, b.add(ops.Clip(-limit, limit), x))


@lowers("thresholded_relu")
def thresholded_relu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Where(), b.add(ops.Greater(), x, attrs.number("threshold")), x, attrs.get("value", 0.0))


@lowers("dropout", "X Seed dropout_prob|p")
def dropout(b: GraphBuilder, attrs: Attributes, x: Value, seed: Value | None, rate: Value | None) -> Value:
    attrs.expect("is_test", True)
    attrs.ignore("seed", "fix_seed")
    name = spelt(attrs, "mode", "dropout_implementation")
    if attrs.choose(name, {"upscale_in_train": True, "downgrade_in_infer": False}, "downgrade_in_infer"):
        return b.add(ops.Identity(), x)
    if rate is None:
        raise ModelError("its rate is missing")
    return b.add(ops.Mul(), x, b.add(ops.Sub(), 1, scalar(b, rate, x.dtype)))
