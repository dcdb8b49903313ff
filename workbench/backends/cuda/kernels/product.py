"""Dense convolutions and matrix products, as one tiled product of [pixels, length] and [length, filters].

The left matrix is never made: each of its elements is fetched from the image, at the pixel and tap that it stands for.
A block walks along `length` a slab at a time. While its threads multiply the slab in one half of shared memory, their
loads of the next are in flight, to be stored in the other half; so one barrier a slab is enough.
"""

from functools import cache
from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.tail import Quads, Tail, Tensor, finish
from workbench.backends.cuda.launch import Address, Divisor, Kernel
from workbench.backends.cuda.simt import Tile, inline


class Tiling(NamedTuple):
    """A block computes `pixels` x `filters` results, in slabs of `depth`, and each of its threads `side` x `side`."""

    pixels: int
    filters: int
    depth: int
    side: int
    resident: int

    @property
    def threads(self) -> int:
        return self.pixels * self.filters // self.side**2


TILINGS = (
    Tiling(128, 128, 8, 8, 2),
    Tiling(128, 64, 8, 8, 3),
    Tiling(64, 64, 16, 4, 3),
    Tiling(64, 32, 16, 4, 5),
    Tiling(128, 16, 16, 4, 4),
    Tiling(16, 64, 16, 4, 8),
)


class Axis(NamedTuple):
    """How a window moves along the rows or the columns of an input that has `size` of them."""

    size: int
    stride: int
    dilation: int
    before: int


class Product(NamedTuple):
    """Blocks are numbered by batch, part, tile of pixels and tile of filters, the last changing fastest.

    A *batch* is a product of its own: a group of a convolution, or one matrix of a stack. A *part* is `part_length`
    of the sum, for products too small to fill the GPU otherwise; its results go `part_images` further on in the target.
    """

    source: Tensor
    down: Axis
    along: Axis
    depth: Divisor  # the channels that a filter reads
    kernel_width: Divisor
    length: int
    weights: Address  # [batches, length, weight_row], by kernel row, kernel column and channel
    weight_row: int
    bias: Address  # [batches, weight_row], or none
    pixels: int
    height: Divisor
    width: Divisor
    filters: int
    filter_tiles: Divisor
    pixel_tiles: Divisor
    parts: Divisor
    part_length: int
    part_images: int
    batch_source: int
    batch_weights: int
    batch_images: int
    batch_channels: int
    tail: Tail


@inline
def taps(p: Product, origin: Tile, top: Tile, left: Tile, k: Tile, end: int) -> tuple[Tile, Tile]:
    """The indices of columns `k` of the left matrix, for windows with these corners; and which are not padding."""
    tap, channel = simt.split(k, p.depth)
    y, x = simt.split(tap, p.kernel_width)
    y = y * p.down.dilation
    x = x * p.along.dilation
    inside = simt.within(top + y, p.down.size) & simt.within(left + x, p.along.size) & simt.within(k, end)
    return origin + (y * p.source.row + x * p.source.column + channel * p.source.channel), inside


@inline
def fetch(p: Product, origin: Tile, top: Tile, left: Tile, k: int, end: int) -> Tile:
    """Four columns of the left matrix."""
    if p.source.wide:
        index, inside = taps(p, origin, top, left, k, end)
        return simt.load(p.source.address, index, 4, inside, 0.0)
    indices, insides = taps(p, origin, top, left, simt.across(4) + k, end)
    return simt.load(p.source.address, indices, 1, insides, 0.0)


@cache
def product(tiling: Tiling) -> Kernel:
    pixels, filters, depth, side, _ = tiling
    threads = tiling.threads
    quads = side // 4
    # Shared memory has both matrices by rows of `depth`. Padding spreads the transposing stores over banks.
    left_row = pixels + 4
    right_start = depth * left_row
    half = depth * (left_row + filters)
    # Neighbouring threads load neighbouring quads. The block takes several passes if it has fewer threads than quads.
    left_quads = depth // 4
    right_quads = filters // 4
    left_pass = threads // left_quads
    right_pass = threads // right_quads
    left_passes = pixels // left_pass
    right_passes = -(-depth // right_pass)
    # A warp computes a patch 8 threads wide, so that it reads few different quads of each matrix, with no conflicts.
    patch = min(8, filters // side)
    patches = filters // side // patch
    patch_rows = 32 // patch
    pixel_gap = pixels // quads
    filter_gap = filters // quads

    def run(p: Product) -> None:
        thread = cuda.threadIdx.x
        rest, filter_tile = simt.split(cuda.blockIdx.x, p.filter_tiles)
        rest, pixel_tile = simt.split(rest, p.pixel_tiles)
        batch, part = simt.split(rest, p.parts)
        first_pixel = pixel_tile * pixels
        first_filter = filter_tile * filters
        start = part * p.part_length
        end = min(start + p.part_length, p.length)

        # What this thread loads of each slab.
        left_pixel, left_quad = simt.split(thread, left_quads)
        left_pixels = simt.down(left_passes) * left_pass + left_pixel
        # A pixel past the last stands for the last, and its results are dropped.
        lines, columns = simt.split(simt.minimum(left_pixels + first_pixel, p.pixels - 1), p.width)
        images, rows = simt.split(lines, p.height)
        top = rows * p.down.stride - p.down.before
        left = columns * p.along.stride - p.along.before
        origin = images * p.source.image + top * p.source.row + left * p.source.column + batch * p.batch_source
        left_places = (simt.across(4) + 4 * left_quad) * left_row + left_pixels
        right_k, right_quad = simt.split(thread, right_quads)
        right_ks = simt.down(right_passes) * right_pass + right_k
        right_places = right_ks * filters + (right_start + 4 * right_quad)
        right_stored = simt.within(right_ks, depth)
        right_filter = first_filter + 4 * right_quad
        right_origin = right_ks * p.weight_row + (batch * p.batch_weights + right_filter)
        right_wanted = right_stored & simt.within(right_filter, p.filters)

        # What it computes.
        warp, lane = simt.split(thread, 32)
        warp_row, warp_column = simt.split(warp, patches)
        lane_row, lane_column = simt.split(lane, patch)
        own_pixel = 4 * (warp_row * patch_rows + lane_row)
        own_filter = 4 * (warp_column * patch + lane_column)
        own_pixels = simt.across(quads) * pixel_gap + own_pixel
        own_filters = simt.across(quads) * filter_gap + own_filter
        biased = simt.within(own_filters + first_filter, p.filters) & (bool(p.bias) and part == 0)
        bias = simt.load(p.bias, own_filters + (first_filter + batch * p.weight_row), 4, biased, 0.0)
        sums = simt.full(side, side, bias)

        b = simt.load(
            p.weights, right_origin + start * p.weight_row, 4, right_wanted & simt.within(right_ks + start, end), 0.0
        )
        a = fetch(p, origin, top, left, start + 4 * left_quad, end)
        shift = 0
        k = start
        while simt.within(k, end):
            simt.store_shared(left_places + shift, 1, True, a)
            simt.store_shared(right_places + shift, 4, right_stored, b)
            cuda.syncthreads()
            k += depth
            # The weights go first: after `fetch`, whose branch ends a block, the assembler would put them off.
            b = simt.load(
                p.weights, right_origin + k * p.weight_row, 4, right_wanted & simt.within(right_ks + k, end), 0.0
            )
            a = fetch(p, origin, top, left, k + 4 * left_quad, end)
            sums = simt.add_product(
                sums, depth, own_pixels + shift, left_row, own_filters + (shift + right_start), filters
            )
            shift = half - shift

        first_image = batch * p.batch_images + part * p.part_images
        first_channel = batch * p.batch_channels
        for block in range(quads * quads):
            block_row, block_column = simt.split(block, quads)
            results = simt.down(4) + (first_pixel + block_row * pixel_gap + own_pixel)
            result_lines, result_columns = simt.split(results, p.width)
            result_images, result_rows = simt.split(result_lines, p.height)
            channel = first_channel + first_filter + block_column * filter_gap + own_filter
            wanted = simt.within(results, p.pixels)
            at = Quads(
                result_images + first_image, result_rows, result_columns, channel, first_channel + p.filters, wanted
            )
            finish(p.tail, at, simt.corner(sums))
            sums = simt.rotated(sums)

    return Kernel(f"product_{pixels}x{filters}", run, threads, tiling.resident, 2 * half)
