"""Requantization: between sums, 8-bit tensors and real numbers, exactly as `ops/integer.py` defines it."""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import BYTE_TABLES, LANES, VECTOR
from workbench.backends.cpu.jit.compiler import Body, inline, kernel, kernel_family
from workbench.backends.cpu.jit.params import NULL, Address, Params
from workbench.backends.cpu.kernels.contracts import RequantizeKernel, StageKernel
from workbench.backends.cpu.simd import FLOAT32, INT32, ITEMSIZES
from workbench.backends.cpu.simd.kinds import Tile

# How numbers are rescaled: not at all, by the three roundings, to real numbers, and from them in two ways.
# SHORT is ONCE for factors under a half, which need no left shift and so can have their bias in the addends.
KEEP, FLOATING, TWICE, ONCE, TO_REAL, FROM_REAL, FROM_REAL_AWAY, SHORT = range(8)
# How they are then combined with a second tensor.
ALONE, ADD_FLOATING, ADD_FIXED, MULTIPLY = range(4)
# The vectors that describe a rescaling of LANES channels. FACTOR is a float or a fixed-point multiplier. For ONCE,
# the two halves are 64-bit addends instead.
BIAS, FACTOR, LEFT, HALF, HALF_BELOW, RIGHT = (VECTOR * row for row in range(6))
RESCALING_BYTES = 6 * VECTOR
Rescaling = tuple[Tile, Tile, Tile, Tile, Tile, Tile]
BLOCK = 32  # pixels that are requantized together, a vector of channels at a time


class RequantizeParams(Params):
    """The bounds count from the result's zero point, and `shift` makes the number that is stored."""

    source_pixel: int = 0
    target_pixel: int = 0
    residual_pixel: int = 0
    rescaling_step: int  # 0 if all channels share one
    low: int = 0
    high: int = 0
    pair: Address = NULL  # three rescalings: for each term, and for their sum
    pair_low: int = 0
    pair_high: int = 0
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
    """Add the bias, and multiply by a float factor."""
    return simd.scaled(x + by[0], simd.bits_as(by[1], FLOAT32))


@inline
def twice(x: Tile, by: Rescaling) -> Tile:
    """A fixed-point factor, with one rounding in the product and another in the shift."""
    bias, factor, left, half, half_below, right = by
    high = simd.rounded_high_product((x + bias) << left, factor)
    return (high + simd.if_negative(high, half_below, half)) >> right


@inline
def once(x: Tile, by: Rescaling) -> Tile:
    """A fixed-point factor, with a single rounding."""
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
def requantize(source_kind: int, rescale: int, combine: int, residual_kind: int, target_kind: int) -> Body:
    reads_reals = rescale in (FROM_REAL, FROM_REAL_AWAY)
    source_size = ITEMSIZES[source_kind]
    residual_size = ITEMSIZES[residual_kind]
    target_size = ITEMSIZES[target_kind]

    def run(
        p: RequantizeParams, source: int, target: int, residual: int, rescaling: int, pixels: int, channels: int
    ) -> None:
        low = p.low
        high = p.high
        pair = p.pair
        pair_low = p.pair_low
        pair_high = p.pair_high
        shift = p.shift
        source_pixel = p.source_pixel
        target_pixel = p.target_pixel
        residual_pixel = p.residual_pixel
        whole = pixels
        leftover = channels % LANES
        if pixels == 1 and p.rescaling_step == 0 and channels > LANES:  # cut one long pixel into many of one vector
            source_pixel = LANES * source_size
            target_pixel = LANES * target_size
            residual_pixel = LANES * residual_size
            whole = channels // LANES
            pixels = (channels + LANES - 1) // LANES
            channels = LANES

        def column(source: int, target: int, residual: int, at: int, rows: int, count: int) -> None:
            """One vector of channels, whose rescalings stay in registers."""
            by = rescaling_at(at)  # one that goes unused is never read
            first = rescaling_at(pair)
            second = rescaling_at(pair + RESCALING_BYTES)
            third = rescaling_at(pair + 2 * RESCALING_BYTES)
            for _ in range(rows):
                if reads_reals:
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
                elif rescale == SHORT:
                    x = simd.clamp(simd.high_product(x, by[1], by[3], by[4]) >> by[5], low, high)
                if combine != ALONE:
                    y = simd.load_integers(residual, residual_kind, count)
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
                source = source + source_pixel
                target = target + target_pixel
                residual = residual + residual_pixel

        pixel = 0
        while pixel < pixels:
            rows = min(BLOCK, whole - pixel) if pixel < whole else 1
            width = channels if pixel < whole else leftover
            for c in range(0, width, LANES):
                here = source + pixel * source_pixel + c * source_size
                there = target + pixel * target_pixel + c * target_size
                beside = residual + pixel * residual_pixel + c * residual_size
                at = rescaling + c // LANES * p.rescaling_step
                if c + LANES <= width:
                    column(here, there, beside, at, rows, LANES)
                else:
                    column(here, there, beside, at, rows, width - c)
            pixel += rows

    return run


LOOK_UPS = VECTOR if BYTE_TABLES else 1  # at once


class LookUpParams(Params):
    pass


@kernel
def look_up(
    p: LookUpParams, source: int, target: int, residual: int, rescaling: int, pixels: int, channels: int
) -> None:
    """Called as `requantize` is, on one pixel, with a table of 256 bytes as its `rescaling`."""
    whole = channels - channels % LOOK_UPS
    for at in range(0, whole, LOOK_UPS):
        simd.look_up_bytes(target + at, rescaling, source + at, LOOK_UPS)
    for at in range(whole, channels):
        simd.look_up_bytes(target + at, rescaling, source + at, 1)


class FlatParams(Params):
    """Dense tensors, of which a task takes `chunk` elements."""

    requantize: RequantizeKernel
    source: Address
    target: Address
    residual: Address = NULL
    rescaling: Address = NULL
    source_size: int
    target_size: int
    count: int
    chunk: int


@kernel
def requantize_flat(p: FlatParams, task: int, scratch: int) -> None:
    first = task * p.chunk
    source = p.source + first * p.source_size
    target = p.target + first * p.target_size
    simd.invoke(p.requantize, (source, target, p.residual + first, p.rescaling, 1, min(p.chunk, p.count - first)))


class RequantizeStageParams(Params):
    """A stage of `strips` that passes the results of another through `requantize`, `batch` channels at a time."""

    inner: StageKernel = NULL  # the other stage; with none, the source itself is requantized
    requantize: RequantizeKernel
    batch: int
    source_batch: int
    target_batch: int
    weights: Address = NULL  # where the layer's begin; a call's offset from here tells its channels
    rescaling: Address = NULL
    weights_tile: int
    rescaling_tile: int
    channel_tiles: int  # in a batch
    chunk: int  # the rows that pass through together: few enough for the sums to stay in L1
    inner_row: int  # from the source of one row to that of the next
    source_row: int  # of what `requantize` reads
    target_row: int
    residual_row: int
    width: int
    flatten: int  # the number of channels at which pixels have no gaps, and can be requantized as one long pixel
    rows_adjoin: bool
    sums_bytes: int


@kernel
def requantize_stage(
    p: RequantizeStageParams,
    source: int,
    target: int,
    residual: int,
    weights: int,
    rows: int,
    channels: int,
    scratch: int,
) -> None:
    for first in range(0, channels, p.batch):
        rescaling = p.rescaling + (weights - p.weights) // max(p.weights_tile, 1) * p.rescaling_tile
        for top in range(0, rows, p.chunk):
            count = min(p.batch, channels - first)
            height = min(p.chunk, rows - top)
            sums = source + top * p.inner_row
            if p.inner:
                simd.invoke(p.inner, (sums, scratch, 0, weights, height, count, scratch + p.sums_bytes))
                sums = scratch
            together = height if p.rows_adjoin else 1
            pixels = together * p.width
            if count == p.flatten:
                count *= pixels
                pixels = 1
            for y in range(top, top + height, together):
                here = sums + (y - top) * p.source_row
                there = target + y * p.target_row
                simd.invoke(
                    p.requantize, (here, there, residual + first + y * p.residual_row, rescaling, pixels, count)
                )
        source = source + p.source_batch
        target = target + p.target_batch
        weights += p.channel_tiles * p.weights_tile
