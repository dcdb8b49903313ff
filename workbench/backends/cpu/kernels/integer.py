"""Between sums, 8-bit tensors and real numbers, in exactly the arithmetic that `ops/integer.py` defines."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import LANES, VECTOR
from workbench.backends.cpu.jit import Body, Params, inline, kernel, kernel_family
from workbench.backends.cpu.simd import FLOAT32, INT8, INT16, INT32, UINT8
from workbench.backends.cpu.simd.tiles import Tile

ITEMSIZES = {FLOAT32: 4, INT32: 4, INT16: 2, INT8: 1, UINT8: 1}

# How numbers are rescaled: not at all, by each of the three roundings, to real numbers, and from them in two ways.
KEEP, FLOATING, TWICE, ONCE, TO_REAL, FROM_REAL, FROM_REAL_AWAY = range(7)
# How they are then combined with a second tensor.
ALONE, ADD_FLOATING, ADD_FIXED, MULTIPLY = range(4)
# The vectors that describe a rescaling of LANES channels. FACTOR is a float or a fixed-point multiplier.
BIAS, FACTOR, LEFT, HALF, HALF_BELOW, RIGHT = (VECTOR * row for row in range(6))
RESCALING_BYTES = 6 * VECTOR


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
def floating(x: Tile, at: int) -> Tile:
    return simd.scaled(x + integers(at + BIAS), simd.load(at + FACTOR, 1))


@inline
def fixed(x: Tile, at: int, nudge: int) -> Tile:
    high = simd.high_product((x + integers(at + BIAS)) << integers(at + LEFT), integers(at + FACTOR), nudge)
    return (high + simd.if_negative(high, integers(at + HALF_BELOW), integers(at + HALF))) >> integers(at + RIGHT)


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
    nudge = 1 << 30 if rescale == TWICE else 0

    def run(p: Convert, source: int, target: int, other: int, rescaling: int, pixels: int, channels: int) -> None:
        low, high, pair, pair_low, pair_high, shift, step = (
            p.low,
            p.high,
            p.pair,
            p.pair_low,
            p.pair_high,
            p.shift,
            p.rescaling_step,
        )

        def vector(source: int, target: int, other: int, at: int, count: int) -> None:
            if rescale >= FROM_REAL:
                real = simd.load_first(source, 1, count, 0.0) / simd.load(at + FACTOR, 1)
                x = from_real(real, rescale == FROM_REAL_AWAY, low, high)
            else:
                x = simd.load_integers(source, source_kind, count)
            if rescale == TO_REAL:
                simd.store_first(target, floating(x, at), count)
                return
            if rescale == FLOATING:
                x = rounded(floating(x, at), low, high)
            elif TWICE <= rescale <= ONCE:
                x = simd.clamp(fixed(x, at, nudge), low, high)
            if combine != ALONE:
                y, second, third = (
                    simd.load_integers(other, other_kind, count),
                    pair + RESCALING_BYTES,
                    pair + 2 * RESCALING_BYTES,
                )
                if combine == ADD_FLOATING:
                    x = rounded(floating(x, pair) + floating(y, second), pair_low, pair_high)
                elif combine == ADD_FIXED:
                    total = fixed(x, pair, 1 << 30) + fixed(y, second, 1 << 30)
                    x = simd.clamp(fixed(total, third, 1 << 30), pair_low, pair_high)
                else:
                    product = (x + integers(pair + BIAS)) * (y + integers(second + BIAS))
                    x = rounded(floating(product, third), pair_low, pair_high)
            simd.store_integers(target, x + shift, target_kind, count)

        whole = channels // LANES
        for _ in range(pixels):
            for i in range(whole):
                c = i * LANES
                vector(
                    source + c * source_size,
                    target + c * target_size,
                    other + c * other_size,
                    rescaling + i * step,
                    LANES,
                )
            c = whole * LANES
            if c < channels:
                vector(
                    source + c * source_size,
                    target + c * target_size,
                    other + c * other_size,
                    rescaling + whole * step,
                    channels - c,
                )
            source, target, other = source + p.source_pixel, target + p.target_pixel, other + p.other_pixel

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
    together = rows if p.rows_adjoin else 1
    for first in range(0, channels, p.batch):
        count, sums, pixels = min(p.batch, channels - first), source, together * p.width
        rescaling = p.rescaling + (weights - p.weights) // max(p.weights_granule, 1) * p.rescaling_granule
        if p.inner:
            sums = scratch
            simd.invoke(p.inner, (source, sums, 0, weights, rows, count, scratch + p.sums_bytes))
        if count == p.flatten:
            count, pixels = count * pixels, 1
        for y in range(0, rows, together):
            here, there = sums + y * p.source_row, target + y * p.target_row
            simd.invoke(p.convert, (here, there, other + first + y * p.other_row, rescaling, pixels, count))
        source, target = source + p.source_batch, target + p.target_batch
        weights += p.granules * p.weights_granule
