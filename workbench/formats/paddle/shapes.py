"""Operators that make tensors, or reshape, join, repeat or pad them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import ModelError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions import pieces, stacking
from workbench.formats.decompositions.operands import number, transpose_by
from workbench.formats.decompositions.roll import roll
from workbench.formats.lowering import fixed
from workbench.formats.paddle.dialect import cast, dtype_in, lowers, scalar, spelt
from workbench.formats.paddle.layers import channels_of
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of, integers
from workbench.tensors.types import FLOAT32, INT64, DType


@lowers("assign share_data_ fetch", old="assign share_data")
def assign(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Identity(), x)


def listed_values(b: GraphBuilder, attrs: Attributes, dtype: DType) -> Value:
    """A constant that is stored in attributes, of which a `.pdmodel` has one for each element type."""
    names = [f"{kind}values" for kind in ("", "bool_", "int32_", "int64_", "fp16_", "fp32_", "fp64_")]
    lists = [attrs.numbers(name) for name in names if attrs.get(name)]
    values = np.array(lists[0] if lists else []).astype(dtype_in(attrs, "dtype", dtype))
    shape = attrs.ints("shape")
    try:
        return b.constant(values.reshape(shape))
    except ValueError:
        raise ModelError(f"its {values.size} values do not fill the shape {list(shape)}") from None


@lowers("assign_value assign_value_", old="assign_value")
def assign_value(b: GraphBuilder, attrs: Attributes, overwritten: Value | None) -> Value:
    return listed_values(b, attrs, FLOAT32)


@lowers("full_int_array", "#value", old="")
def full_int_array(b: GraphBuilder, attrs: Attributes, values: Value) -> Value:
    return cast(b, values, dtype_in(attrs, "dtype", INT64))


@lowers("full full_with_tensor", "ValueTensor|value #ShapeTensor|ShapeTensorList|shape", old="fill_constant")
def full(b: GraphBuilder, attrs: Attributes, value: Value, shape: Value) -> Value:
    exact = attrs.get("str_value")  # `value` is only a float32
    if exact and value.constant is not None and "ValueTensor" not in getattr(attrs.node, "ports", ()):
        value = b.constant(int(exact) if exact.lstrip("-").isdigit() else float(exact))
    return b.add(ops.Expand(), scalar(b, value, dtype_in(attrs, "dtype", FLOAT32)), shape)


@lowers("full_like", "X value", old="fill_any_like")
def full_like(b: GraphBuilder, attrs: Attributes, x: Value, value: Value) -> Value:
    return b.add(ops.Expand(), scalar(b, value, dtype_in(attrs, "dtype", x.dtype)), b.add(ops.Shape(), x))


@lowers("full_batch_size_like", "Input value #shape", old="fill_constant_batch_size_like")
def full_batch(b: GraphBuilder, attrs: Attributes, x: Value, value: Value, shape: Value) -> Value:
    batch = b.add(ops.Gather(), b.add(ops.Shape(), x), [attrs.integer("input_dim_idx")])
    return full(
        b, attrs, value, b.add(ops.Where(), np.arange(shape.type.size) == attrs.integer("output_dim_idx"), batch, shape)
    )


@lowers("arange", "Start End Step", old="range")
def arange(b: GraphBuilder, attrs: Attributes, *bounds: Value) -> Value:
    dtype = dtype_in(attrs, "dtype", bounds[0].dtype)
    return b.add(ops.Range(), *(scalar(b, bound, dtype) for bound in bounds))


@lowers("linspace", "Start Stop Num")
def linspace(b: GraphBuilder, attrs: Attributes, *operands: Value) -> Value:
    start, stop, count = (scalar(b, operand, np.dtype(np.float64)) for operand in operands)
    step = b.add(ops.Div(), b.add(ops.Sub(), stop, start), b.add(ops.Max(), b.add(ops.Sub(), count, 1), 1))
    y = b.add(ops.Add(), b.add(ops.Mul(), b.add(ops.Range(), 0, count, 1), step), start)
    return cast(b, y, dtype_in(attrs, "dtype", FLOAT32))


@lowers("shape shape64", "Input", old="shape")
def shape_(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return cast(b, b.add(ops.Shape(), x), INT64 if attrs.node.op_type == "shape64" else np.dtype(np.int32))


@lowers("numel", "Input", old="size")
def numel(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.ReduceProd(keepdims=False), b.add(ops.Shape(), x))


@lowers("reshape", "X #ShapeTensor|Shape|shape", old="reshape reshape2")
def reshape(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value) -> Value:
    return b.add(ops.Reshape(), x, shape)


def _merged(b: GraphBuilder, x: Value, groups: Sequence[Sequence[int]]) -> Value:
    """`x` with one axis for each group of its axes. Zero and -1 keep known sizes known while the batch is open."""
    if all(len(group) == 1 for group in groups[:-1]):
        return b.add(ops.Reshape(), x, [0] * (len(groups) - 1) + [-1])
    shape = b.add(ops.Shape(), x)
    sizes = (b.add(ops.ReduceProd(), b.add(ops.Gather(), shape, group)) for group in groups)
    return b.add(ops.Reshape(allow_zero=True), x, b.add(ops.Concat(0), *sizes))


@lowers("flatten", old="flatten_contiguous_range")
def flatten(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    first, last = (axis_of(attrs.integer(name), max(x.rank, 1)) for name in ("start_axis", "stop_axis"))
    alone = [[axis] for axis in range(x.rank)]
    return _merged(b, x, [*alone[:first], range(first, last + 1), *alone[last + 1 :]])


@lowers("", old="flatten flatten2")
def flatten_to_matrix(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return _merged(b, x, [range(attrs.integer("axis")), range(attrs.integer("axis"), x.rank)])


@lowers("squeeze", "X #axes", old="squeeze squeeze2")
def squeeze(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    """A listed axis that is longer than 1 stays."""
    listed = integers(fixed(axes, "the axes"))
    if not listed:
        return b.add(ops.Squeeze(), x)
    return b.add(
        ops.Squeeze(), x, [axis for axis in listed if x.shape is None or x.shape[axis_of(axis, x.rank)] in (1, None)]
    )


@lowers("unsqueeze", "X #AxesTensorList|AxesTensor|axes", old="unsqueeze unsqueeze2")
def unsqueeze(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    for axis in integers(fixed(axes, "the axes")):  # each counts in the result of the one before
        x = b.add(ops.Unsqueeze(), x, [axis])
    return x


@lowers("transpose", "X #perm|axis", old="transpose transpose2")
def transpose(b: GraphBuilder, attrs: Attributes, x: Value, perm: Value) -> Value:
    attrs.ignore("data_format")  # of oneDNN's kernel; the order of axes decides
    return transpose_by(b, x, perm)


@lowers("concat", "*X AxisTensor|axis")
def concat(b: GraphBuilder, attrs: Attributes, parts: list[Value], axis: Value) -> Value:
    return b.add(ops.Concat(number(axis, "the axis")), *parts)


@lowers("stack", "*X -> Y")
def stack(b: GraphBuilder, attrs: Attributes, parts: list[Value]) -> Value:
    return stacking.stack(b, parts, attrs.integer("axis"))


@lowers("unbind")
@lowers("unstack", "X -> Y")
def unstack(b: GraphBuilder, attrs: Attributes, x: Value) -> Sequence[Value]:
    attrs.ignore("num")
    return stacking.unstack(b, x, attrs.integer("axis"), len(attrs.node.outputs))


@lowers("split", "X #SectionsTensorList|sections AxisTensor|axis")
def split(b: GraphBuilder, attrs: Attributes, x: Value, sizes: Value, axis: Value) -> Sequence[Value]:
    if attrs.get("num"):
        return split_evenly(b, attrs, x, axis)
    return pieces.split_by_sizes(b, x, number(axis, "the axis"), sizes, len(attrs.node.outputs))


@lowers("split_with_num", "X axis", old="")
def split_evenly(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Sequence[Value]:
    return b.add_many(ops.Split(number(axis, "the axis"), attrs.integer("num")), x)


@lowers("tile", "X #RepeatTimes|repeat_times_tensor|repeat_times")
@lowers("", "X #ExpandTimes|expand_times_tensor|expand_times", old="expand")
def tile(b: GraphBuilder, attrs: Attributes, x: Value, repeats: Value) -> Value:
    extra = repeats.type.size - x.rank
    x = b.add(ops.Unsqueeze(), x, range(extra)) if extra > 0 else x
    return b.add(ops.Tile(), x, b.add(ops.Concat(0), [1] * -extra, repeats))


@lowers("expand", "X #Shape|expand_shapes_tensor|shape", old="expand_v2")
def expand(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value) -> Value:
    return b.add(ops.Expand(), x, b.add(ops.Abs(), shape))  # -1 keeps a size, as 1 does


@lowers("expand_as", "X Y #target_shape", old="expand_as_v2")
def expand_as(b: GraphBuilder, attrs: Attributes, x: Value, y: Value | None, shape: Value | None) -> Value:
    if y is not None:
        return expand(b, attrs, x, b.add(ops.Shape(), y))
    if shape is None:
        raise ModelError("it has neither a tensor nor a shape to expand to")
    return expand(b, attrs, x, shape)


@lowers("meshgrid", "*X")
def meshgrid(b: GraphBuilder, attrs: Attributes, lines: list[Value]) -> Sequence[Value]:
    lines = [b.add(ops.Reshape(), line, [-1]) for line in lines]
    shape = b.add(ops.Concat(0), *(b.add(ops.Shape(), line) for line in lines))
    turned = (b.add(ops.Reshape(), line, [-1] + [1] * (len(lines) - 1 - axis)) for axis, line in enumerate(lines))
    return [b.add(ops.Expand(), line, shape) for line in turned]


@lowers("flip")
def flip(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return pieces.reverse(b, x, attrs.ints("axis"))


@lowers("roll", "X #ShiftsTensor|shifts")
def roll_(b: GraphBuilder, attrs: Attributes, x: Value, shifts: Value) -> Value:
    if attrs["axis"]:
        return roll(b, x, shifts, attrs.ints("axis"))
    return b.add(ops.Reshape(), roll(b, b.add(ops.Reshape(), x, [-1]), shifts, [0]), b.add(ops.Shape(), x))


@lowers("pad", "X pad_value")
def pad(b: GraphBuilder, attrs: Attributes, x: Value, fill: Value) -> Value:
    return pieces.pad_by_pairs(b, ops.Pad(), x, b.constant(attrs.ints("paddings"), INT64), cast(b, fill, x.dtype))


_PAD_MODES: dict[str, Any] = {"constant": "constant", "reflect": "reflect", "circular": "wrap"}
_PAD_MODES |= {"replicate": "edge", "edge": "edge"}


@lowers("pad3d", "X #Paddings|paddings", old="pad2d pad3d")
def pad_area(b: GraphBuilder, attrs: Attributes, x: Value, pads: Value) -> Value:
    """`pad3d` lists the last axis first, and `pad2d` the first."""
    axes = channels_of(attrs, x).area_axes
    step = 1 if attrs.node.op_type == "pad2d" else -1
    pairs = b.add(ops.Gather(), b.add(ops.Reshape(), pads, [len(axes), 2]), range(len(axes))[::step])
    pairs = b.add(ops.Pad(), pairs, [axes.start, 0, x.rank - axes.stop, 0], 0)
    fill = attrs.number(spelt(attrs, "pad_value", "value"), 0.0)
    return pieces.pad_by_pairs(b, ops.Pad(attrs.choose("mode", _PAD_MODES)), x, pairs, fill)
