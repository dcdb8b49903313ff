"""A graph as one document of data, from which a browser can fold, lay out, search and select with no Python.

static/diagram.js reads it. `items` has every box and block, each after its parent, and an item's key is its index.
Most items look alike but for their words, so each look is drawn once, in `faces`.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from workbench.views.graph.colouring import Paint, Quantity
from workbench.views.graph.diagram import Block, Box, Item
from workbench.views.graph.drawing import (
    Face,
    class_of,
    draw_face,
    draw_frame,
    face_of,
    frame_title,
    frame_width,
    size_of,
)
from workbench.views.graph.nesting import Place, Size
from workbench.views.graph.view import GraphView
from workbench.views.scene import Mark, Scene
from workbench.views.svg import to_svg
from workbench.views.theme import HEAT_LEVELS, heat
from workbench.wording import brief


def document(view: GraphView, colour: str) -> bytes:
    """As JSON. Bytes pass through Jupyter's server as they are, where text would be parsed and written again."""
    colouring = view.colouring(colour)
    totals = {}
    legend = scale = paints = None
    if isinstance(colouring, Quantity):  # its scale depends on what is folded, so the browser chooses the colours
        totals = colouring.totals(view.items)
        paints = {item: Paint(heat(0), colouring.words(total)) for item, total in totals.items()}
        scale = {"title": colouring.title, "zero": colouring.words(0), "levels": HEAT_LEVELS}
    elif colouring is not None:
        painting = colouring.paint(view.items)
        paints = dict(painting.paints)
        legend = painting.legend and to_svg(painting.legend, None)

    faces = _Faces(paints)
    items = []
    for item in view.items:
        index, face = faces.find(item)
        record: dict[str, Any] = {"in": view.keys.get(view.parents[item]), "face": index}
        if face.note:
            record["note"] = face.note
        if item in totals:
            record["value"] = totals[item] if math.isfinite(totals[item]) else None
        if isinstance(item, Block):
            record["title"] = face.title
            record["name"] = item.title
            record["modules"] = item.names
            record["kind"] = class_of(item)
            record["frameTitle"] = frame_title(item, paints)
            record["frameWidth"] = frame_width(record["frameTitle"])
        else:
            record["nodes"] = item.nodes
            record["from"] = [view.keys[source] for source in item.sources]
            if face.label:
                record["label"] = face.label
            if path := "".join(module.path for module in item.scope[-1:]):
                record["module"] = path
            _add_unusual(record, item, view.subject.words(item))
        items.append(record)

    whole = {
        "tree": f"{view.form} {view.grouping} {len(items)}",  # while this stays the same, so do the keys
        "items": items,
        "faces": faces.records,
        "frame": {"svg": _svg(draw_frame("", Place(0, 0, 0, 0)))},
        "legend": legend,
        "scale": scale,
    }
    return json.dumps(whole, separators=(",", ":"), check_circular=False).encode()


def _add_unusual(record: dict[str, Any], box: Box, words: Sequence[str]) -> None:
    """What most boxes can do without. `words` are those that a search finds it by, besides its title and its nodes."""
    name = brief(box.name)
    if not box.nodes or name != box.nodes[0]:
        record["name"] = name
    if more := [word for word in words if word != box.title and word not in box.nodes]:
        record["words"] = more
    if box.is_end:
        record["about"] = f"The {'body' if box.within else 'model'}'s {box.kind}"
    elif box.problem:
        record["about"] = box.problem
    if box.only_moves:
        record["onlyMoves"] = True


class _Faces:
    """The different looks of a graph's items, each drawn without its note or label, and a block's without its title."""

    def __init__(self, paints: Mapping[Item, Paint] | None) -> None:
        self.paints = paints
        self.records: list[dict[str, Any]] = []
        self._indices: dict[tuple[Face, Size, str], int] = {}
        self._found: dict[object, tuple[int, Face]] = {}  # spares working out the face of each of many like boxes

    def find(self, item: Item) -> tuple[int, Face]:
        """The index in `records` of the item's look, and its own face."""
        likeness: object = item
        if isinstance(item, Box):
            paint = self.paints.get(item) if self.paints else None
            likeness = item.title, item.kind, item.family, item.shape, item.problem, paint, *item.lines, *item.tags
            likeness = likeness, item.label, item.is_idle
        if likeness not in self._found:
            self._found[likeness] = self._add(face_of(item, self.paints), "" if isinstance(item, Block) else item.title)
        return self._found[likeness]

    def _add(self, face: Face, whole_title: str) -> tuple[int, Face]:
        size = size_of(face)
        title = "" if face.is_block else face.title
        common = face._replace(title=title, note=face.note and "?", label=face.label and "?")
        index = self._indices.setdefault((common, size, whole_title), len(self.records))
        if index == len(self.records):
            svg = _svg(draw_face(common, Place(0, 0, size.width, size.height)))
            self.records.append({"svg": svg, "title": whole_title, "tint": face.fill or "wire", **asdict(size)})
        return index, face


def _svg(mark: Mark) -> str:
    return to_svg(Scene(0, 0, [mark]), None)
