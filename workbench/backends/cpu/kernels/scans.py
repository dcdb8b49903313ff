"""Running sums, and reductions of the types that `axes.py` lacks. These are plain loops, as in `typed.py`."""

from collections.abc import Callable
from typing import Any

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import Body, inline, kernel_family
from workbench.backends.cpu.jit.params import Address, Params
from workbench.backends.cpu.simd import ITEMSIZES

# How a new number joins an old one, by the names of a scatter's reductions. A NaN wins each extreme.
COMBINATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "none": inline(lambda old, new: new),
    "add": inline(lambda old, new: old + new),
    "mul": inline(lambda old, new: old * new),
    "max": inline(lambda old, new: new if (new > old) | (new != new) else old),
    "min": inline(lambda old, new: new if (new < old) | (new != new) else old),
}
PIECE = 256  # neighbouring lines that a task follows together


class ScanParams(Params):
    """Along the middle axis of [outer, length, inner]. A task is `batch` pieces.

    Row k of the target combines rows 0 to k of the source. With a `target_step` of 0, only the last is left.
    """

    source: Address
    target: Address
    length: int
    inner: int
    source_step: int  # bytes from row to row, which may be negative
    target_step: int
    source_outer: int
    target_outer: int
    pieces: int  # in `inner`
    batch: int
    total: int


@kernel_family
def scan(combination: int, kind: int) -> Body:
    combine = list(COMBINATIONS.values())[combination]
    itemsize = ITEMSIZES[kind]

    def run(p: ScanParams, task: int, scratch: int) -> None:
        source_step = p.source_step
        target_step = p.target_step
        for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
            first = unit % p.pieces * PIECE
            count = min(PIECE, p.inner - first)
            source = p.source + unit // p.pieces * p.source_outer + first * itemsize
            target = p.target + unit // p.pieces * p.target_outer + first * itemsize
            simd.copy_bytes(target, source, count * itemsize)
            if count == 1:  # the running value then stays in a register
                running = simd.numbers_at(source, kind)[0]
                for k in range(1, p.length):
                    running = combine(running, simd.numbers_at(source + k * source_step, kind)[0])
                    simd.numbers_at(target + k * target_step, kind)[0] = running
                continue
            for k in range(1, p.length):
                terms = simd.numbers_at(source + k * source_step, kind)
                before = simd.numbers_at(target + (k - 1) * target_step, kind)
                after = simd.numbers_at(target + k * target_step, kind)
                for i in range(count):
                    after[i] = combine(before[i], terms[i])

    return run
