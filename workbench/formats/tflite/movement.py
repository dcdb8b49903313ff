"""TFLite's operators that move elements about, or make tensors from shapes. Quantized elements stay integers."""

from functools import partial

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.axes import expand_dims, squeeze, transpose
from workbench.formats.decompositions.one_hot import one_hot
from workbench.formats.decompositions.operands import number, wide
from workbench.formats.decompositions.pieces import (
    pad_by_pairs,
    reverse,
    reverse_starts,
    slice_by_size,
    split_by_sizes,
    update_slice,
)
from workbench.formats.decompositions.space_to_batch import batch_to_space, space_to_batch
from workbench.formats.decompositions.stacking import stack, unstack
from workbench.formats.decompositions.strided_slice import Masks, strided_slice
from workbench.formats.lowering import fixed
from workbench.formats.tflite.dialect import DIALECT, EXACT
from workbench.formats.tflite.schema import DTYPES
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of, integers
from workbench.tensors.types import BOOL

moves = partial(DIALECT.lowers_as, EXACT)


def _zero(x: Value) -> int:
    """What stands for zero among the elements of `x`."""
    return x.type.quant.zero_point[0] if x.type.quant else 0


@moves("DENSIFY")
def densify(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """The reader has already laid the sparse weights out."""
    return x


@moves("RESHAPE")
def reshape(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value | None = None) -> Value:
    """The shape is the second input if that is a vector, else the attribute, where [0] once meant a scalar."""
    sizes = attrs.ints("new_shape", ())
    if shape is not None and shape.rank == 1:
        return b.add(ops.Reshape(allow_zero=True), x, wide(b, shape))
    return b.add(ops.Reshape(allow_zero=True), x, () if sizes == (0,) else sizes)


moves("SQUEEZE")(squeeze)
moves("EXPAND_DIMS")(expand_dims)
moves("TRANSPOSE")(transpose)


@moves("CONCATENATION")
def concatenation(b: GraphBuilder, attrs: Attributes, *parts: Value) -> Value:
    return b.add(ops.Concat(attrs.get("axis", 0)), *parts)


@moves("PACK")
def pack(b: GraphBuilder, attrs: Attributes, *parts: Value) -> Value:
    attrs.expect("values_count", len(parts))
    return stack(b, parts, attrs["axis"])


@moves("UNPACK")
def unpack(b: GraphBuilder, attrs: Attributes, x: Value) -> list[Value]:
    attrs.expect("num", len(attrs.declared))
    return unstack(b, x, attrs["axis"], len(attrs.declared))


@moves("SPLIT")
def split(b: GraphBuilder, attrs: Attributes, axis: Value, x: Value) -> tuple[Value, ...]:
    attrs.expect("num_splits", len(attrs.declared))
    return b.add_many(ops.Split(number(axis, "the axis"), len(attrs.declared)), x)


@moves("SPLIT_V")
def split_v(b: GraphBuilder, attrs: Attributes, x: Value, sizes: Value, axis: Value) -> tuple[Value, ...]:
    attrs.expect("num_splits", len(attrs.declared))
    return split_by_sizes(b, x, number(axis, "the axis"), sizes, len(attrs.declared))


@moves("SLICE")
def slice_(b: GraphBuilder, attrs: Attributes, x: Value, begin: Value, size: Value) -> Value:
    return slice_by_size(b, x, begin, size, range(begin.type.size))


@moves("STRIDED_SLICE")
def strided(b: GraphBuilder, attrs: Attributes, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    """With `offset`, the ends count from the beginnings."""
    end = b.add(ops.Add(), begin, end) if attrs.get("offset") else end
    return strided_slice(b, x, begin, end, strides, Masks.read(attrs))


@moves("REVERSE_V2")
def reverse_v2(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    return reverse(b, x, integers(fixed(axes, "the axes")))


@moves("REVERSE_SEQUENCE")
def reverse_sequence(b: GraphBuilder, attrs: Attributes, x: Value, lengths: Value) -> Value:
    return reverse_starts(b, x, lengths, attrs.get("seq_dim", 0), attrs.get("batch_dim", 0))


@moves("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: GraphBuilder, attrs: Attributes, x: Value, part: Value, starts: Value) -> Value:
    return update_slice(b, x, part, starts)


@moves("PAD", "PADV2")
def pad(b: GraphBuilder, attrs: Attributes, x: Value, pairs: Value, fill: Value | None = None) -> Value:
    return pad_by_pairs(b, ops.Pad(), x, pairs, fill or _zero(x))


@moves("MIRROR_PAD")
def mirror_pad(b: GraphBuilder, attrs: Attributes, x: Value, pairs: Value) -> Value:
    op = attrs.choose("mode", {"REFLECT": ops.Pad("reflect"), "SYMMETRIC": ops.Pad("symmetric")}, "REFLECT")
    return pad_by_pairs(b, op, x, pairs)


@moves("SPACE_TO_BATCH_ND")
def space_to_batch_nd(b: GraphBuilder, attrs: Attributes, x: Value, block: Value, pads: Value) -> Value:
    return space_to_batch(b, x, integers(fixed(block, "the block's shape")), pads, _zero(x))


@moves("BATCH_TO_SPACE_ND")
def batch_to_space_nd(b: GraphBuilder, attrs: Attributes, x: Value, block: Value, crops: Value) -> Value:
    return batch_to_space(b, x, integers(fixed(block, "the block's shape")), crops)


@moves("TILE", "BROADCAST_TO")
def repeat(b: GraphBuilder, attrs: Attributes, x: Value, numbers: Value) -> Value:
    return b.add(ops.Tile() if attrs.node.op_type == "TILE" else ops.Expand(), x, wide(b, numbers))


@moves("GATHER")
def gather(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    axis = attrs.get("axis", 0)
    batch_axes = attrs.get("batch_dims", 0)
    batch_axes += indices.rank if batch_axes < 0 else 0
    if batch_axes == 0:
        return b.add(ops.Gather(axis), x, wide(b, indices))
    if axis_of(axis, x.rank) != batch_axes:
        raise UnsupportedError("with batch_dims, only the axis that follows them can be gathered")
    return b.add(ops.GatherND(batch_axes), x, b.add(ops.Unsqueeze(), wide(b, indices), [-1]))


@moves("GATHER_ND")
def gather_nd(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.GatherND(), x, wide(b, indices))


@DIALECT.lowers("EMBEDDING_LOOKUP")
def embedding_lookup(b: GraphBuilder, attrs: Attributes, indices: Value, table: Value) -> Value:
    return b.add(ops.Gather(), table, wide(b, indices))


@DIALECT.lowers("SCATTER_ND")
def scatter_nd(b: GraphBuilder, attrs: Attributes, indices: Value, updates: Value, shape: Value) -> Value:
    zeros = b.add(ops.Expand(), b.constant(0, updates.dtype), wide(b, shape))
    return b.add(ops.ScatterND("add"), zeros, wide(b, indices), updates)


@moves("WHERE")
def where(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Transpose((1, 0)), b.add(ops.NonZero(), b.add(ops.Cast(BOOL), x)))


@moves("SHAPE")
def shape_of(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Cast(attrs.choose("out_type", DTYPES, "INT32")), b.add(ops.Shape(), x))


@moves("RANK")
def rank(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.constant(x.rank, np.int32)


@moves("BROADCAST_ARGS")
def broadcast_args(b: GraphBuilder, attrs: Attributes, first: Value, second: Value) -> Value:
    """The shape that two shapes broadcast to."""
    length = max(first.type.size, second.type.size)
    x, y = (b.add(ops.Pad(), side, [length - side.type.size, 0], b.constant(1, side.dtype)) for side in (first, second))
    return b.add(ops.Where(), b.add(ops.Equal(), x, 1), y, x)


@moves("FILL")
def fill(b: GraphBuilder, attrs: Attributes, shape: Value, value: Value) -> Value:
    return b.add(ops.Expand(), value, wide(b, shape))


@DIALECT.lowers("ZEROS_LIKE")
def zeros_like(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Expand(), b.constant(0, x.dtype), b.add(ops.Shape(), x))


@DIALECT.lowers("ONE_HOT")
def one_hot_(b: GraphBuilder, attrs: Attributes, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    return one_hot(b, indices, depth, on, off, attrs["axis"])


DIALECT.direct({"RANGE": ops.Range()})
