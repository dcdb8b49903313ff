"""Shapes and lists of axes, which ONNX gives as attributes in one opset and as inputs in the next."""

import numpy as np

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64, DType

END = np.iinfo(INT64).max  # a slice's bound beyond any axis


def listed(b: GraphBuilder, attrs: Attributes, name: str, given: Value | None) -> Value | None:
    """A list of integers, from the attribute of this name or else the input."""
    return b.constant(attrs.ints(name), INT64) if given is None and name in attrs else given


def cast(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else b.add(ops.Cast(dtype), x)


def scalar(b: GraphBuilder, x: Value) -> Value:
    """A tensor of one element, with no axes."""
    return x if x.shape == () else b.add(ops.Reshape(), x, [])


def sizes(b: GraphBuilder, x: Value, start: int = 0, end: int = END) -> Value:
    """`x.shape[start:end]`, which is a constant if those sizes are known, whatever the others are."""
    if x.shape is not None and None not in x.shape[start:end]:
        b.folded.update(b.origin)
        return b.constant(np.array(x.shape[start:end], INT64))
    shape = b.add(ops.Shape(), x)
    return shape if (start, end) == (0, END) else b.add(ops.Slice(), shape, [start], [end], [0], [1])


def count(b: GraphBuilder, x: Value, start: int = 0, end: int = END) -> Value:
    """The product of `x.shape[start:end]`, as int64[1]."""
    return b.add(ops.ReduceProd(), sizes(b, x, start, end))


def positions(b: GraphBuilder, x: Value, axis: int) -> Value:
    """0, 1, 2... for each index along one axis of `x`."""
    return b.add(ops.Range(), 0, scalar(b, sizes(b, x, axis, axis + 1 or END)), 1)


def axes_from(b: GraphBuilder, x: Value, axis: int) -> Value:
    """`axis` and all later axes of `x`, whose rank need not be known."""
    end = b.constant(0, INT64) if axis < 0 else scalar(b, sizes(b, sizes(b, x)))
    return b.add(ops.Range(), axis, end, 1)
