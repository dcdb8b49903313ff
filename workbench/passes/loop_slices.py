"""`x[i : i + 1]` in a loop. Its length is open, since a slice is cut short at the end of its axis.

If the loop's turns are known, the bounds can be worked out for all of them. Where every turn's slice then has the same
length, it becomes a Gather, and all that follows it has fixed sizes.
"""

import numpy as np

from workbench import ops
from workbench.errors import ModelError
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import axis_of, known
from workbench.tensors.types import INT64, Array

_MOST_TURNS = 1 << 16  # for which the bounds are worked out
_LONGEST_CHAIN = 50  # of nodes from the turn's number to a bound


def fix_slices_in_loops(graph: Graph) -> Graph:
    if not any(isinstance(node.op, ops.Loop) for node in graph.nodes):
        return graph
    return rewrite(graph, [_fix_slices], retype=True)


@rule(ops.Loop)
def _fix_slices(b: Rewriter, node: Node) -> Replacement:
    op = node.op
    assert isinstance(op, ops.Loop)
    most = node.inputs[0].data
    if most is None or not 0 < most.item() <= _MOST_TURNS or not any(map(_is_open_slice, op.body.nodes)):
        return None
    try:
        body = op.body_for(node.inputs[2:])
        numbers = _Numbers(body.inputs[0], most.item())
        fixed = rewrite(body, [rule(ops.Slice)(numbers.gather_for)], retype=True)
    except ModelError:  # a run will report it, if the loop takes a turn
        return None
    return b.add_many(ops.Loop(fixed, op.carried), *node.inputs) if numbers.has_fixed_some else None


def _is_open_slice(node: Node) -> bool:
    return isinstance(node.op, ops.Slice) and any(bound.constant is None for bound in node.inputs[1:3])


class _Numbers:
    """The single numbers that follow from the turn's number alone, each as a vector with an element for each turn."""

    def __init__(self, counter: Value, turns: int) -> None:
        self.has_fixed_some = False
        self._counter = counter
        self._turns = turns
        self._known: dict[Value, Array | None] = {counter: np.arange(turns, dtype=INT64)}

    def gather_for(self, b: Rewriter, node: Node) -> Replacement:
        x, start, end, axes, steps = node.inputs
        listed = known(axes)
        if not _is_open_slice(node) or x.shape is None or listed is None or len(listed) != 1 or known(steps) != [1]:
            return None
        axis = axis_of(listed[0], x.rank)
        size = x.dims[axis]
        starts, ends = self._in_each_turn(start), self._in_each_turn(end)
        if size is None or starts is None or ends is None:
            return None
        firsts, lasts = (np.where(at < 0, at.astype(INT64) + size, at).clip(0, size) for at in (starts, ends))
        lengths = np.unique(np.maximum(lasts - firsts, 0))
        if len(lengths) > 1:
            return None
        self.has_fixed_some = True
        first = b.add(ops.Gather(), firsts.astype(INT64), self._counter)
        return b.add(ops.Gather(axis), x, b.add(ops.Add(), first, np.arange(lengths[0], dtype=INT64)))

    def _in_each_turn(self, x: Value, depth: int = 0) -> Array | None:
        if x not in self._known:
            is_one_number = x.type.is_static and x.type.size == 1
            self._known[x] = self._computed(x, depth) if is_one_number and depth < _LONGEST_CHAIN else None
        return self._known[x]

    def _computed(self, x: Value, depth: int) -> Array | None:
        if x.data is not None:
            return np.full(self._turns, x.data.ravel()[0])
        node = x.producer
        if node is None:
            return None
        if node.op.rearranges:
            return self._in_each_turn(node.inputs[0], depth + 1)
        if not isinstance(node.op, ops.Elementwise | ops.Cast):
            return None
        operands = [each for y in node.inputs if (each := self._in_each_turn(y, depth + 1)) is not None]
        return node.op.apply(operands, [x.dtype])[0] if len(operands) == len(node.inputs) else None
