"""Layers: what the stages of the `strips` kernel compute, with their weights and what they cost.

A layer sees one image of [height, width, channels]. Costs are rough counts of cycles, good only for choosing.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import ClassVar, Self

import numpy as np

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.convolutions import Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, L2_BYTES, LANES, TILES, VECTOR
from workbench.backends.cpu.jit import Routine, float_bits
from workbench.backends.cpu.kernels import channelwise, multiply
from workbench.backends.cpu.kernels.copy import copy_plane
from workbench.backends.cpu.steps.encodings import HALVES, REAL, Encoding, Strides, as_words, halved
from workbench.backends.cpu.steps.tails import Tail
from workbench.backends.memory import Memory, View
from workbench.ops.window import Window
from workbench.tensors.layout import CACHE_LINE, aligned_empty
from workbench.tensors.types import Array

BLOCK_BYTES = L2_BYTES // 8  # of a panel; the next one and their inputs must fit in L2 beside it


@dataclass(eq=False)
class Layer:
    """`window` has explicit padding; at the bottom and the right there is as much as `shape` calls for."""

    depth: int  # the input's channels
    shape: tuple[int, int, int]
    window: Window
    tail: Tail = field(default_factory=Tail, kw_only=True)
    groups: int = field(default=1, kw_only=True)
    reads: Encoding = field(default=REAL, kw_only=True)
    quantum: int = field(default=1, kw_only=True)  # the rows that it computes together

    channelwise: ClassVar[bool] = False  # whether a channel of the result needs only the same one of the input
    whole_vectors: ClassVar[bool] = False  # whether it reads past the last channel and the last column

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def pads(self) -> tuple[int, int]:
        """At the top and the left."""
        (top, _), (left, _) = self.window.pads((0, 0))
        return top, left

    @property
    def columns(self) -> int:
        """Of the result, as the kernel computes it."""
        return self.shape[1]

    @property
    def granule(self) -> int:
        """A part of the channels must be a multiple of this."""
        return LANES

    @property
    def weight_bytes(self) -> int:
        return 0

    @property
    def source_share(self) -> float:
        """Of a strip's source, how much it works on at a time."""
        return 1

    @property
    def fill(self) -> int:
        """Four bytes of padding."""
        return self.reads.zeros

    def pixel_bytes(self, channels: int) -> int:
        """In a buffer that is made for this layer to read."""
        size = channels * self.reads.itemsize
        if not self.whole_vectors:
            return size if self.window.dilations[1] == 1 else round_up(size, FLOAT)
        size = round_up(size, VECTOR)
        return (
            size + CACHE_LINE if size % 512 == 0 else size
        )  # or a column of vectors would crowd into a few cache sets

    def reach(self, axis: int, count: int) -> int:
        """The input rows (axis 0) or columns that `count` of the result's need."""
        return (count - 1) * self.window.strides[axis] + self.window.spans[axis]

    def cycles(self, rows: int, channels: int) -> float:
        """For one call."""
        raise NotImplementedError

    def workspace(self, rows: int) -> int:
        """The bytes of scratch memory that one call needs."""
        return 0

    def packed(self, memory: Memory) -> View | None:
        """The weights, with one entry on the first axis for each granule of channels."""
        return None

    def routine(self, source: Strides, target: Strides, rows: int) -> Routine:
        """For calls of at most `rows` rows."""
        raise NotImplementedError

    @property
    def residual_pixel(self) -> int:
        return self.tail.residual.strides[1] if self.tail.residual else 0

    @property
    def residual_row(self) -> int:
        return (self.tail.residual_width or self.shape[1]) * self.residual_pixel

    def cropped(self, begin: int, end: int, left_pad: int) -> Self:
        """The layer that computes only these columns, from an input that starts where they need it to."""
        (height, width, channels), tail = self.shape, self.tail
        if (x := tail.residual) is not None:
            tail = replace(tail, residual=x.sliced({1: slice(begin, None)}), residual_width=width)
        window = replace(self.window, padding=(self.window.pads((0, 0))[0], (left_pad, 0)))
        return replace(self, shape=(height, end - begin, channels), window=window, tail=tail)

    def _size(self) -> str:
        (height, width), stride = self.window.kernel, max(self.window.strides)
        return f"{height}x{width}" + (f"s{stride}" if stride > 1 else "")


class Fetch(Layer):
    """A copy of the input, for a first layer that needs padding or another layout."""

    channelwise, name = True, ""

    def cycles(self, rows: int, channels: int) -> float:
        return rows * self.shape[1] * 3 * ceil_div(channels * self.reads.itemsize, VECTOR)

    def routine(self, source: Strides, target: Strides, rows: int) -> Routine:
        size = self.reads.itemsize
        plane = copy_plane(size)(
            source_row=source.pixel, source_item=source.channel, target_row=target.pixel, target_item=size
        )
        return channelwise.fetch(plane=plane, source_row=source.row, target_row=target.row, width=self.shape[1])


class Prologue(Fetch):
    """Its tail is all that it computes."""

    name = "elementwise"


@dataclass(eq=False)
class Depthwise(Layer):
    weights: Weights | None

    channelwise = whole_vectors = True

    @property
    def name(self) -> str:
        return f"depthwise_{self._size()}"

    @cached_property
    def pixels(self) -> int:
        """How many neighbours the kernel computes at once."""
        return 7 if round_up(self.shape[1], 7) < 0.95 * round_up(self.shape[1], 8) else 8

    @property
    def columns(self) -> int:
        return round_up(self.shape[1], self.pixels)

    @property
    def weight_bytes(self) -> int:
        return (1 + math.prod(self.window.kernel)) * self.depth * FLOAT

    def cycles(self, rows: int, channels: int) -> float:
        return rows * self.columns * ceil_div(channels, LANES) * (0.6 * math.prod(self.window.kernel) + 3)

    def packed(self, memory: Memory) -> View | None:
        weights = self.weights
        if weights is None:
            return None
        return memory.constant(
            (weights.key, "depthwise"), lambda: pack_filters(*weights.load(), 1, LANES), "packed weights"
        )

    def routine(self, source: Strides, target: Strides, rows: int) -> Routine:
        (height, width), (down, across), (gap_y, gap_x) = self.window.kernel, self.window.strides, self.window.dilations
        # The common sizes share each loaded input among the taps of a row. Any other takes its taps one at a time.
        sliding = self.weights is not None and width in (3, 5, 7) and across <= 2 and gap_x == 1
        taps, stride = (width, across) if sliding else (1, 1)
        runs = [y * gap_y * source.row + x * gap_x * source.pixel for y in range(height) for x in range(0, width, taps)]
        return channelwise.slide(self.pixels, taps, stride, self.weights is None)(
            runs=runs,
            run_count=len(runs),
            step=source.pixel * across // stride,
            source_pixel=source.pixel * across,
            source_row=source.row * down,
            target_pixel=target.pixel,
            target_row=target.row,
            residual_pixel=self.residual_pixel,
            residual_row=self.residual_row,
            width=self.shape[1],
            **self.tail.finish,
        )


class MaxPool(Depthwise):
    """It has no weights."""

    fill = float_bits(-math.inf)

    @property
    def name(self) -> str:
        return f"max_pool_{self._size()}"


class AveragePool(Depthwise):
    """Its weights are ones, and its tail divides."""

    @property
    def name(self) -> str:
        return f"average_pool_{self._size()}"


@dataclass(eq=False)
class Dense(Layer):
    """`weights` may be panels that an earlier step packs, as [images, panels, 1 + depth, panel width]."""

    weights: Weights | View | None
    precision: str = "float32"  # of constant float weights

    @property
    def name(self) -> str:
        return f"{'grouped_' * (self.groups > 1)}conv_{self._size()}"

    @property
    def length(self) -> int:
        """Of each dot product, in groups of four bytes."""
        return math.prod(self.window.kernel) // self._run * ceil_div(self._run * self._pixel, FLOAT)

    @property
    def _pixel(self) -> int:
        return self.depth // self.groups * self.reads.itemsize

    @property
    def _run(self) -> int:
        """The taps that lie end to end in a buffer."""
        return self.window.kernel[1] if self.window.dilations[1] == 1 else 1

    @cached_property
    def tile(self) -> tuple[int, int]:
        return best_tile(self.shape[0] * self.shape[1], self.shape[2] // self.groups, self.length * self.reads.effort)

    @property
    def granule(self) -> int:
        return self.tile[1] * LANES

    @property
    def weight_bytes(self) -> int:
        return self.length * self.shape[2] * self.weight_size

    @property
    def block_length(self) -> int:
        """The most of a dot product that one call takes. Integer sums are never cut."""
        most = BLOCK_BYTES // (self.granule * self.weight_size)
        return most if self.length > 1.5 * most and self.reads.is_real else self.length

    @property
    def source_share(self) -> float:
        return self.block_length / self.length if self.window.kernel == (1, 1) else 1

    @property
    def weight_size(self) -> int:
        return FLOAT // 2 if self.precision in HALVES else FLOAT

    def cycles(self, rows: int, channels: int) -> float:
        return product_cycles(self.tile, rows * self.shape[1], channels, self.length * self.reads.effort)

    def packed(self, memory: Memory) -> View | None:
        weights, groups, width, kind = self.weights, self.groups, self.granule, self.reads.kind
        if not isinstance(weights, Weights):
            return weights

        def pack() -> Array:
            filters, bias = weights.load()
            if kind != simd.FLOAT32:
                filters = as_words(
                    filters.transpose(0, 2, 3, 1).reshape(len(filters), -1, self._run * filters.shape[1]), kind
                )
                filters = filters.reshape(len(filters), -1, 1, 1)
            panels = pack_filters(filters, bias, groups, width)
            return halved(panels, self.precision) if self.precision in HALVES else panels

        return memory.constant((weights.key, groups, width, kind, self._run, self.precision), pack, "packed weights")

    def routine(self, source: Strides, target: Strides, rows: int) -> Routine:
        (height, width), (down, across), (gap_y, gap_x) = self.window.kernel, self.window.strides, self.window.dilations
        run = self._run if source.pixel == self._pixel else 1  # a row of the kernel is one run, if it has no gaps
        runs = [y * gap_y * source.row + x * gap_x * source.pixel for y in range(height) for x in range(0, width, run)]
        y, x = np.divmod(np.arange(rows * self.shape[1]), self.shape[1])
        sources, targets = y * (down * source.row) + x * (across * source.pixel), y * target.row + x * target.pixel
        kernel = multiply.multiply(*self.tile, HALVES.get(self.precision, self.reads.kind))
        pieces = _blocks([offset // FLOAT for offset in runs], ceil_div(run * self._pixel, FLOAT), self.block_length)
        fields = {"width": self.shape[1], "panel_filters": self.granule, "block_count": len(pieces)}
        width_bytes = self.shape[1] * across * self._pixel
        pace = prefetch_pace(self.tile, len(x), self.block_length * self.weight_size)
        if source.far and self.weight_bytes <= L2_BYTES // 8 and down == 1 and source.row == width_bytes:
            share = ceil_div(source.row, ceil_div(self.shape[2], self.granule))
            fields |= {"source_row": source.row, "source_share": share}
            pace = min(CACHE_LINE, ceil_div(share * self.tile[0], self.shape[1] * self.length))
        blocks, done = list[Routine](), 0
        for starts, length in pieces:
            last = len(blocks) + 1 == len(pieces)
            blocks.append(
                kernel(
                    sources=sources,
                    targets=targets,
                    residuals=targets
                    if done
                    else y * self.residual_row + x * self.residual_pixel
                    if self.tail.residual
                    else 0,
                    runs=starts,
                    run_count=len(starts),
                    run_length=length,
                    skip=done * self.weight_size * self.granule,
                    pace=pace,
                    far=int(target.far and not done),
                    **(self.tail.finish if last else {}),
                )
            )
            done += len(starts) * length
        panel_bytes = (FLOAT + self.length * self.weight_size) * self.granule
        return multiply.dense(blocks=blocks, panel_bytes=panel_bytes, **fields)


def _blocks(runs: list[int], length: int, most: int) -> list[tuple[list[int], int]]:
    """Runs of one length, gathered or cut into blocks of at most `most` numbers. Each is its runs and their length."""
    if length <= most:
        return [(runs[at : at + most // length], length) for at in range(0, len(runs), most // length)]
    piece = ceil_div(length, ceil_div(length, most))
    return [([run + at], min(piece, length - at)) for run in runs for at in range(0, length, piece)]


def product_cycles(tile: tuple[int, int], pixels: int, filters: int, length: int) -> float:
    rows, cols = tile
    # A step waits for the FMA units, for an FMA's latency, for decoding, or for the weights to come from L2.
    step = max(rows * cols / 2, 4, (rows * cols + rows + cols + 5) / 3.5, cols * VECTOR / 28)
    return ceil_div(filters, cols * LANES) * ceil_div(pixels, rows) * (length * step + 30 + rows * (3 + 1.5 * cols))


def prefetch_pace(tile: tuple[int, int], pixels: int, filter_bytes: int) -> int:
    """The `pace` that fetches the next panel in the time that one takes; none if the two would not both fit in L2."""
    rows, cols = tile
    return (
        0
        if filter_bytes * cols * LANES > L2_BYTES // 2
        else min(CACHE_LINE, ceil_div(cols * VECTOR, ceil_div(pixels, rows)))
    )


@lru_cache(4096)
def best_tile(pixels: int, filters: int, length: int) -> tuple[int, int]:
    """From some size on the choice does not depend on the pixels, so that new input sizes share kernels and weights."""
    pixels = min(pixels, 240)
    return min(TILES, key=lambda tile: product_cycles(tile, pixels, filters, length))


def pack_filters(filters: Array, bias: Array, groups: int, width: int) -> Array:
    """As [panels, 1 + taps * depth, width]: the bias, then the weights by kernel row, kernel column and channel."""
    each, (depth, height, across) = len(filters) // groups, filters.shape[1:]
    packed = aligned_empty((groups, ceil_div(each, width), 1 + depth * height * across, width), np.float32)
    packed[:, -1] = 0
    filters, bias = filters.reshape(groups, each, depth, height, across), bias.reshape(groups, each)
    for panel, first in enumerate(range(0, each, width)):
        count = min(width, each - first)
        packed[:, panel, 0, :count] = bias[:, first : first + count]
        rows = packed[:, panel, 1:].reshape(groups, height, across, depth, width)
        rows[..., :count] = filters[:, first : first + count].transpose(0, 3, 4, 2, 1)
    return packed.reshape(-1, *packed.shape[2:])
