"""The kernel for Resize and Gather: each result is a weighted sum of a few rows and columns of the input."""

from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.quads import QuadGrid, Quads, Tensor, quad_at, read, write
from workbench.backends.cuda.launch import Kernel
from workbench.backends.cuda.parameters import Address

THREADS = 256


class Taps(NamedTuple):
    """Along one axis, the inputs that each result is made from, and their weights."""

    indices: Address  # int32[results, per_result]
    weights: Address  # float32[results, per_result]
    per_result: int


class ResampleParams(NamedTuple):
    grid: QuadGrid
    source: Tensor
    target: Tensor
    rows: Taps
    columns: Taps


def _resample(p: ResampleParams) -> None:
    at = quad_at(p.grid, cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)
    if at.wanted:
        total = simt.full(1, 4, -0.0)  # adding to it keeps the sign of a zero
        for i in range(at.row * p.rows.per_result, (at.row + 1) * p.rows.per_result):
            row = simt.load_integer(p.rows.indices, i)
            row_weight = simt.load(p.rows.weights, i, 1, True, 0.0)
            for j in range(at.column * p.columns.per_result, (at.column + 1) * p.columns.per_result):
                column = simt.load_integer(p.columns.indices, j)
                x = read(p.source, Quads(at.image, row, column, at.channel, at.end, True), 0.0)
                column_weight = simt.load(p.columns.weights, j, 1, True, 0.0)
                total += x * (row_weight * column_weight)
        write(p.target, at, total)


resample = Kernel("resample", _resample, THREADS, resident=4)
