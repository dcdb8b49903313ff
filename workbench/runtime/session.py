"""A model made ready to run on chosen backends."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from threading import RLock
from time import perf_counter_ns
from typing import Self
from weakref import finalize

from workbench.backends import backend_named
from workbench.backends.base import Backend
from workbench.errors import InputError, WorkbenchError
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph
from workbench.passes.specialise import shape_inputs
from workbench.runtime.execute import execute
from workbench.runtime.feeds import Feed, arrays_of, check_names, shapes_of
from workbench.runtime.outputs import Outputs
from workbench.runtime.plan import Plan
from workbench.runtime.planner import Planner
from workbench.runtime.profile import Profile
from workbench.runtime.recorder import Recording, events_of
from workbench.tensors.layout import aligned_empty
from workbench.tensors.types import Array, Shape

KEPT_PLANS = 8


class Session:
    """Runs a model. `Model.compile` makes one.

    It keeps plans for the last few input shapes. Threads may share it, and take turns. `close()`, or leaving a `with`
    block, frees its memory and threads at once.
    """

    def __init__(
        self,
        source: SourceGraph,
        lowered: Graph,
        *,
        shapes: Mapping[str, Sequence[int]],
        backends: Sequence[str],
        threads: int,
        outputs: Sequence[str],
        load_ns: int = 0,
    ) -> None:
        check_names(outputs, lowered.tensors, "tensor")
        self.backends, self.threads, self._load_ns = tuple(backends), threads, load_ns
        self._planner = Planner(source, lowered, [backend_named(name, threads) for name in backends])
        self._release = finalize(self, _close_all, self._planner.backends)
        self._graph = lowered.cut(outputs)
        self._shape_inputs = shape_inputs(self._graph)
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._latest: Plan | None = None
        self._arena, self._lock = aligned_empty(0), RLock()
        self._planner.check(self._graph)
        given = shapes_of(shapes, lowered.inputs)
        if not self._shape_inputs and all(shape is not None and None not in shape for shape in given):
            self._latest = self._plan(self._graph, given, {})

    @property
    def plan(self) -> Plan:
        """The plan for the latest input shapes."""
        self._check_open()
        if self._latest is None:
            raise InputError("there is no plan while input sizes are open; run once, or compile with shapes=")
        return self._latest

    def run(self, inputs: Feed) -> Outputs:
        """Compute the outputs from an array, or from a dict of them by input name. The inputs are never changed."""
        arrays = arrays_of(inputs, self._graph.inputs)
        with self._lock:
            return Outputs(self._graph.output_names, self._execute(self._plan_for(arrays), arrays))

    def trace(self, inputs: Feed, names: Iterable[str] | None = None) -> dict[str, Array]:
        """The named source tensors, as the model's author would see them; by default every input and activation.

        They are computed by this session's backends, with a plan that does not fuse them away.
        """
        lowered, arrays = self._planner.lowered, arrays_of(inputs, self._graph.inputs)
        names = self._activations() if names is None else [names] if isinstance(names, str) else list(names)
        check_names(names, lowered.tensors, "tensor")
        graph = lowered.cut(names)
        with self._lock:
            plan = self._plan(graph, _shapes(graph, arrays), {at: arrays[at] for at in shape_inputs(graph)}, keep=False)
            return dict(zip(names, self._execute(plan, arrays), strict=True))

    def profile(self, inputs: Feed, runs: int = 10) -> Profile:
        """Time every step of `runs` runs, after one to warm up."""
        if runs < 1:
            raise InputError(f"runs must be at least 1, not {runs}")
        arrays, recordings = arrays_of(inputs, self._graph.inputs), []
        with self._lock:
            plan = self._plan_for(arrays)
            for _ in range(1 + runs):
                recordings.append(Recording())
                self._execute(plan, arrays, recordings[-1])
                recordings[-1].end_ns = perf_counter_ns()
        return Profile(plan, events_of(recordings[1:]), self.threads, self._load_ns)

    def close(self) -> None:
        with self._lock:
            self._release()
            self._plans.clear()
            self._latest, self._arena = None, aligned_empty(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"{self.threads} thread{'s' * (self.threads > 1)}" if self._release.alive else "closed"
        return f"<Session of {self._planner.source.name} on {', '.join(self.backends)}: {state}>"

    def _check_open(self) -> None:
        if not self._release.alive:
            raise WorkbenchError("this session is closed; make another with model.compile()")

    def _plan_for(self, arrays: Sequence[Array]) -> Plan:
        values = {at: arrays[at] for at in self._shape_inputs}
        self._latest = self._plan(self._graph, _shapes(self._graph, arrays), values)
        return self._latest

    def _plan(self, graph: Graph, shapes: Sequence[Shape | None], values: dict[int, Array], keep: bool = True) -> Plan:
        self._check_open()
        key = (graph.output_names, *shapes, *(array.tobytes() for array in values.values()))
        plan = self._plans.get(key) or self._planner.plan(graph, shapes, values)
        if keep:
            self._plans[key] = plan
            self._plans.move_to_end(key)
            if len(self._plans) > KEPT_PLANS:
                self._plans.popitem(last=False)
        return plan

    def _execute(self, plan: Plan, arrays: Sequence[Array], recording: Recording | None = None) -> list[Array]:
        if len(self._arena) < plan.arena_bytes:  # one arena serves all the plans
            self._arena = aligned_empty(plan.arena_bytes)
        return execute(plan, self._arena, arrays, recording)

    def _activations(self) -> list[str]:
        live = {*self._graph.inputs, *(value for node in self._graph.nodes for value in node.outputs)}
        return [name for name, value in self._planner.lowered.tensors.items() if value in live]


def _shapes(graph: Graph, arrays: Sequence[Array]) -> list[Shape | None]:
    return [x.shape if x.dtype.hasobject else array.shape for x, array in zip(graph.inputs, arrays, strict=True)]


def _close_all(backends: Iterable[Backend]) -> None:
    for backend in backends:
        backend.close()
