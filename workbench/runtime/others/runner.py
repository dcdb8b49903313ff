"""The inside of a session that another runtime runs. A plan has one step, for the whole graph."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from time import perf_counter_ns
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from workbench.backends.base import Options, Segment, Step
from workbench.backends.memory import Frame
from workbench.errors import InputError, UnsupportedError
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph
from workbench.limits import require_memory_for_input
from workbench.runtime.execute import Execution
from workbench.runtime.others import TITLES, OtherStep
from workbench.runtime.others.engine import Engine, Timed
from workbench.runtime.others.network import Network
from workbench.runtime.others.onnx_runtime import OnnxRuntime
from workbench.runtime.others.open_vino import OpenVino
from workbench.runtime.others.profiles import LaidOut
from workbench.runtime.plan import Plan, Request
from workbench.runtime.planning.fates import fates_of
from workbench.runtime.planning.planner import Planner, specialised
from workbench.runtime.profile import Profile
from workbench.runtime.recent_plans import RecentPlans
from workbench.runtime.runner import Runner, check_runs
from workbench.tensors.types import Array, Shape

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (OnnxRuntime, OpenVino)}
_KEPT_COPIES = 2  # of plans that each have a compiled model, with its own copy of the weights


class CompiledGraph:
    """A graph of ours, compiled by an engine."""

    def __init__(self, engine: Engine, graph: Graph, network: Network, shapes: Sequence[Shape | None] | None) -> None:
        self.network = network
        self._engine = engine
        self._graph = graph
        self._shapes = shapes
        self._read = network.read_inputs
        self._computed = network.computed_outputs
        self._run = engine.compile(network, shapes) if self._computed else lambda feeds: []

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        graph = self.network.graph
        given = dict(zip(graph.inputs, arrays, strict=True))
        with self._engine.reported(InputError, "failed on this input"):
            fresh = dict(zip(self._computed, self._run({name: given[name] for name in self._read}), strict=True))
        results = []
        for name in graph.outputs:
            if name in fresh:
                given[name] = fresh.pop(name)
                results.append(given[name])
            else:  # an input, a weight, or a tensor that is an output twice
                known = given[name] if name in given else graph.tensors[name].data
                results.append(known.copy() if isinstance(known, np.ndarray) else known)  # type: ignore[arg-type]
        return results

    def time(self, arrays: Sequence[Array], runs: int) -> Timed:
        if not self._computed:
            raise InputError("no node computes an output of this session, so there is nothing to time")
        given = dict(zip(self.network.graph.inputs, arrays, strict=True))
        with self._engine.reported(InputError, "failed on this input"):
            return self._engine.time(self.network, self._shapes, {name: given[name] for name in self._read}, runs)


class WholeGraph:
    """The one segment of a plan. No tensor has a place in our memory."""

    def __init__(self, runtime: str, sized: Graph, compiled: CompiledGraph) -> None:
        origin = tuple(dict.fromkeys(name for node in sized.nodes for name in node.origin))
        note = f"{TITLES[runtime]} runs the whole graph; a profile's plan has its kernels"
        self.steps: Sequence[Step] = [OtherStep(runtime, "whole graph", (), (), origin=origin, notes=(note,))]
        self.compiled = compiled
        self._graph = sized

    def run(self, frame: Frame, timed: bool) -> None:
        results = self.compiled([frame.unplaced[x] for x in self._graph.inputs])
        frame.unplaced.update(zip(self._graph.outputs, results, strict=True))


class OtherPlanner(Planner):
    """Stands in for our planner, and has none of its stages."""

    def __init__(self, source: SourceGraph, lowered: Graph, engine: Engine) -> None:
        self.source = source
        self.lowered = lowered
        self.backends = []
        self.engine = engine
        self._inner = None
        self._compiled: WeakValueDictionary[Hashable, CompiledGraph] = WeakValueDictionary()  # while a plan has them

    def plan(self, request: Request) -> Plan:
        started = perf_counter_ns()
        sized = specialised(request.graph, request)
        sizes = (y.type.nbytes for node in sized.nodes for y in node.outputs if y.type.is_static)
        output_bytes = sum(y.type.nbytes for y in sized.output_set if y.type.is_static)
        require_memory_for_input(max(output_bytes, *sizes, 0), partly_held=True)
        shapes = tuple(request.shapes) if self.engine.fixes_sizes else None
        key = id(request.graph), shapes  # a `CompiledGraph` keeps its graph alive
        if (compiled := self._compiled.get(key)) is None:
            network = Network.of(request.graph, self.source, self.lowered)
            compiled = self._compiled[key] = CompiledGraph(self.engine, request.graph, network, shapes)
        whole = WholeGraph(self.engine.name, sized, compiled)
        return Plan(
            source=self.source,
            graph=sized,
            steps=tuple(whole.steps),
            segments=(whole,),
            inputs=(None,) * len(sized.inputs),
            outputs=(None,) * len(sized.outputs),
            buffers=(),
            arena_bytes=0,
            fates=fates_of(self.source, self.lowered, request.graph, sized, whole.steps),
            compile_ns=perf_counter_ns() - started,
            views={},
            request=request,
        )

    def one_by_one(self, plan: Plan) -> list[Segment]:
        return list(plan.segments)


class OtherRunner(Runner):
    def __init__(
        self,
        source: SourceGraph,
        lowered: Graph,
        graph: Graph,
        runtime: str,
        options: Mapping[str, Any],
        threads: int,
        load_ns: int,
    ) -> None:
        engine = ENGINES[runtime](threads, options)
        super().__init__(OtherPlanner(source, lowered, engine), graph, Options(), threads, load_ns)
        self._runtime = runtime
        self.gradient_plans = RecentPlans(_KEPT_COPIES)
        if engine.fixes_sizes:
            self._plans = RecentPlans(_KEPT_COPIES)

    def run_plan(self, plan: Plan, arrays: Sequence[Array]) -> list[Array]:
        return _compiled(plan)(arrays)

    def profile(self, execution: Execution, runs: int, counters: Iterable[str]) -> Profile:
        check_runs(runs)
        if list(counters):
            raise UnsupportedError(f"counters need our own steps, so there are none in {TITLES[self._runtime]}")
        plan = execution.plan
        compiled = _compiled(plan)
        timed = compiled.time([execution.frame.unplaced[x] for x in plan.graph.inputs], 1 + int(runs))
        laid_out = LaidOut(self._runtime, plan.source, self.planner.lowered, plan.request, compiled.network, timed)
        placed = replace(laid_out.plan, compile_ns=plan.compile_ns)
        return Profile(placed, laid_out.events(warm_ups=1), self._threads, self._load_ns)


def _compiled(plan: Plan) -> CompiledGraph:
    (whole,) = plan.segments
    assert isinstance(whole, WholeGraph)
    return whole.compiled
