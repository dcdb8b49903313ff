"""Copies between tensors of any strides."""

from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.launch import Address, Divisor, Kernel
from workbench.backends.cuda.simt import inline

THREADS = 256
LOOPS = 6
SIDE = 32
_PASS = THREADS // SIDE
_PASSES = SIDE // _PASS


class Loop(NamedTuple):
    size: Divisor
    source: int
    target: int


class Copy(NamedTuple):
    """`depth` of the `loops` are in use, the innermost first. If `wide`, each of their `total` steps moves a quad."""

    source: Address
    target: Address
    loops: tuple[Loop, Loop, Loop, Loop, Loop, Loop]
    depth: int
    total: int
    wide: int


class Transpose(NamedTuple):
    """Each step of the loops moves a square. The first two go over the squares of a plane of `rows` x `columns`.

    The source has the elements of a column side by side, and the target those of a row.
    """

    squares: Copy
    rows: int
    columns: int
    source_column: int
    target_row: int


@inline
def places(p: Copy, index: int) -> tuple[int, int]:
    source = target = 0
    for at in range(LOOPS):
        if at < p.depth:
            loop = simt.pick(p.loops, at)
            index, step = simt.split(index, loop.size)
            source = source + step * loop.source
            target = target + step * loop.target
    return source, target


def _copy(p: Copy) -> None:
    index = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if simt.within(index, p.total):
        source, target = places(p, index)
        if p.wide:
            simt.store(p.target, target, 4, True, simt.load(p.source, source, 4, True, 0.0))
        else:
            simt.store(p.target, target, 1, True, simt.load(p.source, source, 1, True, 0.0))


def _transpose(p: Transpose) -> None:
    """A block turns a square in shared memory, so that warps both read and write adjacent elements."""
    source, target = places(p.squares, cuda.blockIdx.x)
    rest, square_column = simt.split(cuda.blockIdx.x, p.squares.loops[0].size)
    _, square_row = simt.split(rest, p.squares.loops[1].size)
    rows = p.rows - SIDE * square_row
    columns = p.columns - SIDE * square_column
    line, lane = simt.split(cuda.threadIdx.x, SIDE)
    lines = simt.down(_PASSES) * _PASS + line
    wanted = simt.within(lines, columns) & simt.within(lane, rows)
    values = simt.load(p.squares.source, lines * p.source_column + (source + lane), 1, wanted, 0.0)
    simt.store_shared(lines * (SIDE + 1) + lane, 1, True, values)  # the odd length puts a column in 32 banks
    cuda.syncthreads()
    wanted = simt.within(lines, rows) & simt.within(lane, columns)
    values = simt.load_shared(lines + lane * (SIDE + 1), 1)
    simt.store(p.squares.target, lines * p.target_row + (target + lane), 1, wanted, values)


copy = Kernel("copy", _copy, THREADS)
transpose = Kernel("transpose", _transpose, THREADS, shared_floats=SIDE * (SIDE + 1))
