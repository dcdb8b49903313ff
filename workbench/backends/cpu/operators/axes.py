"""Steps that work along axes: reductions, softmax, normalisation and resampling."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench import ops
from workbench.backends.axes import AxisLayout, as_stored, axes_innermost, axes_outermost, working_axes
from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Kernel
from workbench.backends.cpu.kernels import axes as kernels
from workbench.backends.cpu.kernels import rows
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order, repeat, reshaped, taken
from workbench.graph.graph import Node, Op
from workbench.ops.fused import ReduceSquares
from workbench.passes.patterns import with_constant
from workbench.tensors.layout import channels_last
from workbench.tensors.types import Array

_TILES_AHEAD = 32  # how far a kernel prefetches


def _choose_layout(x: View, axes: Sequence[int]) -> AxisLayout:
    """x's own, unless that parts the axes or leaves too little in a row of memory to fill a vector."""
    stored = as_stored(x, axes)
    if stored is not None:
        row = stored.inner if stored.inner > 1 else stored.length
        if row >= LANES // 2:
            return stored
    innermost = axes_innermost(x, axes)
    return innermost if innermost.length >= innermost.outer else axes_outermost(x, axes)  # the longer rows


class _Work(NamedTuple):
    """What is done along an axis: by one kernel or, for many short rows, by another. `numbers` are their parameters."""

    name: str
    any_axis: Kernel
    short_rows: Kernel
    numbers: dict[str, Any]


def _has_short_rows(layout: AxisLayout) -> bool:
    return layout.inner == 1 and layout.length <= rows.LONGEST and layout.outer > 1


def _along(builder: CpuStepBuilder, nodes: Sequence[Node], x: View, layout: AxisLayout, work: _Work) -> View:
    node = nodes[0]
    x = in_order(builder, x, layout.order, [node])
    reduced = working_axes(node) if isinstance(node.op, ops.Reduce) else ()
    shape = tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    target = builder.memory.allocate(shape, x.dtype, layout.order, nodes[-1].output.name)
    launch = _launch_rows if _has_short_rows(layout) else _launch_lines
    builder.add(work.name, launch(builder, x, target, layout, work), target, nodes)
    return target


def _launch_rows(builder: CpuStepBuilder, x: View, target: View, layout: AxisLayout, work: _Work) -> Launch:
    total = layout.outer
    batch = round_up(builder.batch(total, 2 * max(layout.length, 2 * LANES) * FLOAT), rows.ROWS)
    bound = rows.along_rows(
        rows=work.short_rows(length=layout.length, **work.numbers),
        source=x,
        target=target,
        source_row=x.nbytes // total,
        target_row=target.nbytes // total,
        batch=batch,
        total=total,
    )
    return Launch(bound, ceil_div(total, batch))


def _launch_lines(builder: CpuStepBuilder, x: View, target: View, layout: AxisLayout, work: _Work) -> Launch:
    length = layout.length
    inner = layout.inner
    if inner == 1:
        walk = {"loads": ceil_div(length, kernels.WIDTH), "stride": kernels.WIDTH * FLOAT, "shrink": kernels.WIDTH}
    else:
        walk = {"loads": length, "stride": inner * FLOAT, "shrink": 0}
    pieces = ceil_div(inner, kernels.WIDTH)
    # A short line is followed by its neighbour in the next piece.
    ahead = 2 * kernels.WIDTH * FLOAT if length <= _TILES_AHEAD and pieces > 1 else _TILES_AHEAD * walk["stride"]
    total = layout.outer * pieces
    batch = builder.batch(total, 2 * x.nbytes // total)
    bound = kernels.along_axis(
        source=x,
        target=target,
        line=work.any_axis(ahead=ahead, **walk, **work.numbers),
        length=length,
        inner=inner,
        target_length=target.size // (layout.outer * inner),
        pieces=pieces,
        batch=batch,
        total=total,
    )
    return Launch(bound, ceil_div(total, batch))


def _reduce(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    layout = _choose_layout(x, working_axes(node))
    if isinstance(op, ops.ReduceMax | ops.ReduceMin):
        sign = 1 if isinstance(op, ops.ReduceMax) else -1
        work = _Work("reduce_extreme", kernels.reduce_extreme, rows.reduce_extreme_rows, {"factor": sign})
    else:
        squares = isinstance(op, ReduceSquares)
        is_mean = op.mean if isinstance(op, ReduceSquares) else isinstance(op, ops.ReduceMean)
        factor = 1 / layout.length if is_mean else 1
        work = _Work("reduce_sum", kernels.reduce_sum(squares), rows.reduce_sum_rows(squares), {"factor": factor})
    result = _along(builder, [node], x, layout, work)
    builder.memory[node.output] = reshaped(builder, result, node.output.sizes, [node])


def _softmax(builder: CpuStepBuilder, node: Node, x: View) -> None:
    logarithm = isinstance(node.op, ops.LogSoftmax)
    work = _Work("softmax", kernels.softmax(logarithm), rows.softmax_rows(logarithm), {})
    builder.memory[node.output] = _along(builder, [node], x, _choose_layout(x, working_axes(node)), work)


def _normalize(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """A layer norm's scale and shift are its epilogue, if its rows are short."""
    node = nodes[0]
    assert isinstance(node.op, ops.Normalize)
    x = builder.memory[node.inputs[0]]
    axes = working_axes(node)
    layout = _choose_layout(x, axes)
    numbers: dict[str, Any] = {"factor": 1 / layout.length, "epsilon": node.op.epsilon}
    used = 1
    for field, kind in (("scale", ops.Mul), ("shift", ops.Add)):
        if used < len(nodes) and isinstance(nodes[used].op, kind) and _has_short_rows(layout) and len(axes) == 1:
            pair = with_constant(nodes[used])
            if pair is not None and pair[1].type.size == layout.length and pair[1].sizes[-1:] == (layout.length,):
                numbers[field] = builder.memory[pair[1]]
                used += 1
    work = _Work("normalize", kernels.normalize, rows.normalize_rows, numbers)
    builder.memory[nodes[used - 1].output] = _along(builder, nodes[:used], x, layout, work)
    return used


def _resize(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    target = node.inputs[1].data
    assert isinstance(op, ops.Resize) and target is not None
    taps = op.taps(x.shape, target)
    counts = [new // old for new, old in zip(node.output.sizes, x.shape, strict=True)]
    repeats = (np.array_equal(at[:, 0], np.arange(x.shape[a]).repeat(counts[a])) for a, (at, _) in taps.items())
    if op.mode == "nearest" and all(repeats):
        repeat(builder, node, x, counts, each=True)
        return
    x = _with_channels_fastest(builder, node, x, taps.keys())
    # The fastest axis in memory is the dearest to resample, so it goes while the tensor is at its smallest.
    for axis in sorted(taps, key=lambda axis: abs(x.strides[axis]), reverse=node.output.type.size < x.size):
        indices, weights = taps[axis]
        x = (
            taken(builder, node, x, axis, indices[:, 0])
            if op.mode == "nearest"
            else _resampled(builder, node, x, axis, indices, weights)
        )
    builder.memory[node.output] = x


def _with_channels_fastest(builder: CpuStepBuilder, node: Node, x: View, resized: Collection[int]) -> View:
    """Vectors run along an axis that is not resized. But an output would have to be turned back at its full size."""
    if len(x.shape) < 3 or x.order[-1] not in resized or 1 in resized or x.shape[1] < LANES // 2:
        return x
    is_enlarged_output = node.output in builder.memory.graph.output_set and node.output.type.size > 8 * x.size
    return x if is_enlarged_output else in_order(builder, x, channels_last(len(x.shape)), [node])


def _resampled(builder: CpuStepBuilder, node: Node, x: View, axis: int, indices: Array, weights: Array) -> View:
    x = in_order(builder, x, order := x.order, [node])
    count, taps = indices.shape
    target = builder.memory.allocate((*x.shape[:axis], count, *x.shape[axis + 1 :]), x.dtype, order, node.output.name)
    inner = math.prod(x.shape[later] for later in order[order.index(axis) + 1 :])
    total = target.size // inner
    batch = builder.batch(total, max(inner, LANES) * FLOAT * taps)
    sizes = {"taps": taps, "length": x.shape[axis], "count": count, "inner": inner, "batch": batch, "total": total}
    kernel = kernels.resample if inner > 2 else kernels.resample_narrow
    bound = kernel(
        source=x,
        target=target,
        offsets=indices * inner * FLOAT,
        weights=np.ascontiguousarray(weights, np.float32),
        **sizes,
    )
    builder.add("resample", Launch(bound, ceil_div(total, batch)), target, [node])
    return target


EMITTERS: dict[type[Op], Callable[[CpuStepBuilder, Sequence[Node]], int]] = {
    **dict.fromkeys((ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin, ReduceSquares), alone(_reduce)),
    ops.AlongAxis: alone(_softmax),
    ops.Normalize: _normalize,
    ops.Resize: alone(_resize),
}
