"""How a chain of layers is divided into tasks and strips, and the launch of `strips` that does it so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.convolutions import POINTWISE
from workbench.backends.cpu.isa import FLOAT, L2_BYTES
from workbench.backends.cpu.kernels.strips import Stage, strips
from workbench.backends.cpu.segment import Launch
from workbench.backends.cpu.steps.conversions import Converted, decoder
from workbench.backends.cpu.steps.encodings import Strides
from workbench.backends.cpu.steps.halves import PAIRS, Round
from workbench.backends.cpu.steps.layers import Fetch, Layer
from workbench.backends.memory import Memory, View
from workbench.tensors.layout import CACHE_LINE

NEAR_BYTES_A_CYCLE = 32  # from a core's own L2
FAR_BYTES_A_CYCLE = 8  # from beyond it
PREFETCHED_BYTES_A_CYCLE = 16  # from beyond it, partly hidden behind arithmetic
TASK_CYCLES = 20_000_000  # a longer task would keep Ctrl-C waiting
SHARING_CYCLES = 3000  # what it costs to spread a step over threads


@dataclass(frozen=True)
class Schedule:
    layers: Sequence[Layer]
    images: int
    parts: int
    part_channels: Sequence[int]  # for each layer; 0 if every part needs all its channels
    band_rows: int
    strip_rows: int
    cycles: float
    crowding: float  # the memory that a short strip works on, as a share of the room for it in L2

    def launch(self, memory: Memory, source: View, target: View) -> Launch:
        """The views are [images, height, width, channels]."""
        layers, widths, rows = self.layers, self.part_channels, _rows(self.layers, self.strip_rows)
        words, used, workspace, reads = [], 0, 0, Strides.of(source)
        for index, layer in enumerate(layers):
            fields, writes = _stage_fields(memory, layer, widths[index]), Strides.of(target)
            if index + 1 < len(layers):
                reader = layers[index + 1]
                writes = _buffer_strides(layer, reader, widths[index])
                fields |= {"buffer": used, "buffer_rows": rows[index], "fill": reader.fill}
                fields["margin"] = reader.pads[1] * writes.pixel
                used += round_up(rows[index] * writes.row + FLOAT, CACHE_LINE)
            most = min(rows[index], layer.shape[0])
            routine, workspace = layer.routine(reads, writes, most), max(workspace, layer.workspace(most))
            words += [
                0,
                *Stage.words({**fields, "routine": routine, "target_row": writes.row, "target_pixel": writes.pixel}),
            ]
            reads = writes
        first, bands = layers[0], ceil_div(target.shape[1], self.band_rows)
        source_part = widths[0] if first.channelwise else first.depth // first.groups if first.groups > 1 else 0
        routine = strips(
            stages=words,
            count=len(layers),
            source=source,
            source_image=source.strides[0],
            source_row=source.strides[1],
            source_part=source_part * source.strides[3],
            target=target,
            target_image=target.strides[0],
            target_part=widths[-1] * target.dtype.itemsize,
            parts=self.parts,
            bands=bands,
            band_rows=self.band_rows,
            strip_rows=self.strip_rows,
            workspace=used,
        )
        return Launch(routine, self.images * bands * self.parts, used + workspace)


def schedule(layers: Sequence[Layer], source_shape: Sequence[int], source: Strides, threads: int) -> Schedule:
    """The quickest division of the work, with whatever stages it takes to bring the source in."""
    images, height, width, depth = source_shape
    first, size = layers[0], source.encoding.itemsize
    adjacent, fetch = (
        source.channel == size or depth == 1,
        Fetch(depth, (height, width, depth), POINTWISE, reads=source.encoding),
    )
    overhangs = first.reach(0, first.shape[0]) > height or first.reach(1, first.columns) > width
    ragged = any(count % FLOAT for count in (depth // first.groups * size, source.pixel, source.row))
    if not first.reads.stores_like(source.encoding):
        recode = Round(depth, fetch.shape, POINTWISE) if first.reads == PAIRS else decoder(fetch.shape, source.encoding)
        layers = [*[fetch] * (not adjacent), recode, *layers]
    elif first.whole_vectors or overhangs or ragged or any(first.pads) or not adjacent:
        layers = [fetch, *layers]
    options = (_divide(layers, images, widths, n) for widths in _splits(layers, threads) for n in {1, threads})
    return min(options, key=lambda option: option.cycles)


def _splits(layers: Sequence[Layer], threads: int) -> list[list[int]]:
    """The ways to share out the channels, each as `Schedule.part_channels`.

    Parts are possible if no layer after the first one that mixes channels does so too.
    """
    mixers = [index for index, layer in enumerate(layers) if not layer.channelwise]
    start = mixers[0] if mixers else 0
    leader, later = layers[start if mixers else -1], len(layers) - start
    if leader.groups > 1:
        return [[leader.depth // leader.groups] * start + [leader.shape[2] // leader.groups] * later]
    splits = [[0] * len(layers)]
    if len(mixers) <= 1 and not any(layer.name for layer in layers[:start]):
        granules = ceil_div(leader.shape[2], leader.granule)
        counts = {ceil_div(granules, threads), ceil_div(granules, 4 * threads)} - {granules}
        splits += [[0] * start + [count * leader.granule] * later for count in counts]
    return splits


class _Footprint(NamedTuple):
    """The bytes that one part of a chain works on. Each but `weights` and `halos` is for one row of the result."""

    weights: float
    source: float
    buffers: float
    target: float
    halos: float  # the rows that the buffers hold besides, and move to their tops for each strip

    @classmethod
    def of(cls, layers: Sequence[Layer], channels: Sequence[int]) -> "_Footprint":
        first, last = layers[0], layers[-1]
        weights = sum(layer.weight_bytes * n / layer.shape[2] for layer, n in zip(layers, channels, strict=True))
        rows, buffers, halos = 1, 0, 0
        for writer, reader, n in reversed(list(zip(layers, layers[1:], channels, strict=False))):
            row_bytes, stride = writer.shape[1] * reader.pixel_bytes(n), reader.window.strides[0]
            rows *= stride
            buffers += rows * row_bytes
            halos += max(reader.window.spans[0] - stride, 0) * row_bytes
        down, across = map(min, first.window.strides, first.window.spans)
        source = (
            rows * down * across * first.shape[1] * (channels[0] if first.channelwise else first.depth / first.groups)
        )
        target = last.shape[1] * channels[-1] * (1 if isinstance(last, Converted) else FLOAT)
        return cls(weights, source * first.reads.itemsize, buffers, target, halos)


def _divide(layers: Sequence[Layer], images: int, widths: Sequence[int], threads: int) -> Schedule:
    last, height = layers[-1], layers[-1].shape[0]
    channels = [width or layer.shape[2] for width, layer in zip(widths, layers, strict=True)]
    parts, size = ceil_div(last.shape[2], channels[-1]), _Footprint.of(layers, channels)
    resident = size.weights <= L2_BYTES / 2
    if resident:
        strip = int((L2_BYTES * 0.6 - size.weights - size.halos / 2) / (2 * (size.source + size.target) + size.buffers))
    else:  # each strip fetches all the weights anew, so strips are as long as their inputs allow
        strip = int(L2_BYTES / 2 / (size.buffers or size.source * last.source_share))
    strip = round_up(max(strip, ceil_div(24 * last.quantum**2, last.shape[1])), last.quantum)

    whole = sum(layer.cycles(layer.shape[0], n) for layer, n in zip(layers, channels, strict=True))
    working = [layer for layer in layers if layer.name]  # those that only bring the source in have no names
    recomputes = any(layer.window.spans[0] > layer.window.strides[0] for layer in working[1:])
    bands = max(1 if recomputes else ceil_div(height, strip), int(whole / TASK_CYCLES))
    if images * parts < 4 * threads:
        bands = next(n for n in range(bands, bands + threads) if n * images * parts % threads == 0)
    band = round_up(ceil_div(height, bands), last.quantum)
    strip = round_up(ceil_div(band, ceil_div(band, strip)), last.quantum)

    calls, rounds = ceil_div(band, strip), ceil_div(images * parts * ceil_div(height, band), threads)
    totals = (min(rows, layer.shape[0]) for rows, layer in zip(_rows(layers, band), layers, strict=True))
    compute = calls * sum(
        x.cycles(ceil_div(rows, calls), n) + 200 for x, rows, n in zip(layers, totals, channels, strict=True)
    )
    cycles = rounds * compute + SHARING_CYCLES * (threads > 1)
    source, target, moved = band * size.source, band * size.target, (calls - 1) * size.halos
    rereads = rounds if parts == 1 or working[0].channelwise or band < height or source > L2_BYTES / 2 else 1
    small = source * rereads + target * rounds < L2_BYTES * 0.6  # and so still in L2 from the step before
    cycles += (source * rereads + target * rounds) / (NEAR_BYTES_A_CYCLE if small else FAR_BYTES_A_CYCLE)
    if resident and size.weights + size.halos + strip * (size.source + size.buffers + size.target) < L2_BYTES * 0.8:
        cycles += (
            rounds * 2 * moved / NEAR_BYTES_A_CYCLE
            + size.weights * (rounds if parts > 1 else 1) / PREFETCHED_BYTES_A_CYCLE
        )
    else:
        cycles += rounds * (
            (band * size.buffers + 2 * moved) / FAR_BYTES_A_CYCLE + calls * size.weights / PREFETCHED_BYTES_A_CYCLE
        )
    short = size.halos + round_up(4, last.quantum) * (2 * (size.source + size.target) + size.buffers)
    crowding = short / (L2_BYTES * 0.7 - size.weights) if resident else 0
    return Schedule(layers, images, parts, widths, band, strip, cycles, crowding)


def _rows(layers: Sequence[Layer], strip: int) -> list[int]:
    """The rows of each layer's result that a strip of the last one's needs."""
    rows = [strip]
    for layer in layers[:0:-1]:
        rows.append(layer.reach(0, round_up(rows[-1], layer.quantum)))
    return rows[::-1]


def _buffer_strides(writer: Layer, reader: Layer, part_channels: int) -> Strides:
    pixel, columns = reader.pixel_bytes(part_channels or writer.shape[2]), reader.reach(1, reader.columns)
    row = round_up(max(reader.pads[1] + writer.shape[1], columns) * pixel, FLOAT)
    return Strides(row, pixel, reader.reads.itemsize, reader.reads)


def _stage_fields(memory: Memory, layer: Layer, part_channels: int) -> dict[str, object]:
    height, width, channels = layer.shape
    fields: dict[str, object] = {"height": height, "width": width, "channels": channels, "part_channels": part_channels}
    fields |= {"stride": layer.window.strides[0], "pad": layer.pads[0], "span": layer.window.spans[0]}
    fields |= {"quantum": layer.quantum, "tail": layer.tail.program}
    if (weights := layer.packed(memory)) is not None:
        at_run_time = weights.buffer.array is None
        fields["weights_image"] = weights.strides[0] if at_run_time else 0
        fields["weights_part"] = ceil_div(part_channels, layer.granule) * weights.strides[at_run_time]
        fields["weights"] = weights
    if (residual := layer.tail.residual) is not None:
        fields |= {
            "residual": residual,
            "residual_image": residual.strides[0],
            "residual_channel": residual.dtype.itemsize,
            "residual_row": layer.residual_row,
        }
    return fields
