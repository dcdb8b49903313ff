"""Convolution, pooling, normalisation and resampling. Filters are stored as [...kernel, inputs, outputs]."""

import math
from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.channels import Channels
from workbench.formats.decompositions.local_response import local_response
from workbench.formats.decompositions.nearest import tensorflow_nearest
from workbench.formats.decompositions.normalization import scale_and_shift
from workbench.formats.decompositions.operands import wide
from workbench.formats.lowering import fixed
from workbench.formats.signatures import takes
from workbench.formats.tensorflow.dialect import lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import MAX_ROWS, at_most
from workbench.ops.axes import integers
from workbench.ops.window import Padding
from workbench.tensors.types import FLOAT32

_NHWC = Channels(last=True)
_FORMATS = {"NHWC": _NHWC, "NCHW": Channels(False), "NDHWC": Channels(True, 5), "NCDHW": Channels(False, 5)}


def _channels(attrs: Attributes) -> Channels:
    return attrs.choose("data_format", _FORMATS, "NDHWC" if "3D" in attrs.node.op_type else "NHWC")


def _padding(attrs: Attributes, channels: Channels) -> Padding:
    pads = attrs.get("explicit_paddings") or [0] * 2 * channels.rank
    pairs = tuple(zip(channels.spatial(pads[::2], 0), channels.spatial(pads[1::2], 0), strict=True))
    meanings: dict[str, Padding] = {"SAME": "same_upper", "VALID": pairs, "EXPLICIT": pairs}
    return attrs.choose("padding", meanings)


def _geometry(attrs: Attributes, channels: Channels) -> tuple[tuple[int, ...], tuple[int, ...], Padding]:
    dilations = attrs.ints("dilations", [1] * channels.rank)
    return channels.spatial(attrs.ints("strides")), channels.spatial(dilations), _padding(attrs, channels)


def _filters(b: GraphBuilder, weights: Value) -> Value:
    return b.add(ops.Transpose((weights.rank - 1, weights.rank - 2, *range(weights.rank - 2))), weights)


@lowers("Conv2D", "Conv3D")
def conv(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value) -> Value:
    """There are groups where the input has more channels than the filters take."""
    channels = _channels(attrs)
    weights = _filters(b, weights)
    x = channels.enter(b, x)
    given = x.shape and x.shape[1]
    taken = weights.dims[1]
    groups = given // taken if given and taken and given % taken == 0 else 1
    return channels.leave(b, b.add(ops.Conv(*_geometry(attrs, channels), groups), x, weights))


@lowers("DepthwiseConv2dNative")
def depthwise_conv(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value) -> Value:
    require(weights.rank == 4, f"the weights must have four axes, not {weights.type}")
    channels = _channels(attrs)
    (height, width, groups, _) = weights.sizes
    weights = _filters(b, b.add(ops.Reshape(), weights, [height, width, 1, -1]))
    return channels.leave(b, b.add(ops.Conv(*_geometry(attrs, channels), groups), channels.enter(b, x), weights))


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def conv_transpose(b: GraphBuilder, attrs: Attributes, shape: Value, weights: Value, x: Value) -> Value:
    """The gradient of the convolution that would take a tensor of `shape` to `x`."""
    channels = _channels(attrs)
    weights = _filters(b, weights)
    op = ops.ConvTranspose(*_geometry(attrs, channels))
    x = channels.enter(b, x)
    count = channels.rank - 2
    window = op.window(weights.sizes)
    axes = range(count) if shape.shape == (count,) else channels.area_axes
    entries = _known_entries(shape)
    area = [size for axis in axes if entries and (size := entries[axis]) is not None]
    if len(area) == count:
        parts = zip(area, window.pads(area), window.counts(area), op.strides, window.spans, strict=True)
        cuts = tuple((before, (n - 1) * step + span - before - size) for size, (before, _), n, step, span in parts)
        return channels.leave(b, b.add(replace(op, padding=cuts), x, weights))
    y = b.add(replace(op, padding=((0, 0),) * count), x, weights)
    full = b.add(ops.Gather(), b.add(ops.Shape(), y), range(2, channels.rank))
    excess = b.add(ops.Sub(), full, b.add(ops.Gather(), wide(b, shape), axes))
    if isinstance(op.padding, str):
        before = b.add(ops.Div(), b.add(ops.Max(), excess, 0), -2)
    else:
        before = b.constant([-before for before, _ in op.padding])
    pads = b.add(ops.Concat(0), [0, 0], before, [0, 0], b.add(ops.Sub(), b.add(ops.Neg(), excess), before))
    return channels.leave(b, b.add(ops.Pad(), y, pads, np.zeros((), y.dtype)))


def _known_entries(shape: Value) -> list[int | None]:
    """What is constant of a shape, which Keras packs from the batch size and plain numbers. Empty if nothing is."""
    if shape.data is not None:
        return [*integers(shape.data)]
    node = shape.producer
    if node is None or not isinstance(node.op, ops.Concat) or any(part.shape != (1,) for part in node.inputs):
        return []
    return [None if part.data is None else int(part.data.item()) for part in node.inputs]


@lowers("ExtractImagePatches")
def patches(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """A convolution each of whose filters picks one element of the window."""
    kernel, strides, rates = (_NHWC.spatial(attrs.ints(name)) for name in ("ksizes", "strides", "rates"))
    require(x.rank == 4, f"it needs an image, not {x.type}")
    require(min(kernel) > 0, f"a patch cannot be {list(kernel)}")
    (depth,) = x.type.with_shape(x.dims[3:]).sizes
    cells = math.prod(kernel)
    at_most(MAX_ROWS, cells * max(cells, depth), "weights to pick the patches")
    picks = b.add(ops.Tile(), np.eye(cells, dtype=x.dtype).reshape(cells, 1, *kernel), [depth, 1, 1, 1])
    y = b.add(ops.Conv(strides, rates, _padding(attrs, _NHWC), depth), _NHWC.enter(b, x), picks)
    return b.add(ops.Gather(3), _NHWC.leave(b, y), np.arange(depth * cells).reshape(depth, cells).T.ravel())


@lowers("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool", "AvgPool3D")
@takes(1, 3)
def pool(b: GraphBuilder, attrs: Attributes, x: Value, *window: Value) -> Value:
    channels = _channels(attrs)
    kind = ops.MaxPool if attrs.node.op_type.startswith("Max") else ops.AveragePool
    given = [tuple(integers(fixed(part, "the window"))) for part in window] or [
        attrs.ints("ksize"),
        attrs.ints("strides"),
    ]
    kernel, strides = map(channels.spatial, given)
    op = kind(kernel, strides, (1,) * len(kernel), _padding(attrs, channels))
    return channels.leave(b, b.add(op, channels.enter(b, x)))


@lowers("BiasAdd", "BiasAddV1")
def bias_add(b: GraphBuilder, attrs: Attributes, x: Value, bias: Value) -> Value:
    if not _channels(attrs).last:
        bias = b.add(ops.Reshape(), bias, [-1] + [1] * (x.rank - 2))
    return b.add(ops.Add(), x, bias)


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
@takes(5)
def batch_norm(b: GraphBuilder, attrs: Attributes, x: Value, *statistics: Value) -> Value:
    """With `is_training` the statistics are the batch's own, as some image-to-image models want."""
    attrs.ignore("exponential_avg_factor")
    channels = _channels(attrs)
    epsilon = attrs.number("epsilon", 1e-4)
    statistics = tuple(item if item.dtype == x.dtype else b.add(ops.Cast(x.dtype), item) for item in statistics)
    x = channels.enter(b, x)
    if not attrs.get("is_training", True):
        return channels.leave(b, b.add(ops.BatchNorm(epsilon), x, *statistics))
    swap = ops.Transpose((1, 0, *range(2, channels.rank)))
    y = b.add(swap, b.add(ops.Normalize(1, epsilon), b.add(swap, x)))
    scale, bias = (b.add(ops.Reshape(), item, [-1] + [1] * (channels.rank - 2)) for item in statistics[:2])
    return channels.leave(b, scale_and_shift(b, y, scale, bias))


@lowers("BatchNormWithGlobalNormalization")
@takes(5)
def old_batch_norm(b: GraphBuilder, attrs: Attributes, x: Value, mean: Value, variance: Value, *rest: Value) -> Value:
    bias = rest[0]
    scale = rest[1] if attrs["scale_after_normalization"] else np.ones(mean.sizes, mean.dtype)
    op = ops.BatchNorm(attrs.number("variance_epsilon"))
    return _NHWC.leave(b, b.add(op, _NHWC.enter(b, x), scale, bias, mean, variance))


@lowers("LRN")
def lrn(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    radius = attrs.integer("depth_radius", 5)
    factors = (attrs.number("alpha", 1), attrs.number("beta", 0.5), attrs.number("bias", 1))
    return _NHWC.leave(b, local_response(b, _NHWC.enter(b, x), (radius, radius), *factors))


@lowers("DepthToSpace", "SpaceToDepth")
def shuffle_blocks(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    channels = _channels(attrs)
    kind = ops.DepthToSpace if attrs.node.op_type == "DepthToSpace" else ops.SpaceToDepth
    return channels.leave(b, b.add(kind(attrs.integer("block_size")), channels.enter(b, x)))


@lowers("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic")
def resize(b: GraphBuilder, attrs: Attributes, x: Value, size: Value) -> Value:
    corners = attrs.get("align_corners", False)
    centres = attrs.get("half_pixel_centers", False)
    if corners and centres:
        raise UnsupportedError("align_corners and half_pixel_centers exclude each other")
    op = ops.Resize("linear", "align_corners" if corners else "half_pixel" if centres else "asymmetric", axes=(2, 3))
    if attrs.node.op_type == "ResizeNearestNeighbor":
        op = tensorflow_nearest(align_corners=corners, half_pixel_centers=centres)
    elif x.dtype != FLOAT32:
        x = b.add(ops.Cast(FLOAT32), x)
    if attrs.node.op_type == "ResizeBicubic":
        op = replace(op, mode="cubic", cubic_a=-0.5 if centres else -0.75, exclude_outside=centres)
    return _NHWC.leave(b, b.add(op, _NHWC.enter(b, x), wide(b, size)))
