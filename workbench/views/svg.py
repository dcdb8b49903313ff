"""A scene as SVG."""

from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from html import escape
from io import BytesIO

import PIL.Image

from workbench.views.scene import Circle, Figure, Group, Image, Line, Mark, Rect, Scene, Text
from workbench.views.text import MONO, SANS
from workbench.views.theme import palette
from workbench.wording import printable

BASELINE = 0.35  # from the middle of a line of text down to its baseline, as a fraction of the font size


def to_svg(scene: Scene, theme: str | None = "light") -> str:
    """A whole SVG document. With `theme=None` it is for a widget: transparent, and in the page's own theme."""
    writer = _Writer(theme)
    width = _n(scene.width)
    height = _n(scene.height)
    ground = [] if theme is None else [Rect(0, 0, scene.width, scene.height, fill="paper")]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="{", ".join(SANS)}, sans-serif" style="white-space:pre">'
        f"{writer.marks([*ground, *scene.marks])}</svg>"
    )


class _Writer:
    def __init__(self, theme: str | None) -> None:
        self.live = theme is None
        self.colours = {name: f"var(--wb-{name})" for name in palette("light")} if theme is None else palette(theme)

    def marks(self, marks: Iterable[Mark]) -> str:
        return "".join(map(self.mark, marks))

    def mark(self, mark: Mark) -> str:
        common = self.common(mark)
        match mark:
            case Text():
                return self.text(mark, common)
            case Rect(x, y, width, height, radius):
                corners = f' rx="{_n(radius)}"' if radius else ""
                return f"<rect {_box(x, y, width, height)}{corners}{self.paint(mark)}{common}/>"
            case Circle(x, y, radius):
                return f'<circle cx="{_n(x)}" cy="{_n(y)}" r="{_n(radius)}"{self.paint(mark)}{common}/>'
            case Line(points, curved, closed):
                pairs = [f"{_n(x)} {_n(y)}" for x, y in points]
                path = f"M{pairs[0]}{'C' if curved else 'L'}{' '.join(pairs[1:])}{'Z' * closed}" if pairs[1:] else ""
                return f'<path d="{path}"{self.paint(mark)}{common}/>'
            case Image(x, y, width, height, pixels, smooth):
                PIL.Image.fromarray(pixels).save(file := BytesIO(), "PNG", compress_level=1 if self.live else 6)
                sharp = "" if smooth else ' style="image-rendering:pixelated"'
                link = f'href="data:image/png;base64,{b64encode(file.getvalue()).decode()}"'
                return f'<image {_box(x, y, width, height)} preserveAspectRatio="none" {link}{sharp}{common}/>'
            case Group(marks, x, y, scale, clip):
                inside = self.marks(marks) if scale == 1 else f'<g transform="scale({scale:g})">{self.marks(marks)}</g>'
                if clip:
                    inside = f'<svg width="{_n(clip[0])}" height="{_n(clip[1])}">{inside}</svg>'
                move = f' transform="translate({_n(x)} {_n(y)})"' if x or y else ""
                return f"<g{move}{common}>{inside}</g>"
        raise TypeError(f"{type(mark).__name__} is not a mark that can be drawn")

    def text(self, text: Text, common: str) -> str:
        style = f'font-size="{text.size:g}" fill="{self.colour(text.fill)}"'
        style += f' text-anchor="{text.anchor}"' * (text.anchor != "start") + ' font-weight="bold"' * text.bold
        if text.mono:
            style += f' font-family="{", ".join(MONO)}, monospace"'
        if text.angle:
            style += f' transform="rotate({-text.angle:g} {_n(text.x)} {_n(text.y)})"'
        place = f'x="{_n(text.x)}" y="{_n(text.y + BASELINE * text.size)}"'
        return f"<text {place} {style}{common}>{escape(printable(text.text))}</text>"

    def paint(self, figure: Figure) -> str:
        paint = f' fill="{self.colour(figure.fill) if figure.fill else "none"}"'
        if figure.stroke:
            paint += f' stroke="{self.colour(figure.stroke)}"' + ' stroke-dasharray="4 3"' * figure.dashed
            paint += f' stroke-width="{figure.stroke_width:g}"' * (figure.stroke_width != 1)
        return paint

    def common(self, mark: Mark) -> str:
        common = "" if mark.opacity == 1 else f' opacity="{mark.opacity:.3g}"'
        if self.live:
            common += "" if mark.key is None else f' data-key="{escape(mark.key)}"'
            common += f' data-tip="{escape(mark.tip)}"' if mark.tip else ""
            common += f' class="{escape(mark.role)}"' if mark.role else ""
        return common

    def colour(self, colour: str) -> str:
        return escape(colour) if colour.startswith("#") else self.colours[colour]


def _box(x: float, y: float, width: float, height: float) -> str:
    return f'x="{_n(x)}" y="{_n(y)}" width="{_n(max(width, 0))}" height="{_n(max(height, 0))}"'


@lru_cache(maxsize=1024)  # a graph's boxes repeat the same few sizes
def _n(number: float) -> str:
    return f"{number:.2f}".rstrip("0").rstrip(".")
