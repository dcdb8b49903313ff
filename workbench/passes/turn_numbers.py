"""Numbers in a loop's body that follow from the turn's number alone, worked out for all the turns at once."""

from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.tensors.types import INT64, Array

_LONGEST_LIST = 8  # enough for the bounds of a slice
_LONGEST_CHAIN = 50  # of nodes from the turn's number to a result


class TurnNumbers:
    """`first` are the values with which the loop starts. A carried counter is as good as the turn's number."""

    def __init__(self, body: Graph, first: Sequence[Value], turns: int) -> None:
        self.turns = turns
        numbers = np.arange(turns, dtype=INT64)[:, None]
        self._known: dict[Value, Array | None] = {body.inputs[0]: numbers}
        for start, before, after in zip(first, body.inputs[1:], body.outputs[1:], strict=False):
            step = _step(before, after)
            if step is not None and start.data is not None:
                self._known[before] = (start.data.ravel() + step * numbers).astype(before.dtype)

    def of(self, x: Value, depth: int = 0) -> Array | None:
        """A row for each turn, if `x` is one number or a short list, and does not depend on the data."""
        if x not in self._known:
            is_short = x.type.is_static and (x.type.size == 1 or (x.rank == 1 and x.type.size <= _LONGEST_LIST))
            self._known[x] = self._computed(x, depth) if is_short and depth < _LONGEST_CHAIN else None
        return self._known[x]

    def _computed(self, x: Value, depth: int) -> Array | None:
        if x.data is not None:
            return np.broadcast_to(x.data.ravel(), (self.turns, x.data.size))
        node = x.producer
        if node is None:
            return None
        if node.op.rearranges:
            return self.of(node.inputs[0], depth + 1)
        if isinstance(node.op, ops.Gather) and node.inputs[0].constant is not None and node.inputs[0].rank == 1:
            indices = self.of(node.inputs[1], depth + 1)  # into a table, which may be long
            return None if indices is None else ops.Gather().evaluate(node.inputs[0].constant.array(), indices)
        operands = [each for y in node.inputs if (each := self.of(y, depth + 1)) is not None]
        return _applied(node, operands) if len(operands) == len(node.inputs) else None


def _applied(node: Node, operands: Sequence[Array]) -> Array | None:
    if isinstance(node.op, ops.Elementwise | ops.Cast):
        return node.op.apply(operands, [node.output.dtype])[0]
    if isinstance(node.op, ops.Concat):
        return np.hstack(operands)
    if isinstance(node.op, ops.Gather):
        return ops.GatherElements(axis=1).evaluate(*operands)
    return None


def _step(before: Value, after: Value) -> Array | None:
    """What each turn adds to a carried value, if that is a counter."""
    while after.producer is not None and isinstance(after.producer.op, ops.Identity):
        after = after.producer.inputs[0]
    node = after.producer
    is_one_integer = before.dtype.kind == "i" and before.type.is_static and before.type.size == 1
    if not is_one_integer or node is None or not isinstance(node.op, ops.Add) or before not in node.inputs:
        return None
    step = node.inputs[1 - node.inputs.index(before)].data
    return None if step is None else step.ravel()
