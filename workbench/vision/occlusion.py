"""Which parts of a picture a classifier's answer rests on, found by hiding each in turn."""

from collections.abc import Callable
from itertools import product

import numpy as np

from workbench.tensors.types import Array


def occlusion_map(
    tensor: Array,
    layout: str,
    score: Callable[[Array], float],
    cells: int,
    progress: Callable[[int, int], object] | None,
) -> Array:
    """A cells x cells map of how far `score` falls when a patch of the input is filled with the input's mean colour.

    A patch is two cells wide, since one is often too small to matter. Each cell has the mean of the patches over it.
    """
    axes = layout.index("H"), layout.index("W")
    edges = [np.linspace(0, tensor.shape[axis], cells + 1).round().astype(int) for axis in axes]
    colour = tensor.mean(axes, keepdims=True, dtype=np.float64)
    whole, falls, counts = score(tensor), np.zeros((cells, cells)), np.zeros((cells, cells))
    places = list(product(range(cells - 1), repeat=2))
    for done, (row, column) in enumerate(places, 1):
        spans = {"H": slice(edges[0][row], edges[0][row + 2]), "W": slice(edges[1][column], edges[1][column + 2])}
        hidden = tensor.copy()
        hidden[tuple(spans.get(axis, slice(None)) for axis in layout)] = colour
        falls[row : row + 2, column : column + 2] += whole - score(hidden)
        counts[row : row + 2, column : column + 2] += 1
        if progress:
            progress(done, len(places))
    return (falls / counts).astype(np.float32)
