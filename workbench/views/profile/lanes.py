"""The timeline of one run: lanes for the modules, the steps and each thread, as data and as a picture."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

from workbench.backends.base import OPEN_SIZES, Step
from workbench.runtime.others import OURS, TITLES
from workbench.runtime.profile import Profile
from workbench.runtime.profile.modules import nested_shares
from workbench.runtime.profile.timings import BETWEEN_STEPS, OFF_CORE, UNPLACED, Share, changes_layout, span_name
from workbench.runtime.recorder import BODY, DEVICE_LANE, Event
from workbench.views.chart import MARGIN, ticks
from workbench.views.inner_steps import roles_run, turns_of
from workbench.views.scene import Group, Mark, Rect, Scene, Text
from workbench.views.text import format_shape, shorten
from workbench.wording import brief, plural, quantity

COLOUR_BY: dict[str, Callable[[Profile, Step], str]] = {
    "kernel": lambda _, step: step.kernel,
    "type": lambda profile, step: profile.outline.op_type(step),
    "backend": lambda _, step: step.backend,
}
_HUES = ("blue", "orange", "green", "sky", "pink", "purple", "yellow")
_MOVING = "copy, sync or layout change"
_OTHER = "other"
_OUTSIDE = "outside kernels"
_OUTSIDE_COLOUR = "shape"
_BODY_COLOUR = "arithmetic"
_LONG_GAP = 0.01  # of a run
_LARGEST_MODULE = 0.25  # of the steps' time


class Geometry(NamedTuple):
    """The timeline's measures, in pixels. static/timeline.js is sent them, so that it draws what `lanes_scene` does."""

    gutter: int = 84  # for the lanes' titles
    margin: int = MARGIN
    axis: int = 24
    font: int = 11
    tick_pitch: int = 90  # at the least
    tick_height: int = 16
    tick_label: int = 56  # the room that a time needs
    padding: int = 4  # between the edge of a bar and its words
    lines: tuple[int, int] = (11, 25)  # from the top of a step's bar to its two lines of words
    least_bar: float = 0.6
    least_gapped: int = 3  # a narrower bar touches the next
    least_rounded: int = 6
    least_labelled: int = 34
    least_wait: float = 0.3
    wait_height: int = 4


GEOMETRY = Geometry()


class Item(NamedTuple):
    """What a slice belongs to: a step, a copy or a sync. `side` is "A" or "B" if there are two profiles.

    `figures` are those of the tables, and a search looks in `words`. A step has the paths of the `modules` whose work
    it does. A module is an item too, whose `nodes` is just its path.
    """

    label: str
    kind: str
    colour: str
    nodes: tuple[str, ...]
    side: str
    figures: str
    facts: str
    words: str
    modules: tuple[str, ...] = ()
    is_module: bool = False


class Slice(NamedTuple):
    start_ns: int  # from the start of the run
    duration_ns: int
    item: int
    waiting: bool = False


class Lane(NamedTuple):
    """`slices` are in order and do not overlap. Only the lanes of steps are `labelled`.

    `run_ns` is the length of the run that the lane belongs to. One that `is_inner` has the steps of branches and loops,
    under their own bars in the lane above.
    """

    title: str
    top: int
    height: int
    labelled: bool
    slices: list[Slice]
    run_ns: int
    of_modules: bool = False
    is_inner: bool = False


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    items: list[Item]
    legend: dict[str, str]
    end_ns: int

    @property
    def height(self) -> int:
        return max(lane.top + lane.height for lane in self.lanes) + 6


class Colouring:
    """The costliest kernels, types or backends have a hue each, and the rest share grey."""

    def __init__(self, profiles: Sequence[Profile], colour: str) -> None:
        self._group_of = COLOUR_BY[colour]
        totals = Counter[str]()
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
    top = GEOMETRY.axis + 6
    end_ns = 1
    for profile, side in zip(profiles, sides(profiles), strict=True):
        root = profile.runs[run_shown(profile, run)]
        describe = _Describer(profile, side, colouring)
        children = defaultdict(list)
        for event in profile.events:
            if event.run == root.run:
                children[event.parent].append(event)
        levels: dict[int, list[Slice]] = defaultdict(list)  # by the number of bodies around a step
        threads: list[list[Slice]] = [[] for _ in range(profile.threads)] if profile.runtime == OURS else []
        device: list[Slice] = []
        for depth, event in _nested(root, children):
            whole = Slice(event.start_ns - root.start_ns, event.duration_ns, len(items))
            if event.kind == BODY:
                levels[depth].append(whole)
                items.append(describe.body(event, children))
                continue
            on_core = whole._replace(duration_ns=event.duration_ns - event.off_core_ns)
            levels[depth].append(on_core)
            work = children[event] if event.step else [event]
            device += [on_core] * (event.lane == DEVICE_LANE)
            for lane, slices in enumerate(threads):
                slices += _thread_slices(whole, [w for w in work if w.lane == lane], root.start_ns)
            items.append(describe(event))
            if event.off_core_ns:
                off_core = Slice(on_core.start_ns + on_core.duration_ns, event.off_core_ns, len(items), waiting=True)
                levels[depth].append(off_core)
                items.append(describe.off_core(event))
        steps = levels.pop(0, [])
        if profile.runtime != OURS and (gaps := _long_gaps(steps, root.duration_ns, len(items))):
            steps = sorted([*steps, *gaps])
            items.append(describe.outside_kernels())
        modules = {share.name: share for share in nested_shares(profile) if share.name in profile.outline.module_types}
        places = {path: len(items) + at for at, path in enumerate(modules)}
        items += map(describe.module, modules.values())
        innermost = [event for _, event in _nested(root, children) if event.kind != BODY]
        spans = _module_slices(profile, modules, places, innermost, root.start_ns)
        above = Lane(f"{side} modules" if side else "Modules", top, 16, False, spans, root.duration_ns, of_modules=True)
        top += 19 if spans else 0
        lanes.append(Lane(f"{side} steps" if side else "Steps", top, 36, True, steps, root.duration_ns))
        top = top + 40
        for slices in levels.values():
            lanes.append(Lane("inside", top, 36, True, slices, root.duration_ns, is_inner=True))
            top += 40
        height = 18 if profile.threads <= 8 else 11
        for lane, slices in enumerate(threads):
            lanes.append(Lane(f"thread {lane}", top, height, False, slices, root.duration_ns))
            top += height + 3
        if device:
            lanes.append(Lane("GPU", top, height, False, device, root.duration_ns))
            top += height + 3
        if spans:
            lanes.append(above)
        top = top + 12
        end_ns = max(end_ns, root.duration_ns)
    colours = {item.colour for item in items}
    more = {
        words: hue for words, hue in ((_OUTSIDE, _OUTSIDE_COLOUR), ("branch or loop", _BODY_COLOUR)) if hue in colours
    }
    return Timeline(lanes, items, colouring.legend | more | {"waiting": "border"}, end_ns)


def sides(profiles: Sequence[Profile]) -> Sequence[str]:
    """What each profile is called beside the other."""
    return ("A", "B") if len(profiles) > 1 else ("",)


def run_shown(profile: Profile, run: int | None) -> int:
    """Of two profiles, one may have fewer runs."""
    return run if run is not None and run < len(profile.runs) else profile.typical_run


def _nested(
    parent: Event, children: Mapping[Event | None, Sequence[Event]], depth: int = 0
) -> Iterator[tuple[int, Event]]:
    """The events of a run in order, each after the number of branches and loops that it is in."""
    for event in children[parent]:
        yield depth, event
        if event.kind == BODY:
            yield from _nested(event, children, depth + 1)


def _module_slices(
    profile: Profile, shares: Mapping[str, Share], places: Mapping[str, int], events: Sequence[Event], zero_ns: int
) -> list[Slice]:
    """The stretches of a run by module. One that takes much of the time gives way to its submodules."""
    most_ns = _LARGEST_MODULE * sum(profile.step_medians.values())

    def item_of(event: Event) -> int | None:
        paths = [module.path for module in profile.outline.stack(event.step)] if event.step else []
        small = [path for path in paths if shares[path].median_ns <= most_ns]
        return places[small[0] if small else paths[-1]] if paths else None

    slices = []
    for item, group in groupby(events, item_of):
        run = list(group)
        if item is not None:
            duration_ns = run[-1].start_ns + run[-1].duration_ns - run[0].start_ns
            slices.append(Slice(run[0].start_ns - zero_ns, duration_ns, item))
    return slices


def _long_gaps(slices: Sequence[Slice], run_ns: int, item: int) -> list[Slice]:
    """The stretches of a run that none of the slices covers, but for those too short to be noticed."""
    ends = accumulate((each.start_ns + each.duration_ns for each in slices), max, initial=0)
    starts = [*(each.start_ns for each in slices), run_ns]
    gaps = (Slice(end, start - end, item) for end, start in zip(ends, starts, strict=True))
    return [gap for gap in gaps if gap.duration_ns > _LONG_GAP * run_ns]


def _thread_slices(whole: Slice, work: Sequence[Event], zero_ns: int) -> Iterator[Slice]:
    """A thread's work in a step, and its waits before and after."""
    at = whole.start_ns
    end = whole.start_ns + whole.duration_ns
    for event in work:
        start = event.start_ns - zero_ns
        if start > at:
            yield Slice(at, start - at, whole.item, waiting=True)
        on_core_ns = event.duration_ns - event.off_core_ns
        yield Slice(start, on_core_ns, whole.item)
        at = start + on_core_ns
    if at < end:
        yield Slice(at, end - at, whole.item, waiting=True)


_SPAN_FACTS = {"copy": "copied to or from the caller's array", "sync": "an output written in place, handed over"}


class _Describer:
    """Makes the `Item` of an event."""

    def __init__(self, profile: Profile, side: str, colouring: Colouring) -> None:
        self._profile = profile
        self._side = side
        self._colouring = colouring
        self._step_ns = profile.step_ns()
        self._span_ns = {share.name: share.median_ns for share in profile.shares if not share.steps}

    def __call__(self, event: Event) -> Item:
        profile = self._profile
        step = event.step
        colour = self._colouring(profile, step)
        if step is None:
            name = span_name(event.name, event.kind)
            time = self._time(self._span_ns[name])
            return Item(brief(name), event.kind, colour, (), self._side, time, _SPAN_FACTS.get(event.kind, ""), name)
        kind = " + ".join(profile.outline.op_types.get(name, name) for name in step.origin) or event.kind
        kind = "layout change" if changes_layout(step) else kind
        kind = UNPLACED if profile.outline.op_type(step) == UNPLACED else kind
        typical = max(profile.step_medians[step], 1)
        times = self._step_ns[step]
        figures = [self._time(typical)]
        if step.macs:
            figures.append(f"{quantity(2e9 * step.macs / typical, 'count')}FLOP/s")
        figures.append(f"{quantity(1e9 * step.nbytes / typical, 'bytes')}/s")
        kernel = f"{step.backend} {step.kernel}"
        if step.turns > 1:
            figures.append(f"over {plural(step.turns, 'turn')}")
        if not {"If", "Loop"}.isdisjoint(step.ops) and profile.runtime == OURS:
            kind = f"{profile.outline.op_type(step)}'s own work"
        elif step.kernel == OPEN_SIZES:
            kind = f"sizes from the data, for {plural(len(step.origin), 'node')}"
        facts = [
            kernel,
            f"from {quantity(min(times), 'ns')} to {quantity(max(times), 'ns')}",
            f"writes {', '.join(format_shape(view.shape) for view in step.writes)} {step.precision} {step.layout}",
            *step.notes,
        ]
        label = brief(profile.outline.label(step))
        words = "\n".join([brief(step.name), label, kind, kernel, *step.notes])
        modules = profile.outline.paths(step.origin)
        return Item(label, kind, colour, step.origin, self._side, " · ".join(figures), "\n".join(facts), words, modules)

    def body(self, event: Event, children: Mapping[Event | None, Sequence[Event]]) -> Item:
        """For a branch or a loop. The first event in it is its own step's."""
        profile = self._profile
        own, *steps = (each.step for each in children[event] if each.step)
        kind = profile.outline.op_type(own)
        turns = turns_of(steps)
        inside = {each.step for _, each in _nested(event, children) if each.step}
        facts = plural(len(inside), "step")
        if "Loop" in own.ops and turns:
            kind += f" · {plural(turns, 'turn')}"
            facts += ", each drawn once, with its time summed over the turns"
        elif profile.plan and (roles := roles_run(profile.plan.source, event.name, inside)):
            kind += f" · {' and '.join(roles)}"
        time = self._time(sum(profile.step_medians[step] for step in inside))
        label = brief(event.name)
        modules = profile.outline.paths([event.name])
        return Item(label, kind, _BODY_COLOUR, (event.name,), self._side, time, facts, f"{label}\n{kind}", modules)

    def module(self, share: Share) -> Item:
        figures = [self._time(share.median_ns)]
        if share.flops:
            figures.append(f"{quantity(share.flops, 'count')}FLOP/s")
        facts = plural(len(share.steps), "step")
        words = f"{share.name}\n{share.op_type}"
        kind = share.op_type or "module"
        return Item(share.name, kind, "grey", (share.name,), self._side, " · ".join(figures), facts, words, (), True)

    def off_core(self, event: Event) -> Item:
        """For the time that a step lost to other work. It is known how much that was, but not when in the step."""
        facts = f"the system gave the core to other work, at some time during {brief(event.name)}"
        return Item(
            OFF_CORE, "the machine was busy", "grey", (), self._side, self._time(self._span_ns[OFF_CORE]), facts, ""
        )

    def outside_kernels(self) -> Item:
        """For the time of another runtime's run that it charges to no kernel."""
        runtime = self._profile.runtime
        facts = f"{TITLES[runtime]}'s own work: starting the run, calling kernels, handing over the outputs"
        if runtime == "openvino":
            facts += "\nit does not tell when kernels start, so this time is drawn after the last"
        time = self._time(self._span_ns[BETWEEN_STEPS])
        return Item(
            BETWEEN_STEPS, _OUTSIDE, _OUTSIDE_COLOUR, (), self._side, time, facts, f"{BETWEEN_STEPS}\n{_OUTSIDE}"
        )

    def _time(self, median_ns: float) -> str:
        return f"median {quantity(median_ns, 'ns')} ({self._profile.part(median_ns):.1%})"


def lanes_scene(
    timeline: Timeline, width: float, window: Sequence[float] | None = None, selected: str | None = None
) -> Scene:
    """`window` is the stretch of the run to show, in nanoseconds. static/timeline.js draws the same on a canvas."""
    g = GEOMETRY
    low, high = window or (0, timeline.end_ns)
    room = width - g.gutter - g.margin
    scale = room / (high - low)
    marks: list[Mark] = []
    for time in ticks(low, high, room / g.tick_pitch):
        x = (time - low) * scale
        top = g.axis - g.tick_height
        marks.append(Rect(x, top, 1, timeline.height - top, fill="grid"))
        if x < room - g.tick_label:
            label = _tick_label(time, high)
            marks.append(Text(x + g.padding, top + g.tick_height / 2, label, size=g.font, fill="muted"))
    outlines: list[Mark] = []
    for lane in timeline.lanes:
        drawn = -1.0
        chosen: list[tuple[float, float]] = []  # stretches, in which neighbouring steps of a module are joined
        joins = False
        for start, duration, at, waiting in lane.slices:
            item = timeline.items[at]
            left = (start - low) * scale
            right = (start + duration - low) * scale
            if right <= 0 or left >= room:
                continue
            left = max(left, 0)
            right = min(right, room)
            span = max(right - left - (right - left > g.least_gapped), g.least_bar)
            if (selected in item.nodes or selected in item.modules) and (lane.labelled or lane.of_modules):
                chosen.append((chosen.pop()[0] if joins else left, left + span))
                joins = selected in item.modules
            elif not waiting:
                joins = False
            if waiting and right - left > g.least_wait:
                top = lane.top + (lane.height - g.wait_height) // 2
                marks.append(Rect(left, top, span, g.wait_height, fill="border"))
            elif not waiting and right > drawn:  # many slices may share a pixel
                marks.append(Rect(left, lane.top, span, lane.height, 2 * (span > g.least_rounded), fill=item.colour))
                drawn = left + span
                if lane.labelled and span > g.least_labelled:
                    marks += _bar_words(item, left, lane.top, span)
                elif lane.of_modules and span > g.least_labelled:
                    path = shorten(item.label, span - 2 * g.padding, g.font, keep_end=True)
                    marks.append(Text(left + g.padding, lane.top + lane.height / 2, path, size=g.font, fill="on-grey"))
        outlines += [
            Rect(left - 1, lane.top - 1, right - left + 2, lane.height + 2, 3, stroke="ink", stroke_width=2)
            for left, right in chosen
        ]
    titles = [
        Text(g.margin, lane.top + lane.height / 2, lane.title, size=g.font, bold=lane.labelled, fill="muted")
        for lane in timeline.lanes
    ]
    return Scene(width, timeline.height, [*titles, Group([*marks, *outlines], g.gutter)])


def _bar_words(item: Item, left: float, top: float, span: float) -> list[Mark]:
    g = GEOMETRY
    x = left + g.padding
    room = span - 2 * g.padding
    ink = f"on-{item.colour}"
    return [
        Text(x, top + g.lines[0], shorten(item.kind, room, g.font), size=g.font, fill=ink),
        Text(x, top + g.lines[1], shorten(item.label, room, g.font, keep_end=True), size=g.font, fill=ink, opacity=0.8),
    ]


def _tick_label(time_ns: float, high_ns: float) -> str:
    """With every digit, since neighbouring ticks of a close view differ only in the last."""
    unit, name = next(pair for pair in ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns")) if max(high_ns, 1) >= pair[0])
    return f"{time_ns / unit:.10g} {name}"
