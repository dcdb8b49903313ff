"""The ONNX forms of the operators that rearrange, index and reduce."""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.lowering import fixed
from workbench.formats.onnx.write_emitter import Emitter, form
from workbench.graph.constant import SMALL
from workbench.graph.graph import Op, Value
from workbench.ops.axes import integers, known, length_of, product
from workbench.ops.window import paired
from workbench.tensors.types import is_float


@form(ops.Identity, ops.Shape, ops.NonZero, ops.MatMul, ops.Concat, ops.Transpose, ops.Softmax, ops.LogSoftmax)
@form(ops.Gather, ops.GatherElements, ops.ScatterND, ops.ScatterElements)
def same_name(e: Emitter, op: Op, *inputs: Value) -> Value:
    if op == ops.Transpose(()):
        return inputs[0]
    return e.add(op.name, *inputs, **op.attributes)


@form(ops.Expand, ops.Tile)
def repeat(e: Emitter, op: Op, x: Value, counts: Value) -> Value:
    return e.add(op.name, x, e.vector(counts))


@form(ops.Reshape)
def reshape(e: Emitter, op: ops.Reshape, x: Value, shape: Value) -> Value:
    return e.add("Reshape", x, e.vector(shape), allowzero=op.allow_zero or None)


@form(ops.Squeeze, ops.Unsqueeze)
def squeeze(e: Emitter, op: Op, x: Value, axes: Value | None = None) -> Value:
    if axes is not None and length_of(axes) == 0:  # which to ONNX would mean all axes
        return x
    return e.add(op.name, x, axes and e.vector(axes))


@form(ops.Range)
def arange(e: Emitter, op: Op, *bounds: Value) -> Value:
    return e.add("Range", *map(e.scalar, bounds))


@form(ops.DepthToSpace)
def depth_to_space(e: Emitter, op: ops.DepthToSpace, x: Value) -> Value:
    return e.add("DepthToSpace", x, blocksize=op.block, mode="CRD" if op.channels_outer else "DCR")


@form(ops.SpaceToDepth)
def space_to_depth(e: Emitter, op: ops.SpaceToDepth, x: Value) -> Value:
    y = e.add("SpaceToDepth", x, blocksize=op.block)
    if not op.channels_outer:
        return y
    channels = e.add("Range", 0, e.size(y, 1), 1)
    order = e.add("Transpose", e.add("Reshape", channels, [op.block**2, -1]), perm=(1, 0))
    return e.add("Gather", y, e.vector(order), axis=1)


@form(ops.Split)
def split(e: Emitter, op: ops.Split, x: Value, lengths: Value | None = None) -> list[Value]:
    if lengths is not None:
        return e.add_many("Split", op.parts, x, e.vector(lengths), axis=op.axis)
    return e.add_many("Split", op.parts, x, axis=op.axis, num_outputs=op.parts)


@form(ops.Slice)
def slice_(e: Emitter, op: Op, x: Value, *operands: Value) -> Value:
    starts, ends, axes, steps = map(e.vector, operands)
    if None not in map(known, operands) and x.shape is not None:
        # Going backwards from before the first element, Python takes nothing and ONNX takes that element.
        bounds = np.array([known(value) for value in operands], np.int64).reshape(4, -1)
        for at, (start, _, axis, step) in enumerate(bounds.T.tolist()):
            if step < 0 and (size := x.shape[axis]) is not None and start < -size:
                bounds[:2, at] = 0
                starts, ends = map(e.constant, bounds[:2])
    return e.add("Slice", x, starts, ends, axes, steps)


@form(ops.Pad)
def pad(e: Emitter, op: ops.Pad, x: Value, pads: Value, fill: Value) -> Value:
    if op.mode != "symmetric":
        return e.add("Pad", x, e.vector(pads), e.scalar(fill) if op.mode == "constant" else None, mode=op.mode)
    numbers = integers(fixed(pads, "symmetric pads"))
    if min(numbers, default=0) < 0:
        x = e.add("Pad", x, [min(number, 0) for number in numbers])
    for axis, (before, after) in enumerate(paired([max(number, 0) for number in numbers])):
        if before or after:  # ONNX lacks this mode, so gather from an index that runs up and down
            size = e.size(x, axis)
            period = e.add("Add", size, size)
            phase = e.add("Mod", e.add("Range", -before, e.add("Add", size, after), 1), period)
            x = e.add("Gather", x, e.add("Min", phase, e.add("Sub", e.add("Sub", period, 1), phase)), axis=axis)
    return x


@form(ops.GatherND)
def gather_nd(e: Emitter, op: ops.GatherND, x: Value, indices: Value) -> Value:
    return e.add("GatherND", x, indices, batch_dims=op.batch_axes)


@form(ops.NonMaxSuppression)
def non_max_suppression(e: Emitter, op: ops.NonMaxSuppression, boxes: Value, scores: Value, *limits: Value) -> Value:
    return e.add("NonMaxSuppression", boxes, scores, *map(e.vector, limits), center_point_box=op.centred)


@form(ops.GridSample)
def grid_sample(e: Emitter, op: ops.GridSample, x: Value, grid: Value) -> Value:
    grid = e.cast(grid, x.dtype) if is_float(x.dtype) else grid
    return e.add("GridSample", x, grid, mode=op.mode, padding_mode=op.padding, align_corners=op.align_corners)


@form(ops.RoiAlign)
def roi_align(e: Emitter, op: ops.RoiAlign, x: Value, boxes: Value, images: Value) -> Value:
    if op.mode == "max":
        return _largest_samples(e, op, x, boxes, images)
    return e.add(
        "RoiAlign",
        x,
        e.cast(boxes, x.dtype),
        images,
        coordinate_transformation_mode="half_pixel" if op.aligned else "output_half_pixel",
        mode="avg" if op.mode == "average" else "max",
        output_height=op.size[0],
        output_width=op.size[1],
        sampling_ratio=op.samples,
        spatial_scale=float(op.scale),
    )


def _largest_samples(e: Emitter, op: ops.RoiAlign, *inputs: Value) -> Value:
    """ONNX's maximum is another one. So each sample gets a bin of its own, and a pool finds the largest."""
    if not op.samples:
        raise UnsupportedError("ONNX has no RoiAlign that takes the largest of a varying number of samples")
    height, width = (side * op.samples for side in op.size)
    samples = roi_align(e, replace(op, size=(height, width), samples=1, mode="average"), *inputs)
    return e.add("MaxPool", samples, kernel_shape=[op.samples] * 2, strides=[op.samples] * 2)


@form(ops.ReduceSum, ops.ReduceMean, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin)
def reduce(e: Emitter, op: ops.Reduce, x: Value, axes: Value | None = None) -> Value:
    if isinstance(op, ops.ReduceMean) and op.keepdims and _pools_integers(x, axes):
        return e.add("GlobalAveragePool", x)  # which ONNX Runtime can run on the integers
    may_be_empty = axes is not None and not length_of(axes)
    return e.add(op.name, x, axes and e.vector(axes), keepdims=op.keepdims, noop_with_empty_axes=may_be_empty or None)


def _pools_integers(x: Value, axes: Value | None) -> bool:
    """Whether these are the height and the width of a picture that was just dequantized."""
    is_picture = x.producer is not None and isinstance(x.producer.op, ops.Dequantize) and len(x.shape or ()) == 4
    return is_picture and axes is not None and axes.data is not None and set(axes.data.ravel() % 4) == {2, 3}


@form(ops.ArgMax, ops.ArgMin)
def arg_extreme(e: Emitter, op: ops.ArgExtreme, x: Value) -> Value:
    return e.add(op.name, x, axis=op.axis, keepdims=op.keepdims, select_last_index=op.last)


@form(ops.TopK)
def top_k(e: Emitter, op: ops.TopK, x: Value, k: Value) -> list[Value]:
    return e.add_many("TopK", 2, x, e.vector(k), axis=op.axis, largest=op.largest)


@form(ops.CumSum)
def cumsum(e: Emitter, op: ops.CumSum, x: Value, axis: Value) -> Value:
    return e.add("CumSum", x, e.scalar(axis), **op.attributes)


@form(ops.Normalize)
def normalize(e: Emitter, op: ops.Normalize, x: Value) -> Value:
    count = None if x.shape is None else product(x.shape[op.axis :])
    if count is not None and count <= SMALL:
        ones = e.constant(np.ones(x.dims[op.axis :], x.dtype))
    else:
        ones = e.add("Expand", e.constant(1, x.dtype), e.add("Shape", x, start=op.axis))
    return e.add("LayerNormalization", x, ones, axis=op.axis, epsilon=float(op.epsilon))


@form(ops.BatchNorm)
def batch_norm(e: Emitter, op: ops.BatchNorm, x: Value, *statistics: Value) -> Value:
    return e.add("BatchNormalization", x, *(e.cast(item, x.dtype) for item in statistics), epsilon=float(op.epsilon))
