"""Dynamic-range operators: 8-bit weights, and a float input that LiteRT rounds to 8 bits during the run.

The format does not say how. This is the arithmetic of the kernels that LiteRT uses by default, which are XNNPACK's.
"""

from collections.abc import Sequence

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.passes.patterns import made_by

ROW = (-1,)
PIXEL = (1,)
IMAGE = (1, 2, 3)
_SMALLEST_SPAN = 1e-30  # keeps a row of zeros from dividing by zero


def as_multiplied(b: GraphBuilder, x: Value, weights: Value, axes: Sequence[int]) -> Value:
    """x as a product with these weights sees it. The elements along `axes` share a range."""
    if _is_stored_as_integers(b, x) or not _is_stored_as_integers(b, weights):
        return x
    low = b.add(ops.Min(), b.add(ops.ReduceMin(), x, list(axes)), 0)
    high = b.add(ops.Max(), b.add(ops.ReduceMax(), x, list(axes)), 0)
    factor = b.add(ops.Div(), 255, b.add(ops.Max(), b.add(ops.Sub(), high, low), _SMALLEST_SPAN))
    zero = b.add(ops.Round(), b.add(ops.Sub(), -128, b.add(ops.Mul(), low, factor)))
    steps = b.add(ops.Round(), b.add(ops.Mul(), x, factor))
    integers = b.add(ops.Clip(-128, 127), b.add(ops.Add(), steps, zero))
    return b.add(ops.Div(), b.add(ops.Sub(), integers, zero), factor)


def _is_stored_as_integers(b: GraphBuilder, x: Value) -> bool:
    """Whether the operator itself reads integers. What a DEQUANTIZE operator hands it is float."""
    moved = made_by(x, ops.Transpose, ops.Reshaping)
    if moved is not None and moved.origin == b.origin:
        return _is_stored_as_integers(b, moved.inputs[0])
    node = made_by(x, ops.Dequantize)
    return node is not None and node.origin == b.origin
