"""How a cpu step is added to a plan and divided into tasks, and the steps that only move data."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.backends.base import Options
from workbench.backends.builder import Pairs, StepBuilder, ceil_div, round_up
from workbench.backends.cpu.executor.launch import Launch, together
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.kernels.copy import copy, copy_plane, gather
from workbench.backends.memory import Memory, View
from workbench.graph.graph import Node
from workbench.tensors import layout
from workbench.tensors.types import FLOAT32, INT64, Array

TASK_BYTES = 1 << 16  # for work that only passes over memory, a smaller task is not worth another thread's while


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
        total = target.nbytes // block
        fault = np.zeros(2, INT64)
        batch = self.batch(total, max(block, 32))
        sizes = {"length": length, "count": indices.size, "block_bytes": block, "batch": batch, "total": total}
        table = indices if isinstance(indices, View) else np.ascontiguousarray(indices, INT64)
        bound = gather(source=x, target=target, indices=table, fault=fault, **sizes)
        complaint = f"index {{}} is out of range for an axis of {length}"
        self.add("gather", Launch(bound, ceil_div(total, batch), fault=fault, complaint=complaint), target, [node])

    def zeros(self, shape: layout.Sizes) -> View:
        """A tensor of float32 zeros that takes no memory."""
        return self.memory.constant("zero", lambda: np.zeros((), FLOAT32), "zero").broadcast(shape)

    def explain_miss(self, fusion: str, leader: Node, follower: Node, reason: str) -> None:
        """`missed`, unless a more exact reason has been given already."""
        if follower not in self._missed:
            self.missed(fusion, leader, follower, reason)

    def batch(self, units: int, unit_bytes: int) -> int:
        """How many units of memory-bound work make a task."""
        tasks = min(max(1, units * unit_bytes // TASK_BYTES), max(4 * self.threads, units * unit_bytes >> 22))
        return ceil_div(units, round_up(tasks, self.threads) if tasks > 1 else 1)


def copying(builder: CpuStepBuilder, source: View, target: View) -> Launch:
    """Copy between two views of one shape, walking the target in its own order."""
    source, target, size = source.transposed(target.order), target.transposed(target.order), target.dtype.itemsize
    loops = layout.merged(target.shape, source.strides, target.strides)
    inner = loops.pop() if loops else (1, size, size)
    # If the source is contiguous along another loop, those two make the plane, and it is transposed in blocks.
    across = next((at for at, loop in enumerate(loops) if loop[1] == size != inner[1]), -1)
    rows = loops.pop(across) if loops else (1, 0, 0)
    planes = math.prod(loop[0] for loop in loops)
    chunk = min(rows[0], round_up(builder.batch(planes * rows[0], inner[0] * size), LANES if across >= 0 else 1))
    total = planes * ceil_div(rows[0], chunk)
    batch = builder.batch(total, chunk * inner[0] * size)
    bound = copy(
        plane=copy_plane(size)(source_row=rows[1], source_item=inner[1], target_row=rows[2], target_item=inner[2]),
        source=source,
        target=target,
        loops=[number for loop in reversed(loops) for number in loop],
        depth=len(loops),
        rows=rows[0],
        items=inner[0],
        chunk=chunk,
        chunks=total // planes,
        batch=batch,
        total=total,
    )
    return Launch(bound, ceil_div(total, batch))
