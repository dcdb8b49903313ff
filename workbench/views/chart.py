"""The parts that charts share: round numbers for an axis, a legend, and a note."""

import math
from collections.abc import Mapping, Sequence

from workbench.views.scene import Mark, Rect, Scene, Text
from workbench.views.text import shorten, text_width, wrap

MARGIN = 14  # between a chart and the edge of its picture


def ticks(low: float, high: float, most: float) -> list[float]:
    """At most about `most` multiples of 1, 2 or 5 times a power of ten, and never closer together than 1."""
    rough = max((high - low) / max(most, 1), 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def legend(colours: Mapping[str, str], width: float, left: float = MARGIN) -> Scene:
    """A swatch and a label for each entry, on as many lines as they need."""
    marks: list[Mark] = []
    x, y = left, 12.0
    for name, colour in colours.items():
        label = shorten(name, 220, 11)
        room = 15 + text_width(label, 11)
        if x + room > width - MARGIN and x > left:
            x, y = left, y + 18
        marks += [Rect(x, y - 5, 10, 10, 2, fill=colour), Text(x + 15, y, label, size=11, fill="muted")]
        x += room + 16
    return Scene(width, y + 14, marks)


def note_scene(sentences: Sequence[str], width: float, lines: int = 0) -> Scene:
    """With room for at least `lines`, so that what follows does not jump."""
    texts = [line for sentence in sentences for line in wrap(sentence, width - 2 * MARGIN)]
    marks = [Text(MARGIN, 12 + 17 * at, text) for at, text in enumerate(texts)]
    return Scene(width, 8 + 17 * max(len(texts), lines), marks)
