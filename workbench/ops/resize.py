"""Resampling, one axis at a time."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Op, Value
from workbench.limits import MAX_ELEMENTS, require_memory
from workbench.ops.axes import axes_of
from workbench.tensors.types import Array, TensorType

Coordinates: TypeAlias = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
# Where an output lies exactly between two inputs, the order of the float32 operations decides which one is "nearest".
#   runtime        output i lies at    or, with aligned corners, at
#   onnxruntime    i / scale           i * (size - 1) / (count - 1)      and a place within 1e-6 of a tie is a tie
#   openvino       i / scale           i * ((size - 1) / (count - 1))
#   mindspore      i / scale           i / ((count - 1) / (size - 1))
#   tensorflow     i * (1 / scale)     i * ((size - 1) / (count - 1))    LiteRT and Paddle do the same
Arithmetic: TypeAlias = Literal["onnxruntime", "openvino", "mindspore", "tensorflow"]
ONNXRUNTIME_TIE = 1e-6

_TABLE_BYTES = 200  # for each place along an axis, while its taps are worked out


@dataclass(frozen=True)
class Resize(Op):
    """ONNX's Resize. The second input has a number for each of `axes` (None is all): integer sizes or float scales."""

    mode: Literal["nearest", "linear", "cubic"]
    coordinates: Coordinates = "half_pixel"
    rounding: Rounding = "round_prefer_floor"  # of nearest
    axes: tuple[int, ...] | None = None
    cubic_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    arithmetic: Arithmetic = "onnxruntime"  # of nearest

    shape_operands = (1,)

    def infer(self, x: Value, target: Value) -> TensorType:
        shape = list(x.dims)
        numbers = target.data
        for index, axis in enumerate(self._axes(x.rank, numbers)):
            shape[axis] = None if numbers is None else _new_size(shape[axis], numbers.ravel()[index])
        return x.type.with_shape(shape)

    def evaluate(self, x: Array, target: Array) -> Array:
        y = x
        for axis, (indices, weights) in self.taps(x.shape, target).items():
            if self.mode == "nearest":
                y = y.take(indices[:, 0], axis)
            else:
                spread = weights.astype(np.result_type(y, np.float32)).T.reshape(
                    -1, len(weights), *[1] * (x.ndim - 1 - axis)
                )
                y = reduce(np.add, (y.take(at, axis) * weight for at, weight in zip(indices.T, spread, strict=True)))
        return np.rint(y) if x.dtype.kind in "iu" and self.mode != "nearest" else y

    def taps(self, sizes: tuple[int, ...], target: Array) -> dict[int, tuple[Array, Array]]:
        """For each axis that changes, which inputs each output mixes and by how much: two arrays of [outputs, taps]."""
        axes = self._axes(len(sizes), target)
        counts = [_new_size(sizes[axis], number) or 0 for axis, number in zip(axes, target.ravel(), strict=True)]
        if self.mode == "nearest" and counts == [sizes[axis] for axis in axes]:
            return {}  # runtimes then copy, even if a scale is not quite 1
        result = {}
        for axis, count, number in zip(axes, counts, target.ravel(), strict=True):
            size = sizes[axis]
            require(size or not count, "an empty axis cannot be enlarged")
            scale = float(number) if target.dtype.kind == "f" else count / size if count else 1
            if count == size and (np.float32(scale) == 1 or self.arithmetic == "openvino"):
                continue
            require_memory(count * _TABLE_BYTES, f"resizing an axis to {count:,}")
            places = self._places(size, count, scale)
            if self.mode == "nearest":
                indices, weights = self._nearest(places)
            else:
                indices, weights = self._mix(places, size, float(np.float32(scale)))
            result[axis] = indices.clip(0, size - 1), weights
        return result

    def known_sizes(self, x: Value, target: Value) -> tuple[int, ...] | None:
        """Sizes for `taps`, with 1 for an open one that is not resized; or None if the taps are not known yet."""
        if x.shape is None or target.data is None:
            return None
        if any(x.shape[axis] is None for axis in self._axes(x.rank, None)):
            return None
        return tuple(1 if size is None else size for size in x.shape)

    def picks_like(self, other: "Resize", sizes: tuple[int, ...], target: Array) -> bool:
        """Whether two nearest-neighbour resizes take the same elements from an input of these sizes."""
        ours = self.taps(sizes, target)
        theirs = other.taps(sizes, target)
        return ours.keys() == theirs.keys() and all(np.array_equal(ours[axis][0], theirs[axis][0]) for axis in ours)

    def _axes(self, rank: int, target: Array | None) -> tuple[int, ...]:
        axes = axes_of(range(rank) if self.axes is None else self.axes, rank)
        require(target is None or target.size == len(axes), f"{len(axes)} axes need as many sizes or scales")
        return axes

    def _places(self, size: int, count: int, scale: float) -> Array:
        """Where each output lies in the input. In float32, as other runtimes have it, so that ties fall alike."""
        at = np.arange(count, dtype=np.float32)
        if count == 1 and self.coordinates in ("align_corners", "pytorch_half_pixel"):
            return at
        if self.coordinates == "align_corners":
            if self.arithmetic == "onnxruntime" or size <= 1:
                return at * (size - 1) / (count - 1)
            if self.arithmetic == "mindspore":
                return at / np.float32((count - 1) / (size - 1))
            return at * np.float32((size - 1) / (count - 1))
        if self.coordinates == "half_pixel_symmetric" and size:
            shift = np.float32(size / 2) * (1 - count / (np.float32(scale) * size))
            return np.asarray(shift + (at + np.float64(0.5)) / np.float32(scale) - 0.5, np.float32)
        if self.coordinates != "asymmetric":
            at += 0.5
        places: Array = at * np.float32(1 / scale) if self.arithmetic == "tensorflow" else at / np.float32(scale)
        return places if self.coordinates in ("asymmetric", "tf_half_pixel_for_nn") else places - 0.5

    def _nearest(self, places: Array) -> tuple[Array, Array]:
        below = np.floor(places)
        past_the_middle = places - below - 0.5
        tie = np.float32(ONNXRUNTIME_TIE if self.arithmetic == "onnxruntime" else 0)
        if self.rounding == "round_prefer_floor":
            rounded = below + (past_the_middle > tie)
        elif self.rounding == "round_prefer_ceil":
            rounded = below + (past_the_middle >= -tie)
        else:
            rounded = below if self.rounding == "floor" else np.ceil(places)
        return rounded.astype(np.int64)[:, None], np.ones((len(places), 1))

    def _mix(self, places: Array, size: int, scale: float) -> tuple[Array, Array]:
        squeeze = min(scale, 1) if self.antialias else 1  # shrinking widens the filter
        radius = math.ceil((1 if self.mode == "linear" else 2) / squeeze)
        require_memory(max(len(places), 1) * radius * _TABLE_BYTES, f"a filter that reaches over {radius:,} cells")
        indices = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - radius, radius + 1)
        d, a = np.abs(indices - places[:, None]) * squeeze, self.cubic_a
        if self.mode == "linear":
            weights = np.maximum(1 - d, 0)
        else:
            weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (d < 2) * a * (((d - 5) * d + 8) * d - 4))
        if self.exclude_outside:
            weights = weights * ((indices >= 0) & (indices < size))
        return indices, weights / weights.sum(1, keepdims=True)


def _new_size(size: int | None, number: np.number) -> int | None:
    if isinstance(number, np.integer):
        require(number >= 0, f"size {number} is negative")
        return int(number)
    require(0 < float(number) <= MAX_ELEMENTS, f"scale {number} is not a positive number of a usable size")
    return None if size is None else math.floor(np.float32(size) * np.float32(number))
