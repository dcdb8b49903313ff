"""The GEMM kernel, for convolutions and matrix products: [pixels, length] times [length, filters], tile by tile.

It is an implicit GEMM. The left matrix is never made: each of its elements is fetched from the image, at the pixel and
tap that it stands for. A block walks along `length` a *slab* at a time. While its threads multiply the slab in one half
of shared memory, their loads of the next are in flight, to be stored in the other half. One barrier a slab is enough.
"""

from functools import cache
from typing import NamedTuple

from numba import cuda

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.epilogue import EpilogueParams, run_layer_epilogue
from workbench.backends.cuda.kernels.quads import Quads, Tensor, WindowAxis
from workbench.backends.cuda.launch import WARP, Kernel
from workbench.backends.cuda.parameters import Address, Divisor, OptionalAddress
from workbench.backends.cuda.simt import Tile, inline


class BlockTile(NamedTuple):
    """A block computes `pixels` x `filters` results, and each of its threads `side` x `side` of those."""

    pixels: int
    filters: int
    depth: int  # of a slab
    side: int
    resident: int  # blocks that fit a multiprocessor together

    @property
    def threads(self) -> int:
        return self.pixels * self.filters // self.side**2


# Each is compiled to a kernel of its own. `tiling` chooses among them.
BLOCK_TILES = (
    BlockTile(pixels=128, filters=128, depth=8, side=8, resident=2),
    BlockTile(pixels=128, filters=64, depth=8, side=8, resident=3),
    BlockTile(pixels=64, filters=64, depth=16, side=4, resident=3),
    BlockTile(pixels=64, filters=32, depth=16, side=4, resident=5),
    BlockTile(pixels=128, filters=16, depth=16, side=4, resident=4),
    BlockTile(pixels=16, filters=64, depth=16, side=4, resident=8),
)


class GemmParams(NamedTuple):
    """Blocks are numbered by batch, part, tile of pixels and tile of filters, the last changing fastest.

    A *batch* is a GEMM of its own: a group of a convolution, or one matrix of a stack. A *part* is `part_length` terms
    of each sum. Sums are split into parts ("split-K") if the GEMM is too small to fill the GPU otherwise.
    """

    source: Tensor
    vertical: WindowAxis
    horizontal: WindowAxis
    depth: Divisor  # the channels that a filter reads
    kernel_width: Divisor
    length: int
    weights: Address  # [batches, length, weight_row], by kernel row, kernel column and channel
    weight_row: int
    bias: OptionalAddress  # [batches, weight_row]
    pixels: int
    height: Divisor
    width: Divisor
    filters: int
    filter_tiles: Divisor
    pixel_tiles: Divisor
    parts: Divisor
    part_length: int
    part_images: int  # from one part's results to the next one's, in the target
    batch_source: int  # from one batch to the next: floats in the source,
    batch_weights: int  # floats in the weights,
    batch_images: int  # images in the target,
    batch_channels: int  # and channels in the target
    epilogue: EpilogueParams


@inline
def taps(p: GemmParams, origin: Tile, top: Tile, left: Tile, k: Tile, end: int) -> tuple[Tile, Tile]:
    """The indices of columns `k` of the left matrix, for windows with these corners; and which are not padding."""
    tap, channel = simt.split(k, p.depth)
    y, x = simt.split(tap, p.kernel_width)
    y = y * p.vertical.dilation
    x = x * p.horizontal.dilation
    inside = simt.within(top + y, p.vertical.size) & simt.within(left + x, p.horizontal.size) & simt.within(k, end)
    return origin + (y * p.source.row + x * p.source.column + channel * p.source.channel), inside


@inline
def fetch(p: GemmParams, origin: Tile, top: Tile, left: Tile, k: int, end: int) -> Tile:
    """Four columns of the left matrix, from `k` on."""
    if p.source.wide:
        index, inside = taps(p, origin, top, left, k, end)
        return simt.load(p.source.address, index, 4, inside, 0.0)
    indices, insides = taps(p, origin, top, left, simt.across(4) + k, end)
    return simt.load(p.source.address, indices, 1, insides, 0.0)


@cache
def gemm(tile: BlockTile) -> Kernel:
    """The kernel for one size of tile. The numbers worked out here are compiled in."""
    pixels = tile.pixels
    filters = tile.filters
    depth = tile.depth
    side = tile.side
    threads = tile.threads
    quads = side // 4  # along each side of a thread's results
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
    right_passes = (depth + right_pass - 1) // right_pass
    # A warp computes a patch 8 threads wide, so that it reads few different quads of each matrix, with no conflicts.
    patch = min(8, filters // side)
    patches = filters // side // patch
    patch_rows = WARP // patch
    pixel_gap = pixels // quads
    filter_gap = filters // quads

    def run(p: GemmParams) -> None:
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
        top = rows * p.vertical.stride - p.vertical.before
        left = columns * p.horizontal.stride - p.horizontal.before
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
        warp, lane = simt.split(thread, WARP)
        warp_row, warp_column = simt.split(warp, patches)
        lane_row, lane_column = simt.split(lane, patch)
        own_pixel = 4 * (warp_row * patch_rows + lane_row)
        own_filter = 4 * (warp_column * patch + lane_column)
        own_pixels = simt.across(quads) * pixel_gap + own_pixel
        own_filters = simt.across(quads) * filter_gap + own_filter
        biased = simt.within(own_filters + first_filter, p.filters) & (bool(p.bias) and part == 0)
        bias = simt.load(p.bias, own_filters + (first_filter + batch * p.weight_row), 4, biased, 0.0)
        sums = simt.full(side, side, bias)

        # Load the first slab. Then, in each round, store the slab that was loaded, load the next, and multiply.
        first_wanted = right_wanted & simt.within(right_ks + start, end)
        weights = simt.load(p.weights, right_origin + start * p.weight_row, 4, first_wanted, 0.0)
        inputs = fetch(p, origin, top, left, start + 4 * left_quad, end)
        shift = 0  # to the half of shared memory that this round uses
        k = start
        while simt.within(k, end):
            simt.store_shared(left_places + shift, 1, True, inputs)
            simt.store_shared(right_places + shift, 4, right_stored, weights)
            cuda.syncthreads()
            k += depth
            # The weights go first: after `fetch`, whose branch ends a block, the assembler would put them off.
            next_wanted = right_wanted & simt.within(right_ks + k, end)
            weights = simt.load(p.weights, right_origin + k * p.weight_row, 4, next_wanted, 0.0)
            inputs = fetch(p, origin, top, left, k + 4 * left_quad, end)
            sums = simt.add_product(
                sums, depth, own_pixels + shift, left_row, own_filters + (shift + right_start), filters
            )
            shift = half - shift

        # Run the epilogue on 4 x 4 results at a time.
        first_image = batch * p.batch_images + part * p.part_images
        first_channel = batch * p.batch_channels
        for square in range(quads * quads):
            square_row, square_column = simt.split(square, quads)
            results = simt.down(4) + (first_pixel + square_row * pixel_gap + own_pixel)
            result_lines, result_columns = simt.split(results, p.width)
            result_images, result_rows = simt.split(result_lines, p.height)
            channel = first_channel + first_filter + square_column * filter_gap + own_filter
            wanted = simt.within(results, p.pixels)
            at = Quads(
                result_images + first_image, result_rows, result_columns, channel, first_channel + p.filters, wanted
            )
            run_layer_epilogue(p.epilogue, at, simt.corner(sums))
            sums = simt.rotated(sums)

    return Kernel(f"gemm_{pixels}x{filters}", run, threads, resident=tile.resident, shared_floats=2 * half)
