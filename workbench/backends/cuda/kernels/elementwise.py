"""The elementwise kernel: a thread reads one quad, runs an epilogue on it, and stores it."""

from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.epilogue import EpilogueParams, run_any_epilogue
from workbench.backends.cuda.kernels.quads import QuadGrid, Quads, Tensor, quad_at, read
from workbench.backends.cuda.launch import Kernel

THREADS = 256


class ElementwiseParams(NamedTuple):
    """The running value starts as the sum of `parts` tensors, each `part_images` after the last in `source`.

    There is more than one part only after a GEMM whose sums were split.
    """

    grid: QuadGrid
    source: Tensor
    parts: int
    part_images: int
    epilogue: EpilogueParams


def _elementwise(p: ElementwiseParams) -> None:
    at = quad_at(p.grid, cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)
    if at.wanted:
        x = read(p.source, at, 0.0)
        for first in range(1, p.parts, 4):  # four loads are in flight together
            parts = simt.down(4) + first
            images = parts * p.part_images + at.image
            wanted = simt.within(parts, p.parts)
            four = read(p.source, Quads(images, at.row, at.column, at.channel, at.end, wanted), 0.0)
            two = simt.rows_of(four, 0, 1, 2) + simt.rows_of(four, 2, 1, 2)
            x += simt.rows_of(two, 0, 1, 1) + simt.rows_of(two, 1, 1, 1)
        run_any_epilogue(p.epilogue, at, x)


elementwise = Kernel("elementwise", _elementwise, THREADS, resident=4)
