"""The launches of a GEMM, which serves convolutions and matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.backends.builder import ceil_div
from workbench.backends.cuda.fusion.epilogue import Epilogue
from workbench.backends.cuda.kernels.elementwise import ElementwiseParams, elementwise
from workbench.backends.cuda.kernels.gemm import GemmParams, gemm
from workbench.backends.cuda.launch import Launch
from workbench.backends.cuda.operands import quad_grid, tensor, window_axis
from workbench.backends.cuda.operators.builder import CudaStepBuilder
from workbench.backends.cuda.parameters import FLOAT_BYTES, divisor
from workbench.backends.cuda.tiling.choice import GemmTiling, choose_tiling
from workbench.backends.cuda.tiling.cost import GemmShape
from workbench.backends.memory import View
from workbench.ops.window import Window
from workbench.tensors.types import FLOAT32


@dataclass(frozen=True)
class GemmOperands:
    """What a GEMM reads: a `window` that moves over a `source` of [images, rows, columns, channels], and weights.

    `matrices` and `bias` are laid out by `packing`. There is a matrix for each group of channels, or, if
    `matrix_per_image`, for each image.
    """

    source: View
    window: Window
    matrices: View
    bias: View | None
    matrix_per_image: bool = False


def gemm_launches(builder: CudaStepBuilder, operands: GemmOperands, epilogue: Epilogue, target: View) -> list[Launch]:
    """One launch; or, if the sums are split, one that writes their parts and one that adds those up, in order."""
    batches, length, _ = operands.matrices.shape
    images, height, width, channels = target.shape
    if operands.matrix_per_image:
        shape = GemmShape(batches, pixels=height * width, length=length, filters=channels)
    else:
        shape = GemmShape(batches, pixels=images * height * width, length=length, filters=channels // batches)
    tiling = choose_tiling(shape, builder.multiprocessors)
    parts = ceil_div(length, tiling.part_length)
    if parts == 1:
        return [_gemm_launch(operands, shape, tiling, epilogue, target)]

    partial_sums = builder.memory.allocate((parts * images, height, width, channels), FLOAT32, name="partial sums")
    grid = quad_grid(target.shape)
    summing = ElementwiseParams(grid, tensor(partial_sums), parts, images, epilogue.parameters(target))
    return [
        _gemm_launch(operands, shape, tiling, Epilogue(), partial_sums),
        Launch.of_threads(elementwise, grid.total, summing),
    ]


def gemm_step_name(operator: str, launches: Sequence[Launch]) -> str:
    """What a plan shows as the step's kernel, with its tiling: "conv_3x3 64x32", or "matmul 16x64 split 8"."""
    first = launches[0]
    tile = first.kernel.name.removeprefix("gemm_")
    parts = first.parameters.parts.value
    return f"{operator} {tile} split {parts}" if parts > 1 else f"{operator} {tile}"


def _gemm_launch(
    operands: GemmOperands, shape: GemmShape, tiling: GemmTiling, epilogue: Epilogue, target: View
) -> Launch:
    """`target` has the images of the first part, then those of the second, and so on."""
    per_image = operands.matrix_per_image
    groups = 1 if per_image else shape.batches
    depth = operands.source.shape[3] // groups
    source = tensor(operands.source, depth)
    parts = ceil_div(shape.length, tiling.part_length)
    filter_tiles = ceil_div(shape.filters, tiling.tile.filters)
    pixel_tiles = ceil_div(shape.pixels, tiling.tile.pixels)
    images, height, width, _ = target.shape
    matrix_stride, row_stride, _ = operands.matrices.strides
    parameters = GemmParams(
        source=source,
        vertical=window_axis(operands.window, operands.source, 0),
        horizontal=window_axis(operands.window, operands.source, 1),
        depth=divisor(depth),
        kernel_width=divisor(operands.window.kernel[1]),
        length=shape.length,
        weights=operands.matrices,
        weight_row=row_stride // FLOAT_BYTES,
        bias=operands.bias,
        pixels=shape.pixels,
        height=divisor(height),
        width=divisor(width),
        filters=shape.filters,
        filter_tiles=divisor(filter_tiles),
        pixel_tiles=divisor(pixel_tiles),
        parts=divisor(parts),
        part_length=tiling.part_length,
        part_images=images // parts,
        batch_source=source.image if per_image else depth * source.channel,
        batch_weights=matrix_stride // FLOAT_BYTES,
        batch_images=1 if per_image else 0,
        batch_channels=0 if per_image else shape.filters,
        epilogue=epilogue.parameters(target, shape.filters),
    )
    blocks = shape.batches * parts * pixel_tiles * filter_tiles
    return Launch(gemm(tiling.tile), blocks, tiling.tile.threads, parameters)
