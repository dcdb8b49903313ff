"""The size of the GEMM microkernel's register tile: how many pixels and filters it computes at once.

Every dense convolution and matrix product gets its tile from `choose_register_tile`. The candidates are `isa.TILES`.
"""

from functools import lru_cache
from typing import NamedTuple

from workbench.backends.builder import ceil_div
from workbench.backends.cpu.isa import LANES, TILES, VECTOR

# Two FMA units with a latency of four cycles are the published figures of current x86 cores.
FMAS_A_CYCLE = 2
FMA_LATENCY = 4
# The rest are estimates. They are good only for comparing tiles.
INSTRUCTIONS_A_CYCLE = 3.5
LOOP_INSTRUCTIONS = 5  # counting, prefetching and branching, in each turn of the loop
L2_BYTES_A_CYCLE = 28  # of weights
TILE_CYCLES = 30  # to start and end a tile
ROW_CYCLES = 3  # to look up the addresses of one row
VECTOR_CYCLES = 1.5  # to finish and store one vector of results

MANY_PIXELS = 240  # from here on the tile does not depend on the image, so that new sizes share kernels and weights


class RegisterTile(NamedTuple):
    """`rows` pixels by `vectors` vectors of filters."""

    rows: int
    vectors: int

    @property
    def filters(self) -> int:
        return self.vectors * LANES


_CANDIDATES = [RegisterTile(*size) for size in TILES]


@lru_cache(4096)
def choose_register_tile(pixels: int, filters: int, length: int) -> RegisterTile:
    """The tile that is quickest for `pixels` x `filters` dot products of this `length`."""
    return min(_CANDIDATES, key=lambda tile: gemm_cycles(tile, min(pixels, MANY_PIXELS), filters, length))


def gemm_cycles(tile: RegisterTile, pixels: int, filters: int, length: int) -> float:
    """A tile that hangs over the edge costs as much as a full one, which is why the best size depends on the layer."""
    fmas = tile.rows * tile.vectors
    loads = tile.rows + tile.vectors
    # One turn of the loop along the dot products waits for the slowest of four things.
    turn = max(
        fmas / FMAS_A_CYCLE,
        FMA_LATENCY,
        (fmas + loads + LOOP_INSTRUCTIONS) / INSTRUCTIONS_A_CYCLE,
        tile.vectors * VECTOR / L2_BYTES_A_CYCLE,
    )
    tiles = ceil_div(filters, tile.filters) * ceil_div(pixels, tile.rows)
    return tiles * (length * turn + TILE_CYCLES + tile.rows * (ROW_CYCLES + VECTOR_CYCLES * tile.vectors))
