"""Binds each kind of layer to its kernel, as one stage of `strips`."""

from typing import NamedTuple

import numpy as np

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu import simd
from workbench.backends.cpu.encodings import HALF_KINDS, Strides
from workbench.backends.cpu.isa import FLOAT, L2_BYTES, LANES, VECTOR
from workbench.backends.cpu.jit.params import BoundKernel, NotFiniteFlag
from workbench.backends.cpu.kernels.depthwise import depthwise
from workbench.backends.cpu.kernels.gemm import gemm, gemm_stage
from workbench.backends.cpu.kernels.input_copy import copy_input, round_to_bfloat16
from workbench.backends.cpu.kernels.requantize import requantize_stage
from workbench.backends.cpu.kernels.winograd import winograd
from workbench.backends.cpu.operators.planes import Loop, plane_copy
from workbench.backends.cpu.tiling.cost import layer_cycles
from workbench.backends.cpu.tiling.layers import (
    Depthwise,
    FusedActivation,
    GemmConv,
    InputCopy,
    Layer,
    MaxPool,
    Requantized,
    RoundToBfloat16,
    WinogradConv,
)
from workbench.backends.cpu.tiling.registers import RegisterTile
from workbench.backends.memory import View
from workbench.ops.window import Window
from workbench.tensors.layout import CACHE_LINE

SUMS_BYTES = 1 << 13  # up to twice this many wait in L1 to be requantized


class BoundStage(NamedTuple):
    kernel: BoundKernel
    scratch_bytes: int = 0


def bind_stage(layer: Layer, source: Strides, target: Strides, rows: int, weights: View | None) -> BoundStage:
    """For calls that compute at most `rows` rows. `weights` are the layer's, packed."""
    match layer:
        case InputCopy():
            return BoundStage(_input_copy(layer, source, target))
        case Depthwise():
            return BoundStage(_depthwise(layer, source, target))
        case GemmConv():
            return BoundStage(_gemm_conv(layer, source, target, rows))
        case WinogradConv():
            return _winograd(layer, source, target, rows)
        case Requantized():
            return _requantized(layer, source, target, rows, weights)
    raise TypeError(f"there is no kernel for {type(layer).__name__}")


def _input_copy(layer: InputCopy, source: Strides, target: Strides) -> BoundKernel:
    if isinstance(layer, RoundToBfloat16):
        plane = round_to_bfloat16(
            source_row=source.pixel, source_item=source.channel, target_row=target.pixel, target_item=target.channel
        )
    else:
        pixels = Loop(layer.shape[1], source.pixel, target.pixel)
        plane = plane_copy(layer.reads.itemsize, pixels, Loop(layer.depth, source.channel, target.channel))
    return copy_input(plane=plane, source_row=source.row, target_row=target.row, width=layer.shape[1])


def _tap_offsets(window: Window, source: Strides, every: int) -> list[int]:
    """The bytes from a window's corner to the start of each run of so many taps."""
    height, width = window.kernel
    down, across = window.dilations
    return [y * down * source.row + x * across * source.pixel for y in range(height) for x in range(0, width, every)]


def _depthwise(layer: Depthwise, source: Strides, target: Strides) -> BoundKernel:
    window = layer.window
    down, across = window.strides
    is_maximum = isinstance(layer, MaxPool)
    # The common sizes share each loaded input among the taps of a row. Any other takes its taps one at a time.
    shares_inputs = not is_maximum and window.kernel[1] in (3, 5, 7) and across <= 2 and window.dilations[1] == 1
    taps = window.kernel[1] if shares_inputs else 1
    stride = across if shares_inputs else 1
    runs = _tap_offsets(window, source, taps)
    return depthwise(layer.column_tile, taps, stride, is_maximum, layer.group)(
        runs=runs,
        run_count=len(runs),
        input_stride=source.pixel * across // stride,
        source_pixel=source.pixel * across,
        source_row=source.row * down,
        target_pixel=target.pixel,
        target_row=target.row,
        residual_pixel=layer.residual_pixel,
        residual_row=layer.residual_row,
        width=layer.shape[1],
        far=target.far,
        **layer.epilogue.activation._asdict(),
    )


def _gemm_conv(layer: GemmConv, source: Strides, target: Strides, rows: int) -> BoundKernel:
    _, width, filters = layer.shape
    down, across = layer.window.strides
    # Tables with an entry for each pixel of the strip stand in for an im2col copy.
    y, x = np.divmod(np.arange(rows * width), width)
    sources = y * (down * source.row) + x * (across * source.pixel)
    targets = y * target.row + x * target.pixel
    residuals = y * layer.residual_row + x * layer.residual_pixel if layer.epilogue.residual else None
    taps = layer.adjacent_taps if source.pixel == layer.group_bytes else 1  # a run must have no gaps
    runs = [offset // FLOAT for offset in _tap_offsets(layer.window, source, taps)]
    blocks = _blocks(runs, ceil_div(taps * layer.group_bytes, FLOAT), layer.block_length)

    # While it works, the microkernel prefetches the next panel. If the weights are small, the next input is worth more.
    pace = prefetch_pace(layer.tile, rows * width, layer.block_length * layer.weight_size)
    next_input = {}
    is_read_in_order = down == 1 and source.row == width * across * layer.group_bytes
    if source.far and is_read_in_order and layer.weight_bytes <= L2_BYTES // 8:
        share = ceil_div(source.row, ceil_div(filters, layer.channel_tile))
        next_input = {"source_row": source.row, "prefetch_bytes": share}
        pace = min(CACHE_LINE, ceil_div(share * layer.tile.rows, width * layer.length))

    microkernel = gemm(*layer.tile, HALF_KINDS.get(layer.precision, layer.reads.kind))
    bound = []
    done = 0  # of each dot product
    for index, (starts, length) in enumerate(blocks):
        activation = layer.epilogue.activation if index == len(blocks) - 1 else FusedActivation()
        bound.append(
            microkernel(
                sources=sources,
                targets=targets,
                residuals=targets if done else residuals,  # a later block adds to the sums so far
                runs=starts,
                run_count=len(starts),
                run_length=length,
                skip=done * layer.weight_size * layer.channel_tile,
                pace=pace,
                far=target.far and not done,
                **activation._asdict(),
            )
        )
        done += len(starts) * length
    return gemm_stage(
        blocks=bound,
        block_count=len(bound),
        width=width,
        panel_filters=layer.channel_tile,
        panel_bytes=(FLOAT + layer.length * layer.weight_size) * layer.channel_tile,
        **next_input,
    )


def _blocks(runs: list[int], length: int, most: int) -> list[tuple[list[int], int]]:
    """Runs of one length, gathered or cut into blocks of at most `most` numbers. Each is its runs and their length."""
    if length <= most:
        return [(runs[at : at + most // length], length) for at in range(0, len(runs), most // length)]
    piece = ceil_div(length, ceil_div(length, most))
    return [([run + at], min(piece, length - at)) for run in runs for at in range(0, length, piece)]


def prefetch_pace(tile: RegisterTile, pixels: int, filter_bytes: int) -> int:
    """The bytes in each turn that fetch the next panel in the time that one takes; none if two do not fit in L2."""
    if filter_bytes * tile.filters > L2_BYTES // 2:
        return 0
    return min(CACHE_LINE, ceil_div(tile.vectors * VECTOR, ceil_div(pixels, tile.rows)))


def _winograd(layer: WinogradConv, source: Strides, target: Strides, rows: int) -> BoundStage:
    block = layer.block(rows)
    depth_bytes = round_up(layer.length * FLOAT, VECTOR)

    def plane_bytes(patch_bytes: int) -> int:
        """An odd number of cache lines spreads the planes over the cache's sets."""
        return (ceil_div(block * patch_bytes, CACHE_LINE) | 1) * CACHE_LINE

    input_plane = plane_bytes(depth_bytes)
    product_plane = plane_bytes(layer.channel_tile * FLOAT)
    microkernel = gemm(*layer.tile, layer.reads.kind)(
        sources=np.arange(block) * depth_bytes,
        targets=np.arange(block) * layer.channel_tile * FLOAT,
        runs=[0],
        run_count=1,
        run_length=layer.length,
        pace=prefetch_pace(layer.tile, block, layer.length * FLOAT),
    )
    kernel = winograd(layer.side, layer.reads.kind)(
        gemm=microkernel,
        block=block,
        depth_bytes=depth_bytes,
        input_plane=input_plane,
        product_plane=product_plane,
        panel_filters=layer.channel_tile,
        panel_bytes=(1 + layer.length) * layer.channel_tile * FLOAT,
        source_pixel=source.pixel,
        source_row=source.row,
        target_pixel=target.pixel,
        target_row=target.row,
        residual_pixel=layer.residual_pixel,
        residual_row=layer.residual_row,
        width=layer.shape[1],
        far=target.far,
        not_finite=NotFiniteFlag(),
        **layer.epilogue.activation._asdict(),
    )
    return BoundStage(kernel, layer.planes * (input_plane + product_plane))


def _requantized(layer: Requantized, source: Strides, target: Strides, rows: int, weights: View | None) -> BoundStage:
    width = layer.shape[1]
    chunk = _rows_at_a_time(layer, rows)
    itemsize = target.encoding.itemsize
    sums = source  # what is requantized
    sums_kind = source.encoding.kind
    sums_bytes = 0
    inner = None
    if layer.inner is not None:
        sums = Strides(width * layer.batch * FLOAT, layer.batch * FLOAT)
        sums_kind = simd.FLOAT32 if layer.inner.is_channelwise else simd.INT32
        sums_bytes = round_up(chunk * sums.row, CACHE_LINE)
        inner = bind_stage(layer.inner, source, sums, chunk, weights)
    pixels = {"source_pixel": sums.pixel, "target_pixel": target.pixel, "residual_pixel": layer.residual_pixel}
    rows_adjoin = (sums.row, target.row, layer.residual_row) == tuple(width * pixel for pixel in pixels.values())
    kernel = requantize_stage(
        inner=inner.kernel if inner else None,
        requantize=layer.requantization.bind(sums_kind, target.encoding, **pixels),
        batch=layer.batch,
        source_batch=layer.batch * source.encoding.itemsize if layer.is_channelwise else 0,
        target_batch=layer.batch * itemsize,
        weights=weights,
        rescaling=layer.requantization.table,
        weights_tile=weights.strides[0] if weights else 0,
        rescaling_tile=layer.channel_tile // LANES * layer.requantization.step,
        channel_tiles=layer.batch // layer.channel_tile,
        chunk=chunk,
        inner_row=source.row * layer.window.strides[0],
        source_row=sums.row,
        target_row=target.row,
        residual_row=layer.residual_row,
        width=width,
        flatten=source.pixel if inner is None and target.pixel == source.pixel * itemsize else 0,
        rows_adjoin=rows_adjoin,
        sums_bytes=sums_bytes,
    )
    return BoundStage(kernel, sums_bytes + (inner.scratch_bytes if inner else 0))


def _rows_at_a_time(layer: Requantized, rows: int) -> int:
    """Few enough for their sums to stay in L1, and of those the number that wastes the least of a register tile."""
    inner = layer.inner
    if inner is None or isinstance(inner, WinogradConv):
        return rows
    channels = min(layer.batch, layer.shape[2])
    fitting = max(SUMS_BYTES // (layer.shape[1] * layer.batch * FLOAT), 1)
    best = min(range(fitting, 2 * fitting + 1), key=lambda some: layer_cycles(inner, some, channels) / some)
    return min(rows, best)
