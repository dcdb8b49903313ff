"""The geometry of each kind of layer: what it reads, what it writes, and in what units.

A *layer* is one stage of the `strips` kernel, and sees one image of [height, width, channels]. Its cost is in
`cost.py`, the packing of its weights in `packing.py`, and its kernel's parameters in `operators/stages.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.convolutions import Weights
from workbench.backends.cpu.encodings import HALF_KINDS, REAL, Encoding
from workbench.backends.cpu.isa import FLOAT, L2_BYTES, LANES, VECTOR
from workbench.backends.cpu.jit.params import float_bits
from workbench.backends.cpu.kernels.activation import Activation
from workbench.backends.cpu.requantization import Requantization
from workbench.backends.cpu.tiling.registers import RegisterTile, choose_register_tile
from workbench.backends.instructions import Instruction
from workbench.backends.memory import View
from workbench.graph.graph import Node
from workbench.ops.window import Window
from workbench.tensors.layout import CACHE_LINE

BLOCK_BYTES = L2_BYTES // 8  # of a panel of weights; the next one and their inputs must fit in L2 beside it
MANY_PATCHES = 120  # like `registers.MANY_PIXELS`, for Winograd


class FusedActivation(NamedTuple):
    """The fields of `ActivationParams`."""

    activation: Activation = Activation.NONE
    a: float = 0
    b: float = 0


@dataclass(frozen=True)
class Epilogue:
    """The elementwise `nodes` that a layer applies to its own result, in three parts.

    It adds the `residual` and applies the `activation` in registers. It then runs the `program` on each strip, while
    that is in cache. The residual and the program's operands are views of [images, pixels, channels].
    """

    nodes: Sequence[Node] = ()
    residual: View | None = None
    activation: FusedActivation = FusedActivation()  # noqa: RUF009 - a tuple
    program: Sequence[Instruction] = ()
    residual_width: int = 0  # pixels in a row of the residual, if the layer computes only some of the columns


@dataclass(frozen=True, eq=False)
class Layer:
    """`depth` is the number of input channels, and `shape` that of the result.

    `window` has explicit padding. At the bottom and the right there is as much as `shape` calls for.
    """

    depth: int
    shape: tuple[int, int, int]
    window: Window
    epilogue: Epilogue = field(default=Epilogue(), kw_only=True)
    groups: int = field(default=1, kw_only=True)
    reads: Encoding = field(default=REAL, kw_only=True)  # how it wants its input stored

    @property
    def name(self) -> str:
        """Its part of the name of a step's kernel, as in "conv_1x1+depthwise_3x3"."""
        raise NotImplementedError

    @property
    def only_loads_input(self) -> bool:
        """Whether it computes no node, and only stores the chain's input as the next layer wants it."""
        return False

    @property
    def is_channelwise(self) -> bool:
        """Whether a channel of the result needs only the same channel of the input."""
        return False

    @property
    def reads_whole_vectors(self) -> bool:
        """Whether it reads past the last channel and the last column, and so needs a padded buffer."""
        return False

    @property
    def row_tile(self) -> int:
        """The rows of the result that it computes together."""
        return 1

    @property
    def channel_tile(self) -> int:
        """The channels of the result that it computes together."""
        return LANES

    @property
    def columns(self) -> int:
        """The width of the result, rounded up to what the kernel computes."""
        return self.shape[1]

    @property
    def weight_bytes(self) -> int:
        return 0

    @property
    def source_share(self) -> float:
        """The share of a strip's input that it works on at a time."""
        return 1

    @property
    def fill(self) -> int:
        """Four bytes of padding."""
        return self.reads.zeros

    @property
    def pads(self) -> tuple[int, int]:
        """The padding at the top and the left."""
        (top, _), (left, _) = self.window.pads((0, 0))
        return top, left

    @property
    def residual_pixel(self) -> int:
        """The bytes from one pixel of the residual to the next."""
        return self.epilogue.residual.strides[1] if self.epilogue.residual else 0

    @property
    def residual_row(self) -> int:
        return (self.epilogue.residual_width or self.shape[1]) * self.residual_pixel

    def pixel_bytes(self, channels: int) -> int:
        """The size of a pixel in a buffer that is made for this layer to read."""
        size = channels * self.reads.itemsize
        if not self.reads_whole_vectors:
            return size if self.window.dilations[1] == 1 else round_up(size, FLOAT)
        size = round_up(size, VECTOR)
        if size % 512 == 0:  # a column of vectors would crowd into a few of the cache's sets
            size += CACHE_LINE
        return size

    def reach(self, axis: int, count: int) -> int:
        """How many input rows (axis 0) or columns (axis 1) it takes to compute `count` of the result's."""
        return (count - 1) * self.window.strides[axis] + self.window.spans[axis]

    def cropped(self, begin: int, end: int, left_pad: int) -> Self:
        """The layer that computes only these columns, from an input that starts where they need it to."""
        height, width, channels = self.shape
        epilogue = self.epilogue
        if epilogue.residual is not None:
            residual = epilogue.residual.sliced({1: slice(begin, None)})
            epilogue = replace(epilogue, residual=residual, residual_width=width)
        window = replace(self.window, padding=(self.window.pads((0, 0))[0], (left_pad, 0)))
        return replace(self, shape=(height, end - begin, channels), window=window, epilogue=epilogue)

    def _window_name(self) -> str:
        height, width = self.window.kernel
        stride = max(self.window.strides)
        return f"{height}x{width}s{stride}" if stride > 1 else f"{height}x{width}"


class InputCopy(Layer):
    """Copies the chain's input into a buffer, for a first layer that needs padding or another layout."""

    name = "copy_input"
    only_loads_input = True
    is_channelwise = True


class RoundToBfloat16(InputCopy):
    """Copies float32 input as bfloat16."""


class ElementwisePrologue(InputCopy):
    """Copies the input and applies its epilogue to it, just before the first convolution reads it."""

    name = "elementwise"
    only_loads_input = False


@dataclass(frozen=True, eq=False)
class Depthwise(Layer):
    """A convolution with one filter for each channel.

    Each filter may read a `group` of channels, if that divides a vector. Then a vector of the result still needs only
    the same vector of the input.
    """

    weights: Weights | None
    group: int = field(default=1, kw_only=True)

    is_channelwise = True
    reads_whole_vectors = True

    @property
    def name(self) -> str:
        return f"{'grouped_conv' if self.group > 1 else 'depthwise'}_{self._window_name()}"

    @property
    def products(self) -> int:
        """For each number of the result."""
        return math.prod(self.window.kernel) * self.group

    @cached_property
    def column_tile(self) -> int:
        """The neighbouring pixels that it computes together: eight, unless seven wastes much less at the edge."""
        width = self.shape[1]
        return 7 if round_up(width, 7) < 0.95 * round_up(width, 8) else 8

    @property
    def columns(self) -> int:
        return round_up(self.shape[1], self.column_tile)

    @property
    def weight_bytes(self) -> int:
        return (1 + self.products) * self.depth * FLOAT


class MaxPool(Depthwise):
    """The depthwise kernel with a maximum in the place of the sum. It has no weights."""

    fill = float_bits(-math.inf)

    @property
    def name(self) -> str:
        return f"max_pool_{self._window_name()}"


class AveragePool(Depthwise):
    """A depthwise convolution whose weights are all one. Its epilogue begins with the division."""

    @property
    def name(self) -> str:
        return f"average_pool_{self._window_name()}"


@dataclass(frozen=True, eq=False)
class GemmConv(Layer):
    """The direct convolution, on the GEMM microkernel. A matrix product is a 1x1 convolution.

    `weights` may be a view of panels that an earlier step packs, as [images, panels, 1 + depth, panel width].
    """

    weights: Weights | View | None
    precision: str = "float32"  # of constant float weights

    @property
    def name(self) -> str:
        return f"grouped_conv_{self._window_name()}" if self.groups > 1 else f"conv_{self._window_name()}"

    @cached_property
    def tile(self) -> RegisterTile:
        height, width, filters = self.shape
        return choose_register_tile(height * width, filters // self.groups, self.length * self.reads.instructions)

    @property
    def channel_tile(self) -> int:
        return self.tile.filters

    @property
    def group_bytes(self) -> int:
        """The size of one group's channels in a pixel of the input."""
        return self.depth // self.groups * self.reads.itemsize

    @property
    def adjacent_taps(self) -> int:
        """How many taps of the window lie end to end in a buffer, and so make one *run*."""
        return self.window.kernel[1] if self.window.dilations[1] == 1 else 1

    @property
    def length(self) -> int:
        """The length of each dot product, in groups of four bytes."""
        runs = math.prod(self.window.kernel) // self.adjacent_taps
        return runs * ceil_div(self.adjacent_taps * self.group_bytes, FLOAT)

    @property
    def block_length(self) -> int:
        """The most of a dot product that one call of the microkernel takes. Integer sums are never cut."""
        most = BLOCK_BYTES // (self.channel_tile * self.weight_size)
        return most if self.length > 1.5 * most and self.reads.is_real else self.length

    @property
    def weight_size(self) -> int:
        return FLOAT // 2 if self.precision in HALF_KINDS else FLOAT

    @property
    def weight_bytes(self) -> int:
        return self.length * self.shape[2] * self.weight_size

    @property
    def source_share(self) -> float:
        return self.block_length / self.length if self.window.kernel == (1, 1) else 1


@dataclass(frozen=True, eq=False)
class WinogradConv(Layer):
    """A 3x3 convolution by Winograd's algorithm, in square patches of results with this `side`: 2 or 4."""

    weights: Weights
    side: int

    reads_whole_vectors = True

    @property
    def name(self) -> str:
        return f"winograd_{self.side}x{self.side}"

    @cached_property
    def tile(self) -> RegisterTile:
        """For the GEMM of each plane, in which a patch takes the place of a pixel."""
        patches = min(self.patches(self.shape[0]), MANY_PATCHES)
        return choose_register_tile(patches, self.shape[2] // self.groups, self.length * self.reads.instructions)

    @property
    def row_tile(self) -> int:
        return self.side

    @property
    def channel_tile(self) -> int:
        return self.tile.filters

    @property
    def columns(self) -> int:
        return round_up(self.shape[1], self.side)

    @property
    def planes(self) -> int:
        """The numbers that the transform makes of each channel of a patch."""
        return (self.side + 2) ** 2

    @property
    def length(self) -> int:
        """The length of each dot product, in groups of four bytes."""
        return ceil_div(self.depth // self.groups * self.reads.itemsize, FLOAT)

    @property
    def weight_bytes(self) -> int:
        return self.planes * self.length * self.shape[2] * FLOAT

    def patches(self, rows: int) -> int:
        return ceil_div(rows, self.side) * ceil_div(self.shape[1], self.side)

    def block(self, rows: int) -> int:
        """Patches to transform together: few enough to stay in L2, beside the weights if those can stay there too."""
        weights_stay = self.weight_bytes < self.groups * L2_BYTES // 2
        room = L2_BYTES // 4 if weights_stay else L2_BYTES * 3 // 4
        patch_bytes = self.planes * (self.length + self.channel_tile) * FLOAT
        most = max(room // patch_bytes, 2 * self.tile.rows)
        patches = self.patches(rows)
        blocks = ceil_div(patches, most)
        return min(patches, round_up(ceil_div(patches, blocks), self.tile.rows))


@dataclass(frozen=True, eq=False)
class Requantized(Layer):
    """An integer layer. `inner` leaves sums in scratch memory, and `requantization` turns them into the result.

    With no `inner`, it stores an 8-bit input as the next layer wants it. The epilogue's residual is the second
    input of a quantized addition or multiplication.
    """

    inner: Layer | None
    requantization: Requantization

    @classmethod
    def around(cls, inner: Layer, requantization: Requantization) -> "Requantized":
        return cls(
            inner.depth, inner.shape, inner.window, inner, requantization, groups=inner.groups, reads=inner.reads
        )

    @property
    def name(self) -> str:
        return self.inner.name if self.inner else InputCopy.name

    @property
    def only_loads_input(self) -> bool:
        return self.inner is None

    @property
    def is_channelwise(self) -> bool:
        return self.inner is None or self.inner.is_channelwise

    @property
    def reads_whole_vectors(self) -> bool:
        return self.inner is not None and self.inner.reads_whole_vectors

    @property
    def row_tile(self) -> int:
        return self.inner.row_tile if self.inner else 1

    @property
    def channel_tile(self) -> int:
        return self.inner.channel_tile if self.inner else LANES

    @property
    def columns(self) -> int:
        return self.inner.columns if self.inner else self.shape[1]

    @property
    def weight_bytes(self) -> int:
        return self.inner.weight_bytes if self.inner else 0

    @property
    def fill(self) -> int:
        return self.inner.fill if self.inner else 0

    @property
    def batch(self) -> int:
        """The channels that are requantized together. Winograd takes all, so as to transform its input once."""
        channels = round_up(self.shape[2] // self.groups, self.channel_tile)
        if self.inner is None or isinstance(self.inner, WinogradConv):
            return channels
        tiles = max(4 * LANES // self.channel_tile, 1)
        return min(channels, tiles * self.channel_tile)

    def cropped(self, begin: int, end: int, left_pad: int) -> Self:
        inner = self.inner and self.inner.cropped(begin, end, left_pad)
        return replace(super().cropped(begin, end, left_pad), inner=inner)
