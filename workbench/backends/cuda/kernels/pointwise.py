"""Kernels in which a thread computes one quad of a result of [images, rows, columns, channels]."""

from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.tail import Quads, Tail, Tensor, finish_any, read, write
from workbench.backends.cuda.launch import Address, Divisor, Kernel
from workbench.backends.cuda.simt import inline

THREADS = 256


class Space(NamedTuple):
    """The result's sizes. `total` counts its quads."""

    rows: Divisor
    columns: Divisor
    quads: Divisor
    channels: int
    total: int


@inline
def own_quad(space: Space) -> Quads:
    index = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    rest, quad = simt.split(index, space.quads)
    rest, column = simt.split(rest, space.columns)
    image, row = simt.split(rest, space.rows)
    return Quads(image, row, column, 4 * quad, space.channels, simt.within(index, space.total))


class Elementwise(NamedTuple):
    """The running value starts as the sum of `parts` tensors, each `part_images` after the last in `source`."""

    space: Space
    source: Tensor
    parts: int
    part_images: int
    tail: Tail


def _elementwise(p: Elementwise) -> None:
    at = own_quad(p.space)
    if at.wanted:
        x = read(p.source, at, 0.0)
        for first in range(1, p.parts, 4):  # four loads in flight
            parts = simt.down(4) + first
            images = parts * p.part_images + at.image
            wanted = simt.within(parts, p.parts)
            four = read(p.source, Quads(images, at.row, at.column, at.channel, at.end, wanted), 0.0)
            two = simt.rows_of(four, 0, 1, 2) + simt.rows_of(four, 2, 1, 2)
            x += simt.rows_of(two, 0, 1, 1) + simt.rows_of(two, 1, 1, 1)
        finish_any(p.tail, at, x)


class Mix(NamedTuple):
    """Along one axis, the inputs that each result mixes, and by how much: int32 and float32 of [results, taps]."""

    indices: Address
    weights: Address
    taps: int


class Resample(NamedTuple):
    space: Space
    source: Tensor
    target: Tensor
    down: Mix
    along: Mix


def _resample(p: Resample) -> None:
    at = own_quad(p.space)
    if at.wanted:
        total = simt.full(1, 4, -0.0)  # adding to it keeps the sign of a zero
        for i in range(at.row * p.down.taps, (at.row + 1) * p.down.taps):
            row = simt.load_integer(p.down.indices, i)
            share = simt.load(p.down.weights, i, 1, True, 0.0)
            for j in range(at.column * p.along.taps, (at.column + 1) * p.along.taps):
                seen = Quads(at.image, row, simt.load_integer(p.along.indices, j), at.channel, at.end, True)
                total += read(p.source, seen, 0.0) * (share * simt.load(p.along.weights, j, 1, True, 0.0))
        write(p.target, at, total)


elementwise = Kernel("elementwise", _elementwise, THREADS, 4)
resample = Kernel("resample", _resample, THREADS, 4)
