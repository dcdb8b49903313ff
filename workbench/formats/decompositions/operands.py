"""Shapes, axes and orders of axes that a format gives as tensors, often of int32."""

import math

from workbench import ops
from workbench.errors import require
from workbench.formats.lowering import fixed, fixed_number
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of, integers
from workbench.tensors.types import INT64


def wide(b: GraphBuilder, x: Value) -> Value:
    """As int64, which our shapes, axes and indices are."""
    return b.add(ops.Cast(INT64), x)


def number(x: Value, what: str) -> int:
    """The one integer in a constant input."""
    value = fixed_number(x, what)
    require(math.isfinite(value), f"{what} cannot be {value}")
    return int(value)


def transpose_by(b: GraphBuilder, x: Value, perm: Value) -> Value:
    axes = integers(fixed(perm, "the order of axes"))
    return b.add(ops.Transpose(tuple(axis_of(axis, len(axes)) for axis in axes)), x)


def swap_last_axes(b: GraphBuilder, x: Value) -> Value:
    """Each matrix of a stack, transposed. A vector stays as it is."""
    return x if x.rank < 2 else b.add(ops.Transpose((*range(x.rank - 2), x.rank - 1, x.rank - 2)), x)


def along(b: GraphBuilder, x: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return b.add(ops.Reshape(), x, [-1] + [1] * (rank - 1 - axis_of(axis, rank)))
