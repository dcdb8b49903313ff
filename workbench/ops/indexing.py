"""Operators that read or write at indices held in a tensor. A negative index counts from the end."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Op, Value
from workbench.ops.axes import axis_of, one_number, same_dtype
from workbench.tensors.boxes import intersection_over_union
from workbench.tensors.types import INT64, Array, TensorType, is_float


def checked(indices: Array, size: int) -> Array:
    """The indices counted from the front, once they are known to lie on an axis of this size."""
    require(indices.dtype.kind in "iu", f"indices must be integers, not {indices.dtype}")
    outside = indices[(indices < -size) | (indices >= size)]
    if outside.size:
        require(False, f"index {outside.flat[0]} is out of range for an axis of {size}")
    return np.where(indices < 0, indices.astype(INT64) + size, indices).astype(INT64)


def _along(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """The places in `x` that are those of `indices`, but for `axis`, where they are its values."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = checked(indices, x.shape[axis])
    return tuple(places)


def _tuples(sizes: tuple[int, ...], indices: Array) -> tuple[Array, ...]:
    require(indices.shape[-1] <= len(sizes), f"{indices.shape[-1]} indices are too many for {len(sizes)} axes")
    return tuple(checked(indices[..., axis], sizes[axis]) for axis in range(indices.shape[-1]))


@dataclass(frozen=True)
class Gather(Op):
    """NumPy's `take`."""

    axis: int = 0

    def infer(self, x: Value, indices: Value) -> TensorType:
        axis = axis_of(self.axis, x.rank)
        return x.type.with_shape((*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :]))

    def evaluate(self, x: Array, indices: Array) -> Any:
        return x.take(checked(indices, x.shape[self.axis]), self.axis)


@dataclass(frozen=True)
class GatherElements(Op):
    """The result has the shape of the indices, which choose along `axis`."""

    axis: int = 0

    def infer(self, x: Value, indices: Value) -> TensorType:
        require(x.rank == indices.rank, f"{x.type} and indices {indices.type} differ in rank")
        axis_of(self.axis, x.rank)
        return x.type.with_shape(indices.shape)

    def evaluate(self, x: Array, indices: Array) -> Array:
        return x[_along(x, indices, self.axis)]


@dataclass(frozen=True)
class GatherND(Op):
    """The last axis of the indices holds tuples, which index `x` after its first `batch_axes` axes."""

    batch_axes: int = 0

    def infer(self, x: Value, indices: Value) -> TensorType:
        require(indices.rank > self.batch_axes, f"indices {indices.type} have too few axes")
        depth = indices.dims[-1]
        return x.type.with_shape(None if depth is None else (*indices.dims[:-1], *x.dims[self.batch_axes + depth :]))

    def evaluate(self, x: Array, indices: Array) -> Array:
        batch = np.indices(indices.shape[:-1], sparse=True)[: self.batch_axes]
        return x[(*batch, *_tuples(x.shape[self.batch_axes :], indices))]


@dataclass(frozen=True)
class Scatter(Op):
    """A copy of x (first input) with updates (third) written at indices (second), or combined with what is there."""

    reduction: Literal["none", "add", "mul", "max", "min"] = "none"

    def infer(self, x: Value, indices: Value, updates: Value) -> TensorType:
        same_dtype(x, updates)
        return x.type

    def write(self, x: Array, places: tuple[Array, ...], updates: Array) -> Array:
        y = x.copy()
        if self.reduction == "none":
            y[places] = updates
        else:
            combine: Any = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[self.reduction]
            combine.at(y, places, updates)
        return y


class ScatterND(Scatter):
    """The inverse of `GatherND`."""

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        return self.write(x, _tuples(x.shape, indices), updates)


@dataclass(frozen=True)
class ScatterElements(Scatter):
    """The inverse of `GatherElements`."""

    axis: int = 0

    def infer(self, x: Value, indices: Value, updates: Value) -> TensorType:
        if x.shape is not None:
            axis_of(self.axis, x.rank)
        return super().infer(x, indices, updates)

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        return self.write(x, _along(x, indices, self.axis), updates)


class NonZero(Op):
    """The places of the elements that are not zero, as [rank, count]."""

    def infer(self, x: Value) -> TensorType:
        return TensorType(INT64, (None if x.shape is None else x.rank, None))

    def evaluate(self, x: Array) -> Array:
        if x.ndim == 0:
            return np.argwhere(x).T
        places = np.flatnonzero(x.astype(bool, copy=False))  # many times quicker than argwhere
        return places[None] if x.ndim == 1 else np.array(np.unravel_index(places, x.shape))


@dataclass(frozen=True)
class NonMaxSuppression(Op):
    """Rows of (batch, class, box) for the boxes that survive, best first within each class.

    The inputs are boxes [B, N, 4], scores [B, classes, N] and three scalars: the most to keep of a class, the overlap
    (intersection over union) above which a box is dropped, and the score that it must exceed. A box is two opposite
    corners, or its centre and size if `centred`.
    """

    centred: bool = False

    def infer(self, boxes: Value, scores: Value, *limits: Value) -> TensorType:
        require(is_float(boxes.dtype) and is_float(scores.dtype), "boxes and scores must be floats")
        for limit in limits:
            one_number(limit, "each limit")
        return TensorType(INT64, (None, 3))

    def evaluate(self, boxes: Array, scores: Array, *limits: Array) -> Array:
        require(scores.ndim == 3 and boxes.shape == (len(scores), scores.shape[2], 4), "boxes and scores do not match")
        most, overlap, floor = (limit.item() for limit in limits)
        a, b = np.split(np.ascontiguousarray(boxes.swapaxes(1, 2)), 2, 1)  # NumPy is slow along an axis of two
        ends = [a - b / 2, a + b / 2] if self.centred else [np.minimum(a, b), np.maximum(a, b)]
        return self.choose(np.concatenate(ends, 1), scores, most, overlap, floor)

    def choose(self, corners: Array, scores: Array, most: int, overlap: float, floor: float) -> Array:
        """The result, for corners[B, 4, N] that have the two low coordinates first."""
        rows = [np.empty((0, 3), INT64)]
        for batch, kind in np.argwhere((scores > floor).any(2)):
            waiting = np.flatnonzero(scores[batch, kind] > floor)
            waiting = waiting[np.argsort(-scores[batch, kind, waiting], kind="stable")]
            kept = waiting[_survivors(corners[batch].take(waiting, 1).T, overlap, most)]
            rows.append(np.stack(np.broadcast_arrays(batch, kind, kept), 1))
        return np.concatenate(rows)


def _survivors(boxes: Array, overlap: float, most: int) -> Array:
    """The positions of those that are kept, of boxes [N, 4] of (low, low, high, high) that come best first."""
    alive = np.ones(len(boxes), bool)
    kept = list[int]()
    while len(kept) < most and alive.any():
        kept.append(best := int(alive.argmax()))
        alive &= intersection_over_union(boxes[best], boxes) <= overlap
        alive[best] = False
    return np.array(kept, INT64)
