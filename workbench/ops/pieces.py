"""Operators that cut tensors into boxes, join them, or pad them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Op, Value
from workbench.limits import MAX_PARTS, at_most
from workbench.ops.axes import agree, axes_of, axis_of, integers, known, one_number, open_shape, same_dtype
from workbench.ops.window import Pads, paired
from workbench.tensors.types import Array, TensorType


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    def infer(self, *inputs: Value) -> TensorType:
        require(inputs, "there is nothing to join")
        same_dtype(*inputs)
        axis = axis_of(self.axis, agree((x.rank for x in inputs), "the inputs' ranks") or 0)
        shape = [
            (None if None in sizes else sum(sizes)) if at == axis else agree(sizes, f"the inputs' sizes on axis {at}")
            for at, sizes in enumerate(zip(*(x.dims for x in inputs), strict=True))
        ]
        return inputs[0].type.with_shape(shape)

    def evaluate(self, *inputs: Array) -> Array:
        return np.concatenate(inputs, self.axis)


@dataclass(frozen=True)
class Split(Op):
    """Into `parts` results, whose lengths are the second input. With none they are equal, but for a shorter last."""

    axis: int
    parts: int

    shape_operands = (1,)

    def lengths(self, size: int | None, given: list[int] | None) -> Sequence[int | None]:
        if given is None and size is not None:
            each = -(-size // self.parts)
            given = [each] * (self.parts - 1) + [size - each * (self.parts - 1)]
        if given is None:
            return [None] * self.parts
        fit = len(given) == self.parts and min(given) >= 0 and size in (None, sum(given))
        require(fit, f"cannot split an axis of {size} into {self.parts} parts of {given}")
        return given

    def infer(self, x: Value, lengths: Value | None = None) -> tuple[TensorType, ...]:
        require(at_most(MAX_PARTS, self.parts, "parts") > 0, "there must be at least one part")
        if x.shape is None:
            return (x.type,) * self.parts
        axis = axis_of(self.axis, x.rank)
        given = None if lengths is None else known(lengths)
        sizes = self.lengths(None if lengths is not None and given is None else x.shape[axis], given)
        return tuple(x.type.with_shape((*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sizes)

    def evaluate(self, x: Array, lengths: Array | None = None) -> tuple[Array, ...]:
        sizes: Any = self.lengths(x.shape[self.axis], None if lengths is None else integers(lengths))
        return tuple(np.split(x, np.cumsum(sizes[:-1], dtype=int), self.axis))


class Slice(Op):
    """Python's slicing. The inputs are x, starts, ends, axes and steps."""

    shape_operands = (1, 2, 3, 4)
    selects = True

    @staticmethod
    def slices(rank: int, starts: list[int], ends: list[int], axes: list[int], steps: list[int]) -> tuple[slice, ...]:
        require(len(starts) == len(ends) == len(axes) == len(steps), "starts, ends, axes and steps differ in length")
        require(0 not in steps, "a step is zero")
        chosen = dict(zip(axes_of(axes, rank), map(slice, starts, ends, steps), strict=True))
        return tuple(chosen.get(axis, slice(None)) for axis in range(rank))

    def infer(self, x: Value, starts: Value, ends: Value, axes: Value, steps: Value) -> TensorType:
        given = [numbers for value in (starts, ends, axes, steps) if (numbers := known(value)) is not None]
        if len(given) == 4:
            parts = zip(x.dims, self.slices(x.rank, *given), strict=True)
            return x.type.with_shape(size and len(range(size)[part]) for size, part in parts)
        listed = known(axes)
        cut = range(x.rank) if listed is None else axes_of(listed, x.rank)
        return x.type.with_shape(None if axis in cut else size for axis, size in enumerate(x.dims))

    def evaluate(self, x: Array, *operands: Array) -> Array:
        return x[self.slices(x.ndim, *map(integers, operands))]


@dataclass(frozen=True)
class Pad(Op):
    """The inputs are x, the pads of every axis (all starts, then all ends; negative ones cut) and a scalar fill."""

    mode: Literal["constant", "reflect", "edge", "wrap", "symmetric"] = "constant"

    shape_operands = (1,)

    @staticmethod
    def widths(rank: int, pads: list[int]) -> Pads:
        require(len(pads) == 2 * rank, f"{rank} axes need {2 * rank} pads, not {len(pads)}")
        return paired(pads)

    def infer(self, x: Value, pads: Value, fill: Value) -> TensorType:
        same_dtype(x, fill)
        one_number(fill, "the fill")
        numbers = known(pads)
        if numbers is None:
            return x.type.with_shape(open_shape(x.rank))
        sizes = (None,) * (len(numbers) // 2) if x.shape is None else x.shape
        widths = self.widths(len(sizes), numbers)
        shape = [None if size is None else size + sum(width) for size, width in zip(sizes, widths, strict=True)]
        require(all(size is None or size >= 0 for size in shape), f"pads {numbers} cut more than {x.type} has")
        bare = (
            size is not None and 0 < size <= sum(max(each, 0) for each in width)
            for size, width in zip(shape, widths, strict=True)
        )
        require(self.mode == "constant" or not any(bare), f"pads {numbers} leave nothing of {x.type} to repeat")
        return x.type.with_shape(shape)

    def evaluate(self, x: Array, pads: Array, fill: Array) -> Any:
        widths = self.widths(x.ndim, integers(pads))
        if not widths:
            return x
        added = np.maximum(widths, 0)
        kept = tuple(slice(max(0, -before), after if after < 0 else None) for before, after in widths)
        if self.mode == "constant":  # a cut may then reach through the tensor into the padding of its other end
            return np.pad(x, added, constant_values=fill.reshape(()))[kept]
        return np.pad(x[kept], added, self.mode)
