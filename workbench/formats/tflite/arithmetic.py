"""TFLite's elementwise operators, reductions and conversions."""

from functools import partial, reduce

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.floor_division import floor_divide
from workbench.formats.decompositions.operands import number, wide
from workbench.formats.tflite.dialect import ACTIVATIONS, DIALECT, EXACT
from workbench.formats.tflite.schema import DTYPES
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of, known
from workbench.tensors.types import BOOL, FLOAT32

DIALECT.direct(
    {
        **ACTIVATIONS,
        "ABS": ops.Abs(),
        "BITWISE_XOR": ops.Xor(),
        "CEIL": ops.Ceil(),
        "COS": ops.Cos(),
        "DIV": ops.Div(),
        "ELU": ops.Elu(),
        "EQUAL": ops.Equal(),
        "EXP": ops.Exp(),
        "FLOOR": ops.Floor(),
        "FLOOR_MOD": ops.Mod(),
        "GREATER": ops.Greater(),
        "GREATER_EQUAL": ops.GreaterOrEqual(),
        "HARD_SWISH": ops.HardSwish(),
        "LESS": ops.Less(),
        "LESS_EQUAL": ops.LessOrEqual(),
        "LOG": ops.Log(),
        "LOGICAL_AND": ops.And(),
        "LOGICAL_NOT": ops.Not(),
        "LOGICAL_OR": ops.Or(),
        "LOGISTIC": ops.Sigmoid(),
        "LOG_SOFTMAX": ops.LogSoftmax(-1),
        "MAXIMUM": ops.Max(),
        "MINIMUM": ops.Min(),
        "MUL": ops.Mul(),
        "NEG": ops.Neg(),
        "POW": ops.Pow(),
        "PRELU": ops.PRelu(),
        "RELU_0_TO_1": ops.Clip(0.0, 1.0),
        "ROUND": ops.Round(),
        "SELECT_V2": ops.Where(),
        "SIGN": ops.Sign(),
        "SIN": ops.Sin(),
        "SQRT": ops.Sqrt(),
        "TANH": ops.Tanh(),
    }
)
DIALECT.lowerings.update(
    ADD_N=lambda b, attrs, *terms: reduce(partial(b.add, ops.Add()), terms),
    FLOOR_DIV=lambda b, attrs, x, y: floor_divide(b, x, y),
    GELU=lambda b, attrs, x: b.add(ops.Gelu(attrs.get("approximate", False)), x),
    LEAKY_RELU=lambda b, attrs, x: b.add(ops.LeakyRelu(attrs["alpha"]), x),
    NOT_EQUAL=lambda b, attrs, x, y: b.add(ops.Not(), b.add(ops.Equal(), x, y)),
    RSQRT=lambda b, attrs, x: b.add(ops.Div(), 1, b.add(ops.Sqrt(), x)),
    SQUARE=lambda b, attrs, x: b.add(ops.Mul(), x, x),
)
_REDUCTIONS = {
    "MEAN": ops.ReduceMean,
    "SUM": ops.ReduceSum,
    "REDUCE_PROD": ops.ReduceProd,
    "REDUCE_MAX": ops.ReduceMax,
    "REDUCE_MIN": ops.ReduceMin,
    "REDUCE_ANY": ops.ReduceMax,
    "REDUCE_ALL": ops.ReduceMin,
}


@DIALECT.lowers("ADD", "SUB")
def add_or_subtract(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    attrs.ignore("pot_scale_int16")  # a hint that the scales are powers of two
    return b.add(ops.Add() if attrs.node.op_type == "ADD" else ops.Sub(), x, y)


@DIALECT.lowers("SQUARED_DIFFERENCE")
def squared_difference(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    difference = b.add(ops.Sub(), x, y)
    return b.add(ops.Mul(), difference, difference)


@DIALECT.lowers("SELECT")
def select(b: GraphBuilder, attrs: Attributes, condition: Value, x: Value, y: Value) -> Value:
    """A vector of conditions chooses whole rows."""
    if condition.rank == 1 and x.rank > 1:
        condition = b.add(ops.Unsqueeze(), condition, list(range(1, x.rank)))
    return b.add(ops.Where(), condition, x, y)


@DIALECT.lowers("QUANTIZE", "DEQUANTIZE")
def convert(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """The dialect does the work for integers, which leaves the widening of float16 weights."""
    if x.dtype.kind in "iu":
        raise UnsupportedError("its input is an integer tensor without a scale")
    return x if x.dtype == FLOAT32 else b.add(ops.Cast(FLOAT32), x)


@DIALECT.lowers_as(EXACT, "CAST")
def cast(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.ignore("in_data_type", "out_data_type")  # often left out, so LiteRT goes by the tensors
    (declared,) = attrs.declared
    if declared is None or declared.dtype.kind in "Oc":
        raise UnsupportedError("a cast to strings or complex numbers is not supported")
    return b.add(ops.Cast(declared.dtype), x)


@DIALECT.lowers(*_REDUCTIONS)
def reduction(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    """The axes may be a scalar, and may name one axis twice."""
    op = _REDUCTIONS[attrs.node.op_type](attrs.get("keep_dims", False))
    listed = known(axes)
    if listed is None:
        return b.add(op, x, b.add(ops.Reshape(), wide(b, axes), [-1]))
    return b.add(op, x, sorted({axis if x.shape is None else axis_of(axis, x.rank) for axis in listed}))


@DIALECT.lowers_as(EXACT, "ARG_MAX", "ARG_MIN")
def arg_extreme(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    kind = ops.ArgMax if attrs.node.op_type == "ARG_MAX" else ops.ArgMin
    x = b.add(ops.Cast(DTYPES["UINT8"]), x) if x.dtype == BOOL else x
    indices = b.add(kind(number(axis, "the axis"), keepdims=False), x)
    return b.add(ops.Cast(attrs.choose("output_type", DTYPES)), indices)


@DIALECT.lowers("TOPK_V2")
def top_k(b: GraphBuilder, attrs: Attributes, x: Value, k: Value) -> tuple[Value, Value]:
    values, indices = b.add_many(ops.TopK(), x, b.add(ops.Reshape(), wide(b, k), [1]))
    declared = attrs.declared[1]
    return values, b.add(ops.Cast(declared.dtype), indices) if declared else indices


@DIALECT.lowers("CUMSUM")
def cumulative_sum(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    return b.add(ops.CumSum(attrs.get("exclusive", False), attrs.get("reverse", False)), x, wide(b, axis))
