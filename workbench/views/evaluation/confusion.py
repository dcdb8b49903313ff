"""A confusion matrix that stays readable: of many classes it spells out the most confused, beside a map of them all."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from workbench.analysis.evaluation.task import Confusion
from workbench.views.prediction.parts import Bar, bar_list, heading, paragraph
from workbench.views.scene import Group, Mark, Rect, Scene, Text, column
from workbench.views.text import shorten, text_width
from workbench.views.theme import heat
from workbench.wording import quantity

MOST_CLASSES = 12
MAP_CELLS = 50
MAP_SIDE = 150
OTHER = -1  # all the classes that have no column of their own


def classes_of(confusion: Confusion) -> list[int]:
    return sorted({index for pair in confusion for index in pair})


def confusions(confusion: Confusion, focus: int | None) -> list[tuple[tuple[int, int], int]]:
    """The wrong pairs, the commonest first; with a `focus`, only those that it is in."""
    return [(pair, n) for pair, n in confusion.most_common() if pair[0] != pair[1] and focus in (None, *pair)]


def chosen_classes(confusion: Confusion, focus: int | None) -> list[int]:
    """All of them if they fit. Otherwise those of the commonest confusions, each next to its partner."""
    every = classes_of(confusion)
    if len(every) <= MOST_CLASSES:
        return every
    confused = [index for pair, _ in confusions(confusion, focus) for index in pair]
    return list(dict.fromkeys([*confused, *every] if focus is None else [focus, *confused]))[:MOST_CLASSES]


def matrix_scene(
    confusion: Confusion, label: Callable[[int], str], axes: tuple[str, str], width: float, focus: int | None
) -> Scene:
    """`axes` name the rows and the columns. A row's name has the key "class:N"."""
    rows = chosen_classes(confusion, focus)
    count = len(classes_of(confusion))
    cells = Counter[tuple[int, int]]()
    totals = Counter[int]()
    for (expected, found), n in confusion.items():
        if expected in rows:
            cells[expected, found if found in rows else OTHER] += n
            totals[expected] += n
    columns = rows + [OTHER] * (len(rows) < count)
    names = {index: shorten(label(index).split(", ")[0], 104, 11) for index in rows} | {OTHER: "others"}
    longest = max(text_width(names[index], 11, bold=True) for index in columns)
    left = longest + 28
    side = min((width - left) / len(columns), 28 if rows[4:] else 48)
    is_turned = longest > side - 2
    top = 24 + (longest if is_turned else 14)
    marks: list[Mark] = [
        Text(left + side * len(columns) / 2, 7, axes[1], size=11, fill="muted", anchor="middle"),
        Text(6, top + side * len(rows) / 2, axes[0], size=11, fill="muted", anchor="middle", angle=90),
    ]
    for at, index in enumerate(columns):
        x = left + side * (at + 0.5)
        strong = index == focus
        turned = Text(x, top - 6, names[index], size=11, bold=strong, angle=90)
        marks.append(turned if is_turned else Text(x, top - 10, names[index], size=11, bold=strong, anchor="middle"))
    most_wrong = max((n for (expected, found), n in cells.items() if expected != found), default=1)
    for down, expected in enumerate(rows):
        parts: list[Mark] = [
            Rect(16, 0, left - 18, side - 2, 3, fill="accent-soft" if expected == focus else "paper"),
            Text(left - 7, side / 2 - 1, names[expected], size=11, anchor="end", bold=expected == focus),
        ]
        for across, found in enumerate(columns):
            n = cells[expected, found]
            total = totals[expected]
            pair = f"{axes[0]}: {label(expected)}\n{axes[1]}: {'others' if found == OTHER else label(found)}"
            tip = f"{n:,} of {total:,} ({n / total:.1%})\n{pair}" if n else ""
            fill = "panel" if not n else "blue" if found == expected else heat(0.15 + 0.6 * (n / most_wrong) ** 0.5)
            parts.append(Group(_cell(n, side - 2, fill), left + across * side, tip=tip))
        marks.append(Group(parts, 0, top + down * side, key=f"class:{expected}"))
    part = f"{len(rows)} of {count:,} classes: " + (
        "the most confused" if focus is None else "those confused with the first"
    )
    title = heading("Confusion", width, part if len(rows) < count else "")
    return column([title, Scene(width, top + side * len(rows), marks)])


def pairs_scene(confusion: Confusion, label: Callable[[int], str], width: float, focus: int | None) -> Scene:
    """The commonest confusions as bars; and, if the matrix cannot show every class, where all of them lie."""
    wrong = confusions(confusion, focus)
    classes = classes_of(confusion)
    is_large = len(classes) > MOST_CLASSES
    bars = []
    for pair, n in wrong[: 7 if is_large else 10]:
        words = " → ".join(label(index).split(", ")[0] for index in pair)
        bars.append(Bar(words, quantity(n, "count"), n / wrong[0][1], "heat4", f"class:{pair[0]}"))
    title = (
        "Commonest confusions" if focus is None else shorten(f"Confusions with {label(focus)}", width, 13, bold=True)
    )
    scenes = [heading(title, width, f"of {len(wrong):,} pairs" * (len(wrong) > len(bars)))]
    scenes.append(bar_list(bars, width) if bars else paragraph("There are none.", width))
    return column([*scenes, _map(confusion, classes, width)] if is_large else scenes)


def _cell(count: int, side: float, fill: str) -> list[Mark]:
    ground = Rect(0, 0, side, side, 3, fill=fill)
    words = quantity(count, "count").replace(" ", "")
    size = min(11, 11 * (side - 3) / text_width(words, 11))
    return (
        [ground, Text(side / 2, side / 2, words, size=size, fill=f"on-{fill}", anchor="middle")] if count else [ground]
    )


def _map(confusion: Confusion, classes: list[int], width: float) -> Scene:
    """The mistakes of the whole matrix, summed in blocks, so that none is too small to see."""
    cells = min(MAP_CELLS, len(classes))
    place = {index: at for at, index in enumerate(classes)}
    blocks = np.zeros((cells, cells))
    side = MAP_SIDE / cells
    for (expected, found), n in confusions(confusion, None):
        blocks[place[expected] * cells // len(classes), place[found] * cells // len(classes)] += n
    shades = np.log1p(blocks) / np.log1p(max(blocks.max(), 1))
    marks: list[Mark] = [Rect(0, 0, MAP_SIDE, MAP_SIDE, fill="panel")]
    marks += [Rect(x * side, y * side, side, side, fill=heat(0.1 + shades[y, x])) for y, x in np.argwhere(blocks)]
    marks.append(Rect(0.5, 0.5, MAP_SIDE - 1, MAP_SIDE - 1, stroke="border"))
    words = f"Mistakes among all {len(classes):,} classes, in order. Near the diagonal they are between neighbours."
    marks.append(Group(paragraph(words, width - MAP_SIDE - 12).marks, MAP_SIDE + 12))
    return Scene(width, MAP_SIDE + 14, [Group(marks, 0, 14)])
