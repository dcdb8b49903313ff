"""Weights rearranged, once, into the order in which a kernel reads them.

A *panel* holds the filters of one channel tile: their bias, and then a row of their weights for each input. Plans
share packed weights through `Memory.constant`, so a key must name everything that the packing depends on.
"""

import numpy as np

from workbench.backends.builder import ceil_div
from workbench.backends.convolutions import Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.encodings import HALF_KINDS
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.tiling.layers import Depthwise, GemmConv, Layer, Requantized, WinogradConv
from workbench.backends.memory import Memory, View
from workbench.tensors.layout import aligned_empty
from workbench.tensors.types import Array, half_dtype

# For each side of a patch, the matrix that turns a row of three weights into its side + 2 transformed ones.
_WINOGRAD_TRANSFORMS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}


def packed_weights(layer: Layer, memory: Memory) -> View | None:
    """The layer's panels, along the first axis; None if it has no weights."""
    match layer:
        case Requantized(inner=Layer() as inner):
            return packed_weights(inner, memory)
        case GemmConv(weights=View() as packed_by_a_step):
            return packed_by_a_step
        case GemmConv(weights=Weights() as weights):
            form = (layer.groups, layer.channel_tile, layer.reads.kind, layer.adjacent_taps, layer.precision)
            return memory.constant((weights.key, *form), lambda: _pack_gemm(layer, weights), "packed weights")
        case WinogradConv(weights=weights):
            key = (weights.key, layer.name, layer.groups, layer.channel_tile)
            return memory.constant(key, lambda: _pack_winograd(layer), "packed weights")
        case Depthwise(weights=Weights() as weights):
            return memory.constant(
                (weights.key, "depthwise"), lambda: pack_filters(*weights.load(), 1, LANES), "packed weights"
            )
    return None


def pack_filters(filters: Array, bias: Array, groups: int, width: int) -> Array:
    """As [panels, 1 + taps * depth, width]: the bias, then the weights by kernel row, kernel column and channel."""
    each = len(filters) // groups
    (depth, height, across) = filters.shape[1:]
    packed = aligned_empty((groups, ceil_div(each, width), 1 + depth * height * across, width), np.float32)
    packed[:, -1] = 0
    filters = filters.reshape(groups, each, depth, height, across)
    bias = bias.reshape(groups, each)
    for panel, first in enumerate(range(0, each, width)):
        count = min(width, each - first)
        packed[:, panel, 0, :count] = bias[:, first : first + count]
        rows = packed[:, panel, 1:].reshape(groups, height, across, depth, width)
        rows[..., :count] = filters[:, first : first + count].transpose(0, 3, 4, 2, 1)
    return packed.reshape(-1, *packed.shape[2:])


def _pack_gemm(layer: GemmConv, weights: Weights) -> Array:
    filters, bias = weights.load()
    count, depth = filters.shape[:2]
    if layer.reads.kind != simd.FLOAT32:
        runs = filters.transpose(0, 2, 3, 1).reshape(count, -1, layer.adjacent_taps * depth)
        filters = _as_words(runs, layer.reads.kind).reshape(count, -1, 1, 1)
    panels = pack_filters(filters, bias, layer.groups, layer.channel_tile)
    return _halved(panels, layer.precision) if layer.precision in HALF_KINDS else panels


def _pack_winograd(layer: WinogradConv) -> Array:
    """As [panels, planes, 1 + depth, width]: each plane of the transformed filters is a panel for a GEMM."""
    filters, bias = layer.weights.load()
    width = layer.channel_tile
    one_axis = _WINOGRAD_TRANSFORMS[layer.side]
    both_axes = np.kron(one_axis, one_axis).astype(np.float32)
    each = len(filters) // layer.groups
    firsts = [start + at for start in range(0, len(filters), each) for at in range(0, each, width)]
    packed = aligned_empty((len(firsts), layer.planes, 1 + layer.length, width), np.float32)
    for panel, first in enumerate(firsts):
        count = min(width, each - first % each)
        taps = filters[first : first + count].transpose(2, 3, 1, 0).reshape(9, -1)
        planes = (both_axes @ taps).reshape(layer.planes, -1, count)
        if layer.reads.kind != simd.FLOAT32:  # times 4, they are whole numbers
            planes = _as_words(4 * planes.swapaxes(1, 2), layer.reads.kind).swapaxes(1, 2)
        packed[panel, :, 1:, :count] = planes
        packed[panel, :, :, count:] = 0
        packed[panel, :, 0] = 0
        # Plane (1, 1) goes into every result with a factor of one, so it carries the bias.
        packed[panel, layer.side + 3, 0, :count] = bias[first : first + count]
    return packed


def _as_words(weights: Array, kind: int) -> Array:
    """Weights for inputs of this kind, with their last axis packed into groups of four bytes."""
    dtype = half_dtype("bfloat16") if kind == simd.BFLOAT16_PAIRS else np.dtype("i2" if kind == simd.INT16 else "i1")
    count = weights.shape[-1]
    padded = np.zeros((*weights.shape[:-1], count + -count % (FLOAT // dtype.itemsize)), dtype)
    padded[..., :count] = weights
    return padded.view(np.float32)


def _halved(panels: Array, precision: str) -> Array:
    """Packed panels with 16-bit weights. The float32 bias takes the first two rows."""
    count, rows, width = panels.shape
    result = aligned_empty((count, 1 + rows, width), half_dtype(precision))
    result[:, :2] = np.ascontiguousarray(panels[:, 0]).view(result.dtype).reshape(count, 2, width)
    result[:, 2:] = panels[:, 1:]
    return result
