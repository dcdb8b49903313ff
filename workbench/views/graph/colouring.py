"""What the colour of a box says: its operator's family, a category, or a quantity."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

from workbench.errors import InputError
from workbench.views.graph.diagram import Box, Item, dearest_run
from workbench.views.scene import Mark, Rect, Scene, Text
from workbench.views.text import shorten, text_width
from workbench.views.theme import HEAT_LEVELS, SERIES, heat

LEGEND_HEIGHT = 26


@dataclass(frozen=True)
class Paint:
    """`fill` is None for an item that has no value. `note` is the value in words."""

    fill: str | None = None
    note: str = ""
    by_family: bool = False  # the item keeps its families' colours


@dataclass(frozen=True)
class Painting:
    paints: Mapping[Item, Paint]
    legend: Scene | None


@dataclass(frozen=True)
class Quantity:
    """A number for some boxes. A folded block shows their sum, or their largest if they do not add up."""

    title: str
    values: Mapping[Box, float]
    words: Callable[[float], str] = "{:.3g}".format
    adds_up: bool = True
    of_one_run: bool = False  # then only one side of a branch counts

    def totals(self, items: Iterable[Item]) -> dict[Item, float]:
        """The number of each item that has one."""
        found = {item: [self.values[box] for box in item.boxes if box in self.values] for item in items}
        if self.of_one_run:
            return {item: dearest_run(item.boxes, self.values) for item, values in found.items() if values}
        return {item: sum(v) if self.adds_up else max(v, key=_nan_last) for item, v in found.items() if v}

    def paint(self, items: Iterable[Item]) -> Painting:
        """The scale runs from zero to the largest finite value that shows, and NaN or infinity is at its top."""
        totals = self.totals(items)
        finite = [0, *filter(math.isfinite, totals.values())]
        low = min(finite)
        high = max(finite)
        fractions = {item: (v - low) / (high - low or 1) if math.isfinite(v) else 1 for item, v in totals.items()}
        paints = {item: Paint(heat(fractions[item]), self.words(total)) for item, total in totals.items()}
        marks, x = _heading(self.title)
        x = _word(marks, x, self.words(low)) + 6
        marks += [Rect(x + 13 * level, 8, 13, 10, fill=f"heat{level}") for level in range(HEAT_LEVELS)]
        x = _word(marks, x + 13 * HEAT_LEVELS + 6, self.words(high))
        return Painting(paints, Scene(x + 10, LEGEND_HEIGHT, marks))


@dataclass(frozen=True)
class Families:
    """The colours of the operators' families, with a number beside each title."""

    notes: Quantity

    def paint(self, items: Iterable[Item]) -> Painting:
        shown = list(items)
        words = {item: self.notes.words(total) for item, total in self.notes.totals(shown).items()}
        return Painting({item: Paint(note=words.get(item, ""), by_family=True) for item in shown}, None)


@dataclass(frozen=True)
class Categories:
    """A word for some boxes. `colours` fixes the colours of some words, and None leaves a word uncoloured."""

    title: str
    values: Mapping[Box, str]
    colours: Mapping[str, str | None] = field(default_factory=dict)

    def paint(self, items: Iterable[Item]) -> Painting:
        """A folded block shows its rarest word, so that an exception is never hidden."""
        counts = Counter(self.values.values())
        colours = dict(self.colours)
        free = [colour for colour in SERIES if colour not in colours.values()]
        for index, word in enumerate(word for word in counts if word not in self.colours):
            colours[word] = free[min(index, len(free) - 1)]
        paints = {}
        for item in items:
            if words := dict.fromkeys(self.values[box] for box in item.boxes if box in self.values):
                word = min(words, key=lambda word: (colours[word] is None, counts[word]))
                paints[item] = Paint(colours[word], shorten(word, 90, 10))
        marks, x = _heading(self.title)
        for word in [word for word in colours if counts[word] and colours[word]][: len(SERIES)]:
            marks.append(Rect(x, 8, 10, 10, 2, fill=colours[word]))
            x = _word(marks, x + 14, shorten(word, 90, 11)) + 10
        return Painting(paints, Scene(x, LEGEND_HEIGHT, marks))


def from_mapping(title: str, values: Mapping[str, object], boxes: Sequence[Box]) -> Quantity | Categories:
    """From a user's numbers or words, by source node. A box for several nodes takes the largest number among them."""
    found = {box: given for box in boxes if (given := [values[name] for name in box.nodes if name in values])}
    if all(isinstance(value, str) for value in values.values()):
        return Categories(title, {box: str(given[0]) for box, given in found.items()})
    for name, value in values.items():
        if not isinstance(value, Real):
            raise InputError(f"the values to colour by must be all numbers or all words, but {name!r} has {value!r}")
    largest = {box: max(map(float, given), key=_nan_last) for box, given in found.items()}  # type: ignore[arg-type]
    return Quantity(title, largest, adds_up=False)


def _nan_last(value: float) -> float:
    return math.inf if math.isnan(value) else value


def _heading(title: str) -> tuple[list[Mark], float]:
    return [Text(10, 13, title, size=11, bold=True)], 20 + text_width(title, 11, bold=True)


def _word(marks: list[Mark], x: float, word: str) -> float:
    marks.append(Text(x, 13, word, size=11, fill="muted"))
    return x + text_width(word, 11)
