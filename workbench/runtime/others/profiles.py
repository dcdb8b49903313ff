"""A profile on the author's nodes, from the kernels that another runtime timed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from workbench.backends.base import Options, Step
from workbench.errors import InputError, ModelError
from workbench.graph.graph import Graph
from workbench.graph.source import SourceGraph
from workbench.passes.specialise import specialise
from workbench.runtime.others import trace
from workbench.runtime.others.engine import Kernel, Timed, TimedRun
from workbench.runtime.others.network import Network
from workbench.runtime.others.placement import Placer
from workbench.runtime.others.steps import StepMaker
from workbench.runtime.plan import Fate, Plan, Request
from workbench.runtime.planning.fates import fates_of
from workbench.runtime.profile import Profile
from workbench.runtime.profile.stored import damage_reported
from workbench.runtime.profile.timings import UNKNOWN_ROOFS
from workbench.runtime.recorder import DEVICE_LANE, LEAST_OFF_CORE_NS, Event

_TURN_NS = 4_000_000  # about how long a thread keeps its core on a busy machine; a longer kernel is always held up


class LaidOut:
    """The kernels of a network, traced back to the nodes of `source`. `plan` has a step for each, and cannot run."""

    def __init__(
        self, runtime: str, source: SourceGraph, lowered: Graph, request: Request, network: Network, timed: Timed
    ) -> None:
        sized = specialise(request.graph, request.shapes, request.values)
        self.placer = Placer(network.graph, _sizes(network, lowered, request), timed.kernels)
        maker = StepMaker(runtime, network, sized)
        self._steps = maker.steps(timed.kernels, self.placer.place())
        self._timed = timed
        steps = tuple(self._steps.values())
        self.plan = Plan(
            source=source,
            graph=sized,
            steps=steps,
            segments=(),
            inputs=maker.inputs,
            outputs=maker.outputs(),
            buffers=(),
            arena_bytes=0,
            fates=_fates(source, lowered, request.graph, sized, steps),
            compile_ns=0,
            views={},
            request=request,
        )

    def events(self, warm_ups: int = 0) -> tuple[Event, ...]:
        """The first runs, if they only warm up, still show how quick each kernel can be."""
        least: dict[Kernel, int] = {}
        for run in self._timed.runs:
            for call in run.calls:
                least[call.kernel] = min(least.get(call.kernel, call.duration_ns), call.duration_ns)
        runs = self._timed.runs[warm_ups:]
        events = [each for number, run in enumerate(runs) for each in self._run(number, run, runs[0].start_ns, least)]
        return tuple(sorted(events, key=lambda event: event.start_ns))

    def _run(self, number: int, run: TimedRun, zero_ns: int, least: Mapping[Kernel, int]) -> Iterator[Event]:
        root = Event("run", "run", number, 0, None, None, run.start_ns - zero_ns, run.duration_ns)
        yield root
        for call, lost in zip(run.calls, share_out_wait(run, least), strict=True):
            step = self._steps[call.kernel]
            lane = DEVICE_LANE if call.on_device else 0
            start = max(call.start_ns, run.start_ns) - zero_ns
            yield Event(step.name, "kernel", number, lane, root, step, start, call.duration_ns, lost)


def share_out_wait(run: TimedRun, least: Mapping[Kernel, int]) -> list[int]:
    """An estimate of what each call lost off the core. We know how long the run waited, but not in which kernels.

    It goes first to the calls that took longer than their kernel's `least` time, and then to those that are
    too long ever to have run undisturbed.
    """
    durations = np.array([call.duration_ns for call in run.calls], float)
    floors = np.array([least[call.kernel] for call in run.calls], float)
    excess = np.where(durations - floors >= LEAST_OFF_CORE_NS, durations - floors, 0)
    lost = excess * min(run.longest_wait_ns / max(excess.sum(), 1), 1)
    between_calls = run.duration_ns - durations.sum()
    unexplained = max(min(run.waited_ns, run.duration_ns) - lost.sum() - between_calls, 0)
    beyond_turn = np.maximum(durations - lost - _TURN_NS, 0)
    lost += beyond_turn * min(unexplained / max(beyond_turn.sum(), 1), 1)
    return [int(each) if each >= LEAST_OFF_CORE_NS else 0 for each in lost]


def profile_of_trace(records: Sequence[trace.Record], source: SourceGraph, lowered: Graph) -> Profile:
    """For a trace that ONNX Runtime recorded anywhere, of this model's file or of the one that `Model.save` wrote."""
    graph = lowered.cut(source.outputs)
    if source.format.startswith("ONNX"):  # the runtime had that file, and counts the nodes that no output needs too
        network = Network(source, {node.name: node.name for node in source.nodes})
    else:
        network = Network.translated(graph, source)
    with damage_reported("only ONNX Runtime's own trace of a session with enable_profiling can be laid on a model"):
        timed = trace.read_trace(records, network)
        request = Request(graph, trace.input_shapes_in(records, network), {}, Options())
        threads = trace.threads_in(records)
        compile_ns = trace.compile_ns_in(records)
    try:
        laid_out = LaidOut("onnxruntime", source, lowered, request, network, timed)
    except ModelError as problem:
        raise InputError(
            f"it is of another model, or of inputs that {source.name!r} cannot take: {problem}"
        ) from problem
    telling, misfits = laid_out.placer.misfits()
    if 2 * len(misfits) > len(telling):
        raise InputError(
            f"it seems to be of another model: {len(misfits)} of its {len(telling)} main kernels, such as "
            f"{misfits[0].name!r}, match no node of {source.name!r} in operator and size"
        )
    plan = replace(laid_out.plan, compile_ns=compile_ns)
    return Profile(plan, laid_out.events(), threads, 0, stored_roofs=UNKNOWN_ROOFS)


def _sizes(network: Network, lowered: Graph, request: Request) -> dict[str, int]:
    """The number of elements in each of the network's tensors, where the inputs' shapes settle that."""
    declared = {name: tensor.type for name, tensor in network.graph.tensors.items()}
    sizes = {name: kind.size for name, kind in declared.items() if kind.is_static}
    if request.graph.inputs == lowered.inputs:
        # The writer puts "/nchw" after the name of a tensor that it turns channels first.
        made = {name: name.removesuffix("/nchw") for node in network.graph.nodes for name in node.outputs}
        known = {name: original for name, original in made.items() if original in lowered.tensors}
        sized = specialise(lowered.cut(known.values()), request.shapes, request.values)
        sizes |= {name: y.type.size for name, y in zip(known, sized.outputs, strict=True) if y.type.is_static}
    return sizes


def _fates(source: SourceGraph, lowered: Graph, cut: Graph, sized: Graph, steps: Sequence[Step]) -> dict[str, Fate]:
    """A node that computes something was run by some kernel, even if we cannot tell by which."""
    computing = {name for node in sized.nodes if not node.op.rearranges for name in node.origin}
    fates = fates_of(source, lowered, cut, sized, steps)
    return {name: "step" if fate == "aliased" and name in computing else fate for name, fate in fates.items()}
