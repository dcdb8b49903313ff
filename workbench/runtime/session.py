"""A model made ready to run on chosen backends."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self

from workbench.backends import backend_named
from workbench.backends.base import Options
from workbench.backends.memory import is_placeable
from workbench.errors import BindingError, InputError
from workbench.graph.graph import Graph
from workbench.graph.modules import Modules
from workbench.graph.source import SourceGraph
from workbench.limits import reports_memory
from workbench.runtime.binding import bind_side, device_ends, staged
from workbench.runtime.buffers import SessionBuffer
from workbench.runtime.call import Call
from workbench.runtime.callbacks import Callback, run_with_callbacks
from workbench.runtime.execute import Execution
from workbench.runtime.feeds import Feed, arrays_of, check_names, shapes_of
from workbench.runtime.gradients import Derivative, one_element
from workbench.runtime.others import OURS, TITLES
from workbench.runtime.outputs import Outputs
from workbench.runtime.plan import Plan
from workbench.runtime.planning.planner import Planner
from workbench.runtime.profile import Profile
from workbench.runtime.runner import Runner
from workbench.runtime.tracing import trace
from workbench.tensors.types import Array
from workbench.wording import plural, printable


class Session:
    """Runs a model. `Model.compile` makes one.

    It keeps plans for the last few input shapes. Threads may share it, and take turns. `close()`, or leaving a `with`
    block, frees its memory and threads at once. With `options`, `Model.compile` makes a like session of any model.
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
        runtime: str = OURS,
        runtime_options: Mapping[str, Any] | None = None,
        load_ns: int = 0,
    ) -> None:
        results = Modules(source).tensors(outputs, lowered.tensors)
        graph = replace(lowered.cut(results), output_names=tuple(outputs))
        self._signature = source.signature
        self.runtime = runtime
        self.backends = tuple(backends) if runtime == OURS else (runtime,)
        self.threads = threads
        self.precision = precision
        self.load_ns = load_ns
        self.options: dict[str, Any] = {"threads": threads}
        if runtime == OURS:
            self.options |= {"backends": self.backends, "precision": precision, "winograd": winograd}
            planner = Planner(source, lowered, [backend_named(name, threads) for name in backends], precision)
            self._runner = Runner(planner, graph, Options(winograd), threads, load_ns)
            planner.assigner.check(graph)
        else:
            from workbench.runtime.others.runner import OtherRunner  # which loads onnx

            settings = dict(runtime_options or {})
            self.options |= {"runtime": runtime, "runtime_options": settings}
            self._runner = OtherRunner(source, lowered, graph, runtime, settings, threads, load_ns)
        self._runner.plan_ahead(shapes_of(shapes, lowered.inputs))

    @property
    def plan(self) -> Plan:
        """The plan for the latest input shapes."""
        runner = self._runner
        runner.turns.check_open()
        if runner.latest is None:
            raise InputError("there is no plan while input sizes are open; run once, or compile with shapes=")
        return runner.latest

    @property
    def source(self) -> SourceGraph:
        """The model, as its file has it."""
        return self._runner.planner.source

    @property
    def graph(self) -> Graph:
        """What the session computes, in our operators and before any pass."""
        return self._runner.graph

    @reports_memory
    def run(self, inputs: Feed, *, before: Callback | None = None, after: Callback | None = None) -> Outputs:
        """Compute the outputs from an array, or from a dict of them by input name. The inputs are never changed.

        `before` and `after` are called around each of the model's own nodes, with an object that has its `name`,
        `op_type`, `inputs` and `outputs`. Such a run keeps every tensor and takes no shortcuts, so it is slower.
        """
        runner = self._runner
        arrays = arrays_of(inputs, self.graph.inputs)
        names = self.graph.output_names
        if before is None and after is None:
            return Outputs(names, runner.turns.take(runner.run, arrays), self._signature.outputs)
        execution, steps = runner.turns.take(runner.step_by_step, arrays)
        run_with_callbacks(execution, steps, runner.turns, runner.planner.lowered, before, after)
        return Outputs(names, execution.outputs[: len(names)], self._signature.outputs)

    @reports_memory
    def trace(self, inputs: Feed, names: Iterable[str] | None = None) -> dict[str, Array]:
        """The named source tensors, as the model's author would see them; by default every input and activation.

        A module's path means its result. They are computed by this session's backends, with a plan that does not fuse
        them away. A tensor in a loop has one more axis, in front, for the turns; it is a list if its shape changes.
        One in a body that did not run is None, and by default is left out.
        """
        names = None if names is None else [names] if isinstance(names, str) else list(names)
        return trace(self._runner, arrays_of(inputs, self.graph.inputs), names)

    @reports_memory
    def gradients(
        self, inputs: Feed, output: str | int, index: int, names: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """As `trace`, but the derivative of one number with respect to the named tensors; by default, the inputs.

        That number is at the flat `index` of `output`, which is any tensor's name or an output's position. One plan
        serves every index. A quantized tensor counts as the real numbers that it stands for.
        """
        arrays = arrays_of(inputs, self.graph.inputs)
        names = [names] if isinstance(names, str) else list(self.source.inputs if names is None else names)
        derivative = self._derivative(arrays, output, index, names)
        return dict(zip(names, derivative.run(self._runner, arrays), strict=True))

    @reports_memory
    def profile(
        self, inputs: Feed, runs: int = 10, *, counters: Iterable[str] = (), gradient_of: str | int | None = None
    ) -> Profile:
        """Time every step of `runs` runs, after one to warm up.

        `counters` names Linux perf events, such as "cycles" and "instructions", to count in each step of further runs.
        With `gradient_of`, the runs are those of `gradients` for that output.
        """
        runner = self._runner
        arrays = arrays_of(inputs, self.graph.inputs)
        if gradient_of is not None:
            derivative = self._derivative(arrays, gradient_of, 0, self.source.inputs)
            return runner.turns.take(lambda: runner.profile(derivative.execution(runner, arrays), runs, counters))
        return runner.turns.take(
            lambda: runner.profile(runner.execution(runner.plan_for(arrays), arrays), runs, counters)
        )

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
        self._check_own_memory()
        runner = self._runner
        graph = self.graph
        device = runner.planner.assigner.device
        if runner.shape_inputs:
            name = graph.inputs[runner.shape_inputs[0]].name
            raise BindingError(f"input {name!r} decides the sizes of other tensors, so it cannot be bound; use run")
        sources = bind_side(
            "input", inputs, [x.name for x in graph.inputs], graph.inputs, copy_inputs, device, self._signature.inputs
        )
        arrays = [source.array for source in sources]

        def tie() -> Call:
            plan = runner.plan_for(arrays)
            targets = bind_side(
                "output", outputs, graph.output_names, plan.graph.outputs, copy_outputs, device, self._signature.outputs
            )
            if ends := device_ends(sources, targets, plan):
                plan = runner.plan(replace(plan.request, ends=ends))
            results = [target.array for target in targets]
            execution = Execution(plan, runner.arena_for(plan), arrays, results, staged(sources, targets, plan))
            runner.loans.add(call := Call(execution, sources, targets, runner))
            return call

        return runner.turns.take(tie)

    def buffer(self, name: str, access: str = "both") -> SessionBuffer:
        """Memory for an input or an output, of its size in the latest plan, which `bind` takes and never has to copy.

        `access` is what the caller will do inside `with buffer.map() as array`: "read", "write" or "both".
        """
        self._check_own_memory()
        runner = self._runner
        graph = self.plan.graph
        values = dict(zip(graph.output_names, graph.outputs, strict=True)) | {x.name: x for x in graph.inputs}
        if name not in values:
            name = self._signature.tensor(name)
        check_names([name], values, "input or output")
        if not is_placeable(values[name]):
            raise BindingError(f"{name!r} is not numeric, or has a size that depends on the data; use session.run")

        def lend() -> SessionBuffer:
            value = values[name]
            device = self.plan.device_for(name)
            runner.loans.add(buffer := SessionBuffer(name, value.sizes, value.dtype, access, runner.turns, device))
            return buffer

        return runner.turns.take(lend)

    def activations(self) -> list[str]:
        """The names of the source tensors that a run reads or computes."""
        return self._runner.activations()

    def thread_ids(self) -> list[int]:
        """The system's ids of the caller's thread and of those that the runs so far have started."""
        return self._runner.thread_ids()

    def close(self) -> None:
        """Free the session's memory and threads, once any run has ended. Its calls and buffers go with it."""
        self._runner.turns.close()

    def _check_own_memory(self) -> None:
        if self.runtime != OURS:
            raise BindingError(f"{TITLES[self.runtime]} keeps its memory to itself, so use session.run")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise InputError("a session cannot be pickled or copied; send the model or a pipeline, and compile it there")

    def __repr__(self) -> str:
        state = "closed" if self._runner.turns.closed else plural(self.threads, "thread")
        return f"<Session of {printable(self._runner.planner.source.name)} on {', '.join(self.backends)}: {state}>"

    def _derivative(self, arrays: Sequence[Array], output: str | int, index: int, names: Sequence[str]) -> Derivative:
        outputs = self.graph.output_names
        if not isinstance(output, str):
            if output not in range(-len(outputs), len(outputs)):
                raise InputError(f"output must be a name or a position among {list(outputs)}, not {output!r}")
            output = outputs[int(output)]
        output, *names = Modules(self.source).tensors([output, *names], self._runner.planner.lowered.tensors)
        return Derivative({output: one_element(self._runner, arrays, output, index)}, names)
