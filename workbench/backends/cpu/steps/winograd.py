"""The layer for Winograd's convolution, and when it pays."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.convolutions import Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, L2_BYTES, LANES, VECTOR
from workbench.backends.cpu.jit import Routine
from workbench.backends.cpu.kernels.multiply import multiply
from workbench.backends.cpu.kernels.winograd import winograd
from workbench.backends.cpu.segment import NOT_FINITE_FLAG
from workbench.backends.cpu.steps.encodings import Strides, as_words
from workbench.backends.cpu.steps.layers import Dense, Layer, best_tile, prefetch_pace, product_cycles
from workbench.backends.memory import Memory, View
from workbench.tensors.layout import CACHE_LINE, aligned_empty
from workbench.tensors.types import Array

MEMORY_BYTES_A_CYCLE = 5

# For each m, the matrix that turns a row of three weights into its m + 2 transformed ones.
_TRANSFORMS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}


@dataclass(eq=False)
class Winograd(Layer):
    """Its `quantum` is m, the side of a patch of results."""

    weights: Weights

    whole_vectors = True

    @property
    def name(self) -> str:
        return f"winograd_{self.quantum}x{self.quantum}"

    @property
    def planes(self) -> int:
        return (self.quantum + 2) ** 2

    @property
    def length(self) -> int:
        """Of each dot product, in groups of four bytes."""
        return ceil_div(self.depth // self.groups * self.reads.itemsize, FLOAT)

    @property
    def columns(self) -> int:
        return round_up(self.shape[1], self.quantum)

    @cached_property
    def tile(self) -> tuple[int, int]:
        return best_tile(
            min(self._patches(self.shape[0]), 120), self.shape[2] // self.groups, self.length * self.reads.effort
        )

    @property
    def granule(self) -> int:
        return self.tile[1] * LANES

    @property
    def weight_bytes(self) -> int:
        return self.planes * self.length * self.shape[2] * FLOAT

    def cycles(self, rows: int, channels: int) -> float:
        patches, block = self._patches(rows), self._block(rows)
        blocks, rest = divmod(patches, block)
        products = blocks * product_cycles(self.tile, block, channels, self.length * self.reads.effort)
        products += product_cycles(self.tile, rest, channels, self.length * self.reads.effort)
        transforms = patches * (4 * ceil_div(self.length, LANES) + 3.5 * ceil_div(channels, LANES))
        return self.planes * (products + transforms)

    def workspace(self, rows: int) -> int:
        return self.planes * sum(self._plane_bytes(rows))

    def packed(self, memory: Memory) -> View:
        return memory.constant(
            (self.weights.key, self.name, self.groups, self.granule), self._transformed, "packed weights"
        )

    def routine(self, source: Strides, target: Strides, rows: int) -> Routine:
        block, depth_bytes = self._block(rows), round_up(self.length * FLOAT, VECTOR)
        input_plane, product_plane = self._plane_bytes(rows)
        tables = {"sources": np.arange(block) * depth_bytes, "targets": np.arange(block) * self.granule * FLOAT}
        pace = prefetch_pace(self.tile, block, self.length * FLOAT)
        return winograd(self.quantum, self.reads.kind)(
            multiply=multiply(*self.tile, self.reads.kind)(
                runs=[0], run_count=1, run_length=self.length, pace=pace, **tables
            ),
            not_finite=NOT_FINITE_FLAG,
            far=int(target.far),
            block=block,
            depth_bytes=depth_bytes,
            input_plane=input_plane,
            product_plane=product_plane,
            panel_filters=self.granule,
            panel_bytes=(1 + self.length) * self.granule * FLOAT,
            source_pixel=source.pixel,
            source_row=source.row,
            target_pixel=target.pixel,
            target_row=target.row,
            residual_pixel=self.residual_pixel,
            residual_row=self.residual_row,
            width=self.shape[1],
            **self.tail.finish,
        )

    def _patches(self, rows: int) -> int:
        return ceil_div(rows, self.quantum) * ceil_div(self.shape[1], self.quantum)

    def _block(self, rows: int) -> int:
        """Patches to transform together: few enough to stay in L2, beside the weights if those can stay there too."""
        room = L2_BYTES // 4 if self.weight_bytes < self.groups * L2_BYTES // 2 else L2_BYTES * 3 // 4
        most = max(room // (self.planes * (self.length + self.granule) * FLOAT), 2 * self.tile[0])
        patches = self._patches(rows)
        return min(patches, round_up(ceil_div(patches, ceil_div(patches, most)), self.tile[0]))

    def _plane_bytes(self, rows: int) -> tuple[int, int]:
        """Of inputs and of products. An odd number of cache lines spreads the planes over the cache's sets."""
        a, b = (
            ceil_div(self._block(rows) * round_up(n, LANES) * FLOAT, CACHE_LINE) | 1
            for n in (self.length, self.granule)
        )
        return a * CACHE_LINE, b * CACHE_LINE

    def _transformed(self) -> Array:
        """As [panels, planes, 1 + depth, width]."""
        (filters, bias), width, matrix = self.weights.load(), self.granule, _TRANSFORMS[self.quantum]
        both_axes = np.kron(matrix, matrix).astype(np.float32)
        each = len(filters) // self.groups
        firsts = [start + at for start in range(0, len(filters), each) for at in range(0, each, width)]
        packed = aligned_empty((len(firsts), self.planes, 1 + self.length, width), np.float32)
        for panel, first in enumerate(firsts):
            some = filters[first : first + min(width, each - first % each)]
            packed[panel, :, 0] = packed[panel, :, :, len(some) :] = 0
            taps = some.transpose(2, 3, 1, 0).reshape(9, -1)
            planes = (both_axes @ taps).reshape(self.planes, -1, len(some))
            if self.reads.kind != simd.FLOAT32:
                planes = as_words(4 * planes.swapaxes(1, 2), self.reads.kind).swapaxes(1, 2)
            packed[panel, :, 1:, : len(some)] = planes
            # Plane (1, 1) goes into every result with a factor of one, so the bias rides on it.
            packed[panel, self.quantum + 3, 0, : len(some)] = bias[first : first + len(some)]
        return packed


def fastest(direct: Dense) -> Layer:
    """The direct layer, or its Winograd form where that is clearly quicker."""
    window, weights, groups = direct.window, direct.weights, direct.groups
    plain = window.kernel == (3, 3) and window.strides == window.dilations == (1, 1) and direct.precision == "float32"
    sides = {simd.FLOAT32: (2, 4), simd.INT16: (2,) * (groups == 1)}.get(direct.reads.kind, ())
    joined = math.gcd(groups, max(LANES * groups // direct.shape[2], 1))
    if not plain or not isinstance(weights, Weights) or direct.depth // groups * joined < LANES // 2:
        return direct

    def cost(layer: Layer) -> float:
        compute = layer.cycles(layer.shape[0], layer.shape[2] // layer.groups) * layer.groups
        streaming = layer.weight_bytes / MEMORY_BYTES_A_CYCLE
        return (max(compute, streaming) + 0.3 * min(compute, streaming)) * (1 if layer is direct else 1.1)

    weights = weights if joined == 1 else _joined(weights, groups, joined)
    shared: dict[str, Any] = {"tail": direct.tail, "reads": direct.reads, "groups": groups // joined}
    forms = (Winograd(direct.depth, direct.shape, window, weights, quantum=m, **shared) for m in sides)
    return min([direct, *forms], key=cost)


def _joined(weights: Weights, groups: int, count: int) -> Weights:
    """Each `count` groups as one that fills a vector, with zeros where a filter meets another group's channels."""

    def load() -> tuple[Array, Array]:
        filters, bias = weights.load()
        own = np.eye(count, dtype=filters.dtype)[np.arange(len(filters)) // (len(filters) // groups) % count]
        return (own[..., None, None, None] * filters[:, None]).reshape(len(filters), -1, 3, 3), bias

    return Weights((weights.key, "joined", count), load)
