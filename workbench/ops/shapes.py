"""Operators that change a tensor's shape or the order of its elements, or make one from a shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Op, Value
from workbench.ops.axes import (
    axes_of,
    broadcast,
    integers,
    known,
    length_of,
    one_number,
    open_shape,
    product,
    same_dtype,
)
from workbench.tensors import types
from workbench.tensors.types import INT64, Array, TensorType


class Identity(Op):
    rearranges = True

    def infer(self, x: Value) -> TensorType:
        return x.type

    def evaluate(self, x: Array) -> Array:
        return x


class Shape(Op):
    """The input's sizes, as int64."""

    def infer(self, x: Value) -> TensorType:
        return TensorType(INT64, (None if x.shape is None else x.rank,))

    def known_result(self, x: Value) -> Array | None:
        return np.array(x.shape, INT64) if x.type.is_static else None

    def evaluate(self, x: Array) -> Array:
        return np.array(x.shape, INT64)


class Reshaping(Op):
    """The base of those that keep the elements in their order. The second input says how the shape changes."""

    shape_operands = (1,)
    rearranges = True

    def new_shape(self, shape: types.Shape | None, numbers: Sequence[int]) -> types.Shape | None:
        raise NotImplementedError

    def new_rank(self, rank: int | None, count: int) -> int | None:
        raise NotImplementedError

    def infer(self, x: Value, operand: Value) -> TensorType:
        numbers = known(operand)
        count = length_of(operand)
        if numbers is not None:
            return x.type.with_shape(self.new_shape(x.shape, numbers))
        rank = None if x.shape is None else x.rank
        return x.type.with_shape(open_shape(None if count is None else self.new_rank(rank, count)))

    def evaluate(self, x: Array, operand: Array) -> Array:
        return x.reshape(self.new_shape(x.shape, integers(operand)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Reshape(Reshaping):
    """-1 takes what is left over. 0 copies the input's size on that axis, unless `allow_zero`."""

    allow_zero: bool = False

    def new_rank(self, rank: int | None, count: int) -> int:
        return count

    def new_shape(self, shape: types.Shape | None, numbers: Sequence[int]) -> types.Shape:
        require(min(numbers, default=0) >= -1 and numbers.count(-1) <= 1, f"{list(numbers)} is not a shape")
        copied = [] if self.allow_zero else [axis for axis, number in enumerate(numbers) if number == 0]
        if shape is None:
            return tuple(None if number == -1 or axis in copied else number for axis, number in enumerate(numbers))
        misfit = f"cannot reshape {list(shape)} to {list(numbers)}"
        require(all(axis < len(shape) for axis in copied), misfit)
        # A copied size cancels out, which lets -1 be worked out while the batch is open.
        total = product([size for axis, size in enumerate(shape) if axis not in copied])
        given = math.prod(number for axis, number in enumerate(numbers) if number != -1 and axis not in copied)
        if total is not None and -1 in numbers:
            require(given and total % given == 0, misfit)
        elif total is not None:
            require(total == given or any(shape[axis] == 0 for axis in copied), misfit)
        rest = total // given if total is not None and given else None
        return tuple(shape[axis] if axis in copied else rest if n == -1 else n for axis, n in enumerate(numbers))


class Squeeze(Reshaping):
    """Drops the listed axes of size 1, or all of them if there is no list."""

    def new_rank(self, rank: int | None, count: int) -> int | None:
        return None if rank is None else rank - count

    def new_shape(self, shape: types.Shape | None, numbers: Sequence[int]) -> types.Shape | None:
        if shape is None:
            return None
        axes = axes_of(numbers, len(shape))
        require(all(shape[axis] in (1, None) for axis in axes), f"cannot drop axes {list(axes)} of {list(shape)}")
        return tuple(size for axis, size in enumerate(shape) if axis not in axes)

    def infer(self, x: Value, operand: Value | None = None) -> TensorType:
        if operand is not None:
            return super().infer(x, operand)
        return x.type.with_shape([size for size in x.sizes if size != 1] if x.type.is_static else None)

    def evaluate(self, x: Array, operand: Array | None = None) -> Array:
        return x.squeeze() if operand is None else super().evaluate(x, operand)


class Unsqueeze(Reshaping):
    """Inserts axes of size 1 at the listed places of the result."""

    def new_rank(self, rank: int | None, count: int) -> int | None:
        return None if rank is None else rank + count

    def new_shape(self, shape: types.Shape | None, numbers: Sequence[int]) -> types.Shape | None:
        if shape is None:
            return None
        rank = len(shape) + len(numbers)
        sizes = iter(shape)
        axes = axes_of(numbers, rank)
        return tuple(1 if axis in axes else next(sizes) for axis in range(rank))


@dataclass(frozen=True)
class Transpose(Op):
    """Axis i of the result is axis `perm[i]` of the input."""

    perm: tuple[int, ...]

    rearranges = True

    @property
    def inverse(self) -> "Transpose":
        return Transpose(tuple(self.perm.index(axis) for axis in range(len(self.perm))))

    def infer(self, x: Value) -> TensorType:
        shape = (None,) * len(self.perm) if x.shape is None else x.shape
        require(sorted(self.perm) == list(range(len(shape))), f"{list(self.perm)} does not order the axes of {x.type}")
        return x.type.with_shape(shape[axis] for axis in self.perm)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.perm)


TO_CHANNELS_FIRST = Transpose((0, 3, 1, 2))
TO_CHANNELS_LAST = Transpose((0, 2, 3, 1))


@dataclass(frozen=True)
class BlockShuffle(Op):
    """Moves `block` x `block` squares of x[N, C, H, W] to or from the channels.

    The channels are ordered [row, column, channel], or [channel, row, column] if `channels_outer` (ONNX's CRD).
    """

    block: int
    channels_outer: bool = False

    rearranges = True

    def recipe(self, sizes: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shape to split the input into, and the order in which to read those axes."""
        raise NotImplementedError

    def new_shape(self, shape: types.Shape) -> types.Shape:
        raise NotImplementedError

    def infer(self, x: Value) -> TensorType:
        require(
            self.block > 0 and x.rank == 4, f"needs a positive block size and 4 axes, not {self.block} and {x.type}"
        )
        return x.type.with_shape(self.new_shape(x.dims))

    def evaluate(self, x: Array) -> Array:
        split, perm = self.recipe(x.shape)
        return x.reshape(split).transpose(perm).reshape(self.new_shape(x.shape))  # type: ignore[arg-type]


class DepthToSpace(BlockShuffle):
    def recipe(self, sizes: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        (n, c, h, w) = sizes
        b = self.block
        if self.channels_outer:
            return (n, c // b**2, b, b, h, w), (0, 1, 4, 2, 5, 3)
        return (n, b, b, c // b**2, h, w), (0, 3, 4, 1, 5, 2)

    def new_shape(self, shape: types.Shape) -> types.Shape:
        (n, c, h, w) = shape
        b = self.block
        require((c or 0) % b**2 == 0, f"{c} channels do not fill blocks of {b} x {b}")
        return n, c and c // b**2, h and h * b, w and w * b


class SpaceToDepth(BlockShuffle):
    def recipe(self, sizes: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        (n, c, h, w) = sizes
        b = self.block
        return (n, c, h // b, b, w // b, b), (0, 1, 3, 5, 2, 4) if self.channels_outer else (0, 3, 5, 1, 2, 4)

    def new_shape(self, shape: types.Shape) -> types.Shape:
        (n, c, h, w) = shape
        b = self.block
        require((h or 0) % b == (w or 0) % b == 0, f"{h} x {w} pixels do not fill blocks of {b} x {b}")
        return n, c and c * b**2, h and h // b, w and w // b


class Expand(Op):
    """Broadcasts the input against the shape in the second input."""

    shape_operands = (1,)

    def infer(self, x: Value, shape: Value) -> TensorType:
        sizes = known(shape)
        require(min(sizes or [0]) >= 0, f"{sizes} is not a shape")
        return x.type.with_shape(broadcast(x.shape, open_shape(length_of(shape)) if sizes is None else tuple(sizes)))

    def evaluate(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(integers(shape))))


class Tile(Op):
    """Repeats the input along each axis as often as the second input says."""

    shape_operands = (1,)

    def infer(self, x: Value, repeats: Value) -> TensorType:
        counts = known(repeats)
        if counts is None:
            return x.type.with_shape(open_shape(x.rank))
        require(len(counts) == x.rank and min(counts, default=0) >= 0, f"cannot repeat {x.type} {counts} times")
        return x.type.with_shape(size and size * count for size, count in zip(x.dims, counts, strict=True))

    def evaluate(self, x: Array, repeats: Array) -> Array:
        return np.tile(x, integers(repeats))


class Range(Op):
    """From start (first input) up to limit (second) in steps of delta (third)."""

    shape_operands = (0, 1, 2)

    def infer(self, *bounds: Value) -> TensorType:
        require(len(bounds) == 3, f"it takes a start, a limit and a step, not {len(bounds)} inputs")
        same_dtype(*bounds)
        for bound, what in zip(bounds, ("the start", "the limit", "the step"), strict=True):
            one_number(bound, what)
        data = [array for value in bounds if (array := value.data) is not None]
        return TensorType(bounds[0].dtype, (self._count(*data) if len(data) == 3 else None,))

    def evaluate(self, start: Array, limit: Array, delta: Array) -> Any:
        return start.item() + np.arange(self._count(start, limit, delta)) * delta.item()

    @staticmethod
    def _count(*bounds: Array) -> int:
        require(all(bound.size == 1 and math.isfinite(bound.item()) for bound in bounds), "needs three finite numbers")
        start, limit, delta = (bound.item() for bound in bounds)
        require(delta != 0, "the step is zero")
        return max(
            0, int(-((start - limit) // delta)) if isinstance(delta, int) else math.ceil((limit - start) / delta)
        )
