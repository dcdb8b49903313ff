"""Make a plan: choose a backend for each node, let the backends emit steps, and place the buffers."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from time import perf_counter_ns
from weakref import WeakKeyDictionary, WeakValueDictionary

from workbench import ops
from workbench.backends.base import Backend, Options, Segment, Step
from workbench.backends.device import DeviceBackend
from workbench.backends.memory import HOST, Buffer, Memory, View, is_placeable
from workbench.errors import InputError, ModelError, UnsupportedError
from workbench.graph.collector import collector_paused
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.source import SourceGraph
from workbench.limits import require_memory_for_input
from workbench.passes import optimise, shrink
from workbench.passes.precision import narrow_weights
from workbench.passes.specialise import specialise
from workbench.runtime.arena import assign_offsets
from workbench.runtime.borders import Borders
from workbench.runtime.naming import StepNamer
from workbench.runtime.plan import DevicePart, Fate, Plan, Request
from workbench.tensors.types import Array, Shape, describe
from workbench.uninterrupted import forks_delayed
from workbench.wording import some

_LARGE_GRAPH = 2000  # nodes; below this, freeing what the passes drop matters more than the time that it takes
_OPAQUE = "its inputs are not plain tensors"
_Choices = dict[Node, tuple[Backend, list[str]]]
_STORES: WeakKeyDictionary[SourceGraph, WeakValueDictionary[Hashable, Array]] = WeakKeyDictionary()


class Planner:
    """Makes the plans of one session. All of a model's plans share packed weights, which live while one uses them."""

    def __init__(self, source: SourceGraph, lowered: Graph, backends: Sequence[Backend], precision: str) -> None:
        self._named = {backend.name: backend for backend in backends}  # one of each, if a name is given twice
        self.source, self.lowered, self.backends, self.precision = source, lowered, [*self._named.values()], precision
        self._namer = StepNamer(lowered)
        self._store = _STORES.setdefault(source, WeakValueDictionary())
        self._shrunk: WeakKeyDictionary[Graph, Graph | None] = WeakKeyDictionary()  # None, or it would hold its key
        self._absent = {each.name: reason for each in backends if (reason := each.unavailable())}
        present = [each for each in self._named.values() if each.name not in self._absent]
        self.device = next((each for each in present if isinstance(each, DeviceBackend)), None)
        for name, reason in self._absent.items():
            problem = f"the {name} backend cannot run here: {reason}"
            if not present:
                raise UnsupportedError(f"{problem}. List another to fall back on, as in backends=[{name!r}, 'cpu']")
            warnings.warn(f"{problem}; running on {present[0].name}", stacklevel=4)

    def check(self, graph: Graph) -> None:
        """Refuse at once what no input shape could make runnable."""
        self._choose(node for node in graph.nodes if isinstance(node.op, ops.Foreign))

    def plan(self, request: Request) -> Plan:
        with forks_delayed(), collector_paused(len(request.graph.nodes) > _LARGE_GRAPH):
            return self._plan(request)

    def _plan(self, request: Request) -> Plan:
        started, graph, ends = perf_counter_ns(), request.graph, request.ends
        if graph not in self._shrunk:
            self._shrunk[graph] = None if (smaller := shrink(graph)) is graph else smaller
        sized = _specialised(self._shrunk[graph] or graph, request.shapes, request.values)
        results = (y for node in sized.nodes for y in node.outputs if y.type.is_static)
        require_memory_for_input(max((y.type.nbytes for y in results), default=0), partly_held=True)
        final = narrow_weights(optimise(sized), self.precision)
        leaves = [x for x in {*final.readers, *final.outputs} if x.producer is None and is_placeable(x)]
        given = sum(x.type.nbytes for x in leaves)
        require_memory_for_input(given, partly_held=True)
        weights = sum(x.type.nbytes for x in leaves if x.constant is not None)
        require_memory_for_input(weights - sum(packed.nbytes for packed in list(self._store.values())))
        memory = Memory(final, self._store)
        inputs = tuple(memory.place(x) if is_placeable(x) and x.constant is None else None for x in final.inputs)
        for slot, view in enumerate(inputs, 1):
            if view is not None:
                view.buffer.role, view.buffer.slot = "input", slot
        chosen, steps = self._choose(final.nodes), list[Step]()
        borders = device = None
        if self.device and (ends or any(backend is self.device for backend, _ in chosen.values())):
            borders = Borders(memory, self.device, ends, steps)
            inputs = tuple(borders.receive(at) or view for at, view in enumerate(inputs))
        outputs = self._emit(final, chosen, memory, borders, steps, request.options)
        self._namer.put_main_node_first(steps)
        for slot, view in enumerate(outputs, 1 + len(inputs)):
            if (
                view is not None
                and view.buffer.role == "arena"
                and view.is_dense()
                and view.nbytes == view.buffer.nbytes
            ):
                view.buffer.role, view.buffer.slot = "output", slot
        buffers = _lifetimes(steps, outputs)
        if self.device and borders:
            there = tuple(buffer for buffer in buffers if buffer.device != HOST)
            buffers = tuple(buffer for buffer in buffers if buffer.device == HOST)
            device = DevicePart(self.device.memory, there, assign_offsets(there), borders.crossing())
            device.memory.arena(device.arena_bytes)  # so that a plan that cannot run is refused now
        arena_bytes = assign_offsets(buffers)
        output_bytes = sum(view.nbytes for view in outputs if view is not None)
        require_memory_for_input(given + arena_bytes + output_bytes, partly_held=True)
        segments = tuple(self._named[name].link(list(run)) for name, run in groupby(steps, lambda step: step.backend))
        fates, took = self._fates(graph, final, steps), perf_counter_ns() - started
        views = (borders or memory).activations()
        return Plan(
            self.source,
            final,
            tuple(steps),
            segments,
            inputs,
            outputs,
            buffers,
            arena_bytes,
            fates,
            took,
            views,
            request,
            device,
        )

    def one_by_one(self, plan: Plan) -> list[Segment]:
        """The plan's steps, each as a segment of its own."""
        return [self._named[step.backend].link([step]) for step in plan.steps]

    def _emit(
        self, graph: Graph, chosen: _Choices, host: Memory, borders: Borders | None, steps: list[Step], options: Options
    ) -> tuple[View | None, ...]:
        """Append the steps, and return the outputs' views. With no `borders`, everything is on the host."""
        groups = {
            group[-1]: group
            for backend in self.backends
            for group in backend.group(graph, [node for node in graph.nodes if chosen[node][0] is backend])
        }
        delivered: dict[Value, View] = {}
        for node in filter(groups.__contains__, graph.nodes):
            backend, reasons = chosen[node]
            memory = borders.memory_for(groups[node], backend) if borders else host
            for step in backend.emit(groups[node], memory, options):
                step.notes = (*reasons, *step.notes)
                steps.append(step)
            for value in filter(is_placeable, filter(graph.output_set.__contains__, node.outputs)):
                if borders is None or borders.wanted_on_host(value):
                    view, more = backend.deliver(value, memory)
                    steps += [step.credit([node], arithmetic=False) for step in more]
                    delivered[value] = borders.download(value, view) if borders else view
        outputs = tuple(
            (borders.hand_over(at) if borders else None) or delivered.get(y) or host[y] if is_placeable(y) else None
            for at, y in enumerate(graph.outputs)
        )
        for index, step in enumerate(steps):
            step.index = index
        return outputs

    def _choose(self, nodes: Iterable[Node]) -> _Choices:
        """The first backend that takes each node, and why those before it did not."""
        chosen: _Choices = {}
        refused = {}
        for node in nodes:
            reasons: dict[str, str] = {}
            for backend in self.backends:
                reason = self._absent.get(backend.name) or backend.decline(node)
                if backend is self.device and reason is None and self._stays_on_host(node, chosen):
                    reason = "it only rearranges what is on the host"
                if reason is None:
                    chosen[node] = backend, [f"{name} declined: {why or _OPAQUE}" for name, why in reasons.items()]
                    break
                reasons[backend.name] = reason
            else:
                refused[node] = reasons
        if refused:
            raise UnsupportedError(self._refusal(refused))
        return chosen

    def _stays_on_host(self, node: Node, chosen: _Choices) -> bool:
        """Whether the node would cross to the device for no arithmetic, when the host could see to it."""
        if not (node.op.rearranges or isinstance(node.op, ops.Slice | ops.Concat | ops.Gather)):
            return False
        makers = [x.producer for x in node.inputs if x.constant is None]
        on_host = all(maker in chosen and chosen[maker][0] is not self.device for maker in makers)
        return on_host and any(each.device == HOST and each.decline(node) is None for each in self.backends)

    def _refusal(self, refused: Mapping[Node, Mapping[str, str]]) -> str:
        sources = {node.name: node for node in self.source.nodes}
        kinds: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for node, reasons in refused.items():
            source = sources[node.origin[0]]
            version = (
                f" ({'opset' if source.dialect == 'onnx' else 'version'} {source.version})" if source.version else ""
            )
            reason = "; ".join(filter(None, dict.fromkeys(reasons.values())))
            if isinstance(node.op, ops.Foreign) and not node.op.reason:
                reason = ""
            kinds[source.op_type + version, reason][source.name] = None
        # A node with no reason of its own only waits for one that has.
        causes = [kind for kind in kinds if kind[1]] or list(kinds)
        lines = []
        for operator, reason in causes:
            lines.append(f"  {operator} at {some(kinds[operator, reason])}: {reason or _OPAQUE}")
        backends = [backend.name for backend in self.backends]
        advice = "List another backend, stop before them with compile(outputs=...), or add them with wb.extend."
        return "\n".join([f"{self.source.name} has operators that backends {backends} cannot run:", *lines, advice])

    def _fates(self, cut: Graph, final: Graph, steps: Sequence[Step]) -> dict[str, Fate]:
        stepped = {name for step in steps for name in step.origin}
        folded = final.folded - {name for node in final.nodes for name in node.origin}
        wanted, fates = set(cut.output_names), dict[str, Fate]()
        for node in reversed(self.source.nodes):
            if node.name in stepped:
                fates[node.name] = "step"
            elif wanted.isdisjoint(node.outputs):
                fates[node.name] = "dead"
            else:
                constant = all(self.lowered.tensors[y].constant for y in node.outputs if y in self.lowered.tensors)
                fates[node.name] = "folded" if constant or node.name in folded else "aliased"
            if fates[node.name] != "dead":
                wanted.update(filter(None, node.inputs))
        return dict(reversed(fates.items()))


def _specialised(graph: Graph, shapes: Sequence[Shape | None], values: Mapping[int, Array]) -> Graph:
    try:
        return specialise(graph, shapes, values)
    except ModelError as problem:
        given = ", ".join(
            f"{x.name!r} as {describe(x.dtype, shape)}" for x, shape in zip(graph.inputs, shapes, strict=True)
        )
        hint = "Models that halve their input several times often need sizes that are multiples of 32."
        raise InputError(f"the model cannot take {given}: {problem}.\n{hint}") from problem


def _lifetimes(steps: Sequence[Step], outputs: Sequence[View | None]) -> tuple[Buffer, ...]:
    """The arena's buffers, each marked with its first and last use."""
    buffers: dict[Buffer, None] = {}
    uses = [(step.index, view) for step in steps for view in (*step.reads, *step.writes)]
    for index, view in [*uses, *((len(steps), view) for view in outputs if view is not None)]:
        if view.buffer.role == "arena":
            if view.buffer not in buffers:
                buffers[view.buffer], view.buffer.first_step = None, index
            view.buffer.last_step = index
    return tuple(buffers)
