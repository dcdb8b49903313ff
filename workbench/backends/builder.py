"""The step builder: what every backend needs to turn nodes into steps. It places results, and collects the steps."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from workbench import ops
from workbench.backends.base import Step, precision_of
from workbench.backends.fusion import missed_note
from workbench.backends.memory import Buffer, Memory, View, is_placeable
from workbench.graph.graph import Node, Value
from workbench.tensors.layout import Order
from workbench.tensors.types import Array

Pairs: TypeAlias = Sequence[tuple[View, View]]  # each a source, and a target of its shape

_NESTED_CONCATS = 64  # how far `place` follows a Concat into a Concat; deeper ones copy their inputs


class StepBuilder:
    """Collects the steps of one group of nodes. A subclass with `copy` and `take` has every operator in `movement`."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.steps: list[Step] = []
        self._missed: dict[Node, list[str]] = {}  # notes for the steps of nodes that were not fused

    def copy(self, kernel: str, pairs: Pairs, target: View, nodes: Sequence[Node], *, arithmetic: bool = True) -> None:
        """Add one step for several copies to different parts of `target`."""
        raise NotImplementedError

    def take(self, x: View, length: int, indices: View | Array, target: View, block: int, node: Node) -> None:
        """Add a step like NumPy's `take` along axis 1, where x is seen as [outer, length, `block` bytes].

        Neither x nor `target` has gaps.
        """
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
        """Add a step that writes `target`, and reads whatever else is `used`.

        A step that only prepares data for `nodes`, as a change of layout does, has none of their `arithmetic`.
        """
        reads = self._reads(used, target, nodes)
        precision = precision_of(nodes) if nodes else target.dtype.name
        step = Step(backend, kernel, reads, (target,), precision, work=work)
        step.credit(nodes, arithmetic=arithmetic)
        if arithmetic:
            step.notes += tuple(dict.fromkeys(note for node in nodes for note in self._missed.get(node, ())))
        self.steps.append(step)

    def place(self, value: Value, order: Order | None, depth: int = 0) -> View:
        """Give `value` a place, for a kernel that can write with gaps.

        If a Concat reads the value, that place is its part of the Concat's result, so nothing is copied later.
        `depth` counts the Concats that have been followed so far.
        """
        memory = self.memory
        concat = next((node for node in memory.graph.readers[value] if isinstance(node.op, ops.Concat)), None)
        if concat is None or not is_placeable(concat.output) or depth > _NESTED_CONCATS:
            return memory.place(value, order)
        if concat.output not in memory:
            self.place(concat.output, order, depth + 1)
        if concat not in memory.parts:
            parts = parts_of(concat, memory[concat.output])
            memory.parts[concat] = dict(zip(concat.inputs, parts, strict=True))
        part = memory.parts[concat][value]
        fastest_axis = order[-1] if order else value.rank - 1
        if part.strides[fastest_axis] != part.dtype.itemsize:  # kernels write adjacent elements along that axis
            return memory.place(value, order)
        memory[value] = part
        return part

    def _reads(self, used: Iterable[View], target: View, nodes: Sequence[Node]) -> tuple[View, ...]:
        """What a step reads, each tensor once.

        An input of the nodes is listed in the graph's shape, which suits people better than the one a kernel saw.
        """
        by_start = {_start(view): view for view in used if _start(view) != _start(target)}
        placed_inputs = [self.memory[x] for node in nodes for x in node.inputs if x in self.memory]
        inputs = {_start(view): view for view in placed_inputs if _start(view) in by_start}
        # Any other view of one of these buffers is only a part of a tensor that is listed already.
        listed = {target.buffer, *(view.buffer for view in inputs.values())}
        reads = []
        for start, view in by_start.items():
            if start in inputs:
                reads.append(inputs[start])
            elif view.buffer not in listed:
                reads.append(view)
        return tuple(reads)


def _start(view: View) -> tuple[Buffer, int]:
    """Where a view's first element is."""
    return view.buffer, view.offset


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
