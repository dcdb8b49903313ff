"""A rough model of the time that a GEMM takes, in cycles of the GPU.

`SCHEDULERS` is a fact about the GPUs that the backend supports. The other constants are estimates, for a recent GPU and
for the loop in `kernels/gemm.py`. None was measured, so they are the first thing to tune on real hardware.
"""

import math
from typing import NamedTuple

from workbench.backends.builder import ceil_div
from workbench.backends.cuda.kernels.gemm import BlockTile
from workbench.backends.cuda.launch import WARP
from workbench.backends.cuda.operands import QUAD_BYTES
from workbench.backends.cuda.parameters import FLOAT_BYTES

# The GPU
SCHEDULERS = 4  # in a multiprocessor; each issues one warp's instruction a cycle
LOAD_CYCLES = 500  # the latency of global memory, which is the least that a slab can take
LAUNCH_CYCLES = 3000  # from the end of one kernel of a CUDA graph to the start of the next
BYTES_PER_CYCLE = 24  # between one multiprocessor and the L2 cache

# The kernel, in instructions of one thread
SLAB_INSTRUCTIONS = 40  # the loop's own work for a slab
QUAD_INSTRUCTIONS = 20  # to find one quad, load it, and store it in shared memory
# To read shared memory for one term of the sums, by the side of a thread's tile. Small tiles nearly saturate it.
SHARED_READ_INSTRUCTIONS = {4: 8, 8: 4}
SETUP_TERMS = 32  # a block's start and its epilogue take about as long as so many more terms in each sum


class GemmShape(NamedTuple):
    """So many `batches` of [pixels, length] times [length, filters]."""

    batches: int
    pixels: int
    length: int
    filters: int


def gemm_cycles(shape: GemmShape, tile: BlockTile, part_length: int, multiprocessors: int) -> float:
    """With this tile, and with the sums split into parts of `part_length` terms."""
    parts = ceil_div(shape.length, part_length)
    tiles = ceil_div(shape.pixels, tile.pixels) * ceil_div(shape.filters, tile.filters)
    blocks_per_multiprocessor = ceil_div(shape.batches * parts * tiles, multiprocessors)
    slabs = (part_length + SETUP_TERMS) / tile.depth
    cycles = slabs * _slab_cycles(tile, blocks_per_multiprocessor)
    if parts > 1:
        cycles += _summing_cycles(shape, parts, multiprocessors)
    return cycles


def _slab_cycles(tile: BlockTile, blocks: int) -> float:
    """The time in which one multiprocessor takes so many blocks through one slab each."""
    quads = tile.depth * (tile.pixels + tile.filters) / 4
    per_term = tile.side**2 + SHARED_READ_INSTRUCTIONS[tile.side]
    instructions = tile.depth * per_term + SLAB_INSTRUCTIONS + QUAD_INSTRUCTIONS * quads / tile.threads
    warps = blocks * tile.threads // WARP
    issuing = ceil_div(warps, SCHEDULERS) * instructions
    waiting = ceil_div(blocks, tile.resident) * LOAD_CYCLES
    loading = blocks * QUAD_BYTES * quads / BYTES_PER_CYCLE
    return math.hypot(issuing, waiting, loading)  # the three overlap, but not wholly


def _summing_cycles(shape: GemmShape, parts: int, multiprocessors: int) -> float:
    """The cost of split sums: every part is written and read again, by a second launch."""
    results = shape.batches * shape.pixels * shape.filters
    traffic_bytes = 2 * FLOAT_BYTES * parts * results
    return LAUNCH_CYCLES + traffic_bytes / (BYTES_PER_CYCLE * multiprocessors)
