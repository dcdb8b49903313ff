"""Python's `//`."""

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import is_float


def floor_divide(b: GraphBuilder, x: Value, y: Value) -> Value:
    """The quotient rounded down, of floats or of integers."""
    if is_float(x.dtype):
        return b.add(ops.Floor(), b.add(ops.Div(), x, y))
    return b.add(ops.Div(), b.add(ops.Sub(), x, b.add(ops.Mod(), x, y)), y)
