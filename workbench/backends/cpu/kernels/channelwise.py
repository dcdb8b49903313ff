"""Stages of `strips` in which each channel keeps to itself: depthwise convolution, pooling and copying.

The windows read a padded buffer whose pixels hold whole vectors, so they have no borders to mind.
"""

import math

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit import Body, Params, kernel, kernel_family
from workbench.backends.cpu.kernels.copy import Plane
from workbench.backends.cpu.kernels.finish import Finish, activate
from workbench.backends.cpu.simd import INT16


class Slide(Finish):
    """A window is `run_count` runs of adjacent taps. A vector of channels has its bias, then each tap's weights."""

    runs: int  # for each run, its distance from the window's corner
    run_count: int
    step: int  # between the inputs along a run
    source_pixel: int  # between the corners of neighbouring windows
    source_row: int
    target_pixel: int
    target_row: int
    residual_pixel: int
    residual_row: int
    width: int


@kernel_family
def slide(pixels: int, taps: int, stride: int, pooling: bool) -> Body:
    """Computes `pixels` neighbours at once. With `pooling` it takes the maximum, of runs of one tap."""

    def run(
        p: Slide, source: int, target: int, residual: int, weights: int, rows: int, channels: int, scratch: int
    ) -> None:
        width, step, run_count = p.width, p.step, p.run_count
        for c in range(0, channels, LANES):
            for y in range(rows):
                for x in range(0, width, pixels):
                    corner = source + y * p.source_row + x * p.source_pixel + c * FLOAT
                    if pooling:
                        sums = simd.fill(-math.inf, pixels, 1)
                        for index in range(run_count):
                            sums = simd.maximum(
                                simd.load(simd.strided(corner + simd.read(p.runs, index), step, pixels), 1), sums
                            )
                    else:
                        sums = simd.fill(-0.0, pixels, 1) + simd.load(weights, 1)
                        for index in range(run_count):
                            row = weights + (1 + index * taps) * VECTOR
                            sums = simd.add_sliding(sums, corner + simd.read(p.runs, index), step, row, taps, stride)
                    if residual:
                        at = residual + y * p.residual_row + x * p.residual_pixel + c * FLOAT
                        sums += simd.load_first(
                            simd.strided_up_to(at, p.residual_pixel, width - x, pixels), 1, channels - c, 0.0
                        )
                    at = target + y * p.target_row + x * p.target_pixel + c * FLOAT
                    simd.store_first(
                        simd.strided_up_to(at, p.target_pixel, width - x, pixels), activate(p, sums), channels - c
                    )
            weights += (1 + run_count * taps) * VECTOR

    return run


class Fetch(Params):
    plane: int  # the routine that copies one row of pixels
    source_row: int
    target_row: int
    width: int


@kernel
def fetch(
    p: Fetch, source: int, target: int, residual: int, weights: int, rows: int, channels: int, scratch: int
) -> None:
    """Bring rows of a tensor with any strides into a buffer."""
    for y in range(rows):
        simd.invoke(p.plane, (source + y * p.source_row, target + y * p.target_row, p.width, channels))


@kernel
def round_to_bfloat16(p: Plane, source: int, target: int, pixels: int, channels: int) -> None:
    """It serves `fetch` in the place of a copy."""
    for _ in range(pixels):
        for c in range(0, channels, LANES):
            bits = simd.bfloat16_bits(simd.load_first(source + c * FLOAT, 1, channels - c, 0.0))
            simd.store_integers(target + c * 2, bits, INT16, channels - c)
        source, target = source + p.source_row, target + p.target_row
