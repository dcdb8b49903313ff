"""Operators that make tensors, or move their elements about."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions import pieces, space_to_batch, stacking
from workbench.formats.decompositions.axes import expand_dims, squeeze, transpose
from workbench.formats.decompositions.one_hot import one_hot
from workbench.formats.decompositions.operands import number, wide
from workbench.formats.decompositions.roll import roll
from workbench.formats.decompositions.strided_slice import Masks, strided_slice
from workbench.formats.lowering import fixed
from workbench.formats.signatures import takes
from workbench.formats.tensorflow.dialect import DIALECT, lowers, typed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of, integers

DIALECT.direct({"Range": ops.Range()})


@lowers("Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient", "CheckNumerics", "EnsureShape")
@lowers("PlaceholderWithDefault")
def identity(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Sequence[Value]:
    """The checks that some of these make are not made."""
    attrs.ignore("message", "shape", "dtype")
    return [x if x.constant is not None else b.add(ops.Identity(), x) for x in inputs]


@lowers("Switch", "Merge")
def decided(b: GraphBuilder, attrs: Attributes, x: Value, *others: Value) -> Sequence[Value]:
    """The reader leaves one input where the choice is constant."""
    if others:
        raise UnsupportedError("loops, and branches that depend on the input, are not supported")
    return identity(b, attrs, x)


@lowers("Shape", "ShapeN")
def shape_(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Sequence[Value]:
    return [typed(b, attrs, "out_type", b.add(ops.Shape(), x)) for x in inputs]


@lowers("Size", "Rank")
def size(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    counted = x if attrs.node.op_type == "Size" else b.add(ops.Shape(), x)
    return typed(b, attrs, "out_type", b.add(ops.ReduceProd(keepdims=False), b.add(ops.Shape(), counted)))


@lowers("BroadcastArgs")
def broadcast_shapes(b: GraphBuilder, attrs: Attributes, first: Value, second: Value) -> Value:
    length = max(first.type.size, second.type.size)
    first, second = (b.add(ops.Pad(), x, [length - x.type.size, 0], 1) for x in (first, second))
    return b.add(ops.Where(), b.add(ops.Equal(), first, 1), second, first)


@lowers("Reshape")
def reshape(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value) -> Value:
    return b.add(ops.Reshape(allow_zero=True), x, wide(b, shape))


lowers("Squeeze")(squeeze)
lowers("ExpandDims")(expand_dims)
lowers("Transpose")(transpose)


@lowers("Tile", "BroadcastTo")
def repeat(b: GraphBuilder, attrs: Attributes, x: Value, operand: Value) -> Value:
    return b.add(ops.Tile() if attrs.node.op_type == "Tile" else ops.Expand(), x, wide(b, operand))


@lowers("Fill")
def fill(b: GraphBuilder, attrs: Attributes, shape: Value, value: Value) -> Value:
    attrs.ignore("index_type")
    return b.add(ops.Expand(), value, wide(b, shape))


@lowers("Concat", "ConcatV2")
def concat(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    axis, parts = (inputs[0], inputs[1:]) if attrs.node.op_type == "Concat" else (inputs[-1], inputs[:-1])
    return b.add(ops.Concat(number(axis, "the axis")), *parts)


@lowers("Pack")
def pack(b: GraphBuilder, attrs: Attributes, *parts: Value) -> Value:
    return stacking.stack(b, parts, attrs.integer("axis", 0))


@lowers("Unpack")
def unpack(b: GraphBuilder, attrs: Attributes, x: Value) -> Sequence[Value]:
    return stacking.unstack(b, x, attrs.integer("axis", 0), attrs.integer("num"))


@lowers("Split")
def split(b: GraphBuilder, attrs: Attributes, axis: Value, x: Value) -> Sequence[Value]:
    return b.add_many(ops.Split(number(axis, "the axis"), attrs.integer("num_split")), x)


@lowers("SplitV")
def split_by_sizes(b: GraphBuilder, attrs: Attributes, x: Value, sizes: Value, axis: Value) -> Sequence[Value]:
    return pieces.split_by_sizes(b, x, number(axis, "the axis"), sizes, attrs.integer("num_split"))


@lowers("Slice")
def slice_(b: GraphBuilder, attrs: Attributes, x: Value, begin: Value, sizes: Value) -> Value:
    return pieces.slice_by_size(b, x, begin, sizes, range(begin.type.size if x.shape is None else x.rank))


@lowers("StridedSlice")
def strided_slice_(b: GraphBuilder, attrs: Attributes, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    masks = Masks(
        *(attrs.integer(f"{name}_mask", 0) for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis"))
    )
    return strided_slice(b, x, begin, end, strides, masks)


@lowers("ReverseV2")
def reverse(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    return pieces.reverse(b, x, integers(fixed(axes, "the axes")))


@lowers("Roll")
def roll_(b: GraphBuilder, attrs: Attributes, x: Value, shifts: Value, axes: Value) -> Value:
    return roll(b, x, shifts, integers(fixed(axes, "the axes")))


@lowers("Pad", "PadV2", "MirrorPad")
@takes(2, 3)
def pad(b: GraphBuilder, attrs: Attributes, x: Value, pairs: Value, *fill: Value) -> Value:
    modes: dict[str | None, Any] = {None: "constant", "REFLECT": "reflect", "SYMMETRIC": "symmetric"}
    return pieces.pad_by_pairs(b, ops.Pad(attrs.choose("mode", modes, None)), x, pairs, *fill)


@lowers("SpaceToBatchND", "BatchToSpaceND")
def move_blocks(b: GraphBuilder, attrs: Attributes, x: Value, block: Value, margins: Value) -> Value:
    sizes = integers(fixed(block, "the block"))
    if attrs.node.op_type == "SpaceToBatchND":
        return space_to_batch.space_to_batch(b, x, sizes, margins)
    return space_to_batch.batch_to_space(b, x, sizes, margins)


@lowers("Gather", "GatherV2")
def gather(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, axis: Value | None = None) -> Value:
    attrs.ignore("validate_indices")
    along = 0 if axis is None else number(axis, "the axis")
    batch = attrs.integer("batch_dims", 0)
    if not batch:
        return b.add(ops.Gather(along), x, indices)
    # The gathered axis moves to just after the batch, and the axes that it passed move back before the result's.
    along = axis_of(along, x.rank)
    batch = batch + indices.rank if batch < 0 else batch
    require(0 <= batch <= along, f"batch_dims={batch} must lie between 0 and the axis, {along}")
    x = b.add(ops.Transpose((*range(batch), along, *range(batch, along), *range(along + 1, x.rank))), x)
    y = b.add(ops.GatherND(batch), x, b.add(ops.Unsqueeze(), indices, [-1]))
    end = indices.rank + along - batch
    order = *range(batch), *range(indices.rank, end), *range(batch, indices.rank), *range(end, y.rank)
    return b.add(ops.Transpose(order), y)


@lowers("GatherNd")
def gather_nd(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    attrs.expect("bad_indices_policy", "", "DEFAULT", "ERROR")
    return b.add(ops.GatherND(), x, indices)


@lowers("TensorScatterUpdate", "TensorScatterAdd")
def scatter(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, updates: Value) -> Value:
    attrs.expect("bad_indices_policy", "", "DEFAULT", "ERROR")
    return b.add(ops.ScatterND("none" if attrs.node.op_type.endswith("Update") else "add"), x, indices, updates)


@lowers("ScatterNd")
def scatter_into_zeros(b: GraphBuilder, attrs: Attributes, indices: Value, updates: Value, shape: Value) -> Value:
    return scatter(b, attrs, b.add(ops.Expand(), np.zeros((), updates.dtype), wide(b, shape)), indices, updates)


@lowers("Where")
def nonzero(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Transpose((1, 0)), b.add(ops.NonZero(), x))


@lowers("OneHot")
def one_hot_(b: GraphBuilder, attrs: Attributes, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return one_hot(b, indices, depth, on, off, attrs.integer("axis", -1))
