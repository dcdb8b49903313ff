"""Any array as a stack of two-dimensional planes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.errors import InputError
from workbench.tensors.layout import Sizes, dense_strides
from workbench.tensors.types import Array, Quant, describe, is_float
from workbench.vision.tokens import Grid

# The usual names of the axes, by rank. O and I are a filter bank's outputs and inputs.
AXES = {
    0: [""],
    1: ["W"],
    2: ["HW"],
    3: ["CHW", "HWC"],
    4: ["NCHW", "NHWC", "OIHW", "OHWI", "HWIO", "IOHW", "IHWO", "HWOI"],
}
TOKENS = "tokens"  # in place of axes: each token at its place in the picture
_PLAIN = "JKLMPQRSTUVXYZ"  # letters that stand for nothing


def plain_axes(rank: int) -> str:
    """For a tensor with no rows and columns of pixels, such as attention's weights: a stack of matrices."""
    return _PLAIN.rjust(rank, "_")[-rank:] if rank else ""


def plane_axes(letters: str) -> str:
    """The axes by which to draw a tensor that has a letter for each axis, and may have more than four."""
    if len(letters) > 4 and {"H", "W"}.issubset(letters[-3:]):
        letters = letters[-4:]
    letters = letters if len(letters) != 3 else letters.replace("N", "C")
    usual = AXES[min(len(letters), 4)]
    return letters if any(sorted(letters) == sorted(axes) for axes in usual) else plain_axes(min(len(letters), 4))


def axes_for(shape: Sizes, given: str | None = None) -> str:
    """`given`, checked; else a guess, from pictures being square or having few channels, and filters being small.

    Of more than four axes, the leading ones count as one.
    """
    usual = AXES[min(len(shape), 4)]
    if given is not None:
        is_plain = str(given).upper() == plain_axes(len(usual[0]))
        if not is_plain and not any(sorted(str(given).upper()) == sorted(axes) for axes in usual):
            raise InputError(f"axes {given!r} do not name those of shape {shape}; try {' or '.join(map(repr, usual))}")
        return given.upper()
    if len(shape) < 3:
        return usual[0]
    first, middle, last = shape[-3:]
    channels_last = first == middle != last or (last in (1, 3, 4) and first > 4 and middle != last)
    if len(shape) == 4 and shape[0] > 7 and middle <= 7:
        return "OHWI" if channels_last else "OIHW"
    return usual[channels_last]


@dataclass(frozen=True, eq=False)
class Planes:
    """`items`, `channels`, `rows` and `columns` are positions in the flattened array; an element's is their sum.

    Planes of one element say nothing, so then the items and the channels are the rows and columns of a single plane.
    With a `grid` of tokens, the sums are positions in its maps, and `located` gives those in the array.
    """

    array: Array
    quant: Quant | None
    axes: str
    items: range
    channels: range
    rows: range
    columns: range
    grid: Grid | None = None

    @classmethod
    def of(cls, array: Array, axes: str, quant: Quant | None = None, grid: Grid | None = None) -> "Planes":
        """The `grid` is used if `axes` is `TOKENS`."""
        if array.dtype.kind not in "biu" and not is_float(array.dtype) and "int" not in array.dtype.name:
            hint = "; show its .real or its abs()" if array.dtype.kind == "c" else ""
            raise InputError(f"only real numbers can be drawn, and this is {describe(array.dtype, array.shape)}{hint}")
        if quant and quant.axis is not None and array.shape[quant.axis :][:1] != (len(quant.scale),):
            raise InputError(f"{quant} does not fit {describe(array.dtype, array.shape)}")
        grid = grid if axes == TOKENS else None
        if grid:
            shape = grid.maps_shape(array.shape)
            letters = "NCHW"
        else:
            shape = array.shape if array.ndim <= 4 else (math.prod(array.shape[:-3]), *array.shape[-3:])
            letters = AXES[len(axes)][0] if axes == plain_axes(len(axes)) else axes
        strides = dense_strides(shape, 1)
        along = {axis: range(0, n * step, step) for axis, n, step in zip(letters, shape, strides, strict=True)}
        items, channels, rows, columns = (along.get(a, range(1)) for a in ("OIHW" if "O" in axes else "NCHW"))
        if len(rows) == len(columns) == 1:
            items, channels, rows, columns = rows, columns, items, channels
        if len(columns) == 1:
            rows, columns = columns, rows
        return cls(array, quant, axes, items, channels, rows, columns, grid)

    @property
    def are_filters(self) -> bool:
        return "O" in self.axes

    @property
    def are_matrices(self) -> bool:
        return self.axes == plain_axes(len(self.axes))

    @cached_property
    def stored(self) -> Array:
        """The elements in C order, as the narrower float type that holds them."""
        narrow = self.array.itemsize <= 2 or self.array.dtype.name == "float32"
        return np.asarray(self.array, np.float32 if narrow else np.float64).ravel()

    @cached_property
    def real(self) -> Array:
        """What the elements stand for."""
        if self.quant is None:
            return self.stored
        scale, zero_point = self.quant.arrays(self.array.ndim)
        return np.ravel((self.stored.reshape(self.array.shape) - zero_point.astype(np.float32)) * scale)

    def located(self, positions: Array) -> Array:
        """Sums of an item, a channel, a row and a column, as positions in the flattened array."""
        return positions if self._sources is None else np.asarray(self._sources[positions])

    @cached_property
    def _sources(self) -> Array | None:
        if self.grid is None:
            return None
        return self.grid.maps(np.arange(self.array.size, dtype=np.uint32).reshape(self.array.shape)).ravel()

    def sample(self, start: int, rows: range, columns: range, most: tuple[float, float], broken: bool) -> Array:
        """The positions of a part of the plane at `start`, thinned evenly to at most `most` rows and columns.

        If the tensor is `broken`, each NaN or infinity takes the place of its neighbours, so that none goes unseen.
        """
        down, across = (np.arange(part.start, part.stop, part.step) for part in (rows, columns))
        height, width = (min(len(part), max(int(limit), 1)) for part, limit in zip((rows, columns), most, strict=True))
        kept = down[np.arange(height) * len(rows) // height], across[np.arange(width) * len(columns) // width]
        positions: Array = start + np.add.outer(*kept)
        if broken:
            y, x = np.nonzero(~np.isfinite(self.stored[self.located(start + np.add.outer(down, across))]))
            positions[y * height // len(rows), x * width // len(columns)] = start + down[y] + across[x]
        return self.located(positions)
