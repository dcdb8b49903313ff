"""The kernels that most models need, so that they can be compiled before anyone waits for them."""

from itertools import product

from workbench.backends.cpu import simd
from workbench.backends.cpu.executor.thread_pool import POOL_KERNELS
from workbench.backends.cpu.isa import FLOAT, TILES, VNNI
from workbench.backends.cpu.jit.compiler import Kernel
from workbench.backends.cpu.kernels import attention, axes, elementwise, planes, probes, rows
from workbench.backends.cpu.kernels.copy import copy
from workbench.backends.cpu.kernels.depthwise import depthwise
from workbench.backends.cpu.kernels.gather import gather
from workbench.backends.cpu.kernels.gemm import gemm, gemm_stage
from workbench.backends.cpu.kernels.input_copy import copy_input
from workbench.backends.cpu.kernels.requantize import requantize_flat, requantize_stage
from workbench.backends.cpu.kernels.scheduler import command_list
from workbench.backends.cpu.kernels.strips import strips
from workbench.backends.cpu.kernels.winograd import winograd
from workbench.backends.cpu.operators.attention import register_tile


def common_kernels() -> list[Kernel]:
    """Those for float32 networks, and the products of 8-bit ones. Others compile when a plan first needs them."""
    either = (False, True)
    integers = simd.UINT8 if VNNI else simd.INT16
    layers = [
        *(gemm(*tile, kind) for tile, kind in product(TILES, (simd.FLOAT32, integers))),
        *(winograd(side, simd.FLOAT32) for side in (2, 4)),
        *(depthwise(pixels, taps, stride, False, 1) for pixels, taps, stride in product((7, 8), (3, 5, 7), (1, 2))),
        *(depthwise(pixels, 1, 1, pooling, 1) for pixels, pooling in product((7, 8), either)),
        *(attention.attend(*register_tile(vectors)) for vectors in range(1, attention.PANEL_VECTORS + 1)),
        *(strips, gemm_stage, copy_input, attention.attention, requantize_stage, requantize_flat),
    ]
    functions = [
        *(elementwise.interpret(dear, vectors) for dear, vectors in product(either, (1, elementwise.WIDE))),
        *map(elementwise.apply_activation, elementwise.ACTIVATIONS),
        *(family(squares) for family, squares in product((axes.reduce_sum, rows.reduce_sum_rows), either)),
        *(axes.softmax(False), axes.normalize, axes.reduce_extreme, axes.resample, axes.resample_narrow),
        *(rows.softmax_rows(False), rows.normalize_rows, rows.reduce_extreme_rows),
        *(elementwise.elementwise, axes.along_axis, rows.along_rows),
    ]
    copies = [
        *(planes.copy_rows(FLOAT), planes.copy_items(FLOAT), planes.transpose_squares, planes.spread_items),
        *(family(count) for family, count in product((planes.interleave, planes.deinterleave), (2, 3, 4))),
        *(planes.every_other_item, copy, gather(0, True), gather(FLOAT, True)),
    ]
    return [*POOL_KERNELS, command_list, probes.multiply_adds, probes.read_through, *layers, *functions, *copies]
