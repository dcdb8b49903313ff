"""A scene through matplotlib: as PNG, or on a caller's axes.

One artist paints the whole scene, since an artist for each mark is ten times slower and its text would not scale.
"""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from typing import Any

import numpy as np
import PIL.Image
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox

from workbench.tensors.types import Array
from workbench.views.scene import Circle, Figure, Group, Image, Line, Mark, Rect, Scene, Text
from workbench.views.svg import BASELINE
from workbench.views.text import MONO, SANS, text_width
from workbench.views.theme import palette
from workbench.wording import printable

MAX_SIDE = 32_000
MAX_PIXELS = 40e6
_UNHINTED: Any = {"text.hinting": "no_hinting"}  # hinting would change the widths that were measured


def to_png(scene: Scene, theme: str = "light", scale: float = 2) -> bytes:
    """`scale` is in pixels to a unit of the scene. It is lowered for a scene that would be too large to open."""
    width = max(scene.width, 1)
    height = max(scene.height, 1)
    scale = min(scale, MAX_SIDE / max(width, height), math.sqrt(MAX_PIXELS / (width * height)))
    columns = max(1, int(width * scale))
    rows = max(1, int(height * scale))
    renderer = RendererAgg(columns, rows, 72)  # type: ignore[no-untyped-call]
    place = Affine2D().scale(scale, -scale).translate(0, rows)
    with rc_context(_UNHINTED):
        _Painter(renderer, theme).scene(scene, place, Bbox.from_bounds(0, 0, columns, rows))
    pixels = np.asarray(renderer.buffer_rgba())  # type: ignore[no-untyped-call]
    PIL.Image.fromarray(pixels).convert("RGB").save(file := BytesIO(), "PNG")
    return file.getvalue()


def paint_over(picture: PIL.Image.Image, marks: Iterable[Mark], scale: float) -> Array:
    """An RGBA picture with marks on it, as RGB. `scale` is in pixels to a unit of the marks."""
    renderer = RendererAgg(*picture.size, 72)  # type: ignore[no-untyped-call]
    canvas = np.asarray(renderer.buffer_rgba())  # type: ignore[no-untyped-call]
    canvas[:] = np.asarray(picture)
    place = Affine2D().scale(scale, -scale).translate(0, picture.height)
    with rc_context(_UNHINTED), _missing_glyphs_allowed():
        _Painter(renderer, "dark").marks(marks, place, Bbox.from_bounds(0, 0, *picture.size), 1)
    return np.array(PIL.Image.fromarray(canvas).convert("RGB"))


def draw(scene: Scene, ax: Axes, theme: str = "light") -> Axes:
    """Fill `ax` with the scene. Its data coordinates become the scene's, so that more can be plotted on top."""
    palette(theme)  # a wrong name fails here, not when the figure is shown
    ax.add_artist(_SceneArtist(scene, ax, theme))
    ax.set(xlim=(0, scene.width), ylim=(scene.height, 0), aspect="equal")
    ax.set_axis_off()
    return ax


class _SceneArtist(Artist):
    def __init__(self, scene: Scene, ax: Axes, theme: str) -> None:
        super().__init__()
        self.scene = scene
        self.ax = ax
        self.theme = theme

    def draw(self, renderer: RendererBase) -> None:
        place = Affine2D(self.ax.transData.get_affine().get_matrix())
        _Painter(renderer, self.theme).scene(self.scene, place, self.ax.bbox.frozen())


class _Painter:
    """`place` maps a mark's units to the renderer's, and `clip` is in the renderer's."""

    def __init__(self, renderer: RendererBase, theme: str) -> None:
        self.renderer = renderer
        self.colours = palette(theme)
        self.points_per_pixel = 1 / float(np.asarray(renderer.points_to_pixels(1)))

    def scene(self, scene: Scene, place: Affine2D, clip: Bbox) -> None:
        with _missing_glyphs_allowed():
            self.marks([Rect(0, 0, scene.width + 1, scene.height + 1, fill="paper"), *scene.marks], place, clip, 1)

    def marks(self, marks: Iterable[Mark], place: Affine2D, clip: Bbox, opacity: float) -> None:
        for mark in marks:
            alpha = opacity * mark.opacity
            if isinstance(mark, Group):
                moved = Affine2D(
                    place.get_matrix() @ Affine2D().scale(mark.scale).translate(mark.x, mark.y).get_matrix()
                )
                window = Bbox.intersection(clip, _extent(place, mark.x, mark.y, *mark.clip)) if mark.clip else clip
                if window is not None:
                    self.marks(mark.marks, moved, window, alpha)
                continue
            pen = self.renderer.new_gc()
            pen.set_clip_rectangle(clip)
            if isinstance(mark, Figure):
                self.figure(mark, pen, place, alpha)
            elif isinstance(mark, Text):
                self.text(mark, pen, place, alpha)
            elif isinstance(mark, Image):
                self.image(mark, pen, place, clip, alpha)
            pen.restore()

    def figure(self, figure: Figure, pen: GraphicsContextBase, place: Affine2D, alpha: float) -> None:
        unit = self.points(place)
        pen.set_linewidth(figure.stroke_width * unit if figure.stroke else 0)
        if figure.stroke:
            pen.set_foreground(self.colour(figure.stroke, alpha), isRGBA=True)
        if figure.dashed:
            pen.set_dashes(0, [4 * unit, 3 * unit])
        self.renderer.draw_path(pen, _path(figure), place, self.colour(figure.fill, alpha) if figure.fill else None)

    def text(self, text: Text, pen: GraphicsContextBase, place: Affine2D, alpha: float) -> None:
        words = printable(text.text)
        unit = self.points(place)
        if not words.strip() or text.size * unit < 1.5:
            return
        font = _font(text.mono, text.bold, text.size * unit)
        width = self.renderer.get_text_width_height_descent(words, font, ismath=False)[0] * self.points_per_pixel / unit
        room = text_width(words, text.size, bold=text.bold, mono=text.mono) * 1.04
        if width > room:  # the only font at hand is wider than the one that the scene was measured for
            font = _font(text.mono, text.bold, text.size * unit * room / width)
            width = room
        along = -width * {"start": 0, "middle": 0.5, "end": 1}[text.anchor]
        down = BASELINE * text.size
        cos = math.cos(math.radians(text.angle))
        sin = math.sin(math.radians(text.angle))
        x, y = place.transform((text.x + along * cos + down * sin, text.y - along * sin + down * cos))
        if self.renderer.flipy():
            y = self.renderer.get_canvas_width_height()[1] - y
        pen.set_foreground(self.colour(text.fill, alpha), isRGBA=True)
        self.renderer.draw_text(pen, x, y, words, font, text.angle, ismath=False)

    def image(self, image: Image, pen: GraphicsContextBase, place: Affine2D, clip: Bbox, alpha: float) -> None:
        whole = _extent(place, image.x, image.y, image.width, image.height)
        seen = Bbox.intersection(whole, clip)
        if seen is None or not seen.width * seen.height * image.pixels.size:
            return
        picture = PIL.Image.fromarray(image.pixels).convert("RGBA")
        zoom = self.renderer.get_image_magnification()
        corners = np.array([seen.x0 - whole.x0, whole.y1 - seen.y1, seen.x1 - whole.x0, whole.y1 - seen.y0])
        left, top, right, bottom = np.clip(corners / np.tile(whole.size, 2), 0, 1) * np.tile(picture.size, 2)
        size = max(1, round(seen.width * zoom)), max(1, round(seen.height * zoom))
        method = PIL.Image.Resampling.BILINEAR if image.smooth else PIL.Image.Resampling.NEAREST
        pixels = np.array(picture.resize(size, method, (left, top, right, bottom)))
        pixels[..., 3] = pixels[..., 3] * alpha
        self.renderer.draw_image(pen, round(seen.x0), round(seen.y0), pixels[::-1])

    def points(self, place: Affine2D) -> float:
        """The size in points of one unit."""
        return abs(float(place.get_matrix()[0, 0])) * self.points_per_pixel

    def colour(self, colour: str, alpha: float) -> tuple[float, float, float, float]:
        return to_rgba(colour if colour.startswith("#") else self.colours[colour], alpha)


@contextmanager
def _missing_glyphs_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the box drawn in its place says as much
        yield


def _path(figure: Figure) -> Path:
    match figure:
        case Rect(x, y, width, height, radius):
            radius = min(radius, width / 2, height / 2)
            style = BoxStyle.Round(0, radius) if radius > 0 else BoxStyle.Square(0)
            return style(x, y, max(width, 0), max(height, 0), 1)
        case Circle(x, y, radius):
            return Path.circle((x, y), radius)
        case Line(points, curved, closed) if len(points) > 1:
            codes = [Path.MOVETO] + [Path.CURVE4 if curved else Path.LINETO] * (len(points) - 1)
            return Path([*points, points[0]], [*codes, Path.CLOSEPOLY]) if closed else Path(points, codes)
    return Path(np.empty((0, 2)))


def _extent(place: Affine2D, x: float, y: float, width: float, height: float) -> Bbox:
    return Bbox(np.sort(place.transform([(x, y), (x + width, y + height)]), axis=0))


def _font(mono: bool, bold: bool, size: float) -> FontProperties:
    return FontProperties(family=_families(mono), weight="bold" if bold else "normal", size=size)


@cache
def _families(mono: bool) -> list[str]:
    """Those that are installed; matplotlib logs a warning for any other."""
    installed = set(get_font_names())
    return [family for family in (MONO if mono else SANS) if family in installed]
