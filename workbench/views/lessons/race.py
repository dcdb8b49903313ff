"""A race as bars, and on the roofline."""

from workbench.analysis.benchmark.race import Race
from workbench.runtime.profile.timings import Roofs
from workbench.views.chart import MARGIN
from workbench.views.profile.roofline import Dot, roofline_chart
from workbench.views.scene import Mark, Rect, Scene, Text, column
from workbench.views.text import TIMES, format_ns, shorten, text_width
from workbench.views.theme import SERIES

_ROW = 28


def race_scene(race: Race, width: float) -> Scene:
    """Each bar is as long as its time."""
    fastest = min(race.best_ns.values())
    slowest = max(race.best_ns.values())
    left = MARGIN + 12 + min(width / 3, max(text_width(name, 13) for name in race.best_ns))
    roofs = Roofs.measure(1) if race.flop and race.nbytes else None
    room = max(width - left - MARGIN - (370 if roofs else 270 if race.flop else 170), 20)
    dots = []
    marks: list[Mark] = []
    for at, (name, ns) in enumerate(race.best_ns.items()):
        y = 8 + (at + 0.5) * _ROW
        end = left + max(2, room * ns / slowest)
        colour = SERIES[at % len(SERIES)] if race.flop else "green" if ns == fastest else "blue"
        remarks = [f"{ns / fastest:.{ns < 10 * fastest:d}f} {TIMES} as long"] * (ns > fastest)
        if race.flop:
            remarks.insert(0, f"{race.flop / ns:.3g} GFLOP/s")
        if race.flop and race.nbytes and roofs:
            intensity = race.flop / race.nbytes
            rate = 1e9 * race.flop / ns
            remarks.insert(1, f"{rate / min(roofs.flops, intensity * roofs.bytes_per_second):.0%} of the roof")
            dots.append(Dot(intensity, rate, 6, colour, tip=f"{name}\n{remarks[0]}", label=name))
        marks += [
            Text(left - 10, y, shorten(name, width / 3, 13), size=13, anchor="end"),
            Rect(left, y - 9, end - left, 18, 3, fill=colour),
            Text(end + 8, y, format_ns(ns), bold=True),
            Text(end + 16 + text_width(format_ns(ns), bold=True), y, " · ".join(remarks), fill="muted"),
        ]
    bars = Scene(width, 16 + _ROW * len(race.best_ns), marks)
    return column([bars, roofline_chart(dots, {"One core's": roofs}, width)]) if roofs else bars
