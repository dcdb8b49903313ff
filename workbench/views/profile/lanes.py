"""The timeline of one run: a lane for the steps and one for each thread, as data and as a picture."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from workbench.backends.base import Step
from workbench.runtime.profile import Profile
from workbench.runtime.profile.timings import changes_layout
from workbench.runtime.recorder import DEVICE_LANE, Event
from workbench.views.chart import MARGIN, ticks
from workbench.views.scene import Group, Mark, Rect, Scene, Text
from workbench.views.text import format_shape, shorten
from workbench.wording import brief, quantity

GUTTER, AXIS = 84, 24  # the room for the lanes' titles, and for the times
COLOUR_BY: dict[str, Callable[[Profile, Step], str]] = {
    "kernel": lambda _, step: step.kernel,
    "type": lambda profile, step: profile.outline.op_type(step),
    "backend": lambda _, step: step.backend,
}
_HUES = ("blue", "orange", "green", "sky", "pink", "purple", "yellow")
_MOVING, _OTHER = "copy, sync or layout change", "other"


class Item(NamedTuple):
    """What a slice belongs to: a step, a copy or a sync."""

    label: str
    kind: str
    colour: str
    nodes: tuple[str, ...]
    facts: str


class Slice(NamedTuple):
    start_ns: int  # from the start of the run
    duration_ns: int
    item: int
    waiting: bool = False


class Lane(NamedTuple):
    """`slices` are in order and do not overlap. Only the lanes of steps are `labelled`."""

    title: str
    top: int
    height: int
    labelled: bool
    slices: list[Slice]


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    items: list[Item]
    legend: dict[str, str]
    end_ns: int

    @property
    def height(self) -> int:
        return self.lanes[-1].top + self.lanes[-1].height + 6


class Colouring:
    """The costliest kernels, types or backends have a hue each, and the rest share grey."""

    def __init__(self, profiles: Sequence[Profile], colour: str) -> None:
        self._group_of, totals = COLOUR_BY[colour], Counter[str]()
        for profile in profiles:
            for share in profile.shares:
                for step in share.steps:
                    totals[self._group(profile, step)] += round(profile.step_medians[step])
        ranked = [name for name, _ in totals.most_common() if name != _MOVING]
        self.legend = dict(zip(ranked, _HUES, strict=False)) | ({_OTHER: "grey"} if len(ranked) > len(_HUES) else {})
        self.legend[_MOVING] = "red"

    def __call__(self, profile: Profile, step: Step | None) -> str:
        return self.legend.get(self._group(profile, step), "grey")

    def _group(self, profile: Profile, step: Step | None) -> str:
        return _MOVING if step is None or changes_layout(step) else self._group_of(profile, step)


def timeline_of(profiles: Sequence[Profile], run: int | None = None, colour: str = "kernel") -> Timeline:
    """One run of each profile, starting together: that with the median time, if `run` is None."""
    colouring = Colouring(profiles, colour)
    lanes: list[Lane] = []
    items: list[Item] = []
    top, end_ns = AXIS + 6, 1
    for profile, side in zip(profiles, sides(profiles), strict=True):
        root, times = profile.runs[run_shown(profile, run)], profile.step_ns()
        children = defaultdict(list)
        for event in profile.events:
            if event.run == root.run:
                children[event.parent].append(event)
        steps: list[Slice] = []
        threads: list[list[Slice]] = [[] for _ in range(profile.threads)]
        device: list[Slice] = []
        for event in children[root]:
            steps.append(Slice(event.start_ns - root.start_ns, event.duration_ns, len(items)))
            work = children[event] if event.step else [event]
            device += steps[-1:] * (event.lane == DEVICE_LANE)
            for lane, slices in enumerate(threads):
                slices += _thread_slices(steps[-1], [w for w in work if w.lane == lane], root.start_ns)
            facts = _facts(event.step, times[event.step]) if event.step else _SPAN_FACTS.get(event.kind, "")
            nodes = event.step.origin if event.step else ()
            kind = " + ".join(profile.outline.op_types.get(name, name) for name in nodes) or event.kind
            kind = "layout change" if event.step and changes_layout(event.step) else kind
            items.append(Item(brief(event.name), kind, colouring(profile, event.step), nodes, facts))
        lanes.append(Lane(f"{side} steps" if side else "Steps", top, 36, True, steps))
        top, height = top + 40, 18 if profile.threads <= 8 else 11
        for lane, slices in enumerate(threads):
            lanes.append(Lane(f"thread {lane}", top, height, False, slices))
            top += height + 3
        if device:
            lanes.append(Lane("GPU", top, height, False, device))
            top += height + 3
        top, end_ns = top + 12, max(end_ns, root.duration_ns)
    return Timeline(lanes, items, colouring.legend | {"waiting": "border"}, end_ns)


def sides(profiles: Sequence[Profile]) -> Sequence[str]:
    """What each profile is called beside the other."""
    return ("A", "B") if len(profiles) > 1 else ("",)


def run_shown(profile: Profile, run: int | None) -> int:
    """Of two profiles, one may have fewer runs."""
    return run if run is not None and run < len(profile.runs) else profile.typical_run


def _thread_slices(whole: Slice, work: Sequence[Event], zero_ns: int) -> Iterator[Slice]:
    """A thread's work in a step, and its waits before and after."""
    at, end = whole.start_ns, whole.start_ns + whole.duration_ns
    for event in work:
        start = event.start_ns - zero_ns
        if start > at:
            yield Slice(at, start - at, whole.item, waiting=True)
        yield Slice(start, event.duration_ns, whole.item)
        at = start + event.duration_ns
    if at < end:
        yield Slice(at, end - at, whole.item, waiting=True)


_SPAN_FACTS = {"copy": "copied to or from the caller's array", "sync": "an output written in place, handed over"}


def _facts(step: Step, times: Sequence[int]) -> str:
    typical = max(median(times), 1)
    result = ", ".join(format_shape(view.shape) for view in step.writes)
    rates = [f"{quantity(2e9 * step.macs / typical, 'count')}FLOP/s"] if step.macs else []
    rates.append(f"{quantity(1e9 * step.nbytes / typical, 'bytes')}/s")
    low, middle, high = (quantity(time, "ns") for time in (min(times), typical, max(times)))
    lines = [
        f"{step.backend} {step.kernel}",
        f"median {middle}, from {low} to {high}",
        " and ".join(rates),
        f"writes {result} {step.precision} {step.layout}",
    ]
    return "\n".join([*lines, *step.notes])


def lanes_scene(
    timeline: Timeline, width: float, window: Sequence[float] | None = None, selected: str | None = None
) -> Scene:
    """`window` is the stretch of the run to show, in nanoseconds. static/timeline.js draws the same on a canvas."""
    low, high = window or (0, timeline.end_ns)
    room = width - GUTTER - MARGIN
    scale, times = room / (high - low), ticks(low, high, room / 90)
    marks: list[Mark] = []
    for time in times:
        x = (time - low) * scale
        marks.append(Rect(x, AXIS - 16, 1, timeline.height - AXIS + 16, fill="grid"))
        if x < room - 56:
            marks.append(Text(x + 5, AXIS - 8, _tick_label(time, high), size=11, fill="muted"))
    outlines: list[Mark] = []
    for lane in timeline.lanes:
        drawn = -1.0
        for start, duration, at, waiting in lane.slices:
            item, left, right = timeline.items[at], (start - low) * scale, (start + duration - low) * scale
            if right <= 0 or left >= room:
                continue
            left, right = max(left, 0), min(right, room)
            span = max(right - left - (right - left > 3), 0.6)
            if selected in item.nodes and lane.labelled:
                outlines.append(
                    Rect(left - 1, lane.top - 1, span + 2, lane.height + 2, 3, stroke="ink", stroke_width=2)
                )
            if waiting and right - left > 0.3:
                marks.append(Rect(left, lane.top + lane.height / 2 - 2, span, 4, fill="border"))
            elif not waiting and right > drawn:  # many slices may share a pixel
                marks.append(Rect(left, lane.top, span, lane.height, 2 * (span > 6), fill=item.colour))
                drawn = left + span
                if lane.labelled and span > 34:
                    name, ink = shorten(item.label, span - 8, 11, keep_end=True), f"on-{item.colour}"
                    marks.append(Text(left + 4, lane.top + 11, shorten(item.kind, span - 8, 11), size=11, fill=ink))
                    marks.append(Text(left + 4, lane.top + 25, name, size=11, fill=ink, opacity=0.8))
    titles = [
        Text(MARGIN, lane.top + lane.height / 2, lane.title, size=11, bold=lane.labelled, fill="muted")
        for lane in timeline.lanes
    ]
    return Scene(width, timeline.height, [*titles, Group([*marks, *outlines], GUTTER)])


def _tick_label(time_ns: float, high_ns: float) -> str:
    """With every digit, since neighbouring ticks of a close view differ only in the last."""
    unit, name = next(pair for pair in ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns")) if max(high_ns, 1) >= pair[0])
    return f"{time_ns / unit:.10g} {name}"
