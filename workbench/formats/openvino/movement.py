"""Operators that reshape, cut, join or index tensors."""

from typing import Literal

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.one_hot import one_hot
from workbench.formats.decompositions.operands import number
from workbench.formats.decompositions.pieces import reverse, reverse_starts, split_by_sizes
from workbench.formats.decompositions.space_to_batch import batch_to_space, space_to_batch
from workbench.formats.decompositions.stacking import stack
from workbench.formats.decompositions.strided_slice import Masks, strided_slice
from workbench.formats.openvino.dialect import DTYPES, HALVES, cast, choose, fixed_ints, lowers, vector, word
from workbench.formats.openvino.quantization import transposed
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of, length_of
from workbench.tensors.types import FLOAT32, INT64

_PAD_MODES: dict[str, ops.Pad] = {
    op.mode: op for op in (ops.Pad(), ops.Pad("edge"), ops.Pad("reflect"), ops.Pad("symmetric"))
}
_REDUCTIONS: dict[str, Literal["none", "add", "mul", "max", "min"]] = {
    "none": "none",
    "sum": "add",
    "prod": "mul",
    "max": "max",
    "min": "min",
}


@lowers("ShapeOf", "NonZero")
def shape_or_non_zero(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    op = ops.Shape() if attrs.node.op_type == "ShapeOf" else ops.NonZero()
    return cast(b, b.add(op, x), choose(attrs, "output_type", DTYPES, "i64"))


@lowers("Reshape")
def reshape(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value) -> Value:
    return b.add(ops.Reshape(allow_zero=not attrs["special_zero"]), x, vector(b, shape))


@lowers("Squeeze")
def squeeze(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    may_skip = attrs.get("allow_axis_skip", False)
    if axes is None or length_of(axes) == 0:
        return b.add(ops.Squeeze(), x)
    if x.shape is None or not axes.constant:
        return b.add(ops.Squeeze(), x, vector(b, axes))
    listed = {axis_of(axis, x.rank) for axis in fixed_ints(axes, "the axes")}
    if may_skip and any(x.dims[axis] is None for axis in listed):
        raise UnsupportedError("allow_axis_skip on an axis of open size is not supported")
    return b.add(ops.Squeeze(), x, sorted(axis for axis in listed if x.dims[axis] in (1, None)))  # the others stay


@lowers("Unsqueeze")
def unsqueeze(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    return b.add(ops.Unsqueeze(), x, vector(b, axes))


@lowers("Transpose")
def transpose(b: GraphBuilder, attrs: Attributes, x: Value, order: Value) -> Value:
    return transposed(b, x, tuple(fixed_ints(order, "the order") or reversed(range(x.rank))))


@lowers("Concat")
def concat(b: GraphBuilder, attrs: Attributes, *parts: Value) -> Value:
    return b.add(ops.Concat(attrs.integer("axis")), *parts)


@lowers("Split")
def split(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> tuple[Value, ...]:
    require(attrs.integer("num_splits") == len(attrs.node.outputs), "num_splits is not the number of outputs")
    return b.add_many(ops.Split(number(axis, "the axis"), len(attrs.node.outputs)), x)


@lowers("VariadicSplit")
def variadic_split(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value, sizes: Value) -> tuple[Value, ...]:
    return split_by_sizes(b, x, number(axis, "the axis"), vector(b, sizes), len(attrs.node.outputs))


@lowers("Slice")
@takes(4, 5)
def slice_(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value) -> Value:
    starts, ends, steps, *axes = (vector(b, operand) for operand in operands)
    return b.add(ops.Slice(), x, starts, ends, axes[0] if axes else range(starts.sizes[0]), steps)


@lowers("StridedSlice")
def strided(
    b: GraphBuilder, attrs: Attributes, x: Value, begin: Value, end: Value, steps: Value | None = None
) -> Value:
    """A 1 in `begin_mask` or `end_mask` means that the bound is absent, as in TensorFlow."""
    names = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
    masks = Masks(*(sum(flag << entry for entry, flag in enumerate(attrs.ints(name, ()))) for name in names))
    return strided_slice(b, x, begin, end, steps or b.constant([1] * begin.sizes[0], INT64), masks)


@lowers("Reverse")
def reverse_(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    listed = fixed_ints(axes, "the axes")
    if word(attrs, "mode", "index", "mask") == "mask":
        listed = [axis for axis, flag in enumerate(listed) if flag]
    return reverse(b, x, listed)


@lowers("ReverseSequence")
def reverse_sequence(b: GraphBuilder, attrs: Attributes, x: Value, lengths: Value) -> Value:
    return reverse_starts(b, x, lengths, attrs.get("seq_axis", 1), attrs.get("batch_axis", 0))


@lowers("Eye")
def eye(
    b: GraphBuilder, attrs: Attributes, rows: Value, columns: Value, diagonal: Value, batch: Value | None = None
) -> Value:
    height, width, shift = (b.add(ops.Reshape(), cast(b, x, INT64), []) for x in (rows, columns, diagonal))
    ones_at = b.add(ops.Unsqueeze(), b.add(ops.Add(), b.add(ops.Range(), 0, height, 1), shift), [1])
    is_one = b.add(ops.Equal(), ones_at, b.add(ops.Range(), 0, width, 1))
    y = cast(b, is_one, choose(attrs, "output_type", DTYPES, "f32"))
    return y if batch is None else b.add(ops.Expand(), y, b.add(ops.Concat(0), vector(b, batch), [1, 1]))


@lowers("Roll")
def roll(b: GraphBuilder, attrs: Attributes, x: Value, shifts: Value, axes: Value) -> Value:
    listed = fixed_ints(axes, "the axes")
    shifts = b.add(ops.Expand(), vector(b, shifts), [len(listed)])
    for index, axis in enumerate(listed):
        size = b.add(ops.Gather(), b.add(ops.Shape(), x), [axis])
        cut = b.add(ops.Mod(), b.add(ops.Neg(), b.add(ops.Gather(), shifts, [index])), size)
        tail = b.add(ops.Slice(), x, cut, size, [axis], [1])
        head = b.add(ops.Slice(), x, [0], cut, [axis], [1])
        x = b.add(ops.Concat(axis), tail, head)
    return x


@lowers("Pad")
def pad(b: GraphBuilder, attrs: Attributes, x: Value, before: Value, after: Value, fill: Value | None = None) -> Value:
    pads = b.add(ops.Concat(0), vector(b, before), vector(b, after))
    return b.add(choose(attrs, "pad_mode", _PAD_MODES), x, pads, cast(b, fill or b.constant(0), x.dtype))


@lowers("Broadcast")
def broadcast(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value, places: Value | None = None) -> Value:
    shape = vector(b, shape)
    if word(attrs, "mode", "numpy", "bidirectional", "explicit") == "explicit":
        require(places, "explicit mode needs to be told where the input's axes go")
        taken = fixed_ints(places or shape, "the axes")
        x = b.add(ops.Unsqueeze(), x, [axis for axis in range(shape.sizes[0]) if axis not in taken])
    return b.add(ops.Expand(), x, shape)


@lowers("Tile")
def tile(b: GraphBuilder, attrs: Attributes, x: Value, repeats: Value) -> Value:
    """Whichever of the two has fewer axes gets leading ones."""
    repeats = vector(b, repeats)
    extra = repeats.sizes[0] - x.rank
    x = b.add(ops.Unsqueeze(), x, range(extra)) if extra > 0 else x
    return b.add(ops.Tile(), x, b.add(ops.Concat(0), [1] * -extra, repeats))


@lowers("Range")
@takes(3)
def range_(b: GraphBuilder, attrs: Attributes, *bounds: Value) -> Value:
    dtype = choose(attrs, "output_type", DTYPES) if "output_type" in attrs else bounds[0].dtype
    return b.add(ops.Range(), *(cast(b, bound, FLOAT32 if dtype in HALVES else dtype) for bound in bounds))


@lowers("OneHot")
def one_hot_(b: GraphBuilder, attrs: Attributes, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    if word(attrs, "negative_indices_mode", "ignore_negative", "normalize") == "normalize":
        wrapped = b.add(ops.Add(), indices, cast(b, depth, indices.dtype))
        indices = b.add(ops.Where(), b.add(ops.Less(), indices, 0), wrapped, indices)
    return one_hot(b, indices, depth, on, off, attrs.integer("axis"))


@lowers("Gather")
def gather(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, axis: Value) -> Value:
    along = number(axis, "the axis")
    batch = attrs.integer("batch_dims", 0)
    if batch == 0:
        return b.add(ops.Gather(along), x, indices)
    along = axis_of(along, x.rank)
    batch = batch + indices.rank if batch < 0 else batch
    require(0 <= batch <= along, f"batch_dims={batch} must lie between 0 and the axis, {along}")
    # With the axis moved to just after the batch's, each index is a tuple of one.
    between = along - batch
    picked = indices.rank - batch
    x = b.add(ops.Transpose((*range(batch), along, *range(batch, along), *range(along + 1, x.rank))), x)
    y = b.add(ops.GatherND(batch), x, b.add(ops.Unsqueeze(), cast(b, indices, INT64), [-1]))
    rest = batch + picked + between
    return b.add(
        ops.Transpose(
            (*range(batch), *range(batch + picked, rest), *range(batch, batch + picked), *range(rest, y.rank))
        ),
        y,
    )


@lowers("GatherElements")
def gather_elements(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.GatherElements(attrs.integer("axis")), x, indices)


@lowers("GatherND")
def gather_nd(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    batch = attrs.integer("batch_dims", 0)
    y = b.add(ops.GatherND(batch), x, cast(b, indices, INT64))
    if attrs.version >= 8 or batch < 2:
        return y
    rest = b.add(ops.Gather(), b.add(ops.Shape(), y), range(batch, y.rank))
    return b.add(ops.Reshape(), y, b.add(ops.Concat(0), [-1], rest))  # the older version merges the batch's axes


@lowers("ScatterNDUpdate")
def scatter_nd(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, updates: Value) -> Value:
    return b.add(ops.ScatterND(choose(attrs, "reduction", _REDUCTIONS, "none")), x, cast(b, indices, INT64), updates)


@lowers("ScatterElementsUpdate")
def scatter_elements(
    b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, updates: Value, axis: Value
) -> Value:
    reduction = choose(attrs, "reduction", _REDUCTIONS, "none")
    attrs.expect("use_init_val", True, reduction != "none")
    return b.add(ops.ScatterElements(reduction, number(axis, "the axis")), x, indices, updates)


@lowers("ScatterUpdate")
def scatter(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, updates: Value, axis: Value) -> Value:
    """The inverse of Gather."""
    along = axis_of(number(axis, "the axis"), x.rank)
    count = indices.rank
    to_front = ops.Transpose((along, *range(along), *range(along + 1, x.rank)))
    order = (*range(along, along + count), *range(along), *range(along + count, updates.rank))
    tuples = b.add(ops.Unsqueeze(), cast(b, indices, INT64), [-1])
    y = b.add(ops.ScatterND(), b.add(to_front, x), tuples, b.add(ops.Transpose(order), updates))
    return b.add(to_front.inverse, y)


@lowers("DepthToSpace", "SpaceToDepth")
def shuffle_blocks(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    if x.shape is not None and x.rank != 4:
        raise UnsupportedError("only two spatial axes are supported")
    kind = ops.DepthToSpace if attrs.node.op_type == "DepthToSpace" else ops.SpaceToDepth
    return b.add(
        kind(attrs.integer("block_size", 1), choose(attrs, "mode", {"blocks_first": False, "depth_first": True})), x
    )


@lowers("SpaceToBatch", "BatchToSpace")
def shuffle_batch(b: GraphBuilder, attrs: Attributes, x: Value, block: Value, before: Value, after: Value) -> Value:
    """All three operands have an entry for the batch too, which means nothing."""
    pairs = b.add(ops.Gather(), stack(b, [vector(b, before), vector(b, after)], 1), range(1, x.rank))
    move = space_to_batch if attrs.node.op_type == "SpaceToBatch" else batch_to_space
    return move(b, x, fixed_ints(block, "the block")[1:], pairs)


@lowers("ShuffleChannels")
def shuffle_channels(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    axis = axis_of(attrs.integer("axis", 1), x.rank)
    shape = b.add(ops.Shape(), x)
    after = b.add(ops.Gather(), shape, range(axis + 1, x.rank))
    groups = b.add(ops.Reshape(), x, b.add(ops.Concat(0), [*[0] * axis, attrs.integer("group", 1), -1], after))
    swap = ops.Transpose((*range(axis), axis + 1, axis, *range(axis + 2, x.rank + 1)))
    return b.add(ops.Reshape(), b.add(swap, groups), shape)
