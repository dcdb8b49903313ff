"""Elementwise operators, reductions and matrix products."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats import dialect_named
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.floor_division import floor_divide
from workbench.formats.decompositions.formulas import FORMULAS, Formula
from workbench.formats.decompositions.operands import number, swap_last_axes, wide
from workbench.formats.lowering import fixed
from workbench.formats.signatures import takes
from workbench.formats.tensorflow.dialect import DIALECT, lowers, typed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import at_most

_SAME_NAMES = (
    *(ops.Abs, ops.Neg, ops.Sign, ops.Floor, ops.Ceil, ops.Round, ops.Sqrt, ops.Exp, ops.Log, ops.Erf),
    *(ops.Sin, ops.Cos, ops.Tan, ops.Asin, ops.Acos, ops.Atan, ops.Sinh, ops.Cosh, ops.Tanh),
    *(ops.Asinh, ops.Acosh, ops.Atanh, ops.Relu, ops.Elu, ops.Sigmoid, ops.Softplus),
    *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow, ops.Less, ops.Greater),
)
DIALECT.direct({op.__name__: op() for op in _SAME_NAMES})
DIALECT.direct(
    {
        "AddV2": ops.Add(),
        "RealDiv": ops.Div(),
        "TruncateDiv": ops.Div(),
        "Rint": ops.Round(),
        "FloorMod": ops.Mod(),
        "Mod": ops.Mod(fmod=True),
        "TruncateMod": ops.Mod(fmod=True),
        "Maximum": ops.Max(),
        "Minimum": ops.Min(),
        "Relu6": ops.Clip(0.0, 6.0),
        "SelectV2": ops.Where(),
        "LessEqual": ops.LessOrEqual(),
        "GreaterEqual": ops.GreaterOrEqual(),
        "IsNan": ops.IsNaN(),
        "LogicalNot": ops.Not(),
        "LogicalAnd": ops.And(),
        "LogicalOr": ops.Or(),
        "Invert": ops.Not(),
        "BitwiseAnd": ops.And(),
        "BitwiseOr": ops.Or(),
        "BitwiseXor": ops.Xor(),
        "LeftShift": ops.ShiftLeft(),
        "RightShift": ops.ShiftRight(),
        "Softmax": ops.Softmax(-1),
        "LogSoftmax": ops.LogSoftmax(-1),
    }
)

_FORMULAS: dict[str, Formula] = {
    **{name.capitalize(): formula for name, formula in FORMULAS.items()},
    "Inv": FORMULAS["reciprocal"],
    "Erfc": lambda b, x: b.add(ops.Sub(), 1, b.add(ops.Erf(), x)),
    "Selu": lambda b, x: b.add(ops.Mul(), b.add(ops.Elu(1.6732632423543772), x), 1.0507009873554805),
    "IsInf": lambda b, x: b.add(ops.Equal(), b.add(ops.Abs(), x), math.inf),
    "IsFinite": lambda b, x: b.add(ops.Less(), b.add(ops.Abs(), x), math.inf),
    "ZerosLike": lambda b, x: b.add(ops.Expand(), np.zeros((), x.dtype), b.add(ops.Shape(), x)),
    "OnesLike": lambda b, x: b.add(ops.Expand(), np.ones((), x.dtype), b.add(ops.Shape(), x)),
}


@lowers(*_FORMULAS)
def formula(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return _FORMULAS[attrs.node.op_type](b, x)


@lowers("LeakyRelu")
def leaky_relu(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.LeakyRelu(attrs.number("alpha", 0.2)), x)


@lowers("ClipByValue")
def clip(b: GraphBuilder, attrs: Attributes, x: Value, low: Value, high: Value) -> Value:
    return b.add(ops.Max(), b.add(ops.Min(), x, high), low)


@lowers("Cast")
def cast(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.expect("Truncate", False)
    return typed(b, attrs, "DstT", x)


@lowers("Equal", "NotEqual")
def equal(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    attrs.ignore("incompatible_shape_error")  # we always refuse shapes that do not broadcast
    same = b.add(ops.Equal(), x, y)
    return same if attrs.node.op_type == "Equal" else b.add(ops.Not(), same)


@lowers("FloorDiv")
def floor_div(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return floor_divide(b, x, y)


@lowers("DivNoNan")
def div_no_nan(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return b.add(ops.Where(), b.add(ops.Equal(), y, 0), 0, b.add(ops.Div(), x, y))


@lowers("SquaredDifference")
def squared_difference(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    return FORMULAS["square"](b, b.add(ops.Sub(), x, y))


@lowers("AddN")
def add_n(b: GraphBuilder, attrs: Attributes, total: Value, *terms: Value) -> Value:
    for term in terms:
        total = b.add(ops.Add(), total, term)
    return total


@lowers("Select")
def select(b: GraphBuilder, attrs: Attributes, condition: Value, x: Value, y: Value) -> Value:
    """A vector of conditions chooses along the first axis."""
    if condition.rank == 1:
        condition = b.add(ops.Unsqueeze(), condition, range(1, x.rank))
    return b.add(ops.Where(), condition, x, y)


@lowers("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
@takes(1, 3)
def fake_quant(b: GraphBuilder, attrs: Attributes, x: Value, *limits: Value) -> Value:
    """Rounds to the grid of a quantized range, which is moved a little so that zero is on it."""
    given: list[Any] = [fixed(limit, "the range") for limit in limits] or [
        attrs.number("min", -6),
        attrs.number("max", 6),
    ]
    low, high = (np.asarray(limit, np.float32) for limit in given)
    require(low.shape == high.shape or 1 in (low.size, high.size), "the two ends of the range differ in shape")
    if not (low < high).all():
        raise UnsupportedError("the range is empty")
    steps = np.float32(2 ** at_most(32, attrs.integer("num_bits", 8), "bits") - 1 - attrs.get("narrow_range", False))
    step = (high - low) / steps
    start = -np.floor(np.clip(-low / step, 0, steps) + np.float32(0.5)) * step
    levels = b.add(ops.Clip(0.0, float(steps)), b.add(ops.Div(), b.add(ops.Sub(), x, start), step))
    return b.add(ops.Add(), b.add(ops.Mul(), b.add(ops.Floor(), b.add(ops.Add(), levels, 0.5)), step), start)


def _reduce(kind: type[ops.Reduce], b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    return b.add(kind(attrs.get("keep_dims", False)), x, b.add(ops.Reshape(), wide(b, axes), [-1]))


lowers("Sum")(partial(_reduce, ops.ReduceSum))
lowers("Mean")(partial(_reduce, ops.ReduceMean))
lowers("Prod")(partial(_reduce, ops.ReduceProd))
lowers("Max", "Any")(partial(_reduce, ops.ReduceMax))
lowers("Min", "All")(partial(_reduce, ops.ReduceMin))


@lowers("EuclideanNorm")
def euclidean_norm(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    return b.add(ops.Sqrt(), _reduce(ops.ReduceSum, b, attrs, b.add(ops.Mul(), x, x), axes))


@lowers("Cumsum")
def cumsum(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    return b.add(ops.CumSum(attrs.get("exclusive", False), attrs.get("reverse", False)), x, axis)


@lowers("ArgMax", "ArgMin")
def arg_extreme(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    kind = ops.ArgMax if attrs.node.op_type == "ArgMax" else ops.ArgMin
    return typed(b, attrs, "output_type", b.add(kind(number(axis, "the axis"), keepdims=False), x), "DT_INT64")


@lowers("TopKV2")
def top_k(b: GraphBuilder, attrs: Attributes, x: Value, k: Value) -> Sequence[Value]:
    attrs.ignore("sorted")  # any order will do where it is off
    values, indices = b.add_many(ops.TopK(), x, b.add(ops.Reshape(), wide(b, k), [1]))
    return values, typed(b, attrs, "index_type", indices)


@lowers("MatMul", "BatchMatMul", "BatchMatMulV2")
def matmul(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    if attrs.node.op_type == "MatMul":
        x, y = (
            b.add(ops.Transpose((1, 0)), each) if attrs.get(f"transpose_{side}") else each
            for each, side in ((x, "a"), (y, "b"))
        )
    else:
        x, y = (swap_last_axes(b, each) if attrs.get(f"adj_{side}") else each for each, side in ((x, "x"), (y, "y")))
    return b.add(ops.MatMul(), x, y)


@lowers("Einsum")
def einsum(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Value | Sequence[Value | None]:
    return dialect_named("onnx").lowerings["Einsum"](b, attrs, *inputs)
