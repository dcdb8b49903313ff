"""What the pictures of all kinds of prediction are made of: a photo, a list of bars, and their places on the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from workbench.tensors.types import Array
from workbench.views.chart import MARGIN
from workbench.views.scene import Group, Image, Mark, Point, Rect, Scene, Text
from workbench.views.text import shorten, text_width, wrap
from workbench.views.theme import palette, readable_on
from workbench.vision.images import luma, to_bytes
from workbench.vision.resampling import Region, resize

NARROW = 620  # below this width, a list may go under its photo
GAP = 24
ROW_HEIGHT = 32
MOST_ROWS = 10
DENSITY = 1.5  # the most pixels that are kept for each unit of the scene
SHARP_ZOOM = 3  # from this enlargement on, each pixel is drawn as a square
OVERLAY = "wb-overlay"  # the role of a layer that the slider "Opacity" fades


@dataclass(frozen=True)
class Look:
    """`top` counts the classes listed, `opacity` is an overlay's, and `focus` is where before meets after.

    Unless `height` is 0, the photo fits within it. A list may run on below. If it `explains`, a click asks for
    a heat map.
    """

    width: float = 900
    top: int = 5
    opacity: float = 0.6
    focus: Point = (0.5, 0.5)  # in fractions of the picture
    height: float = 0
    explains: bool = False


@dataclass(frozen=True, eq=False)
class Photo:
    """A picture's place in a scene. `zoom` is in units of the scene to a pixel."""

    pixels: Array
    x: float
    y: float
    zoom: float
    stacked: bool = False  # whether its list goes under it
    is_grey: bool = False

    @classmethod
    def within(cls, pixels: Array, x: float, y: float, width: float, height: float) -> "Photo":
        return cls(pixels, x, y, min(width / pixels.shape[1], height / pixels.shape[0]))

    @classmethod
    def on_page(cls, pixels: Array, look: Look, height: float, *, list_first: bool = False) -> "Photo":
        """At the left of the page; or at the top of a narrow one, unless it is upright or the list matters more."""
        page_width = look.width
        height = min(height, max(200, 2 * len(pixels)))
        is_low = 0 < look.height < height + 2 * MARGIN
        if is_low:
            height = max(look.height - 2 * MARGIN, 80)
        if page_width >= NARROW or list_first or is_low or len(pixels) > pixels.shape[1]:
            return cls.within(pixels, MARGIN, MARGIN, (0.42 if list_first else 0.58) * page_width, height)
        photo = cls.within(pixels, MARGIN, MARGIN, page_width - 2 * MARGIN, 0.8 * height)
        return cls(pixels, (page_width - photo.width) / 2, MARGIN, photo.zoom, stacked=True)

    @property
    def width(self) -> float:
        return float(self.pixels.shape[1] * self.zoom)

    @property
    def height(self) -> float:
        return len(self.pixels) * self.zoom

    @property
    def resolution(self) -> tuple[int, int]:
        """The rows and columns that are worth drawing."""
        rows, columns = (max(1, round(side * min(1, self.zoom * DENSITY))) for side in self.pixels.shape[:2])
        return rows, columns

    def at(self, point: ArrayLike) -> Point:
        """Where the picture's (x, y) is in the scene."""
        x, y = np.asarray(point, float) * self.zoom
        return self.x + x, self.y + y

    def image(self) -> Image:
        pixels = resize(self.pixels, self.resolution, "bicubic")
        return self.layer(np.dstack([to_bytes(luma(pixels))] * 3) if self.is_grey else pixels)

    def layer(self, pixels: Array, opacity: float = 1, role: str = "") -> Image:
        """RGB or RGBA pixels, of any resolution, over the whole picture."""
        return Image(
            self.x, self.y, self.width, self.height, pixels, self.zoom < SHARP_ZOOM, opacity=opacity, role=role
        )

    def veil(self, seen: Region) -> list[Mark]:
        """Marks that fade what lies outside `seen`."""
        (left, top) = self.at(seen[:2])
        (right, bottom) = self.at(seen[2:])
        strips = [
            (self.x, self.y, left - self.x, self.height),
            (right, self.y, self.x + self.width - right, self.height),
            (left, self.y, right - left, top - self.y),
            (left, bottom, right - left, self.y + self.height - bottom),
        ]
        tip = "Cropped away\nThe model did not see this"
        return [Rect(*strip, fill="paper", opacity=0.6, tip=tip) for strip in strips if min(strip[2:]) > 0.5]

    def room_beside(self, page_width: float) -> tuple[float, float, float]:
        """The x, y and width of the list that goes with the photo."""
        if self.stacked:
            return MARGIN, self.y + self.height + MARGIN, page_width - 2 * MARGIN
        left = self.x + self.width + (GAP if page_width >= NARROW else MARGIN)
        return left, self.y, min(page_width - MARGIN - left, 720)


class Bar(NamedTuple):
    label: str
    figure: str
    length: float | None  # from 0 to 1
    colour: str = "blue"
    key: str | None = None
    strong: bool = False


def page(photo: Photo, overlay: Sequence[Mark], side: Scene, width: float) -> Scene:
    """The photo comes first and alone, so that a widget need not send it again when only the rest changes."""
    x, y, _ = photo.room_beside(width)
    height = max(photo.y + photo.height, y + side.height) + MARGIN
    edge = Rect(photo.x, photo.y, photo.width, photo.height, stroke="border")
    return Scene(width, height, [photo.image(), edge, *overlay, Group(side.marks, x, y)])


def heading(title: str, width: float, aside: str = "") -> Scene:
    aside = shorten(aside, width - text_width(title, 13, bold=True) - 12, 11)
    marks = [Text(0, 8, title, size=13, bold=True), Text(width, 9, aside, size=11, fill="muted", anchor="end")]
    return Scene(width, 24, marks)


def paragraph(text: str, width: float, fill: str = "muted") -> Scene:
    lines = wrap(text, width, 11)
    return Scene(
        width, 16 * len(lines), [Text(0, 8 + 16 * at, line, size=11, fill=fill) for at, line in enumerate(lines)]
    )


def bar_list(bars: Sequence[Bar], width: float, most: int = MOST_ROWS) -> Scene:
    """Each label and figure over its bar. Those past `most` are only counted."""
    marks: list[Mark] = []
    for at, bar in enumerate(bars[:most]):
        room = width - text_width(bar.figure, 13, bold=True) - 12
        parts: list[Mark] = [
            Rect(0, 0, width, ROW_HEIGHT, fill="paper"),  # so that the whole row answers the pointer
            Text(0, 11, shorten(bar.label, room, 13, bold=bar.strong), size=13, bold=bar.strong),
            Text(width, 11, bar.figure, size=13, anchor="end", bold=bar.strong, fill="ink" if bar.strong else "muted"),
            Rect(0, 21, width, 1 if bar.length is None else 6, 3, fill="grid"),
        ]
        if bar.length is not None:
            length = float(np.clip(np.nan_to_num(bar.length), 0, 1))
            parts.append(Rect(0, 21, max(2, length * width), 6, 3, fill=bar.colour))
        tip = bar.label * (text_width(bar.label, 13, bold=bar.strong) > room)
        marks.append(Group(parts, 0, at * ROW_HEIGHT, key=bar.key, tip=tip))
    height = len(marks) * ROW_HEIGHT
    if len(bars) > most:
        marks.append(Text(0, height + 10, f"and {len(bars) - most:,} more", size=11, fill="muted"))
        height += 18
    return Scene(width, height, marks)


def tag(x: float, y: float, text: str, colour: str) -> Group:
    """A label that can be read on any photo. (x, y) is its top left corner, and it is `tag_width` by 17."""
    words = Text(5, 8.5, text, size=11, bold=True, fill=readable_on(colour))
    return Group([Rect(0, 0, tag_width(text), 17, 2, fill=colour), words], x, y)


def tag_width(text: str) -> float:
    return text_width(text, 11, bold=True) + 10


def class_colours(classes: Sequence[int]) -> dict[int, str]:
    """A colour for each class, in order of first appearance. They lie on a photo, so the theme does not change them."""
    colours = [palette("dark")[name] for name in ("orange", "sky", "green", "pink", "yellow", "purple", "red", "blue")]
    return {index: colours[at % len(colours)] for at, index in enumerate(dict.fromkeys(classes))}


def percent(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"
