"""The steps that run other plans: a branch, a loop, and nodes that wait for their sizes.

Each is a little Python around native code. A loop comes back to Python after each turn, or after some milliseconds if
its backend takes the turns itself, so Ctrl-C is heard.
"""

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from workbench import ops
from workbench.backends.base import OPEN_SIZES, LoopEnds, Options, Repeater, Step
from workbench.backends.memory import Frame, Memory, is_placeable
from workbench.backends.reference import python_step
from workbench.errors import InputError, ModelError
from workbench.graph.bodies import bound
from workbench.graph.constant import Constant
from workbench.graph.evaluate import evaluate_graph
from workbench.graph.graph import Graph, Node, Value
from workbench.ops.control import Turn, repeat, require_room
from workbench.runtime.arena import Arena
from workbench.runtime.execute import Execution, is_direct
from workbench.runtime.plan import Plan, Request
from workbench.runtime.recent_plans import RecentPlans
from workbench.runtime.tally import Tally
from workbench.tensors.layout import Order
from workbench.tensors.types import INT64, Array

KEPT_SIZES = 128  # plans for one group of waiting nodes; a detector's loop meets a new size for each of its 100 boxes


@dataclass(frozen=True)
class Inside:
    """What the bodies in one plan are planned with, and run on. `has_reference` says if NumPy may do their work."""

    plan: Callable[[Request], Plan]
    link_loop: Callable[[Sequence[Step], LoopEnds], Repeater | None]
    arena: Arena
    options: Options
    has_reference: bool


def nested_step(backend: str, node: Node, memory: Memory, inside: Inside) -> tuple[Step, list[Plan]]:
    """The step, and the plans of the bodies that could be made before any run."""
    orders = [_order_of(x, memory) for x in node.inputs]
    work: _Branch | _Repetition | _Waiting
    if isinstance(node.op, ops.If):
        kernel, work = "branch", _Branch(node, orders, inside)
    elif isinstance(node.op, ops.Loop):
        kernel, work = "loop", _Repetition(node, orders, inside)
    else:
        kernel, work = OPEN_SIZES, _Waiting(node, orders, inside)
    return python_step(backend, kernel, node, memory, work).credit([node]), work.plans


def _order_of(x: Value, memory: Memory) -> Order | None:
    """That in which a body finds the tensor, if that is not C order. It then needs no copy."""
    if x.constant is not None or not is_placeable(x):
        return None
    view = memory[x]
    return view.order if view.is_dense(view.order) and not view.is_dense() else None


class _Planned:
    """A graph with its plan. It is given an array for every input, and hands on those that its steps read."""

    def __init__(self, graph: Graph, orders: Sequence[Order | None], inside: Inside, always: int = 0) -> None:
        """The first inputs, `always` many, are kept even if nothing reads them."""
        read = {x for x in graph.inputs if x.constant is None and (graph.readers[x] or x in graph.output_set)}
        self._used = [(at, orders[at]) for at, x in enumerate(graph.inputs) if at < always or x in read]
        inputs = tuple(graph.inputs[at] for at, _ in self._used)
        stored = {at: order for at, (_, order) in enumerate(self._used) if order is not None}
        shapes = [x.shape for x in inputs]
        self.plan = inside.plan(Request(replace(graph, inputs=inputs), shapes, {}, inside.options, orders=stored))
        self._arena = inside.arena

    @property
    def constant_bytes(self) -> Mapping[int, int]:
        return self.plan.constant_bytes

    def execution(self, arrays: Sequence[Array], frame: Frame) -> Execution:
        inputs = [arrays[at] if order is None else arrays[at].transpose(order) for at, order in self._used]
        execution = Execution.with_new_outputs(self.plan, self._arena.block_for(self.plan), inputs)
        execution.frame.tallies = frame.tallies
        return execution

    def run(self, arrays: Sequence[Array], frame: Frame, tally: Tally | None) -> list[Array]:
        execution = self.execution(arrays, frame)
        execution.begin()
        execution.advance(self.plan.segments, tally)
        return execution.end()


class _Work:
    """What one of these steps does. In a timed run, it keeps the times of the steps inside it."""

    def __init__(self) -> None:
        self.plans: list[Plan] = []

    def __call__(self, frame: Frame, inputs: Sequence[Array]) -> list[Array]:
        tally = None if frame.tallies is None else frame.tallies[self]
        return self.run(inputs, frame, tally)

    def run(self, inputs: Sequence[Array], frame: Frame, tally: Tally | None) -> list[Array]:
        raise NotImplementedError

    def planned(self, plan: Callable[[], _Planned]) -> _Planned | str:
        """The body's plan, or else why it cannot have one. That matters only if a run comes to the body."""
        try:
            planned = plan()
        except (ModelError, InputError) as problem:
            return str(problem)
        self.plans.append(planned.plan)
        return planned


def _reached(body: _Planned | str) -> _Planned:
    if isinstance(body, str):
        raise ModelError(body)
    return body


class _Branch(_Work):
    def __init__(self, node: Node, orders: Sequence[Order | None], inside: Inside) -> None:
        super().__init__()

        def side(body: Graph) -> _Planned | str:
            return self.planned(lambda: _Planned(bound(body, node.inputs[1:]), orders[1:], inside))

        self._then, self._otherwise = map(side, node.op.bodies)

    def run(self, inputs: Sequence[Array], frame: Frame, tally: Tally | None) -> list[Array]:
        chosen = self._then if inputs[0].item() else self._otherwise
        return _reached(chosen).run(inputs[1:], frame, tally)


class _Repetition(_Work):
    def __init__(self, node: Node, orders: Sequence[Order | None], inside: Inside) -> None:
        super().__init__()
        op = node.op
        assert isinstance(op, ops.Loop)
        self._carried = op.carried
        self._stacks = [y.type for y in node.outputs[op.carried :]]
        changing = 1 + op.carried  # inputs of the body: the turn's number, and the carried values
        body_orders = [*[None] * changing, *orders[2 + op.carried :]]
        self._body = self.planned(lambda: _Planned(op.body_for(node.inputs[2:]), body_orders, inside, changing))
        self._is_steady = False  # whether the carried values keep their sizes
        self._repeater = None
        if isinstance(self._body, _Planned):
            plan = self._body.plan
            number, *before = (view for view in plan.inputs[:changing] if view is not None)
            results = list(takewhile(lambda view: view is not None, plan.outputs))
            self._is_steady = len(before) == op.carried and len(results) >= changing
            if self._is_steady and len(results) == len(plan.outputs):
                going, *others = filter(None, results)
                ends = LoopEnds(number, going, before, others[: op.carried], others[op.carried :])
                self._repeater = inside.link_loop(plan.steps, ends)

    def run(self, inputs: Sequence[Array], frame: Frame, tally: Tally | None) -> list[Array]:
        most = inputs[0].item()
        first = [_own(x) for x in inputs[2 : 2 + self._carried]]
        fixed = inputs[2 + self._carried :]
        if most <= 0 or not inputs[1].item():
            return repeat(lambda *_: [], 0, False, first, self._stacks)
        body = _reached(self._body)
        if self._repeater is not None:
            execution = body.execution([np.zeros((), INT64), *first, *fixed], frame)
            return [*first, *_stacks_from(self._repeater, execution, most, tally)]
        turn = (_turn_in_place if self._is_steady else _turn_anew)(body, first, fixed, frame, tally)
        return repeat(turn, most, True, first, self._stacks)


def _stacks_from(repeater: Repeater, execution: Execution, most: int, tally: Tally | None) -> list[Array]:
    """Have a backend take all the turns of a loop."""
    execution.begin()
    pieces = []
    number = 0
    going = True
    while going and number < most:
        turns = repeater.run(execution.frame, number, most, tally is not None)
        number += turns.taken
        going = turns.going
        if tally is not None:
            tally.add_turns(execution.plan.steps, turns.taken, turns.durations)
        if turns.stacks:
            pieces.append(turns.stacks)
            if len(pieces).bit_count() == 1:
                require_room(number, most, sum(stack.nbytes for stack in turns.stacks) // turns.taken)
    return pieces[0] if len(pieces) == 1 else [np.concatenate(parts) for parts in zip(*pieces, strict=True)]


def _own(x: Array) -> Array:
    """A copy that the loop may write to, and may return."""
    return x.copy() if isinstance(x, np.ndarray) else x


def _turn_anew(
    body: _Planned, first: Sequence[Array], fixed: Sequence[Array], frame: Frame, tally: Tally | None
) -> Turn:
    def turn(number: int, carried: Sequence[Array]) -> list[Array]:
        return body.run([np.array(number, INT64), *carried, *fixed], frame, tally)

    return turn


def _turn_in_place(
    body: _Planned, first: Sequence[Array], fixed: Sequence[Array], frame: Frame, tally: Tally | None
) -> Turn:
    """For carried values that keep their sizes. They have two sets of arrays, and each turn writes the other set."""
    counter = np.zeros((), INT64)
    count = len(first)
    even = body.execution([counter, *first, *fixed], frame)
    odd = body.execution([counter, *even.outputs[1 : 1 + count], *fixed], frame).into(dict(enumerate(first, 1)))
    even.begin()
    odd.begin()
    segments = body.plan.segments
    # A layer with a fixed size is written to the same array again two turns later.
    reused = [at for at, view in enumerate(body.plan.outputs) if at > count and view is not None]

    def turn(number: int, carried: Sequence[Array]) -> list[Array]:
        counter[()] = number
        execution = odd if number & 1 else even
        execution.advance(segments, tally)
        results = execution.end().copy()
        for at in reused:
            results[at] = results[at].copy()
        return results

    return turn


class _Waiting(_Work):
    """Plans its nodes for the sizes that each run brings, and keeps the recent plans.

    Planning takes longer than NumPy does to gather or to add some boxes. So if the session may use the reference
    backend, and that gives the very same bits, the nodes are planned only for sizes that come a second time.
    """

    def __init__(self, node: Node, orders: Sequence[Order | None], inside: Inside) -> None:
        super().__init__()
        assert isinstance(node.op, ops.Deferred)
        self._op = node.op
        self._orders = orders
        self._inside = inside
        self._open = [at for at, x in enumerate(node.inputs) if not x.type.is_static]
        self._recent = RecentPlans[_Planned](KEPT_SIZES)
        self._seen_once: deque[Hashable] = deque(maxlen=KEPT_SIZES)

    def run(self, inputs: Sequence[Array], frame: Frame, tally: Tally | None) -> list[Array]:
        key = (*[inputs[at].shape for at in self._open], *[inputs[at].tobytes() for at in self._op.deciding])
        planned = self._recent.get(key)
        if planned is None and self._op.exact and self._inside.has_reference and key not in self._seen_once:
            self._seen_once.append(key)
            return [_detached(y, inputs) for y in evaluate_graph(self._op.body, inputs)]
        planned = planned or _Planned(self._sized(inputs), self._orders, self._inside)
        self._recent.keep(key, planned)
        return planned.run(inputs, frame, tally)

    def _sized(self, inputs: Sequence[Array]) -> Graph:
        body = self._op.body
        operands = [Value(replace(x.type, shape=array.shape)) for x, array in zip(body.inputs, inputs, strict=True)]
        for at in self._op.deciding:
            operands[at].constant = Constant(inputs[at].copy())
        return bound(body, operands)


def _detached(result: Array, inputs: Sequence[Array]) -> Array:
    """A result may be an input or a view of one, whose memory later steps reuse."""
    is_new = result.flags.owndata and not any(result is x for x in inputs)
    return result if is_new and is_direct(result) else result.copy()
