"""Operators that own graphs: a branch, a loop, and a part of a graph that waits for its sizes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from workbench.errors import ModelError, require
from workbench.graph.bodies import bound, inlined
from workbench.graph.builder import GraphBuilder
from workbench.graph.evaluate import evaluate_graph
from workbench.graph.graph import Graph, Op, Value
from workbench.limits import MAX_ROWS, require_memory
from workbench.ops.axes import one_number
from workbench.ops.sequences import SequenceType, common_type
from workbench.tensors.types import BOOL, INT64, OBJECT, Array, TensorType

__all__ = ["Deferred", "If", "Loop", "Nested"]

# Given a turn's number and the carried values, it returns the outputs of a loop's body.
Turn: TypeAlias = Callable[[int, Sequence[Array]], Sequence[Array]]

_ARRAY_OVERHEAD = 128  # bytes that NumPy takes for an array, beside its elements


class Nested(Op):
    """The base of those that have `bodies`. The runtime gives each body a plan of its own."""

    foldable = False  # a loop might never end

    @property
    def attributes(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class If(Nested):
    """The first input is the condition. Both branches take all the other inputs."""

    then: Graph = field(repr=False)
    otherwise: Graph = field(repr=False)

    @property
    def bodies(self) -> tuple[Graph, ...]:
        return self.then, self.otherwise

    def expand(self, b: GraphBuilder, condition: Value, *operands: Value) -> list[Value] | None:
        data = condition.data
        if data is None or data.size != 1:
            return None
        return inlined(b, self.then if data.item() else self.otherwise, operands)

    def infer(self, condition: Value, *operands: Value) -> tuple[TensorType, ...]:
        """A branch that cannot take these operands is an error only if it is chosen, so it has no say in the types."""
        _check_condition(condition)
        results = []
        problems = []
        for branch in self.bodies:
            try:
                results.append([y.type for y in bound(branch, operands).outputs])
            except ModelError as problem:
                problems.append(problem)
        if not results:
            raise problems[0]
        require(len({len(types) for types in results}) == 1, "its branches differ in their number of results")
        return tuple(reduce(common_type, types) for types in zip(*results, strict=True))

    def evaluate(self, condition: Array, *operands: Array) -> tuple[Array, ...]:
        return tuple(evaluate_graph(self.then if condition.item() else self.otherwise, operands))


@dataclass(frozen=True)
class Loop(Nested):
    """Repeats `body` while a condition holds, for at most a number of turns.

    | | takes | gives |
    |---|---|---|
    | the loop | the most turns, whether to start, `carried` values, fixed values | the last carried values, stacks |
    | its body | the turn's number, the carried values, the fixed values | whether to go on, carried values, layers |

    A stack has one layer from each turn, along a new first axis. Layers that are sequences are chained instead.
    """

    body: Graph = field(repr=False)
    carried: int

    @property
    def bodies(self) -> tuple[Graph, ...]:
        return (self.body,)

    def body_for(self, operands: Sequence[Value]) -> Graph:
        """The body, with what holds for these operands in every turn. A size that a turn may change is left open."""
        carried = [x.type for x in operands[: self.carried]]
        while True:
            body = bound(self.body, [self.body.inputs[0], *map(Value, carried), *operands[self.carried :]])
            widened = [common_type(kind, y.type) for kind, y in zip(carried, body.outputs[1:], strict=False)]
            if widened == carried:
                return body
            carried = widened

    def infer(self, most: Value, start: Value, *operands: Value) -> tuple[TensorType, ...]:
        one_number(most, "the number of turns")
        require(most.dtype in (INT64, OBJECT), f"the number of turns must be int64, not {most.dtype}")
        _check_condition(start)
        body = self.body
        with suppress(ModelError):  # it is an error only if the loop takes a turn
            body = self.body_for(operands)
        _check_condition(body.outputs[0])
        pairs = zip(operands[: self.carried], body.outputs[1:], strict=False)
        carried = [common_type(first.type, last.type) for first, last in pairs]
        turns = _turns(most, start, body.outputs[0])
        return (*carried, *(_stack_type(y.type, turns) for y in body.outputs[1 + self.carried :]))

    def evaluate(self, most: Array, start: Array, *operands: Array) -> tuple[Array, ...]:
        def turn(number: int, carried: Sequence[Array]) -> list[Array]:
            return evaluate_graph(self.body, [np.array(number, INT64), *carried, *operands[self.carried :]])

        types = [_stack_type(y.type, None) for y in self.body.outputs[1 + self.carried :]]
        return tuple(repeat(turn, most.item(), start.item(), operands[: self.carried], types))


@dataclass(frozen=True)
class Deferred(Nested):
    """Nodes whose sizes only a run can tell. The values of the inputs at `deciding` are among what decides them.

    If they are `exact`, every backend gives the very same bits for them.
    """

    body: Graph = field(repr=False)
    deciding: tuple[int, ...]
    exact: bool

    @property
    def bodies(self) -> tuple[Graph, ...]:
        return (self.body,)

    def infer(self, *inputs: Value) -> tuple[TensorType, ...]:
        return tuple(y.type for y in self.body.outputs)

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        return tuple(evaluate_graph(self.body, inputs))


def repeat(turn: Turn, most: int, going: bool, carried: Sequence[Array], stacks: Sequence[TensorType]) -> list[Any]:
    """The results of a loop. `stacks` are the types of its stacks, which say what those are if it takes no turn."""
    count = len(carried)
    history = []
    number = 0
    while going and number < most:
        results = turn(number, carried)
        going = results[0].item()
        carried = results[1 : 1 + count]
        number += 1
        if stacks:
            history.append(results[1 + count :])
            if number.bit_count() == 1:
                require_room(number, most, sum(getattr(layer, "nbytes", 0) + _ARRAY_OVERHEAD for layer in history[-1]))
    return [*carried, *(_stacked([layers[at] for layers in history], kind) for at, kind in enumerate(stacks))]


def require_room(turns: int, most: int, bytes_a_turn: int) -> None:
    """Raise `ModelError` unless a loop can keep the layers of as many turns again, and then stack them all."""
    require_memory(bytes_a_turn * (turns + 2 * min(turns, most - turns)), f"going on after {turns:,} turns")


def _check_condition(condition: Value) -> None:
    one_number(condition, "the condition")
    require(condition.dtype in (BOOL, OBJECT), f"the condition must be bool, not {condition.dtype}")


def _turns(most: Value, start: Value, going: Value) -> int | None:
    """How many turns a loop takes, if that is known before it runs."""
    if most.data is None or most.data.item() > MAX_ROWS:
        return None
    never_stops = all(flag.data is not None and flag.data.item() for flag in (start, going))
    return max(int(most.data.item()), 0) if never_stops else None


def _stack_type(layer: TensorType, turns: int | None) -> TensorType:
    return layer if layer.shape is None else layer.with_shape((turns, *layer.shape))


def _stacked(layers: Sequence[Array], kind: TensorType) -> Array | list[Array]:
    if isinstance(kind, SequenceType):
        return list(chain.from_iterable(layers))
    if not layers:
        return np.empty([0, *(size or 0 for size in (kind.shape or ())[1:])], kind.dtype)
    require(len({layer.shape for layer in layers}) == 1, "a result that it stacks changes its shape from turn to turn")
    return np.array(layers, kind.dtype)
