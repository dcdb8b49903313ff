"""Depthwise convolution and pooling, as a stage of `strips`: each channel of the result needs only its own input.

The windows read a padded buffer whose pixels hold whole vectors, so they have no borders to mind.
"""

import math

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit.compiler import Body, kernel_family
from workbench.backends.cpu.jit.params import Numbers
from workbench.backends.cpu.kernels.activation import ActivationParams, activate


class DepthwiseParams(ActivationParams):
    """A window is `run_count` runs of adjacent taps. A vector of channels has its bias, then each tap's weights."""

    runs: Numbers  # for each run, its distance from the window's corner
    run_count: int
    input_stride: int  # between the inputs along a run
    source_pixel: int  # between the corners of neighbouring windows
    source_row: int
    target_pixel: int
    target_row: int
    residual_pixel: int
    residual_row: int
    width: int
    far: bool  # whether the results go to memory that is likely to be out of cache


@kernel_family
def depthwise(pixels: int, taps: int, stride: int, pooling: bool, group: int) -> Body:
    """Computes `pixels` neighbours at once. With `pooling` it takes the maximum, of runs of one tap.

    With a `group` above 1, each channel of the result needs all the channels of its group, which lie in its own vector.
    """

    def run(
        p: DepthwiseParams,
        source: int,
        target: int,
        residual: int,
        weights: int,
        rows: int,
        channels: int,
        scratch: int,
    ) -> None:
        width = p.width
        input_stride = p.input_stride
        run_count = p.run_count
        for c in range(0, channels, LANES):
            for y in range(rows):
                for x in range(0, width, pixels):
                    corner = source + y * p.source_row + x * p.source_pixel + c * FLOAT
                    if pooling:
                        sums = simd.fill(-math.inf, pixels, 1)
                        for index in range(run_count):
                            sums = simd.maximum(
                                simd.load(simd.strided(corner + simd.read(p.runs, index), input_stride, pixels), 1),
                                sums,
                            )
                    else:
                        sums = simd.fill(-0.0, pixels, 1) + simd.load(weights, 1)
                        for index in range(run_count):
                            row = weights + (1 + index * taps * group) * VECTOR
                            sums = simd.add_sliding(
                                sums, corner + simd.read(p.runs, index), input_stride, row, taps, stride, group
                            )
                    if residual:
                        at = residual + y * p.residual_row + x * p.residual_pixel + c * FLOAT
                        sums += simd.load_first(
                            simd.strided_up_to(at, p.residual_pixel, width - x, pixels), 1, channels - c, 0.0
                        )
                    at = target + y * p.target_row + x * p.target_pixel + c * FLOAT
                    if p.far:  # the processor cannot foresee this walk, so ask for the next strip's results now
                        simd.prefetch(simd.strided(at + rows * p.target_row, p.target_pixel, pixels), 1, 2)
                    simd.store_first(
                        simd.strided_up_to(at, p.target_pixel, width - x, pixels), activate(p, sums), channels - c
                    )
            weights += (1 + run_count * taps * group) * VECTOR

    return run
