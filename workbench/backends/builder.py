"""What every maker of steps needs, on any device: a place for its result, and a list to add the step to."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from workbench import ops
from workbench.backends.base import Step, precision_of
from workbench.backends.fusion import missed_note
from workbench.backends.memory import Memory, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.tensors.layout import Order
from workbench.tensors.types import Array

Pairs: TypeAlias = Sequence[tuple[View, View]]  # each a source, and a target of its shape

_NESTED_CONCATS = 32


class StepBuilder:
    """A backend supplies `copy` and `take`, and then has every operator in `movement`."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.steps: list[Step] = []
        self._missed: dict[Node, list[str]] = {}  # notes for the steps of nodes that were not fused

    def copy(self, kernel: str, pairs: Pairs, target: View, nodes: Sequence[Node], *, arithmetic: bool = True) -> None:
        """Add one step for several copies to different parts of `target`."""
        raise NotImplementedError

    def take(self, x: View, length: int, indices: View | Array, target: View, block: int, node: Node) -> None:
        """Add a step that picks from each run of `length` blocks in x. A block has `block` bytes; neither has gaps."""
        raise NotImplementedError

    def missed(self, fusion: str, leader: Node, follower: Node, reason: str) -> None:
        """Remember why `follower` was not fused with `leader`. The step that computes `follower` will say so."""
        self._missed.setdefault(follower, []).append(missed_note(fusion, leader, reason))

    def append(
        self,
        backend: str,
        kernel: str,
        work: Any,
        used: Iterable[View],
        target: View,
        nodes: Sequence[Node],
        *,
        arithmetic: bool,
    ) -> None:
        """Add a step that writes `target`, and reads whatever else is `used`."""
        seen = {(view.buffer, view.offset): view for view in used}
        seen.pop((target.buffer, target.offset), None)
        inputs = {(x.buffer, x.offset): x for x in self._inputs(nodes) if (x.buffer, x.offset) in seen}
        covered = {target.buffer, *(buffer for buffer, _ in inputs)}  # other views of these are only parts of them
        reads = {key: view for key, view in (seen | inputs).items() if key in inputs or view.buffer not in covered}
        precision = precision_of(nodes) if nodes else target.dtype.name
        step = Step(backend, kernel, tuple(reads.values()), (target,), precision, work=work)
        step.credit(nodes, arithmetic=arithmetic)
        if arithmetic:
            step.notes += tuple(dict.fromkeys(note for node in nodes for note in self._missed.get(node, ())))
        self.steps.append(step)

    def place(self, value: Value, order: Order | None, depth: int = 0) -> View:
        """For a kernel that can write with gaps: if a Concat reads the value, it goes straight into its place there."""
        memory = self.memory
        concat = next((node for node in memory.graph.readers[value] if isinstance(node.op, ops.Concat)), None)
        if concat is None or not is_placeable(concat.output) or depth > _NESTED_CONCATS:
            return memory.place(value, order)
        if concat.output not in memory:
            self.place(concat.output, order, depth + 1)
        if concat not in memory.parts:
            memory.parts[concat] = dict(zip(concat.inputs, parts_of(concat, memory[concat.output]), strict=True))
        part = memory.parts[concat][value]
        fastest = (order or range(value.rank))[-1]
        memory[value] = part if part.strides[fastest] == part.dtype.itemsize else memory.place(value, order)
        return memory[value]

    def _inputs(self, nodes: Sequence[Node]) -> Iterator[View]:
        """As the graph has them, which suits people better than the shapes that a kernel saw."""
        return (self.memory[x] for node in nodes for x in node.inputs if x in self.memory)


def parts_of(concat: Node, whole: View) -> list[View]:
    """Where each input of a Concat lies in its result."""
    assert isinstance(concat.op, ops.Concat)
    axis = concat.op.axis % len(whole.shape)
    start = 0
    parts = []
    for x in concat.inputs:
        parts.append(whole.sliced({axis: slice(start, start + x.sizes[axis])}))
        start += x.sizes[axis]
    return parts


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple
