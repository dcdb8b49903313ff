"""Indices as rows that mark one place each."""

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import MAX_RANK, at_most
from workbench.ops.axes import axis_of
from workbench.tensors.types import INT64


def one_hot(b: GraphBuilder, indices: Value, depth: Value, on: Value, off: Value, axis: int) -> Value:
    """A new `axis` of `depth` places: `on` at the index and `off` elsewhere. A negative index marks no place."""
    later = at_most(MAX_RANK, -1 - axis, "axes") if axis < 0 else indices.rank - axis_of(axis, indices.rank + 1)
    places = b.add(ops.Range(), 0, b.add(ops.Reshape(), b.add(ops.Cast(INT64), depth), []), 1)
    places = b.add(ops.Reshape(), places, [-1, *[1] * later])
    marked = b.add(ops.Equal(), b.add(ops.Unsqueeze(), b.add(ops.Cast(INT64), indices), [axis]), places)
    return b.add(ops.Where(), marked, on, off)
