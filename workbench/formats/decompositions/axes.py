"""Whole lowerings of the operators on axes that TFLite took from TensorFlow unchanged."""

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.operands import number, transpose_by
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


def squeeze(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    axes = attrs.ints("squeeze_dims", ())
    return b.add(ops.Squeeze(), x, axes) if axes else b.add(ops.Squeeze(), x)


def expand_dims(b: GraphBuilder, attrs: Attributes, x: Value, axis: Value) -> Value:
    return b.add(ops.Unsqueeze(), x, [number(axis, "the axis")])


def transpose(b: GraphBuilder, attrs: Attributes, x: Value, perm: Value) -> Value:
    return transpose_by(b, x, perm)
