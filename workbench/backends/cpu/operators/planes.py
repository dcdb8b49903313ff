"""Which kernel copies a plane, by its strides and its size."""

from typing import NamedTuple

from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Kernel
from workbench.backends.cpu.jit.params import BoundKernel
from workbench.backends.cpu.kernels import planes

_FEW = LANES // 2


class Loop(NamedTuple):
    """`length` is the most that a call is given. A call always gets all of a loop that is shorter than a vector."""

    length: int
    source_stride: int
    target_stride: int


def plane_copy(itemsize: int, rows: Loop, items: Loop) -> BoundKernel:
    return _kernel_for(itemsize, rows, items)(
        source_row=rows.source_stride,
        source_item=items.source_stride,
        target_row=rows.target_stride,
        target_item=items.target_stride,
    )


def _kernel_for(itemsize: int, rows: Loop, items: Loop) -> Kernel:
    if items.source_stride == items.target_stride == itemsize:
        return planes.copy_rows(itemsize)
    if itemsize != FLOAT or items.target_stride != FLOAT:
        return planes.copy_items(itemsize)
    if rows.source_stride == FLOAT:
        if 1 < items.length <= _FEW <= rows.length and rows.target_stride == items.length * FLOAT:
            return planes.interleave(items.length)
        if 1 < rows.length <= _FEW <= items.length and items.source_stride == rows.length * FLOAT:
            return planes.deinterleave(rows.length)
        if min(rows.length, LANES) * min(items.length, LANES) >= LANES * LANES // 3 and items.source_stride:
            return planes.transpose_squares
    if items.length >= _FEW and items.source_stride == 2 * FLOAT:
        return planes.every_other_item
    if items.length >= _FEW and items.source_stride == 0:
        return planes.spread_items
    return planes.copy_items(itemsize)
