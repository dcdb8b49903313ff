"""Reductions, softmax, and the search for extremes."""

import math
from collections.abc import Callable

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.operands import listed, sizes
from workbench.formats.onnx.lowerings.shapes import as_matrix
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of
from workbench.tensors.types import is_float

_PLAIN = {op.__name__: op for op in (ops.ReduceSum, ops.ReduceMean, ops.ReduceProd, ops.ReduceMax, ops.ReduceMin)}


def _axes(b: GraphBuilder, attrs: Attributes, axes: Value | None) -> list[Value]:
    """Our operand for the axes. To ONNX an empty list means all of them, unless `noop_with_empty_axes`."""
    axes = listed(b, attrs, "axes", axes)
    none_means_none = attrs.get("noop_with_empty_axes", 0)
    if axes is not None and (none_means_none or axes.type.size):
        return [axes]
    return [b.constant([], "int64")] if none_means_none else []


@lowers(*_PLAIN)
def reduce(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    return b.add(_PLAIN[attrs.node.op_type](bool(attrs.get("keepdims", 1))), x, *_axes(b, attrs, axes))


@lowers("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")
def reduce_terms(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    kind = attrs.node.op_type.removeprefix("Reduce")
    terms = x if kind == "LogSum" else b.add(ops.Abs(), x) if kind == "L1" else b.add(ops.Mul(), x, x)
    total = b.add(ops.ReduceSum(bool(attrs.get("keepdims", 1))), terms, *_axes(b, attrs, axes))
    return b.add(ops.Sqrt(), total) if kind == "L2" else b.add(ops.Log(), total) if kind == "LogSum" else total


@lowers("ReduceLogSumExp")
def log_sum_exp(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    if not is_float(x.dtype):
        raise UnsupportedError(f"an input of {x.dtype} is not supported")
    where = _axes(b, attrs, axes)
    keepdims = bool(attrs.get("keepdims", 1))
    # Taking out the largest keeps exp from overflowing, but an infinite one would leave NaN.
    top = b.add(ops.ReduceMax(), x, *where)
    top = b.add(ops.Where(), b.add(ops.Less(), b.add(ops.Abs(), top), math.inf), top, 0)
    total = b.add(ops.ReduceSum(), b.add(ops.Exp(), b.add(ops.Sub(), x, top)), *where)
    y = b.add(ops.Add(), b.add(ops.Log(), total), top)
    return y if keepdims else b.add(ops.Squeeze(), y, *where)


@lowers("ArgMax", "ArgMin")
def arg_extreme(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    find = ops.ArgMax if attrs.node.op_type == "ArgMax" else ops.ArgMin
    return b.add(find(attrs.get("axis", 0), bool(attrs.get("keepdims", 1)), bool(attrs.get("select_last_index", 0))), x)


@lowers("TopK")
def top_k(b: GraphBuilder, attrs: Attributes, x: Value, k: Value | None = None) -> tuple[Value, ...]:
    attrs.ignore("sorted")  # without it any order will do
    return b.add_many(ops.TopK(attrs.get("axis", -1), bool(attrs.get("largest", 1))), x, k or [attrs["k"]])


@lowers("CumSum")
def cum_sum(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    return b.add(ops.CumSum(bool(attrs.get("exclusive", 0)), bool(attrs.get("reverse", 0))), x, axis)


def along_axis(b: GraphBuilder, x: Value, axis: int | None, opset: int, apply: Callable[[Value, int], Value]) -> Value:
    """Before opset 13, softmax and its kin work on `axis` and all later axes together."""
    if axis is None:
        axis = -1 if opset >= 13 else 1
    if opset >= 13 or axis == -1 or (x.shape is not None and set(x.shape[axis_of(axis, x.rank) + 1 :]) <= {1}):
        return apply(x, axis)
    return b.add(ops.Reshape(allow_zero=True), apply(as_matrix(b, x, axis), 1), sizes(b, x))


@lowers("Softmax", "LogSoftmax")
def softmax(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    op = ops.Softmax if attrs.node.op_type == "Softmax" else ops.LogSoftmax
    return along_axis(b, x, attrs.get("axis"), attrs.version, lambda x, axis: b.add(op(axis), x))
