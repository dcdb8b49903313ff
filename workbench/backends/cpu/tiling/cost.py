"""The cost model: rough counts of cycles, for a layer and for a way to divide a chain of layers.

The constants are estimates for a current x86 core, not measurements of this machine. They are good only for choosing
between two ways to do the same work. `benchmarks/race.py` shows whether a change to one helps.
"""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.isa import FLOAT, L2_BYTES, LANES, VECTOR
from workbench.backends.cpu.kernels import requantize
from workbench.backends.cpu.requantization import Requantization
from workbench.backends.cpu.tiling.layers import Depthwise, GemmConv, InputCopy, Layer, Requantized, WinogradConv
from workbench.backends.cpu.tiling.registers import gemm_cycles

# Cycles for one vector of channels.
COPY_CYCLES = 3
TAP_CYCLES = 0.6  # one tap of a depthwise window: half a cycle for the FMA, and a share of the loads
STORE_CYCLES = 3  # the bias, the activation and the store
INPUT_TRANSFORM_CYCLES = 4  # of Winograd, in each plane
OUTPUT_TRANSFORM_CYCLES = 3.5
RESCALE_CYCLES = {requantize.KEEP: 0, requantize.FLOATING: 3, requantize.SHORT: 5}
OTHER_RESCALE_CYCLES = 6
COMBINE_CYCLES = {requantize.ALONE: 0, requantize.ADD_FLOATING: 7, requantize.ADD_FIXED: 22, requantize.MULTIPLY: 7}

# Bytes that a core moves in a cycle.
FROM_L2 = 32
FROM_BEYOND_L2 = 8
PREFETCHED = 16  # from beyond L2, partly hidden behind arithmetic

CALL_CYCLES = 200  # to call one layer on one strip
THREADING_CYCLES = 3000  # to spread a step over threads and wait for them

# Shares of L2 that data can fill and stay there.
ROOM_FOR_WEIGHTS = 0.5
ROOM_FOR_TENSORS = 0.6
ROOM_FOR_A_STRIP = 0.8  # with its weights


def layer_cycles(layer: Layer, rows: int, channels: int) -> float:
    """For one call that computes so many rows and channels of the result, with all its data in cache."""
    width = layer.shape[1]
    vectors = ceil_div(channels, LANES)
    match layer:
        case GemmConv():
            return gemm_cycles(layer.tile, rows * width, channels, layer.length * layer.reads.instructions)
        case WinogradConv():
            return _winograd_cycles(layer, rows, channels)
        case Depthwise():
            return rows * layer.columns * vectors * (TAP_CYCLES * layer.products + STORE_CYCLES)
        case InputCopy():
            return rows * width * COPY_CYCLES * ceil_div(channels * layer.reads.itemsize, VECTOR)
        case Requantized():
            own = rows * width * vectors * _requantization_cycles(layer.requantization)
            return own + (layer_cycles(layer.inner, rows, channels) if layer.inner else 0)
    raise TypeError(f"there is no cost for {type(layer).__name__}")


def _winograd_cycles(layer: WinogradConv, rows: int, channels: int) -> float:
    patches = layer.patches(rows)
    block = layer.block(rows)
    blocks, rest = divmod(patches, block)
    length = layer.length * layer.reads.instructions
    products = blocks * gemm_cycles(layer.tile, block, channels, length)
    products += gemm_cycles(layer.tile, rest, channels, length)
    inputs = INPUT_TRANSFORM_CYCLES * ceil_div(layer.length, LANES)
    outputs = OUTPUT_TRANSFORM_CYCLES * ceil_div(channels, LANES)
    return layer.planes * (products + patches * (inputs + outputs))


def _requantization_cycles(requantization: Requantization) -> float:
    rescale = RESCALE_CYCLES.get(requantization.rescale, OTHER_RESCALE_CYCLES)
    return COPY_CYCLES + rescale + COMBINE_CYCLES[requantization.combine]


class Footprint(NamedTuple):
    """The bytes that a task works on. `source`, `buffers` and `target` are for one row of the chain's result."""

    weights: float
    source: float
    buffers: float  # between the layers
    target: float
    halos: float  # the rows that the buffers keep from one strip for the next

    @classmethod
    def of(cls, layers: Sequence[Layer], channels: Sequence[int]) -> "Footprint":
        """For a task that computes so many `channels` of each layer."""
        weights = sum(layer.weight_bytes * n / layer.shape[2] for layer, n in zip(layers, channels, strict=True))
        rows = 1  # of each layer's result in turn, from the last to the first
        buffers = 0
        halos = 0
        for index in reversed(range(len(layers) - 1)):
            reader = layers[index + 1]
            row_bytes = layers[index].shape[1] * reader.pixel_bytes(channels[index])
            rows *= reader.window.strides[0]
            buffers += rows * row_bytes
            halos += max(reader.window.spans[0] - reader.window.strides[0], 0) * row_bytes

        first = layers[0]
        down, across = map(min, first.window.strides, first.window.spans)
        depth = channels[0] if first.is_channelwise else first.depth / first.groups
        source = rows * down * across * first.shape[1] * depth * first.reads.itemsize
        last = layers[-1]
        target = last.shape[1] * channels[-1] * (1 if isinstance(last, Requantized) else FLOAT)
        return cls(weights, source, buffers, target, halos)

    @property
    def weights_stay(self) -> bool:
        """Whether the weights stay in L2 from one strip to the next."""
        return self.weights <= L2_BYTES * ROOM_FOR_WEIGHTS


class Division(NamedTuple):
    """A task computes one *band* of rows, a *strip* of rows at a time, for one *part* of the channels."""

    parts: int
    band_rows: int
    strip_rows: int
    threads: int
    tasks_each: int  # for each thread

    @property
    def strips(self) -> int:
        """How many there are in a band."""
        return ceil_div(self.band_rows, self.strip_rows)


def chain_cycles(layers: Sequence[Layer], channels: Sequence[int], size: Footprint, division: Division) -> float:
    """The time that one thread spends on a step: its arithmetic, and its waits for memory."""
    cycles = division.tasks_each * _arithmetic_cycles(layers, channels, division)
    if division.threads > 1:
        cycles += THREADING_CYCLES
    return cycles + _tensor_cycles(layers, size, division) + _weight_and_buffer_cycles(size, division)


def _arithmetic_cycles(layers: Sequence[Layer], channels: Sequence[int], division: Division) -> float:
    """For one task."""
    strip_cycles = 0.0
    for layer, band_rows, count in zip(layers, rows_needed(layers, division.band_rows), channels, strict=True):
        rows = ceil_div(min(band_rows, layer.shape[0]), division.strips)
        strip_cycles += layer_cycles(layer, rows, count) + CALL_CYCLES
    return division.strips * strip_cycles


def _tensor_cycles(layers: Sequence[Layer], size: Footprint, division: Division) -> float:
    """For reading the chain's input and writing its result."""
    source = division.band_rows * size.source
    target = division.band_rows * size.target
    first = next(layer for layer in layers if not layer.only_loads_input)
    # Parts of the filters all read the same input. If that is the whole image and is small, it is fetched once.
    is_shared = division.parts > 1 and not first.is_channelwise and division.band_rows >= layers[-1].shape[0]
    reads = 1 if is_shared and source <= L2_BYTES / 2 else division.tasks_each
    traffic = source * reads + target * division.tasks_each
    still_in_l2 = traffic < L2_BYTES * ROOM_FOR_TENSORS  # from the step before
    return traffic / (FROM_L2 if still_in_l2 else FROM_BEYOND_L2)


def _weight_and_buffer_cycles(size: Footprint, division: Division) -> float:
    halos = 2 * (division.strips - 1) * size.halos  # each is read and written, as it moves to the top of its buffer
    strip = size.weights + size.halos + division.strip_rows * (size.source + size.buffers + size.target)
    if size.weights_stay and strip < L2_BYTES * ROOM_FOR_A_STRIP:
        fetches = division.tasks_each if division.parts > 1 else 1
        return division.tasks_each * halos / FROM_L2 + size.weights * fetches / PREFETCHED
    buffers = (division.band_rows * size.buffers + halos) / FROM_BEYOND_L2
    return division.tasks_each * (buffers + division.strips * size.weights / PREFETCHED)


def rows_needed(layers: Sequence[Layer], last_rows: int) -> list[int]:
    """The rows of each layer's result that it takes to compute so many of the last one's."""
    rows = [last_rows]
    for layer in reversed(layers[1:]):
        rows.insert(0, layer.reach(0, round_up(rows[0], layer.row_tile)))
    return rows
