"""A picture as plain data. `svg.py` and `painter.py` render it.

Units are CSS pixels, with y growing downwards. A colour is the name of one in the theme (`"ink"`, `"blue"`), which
follows light and dark, or `"#rrggbb"`, which does not.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias

from workbench.tensors.types import Array

Point: TypeAlias = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Mark:
    """In a live widget, `key` names what a click selects, `tip` shows under the pointer, and `role` is a CSS class."""

    _: KW_ONLY
    opacity: float = 1
    key: str | None = None
    tip: str = ""
    role: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Figure(Mark):
    """A mark with an inside and an outline, either of which may be left out."""

    fill: str | None = None
    stroke: str | None = None
    stroke_width: float = 1
    dashed: bool = False


@dataclass(frozen=True, slots=True)
class Rect(Figure):
    x: float
    y: float
    width: float
    height: float
    radius: float = 0


@dataclass(frozen=True, slots=True)
class Circle(Figure):
    x: float
    y: float
    radius: float


@dataclass(frozen=True, slots=True)
class Line(Figure):
    """Straight pieces through `points`; if `curved`, a start and then three points for each cubic Bézier piece."""

    points: Sequence[Point]
    curved: bool = False
    closed: bool = False


@dataclass(frozen=True, slots=True)
class Text(Mark):
    """One line, never read as markup, centred vertically on `y`. `angle` turns it anticlockwise, in degrees."""

    x: float
    y: float
    text: str
    _: KW_ONLY
    size: float = 12
    fill: str = "ink"
    anchor: Literal["start", "middle", "end"] = "start"
    bold: bool = False
    mono: bool = False
    angle: float = 0


@dataclass(frozen=True, slots=True, eq=False)
class Image(Mark):
    """uint8 `pixels`, H x W x 3 or 4, stretched over a rectangle. Unless `smooth`, each pixel is a sharp square."""

    x: float
    y: float
    width: float
    height: float
    pixels: Array
    smooth: bool = False


@dataclass(frozen=True, slots=True)
class Group(Mark):
    """Marks scaled, then moved by (x, y). `clip` is a width and height from there, outside which nothing shows."""

    marks: Sequence[Mark]
    x: float = 0
    y: float = 0
    scale: float = 1
    clip: Point | None = None


@dataclass(frozen=True)
class Scene:
    """Later marks cover earlier ones."""

    width: float
    height: float
    marks: Sequence[Mark]

    def placed(self, x: float, y: float, scale: float = 1) -> Group:
        """This scene as a part of another."""
        return Group(self.marks, x, y, scale, (self.width * scale, self.height * scale))


def column(scenes: Sequence[Scene], gap: float = 0) -> Scene:
    """The scenes one under another."""
    marks = []
    y = 0.0
    for scene in scenes:
        marks.append(scene.placed(0, y))
        y += scene.height + gap
    return Scene(max(scene.width for scene in scenes), y - gap, marks)


def row(scenes: Sequence[Scene], gap: float = 0) -> Scene:
    """The scenes side by side."""
    marks = []
    x = 0.0
    for scene in scenes:
        marks.append(scene.placed(x, 0))
        x += scene.width + gap
    return Scene(x - gap, max(scene.height for scene in scenes), marks)
