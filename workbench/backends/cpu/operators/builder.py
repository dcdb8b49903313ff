"""How a cpu step is added to a plan and divided into tasks, and the steps that only move data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.backends.base import Options
from workbench.backends.builder import Pairs, StepBuilder, ceil_div, round_up
from workbench.backends.cpu.executor.launch import Launch, together
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.kernels.copy import copy
from workbench.backends.cpu.kernels.gather import gather
from workbench.backends.cpu.operators.planes import Loop, plane_copy
from workbench.backends.memory import Memory, View
from workbench.graph.graph import Node
from workbench.tensors import layout
from workbench.tensors.types import FLOAT32, INT64, Array

TASK_BYTES = 1 << 16  # for work that only passes over memory, a smaller task is not worth another thread's while
OUT_OF_RANGE = "index {} is out of range for an axis of {}"  # what `report_index` complains of


class Gathering(NamedTuple):
    """Which blocks of a tensor some indices pick. The fields are those of `GatherParams`."""

    axes: Sequence[tuple[int, int]]
    rows: Array
    index_row: int
    block_bytes: int
    column_stride: int = 0


def offsets_of(shape: Sequence[int], strides: Sequence[int]) -> Array:
    """How far each element lies from the first, in C order."""
    offsets = np.zeros(1, INT64)
    for size, stride in zip(shape, strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return offsets


class CpuStepBuilder(StepBuilder):
    def __init__(self, memory: Memory, threads: int, options: Options) -> None:
        super().__init__(memory)
        self.threads = threads
        self.options = options

    def add(self, kernel: str, launch: Launch, target: View, nodes: Sequence[Node], *, arithmetic: bool = True) -> None:
        """What the step reads is found in its parameters, so none can be forgotten."""
        self.append("cpu", kernel, launch, launch.kernel.views(), target, nodes, arithmetic=arithmetic)

    def copy(self, kernel: str, pairs: Pairs, target: View, nodes: Sequence[Node], *, arithmetic: bool = True) -> None:
        self.add(kernel, together([copying(self, *pair) for pair in pairs]), target, nodes, arithmetic=arithmetic)

    def take(self, x: View, length: int, indices: View | Array, target: View, block: int, node: Node) -> None:
        rows = np.arange(x.nbytes // (length * block)) * (length * block)
        self.gather(x, indices, target, Gathering([(length, block)], rows, 0, block), node)

    def gather(self, x: View, indices: View | Array, target: View, gathering: Gathering, node: Node) -> None:
        block = gathering.block_bytes
        total = target.nbytes // block
        fault = np.zeros(3, INT64)
        batch = self.batch(total, max(block, 32))
        bound = gather(block if block in (1, 4, 8) else 0, len(gathering.axes) == 1)(
            source=x,
            target=target,
            indices=indices if isinstance(indices, View) else np.ascontiguousarray(indices, INT64),
            depth=len(gathering.axes),
            count=total // len(gathering.rows),
            batch=batch,
            total=total,
            fault=fault,
            **gathering._asdict(),
        )
        self.add("gather", Launch(bound, ceil_div(total, batch), fault=fault, complaint=OUT_OF_RANGE), target, [node])

    def zeros(self, shape: layout.Sizes) -> View:
        """A tensor of float32 zeros that takes no memory."""
        return self.memory.constant("zero", lambda: np.zeros((), FLOAT32), "zero").broadcast(shape)

    def explain_miss(self, fusion: str, leader: Node, follower: Node, reason: str) -> None:
        """Record this reason, unless the follower already has one."""
        if follower not in self._missed:
            self.missed(fusion, leader, follower, reason)

    def batch(self, units: int, unit_bytes: int) -> int:
        """How many units of memory-bound work make a task."""
        tasks = min(max(1, units * unit_bytes // TASK_BYTES), max(4 * self.threads, units * unit_bytes >> 22))
        return ceil_div(units, round_up(tasks, self.threads) if tasks > 1 else 1)


def copying(builder: CpuStepBuilder, source: View, target: View) -> Launch:
    """Copy between two views of one shape, walking the target in its own order.

    Two of the loops, the rows and their items, make a *plane*, which one call copies.
    """
    itemsize = target.dtype.itemsize
    source = source.transposed(target.order)
    target = target.transposed(target.order)
    loops = [Loop(*loop) for loop in layout.merged(target.shape, source.strides, target.strides)]
    items = loops.pop() if loops else Loop(1, itemsize, itemsize)
    # If the source is contiguous along another loop, that one gives the rows, and the plane is transposed in squares.
    contiguous = [at for at, loop in enumerate(loops) if loop.source_stride == itemsize]
    transposes = bool(contiguous) and items.source_stride != itemsize
    rows = loops.pop(contiguous[0] if transposes else -1) if loops else Loop(1, 0, 0)

    planes = math.prod(loop.length for loop in loops)
    row_bytes = items.length * itemsize
    chunk = min(rows.length, round_up(builder.batch(planes * rows.length, row_bytes), LANES if transposes else 1))
    chunks = ceil_div(rows.length, chunk)
    batch = builder.batch(planes * chunks, chunk * row_bytes)
    bound = copy(
        plane=plane_copy(itemsize, rows._replace(length=rows.length if chunks == 1 else max(chunk, LANES)), items),
        source=source,
        target=target,
        loops=[number for loop in reversed(loops) for number in loop],
        depth=len(loops),
        rows=rows.length,
        items=items.length,
        chunk=chunk,
        chunks=chunks,
        batch=batch,
        total=planes * chunks,
    )
    return Launch(bound, ceil_div(planes * chunks, batch))
