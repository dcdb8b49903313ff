"""Pictures of a comparison: error over depth, one layer's values against its 8-bit range, and the worst layers."""

import math
from collections.abc import Collection

import numpy as np

from workbench.analysis.compare.comparison import Comparison
from workbench.analysis.compare.distance import format_error
from workbench.analysis.compare.findings import LayerError
from workbench.views.chart import MARGIN, legend, note_scene, ticks
from workbench.views.scene import Circle, Line, Mark, Rect, Scene, Text, column
from workbench.views.text import shorten, text_width
from workbench.wording import brief

# Attribute of a layer: its title and its colour.
ERRORS = {
    "built_up": ("Built up", "blue"),
    "added": ("Added by the layer", "orange"),
    "effect": ("Effect on the output", "green"),
}
LEFT = 58
CURVE_HEIGHT = 112
HISTOGRAM_HEIGHT = 84
ROW_HEIGHT = 21
DECADES = 6
BINS = 72


def depth_scene(comparison: Comparison, width: float, focus: LayerError | None, kept: Collection[str] = ()) -> Scene:
    """The three errors of each layer, in the order of running, on a logarithmic scale. Zero lies on its floor."""
    layers = comparison.layers
    errors = [e for layer in layers for key in ERRORS if (e := getattr(layer, key)) and math.isfinite(e)] or [1e-6]
    top = math.floor(math.log10(max(errors))) + 1
    bottom = max(min(math.floor(math.log10(np.quantile(errors, 0.02))), top - 2), top - DECADES)
    pitch = (width - LEFT - MARGIN) / max(len(layers), 1)
    floor = 10.0 + CURVE_HEIGHT
    xs = [LEFT + pitch * (at + 0.5) for at in range(len(layers))]

    def y(error: float) -> float:
        return floor - CURVE_HEIGHT * min(max((math.log10(error or 1e-300) - bottom) / (top - bottom), 0), 1)

    marks: list[Mark] = []
    for layer, x in zip(layers, xs, strict=True):
        if layer.name in kept:
            marks.append(Rect(x - pitch / 2, 10, pitch, CURVE_HEIGHT, fill="purple", opacity=0.22))
    for power in range(bottom, top + 1):
        marks.append(Rect(LEFT, y(10**power), width - LEFT - MARGIN, 1, fill="grid" if power > bottom else "wire"))
        label = "≤" * (power == bottom) + format_error(10**power)
        marks.append(Text(LEFT - 7, y(10**power), label, size=11, fill="muted", anchor="end"))
    bar = min(pitch * 0.62, 16)
    radius = min(max(pitch * 0.3, 1.2), 3.2)
    for layer, x in zip(layers, xs, strict=True):
        if layer.effect:
            marks.append(Rect(x - bar / 2, y(layer.effect), bar, floor - y(layer.effect), fill="green", opacity=0.6))
    curve = [(x, y(layer.built_up)) for layer, x in zip(layers, xs, strict=True)]
    marks += [Line(curve, stroke="blue", stroke_width=2)] * (len(curve) > 1)
    marks += [Circle(*point, radius + 1.5, fill="blue") for point in curve if len(curve) < 4]
    marks += [
        Circle(x, y(layer.added), radius, fill="orange") for layer, x in zip(layers, xs, strict=True) if layer.added
    ]
    for number in ticks(1, len(layers), width / 90):
        marks.append(Text(xs[int(number) - 1], floor + 13, f"{number:.0f}", size=11, fill="muted", anchor="middle"))
    marks.append(Text(LEFT - 7, floor + 13, "layer", size=11, fill="muted", anchor="end"))
    for layer, x in zip(layers, xs, strict=True):
        if focus is not None and layer is focus:
            room = max(pitch, 5)
            marks.append(Rect(x - room / 2, 6, room, CURVE_HEIGHT + 6, 3, stroke="accent", stroke_width=1.5))
        marks.append(_target(layer, x - pitch / 2, 10, pitch, CURVE_HEIGHT))
    colours = {title: colour for key, (title, colour) in ERRORS.items() if key in measured(comparison)}
    key = legend(colours | ({"Kept in float": "purple"} if kept else {}), width, LEFT if width > 560 else MARGIN)
    return column([key, Scene(width, floor + 26, marks)])


def measured(comparison: Comparison) -> list[str]:
    """Those of `ERRORS` that the comparison has."""
    return [key for key in ERRORS if all(getattr(layer, key) is not None for layer in comparison.layers)]


def layer_title(layer: LayerError, width: float) -> Scene:
    inner = width - 2 * MARGIN
    kind = shorten(layer.kind, inner / 2, 13, bold=True)
    indent = text_width(kind, 13, bold=True) + 8
    name = shorten(layer.label, inner - indent, keep_end=True)
    return Scene(width, 30, [Text(MARGIN, 18, kind, size=13, bold=True), Text(MARGIN + indent, 18, name, fill="muted")])


def layer_scene(layer: LayerError, width: float) -> Scene:
    """A layer's errors, the values of its result in both models, and what most of its error comes from."""
    inner = width - 2 * MARGIN
    marks: list[Mark] = []
    for at, key in enumerate(("added", "built_up", "effect")):
        if getattr(layer, key) is not None:
            x = MARGIN + inner * (0, 0.37, 0.62)[at]
            (title, colour) = ERRORS[key]
            title = title if inner > 340 else key.replace("_", " ").capitalize()
            marks += [
                Rect(x, 6, 3, 34, 1.5, fill=colour),
                Text(x + 10, 16, _figure(layer, key), size=16, bold=True),
                Text(x + 10, 33, title, size=11, fill="muted"),
            ]
    return column([Scene(width, 44, marks), _histogram(layer, width), note_scene([_cause(layer)], width, lines=2)])


def ranking_scene(comparison: Comparison, width: float, focus: LayerError | None, rows: int) -> Scene:
    """The most harmful layers, each with a bar."""
    is_rounding = comparison.first is None
    ranked = [layer for layer in comparison.ranked if layer.differs or (is_rounding and layer.harm)][:rows]
    key = "effect" if "effect" in measured(comparison) else "added"
    title, colour = ERRORS[key]
    longest = max((layer.harm for layer in ranked if math.isfinite(layer.harm)), default=1)
    bars = width * 0.62
    room = width * 0.38 - MARGIN - 46
    marks: list[Mark] = [Text(MARGIN, 17, "Most rounding" if is_rounding else "Worst layers", bold=True)]
    marks.append(Text(width - MARGIN, 17, title.lower(), size=11, fill="muted", anchor="end"))
    for at, layer in enumerate(ranked):
        y = 30 + ROW_HEIGHT * at
        middle = y + ROW_HEIGHT / 2
        marks += [Rect(0, y, width, ROW_HEIGHT, fill="accent-soft")] * (layer is focus)
        marks += [
            Text(MARGIN, middle, shorten(layer.label, bars - MARGIN - 10, keep_end=True)),
            Rect(bars, middle - 5, max(room * min(layer.harm / longest, 1), 1), 10, 2, fill=colour, opacity=0.7),
            Text(width - MARGIN, middle, _figure(layer, key), anchor="end"),
            _target(layer, 0, y, width, ROW_HEIGHT),
        ]
    return Scene(width, 34 + ROW_HEIGHT * len(ranked), marks)


def _histogram(layer: LayerError, width: float) -> Scene:
    """Counts are on a logarithmic scale, or the rare large values, which decide the range, would not show."""
    ends = [end for each in layer.values if each.total for end in (each.low, each.high)] + [*(layer.limits or ())]
    low = min(ends, default=0)
    high = max(ends, default=0)
    spare = (high - low) * 0.03 or abs(high) or 1
    low = low - spare
    high = high + spare
    floor = 6.0 + HISTOGRAM_HEIGHT

    def x(value: float) -> float:
        return MARGIN + (width - 2 * MARGIN) * (value - low) / (high - low)

    # With a whole number of steps in each bin, the integers do not make a comb of the second histogram.
    size = (high - low) / BINS
    start = low
    if layer.limits and (step := (layer.limits[1] - layer.limits[0]) / 255):
        size = math.ceil(size / step) * step
        start = layer.limits[0] - step / 2 - math.ceil((layer.limits[0] - low) / size) * size
    edges = start + size * np.arange(math.ceil((high - start) / size) + 1)
    heights = [np.log1p(each.between(edges).clip(0)) for each in layer.values]
    tallest = max(float(np.max(heights)), 1)
    corners = [x(edge) for edge in edges.clip(low, high).repeat(2)]
    first, second = (
        list(zip(corners, floor - HISTOGRAM_HEIGHT / tallest * np.pad(each.repeat(2), 1), strict=True))
        for each in heights
    )
    marks: list[Mark] = []
    colours = {"First model": "grey", "Second model": "blue"} if width > 340 else {"First": "grey", "Second": "blue"}
    if layer.limits:
        colours["Clipped"] = "danger"
        for edge, limit in zip((low, high), layer.limits, strict=True):
            marks.append(Rect(min(x(edge), x(limit)), 0, abs(x(edge) - x(limit)), floor, fill="danger-soft"))
            marks.append(Line([(x(limit), 0), (x(limit), floor)], stroke="danger", dashed=True))
    marks += [Line(first, closed=True, fill="grey", opacity=0.45), Line(second, stroke="blue", stroke_width=1.3)]
    marks.append(Rect(MARGIN, floor, width - 2 * MARGIN, 1, fill="wire"))
    unit = 10 ** math.floor(math.log10(high - low)) / 100  # `ticks` gives whole numbers
    for value in (unit * each for each in ticks(low / unit, high / unit, width / 60)):
        label = f"{value:.6g}"
        if text_width(label, 11) / 2 < x(value) < width - text_width(label, 11) / 2:
            marks.append(Rect(x(value), floor, 1, 4, fill="wire"))
            marks.append(Text(x(value), floor + 13, label, size=11, fill="muted", anchor="middle"))
    key = legend(colours, width)
    scale = Text(width - MARGIN, 12, "log count", size=11, fill="muted", anchor="end")
    return column([Scene(width, key.height, [*key.marks, scale]), Scene(width, floor + 24, marks)])


def _cause(layer: LayerError) -> str:
    if any(each.broken for each in layer.values):
        first, second = (each.broken for each in layer.values)
        return f"NaNs and infinities: {first:,} in the first model and {second:,} in the second."
    if not layer.added:
        return "This layer adds no error of its own."
    if not layer.differs:
        return "This layer differs only by rounding."
    if layer.cause:
        return layer.cause
    other = "rounding its input, or its weights" if layer.rounds_input else "its weights or its arithmetic"
    if layer.limits is None and not layer.rounds_input:
        return "On the same inputs, this layer's results differ by more than rounding."
    if layer.limits is None:
        return f"The result is not rounded to integers, so the error is from {other}."
    low, high = layer.limits
    own = "rounding and clipping its result" if layer.clipped else "rounding its result"
    source = own if layer.is_mostly_rounding else other
    clipped = f"{format_error(layer.clipped)} of the values" if layer.clipped else "nothing"
    return f"Most of the error is from {source}. The range {low:.3g} to {high:.3g} clips {clipped}."


def _figure(layer: LayerError, key: str) -> str:
    """One of `ERRORS`, with a tilde if it is an estimate."""
    return "~" * (key == "effect" and layer.is_estimate) + format_error(getattr(layer, key))


def _target(layer: LayerError, x: float, y: float, width: float, height: float) -> Rect:
    """What the pointer finds."""
    lines = [f"{title}: {_figure(layer, key)}" for key, (title, _) in ERRORS.items() if getattr(layer, key) is not None]
    titles = dict.fromkeys([f"{layer.label} ({layer.kind})", f"{brief(layer.name)} ({layer.op_type})"])
    tip = "\n".join([*titles, *lines])
    return Rect(x, y, width, height, fill="accent", opacity=0, key=layer.name, tip=tip, role="wb-target")
