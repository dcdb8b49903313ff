"""A picture made from a picture: before and after on either side of a divider, and a close-up of each."""

from dataclasses import replace

import numpy as np

from workbench.views.prediction.parts import Look, Photo, heading, page, paragraph, tag, tag_width
from workbench.views.scene import Circle, Group, Image, Line, Mark, Rect, Scene, column
from workbench.vision.results import Picture

CLOSE_UP_ZOOM = 3  # against the main picture
WHITE, DARK = "#ffffff", "#1d2330"


def draw_comparison(prediction: Picture, look: Look) -> Scene:
    before = prediction.before
    after = prediction.result
    photo = Photo.on_page(after, look, 420)
    width = photo.room_beside(look.width)[2]
    across = width >= 320  # else the close-ups go one under the other
    tile = (width - 8) / 2 if across else width
    height = 130 if photo.stacked or not across else min(tile, max(photo.height - 70, 130))
    second = (tile + 8, 0) if across else (0, height + 8)

    # A close-up never shrinks the pixels, however large the picture is.
    wanted = np.array([tile, height]) / max(CLOSE_UP_ZOOM * photo.zoom, 1)
    whole = np.array(after.shape[1::-1])
    columns, rows = size = np.rint(wanted * min(1, *(whole / wanted))).clip(1).astype(int)
    left, top = np.rint(look.focus * whole - size / 2).clip(0, whole - size).astype(int)
    close_ups: list[Mark] = []
    for (x, y), name, pixels in (((0, 0), "Before", before), (second, "After", after)):
        close_ups += [
            Image(x, y, tile, height, pixels[top : top + rows, left : left + columns]),
            tag(x + 6, y + 6, name, DARK),
        ]
    [words] = prediction.lines()
    side = [
        heading("Close-up", width, f"{columns} by {rows} pixels"),
        Scene(width, second[1] + height + 8, close_ups),
        paragraph(f"{words.capitalize()}.", width),
    ]

    split = look.focus[0] * photo.width
    level = look.focus[1] * photo.height
    covered = [replace(photo, pixels=before, x=0, y=0).image(), tag(8, 8, "Before", DARK)]
    overlay = [
        tag(photo.x + max(0, photo.width - tag_width("After") - 8), photo.y + 8, "After", DARK),
        Group(covered, photo.x, photo.y, clip=(split, photo.height), role="wb-before"),
        Group(
            [Line([(0, 0), (0, photo.height)], stroke=WHITE, stroke_width=2)],
            photo.x + split,
            photo.y,
            role="wb-divider",
        ),
        Group(_knob(), photo.x + split, photo.y + level, role="wb-knob"),
        Rect(photo.x, photo.y, photo.width, photo.height, role="wb-wipe"),
    ]
    return page(photo, overlay, column(side), look.width)


def _knob() -> list[Mark]:
    arrows = [Line([(3 * way, -4), (8 * way, 0), (3 * way, 4)], closed=True, fill=DARK) for way in (-1, 1)]
    return [Circle(0, 0, 13, fill=DARK, opacity=0.3), Circle(0, 0, 12, fill=WHITE), *arrows]
