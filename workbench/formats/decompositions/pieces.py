"""Cutting, padding and mirroring a tensor, with operands as TensorFlow and its relatives store them."""

from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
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
