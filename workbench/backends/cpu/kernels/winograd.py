"""Winograd's 3x3 convolution, F(m x m, 3 x 3), as a stage of `strips`.

An m x m patch of results takes (m + 2) ** 2 multiplications for each pair of channels, where the direct way takes
9 * m * m: a quarter as many for m = 4. Inputs are spread into (m + 2) ** 2 planes, each plane is multiplied by its own
matrix of weights, and the products are gathered into results. Outside this file, m is a layer's `side`.
It interpolates at 0, 1, -1, 2, -2 and infinity.
"""

from typing import Annotated

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit.compiler import Body, inline, kernel_family
from workbench.backends.cpu.jit.params import Address
from workbench.backends.cpu.kernels.activation import ActivationParams, activate
from workbench.backends.cpu.kernels.gemm import CALLS_GEMM
from workbench.backends.cpu.simd import FLOAT32, INT32
from workbench.backends.cpu.simd.kinds import Tile


class WinogradParams(ActivationParams):
    gemm: Annotated[int, CALLS_GEMM]
    block: int  # patches that are transformed together
    depth_bytes: int  # from one patch to the next in a plane of inputs
    input_plane: int  # from one plane to the next
    product_plane: int
    panel_filters: int
    panel_bytes: int  # for one plane
    source_pixel: int
    source_row: int
    target_pixel: int
    target_row: int
    residual_pixel: int
    residual_row: int
    width: int
    far: bool  # whether the results go to memory that is likely to be out of cache
    not_finite: Address  # the address of a word that is set to 1 if a result is infinite or NaN


@inline
def vector(address: int, like: Tile) -> Tile:
    return simd.bits_like(simd.load(address, 1), like)


@inline
def transform_input(m: int, like: Tile, source: int, step: int, target: int, gap: int) -> None:
    """The input transform along one axis: m + 2 vectors of `like`'s kind, `step` apart, to as many `gap` apart."""
    d0 = vector(source, like)
    d1 = vector(source + step, like)
    d2 = vector(source + 2 * step, like)
    d3 = vector(source + 3 * step, like)
    if m == 2:
        simd.store(target, d0 - d2)
        simd.store(target + gap, d1 + d2)
        simd.store(target + 2 * gap, d2 - d1)
        simd.store(target + 3 * gap, d1 - d3)
    else:
        d4 = vector(source + 4 * step, like)
        d5 = vector(source + 5 * step, like)
        even = d4 - d2 * 4
        odd = d3 - d1 * 4
        near_even = d4 - d2
        near_odd = d3 - d1
        simd.store(target, (d0 - d2) * 4 + near_even)
        simd.store(target + gap, even + odd)
        simd.store(target + 2 * gap, even - odd)
        simd.store(target + 3 * gap, near_even + near_odd * 2)
        simd.store(target + 4 * gap, near_even - near_odd * 2)
        simd.store(target + 5 * gap, d5 - d3 - near_odd * 4)


@inline
def transform_output(m: int, like: Tile, source: int, step: int, target: int, gap: int) -> None:
    """The output transform along one axis: m + 2 vectors to m."""
    p0 = vector(source, like)
    p1 = vector(source + step, like)
    p2 = vector(source + 2 * step, like)
    p3 = vector(source + 3 * step, like)
    plus = p1 + p2
    minus = p1 - p2
    if m == 2:
        simd.store(target, p0 + plus)
        simd.store(target + gap, minus - p3)
    else:
        p4 = vector(source + 4 * step, like)
        p5 = vector(source + 5 * step, like)
        far_plus = p3 + p4
        far_minus = p3 - p4
        simd.store(target, p0 + plus + far_plus)
        simd.store(target + gap, minus + far_minus * 2)
        simd.store(target + 2 * gap, plus + far_plus * 4)
        simd.store(target + 3 * gap, minus + far_minus * 8 + p5)


@kernel_family
def winograd(m: int, kind: int) -> Body:
    """With int16 inputs and m = 2 it is exact: the weights come times 4, which makes them whole numbers."""
    n = m + 2
    floats = kind == FLOAT32
    sums = FLOAT32 if kind == FLOAT32 else INT32
    line = n * VECTOR
    square = n * n * VECTOR

    def run(
        p: WinogradParams, source: int, target: int, residual: int, weights: int, rows: int, channels: int, scratch: int
    ) -> None:
        an_input = simd.bits_as(simd.fill(0.0, 1, 1), kind)  # these two only tell the transforms their type
        a_sum = simd.bits_as(simd.fill(0.0, 1, 1), sums)
        half = simd.stack_memory(square)  # a patch that is transformed along one axis
        whole = simd.stack_memory(line)  # one row of it, transformed along both
        inputs = scratch
        products = scratch + n * n * p.input_plane
        width = p.width
        across = (width + m - 1) // m
        product_bytes = p.panel_filters * FLOAT
        patches = (rows + m - 1) // m * across
        top, left = 0, 0  # of the block's first patch
        watch = simd.fill(0.0, m, 1)  # gathers each result times zero, so that it is NaN unless all are finite
        for first in range(0, patches, p.block):
            # 1. Transform the inputs of a block of patches, down each column and then along each row.
            count = min(p.block, patches - first)
            panel = weights
            y = top
            x = left
            for patch in range(count):
                corner = source + y * p.source_row + x * p.source_pixel
                y, x = (y, x + m) if x + m < width else (y + m, 0)
                for c in range(0, p.depth_bytes, VECTOR):
                    for j in range(n):
                        transform_input(
                            m, an_input, corner + j * p.source_pixel + c, p.source_row, half + j * VECTOR, line
                        )
                    for i in range(n):
                        plane = inputs + i * n * p.input_plane
                        transform_input(
                            m, an_input, half + i * line, VECTOR, plane + patch * p.depth_bytes + c, p.input_plane
                        )
            for start in range(0, channels, p.panel_filters):
                # 2. For one panel of filters, multiply each plane by its weights.
                for k in range(n * n):
                    plane = inputs + k * p.input_plane
                    product = products + k * p.product_plane
                    following = panel + p.panel_bytes
                    simd.invoke(p.gemm, (plane, product, 0, panel, count, p.panel_filters, following))
                    panel = following
                # 3. Transform the products back, a vector of filters at a time, and finish each row of results.
                y = top
                x = left
                for patch in range(count):
                    if p.far:  # the patch after next
                        for i in range(m):
                            at = target + (y + i) * p.target_row + (x + 2 * m) * p.target_pixel
                            for f in range(start, min(start + p.panel_filters, channels), LANES):
                                simd.prefetch(simd.strided(at + f * FLOAT, p.target_pixel, m), 1, 2)
                    for f in range(start, min(start + p.panel_filters, channels), LANES):
                        product = products + patch * product_bytes + (f - start) * FLOAT
                        for j in range(n):
                            transform_output(
                                m, a_sum, product + j * p.product_plane, n * p.product_plane, half + j * VECTOR, line
                            )
                        for i in range(min(m, rows - y)):
                            transform_output(m, a_sum, half + i * line, VECTOR, whole, VECTOR)
                            result = simd.load(simd.strided(whole, VECTOR, m), 1)
                            if floats:
                                watch = simd.multiply_add(result, 0.0, watch)
                            else:
                                result = simd.bits_as(simd.bits_as(result, INT32) >> 2, FLOAT32)
                            if floats and residual:
                                at = residual + (y + i) * p.residual_row + x * p.residual_pixel + f * FLOAT
                                result += simd.load_first(
                                    simd.strided_up_to(at, p.residual_pixel, width - x, m), 1, channels - f, 0.0
                                )
                            at = target + (y + i) * p.target_row + x * p.target_pixel + f * FLOAT
                            simd.store_first(
                                simd.strided_up_to(at, p.target_pixel, width - x, m), activate(p, result), channels - f
                            )
                    y, x = (y, x + m) if x + m < width else (y + m, 0)
            top = y
            left = x
        simd.store(simd.strided(whole, VECTOR, m), watch)
        for pair in range(m * VECTOR // 8):
            if simd.read(whole, pair):  # two floats at a time; all the bits of a zero are zero
                simd.write(p.not_finite, 0, 1)

    return run
