"""Whether a 3x3 convolution is computed the direct way or by Winograd, and with which size of patch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.backends.convolutions import Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.tiling.cost import layer_cycles
from workbench.backends.cpu.tiling.layers import GemmConv, Layer, WinogradConv
from workbench.tensors.types import Array

MEMORY_BYTES_A_CYCLE = 5  # Winograd's weights are up to four times as large
NOT_HIDDEN = 0.3  # of the shorter of arithmetic and streaming, the share that the longer does not hide
WINOGRAD_HANDICAP = 1.1  # it rounds more, so it must be clearly quicker


def choose_algorithm(direct: GemmConv) -> Layer:
    """The direct layer, or the Winograd layer that is quicker by the cost model."""
    return quickest([direct, *_winograd_forms(direct)])


def quickest(layers: Sequence[Layer]) -> Layer:
    """Of several ways to compute the same."""
    return min(layers, key=_cycles)


def _winograd_forms(direct: GemmConv) -> list[WinogradConv]:
    window = direct.window
    weights = direct.weights
    if window.kernel != (3, 3) or window.strides != (1, 1) or window.dilations != (1, 1):
        return []
    if direct.precision != "float32" or not isinstance(weights, Weights):
        return []
    if direct.reads.kind == simd.FLOAT32:
        sides = [2, 4]
    elif direct.reads.kind == simd.INT16 and direct.groups == 1:
        sides = [2]  # the only size that is exact in integers
    else:
        return []

    # Groups with few filters are joined, until they fill a vector.
    joined = math.gcd(direct.groups, max(LANES * direct.groups // direct.shape[2], 1))
    if direct.depth // direct.groups * joined < LANES // 2:
        return []
    if joined > 1:
        weights = _join_groups(weights, direct.groups, joined)
    shared: dict[str, Any] = {"epilogue": direct.epilogue, "reads": direct.reads, "groups": direct.groups // joined}
    return [WinogradConv(direct.depth, direct.shape, window, weights, side, **shared) for side in sides]


def _cycles(layer: Layer) -> float:
    arithmetic = layer_cycles(layer, layer.shape[0], layer.shape[2] // layer.groups) * layer.groups
    streaming = layer.weight_bytes / MEMORY_BYTES_A_CYCLE
    cycles = max(arithmetic, streaming) + NOT_HIDDEN * min(arithmetic, streaming)
    return cycles * WINOGRAD_HANDICAP if isinstance(layer, WinogradConv) else cycles


def _join_groups(weights: Weights, groups: int, count: int) -> Weights:
    """Each `count` groups as one, with zeros where a filter meets another group's channels."""

    def load() -> tuple[Array, Array]:
        filters, bias = weights.load()
        group_of_filter = np.arange(len(filters)) // (len(filters) // groups)
        own = np.eye(count, dtype=filters.dtype)[group_of_filter % count]
        return (own[..., None, None, None] * filters[:, None]).reshape(len(filters), -1, 3, 3), bias

    return Weights((weights.key, "joined", count), load)
