"""Constants, shapes, and operators that rearrange a whole tensor."""

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings.operands import END, count, listed, scalar, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import product
from workbench.tensors.types import FLOAT32, INT64, OBJECT, DType

DIALECT.direct({"Expand": ops.Expand(), "Tile": ops.Tile()})

_CONSTANT_DTYPES: dict[str, DType] = {"float": FLOAT32, "int": INT64, "string": OBJECT}


@lowers("Constant")
def constant(b: GraphBuilder, attrs: Attributes) -> Value:
    require(len(attrs.node.attributes) == 1, "a constant has exactly one attribute")
    (name,) = attrs.node.attributes
    b.folded.update(b.origin)
    return b.constant(attrs[name], _CONSTANT_DTYPES.get(name.removeprefix("value_").removesuffix("s")))


@lowers("ConstantOfShape")
def constant_of_shape(b: GraphBuilder, attrs: Attributes, shape: Value) -> Value:
    value = attrs.get("value", np.float32(0))
    require(np.size(value) == 1, "its value must be one number")
    return b.add(ops.Expand(), np.reshape(value, ()), shape)


@lowers("Range")
def range_(b: GraphBuilder, attrs: Attributes, start: Value, limit: Value, delta: Value) -> Value:
    attrs.ignore("stash_type")  # we count in float64
    return b.add(ops.Range(), start, limit, delta)


@lowers("Shape")
def shape(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return sizes(b, x, attrs.get("start", 0), attrs.get("end", END))


@lowers("Size")
def size(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return scalar(b, count(b, x))


@lowers("Reshape")
def reshape(b: GraphBuilder, attrs: Attributes, x: Value, shape: Value) -> Value:
    return b.add(ops.Reshape(bool(attrs.get("allowzero", 0))), x, shape)


@lowers("Flatten")
def flatten(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return as_matrix(b, x, attrs.get("axis", 1))


def as_matrix(b: GraphBuilder, x: Value, axis: int) -> Value:
    """The axes before `axis` become the rows, and the rest the columns."""
    require(x.shape is None or abs(axis) <= x.rank, f"axis {axis} is out of range for {x.type}")
    shape = x.shape or ()
    rows = product(shape[:axis])
    columns = product(shape[axis:])
    if rows is None and columns:  # a constant shape keeps the number of columns known while the batch is open
        return b.add(ops.Reshape(), x, [-1, columns])
    return b.add(ops.Reshape(allow_zero=True), x, b.add(ops.Concat(0), count(b, x, 0, axis), count(b, x, axis)))


@lowers("Squeeze")
def squeeze(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    axes = listed(b, attrs, "axes", axes)
    return b.add(ops.Squeeze(), x) if axes is None else b.add(ops.Squeeze(), x, axes)


@lowers("Unsqueeze")
def unsqueeze(b: GraphBuilder, attrs: Attributes, x: Value, axes: Value | None = None) -> Value:
    return b.add(ops.Unsqueeze(), x, axes or attrs.ints("axes"))


@lowers("Transpose")
def transpose(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.Transpose(attrs.ints("perm") if "perm" in attrs else tuple(reversed(range(x.rank)))), x)


@lowers("DepthToSpace", "SpaceToDepth")
def block_shuffle(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    shuffle = ops.DepthToSpace if attrs.node.op_type == "DepthToSpace" else ops.SpaceToDepth
    return b.add(shuffle(attrs["blocksize"], attrs.choose("mode", {"DCR": False, "CRD": True}, "DCR")), x)
