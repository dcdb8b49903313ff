"""Steps for RoiAlign and GridSample. Their results are channels-last."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.kernels.sampling import Padding, Pooling, grid_sample, roi_align
from workbench.backends.cpu.operators.builder import OUT_OF_RANGE, CpuStepBuilder
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order
from workbench.graph.graph import Node, Op
from workbench.ops.sampling import CUBIC, FAR, MOST_SAMPLES
from workbench.tensors.layout import channels_last
from workbench.tensors.types import FLOAT32, INT64

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_MOST_AXES = 3


def decline(node: Node) -> str | None:
    if not isinstance(node.op, ops.RoiAlign | ops.GridSample):
        return None
    x, places, *indices = node.inputs
    if odd := {x.dtype.name, places.dtype.name} - {FLOAT32.name}:
        return f"{node.op.name} has kernels for float32, not {min(odd)}"
    if any(each.dtype != INT64 for each in indices):
        return "the indices must be int64"
    return f"the map has more than {_MOST_AXES} axes" if x.rank > 2 + _MOST_AXES else None


def _with_adjacent_channels(builder: CpuStepBuilder, node: Node, x: View) -> View:
    """Pixels may lie at any distance, as they do in one head of an attention's values."""
    if x.shape[1] == 1 or x.strides[1] == FLOAT:
        return x
    return in_order(builder, x, channels_last(len(x.shape)), [node])


def _roi_align(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    assert isinstance(op, ops.RoiAlign)
    x = _with_adjacent_channels(builder, node, x)
    boxes, images = (in_order(builder, builder.memory[each], None, [node]) for each in node.inputs[1:])
    target = builder.memory.place(node.output, channels_last(4))
    total = images.size * op.size[0]
    batch = builder.batch(total, 4 * max(op.samples, 2) ** 2 * op.size[1] * max(x.shape[1], LANES) * FLOAT)
    fault = np.zeros(3, INT64)
    bound = roi_align(Pooling[op.mode.upper()])(
        source=x,
        boxes=boxes,
        images=images,
        target=target,
        **dict(zip(("image_count", "channels", "height", "width"), x.shape, strict=True)),
        image_stride=x.strides[0],
        row_stride=x.strides[2],
        pixel_stride=x.strides[3],
        rows=op.size[0],
        columns=op.size[1],
        samples=op.samples,
        most_samples=MOST_SAMPLES,
        scale=op.scale,
        aligned=op.aligned,
        batch=batch,
        total=total,
        fault=fault,
    )
    builder.add("roi_align", Launch(bound, ceil_div(total, batch), fault=fault, complaint=OUT_OF_RANGE), target, [node])


def _grid_sample(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    assert isinstance(op, ops.GridSample)
    x = _with_adjacent_channels(builder, node, x)
    grid = in_order(builder, builder.memory[node.inputs[1]], None, [node])
    target = builder.memory.place(node.output, channels_last(len(x.shape)))
    images, channels, *sizes = x.shape
    points = math.prod(grid.shape[1:-1])
    total = images * points
    batch = builder.batch(total, _TAPS[op.mode] ** len(sizes) * max(channels, LANES) * FLOAT)
    bound = grid_sample(len(sizes), _TAPS[op.mode], 1 if channels <= LANES else 2)(
        source=x,
        grid=grid,
        target=target,
        axes=list(zip(sizes, x.strides[2:], strict=True))[::-1],
        image_stride=x.strides[0],
        channels=channels,
        points=points,
        padding=Padding[op.padding.upper()],
        align_corners=op.align_corners,
        far=FAR,
        cubic=CUBIC,
        batch=batch,
        total=total,
    )
    builder.add("grid_sample", Launch(bound, ceil_div(total, batch)), target, [node])


EMITTERS: dict[type[Op], Callable[[CpuStepBuilder, Sequence[Node]], int]] = {
    ops.RoiAlign: alone(_roi_align),
    ops.GridSample: alone(_grid_sample),
}
