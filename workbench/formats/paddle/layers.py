"""Convolution, pooling, normalisation and resampling."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions import normalization
from workbench.formats.decompositions.adaptive_pool import adaptive_pool
from workbench.formats.decompositions.channels import Channels
from workbench.formats.lowering import fixed
from workbench.formats.paddle.dialect import cast, lowers, spelt
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import MAX_ROWS, at_most
from workbench.ops.axes import integers, length_of
from workbench.ops.window import Padding, Window
from workbench.tensors.types import FLOAT32, INT64

_LAST = dict.fromkeys(["NCHW", "NCDHW", "NCW", "NCL", "AnyLayout"], False)
_LAST |= dict.fromkeys(["NHWC", "NDHWC", "NWC", "NLC"], True)


def channels_of(attrs: Attributes, x: Value) -> Channels:
    return Channels(attrs.choose(spelt(attrs, "data_format", "data_layout"), _LAST, "NCHW") and x.rank > 2, x.rank)


def _padding(attrs: Attributes, count: int) -> Padding:
    """`paddings` has one number for each axis, or its start and its end."""
    pads = attrs.ints("paddings")
    require(len(pads) == count or len(pads) % 2 == 0, f"paddings={list(pads)} does not fit {count} axes")
    pairs = zip(pads, pads, strict=True) if len(pads) == count else zip(pads[::2], pads[1::2], strict=True)
    meanings: dict[str, Padding] = {"EXPLICIT": tuple(pairs), "VALID": ((0, 0),) * count, "SAME": "same_upper"}
    return attrs.choose("padding_algorithm", meanings, "EXPLICIT")


def _convolution(attrs: Attributes) -> tuple[tuple[int, ...], tuple[int, ...], Padding, int]:
    strides = attrs.ints("strides")
    dilations = attrs.ints("dilations")
    padding = _padding(attrs, len(strides))
    dilations = (1,) * len(strides) if padding == "same_upper" else dilations  # Paddle drops them with SAME
    return strides, dilations, padding, attrs.integer("groups")


@lowers("conv2d depthwise_conv2d conv3d", "Input Filter -> Output")
def conv(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value) -> Value:
    channels = channels_of(attrs, x)
    return channels.leave(b, b.add(ops.Conv(*_convolution(attrs)), channels.enter(b, x), weights))


@lowers("conv2d_transpose depthwise_conv2d_transpose conv3d_transpose", "Input Filter #output_size -> Output")
def conv_transpose(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, area: Value | None) -> Value:
    channels = channels_of(attrs, x)
    op = ops.ConvTranspose(*_convolution(attrs), attrs.ints("output_padding", ()))
    x = channels.enter(b, x)
    count = len(op.strides)
    if op.padding == "same_upper":  # what a convolution of the input, not of the result, would add
        op = replace(op, padding=op.window(weights.sizes).pads(x.type.with_shape(x.dims[2:]).sizes))
    if area is None or length_of(area) == 0:
        return channels.leave(b, b.add(op, x, weights))
    y = b.add(replace(op, output_padding=tuple(stride - 1 for stride in op.strides)), x, weights)
    return channels.leave(b, b.add(ops.Slice(), y, [0] * count, area, range(2, x.rank), [1] * count))


@lowers("pool2d pool3d max_pool2d_with_index max_pool3d_with_index", "X #ksize|kernel_size")
def pool(b: GraphBuilder, attrs: Attributes, x: Value, sizes: Value) -> Value:
    channels = channels_of(attrs, x)
    kernel = tuple(integers(fixed(sizes, "the size of the window")))
    maximum = attrs.choose("pooling_type", {"max": True, "avg": False}, "max")
    x = channels.enter(b, x)
    ones = (1,) * len(kernel)
    ceil = attrs.get("ceil_mode", False)
    window = kernel, attrs.ints("strides"), ones, _padding(attrs, len(kernel)), ceil
    whole = attrs.get("global_pooling")
    adaptive = attrs.get("adaptive")
    exclusive = attrs.get("exclusive", True)
    if whole or (adaptive and (kernel == ones or maximum or None not in x.dims[2:] or x.rank != 4)):
        y = adaptive_pool(b, x, ones if whole else kernel, maximum=maximum)
    elif adaptive:
        require(len(kernel) == 2, f"cannot pool {x.type} to {list(kernel)}")
        rows, columns = (_bins(b, x, axis, count) for axis, count in enumerate(kernel, 2))
        y = b.add(ops.MatMul(), rows, b.add(ops.MatMul(), x, b.add(ops.Transpose((1, 0)), columns)))
    else:
        _refuse_empty_windows(Window(*window))
        y = b.add(ops.MaxPool(*window) if maximum else ops.AveragePool(*window, count_padding=not exclusive), x)
    return channels.leave(b, y)


def _refuse_empty_windows(window: Window) -> None:
    if window.ceil and not isinstance(window.padding, str):
        parts = zip(window.kernel, window.strides, window.padding, strict=True)
        if any(after + stride > size for size, stride, (_, after) in parts):
            raise UnsupportedError("with ceil_mode and these paddings, a window may lie wholly outside the input")


def _bins(b: GraphBuilder, x: Value, axis: int, count: int) -> Value:
    """The matrix [count, size] that averages an axis of open size into `count` bins."""
    size = b.add(ops.Gather(), b.add(ops.Shape(), x), np.array(axis))
    cells = b.add(ops.Mul(), b.add(ops.Range(), 0, size, 1), count)
    starts = b.add(ops.Mul(), np.arange(at_most(MAX_ROWS, count, "windows"))[:, None], size)
    after = b.add(ops.Greater(), b.add(ops.Add(), cells, count), starts)
    inside = cast(b, b.add(ops.And(), after, b.add(ops.Less(), cells, b.add(ops.Add(), starts, size))), x.dtype)
    return b.add(ops.Div(), inside, b.add(ops.ReduceSum(), inside, [1]))


@lowers("batch_norm batch_norm_ sync_batch_norm_", "X Mean Variance Scale Bias -> Y", old="batch_norm sync_batch_norm")
def batch_norm(
    b: GraphBuilder, attrs: Attributes, x: Value, mean: Value, variance: Value, scale: Value | None, bias: Value | None
) -> Value:
    attrs.ignore("momentum")
    testing = not attrs.get("trainable_statistics") and attrs.get("is_test", True)
    if not attrs.get("use_global_stats") and not testing:
        raise UnsupportedError("it was exported for training; call eval() before saving the model")
    channels = channels_of(attrs, x)
    ones = np.ones(mean.sizes, mean.dtype)
    y = b.add(
        ops.BatchNorm(attrs.number("epsilon")), channels.enter(b, x), scale or ones, bias or 0 * ones, mean, variance
    )
    return channels.leave(b, y)


@lowers("affine_channel", "X Scale Bias")
def affine_channel(b: GraphBuilder, attrs: Attributes, x: Value, *factors: Value) -> Value:
    shape = [-1] + [1] * (x.rank - 2) if attrs.get("data_layout") == "NCHW" else [-1]
    return normalization.scale_and_shift(b, x, *(b.add(ops.Reshape(), item, shape) for item in factors))


@lowers("layer_norm", "X Scale Bias -> Y")
def layer_norm(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value | None, bias: Value | None) -> Value:
    axis = attrs.integer("begin_norm_axis")
    if axis not in (-1, x.rank - 1):  # the scale and the bias are stored flat
        shape = b.add(ops.Gather(), b.add(ops.Shape(), x), range(axis % x.rank, x.rank))
        scale, bias = (item and b.add(ops.Reshape(), item, shape) for item in (scale, bias))
    return normalization.layer_norm(b, x, scale, bias, axis, attrs.number("epsilon"))


@lowers("instance_norm", "X Scale Bias -> Y")
def instance_norm(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value | None, bias: Value | None) -> Value:
    return normalization.instance_norm(b, x, scale, bias, attrs.number("epsilon"))


@lowers("group_norm", "X Scale Bias -> Y")
def group_norm(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value | None, bias: Value | None) -> Value:
    channels = channels_of(attrs, x)
    y = normalization.group_norm(b, channels.enter(b, x), scale, bias, attrs.integer("groups"), attrs.number("epsilon"))
    return channels.leave(b, y)


_METHODS: dict[str, Any] = {"nearest": "nearest", "bicubic": "cubic"}
_METHODS |= dict.fromkeys(["linear", "bilinear", "trilinear"], "linear")
_INTERPOLATORS = " ".join(f"{method}_interp" for method in _METHODS)


@lowers(
    _INTERPOLATORS,
    "X #OutSize #SizeTensor Scale|scale",
    old=f"{_INTERPOLATORS} {_INTERPOLATORS.replace('_interp', '_interp_v2')}",
)
def interpolate(
    b: GraphBuilder, attrs: Attributes, x: Value, size: Value | None, sizes: Value | None, scale: Value | None
) -> Value:
    channels = channels_of(attrs, x)
    axes = tuple(range(2, x.rank))
    x = channels.enter(b, x)
    target = sizes or size
    area = [attrs.integer(f"out_{axis}", -1) for axis in "dhw"][-len(axes) :]
    if target is None and scale is not None and (scale.data is None or (scale.data > 0).any()):
        # Paddle 3 inverts a float64 scale before it rounds it, which can change the nearest pixel.
        keeps_float64 = scale.dtype.name == "float64" and attrs["interp_method"] == "nearest"
        target = b.add(ops.Expand(), scale if keeps_float64 else cast(b, scale, FLOAT32), [len(axes)])
        if not attrs.version and not attrs.node.op_type.endswith("_v2"):  # the oldest work from the rounded size
            given = cast(b, b.add(ops.Gather(), b.add(ops.Shape(), x), axes), FLOAT32)
            target = cast(b, b.add(ops.Mul(), given, cast(b, target, FLOAT32)), INT64)
    mode = attrs.choose("interp_method", _METHODS)
    centred = attrs.integer("align_mode", 1) == 0
    if attrs["align_corners"]:
        op = ops.Resize(mode, "align_corners", "round_prefer_ceil", axes)
    elif mode == "cubic" or (mode == "linear" and centred):
        op = ops.Resize(mode, "pytorch_half_pixel", axes=axes)
    else:
        op = ops.Resize(mode, "asymmetric", "floor", axes)
    if mode == "nearest":
        op = replace(op, arithmetic="tensorflow")
    return channels.leave(b, b.add(op, x, target or area))


@lowers("pixel_shuffle")
def pixel_shuffle(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    channels = channels_of(attrs, x)
    return channels.leave(b, b.add(ops.DepthToSpace(attrs.integer("upscale_factor"), True), channels.enter(b, x)))


@lowers("pixel_unshuffle")
def pixel_unshuffle(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    channels = channels_of(attrs, x)
    return channels.leave(b, b.add(ops.SpaceToDepth(attrs.integer("downscale_factor"), True), channels.enter(b, x)))


@lowers("channel_shuffle shuffle_channel")
def channel_shuffle(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    axis = -1 if channels_of(attrs, x).last else 1
    groups = attrs.integer(spelt(attrs, "groups", "group"))
    (count,) = x.type.with_shape([x.dims[axis]]).sizes
    require(groups > 0 and count % groups == 0, f"{count} channels do not make {groups} groups")
    return b.add(ops.Gather(axis), x, np.arange(at_most(MAX_ROWS, count, "channels")).reshape(groups, -1).T.ravel())
