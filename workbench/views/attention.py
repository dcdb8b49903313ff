"""Where one query looks, drawn over the picture: large for the chosen head, and small for each of the heads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import PIL.Image

from workbench.tensors.types import Array
from workbench.views.prediction.parts import percent
from workbench.views.scene import Group, Image, Mark, Rect, Scene, Text
from workbench.views.text import shorten, text_width
from workbench.views.theme import colour_map
from workbench.vision.results import Detections, Prediction
from workbench.vision.tokens import Grid
from workbench.vision.tokens.weights import Gaze

_MARGIN = 10
_GAP = 8
_LABEL = 16  # the height of the line over each picture
_LEGEND = 26
_TALLEST = 420
_LARGEST_SMALL = 150
_MARKER = "#4de3ff"  # far from every colour of the heat


class Frame(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def cover(self, grid: Grid) -> "Frame":
        """The part that a grid covers, if this frame holds the picture."""
        (top, bottom), (left, right) = grid.ground
        x = self.x + left * self.width
        y = self.y + top * self.height
        return Frame(x, y, (right - left) * self.width, (bottom - top) * self.height)

    def cell(self, grid: Grid, cell: int) -> "Frame":
        whole = self.cover(grid)
        row, column = divmod(cell, grid.columns)
        width = whole.width / grid.columns
        height = whole.height / grid.rows
        return Frame(whole.x + column * width, whole.y + row * height, width, height)


class Found(NamedTuple):
    """A detector's box: the token that it comes from, and its left, top, right and bottom in fractions of the input."""

    token: int
    label: str
    corners: Sequence[float]


def found_boxes(prediction: Prediction | None, gaze: Gaze) -> list[Found]:
    """The boxes whose queries are among those of this layer, the best first."""
    if not isinstance(prediction, Detections):
        return []
    tokens = gaze.object_queries()
    found: dict[int, Found] = {}
    for box in prediction.boxes:
        if box.query is not None and box.query < len(tokens):
            corners = prediction.placement.from_image(np.reshape(box.corners, (2, 2))).clip(0, 1)
            token = int(tokens[box.query])
            found.setdefault(token, Found(token, f"{box.label} {percent(box.score)}", corners.ravel().tolist()))
    return list(found.values())


def token_names(gaze: Gaze, boxes: Sequence[Found]) -> dict[int, str]:
    """The queries that cannot be pointed at, as they are no patches. The first is the one to show at the start."""
    names = {box.token: f"{box.label} (query {box.token})" for box in boxes}
    others = gaze.other_queries.tolist()
    for token in others:
        if gaze.query_grid is None:
            names.setdefault(token, f"Query {token}")
        else:
            names.setdefault(token, "Class token" if token == others[0] else f"Extra token {token}")
    return names


@cache
def heat_colours() -> Array:
    """[256, 4]: RGBA for each level. Little attention darkens the photo, and much covers it brightly."""
    levels = np.linspace(0, 1, 256)
    return np.column_stack([colour_map(levels, "inferno"), np.rint(255 * (0.35 + 0.55 * levels)).astype(np.uint8)])


def levels_of(weights: Array, peaks: Array) -> Array:
    """From 0 to 255, by the square root, since a few keys often draw many times the attention of the rest."""
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.nan_to_num(np.minimum(weights / peaks, 1), copy=False)
    return np.asarray(np.rint(255 * np.sqrt(shares)), np.uint8)


@dataclass(frozen=True, eq=False)
class AttentionPicture:
    """The parts that stay as the query changes are `ground` and `overlay`; static/attention.js draws the rest anew.

    With no `photo`, the grid lies on grey. Everything fits in `height`, unless that is 0.
    """

    gaze: Gaze
    photo: Array | None
    boxes: Sequence[Found]
    width: float
    height: float = 0

    @cached_property
    def frames(self) -> list[Frame]:
        """The large picture; then, if there are several heads, a small one for their mean and one for each."""
        grid = self.gaze.key_grid
        rows, columns = (grid.rows, grid.columns) if self.photo is None else self.photo.shape[:2]
        aspect = rows / columns
        heads = len(self.gaze.weights)
        room = self.width - 2 * _MARGIN
        tallest = max(self.height - 2 * _MARGIN - _LEGEND, 120) if self.height else _TALLEST
        width = round(min(room * (0.6 if heads > 1 else 1), (tallest - _LABEL) / aspect))
        large = Frame(_MARGIN, _MARGIN + _LABEL, width, round(width * aspect))
        if heads == 1:
            return [large]

        def side(across: int) -> float:
            by_height = ((tallest + _GAP / 2) / math.ceil((heads + 1) / across) - _LABEL - _GAP / 2) / aspect
            return min((room - width - _GAP) / across - _GAP, by_height, _LARGEST_SMALL)

        across = max(range(1, heads + 2), key=side)
        small = max(math.floor(side(across)), 8)
        frames = [large]
        for at in range(heads + 1):
            row, column = divmod(at, across)
            x = _MARGIN + width + 2 * _GAP + column * (small + _GAP)
            y = large.y + row * (round(small * aspect) + _LABEL + _GAP / 2)
            frames.append(Frame(x, y, small, round(small * aspect)))
        return frames

    def ground(self) -> Scene:
        """The photo in each frame, nearly grey so that its colours are not taken for the heat's."""
        photo = np.full((1, 1, 3), 128, np.uint8) if self.photo is None else self.photo
        colour = PIL.Image.fromarray(photo)
        pale = PIL.Image.blend(colour, colour.convert("L").convert("RGB"), 0.75)
        sizes = {(int(frame.width), int(frame.height)) for frame in self.frames}
        pixels = {size: np.asarray(pale.resize((2 * size[0], 2 * size[1]))) for size in sizes}
        return self._scene([Image(*at, pixels[int(at.width), int(at.height)], smooth=True) for at in self.frames])

    def overlay(self, head: int | None = None, token: int | None = None, words: Sequence[str] = ("", "")) -> Scene:
        """The boxes, the labels and the legend. `words` are the title and the legend's figures."""
        large, *small = self.frames
        title = shorten(words[0], large.width, bold=True)
        marks: list[Mark] = [Text(large.x, large.y - 9, title, bold=True, role="wb-who")]
        for at, frame in enumerate(small):
            is_chosen = at == (0 if head is None else head + 1)
            label = "Mean" if at == 0 else f"Head {at - 1}" if frame.width > 42 else str(at - 1)
            marks.append(
                Text(frame.x, frame.y - 8, label, size=10, fill="ink" if is_chosen else "muted", bold=is_chosen)
            )
            if is_chosen:
                outline = frame.x - 1, frame.y - 1, frame.width + 2, frame.height + 2
                marks.append(Rect(*outline, stroke="accent", stroke_width=2))
            marks.append(Rect(*frame, fill="paper", opacity=0, key=f"head:{at - 1}"))
        for box in sorted(self.boxes, key=_area, reverse=True):  # the smallest lies on top, where it can be clicked
            marks.append(self._box(box, is_chosen=box.token == token))
        y = self._bottom + 10
        marks += [
            Text(large.x, y + 5, "0", size=11, fill="muted"),
            Image(large.x + 11, y, 80, 10, heat_colours()[None, :, :3], tip="Colours go by the square root"),
            Text(large.x + 96, y + 5, words[1], size=11, fill="muted", role="wb-figures"),
        ]
        return self._scene(marks)

    def scene(self, head: int | None, window: int, query: int) -> Scene:
        """The whole picture for one query, by one head or with None by their mean."""
        gaze = self.gaze
        planes = gaze.planes(window, query)
        planes = np.concatenate([planes.mean(0, keepdims=True), planes])
        chosen = planes[0 if head is None else head + 1]
        cell = int(gaze.query_cells[window, query])
        marks = list(self.ground().marks)
        for frame, plane in zip(self.frames, [chosen, *planes], strict=False):
            own = Frame(0, 0, frame.width, frame.height)
            drawn: list[Mark] = [Image(*own.cover(gaze.key_grid), heat_colours()[levels_of(plane, plane.max())])]
            if gaze.query_grid and cell >= 0:
                thickness = 2 if frame is self.frames[0] else 1
                drawn.append(Rect(*own.cell(gaze.query_grid, cell), stroke=_MARKER, stroke_width=thickness))
            marks.append(Group(drawn, frame.x, frame.y, clip=(frame.width, frame.height)))
        if gaze.query_grid and cell >= 0:
            who = "Patch at row {}, column {}".format(*divmod(cell, gaze.query_grid.columns))
        else:
            who = token_names(gaze, self.boxes)[query]
        elsewhere = gaze.weights[:, window, query, gaze.key_cells[window] < 0].sum(1)
        figures = _figures(chosen.max(), elsewhere.mean() if head is None else elsewhere[head])
        return self._scene([*marks, *self.overlay(head, query if cell < 0 else None, (who, figures)).marks])

    def _box(self, box: Found, is_chosen: bool) -> Mark:
        large = self.frames[0]
        left, top, right, bottom = box.corners
        x = large.x + left * large.width
        y = large.y + top * large.height
        frame = Frame(x, y, (right - left) * large.width, (bottom - top) * large.height)
        colour = _MARKER if is_chosen else "#ffffff"
        length = text_width(box.label, 10) + 6
        start = min(x, large.x + large.width - length)
        marks = [
            Rect(*frame, stroke=colour, stroke_width=2 if is_chosen else 1, opacity=1 if is_chosen else 0.7),
            Rect(start, max(y - 13, large.y), length, 13, fill=colour, opacity=1 if is_chosen else 0.7),
            Text(start + 3, max(y - 13, large.y) + 6.5, box.label, size=10, fill="#14171c"),
        ]
        if self.gaze.query_grid is None:  # otherwise the patches within it must stay in the pointer's reach
            marks.append(Rect(*frame, fill="paper", opacity=0))
        return Group(marks, key=f"token:{box.token}")

    @property
    def _bottom(self) -> float:
        return max(frame.y + frame.height for frame in self.frames)

    def _scene(self, marks: Sequence[Mark]) -> Scene:
        return Scene(self.width, self._bottom + _LEGEND + _MARGIN / 2, marks)


def _area(box: Found) -> float:
    left, top, right, bottom = box.corners
    return (right - left) * (bottom - top)


def _figures(peak: float, elsewhere: float) -> str:
    """As `figures` in static/attention.js words it."""
    rest = f" · {elsewhere:.0%} goes to tokens that are no patches" if elsewhere >= 0.005 else ""
    return f"{float(f'{100 * peak:.2g}'):g}% of its attention{rest}"
