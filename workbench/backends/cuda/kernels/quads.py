"""How kernels read and write tensors of [images, rows, columns, channels].

A *quad* is four neighbouring channels of one pixel: 16 bytes, which is the most that a thread moves in one access.
A thread holds its quads as a tile that has a row for each pixel.
"""

from typing import NamedTuple

from workbench.backends.cuda import simt
from workbench.backends.cuda.parameters import Address, Divisor
from workbench.backends.cuda.simt import Tile, inline


class Tensor(NamedTuple):
    """An address and the stride of each axis. It is `wide` if every quad is whole and can be moved in one access."""

    address: Address
    image: int
    row: int
    column: int
    channel: int
    wide: bool


class WindowAxis(NamedTuple):
    """How a window moves along the rows or the columns of an input that has `size` of them."""

    size: int
    stride: int
    dilation: int
    before: int  # the padding at the start


class QuadGrid(NamedTuple):
    """The sizes of a result, for a kernel that has one thread for each quad."""

    rows: Divisor
    columns: Divisor
    quads: Divisor  # in one pixel
    channels: int
    total: int  # quads in the whole result


class Quads(NamedTuple):
    """Where a thread's quads are. Those not `wanted` lie outside the tensor, as do channels from `end` on."""

    image: Tile
    row: Tile
    column: Tile
    channel: int
    end: int
    wanted: Tile


@inline
def quad_at(grid: QuadGrid, index: int) -> Quads:
    """The quad that the thread with this index computes."""
    rest, quad = simt.split(index, grid.quads)
    rest, column = simt.split(rest, grid.columns)
    image, row = simt.split(rest, grid.rows)
    return Quads(image, row, column, 4 * quad, grid.channels, simt.within(index, grid.total))


@inline
def read(x: Tensor, at: Quads, fill: float) -> Tile:
    """The quads of x, with `fill` for whatever lies outside it."""
    first = at.image * x.image + at.row * x.row + at.column * x.column
    if x.wide:
        return simt.load(x.address, first + at.channel, 4, at.wanted & simt.within(at.channel, at.end), fill)
    channels = simt.across(4) + at.channel
    return simt.load(x.address, first + channels * x.channel, 1, at.wanted & simt.within(channels, at.end), fill)


@inline
def write(y: Tensor, at: Quads, values: Tile) -> None:
    """Store those of the values that lie inside y."""
    first = at.image * y.image + at.row * y.row + at.column * y.column
    if y.wide:
        simt.store(y.address, first + at.channel, 4, at.wanted & simt.within(at.channel, at.end), values)
    else:
        channels = simt.across(4) + at.channel
        simt.store(y.address, first + channels * y.channel, 1, at.wanted & simt.within(channels, at.end), values)
