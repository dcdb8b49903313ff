"""The register-tile kernel under every dense convolution and matrix product.

Weights are packed in *panels*: the bias of a few adjacent filters, then a row of their weights for each input. An
output pixel's inputs are a few runs of adjacent numbers (one run for each row of the kernel), found through tables, so
there is no im2col.
"""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, VECTOR
from workbench.backends.cpu.jit import Body, Params, kernel, kernel_family
from workbench.backends.cpu.kernels.finish import Finish, activate
from workbench.tensors.layout import CACHE_LINE


class Multiply(Finish):
    sources: int  # for each pixel, how far its first input is from `source`
    targets: int  # and its result from `target`
    residuals: int
    runs: int  # for each run, how many numbers it is from the pixel's first input
    run_count: int
    run_length: int
    skip: int  # bytes of each panel's weights that earlier calls have used, with the bias
    pace: int  # how many bytes from `ahead` to ask for at each step, so that they have all come when they are needed
    far: int  # whether the results go to memory that is likely to be out of cache


@kernel_family
def multiply(rows: int, cols: int, kind: int) -> Body:
    """With integer inputs, "a number" below means the two or four that fill four bytes, and the results are int32.

    16-bit float weights take half the room, but their bias is still float32.
    """
    floats, lines = kind not in (simd.INT16, simd.UINT8), -(-cols * VECTOR // CACHE_LINE)
    width = cols * VECTOR // (2 if kind in (simd.FLOAT16, simd.BFLOAT16) else 1)

    def run(
        p: Multiply, source: int, target: int, residual: int, panel: int, pixels: int, filters: int, ahead: int
    ) -> None:
        """One panel, of which `filters` exist, over some pixels. `ahead` is the memory that a later call will need."""
        run_count, run_length, pace = p.run_count, p.run_length, p.pace
        first, bias = panel + cols * VECTOR + p.skip, 0 if p.skip else cols * LANES
        for pixel in range(0, pixels, rows):
            left, weights = pixels - pixel, first
            if p.far:
                simd.prefetch(simd.looked_up(target, p.targets + 8 * pixel, left, rows), lines, 1)
            if floats and residual:
                simd.prefetch(simd.looked_up(residual, p.residuals + 8 * pixel, left, rows), lines, 1)
            inputs = simd.looked_up(source, p.sources + 8 * pixel, left, rows)
            sums = simd.fill(-0.0 if floats else 0.0, rows, cols)
            if floats:
                sums += simd.load_first(panel, cols, bias, -0.0)
            for index in range(run_count):
                k = simd.read(p.runs, index)
                end = k + run_length
                while k != end:
                    sums = simd.add_outer(sums, inputs, k, weights, kind)
                    k, weights = k + 1, weights + width
                    if cols > 1:  # a narrow tile has no time to spare, and few weights
                        simd.prefetch(ahead, 1, 2)
                        ahead += pace
            if floats and residual:
                sums += simd.load_first(
                    simd.looked_up(residual, p.residuals + 8 * pixel, left, rows), cols, filters, 0.0
                )
            results = activate(p, sums) if floats else sums
            simd.store_first(simd.looked_up(target, p.targets + 8 * pixel, left, rows), results, filters)

    return run


class Dense(Params):
    """Long dot products are cut into blocks, so that their inputs and weights fit in L2. Each adds to the last."""

    blocks: int  # a `multiply` routine for each
    block_count: int
    width: int  # pixels in a row of the result
    panel_filters: int
    panel_bytes: int
    source_row: int  # if it is set, the next strip's source is fetched ahead, not the next panel
    source_share: int  # how much of a row each panel fetches


MULTIPLY = Multiply.record


@kernel
def dense(
    p: Dense, source: int, target: int, residual: int, weights: int, rows: int, filters: int, scratch: int
) -> None:
    """A stage of `strips`: every panel in turn, over the whole strip."""
    for block in range(p.block_count):
        routine, panel, coming = simd.read(p.blocks, block), weights, source + rows * p.source_row
        for first in range(0, filters, p.panel_filters):
            there, added = target + first * FLOAT, residual + first * FLOAT if residual else 0
            ahead = coming if p.source_row else panel + p.panel_bytes + simd.record_at(routine, MULTIPLY).skip
            simd.invoke(routine, (source, there, added, panel, rows * p.width, filters - first, ahead))
            panel, coming = panel + p.panel_bytes, coming + rows * p.source_share
        residual = target
