"""The 8-bit operators that ONNX Runtime's quantizer and optimiser write, in the domain com.microsoft."""

from collections.abc import Sequence
from typing import Any

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import call
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings import layers
from workbench.formats.onnx.lowerings.microsoft import biased, to_channels_first, to_channels_last
from workbench.formats.onnx.lowerings.operands import cast
from workbench.formats.onnx.lowerings.quantized import Scaling, bias_scaling, qlinear_conv
from workbench.formats.onnx.lowerings.reductions import along_axis
from workbench.formats.onnx.lowerings.standard import standard, standard_many
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32


def _reals(b: GraphBuilder, inputs: Sequence[Any]) -> list[Value]:
    """From inputs that come in threes: a tensor, its scale and its zero point."""
    require(inputs and len(inputs) % 3 != 1, "an input has no scale")
    require(all(x is not None for at, x in enumerate(inputs) if at % 3 != 2), "an input or its scale is missing")
    return [Scaling(*inputs[at + 1 : at + 3]).dequantize(b, inputs[at]) for at in range(0, len(inputs), 3)]


def _qlinear(op_type: str, operands: int) -> None:
    """Register the quantized form of a standard operator, whose last two inputs scale the result."""

    @lowers(f"com.microsoft.QLinear{op_type}")
    @takes(3 * operands + 1, 3 * operands + 2)
    def lowering(b: GraphBuilder, attrs: Attributes, *inputs: Any) -> Value:
        reals = _reals(b, inputs[: 3 * operands])
        channels_last = attrs.get("channels_last", 0)
        if channels_last:
            reals = [to_channels_first(b, x) for x in reals]
        y: Any = call(DIALECT.lowerings[op_type], b, attrs, *reals)[0]
        y = to_channels_last(b, y) if channels_last else y
        require(inputs[3 * operands], "the result's scale is missing")
        return Scaling(*inputs[3 * operands :]).quantize(b, y, inputs[0].dtype)


for _name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid"):
    _qlinear(_name, 1)
for _name in ("Add", "Mul"):
    _qlinear(_name, 2)


@lowers("com.microsoft.QLinearSoftmax")
@takes(4, 5)
def qlinear_softmax(b: GraphBuilder, attrs: Attributes, *inputs: Any) -> Value:
    (x,) = _reals(b, inputs[:3])
    y = along_axis(b, x, attrs.integer("axis", -1), attrs.integer("opset"), lambda x, axis: b.add(ops.Softmax(axis), x))
    require(inputs[3], "the result's scale is missing")
    return Scaling(*inputs[3:]).quantize(b, y)


@lowers("com.microsoft.QLinearConcat")
def qlinear_concat(
    b: GraphBuilder, attrs: Attributes, scale: Value, zero: Value | None, *inputs: Value | None
) -> Value:
    return Scaling(scale, zero).quantize(b, b.add(ops.Concat(attrs.integer("axis")), *_reals(b, inputs)))


@lowers("com.microsoft.QLinearWhere")
@takes(8, 9)
def qlinear_where(b: GraphBuilder, attrs: Attributes, condition: Value, *inputs: Any) -> Value:
    require(inputs[6], "the result's scale is missing")
    return Scaling(*inputs[6:]).quantize(b, b.add(ops.Where(), condition, *_reals(b, inputs[:6])))


@lowers("com.microsoft.QGemm")
@takes(6, 7, 8, 9)
def qgemm(b: GraphBuilder, attrs: Attributes, *inputs: Any) -> Value:
    """The result is float unless it is given a scale. Unlike in Gemm, `alpha` also scales the bias."""
    x, x_scale, x_zero, weights, w_scale, w_zero, *optional = inputs
    require(x and x_scale and weights and w_scale, "an input or its scale is missing")
    bias, y_scale, y_zero = (*optional, None, None, None)[:3]
    weights = Scaling(w_scale, w_zero, 0 if attrs.get("transB", 0) else 1).dequantize(b, weights)
    y = layers.gemm(b, attrs, Scaling(x_scale, x_zero).dequantize(b, x), weights)
    if bias is not None:
        unit = b.add(ops.Mul(), x_scale, attrs.number("alpha", 1.0))
        y = b.add(ops.Add(), y, bias_scaling(b, unit, w_scale, -1).dequantize(b, bias))
    return y if y_scale is None else Scaling(y_scale, y_zero).quantize(b, y, x.dtype)


@lowers("com.microsoft.QLinearConv")
@takes(8, 9)
def qlinear_conv_in_any_layout(b: GraphBuilder, attrs: Attributes, x: Value, *others: Value) -> Value:
    """The filters are in ONNX's order in either layout."""
    if not attrs.get("channels_last", 0):
        return qlinear_conv(b, attrs, x, *others)
    return to_channels_last(b, qlinear_conv(b, attrs, to_channels_first(b, x, others[2].rank), *others))


@lowers("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    x_scale: Value,
    w_scale: Value,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    """In the very nodes that the optimiser fused, which the passes make an integer product of."""
    sums = cast(b, standard(b, "MatMulInteger", x, weights, x_zero, w_zero), FLOAT32)
    unit = b.add(ops.Mul(), cast(b, x_scale, FLOAT32), cast(b, w_scale, FLOAT32))
    return biased(b, cast(b, b.add(ops.Mul(), sums, unit), x_scale.dtype), bias)


@lowers("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    w_scale: Value,
    w_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    q, x_scale, x_zero = standard_many(b, "DynamicQuantizeLinear", 3, [x])
    return matmul_integer_to_float(b, attrs, q, weights, x_scale, w_scale, x_zero, w_zero, bias)
