"""Joining tensors along a new axis, and taking them apart again."""

from collections.abc import Sequence

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


def stack(b: GraphBuilder, parts: Sequence[Value], axis: int) -> Value:
    """NumPy's `stack`."""
    return b.add(ops.Concat(axis), *(b.add(ops.Unsqueeze(), part, [axis]) for part in parts))


def unstack(b: GraphBuilder, x: Value, axis: int, count: int) -> list[Value]:
    """The `count` slices of `x` along `axis`, each without that axis."""
    return [b.add(ops.Squeeze(), part, [axis]) for part in b.add_many(ops.Split(axis, count), x, [1] * count)]
