"""Operators that read or write part of a tensor."""

import numpy as np

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.one_hot import one_hot
from workbench.formats.decompositions.operands import number
from workbench.formats.paddle.dialect import cast, dtype_in, lowers, spelt
from workbench.formats.paddle.shapes import listed_values
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32

_BOUNDS = "#StartsTensor|StartsTensorList|starts #EndsTensor|EndsTensorList|ends"


@lowers("slice strided_slice", f"Input {_BOUNDS} #StridesTensor|StridesTensorList|strides")
def slice_(b: GraphBuilder, attrs: Attributes, x: Value, starts: Value, ends: Value, steps: Value | None) -> Value:
    axes = attrs.ints("axes")
    dropped = attrs.ints(spelt(attrs, "decrease_axis", "decrease_axes"), ())
    if dropped:  # x[-1] is stored as x[-1:0]
        last = b.add(ops.And(), np.isin(axes, dropped), b.add(ops.Equal(), starts, -1))
        ends = b.add(ops.Where(), last, np.array(np.iinfo(np.int64).max), ends)
    if steps is not None and not attrs.version:  # in Paddle 2, going backwards to -1 includes the first element
        through = b.add(ops.And(), b.add(ops.Less(), steps, 0), b.add(ops.Equal(), ends, -1))
        ends = b.add(ops.Where(), through, np.array(np.iinfo(np.int64).min), ends)
    y = b.add(ops.Slice(), x, starts, ends, axes, steps or [1] * len(axes))
    return b.add(ops.Squeeze(), y, dropped) if dropped else y


@lowers(
    "set_value_with_tensor set_value_with_tensor_", f"Input ValueTensor {_BOUNDS} #StepsTensorList|steps", "set_value"
)
def set_value(
    b: GraphBuilder, attrs: Attributes, x: Value, values: Value | None, starts: Value, ends: Value, steps: Value | None
) -> Value:
    """`x[...] = values`. Slicing a tensor of each element's place tells where they go."""
    attrs.expect("none_axes", [])
    attrs.ignore(*(name for name in attrs.node.attributes if name.endswith("values") or name in ("shape", "dtype")))
    shape = b.add(ops.Shape(), x)
    places = b.add(ops.Range(), 0, b.add(ops.ReduceProd(keepdims=False), shape), 1)
    places = slice_(b, attrs, b.add(ops.Reshape(), places, shape), starts, ends, steps)
    values = b.add(ops.Expand(), values or listed_values(b, attrs, x.dtype), b.add(ops.Shape(), places))
    flat = (b.add(ops.Reshape(), item, [-1]) for item in (x, places, cast(b, values, x.dtype)))
    return b.add(ops.Reshape(), b.add(ops.ScatterElements(), *flat), shape)


@lowers("set_value set_value_", "x #starts #ends #steps", old="")
def set_constant(
    b: GraphBuilder, attrs: Attributes, x: Value, starts: Value, ends: Value, steps: Value | None
) -> Value:
    return set_value(b, attrs, x, None, starts, ends, steps)


@lowers("gather", "X Index Axis|axis")
def gather(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, axis: Value | None) -> Value:
    attrs.ignore("overwrite")  # of the gradient
    indices = b.add(ops.Squeeze(), indices, [1]) if indices.rank == 2 else indices
    return b.add(ops.Gather(0 if axis is None else number(axis, "the axis")), x, indices)


@lowers("index_select", "X Index")
def index_select(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.Gather(attrs.integer(spelt(attrs, "axis", "dim"))), x, indices)


@lowers("gather_nd", "X Index")
def gather_nd(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.GatherND(), x, indices)


@lowers("take_along_axis", "Input Index -> Result")
def take_along_axis(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.GatherElements(attrs.integer(spelt(attrs, "axis", "Axis"))), x, indices)


@lowers("scatter_nd_add", "X Index Updates")
def scatter_nd_add(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    return b.add(ops.ScatterND("add"), *inputs)


@lowers("embedding", "Ids W", old="lookup_table_v2")
def embedding(b: GraphBuilder, attrs: Attributes, indices: Value, table: Value) -> Value:
    attrs.ignore("sparse", "is_sparse", "is_distributed", "remote_prefetch")  # of training
    attrs.ignore("epmap", "height_sections", "slot", "table_names", "trainer_id")  # of its parameter servers
    rows = b.add(ops.Gather(), table, indices)
    padding = attrs.integer("padding_idx", -1)
    if padding == -1:
        return rows
    return b.add(ops.Where(), b.add(ops.Unsqueeze(), b.add(ops.Equal(), indices, padding), [-1]), 0, rows)


@lowers("one_hot", "X depth_tensor|depth", old="one_hot_v2")
def one_hot_(b: GraphBuilder, attrs: Attributes, indices: Value, depth: Value) -> Value:
    attrs.ignore("allow_out_of_range")  # without it, Paddle stops where we mark no place
    dtype = dtype_in(attrs, "dtype", FLOAT32)
    return one_hot(b, indices, depth, b.constant(1, dtype), b.constant(0, dtype), -1)


@lowers("nonzero", "Condition", old="where_index")
def nonzero(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Transpose((1, 0)), b.add(ops.NonZero(), x))


@lowers("masked_select", "X Mask -> Y")
def masked_select(b: GraphBuilder, attrs: Attributes, x: Value, mask: Value) -> Value:
    mask = b.add(ops.Expand(), mask, b.add(ops.Shape(), x))
    return b.add(ops.GatherND(), b.add(ops.Expand(), x, b.add(ops.Shape(), mask)), nonzero(b, attrs, mask))
