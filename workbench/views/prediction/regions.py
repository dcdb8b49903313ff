"""Results that have a place in the picture: boxes, masks and keypoints."""

from collections import Counter

import numpy as np

from workbench.tensors.types import Array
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
from workbench.views.scene import Circle, Group, Line, Mark, Rect, Scene, column
from workbench.views.text import TIMES, shorten
from workbench.views.theme import rgb
from workbench.vision.resampling import resize
from workbench.vision.results import Detections, Keypoints, Segmentation

MOST_BOXES, MOST_TAGS, MOST_MASKS = 300, 30, 32
FAINT_SCORE = 0.3  # a keypoint below this is drawn hollow, and joined to nothing
SHADOW = "#000000"


def draw_boxes(prediction: Detections, look: Look) -> Scene:
    photo, boxes = Photo.on_page(prediction.image, look.width, 400), prediction.boxes
    width = photo.room_beside(look.width)[2]
    colours = class_colours(prediction.classes.tolist())  # of all candidates, so that a slider changes no colour
    frames: list[Mark] = []
    tags: list[Mark] = []
    taken: list[tuple[float, float, float]] = []
    for at, (index, label, score, corners) in enumerate(boxes[:MOST_BOXES]):
        (left, top), (right, bottom) = photo.at(corners[:2]), photo.at(corners[2:])
        box = left, top, right - left, bottom - top, 2
        strokes = [
            Rect(*box, stroke=SHADOW, stroke_width=4, opacity=0.35),
            Rect(*box, stroke=colours[index], stroke_width=2),
        ]
        tip = "{} {}\nfrom ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(label, percent(score), *corners)
        frames.append(Group(strokes, key=f"box:{at}", tip=tip, role="wb-found"))
        # A tag goes above its box, else inside it, else nowhere: it never covers a better box's tag.
        text = f"{shorten(label, 130, 11, bold=True)} · {score:.0%}"
        room = tag_width(text)
        x = max(photo.x, min(left - 1, photo.x + photo.width - room))
        for y in (top - 17, top, bottom - 17) if len(tags) < MOST_TAGS else ():
            if y >= photo.y and not any(abs(y - row) < 17 and start - room < x < end for row, start, end in taken):
                taken.append((y, x, x + room))
                tags.append(Group([tag(x, y, text, colours[index])], key=f"box:{at}", tip=tip, role="wb-found"))
                break
    bars = [Bar(b.label, percent(b.score), b.score, colours[b.class_index], f"box:{at}") for at, b in enumerate(boxes)]
    counts = ", ".join(f"{label} {TIMES}{count}" for label, count in Counter(box.label for box in boxes).most_common())
    side = [heading(f"{len(boxes):,} found", width, counts), bar_list(bars, width)]
    if not boxes:
        best = f" The best has {percent(prediction.scores[0])}." if len(prediction.scores) else ""
        side.append(paragraph(f"No box has a score of {prediction.min_score:.0%} or more.{best}", width))
    if len(boxes) > MOST_BOXES:
        side.append(paragraph(f"Only the best {MOST_BOXES} are drawn.", width))
    return page(photo, [*photo.veil(prediction.placement.region), *frames, *tags], column(side), look.width)


def draw_masks(prediction: Segmentation, look: Look) -> Scene:
    photo, shares = Photo.on_page(prediction.image, look.width, 400), prediction.shares
    width = photo.room_beside(look.width)[2]
    things = [index for index, label, _ in shares if "background" not in label.lower()]
    colours = class_colours(things)
    classes = resize(prediction.classes, photo.resolution, "nearest")
    # The largest classes have a layer each, which the pointer can single out. The rest share one.
    layers = [[index] for index in things[:MOST_MASKS]] + [things[MOST_MASKS:]] * (len(things) > MOST_MASKS)
    overlay = photo.veil(prediction.placement.region)
    for members in layers:
        pixels = np.zeros((*classes.shape, 4), np.uint8)
        for index in members:
            mask = classes == index
            pixels[mask] = *rgb(colours[index]), round(255 * look.opacity)
            pixels[mask & _borders(mask), 3] = 255 * (look.opacity > 0)
        overlay.append(Group([photo.layer(pixels)], key=f"class:{members[0]}", role="wb-found wb-inert"))
    bars = [Bar(label, percent(share), share, colours.get(at, "wire"), f"class:{at}") for at, label, share in shares]
    return page(
        photo, overlay, column([heading("Classes", width, "share of the pixels"), bar_list(bars, width)]), look.width
    )


def _borders(mask: Array) -> Array:
    """Where a pixel differs from one of its four neighbours."""
    padded = np.pad(mask, 1, "edge")
    neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    return np.asarray(np.any(np.not_equal(neighbours, mask), axis=0))


def draw_keypoints(prediction: Keypoints, look: Look) -> Scene:
    photo, points, scores = Photo.on_page(prediction.image, look.width, 400), prediction.points, prediction.scores
    width = photo.room_beside(look.width)[2]
    inside = np.asarray(((points >= 0) & (points <= prediction.image.shape[1::-1])).all(1))
    sure = inside if scores is None else inside & (scores >= FAINT_SCORE)
    joint, bone = class_colours([0, 1]).values()
    overlay = photo.veil(prediction.placement.region)
    for first, second in prediction.edges:
        if sure[first] and sure[second]:
            ends = [photo.at(points[first]), photo.at(points[second])]
            overlay += [
                Line(ends, stroke=SHADOW, stroke_width=4.5, opacity=0.35),
                Line(ends, stroke=bone, stroke_width=2.5),
            ]
    bars, radius = [], 4.5 if len(points) <= 40 else 2
    for at, (label, (x, y)) in enumerate(zip(prediction.labels, points.tolist(), strict=True)):
        score, place = None if scores is None else float(scores[at]), f"({x:.1f}, {y:.1f})"
        bars.append(Bar(label, place if score is None else percent(score), score, joint, f"point:{at}"))
        if inside[at]:
            fill, stroke = (joint, SHADOW) if sure[at] else (None, joint)
            dot = Circle(*photo.at((x, y)), radius, fill=fill, stroke=stroke)
            overlay.append(Group([dot], key=f"point:{at}", tip=f"{label}\nat {place}", role="wb-found"))
    outside = f"{(~inside).sum()} outside the picture" * (not inside.all())
    return page(
        photo, overlay, column([heading(f"{len(points):,} points", width, outside), bar_list(bars, width)]), look.width
    )
