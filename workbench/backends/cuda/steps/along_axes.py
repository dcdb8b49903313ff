"""Steps that work along axes: reductions, softmax, normalisation and resampling."""

import math
from collections.abc import Callable, Sequence

from workbench import ops
from workbench.backends.builder import ceil_div
from workbench.backends.cuda.kernels.lines import THREADS, Lines, Task, lines
from workbench.backends.cuda.launch import Launch, divisor
from workbench.backends.cuda.steps.emission import CudaStepBuilder
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order, reshaped
from workbench.graph.graph import Node, Op
from workbench.ops.axes import axes_of, known

_BUSY = 1024  # threads that keep a multiprocessor's loads in flight


def _power_of_two(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << (count - 1).bit_length()


def _along(
    e: CudaStepBuilder, node: Node, x: View, axes: Sequence[int], task: Task, factor: float = 1, epsilon: float = 0
) -> View:
    own = [axis for axis in x.order if x.shape[axis] > 1]
    chosen = [axis for axis in own if axis in axes]
    others = [axis for axis in own if axis not in axes]
    start = own.index(chosen[0]) if chosen else 0
    if own[start : start + len(chosen)] != chosen:
        start = len(others)
    order = (*(axis for axis, size in enumerate(x.shape) if size == 1), *others[:start], *chosen, *others[start:])
    length, inner = (math.prod(x.shape[axis] for axis in part) for part in (chosen, others[start:]))
    x, count = in_order(e, x, order, [node]), x.size // length
    shape = tuple(1 if task <= Task.EXTREME and axis in axes else size for axis, size in enumerate(x.shape))
    target = e.memory.allocate(shape, x.dtype, order, node.output.name)
    # Enough members to fill the GPU, and a warp's worth if they read side by side; each has at least four elements.
    wanted = max(ceil_div(_BUSY * e.multiprocessors, count), 32 if inner == 1 else 1)
    abreast = 1 if inner == 1 else min(_power_of_two(count), 32)
    members = min(_power_of_two(min(wanted, ceil_div(length, 4))), THREADS // abreast)
    teams = min(max(abreast, THREADS // 2 // members), _power_of_two(count))
    gap = divisor(1 if inner == 1 else teams)
    parameters = Lines(
        int(task), x, target, count, length, divisor(inner), teams, divisor(members), gap, factor, epsilon
    )
    name = task.name.lower() if task > Task.EXTREME else f"reduce_{task.name.lower()}"
    e.add(name, [Launch(lines, ceil_div(count, teams), teams * members, parameters)], target, [node])
    return target


def _reduce(e: CudaStepBuilder, node: Node, x: View) -> None:
    op = node.op
    rank = len(x.shape)
    axes = axes_of(known(node.inputs[1]) or [] if len(node.inputs) > 1 else range(rank), rank)
    task = Task.SUM if isinstance(op, ops.ReduceSum | ops.ReduceMean) else Task.EXTREME
    factor = (
        node.output.type.size / x.size if isinstance(op, ops.ReduceMean) else -1 if isinstance(op, ops.ReduceMin) else 1
    )
    e.memory[node.output] = reshaped(e, _along(e, node, x, axes, task, factor), node.output.sizes, [node])


def _softmax(e: CudaStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.AlongAxis)
    task = Task.LOG_SOFTMAX if isinstance(node.op, ops.LogSoftmax) else Task.SOFTMAX
    e.memory[node.output] = _along(e, node, x, [node.op.axis % len(x.shape)], task)


def _normalize(e: CudaStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Normalize)
    axes = range(node.op.axis % len(x.shape), len(x.shape))
    e.memory[node.output] = _along(e, node, x, axes, Task.NORMALIZE, 1 / math.prod(x.shape[axes[0] :]), node.op.epsilon)


def _resize(e: CudaStepBuilder, node: Node, x: View) -> None:
    """Two axes in a pass."""
    op = node.op
    sizes = node.inputs[1].data
    assert isinstance(op, ops.Resize) and sizes is not None
    taps = op.taps(x.shape, sizes)
    changed = [axis for axis in x.order if axis in taps]
    order = x.order
    for first in range(0, len(changed), 2):
        pair = changed[first : first + 2]
        shape = tuple(node.output.sizes[axis] if axis in pair else size for axis, size in enumerate(x.shape))
        last = first + 2 >= len(changed)
        target = e.place(node.output, order) if last else e.memory.allocate(shape, x.dtype, order, node.output.name)
        # Of the other axes, the fastest serves as the channels. Those that a tensor lacks have one element.
        others = [*range(len(shape), 4), *(axis for axis in order if axis not in pair)]
        roles = (*others[: 3 - len(pair)], *pair, others[-1])
        source, result = (
            view.restrided((*view.shape, 1, 1, 1)[:4], (*view.strides, 0, 0, 0)[:4]).transposed(roles)
            for view in (x, target)
        )
        launch = e.resampling(source, result, {roles.index(axis): taps[axis] for axis in pair})
        e.add("resample", [launch], target, [node])
        x = target
    e.memory[node.output] = x


EMITTERS: dict[type[Op], Callable[[CudaStepBuilder, Sequence[Node]], int]] = {
    ops.Reduce: alone(_reduce),
    ops.AlongAxis: alone(_softmax),
    ops.Normalize: alone(_normalize),
    ops.Resize: alone(_resize),
}
