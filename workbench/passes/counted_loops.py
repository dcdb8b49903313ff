"""Gives fixed sizes to what is in a loop, and to what comes out of it, where its turns can be counted ahead.

| The loop has | Which leaves open | It becomes |
|---|---|---|
| a counter, and the condition `i < n` | the length of its stacks | a loop of so many turns |
| `x[i : i + 1]` | the slice's length, which is cut short at the end of the axis | a Gather |
| `y[i] = row` | the length of `y`, if that is spelt with slices; and each turn copies all of `y` | a stack of rows |
"""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench import ops
from workbench.errors import ModelError
from workbench.graph.graph import Graph, Node, Value, needed
from workbench.graph.rewriter import Replacement, Rewriter, rewrite, rule
from workbench.ops.axes import axes_of, known
from workbench.passes.loops import after_copies, is_only_carried, with_layers
from workbench.passes.turn_numbers import TurnNumbers
from workbench.tensors.types import BOOL, INT64, Array

_MOST_TURNS = 1 << 16  # that are counted ahead


def fix_sizes_in_loops(graph: Graph) -> Graph:
    if not any(isinstance(node.op, ops.Loop) for node in graph.nodes):
        return graph
    return rewrite(graph, [_fix_sizes], retype=True)


@rule(ops.Loop)
def _fix_sizes(b: Rewriter, node: Node) -> Replacement:
    op = node.op
    assert isinstance(op, ops.Loop)
    limit, start, *operands = node.inputs
    first = operands[: op.carried]
    if limit.data is None or limit.data.item() <= 0:
        return None
    try:
        body = op.body_for(operands)
        turns = _turns_taken(body, first, limit.data.item()) if start.data is not None and start.data.item() else None
        most = turns or limit.data.item()
        if most > _MOST_TURNS:
            return None
        numbers = TurnNumbers(body, first, most)
        body = rewrite(body, [rule(ops.Slice)(partial(_gathers_for, numbers, body.inputs[0]))], retype=True)
        rows = {at: row for at, x in enumerate(first) if turns and (row := _row_written(body, at, x, numbers))}
    except ModelError:  # a run will report it, if the loop takes a turn
        return None
    if turns is None:
        return b.add_many(ops.Loop(body, op.carried), *node.inputs)
    results = with_layers(b, _never_stopping(b, body), op.carried, [b.constant(turns, INT64), start, *operands], rows)
    for at in rows:
        results[at] = b.add(ops.Reshape(allow_zero=True), results[at], first[at].sizes)
    return results


def _turns_taken(body: Graph, first: list[Value], most: int) -> int | None:
    """By a loop that starts, if the data has no say in it."""
    going = TurnNumbers(body, first, min(most, _MOST_TURNS)).of(body.outputs[0])
    if going is None:
        return None
    if not going.all():
        return int(going.argmin()) + 1
    return most if most <= _MOST_TURNS else None


def _never_stopping(b: Rewriter, body: Graph) -> Graph:
    """The body without its condition, which has been computed ahead."""
    outputs = (b.constant(True, BOOL), *body.outputs[1:])
    condition = {name for node in needed(body.nodes, body.outputs[:1]) for name in node.origin}
    return replace(body, nodes=needed(body.nodes, outputs), outputs=outputs, folded=body.folded | condition)


def _gathers_for(numbers: TurnNumbers, number: Value, b: Rewriter, node: Node) -> Replacement:
    x = node.inputs[0]
    if all(bound.constant is not None for bound in node.inputs[1:3]) or x.shape is None:
        return None
    windows = _windows(node, x, numbers)
    if windows is None or any(lengths.min() < lengths.max() for _, lengths in windows.values()):
        return None
    for axis, (firsts, lengths) in windows.items():
        first = b.add(ops.Gather(), firsts, number)
        x = b.add(ops.Gather(axis), x, b.add(ops.Add(), first, np.arange(lengths[0], dtype=INT64)))
    return x


def _windows(node: Node, x: Value, numbers: TurnNumbers) -> dict[int, tuple[Array, Array]] | None:
    """For each axis of `x` that a Slice cuts, where the part begins in each turn, and how long it is."""
    starts, ends = map(numbers.of, node.inputs[1:3])
    axes, steps = map(known, node.inputs[3:])
    if starts is None or ends is None or axes is None or steps != [1] * len(axes):
        return None
    if not starts.shape[1] == ends.shape[1] == len(axes):
        return None
    windows = {}
    for axis, *bounds in zip(axes_of(axes, x.rank), starts.T.astype(INT64), ends.T.astype(INT64), strict=True):
        size = x.dims[axis]
        if size is None:
            return None
        firsts, lasts = (np.where(at < 0, at + size, at).clip(0, size) for at in bounds)
        lengths = np.maximum(lasts - firsts, 0)
        if lengths.min() < size:
            windows[axis] = firsts, lengths
    return windows


def _row_written(body: Graph, at: int, first: Value, numbers: TurnNumbers) -> Value | None:
    """`row`, if all that the body does with a carried tensor is `y[number] = row`, and the turns fill the whole."""
    if not first.type.is_static or first.sizes[:1] != (numbers.turns,):
        return None
    y = after_copies(body, body.inputs[1 + at])
    readers = body.readers[y]
    if not readers or y in body.output_set:
        return None
    writer = readers[0] if len(readers) == 1 else body.sole_reader(readers[0].output)
    if writer is None or not is_only_carried(body, writer.output, at):
        return None
    if writer.op == ops.ScatterND() and len(readers) == 1 and writer.inputs[0] is y:
        _, index, row = writer.inputs
        places = numbers.of(index)
        is_in_place = places is not None and np.array_equal(places, np.arange(numbers.turns)[:, None])
        return row if is_in_place and row.type.is_static and row.type.size * numbers.turns == first.type.size else None
    if writer.op == ops.Concat(0) and len(writer.inputs) == 3:
        head, row, tail = writer.inputs
        slices = [x.producer for x in (head, tail) if x.producer is not None and body.sole_reader(x) is writer]
        is_around = set(slices) == set(readers) and _are_around_the_row(slices, first, numbers)
        return row if is_around and row.shape == (1, *first.sizes[1:]) else None
    return None


def _are_around_the_row(nodes: list[Node], y: Value, numbers: TurnNumbers) -> bool:
    """Whether they are `y[:number]` and `y[number + 1 :]`, between which TensorFlow Lite puts a row."""
    if len(nodes) != 2 or not all(isinstance(node.op, ops.Slice) for node in nodes):
        return False
    number = np.arange(numbers.turns)
    wanted = [(0 * number, number), (number + 1, number[::-1])]
    found = [_windows(node, y, numbers) or {} for node in nodes]
    return all(each.keys() == {0} and np.array_equal(each[0], pair) for each, pair in zip(found, wanted, strict=True))
