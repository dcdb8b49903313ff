"""Depthwise convolution and pooling. A thread computes a quad of channels for four neighbouring pixels of a row."""

import math
from functools import cache
from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.product import Axis
from workbench.backends.cuda.kernels.tail import Quads, Tail, Tensor, finish, read
from workbench.backends.cuda.launch import Address, Divisor, Kernel

THREADS = 128


class Slide(NamedTuple):
    source: Tensor
    down: Axis
    along: Axis
    kernel_height: int
    kernel_width: int
    weights: Address  # [1 + taps, 4 * quads], the bias first; or none, for the maximum
    channels: int
    quads: Divisor
    runs: Divisor  # of four pixels, in a row of the result
    width: int
    height: Divisor
    total: int
    tail: Tail


@cache
def slide(stride: int) -> Kernel:
    """With a `stride`, for weights three columns wide: each input is loaded once for all of them. With 0, for any."""
    reach = 3 * stride + 3

    def run(p: Slide) -> None:
        index = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if not simt.within(index, p.total):
            return
        rest, quad = simt.split(index, p.quads)
        rest, piece = simt.split(rest, p.runs)
        image, row = simt.split(rest, p.height)
        channel = 4 * quad
        columns = simt.down(4) + 4 * piece
        weight_row = 4 * p.quads.value
        weighted = stride > 0 or bool(p.weights)
        sums = simt.full(4, 4, simt.load(p.weights, channel, 4, weighted, -math.inf))
        for tap_row in range(p.kernel_height):
            y = row * p.down.stride - p.down.before + tap_row * p.down.dilation
            inside = simt.within(y, p.down.size)
            first = channel + (1 + tap_row * p.kernel_width) * weight_row
            if stride > 0:
                xs = simt.down(reach) + (4 * stride * piece - p.along.before)
                line = read(
                    p.source, Quads(image, y, xs, channel, p.channels, inside & simt.within(xs, p.along.size)), 0.0
                )
                three = simt.load(p.weights, simt.down(3) * weight_row + first, 4, True, 0.0)
                sums += simt.rows_of(line, 0, stride, 4) * simt.rows_of(three, 0, 1, 1)
                sums += simt.rows_of(line, 1, stride, 4) * simt.rows_of(three, 1, 1, 1)
                sums += simt.rows_of(line, 2, stride, 4) * simt.rows_of(three, 2, 1, 1)
            else:
                for tap in range(p.kernel_width):
                    x = columns * p.along.stride + (tap * p.along.dilation - p.along.before)
                    at = Quads(image, y, x, channel, p.channels, inside & simt.within(x, p.along.size))
                    seen = read(p.source, at, 0.0 if weighted else -math.inf)
                    if weighted:
                        sums += seen * simt.load(p.weights, first + tap * weight_row, 4, True, 0.0)
                    else:
                        sums = simt.maximum(sums, seen)
        finish(p.tail, Quads(image, row, columns, channel, p.channels, simt.within(columns, p.width)), sums)

    return Kernel(f"slide_{stride}", run, THREADS, 4)
