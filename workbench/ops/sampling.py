"""Operators that read a map between its pixels, at places that another tensor holds."""

from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Op, Value
from workbench.limits import require_memory
from workbench.ops.axes import agree
from workbench.ops.indexing import checked
from workbench.tensors.types import INT64, Array, TensorType, is_float

__all__ = ["GridSample", "RoiAlign"]

FAR = 2**30  # pixels. A place that is further off counts as this far, so that its index is an integer.
MOST_SAMPLES = 2**16  # along one side of a bin, however large its box
CUBIC = -0.75  # the slope of the cubic filter, one pixel from its centre


class _Tap(NamedTuple):
    """One of the pixels that are mixed along an axis, for each place. One that is not `inside` counts as zero."""

    pixel: Array
    weight: Array
    inside: Array


@dataclass(frozen=True)
class GridSample(Op):
    """Reads x[N, C, ...] at the points of grid[N, ..., axes], whose coordinates have the last axis of x first.

    Coordinates run from -1 to 1: between the centres of the outer pixels if `align_corners`, or else between their
    edges. `padding` says what lies beyond them.
    """

    mode: Literal["nearest", "linear", "cubic"] = "linear"
    padding: Literal["zeros", "border", "reflection"] = "zeros"
    align_corners: bool = False

    def infer(self, x: Value, grid: Value) -> TensorType:
        require(is_float(grid.dtype), f"the grid must hold floats, not {grid.dtype}")
        fits = x.rank == grid.rank > 2 and grid.dims[-1] in (None, x.rank - 2)
        require(fits, f"a grid of {grid.type} does not have a coordinate for each axis of a map of {x.type}")
        require(0 not in x.dims[2:], "the map has no pixels")
        batch = agree([x.dims[0], grid.dims[0]], "the batches of the map and of the grid")
        return TensorType(x.dtype, (batch, x.dims[1], *grid.dims[1:-1]))

    def evaluate(self, x: Array, grid: Array) -> Array:
        pixels = np.moveaxis(x, 1, -1)
        batch = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 2))
        taps = [self._taps(grid[..., -1 - axis], size) for axis, size in enumerate(x.shape[2:])]
        total = np.zeros((*grid.shape[:-1], x.shape[1]), np.result_type(x, grid))
        for corner in product(*taps):
            indices, weights, inside = zip(*corner, strict=True)
            terms = pixels[(batch, *indices)] * np.prod(weights, 0)[..., None]
            total += np.where(np.all(inside, 0)[..., None], terms, 0)
        return np.moveaxis(total, -1, 1)

    def _taps(self, coordinates: Array, size: int) -> list[_Tap]:
        coordinates = coordinates.astype(np.result_type(coordinates, np.float32))
        places = (coordinates + 1) / 2 * (size - 1) if self.align_corners else ((coordinates + 1) * size - 1) / 2
        places = places.clip(-FAR, FAR)
        low = np.rint(places) if self.mode == "nearest" else np.floor(places)
        part = places - low
        if self.mode == "nearest":
            weights = {0: np.ones_like(part)}
        elif self.mode == "linear":
            weights = {0: 1 - part, 1: part}
        else:
            weights = {step: _cubic(abs(step - part)) for step in (-1, 0, 1, 2)}
        first = np.nan_to_num(low, nan=-FAR).astype(INT64)
        return [self._padded(first + step, weight, size) for step, weight in weights.items()]

    def _padded(self, index: Array, weight: Array, size: int) -> _Tap:
        if self.padding == "reflection":
            period = max(2 * size - 2, 1) if self.align_corners else 2 * size
            index = index % period
            index = np.where(index < size, index, period - index - (not self.align_corners))
        nearest = index.clip(0, size - 1)
        return _Tap(nearest, weight, (nearest == index) | (self.padding == "border"))


def _cubic(distance: Array) -> Array:
    near = ((CUBIC + 2) * distance - (CUBIC + 3)) * distance * distance + 1
    far = ((CUBIC * distance - 5 * CUBIC) * distance + 8 * CUBIC) * distance - 4 * CUBIC
    return np.where(distance <= 1, near, far)


@dataclass(frozen=True)
class RoiAlign(Op):
    """Cuts boxes out of x[N, C, H, W], and pools each into `size` bins: [boxes, C, *size].

    The other inputs are the boxes, as rows of left, top, right and bottom, and the index of each one's image.

    Attributes:
        samples: along each side of a bin; 0 for as many as the side has pixels. A sample mixes four pixels, and is
            zero if it lies more than a pixel off the map.
        scale: from the boxes' units to pixels of x.
        aligned: whether the first pixel's centre is at 0.5. Otherwise it is at 0, and a box has at least one pixel.
        mode: how a bin pools its samples. "max_corner" is ONNX's maximum, which is over the samples' four terms.
    """

    size: tuple[int, int]
    samples: int = 0
    scale: float = 1.0
    aligned: bool = True
    mode: Literal["average", "max", "max_corner"] = "average"

    def infer(self, x: Value, boxes: Value, images: Value) -> TensorType:
        require(len(self.size) == 2 and min(self.size) > 0, f"a box cannot be pooled into {list(self.size)} bins")
        require(0 <= self.samples <= MOST_SAMPLES, f"a bin cannot have {self.samples} samples a side")
        require(is_float(x.dtype) and is_float(boxes.dtype), "the map and the boxes must be floats")
        require(images.dtype.kind in "iu", f"the images' indices must be integers, not {images.dtype}")
        shape = x.shape or (None,) * 4
        table = boxes.shape or (None, 4)
        listed = images.shape or (None,)
        require(len(shape) == 4 and 0 not in shape[2:], f"the map must be [N, C, H, W], not {x.type}")
        require(table[1:] in ((4,), (None,)), f"the boxes must be rows of four numbers, not {boxes.type}")
        require(len(listed) == 1, f"the images' indices must be a list, not {images.type}")
        count = agree([table[0], listed[0]], "the numbers of boxes and of their images")
        return TensorType(x.dtype, (count, shape[1], *self.size))

    def evaluate(self, x: Array, boxes: Array, images: Array) -> Array:
        require(boxes.shape == (*images.shape, 4), "there must be a box of four numbers for each index of an image")
        pixels = np.ascontiguousarray(np.moveaxis(x, 1, -1))
        corners = boxes.astype(np.result_type(boxes, np.float32)) * self.scale - 0.5 * self.aligned
        pooled = np.empty((len(boxes), *self.size, x.shape[1]), x.dtype)
        for at, image in enumerate(checked(images, len(x))):
            left, top, right, bottom = corners[at]
            rows = self._taps(top, bottom, self.size[0], x.shape[2])
            columns = self._taps(left, right, self.size[1], x.shape[3])
            pooled[at] = self._pool(pixels[image], rows, columns)
        return np.moveaxis(pooled, -1, 1)

    def _taps(self, start: Array, end: Array, bins: int, size: int) -> list[_Tap]:
        """The two pixels of each sample along one axis, as [bins, samples]."""
        side = (end - start if self.aligned else np.maximum(end - start, 1)) / bins
        count = self.samples or int(np.nan_to_num(np.ceil(side).clip(0, MOST_SAMPLES), nan=1))
        starts = start + np.arange(bins, dtype=side.dtype)[:, None] * side
        places = starts + (np.arange(count, dtype=side.dtype) + 0.5) * side / count
        inside = ~((places < -1) | (places > size))  # a NaN is inside, so that it reaches the result
        places = places.clip(0, size - 1)
        low = np.nan_to_num(places).astype(INT64)
        part = places - low.astype(side.dtype)
        return [_Tap(low, 1 - part, inside), _Tap(np.minimum(low + 1, size - 1), part, inside)]

    def _pool(self, pixels: Array, rows: list[_Tap], columns: list[_Tap]) -> Array | float:
        """From [H, W, C] to [*size, C], through terms of [rows of bins, samples, columns of bins, samples, C]."""
        count = rows[0].pixel.size * columns[0].pixel.size
        if count == 0:
            return 0
        require_memory(8 * count * pixels[0, 0].nbytes, "sampling a box")
        terms = [
            pixels[row.pixel[..., None, None], column.pixel] * np.multiply.outer(row.weight, column.weight)[..., None]
            for row, column in product(rows, columns)
        ]
        samples = np.maximum.reduce(terms) if self.mode == "max_corner" else sum(terms[1:], terms[0])
        samples[~np.logical_and.outer(rows[0].inside, columns[0].inside)] = 0
        return np.asarray(samples.mean((1, 3)) if self.mode == "average" else samples.max((1, 3)))
