"""Operators that combine the elements along some axes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Op, Value
from workbench.ops.axes import agree, axes_of, axis_of, broadcast, integers, known, length_of, one_number, open_shape
from workbench.ops.pooling import highest, lowest
from workbench.tensors.types import INT64, Array, TensorType, is_float


@dataclass(frozen=True)
class Reduce(Op):
    """Over the axes in the second input, or over all if there is none. An empty list reduces nothing."""

    keepdims: bool = True

    shape_operands = (1,)

    def infer(self, x: Value, axes: Value | None = None) -> TensorType:
        listed = range(x.rank) if axes is None else known(axes)
        if listed is None:
            count = 0 if self.keepdims or axes is None else length_of(axes)
            return TensorType(x.dtype, open_shape(None if count is None else x.rank - count))
        reduced = axes_of(listed, x.rank)
        kept = (
            1 if axis in reduced else size for axis, size in enumerate(x.dims) if self.keepdims or axis not in reduced
        )
        return TensorType(x.dtype, tuple(kept))

    def evaluate(self, x: Array, axes: Array | None = None) -> Any:
        return self.combine(x, axis=None if axes is None else axes_of(integers(axes), x.ndim), keepdims=self.keepdims)

    def combine(self, x: Array, **where: Any) -> Any:
        raise NotImplementedError


class ReduceSum(Reduce):
    def combine(self, x: Array, **where: Any) -> Any:
        return x.sum(**where)


class ReduceMean(Reduce):
    def combine(self, x: Array, **where: Any) -> Any:
        total = x.sum(**where)
        return total / (x.size // max(total.size, 1))


class ReduceProd(Reduce):
    def combine(self, x: Array, **where: Any) -> Any:
        return x.prod(**where)


class ReduceMax(Reduce):
    def combine(self, x: Array, **where: Any) -> Any:
        return x.max(initial=lowest(x.dtype), **where)


class ReduceMin(Reduce):
    def combine(self, x: Array, **where: Any) -> Any:
        return x.min(initial=highest(x.dtype), **where)


@dataclass(frozen=True)
class ArgExtreme(Op):
    """The int64 index of the extreme along `axis`: the first of several, or the `last`."""

    axis: int
    keepdims: bool = True
    last: bool = False

    def infer(self, x: Value) -> TensorType:
        if x.shape is None:
            return TensorType(INT64, None)
        axis = axis_of(self.axis, x.rank)
        require(x.shape[axis] != 0, "an empty axis has no extreme")
        return TensorType(INT64, (*x.shape[:axis], *[1] * self.keepdims, *x.shape[axis + 1 :]))

    def evaluate(self, x: Array) -> Any:
        find = np.argmax if isinstance(self, ArgMax) else np.argmin
        index = find(np.flip(x, self.axis) if self.last else x, self.axis, keepdims=self.keepdims)
        return x.shape[self.axis] - 1 - index if self.last else index


class ArgMax(ArgExtreme):
    pass


class ArgMin(ArgExtreme):
    pass


@dataclass(frozen=True)
class TopK(Op):
    """The k (second input) largest or smallest values along `axis`, in order, and their indices; ties keep theirs."""

    axis: int = -1
    largest: bool = True

    shape_operands = (1,)

    def infer(self, x: Value, k: Value) -> tuple[TensorType, TensorType]:
        shape = x.shape
        if shape is not None:
            axis = axis_of(self.axis, x.rank)
            counts = known(k)
            count = None if counts is None else self._count(counts, shape[axis])
            shape = (*shape[:axis], count, *shape[axis + 1 :])
        return x.type.with_shape(shape), TensorType(INT64, shape)

    def evaluate(self, x: Array, k: Array) -> tuple[Array, Array]:
        axis = self.axis
        size = x.shape[self.axis]
        count = self._count(integers(k), size)
        if 0 < count < size // 4 and size > 500 and x.size and x.dtype == np.float32 and not np.isnan(x).any():
            order = np.apply_along_axis(_smallest, axis, -x if self.largest else x, count)
        elif self.largest:  # negating would break unsigned integers
            order = size - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)
        else:
            order = np.argsort(x, axis, kind="stable")
        order = order.take(np.arange(count), axis)
        return np.take_along_axis(x, order, axis), order

    @staticmethod
    def _count(k: list[int], size: int | None) -> int:
        require(len(k) == 1 and k[0] >= 0 and (size is None or k[0] <= size), f"k is {k} on an axis of {size}")
        return k[0]


def _smallest(line: Array, count: int) -> Array:
    """The start of a stable argsort, without sorting the rest."""
    near = np.flatnonzero(line <= np.partition(line, count - 1)[count - 1])
    return near[np.argsort(line[near], kind="stable")[:count]]


@dataclass(frozen=True)
class CumSum(Op):
    """Running sums along the axis in the second input."""

    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Value, axis: Value) -> TensorType:
        one_number(axis, "the axis")
        return TensorType(x.dtype, x.shape)

    def evaluate(self, x: Array, axis: Array) -> Array:
        along = axis_of(int(axis.item()), x.ndim)
        step = -1 if self.reverse else 1
        terms = np.moveaxis(x, along, 0)[::step]
        if self.exclusive:
            terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
        return np.moveaxis(terms.cumsum(0)[::step], 0, along)


@dataclass(frozen=True)
class AlongAxis(Op):
    axis: int

    def infer(self, x: Value) -> TensorType:
        require(is_float(x.dtype), f"the input must hold floats, not {x.dtype}")
        axis_of(self.axis, x.rank)
        return TensorType(x.dtype, x.shape)

    def shifted(self, x: Array) -> Any:
        """Subtracting the maximum keeps exp from overflowing."""
        return x - x.max(self.axis, keepdims=True, initial=-np.inf)


class Softmax(AlongAxis):
    """Exponentials scaled to sum to one along `axis`."""

    def evaluate(self, x: Array) -> Any:
        e = np.exp(self.shifted(x))
        return e / e.sum(self.axis, keepdims=True)


class LogSoftmax(AlongAxis):
    def evaluate(self, x: Array) -> Any:
        x = self.shifted(x)
        return x - np.log(np.exp(x).sum(self.axis, keepdims=True))


@dataclass(frozen=True)
class Normalize(Op):
    """Zero mean and unit variance over `axis` and all later axes.

    Layer, instance and group normalisation are this, with reshapes around it and a `Mul` and an `Add` after it.
    """

    axis: int
    epsilon: float

    def infer(self, x: Value) -> TensorType:
        require(is_float(x.dtype), f"the input must hold floats, not {x.dtype}")
        axis_of(self.axis, x.rank)
        return TensorType(x.dtype, x.shape)

    def evaluate(self, x: Array) -> Any:
        axes = tuple(range(self.axis % x.ndim, x.ndim))
        centred = x - ReduceMean().combine(x, axis=axes, keepdims=True)
        return centred / np.sqrt(ReduceMean().combine(centred * centred, axis=axes, keepdims=True) + self.epsilon)


@dataclass(frozen=True)
class BatchNorm(Op):
    """Inference on x[N, C, ...]. The other inputs are scale, bias, mean and variance, each of [C]."""

    epsilon: float

    def infer(self, x: Value, *statistics: Value) -> TensorType:
        require(len(statistics) == 4, "needs a scale, a bias, a mean and a variance")
        require(x.rank >= 2 and all(item.rank == 1 for item in statistics), "needs x[N, C, ...] and statistics of [C]")
        channels = agree([x.dims[1], *(item.dims[0] for item in statistics)], "the numbers of channels")
        return TensorType(x.dtype, broadcast(x.shape, (channels, *[1] * (x.rank - 2))))

    def evaluate(self, x: Array, *statistics: Array) -> Any:
        scale, bias, mean, variance = (item.reshape(-1, *[1] * (x.ndim - 2)) for item in statistics)
        return (x - mean) / np.sqrt(variance + self.epsilon) * scale + bias
