"""Where the elements of a tensor lie in memory: arithmetic on strides, which are in bytes as NumPy's are."""

import ctypes
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from workbench.tensors.types import Array

Sizes: TypeAlias = tuple[int, ...]
Order: TypeAlias = tuple[int, ...]  # the axes from slowest to fastest: (0, 2, 3, 1) stores NCHW as NHWC

CACHE_LINE, HUGE_PAGE = 64, 1 << 21


def dense_strides(shape: Sizes, itemsize: int, order: Order | None = None) -> Sizes:
    """The strides of a tensor stored with no gaps, by default in C order."""
    strides, step = [0] * len(shape), itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def is_dense(shape: Sizes, strides: Sizes, itemsize: int, order: Order | None = None) -> bool:
    """The stride of an axis of one element does not matter."""
    wanted = zip(shape, strides, dense_strides(shape, itemsize, order), strict=True)
    return 0 in shape or all(size == 1 or stride == dense for size, stride, dense in wanted)


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def order_of(shape: Sizes, strides: Sizes) -> Order:
    """The order in which these strides store the axes. Those of one element come first."""
    return tuple(sorted(range(len(shape)), key=lambda axis: -math.inf if shape[axis] == 1 else -abs(strides[axis])))


def merged(shape: Sizes, *strides: Sizes) -> list[tuple[int, ...]]:
    """The fewest loops that walk several tensors together in C order: rows of (count, each one's stride)."""
    loops: list[tuple[int, ...]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if loops and all(outer == size * step for outer, step in zip(loops[-1][1:], steps, strict=True)):
            size *= loops.pop()[0]
        loops.append((size, *steps))
    return loops


def reshaped_strides(shape: Sizes, strides: Sizes, new_shape: Sizes) -> Sizes | None:
    """The strides that show the same memory in another shape, or None if that takes a copy."""
    if 0 in shape:
        return (0,) * len(new_shape)
    loops, result, left, stride = merged(shape, strides), [], 1, 0
    for size in reversed(new_shape):
        if left == 1 and size > 1:
            left, stride = loops.pop()
        if left % size:
            return None
        result.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(result))


def extent(shape: Sizes, strides: Sizes, itemsize: int) -> tuple[int, int]:
    """The bytes that a tensor touches, as [low, high) from its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0) + itemsize


def layout_name(shape: Sizes, strides: Sizes, itemsize: int) -> str:
    """For people: "NCHW" or "NHWC" with four axes, else "row-major" or "transposed"; "strided" if there are gaps."""
    if is_dense(shape, strides, itemsize):
        return "NCHW" if len(shape) == 4 else "row-major"
    if len(shape) == 4 and order_of(shape, strides)[-1] == 1 and strides[1] == itemsize:
        return "NHWC"
    return "transposed" if is_dense(shape, strides, itemsize, order_of(shape, strides)) else "strided"


def aligned_empty(shape: int | Sequence[int], dtype: DTypeLike = np.uint8) -> Array:
    """An uninitialised array that starts on a cache line, so that no vector load straddles two."""
    nbytes = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(nbytes + CACHE_LINE, np.uint8)
    start = -address_of(raw) % CACHE_LINE
    return raw[start : start + nbytes].view(dtype).reshape(shape)


def working_memory(nbytes: int) -> Array:
    """`aligned_empty` for a block that kernels range over. If it is sizeable it starts on a huge page.

    NumPy asks Linux for huge pages from 4 MB on. They spare the TLB, and fill the cache's sets evenly.
    """
    if nbytes < HUGE_PAGE // 8:
        return aligned_empty(nbytes)
    raw = np.empty(nbytes + 2 * HUGE_PAGE, np.uint8)
    return raw[-address_of(raw) % HUGE_PAGE :][:nbytes]


def address_of(array: Array) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # in a third of the time, and every run pays it
    except (TypeError, ValueError):  # read-only, strided or empty, or of a type that has no buffer
        return int(array.ctypes.data)
