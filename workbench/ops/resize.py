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

    shape_operands = (1,)

    def infer(self, x: Value, target: Value) -> TensorType:
        shape, numbers = list(x.dims), target.data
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
        result = {}
        for axis, number in zip(self._axes(len(sizes), target), target.ravel(), strict=True):
            size, count = sizes[axis], _new_size(sizes[axis], number) or 0
            require(size or not count, "an empty axis cannot be enlarged")
            scale = np.float32(number if target.dtype.kind == "f" else count / size if count else 1)
            if scale != 1 or count != size:
                require_memory(count * _TABLE_BYTES, f"resizing an axis to {count:,}")
                places = self._places(size, count, scale)
                mix = self._nearest(places) if self.mode == "nearest" else self._mix(places, size, float(scale))
                result[axis] = mix[0].clip(0, size - 1), mix[1]
        return result

    def _axes(self, rank: int, target: Array | None) -> tuple[int, ...]:
        axes = axes_of(range(rank) if self.axes is None else self.axes, rank)
        require(target is None or target.size == len(axes), f"{len(axes)} axes need as many sizes or scales")
        return axes

    def _places(self, size: int, count: int, scale: np.float32) -> Array:
        """Where each output lies in the input. In float32, as other runtimes have it, so that ties fall alike."""
        at = np.arange(count, dtype=np.float32)
        if self.coordinates == "asymmetric":
            return at / scale
        if self.coordinates == "align_corners":
            return at * (size - 1) / max(count - 1, 1)
        if self.coordinates == "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        if self.coordinates == "pytorch_half_pixel" and count == 1:
            return at
        shift = (size - count / scale) / 2 if self.coordinates == "half_pixel_symmetric" else 0
        return np.asarray((at + 0.5) / scale - 0.5 + shift)

    def _nearest(self, places: Array) -> tuple[Array, Array]:
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(self.rounding, 0)
        rounded = (np.ceil if self.rounding in ("ceil", "round_prefer_floor") else np.floor)(places + shift)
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
