"""The rows and columns in which a tensor's tokens lie on the picture."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.tensors.types import Array
from workbench.vision.tokens.places import ROUNDING, Places, distinct, varying_axes

OTHER = -1  # in place of a cell: a token that has no place, such as a class token
PADDING = -2  # one that lies outside the picture


class Stretch(NamedTuple):
    """The part of the picture's height or width that an axis covers, in fractions. Padding lies outside 0 to 1."""

    start: float
    end: float

    def part(self, start: float, end: float) -> "Stretch":
        """Between these fractions of it."""
        length = self.end - self.start
        return Stretch(self.start + start * length, self.start + end * length)


@dataclass(frozen=True, eq=False)
class Grid:
    """`cells` broadcasts against the tensor, and has `row * columns + column` for each element, `OTHER` or `PADDING`.

    `ground` is what the rows and the columns cover of the model's input. `items` is the size of the batch.
    """

    rows: int
    columns: int
    ground: tuple[Stretch, Stretch]
    cells: Array
    items: int = 1

    @classmethod
    def of(cls, places: Places, items: int = 1) -> "Grid | None":
        """None unless the places fill evenly spaced rows and columns, each cell as often as the others."""
        is_placed = ~np.isnan(places)
        down = _lines(places.real[is_placed])
        across = _lines(places.imag[is_placed])
        if down is None or across is None:
            return None
        is_inside = (down.at >= 0) & (down.at < down.size) & (across.at >= 0) & (across.at < across.size)
        found = np.where(is_inside, down.at * across.size + across.at, PADDING)
        if np.ptp(np.bincount(found[is_inside], minlength=down.size * across.size)) or not is_inside.any():
            return None
        cells = np.full(places.shape, OTHER)
        cells[is_placed] = found
        return cls(down.size, across.size, (down.stretch, across.stretch), cells, items)

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @property
    def others(self) -> int:
        """How many tokens have no place, such as class and register tokens."""
        return int((self.cells == OTHER).sum()) // self._repeats

    @property
    def is_plane(self) -> bool:
        """Whether the tensor has an axis of rows and a later one of columns, in order, like a convolution's result."""
        return np.array_equal(self.cells.squeeze(), np.arange(self.size).reshape(self.rows, self.columns))

    def maps(self, array: Array) -> Array:
        """The tensor, or an array of its shape, as [items, channels, rows, columns]. All other axes are channels."""
        axes = sorted(varying_axes(self.cells))
        tokens = np.moveaxis(array, axes, range(-len(axes), 0)).reshape(-1, self.cells.size)
        order = np.argsort(self.cells, axis=None, kind="stable")[-self.size * self._repeats :]
        planes = tokens[:, order.reshape(self.size, -1).T].swapaxes(0, 1)
        return planes.reshape(self.maps_shape(array.shape))

    def maps_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """That of `maps`, for a tensor of this shape."""
        planes = math.prod(shape) // self.cells.size * self._repeats
        items = 1 if planes % self.items else self.items
        return items, planes // items, self.rows, self.columns

    def spread(self, plane: Array, size: tuple[int, int]) -> Array:
        """A [rows, columns] map over an input of this height and width, smoothly. It is 0 where there is no cell."""
        down = _blend(self.ground[0], self.rows, size[0])
        across = _blend(self.ground[1], self.columns, size[1])
        return np.asarray(down @ plane @ across.T, np.float32)

    def cell_at(self, down: float, across: float) -> int:
        """The cell nearest to a point that is given in fractions of the input."""
        row, column = (
            min(max(math.floor((at - start) / (end - start) * count), 0), count - 1)
            for at, (start, end), count in zip((down, across), self.ground, (self.rows, self.columns), strict=True)
        )
        return row * self.columns + column

    def shares(self, plane: Array, other: "Grid") -> Array:
        """A [rows, columns] map of amounts, with each cell's dealt out to the cells of `other` that it overlaps."""
        down = _overlaps(self.ground[0], self.rows, other.ground[0], other.rows)
        across = _overlaps(self.ground[1], self.columns, other.ground[1], other.columns)
        return np.asarray(down @ plane @ across.T)

    @property
    def _repeats(self) -> int:
        """How often each cell occurs, as it does once for each head if heads and windows share an axis."""
        return int((self.cells == 0).sum())


class _Lines(NamedTuple):
    """The rows, or the columns, that overlap the picture; and the index of each token's."""

    size: int
    stretch: Stretch
    at: Array


def _lines(coordinates: Array) -> _Lines | None:
    centres = distinct(coordinates)
    if len(centres) < 2 or np.ptp(np.diff(centres)) > ROUNDING:
        return None
    pitch = float(centres[1] - centres[0])
    inside = centres[np.abs(centres - 0.5) < 0.5 + pitch / 2 - ROUNDING]
    if len(inside) < 2:
        return None
    stretch = Stretch(round(float(inside[0]) - pitch / 2, 9), round(float(inside[-1]) + pitch / 2, 9))
    return _Lines(len(inside), stretch, np.rint((coordinates - inside[0]) / pitch).astype(int))


def _blend(stretch: Stretch, cells: int, pixels: int) -> Array:
    """[pixels, cells]: the weights of linear interpolation."""
    at = ((np.arange(pixels) + 0.5) / pixels - stretch.start) / (stretch.end - stretch.start) * cells
    weights = np.maximum(1 - np.abs(np.clip(at - 0.5, 0, cells - 1)[:, None] - np.arange(cells)), 0)
    return np.asarray(weights * ((at >= 0) & (at <= cells))[:, None], np.float32)


def _overlaps(old: Stretch, old_cells: int, new: Stretch, new_cells: int) -> Array:
    """[new cells, old cells]: the share of each old cell that lies in each new one."""
    old_edges = np.linspace(*old, old_cells + 1)
    new_edges = np.linspace(*new, new_cells + 1)[:, None]
    common = np.minimum(old_edges[1:], new_edges[1:]) - np.maximum(old_edges[:-1], new_edges[:-1])
    return np.asarray(np.maximum(common, 0) / np.diff(old_edges))
