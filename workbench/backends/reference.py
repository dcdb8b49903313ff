"""The `reference` backend: each operator's NumPy meaning, node by node."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter_ns

import numpy as np

from workbench import ops
from workbench.backends.base import Backend, Options, Segment, Step, precision_of
from workbench.backends.memory import Frame, Memory, View, is_placeable
from workbench.errors import InputError, ModelError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Node, Op, Value
from workbench.limits import require_memory
from workbench.machine import core_wait_ns
from workbench.tensors.types import Array

_SHORT_STEP_NS = 500_000  # it is not worth asking the system whether a shorter step waited for a core


class Reference(Backend):
    name = "reference"

    def decline(self, node: Node) -> str | None:
        return node.op.reason if isinstance(node.op, ops.Foreign) else None

    def emit(self, group: Sequence[Node], memory: Memory, options: Options) -> list[Step]:
        (node,) = group
        return [python_step(self.name, node.op.name, node, memory).credit(group)]

    def link(self, steps: Sequence[Step]) -> Segment:
        return PythonSegment(steps)


def python_step(backend: str, kernel: str, node: Node, memory: Memory) -> Step:
    """The step that calls a node's `evaluate`, for a `PythonSegment`."""
    reads = [memory[x] if is_placeable(x) else None for x in node.inputs]
    writes = [memory.place(y) if is_placeable(y) else None for y in node.outputs]
    views = (tuple(view for view in side if view is not None) for side in (reads, writes))
    return Step(backend, kernel, next(views), next(views), precision_of([node]), work=_Call(node, reads, writes))


@dataclass(frozen=True)
class _Call:
    """A node, with the view of each of its inputs and outputs that has one."""

    node: Node
    reads: Sequence[View | None]
    writes: Sequence[View | None]

    @cached_property
    def sized_by_data(self) -> bool:
        """Whether numbers that only a run knows could ask for a result of any size."""
        op = self.node.op
        inputs = self.node.inputs
        return not op.rearranges and any(x.constant is None for at, x in enumerate(inputs) if at in op.shape_operands)

    def __call__(self, frame: Frame) -> None:
        node = self.node
        inputs = [_fetch(frame, value, view) for value, view in zip(node.inputs, self.reads, strict=True)]
        try:
            if self.sized_by_data:
                _check_sizes(node.op, inputs)
            results = node.op.apply(inputs, [value.dtype for value in node.outputs])
        except (ModelError, ValueError, IndexError, OverflowError) as problem:  # NumPy's words for unfit data
            raise InputError(f"node {node.origin[0]!r} ({node.op.name}) failed on this input: {problem}") from problem
        for value, view, result in zip(node.outputs, self.writes, results, strict=True):
            if view is None:
                # The result may be a view of the arena, whose bytes later steps will reuse.
                frame.unplaced[value] = result.copy() if isinstance(result, np.ndarray) else result
            elif result.shape != view.shape:
                raise InputError(f"node {node.origin[0]!r} gave shape {result.shape}, where {view.shape} was planned")
            else:
                frame.array(view)[...] = result


def _check_sizes(op: Op, inputs: Sequence[Array]) -> None:
    types = op.infer(*map(GraphBuilder().constant, inputs))
    for kind in types if isinstance(types, tuple) else (types,):
        require_memory(kind.checked().nbytes if kind.is_static else 0, f"a result of {kind}")


def _fetch(frame: Frame, value: Value, view: View | None) -> Array:
    if view is not None:
        return frame.array(view)
    return frame.unplaced[value] if value.constant is None else value.constant.array()


@dataclass
class PythonSegment:
    """For steps whose `work` is a function of the frame."""

    steps: Sequence[Step]

    def run(self, frame: Frame, timed: bool) -> Array | None:
        if not timed:
            for step in self.steps:
                step.work(frame)
            return None
        stamps = []
        started = perf_counter_ns()
        waited = core_wait_ns()
        for step in self.steps:
            step.work(frame)
            waited_before = waited
            if perf_counter_ns() - started > _SHORT_STEP_NS:
                waited = core_wait_ns()
            ended = perf_counter_ns()
            stamps.append([(started, ended, waited - waited_before)])
            started = ended
        return np.array(stamps, np.int64)
