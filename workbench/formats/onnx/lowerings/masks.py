"""Operators that compare positions with indices: one-hot vectors, triangles and diagonals."""

import numpy as np

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.one_hot import one_hot
from workbench.formats.decompositions.operands import along
from workbench.formats.onnx.decode import dtype_of
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.operands import cast, positions, scalar
from workbench.formats.onnx.lowerings.reductions import along_axis
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64


@lowers("OneHot")
def one_hot_(b: GraphBuilder, attrs: Attributes, indices: Value, depth: Value, values: Value) -> Value:
    indices = cast(b, indices, INT64)
    depth = scalar(b, cast(b, depth, INT64))
    from_front = b.add(ops.Where(), b.add(ops.Less(), indices, 0), b.add(ops.Add(), indices, depth), indices)
    off, on = (b.add(ops.Gather(), values, np.array(index)) for index in (0, 1))
    return one_hot(b, from_front, depth, on, off, attrs.get("axis", -1))


@lowers("Hardmax")
def hardmax(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    def mark_first_largest(x: Value, axis: int) -> Value:
        places = along(b, positions(b, x, axis), axis, x.rank)
        return cast(b, b.add(ops.Equal(), b.add(ops.ArgMax(axis), x), places), x.dtype)

    return along_axis(b, x, attrs.get("axis"), attrs.version, mark_first_largest)


def _diagonals(b: GraphBuilder, x: Value) -> Value:
    """For each place in the last two axes, how far it lies above the main diagonal."""
    return b.add(ops.Sub(), positions(b, x, -1), along(b, positions(b, x, -2), 0, 2))


@lowers("Trilu")
def triangle(b: GraphBuilder, attrs: Attributes, x: Value, k: Value | None = None) -> Value:
    keeps = ops.GreaterOrEqual() if attrs.get("upper", 1) else ops.LessOrEqual()
    return b.add(ops.Where(), b.add(keeps, _diagonals(b, x), scalar(b, k) if k else 0), x, np.zeros((), x.dtype))


@lowers("EyeLike")
def eye_like(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    dtype = dtype_of(attrs["dtype"]) if "dtype" in attrs else x.dtype
    return cast(b, b.add(ops.Equal(), _diagonals(b, x), attrs.get("k", 0)), dtype)
