"""The GEMM microkernel, under every dense convolution and matrix product.

It keeps a tile of sums in registers: `rows` pixels by `vectors` vectors of filters. `tiling/registers.py` sizes it.

Weights are packed in *panels*: the bias of a few adjacent filters, then a row of their weights for each input. An
output pixel's inputs are a few runs of adjacent numbers (one run for each row of the kernel), found through tables, so
there is no im2col.
"""

from typing import Annotated

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit.compiler import Body, kernel, kernel_family, record_type
from workbench.backends.cpu.jit.params import NULL, WORD, Calls, Numbers, Params, TableOf
from workbench.backends.cpu.kernels.activation import ActivationParams, activate
from workbench.tensors.layout import CACHE_LINE


class GemmParams(ActivationParams):
    sources: Numbers  # for each pixel, how far its first input is from `source`
    targets: Numbers  # and its result from `target`
    residuals: Numbers = NULL
    runs: Numbers  # for each run, how many numbers it is from the pixel's first input
    run_count: int
    run_length: int
    skip: int = 0  # bytes of each panel's weights that earlier calls have used, with the bias
    pace: int  # how many bytes from `ahead` to ask for in each turn, so that they have all come when they are needed
    far: bool = False  # whether the results go to memory that is likely to be out of cache


CALLS_GEMM = Calls("source, target, residual, panel, pixels, filters, ahead", GemmParams)


@kernel_family
def gemm(rows: int, vectors: int, kind: int) -> Body:
    """With integer inputs, "a number" below means the two or four that fill four bytes, and the results are int32.

    16-bit float weights take half the room, but their bias is still float32.
    """
    floats = kind not in (simd.INT16, simd.UINT8, simd.UINT8_PAIRS)
    cache_lines = -(-vectors * VECTOR // CACHE_LINE)
    row_bytes = vectors * VECTOR // (2 if kind in (simd.FLOAT16, simd.BFLOAT16) else 1)

    def run(
        p: GemmParams, source: int, target: int, residual: int, panel: int, pixels: int, filters: int, ahead: int
    ) -> None:
        """One panel, of which `filters` exist, over some pixels. `ahead` is the memory that a later call will need."""
        run_count = p.run_count
        run_length = p.run_length
        pace = p.pace
        first = panel + vectors * VECTOR + p.skip
        bias_lanes = 0 if p.skip else vectors * LANES
        for pixel in range(0, pixels, rows):
            remaining = pixels - pixel
            weights = first
            if p.far:
                simd.prefetch(simd.looked_up(target, p.targets + WORD * pixel, remaining, rows), cache_lines, 1)
            if floats and residual:
                simd.prefetch(simd.looked_up(residual, p.residuals + WORD * pixel, remaining, rows), cache_lines, 1)
            inputs = simd.looked_up(source, p.sources + WORD * pixel, remaining, rows)
            sums = simd.fill(-0.0 if floats else 0.0, rows, vectors)
            if floats:
                sums += simd.load_first(panel, vectors, bias_lanes, -0.0)
            for index in range(run_count):
                k = simd.read(p.runs, index)
                end = k + run_length
                while k != end:
                    sums = simd.add_outer(sums, inputs, k, weights, kind)
                    k += 1
                    weights += row_bytes
                    if vectors > 1:  # a narrow tile has no time to spare, and few weights
                        simd.prefetch(ahead, 1, 2)
                        ahead += pace
            if floats and residual:
                sums += simd.load_first(
                    simd.looked_up(residual, p.residuals + WORD * pixel, remaining, rows), vectors, filters, 0.0
                )
            results = activate(p, sums) if floats else sums
            simd.store_first(simd.looked_up(target, p.targets + WORD * pixel, remaining, rows), results, filters)

    return run


class GemmStageParams(Params):
    """Long dot products are cut into blocks, so that their inputs and weights fit in L2. Each adds to the last."""

    blocks: Annotated[int, TableOf(CALLS_GEMM)]  # the microkernel for each
    block_count: int
    width: int  # pixels in a row of the result
    panel_filters: int
    panel_bytes: int
    source_row: int = 0  # if it is set, the next strip's source is fetched ahead, not the next panel
    prefetch_bytes: int = 0  # how much of a row each panel fetches


GEMM_RECORD = record_type(GemmParams)


@kernel
def gemm_stage(
    p: GemmStageParams, source: int, target: int, residual: int, weights: int, rows: int, channels: int, scratch: int
) -> None:
    """A stage of `strips`: every panel in turn, over the whole strip."""
    for block in range(p.block_count):
        microkernel = simd.read(p.blocks, block)
        panel = weights
        next_source = source + rows * p.source_row
        for first in range(0, channels, p.panel_filters):
            results = target + first * FLOAT
            added = residual + first * FLOAT if residual else 0
            next_weights = panel + p.panel_bytes + simd.record_at(microkernel, GEMM_RECORD).skip
            ahead = next_source if p.source_row else next_weights
            simd.invoke(microkernel, (source, results, added, panel, rows * p.width, channels - first, ahead))
            panel += p.panel_bytes
            next_source += rows * p.prefetch_bytes
        residual = target  # the next block adds to this one's sums
