"""MindSpore Lite's convolutions, pools, matrix products, resizes and normalisations."""

from dataclasses import replace
from typing import Any

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.detection_postprocess import Postprocess
from workbench.formats.decompositions.local_response import local_response
from workbench.formats.decompositions.normalization import instance_norm, l2_norm, layer_norm, scale_and_shift
from workbench.formats.decompositions.operands import swap_last_axes, wide
from workbench.formats.mindspore.dialect import DIALECT
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.limits import MAX_RANK, at_most
from workbench.ops.axes import axis_of
from workbench.ops.resize import Rounding
from workbench.ops.window import Padding, Pads
from workbench.tensors.types import is_float

_NO_PADS: Pads = ((0, 0), (0, 0))
_FROM_WEIGHTS = ("kernel_size", "in_channel", "out_channel", "mode")  # `mode` is always plain cross-correlation
_METHODS: dict[str, Any] = {"LINEAR": "linear", "NEAREST": "nearest", "CUBIC": "cubic"}
_COORDINATES: dict[str, Any] = {name.upper(): name for name in ("asymmetric", "align_corners", "half_pixel")}


def _on_image(b: GraphBuilder, op: Op, x: Value, *operands: Value) -> Value:
    """`op`, which is channels-first, on a channels-last image."""
    return b.add(ops.TO_CHANNELS_LAST, b.add(op, b.add(ops.TO_CHANNELS_FIRST, x), *operands))


def _pair(attrs: Attributes, name: str, default: int = 1) -> tuple[int, ...]:
    """For the height and the width. Some converters put those of the batch and the channels before them."""
    return attrs.ints(name, (default, default))[-2:]


def _padding(attrs: Attributes, name: str) -> Padding:
    pads = attrs.ints(name, (0, 0, 0, 0))
    require(len(pads) == 4, f"{name} must have four numbers, not {list(pads)}")
    top, bottom, left, right = pads
    meanings: dict[str, Padding] = {"PAD": ((top, bottom), (left, right)), "SAME": "same_upper", "VALID": _NO_PADS}
    return attrs.choose("pad_mode", meanings)


@DIALECT.lowers("Conv2DFusion")
@takes(2, 3)
def conv(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, *bias: Value) -> Value:
    attrs.ignore(*_FROM_WEIGHTS)
    op = ops.Conv(_pair(attrs, "stride"), _pair(attrs, "dilation"), _padding(attrs, "pad_list"), attrs["group"] or 1)
    return _on_image(b, op, x, b.add(ops.TO_CHANNELS_FIRST, weights), *bias)


@DIALECT.lowers("Conv2dTransposeFusion")
@takes(2, 3)
def conv_transpose(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, *bias: Value) -> Value:
    """Here SAME gives `size * stride`, and `output_paddings` on top of that."""
    attrs.ignore(*_FROM_WEIGHTS, "pad")
    weights = b.add(ops.TO_CHANNELS_FIRST, weights)
    extras = _pair(attrs, "output_paddings", 0)
    padding = _padding(attrs, "pad_list")
    op = ops.ConvTranspose(_pair(attrs, "stride"), _pair(attrs, "dilation"), padding, attrs["group"] or 1, extras)
    if padding == "same_upper":
        require(len(op.strides) == len(extras) == 2, "stride and output_paddings must have two numbers each")
        parts = zip(op.window(weights.sizes).spans, op.strides, extras, strict=True)
        totals = [span - stride - extra for span, stride, extra in parts]
        op = replace(op, padding=tuple((int(n / 2), n - int(n / 2)) for n in totals), output_padding=())
    return _on_image(b, op, x, weights, *bias)


@DIALECT.lowers("AvgPoolFusion", "MaxPoolFusion")
def pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    average = attrs.node.op_type == "AvgPoolFusion"
    kernel = _pair(attrs, "kernel_size")
    strides = _pair(attrs, "strides")
    padding = _padding(attrs, "pad")
    ceil = attrs.choose("round_mode", {"FLOOR": False, "CEIL": padding != "same_upper"})
    if attrs["global"]:
        return _on_image(b, ops.ReduceMean() if average else ops.ReduceMax(), x, wide(b, b.constant([2, 3])))
    return _on_image(b, (ops.AveragePool if average else ops.MaxPool)(kernel, strides, (1, 1), padding, ceil), x)


@DIALECT.lowers("FullConnection")
def full_connection(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """With `use_axis`, the axes before `axis` are kept."""
    attrs.ignore("has_bias")
    require(weights.rank == 2, f"the weights must be a matrix, not {weights.type}")
    axis = attrs["axis"]
    shape = [*[0] * axis_of(axis, x.rank), weights.sizes[1]] if attrs["use_axis"] else [-1, weights.sizes[1]]
    y = b.add(ops.MatMul(), b.add(ops.Reshape(), x, shape), swap_last_axes(b, weights))
    return y if bias is None else b.add(ops.Add(), y, bias)


@DIALECT.lowers("MatMulFusion")
def matmul(b: GraphBuilder, attrs: Attributes, x: Value, y: Value, bias: Value | None = None) -> Value:
    x = swap_last_axes(b, x) if attrs["transpose_a"] else x
    product = b.add(ops.MatMul(), x, swap_last_axes(b, y) if attrs["transpose_b"] else y)
    return product if bias is None else b.add(ops.Add(), product, bias)


@DIALECT.lowers("Resize")
def resize(b: GraphBuilder, attrs: Attributes, x: Value, target: Value | None = None) -> Value:
    """The target is sizes or scales, for the height and width or for all four axes; or else it is in the attributes."""
    attrs.expect("preserve_aspect_ratio", False)
    attrs.expect("exclude_outside", 0)
    attrs.ignore("extrapolation_value")  # only for crops
    attrs.ignore("nearest_mode")  # MindSpore Lite goes by the coordinate mode alone
    mode = attrs.choose("method", _METHODS)
    coordinates = attrs.choose("coordinate_transform_mode", _COORDINATES)
    if (mode, coordinates) == ("cubic", "half_pixel"):
        raise UnsupportedError("CUBIC with HALF_PIXEL is not supported")  # it has a rule of its own at the edges
    rounding: Rounding = "round_prefer_ceil" if coordinates == "align_corners" else "floor"
    op = ops.Resize(mode, coordinates, rounding, (2, 3), attrs["cubic_coeff"])
    if mode == "nearest":
        op = replace(op, arithmetic="mindspore")
    sizes = [attrs["new_height"], attrs["new_width"]]
    target = target or b.constant(sizes)
    target = b.add(ops.Gather(), target, [1, 2]) if target.type.size == 4 else target
    if not is_float(target.dtype):
        return _on_image(b, op, x, wide(b, target))
    if target.data is None or (target.data % 1).any():  # a scale only sets the size, to the nearest pixel
        area = b.add(ops.Cast(target.dtype), b.add(ops.Gather(), b.add(ops.Shape(), x), [1, 2]))
        target = wide(b, b.add(ops.Add(), b.add(ops.Mul(), area, target), 0.5))
    return _on_image(b, op, x, target)


@DIALECT.lowers("DepthToSpace", "SpaceToDepth")
def shuffle_blocks(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    kind = ops.DepthToSpace if attrs.node.op_type == "DepthToSpace" else ops.SpaceToDepth
    return _on_image(b, kind(attrs["block_size"], attrs.choose("mode", {"DCR": False, "CRD": True}, "DCR")), x)


@DIALECT.lowers("BatchNorm", "FusedBatchNorm")
@takes(3, 5)
def batch_norm(b: GraphBuilder, attrs: Attributes, x: Value, *statistics: Value) -> Value:
    """Over the last axis. The inputs after `x` end in the mean and the variance; a scale and a shift may come first."""
    attrs.expect("is_training", False)
    attrs.ignore("momentum", "mode")
    *affine, mean, variance = statistics
    deviation = b.add(ops.Sqrt(), b.add(ops.Add(), variance, attrs["epsilon"]))
    scale, shift = affine or (1, 0)
    factor = b.add(ops.Div(), scale, deviation)
    return b.add(ops.Add(), b.add(ops.Mul(), x, factor), b.add(ops.Sub(), shift, b.add(ops.Mul(), mean, factor)))


@DIALECT.lowers("ScaleFusion")
def scale(b: GraphBuilder, attrs: Attributes, x: Value, factor: Value, shift: Value | None = None) -> Value:
    """The axes of `factor` and `shift` are those of `x` from `axis` on."""
    axis = attrs["axis"]
    later = at_most(MAX_RANK, (-axis if axis < 0 else x.rank - axis) - factor.rank, "axes")
    shape = [*factor.sizes, *[1] * later]
    return scale_and_shift(b, x, *(item and b.add(ops.Reshape(), item, shape) for item in (factor, shift)))


@DIALECT.lowers("LayerNormFusion")
def layer_norm_(b: GraphBuilder, attrs: Attributes, x: Value, factor: Value, shift: Value) -> Value:
    attrs.ignore("elementwise_affine", "begin_params_axis")  # the inputs and their shapes say the same
    return layer_norm(b, x, factor, shift, attrs["begin_norm_axis"], attrs["epsilon"])


@DIALECT.lowers("InstanceNorm")
def instance_norm_(b: GraphBuilder, attrs: Attributes, x: Value, factor: Value, shift: Value) -> Value:
    if attrs.choose("format", {"NCHW": True, "NHWC": x.rank != 4}):
        return instance_norm(b, x, factor, shift, attrs["epsilon"])
    y = instance_norm(b, b.add(ops.TO_CHANNELS_FIRST, x), factor, shift, attrs["epsilon"])
    return b.add(ops.TO_CHANNELS_LAST, y)


@DIALECT.lowers("L2NormalizeFusion")
def l2_normalize(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return l2_norm(b, x, attrs.ints("axis"), max(attrs["epsilon"], 1e-6))


@DIALECT.lowers("LRN")
def lrn(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.expect("norm_region", "ACROSS_CHANNELS")
    reach = (attrs["depth_radius"],) * 2
    x = b.add(ops.TO_CHANNELS_FIRST, x)
    return b.add(ops.TO_CHANNELS_LAST, local_response(b, x, reach, attrs["alpha"], attrs["beta"], attrs["bias"]))


@DIALECT.lowers("DetectionPostProcess")
def postprocess(b: GraphBuilder, attrs: Attributes, offsets: Value, scores: Value, anchors: Value) -> tuple[Value, ...]:
    attrs.ignore("input_size", "out_quantized")
    scales = attrs.numbers("scale")
    require(len(scales) == 4, f"scale must have four numbers, not {list(scales)}")
    height, width, x, y = scales
    steps = Postprocess(
        scales=(y, x, height, width),
        classes=attrs["num_classes"],
        overlap=attrs["nms_iou_threshold"],
        threshold=attrs["nms_score_threshold"],
        count=attrs["max_detections"],
        classes_per_box=attrs["max_classes_per_detection"],
        per_class=attrs["detections_per_class"],
        regular=attrs["use_regular_nms"],
    )
    return steps.lower(b, offsets, scores, anchors)
