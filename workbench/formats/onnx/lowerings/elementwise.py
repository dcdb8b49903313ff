"""Arithmetic, logic, casts and activations."""

import math
from functools import reduce

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.decode import dtype_of
from workbench.formats.onnx.dialect import DIALECT, is_ordinary, lowers
from workbench.formats.onnx.lowerings.operands import scalar, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value

_SAME_NAME = """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Cos Cosh Div Equal Erf Exp Expm1 Floor Greater GreaterOrEqual
    HardSwish Identity IsNaN Less LessOrEqual Log Log1p Mul Neg Not Or Pow PRelu Relu Round Sigmoid Sign Sin Sinh
    Softplus Sqrt Sub Tan Tanh Where Xor
"""
DIALECT.direct({name: getattr(ops, name)() for name in _SAME_NAME.split()})
DIALECT.direct({"BitwiseAnd": ops.And(), "BitwiseOr": ops.Or(), "BitwiseXor": ops.Xor(), "BitwiseNot": ops.Not()})


@lowers("Sum", "Max", "Min", "Mean")
def variadic(b: GraphBuilder, attrs: Attributes, *terms: Value) -> Value:
    op = {"Max": ops.Max(), "Min": ops.Min()}.get(attrs.node.op_type, ops.Add())
    y = reduce(lambda x, term: b.add(op, x, term), terms) if len(terms) > 1 else b.add(ops.Identity(), *terms)
    return b.add(ops.Div(), y, len(terms)) if attrs.node.op_type == "Mean" else y


@lowers("Reciprocal")
def reciprocal(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Div(), 1, x)


@lowers("Mod")
def mod(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return b.add(ops.Mod(bool(attrs.get("fmod", 0))), x, y)


@lowers("BitShift")
def bit_shift(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return b.add(attrs.choose("direction", {"LEFT": ops.ShiftLeft(), "RIGHT": ops.ShiftRight()}), x, y)


@lowers("IsInf")
def is_inf(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    # Nothing equals NaN, so it stands for the sign that is not looked for.
    high = math.inf if attrs.get("detect_positive", 1) else math.nan
    low = -math.inf if attrs.get("detect_negative", 1) else math.nan
    return b.add(ops.Or(), b.add(ops.Equal(), x, high), b.add(ops.Equal(), x, low))


@lowers("Cast", "CastLike")
def cast(b: GraphBuilder, attrs: Attributes, x: Value, like: Value | None = None) -> Value:
    to = dtype_of(attrs["to"]) if like is None else like.dtype
    if not is_ordinary(to):
        raise UnsupportedError(f"a cast to {'string' if to.hasobject else to} is not supported")
    attrs.ignore("saturate", "round_mode")  # they are about the 8-bit floats
    return b.add(ops.Cast(to), x)


@lowers("Clip")
def clip(b: GraphBuilder, attrs: Attributes, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if attrs.version < 11:
        return b.add(ops.Clip(attrs.get("min", -math.inf), attrs.get("max", math.inf)), x)
    bounds = [np.array(no) if bound is None else bound.data for bound, no in ((low, -math.inf), (high, math.inf))]
    if bounds[0] is not None and bounds[1] is not None:
        require(bounds[0].size == bounds[1].size == 1, "each bound must be one number")
        return b.add(ops.Clip(bounds[0].item(), bounds[1].item()), x)
    x = x if low is None else b.add(ops.Max(), x, scalar(b, low))
    return x if high is None else b.add(ops.Min(), x, scalar(b, high))


@lowers("LeakyRelu")
def leaky_relu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.LeakyRelu(attrs.get("alpha", 0.01)), x)


@lowers("Elu")
def elu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Elu(attrs.get("alpha", 1.0)), x)


@lowers("Selu")
def selu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    y = b.add(ops.Elu(attrs.get("alpha", 1.6732631921768188)), x)
    return b.add(ops.Mul(), y, attrs.get("gamma", 1.0507010221481323))


@lowers("Celu")
def celu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    alpha = attrs.get("alpha", 1.0)
    if alpha <= 0:
        raise UnsupportedError(f"alpha={alpha} is not supported")
    return b.add(ops.Mul(), b.add(ops.Elu(), b.add(ops.Div(), x, alpha)), alpha)


@lowers("HardSigmoid")
def hard_sigmoid(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.HardSigmoid(attrs.get("alpha", 0.2), attrs.get("beta", 0.5)), x)


@lowers("Gelu")
def gelu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Gelu(attrs.choose("approximate", {"none": False, "tanh": True}, "none")), x)


@lowers("Swish", "com.microsoft.QuickGelu")
def swish(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    alpha = attrs.get("alpha", 1.0 if attrs.node.op_type == "Swish" else 1.702)
    if alpha == 1:
        return b.add(ops.Silu(), x)
    return b.add(ops.Mul(), x, b.add(ops.Sigmoid(), b.add(ops.Mul(), x, alpha)))


@lowers("Dropout")
def dropout(
    b: GraphBuilder, attrs: Attributes, x: Value, ratio: Value | None = None, training: Value | None = None
) -> list[Value]:
    if training is not None and (training.data is None or training.data.any()):
        raise UnsupportedError("training mode is not supported")
    attrs.ignore("ratio", "seed")
    y = b.add(ops.Identity(), x)
    if not any(attrs.node.outputs[1:]):
        return [y]
    return [y, b.add(ops.Expand(), np.ones((), bool if attrs.version >= 10 else x.dtype), sizes(b, x))]
