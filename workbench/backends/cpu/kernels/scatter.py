"""Writing at indices that a tensor holds. An index that is out of range writes nothing, and is reported."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import Body, kernel_family
from workbench.backends.cpu.jit.params import Address, Int64Address, Numbers, Params
from workbench.backends.cpu.kernels.gather import report_index
from workbench.backends.cpu.kernels.scans import COMBINATIONS
from workbench.backends.cpu.simd import ITEMSIZES


class ScatterParams(Params):
    """Loops walk over the updates, a *block* of adjacent ones at a time. A block has `depth` adjacent indices.

    A task has `chunk` turns of loop number `shared`, and all the turns of the others. No two tasks write one place.
    """

    target: Address
    updates: Address
    indices: Int64Address
    axes: Numbers  # for each index of a block, the length and the stride of its axis in the target
    depth: int
    block: int
    loops: Numbers  # rows of a count and the strides in the target, the updates and the indices; innermost first
    loop_count: int
    shared: int  # -1 for the block itself
    chunk: int
    fault: Int64Address


@kernel_family
def scatter(combination: int, kind: int, has_blocks: bool) -> Body:
    """Without `has_blocks`, a block is one element."""
    combine = list(COMBINATIONS.values())[combination]
    itemsize = ITEMSIZES[kind]

    def run(p: ScatterParams, task: int, scratch: int) -> None:
        first = task * p.chunk
        skipped = first * itemsize if p.shared < 0 else 0
        block = min(p.chunk, p.block - first) if p.shared < 0 else p.block
        depth = p.depth
        axes = p.axes
        lines = 1
        for loop in range(1, p.loop_count):
            count = simd.read(p.loops, 4 * loop)
            lines *= min(p.chunk, count - first) if loop == p.shared else count
        begin = first if p.shared == 0 else 0
        end = min(first + p.chunk, simd.read(p.loops, 0)) if p.shared == 0 else simd.read(p.loops, 0)
        target_step = simd.read(p.loops, 1)
        update_step = simd.read(p.loops, 2)
        index_step = simd.read(p.loops, 3)
        for line in range(lines):
            target = p.target + skipped
            updates = p.updates + skipped
            indices = p.indices
            rest = line
            for loop in range(1, p.loop_count):
                count = simd.read(p.loops, 4 * loop)
                rest, at = divmod(rest, min(p.chunk, count - first) if loop == p.shared else count)
                at += first if loop == p.shared else 0
                target += at * simd.read(p.loops, 4 * loop + 1)
                updates += at * simd.read(p.loops, 4 * loop + 2)
                indices += at * simd.read(p.loops, 4 * loop + 3)
            for turn in range(begin, end):
                place = target + turn * target_step
                for axis in range(depth):
                    index = simd.read(indices + turn * index_step, axis)
                    length = simd.read(axes, 2 * axis)
                    if (index < -length) | (index >= length):
                        report_index(p.fault, index, length)
                        return
                    place += (index + length if index < 0 else index) * simd.read(axes, 2 * axis + 1)
                old = simd.numbers_at(place, kind)
                new = simd.numbers_at(updates + turn * update_step, kind)
                for i in range(block if has_blocks else 1):
                    old[i] = combine(old[i], new[i])

    return run
