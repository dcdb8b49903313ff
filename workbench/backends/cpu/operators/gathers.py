"""Steps for GatherElements and GatherND. Plain Gather is in `backends/movement.py`."""

import math
from collections.abc import Callable, Sequence

from workbench import ops
from workbench.backends.cpu.operators.builder import CpuStepBuilder, Gathering, offsets_of
from workbench.backends.memory import View
from workbench.backends.movement import alone, in_order
from workbench.graph.graph import Node, Op
from workbench.tensors.types import INT64


def decline(node: Node) -> str | None:
    op = node.op
    if not isinstance(op, ops.GatherElements | ops.GatherND):
        return None
    x, indices = node.inputs
    if indices.dtype != INT64:
        return "the indices must be int64"
    if isinstance(op, ops.GatherND):
        fits = x.sizes[: op.batch_axes] == indices.sizes[: op.batch_axes]
        fits &= 0 < indices.sizes[-1] <= x.rank - op.batch_axes
    else:
        fits = all(axis == op.axis % x.rank or indices.sizes[axis] <= x.sizes[axis] for axis in range(x.rank))
    return None if fits else "the shape of the indices does not fit the data"


def _gather_elements(builder: CpuStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.GatherElements)
    axis = node.op.axis % len(x.shape)
    indices = in_order(builder, builder.memory[node.inputs[1]], None, [node])
    strides = [0 if each == axis else stride for each, stride in enumerate(x.strides)]
    gathering = Gathering(
        axes=[(x.shape[axis], x.strides[axis])],
        rows=offsets_of(indices.shape[:-1], strides[:-1]),
        index_row=indices.shape[-1],
        block_bytes=x.dtype.itemsize,
        column_stride=strides[-1],
    )
    builder.gather(x, indices, builder.memory.place(node.output), gathering, node)


def _gather_tuples(builder: CpuStepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.GatherND)
    indices = in_order(builder, builder.memory[node.inputs[1]], None, [node])
    first = node.op.batch_axes
    end = first + indices.shape[-1]
    block = math.prod(x.shape[end:])
    if block > 1:
        x = in_order(builder, x, None, [node])
    gathering = Gathering(
        axes=[(x.shape[axis], x.strides[axis]) for axis in range(first, end)],
        rows=offsets_of(x.shape[:first], x.strides[:first]),
        index_row=math.prod(indices.shape[first:]),
        block_bytes=block * x.dtype.itemsize,
    )
    builder.gather(x, indices, builder.memory.place(node.output), gathering, node)


EMITTERS: dict[type[Op], Callable[[CpuStepBuilder, Sequence[Node]], int]] = {
    ops.GatherElements: alone(_gather_elements),
    ops.GatherND: alone(_gather_tuples),
}
