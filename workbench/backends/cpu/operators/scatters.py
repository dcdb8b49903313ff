"""Steps for ScatterElements and ScatterND: one copies the data, and another writes the updates into the copy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div, round_up
from workbench.backends.cpu.executor.launch import Launch
from workbench.backends.cpu.kernels.scans import COMBINATIONS
from workbench.backends.cpu.kernels.scatter import scatter
from workbench.backends.cpu.operators.builder import OUT_OF_RANGE, TASK_BYTES, CpuStepBuilder
from workbench.backends.cpu.operators.typed import KINDS
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order
from workbench.graph.graph import Node, Op
from workbench.tensors import layout
from workbench.tensors.types import BOOL, INT64


class _Loop(NamedTuple):
    """Its turns, and how far each moves in three tensors."""

    turns: int
    target: int
    updates: int
    indices: int


def decline(node: Node) -> str | None:
    op = node.op
    if not isinstance(op, ops.Scatter):
        return None
    x, indices, updates = node.inputs
    if x.dtype not in KINDS or (x.dtype == BOOL and op.reduction == "add"):
        return f"there is no kernel for this {op.name} of {x.dtype}"
    if indices.dtype != INT64:
        return "the indices must be int64"
    if isinstance(op, ops.ScatterElements):
        fits = indices.sizes == updates.sizes and indices.rank == x.rank
        fits = fits and all(at == op.axis % x.rank or indices.sizes[at] <= x.sizes[at] for at in range(x.rank))
    else:
        fits = indices.rank > 0 and 0 < indices.sizes[-1] <= x.rank
        fits = fits and updates.sizes == indices.sizes[:-1] + x.sizes[indices.sizes[-1] :]
    return None if fits else "the shapes of the indices and the updates do not fit the data"


def _scatter(builder: CpuStepBuilder, node: Node, x: View) -> None:
    op = node.op
    indices, updates = (builder.memory[each] for each in node.inputs[1:])
    if updates.size == 0:
        builder.memory[node.output] = x
        return
    if isinstance(op, ops.ScatterElements):
        order = updates.order if updates.is_dense(updates.order) else x.order
        target = builder.memory.place(node.output, order)
        indexed = [op.axis % len(x.shape)]
        target_strides = tuple(0 if at in indexed else stride for at, stride in enumerate(target.strides))
        index_strides = indices.strides
    else:
        target = builder.memory.place(node.output)
        indices = in_order(builder, indices, None, [node])
        order = tuple(range(len(updates.shape)))  # where indices repeat, the last update must win
        indexed = list(range(indices.shape[-1]))
        target_strides = (0,) * (len(indices.shape) - 1) + target.strides[len(indexed) :]
        index_strides = indices.strides[:-1] + (0,) * (len(x.shape) - len(indexed))
    builder.copy("copy", [(x, target)], target, [node], arithmetic=False)
    columns = (updates.shape, target_strides, updates.strides, index_strides)
    loops = [_Loop(*loop) for loop in layout.merged(*(tuple(column[at] for at in order) for column in columns))]
    builder.add("scatter", _launch(builder, op, target, updates, indices, indexed, loops[::-1]), target, [node])


def _launch(
    builder: CpuStepBuilder, op: Op, target: View, updates: View, indices: View, indexed: list[int], loops: list[_Loop]
) -> Launch:
    """`indexed` are the axes of the target that the indices choose along. `loops` has the innermost first."""
    assert isinstance(op, ops.Scatter)
    itemsize = target.dtype.itemsize
    block = loops.pop(0).turns if loops and loops[0][1:] == (itemsize, itemsize, 0) else 1
    loops = loops or [_Loop(1, 0, 0, 0)]

    # Threads can only share a loop that moves in the target, for any two indices may be the same.
    turns = {-1: block} | {at: loop.turns for at, loop in enumerate(loops) if loop.target}
    shared = max(turns, key=lambda at: (turns[at] >= builder.threads, at))
    tasks = min(builder.threads, ceil_div(updates.nbytes, TASK_BYTES))
    chunk = round_up(ceil_div(turns[shared], tasks), layout.CACHE_LINE // itemsize if shared < 0 else 1)
    fault = np.zeros(3, INT64)
    bound = scatter(list(COMBINATIONS).index(op.reduction), KINDS[target.dtype], block > 1)(
        target=target,
        updates=updates,
        indices=indices,
        axes=[(target.shape[at], target.strides[at]) for at in indexed],
        depth=len(indexed),
        block=block,
        loops=loops,
        loop_count=len(loops),
        shared=shared,
        chunk=chunk,
        fault=fault,
    )
    return Launch(bound, ceil_div(turns[shared], chunk), fault=fault, complaint=OUT_OF_RANGE)


EMITTERS: dict[type[Op], Callable[[CpuStepBuilder, Sequence[Node]], int]] = {ops.Scatter: alone(_scatter)}
