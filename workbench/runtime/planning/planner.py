"""Make a plan, in five stages. `Planner._plan` is the list of them."""

from collections.abc import Hashable, Sequence
from copy import copy
from functools import partial
from itertools import groupby
from time import perf_counter_ns
from weakref import WeakKeyDictionary, WeakValueDictionary

from workbench.backends.base import Backend, Options, Segment, Step
from workbench.backends.memory import HOST, Buffer, Memory, is_placeable
from workbench.errors import InputError, ModelError
from workbench.graph.collector import collector_paused
from workbench.graph.graph import Graph, Value
from workbench.graph.source import SourceGraph
from workbench.limits import require_memory_for_input
from workbench.passes import optimise, shrink
from workbench.passes.open_sizes import defer_open_sizes
from workbench.passes.precision import narrow_weights
from workbench.passes.specialise import specialise
from workbench.runtime.arena import Arena
from workbench.runtime.plan import DevicePart, Plan, Request
from workbench.runtime.planning.arena import assign_offsets, mark_lifetimes
from workbench.runtime.planning.assignment import Assigner
from workbench.runtime.planning.fates import Fates, fates_of
from workbench.runtime.planning.naming import StepNamer
from workbench.runtime.planning.nested import Inside
from workbench.runtime.planning.steps import BuiltSteps
from workbench.tensors.types import Array, describe
from workbench.uninterrupted import forks_delayed

_LARGE_GRAPH = 2000  # nodes; below this, freeing what the passes drop matters more than the time that it takes
_LARGE_CONSTANT = 1 << 26  # bytes
_PACKED: WeakKeyDictionary[SourceGraph, WeakValueDictionary[Hashable, Array]] = WeakKeyDictionary()


class Planner:
    """Makes the plans of one session. All of a model's plans share packed weights, which live while one uses them."""

    def __init__(self, source: SourceGraph, lowered: Graph, backends: Sequence[Backend], precision: str) -> None:
        self._named = {backend.name: backend for backend in backends}  # one of each, if a name is given twice
        self.source = source
        self.lowered = lowered
        self.backends = list(self._named.values())
        self.assigner = Assigner(source, self.backends)
        self._precision = precision
        self._namer = StepNamer(lowered)
        self._packed = _PACKED.setdefault(source, WeakValueDictionary())
        # None stands for a graph that did not shrink: as a value, it would keep its own weak key alive.
        self._shrunk: WeakKeyDictionary[Graph, Graph | None] = WeakKeyDictionary()
        self._inner: tuple[Planner, Arena] | None = None

    def plan(self, request: Request) -> Plan:
        is_large = len(request.graph.nodes) > _LARGE_GRAPH
        with forks_delayed(), collector_paused(is_large or self._shrunk.get(request.graph) is not None):
            return self._plan(request)

    def one_by_one(self, plan: Plan) -> list[Segment]:
        """The plan's steps, each as a segment of its own."""
        return [self._named[step.backend].link([step]) for step in plan.steps]

    def release(self) -> None:
        """Let go of the memory in which bodies run."""
        if self._inner is not None:
            planner, arena = self._inner
            arena.clear()
            planner.release()

    def _inside(self, options: Options) -> Inside:
        """Bodies run on the host. All those at one depth share an arena, since no two of them run at once."""
        if self._inner is None:
            inner = copy(self)
            inner.backends = [backend for backend in self.backends if backend.device == HOST]
            inner.assigner = Assigner(self.source, inner.backends)
            self._inner = inner, Arena()
        planner, arena = self._inner
        return Inside(
            planner.plan, planner.assigner.first.link_loop, arena, options, has_reference="reference" in self._named
        )

    def _plan(self, request: Request) -> Plan:
        started = perf_counter_ns()
        # 1. Give every tensor its size, and run the passes.
        graph = self._optimise(request)
        # 2. Give each node to a backend, and group the nodes that may fuse.
        assignment = self.assigner.assign(graph)
        # 3. Choose kernels and tiles.
        memory = Memory(graph, self._packed)
        built = BuiltSteps(memory, assignment, request, self.assigner.device, partial(self._inside, request.options))
        self._namer.put_main_node_first(built.steps)
        # 4. Give each buffer a place in the arena.
        buffers, arena_bytes, device = self._allocate(graph, built)
        # 5. Pack the weights, compile the kernels, and write down their parameters.
        memory.fill_constants(self.assigner.first.threads)
        segments = self._link(built.steps)
        return Plan(
            source=self.source,
            graph=graph,
            steps=tuple(built.steps),
            segments=segments,
            inputs=built.inputs,
            outputs=built.outputs,
            buffers=buffers,
            arena_bytes=arena_bytes,
            fates=Fates(partial(fates_of, self.source, self.lowered, request.graph, graph, built.steps, built.bodies)),
            compile_ns=perf_counter_ns() - started,
            views=built.activations(),
            request=request,
            device=device,
            bodies=tuple(built.bodies),
        )

    def _optimise(self, request: Request) -> Graph:
        """What is too large is refused here, before any constant is computed or any weight is packed."""
        if request.graph not in self._shrunk:
            smaller = shrink(request.graph)
            self._shrunk[request.graph] = None if smaller is request.graph else smaller
        sized = specialised(self._shrunk[request.graph] or request.graph, request)
        # Fusion may do away with the largest result, such as attention's scores, but would first compute their mask.
        if any(map(_is_large_and_yet_to_compute, sized.readers)):
            _require_room_for_each_result(sized)

        graph = narrow_weights(self.assigner.first.prepare(optimise(sized)), self._precision)
        _require_room_for_each_result(graph)
        given = _inputs_and_weights(graph)
        require_memory_for_input(sum(x.type.nbytes for x in given), partly_held=True)
        weight_bytes = sum(x.type.nbytes for x in given if x.constant is not None)
        packed_bytes = sum(array.nbytes for array in list(self._packed.values()))
        require_memory_for_input(weight_bytes - packed_bytes)
        return defer_open_sizes(graph) if self.assigner.needs_sizes else graph

    def _allocate(self, graph: Graph, built: BuiltSteps) -> tuple[tuple[Buffer, ...], int, DevicePart | None]:
        """The buffers in the host's arena, that arena's size, and the same for a device."""
        buffers = mark_lifetimes(built.steps, built.outputs)
        on_host = tuple(buffer for buffer in buffers if buffer.device == HOST)
        device = None
        if self.assigner.device and built.transfers:
            memory = self.assigner.device.memory
            on_device = tuple(buffer for buffer in buffers if buffer.device != HOST)
            device = DevicePart(memory, on_device, assign_offsets(on_device), built.transfers.crossing())
            memory.arena(device.arena_bytes)  # so that a plan that cannot run is refused now
        arena_bytes = assign_offsets(on_host)
        given_bytes = sum(x.type.nbytes for x in _inputs_and_weights(graph))
        output_bytes = sum(view.nbytes for view in built.outputs if view is not None)
        require_memory_for_input(given_bytes + arena_bytes + output_bytes, partly_held=True)
        return on_host, arena_bytes, device

    def _link(self, steps: Sequence[Step]) -> tuple[Segment, ...]:
        runs = groupby(steps, lambda step: step.backend)
        return tuple(self._named[backend].link(list(run)) for backend, run in runs)


def _is_large_and_yet_to_compute(x: Value) -> bool:
    return x.constant is not None and x.constant.waiting > 0 and x.type.nbytes > _LARGE_CONSTANT


def _require_room_for_each_result(graph: Graph) -> None:
    results = (y for node in graph.nodes for y in node.outputs if y.type.is_static)
    require_memory_for_input(max((y.type.nbytes for y in results), default=0), partly_held=True)


def _inputs_and_weights(graph: Graph) -> list[Value]:
    return [x for x in {*graph.readers, *graph.outputs} if x.producer is None and is_placeable(x)]


def specialised(graph: Graph, request: Request) -> Graph:
    """The graph for the request's inputs. If they do not suit it, the error is the caller's."""
    try:
        return specialise(graph, request.shapes, request.values)
    except ModelError as problem:
        given = ", ".join(
            f"{x.name!r} as {describe(x.dtype, shape)}" for x, shape in zip(graph.inputs, request.shapes, strict=True)
        )
        hint = "Models that halve their input several times often need sizes that are multiples of 32."
        raise InputError(f"the model cannot take {given}: {problem}.\n{hint}") from problem
