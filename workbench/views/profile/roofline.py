"""The roofline: each node's speed against its arithmetic for each byte, under what the machine can do."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.backends.base import Step
from workbench.runtime.profile import Profile
from workbench.runtime.profile.timings import UNKNOWN_ROOFS, Roofs, Share
from workbench.views.chart import MARGIN, legend
from workbench.views.profile.lanes import Colouring, sides
from workbench.views.scene import Circle, Line, Mark, Rect, Scene, Text, column
from workbench.views.text import shorten
from workbench.views.theme import SERIES
from workbench.wording import brief, quantity

_LEFT = 84
_TOP = 16
_FOOT = 38
_HEIGHT = 240


class Dot(NamedTuple):
    """`intensity` is in FLOP a byte, and `flops` in FLOP a second. A `label` is written beside it."""

    intensity: float
    flops: float
    radius: float
    colour: str
    key: str | None = None
    tip: str = ""
    label: str = ""


def roofline_scene(
    profiles: Sequence[Profile], width: float, selected: str | None = None, colour: str = "kernel", height: float = 0
) -> Scene:
    """A dot for each node that multiplies and accumulates, with an area in proportion to its time.

    It fits in `height` as far as it can, unless that is 0.
    """
    if any(profile.stored_roofs == UNKNOWN_ROOFS for profile in profiles):
        words = "A trace does not say what its machine can do at best, so it has no roofline."
        return Scene(width, 48, [Text(MARGIN, 24, words, fill="muted")])
    colouring = Colouring(profiles, colour)
    alone = len(profiles) == 1
    found = [
        (profile, share, colouring(profile, _main_step(share)) if alone else hue)
        for profile, hue in zip(profiles, SERIES, strict=False)
        for share in profile.shares
        if share.flops and profile.device_steps.isdisjoint(share.steps)
    ]
    if not found:
        return Scene(width, 48, [Text(MARGIN, 24, _why_empty(profiles), fill="muted")])
    found.sort(key=lambda each: -each[1].median_ns)
    dots = []
    chosen = []
    for profile, share, hue in found:
        radius = max(3, 15 * math.sqrt(share.median_ns / max(found[0][1].median_ns, 1)))
        dots.append(Dot(share.intensity, share.flops, radius, hue, share.name, _tip(profile, share)))
        chosen += dots[-1:] * (selected in (*share.nodes, *profile.outline.paths(share.nodes)))
    names = (f"{side}: {profile.name}" for side, profile in zip(sides(profiles), profiles, strict=True))
    entries = colouring.legend if alone else dict(zip(names, SERIES, strict=False))
    colours = {name: hue for name, hue in entries.items() if any(hue == dot.colour for dot in dots)}
    roofs = list(dict.fromkeys(profile.roofs for profile in profiles))
    titled = dict(zip(sides(profiles) if len(roofs) > 1 else ["Measured"], roofs, strict=False))
    key = legend(colours, width, _LEFT)
    tall = max(height - key.height - _TOP - _FOOT, 90) if height else _HEIGHT
    return column([roofline_chart(dots, titled, width, chosen, selected or "", tall), key])


def roofline_chart(
    dots: Sequence[Dot],
    roofs: Mapping[str, Roofs],
    width: float,
    chosen: Sequence[Dot] = (),
    name: str = "",
    tall: float = _HEIGHT,
) -> Scene:
    """Dots under roofs, which are given by title. The `chosen` dots get a ring, which is explained as `name`.

    `tall` is the height between the axes.
    """
    across = _powers([*(dot.intensity for dot in dots), *(r.ridge * k for r in roofs.values() for k in (0.2, 3))])
    speeds = [*(dot.flops for dot in dots), *(r.flops * k for r in roofs.values() for k in (0.1, 1.2))]
    up = _powers([*speeds, 0.6 * min(speeds)])  # with room at the foot for the peaks in words
    right = width - MARGIN - 10
    bottom = _TOP + tall

    def x(intensity: float) -> float:
        return _LEFT + (right - _LEFT) * (math.log10(intensity) - across[0]) / (across[1] - across[0])

    def y(flops: float) -> float:
        return bottom - tall * (math.log10(flops) - up[0]) / (up[1] - up[0])

    marks: list[Mark] = [
        Text((_LEFT + right) / 2, bottom + 28, "FLOP for each byte read or written", fill="muted", anchor="middle"),
        Text(MARGIN + 6, _TOP + tall / 2, "FLOP/s", fill="muted", anchor="middle", angle=90),
    ]
    for value in _round_values(*across):
        label = Text(x(value), bottom + 11, f"{value:g}", size=11, fill="muted", anchor="middle")
        marks += [Rect(x(value), _TOP, 1, tall, fill="grid"), label]
    for value in _round_values(*up, is_roomy=tall > 150):
        label = Text(_LEFT - 8, y(value), quantity(value, "count"), size=11, fill="muted", anchor="end")
        marks += [Rect(_LEFT, y(value), right - _LEFT, 1, fill="grid"), label]
    for at, (title, roof) in enumerate(roofs.items()):
        first = max(10.0 ** across[0], 10.0 ** up[0] / roof.bytes_per_second)
        (x0, y0) = (x(first), y(first * roof.bytes_per_second))
        (x1, y1) = (x(roof.ridge), y(roof.flops))
        ink = "ink" if len(roofs) == 1 else SERIES[at]
        marks.append(Line([(x0, y0), (x1, y1), (right, y1)], stroke=ink, stroke_width=1.5))
        peaks = f"{quantity(roof.flops, 'count')}FLOP/s in float32, {quantity(roof.bytes_per_second, 'bytes')}/s"
        words = f"{title} peaks: {peaks} from main memory"
        marks.append(Text(right - 8, bottom - 12 - 16 * (len(roofs) - 1 - at), words, size=11, anchor="end"))
    spoken: dict[float, float] = {}  # the height of the last label in each column of dots
    for dot in dots:
        left = x(dot.intensity)
        top = y(dot.flops)
        marks.append(
            Circle(left, top, dot.radius, fill=dot.colour, stroke="paper", opacity=0.8, key=dot.key, tip=dot.tip)
        )
    for dot in sorted((dot for dot in dots if dot.label), key=lambda dot: -dot.flops):
        left = x(dot.intensity)
        above = spoken.get(left, y(max(roof.flops for roof in roofs.values())) - 3)
        spoken[left] = max(y(dot.flops), above + 13)
        marks.append(Text(left - dot.radius - 6, spoken[left], dot.label, size=11, anchor="end"))
    for dot in chosen:
        marks.append(
            Circle(x(dot.intensity), y(dot.flops), dot.radius + 2, stroke="ink", stroke_width=2, role="wb-inert")
        )
    if chosen:
        marks += [
            Circle(_LEFT + 14, _TOP + 8, 5, stroke="ink", stroke_width=2),
            Text(_LEFT + 25, _TOP + 8, shorten(brief(name), (right - _LEFT) / 2, 11, keep_end=True), size=11),
        ]
    return Scene(width, bottom + _FOOT, marks)


def _why_empty(profiles: Sequence[Profile]) -> str:
    where = " on the CPU" if any(profile.device_steps for profile in profiles) else ""
    if any(step.macs and step not in profile.device_steps for profile in profiles for step in profile.steps):
        return f"No convolution or matrix product{where} took long enough to be timed, so none has a speed."
    return f"No step{where} has a convolution or a matrix product."


def _main_step(share: Share) -> Step:
    return max(share.steps, key=lambda step: step.macs)


def _powers(values: Sequence[float]) -> tuple[float, float]:
    """The ends of a logarithmic axis that holds the values with a little to spare, as powers of ten."""
    return math.log10(min(values)) - 0.2, math.log10(max(values)) + 0.2


def _round_values(low: float, high: float, is_roomy: bool = True) -> list[float]:
    factors = (1, 2, 5) if high - low < (3 if is_roomy else 1.2) else (1,)
    values = (factor * 10.0**power for power in range(math.floor(low), math.ceil(high) + 1) for factor in factors)
    return [value for value in values if low <= math.log10(value) <= high]


def _tip(profile: Profile, share: Share) -> str:
    roofs = profile.roofs
    limit = min(roofs.flops, share.intensity * roofs.bytes_per_second)
    bound = "memory" if share.intensity < roofs.ridge else "compute"
    return (
        f"{brief(share.name)}\n{_main_step(share).kernel}: {quantity(share.median_ns, 'ns')}, "
        f"{profile.part(share.median_ns):.1%} of a run\n"
        f"{quantity(share.flops, 'count')}FLOP/s at {share.intensity:.3g} FLOP a byte\n"
        f"{bound}-bound, at {share.flops / limit:.0%} of the roof"
    )
