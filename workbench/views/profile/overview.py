"""Above the timeline: loading and compiling, apart from inference, and the time of every run."""

from statistics import median

from workbench.runtime.profile import Profile
from workbench.views.chart import MARGIN
from workbench.views.profile.lanes import GEOMETRY
from workbench.views.scene import Group, Line, Mark, Rect, Scene, Text
from workbench.views.text import shorten, text_width, wrap
from workbench.wording import plural, quantity

_BARS = 44  # the height of the tallest run
_LOWEST_BAR = 3  # so that a run can still be clicked beside one that was held up


def overview_scene(profile: Profile, width: float, run: int, side: str = "") -> Scene:
    """Each run's bar has the key "run:N". That of `run` stands out."""
    split = max(0.36 * width, 250)
    title = f"{side}: {profile.name}" if side else profile.name
    backends = " + ".join(dict.fromkeys(step.backend for step in profile.steps))
    setting = f"{backends}, {plural(profile.threads, 'thread')}"
    title = shorten(title, split - MARGIN - text_width(setting, 11) - 28, bold=True)
    marks: list[Mark] = [
        Text(MARGIN, 16, title, bold=True),
        Text(MARGIN + text_width(title, bold=True) + 8, 16, setting, size=11, fill="muted"),
        *_phases(profile, split - GEOMETRY.gutter - 80),
        Group(_runs(profile, width - split - MARGIN, run), split),
    ]
    return Scene(width, 84, marks)


def explanation_scene(profile: Profile, width: float) -> Scene:
    marks = list[Mark]()
    y = 16
    for sentence in profile.explain().splitlines():
        marks.append(Text(MARGIN, y, "•", fill="muted"))
        for line in wrap(sentence, width - 2 * MARGIN - 14):
            marks.append(Text(MARGIN + 12, y, line))
            y += 17
        y += 3
    return Scene(width, y - 4, marks)


def _phases(profile: Profile, room: float) -> list[Mark]:
    phases = {"load": profile.load_ns, "compile": profile.outline.compile_ns, "one run": median(profile.run_ns)}
    marks: list[Mark] = []
    for at, (name, duration) in enumerate(phases.items()):
        y = 36 + 16 * at
        length = max(room * duration / max(*phases.values(), 1), 1.5)
        marks += [
            Text(MARGIN, y, name, size=11, fill="muted"),
            Rect(GEOMETRY.gutter, y - 5, length, 10, 2, fill="accent" if name == "one run" else "wire"),
            Text(GEOMETRY.gutter + length + 6, y, quantity(duration, "ns") if duration else "not from a file", size=11),
        ]
    return marks


def _runs(profile: Profile, room: float, shown: int) -> list[Mark]:
    times = profile.run_ns
    bottom = 30 + _BARS
    low, middle, high = (quantity(pick(times), "ns") for pick in (min, median, max))
    heading = plural(len(times), "run")
    spread = shorten(f"showing run {shown} · median {middle} · from {low} to {high}", room - 70, 11)
    marks: list[Mark] = [
        Text(0, 16, heading, bold=True),
        Text(text_width(heading, bold=True) + 8, 16, spread, size=11, fill="muted"),
    ]
    pitch = min(room / len(times), 48)
    scale = _BARS / max(*times, 1)
    for run, time in enumerate(times):
        height = max(time * scale, _LOWEST_BAR)
        bar = run * pitch, bottom - height, max(pitch - min(pitch / 4, 4), 0.5), height
        tip = f"run {run}\n{quantity(time, 'ns')}"
        marks.append(Rect(*bar, 2, fill="accent" if run == shown else "border", key=f"run:{run}", tip=tip))
    level = bottom - median(times) * scale
    return [*marks, Line([(0, level), (pitch * len(times), level)], stroke="muted", dashed=True, role="wb-inert")]
