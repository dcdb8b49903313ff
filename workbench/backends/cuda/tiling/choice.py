"""Choose a GEMM's tile, and into how many parts to split its sums."""

from typing import NamedTuple

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cuda.kernels.gemm import BLOCK_TILES, BlockTile
from workbench.backends.cuda.tiling.cost import GemmShape, gemm_cycles

PART_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # the splits that are tried


class GemmTiling(NamedTuple):
    tile: BlockTile
    part_length: int  # the terms of each sum that one block adds up: a whole number of slabs


def choose_tiling(shape: GemmShape, multiprocessors: int) -> GemmTiling:
    """Try every tile with every split, and take what the cost model finds quickest."""
    candidates = []
    for tile in BLOCK_TILES:
        for parts in PART_COUNTS:
            part_length = round_up(ceil_div(shape.length, parts), tile.depth)
            candidates.append(GemmTiling(tile, part_length))
    return min(candidates, key=lambda each: gemm_cycles(shape, each.tile, each.part_length, multiprocessors))
