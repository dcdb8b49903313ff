"""TFLite's convolutions, pools, matrix products, resizes and normalisations."""

from dataclasses import replace
from typing import Any

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.local_response import local_response
from workbench.formats.decompositions.nearest import tensorflow_nearest
from workbench.formats.decompositions.operands import swap_last_axes, wide
from workbench.formats.signatures import takes
from workbench.formats.tflite import dynamic_range
from workbench.formats.tflite.dialect import DIALECT, EXACT_IMAGE, IMAGE, Form
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import integers
from workbench.ops.window import Padding

_LAST_FIRST = ops.Transpose((3, 0, 1, 2))  # for weights whose last axis is the one that we put first
_VOLUME = ops.Transpose((0, 4, 1, 2, 3))
_VOLUME_FILTERS = ops.Transpose((4, 3, 0, 1, 2))
_HYBRID = ("asymmetric_quantize_inputs", "quantized_bias_type")  # LiteRT's default kernels heed neither


def _axes(attrs: Attributes) -> str:
    """A letter for each axis that the operator's window moves along: depth, height and width."""
    return "dhw" if attrs.node.op_type.startswith("CONV_3D") else "hw"


def _per_axis(attrs: Attributes, name: str, *default: int) -> tuple[int, ...]:
    """An attribute for each of those axes, whose letter takes the place of the {} in its name."""
    return tuple(attrs.integer(name.format(axis), *default) for axis in _axes(attrs))


def _geometry(attrs: Attributes) -> tuple[tuple[int, ...], tuple[int, ...], Padding]:
    """Strides, dilations and padding."""
    return _per_axis(attrs, "stride_{}"), _per_axis(attrs, "dilation_{}_factor", 1), _padding(attrs)


def _padding(attrs: Attributes) -> Padding:
    meanings: dict[str, Padding] = {"SAME": "same_upper", "VALID": ((0, 0),) * len(_axes(attrs))}
    return attrs.choose("padding", meanings)


@takes(2, 3)
def _convolve(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, *bias: Value) -> Value:
    """The file leaves the number of groups to be worked out from the channels."""
    attrs.ignore(*_HYBRID)
    depth = weights.sizes[1]
    channels = x.dims[1]
    require(depth > 0, f"the weights {weights.type} have no channels")
    if channels is None and "depth_multiplier" in attrs:
        require(attrs["depth_multiplier"] > 0, "depth_multiplier must be above 0")
        channels = weights.sizes[0] // attrs["depth_multiplier"]
    attrs.ignore("depth_multiplier")  # LiteRT trusts the shapes over it
    groups = max((channels or depth) // depth, 1)
    conv = ops.Conv(*_geometry(attrs), groups)
    is_matrix_product = weights.sizes[2:] == conv.strides == (1, 1) and attrs.node.op_type == "CONV_2D" and groups == 1
    x = dynamic_range.as_multiplied(b, x, weights, dynamic_range.PIXEL if is_matrix_product else dynamic_range.IMAGE)
    return b.add(conv, x, weights, *bias)


DIALECT.lowers_as(replace(IMAGE, inputs=(ops.TO_CHANNELS_FIRST, ops.TO_CHANNELS_FIRST)), "CONV_2D")(_convolve)
DIALECT.lowers_as(replace(IMAGE, inputs=(ops.TO_CHANNELS_FIRST, _LAST_FIRST)), "DEPTHWISE_CONV_2D")(_convolve)
DIALECT.lowers_as(Form((_VOLUME, _VOLUME_FILTERS), _VOLUME.inverse), "CONV_3D")(_convolve)


@DIALECT.lowers_as(replace(IMAGE, inputs=(None, _LAST_FIRST, ops.TO_CHANNELS_FIRST)), "TRANSPOSE_CONV")
@DIALECT.lowers_as(Form((None, _VOLUME_FILTERS, _VOLUME), _VOLUME.inverse), "CONV_3D_TRANSPOSE")
@takes(3, 4)
def transpose_conv(b: GraphBuilder, attrs: Attributes, shape: Value, weights: Value, x: Value, *bias: Value) -> Value:
    """The first input is the result's shape. Where only its batch is computed, the file records the rest."""
    attrs.ignore(*_HYBRID)
    x = dynamic_range.as_multiplied(b, x, weights, dynamic_range.IMAGE)
    area = _declared_area(attrs) if shape.data is None else integers(shape.data)[1:-1]
    if area is not None:
        return _spread_to(b, attrs, area, x, weights, *bias)
    strides, dilations, padding = _geometry(attrs)
    count = len(strides)
    y = b.add(ops.ConvTranspose(strides, dilations, ((0, 0),) * count), x, weights)
    # Negative pads cut the full result to that shape: SAME from both ends, and VALID from the far one.
    excess = b.add(
        ops.Sub(), b.add(ops.Shape(), y), b.add(ops.Gather(), wide(b, shape), [0, count + 1, *range(1, count + 1)])
    )
    before = b.add(ops.Mul(), b.add(ops.Div(), b.add(ops.Max(), excess, 0), 2), -int(padding == "same_upper"))
    after = b.add(ops.Sub(), b.add(ops.Neg(), excess), before)
    y = b.add(ops.Pad(), y, b.add(ops.Concat(0), before, after), b.constant(0, y.dtype))
    return b.add(ops.Add(), y, b.add(ops.Reshape(), bias[0], [-1, *[1] * count])) if bias else y


@DIALECT.lowers_as(replace(IMAGE, inputs=(ops.TO_CHANNELS_FIRST, _LAST_FIRST)), "Convolution2DTransposeBias")
def transpose_conv_bias(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value) -> Value:
    """MediaPipe's operator, from before the built-in one had a bias."""
    if area := _declared_area(attrs):
        return _spread_to(b, attrs, area, x, weights, bias)
    return b.add(ops.ConvTranspose(*_geometry(attrs)), x, weights, bias)


def _declared_area(attrs: Attributes) -> Any:
    """The result's sizes between its batch and its channels, if the file records them all."""
    shape = attrs.declared[0] and attrs.declared[0].shape
    return shape[1:-1] if shape and len(shape) == 2 + len(_axes(attrs)) and None not in shape[1:-1] else None


def _spread_to(b: GraphBuilder, attrs: Attributes, area: list[int], x: Value, weights: Value, *bias: Value) -> Value:
    """The gradient of the convolution that would take an image of this area to `x`."""
    strides, dilations, padding = _geometry(attrs)
    require(len(area) == len(strides), f"the result's shape must have {2 + len(strides)} numbers")
    window = ops.Conv(strides, dilations, padding).window(weights.sizes)
    sizes = (count if size is None else size for size, count in zip(x.dims[2:], window.counts(area), strict=True))
    parts = list(zip(sizes, strides, window.spans, area, window.pads(area), strict=True))
    cuts = tuple((before, (size - 1) * step + span - before - end) for size, step, span, end, (before, _) in parts)
    return b.add(ops.ConvTranspose(strides, dilations, cuts), x, weights, *bias)


@DIALECT.lowers_as(IMAGE, "MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    kind = ops.MaxPool if attrs.node.op_type == "MAX_POOL_2D" else ops.AveragePool
    op = kind((attrs["filter_height"], attrs["filter_width"]), _per_axis(attrs, "stride_{}"), (1, 1), _padding(attrs))
    if attrs.node.op_type == "L2_POOL_2D":
        return b.add(ops.Sqrt(), b.add(op, b.add(ops.Mul(), x, x)))
    return b.add(op, x)


@DIALECT.lowers_as(Form((None, ops.Transpose((1, 0)))), "FULLY_CONNECTED")
def fully_connected(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None) -> Value:
    attrs.ignore(*_HYBRID)
    attrs.expect("weights_format", "DEFAULT")
    depth = weights.dims[0]
    if not attrs.get("keep_num_dims") and (x.shape is None or x.shape[1:] != (depth,)):
        x = b.add(ops.Reshape(), x, [-1, weights.sizes[0]])
    y = b.add(ops.MatMul(), dynamic_range.as_multiplied(b, x, weights, dynamic_range.ROW), weights)
    return y if bias is None else b.add(ops.Add(), y, bias)


@DIALECT.lowers("BATCH_MATMUL")
def batch_matmul(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    attrs.ignore(*_HYBRID)
    x = swap_last_axes(b, x) if attrs.get("adj_x") else x
    x = dynamic_range.as_multiplied(b, x, y, dynamic_range.ROW)
    return b.add(ops.MatMul(), x, swap_last_axes(b, y) if attrs.get("adj_y") else y)


def _resize(b: GraphBuilder, attrs: Attributes, x: Value, size: Value) -> Value:
    corners = attrs.get("align_corners")
    centres = attrs.get("half_pixel_centers")
    if corners and centres:
        raise UnsupportedError("align_corners together with half_pixel_centers is not supported")
    if attrs.node.op_type == "RESIZE_BILINEAR":
        op = ops.Resize("linear", "align_corners" if corners else "half_pixel" if centres else "asymmetric")
    else:
        op = tensorflow_nearest(align_corners=bool(corners), half_pixel_centers=bool(centres))
    return b.add(replace(op, axes=(2, 3)), x, wide(b, size))


DIALECT.lowers_as(IMAGE, "RESIZE_BILINEAR")(_resize)
DIALECT.lowers_as(EXACT_IMAGE, "RESIZE_NEAREST_NEIGHBOR")(_resize)


@DIALECT.lowers_as(EXACT_IMAGE, "DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def shuffle_blocks(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    kind = ops.DepthToSpace if attrs.node.op_type == "DEPTH_TO_SPACE" else ops.SpaceToDepth
    return b.add(kind(attrs["block_size"]), x)


@DIALECT.lowers_as(IMAGE, "LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    require(attrs["radius"] >= 0, "the radius is negative")
    return local_response(b, x, (attrs["radius"], attrs["radius"]), attrs["alpha"], attrs["beta"], attrs["bias"])


@DIALECT.lowers("L2_NORMALIZATION")
def l2_normalization(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    length = b.add(ops.Sqrt(), b.add(ops.ReduceSum(), b.add(ops.Mul(), x, x), [-1]))
    return b.add(ops.Div(), x, b.add(ops.Max(), length, 1e-6))


@DIALECT.lowers("SOFTMAX")
def softmax(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    beta = attrs["beta"]
    return b.add(ops.Softmax(-1), x if beta == 1 else b.add(ops.Mul(), x, beta))
