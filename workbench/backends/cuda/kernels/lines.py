"""Reductions, softmax and normalisation along the middle axis of [outer, length, inner], by a team for each line."""

import math
from enum import IntEnum, auto
from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.launch import Address, Divisor, Kernel
from workbench.backends.cuda.simt import Tile, inline

THREADS = 512


class Task(IntEnum):
    SUM = auto()  # times `factor`
    EXTREME = auto()  # the maximum if `factor` is 1, and the minimum if it is -1
    SOFTMAX = auto()
    LOG_SOFTMAX = auto()
    NORMALIZE = auto()  # `factor` is 1 / length


class Lines(NamedTuple):
    """A block has `teams`, each of a power of two `members`, who are `gap` apart among its threads.

    Neighbouring threads must read neighbouring elements: so they are in one team only if `inner` is 1.
    """

    task: int
    source: Address
    target: Address
    lines: int
    length: int
    inner: Divisor
    teams: int
    members: Divisor
    gap: Divisor
    factor: float
    epsilon: float


class Share(NamedTuple):
    """A thread takes every `members`th element of the line at `first`. Past the last line, `length` is zero."""

    first: int
    member: int
    length: int


@inline
def merge(a: Tile, b: Tile, highest: bool) -> Tile:
    return simt.maximum(a, b) if highest else a + b


@inline
def total(p: Lines, share: Share, task: int, shift: Tile) -> Tile:
    """For every member, the line's maximum or its sum: of x, of exp(x - shift), or of (x - shift) squared."""
    highest = task == Task.EXTREME
    step = p.members.value
    nothing = -math.inf if highest else 0.0
    four = simt.full(4, 1, nothing)  # loads that are in flight together
    start = share.member
    while start < share.length:
        at = simt.down(4) * step + start
        wanted = simt.within(at, share.length)
        x = simt.load(p.source, at * p.inner.value + share.first, 1, wanted, 0.0)
        if task == Task.SOFTMAX:
            x = simt.exp(x - shift)
        elif task == Task.NORMALIZE:
            x = (x - shift) * (x - shift)
        elif highest:
            x = x * p.factor
        four = merge(four, simt.where(wanted, x, nothing), highest)
        start += 4 * step
    two = merge(simt.rows_of(four, 0, 1, 2), simt.rows_of(four, 2, 1, 2), highest)
    result = merge(simt.rows_of(two, 0, 1, 1), simt.rows_of(two, 1, 1, 1), highest)
    if step == 1:
        return result
    thread = cuda.threadIdx.x
    apart = step >> 1
    cuda.syncthreads()  # until all have read the last total
    simt.store_shared(thread, 1, True, result)
    while apart:
        cuda.syncthreads()
        if share.member < apart:
            result = merge(result, simt.load_shared(thread + apart * p.gap.value, 1), highest)
            simt.store_shared(thread, 1, True, result)
        apart >>= 1
    cuda.syncthreads()
    return simt.load_shared(thread - share.member * p.gap.value, 1)


def _lines(p: Lines) -> None:
    rest, near = simt.split(cuda.threadIdx.x, p.gap)
    far, member = simt.split(rest, p.members)
    line = cuda.blockIdx.x * p.teams + near + far
    outer, inner = simt.split(line, p.inner)
    share = Share(outer * p.length * p.inner.value + inner, member, p.length if line < p.lines else 0)
    zero = simt.full(1, 1, 0.0)
    summed = p.task == Task.SUM or p.task == Task.NORMALIZE
    shift = total(p, share, Task.SUM if summed else Task.EXTREME, zero) * p.factor
    if p.task <= Task.EXTREME:
        simt.store(p.target, line, 1, member == 0 and line < p.lines, shift)
        return
    spread = total(p, share, Task.NORMALIZE if summed else Task.SOFTMAX, shift)
    if p.task == Task.LOG_SOFTMAX:
        last = simt.log(spread)
    else:
        last = 1.0 / (simt.sqrt(spread * p.factor + p.epsilon) if summed else spread)
    start = member
    while start < share.length:
        at = simt.down(4) * p.members.value + start
        index = at * p.inner.value + share.first
        wanted = simt.within(at, share.length)
        x = simt.load(p.source, index, 1, wanted, 0.0) - shift
        y = x - last if p.task == Task.LOG_SOFTMAX else (x if summed else simt.exp(x)) * last
        simt.store(p.target, index, 1, wanted, y)
        start += 4 * p.members.value


lines = Kernel("lines", _lines, THREADS, shared_floats=THREADS)
