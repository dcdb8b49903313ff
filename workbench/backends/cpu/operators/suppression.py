"""Non-maximum suppression. Its sizes depend on the data, so Python sorts the boxes and calls the kernel."""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.backends.base import Step
from workbench.backends.cpu.executor.command_buffer import CommandBuffer
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.kernels.boxes import SuppressionParams, suppress
from workbench.backends.memory import Memory
from workbench.backends.reference import python_step
from workbench.graph.graph import Node
from workbench.tensors.types import FLOAT32, Array


class _Native(ops.NonMaxSuppression):
    @staticmethod
    def survivors(boxes: Array, overlap: float, most: int) -> Array:
        table = np.zeros((5, len(boxes) + LANES), FLOAT32)
        kept = np.empty(1 + len(boxes), np.int64)
        table[:4, : len(boxes)] = boxes.T
        params = SuppressionParams(
            table=table, pitch=table.strides[0], count=len(boxes), overlap=overlap, most=max(most, 0), kept=kept
        )
        record = CommandBuffer([params])
        suppress.callable()(record.address)
        return kept[1 : 1 + kept[0]]


def takes(node: Node) -> bool:
    return isinstance(node.op, ops.NonMaxSuppression) and node.inputs[0].dtype == FLOAT32


def suppression_step(node: Node, memory: Memory) -> Step:
    suppress.callable()  # any compiling happens now, not in the first run
    return python_step("cpu", "suppress", replace(node, op=_Native(**node.op.attributes)), memory).credit([node])
