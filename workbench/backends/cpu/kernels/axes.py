"""Kernels that walk along one axis of a dense [outer, length, inner] tensor: reductions, softmax, norms, resampling.

With `inner` of 1 a line lies in a row of memory, and its lanes are combined at the end. Otherwise each lane follows a
line of its own. `LineParams` hides the difference. Many short rows have quicker kernels, in `rows.py`.
"""

import math

import numpy as np

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Body, inline, kernel, kernel_family
from workbench.backends.cpu.jit.params import FloatAddress, Numbers, Params
from workbench.backends.cpu.kernels import functions
from workbench.backends.cpu.kernels.contracts import LineKernel
from workbench.backends.cpu.simd.kinds import FLOAT32, Tile
from workbench.tensors.layout import CACHE_LINE

COLS = 4
WIDTH = COLS * LANES
LINES = WIDTH * FLOAT // CACHE_LINE  # in a tile
BLOCK = 256  # sums are made in blocks, which keeps the rounding error of a long line small


class AxisParams(Params):
    source: FloatAddress
    target: FloatAddress
    line: LineKernel
    length: int
    inner: int
    target_length: int
    pieces: int  # of WIDTH lanes, in `inner`
    batch: int  # pieces in a task
    total: int


@kernel
def along_axis(p: AxisParams, task: int, scratch: int) -> None:
    for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
        outer = unit // p.pieces
        lane = unit % p.pieces * WIDTH
        source = p.source + (outer * p.length * p.inner + lane) * FLOAT
        target = p.target + (outer * p.target_length * p.inner + lane) * FLOAT
        simd.invoke(p.line, (source, target, p.length if p.inner == 1 else p.inner - lane))


class LineParams(Params):
    """A line is `loads` tiles, `stride` apart. Tile i has `count - i * shrink` lanes that exist."""

    loads: int
    stride: int
    shrink: int  # WIDTH in a row of memory, else 0
    ahead: int  # how many bytes further on lies the tile to ask for in advance
    factor: float = 1
    epsilon: float = 0


@inline
def tile(p: LineParams, address: int, count: int, i: int, rest: float) -> Tile:
    return simd.load_first(address + i * p.stride, COLS, count - i * p.shrink, rest)


@inline
def put(p: LineParams, address: int, count: int, i: int, x: Tile) -> None:
    simd.store_first(address + i * p.stride, x, count - i * p.shrink)


@inline
def sum_of(p: LineParams, address: int, count: int, squares: bool) -> Tile:
    total = simd.fill(0.0, 1, COLS)
    for block in range(0, p.loads, BLOCK):
        part = simd.fill(0.0, 1, COLS)
        for i in range(block, min(block + BLOCK, p.loads)):
            x = tile(p, address, count, i, 0.0)
            simd.prefetch(address + i * p.stride + p.ahead, LINES, 2)
            part += x * x if squares else x
        total += part
    return simd.sum_lanes(total) if p.shrink else total


@inline
def max_of(p: LineParams, address: int, count: int, sign: float) -> Tile:
    """Of the elements times `sign`."""
    best = simd.fill(-math.inf, 1, COLS)
    for i in range(p.loads):
        best = simd.maximum(tile(p, address, count, i, -math.inf * sign) * sign, best)
    return simd.max_lanes(best) if p.shrink else best


@kernel_family
def reduce_sum(squares: bool) -> Body:
    def run(p: LineParams, source: int, target: int, count: int) -> None:
        simd.store_first(target, sum_of(p, source, count, squares) * p.factor, 1 if p.shrink else count)

    return run


@kernel
def reduce_extreme(p: LineParams, source: int, target: int, count: int) -> None:
    """The maximum, or with a factor of -1 the minimum."""
    simd.store_first(target, max_of(p, source, count, p.factor) * p.factor, 1 if p.shrink else count)


@kernel_family
def softmax(logarithm: bool) -> Body:
    def run(p: LineParams, source: int, target: int, count: int) -> None:
        top = simd.fill(-math.inf, 1, COLS)
        for i in range(p.loads):
            top = simd.clamp(top, tile(p, source, count, i, -math.inf), math.inf)  # a NaN will come out in the sum
        top = simd.max_lanes(top) if p.shrink else top
        total = simd.fill(0.0, 1, COLS)
        for block in range(0, p.loads, BLOCK):
            part = simd.fill(0.0, 1, COLS)
            for i in range(block, min(block + BLOCK, p.loads)):
                simd.prefetch(source + i * p.stride + p.ahead, LINES, 2)
                simd.prefetch(target + i * p.stride + p.ahead, LINES, 2)
                y = functions.exp_below_one(tile(p, source, count, i, -math.inf) - top)
                put(p, target, count, i, y)
                part += y
            total += part
        total = simd.sum_lanes(total) if p.shrink else total
        last = functions.log(total) if logarithm else 1.0 / total
        for i in range(p.loads):
            y = tile(p, source, count, i, 0.0) - top - last if logarithm else tile(p, target, count, i, 0.0) * last
            put(p, target, count, i, y)

    return run


@kernel
def normalize(p: LineParams, source: int, target: int, count: int) -> None:
    """The variance is taken of the centred values, so that a large mean does not swamp it."""
    mean = sum_of(p, source, count, False) * p.factor
    for i in range(p.loads):
        put(p, target, count, i, tile(p, source, count, i, 0.0) - mean)
    scale = 1.0 / simd.sqrt(sum_of(p, target, count, True) * p.factor + p.epsilon)
    for i in range(p.loads):
        put(p, target, count, i, tile(p, target, count, i, 0.0) * scale)


class ResampleParams(Params):
    """From [outer, length, inner] to [outer, count, inner]. Each result is a weighted sum of `taps` inputs."""

    source: FloatAddress
    target: FloatAddress
    offsets: Numbers  # [count, taps]
    weights: FloatAddress  # [count, taps]
    taps: int
    length: int
    count: int
    inner: int
    batch: int
    total: int


@kernel
def resample(p: ResampleParams, task: int, scratch: int) -> None:
    inner = p.inner
    taps = p.taps
    outer, at = divmod(task * p.batch, p.count)
    for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
        source = p.source + outer * p.length * inner * FLOAT
        target = p.target + unit * inner * FLOAT
        for lane in range(0, inner, 2 * LANES):
            total = simd.fill(0.0, 1, 2)
            for tap in range(at * taps, (at + 1) * taps):
                x = simd.load_first(source + simd.read(p.offsets, tap) + lane * FLOAT, 2, inner - lane, 0.0)
                total += x * simd.broadcast(p.weights + tap * FLOAT)
            simd.store_first(target + lane * FLOAT, total, inner - lane)
        outer, at = (outer + 1, 0) if at + 1 == p.count else (outer, at + 1)


@kernel
def resample_narrow(p: ResampleParams, task: int, scratch: int) -> None:
    """The same, one number at a time, for an `inner` that would leave most of a vector idle."""
    inner = p.inner
    taps = p.taps
    offsets = p.offsets
    weights = simd.numbers_at(p.weights, FLOAT32)
    begin = task * p.batch
    end = min(begin + p.batch, p.total)
    for outer in range(begin // p.count, (end - 1) // p.count + 1):
        first = outer * p.count
        for lane in range(inner):
            source = p.source + (outer * p.length * inner + lane) * FLOAT
            results = simd.numbers_at(p.target + (first * inner + lane) * FLOAT, FLOAT32)
            for at in range(max(begin - first, 0), min(end - first, p.count)):
                total = np.float32(0)
                for tap in range(at * taps, (at + 1) * taps):
                    total += simd.numbers_at(source + simd.read(offsets, tap), FLOAT32)[0] * weights[tap]
                results[at * inner] = total
