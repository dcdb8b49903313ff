"""Runs a chain of layers over an image a few rows at a time, so that what passes between them stays in cache.

Every stage but the last writes into a padded buffer in the thread's scratch memory, which slides down the image: rows
that the next strip needs again are moved to its top, not computed twice. A task is one *band* of rows of one image, for
one *part* of the channels.
"""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, VECTOR
from workbench.backends.cpu.jit import Params, inline, kernel
from workbench.backends.cpu.simd import INT32

MAX_STAGES = 8
_STATE_BYTES = 8 * MAX_STAGES


class Stage(Params):
    """Row y of the result needs `span` rows of the stage before, from `y * stride - pad` on."""

    routine: int  # called with (source, target, residual, weights, rows, channels, scratch)
    tail: int  # an elementwise program to run on the result, or 0
    stride: int
    pad: int
    span: int
    quantum: int  # it reads as if the number of rows were rounded up to a multiple of this
    height: int
    width: int
    channels: int
    part_channels: int  # 0 if every part needs all the channels
    weights: int
    weights_image: int
    weights_part: int
    residual: int
    residual_image: int
    residual_row: int
    residual_channel: int
    target_pixel: int
    target_row: int
    # The buffer that it writes, unless it is the last:
    buffer: int  # from the start of the scratch memory
    buffer_rows: int
    margin: int  # bytes of padding to the left of each row
    fill: int  # four bytes of padding


class Strips(Params):
    stages: int
    count: int
    source: int
    source_image: int
    source_row: int
    source_part: int
    target: int
    target_image: int
    target_part: int
    parts: int
    bands: int
    band_rows: int
    strip_rows: int
    workspace: int  # where the scratch memory that the stages may use begins


STAGE, STAGE_BYTES = Stage.record, Stage.size


@inline
def stage_at(p: Strips, index: int) -> Stage:
    return simd.record_at(p.stages + index * STAGE_BYTES, STAGE)  # type: ignore[no-any-return]


@inline
def first_needed(stage: Stage, row: int) -> int:
    return max(row, 0) * stage.stride - stage.pad


@inline
def pad(address: int, count: int, fill: int) -> None:
    """It writes whole groups of four bytes."""
    for offset in range(0, count, VECTOR):
        simd.store_first(
            address + offset, simd.bits_as(simd.fill(0.0, 1, 1), INT32) + fill, (count - offset + 3) // FLOAT
        )


@kernel
def strips(p: Strips, task: int, scratch: int) -> None:
    rest, part = divmod(task, p.parts)
    image, band = divmod(rest, p.bands)
    last = p.count - 1
    # For each stage: the row at the top of its buffer, the row that it has got to, and the row that it must reach.
    top, done, goal = simd.stack_memory(_STATE_BYTES), simd.stack_memory(_STATE_BYTES), simd.stack_memory(_STATE_BYTES)
    row, bottom = band * p.band_rows, min((band + 1) * p.band_rows, stage_at(p, last).height)
    for i in range(last, -1, -1):
        s = stage_at(p, i)
        simd.write(top, i, row)
        simd.write(done, i, row)
        row = first_needed(s, row)
        filled = s.margin + s.width * s.target_pixel
        for y in range(s.buffer_rows):
            pad(scratch + s.buffer + y * s.target_row, s.margin, s.fill)
            pad(scratch + s.buffer + y * s.target_row + filled, s.target_row - filled, s.fill)

    while simd.read(done, last) < bottom:
        row = min(simd.read(done, last) + p.strip_rows, bottom)
        for i in range(last, -1, -1):
            s = stage_at(p, i)
            simd.write(goal, i, row)
            begin = max(simd.read(done, i), 0)
            rows = (min(row, s.height) - begin + s.quantum - 1) // s.quantum * s.quantum
            row = first_needed(s, begin + rows - 1) + s.span if rows > 0 else -(1 << 40)

        source = p.source + image * p.source_image + part * p.source_part
        source_row, source_top = p.source_row, 0
        for i in range(p.count):
            s = stage_at(p, i)
            begin, end = simd.read(done, i), simd.read(goal, i)
            target, target_top = p.target + image * p.target_image + part * p.target_part, 0
            if i < last:
                buffer, target_top = scratch + s.buffer, first_needed(stage_at(p, i + 1), simd.read(done, i + 1))
                begin, gone = max(begin, target_top), target_top - simd.read(top, i)
                if gone:
                    simd.copy_bytes(buffer, buffer + gone * s.target_row, (begin - target_top) * s.target_row)
                simd.write(top, i, target_top)
                for y in range(begin, end):
                    if not 0 <= y < s.height:
                        pad(buffer + (y - target_top) * s.target_row, s.target_row, s.fill)
                target = buffer + s.margin
            simd.write(done, i, max(begin, end))

            y, rows = max(begin, 0), min(end, s.height) - max(begin, 0)
            if rows > 0:
                channel = part * s.part_channels
                channels = min(s.part_channels, s.channels - channel) if s.part_channels else s.channels
                here = source + (first_needed(s, y) - source_top) * source_row
                there = target + (y - target_top) * s.target_row
                added = (
                    s.residual + image * s.residual_image + y * s.residual_row + channel * s.residual_channel
                    if s.residual
                    else 0
                )
                weights = s.weights + image * s.weights_image + part * s.weights_part
                simd.invoke(s.routine, (here, there, added, weights, rows, channels, scratch + p.workspace))
                if s.tail:
                    together = rows if s.target_row == s.width * s.target_pixel else 1
                    for r in range(0, rows, together):
                        at, pixel = there + r * s.target_row, (y + r) * s.width
                        simd.invoke(s.tail, (at, s.target_pixel, image, pixel, together * s.width, channel, channels))
            source, source_row, source_top = scratch + s.buffer, s.target_row, target_top
