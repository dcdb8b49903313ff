"""Nodes that find a size as they run and do no arithmetic on data: Python keeps a list, slices or counts."""

from workbench import ops
from workbench.backends.base import Step
from workbench.backends.memory import Memory
from workbench.backends.reference import python_step
from workbench.graph.graph import Node


def takes(node: Node) -> bool:
    """The operators on sequences, and a slice or a range whose bounds the run computes."""
    if isinstance(node.op, ops.Slice | ops.Range):
        return any(node.inputs[at].constant is None for at in node.op.shape_operands)
    return isinstance(node.op, ops.SequenceOp)


def bookkeeping_step(node: Node, memory: Memory) -> Step:
    return python_step("cpu", "bookkeeping", node, memory).credit([node])
