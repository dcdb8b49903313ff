"""Lay buffers out in one block, so that those alive at the same time do not overlap."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from workbench.backends.base import Step
from workbench.backends.memory import Buffer, View
from workbench.tensors.layout import CACHE_LINE

_CROWD = 256  # buffers alive at once; the search for the lowest gap takes time as the square of their number


def assign_offsets(buffers: Sequence[Buffer]) -> int:
    """Set each buffer's offset from its lifetime, and return the block's size.

    The largest goes first, into the lowest gap that is free for all of its life.
    """
    # Each event is a step, whether a life ends or begins there, and the buffer's position.
    events = sorted((step, dies, at) for at, x in enumerate(buffers) for dies, step in enumerate(_life(x)))
    most_alive = max(accumulate(-1 if dies else 1 for _, dies, _ in events), default=0)
    if most_alive > _CROWD:
        return _assign_in_turn((buffers[at], bool(dies)) for _, dies, at in events)
    alive: dict[int, list[Buffer]] = defaultdict(list)  # by stretch of steps, which keeps long plans linear
    end = 0
    for buffer in sorted(buffers, key=lambda buffer: -buffer.nbytes):
        stretches = range(buffer.first_step // 32, buffer.last_step // 32 + 1)
        near = {other for stretch in stretches for other in alive[stretch]}
        rivals = (
            other for other in near if other.first_step <= buffer.last_step and buffer.first_step <= other.last_step
        )
        buffer.offset = 0
        for rival in sorted(rivals, key=lambda rival: rival.offset):
            if buffer.offset + buffer.nbytes <= rival.offset:
                break
            buffer.offset = max(buffer.offset, _end(rival))
        for stretch in stretches:
            alive[stretch].append(buffer)
        end = max(end, _end(buffer))
    return end


def _assign_in_turn(events: Iterable[tuple[Buffer, bool]]) -> int:
    """Less tight, but quick for any crowd: as each buffer is born, it takes the smallest gap that a dead one left."""
    gaps, end = list[tuple[int, int]](), 0  # of (size, offset), in order
    for buffer, ends in events:
        size = _end(buffer) - buffer.offset
        if ends:
            insort(gaps, (size, buffer.offset))
        elif (at := bisect_left(gaps, (size, 0))) < len(gaps):
            room, buffer.offset = gaps.pop(at)
            if room > size:
                insort(gaps, (room - size, _end(buffer)))
        else:
            buffer.offset = end
            end = end + size
    return end


def _life(buffer: Buffer) -> tuple[int, int]:
    return buffer.first_step, buffer.last_step


def _end(buffer: Buffer) -> int:
    return buffer.offset + buffer.nbytes + -buffer.nbytes % CACHE_LINE


def mark_lifetimes(steps: Sequence[Step], outputs: Sequence[View | None]) -> tuple[Buffer, ...]:
    """The arena's buffers, each marked with its first and last use."""
    buffers: dict[Buffer, None] = {}
    uses = [(step.index, view) for step in steps for view in (*step.reads, *step.writes)]
    for index, view in [*uses, *((len(steps), view) for view in outputs if view is not None)]:
        if view.buffer.role == "arena":
            if view.buffer not in buffers:
                buffers[view.buffer] = None
                view.buffer.first_step = index
            view.buffer.last_step = index
    return tuple(buffers)
