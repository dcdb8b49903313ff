"""Which parts of a picture a classifier's answer rests on, found by hiding each in turn."""

from collections.abc import Callable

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

    A patch is two cells wide, since one is often too small to matter. Patches overhang the border, so that each cell
    lies under four, and has their mean.
    """
    axes = layout.index("H"), layout.index("W")
    edges = [np.linspace(0, tensor.shape[axis], cells + 1).round().astype(int) for axis in axes]
    rows, columns = (np.pad(edge, 1, "edge") for edge in edges)
    colour = tensor.mean(axes, keepdims=True, dtype=np.float64)
    whole = score(tensor)
    falls = np.zeros((cells + 1, cells + 1), np.float32)
    for done, (row, column) in enumerate(np.ndindex(falls.shape), 1):
        spans = {"H": slice(rows[row], rows[row + 2]), "W": slice(columns[column], columns[column + 2])}
        hidden = tensor.copy()
        hidden[tuple(spans.get(axis, slice(None)) for axis in layout)] = colour
        falls[row, column] = whole - score(hidden)
        if progress:
            progress(done, falls.size)
    return (falls[:-1, :-1] + falls[:-1, 1:] + falls[1:, :-1] + falls[1:, 1:]) / 4
