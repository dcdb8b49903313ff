"""MindSpore Lite's elementwise operators and reductions."""

from functools import partial, reduce

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.floor_division import floor_divide
from workbench.formats.decompositions.operands import number, wide
from workbench.formats.lowering import fixed
from workbench.formats.mindspore.dialect import ACTIVATIONS, DIALECT
from workbench.formats.mindspore.schema import DTYPES
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.ops.axes import axis_of, integers

_NARROW = ops.Cast(np.dtype(np.int32))

DIALECT.direct(
    {
        "Abs": ops.Abs(),
        "AddFusion": ops.Add(),
        "BiasAdd": ops.Add(),
        "Ceil": ops.Ceil(),
        "Cos": ops.Cos(),
        "DivFusion": ops.Div(),
        "Equal": ops.Equal(),
        "Erf": ops.Erf(),
        "Floor": ops.Floor(),
        "FloorMod": ops.Mod(),
        "Greater": ops.Greater(),
        "GreaterEqual": ops.GreaterOrEqual(),
        "Less": ops.Less(),
        "LessEqual": ops.LessOrEqual(),
        "Log": ops.Log(),
        "LogicalAnd": ops.And(),
        "LogicalNot": ops.Not(),
        "LogicalOr": ops.Or(),
        "Maximum": ops.Max(),
        "Minimum": ops.Min(),
        "Mod": ops.Mod(fmod=True),
        "MulFusion": ops.Mul(),
        "Neg": ops.Neg(),
        "RealDiv": ops.Div(),
        "Round": ops.Round(),
        "Sin": ops.Sin(),
        "Sqrt": ops.Sqrt(),
        "SubFusion": ops.Sub(),
    }
)
DIALECT.lowerings.update(
    AddN=lambda b, attrs, *terms: reduce(partial(b.add, ops.Add()), terms),
    Clip=lambda b, attrs, x: b.add(ops.Clip(attrs["min"], attrs["max"]), x),
    FloorDiv=lambda b, attrs, x, y: floor_divide(b, x, y),
    LogSoftmax=lambda b, attrs, x: b.add(ops.LogSoftmax(attrs["axis"]), x),
    NotEqual=lambda b, attrs, x, y: b.add(ops.Not(), b.add(ops.Equal(), x, y)),
    Reciprocal=lambda b, attrs, x: b.add(ops.Div(), 1, x),
    Rsqrt=lambda b, attrs, x: b.add(ops.Div(), 1, b.add(ops.Sqrt(), x)),
    Square=lambda b, attrs, x: b.add(ops.Mul(), x, x),
)
_REDUCTIONS: dict[str, type[ops.Reduce]] = {
    "ReduceMean": ops.ReduceMean,
    "ReduceMax": ops.ReduceMax,
    "ReduceProd": ops.ReduceProd,
    **dict.fromkeys(("ReduceMin", "ReduceAll"), ops.ReduceMin),
    **dict.fromkeys(("ReduceSum", "ReduceASum", "ReduceSumSquare", "ReduceL2"), ops.ReduceSum),
}


@DIALECT.lowers("Activation")
def activation(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.expect("beta", 0)
    choices: dict[str, Op | None] = {
        **ACTIVATIONS,
        "LEAKY_RELU": ops.LeakyRelu(attrs["alpha"]),
        "ELU": ops.Elu(attrs["alpha"]),
        "HARD_TANH": ops.Clip(attrs["min_val"], attrs["max_val"]),
        "GELU": ops.Gelu(attrs["approximate"]),
    }
    op = attrs.choose("activation_type", choices)
    return b.add(op, x) if op else x


@DIALECT.lowers("PReLUFusion")
def prelu(b: GraphBuilder, attrs: Attributes, x: Value, slopes: Value) -> Value:
    """There is one slope, or one for each place on the last axis."""
    attrs.ignore("channel_shared")  # the converter sets it even where the slopes differ
    return b.add(ops.PRelu(), x, b.add(ops.Reshape(), slopes, [-1]))


@DIALECT.lowers("Eltwise")
def eltwise(b: GraphBuilder, attrs: Attributes, *terms: Value) -> Value:
    op = attrs.choose("mode", {"PROD": ops.Mul(), "SUM": ops.Add(), "MAXIMUM": ops.Max()})
    return reduce(partial(b.add, op), terms)


@DIALECT.lowers("SquaredDifference")
def squared_difference(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    difference = b.add(ops.Sub(), x, y)
    return b.add(ops.Mul(), difference, difference)


@DIALECT.lowers("ExpFusion")
def exp(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.expect("base", -1)  # which stands for e
    attrs.expect("scale", 1)
    attrs.expect("shift", 0)
    return b.add(ops.Exp(), x)


@DIALECT.lowers("PowFusion")
def power(b: GraphBuilder, attrs: Attributes, x: Value, exponent: Value) -> Value:
    x = x if attrs["scale"] == 1 else b.add(ops.Mul(), x, attrs["scale"])
    return b.add(ops.Pow(), x if attrs["shift"] == 0 else b.add(ops.Add(), x, attrs["shift"]), exponent)


@DIALECT.lowers("Cast")
def cast(b: GraphBuilder, attrs: Attributes, x: Value, to: Value) -> Value:
    code = number(to, "the element type")
    if code not in DTYPES:
        raise UnsupportedError(f"element type {code} is not supported")
    return b.add(ops.Cast(DTYPES[code]), x)


@DIALECT.lowers("Softmax")
def softmax(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    axes = attrs.ints("axis", [-1])
    require(axes, "it has no axis")
    if len(axes) > 1:
        raise UnsupportedError("a softmax over several axes is not supported")
    return b.add(ops.Softmax(axes[0]), x)


@DIALECT.lowers("ReduceFusion")
def reduction(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    """No axes means all of them. A `coeff` of 0 is one that was never set."""
    kind = attrs.choose("mode", _REDUCTIONS)
    mode = attrs["mode"]
    listed = [] if axes is None else integers(fixed(axes, "the axes"))
    if attrs["reduce_to_end"]:
        require(listed, "reduce_to_end needs an axis to start from")
        listed = list(range(axis_of(listed[0], x.rank), x.rank))
    x = b.add(ops.Abs(), x) if mode == "ReduceASum" else x
    x = b.add(ops.Mul(), x, x) if mode in ("ReduceSumSquare", "ReduceL2") else x
    y = b.add(kind(attrs["keep_dims"] and not attrs["reduce_to_end"]), x, *([listed] if listed else []))
    y = b.add(ops.Sqrt(), y) if mode == "ReduceL2" else y
    return y if attrs["coeff"] in (0, 1) else b.add(ops.Mul(), y, attrs["coeff"])


@DIALECT.lowers("ArgMaxFusion", "ArgMinFusion")
def arg_extreme(b: GraphBuilder, attrs: Attributes, x: Value) -> list[Value]:
    """The index; with `out_max_value`, the value; with two outputs, both."""
    attrs.expect("top_k", 1)
    index, value = (ops.ArgMax, ops.ReduceMax) if attrs.node.op_type == "ArgMaxFusion" else (ops.ArgMin, ops.ReduceMin)
    axis = attrs["axis"]
    keep = attrs["keep_dims"]
    single = len(attrs.declared) == 1
    wants_value = attrs["out_max_value"]
    indices = [] if single and wants_value else [b.add(_NARROW, b.add(index(axis, keep), x))]
    return indices if single and not wants_value else [*indices, b.add(value(keep), x, [axis])]


@DIALECT.lowers("TopKFusion")
def top_k(b: GraphBuilder, attrs: Attributes, x: Value, k: Value) -> tuple[Value, Value]:
    attrs.expect("sorted", True)
    attrs.expect("largest", 0, 1)  # converters leave it 0 for the largest too, which MindSpore Lite always gives
    values, indices = b.add_many(ops.TopK(attrs["axis"]), x, b.add(ops.Reshape(), wide(b, k), [1]))
    return values, b.add(_NARROW, indices)


@DIALECT.lowers("CumSum")
def cumulative_sum(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    return b.add(ops.CumSum(attrs["exclusive"], attrs["reverse"]), x, b.constant(number(axis, "the axis"), np.int64))


@DIALECT.lowers("Where")
@takes(1, 3)
def where(b: GraphBuilder, attrs: Attributes, condition: Value, *choices: Value) -> Value:
    """With nothing to choose from, the places where the condition holds."""
    if choices:
        return b.add(ops.Where(), condition, *choices)
    return b.add(_NARROW, b.add(ops.Transpose((1, 0)), b.add(ops.NonZero(), condition)))
