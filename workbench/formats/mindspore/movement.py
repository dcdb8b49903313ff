"""MindSpore Lite's operators that move elements about, or make tensors from shapes."""

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes, is_list
from workbench.formats.decompositions.one_hot import one_hot
from workbench.formats.decompositions.operands import number, transpose_by, wide
from workbench.formats.decompositions.pieces import pad_by_pairs, reverse, slice_by_size, split_by_sizes
from workbench.formats.decompositions.space_to_batch import batch_to_space, space_to_batch
from workbench.formats.decompositions.stacking import stack, unstack
from workbench.formats.decompositions.strided_slice import Masks, strided_slice
from workbench.formats.lowering import fixed
from workbench.formats.mindspore.dialect import DIALECT
from workbench.formats.mindspore.schema import DTYPES
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of, integers

_PADS = {"CONSTANT": ops.Pad(), "REFLECT": ops.Pad("reflect"), "SYMMETRIC": ops.Pad("symmetric")}

DIALECT.lowerings.update(
    Concat=lambda b, attrs, *parts: b.add(ops.Concat(attrs["axis"]), *parts),
    ExpandDims=lambda b, attrs, x, axis: b.add(ops.Unsqueeze(), x, [number(axis, "the axis")]),
    Fill=lambda b, attrs, value, shape: b.add(ops.Expand(), b.add(ops.Reshape(), value, []), wide(b, shape)),
    Gather=lambda b, attrs, x, indices, axis: b.add(ops.Gather(number(axis, "the axis")), x, wide(b, indices)),
    GatherD=lambda b, attrs, x, axis, indices: b.add(ops.GatherElements(number(axis, "the axis")), x, wide(b, indices)),
    GatherNd=lambda b, attrs, x, indices: b.add(ops.GatherND(), x, wide(b, indices)),
    OneHot=lambda b, attrs, indices, depth, on, off: one_hot(b, indices, depth, on, off, attrs["axis"]),
    Reshape=lambda b, attrs, x, shape: b.add(ops.Reshape(), x, wide(b, shape)),
    ReverseV2=lambda b, attrs, x: reverse(b, x, attrs.ints("axis")),
    Shape=lambda b, attrs, x: b.add(ops.Cast(np.dtype(np.int32)), b.add(ops.Shape(), x)),
    Squeeze=lambda b, attrs, x: b.add(ops.Squeeze(), x, *([attrs.ints("axis")] if "axis" in attrs else [])),
    Stack=lambda b, attrs, *parts: stack(b, parts, attrs["axis"]),
    Transpose=lambda b, attrs, x, perm: transpose_by(b, x, perm),
    Unsqueeze=lambda b, attrs, x: b.add(ops.Unsqueeze(), x, attrs.ints("axis")),
    Unstack=lambda b, attrs, x: unstack(b, x, attrs["axis"], len(attrs.declared)),
    ZerosLike=lambda b, attrs, x: b.add(ops.Expand(), b.constant(0, x.dtype), b.add(ops.Shape(), x)),
)


def _given(b: GraphBuilder, attrs: Attributes, name: str, value: Value | None) -> Value:
    """Integers that may be an input or an attribute. The input wins."""
    attrs.ignore(name)
    if value:
        return wide(b, value)
    given = attrs[name]
    if is_list(given):
        require(len({np.shape(row) for row in given}) <= 1, f"the rows of {name} differ in length")
    return b.constant(given, np.int64)


@DIALECT.lowers("Flatten")
def flatten(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    if attrs["axis"] == 1:
        return b.add(ops.Reshape(), x, [0, -1])
    rows = b.add(ops.ReduceProd(), b.add(ops.Slice(), b.add(ops.Shape(), x), [0], [attrs["axis"]], [0], [1]))
    return b.add(ops.Reshape(), x, b.add(ops.Concat(0), rows, [-1]))


@DIALECT.lowers("Split")
def split(b: GraphBuilder, attrs: Attributes, x: Value) -> tuple[Value, ...]:
    count = len(attrs.declared)
    attrs.expect("output_num", count)
    if not any(attrs.ints("size_splits", ())):
        return b.add_many(ops.Split(attrs["axis"], count), x)
    return split_by_sizes(b, x, attrs["axis"], b.constant(attrs["size_splits"]), count)


@DIALECT.lowers("SliceFusion")
def slice_(b: GraphBuilder, attrs: Attributes, x: Value, begin: Value, size: Value) -> Value:
    return slice_by_size(b, x, begin, size, attrs.ints("axes", range(begin.type.size)))


@DIALECT.lowers("StridedSlice")
@takes(4, 5)
def strided(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value) -> Value:
    """It has TensorFlow's begin, end and strides, or ONNX's starts, ends, axes and steps."""
    if len(operands) == 3:
        return strided_slice(b, x, *operands, Masks.read(attrs))
    attrs.ignore(*attrs.node.attributes)
    return b.add(ops.Slice(), x, *(wide(b, operand) for operand in operands))


@DIALECT.lowers("PadFusion")
def pad(b: GraphBuilder, attrs: Attributes, x: Value, pairs: Value | None = None, fill: Value | None = None) -> Value:
    value = attrs["constant_value"]
    return pad_by_pairs(b, attrs.choose("padding_mode", _PADS), x, _given(b, attrs, "paddings", pairs), fill or value)


@DIALECT.lowers("SpaceToBatch", "SpaceToBatchND", "BatchToSpace", "BatchToSpaceND")
def batch_blocks(
    b: GraphBuilder, attrs: Attributes, x: Value, block: Value | None = None, pairs: Value | None = None
) -> Value:
    op_type = attrs.node.op_type
    block = _given(b, attrs, "block_shape" if op_type.endswith("ND") else "block_size", block)
    decompose, name = (space_to_batch, "paddings") if op_type.startswith("Space") else (batch_to_space, "crops")
    return decompose(b, x, integers(fixed(block, "the block's shape")), _given(b, attrs, name, pairs))


@DIALECT.lowers("TileFusion")
def tile(b: GraphBuilder, attrs: Attributes, x: Value, repeats: Value) -> Value:
    """`dims` says which axes the repeats are for, if not all."""
    if "dims" not in attrs:
        return b.add(ops.Tile(), x, wide(b, repeats))
    axes = [axis_of(axis, x.rank) for axis in attrs.ints("dims")]
    return b.add(ops.Tile(), x, b.add(ops.ScatterElements(), [1] * x.rank, axes, wide(b, repeats)))


@DIALECT.lowers("BroadcastTo")
def broadcast_to(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value | None = None) -> Value:
    """A size of -1 keeps that of `x`."""
    return b.add(ops.Expand(), x, b.add(ops.Abs(), _given(b, attrs, "shape", shape)))


@DIALECT.lowers("ConstantOfShape")
def constant_of_shape(b: GraphBuilder, attrs: Attributes, shape: Value) -> Value:
    value = np.array(attrs.numbers("value", [0]))
    require(value.size == 1, "its value must be one number")
    return b.add(ops.Expand(), b.constant(value.reshape(()).astype(attrs.choose("data_type", DTYPES))), wide(b, shape))


@DIALECT.lowers("Range")
@takes(0, 1, 2, 3)
def range_(b: GraphBuilder, attrs: Attributes, *bounds: Value) -> Value:
    attrs.ignore("d_type")  # it is that of the inputs, or else int32
    numbers = [attrs[name] for name in ("start", "limit", "delta")]
    require(all(-(2**31) <= each < 2**31 for each in numbers), f"the bounds {numbers} do not fit in int32")
    given = [b.constant(each, np.int32) for each in numbers]
    return b.add(ops.Range(), *(b.add(ops.Reshape(), x, []) for x in (bounds if len(bounds) == 3 else given)))
