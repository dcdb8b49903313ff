"""What a profile holds, and the sums from which its tables, words and pictures are all made."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median
from typing import NamedTuple

from workbench.backends.base import OPEN_SIZES, Step
from workbench.graph.source import Module, SourceGraph, is_pytorch_stack
from workbench.runtime.others import OURS, OtherStep
from workbench.runtime.plan import Plan
from workbench.runtime.recorder import BODY, DEVICE_LANE, Event
from workbench.uninterrupted import import_whole

LAYOUT_CHANGE = "(layout change)"
BETWEEN_STEPS = "(between steps)"
OFF_CORE = "(off the core)"
FINDING_SIZES = "(open sizes)"
UNPLACED = "(unplaced)"


class Roofs(NamedTuple):
    """What a machine was measured to do at best, on the profile's number of threads."""

    flops: float
    bytes_per_second: float

    @classmethod
    def measure(cls, threads: int) -> "Roofs":
        peaks = import_whole("workbench.backends.cpu.peaks").measure_peaks(threads)
        return cls(peaks.flops, peaks.bytes_per_second)

    @property
    def ridge(self) -> float:
        """The FLOP a byte below which memory, not arithmetic, sets the limit."""
        return self.flops / self.bytes_per_second


UNKNOWN_ROOFS = Roofs(0.0, 0.0)  # of a machine that only another runtime's trace tells of


@dataclass(frozen=True)
class Outline:
    """As much of a plan as a profile needs, and as a file keeps. The mappings are by source node."""

    name: str
    steps: tuple[Step, ...]
    op_types: Mapping[str, str]
    compile_ns: int
    modules: Mapping[str, tuple[Module, ...]] = field(default_factory=dict)
    folded: Mapping[str, Module] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, events: Iterable[Event] = ()) -> "Outline":
        """The steps that ran inside the plan's own are found among the `events`, and come after those."""
        inner = {event.step for event in events if event.step is not None}.difference(plan.steps)
        steps = (*plan.steps, *sorted(inner, key=lambda step: step.index))
        served = {name for step in steps for name in step.origin}
        nodes = [node for node in plan.source.all_nodes if node.name in served]
        op_types = {node.name: node.op_type for node in nodes}
        modules = {node.name: node.modules for node in nodes if node.modules}
        folded = {node.name: node.folded for node in nodes if node.folded}
        return cls(plan.source.name, steps, op_types, plan.compile_ns, modules, folded)

    @cached_property
    def module_types(self) -> dict[str, str]:
        """The class of each module that has work in a step, by path."""
        every = [*(module for stack in self.modules.values() for module in stack), *self.folded.values()]
        return {path: kind for path, kind in sorted(every) if path}

    def stack(self, step: Step) -> tuple[Module, ...]:
        """The modules of the node that names a step, outermost first."""
        return self.stack_of_node(step.name)

    def stack_of_node(self, name: str) -> tuple[Module, ...]:
        return tuple(module for module in self.modules.get(name, ()) if module.path)

    def paths(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """Of every module in which these nodes do work."""
        stacks = ((*self.modules.get(name, ()), self.folded.get(name, Module(""))) for name in nodes)
        return tuple(dict.fromkeys(module.path for stack in stacks for module in stack if module.path))

    def label(self, step: Step) -> str:
        """What the author would call a step: its PyTorch module, if it has one, and otherwise its node."""
        modules = self.modules.get(step.name, ())
        return modules[-1].path if is_pytorch_stack(modules) else step.name

    def op_type(self, step: Step) -> str:
        """The operator, in the author's words, to which a step's time is charged: the first of those fused in it."""
        if step.is_transfer:
            return "(copy)"
        if step.kernel == OPEN_SIZES:
            return FINDING_SIZES
        if isinstance(step, OtherStep) and not step.origin:
            return UNPLACED
        return LAYOUT_CHANGE if changes_layout(step) else self.op_types.get(step.name, step.kernel)


def changes_layout(step: Step) -> bool:
    """Whether all that the step does is to put one tensor's elements in another order."""
    if len(step.writes) != 1 or not step.reads or not {"Transpose", "Reshape"}.issuperset(step.ops):
        return False
    source = step.reads[0]
    result = step.writes[0]
    return (source.size, source.dtype) == (result.size, result.dtype)


@dataclass(frozen=True)
class Share:
    """A part of every run's time: the steps that serve the same source nodes, a copy, or what lies between them all.

    `series` has the time in every run of each step or copy in it. A statistic of the share is the sum of theirs, so
    that a step counts for the same wherever it shows.
    """

    name: str
    op_type: str
    steps: tuple[Step, ...]
    series: tuple[Sequence[int], ...]
    portions: tuple[float, ...] = ()  # of each step, where not all of it belongs here

    def parts(self) -> Iterable[tuple[Step, float]]:
        return zip(self.steps, self.portions or [1] * len(self.steps), strict=True)

    @cached_property
    def median_ns(self) -> float:
        """What everything is ranked, coloured and explained by, since a disturbed run does not move it."""
        return sum(median(times) for times in self.series)

    @property
    def mean_ns(self) -> float:
        return sum(map(fmean, self.series))

    @property
    def min_ns(self) -> int:
        return sum(map(min, self.series))

    @property
    def max_ns(self) -> int:
        return sum(map(max, self.series))

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for step in self.steps for name in step.origin))

    @property
    def macs(self) -> int:
        return round(sum(step.macs * portion for step, portion in self.parts()))

    @property
    def nbytes(self) -> int:
        return round(sum(step.nbytes * portion for step, portion in self.parts()))

    @property
    def intensity(self) -> float:
        """FLOP for each byte read or written."""
        return 2 * self.macs / max(self.nbytes, 1)

    @property
    def flops(self) -> float:
        """0 if it was too quick for the clock."""
        return 2e9 * self.macs / self.median_ns if self.median_ns else 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Timings:
    """The `events` of several runs of one plan. Loading and compiling are not among them.

    `counters` maps the name of a hardware counter to its mean count in each step, in the steps' order.
    """

    subject: Plan | Outline
    events: tuple[Event, ...]
    threads: int
    load_ns: int
    counters: Mapping[str, Sequence[float]] = field(default_factory=dict)
    stored_roofs: Roofs | None = None

    @property
    def plan(self) -> Plan | None:
        """None in a profile that came from a file with no model."""
        return self.subject if isinstance(self.subject, Plan) else None

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.subject, self.events) if isinstance(self.subject, Plan) else self.subject

    @property
    def name(self) -> str:
        return self.outline.name

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.outline.steps

    def is_of(self, source: SourceGraph) -> bool:
        """Whether this is a profile of that model. Without a plan, only the nodes' names and operators can tell."""
        if self.plan is not None:
            return self.plan.source is source
        return self.outline.op_types.items() <= {node.name: node.op_type for node in source.all_nodes}.items()

    @cached_property
    def runtime(self) -> str:
        """Whose kernels these are. Another runtime does not tell what each of its threads did."""
        return next((step.backend for step in self.steps if isinstance(step, OtherStep)), OURS)

    @cached_property
    def roofs(self) -> Roofs:
        """The peaks of the machine that made the profile. Measuring them takes a moment, once in a process."""
        return self.stored_roofs or Roofs.measure(self.threads)

    @cached_property
    def device_steps(self) -> frozenset[Step]:
        """Those that ran on a GPU, to which neither the threads nor the `roofs` apply."""
        return frozenset(event.step for event in self.events if event.step and event.lane == DEVICE_LANE)

    @cached_property
    def runs(self) -> list[Event]:
        return [event for event in self.events if event.kind == "run"]

    @property
    def run_ns(self) -> list[int]:
        """The wall time of each run."""
        return [event.duration_ns for event in self.runs]

    @property
    def typical_run(self) -> int:
        """The number of the run whose wall time is the median."""
        return sorted(self.runs, key=lambda run: run.duration_ns)[(len(self.runs) - 1) // 2].run

    def step_ns(self) -> dict[Step, list[int]]:
        """The time of each step in each run, without what it lost off the core."""
        times = {step: [0] * len(self.runs) for step in self.steps}
        for event in self.events:
            if event.kind != "work" and event.step is not None:
                times[event.step][event.run] += event.duration_ns - event.off_core_ns
        return times

    @cached_property
    def off_core_ns(self) -> list[int]:
        """For each run, how long its steps were held up because the system gave their cores to other work."""
        times = [0] * len(self.runs)
        for event in self.events:
            if event.kind != "work":
                times[event.run] += event.off_core_ns
        return times

    @cached_property
    def step_medians(self) -> dict[Step, float]:
        """The median time of each step."""
        return {step: median(times) for step, times in self.step_ns().items()}

    @cached_property
    def total_ns(self) -> float:
        """The medians of all the shares together, which is close to the median run."""
        return sum(share.median_ns for share in self.shares)

    def part(self, median_ns: float) -> float:
        """The fraction of the time that a step, or several, with this median time takes."""
        return median_ns / max(self.total_ns, 1)

    @cached_property
    def idle_ns(self) -> dict[Step, float]:
        """How long the average thread waited in each step: the median of the runs."""
        idle = {step: [0.0] * len(self.runs) for step in self.steps}
        for event in self.events if self.runtime == OURS else ():
            if event.step is not None and event.lane != DEVICE_LANE:
                weight = 1 if event.kind == "kernel" else -1 / self.threads
                idle[event.step][event.run] += weight * (event.duration_ns - event.off_core_ns)
        return {step: max(median(waits), 0) for step, waits in idle.items()}

    @cached_property
    def shares(self) -> list[Share]:
        """In the order of the plan, then the copies. In each run they add up to its wall time exactly.

        They can add up to more, if another runtime ran kernels side by side.
        """
        step_ns = self.step_ns()
        groups = defaultdict(list)
        for step in self.steps:
            groups[step.origin or step.index, self.outline.op_type(step)].append(step)
        shares = [
            Share(steps[0].name, op_type, tuple(steps), tuple(step_ns[step] for step in steps))
            for (_, op_type), steps in groups.items()
        ]
        spans: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(self.runs))
        for event in self.events:
            if event.step is None and event.kind != BODY and event.parent is not None and event.parent.kind == "run":
                spans[event.name, event.kind][event.run] += event.duration_ns
        shares += [Share(span_name(name, kind), f"({kind})", (), (times,)) for (name, kind), times in spans.items()]
        if any(self.off_core_ns):
            shares.append(Share(OFF_CORE, OFF_CORE, (), (self.off_core_ns,)))
        series = [times for share in shares for times in share.series]
        rest = [max(wall - sum(times[run] for times in series), 0) for run, wall in enumerate(self.run_ns)]
        return [*shares, Share(BETWEEN_STEPS, BETWEEN_STEPS, (), (rest,))]

    def shares_by_type(self) -> list[Share]:
        """The same time, gathered by operator type, longest first."""
        groups = defaultdict(list)
        for share in self.shares:
            groups[share.op_type].append(share)
        gathered = []
        for op_type, shares in groups.items():
            steps = tuple(step for share in shares for step in share.steps)
            series = tuple(times for share in shares for times in share.series)
            gathered.append(Share(op_type, op_type, steps, series))
        return ranked(gathered)


def ranked(shares: Iterable[Share]) -> list[Share]:
    """The longest first. The time off the core is not the model's, so it comes last."""
    return sorted(shares, key=lambda share: (share.op_type == OFF_CORE, -share.median_ns))


def span_name(tensor: str, kind: str) -> str:
    """What a copy or a sync of an input or an output is called, which no node could be mistaken for."""
    return f"{kind} of {tensor}"
