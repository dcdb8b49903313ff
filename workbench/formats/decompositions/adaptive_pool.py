"""Pooling to a given size, as PyTorch defines it."""

from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import MAX_ROWS, at_most


def adaptive_pool(b: GraphBuilder, x: Value, area: Sequence[int], *, maximum: bool) -> Value:
    """The mean or the maximum of x[N, C, ...] over `area` windows, which overlap where they do not divide an axis.

    Unless every count is 1, the spatial sizes must be known.
    """
    require(len(area) == x.rank - 2 and min(area) > 0, f"cannot pool {x.type} to {list(area)}")
    if max(area) == 1:
        return b.add(ops.ReduceMax() if maximum else ops.ReduceMean(), x, range(2, x.rank))
    pairs = list(zip(x.type.with_shape(x.dims[2:]).sizes, area, strict=True))
    if all(size % count == 0 for size, count in pairs):
        kernel = tuple(size // count for size, count in pairs)
        return b.add(
            (ops.MaxPool if maximum else ops.AveragePool)(kernel, kernel, (1,) * len(area), ((0, 0),) * len(area)), x
        )
    for axis, (size, count) in enumerate(pairs, 2):
        x = _along(b, x, axis, size, count, maximum)
    return x


def _along(b: GraphBuilder, x: Value, axis: int, size: int, count: int, maximum: bool) -> Value:
    """A window that is shorter than the longest repeats its last cell, which then has no weight in a mean."""
    edges = np.arange(at_most(MAX_ROWS, count, "windows") + 1)[:, None] * size
    starts = edges[:-1] // count
    ends = -(-edges[1:] // count)
    cells = starts + np.arange((ends - starts).max())
    windows = b.add(ops.Gather(axis), x, np.minimum(cells, ends - 1))
    if maximum:
        return b.add(ops.ReduceMax(keepdims=False), windows, [axis + 1])
    weights = ((cells < ends) / (ends - starts)).astype(x.dtype).reshape(*cells.shape, *[1] * (x.rank - 1 - axis))
    return b.add(ops.ReduceSum(keepdims=False), b.add(ops.Mul(), windows, weights), [axis + 1])
