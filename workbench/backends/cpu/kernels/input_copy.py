"""The stage of `strips` that copies rows of the input into a padded, channels-last buffer."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import kernel
from workbench.backends.cpu.jit.params import Params
from workbench.backends.cpu.kernels.planes import PlaneKernel, PlaneParams
from workbench.backends.cpu.simd import INT16


class InputCopyParams(Params):
    plane: PlaneKernel  # copies one row of the image, as [pixels, channels]
    source_row: int
    target_row: int
    width: int


@kernel
def copy_input(
    p: InputCopyParams, source: int, target: int, residual: int, weights: int, rows: int, channels: int, scratch: int
) -> None:
    """The source may have any strides."""
    for y in range(rows):
        simd.invoke(p.plane, (source + y * p.source_row, target + y * p.target_row, p.width, channels))


@kernel
def round_to_bfloat16(p: PlaneParams, source: int, target: int, rows: int, items: int) -> None:
    """Copies a plane whose items are adjacent, and rounds them on the way."""
    for _ in range(rows):
        for item in range(0, items, LANES):
            bits = simd.bfloat16_bits(simd.load_first(source + item * FLOAT, 1, items - item, 0.0))
            simd.store_integers(target + item * 2, bits, INT16, items - item)
        source += p.source_row
        target += p.target_row
