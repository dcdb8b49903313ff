"""The convolutions, products and activations that ONNX Runtime's optimisers fuse, in the domain com.microsoft."""

from dataclasses import MISSING, fields

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings import layers
from workbench.formats.onnx.lowerings.operands import cast
from workbench.formats.onnx.lowerings.reductions import along_axis
from workbench.formats.onnx.lowerings.standard import standard
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.tensors.types import INT64

_CONV_ACTIVATIONS: dict[str, type[Op]] = {
    name: getattr(ops, name)
    for name in ("Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Tanh")
}
_PRODUCT_ACTIVATIONS = """
    Elu HardSigmoid LeakyRelu ParametricSoftplus Relu ScaledTanh Selu Sigmoid Softmax Softplus Softsign Tanh
    ThresholdedRelu
"""


def biased(b: GraphBuilder, x: Value, bias: Value | None) -> Value:
    return x if bias is None else b.add(ops.Add(), x, bias)


def to_channels_first(b: GraphBuilder, x: Value, rank: int | None = None) -> Value:
    """`rank` is that of `x`, where something else shows it."""
    rank = rank or x.rank
    return b.add(ops.Transpose((0, rank - 1, *range(1, rank - 1))), x)


def to_channels_last(b: GraphBuilder, x: Value) -> Value:
    return b.add(ops.Transpose((0, *range(2, x.rank), 1)), x)


@lowers("com.microsoft.FusedConv")
def fused_conv(
    b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None, skip: Value | None = None
) -> Value:
    y = biased(b, layers.conv(b, attrs, x, weights, *([bias] if bias else [])), skip)
    parameters = attrs.numbers("activation_params", ())
    if "activation" not in attrs:
        return y
    op_class = attrs.choose("activation", _CONV_ACTIVATIONS)
    least = sum(item.default is MISSING for item in fields(op_class))
    require(
        least <= len(parameters) <= len(fields(op_class)), f"{op_class.__name__} cannot take {len(parameters)} numbers"
    )
    return b.add(op_class(*parameters), y)


@lowers("com.microsoft.NhwcFusedConv", "com.microsoft.NhwcConv")
def channels_last_conv(
    b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None, skip: Value | None = None
) -> Value:
    """The filters of NhwcConv are channels-last too, and those of NhwcFusedConv are not."""
    if attrs.node.op_type == "com.microsoft.NhwcConv":
        weights = to_channels_first(b, weights)
    x = to_channels_first(b, x, weights.rank)
    skip = skip and to_channels_first(b, skip, weights.rank)
    return to_channels_last(b, fused_conv(b, attrs, x, weights, bias, skip))


@lowers("com.microsoft.NhwcMaxPool")
def channels_last_max_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    rank = 2 + len(attrs.ints("kernel_shape"))
    return to_channels_last(b, layers.max_pool(b, attrs, to_channels_first(b, x, rank)))


def _activated(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """A fused product has the name of its activation, and that node's own attributes under longer names."""
    if "activation" not in attrs:
        return x
    activation = attrs.choose("activation", {name: name for name in _PRODUCT_ACTIVATIONS.split()})
    own = {
        name: attrs[f"activation_{name}"]
        for name in ("alpha", "beta", "gamma", "axis")
        if f"activation_{name}" in attrs
    }
    return standard(b, activation, x, **own)


@lowers("com.microsoft.FusedGemm")
@takes(2, 3)
def fused_gemm(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    return _activated(b, attrs, layers.gemm(b, attrs, *inputs))


@lowers("com.microsoft.FusedMatMul", "com.microsoft.FusedMatMulActivation", "com.microsoft.TransposeMatMul")
def fused_matmul(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value) -> Value:
    x = _first_axis_as_rows(b, x) if attrs.get("transBatchA", 0) else x
    weights = _first_axis_as_rows(b, weights) if attrs.get("transBatchB", 0) else weights
    return _activated(b, attrs, layers.gemm(b, attrs, x, weights))


def _first_axis_as_rows(b: GraphBuilder, x: Value) -> Value:
    return b.add(ops.Transpose((*range(1, x.rank - 1), 0, x.rank - 1)), x)


@lowers("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(b: GraphBuilder, attrs: Attributes, x: Value, bias: Value | None = None) -> Value:
    return b.add(ops.Gelu(attrs.node.op_type.endswith("FastGelu")), biased(b, x, bias))


@lowers("com.microsoft.GemmFastGelu")
def gemm_gelu(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return gelu(b, attrs, b.add(ops.MatMul(), x, weights), bias)


@lowers("com.microsoft.BiasSplitGelu")
def gated_gelu(b: GraphBuilder, attrs: Attributes, x: Value, bias: Value) -> Value:
    """The GELU of the second half of the features scales the first half."""
    features, gate = b.add_many(ops.Split(-1, 2), biased(b, x, bias))
    return b.add(ops.Mul(), features, b.add(ops.Gelu(False), gate))


@lowers("com.microsoft.BiasAdd")
def bias_add(b: GraphBuilder, attrs: Attributes, x: Value, bias: Value, skip: Value) -> Value:
    return b.add(ops.Add(), biased(b, x, bias), skip)


@lowers("com.microsoft.BiasSoftmax")
def bias_softmax(b: GraphBuilder, attrs: Attributes, x: Value, bias: Value) -> Value:
    """It stands for an Add and a Softmax over `axis` and all later axes."""
    attrs.ignore("is_inner_broadcast")  # which the shapes show
    return along_axis(b, biased(b, x, bias), attrs.integer("axis", 1), 11, lambda x, axis: b.add(ops.Softmax(axis), x))


@lowers("com.microsoft.ExpandDims")
def expand_dims(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    return b.add(ops.Unsqueeze(), x, b.add(ops.Reshape(), cast(b, axis, INT64), [1]))


@lowers("com.microsoft.GridSample")
def grid_sample(b: GraphBuilder, attrs: Attributes, x: Value, grid: Value) -> Value:
    """Exporters wrote it before the standard had one."""
    mode = attrs.choose("mode", {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}, "bilinear")
    others = {name: attrs[name] for name in ("align_corners", "padding_mode") if name in attrs}
    return standard(b, "GridSample", x, grid, mode=mode, **others)


@lowers("com.microsoft.GatherND", "com.microsoft.Trilu")
def as_in_the_standard(b: GraphBuilder, attrs: Attributes, x: Value, operand: Value | None = None) -> Value:
    attributes = {name: attrs[name] for name in attrs.node.attributes}
    op_type = attrs.node.op_type.removeprefix("com.microsoft.")
    return standard(b, op_type, x, operand and cast(b, operand, INT64), **attributes)
