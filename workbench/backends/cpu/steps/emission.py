"""What every maker of steps needs: a place for its result, and a list to add the step to."""

from collections.abc import Iterator, Sequence
from typing import Any

from workbench import ops
from workbench.backends.base import Step, precision_of
from workbench.backends.cpu.jit import Routine
from workbench.backends.cpu.segment import Launch
from workbench.backends.memory import Memory, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.tensors.layout import Order

TASK_BYTES = 1 << 16  # for work that only passes over memory, a smaller task is not worth another thread's while
_NESTED_CONCATS = 32


class Emission:
    def __init__(self, memory: Memory, threads: int) -> None:
        self.memory, self.threads = memory, threads
        self.steps: list[Step] = []

    def add(self, kernel: str, launch: Launch, target: View, nodes: Sequence[Node], *, arithmetic: bool = True) -> None:
        """Append a step that writes `target`. What it reads is found in its parameters, so none can be forgotten."""
        reads = {
            (view.buffer, view.offset): view for view in _views(launch.routine) if view.buffer is not target.buffer
        }
        reads |= {(x.buffer, x.offset): x for x in self._inputs(nodes) if (x.buffer, x.offset) in reads}
        step = Step(
            "cpu",
            kernel,
            tuple(reads.values()),
            (target,),
            precision_of(nodes) if nodes else target.dtype.name,
            work=launch,
        )
        self.steps.append(step.credit(nodes, arithmetic=arithmetic))

    def place(self, value: Value, order: Order | None, depth: int = 0) -> View:
        """For a kernel that can write with gaps: if a Concat reads the value, it goes straight into its place there."""
        memory = self.memory
        concat = next((node for node in memory.graph.readers[value] if isinstance(node.op, ops.Concat)), None)
        if concat is None or not is_placeable(concat.output) or depth > _NESTED_CONCATS:
            return memory.place(value, order)
        if concat.output not in memory:
            self.place(concat.output, order, depth + 1)
        part = parts_of(concat, memory[concat.output])[concat.inputs.index(value)]
        fastest = (order or range(value.rank))[-1]
        memory[value] = part if part.strides[fastest] == part.dtype.itemsize else memory.place(value, order)
        return memory[value]

    def batch(self, units: int, unit_bytes: int) -> int:
        """How many units of memory-bound work make a task."""
        tasks = min(max(1, units * unit_bytes // TASK_BYTES), max(4 * self.threads, units * unit_bytes >> 22))
        return ceil_div(units, round_up(tasks, self.threads) if tasks > 1 else 1)

    def _inputs(self, nodes: Sequence[Node]) -> Iterator[View]:
        """As the graph has them, which suits people better than the shapes that a kernel saw."""
        return (self.memory[x] for node in nodes for x in node.inputs if x in self.memory)


def parts_of(concat: Node, whole: View) -> list[View]:
    """Where each input of a Concat lies in its result."""
    assert isinstance(concat.op, ops.Concat)
    axis, start, parts = concat.op.axis % len(whole.shape), 0, []
    for x in concat.inputs:
        parts.append(whole.sliced({axis: slice(start, start + x.sizes[axis])}))
        start += x.sizes[axis]
    return parts


def _views(word: Any) -> Iterator[View]:
    for item in word.words if isinstance(word, Routine) else word:
        if isinstance(item, View):
            yield item
        elif isinstance(item, Routine | list):
            yield from _views(item)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple
