"""The static picture of `wb.explore`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.views.scene import Rect, Scene, Text, column, row
from workbench.views.text import shorten, wrap

HEIGHT = 480
GRAPH_WIDTH = 420
PANE_WIDTH = 640
WIDTH = GRAPH_WIDTH + PANE_WIDTH


def explorer_scene(heading: Sequence[str], graph: Scene | None, pane: Scene | str, timeline: Scene | None) -> Scene:
    """A title and facts, over the graph and the pane beside it, over the timeline. The pane may be only words."""
    title, *facts = heading
    marks = [
        Text(12, 18, shorten(title, 300, 14, bold=True), size=14, bold=True),
        Text(WIDTH - 12, 18, shorten(" · ".join(facts), WIDTH - 340), fill="muted", anchor="end"),
        Rect(0, 35, WIDTH, 1, fill="border"),
    ]
    rows = [Scene(WIDTH, 36, marks)]
    if graph:
        rows.append(row([graph, _note(pane) if isinstance(pane, str) else _fitted(pane, PANE_WIDTH, HEIGHT)]))
    if timeline:
        rows.append(_fitted(timeline, WIDTH))
    return column(rows)


def with_remark(pane: Scene, remark: str) -> Scene:
    line = Text(12, 14, shorten(remark, pane.width - 24), fill="muted")
    return column([Scene(pane.width, 26, [line]), pane]) if remark else pane


def details_scene(panel: Mapping[str, Any]) -> Scene:
    """A graph's side panel, given as the fields of a `Panel`, for as far as the pane has room."""
    room = PANE_WIDTH - 40
    marks = [
        Text(20, 24, shorten(panel["title"], room, 15, bold=True), size=15, bold=True),
        Text(20, 44, shorten(panel["subtitle"], room, keep_end=True), fill="muted"),
    ]
    y = 52
    for heading, rows in panel["sections"].items():
        y += 26
        marks.append(Text(20, y, heading.upper(), size=10, fill="muted", bold=True))
        for each in rows:
            y += 19
            marks.append(Text(20, y, shorten(each["label"], room / 2 - 10, keep_end=True), fill="muted"))
            marks.append(Text(20 + room, y, shorten(each["value"], room / 2), anchor="end"))
    return Scene(PANE_WIDTH, HEIGHT, [mark for mark in marks if mark.y < HEIGHT - 10])


def _fitted(scene: Scene, width: float, height: float = math.inf) -> Scene:
    scale = min(width / scene.width, height / scene.height)
    return Scene(width, scene.height * scale, [scene.placed((width - scene.width * scale) / 2, 0, scale)])


def _note(text: str) -> Scene:
    lines = [part for line in text.splitlines() for part in wrap(line, PANE_WIDTH - 40)]
    return Scene(PANE_WIDTH, HEIGHT, [Text(20, 28 + 18 * at, line, fill="muted") for at, line in enumerate(lines)])
