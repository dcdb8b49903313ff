"""The operators that ONNX Runtime's optimiser and quantizer write, in the domain com.microsoft."""

from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Any

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.normalization import layer_norm
from workbench.formats.lowering import call
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings import layers
from workbench.formats.onnx.lowerings.quantized import Scaling, bias_scaling
from workbench.formats.onnx.lowerings.reductions import along_axis
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value

_ACTIVATIONS: dict[str, type[Op]] = {
    name: getattr(ops, name)
    for name in ("Clip", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Tanh")
}


def _activated(b: GraphBuilder, attrs: Attributes, x: Value, parameters: Sequence[float]) -> Value:
    if "activation" not in attrs:
        return x
    op_class = attrs.choose("activation", _ACTIVATIONS)
    least = sum(item.default is MISSING for item in fields(op_class))
    require(
        least <= len(parameters) <= len(fields(op_class)), f"{op_class.__name__} cannot take {len(parameters)} numbers"
    )
    return b.add(op_class(*parameters), x)


@lowers("com.microsoft.FusedConv")
def fused_conv(
    b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None, skip: Value | None = None
) -> Value:
    y = layers.conv(b, attrs, x, weights, *([bias] if bias else []))
    return _activated(b, attrs, b.add(ops.Add(), y, skip) if skip else y, attrs.numbers("activation_params", ()))


@lowers("com.microsoft.FusedGemm")
@takes(2, 3)
def fused_gemm(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    parameters = [attrs.number(name) for name in ("activation_alpha", "activation_beta") if name in attrs]
    return _activated(b, attrs, layers.gemm(b, attrs, *inputs), parameters)


@lowers("com.microsoft.FusedMatMul")
def fused_matmul(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value) -> Value:
    attrs.expect("transBatchA", 0)
    attrs.expect("transBatchB", 0)
    return layers.gemm(b, attrs, x, weights)


@lowers("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(b: GraphBuilder, attrs: Attributes, x: Value, bias: Value | None = None) -> Value:
    return b.add(ops.Gelu(attrs.node.op_type.endswith("FastGelu")), b.add(ops.Add(), x, bias) if bias else x)


@lowers("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
) -> list[Value | None]:
    total = b.add(ops.Add(), b.add(ops.Add(), x, bias) if bias else x, skip)
    return [layer_norm(b, total, scale, shift, -1, attrs.number("epsilon", 1e-12)), None, None, total]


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
            to_first = ops.Transpose((0, reals[0].rank - 1, *range(1, reals[0].rank - 1)))
            reals = [b.add(to_first, x) for x in reals]
        y: Any = call(DIALECT.lowerings[op_type], b, attrs, *reals)[0]
        y = b.add(to_first.inverse, y) if channels_last else y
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
