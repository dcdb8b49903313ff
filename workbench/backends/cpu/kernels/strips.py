"""Runs a chain of layers over an image a few rows at a time, so that what passes between them stays in cache.

Every stage but the last writes into a padded buffer in the thread's scratch memory, which slides down the image: rows
that the next strip needs again are moved to its top, not computed twice. A task is one *band* of rows of one image, for
one *part* of the channels.
"""

from typing import Annotated

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, VECTOR
from workbench.backends.cpu.jit.compiler import inline, kernel, record_type
from workbench.backends.cpu.jit.params import NULL, WORD, Address, Params, TableOf
from workbench.backends.cpu.kernels.contracts import ProgramKernel, StageKernel
from workbench.backends.cpu.simd import INT32

MAX_STAGES = 8
_STATE_BYTES = WORD * MAX_STAGES
_NO_ROW = -(1 << 40)  # a goal that has always been reached


class Stage(Params):
    """Row y of the result needs `span` rows of the stage before, from `y * stride - pad` on."""

    kernel: StageKernel
    epilogue: ProgramKernel = NULL  # what is left of it after the fused activation
    stride: int
    pad: int
    span: int
    row_tile: int  # it reads as if the number of rows were rounded up to a multiple of this
    height: int
    width: int
    channels: int
    part_channels: int  # 0 if every part needs all the channels
    weights: Address = NULL
    weights_image: int = 0
    weights_part: int = 0
    residual: Address = NULL
    residual_image: int = 0
    residual_row: int = 0
    residual_channel: int = 0
    target_pixel: int
    target_row: int
    # The buffer that it writes, unless it is the last:
    buffer: int = 0  # from the start of the scratch memory
    buffer_rows: int = 0
    margin: int = 0  # bytes of padding to the left of each row
    fill: int = 0  # four bytes of padding


class StripsParams(Params):
    stages: Annotated[int, TableOf(Stage)]
    count: int
    source: Address
    source_image: int
    source_row: int
    source_part: int
    target: Address
    target_image: int
    target_part: int
    parts: int
    bands: int
    band_rows: int
    strip_rows: int
    workspace: int  # where the scratch memory that the stages may use begins


STAGE, STAGE_BYTES = record_type(Stage), Stage.size


@inline
def stage_at(p: StripsParams, index: int) -> Stage:
    return simd.record_at(p.stages + index * STAGE_BYTES, STAGE)  # type: ignore[no-any-return]


@inline
def first_needed(stage: Stage, row: int) -> int:
    """The first row of the stage before that this row of the result needs. It is negative in the padding."""
    return max(row, 0) * stage.stride - stage.pad


@inline
def pad(address: int, count: int, fill: int) -> None:
    """Fill `count` bytes, rounded up to a multiple of four, with the four bytes of `fill`."""
    for offset in range(0, count, VECTOR):
        simd.store_first(
            address + offset, simd.bits_as(simd.fill(0.0, 1, 1), INT32) + fill, (count - offset + 3) // FLOAT
        )


@inline
def pad_sides(stage: Stage, scratch: int) -> None:
    """Fill the columns to the left and to the right of the image in a stage's buffer. Nothing overwrites them."""
    filled = stage.margin + stage.width * stage.target_pixel
    for y in range(stage.buffer_rows):
        row = scratch + stage.buffer + y * stage.target_row
        pad(row, stage.margin, stage.fill)
        pad(row + filled, stage.target_row - filled, stage.fill)


@inline
def compute(stage: Stage, source: int, target: int, image: int, part: int, y: int, rows: int, scratch: int) -> None:
    """Run one stage and its epilogue, for so many rows of its result from row y on."""
    channel = part * stage.part_channels
    channels = min(stage.part_channels, stage.channels - channel) if stage.part_channels else stage.channels
    residual = 0
    if stage.residual:
        residual = stage.residual + image * stage.residual_image + y * stage.residual_row
        residual += channel * stage.residual_channel
    weights = stage.weights + image * stage.weights_image + part * stage.weights_part
    simd.invoke(stage.kernel, (source, target, residual, weights, rows, channels, scratch))
    if stage.epilogue:
        together = rows if stage.target_row == stage.width * stage.target_pixel else 1  # rows with no gaps between
        for row in range(0, rows, together):
            block = target + row * stage.target_row
            first = (y + row) * stage.width
            pixels = together * stage.width
            simd.invoke(stage.epilogue, (block, stage.target_pixel, image, first, pixels, channel, channels))


@kernel
def strips(p: StripsParams, task: int, scratch: int) -> None:
    rest, part = divmod(task, p.parts)
    image, band = divmod(rest, p.bands)
    last = p.count - 1
    band_end = min((band + 1) * p.band_rows, stage_at(p, last).height)
    # Three tables, with a row number for each stage.
    top = simd.stack_memory(_STATE_BYTES)  # the row at the top of its buffer
    done = simd.stack_memory(_STATE_BYTES)  # the first row that it has not computed
    goal = simd.stack_memory(_STATE_BYTES)  # what `done` must be after this strip

    row = band * p.band_rows
    for i in range(last, -1, -1):
        stage = stage_at(p, i)
        simd.write(top, i, row)
        simd.write(done, i, row)
        row = first_needed(stage, row)
        pad_sides(stage, scratch)

    while simd.read(done, last) < band_end:
        # Backwards: which rows does the next strip of the result need from each stage?
        row = min(simd.read(done, last) + p.strip_rows, band_end)
        for i in range(last, -1, -1):
            stage = stage_at(p, i)
            simd.write(goal, i, row)
            begin = max(simd.read(done, i), 0)
            rows = (min(row, stage.height) - begin + stage.row_tile - 1) // stage.row_tile * stage.row_tile
            row = first_needed(stage, begin + rows - 1) + stage.span if rows > 0 else _NO_ROW

        # Forwards: compute them. `source` and `target` are the addresses of rows `source_top` and `target_top`.
        source = p.source + image * p.source_image + part * p.source_part
        source_row = p.source_row
        source_top = 0
        for i in range(p.count):
            stage = stage_at(p, i)
            begin = simd.read(done, i)
            end = simd.read(goal, i)
            target = p.target + image * p.target_image + part * p.target_part
            target_top = 0
            if i < last:
                # Slide the buffer down the image, keeping the rows that the next stage still needs.
                buffer = scratch + stage.buffer
                target_top = first_needed(stage_at(p, i + 1), simd.read(done, i + 1))
                begin = max(begin, target_top)
                dropped = target_top - simd.read(top, i)
                if dropped:
                    kept_bytes = (begin - target_top) * stage.target_row
                    simd.copy_bytes(buffer, buffer + dropped * stage.target_row, kept_bytes)
                simd.write(top, i, target_top)
                for y in range(begin, end):
                    if not 0 <= y < stage.height:  # padding above or below the image
                        pad(buffer + (y - target_top) * stage.target_row, stage.target_row, stage.fill)
                target = buffer + stage.margin
            simd.write(done, i, max(begin, end))

            y = max(begin, 0)
            rows = min(end, stage.height) - y
            if rows > 0:
                inputs = source + (first_needed(stage, y) - source_top) * source_row
                results = target + (y - target_top) * stage.target_row
                compute(stage, inputs, results, image, part, y, rows, scratch + p.workspace)
            source = scratch + stage.buffer
            source_row = stage.target_row
            source_top = target_top
