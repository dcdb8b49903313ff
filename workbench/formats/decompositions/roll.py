"""NumPy's `roll`, with which a Swin transformer shifts its windows."""

from collections.abc import Sequence

from workbench import ops
from workbench.formats.decompositions.operands import wide
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


def roll(b: GraphBuilder, x: Value, shifts: Value, axes: Sequence[int]) -> Value:
    """`shifts` has a number for each of `axes`."""
    shifts = b.add(ops.Reshape(), wide(b, shifts), [-1])
    shape = b.add(ops.Shape(), x)
    for index, axis in enumerate(axes):
        size = b.add(ops.Gather(), shape, [axis])
        cut = b.add(ops.Sub(), size, b.add(ops.Mod(), b.add(ops.Gather(), shifts, [index]), size))
        tail = b.add(ops.Slice(), x, cut, size, [axis], [1])
        head = b.add(ops.Slice(), x, [0], cut, [axis], [1])
        x = b.add(ops.Concat(axis), tail, head)
    return x
