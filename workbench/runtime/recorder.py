"""Collects time stamps during runs, as cheaply as it can, and makes events of them afterwards."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from time import perf_counter_ns
from typing import NamedTuple

from workbench.backends.base import OPEN_SIZES, Step
from workbench.backends.memory import HOST
from workbench.backends.reference import PythonCall
from workbench.runtime.tally import Tally, Total
from workbench.tensors.types import Array

BODY = "body"
DEVICE_LANE = -1
LEAST_OFF_CORE_NS = 100_000  # less than this is an interrupt or the clocks' own error, not another program


@dataclass(frozen=True, eq=False)
class Event:
    """A stretch of time. `start_ns` counts from the start of the first run.

    | kind | is | parent |
    |---|---|---|
    | run | one whole inference | None |
    | kernel | a step, from its start until every thread is done with it | the run, or a body |
    | work | one thread's share of a step; the rest of the step, that thread waited | the kernel |
    | copy | an input or output being copied, or a step that crosses to or from a device | the run |
    | body | a branch or a loop, from its start to its end | the run, or a body |
    | sync | an output that the kernels wrote in place being handed over | the run |

    In a body, the kernels lie end to end: first the step's own time, then each step inside with its turns summed.
    `lane` is the thread, where 0 is the caller's. A step on a device is in `DEVICE_LANE`, and has no `work`.
    `off_core_ns` is the part of `duration_ns` that was lost because the system gave a core to other work.
    """

    name: str
    kind: str
    run: int
    lane: int
    parent: "Event | None" = field(repr=False)
    step: Step | None = field(repr=False)
    start_ns: int
    duration_ns: int
    off_core_ns: int = 0


@dataclass
class Recording:
    """The stamps of one run. `tallies` has those from inside each step that runs a plan, by what that step computes."""

    start_ns: int = field(default_factory=perf_counter_ns)
    end_ns: int = 0
    spans: list[tuple[str, str, int, int]] = field(default_factory=list)
    segments: list[tuple[Sequence[Step], Array]] = field(default_factory=list)
    tallies: dict[object, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def span(self, name: str, kind: str, start_ns: int) -> None:
        """Note something that began at `start_ns` and has just ended."""
        self.spans.append((name, kind, start_ns, perf_counter_ns()))

    def add(self, steps: Sequence[Step], stamps: Array) -> None:
        """Note the run of a segment."""
        self.segments.append((steps, stamps))

    def events(self, run: int, zero_ns: int, inner: "_InnerSteps") -> Iterator[Event]:
        root = Event("run", "run", run, 0, None, None, self.start_ns - zero_ns, self.end_ns - self.start_ns)
        yield root
        for name, kind, start, end in self.spans:
            yield Event(name, kind, run, 0, root, None, start - zero_ns, end - start)
        for steps, stamps in self.segments:
            end = int(stamps[0, :, 0][stamps[0, :, 0] > 0].min())
            for step, shares in zip(steps, stamps.tolist(), strict=True):
                # A step starts when the one before it ends, whenever each thread comes to notice.
                start = end
                end = max(end, *(share[1] for share in shares))
                if any(view.buffer.device != HOST for view in (*step.reads[:1], *step.writes)):
                    kind = "copy" if step.is_transfer else "kernel"
                    yield Event(step.name, kind, run, DEVICE_LANE, root, step, start - zero_ns, end - start)
                    continue
                work = {lane: _Work.of(share, start) for lane, share in enumerate(shares) if share[1]}
                timed = _Timed(step, [step], end - start, work)
                yield from self._events_of(timed, root, start - zero_ns, inner)

    def _events_of(self, timed: "_Timed", parent: Event, start_ns: int, inner: "_InnerSteps") -> Iterator[Event]:
        """Those of one step, and of the steps that ran inside it."""
        step = timed.step
        tallies = [self.tallies[key] for each in timed.planned if (key := _key(each)) in self.tallies]
        inside = inner.timed(step, tallies)
        if tallies and step.kernel != OPEN_SIZES:
            parent = Event(step.name, BODY, parent.run, 0, parent, None, start_ns, timed.duration_ns)
            yield parent
        own = timed.without(inside) if tallies else timed
        delay = _delay(own.duration_ns, own.work.values())
        kernel = Event(step.name, "kernel", parent.run, 0, parent, step, start_ns, own.duration_ns, delay)
        yield kernel
        for lane, (late, duration, off_core) in own.work.items():
            yield Event(step.name, "work", parent.run, lane, kernel, step, start_ns + late, duration, off_core)
        start_ns += own.duration_ns
        for each in inside:
            yield from self._events_of(each, parent, start_ns, inner)
            start_ns += each.duration_ns


def _key(step: Step) -> object:
    return step.work.compute if isinstance(step.work, PythonCall) else None


class _Work(NamedTuple):
    """One thread's share of a step, which it began so much later than the step began."""

    late_ns: int
    duration_ns: int
    off_core_ns: int

    @classmethod
    def of(cls, stamps: Sequence[int], step_start_ns: int) -> "_Work":
        began, ended, off_core = stamps
        began = max(began, step_start_ns)
        return cls(began - step_start_ns, ended - began, _lost(off_core, ended - began))


def _lost(off_core_ns: int, duration_ns: int) -> int:
    return min(off_core_ns, duration_ns) if off_core_ns >= LEAST_OFF_CORE_NS else 0


class _Timed(NamedTuple):
    """A step of the profile in one run. It stands for the `planned` steps, which differ only in their sizes."""

    step: Step
    planned: Sequence[Step]
    duration_ns: int
    work: Mapping[int, _Work]

    def without(self, inside: "Sequence[_Timed]") -> "_Timed":
        """What is left for the step itself, which the caller's thread does."""
        duration = max(self.duration_ns - sum(each.duration_ns for each in inside), 0)
        off_core = self.work[0].off_core_ns - sum(each.work[0].off_core_ns for each in inside if 0 in each.work)
        return self._replace(duration_ns=duration, work={0: _Work(0, duration, _lost(off_core, duration))})


class _InnerSteps:
    """The profile's steps for those inside other steps. One serves every run, every turn and every size."""

    def __init__(self, first_index: int) -> None:
        self._first_index = first_index
        self._steps: dict[Hashable, Step] = {}

    def timed(self, outer: Step, tallies: Iterable[Tally]) -> list[_Timed]:
        groups: dict[Hashable, dict[Step, Total]] = defaultdict(dict)
        for tally in tallies:
            for step, total in tally.totals().items():
                groups[outer, step.origin, step.kernel, step.ops][step] = total
        return [self._merged(key, totals) for key, totals in groups.items()]

    def _merged(self, key: Hashable, totals: Mapping[Step, Total]) -> _Timed:
        total = reduce(add, totals.values())
        if key not in self._steps:
            macs = sum(step.macs * each.turns for step, each in totals.items())
            index = self._first_index + len(self._steps)
            self._steps[key] = replace(next(iter(totals)), index=index, macs=macs, turns=total.turns, work=None)
        shares = enumerate(total.work.tolist())
        work = {lane: _Work(0, share, _lost(off_core, share)) for lane, (share, off_core) in shares if share}
        return _Timed(self._steps[key], list(totals), total.duration_ns, work)


def _delay(step_ns: int, work: Collection[_Work]) -> int:
    """How much sooner a step would have ended had its threads kept their cores: when the longest share was done."""
    longest_wait = max((share.off_core_ns for share in work), default=0)
    longest_share = max((share.duration_ns - share.off_core_ns for share in work), default=0)
    return min(longest_wait, step_ns - longest_share)


def events_of(recordings: Sequence[Recording], step_count: int) -> tuple[Event, ...]:
    """In order of their start, each after its parent. Steps inside the plan's own are numbered from `step_count`."""
    inner = _InnerSteps(step_count)
    zero_ns = recordings[0].start_ns
    events = (event for run, each in enumerate(recordings) for event in each.events(run, zero_ns, inner))
    return tuple(sorted(events, key=lambda event: event.start_ns))
