"""A model made ready to run on chosen backends."""

import os
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from threading import RLock, get_native_id
from time import perf_counter_ns
from typing import Any, NoReturn, Self
from weakref import WeakSet, finalize

import numpy as np

from workbench.backends import backend_named
from workbench.backends.base import Backend
from workbench.backends.memory import is_placeable
from workbench.errors import BindingError, InputError, WorkbenchError
from workbench.graph.collector import collector_paused
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph
from workbench.limits import reports_memory
from workbench.passes.specialise import shape_inputs
from workbench.runtime.binding import bind_side, device_ends, staged
from workbench.runtime.borders import DeviceEnd
from workbench.runtime.buffers import SessionBuffer
from workbench.runtime.call import Call
from workbench.runtime.callbacks import Callback, run_with_callbacks
from workbench.runtime.counters import count_steps, event_names
from workbench.runtime.execute import Execution
from workbench.runtime.feeds import Feed, arrays_of, check_names, shapes_of
from workbench.runtime.outputs import Outputs
from workbench.runtime.plan import Plan
from workbench.runtime.planner import Planner
from workbench.runtime.profile import Profile
from workbench.runtime.recorder import Recording, events_of
from workbench.tensors.layout import aligned_empty, working_memory
from workbench.tensors.types import Array, Shape
from workbench.wording import plural, printable

KEPT_PLANS = 8
_LARGE_GRAPH = 2000  # nodes; below this, freeing what the passes drop matters more than the time that it takes
_LOCKS: WeakSet[RLock] = WeakSet()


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
        made = [backend_named(name, threads, winograd) for name in backends]
        self._planner = Planner(source, lowered, made, precision)
        self._release = finalize(self, _close_all, self._planner.backends)
        self._graph = lowered.cut(outputs)
        self._shape_inputs = shape_inputs(self._graph)
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._latest: Plan | None = None
        self._arena, self._lock = aligned_empty(0), RLock()
        _LOCKS.add(self._lock)
        self._lent: WeakSet[Call | SessionBuffer] = WeakSet()
        self._planner.check(self._graph)
        self._latest_shapes = given = shapes_of(shapes, lowered.inputs)
        if not self._shape_inputs and all(shape is not None and None not in shape for shape in given):
            self._latest = self._plan(self._graph, given, {})

    @property
    def plan(self) -> Plan:
        """The plan for the latest input shapes."""
        self._check_open()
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
        `op_type`, `inputs` and `outputs`. Such a run fuses nothing and keeps every tensor, so it is slower.
        """
        arrays, names = arrays_of(inputs, self._graph.inputs), self._graph.output_names
        with self._lock:
            if before is None and after is None:
                return Outputs(names, self._execution(self._plan_for(arrays), arrays).run())
            plan = self._plan_keeping([*names, *self.activations()], arrays)
            # An arena of its own lets a callback use this session.
            execution = Execution.with_new_outputs(plan, aligned_empty(plan.arena_bytes), arrays)
            run_with_callbacks(execution, self._planner.one_by_one(plan), self._planner.lowered, before, after)
            return Outputs(names, execution.outputs[: len(names)])

    @reports_memory
    def trace(self, inputs: Feed, names: Iterable[str] | None = None) -> dict[str, Array]:
        """The named source tensors, as the model's author would see them; by default every input and activation.

        They are computed by this session's backends, with a plan that does not fuse them away.
        """
        arrays = arrays_of(inputs, self._graph.inputs)
        names = self.activations() if names is None else [names] if isinstance(names, str) else list(names)
        check_names(names, self._planner.lowered.tensors, "tensor")
        with self._lock:
            return dict(zip(names, self._execution(self._plan_keeping(names, arrays), arrays).run(), strict=True))

    @reports_memory
    def profile(self, inputs: Feed, runs: int = 10, *, counters: Iterable[str] = ()) -> Profile:
        """Time every step of `runs` runs, after one to warm up.

        `counters` names Linux perf events, such as "cycles" and "instructions", to count in each step of further runs.
        """
        arrays = arrays_of(inputs, self._graph.inputs)
        with self._lock:
            return self._profile(self._execution(self._plan_for(arrays), arrays), runs, counters)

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
        with self._lock:
            plan = self._plan_for(arrays)
            targets = bind_side("output", outputs, graph.output_names, plan.graph.outputs, copy_outputs, device)
            if ends := device_ends(sources, targets, plan):
                plan = self._plan(graph, _shapes(graph, arrays), {}, ends=ends)
            results = [target.array for target in targets]
            execution = Execution(plan, self._arena_for(plan), arrays, results, staged(sources, targets, plan))
            buffers = [each for each in (*inputs.values(), *outputs.values()) if isinstance(each, SessionBuffer)]
            self._lent.add(call := Call(execution, buffers, [y.result for y in targets], self._lock, self._profile))
        return call

    def buffer(self, name: str, access: str = "both") -> SessionBuffer:
        """Memory for an input or an output, of its size in the latest plan, which `bind` takes and never has to copy.

        `access` is what the caller will do inside `with buffer.map() as array`: "read", "write" or "both".
        """
        graph = self.plan.graph
        values = dict(zip(graph.output_names, graph.outputs, strict=True)) | {x.name: x for x in graph.inputs}
        check_names([name], values, "input or output")
        if not is_placeable(values[name]):
            raise BindingError(f"{name!r} is not numeric, or has a size that depends on the data; use session.run")
        with self._lock:
            value, device = values[name], self.plan.device_for(name)
            self._lent.add(buffer := SessionBuffer(name, value.sizes, value.dtype, access, self._lock, device))
        return buffer

    def thread_ids(self) -> list[int]:
        """The system's ids of the caller's thread and of those that the runs so far have started."""
        return [get_native_id(), *(each for backend in self._planner.backends for each in backend.thread_ids())]

    def close(self) -> None:
        """Free the session's memory and threads now. Its calls and buffers go with it."""
        with self._lock:
            self._release()
            for lent in self._lent:
                lent._release()
            self._plans.clear()
            self._latest, self._arena = None, aligned_empty(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise InputError("a session cannot be pickled or copied; send the model or a pipeline, and compile it there")

    def __repr__(self) -> str:
        state = plural(self.threads, "thread") if self._release.alive else "closed"
        return f"<Session of {printable(self._planner.source.name)} on {', '.join(self.backends)}: {state}>"

    def _check_open(self) -> None:
        if not self._release.alive:
            raise WorkbenchError("this session is closed; make another with model.compile()")

    def _plan_for(self, arrays: Sequence[Array]) -> Plan:
        shapes = _shapes(self._graph, arrays)
        if self._latest is None or self._shape_inputs or shapes != self._latest_shapes:
            values = {at: arrays[at] for at in self._shape_inputs}
            self._latest, self._latest_shapes = self._plan(self._graph, shapes, values), shapes
        return self._latest

    def _plan(
        self,
        graph: Graph,
        shapes: Sequence[Shape | None],
        values: dict[int, Array],
        keep: bool = True,
        ends: Sequence[DeviceEnd] = (),
    ) -> Plan:
        self._check_open()
        key = (graph.output_names, *shapes, *(array.tobytes() for array in values.values()), *ends)
        if (plan := self._plans.get(key)) is None:
            with collector_paused(len(graph.nodes) > _LARGE_GRAPH):
                plan = self._planner.plan(graph, shapes, values, ends)
        if keep:
            self._plans[key] = plan
            self._plans.move_to_end(key)
            if len(self._plans) > KEPT_PLANS:
                self._plans.popitem(last=False)
        return plan

    def _plan_keeping(self, names: Sequence[str], arrays: Sequence[Array]) -> Plan:
        graph = self._planner.lowered.cut(names)
        return self._plan(graph, _shapes(graph, arrays), {at: arrays[at] for at in shape_inputs(graph)}, keep=False)

    def _arena_for(self, plan: Plan) -> Array:
        if len(self._arena) < plan.arena_bytes:  # one arena serves all the plans
            self._arena = working_memory(plan.arena_bytes)
        return self._arena

    def _execution(self, plan: Plan, arrays: Sequence[Array]) -> Execution:
        return Execution.with_new_outputs(plan, self._arena_for(plan), arrays)

    def _profile(self, execution: Execution, runs: int, counters: Iterable[str]) -> Profile:
        if not isinstance(runs, int | np.integer) or runs < 1:
            raise InputError(f"runs must be at least 1, and a whole number, not {runs!r}")
        events, recordings, plan = event_names(counters), [], execution.plan
        for _ in range(1 + runs):
            recordings.append(recording := Recording())
            execution.run(recording)
            recording.end_ns = perf_counter_ns()
        counts = (
            count_steps(execution, self._planner.one_by_one(plan), self.thread_ids(), events, runs) if events else {}
        )
        return Profile(plan, events_of(recordings[1:]), self.threads, self.load_ns, counts)

    def activations(self) -> list[str]:
        """The names of the source tensors that a run reads or computes."""
        live = {*self._graph.inputs, *(value for node in self._graph.nodes for value in node.outputs)}
        return [name for name, value in self._planner.lowered.tensors.items() if value in live]


def _shapes(graph: Graph, arrays: Sequence[Array]) -> list[Shape | None]:
    return [x.shape if x.dtype.hasobject else array.shape for x, array in zip(graph.inputs, arrays, strict=True)]


def _close_all(backends: Iterable[Backend]) -> None:
    for backend in backends:
        backend.close()


def _free_locks() -> None:
    """A thread that was running a session at a fork does not exist in the child, and would never let go of it."""
    for lock in _LOCKS:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)
