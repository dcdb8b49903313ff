"""Depthwise convolution and pooling. A thread computes a quad of channels for a tile of four pixels in a row."""

import math
from functools import cache
from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.epilogue import EpilogueParams, run_layer_epilogue
from workbench.backends.cuda.kernels.quads import Quads, Tensor, WindowAxis, read
from workbench.backends.cuda.launch import Kernel
from workbench.backends.cuda.parameters import Divisor, OptionalAddress

THREADS = 128
ANY_WINDOW = 0  # in place of a stride, for the kernel that takes any window


class DepthwiseParams(NamedTuple):
    source: Tensor
    vertical: WindowAxis
    horizontal: WindowAxis
    kernel_height: int
    kernel_width: int
    weights: OptionalAddress  # [1 + taps, 4 * quads], the bias first. Without weights, the kernel takes the maximum.
    channels: int
    quads: Divisor  # in one pixel
    tiles: Divisor  # in one row of the result
    width: int
    height: Divisor
    total: int  # threads that have work
    epilogue: EpilogueParams


@cache
def depthwise(stride: int) -> Kernel:
    """The kernel for `ANY_WINDOW`, or a faster one for weights that are three columns wide and move by this `stride`.

    The faster one loads each input once for all the three columns.
    """
    three_wide = stride != ANY_WINDOW
    reach = 3 * stride + 3  # the input columns that a tile reads

    def run(p: DepthwiseParams) -> None:
        index = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if not simt.within(index, p.total):
            return
        rest, quad = simt.split(index, p.quads)
        rest, tile = simt.split(rest, p.tiles)
        image, row = simt.split(rest, p.height)
        channel = 4 * quad
        columns = simt.down(4) + 4 * tile
        weight_row = 4 * p.quads.value
        weighted = three_wide or bool(p.weights)
        sums = simt.full(4, 4, simt.load(p.weights, channel, 4, weighted, -math.inf))
        for tap_row in range(p.kernel_height):
            y = row * p.vertical.stride - p.vertical.before + tap_row * p.vertical.dilation
            row_inside = simt.within(y, p.vertical.size)
            first_weight = channel + (1 + tap_row * p.kernel_width) * weight_row
            if three_wide:
                xs = simt.down(reach) + (4 * stride * tile - p.horizontal.before)
                all_inside = row_inside & simt.within(xs, p.horizontal.size)
                inputs = read(p.source, Quads(image, y, xs, channel, p.channels, all_inside), 0.0)
                three = simt.load(p.weights, simt.down(3) * weight_row + first_weight, 4, True, 0.0)
                sums += simt.rows_of(inputs, 0, stride, 4) * simt.rows_of(three, 0, 1, 1)
                sums += simt.rows_of(inputs, 1, stride, 4) * simt.rows_of(three, 1, 1, 1)
                sums += simt.rows_of(inputs, 2, stride, 4) * simt.rows_of(three, 2, 1, 1)
            else:
                for tap in range(p.kernel_width):
                    x = columns * p.horizontal.stride + (tap * p.horizontal.dilation - p.horizontal.before)
                    inside = row_inside & simt.within(x, p.horizontal.size)
                    padding = 0.0 if weighted else -math.inf
                    seen = read(p.source, Quads(image, y, x, channel, p.channels, inside), padding)
                    if weighted:
                        sums += seen * simt.load(p.weights, first_weight + tap * weight_row, 4, True, 0.0)
                    else:
                        sums = simt.maximum(sums, seen)
        results = Quads(image, row, columns, channel, p.channels, simt.within(columns, p.width))
        run_layer_epilogue(p.epilogue, results, sums)

    return Kernel(f"depthwise_{stride}", run, THREADS, resident=4)
