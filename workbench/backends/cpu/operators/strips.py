"""From a tiling of a chain of layers to the launch of the `strips` kernel."""

from typing import Any

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.encodings import Strides
from workbench.backends.cpu.executor.launch import Launch, together
from workbench.backends.cpu.isa import FLOAT
from workbench.backends.cpu.kernels.strips import Stage, strips
from workbench.backends.cpu.operators.elementwise import bind_program
from workbench.backends.cpu.operators.stages import bind_stage
from workbench.backends.cpu.packing import packed_weights
from workbench.backends.cpu.tiling.columns import ColumnTiling
from workbench.backends.cpu.tiling.cost import rows_needed
from workbench.backends.cpu.tiling.layers import Layer
from workbench.backends.cpu.tiling.strips import Tiling
from workbench.backends.memory import Memory, View
from workbench.tensors.layout import CACHE_LINE


def launch_chain(tiling: Tiling | ColumnTiling, memory: Memory, source: View, target: View) -> Launch:
    """The views are [images, height, width, channels]. The layers' weights are packed now, if they were not."""
    if isinstance(tiling, Tiling):
        return _launch_strips(tiling, memory, source, target)
    launches = []
    for first in range(0, target.shape[2], tiling.width):
        tile, source_columns = tiling.tile(first)
        target_columns = slice(first, first + tiling.width)
        launches.append(
            _launch_strips(tile, memory, source.sliced({2: source_columns}), target.sliced({2: target_columns}))
        )
    return together(launches)


def _launch_strips(tiling: Tiling, memory: Memory, source: View, target: View) -> Launch:
    """A thread's scratch memory holds the buffers between the layers, and then a workspace that the layers share."""
    layers = tiling.layers
    division = tiling.division
    stages = []
    buffer_bytes = 0
    workspace_bytes = 0
    reads = Strides.of(source)
    for index, (layer, rows) in enumerate(zip(layers, rows_needed(layers, division.strip_rows), strict=True)):
        part_channels = tiling.part_channels[index]
        writes = Strides.of(target)
        buffer = {}
        if index + 1 < len(layers):
            reader = layers[index + 1]
            writes = _buffer_strides(layer, reader, part_channels)
            margin = reader.pads[1] * writes.pixel
            buffer = {"buffer": buffer_bytes, "buffer_rows": rows, "margin": margin, "fill": reader.fill}
            buffer_bytes += round_up(rows * writes.row + FLOAT, CACHE_LINE)
        weights = packed_weights(layer, memory)
        bound = bind_stage(layer, reads, writes, min(rows, layer.shape[0]), weights)
        workspace_bytes = max(workspace_bytes, bound.scratch_bytes)
        program = layer.epilogue.program
        stage = Stage(
            kernel=bound.kernel,
            epilogue=bind_program(program, part_channels or layer.shape[2]) if program else None,
            stride=layer.window.strides[0],
            pad=layer.pads[0],
            span=layer.window.spans[0],
            row_tile=layer.row_tile,
            height=layer.shape[0],
            width=layer.shape[1],
            channels=layer.shape[2],
            part_channels=part_channels,
            target_pixel=writes.pixel,
            target_row=writes.row,
            **_weight_fields(layer, weights, part_channels),
            **_residual_fields(layer),
            **buffer,
        )
        stages.append(stage)
        reads = writes

    images, height = target.shape[:2]
    bands = ceil_div(height, division.band_rows)
    kernel = strips(
        stages=stages,
        count=len(stages),
        source=source,
        source_image=source.strides[0],
        source_row=source.strides[1],
        source_part=_input_channels_of_a_part(tiling) * source.strides[3],
        target=target,
        target_image=target.strides[0],
        target_part=tiling.part_channels[-1] * target.dtype.itemsize,
        parts=division.parts,
        bands=bands,
        band_rows=division.band_rows,
        strip_rows=division.strip_rows,
        workspace=buffer_bytes,
    )
    return Launch(kernel, images * bands * division.parts, buffer_bytes + workspace_bytes)


def _input_channels_of_a_part(tiling: Tiling) -> int:
    """0 if every part reads all of them."""
    first = tiling.layers[0]
    if first.is_channelwise:
        return tiling.part_channels[0]
    return first.depth // first.groups if first.groups > 1 else 0


def _buffer_strides(writer: Layer, reader: Layer, part_channels: int) -> Strides:
    """A row of the buffer between two layers has room for the padding that the second one needs."""
    pixel = reader.pixel_bytes(part_channels or writer.shape[2])
    columns = max(reader.pads[1] + writer.shape[1], reader.reach(1, reader.columns))
    return Strides(round_up(columns * pixel, FLOAT), pixel, reader.reads.itemsize, reader.reads)


def _weight_fields(layer: Layer, weights: View | None, part_channels: int) -> dict[str, Any]:
    if weights is None:
        return {}
    panels = ceil_div(part_channels, layer.channel_tile)
    if weights.buffer.array is not None:
        return {"weights": weights, "weights_part": panels * weights.strides[0]}
    # An earlier step packs them during the run, with a set for each image.
    return {"weights": weights, "weights_image": weights.strides[0], "weights_part": panels * weights.strides[1]}


def _residual_fields(layer: Layer) -> dict[str, Any]:
    residual = layer.epilogue.residual
    if residual is None:
        return {}
    return {
        "residual": residual,
        "residual_image": residual.strides[0],
        "residual_row": layer.residual_row,
        "residual_channel": residual.dtype.itemsize,
    }
