"""The axis kernel: reductions, softmax and normalisation along the middle axis of [outer, length, inner].

A *line* is the `length` elements that have one outer and one inner index. Several threads may share a line.
"""

import math
from enum import IntEnum, auto
from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.launch import Kernel
from workbench.backends.cuda.parameters import Address, Divisor
from workbench.backends.cuda.simt import Tile, inline

THREADS = 512


class AxisFunction(IntEnum):
    """What the kernel computes. In lower case, these are the names of the steps."""

    REDUCE_SUM = auto()  # times `factor`
    REDUCE_EXTREME = auto()  # the maximum if `factor` is 1, and the minimum if it is -1
    SOFTMAX = auto()
    LOG_SOFTMAX = auto()
    NORMALIZE = auto()  # `factor` is 1 / length


class AxisParams(NamedTuple):
    """Neighbouring threads must read neighbouring elements, so they share a line only if `inner` is 1."""

    function: int
    source: Address
    target: Address
    lines: int
    length: int
    inner: Divisor
    lines_per_block: int
    threads_per_line: Divisor  # a power of two
    thread_gap: Divisor  # how far apart in their block the threads of one line are
    factor: float
    epsilon: float


class LineShare(NamedTuple):
    """One thread's elements of a line: that at `rank`, and then every `threads_per_line`th."""

    first: int  # the index of the line's first element
    rank: int
    length: int  # zero for a thread past the last line


@inline
def merge(a: Tile, b: Tile, is_maximum: bool) -> Tile:
    return simt.maximum(a, b) if is_maximum else a + b


@inline
def reduce_line(p: AxisParams, share: LineShare, function: int, shift: Tile) -> Tile:
    """One number for the whole line, which all its threads get.

    | `function` | The number |
    |---|---|
    | REDUCE_SUM | the sum of x |
    | REDUCE_EXTREME | the maximum of x * factor |
    | SOFTMAX | the sum of exp(x - shift) |
    | NORMALIZE | the sum of (x - shift) ** 2 |
    """
    is_maximum = function == AxisFunction.REDUCE_EXTREME
    threads = p.threads_per_line.value
    neutral = -math.inf if is_maximum else 0.0

    # Each thread reduces its own elements, with four loads in flight together.
    four = simt.full(4, 1, neutral)
    start = share.rank
    while start < share.length:
        at = simt.down(4) * threads + start
        wanted = simt.within(at, share.length)
        x = simt.load(p.source, at * p.inner.value + share.first, 1, wanted, 0.0)
        if function == AxisFunction.SOFTMAX:
            x = simt.exp(x - shift)
        elif function == AxisFunction.NORMALIZE:
            x = (x - shift) * (x - shift)
        elif is_maximum:
            x = x * p.factor
        four = merge(four, simt.where(wanted, x, neutral), is_maximum)
        start += 4 * threads
    two = merge(simt.rows_of(four, 0, 1, 2), simt.rows_of(four, 2, 1, 2), is_maximum)
    result = merge(simt.rows_of(two, 0, 1, 1), simt.rows_of(two, 1, 1, 1), is_maximum)
    if threads == 1:
        return result

    # The threads then merge their results in pairs, through shared memory, until the first has the whole.
    thread = cuda.threadIdx.x
    distance = threads >> 1
    cuda.syncthreads()  # until all have read the result of the call before this one
    simt.store_shared(thread, 1, True, result)
    while distance:
        cuda.syncthreads()
        if share.rank < distance:
            result = merge(result, simt.load_shared(thread + distance * p.thread_gap.value, 1), is_maximum)
            simt.store_shared(thread, 1, True, result)
        distance >>= 1
    cuda.syncthreads()
    return simt.load_shared(thread - share.rank * p.thread_gap.value, 1)


def _along_axis(p: AxisParams) -> None:
    # The thread's line in its block. One of the two terms is always zero.
    rest, line_if_interleaved = simt.split(cuda.threadIdx.x, p.thread_gap)
    line_if_adjacent, rank = simt.split(rest, p.threads_per_line)
    line = cuda.blockIdx.x * p.lines_per_block + line_if_interleaved + line_if_adjacent
    outer, inner = simt.split(line, p.inner)
    share = LineShare(outer * p.length * p.inner.value + inner, rank, p.length if line < p.lines else 0)

    # The first pass finds the line's sum, mean or extreme. That is all that a reduction needs.
    zero = simt.full(1, 1, 0.0)
    sums = p.function == AxisFunction.REDUCE_SUM or p.function == AxisFunction.NORMALIZE
    shift = reduce_line(p, share, AxisFunction.REDUCE_SUM if sums else AxisFunction.REDUCE_EXTREME, zero) * p.factor
    if p.function == AxisFunction.REDUCE_SUM or p.function == AxisFunction.REDUCE_EXTREME:
        simt.store(p.target, line, 1, rank == 0 and line < p.lines, shift)
        return

    # The second finds what to divide by.
    normalizes = p.function == AxisFunction.NORMALIZE
    total = reduce_line(p, share, AxisFunction.NORMALIZE if normalizes else AxisFunction.SOFTMAX, shift)
    if normalizes:
        correction = 1.0 / simt.sqrt(total * p.factor + p.epsilon)
    elif p.function == AxisFunction.LOG_SOFTMAX:
        correction = simt.log(total)
    else:
        correction = 1.0 / total

    # The third writes the results.
    start = rank
    while start < share.length:
        at = simt.down(4) * p.threads_per_line.value + start
        index = at * p.inner.value + share.first
        wanted = simt.within(at, share.length)
        x = simt.load(p.source, index, 1, wanted, 0.0) - shift
        if normalizes:
            y = x * correction
        elif p.function == AxisFunction.LOG_SOFTMAX:
            y = x - correction
        else:
            y = simt.exp(x) * correction
        simt.store(p.target, index, 1, wanted, y)
        start += 4 * p.threads_per_line.value


along_axis = Kernel("along_axis", _along_axis, THREADS, shared_floats=THREADS)
