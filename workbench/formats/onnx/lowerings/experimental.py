"""Operators that early ONNX had as experiments. Core ML and CNTK conversions hold them, and ONNX Runtime runs them."""

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings.by_function import by_function
from workbench.formats.onnx.lowerings.operands import END
from workbench.formats.onnx.lowerings.standard import standard
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


@lowers("ImageScaler")
def image_scaler(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """One scale, and then a bias for each channel of x[N, C, H, W]."""
    y = b.add(ops.Mul(), x, attrs.number("scale", 1.0))
    bias = np.array(attrs.numbers("bias", ()), x.dtype)
    return b.add(ops.Add(), y, bias.reshape(-1, 1, 1)) if bias.size else y


@lowers("Scale")
def scale(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Mul(), x, attrs.number("scale", 1.0))


@lowers("Affine")
def affine(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Add(), b.add(ops.Mul(), x, attrs.number("alpha", 1.0)), attrs.number("beta", 0.0))


@lowers("ScaledTanh", "ParametricSoftplus")
def scaled_activation(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """`alpha * f(beta * x)`."""
    op = ops.Tanh() if attrs.node.op_type == "ScaledTanh" else ops.Softplus()
    return b.add(ops.Mul(), b.add(op, b.add(ops.Mul(), x, attrs.number("beta"))), attrs.number("alpha"))


@lowers("Crop")
def crop(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """`scale` is the result's height and width. If it is given, the right and bottom borders play no part."""
    border = attrs.ints("border")
    size = attrs.ints("scale", ())
    require(len(border) == 4 and len(size) in (0, 2), "border must have four numbers, and scale two")
    require(min(border + size) >= 0, "border and scale cannot be negative")
    left, top, right, bottom = border
    ends = [top + size[0], left + size[1]] if size else [-bottom or END, -right or END]
    return b.add(ops.Slice(), x, [top, left], ends, [2, 3], [1, 1])


@lowers("DynamicSlice")
def dynamic_slice(
    b: GraphBuilder, attrs: Attributes, x: Value, starts: Value, ends: Value, axes: Value | None = None
) -> Value:
    return standard(b, "Slice", x, starts, ends, axes)


@lowers("ThresholdedRelu")
def thresholded_relu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """It joined the standard at opset 10, unchanged."""
    return b.add(ops.Where(), b.add(ops.Greater(), x, attrs.number("alpha", 1.0)), x, np.zeros((), x.dtype))


@lowers("MeanVarianceNormalization")
def mean_variance_normalization(b: GraphBuilder, attrs: Attributes, x: Value) -> Value | list[Value | None]:
    """It joined the standard at opset 9, with other attributes."""
    if attrs.version >= 9:
        return by_function(b, attrs, x)
    axes = [0, 1, 2, 3] if attrs.get("across_channels", 0) else [0, 2, 3]
    centred = b.add(ops.Sub(), x, b.add(ops.ReduceMean(), x, axes))
    if not attrs.get("normalize_variance", 1):
        return centred
    variance = b.add(ops.ReduceMean(), b.add(ops.Mul(), centred, centred), axes)
    return b.add(ops.Div(), centred, b.add(ops.Sqrt(), variance))


# ONNX Runtime puts these where a tensor crosses to or from a GPU.
DIALECT.direct({"MemcpyFromHost": ops.Identity(), "MemcpyToHost": ops.Identity()})
