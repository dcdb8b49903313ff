"""A model made ready to run on chosen backends."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from threading import get_native_id
from time import perf_counter_ns
from typing import Any, NoReturn, Self
from weakref import WeakSet, finalize

import numpy as np

from workbench.backends import backend_named
from workbench.backends.base import Backend, NotFiniteError, Options, Segment
from workbench.backends.memory import is_placeable
from workbench.errors import BindingError, InputError
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph
from workbench.limits import reports_memory, require_memory_for_input
from workbench.passes.specialise import shape_inputs
from workbench.runtime.binding import bind_side, device_ends, staged
from workbench.runtime.buffers import SessionBuffer
from workbench.runtime.call import Call
from workbench.runtime.callbacks import Callback, run_with_callbacks
from workbench.runtime.counters import count_steps, event_names
from workbench.runtime.execute import Execution
from workbench.runtime.feeds import Feed, arrays_of, check_names, shapes_of
from workbench.runtime.outputs import Outputs
from workbench.runtime.plan import Plan, Request
from workbench.runtime.planner import Planner
from workbench.runtime.profile import Profile
from workbench.runtime.recent_plans import RecentPlans
from workbench.runtime.recorder import Recording, events_of
from workbench.runtime.turns import Turns
from workbench.tensors.layout import aligned_empty, working_memory
from workbench.tensors.types import Array, Shape
from workbench.wording import plural, printable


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
        precision: str = "float32",
        winograd: bool = True,
        load_ns: int = 0,
    ) -> None:
        check_names(outputs, lowered.tensors, "tensor")
        self.backends, self.threads, self.precision, self.load_ns = tuple(backends), threads, precision, load_ns
        made = [backend_named(name, threads) for name in backends]
        self._planner = Planner(source, lowered, made, precision)
        self._release = finalize(self, _close_all, self._planner.backends)
        self._graph = lowered.cut(outputs)
        self._shape_inputs = shape_inputs(self._graph)
        self._options, self._plans = Options(winograd), RecentPlans()
        self._latest: Plan | None = None
        self._arena, self._turns = aligned_empty(0), Turns(self._free)
        self._lent: WeakSet[Call | SessionBuffer] = WeakSet()
        self._planner.check(self._graph)
        self._latest_shapes = given = shapes_of(shapes, lowered.inputs)
        if not self._shape_inputs and all(shape is not None and None not in shape for shape in given):
            self._latest = self._plan(Request(self._graph, given, {}, self._options))

    @property
    def plan(self) -> Plan:
        """The plan for the latest input shapes."""
        self._turns.check_open()
        if self._latest is None:
            raise InputError("there is no plan while input sizes are open; run once, or compile with shapes=")
        return self._latest

    @property
    def source(self) -> SourceGraph:
        """The model, as its file has it."""
        return self._planner.source

    @property
    def graph(self) -> Graph:
        """What the session computes, in our operators and before any pass."""
        return self._graph

    @reports_memory
    def run(self, inputs: Feed, *, before: Callback | None = None, after: Callback | None = None) -> Outputs:
        """Compute the outputs from an array, or from a dict of them by input name. The inputs are never changed.

        `before` and `after` are called around each of the model's own nodes, with an object that has its `name`,
        `op_type`, `inputs` and `outputs`. Such a run keeps every tensor and takes no shortcuts, so it is slower.
        """
        arrays, names = arrays_of(inputs, self._graph.inputs), self._graph.output_names
        if before is None and after is None:
            return Outputs(names, self._turns.take(self._run, arrays))
        execution, steps = self._turns.take(self._step_by_step, arrays)
        run_with_callbacks(execution, steps, self._turns, self._planner.lowered, before, after)
        return Outputs(names, execution.outputs[: len(names)])

    @reports_memory
    def trace(self, inputs: Feed, names: Iterable[str] | None = None) -> dict[str, Array]:
        """The named source tensors, as the model's author would see them; by default every input and activation.

        They are computed by this session's backends, with a plan that does not fuse them away.
        """
        arrays = arrays_of(inputs, self._graph.inputs)
        names = self.activations() if names is None else [names] if isinstance(names, str) else list(names)
        check_names(names, self._planner.lowered.tensors, "tensor")
        request = self._request(self._planner.lowered.cut(names), arrays)
        tensors = self._turns.take(lambda: self._run_plan(self._planner.plan(request), arrays))
        return dict(zip(names, tensors, strict=True))

    @reports_memory
    def profile(self, inputs: Feed, runs: int = 10, *, counters: Iterable[str] = ()) -> Profile:
        """Time every step of `runs` runs, after one to warm up.

        `counters` names Linux perf events, such as "cycles" and "instructions", to count in each step of further runs.
        """
        arrays = arrays_of(inputs, self._graph.inputs)
        return self._turns.take(lambda: self._profile(self._execution(self._plan_for(arrays), arrays), runs, counters))

    @reports_memory
    def bind(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        copy_inputs: bool | None = None,
        copy_outputs: bool | None = None,
    ) -> Call:
        """Tie a buffer to every input and output, and return a call with `run()` and `profile()`.

        A buffer is a NumPy array, anything with the buffer protocol or DLPack, an array on the GPU, or one from
        `buffer`. As in NumPy, `True` always copies, `None` copies if it must, and `False` never does: kernels then use
        the caller's memory, or `BindingError` says why they cannot. An output that is also an input or another output
        is always copied.
        """
        graph, device = self._graph, self._planner.device
        if self._shape_inputs:
            name = graph.inputs[self._shape_inputs[0]].name
            raise BindingError(f"input {name!r} decides the sizes of other tensors, so it cannot be bound; use run")
        sources = bind_side("input", inputs, [x.name for x in graph.inputs], graph.inputs, copy_inputs, device)
        arrays = [source.array for source in sources]

        def tie() -> Call:
            plan = self._plan_for(arrays)
            targets = bind_side("output", outputs, graph.output_names, plan.graph.outputs, copy_outputs, device)
            if ends := device_ends(sources, targets, plan):
                plan = self._plan(replace(plan.request, ends=ends))
            results = [target.array for target in targets]
            execution = Execution(plan, self._arena_for(plan), arrays, results, staged(sources, targets, plan))
            self._lent.add(call := Call(execution, sources, targets, self._turns, self._execute, self._profile))
            return call

        return self._turns.take(tie)

    def buffer(self, name: str, access: str = "both") -> SessionBuffer:
        """Memory for an input or an output, of its size in the latest plan, which `bind` takes and never has to copy.

        `access` is what the caller will do inside `with buffer.map() as array`: "read", "write" or "both".
        """
        graph = self.plan.graph
        values = dict(zip(graph.output_names, graph.outputs, strict=True)) | {x.name: x for x in graph.inputs}
        check_names([name], values, "input or output")
        if not is_placeable(values[name]):
            raise BindingError(f"{name!r} is not numeric, or has a size that depends on the data; use session.run")

        def lend() -> SessionBuffer:
            value, device = values[name], self.plan.device_for(name)
            self._lent.add(buffer := SessionBuffer(name, value.sizes, value.dtype, access, self._turns, device))
            return buffer

        return self._turns.take(lend)

    def activations(self) -> list[str]:
        """The names of the source tensors that a run reads or computes."""
        live = {*self._graph.inputs, *(value for node in self._graph.nodes for value in node.outputs)}
        return [name for name, value in self._planner.lowered.tensors.items() if value in live]

    def thread_ids(self) -> list[int]:
        """The system's ids of the caller's thread and of those that the runs so far have started."""
        return [get_native_id(), *(each for backend in self._planner.backends for each in backend.thread_ids())]

    def close(self) -> None:
        """Free the session's memory and threads, once any run has ended. Its calls and buffers go with it."""
        self._turns.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise InputError("a session cannot be pickled or copied; send the model or a pipeline, and compile it there")

    def __repr__(self) -> str:
        state = "closed" if self._turns.closed else plural(self.threads, "thread")
        return f"<Session of {printable(self._planner.source.name)} on {', '.join(self.backends)}: {state}>"

    def _free(self) -> None:
        self._release()
        for lent in self._lent:
            lent._release()
        self._plans, self._latest, self._arena = RecentPlans(), None, aligned_empty(0)

    def _request(self, graph: Graph, arrays: Sequence[Array]) -> Request:
        deciding = self._shape_inputs if graph is self._graph else shape_inputs(graph)
        return Request(graph, _shapes(graph, arrays), {at: arrays[at].copy() for at in deciding}, self._options)

    # The methods from here on need the caller to have its turn.

    def _plan_for(self, arrays: Sequence[Array]) -> Plan:
        shapes = _shapes(self._graph, arrays)
        if self._latest is None or self._shape_inputs or shapes != self._latest_shapes:
            self._latest, self._latest_shapes = self._plan(self._request(self._graph, arrays)), shapes
        return self._latest

    def _plan(self, request: Request) -> Plan:
        key = request.key
        self._plans.keep(key, plan := self._plans.get(key) or self._planner.plan(request))
        return plan

    def _arena_for(self, plan: Plan) -> Array:
        if len(self._arena) < plan.arena_bytes:  # one arena serves all the plans
            self._arena = aligned_empty(0)  # the old one and the new one need not fit together
            require_memory_for_input(plan.arena_bytes + plan.output_bytes)
            self._arena = working_memory(plan.arena_bytes)
        return self._arena

    def _execution(self, plan: Plan, arrays: Sequence[Array]) -> Execution:
        return Execution.with_new_outputs(plan, self._arena_for(plan), arrays)

    def _step_by_step(self, arrays: Sequence[Array]) -> tuple[Execution, list[Segment]]:
        """A run that keeps every tensor. It cannot start again once a callback has seen some, so it has no Winograd."""
        graph = self._planner.lowered.cut([*self._graph.output_names, *self.activations()])
        plan = self._planner.plan(self._request(graph, arrays).without_winograd())
        require_memory_for_input(plan.arena_bytes + plan.output_bytes)
        arena = aligned_empty(plan.arena_bytes)  # of its own, so that a callback may use this session
        return Execution.with_new_outputs(plan, arena, arrays), self._planner.one_by_one(plan)

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        return self._run_plan(self._plan_for(arrays), arrays)

    def _run_plan(self, plan: Plan, arrays: Sequence[Array]) -> list[Array]:
        return self._execute(self._execution(plan, arrays))

    def _execute(self, execution: Execution) -> list[Array]:
        try:
            return execution.run()
        except NotFiniteError:
            return self._without_winograd(execution).run()

    def _profile(self, execution: Execution, runs: int, counters: Iterable[str]) -> Profile:
        if not isinstance(runs, int | np.integer) or runs < 1:
            raise InputError(f"runs must be at least 1, and a whole number, not {runs!r}")
        events, recordings, plan = event_names(counters), [], execution.plan
        try:
            for _ in range(1 + runs):
                recordings.append(recording := Recording())
                execution.run(recording)
                recording.end_ns = perf_counter_ns()
            steps = self._planner.one_by_one(plan) if events else []
            counts = count_steps(execution, steps, self.thread_ids(), events, runs)
        except NotFiniteError:
            return self._profile(self._without_winograd(execution), runs, events)
        return Profile(plan, events_of(recordings[1:]), self.threads, self.load_ns, counts)

    def _without_winograd(self, execution: Execution) -> Execution:
        request = execution.plan.request.without_winograd()
        plan = self._plan(request) if request.graph is self._graph else self._planner.plan(request)
        return execution.again(plan, self._arena_for(plan))


def _shapes(graph: Graph, arrays: Sequence[Array]) -> list[Shape | None]:
    return [x.shape if x.dtype.hasobject else array.shape for x, array in zip(graph.inputs, arrays, strict=True)]


def _close_all(backends: Iterable[Backend]) -> None:
    for backend in backends:
        backend.close()
