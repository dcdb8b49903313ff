"""Copying a *plane* of rows and items between two layouts. `operators/planes.py` chooses among these kernels."""

from typing import Annotated, TypeAlias

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Body, kernel, kernel_family
from workbench.backends.cpu.jit.params import Calls, Params

SHORT_ROW = 16 * LANES  # items; a longer row is worth a call of the C library


class PlaneParams(Params):
    """The strides of rows and of the items in a row, on each side."""

    source_row: int
    source_item: int
    target_row: int
    target_item: int


PlaneKernel: TypeAlias = Annotated[int, Calls("source, target, rows, items", PlaneParams)]


@kernel_family
def copy_rows(itemsize: int) -> Body:
    """The items are adjacent on both sides."""

    def run(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
        source_row = p.source_row
        target_row = p.target_row
        if source_row == target_row == items * itemsize:
            items *= rows
            rows = 1
        for _ in range(rows):
            if itemsize == FLOAT and items <= SHORT_ROW:
                for i in range(0, items, LANES):
                    simd.store_first(
                        target + i * FLOAT, simd.load_first(source + i * FLOAT, 1, items - i, 0.0), items - i
                    )
            else:
                simd.copy_bytes(target, source, items * itemsize)
            source += source_row
            target += target_row

    return run


@kernel_family
def copy_items(itemsize: int) -> Body:
    """Any strides, one item at a time."""

    def run(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
        source_row = p.source_row
        source_item = p.source_item
        target_row = p.target_row
        target_item = p.target_item
        if items < 8 and items < rows:  # the longer loop goes inside
            rows, items = items, rows
            source_row, source_item = source_item, source_row
            target_row, target_item = target_item, target_row
        for r in range(rows):
            here = source + r * source_row
            there = target + r * target_row
            for _ in range(items):
                simd.copy_bytes(there, here, itemsize)
                here += source_item
                there += target_item

    return run


# The rest are for items of four bytes, which are adjacent in the target.


@kernel
def transpose_squares(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
    """The rows are adjacent in the source."""
    source_item = p.source_item
    target_row = p.target_row
    for r in range(0, rows, LANES):
        for i in range(0, items, LANES):
            here = simd.strided_up_to(source + r * FLOAT + i * source_item, source_item, items - i, LANES)
            there = simd.strided_up_to(target + r * target_row + i * FLOAT, target_row, rows - r, LANES)
            simd.store_first(there, simd.transpose(simd.load_first(here, 1, rows - r, 0.0)), items - i)


@kernel_family
def interleave(count: int) -> Body:
    """A transposition to short rows of `count` items with no gaps, such as a picture's three planes to its pixels."""

    def run(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
        for r in range(0, rows, LANES):
            planes = simd.load_first(simd.strided(source + r * FLOAT, p.source_item, count), 1, rows - r, 0.0)
            simd.store_first(target + r * count * FLOAT, simd.interleave(planes), (rows - r) * count)

    return run


@kernel_family
def deinterleave(count: int) -> Body:
    """The inverse of `interleave`: to `count` long rows."""

    def run(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
        for i in range(0, items, LANES):
            pixels = simd.load_first(source + i * count * FLOAT, count, (items - i) * count, 0.0)
            planes = simd.strided(target + i * FLOAT, p.target_row, count)
            simd.store_first(planes, simd.deinterleave(pixels), items - i)

    return run


@kernel
def every_other_item(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
    """Such as half of a channel shuffle."""
    for r in range(rows):
        for i in range(0, items, LANES):
            pairs = simd.load_first(source + r * p.source_row + 2 * i * FLOAT, 2, 2 * (items - i) - 1, 0.0)
            simd.store_first(target + r * p.target_row + i * FLOAT, simd.even_lanes(pairs), items - i)


@kernel
def spread_items(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
    """All the items of a row are one and the same in the source."""
    for r in range(rows):
        item = simd.broadcast(source + r * p.source_row)
        for i in range(0, items, LANES):
            simd.store_first(target + r * p.target_row + i * FLOAT, item, items - i)
