"""A detector's result: each box with its tag, and with its mask or its skeleton if it has one."""

from collections import Counter

import numpy as np

from workbench.tensors.boxes import area
from workbench.views.prediction.heat import heat_key, heat_layer, photo_of
from workbench.views.prediction.overlays import SHADOW, mask_layer, skeleton
from workbench.views.prediction.parts import (
    Bar,
    Look,
    Photo,
    bar_list,
    class_colours,
    heading,
    page,
    paragraph,
    percent,
    tag,
    tag_width,
)
from workbench.views.scene import Group, Line, Mark, Rect, Scene, column
from workbench.views.text import TIMES, shorten
from workbench.vision.results import Box, Detections
from workbench.vision.results.boxes import place_in_words

MOST_BOXES = 300
MOST_TAGS = 30
MOST_MASKS = 50
TAG_HEIGHT = 17
ASIDE = 0.4  # the opacity of a box while a heat map is about others


def draw_boxes(prediction: Detections, look: Look) -> Scene:
    photo = photo_of(prediction, look, 400)
    boxes = prediction.boxes
    drawn = boxes[:MOST_BOXES]
    colours = _colours(prediction)
    overlay = [*heat_layer(prediction, photo, look), *photo.veil(prediction.placement.region)]
    overlay += _insides(photo, drawn) if look.explains else []
    masked = drawn[:MOST_MASKS] if prediction.heat is None else ()
    for at, box in reversed(list(enumerate(masked))):  # the best lies on top
        if (mask := box.mask_at(photo.resolution)) is not None and mask.any():
            layer = mask_layer(photo, {colours[at]: mask}, look.opacity)
            overlay.append(Group([layer], key=f"box:{at}", role="wb-found wb-inert"))
    overlay += box_marks(prediction, photo, colours)
    return page(photo, overlay, _list(prediction, colours, photo.room_beside(look.width)[2]), look.width)


def box_marks(prediction: Detections, photo: Photo, colours: list[str]) -> list[Mark]:
    """The outlines, skeletons and tags. There is a colour for each box."""
    drawn = prediction.boxes[:MOST_BOXES]
    explained = prediction.heat_source.boxes
    opacities = [ASIDE if explained and box not in explained else 1 for box in drawn]
    found: list[Mark] = []
    for at, box in enumerate(drawn):
        marks = _frame(photo, box, colours[at])
        if box.points is not None:
            marks += skeleton(photo, box.points, box.point_scores, prediction.edges, colours[at])
        found.append(Group([Group(marks, opacity=opacities[at])], key=f"box:{at}", tip=_tip(box), role="wb-found"))
    return found + _tags(photo, drawn, colours, opacities)


def _colours(prediction: Detections) -> list[str]:
    """One for each box: its class's, unless all are of one class and have masks or points that must be told apart."""
    boxes = prediction.boxes
    has_shapes = prediction.masks is not None or prediction.points is not None
    if has_shapes and len({box.class_index for box in boxes}) == 1:
        return list(class_colours(range(len(boxes))).values())
    by_class = class_colours(prediction.classes.tolist())  # of all candidates, so that a slider changes no colour
    return [by_class[box.class_index] for box in boxes]


def _tip(box: Box) -> str:
    return f"{box.label} {percent(box.score)}\n{place_in_words(box)}"


def _insides(photo: Photo, boxes: tuple[Box, ...]) -> list[Mark]:
    """Marks that cannot be seen, and that take a click anywhere in a box. The smallest lies on top."""
    marks: list[Mark] = []
    for at, box in sorted(enumerate(boxes), key=lambda each: -area(np.array(each[1].corners))):
        outline = [photo.at(corner) for corner in box.outline.clip(0, photo.pixels.shape[1::-1])]
        marks.append(Line(outline, closed=True, fill="paper", opacity=0, key=f"box:{at}", role="wb-inside"))
    return marks


def _frame(photo: Photo, box: Box, colour: str) -> list[Mark]:
    if box.angle is not None:
        # A turned box may overhang the photo, but is not drawn over what lies beside it.
        outline = [(x - photo.x, y - photo.y) for x, y in map(photo.at, box.outline)]
        lines = [
            Line(outline, closed=True, stroke=SHADOW, stroke_width=4, opacity=0.35),
            Line(outline, closed=True, stroke=colour, stroke_width=2),
        ]
        return [Group(lines, photo.x, photo.y, clip=(photo.width, photo.height))]
    (left, top) = photo.at(box.corners[:2])
    (right, bottom) = photo.at(box.corners[2:])
    place = left, top, right - left, bottom - top, 2
    return [Rect(*place, stroke=SHADOW, stroke_width=4, opacity=0.35), Rect(*place, stroke=colour, stroke_width=2)]


def _tags(photo: Photo, boxes: tuple[Box, ...], colours: list[str], opacities: list[float]) -> list[Mark]:
    """A tag goes above its box's highest corner, else inside the box, else nowhere: it never covers a better one."""
    tags: list[Mark] = []
    taken: list[tuple[float, float, float]] = []
    for at, box in enumerate(boxes):
        corners = [photo.at(corner) for corner in box.outline.clip(0, photo.pixels.shape[1::-1])]
        left, top = min(corners, key=lambda corner: (round(corner[1], 3), corner[0]))
        bottom = max(y for _, y in corners)
        text = f"{shorten(box.label, 130, 11, bold=True)} · {box.score:.0%}"
        room = tag_width(text)
        x = max(photo.x, min(left - 1, photo.x + photo.width - room))
        for y in (top - TAG_HEIGHT, top, bottom - TAG_HEIGHT) if len(tags) < MOST_TAGS else ():
            covers = any(abs(y - row) < TAG_HEIGHT and start - room < x < end for row, start, end in taken)
            if y >= photo.y and not covers:
                taken.append((y, x, x + room))
                drawn = Group([tag(x, y, text, colours[at])], opacity=opacities[at])
                tags.append(Group([drawn], key=f"box:{at}", tip=_tip(box), role="wb-found"))
                break
    return tags


def _list(prediction: Detections, colours: list[str], width: float) -> Scene:
    boxes = prediction.boxes
    explained = prediction.heat_source.boxes
    bars = [
        Bar(box.label, percent(box.score), box.score, colours[at], f"box:{at}", box in explained)
        for at, box in enumerate(boxes)
    ]
    counts = ", ".join(f"{label} {TIMES}{count}" for label, count in Counter(box.label for box in boxes).most_common())
    side = [heading(f"{len(boxes):,} found", width, counts), bar_list(bars, width)]
    if not boxes:
        best = f" The best has {percent(prediction.scores[0])}." if len(prediction.scores) else ""
        side.append(paragraph(f"No box has a score of {prediction.min_score:.0%} or more.{best}", width))
    if len(boxes) > MOST_BOXES:
        side.append(paragraph(f"Only the best {MOST_BOXES} are drawn.", width))
    if prediction.masks is not None and len(boxes) > MOST_MASKS:
        side.append(paragraph(f"Only the best {MOST_MASKS} have their masks drawn.", width))
    return column([*side, *heat_key(prediction, width)])
