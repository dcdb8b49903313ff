"""Softmax, normalisation and reductions of short rows, such as a token's features.

Combining the lanes of one row takes a chain of steps that each wait for the last. So a tile holds a vector from each of
several rows, and their chains overlap. Long rows and other axes are in `axes.py`.
"""

import math
from typing import Annotated

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Body, inline, kernel, kernel_family
from workbench.backends.cpu.jit.params import NULL, Calls, FloatAddress, Params
from workbench.backends.cpu.kernels import functions
from workbench.backends.cpu.simd.kinds import Tile

ROWS = 4
AHEAD_BYTES = 2048
LONGEST = 4096  # numbers in a row; a tile's rows then stay in the cache between passes, and sums lose few digits


class RowParams(Params):
    length: int
    factor: float = 1
    epsilon: float = 0
    scale: FloatAddress = NULL  # a row of factors for the result
    shift: FloatAddress = NULL  # and one to add to it


class RowsParams(Params):
    rows: Annotated[int, Calls("source, target, count", RowParams)]  # does `count` rows, at most ROWS
    source: FloatAddress
    target: FloatAddress
    source_row: int
    target_row: int
    batch: int  # rows in a task
    total: int


@kernel
def along_rows(p: RowsParams, task: int, scratch: int) -> None:
    end = min((task + 1) * p.batch, p.total)
    for row in range(task * p.batch, end, ROWS):
        simd.invoke(p.rows, (p.source + row * p.source_row, p.target + row * p.target_row, end - row))


@inline
def tile(p: RowParams, address: int, count: int, at: int, rest: float) -> Tile:
    """The numbers from `at` on, of each row."""
    where = simd.strided_up_to(address + at * FLOAT, p.length * FLOAT, count, ROWS)
    return simd.load_first(where, 1, p.length - at, rest)


@inline
def put(p: RowParams, address: int, count: int, at: int, x: Tile) -> None:
    simd.store_first(simd.strided_up_to(address + at * FLOAT, p.length * FLOAT, count, ROWS), x, p.length - at)


@inline
def prefetch(p: RowParams, address: int, at: int) -> None:
    """The same tile of some later rows. Without this, memory would idle during the passes that follow the first."""
    row = p.length * FLOAT
    simd.prefetch(simd.strided(address + max(ROWS * row, AHEAD_BYTES) + at * FLOAT, row, ROWS), 1, 1)


@inline
def sum_of(p: RowParams, address: int, count: int, squares: bool) -> Tile:
    total = simd.fill(0.0, ROWS, 1)
    for at in range(0, p.length, LANES):
        x = tile(p, address, count, at, 0.0)
        total += x * x if squares else x
    return simd.sum_lanes(total)


@kernel_family
def reduce_sum_rows(squares: bool) -> Body:
    def run(p: RowParams, source: int, target: int, count: int) -> None:
        sums = sum_of(p, source, count, squares)
        simd.store_first(simd.strided_up_to(target, FLOAT, count, ROWS), sums * p.factor, 1)

    return run


@kernel
def reduce_extreme_rows(p: RowParams, source: int, target: int, count: int) -> None:
    """The maximum, or with a factor of -1 the minimum."""
    best = simd.fill(-math.inf, ROWS, 1)
    for at in range(0, p.length, LANES):
        best = simd.maximum(tile(p, source, count, at, -math.inf * p.factor) * p.factor, best)
    simd.store_first(simd.strided_up_to(target, FLOAT, count, ROWS), simd.max_lanes(best) * p.factor, 1)


@kernel_family
def softmax_rows(logarithm: bool) -> Body:
    def run(p: RowParams, source: int, target: int, count: int) -> None:
        top = simd.fill(-math.inf, ROWS, 1)
        for at in range(0, p.length, LANES):
            top = simd.clamp(top, tile(p, source, count, at, -math.inf), math.inf)  # a NaN will come out in the sum
        top = simd.max_lanes(top)
        total = simd.fill(0.0, ROWS, 1)
        for at in range(0, p.length, LANES):
            y = functions.exp_below_one(tile(p, source, count, at, -math.inf) - top)
            prefetch(p, source, at)
            prefetch(p, target, at)
            put(p, target, count, at, y)
            total += y
        total = simd.sum_lanes(total)
        last = functions.log(total) if logarithm else 1.0 / total
        for at in range(0, p.length, LANES):
            y = tile(p, source, count, at, 0.0) - top - last if logarithm else tile(p, target, count, at, 0.0) * last
            put(p, target, count, at, y)

    return run


@kernel
def normalize_rows(p: RowParams, source: int, target: int, count: int) -> None:
    """The variance is taken of the centred values, so that a large mean does not swamp it."""
    length = p.length
    mean = sum_of(p, source, count, False) * p.factor
    squares = simd.fill(0.0, ROWS, 1)
    for at in range(0, length, LANES):
        prefetch(p, source, at)
        prefetch(p, target, at)
        centred = simd.first_lanes(tile(p, source, count, at, 0.0) - mean, length - at)
        squares += centred * centred
    factor = 1.0 / simd.sqrt(simd.sum_lanes(squares) * p.factor + p.epsilon)
    for at in range(0, length, LANES):
        y = (tile(p, source, count, at, 0.0) - mean) * factor
        if p.scale:
            y *= simd.load_first(p.scale + at * FLOAT, 1, length - at, 0.0)
        if p.shift:
            y += simd.load_first(p.shift + at * FLOAT, 1, length - at, 0.0)
        put(p, target, count, at, y)
