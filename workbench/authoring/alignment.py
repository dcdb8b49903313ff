"""Pairs the nodes of two graphs as a text diff pairs lines, so that one inserted node leaves the others paired."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from workbench.graph.graph import Node, Value
from workbench.tensors.types import Array


class Traits(NamedTuple):
    """What can be alike in two nodes."""

    op: Hashable
    attributes: Hashable
    shapes: Hashable
    weights: Hashable
    name: Hashable


WORTH = np.array(Traits(op=6, attributes=2, shapes=1, weights=3, name=3))  # of each trait that two nodes share


def walk(outputs: Iterable[Value]) -> list[Node]:
    """The nodes that the outputs need, producers first, in an order that the wiring alone decides."""
    order = []
    seen = set()
    stack = [(y.producer, False) for y in reversed(list(outputs))]
    while stack:
        node, inputs_done = stack.pop()
        if node is not None and inputs_done:
            order.append(node)
        elif node is not None and node not in seen:
            seen.add(node)
            stack += [(node, True), *((x.producer, False) for x in reversed(node.inputs))]
    return order


def align(first: Sequence[Traits], second: Sequence[Traits]) -> dict[int, int]:
    """For each item of `first` that has a counterpart in `second`, the counterpart's index."""
    shorter = min(len(first), len(second))
    head = next((at for at in range(shorter) if first[at] != second[at]), shorter)
    tail = next((at for at in range(shorter - head) if first[-1 - at] != second[-1 - at]), shorter - head)
    pairs = {at: at for at in range(head)} | {len(first) - at: len(second) - at for at in range(1, tail + 1)}
    a = first[head : len(first) - tail]
    b = second[head : len(second) - tail]
    twins = _twins(a, b)
    return pairs | {head + i: head + j for i, j in (_in_order(a, b, twins) | twins).items()}


def _twins(a: Sequence[Traits], b: Sequence[Traits]) -> dict[int, int]:
    """Items with a name or weights that are the same in all traits, and unique. They pair even if they have moved."""
    in_a = Counter(a)
    in_b = Counter(b)
    place = {item: j for j, item in enumerate(b)}
    return {i: place[item] for i, item in enumerate(a) if in_a[item] == in_b[item] == 1 and (item.name or item.weights)}


def _in_order(a: Sequence[Traits], b: Sequence[Traits], twins: dict[int, int]) -> dict[int, int]:
    """The pairs, none crossing another, whose shared traits are worth most: a weighted longest common subsequence."""
    codes: dict[Hashable, int] = {}
    rows, columns = (_coded(side, codes) for side in (a, b))
    free = np.ones(len(b), bool)
    free[list(twins.values())] = False
    best = np.zeros(len(b) + 1, np.int64)  # of the rows so far with each prefix of the columns
    paired, skips_column = np.zeros((2, len(a), len(b)), bool)
    for i, row in enumerate(rows):
        allowed = np.arange(len(b)) == twins[i] if i in twins else free
        worth = ((columns == row) @ WORTH + 1) * allowed
        with_pair = best[:-1] + worth
        paired[i] = allowed & (with_pair > best[1:])
        here = np.maximum(with_pair, best[1:])
        best[1:] = np.maximum.accumulate(here)
        skips_column[i] = best[1:] > here
    pairs = {}
    i = len(a) - 1
    j = len(b) - 1
    while i >= 0 and j >= 0:
        if skips_column[i, j]:
            j -= 1
        elif paired[i, j]:
            pairs[i] = j
            i = i - 1
            j = j - 1
        else:
            i -= 1
    return pairs


def _coded(items: Sequence[Traits], codes: dict[Hashable, int]) -> Array:
    numbers = [[codes.setdefault(trait, len(codes)) for trait in item] for item in items]
    return np.array(numbers, np.int64).reshape(len(items), len(WORTH))
