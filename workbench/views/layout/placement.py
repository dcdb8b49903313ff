"""The address of each element of a tensor, and the element at each address."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from workbench.backends.memory import View
from workbench.errors import InputError
from workbench.tensors import layout
from workbench.tensors.layout import CACHE_LINE, Sizes
from workbench.tensors.types import DType


class Term(NamedTuple):
    """One digit of an address: `index[axis] // unit % size`, times `stride` bytes. A blocked axis has two."""

    axis: int
    size: int
    stride: int
    unit: int = 1

    def digit(self, index: Sizes) -> int:
        return index[self.axis] // self.unit % self.size


@dataclass(frozen=True)
class Placement:
    """Addresses count from the start of the first cache line that the tensor touches.

    `axes` has a letter for each axis. The element whose indices are all 0 is at `origin`. Packed weights have the
    biases of each panel in a row before its weights, `bias_row` bytes long.
    """

    title: str
    shape: Sizes
    axes: str
    dtype: DType
    terms: tuple[Term, ...]
    origin: int = 0
    bias_row: int = 0

    @classmethod
    def strided(cls, shape: Sizes, strides: Sizes, dtype: DType, axes: str, address: int = 0) -> "Placement":
        """As NumPy has it, with the first element at `address`."""
        low, _ = layout.extent(shape, strides, dtype.itemsize)
        order = layout.order_of(shape, strides)
        if layout.is_dense(shape, strides, dtype.itemsize):
            order = tuple(range(len(shape)))
        elif axes == "NCHW" and layout.is_dense(shape, strides, dtype.itemsize, layout.channels_last(4)):
            order = layout.channels_last(4)
        title = "".join(axes[axis] for axis in order) or "scalar"
        title += "" if layout.is_dense(shape, strides, dtype.itemsize, order) else ", strided"
        terms = tuple(Term(axis, shape[axis], strides[axis]) for axis in order)
        return cls(title, shape, axes, dtype, terms, (address + low) % CACHE_LINE - low)

    @classmethod
    def named(cls, name: str, shape: Sizes, dtype: DType, axes: str) -> "Placement":
        """The axes from slowest to fastest ("NHWC"); those and a block of one ("NCHW8c"); or "packed16"."""
        if (packed := re.fullmatch(r"packed([1-9]\d{0,3})?", name)) and "O" in axes and set(axes) <= set("OIHW"):
            return cls.packed(shape, dtype, axes, int(packed[1] or 16))
        found = re.fullmatch(r"([A-Z]*)(?:([1-9]\d{0,3})([A-Z]))?", name.upper())
        if not found or sorted(found[1]) != sorted(axes) or (found[3] or "") not in axes:
            choices = ", ".join(map(repr, layouts_for(axes)))
            raise InputError(f"{name!r} is not a layout of axes {axes!r}; try {choices}, or name other axes with axes=")
        block = int(found[2] or 1)
        split = axes.index(found[3]) if found[3] else None
        digits = [(at, block if at == split else 1) for at in map(axes.index, found[1])]
        counts = [math.ceil(shape[axis] / unit) for axis, unit in digits]
        if split is not None:
            digits = [*digits, (split, 1)]
            counts = [*counts, block]
        strides = layout.dense_strides(tuple(counts), dtype.itemsize)
        terms = (Term(axis, n, step, unit) for (axis, unit), n, step in zip(digits, counts, strides, strict=True))
        return cls(found[1] + (f"{block}{found[3].lower()}" if found[3] else ""), shape, axes, dtype, tuple(terms))

    @classmethod
    def packed(cls, shape: Sizes, dtype: DType, axes: str, width: int) -> "Placement":
        """Filters as the cpu backend packs them: [panel, bias and then (row, column, input), filter in the panel]."""
        order = "".join(axis for axis in "OHWI" if axis in axes)
        first, *rest = cls.named(f"{order}{width}o", shape, dtype, axes).terms
        row = width * dtype.itemsize
        terms = (first._replace(stride=first.stride + row), *rest)
        return cls(f"panels of {width} filters", shape, axes, dtype, terms, origin=row, bias_row=row)

    @classmethod
    def among(cls, views: Iterable[View], shape: Sizes, axes: str) -> "Placement | None":
        """Where a bank of filters lies, if one of `views` (a step's `reads`, say) has the shape of its panels."""
        filters = shape[axes.index("O")] if "O" in axes and len(axes) == len(shape) else 0
        found = {
            cls.packed(shape, view.dtype, axes, view.shape[-1])
            for view in views
            if view.buffer.role == "constant" and len(view.shape) == 3 and filters
            if view.shape[:2] == (math.ceil(filters / view.shape[-1]), 1 + math.prod(shape) // filters)
        }
        return found.pop() if len(found) == 1 else None

    @classmethod
    def of_view(cls, view: View, axes: str) -> "Placement":
        return cls.strided(view.shape, view.strides, view.dtype, axes, view.buffer.offset + view.offset)

    @cached_property
    def span(self) -> range:
        """The addresses from the first byte to the last, with the padding."""
        counts = tuple(term.size for term in self.terms)
        strides = tuple(term.stride for term in self.terms)
        low, high = layout.extent(counts, strides, self.dtype.itemsize)
        return range(self.origin + low - self.bias_row, self.origin + high)

    def address(self, index: Sizes) -> int:
        return self.origin + sum(term.digit(index) * term.stride for term in self.terms)

    def index_at(self, address: int) -> Sizes | None:
        """An element that starts at `address`. In the padding of a block, its index lies beyond the shape."""
        terms = sorted(self.terms, key=lambda term: -abs(term.stride))
        digits = _digits(address - self.origin, terms)
        if digits is None:
            return None
        index = [0] * len(self.shape)
        for term, digit in zip(terms, digits, strict=True):
            index[term.axis] += digit * term.unit
        return tuple(index)

    def bias_at(self, address: int) -> int | None:
        """The filter whose bias is at `address`, counting those that pad the last panel."""
        if not self.bias_row:
            return None
        panel, within = divmod(address, self.terms[0].stride)
        return panel * self.terms[0].unit + within // self.dtype.itemsize if within < self.bias_row else None

    def holds(self, index: Sequence[int]) -> bool:
        return len(index) == len(self.shape) and all(0 <= at < n for at, n in zip(index, self.shape, strict=True))

    def term_name(self, term: Term) -> str:
        name = self.axes[term.axis]
        parts = [other for other in self.terms if other.axis == term.axis]
        return name if len(parts) == 1 else f"{name} // {term.unit}" if term is parts[0] else f"{name} % {term.size}"


def layouts_for(axes: str) -> list[str]:
    """Those worth offering."""
    if sorted(axes) == sorted("NCHW"):
        return ["NCHW", "NHWC", "NCHW4c", "NCHW8c", "NCHW16c"]
    if sorted(axes) == sorted("OIHW"):
        return ["OIHW", "OHWI", "HWIO", "packed8", "packed16", "packed32"]
    if sorted(axes) == sorted("CHW"):
        return ["CHW", "HWC", "CHW4c", "CHW8c"]
    return list(dict.fromkeys([axes, axes[::-1]])) + ["packed8", "packed16"] * (sorted(axes) == ["I", "O"])


def _digits(distance: int, terms: Sequence[Term]) -> list[int] | None:
    """A digit for each term, such that their strides add up to `distance`.

    Only digits that leave a distance within the other terms' reach are tried: one, unless the elements overlap.
    """
    if not terms:
        return None if distance else []
    first, *rest = terms
    low, high = layout.extent(tuple(term.size for term in rest), tuple(term.stride for term in rest), 0)
    ends = sorted((distance - end) / first.stride for end in (low, high)) if first.stride else (0, 0)
    for digit in range(max(math.ceil(ends[0]), 0), min(math.floor(ends[1]) + 1, first.size)):
        if (others := _digits(distance - digit * first.stride, rest)) is not None:
            return [digit, *others]
    return None
