"""Non-maximum suppression. Its sizes depend on the data, so Python sorts the boxes and calls the kernel."""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.backends.base import Step
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.kernels.boxes import Suppression, suppress
from workbench.backends.memory import Memory
from workbench.backends.reference import python_step
from workbench.graph.graph import Node
from workbench.tensors.layout import address_of
from workbench.tensors.types import FLOAT32, Array


class _Native(ops.NonMaxSuppression):
    @staticmethod
    def survivors(boxes: Array, overlap: float, most: int) -> Array:
        table, kept = np.zeros((5, len(boxes) + LANES), FLOAT32), np.empty(1 + len(boxes), np.int64)
        table[:4, : len(boxes)] = boxes.T
        fields = {"table": address_of(table), "pitch": table.strides[0], "count": len(boxes), "kept": address_of(kept)}
        record = np.array([0, *Suppression.words({**fields, "overlap": overlap, "most": max(most, 0)})], np.int64)
        suppress.callable()(address_of(record))
        return kept[1 : 1 + kept[0]]


def takes(node: Node) -> bool:
    return isinstance(node.op, ops.NonMaxSuppression) and node.inputs[0].dtype == FLOAT32


def suppression_step(node: Node, memory: Memory) -> Step:
    suppress.callable()  # any compiling happens now, not in the first run
    return python_step("cpu", "suppress", replace(node, op=_Native(**node.op.attributes)), memory).credit([node])
