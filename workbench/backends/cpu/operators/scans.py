"""Steps that walk along an axis of any type: TopK, CumSum, and the reductions that `axes.py` has no kernel for."""

from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.backends.axes import AxisLayout, as_stored, axes_innermost, working_axes
from workbench.backends.builder import ceil_div
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.kernels.ranking import top_k
from workbench.backends.cpu.kernels.scans import COMBINATIONS, PIECE, scan
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.cpu.operators.typed import KINDS
from workbench.backends.memory import View
from workbench.backends.movement import in_order, reshaped
from workbench.graph.graph import Node, Op
from workbench.ops.axes import axis_of
from workbench.tensors.types import BOOL, FLOAT32

_REDUCTIONS: dict[type[Op], str] = {
    ops.ReduceSum: "add",
    ops.ReduceProd: "mul",
    ops.ReduceMax: "max",
    ops.ReduceMin: "min",
}


def takes(node: Node) -> bool:
    op = node.op
    if not isinstance(op, ops.TopK | ops.CumSum | ops.Reduce) or (dtype := node.inputs[0].dtype) not in KINDS:
        return False
    if isinstance(op, ops.TopK):
        return True
    if isinstance(op, ops.CumSum):
        return dtype != BOOL and node.inputs[1].constant is not None
    if dtype == FLOAT32:
        return isinstance(op, ops.ReduceProd)
    return type(op) in _REDUCTIONS and not (dtype == BOOL and isinstance(op, ops.ReduceSum))


def emit_scan(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    node = nodes[0]
    emit = _top_k if isinstance(node.op, ops.TopK) else _cumulate if isinstance(node.op, ops.CumSum) else _reduce
    emit(builder, node, builder.memory[node.inputs[0]])
    return 1


def _top_k(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    assert isinstance(op, ops.TopK)
    axis = op.axis % len(x.shape)
    rows = axes_innermost(x, [axis])
    x = in_order(builder, x, rows.order, [node])
    values, indices = (builder.memory.place(y, rows.order) for y in node.outputs)
    batch = builder.batch(rows.outer, 4 * x.nbytes // rows.outer)
    bound = top_k(KINDS[x.dtype], op.largest)(
        source=x,
        values=values,
        indices=indices,
        length=rows.length,
        count=values.shape[axis],
        batch=batch,
        total=rows.outer,
    )
    builder.add("top_k", Launch(bound, ceil_div(rows.outer, batch)), values, [node])
    builder.steps[-1].reads = (x,)
    builder.steps[-1].writes = (values, indices)


def _reduce(builder: CpuStepBuilder, node: Node, x: View) -> None:
    axes = working_axes(node)
    stored = as_stored(x, axes) or axes_innermost(x, axes)
    x = in_order(builder, x, stored.order, [node])
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    target = builder.memory.allocate(shape, x.dtype, stored.order, node.output.name)
    lines = x.restrided(*_as_lines(x, stored, stored.length))
    results = target.restrided(*_as_lines(target, stored, 1)).broadcast(lines.shape)
    builder.add("reduce", _launch(builder, _REDUCTIONS[type(node.op)], lines, results), target, [node])
    builder.memory[node.output] = reshaped(builder, target, node.output.sizes, [node])


def _cumulate(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    axis = node.inputs[1].data
    assert isinstance(op, ops.CumSum) and axis is not None
    stored = as_stored(x, [axis_of(int(axis.item()), len(x.shape))])
    assert stored is not None  # one axis cannot be parted
    x = in_order(builder, x, stored.order, [node])
    target = builder.memory.place(node.output, stored.order)
    direction = {1: slice(None, None, -1 if op.reverse else 1)}
    terms, sums = (each.restrided(*_as_lines(each, stored, stored.length)).sliced(direction) for each in (x, target))
    if op.exclusive:
        first = sums.sliced({1: slice(1)})
        zero = builder.memory.constant(None, lambda: np.zeros((), x.dtype), "zero")
        builder.copy("fill", [(zero.broadcast(first.shape), first)], target, [node])
        terms = terms.sliced({1: slice(-1)})
        sums = sums.sliced({1: slice(1, None)})
    if sums.size:
        builder.add("cumulate", _launch(builder, "add", terms, sums), target, [node])


def _as_lines(x: View, stored: AxisLayout, length: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and the strides of a dense tensor as [outer, length, inner]."""
    row = stored.inner * x.dtype.itemsize
    return (stored.outer, length, stored.inner), (length * row, row, x.dtype.itemsize)


def _launch(builder: CpuStepBuilder, combination: str, source: View, target: View) -> Launch:
    outer, length, inner = source.shape
    pieces = ceil_div(inner, PIECE)
    total = outer * pieces
    batch = builder.batch(total, 2 * source.nbytes // total)
    bound = scan(list(COMBINATIONS).index(combination), KINDS[source.dtype])(
        source=source,
        target=target,
        length=length,
        inner=inner,
        source_step=source.strides[1],
        target_step=target.strides[1],
        source_outer=source.strides[0],
        target_outer=target.strides[0],
        pieces=pieces,
        batch=batch,
        total=total,
    )
    return Launch(bound, ceil_div(total, batch))
