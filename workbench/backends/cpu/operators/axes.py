"""Steps that work along axes: reductions, softmax, normalisation and resampling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench import ops
from workbench.backends.axes import AxisLayout, as_stored, axes_innermost, axes_outermost, working_axes
from workbench.backends.builder import ceil_div
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Kernel
from workbench.backends.cpu.kernels import axes as kernels
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order, repeat, reshaped, taken
from workbench.graph.graph import Node, Op
from workbench.tensors.types import Array


def _choose_layout(x: View, axes: Sequence[int]) -> AxisLayout:
    """x's own, unless that parts the axes or leaves too little in a row of memory to fill a vector."""
    stored = as_stored(x, axes)
    if stored is not None:
        row = stored.inner if stored.inner > 1 else stored.length
        if row >= LANES // 2:
            return stored
    innermost = axes_innermost(x, axes)
    return innermost if innermost.length >= innermost.outer else axes_outermost(x, axes)  # the longer rows


def _along(builder: CpuStepBuilder, node: Node, x: View, kernel: Kernel, mean: bool, **numbers: Any) -> View:
    axes = working_axes(node)
    layout = _choose_layout(x, axes)
    length = layout.length
    inner = layout.inner
    x = in_order(builder, x, layout.order, [node])
    reduces = isinstance(node.op, ops.Reduce)
    shape = tuple(1 if reduces and axis in axes else size for axis, size in enumerate(x.shape))
    target = builder.memory.allocate(shape, x.dtype, layout.order, node.output.name)
    if inner == 1:
        walk = {"loads": ceil_div(length, kernels.WIDTH), "stride": kernels.WIDTH * FLOAT, "shrink": kernels.WIDTH}
    else:
        walk = {"loads": length, "stride": inner * FLOAT, "shrink": 0}
    line = kernel(**{"factor": 1 / length if mean else 1, **walk, **numbers})
    pieces = ceil_div(inner, kernels.WIDTH)
    total = layout.outer * pieces
    batch = builder.batch(total, 2 * x.nbytes // total)
    sizes = {"length": length, "inner": inner, "target_length": 1 if reduces else length, "pieces": pieces}
    bound = kernels.along_axis(source=x, target=target, line=line, batch=batch, total=total, **sizes)
    builder.add(kernel.name.rstrip("_01"), Launch(bound, ceil_div(total, batch)), target, [node])
    return target


def _reduce(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    if isinstance(op, ops.ReduceSum | ops.ReduceMean):
        result = _along(builder, node, x, kernels.reduce_sum, mean=isinstance(op, ops.ReduceMean))
    else:
        sign = 1 if isinstance(op, ops.ReduceMax) else -1
        result = _along(builder, node, x, kernels.reduce_extreme, mean=False, factor=sign)
    builder.memory[node.output] = reshaped(builder, result, node.output.sizes, [node])


def _softmax(builder: CpuStepBuilder, node: Node, x: View) -> None:
    kernel = kernels.softmax(isinstance(node.op, ops.LogSoftmax))
    builder.memory[node.output] = _along(builder, node, x, kernel, mean=False)


def _normalize(builder: CpuStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Normalize)
    builder.memory[node.output] = _along(builder, node, x, kernels.normalize, mean=True, epsilon=node.op.epsilon)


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
    # The fastest axis in memory is the dearest to resample, so it goes while the tensor is at its smallest.
    for axis in sorted(taps, key=lambda axis: abs(x.strides[axis]), reverse=node.output.type.size < x.size):
        indices, weights = taps[axis]
        x = (
            taken(builder, node, x, axis, indices[:, 0])
            if op.mode == "nearest"
            else _resampled(builder, node, x, axis, indices, weights)
        )
    builder.memory[node.output] = x


def _resampled(builder: CpuStepBuilder, node: Node, x: View, axis: int, indices: Array, weights: Array) -> View:
    x = in_order(builder, x, order := x.order, [node])
    count, taps = indices.shape
    target = builder.memory.allocate((*x.shape[:axis], count, *x.shape[axis + 1 :]), x.dtype, order, node.output.name)
    inner = math.prod(x.shape[later] for later in order[order.index(axis) + 1 :])
    total = target.size // inner
    batch = builder.batch(total, max(inner, LANES) * FLOAT * taps)
    sizes = {"taps": taps, "length": x.shape[axis], "count": count, "inner": inner, "batch": batch, "total": total}
    bound = kernels.resample(
        source=x,
        target=target,
        offsets=indices * inner * FLOAT,
        weights=np.ascontiguousarray(weights, np.float32),
        **sizes,
    )
    builder.add("resample", Launch(bound, ceil_div(total, batch)), target, [node])
    return target


EMITTERS: dict[type[Op], Callable[[CpuStepBuilder, Sequence[Node]], int]] = {
    **dict.fromkeys((ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin), alone(_reduce)),
    ops.AlongAxis: alone(_softmax),
    ops.Normalize: alone(_normalize),
    ops.Resize: alone(_resize),
}
