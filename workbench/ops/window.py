"""The geometry of a window that slides over the spatial axes, shared by convolution and pooling."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Literal, TypeAlias

import numpy as np

from workbench.errors import require
from workbench.limits import MAX_PADDING, at_most, require_memory
from workbench.tensors.types import Array, Shape

Pads: TypeAlias = tuple[tuple[int, int], ...]  # (before, after) on each spatial axis
Padding: TypeAlias = Pads | Literal["same_upper", "same_lower"]  # which side gets the odd cell: the end or the start


@dataclass(frozen=True)
class Window:
    """With `ceil`, a last window may overhang the padding, but never starts in it."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    ceil: bool = False

    def __post_init__(self) -> None:
        explicit = () if isinstance(self.padding, str) else (self.padding,)
        lengths = {len(part) for part in (self.kernel, self.strides, self.dilations, *explicit)}
        require(len(lengths) == 1, "the kernel, strides, dilations and pads differ in their number of axes")
        require(self.kernel, "the window has no axes")
        require(min(1, *self.kernel, *self.strides, *self.dilations) == 1, "kernel, strides and dilations must be >= 1")
        at_most(
            2**31, max((*self.strides, *self.dilations, *self.spans), default=1), "cells in a window's reach or stride"
        )

    @cached_property
    def spans(self) -> tuple[int, ...]:
        """How many input cells the dilated kernel stretches over."""
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True))

    def pads(self, sizes: Sequence[int]) -> Pads:
        return tuple(self._pads(axis, size) for axis, size in enumerate(sizes))

    def output_shape(self, sizes: Shape) -> Shape:
        require(len(sizes) == len(self.kernel), f"the input has {len(sizes)} spatial axes, not {len(self.kernel)}")
        return tuple(None if size is None else self._count(axis, size) for axis, size in enumerate(sizes))

    def counts(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """The number of windows along each axis."""
        return tuple(self._count(axis, size) for axis, size in enumerate(sizes))

    def taps(self, x: Array, fill: float) -> Iterator[Array]:
        """For each cell of the kernel, in C order, what it sees of x[N, C, ...] in every window."""
        sizes = x.shape[2:]
        counts = self.counts(sizes)
        befores = [before for before, _ in self.pads(sizes)]
        reach = [max(0, (n - 1) * step + span) for n, step, span in zip(counts, self.strides, self.spans, strict=True)]
        afters = [max(0, end - before - size) for end, before, size in zip(reach, befores, sizes, strict=True)]
        widths = [(0, 0), (0, 0), *zip(befores, afters, strict=True)]
        require_memory(x.itemsize * math.prod(map(add, x.shape, map(sum, widths))), "the padded input")
        padded = np.pad(x, widths, constant_values=x.dtype.type(fill)) if any(befores + afters) else x
        for cell in np.ndindex(*self.kernel):
            yield padded[self.reached(cell, counts)]

    def reached(self, cell: Sequence[int], counts: Sequence[int]) -> tuple[slice, ...]:
        """The places in the padded x[N, C, ...] that one cell of the kernel visits."""
        parts = zip(cell, self.dilations, self.strides, counts, strict=True)
        return slice(None), slice(None), *(slice(at * gap, at * gap + n * step, step) for at, gap, step, n in parts)

    def _pads(self, axis: int, size: int) -> tuple[int, int]:
        if not isinstance(self.padding, str):
            require(min(self.padding[axis]) >= 0, f"pads {list(self.padding)} must not be negative")
            return self.padding[axis]
        stride = self.strides[axis]
        return split_padding(max(0, (-(-size // stride) - 1) * stride + self.spans[axis] - size), self.padding)

    def _count(self, axis: int, size: int) -> int:
        (before, after) = self._pads(axis, size)
        stride = self.strides[axis]
        span = self.spans[axis]
        at_most(MAX_PADDING, max(before, after), "cells of padding")
        room = size + before + after - span + (stride - 1 if self.ceil else 0)
        require(room >= 0 or size == 0, f"a window of {span} does not fit in an axis of {size}")
        count = max(0, room // stride + 1)
        return count - 1 if self.ceil and count and (count - 1) * stride >= size + before else count


def split_padding(total: int, mode: str) -> tuple[int, int]:
    half = total // 2
    return (half, total - half) if mode == "same_upper" else (total - half, half)


def paired(pads: Sequence[int]) -> Pads:
    """From ONNX's order: all the starts, then all the ends."""
    require(len(pads) % 2 == 0, f"pads {list(pads)} must have a start and an end for each axis")
    half = len(pads) // 2
    return tuple((int(before), int(after)) for before, after in zip(pads[:half], pads[half:], strict=True))
