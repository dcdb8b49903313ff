"""Collects time stamps during runs, as cheaply as it can, and makes events of them afterwards."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import NamedTuple

from workbench.backends.base import Step
from workbench.backends.memory import HOST
from workbench.tensors.types import Array

DEVICE_LANE = -1
LEAST_OFF_CORE_NS = 100_000  # less than this is an interrupt or the clocks' own error, not another program


@dataclass(frozen=True, eq=False)
class Event:
    """A stretch of time. `start_ns` counts from the start of the first run.

    | kind | is | parent |
    |---|---|---|
    | run | one whole inference | None |
    | kernel | a step, from its start until every thread is done with it | the run |
    | work | one thread's share of a step; the rest of the step, that thread waited | the kernel |
    | copy | an input or output being copied, or a step that crosses to or from a device | the run |
    | sync | an output that the kernels wrote in place being handed over | the run |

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
    """The stamps of one run."""

    start_ns: int = field(default_factory=perf_counter_ns)
    end_ns: int = 0
    spans: list[tuple[str, str, int, int]] = field(default_factory=list)
    segments: list[tuple[Sequence[Step], Array]] = field(default_factory=list)

    def span(self, name: str, kind: str, start_ns: int) -> None:
        """Note something that began at `start_ns` and has just ended."""
        self.spans.append((name, kind, start_ns, perf_counter_ns()))

    def events(self, run: int, zero_ns: int) -> Iterator[Event]:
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
                delay = _delay(end - start, work.values())
                kernel = Event(step.name, "kernel", run, 0, root, step, start - zero_ns, end - start, delay)
                yield kernel
                for lane, (began, duration, off_core) in work.items():
                    yield Event(step.name, "work", run, lane, kernel, step, began - zero_ns, duration, off_core)


class _Work(NamedTuple):
    """One thread's share of a step."""

    start_ns: int
    duration_ns: int
    off_core_ns: int

    @classmethod
    def of(cls, stamps: Sequence[int], step_start_ns: int) -> "_Work":
        began, ended, off_core = stamps
        began = max(began, step_start_ns)
        return cls(began, ended - began, min(off_core, ended - began) if off_core >= LEAST_OFF_CORE_NS else 0)


def _delay(step_ns: int, work: Collection[_Work]) -> int:
    """How much sooner a step would have ended had its threads kept their cores: when the longest share was done."""
    longest_wait = max((share.off_core_ns for share in work), default=0)
    longest_share = max((share.duration_ns - share.off_core_ns for share in work), default=0)
    return min(longest_wait, step_ns - longest_share)


def events_of(recordings: Sequence[Recording]) -> tuple[Event, ...]:
    """In order of their start, each after its parent."""
    events = (event for run, each in enumerate(recordings) for event in each.events(run, recordings[0].start_ns))
    return tuple(sorted(events, key=lambda event: event.start_ns))
