"""NonZero and non-maximum suppression. The sizes of their results depend on the data, so Python allocates those."""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.backends.base import Step
from workbench.backends.cpu.executor.command_buffer import CommandBuffer
from workbench.backends.cpu.kernels.boxes import SPARE, SuppressionParams, suppress
from workbench.backends.memory import Memory
from workbench.backends.reference import python_step
from workbench.graph.graph import Node
from workbench.tensors.types import FLOAT32, INT64, Array


class _Native(ops.NonMaxSuppression):
    def choose(self, corners: Array, scores: Array, most: int, overlap: float, floor: float) -> Array:
        images, classes, count = scores.shape
        most = min(max(int(most), 0), count)
        kept = np.zeros((5, most + SPARE), FLOAT32)
        results = np.empty((1 + images * classes * most, 3), INT64)
        params = SuppressionParams(
            corners=corners,
            scores=np.ascontiguousarray(scores),
            images=images,
            classes=classes,
            count=count,
            most=most,
            overlap=overlap,
            floor=floor,
            heap_scores=np.empty(count, FLOAT32),
            heap_indices=np.empty(count, INT64),
            kept=kept,
            pitch=kept.strides[0],
            results=results,
        )
        record = CommandBuffer([params])
        suppress.callable()(record.address)
        return results[1 : 1 + results[0, 0]]


def takes(node: Node) -> bool:
    if isinstance(node.op, ops.NonMaxSuppression):
        return all(x.dtype == FLOAT32 for x in node.inputs[:2])
    return isinstance(node.op, ops.NonZero)


def selection_step(node: Node, memory: Memory) -> Step:
    if isinstance(node.op, ops.NonZero):  # NumPy's search already runs at the speed of memory
        return python_step("cpu", "nonzero", node, memory).credit([node])
    suppress.callable()  # any compiling happens now, not in the first run
    return python_step("cpu", "suppress", replace(node, op=_Native(**node.op.attributes)), memory).credit([node])
