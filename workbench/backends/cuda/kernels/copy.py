"""Copies between tensors of any strides."""

from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.launch import Kernel
from workbench.backends.cuda.parameters import Address, Divisor
from workbench.backends.cuda.simt import inline

THREADS = 256
MAX_LOOPS = 6
TILE_SIDE = 32  # of the square that one block transposes
_LINES_PER_PASS = THREADS // TILE_SIDE
_PASSES = TILE_SIDE // _LINES_PER_PASS


class Loop(NamedTuple):
    """How many steps one loop has, and how far each goes in the source and in the target."""

    size: Divisor
    source: int
    target: int


class CopyParams(NamedTuple):
    """`depth` of the `loops` are in use, the innermost first. If `wide`, each of their `total` steps moves a quad."""

    source: Address
    target: Address
    loops: tuple[Loop, Loop, Loop, Loop, Loop, Loop]
    depth: int
    total: int
    wide: bool


class TransposeParams(NamedTuple):
    """Each step of the loops moves a square tile. The first two go over the tiles of a plane of `rows` x `columns`.

    The source has the elements of a column side by side, and the target those of a row.
    """

    tiles: CopyParams
    rows: int
    columns: int
    source_column: int
    target_row: int


@inline
def places(p: CopyParams, index: int) -> tuple[int, int]:
    """Where the loops are in the source and in the target, after `index` steps."""
    source = 0
    target = 0
    for at in range(MAX_LOOPS):
        if at < p.depth:
            loop = simt.pick(p.loops, at)
            index, step = simt.split(index, loop.size)
            source = source + step * loop.source
            target = target + step * loop.target
    return source, target


def _copy(p: CopyParams) -> None:
    index = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if simt.within(index, p.total):
        source, target = places(p, index)
        if p.wide:
            simt.store(p.target, target, 4, True, simt.load(p.source, source, 4, True, 0.0))
        else:
            simt.store(p.target, target, 1, True, simt.load(p.source, source, 1, True, 0.0))


def _transpose(p: TransposeParams) -> None:
    """A block transposes a tile in shared memory, so that warps both read and write adjacent elements."""
    source, target = places(p.tiles, cuda.blockIdx.x)
    rest, tile_column = simt.split(cuda.blockIdx.x, p.tiles.loops[0].size)
    _, tile_row = simt.split(rest, p.tiles.loops[1].size)
    rows = p.rows - TILE_SIDE * tile_row
    columns = p.columns - TILE_SIDE * tile_column
    line, lane = simt.split(cuda.threadIdx.x, TILE_SIDE)
    lines = simt.down(_PASSES) * _LINES_PER_PASS + line
    wanted = simt.within(lines, columns) & simt.within(lane, rows)
    values = simt.load(p.tiles.source, lines * p.source_column + (source + lane), 1, wanted, 0.0)
    simt.store_shared(lines * (TILE_SIDE + 1) + lane, 1, True, values)  # the odd length puts a column in 32 banks
    cuda.syncthreads()
    wanted = simt.within(lines, rows) & simt.within(lane, columns)
    values = simt.load_shared(lines + lane * (TILE_SIDE + 1), 1)
    simt.store(p.tiles.target, lines * p.target_row + (target + lane), 1, wanted, values)


copy = Kernel("copy", _copy, THREADS)
transpose = Kernel("transpose", _transpose, THREADS, shared_floats=TILE_SIDE * (TILE_SIDE + 1))
