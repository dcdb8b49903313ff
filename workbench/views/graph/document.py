"""A graph as one document of data, from which a browser can fold, lay out, search and select with no Python.

static/diagram.js reads it. `items` has every box and block, each after its parent, and an item's key is its index.
Most items look alike but for their words, so each look is drawn once, in `faces`.
"""

import json
import math
from typing import Any

from workbench.views.graph.colouring import Paint, Quantity
from workbench.views.graph.diagram import Block
from workbench.views.graph.drawing import (
    Face,
    draw_face,
    draw_frame,
    face_of,
    frame_title,
    frame_width,
    size_of,
    tip_of,
)
from workbench.views.graph.nesting import Place, Size
from workbench.views.graph.view import GraphView
from workbench.views.scene import Mark, Scene
from workbench.views.svg import to_svg
from workbench.views.theme import HEAT_LEVELS, heat
from workbench.wording import brief


def document(view: GraphView, colour: str) -> str:
    """As JSON."""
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
        legend = to_svg(painting.legend, None)

    looks: dict[tuple[Face, Size], int] = {}
    look_of: dict[Face, int] = {}
    items = []
    for item in view.items:
        face = face_of(item, paints)
        if face not in look_of:
            wordless = face._replace(title="", note="?" if face.note else "")
            look_of[face] = looks.setdefault((wordless, size_of(face)), len(looks))
        record: dict[str, Any] = {
            "parent": view.keys.get(view.parents[item]),
            "face": look_of[face],
            "title": face.title,
            "tip": tip_of(item),
        }
        if face.note:
            record["note"] = face.note
        if item in totals:
            record["value"] = totals[item] if math.isfinite(totals[item]) else None
        if isinstance(item, Block):
            record["frameTitle"] = frame_title(item)
            record["frameWidth"] = frame_width(record["frameTitle"])
            record["frameTip"] = tip_of(item, unfolded=True)
        else:
            record["name"] = brief(item.name)
            record["nodes"] = item.nodes
            record["sources"] = [view.keys[source] for source in item.sources]
            record["words"] = "\n".join(dict.fromkeys(view.subject.words(item))).lower()
            if item.only_moves:
                record["onlyMoves"] = True
        items.append(record)

    whole = {
        "tree": f"{view.form} {view.grouping} {len(items)}",  # while this stays the same, so do the keys
        "items": items,
        "faces": [_face_record(face, size) for face, size in looks],
        "frame": {"svg": _svg(draw_frame("", Place(0, 0, 0, 0)))},
        "legend": legend,
        "scale": scale,
    }
    return json.dumps(whole, separators=(",", ":"))


def _face_record(face: Face, size: Size) -> dict[str, Any]:
    svg = _svg(draw_face(face, Place(0, 0, size.width, size.height)))
    return {"svg": svg, "width": size.width, "height": size.height, "label": size.label, "tint": face.fill or "wire"}


def _svg(mark: Mark) -> str:
    return to_svg(Scene(0, 0, [mark]), None)
