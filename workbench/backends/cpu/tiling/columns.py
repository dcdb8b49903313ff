"""Column tiles: an image so wide that a few of its rows overflow L2 is cut into narrower ones, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.encodings import Strides
from workbench.backends.cpu.tiling.layers import Layer
from workbench.backends.cpu.tiling.strips import Tiling, choose_tiling

NARROWEST = 32  # columns of the result; below this, too much is computed twice at the tiles' edges
SHORTEST = 64  # rows of the input; a shorter image gains too little to be worth the planning
SHORT_ROW_PENALTY = 1.08  # the processor prefetches short rows less well


@dataclass(frozen=True)
class ColumnTiling:
    """Tiles of `width` columns of the result. Each has a `Tiling` of its own."""

    layers: Sequence[Layer]
    source_shape: Sequence[int]
    source: Strides
    threads: int
    width: int

    @cached_property
    def cycles(self) -> float:
        first, _ = self.tile(0)
        return SHORT_ROW_PENALTY * first.cycles * self.layers[-1].shape[1] / self.width

    def tile(self, begin: int) -> tuple[Tiling, slice]:
        """The tiling of the tile that starts at this column of the result, and the columns of the input for it."""
        images, height, source_width, depth = self.source_shape
        end = min(begin + self.width, self.layers[-1].shape[1])
        input_widths = [source_width, *(layer.shape[1] for layer in self.layers[:-1])]
        cropped: list[Layer] = []
        for layer, input_width in zip(reversed(self.layers), reversed(input_widths), strict=True):
            start = begin * layer.window.strides[1] - layer.pads[1]  # negative in the padding
            cropped.insert(0, layer.cropped(begin, end, max(-start, 0)))
            end = min(start + layer.reach(1, end - begin), input_width)
            begin = max(start, 0)
        tiling = choose_tiling(cropped, (images, height, end - begin, depth), self.source, self.threads)
        return tiling, slice(begin, end)


def choose_columns(
    layers: Sequence[Layer], source_shape: Sequence[int], source: Strides, threads: int
) -> Tiling | ColumnTiling:
    """`choose_tiling`, with column tiles if they are quicker."""
    whole = choose_tiling(layers, source_shape, source, threads)
    if whole.crowding <= 1 or source_shape[1] < SHORTEST or len(whole.layers) == 1 or not all(map(can_crop, layers)):
        return whole
    width = layers[-1].shape[1]
    tile_width = round_up(ceil_div(width, 1 + int(whole.crowding)), 8)
    if not NARROWEST <= tile_width < width:
        return whole
    tiled = ColumnTiling(layers, source_shape, source, threads, tile_width)
    return tiled if tiled.cycles < whole.cycles else whole


def can_crop(layer: Layer) -> bool:
    """Every window must meet its input, and the operands of the epilogue's program must be the same at every pixel."""
    operands = [each.operand for each in layer.epilogue.program if each.operand is not None]
    if any(operand.strides[1] and operand.shape[1] > 1 for operand in operands):
        return False
    return all(0 <= pad < layer.window.spans[1] for pad in layer.window.pads((0, 0))[1])
