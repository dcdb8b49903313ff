"""The roofline: each node's speed against its arithmetic for each byte, under what the machine can do."""

import math
from collections.abc import Sequence
from statistics import fmean

from workbench.runtime.profile import Profile
from workbench.runtime.profile.timings import Share
from workbench.runtime.table import quantity
from workbench.views.chart import MARGIN, legend
from workbench.views.profile.lanes import sides
from workbench.views.scene import Circle, Line, Mark, Rect, Scene, Text, column
from workbench.views.text import shorten
from workbench.views.theme import SERIES

_LEFT, _TOP, _HEIGHT = 84, 16, 270


def roofline_scene(profiles: Sequence[Profile], width: float, selected: str | None = None) -> Scene:
    """A dot for each node that multiplies and accumulates, with an area in proportion to its time."""
    dots = [
        (profile, share, f"{side}: {profile.name}" if side else _kernel(share))
        for profile, side in zip(profiles, sides(profiles), strict=True)
        for share in profile.shares
        if share.macs
    ]
    if not dots:
        return Scene(width, 48, [Text(MARGIN, 24, "No step has a convolution or a matrix product.", fill="muted")])
    dots.sort(key=lambda dot: -dot[1].mean_ns)
    groups = sorted({group for _, _, group in dots})
    colours = {group: SERIES[min(at, len(SERIES) - 1)] for at, group in enumerate(groups)}
    roofs = list(dict.fromkeys(profile.roofs for profile in profiles))
    across = _decades([*(share.intensity for _, share, _ in dots), *(r.ridge * k for r in roofs for k in (0.3, 3))])
    up = _decades([*(share.flops for _, share, _ in dots), *(r.flops * k for r in roofs for k in (0.2, 1.3))])
    right, bottom = width - MARGIN - 10, _TOP + _HEIGHT

    def x(intensity: float) -> float:
        return _LEFT + (right - _LEFT) * (math.log10(intensity) - across[0]) / (across[-1] - across[0])

    def y(flops: float) -> float:
        return bottom - _HEIGHT * (math.log10(flops) - up[0]) / (up[-1] - up[0])

    marks: list[Mark] = [
        Text((_LEFT + right) / 2, bottom + 28, "FLOP for each byte read or written", fill="muted", anchor="middle"),
        Text(MARGIN + 6, _TOP + _HEIGHT / 2, "FLOP/s", fill="muted", anchor="middle", angle=90),
    ]
    for value in (10.0**power for power in across):
        label = Text(x(value), bottom + 11, f"{value:g}", size=11, fill="muted", anchor="middle")
        marks += [Rect(x(value), _TOP, 1, _HEIGHT, fill="grid"), label]
    for value in (10.0**power for power in up):
        label = Text(_LEFT - 8, y(value), quantity(value, "count"), size=11, fill="muted", anchor="end")
        marks += [Rect(_LEFT, y(value), right - _LEFT, 1, fill="grid"), label]
    for at, roof in enumerate(roofs):
        first = max(10.0 ** across[0], 10.0 ** up[0] / roof.bytes_per_second)
        (x0, y0), (x1, y1) = (x(first), y(first * roof.bytes_per_second)), (x(roof.ridge), y(roof.flops))
        colour = "ink" if len(roofs) == 1 else SERIES[at]
        marks.append(Line([(x0, y0), (x1, y1), (right, y1)], stroke=colour, stroke_width=1.5))
        peaks = f"{quantity(roof.flops, 'count')}FLOP/s in float32, {quantity(roof.bytes_per_second, 'bytes')}/s"
        words = f"{sides(profiles)[at] if len(roofs) > 1 else 'Measured'} peaks: {peaks} from main memory"
        marks.append(Text(right - 8, bottom - 12 - 16 * (len(roofs) - 1 - at), words, size=11, anchor="end"))
    chosen: list[Mark] = []
    for profile, share, group in dots:
        place = x(share.intensity), y(share.flops)
        radius = max(3, 15 * math.sqrt(share.mean_ns / max(dots[0][1].mean_ns, 1)))
        tip = _tip(profile, share)
        marks.append(Circle(*place, radius, fill=colours[group], stroke="paper", opacity=0.8, key=share.name, tip=tip))
        if selected in share.nodes:
            ring = Circle(*place, radius + 2, stroke="ink", stroke_width=2, role="wb-inert")
            name, leftward = shorten(share.name, 220, 11, keep_end=True), place[0] > width / 2
            beside = place[0] + (radius + 7) * (-1 if leftward else 1)
            chosen += [ring, Text(beside, place[1], name, size=11, bold=True, anchor="end" if leftward else "start")]
    return column([Scene(width, bottom + 38, [*marks, *chosen]), legend(colours, width, _LEFT)])


def _kernel(share: Share) -> str:
    return max(share.steps, key=lambda step: step.macs).kernel


def _decades(values: Sequence[float]) -> range:
    """The powers of ten that enclose the values."""
    return range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)


def _tip(profile: Profile, share: Share) -> str:
    roofs = profile.roofs
    limit = min(roofs.flops, share.intensity * roofs.bytes_per_second)
    bound = "memory" if share.intensity < roofs.ridge else "compute"
    return (
        f"{share.name}\n{_kernel(share)}: {quantity(share.mean_ns, 'ns')}, "
        f"{share.mean_ns / max(fmean(profile.run_ns), 1):.1%} of a run\n"
        f"{quantity(share.flops, 'count')}FLOP/s at {share.intensity:.3g} FLOP a byte\n"
        f"{bound}-bound, at {share.flops / limit:.0%} of the roof"
    )
