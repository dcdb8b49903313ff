"""How a chain of layers is divided into tasks and strips.

A task is one *band* of rows of one image, for one *part* of the channels. It goes down its band a *strip* of rows at a
time, taking each strip through all the layers while it is in L2. `choose_tiling` tries a few divisions, and keeps the
one that the cost model finds quickest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.convolutions import POINTWISE
from workbench.backends.cpu.encodings import BFLOAT16_PAIRS, Strides
from workbench.backends.cpu.isa import FLOAT, L2_BYTES
from workbench.backends.cpu.requantization import Requantization
from workbench.backends.cpu.tiling.cost import ROOM_FOR_TENSORS, Division, Footprint, chain_cycles, layer_cycles
from workbench.backends.cpu.tiling.layers import InputCopy, Layer, Requantized, RoundToBfloat16

LONGEST_TASK_CYCLES = 20_000_000  # a longer task would keep Ctrl-C waiting
FEWEST_PIXELS = 24  # in a strip, or patches for Winograd: a few register tiles, to spread the cost of a call
TASKS_A_THREAD = 4  # with so many, it hardly matters whether they divide evenly
SHORT_STRIP_ROWS = 4
ROOM_FOR_A_SHORT_STRIP = 0.7  # of L2, with its weights


@dataclass(frozen=True)
class Tiling:
    """`layers` are the chain's, after any that only load its input."""

    layers: Sequence[Layer]
    part_channels: Sequence[int]  # for each layer; 0 if every part needs all its channels
    division: Division
    cycles: float
    crowding: float  # what a short strip works on, as a share of its room in L2; above 1, column tiles may pay


def choose_tiling(layers: Sequence[Layer], source_shape: Sequence[int], source: Strides, threads: int) -> Tiling:
    """For a chain whose input has this shape, as [images, height, width, channels], and these strides."""
    layers = [*_input_layers(layers[0], source_shape, source), *layers]
    images = source_shape[0]
    candidates = [
        _divide(layers, images, part_channels, used)
        for part_channels in _channel_splits(layers, threads)
        for used in {1, threads}
    ]
    return min(candidates, key=lambda tiling: tiling.cycles)


def _input_layers(first: Layer, source_shape: Sequence[int], source: Strides) -> list[Layer]:
    """What must come before the first layer, so that it finds its input as it wants it."""
    _, height, width, depth = source_shape
    shape = (height, width, depth)
    itemsize = source.encoding.itemsize
    copy = InputCopy(depth, shape, POINTWISE, reads=source.encoding)
    is_channels_last = source.channel == itemsize or depth == 1

    if not first.reads.stores_like(source.encoding):
        recode: Layer
        if first.reads == BFLOAT16_PAIRS:
            recode = RoundToBfloat16(depth, shape, POINTWISE)
        else:
            recode = Requantized(depth, shape, POINTWISE, None, Requantization(), reads=source.encoding)
        return [recode] if is_channels_last else [copy, recode]

    reads_past_the_edge = first.reach(0, first.shape[0]) > height or first.reach(1, first.columns) > width
    needs_padding = first.reads_whole_vectors or any(first.pads) or reads_past_the_edge
    # The microkernel reads four bytes at a time, which matters for 8-bit numbers.
    is_ragged = any(nbytes % FLOAT for nbytes in (depth // first.groups * itemsize, source.pixel, source.row))
    return [copy] if needs_padding or is_ragged or not is_channels_last else []


def _channel_splits(layers: Sequence[Layer], threads: int) -> list[list[int]]:
    """The ways to share the channels out among parts, each as `Tiling.part_channels`."""
    mixing = [index for index, layer in enumerate(layers) if not layer.is_channelwise]
    # The channels are split from the first layer that mixes them, or from the start if none does.
    before = mixing[0] if mixing else 0
    after = len(layers) - before
    leader = layers[before] if mixing else layers[-1]
    if leader.groups > 1:  # each group is a part
        return [[leader.depth // leader.groups] * before + [leader.shape[2] // leader.groups] * after]

    splits = [[0] * len(layers)]
    # A second mixing layer would need all the channels of the first. And what comes before the split is repeated by
    # every part, which is bearable only for a copy.
    if len(mixing) <= 1 and all(layer.only_loads_input for layer in layers[:before]):
        tiles = ceil_div(leader.shape[2], leader.channel_tile)
        for tiles_a_part in {ceil_div(tiles, threads), ceil_div(tiles, TASKS_A_THREAD * threads)} - {tiles}:
            splits.append([0] * before + [tiles_a_part * leader.channel_tile] * after)
    return splits


def _divide(layers: Sequence[Layer], images: int, part_channels: Sequence[int], threads: int) -> Tiling:
    """Given the split of the channels, choose the bands and strips."""
    last = layers[-1]
    height = last.shape[0]
    channels = [count or layer.shape[2] for count, layer in zip(part_channels, layers, strict=True)]
    parts = ceil_div(last.shape[2], channels[-1])
    size = Footprint.of(layers, channels)

    longest_strip = _longest_strip(last, size)
    bands = _band_count(layers, channels, longest_strip)
    if images * parts < TASKS_A_THREAD * threads:
        while bands * images * parts % threads:
            bands += 1
    band_rows = round_up(ceil_div(height, bands), last.row_tile)
    strips = ceil_div(band_rows, longest_strip)
    strip_rows = round_up(ceil_div(band_rows, strips), last.row_tile)  # so that the strips are equally long

    tasks = images * parts * ceil_div(height, band_rows)
    division = Division(parts, band_rows, strip_rows, threads, ceil_div(tasks, threads))
    return Tiling(
        layers, part_channels, division, chain_cycles(layers, channels, size, division), _crowding(last, size)
    )


def _row_bytes(size: Footprint) -> float:
    """What each row of a strip takes of L2. The next strip's input and result are being prefetched, so count twice."""
    return 2 * (size.source + size.target) + size.buffers


def _longest_strip(last: Layer, size: Footprint) -> int:
    """The most rows that fit in L2."""
    if size.weights_stay:
        rows = int((L2_BYTES * ROOM_FOR_TENSORS - size.weights - size.halos / 2) / _row_bytes(size))
    else:  # each strip fetches all the weights anew, so strips are as long as their inputs allow
        rows = int(L2_BYTES / 2 / (size.buffers or size.source * last.source_share))
    fewest = ceil_div(FEWEST_PIXELS * last.row_tile**2, last.shape[1])
    return round_up(max(rows, fewest), last.row_tile)


def _band_count(layers: Sequence[Layer], channels: Sequence[int], strip_rows: int) -> int:
    """One band for each strip, unless two bands would both have to compute the rows at their border."""
    working = [layer for layer in layers if not layer.only_loads_input]
    windows_overlap = any(layer.window.spans[0] > layer.window.strides[0] for layer in working[1:])
    bands = 1 if windows_overlap else ceil_div(layers[-1].shape[0], strip_rows)
    cycles = sum(layer_cycles(layer, layer.shape[0], count) for layer, count in zip(layers, channels, strict=True))
    return max(bands, int(cycles / LONGEST_TASK_CYCLES))


def _crowding(last: Layer, size: Footprint) -> float:
    if not size.weights_stay:
        return 0
    needed = size.halos + round_up(SHORT_STRIP_ROWS, last.row_tile) * _row_bytes(size)
    return needed / (L2_BYTES * ROOM_FOR_A_SHORT_STRIP - size.weights)
