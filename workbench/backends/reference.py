"""The `reference` backend: each operator's NumPy meaning, node by node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter_ns
from typing import TypeAlias

import numpy as np

from workbench import ops
from workbench.backends.base import Backend, Options, Segment, Step, precision_of
from workbench.backends.memory import Frame, Memory, View, is_placeable
from workbench.errors import InputError, ModelError
from workbench.graph.evaluate import can_grow, check_sizes
from workbench.graph.graph import Node, Value
from workbench.machine import core_wait_ns
from workbench.tensors.types import Array

# From a run's frame and a node's inputs to its results, which share no memory with those inputs.
Compute: TypeAlias = Callable[[Frame, Sequence[Array]], Sequence[Array]]

_SHORT_STEP_NS = 500_000  # it is not worth asking the system whether a shorter step waited for a core


class Reference(Backend):
    name = "reference"
    needs_sizes = False

    def decline(self, node: Node) -> str | None:
        return node.op.reason if isinstance(node.op, ops.Foreign) else None

    def emit(self, group: Sequence[Node], memory: Memory, options: Options) -> list[Step]:
        (node,) = group
        return [python_step(self.name, node.op.name, node, memory).credit(group)]

    def link(self, steps: Sequence[Step]) -> Segment:
        return PythonSegment(steps)


def python_step(backend: str, kernel: str, node: Node, memory: Memory, compute: Compute | None = None) -> Step:
    """The step that calls `compute`, or else the node's `evaluate`, for a `PythonSegment`."""
    graph = memory.graph
    reads = [memory[x] if is_placeable(x) else None for x in node.inputs]
    writes = [memory.place(y) if is_placeable(y) else None for y in node.outputs]
    results = (x for x in dict.fromkeys(node.inputs) if x.producer is not None and not is_placeable(x))
    last_read = [x for x in results if graph.readers[x][-1] is node and x not in graph.output_set]
    work = PythonCall(node, reads, writes, last_read, compute or _Evaluate(node))
    views = (tuple(view for view in side if view is not None) for side in (reads, writes))
    return Step(backend, kernel, next(views), next(views), precision_of([node]), work=work)


@dataclass(frozen=True)
class PythonCall:
    """A node, with the view of each of its inputs and outputs that has one. After it, nothing needs `last_read`."""

    node: Node
    reads: Sequence[View | None]
    writes: Sequence[View | None]
    last_read: Sequence[Value]
    compute: Compute

    def __call__(self, frame: Frame) -> None:
        node = self.node
        inputs = [_fetch(frame, value, view) for value, view in zip(node.inputs, self.reads, strict=True)]
        try:
            results = self.compute(frame, inputs)
        except (ModelError, ValueError, IndexError, OverflowError) as problem:  # NumPy's words for unfit data
            raise InputError(f"{self._subject} failed on this input: {problem}") from problem
        for value in self.last_read:
            del frame.unplaced[value]
        for value, view, result in zip(node.outputs, self.writes, results, strict=True):
            if view is None:
                frame.unplaced[value] = result
            elif result.shape != view.shape:
                raise InputError(f"{self._subject} gave shape {result.shape}, where {view.shape} was planned")
            else:
                frame.array(view)[...] = result

    @property
    def _subject(self) -> str:
        if isinstance(self.node.op, ops.Deferred):  # the problem names the one of its nodes that it is with
            return "the model"
        return f"node {self.node.origin[0]!r} ({self.node.op.name})"


class _Evaluate:
    """Computes a node by its operator's meaning."""

    def __init__(self, node: Node) -> None:
        self._op = node.op
        self._dtypes = [y.dtype for y in node.outputs]
        self._unplaced = [at for at, y in enumerate(node.outputs) if not is_placeable(y)]
        self._can_grow = can_grow(node)

    def __call__(self, frame: Frame, inputs: Sequence[Array]) -> list[Array]:
        if self._can_grow:
            check_sizes(self._op, inputs)
        results = self._op.apply(inputs, self._dtypes)
        for at in self._unplaced:
            if isinstance(results[at], np.ndarray):  # it may be a view of the arena, whose bytes later steps will reuse
                results[at] = results[at].copy()
        return results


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
