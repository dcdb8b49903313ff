"""Steps that work along axes: reductions, softmax and normalisation."""

import math

from workbench import ops
from workbench.backends.axes import AxisLayout, as_stored, axes_innermost, working_axes
from workbench.backends.builder import ceil_div
from workbench.backends.cuda.kernels.axes import THREADS, AxisFunction, AxisParams, along_axis
from workbench.backends.cuda.launch import WARP, Launch
from workbench.backends.cuda.operators.builder import CudaStepBuilder
from workbench.backends.cuda.parameters import divisor
from workbench.backends.memory import View
from workbench.backends.movement import in_order, reshaped
from workbench.graph.graph import Node

_BUSY_THREADS = 1024  # an estimate of how many keep one multiprocessor's loads in flight
_LEAST_ELEMENTS = 4  # for one thread, which loads so many at once


def emit_reduce(builder: CudaStepBuilder, node: Node, x: View) -> None:
    match node.op:
        case ops.ReduceSum():
            result = _emit(builder, node, x, AxisFunction.REDUCE_SUM)
        case ops.ReduceMean():
            result = _emit(builder, node, x, AxisFunction.REDUCE_SUM, factor=node.output.type.size / x.size)
        case ops.ReduceMax():
            result = _emit(builder, node, x, AxisFunction.REDUCE_EXTREME)
        case ops.ReduceMin():
            result = _emit(builder, node, x, AxisFunction.REDUCE_EXTREME, factor=-1)
        case _:
            raise NotImplementedError(f"the cuda backend should have declined {node.op.name}")
    builder.memory[node.output] = reshaped(builder, result, node.output.sizes, [node])


def emit_softmax(builder: CudaStepBuilder, node: Node, x: View) -> None:
    function = AxisFunction.LOG_SOFTMAX if isinstance(node.op, ops.LogSoftmax) else AxisFunction.SOFTMAX
    builder.memory[node.output] = _emit(builder, node, x, function)


def emit_normalize(builder: CudaStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Normalize)
    length = math.prod(x.shape[axis] for axis in working_axes(node))
    builder.memory[node.output] = _emit(builder, node, x, AxisFunction.NORMALIZE, 1 / length, node.op.epsilon)


def _emit(
    builder: CudaStepBuilder, node: Node, x: View, function: AxisFunction, factor: float = 1, epsilon: float = 0
) -> View:
    """Add the step, and return its result. That of a reduction keeps the reduced axes, with one element each."""
    axes = working_axes(node)
    layout = as_stored(x, axes) or axes_innermost(x, axes)
    source = in_order(builder, x, layout.order, [node])
    shape = x.shape
    if isinstance(node.op, ops.Reduce):
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    target = builder.memory.allocate(shape, x.dtype, layout.order, node.output.name)
    lines = layout.outer * layout.inner
    lines_per_block, threads_per_line = _block_shape(layout, builder.multiprocessors)
    parameters = AxisParams(
        function=int(function),
        source=source,
        target=target,
        lines=lines,
        length=layout.length,
        inner=divisor(layout.inner),
        lines_per_block=lines_per_block,
        threads_per_line=divisor(threads_per_line),
        thread_gap=divisor(1 if layout.inner == 1 else lines_per_block),
        factor=factor,
        epsilon=epsilon,
    )
    launch = Launch(along_axis, ceil_div(lines, lines_per_block), lines_per_block * threads_per_line, parameters)
    builder.add(function.name.lower(), [launch], target, [node])
    return target


def _block_shape(layout: AxisLayout, multiprocessors: int) -> tuple[int, int]:
    """How many lines a block takes, and how many threads share each. A warp should read adjacent elements."""
    lines = layout.outer * layout.inner
    wanted_threads = ceil_div(_BUSY_THREADS * multiprocessors, lines)  # on each line, to fill the GPU
    if layout.inner == 1:  # the elements of one line are adjacent
        wanted_threads = max(wanted_threads, WARP)
        least_lines = 1
    else:  # those of neighbouring lines are
        least_lines = min(_next_power_of_two(lines), WARP)
    useful_threads = min(wanted_threads, ceil_div(layout.length, _LEAST_ELEMENTS))
    threads_per_line = min(_next_power_of_two(useful_threads), THREADS // least_lines)
    wanted_lines = max(least_lines, THREADS // 2 // threads_per_line)  # for at least half of the largest block
    return min(wanted_lines, _next_power_of_two(lines)), threads_per_line


def _next_power_of_two(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << (count - 1).bit_length()
