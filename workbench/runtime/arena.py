"""Lay buffers out in one block, so that those alive at the same time do not overlap."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.backends.memory import Buffer
from workbench.tensors.layout import CACHE_LINE


def assign_offsets(buffers: Sequence[Buffer]) -> int:
    """Set each buffer's offset from its lifetime, and return the block's size.

    The largest goes first, into the lowest gap that is free for all of its life.
    """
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


def _end(buffer: Buffer) -> int:
    return buffer.offset + buffer.nbytes + -buffer.nbytes % CACHE_LINE
