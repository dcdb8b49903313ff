"""Choose a product's tiling, and into how many parts to split its sums, by a rough model of the time that each takes.

The model's numbers are estimates for a recent GPU. None was measured.
"""

import math

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cuda.kernels.product import TILINGS, Tiling

SCHEDULERS = 4  # of a multiprocessor, each of which issues one warp's instruction a cycle
LATENCY = 500  # cycles for a load from global memory, which is the least that a slab can take
LAUNCH = 3000  # cycles from the end of one kernel of a graph to the start of the next
BANDWIDTH = 24  # bytes a cycle between one multiprocessor and the L2 cache
PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


def choose(pixels: int, filters: int, length: int, batches: int, multiprocessors: int) -> tuple[Tiling, int]:
    """The tiling, and the length of a part."""

    def cycles(option: tuple[Tiling, int]) -> float:
        tiling, part_length = option
        parts = ceil_div(length, part_length)
        blocks = batches * parts * ceil_div(pixels, tiling.pixels) * ceil_div(filters, tiling.filters)
        each = ceil_div(blocks, multiprocessors)
        # Beside its multiply-adds, a thread reads shared memory, which small tiles nearly saturate, and loads quads.
        quads = tiling.depth * (tiling.pixels + tiling.filters) / 4
        instructions = (
            tiling.depth * (tiling.side**2 + (8 if tiling.side < 8 else 4)) + 40 + 20 * quads / tiling.threads
        )
        issuing = ceil_div(each * tiling.threads // 32, SCHEDULERS) * instructions
        waiting = ceil_div(each, tiling.resident) * LATENCY
        slab = math.hypot(issuing, waiting, each * 16 * quads / BANDWIDTH)  # the three overlap, but not wholly
        slabs = part_length // tiling.depth + 32 / tiling.depth  # starting and finishing cost about 32 more of length
        summing = LAUNCH + 8 * parts * batches * pixels * filters / (BANDWIDTH * multiprocessors)
        return slabs * slab + (summing if parts > 1 else 0)

    return min(
        ((each, round_up(ceil_div(length, parts), each.depth)) for each in TILINGS for parts in PARTS), key=cycles
    )
