"""Weights rearranged, once, into the order in which a kernel reads them.

A *panel* holds the filters of one channel tile: their bias, and then a row of their weights for each input. Plans
share packed weights through `Memory.constant`, so a key must name everything that the packing depends on.
"""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from workbench.backends.builder import ceil_div
from workbench.backends.convolutions import Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.encodings import HALF_KINDS
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.tiling.layers import Depthwise, GemmConv, Layer, Requantized, WinogradConv
from workbench.backends.memory import Memory, View
from workbench.tensors.layout import Sizes, aligned_empty
from workbench.tensors.types import FLOAT32, Array, DType, half_dtype

# For each side of a patch, the matrix that turns a row of three weights into its side + 2 transformed ones.
_WINOGRAD_TRANSFORMS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}


def packed_weights(layer: Layer, memory: Memory) -> View | None:
    """The layer's panels, along the first axis; None if it has no weights."""
    key: Hashable
    shape: Sizes
    match layer:
        case Requantized(inner=Layer() as inner):
            return packed_weights(inner, memory)
        case GemmConv(weights=View() as packed_by_a_step):
            return packed_by_a_step
        case GemmConv(weights=Weights() as weights):
            form = (layer.groups, layer.channel_tile, layer.reads.kind, layer.adjacent_taps, layer.precision)
            key = (weights.key, *form)
            is_halved = layer.precision in HALF_KINDS
            dtype = half_dtype(layer.precision) if is_halved else FLOAT32
            shape = (_panel_count(layer), (2 if is_halved else 1) + layer.length, layer.channel_tile)
            return _later(memory, key, shape, dtype, partial(_pack_gemm, layer, weights))
        case WinogradConv(weights=weights):
            shape = (_panel_count(layer), layer.planes, 1 + layer.length, layer.channel_tile)
            key = (weights.key, layer.name, layer.groups, layer.channel_tile, layer.reads.kind)
            return _later(memory, key, shape, FLOAT32, partial(_pack_winograd, layer))
        case Depthwise(weights=Weights() as weights):
            shape = (_panel_count(layer), 1 + layer.products, LANES)
            return _later(memory, (weights.key, "depthwise"), shape, FLOAT32, partial(_pack_depthwise, weights))
    return None


def _panel_count(layer: Layer) -> int:
    return layer.groups * ceil_div(layer.shape[2] // layer.groups, layer.channel_tile)


def _later(memory: Memory, key: Hashable, shape: Sizes, dtype: DType, pack: Callable[[Array], None]) -> View:
    """Packing waits until all steps are known, and then runs on all the session's threads."""
    return memory.constant_later(key, lambda: aligned_empty(shape, dtype), pack, "packed weights")


def fill_panels(biases: Array, rows: Array, filters: Array, bias: Array, groups: int) -> None:
    """`biases` is [panels, width]. `rows` is [panels, taps * depth, width], in the order of a window's memory."""
    each = len(filters) // groups
    depth, height, across = filters.shape[1:]
    width = rows.shape[-1]
    biases = biases.reshape(groups, -1, width)
    rows = rows.reshape(groups, -1, height, across, depth, width)
    filters = filters.reshape(groups, each, depth, height, across)
    bias = bias.reshape(groups, each)
    whole, rest = divmod(each, width)
    if whole:
        panels = filters[:, : whole * width].reshape(groups, whole, width, depth, height, across)
        rows[:, :whole] = panels.transpose(0, 1, 4, 5, 3, 2)
        biases[:, :whole] = bias[:, : whole * width].reshape(groups, whole, width)
    if rest:
        rows[:, -1] = 0
        biases[:, -1] = 0
        rows[:, -1, ..., :rest] = filters[:, -rest:].transpose(0, 3, 4, 2, 1)
        biases[:, -1, :rest] = bias[:, -rest:]


def _pack_depthwise(weights: Weights, packed: Array) -> None:
    """In a group, filter c meets the channels in the order `c ^ 0`, `c ^ 1` and so on, as `simd.add_sliding` does."""
    filters, bias = weights.load()
    count, group = filters.shape[:2]
    order = np.arange(count)[:, None] % group ^ np.arange(group)
    fill_panels(packed[:, 0], packed[:, 1:], np.take_along_axis(filters, order[..., None, None], 1), bias, groups=1)


def _pack_gemm(layer: GemmConv, weights: Weights, packed: Array) -> None:
    """With 16-bit weights, the float32 bias takes the first two rows."""
    filters, bias = weights.load()
    count, depth = filters.shape[:2]
    if layer.reads.kind != simd.FLOAT32:
        runs = filters.transpose(0, 2, 3, 1).reshape(count, -1, layer.adjacent_taps * depth)
        filters = _as_words(runs, layer.reads.kind).reshape(count, -1, 1, 1)
    biases = packed.reshape(len(packed), -1).view(FLOAT32)
    rows = packed[:, packed.shape[1] - layer.length :]
    fill_panels(biases[:, : layer.channel_tile], rows, filters, bias, layer.groups)


def _pack_winograd(layer: WinogradConv, packed: Array) -> None:
    """As [panels, planes, 1 + depth, width]: each plane of the transformed filters is a panel for a GEMM."""
    filters, bias = layer.weights.load()
    width = layer.channel_tile
    one_axis = _WINOGRAD_TRANSFORMS[layer.side]
    both_axes = np.kron(one_axis, one_axis).astype(np.float32)
    each = len(filters) // layer.groups
    firsts = [start + at for start in range(0, len(filters), each) for at in range(0, each, width)]
    for panel, first in enumerate(firsts):
        count = min(width, each - first % each)
        # One small product for each channel. For a large one NumPy would wake threads that then spin against ours.
        taps = np.ascontiguousarray(filters[first : first + count].reshape(count, -1, 9).transpose(1, 2, 0))
        planes = (both_axes @ taps).swapaxes(0, 1)
        if layer.reads.kind != simd.FLOAT32:  # times 4, they are whole numbers
            planes = _as_words(4 * planes.swapaxes(1, 2), layer.reads.kind).swapaxes(1, 2)
        packed[panel, :, 1:, :count] = planes
        packed[panel, :, :, count:] = 0
        packed[panel, :, 0] = 0
        # Plane (1, 1) goes into every result with a factor of one, so it carries the bias.
        packed[panel, layer.side + 3, 0, :count] = bias[first : first + count]


def _as_words(weights: Array, kind: int) -> Array:
    """Weights for inputs of this kind, with their last axis packed into groups of four bytes."""
    dtype = half_dtype("bfloat16") if kind == simd.BFLOAT16_PAIRS else np.dtype("i2" if kind == simd.INT16 else "i1")
    count = weights.shape[-1]
    padded = np.zeros((*weights.shape[:-1], count + -count % (FLOAT // dtype.itemsize)), dtype)
    padded[..., :count] = weights
    return padded.view(np.float32)
