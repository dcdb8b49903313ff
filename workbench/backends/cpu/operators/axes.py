"""Steps that work along axes: reductions, softmax, normalisation and resampling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit.compiler import Kernel
from workbench.backends.cpu.kernels import axes as kernels
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order, repeat, reshaped, taken
from workbench.graph.graph import Node, Op
from workbench.ops.axes import axes_of, known
from workbench.tensors.layout import Order
from workbench.tensors.types import Array


def _as_lines(x: View, axes: Sequence[int]) -> tuple[Order, int, int]:
    """An order in memory that has `axes` side by side, and the `length` and `inner` of x in that order.

    It is x's own, unless that parts the axes or leaves too little in a row of memory to fill a vector.
    """
    own = [axis for axis in x.order if x.shape[axis] > 1]
    chosen = [axis for axis in own if axis in axes]
    others = [axis for axis in own if axis not in axes]
    start = own.index(chosen[0]) if chosen else 0
    length = math.prod(x.shape[axis] for axis in chosen)
    inner = math.prod(x.shape[axis] for axis in others[start:])
    if own[start : start + len(chosen)] != chosen or (inner if inner > 1 else length) < LANES // 2:
        start = len(others) if length >= x.size // length else 0
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    return (*ones, *others[:start], *chosen, *others[start:]), length, math.prod(x.shape[a] for a in others[start:])


def _along(
    builder: CpuStepBuilder, node: Node, x: View, axes: Sequence[int], kernel: Kernel, mean: bool, **numbers: Any
) -> View:
    order, length, inner = _as_lines(x, axes)
    x = in_order(builder, x, order, [node])
    reduces = isinstance(node.op, ops.Reduce)
    shape = tuple(1 if reduces and axis in axes else size for axis, size in enumerate(x.shape))
    target = builder.memory.allocate(shape, x.dtype, order, node.output.name)
    if inner == 1:
        walk = {"loads": ceil_div(length, kernels.WIDTH), "stride": kernels.WIDTH * FLOAT, "shrink": kernels.WIDTH}
    else:
        walk = {"loads": length, "stride": inner * FLOAT, "shrink": 0}
    line = kernel(**{"factor": 1 / length if mean else 1, **walk, **numbers})
    pieces = ceil_div(inner, kernels.WIDTH)
    total = x.size // (length * inner) * pieces
    batch = builder.batch(total, 2 * x.nbytes // total)
    sizes = {"length": length, "inner": inner, "target_length": 1 if reduces else length, "pieces": pieces}
    bound = kernels.along_axis(source=x, target=target, line=line, batch=batch, total=total, **sizes)
    builder.add(kernel.name.rstrip("_01"), Launch(bound, ceil_div(total, batch)), target, [node])
    return target


def _reduce(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    rank = len(x.shape)
    axes = axes_of(known(node.inputs[1]) or [] if len(node.inputs) > 1 else range(rank), rank)
    if isinstance(op, ops.ReduceSum | ops.ReduceMean):
        result = _along(builder, node, x, axes, kernels.reduce_sum, mean=isinstance(op, ops.ReduceMean))
    else:
        result = _along(
            builder, node, x, axes, kernels.reduce_extreme, False, factor=1 if isinstance(op, ops.ReduceMax) else -1
        )
    builder.memory[node.output] = reshaped(builder, result, node.output.sizes, [node])


def _softmax(builder: CpuStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.AlongAxis)
    kernel = kernels.softmax(isinstance(node.op, ops.LogSoftmax))
    builder.memory[node.output] = _along(builder, node, x, [node.op.axis % len(x.shape)], kernel, mean=False)


def _normalize(builder: CpuStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Normalize)
    axes = range(node.op.axis % len(x.shape), len(x.shape))
    builder.memory[node.output] = _along(builder, node, x, axes, kernels.normalize, mean=True, epsilon=node.op.epsilon)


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
