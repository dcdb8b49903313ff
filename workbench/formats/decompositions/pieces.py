"""Cutting, padding and mirroring a tensor, with operands as TensorFlow and its relatives store them."""

from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.decompositions.operands import along
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of
from workbench.tensors.types import INT64

_FIRST = np.iinfo(INT64).min
_LAST = np.iinfo(INT64).max


def slice_by_size(b: GraphBuilder, x: Value, begin: Value, size: Value, axes: Sequence[int]) -> Value:
    """`size` elements from `begin` on each of `axes`. A size of -1 takes the rest."""
    begin, size = (b.add(ops.Cast(INT64), operand) for operand in (begin, size))
    end = b.add(ops.Where(), b.add(ops.Less(), size, 0), np.array(_LAST), b.add(ops.Add(), begin, size))
    return b.add(ops.Slice(), x, begin, end, list(axes), [1] * len(axes))


def split_by_sizes(b: GraphBuilder, x: Value, axis: int, sizes: Value, count: int) -> tuple[Value, ...]:
    """`count` parts, of which one may have the size -1 and take the rest."""
    sizes = b.add(ops.Cast(INT64), sizes)
    if sizes.data is None or (sizes.data < 0).any():
        whole = b.add(ops.Gather(), b.add(ops.Shape(), x), [axis])
        rest = b.add(ops.Sub(), whole, b.add(ops.ReduceSum(), b.add(ops.Max(), sizes, 0)))
        sizes = b.add(ops.Where(), b.add(ops.Less(), sizes, 0), rest, sizes)
    return b.add_many(ops.Split(axis, count), x, sizes)


def pad_by_pairs(b: GraphBuilder, op: ops.Pad, x: Value, pairs: Value, fill: Value | float = 0) -> Value:
    """`pairs` holds the amounts before and after the first axis, then those of the second, and so on."""
    pairs = b.add(ops.Reshape(), b.add(ops.Cast(INT64), pairs), [-1, 2])
    pads = b.add(ops.Reshape(), b.add(ops.Transpose((1, 0)), pairs), [-1])
    if isinstance(fill, Value):
        return b.add(op, x, pads, b.add(ops.Reshape(), fill, []))
    if x.dtype.kind in "iu":
        require(ops.lowest(x.dtype) <= fill <= ops.highest(x.dtype), f"{x.dtype} cannot be padded with {fill}")
    return b.add(op, x, pads, b.constant(fill, x.dtype))


def reverse(b: GraphBuilder, x: Value, axes: Sequence[int]) -> Value:
    """NumPy's `flip`."""
    return b.add(ops.Slice(), x, [-1] * len(axes), [_FIRST] * len(axes), list(axes), [-1] * len(axes))


def reverse_starts(b: GraphBuilder, x: Value, lengths: Value, time_axis: int, batch_axis: int) -> Value:
    """Mirror the first steps of each sequence, as many as its length. The padding after them stays where it is."""
    time_axis = axis_of(time_axis, x.rank)
    steps = along(b, b.add(ops.Range(), 0, _size(b, x, time_axis), 1), time_axis, x.rank)
    last = b.add(ops.Sub(), along(b, b.add(ops.Cast(INT64), lengths), batch_axis, x.rank), 1)
    sources = b.add(ops.Where(), b.add(ops.Greater(), steps, last), steps, b.add(ops.Sub(), last, steps))
    return b.add(ops.GatherElements(time_axis), x, b.add(ops.Expand(), sources, b.add(ops.Shape(), x)))


def update_slice(b: GraphBuilder, x: Value, part: Value, starts: Value, axis: int = 0) -> Value:
    """A copy of `x` with `part` written at `starts`, which are moved back until it fits. They agree before `axis`."""
    require(part.rank == x.rank, f"{part.type} cannot be written into {x.type}")
    if axis == x.rank:
        return part
    if x.dims[axis] is not None and x.dims[axis] == part.dims[axis]:
        return update_slice(b, x, part, starts, axis + 1)
    length = _size(b, part, axis)
    room = b.add(ops.Sub(), _size(b, x, axis), length)
    require(room.data is None or room.data >= 0, f"{part.type} is larger than {x.type}")
    start = b.add(ops.Gather(), b.add(ops.Cast(INT64), starts), np.array(axis))
    start = b.add(ops.Max(), b.add(ops.Min(), start, room), 0)
    places = b.add(ops.Add(), start, b.add(ops.Range(), 0, length, 1))
    slab = update_slice(b, b.add(ops.Gather(axis), x, places), part, starts, axis + 1)
    if axis == 0:
        return b.add(ops.ScatterND(), x, b.add(ops.Unsqueeze(), places, [1]), slab)
    indices = b.add(ops.Expand(), along(b, places, axis, x.rank), b.add(ops.Shape(), slab))
    return b.add(ops.ScatterElements(axis=axis), x, indices, slab)


def _size(b: GraphBuilder, x: Value, axis: int) -> Value:
    size = x.dims[axis]
    return b.add(ops.Gather(), b.add(ops.Shape(), x), np.array(axis)) if size is None else b.constant(size, INT64)
