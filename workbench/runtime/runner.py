"""The inside of a session: its plans and its arena, and how one of those plans is run."""

from collections.abc import Iterable, Sequence
from threading import get_native_id
from time import perf_counter_ns
from typing import Protocol
from weakref import WeakSet, finalize

import numpy as np

from workbench.backends.base import Backend, NotFiniteError, Options, Segment
from workbench.errors import InputError
from workbench.graph.graph import Graph
from workbench.graph.modules import Modules
from workbench.limits import require_memory_for_input
from workbench.passes.specialise import shape_inputs
from workbench.runtime.arena import Arena
from workbench.runtime.counters import count_steps, event_names
from workbench.runtime.execute import Execution
from workbench.runtime.plan import Plan, Request
from workbench.runtime.planning.planner import Planner
from workbench.runtime.profile import Profile
from workbench.runtime.recent_plans import RecentPlans
from workbench.runtime.recorder import Recording, events_of
from workbench.runtime.turns import Turns
from workbench.tensors.layout import aligned_empty
from workbench.tensors.types import Array, Shape


class Loan(Protocol):
    """A call or a buffer, which holds some of the session's memory until the session closes."""

    def _release(self) -> None: ...


class Runner:
    """Owns all that a session's runs use. `graph` is what the session computes, and `latest` its latest plan."""

    def __init__(self, planner: Planner, graph: Graph, options: Options, threads: int, load_ns: int) -> None:
        self.planner = planner
        self.graph = graph
        self.shape_inputs = shape_inputs(graph)
        self.latest: Plan | None = None
        self.turns = Turns(self._free)
        self.loans: WeakSet[Loan] = WeakSet()
        self._options = options
        self._threads = threads
        self._load_ns = load_ns
        self._plans = RecentPlans[Plan]()
        self.gradient_plans = RecentPlans[Plan]()
        self._arena = Arena()
        self._close_backends = finalize(self, _close_all, planner.backends)

    def plan_ahead(self, shapes: Sequence[Shape | None]) -> None:
        """Make the first plan now, if these input shapes settle it."""
        if not self.shape_inputs and all(shape is not None and None not in shape for shape in shapes):
            self.latest = self.plan(Request(self.graph, shapes, {}, self._options))

    def activations(self) -> list[str]:
        live = {*self.graph.inputs, *(value for node in self.graph.nodes for value in node.outputs)}
        return [name for name, value in self.planner.lowered.tensors.items() if value in live]

    def thread_ids(self) -> list[int]:
        return [get_native_id(), *(each for backend in self.planner.backends for each in backend.thread_ids())]

    def request(self, graph: Graph, arrays: Sequence[Array]) -> Request:
        """What it takes to plan this graph, or a cut of it, for these inputs."""
        deciding = self.shape_inputs if graph is self.graph else shape_inputs(graph)
        return Request(graph, _shapes(graph, arrays), {at: arrays[at].copy() for at in deciding}, self._options)

    # The methods from here on need the caller to have its turn.

    def plan_for(self, arrays: Sequence[Array]) -> Plan:
        """The session's plan for these inputs, which becomes the latest."""
        shapes = _shapes(self.graph, arrays)
        if self.latest is None or self.shape_inputs or shapes != self.latest.request.shapes:
            self.latest = self.plan(self.request(self.graph, arrays))
        return self.latest

    def plan(self, request: Request) -> Plan:
        """A recent plan if there is one, or else a new one."""
        key = request.key
        plan = self._plans.get(key) or self.planner.plan(request)
        self._plans.keep(key, plan)
        return plan

    def arena_for(self, plan: Plan) -> Array:
        return self._arena.block_for(plan)

    def execution(self, plan: Plan, arrays: Sequence[Array]) -> Execution:
        return Execution.with_new_outputs(plan, self.arena_for(plan), arrays)

    def step_by_step(self, arrays: Sequence[Array]) -> tuple[Execution, list[Segment]]:
        """A run that keeps every tensor. It cannot start again once a callback has seen some, so it has no Winograd."""
        outputs = Modules(self.planner.source).tensors(self.graph.output_names, self.planner.lowered.tensors)
        graph = self.planner.lowered.cut([*outputs, *self.activations()])
        plan = self.planner.plan(self.request(graph, arrays).without_winograd())
        require_memory_for_input(plan.arena_bytes + plan.output_bytes)
        arena = aligned_empty(plan.arena_bytes)  # of its own, so that a callback may use this session
        return Execution.with_new_outputs(plan, arena, arrays), self.planner.one_by_one(plan)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return self.run_plan(self.plan_for(arrays), arrays)

    def run_plan(self, plan: Plan, arrays: Sequence[Array]) -> list[Array]:
        return self.execute(self.execution(plan, arrays))

    def execute(self, execution: Execution) -> list[Array]:
        """Run it; and again the direct way, if Winograd met an infinity or a NaN."""
        try:
            return execution.run()
        except NotFiniteError:
            return self._without_winograd(execution).run()

    def profile(self, execution: Execution, runs: int, counters: Iterable[str]) -> Profile:
        check_runs(runs)
        events = event_names(counters)
        recordings = []
        plan = execution.plan
        try:
            if plan.has_inner_steps:  # some of those are planned only when their sizes come a second time
                execution.run()
            for _ in range(1 + runs):
                recordings.append(recording := Recording())
                execution.run(recording)
                recording.end_ns = perf_counter_ns()
            execution.frame.tallies = None
            steps = self.planner.one_by_one(plan) if events else []
            counts = count_steps(execution, steps, self.thread_ids(), events, runs)
        except NotFiniteError:
            return self.profile(self._without_winograd(execution), runs, events)
        timeline = events_of(recordings[1:], len(plan.steps))
        inner = {event.step for event in timeline if event.step}.difference(plan.steps)
        counts = {name: (*each, *[0] * len(inner)) for name, each in counts.items()}  # the outer step has theirs
        return Profile(plan, timeline, self._threads, self._load_ns, counts)

    def _without_winograd(self, execution: Execution) -> Execution:
        request = execution.plan.request.without_winograd()
        plan = self.plan(request) if request.graph is self.graph else self.planner.plan(request)
        return execution.again(plan, self.arena_for(plan))

    def _free(self) -> None:
        self._close_backends()
        for loan in self.loans:
            loan._release()
        self._plans = RecentPlans()
        self.gradient_plans = RecentPlans()
        self.latest = None
        self._arena.clear()
        self.planner.release()


def check_runs(runs: object) -> None:
    if not isinstance(runs, int | np.integer) or runs < 1:
        raise InputError(f"runs must be at least 1, and a whole number, not {runs!r}")


def _shapes(graph: Graph, arrays: Sequence[Array]) -> list[Shape | None]:
    return [x.shape if x.dtype.hasobject else array.shape for x, array in zip(graph.inputs, arrays, strict=True)]


def _close_all(backends: Iterable[Backend]) -> None:
    for backend in backends:
        backend.close()
