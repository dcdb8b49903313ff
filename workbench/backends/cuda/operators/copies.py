"""Launches that copy between two views of one shape, whatever their strides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from workbench.backends.builder import ceil_div
from workbench.backends.cuda.kernels.copy import (
    MAX_LOOPS,
    TILE_SIDE,
    CopyParams,
    Loop,
    TransposeParams,
    copy,
    transpose,
)
from workbench.backends.cuda.launch import Launch
from workbench.backends.cuda.operands import QUAD_BYTES, is_aligned
from workbench.backends.cuda.parameters import FLOAT_BYTES, divisor
from workbench.backends.memory import View
from workbench.tensors import layout

_LEAST_TRANSPOSED_SIDE = TILE_SIDE // 4  # on a narrower plane, most threads of the transposing kernel would be idle


class _CopyAxis(NamedTuple):
    """An axis that the source and the target share. The strides are in bytes."""

    size: int
    source_stride: int
    target_stride: int


def copy_launches(source: View, target: View) -> list[Launch]:
    """The target is written in its own order. One launch is enough, unless there are more axes than it has loops."""
    source = source.transposed(target.order)
    target = target.transposed(target.order)
    axes = [_CopyAxis(*loop) for loop in layout.merged(target.shape, source.strides, target.strides)]
    if not axes:
        axes = [_CopyAxis(1, FLOAT_BYTES, FLOAT_BYTES)]
    if len(axes) > MAX_LOOPS:
        return _slice_by_slice(source, target)
    return [_transposing(source, target, axes) or _plain(source, target, axes)]


def _slice_by_slice(source: View, target: View) -> list[Launch]:
    outermost = next(axis for axis, size in enumerate(target.shape) if size > 1)
    launches = []
    for index in range(target.shape[outermost]):
        part = {outermost: slice(index, index + 1)}
        launches += copy_launches(source.sliced(part), target.sliced(part))
    return launches


def _transposing(source: View, target: View, axes: Sequence[_CopyAxis]) -> Launch | None:
    """The launch for a source whose elements are adjacent along another axis than the target's; else None."""
    *outer, columns = axes
    if columns.source_stride == FLOAT_BYTES or columns.target_stride != FLOAT_BYTES:
        return None
    rows = next((axis for axis in outer if axis.source_stride == FLOAT_BYTES), None)
    if rows is None or min(rows.size, columns.size) < _LEAST_TRANSPOSED_SIDE:
        return None
    outer.remove(rows)
    tiles = _parameters(source, target, [*outer, _in_steps(rows, TILE_SIDE), _in_steps(columns, TILE_SIDE)], wide=False)
    parameters = TransposeParams(
        tiles=tiles,
        rows=rows.size,
        columns=columns.size,
        source_column=columns.source_stride // FLOAT_BYTES,
        target_row=rows.target_stride // FLOAT_BYTES,
    )
    return Launch(transpose, tiles.total, transpose.threads, parameters)


def _plain(source: View, target: View, axes: Sequence[_CopyAxis]) -> Launch:
    """A thread for each quad, if both views are made of aligned quads; else a thread for each float."""
    *outer, columns = axes
    has_whole_quads = columns.source_stride == columns.target_stride == FLOAT_BYTES and columns.size % 4 == 0
    rows_stay_aligned = all(axis.source_stride % QUAD_BYTES == axis.target_stride % QUAD_BYTES == 0 for axis in outer)
    if has_whole_quads and rows_stay_aligned and is_aligned(source) and is_aligned(target):
        parameters = _parameters(source, target, [*outer, _in_steps(columns, 4)], wide=True)
    else:
        parameters = _parameters(source, target, axes, wide=False)
    return Launch.of_threads(copy, parameters.total, parameters)


def _in_steps(axis: _CopyAxis, elements: int) -> _CopyAxis:
    """The same axis, walked so many elements at a time."""
    return _CopyAxis(ceil_div(axis.size, elements), elements * axis.source_stride, elements * axis.target_stride)


def _parameters(source: View, target: View, axes: Sequence[_CopyAxis], *, wide: bool) -> CopyParams:
    """`axes` has the outermost first, and the kernel wants the innermost first."""
    loops = [
        Loop(divisor(axis.size), axis.source_stride // FLOAT_BYTES, axis.target_stride // FLOAT_BYTES)
        for axis in reversed(axes)
    ]
    loops += [Loop(divisor(1), 0, 0)] * (MAX_LOOPS - len(axes))
    total = math.prod(axis.size for axis in axes)
    return CopyParams(source, target, tuple(loops), len(axes), total, wide)  # type: ignore[arg-type]
