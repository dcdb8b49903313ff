"""Choose a product's tiling, and into how many parts to split its sums, by a rough model of the time that each takes.

The model's numbers come from the hardware's published rates and the kernels' instruction counts; none was measured.
"""

from workbench.backends.cuda.kernels.product import TILINGS, Tiling
from workbench.backends.emission import ceil_div, round_up

LANES = 128  # multiply-adds a cycle on one multiprocessor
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
        # A thread's slab also has its loads, stores and indexing; small tiles keep shared memory nearly saturated.
        instructions = tiling.depth * (tiling.side**2 + 2 * tiling.side * (tiling.side < 8) + 4) + 60
        traffic = 4 * tiling.depth * (tiling.pixels + tiling.filters) / BANDWIDTH
        # A lone warp cannot issue every cycle, and a multiprocessor has four schedulers to keep busy.
        alone = max(1.5 * instructions, LATENCY)
        slab = max(each * max(tiling.threads * instructions / LANES, traffic), ceil_div(each, tiling.resident) * alone)
        slabs = part_length // tiling.depth + 32 / tiling.depth  # starting and finishing cost about 32 more of length
        summing = LAUNCH + 8 * parts * batches * pixels * filters / (BANDWIDTH * multiprocessors)
        return slabs * slab + (summing if parts > 1 else 0)

    return min(
        ((each, round_up(ceil_div(length, parts), each.depth)) for each in TILINGS for parts in PARTS), key=cycles
    )
