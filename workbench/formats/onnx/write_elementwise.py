"""The ONNX forms of the elementwise operators, quantization among them."""

from dataclasses import asdict

import numpy as np

from workbench import ops
from workbench.formats.onnx.write_emitter import Emitter, form
from workbench.graph.graph import Op, Value
from workbench.ops.pooling import highest, lowest
from workbench.tensors.types import BOOL, FLOAT32, INT64, DType, Quant, is_float

_QDQ_TYPES = ("int8", "uint8", "int16", "uint16")


@form(ops.Abs, ops.Neg, ops.Sign, ops.Floor, ops.Ceil, ops.Round, ops.Sqrt, ops.Exp, ops.Log, ops.Erf)
@form(ops.Sin, ops.Cos, ops.Tan, ops.Asin, ops.Acos, ops.Atan, ops.Sinh, ops.Cosh, ops.Tanh)
@form(ops.Asinh, ops.Acosh, ops.Atanh, ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Min, ops.Max, ops.Where)
@form(ops.IsNaN, ops.Equal, ops.Less, ops.LessOrEqual, ops.Greater, ops.GreaterOrEqual)
@form(ops.Relu, ops.LeakyRelu, ops.Elu, ops.Sigmoid, ops.HardSigmoid, ops.HardSwish, ops.Softplus)
def same_name(e: Emitter, op: Op, *inputs: Value) -> Value:
    return e.add(op.name, *inputs, **{key: float(number) for key, number in asdict(op).items()})


@form(ops.Expm1, ops.Log1p)
def near_zero(e: Emitter, op: Op, x: Value) -> Value:
    """ONNX has neither. In float64 the 1 does not swamp a small float32."""
    wide = e.cast(x, np.float64)
    y = e.add("Sub", e.add("Exp", wide), 1) if isinstance(op, ops.Expm1) else e.add("Log", e.add("Add", wide, 1))
    return e.cast(y, x.dtype)


@form(ops.Not, ops.And, ops.Or, ops.Xor)
def logical(e: Emitter, op: Op, *inputs: Value) -> Value:
    return e.add(op.name if inputs[0].dtype == BOOL else f"Bitwise{op.name}", *inputs)


@form(ops.ShiftLeft, ops.ShiftRight)
def shift(e: Emitter, op: Op, x: Value, bits: Value) -> Value:
    """ONNX shifts only unsigned integers. A negative one moves right as its complement, which keeps the sign."""
    direction = "LEFT" if isinstance(op, ops.ShiftLeft) else "RIGHT"
    unsigned = f"u{x.dtype.itemsize}"
    flip = None
    if direction == "RIGHT" and x.dtype.kind == "i":
        flip = e.add("Neg", e.cast(e.add("Less", x, 0), x.dtype))
        x = e.add("BitwiseXor", x, flip)
    y = e.cast(e.add("BitShift", e.cast(x, unsigned), e.cast(bits, unsigned), direction=direction), x.dtype)
    return y if flip is None else e.add("BitwiseXor", y, flip)


@form(ops.Mod)
def mod(e: Emitter, op: ops.Mod, a: Value, b: Value) -> Value:
    if op.fmod or not is_float(a.dtype):
        return e.add("Mod", a, b, fmod=op.fmod)
    rest = e.add("Mod", a, b, fmod=1)  # the only kind that ONNX has for floats
    signs_differ = e.add("Less", e.add("Mul", rest, e.add("Sign", b)), 0)
    return e.add("Where", signs_differ, e.add("Add", rest, b), rest)


@form(ops.Pow)
def power(e: Emitter, op: Op, base: Value, exponent: Value) -> Value:
    if exponent.dtype != base.dtype and exponent.dtype.name not in ("float32", "float64", "int32", "int64"):
        exponent = e.cast(exponent, FLOAT32 if is_float(exponent.dtype) else INT64)
    return e.add("Pow", base, exponent)


@form(ops.Cast)
def cast(e: Emitter, op: ops.Cast, x: Value) -> Value:
    return e.cast(x, op.to)


@form(ops.Clip)
def clip(e: Emitter, op: ops.Clip, x: Value) -> Value:
    # To ONNX a missing bound is the largest finite number, so floats spell out their infinities.
    low = op.low if is_float(x.dtype) or op.low > lowest(x.dtype) else None
    high = op.high if is_float(x.dtype) or op.high < highest(x.dtype) else None
    return e.add("Clip", x, low, high)


@form(ops.PRelu)
def prelu(e: Emitter, op: Op, x: Value, slope: Value) -> Value:
    if x.shape == e.node.output.shape:
        return e.add("PRelu", x, slope)
    return e.add("Where", e.add("Less", x, 0), e.add("Mul", x, slope), x)  # ONNX's cannot broadcast x


@form(ops.Silu)
def silu(e: Emitter, op: Op, x: Value) -> Value:
    return e.add("Mul", x, e.add("Sigmoid", x))


@form(ops.Gelu)
def gelu(e: Emitter, op: ops.Gelu, x: Value) -> Value:
    return e.add("Gelu", x, approximate="tanh" if op.approximate else None)


@form(ops.Quantize)
def quantize(e: Emitter, op: ops.Quantize, x: Value) -> Value:
    """ONNX has one rounding rule, so a value exactly between two steps may come out one step from TFLite's."""
    x = e.cast(x, FLOAT32)
    if op.dtype.name in _QDQ_TYPES and _holds(op.dtype, op.quant):
        return _qdq(e, "QuantizeLinear", x, op.quant, op.dtype, op.dtype)
    scale, zero = op.quant.arrays(_rank(e, op.quant))
    steps = e.add("Add", e.cast(e.add("Round", e.add("Div", x, scale)), np.float64), zero.astype(np.float64))
    limits = np.iinfo(op.dtype)
    return e.cast(e.add("Clip", steps, limits.min, limits.max), op.dtype)


@form(ops.Dequantize)
def dequantize(e: Emitter, op: ops.Dequantize, x: Value) -> Value:
    is_bias = x.dtype == np.int32 and not any(op.quant.zero_point)
    if is_bias or (x.dtype.name in _QDQ_TYPES and _holds(x.dtype, op.quant)):
        return _qdq(e, "DequantizeLinear", x, op.quant, x.dtype, FLOAT32)
    scale, zero = op.quant.arrays(_rank(e, op.quant))
    return e.add("Mul", e.cast(e.add("Sub", e.cast(x, INT64), zero), FLOAT32), scale)


def _holds(dtype: DType, quant: Quant) -> bool:
    limits = np.iinfo(dtype)
    return all(limits.min <= zero <= limits.max for zero in quant.zero_point)


def _rank(e: Emitter, quant: Quant) -> int:
    return 0 if quant.axis is None else e.node.output.rank


def _qdq(e: Emitter, op_type: str, x: Value, quant: Quant, stored: DType, result: DType) -> Value:
    scale, zero = quant.arrays(1)
    if stored.itemsize == 2:
        e.needs(21)
    return e.emit(op_type, [x, e.constant(scale), e.constant(zero, stored)], [result], {"axis": quant.axis})[0]
