"""Operators that combine two tensors, or the elements of one."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from workbench import ops
from workbench.formats import dialect_named
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.floor_division import floor_divide
from workbench.formats.decompositions.operands import number, swap_last_axes
from workbench.formats.paddle.dialect import cast, dtype_in, lowers, scalar, spelt
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.ops.axes import length_of
from workbench.tensors.types import BOOL, INT64


def _aligned(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> list[Value]:
    """A `.pdmodel` may name the axis of the larger operand at which the smaller one starts."""
    axis = attrs.integer("axis", -1)
    if axis == -1:
        return [x, y]
    lacking = [max(x.rank, y.rank) - axis - each.rank for each in (x, y)]
    pairs = zip((x, y), lacking, strict=True)
    return [b.add(ops.Unsqueeze(), each, range(-count, 0)) if count > 0 else each for each, count in pairs]


def _binary(op: Op, b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return b.add(op, *_aligned(b, attrs, x, y))


for _new, _old, _op in [
    ("add", "elementwise_add", ops.Add()),
    ("subtract", "elementwise_sub", ops.Sub()),
    ("multiply", "elementwise_mul", ops.Mul()),
    ("divide", "elementwise_div", ops.Div()),
    ("maximum", "elementwise_max", ops.Max()),
    ("minimum", "elementwise_min", ops.Min()),
    ("remainder", "elementwise_mod", ops.Mod()),
    ("elementwise_pow", None, ops.Pow()),
    ("equal", None, ops.Equal()),
    ("less_than", None, ops.Less()),
    ("less_equal", None, ops.LessOrEqual()),
    ("greater_than", None, ops.Greater()),
    ("greater_equal", None, ops.GreaterOrEqual()),
    ("bitwise_and", None, ops.And()),
    ("bitwise_or", None, ops.Or()),
    ("bitwise_xor", None, ops.Xor()),
    ("bmm", None, ops.MatMul()),
]:
    lowers(_new, "X Y", _old)(partial(_binary, _op))


@lowers("logical_and logical_or logical_xor", "X Y")
def logical(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    op = {"logical_and": ops.And(), "logical_or": ops.Or(), "logical_xor": ops.Xor()}[attrs.node.op_type]
    return b.add(op, cast(b, x, BOOL), cast(b, y, BOOL))


@lowers("not_equal", "X Y")
def not_equal(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return b.add(ops.Not(), _binary(ops.Equal(), b, attrs, x, y))


@lowers("floor_divide", "X Y", old="elementwise_floordiv")
def floor_divide_(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return floor_divide(b, *_aligned(b, attrs, x, y))


@lowers("where", "Condition X Y")
def where(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value:
    return b.add(ops.Where(), *inputs)


@lowers("add_n", "*X", old="sum")
def add_n(b: GraphBuilder, attrs: Attributes, terms: list[Value]) -> Value:
    total = terms[0]
    for term in terms[1:]:
        total = b.add(ops.Add(), total, term)
    return total


@lowers("pow", "X FactorTensor|factor|y")
def power(b: GraphBuilder, attrs: Attributes, x: Value, exponent: Value) -> Value:
    return b.add(ops.Pow(), x, scalar(b, exponent, x.dtype))


@lowers("scale", "X ScaleTensor|scale")
def scale(b: GraphBuilder, attrs: Attributes, x: Value, factor: Value) -> Value:
    factor = scalar(b, factor, x.dtype)
    bias = attrs.number("bias", 0.0)
    if attrs.get("bias_after_scale", True):
        return b.add(ops.Add(), b.add(ops.Mul(), x, factor), bias)
    return b.add(ops.Mul(), b.add(ops.Add(), x, bias), factor)


@lowers("cast")
def cast_(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.ignore("in_dtype")
    return b.add(ops.Cast(dtype_in(attrs, spelt(attrs, "dtype", "out_dtype"), x.dtype)), x)


@lowers("matmul", "X Y", old="matmul matmul_v2")
def matmul(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    attrs.expect("head_number", 1)
    x = swap_last_axes(b, x) if attrs.get(spelt(attrs, "transpose_x", "trans_x", "transpose_X")) else x
    y = swap_last_axes(b, y) if attrs.get(spelt(attrs, "transpose_y", "trans_y", "transpose_Y")) else y
    product = b.add(ops.MatMul(), x, y)
    alpha = attrs.number("alpha", 1)
    return product if alpha == 1 else b.add(ops.Mul(), product, alpha)


@lowers("matmul_with_flatten", "X Y", old="mul")
def fully_connected(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value) -> Value:
    attrs.expect("y_num_col_dims", 1)
    attrs.ignore("scale_x", "scale_y", "scale_out")  # of oneDNN's int8 kernel
    return b.add(ops.MatMul(), b.add(ops.Reshape(), x, [0] * attrs.integer("x_num_col_dims", 1) + [-1]), weights)


@lowers("einsum", "*Operands")
def einsum(b: GraphBuilder, attrs: Attributes, operands: list[Value]) -> Value | Sequence[Value | None]:
    return dialect_named("onnx").lowerings["Einsum"](b, attrs, *operands)


def _reduce(kind: type[ops.Reduce], b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None) -> Value:
    attrs.ignore("in_dtype")
    counts = kind is ops.ReduceSum and x.dtype in (BOOL, np.int32)
    x = cast(b, x, dtype_in(attrs, spelt(attrs, "dtype", "out_dtype"), INT64 if counts else x.dtype))
    op = kind(keepdims=attrs.get(spelt(attrs, "keepdim", "keep_dim"), False))
    everything = attrs.get("reduce_all", False)
    return b.add(op, x) if everything or axes is None or length_of(axes) == 0 else b.add(op, x, axes)


_REDUCED = "X #AxisTensor|AxisTensorList|dim|axis"
lowers("sum", _REDUCED, "reduce_sum")(partial(_reduce, ops.ReduceSum))
lowers("mean mean_all", _REDUCED, "reduce_mean mean")(partial(_reduce, ops.ReduceMean))
lowers("prod", _REDUCED, "reduce_prod")(partial(_reduce, ops.ReduceProd))
lowers("max amax any", _REDUCED, "reduce_max reduce_amax reduce_any")(partial(_reduce, ops.ReduceMax))
lowers("min amin all", _REDUCED, "reduce_min reduce_amin reduce_all")(partial(_reduce, ops.ReduceMin))


@lowers("logsumexp", _REDUCED)
def logsumexp(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None) -> Value:
    everything = attrs.get("reduce_all", False) or (axes is not None and length_of(axes) == 0)
    largest = b.add(ops.ReduceMax(), x, *([] if everything or axes is None else [axes]))
    total = _reduce(ops.ReduceSum, b, attrs, b.add(ops.Exp(), b.add(ops.Sub(), x, largest)), axes)
    return b.add(ops.Add(), b.add(ops.Log(), total), _reduce(ops.ReduceMax, b, attrs, largest, axes))


@lowers("p_norm", "X #axis")
def p_norm(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value | None) -> Value:
    attrs.ignore("epsilon")  # of the gradient
    order = attrs.number("porder")
    axes = None if attrs.get("asvector") else axis
    x = b.add(ops.Abs(), x)
    if math.isinf(order):
        return _reduce(ops.ReduceMax if order > 0 else ops.ReduceMin, b, attrs, x, axes)
    if order == 0:
        return _reduce(ops.ReduceSum, b, attrs, b.add(ops.Sign(), x), axes)
    return b.add(ops.Pow(), _reduce(ops.ReduceSum, b, attrs, b.add(ops.Pow(), x, order), axes), 1 / order)


@lowers("cumsum", "X axis")
def cumsum(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    x = b.add(ops.Reshape(), x, [-1]) if attrs.get("flatten") else x
    return b.add(ops.CumSum(attrs.get("exclusive", False), attrs.get("reverse", False)), x, scalar(b, axis, INT64))


@lowers("argmax argmin", "X axis", old="arg_max arg_min")
def arg_extreme(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    kind = ops.ArgMax if attrs.node.op_type.endswith("max") else ops.ArgMin
    keep = attrs.get("keepdims", False)
    if attrs.get("flatten"):
        y = b.add(ops.Reshape(), b.add(kind(0), b.add(ops.Reshape(), x, [-1])), [1] * x.rank if keep else [])
    else:
        y = b.add(kind(number(axis, "the axis"), keep), x)
    return cast(b, y, dtype_in(attrs, "dtype", INT64))


@lowers("topk", "X #K|k -> Out Indices", old="top_k top_k_v2")
def top_k(b: GraphBuilder, attrs: Attributes, x: Value, k: Value) -> Sequence[Value]:
    attrs.ignore("sorted")  # any order will do where it is off
    return b.add_many(ops.TopK(attrs.integer("axis", -1), attrs.get("largest", True)), x, k)


@lowers("argsort", "X -> Out Indices")
def argsort(b: GraphBuilder, attrs: Attributes, x: Value) -> Sequence[Value]:
    attrs.ignore("stable")  # ours always is
    size = b.add(ops.Gather(), b.add(ops.Shape(), x), [attrs.integer("axis")])
    return b.add_many(ops.TopK(attrs.integer("axis"), attrs["descending"]), x, size)


@lowers("softmax log_softmax")
def softmax(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.ignore("data_format")  # of cuDNN's kernel; the axis decides
    return b.add((ops.Softmax if attrs.node.op_type == "softmax" else ops.LogSoftmax)(attrs.integer("axis", -1)), x)
