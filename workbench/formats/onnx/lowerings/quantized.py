"""Quantization, and the operators on quantized tensors."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.operands import along
from workbench.formats.onnx.decode import dtype_of
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.layers import conv
from workbench.formats.onnx.lowerings.operands import cast, positions, scalar
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of
from workbench.tensors.types import FLOAT32, DType, Quant

_FLOAT64 = np.dtype(np.float64)
_INT32 = np.dtype(np.int32)
_UINT8 = np.dtype(np.uint8)


@dataclass(frozen=True)
class Scaling:
    """A scale and a zero point: one of each, one for each index along `axis`, or one for each `block` along it.

    Constant ones make `Quantize` and `Dequantize`, of which integer operators are built. Others make arithmetic.
    """

    scale: Value
    zero: Value | None = None
    axis: int = 1
    block: int = 0

    def quantize(self, b: GraphBuilder, x: Value, dtype: DType | None = None) -> Value:
        dtype = self.zero.dtype if self.zero else dtype or _UINT8
        if "int" not in dtype.name:
            raise UnsupportedError(f"quantizing to {dtype} is not supported")
        quant = self._quant(x)
        if quant and min(quant.scale) > 0 and dtype.kind in "iu" and self.scale.dtype == FLOAT32:
            return b.add(ops.Quantize(quant, dtype), cast(b, x, FLOAT32))
        steps = b.add(ops.Div(), cast(b, x, self.scale.dtype), self._spread(b, self.scale, x))
        steps = b.add(ops.Round(), cast(b, steps, FLOAT32))
        steps = b.add(ops.Add(), steps, self._spread(b, cast(b, self.zero, FLOAT32), x)) if self.zero else steps
        limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
        return cast(b, b.add(ops.Clip(limits.min, limits.max), steps), dtype)

    def dequantize(self, b: GraphBuilder, q: Value) -> Value:
        """As float32."""
        if q.dtype.kind in "iu" and (quant := self._quant(q)):
            return b.add(ops.Dequantize(quant), q)
        x = cast(b, q, FLOAT32)
        x = b.add(ops.Sub(), x, self._spread(b, cast(b, self.zero, FLOAT32), q)) if self.zero else x
        return b.add(ops.Mul(), x, self._spread(b, cast(b, self.scale, FLOAT32), q))

    def _quant(self, x: Value) -> Quant | None:
        scale = self.scale.data
        zero = np.array(0) if self.zero is None else self.zero.data
        if scale is None or zero is None or self.block or scale.ndim > 1 or zero.size > scale.size:
            return None
        return Quant.of(scale, zero, None if scale.size == 1 else axis_of(self.axis, x.rank))

    def _spread(self, b: GraphBuilder, numbers: Value, x: Value) -> Value:
        """Scales or zero points, shaped to broadcast over `x`."""
        if self.block:
            return b.add(ops.Gather(self.axis), numbers, b.add(ops.Div(), positions(b, x, self.axis), self.block))
        if numbers.shape == (1,):
            return scalar(b, numbers)
        return along(b, numbers, self.axis, x.rank) if numbers.rank == 1 else numbers


def _scaling(attrs: Attributes, scale: Value, zero: Value | None) -> Scaling:
    return Scaling(scale, zero, attrs.get("axis", 1), attrs.get("block_size", 0))


@lowers("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value, zero: Value | None = None) -> Value:
    attrs.ignore("saturate")  # integers always do
    precision, output = (
        dtype_of(code) if (code := attrs.get(name)) else None for name in ("precision", "output_dtype")
    )
    scale = cast(b, scale, precision or (scale.dtype if scale.dtype.kind == "f" else FLOAT32))
    return _scaling(attrs, scale, zero).quantize(b, x, output)


@lowers("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(b: GraphBuilder, attrs: Attributes, q: Value, scale: Value, zero: Value | None = None) -> Value:
    dtype = dtype_of(code) if (code := attrs.get("output_dtype")) else scale.dtype
    return cast(b, _scaling(attrs, scale, zero).dequantize(b, q), dtype)


def bias_scaling(b: GraphBuilder, x_scale: Value, weight_scale: Value, axis: int) -> Scaling:
    """An int32 bias counts in the unit of the products that it is added to."""
    return Scaling(b.add(ops.Mul(), cast(b, x_scale, FLOAT32), cast(b, weight_scale, FLOAT32)), None, axis)


@lowers("QLinearConv")
def qlinear_conv(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    x, x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    real = Scaling(x_scale, x_zero).dequantize(b, x), Scaling(w_scale, w_zero, 0).dequantize(b, weights)
    bias = [bias_scaling(b, x_scale, w_scale, 0).dequantize(b, item) for item in bias]
    return Scaling(y_scale, y_zero).quantize(b, conv(b, attrs, *real, *bias))


@lowers("QLinearMatMul")
def qlinear_matmul(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    x, x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero = inputs
    real = Scaling(x_scale, x_zero, -2).dequantize(b, x), Scaling(w_scale, w_zero, -1).dequantize(b, weights)
    return Scaling(cast(b, y_scale, FLOAT32), y_zero, -2).quantize(b, b.add(ops.MatMul(), *real))


def _centred(b: GraphBuilder, q: Value, zero: Value | None, axis: int, dtype: DType = _FLOAT64) -> Value:
    """The integers less their zero point, as floats in which sums of products are exact, and quicker than in int32."""
    x = cast(b, q, dtype)
    if zero is None:
        return x
    zero = cast(b, zero, dtype)
    return b.add(ops.Sub(), x, along(b, zero, axis, q.rank) if zero.rank == 1 and zero.shape != (1,) else zero)


@lowers("ConvInteger")
def conv_integer(
    b: GraphBuilder, attrs: Attributes, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    return cast(b, conv(b, attrs, _centred(b, x, x_zero, 1), _centred(b, w, w_zero, 0)), _INT32)


@lowers("MatMulInteger")
def matmul_integer(
    b: GraphBuilder, attrs: Attributes, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    weights = None if w.constant is None else _centred(b, w, w_zero, -1, FLOAT32).data
    # float32 has every integer up to 2 ** 24, which with most weights no partial sum can pass.
    small = weights is not None and 255 * np.abs(weights).sum(max(-2, -weights.ndim), _FLOAT64).max(initial=0) <= 2**24
    dtype = FLOAT32 if small else _FLOAT64
    return cast(b, b.add(ops.MatMul(), _centred(b, x, x_zero, -2, dtype), _centred(b, w, w_zero, -1, dtype)), _INT32)
