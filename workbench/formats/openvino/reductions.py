"""Operators that combine or rank the elements along some axes."""

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import fixed_number
from workbench.formats.openvino.dialect import DTYPES, cast, choose, lowers, vector, word
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import BOOL, FLOAT32, INT64

_REDUCTIONS: dict[str, type[ops.Reduce]] = {
    "ReduceMax": ops.ReduceMax,
    "ReduceMean": ops.ReduceMean,
    "ReduceMin": ops.ReduceMin,
    "ReduceProd": ops.ReduceProd,
    "ReduceSum": ops.ReduceSum,
    "ReduceLogicalAnd": ops.ReduceMin,
    "ReduceLogicalOr": ops.ReduceMax,
}


@lowers(*_REDUCTIONS)
def reduce(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    op = _REDUCTIONS[attrs.node.op_type](bool(attrs.get("keep_dims", False)))
    return cast(b, b.add(op, cast(b, x, FLOAT32) if x.dtype == BOOL else x, vector(b, axes)), x.dtype)


@lowers("ReduceL1")
def reduce_l1(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    return b.add(ops.ReduceSum(bool(attrs.get("keep_dims", False))), b.add(ops.Abs(), x), vector(b, axes))


@lowers("ReduceL2")
def reduce_l2(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value) -> Value:
    total = b.add(ops.ReduceSum(bool(attrs.get("keep_dims", False))), b.add(ops.Mul(), x, x), vector(b, axes))
    return b.add(ops.Sqrt(), total)


@lowers("SoftMax", "Softmax", "LogSoftmax")
def softmax(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add((ops.LogSoftmax if attrs.node.op_type == "LogSoftmax" else ops.Softmax)(attrs.integer("axis", 1)), x)


@lowers("CumSum")
def cumulative_sum(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value | None = None) -> Value:
    op = ops.CumSum(bool(attrs.get("exclusive", False)), bool(attrs.get("reverse", False)))
    return b.add(op, x, axis or b.constant(0, INT64))


@lowers("TopK")
def top_k(b: GraphBuilder, attrs: Attributes, x: Value, k: Value) -> tuple[Value, Value]:
    """Also how arg-max is stored."""
    attrs.ignore("stable")  # ours always is
    axis = attrs.integer("axis")
    largest = choose(attrs, "mode", {"max": True, "min": False})
    by_index = word(attrs, "sort", "value", "index", "none") == "index"
    if k.data is not None and fixed_number(k, "k") == 1:
        indices = b.add((ops.ArgMax if largest else ops.ArgMin)(axis), x)
        values = b.add((ops.ReduceMax if largest else ops.ReduceMin)(), x, [axis])
    else:
        k = b.add(ops.Min(), vector(b, k), b.add(ops.Gather(), b.add(ops.Shape(), x), [axis]))
        values, indices = b.add_many(ops.TopK(axis, largest), x, k)
        if by_index:
            indices = b.add_many(ops.TopK(axis, largest=False), indices, k)[0]
            values = b.add(ops.GatherElements(axis), x, indices)
    return values, cast(b, indices, choose(attrs, "index_element_type", DTYPES, "i32"))
