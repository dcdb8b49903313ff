"""Between sums, 8-bit tensors and real numbers, in exactly the arithmetic that `ops/integer.py` defines."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import LANES, VECTOR
from workbench.backends.cpu.jit import Body, Params, inline, kernel, kernel_family
from workbench.backends.cpu.simd import FLOAT32, INT8, INT16, INT32, UINT8
from workbench.backends.cpu.simd.tiles import Tile

ITEMSIZES = {FLOAT32: 4, INT32: 4, INT16: 2, INT8: 1, UINT8: 1}

# How numbers are rescaled: not at all, by the three roundings, to real numbers, and from them in two ways.
KEEP, FLOATING, TWICE, ONCE, TO_REAL, FROM_REAL, FROM_REAL_AWAY = range(7)
# How they are then combined with a second tensor.
ALONE, ADD_FLOATING, ADD_FIXED, MULTIPLY = range(4)
# The vectors that describe a rescaling of LANES channels. FACTOR is a float or a fixed-point multiplier. For ONCE,
# the two halves are 64-bit addends instead.
BIAS, FACTOR, LEFT, HALF, HALF_BELOW, RIGHT = (VECTOR * row for row in range(6))
RESCALING_BYTES = 6 * VECTOR
Rescaling = tuple[Tile, Tile, Tile, Tile, Tile, Tile]
BLOCK = 32  # pixels that are converted together, a vector of channels at a time


class Convert(Params):
    """The bounds count from the result's zero point, and `shift` makes the number that is stored."""

    source_pixel: int
    target_pixel: int
    other_pixel: int
    rescaling_step: int  # 0 if all channels share one
    low: int
    high: int
    pair: int  # three rescalings: for each term, and for their sum
    pair_low: int
    pair_high: int
    shift: int


@inline
def integers(address: int) -> Tile:
    return simd.bits_as(simd.load(address, 1), INT32)


@inline
def rounded(x: Tile, low: int, high: int) -> Tile:
    return simd.truncated(simd.nearest(simd.clamp(x, low, high)))


@inline
def rescaling_at(at: int) -> Rescaling:
    return (
        integers(at + BIAS),
        integers(at + FACTOR),
        integers(at + LEFT),
        integers(at + HALF),
        integers(at + HALF_BELOW),
        integers(at + RIGHT),
    )


@inline
def floating(x: Tile, by: Rescaling) -> Tile:
    return simd.scaled(x + by[0], simd.bits_as(by[1], FLOAT32))


@inline
def twice(x: Tile, by: Rescaling) -> Tile:
    bias, factor, left, half, half_below, right = by
    high = simd.rounded_high_product((x + bias) << left, factor)
    return (high + simd.if_negative(high, half_below, half)) >> right


@inline
def once(x: Tile, by: Rescaling) -> Tile:
    bias, factor, left, even_addends, odd_addends, right = by
    return simd.high_product((x + bias) << left, factor, even_addends, odd_addends) >> right


@inline
def from_real(x: Tile, away: bool, low: int, high: int) -> Tile:
    x = simd.clamp(x, low, high)
    x = simd.if_negative(x - (high + 1), x, low)  # only a NaN fails this test
    if not away:
        return simd.truncated(simd.nearest(x))
    return simd.truncated(x + simd.if_negative(x, -0.49999997, 0.49999997))  # the float below a half


@kernel_family
def convert(source_kind: int, rescale: int, combine: int, other_kind: int, target_kind: int) -> Body:
    source_size, other_size, target_size = ITEMSIZES[source_kind], ITEMSIZES[other_kind], ITEMSIZES[target_kind]

    def run(p: Convert, source: int, target: int, other: int, rescaling: int, pixels: int, channels: int) -> None:
        low, high, pair, pair_low, pair_high, shift = p.low, p.high, p.pair, p.pair_low, p.pair_high, p.shift
        source_pixel, target_pixel, other_pixel, whole = p.source_pixel, p.target_pixel, p.other_pixel, pixels
        leftover = channels % LANES
        if pixels == 1 and p.rescaling_step == 0 and channels > LANES:  # cut one long pixel into many of one vector
            source_pixel, target_pixel, other_pixel = LANES * source_size, LANES * target_size, LANES * other_size
            whole, pixels, channels = channels // LANES, (channels + LANES - 1) // LANES, LANES

        def column(source: int, target: int, other: int, at: int, rows: int, count: int) -> None:
            """One vector of channels, whose rescalings stay in registers."""
            by = rescaling_at(at)  # one that goes unused is never read
            first, second = rescaling_at(pair), rescaling_at(pair + RESCALING_BYTES)
            third = rescaling_at(pair + 2 * RESCALING_BYTES)
            for _ in range(rows):
                if rescale >= FROM_REAL:
                    real = simd.load_first(source, 1, count, 0.0) / simd.bits_as(by[1], FLOAT32)
                    x = from_real(real, rescale == FROM_REAL_AWAY, low, high)
                else:
                    x = simd.load_integers(source, source_kind, count)
                if rescale == FLOATING:
                    x = rounded(floating(x, by), low, high)
                elif rescale == TWICE:
                    x = simd.clamp(twice(x, by), low, high)
                elif rescale == ONCE:
                    x = simd.clamp(once(x, by), low, high)
                if combine != ALONE:
                    y = simd.load_integers(other, other_kind, count)
                    if combine == ADD_FLOATING:
                        x = rounded(floating(x, first) + floating(y, second), pair_low, pair_high)
                    elif combine == ADD_FIXED:
                        x = simd.clamp(twice(twice(x, first) + twice(y, second), third), pair_low, pair_high)
                    else:
                        x = rounded(floating((x + first[0]) * (y + second[0]), third), pair_low, pair_high)
                if rescale == TO_REAL:
                    simd.store_first(target, floating(x, by), count)
                else:
                    simd.store_integers(target, x + shift, target_kind, count)
                source, target, other = source + source_pixel, target + target_pixel, other + other_pixel

        pixel = 0
        while pixel < pixels:
            rows, width = (min(BLOCK, whole - pixel), channels) if pixel < whole else (1, leftover)
            for c in range(0, width, LANES):
                here = source + pixel * source_pixel + c * source_size
                there = target + pixel * target_pixel + c * target_size
                beside, at = other + pixel * other_pixel + c * other_size, rescaling + c // LANES * p.rescaling_step
                if c + LANES <= width:
                    column(here, there, beside, at, rows, LANES)
                else:
                    column(here, there, beside, at, rows, width - c)
            pixel += rows

    return run


class Table(Params):
    pass


@kernel
def look_up(p: Table, source: int, target: int, other: int, table: int, pixels: int, channels: int) -> None:
    """Called as `convert` is, on one pixel."""
    for at in range(channels):
        simd.look_up_byte(target + at, table, source + at)


class Flat(Params):
    """Dense tensors, of which a task takes `chunk` elements."""

    convert: int
    source: int
    target: int
    other: int
    rescaling: int
    source_size: int
    target_size: int
    count: int
    chunk: int


@kernel
def flat(p: Flat, task: int, scratch: int) -> None:
    first = task * p.chunk
    source, target = p.source + first * p.source_size, p.target + first * p.target_size
    simd.invoke(p.convert, (source, target, p.other + first, p.rescaling, 1, min(p.chunk, p.count - first)))


class Converted(Params):
    """A stage of `strips` that passes the results of another through `convert`, `batch` channels at a time."""

    inner: int  # the other stage's routine; with none, the source itself is converted
    convert: int
    batch: int
    source_batch: int
    target_batch: int
    weights: int  # the layer's first: how far on a call's weights are tells which channels it is for
    rescaling: int
    weights_granule: int
    rescaling_granule: int
    granules: int  # in a batch
    chunk: int  # the rows that pass through together: few enough for the sums to stay in L1
    inner_row: int  # from the source of one row to that of the next
    source_row: int  # of what `convert` reads
    target_row: int
    other_row: int
    width: int
    flatten: int  # the number of channels at which pixels have no gaps, and can be converted as one long pixel
    rows_adjoin: int
    sums_bytes: int


@kernel
def converted(
    p: Converted, source: int, target: int, other: int, weights: int, rows: int, channels: int, scratch: int
) -> None:
    for first in range(0, channels, p.batch):
        rescaling = p.rescaling + (weights - p.weights) // max(p.weights_granule, 1) * p.rescaling_granule
        for top in range(0, rows, p.chunk):
            count, height, sums = min(p.batch, channels - first), min(p.chunk, rows - top), source + top * p.inner_row
            if p.inner:
                simd.invoke(p.inner, (sums, scratch, 0, weights, height, count, scratch + p.sums_bytes))
                sums = scratch
            together = height if p.rows_adjoin else 1
            count, pixels = (count * together * p.width, 1) if count == p.flatten else (count, together * p.width)
            for y in range(top, top + height, together):
                here, there = sums + (y - top) * p.source_row, target + y * p.target_row
                simd.invoke(p.convert, (here, there, other + first + y * p.other_row, rescaling, pixels, count))
        source, target = source + p.source_batch, target + p.target_batch
        weights += p.granules * p.weights_granule
