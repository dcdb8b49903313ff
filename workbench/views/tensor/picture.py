"""A tensor's picture: its planes on the left, and its statistics and histogram on the right."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import PIL.Image

from workbench.tensors.types import Array, describe
from workbench.views.chart import MARGIN, ticks
from workbench.views.scene import Group, Image, Mark, Rect, Scene, Text
from workbench.views.tensor.planes import Planes
from workbench.views.tensor.statistics import BINS, INFINITY_COLOUR, NAN_COLOUR, Scale, Statistics, flagged, fractions
from workbench.views.text import TIMES, shorten, text_width
from workbench.views.theme import readable_on
from workbench.wording import brief

_TOP, _HEIGHT, _SIDE = 52, 380, 190  # of the planes' area, and the width of the statistics
_LEAST_HEIGHT = 120
_NARROW = 480  # below this width, the statistics go under the planes
_GAP = 5
_CAPTION = 13
_LEAST_TILE = 44


@dataclass(frozen=True)
class Look:
    """What to show. `mode` is "grid", "channel", or "picture" for three channels as colours.

    `window` is the part of a single plane that shows, as (top, bottom, left, right). A channel covers
    the `image` not at all at `opacity` 0, as far as each value is strong at 0.5, and wholly at 1.
    """

    mode: str = "grid"
    item: int = 0
    channel: int = 0
    page: int = 0
    window: tuple[int, int, int, int] | None = None
    scale_each: bool = False
    real: bool = True
    image: Array | None = None
    opacity: float = 0.5


class Tile(NamedTuple):
    """A plane on show. `positions` is [rows, columns, 1 or 3]: where in the flattened array each pixel came from."""

    item: int
    channel: int
    positions: Array


@dataclass
class TensorPicture:
    """The mark of each of the `tiles` has its number as its key. The planes fit in `height`, unless that is 0."""

    planes: Planes
    statistics: Statistics
    look: Look
    name: str
    width: float
    height: float = 0
    pages: int = 1
    tiles: list[Tile] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._values = self.planes.real if self.look.real else self.planes.stored
        is_narrow = self.width < _NARROW
        self._room = self.width - 2 * MARGIN - (0 if is_narrow else _SIDE + MARGIN + 6)
        self._tallest = max(self.height - _TOP - MARGIN, _LEAST_HEIGHT) if self.height else _HEIGHT
        self._marks: list[Mark] = []
        if not self._values.size:
            self.scene = Scene(self.width, 58, self._heading("It has no elements."))
            return
        caption, height, described = self._grid() if self.look.mode == "grid" else self._single()
        if grid := self.planes.grid:
            left_out = f", without {grid.others} that {'has' if grid.others == 1 else 'have'} no place" * bool(
                grid.others
            )
            caption = " · ".join(filter(None, [caption, f"{grid.rows} {TIMES} {grid.columns} tokens{left_out}"]))
        side = self._side(described)
        left = MARGIN if is_narrow else self.width - MARGIN - _SIDE
        top = _TOP + height + MARGIN if is_narrow else _TOP
        marks = [*self._heading(caption), Group(self._marks, MARGIN, _TOP), side.placed(left, top)]
        self.scene = Scene(self.width, max(_TOP + height, top + side.height) + MARGIN, marks)

    def _heading(self, caption: str) -> list[Mark]:
        planes = self.planes
        stats = self.statistics
        right = self.width - MARGIN
        marks: list[Mark] = [Text(MARGIN, 36, shorten(caption, right - MARGIN, 11), size=11, fill="muted")]
        if stats.first_broken is not None:
            counts = ((stats.nans, "NaN"), (stats.infinities, "infinite"))
            place = list(map(int, np.unravel_index(stats.first_broken, planes.array.shape)))
            warning = f"{' and '.join(f'{count:,} {what}' for count, what in counts if count)}, the first at {place}"
            room = text_width(warning, 11, bold=True) + 16
            marks.append(Rect(right - room, 7, room, 20, 10, fill="danger-soft"))
            marks.append(Text(right - room / 2, 17, warning, size=11, bold=True, fill="danger", anchor="middle"))
            right -= room + 8
        kind = " ".join(filter(None, (describe(planes.array.dtype, planes.array.shape), str(planes.quant or ""))))
        name = shorten(brief(self.name), max(right - MARGIN - text_width(kind) - 10, 120), bold=True, keep_end=True)
        left = MARGIN + (text_width(name, bold=True) + 8 if name else 0)
        return [*marks, Text(MARGIN, 17, name, bold=True), Text(left, 17, shorten(kind, right - left), fill="muted")]

    def _grid(self) -> tuple[str, float, Statistics]:
        planes = self.planes
        look = self.look
        coloured = planes.are_filters and len(planes.channels) == 3
        each = 1 if coloured else len(planes.channels)
        count = len(planes.items) * each if planes.are_filters else each
        aspect = min(max(len(planes.rows) / len(planes.columns), 0.25), 2)
        across, down, width = self._grid_shape(count, aspect)
        self.pages = math.ceil(count / (across * down))
        shown = range(count)[min(look.page, self.pages - 1) * across * down :][: across * down]
        height = width * aspect
        for at, number in enumerate(shown):
            item, channel = divmod(number, each) if planes.are_filters else (look.item, number)
            x, y = at % across * (width + _GAP), at // across * (height + _CAPTION + _GAP)
            values = self._tile(item, channel, coloured, planes.rows, planes.columns, (height, width))
            scale = _about_zero(values) if coloured else Scale.of(values) if look.scale_each else self.statistics.scale
            broken = not np.isfinite(values).all()
            label = f"{item}, {channel}" if planes.are_filters and 1 < each < count else str(number)
            self._marks += [
                Text(x, y + 5, label, size=9, fill="danger" if broken else "muted", bold=broken),
                Image(x, y + _CAPTION - 1, width, height, _pixels(values, scale), key=str(at), role="wb-tile"),
                Rect(x, y + _CAPTION - 1, width, height, stroke="danger" if broken else "border", role="wb-inert"),
            ]
        what = "Matrices" if planes.are_matrices else "Channels"
        if planes.are_filters:
            what = "Filters" if each in (1, count) else "Kernels (filter, input)"
        caption = f"{what} {shown[0]:,} to {shown[-1]:,} of {count:,}"
        caption += ", with their three inputs as colours" * coloured
        caption += ", each on its own scale" * (look.scale_each or coloured)
        return caption, math.ceil(len(shown) / across) * (height + _CAPTION + _GAP), self.statistics

    def _grid_shape(self, count: int, aspect: float) -> tuple[int, int, float]:
        """Columns, rows and tile width: the largest tiles of which all fit, or else as many small ones as do."""
        most = int((self._room + _GAP) // (_LEAST_TILE + _GAP))
        for across in range(1, most + 1):
            width = min((self._room + _GAP) // across - _GAP, 200)
            down = int((self._tallest + _GAP) // (width * aspect + _CAPTION + _GAP))
            if across * down >= count:
                break
        return across, max(down, 1), width

    def _single(self) -> tuple[str, float, Statistics]:
        planes = self.planes
        look = self.look
        coloured = self.look.mode == "picture"
        top, bottom, left, right = look.window or (0, len(planes.rows), 0, len(planes.columns))
        rows = planes.rows[top:bottom]
        columns = planes.columns[left:right]
        channel = 0 if coloured else look.channel
        stats = self.statistics
        caption = []
        if len(planes.items) > 1:
            caption.append(f"{'filter' if planes.are_filters else 'item'} {look.item}")
        if coloured:
            caption.append("three channels as red, green and blue")
        elif len(planes.items) * len(planes.channels) > 1:
            caption.append(f"{'matrix' if planes.are_matrices else 'channel'} {channel} of {len(planes.channels)}")
            start = planes.items[look.item] + planes.channels[channel]
            stats = Statistics.of(
                self._values[planes.located(start + np.add.outer(planes.rows, planes.columns))].ravel()
            )
        if look.window:
            caption.append(f"rows {top} to {bottom - 1}, columns {left} to {right - 1}")
        if len(planes.rows) == 1 and not coloured:
            return ", ".join(caption).capitalize(), self._bars(channel, columns, left, stats), stats
        cell = min(self._room / len(columns), self._tallest / len(rows), 72)
        # A long, thin plane is stretched across, or it would be a line.
        width, height = (max(len(part) * cell, min(len(part) * 24, 160)) for part in (columns, rows))
        values = self._tile(look.item, channel, coloured, rows, columns, (height, width))
        if values.shape[:2] != (len(rows), len(columns)):
            caption.append("thinned to fit: drag over a part to see all of it")
        scale = stats.scale
        if coloured:
            as_they_are = planes.array.dtype == np.uint8 and planes.quant is None
            scale = Scale(0, 255) if as_they_are else Scale(stats.low, stats.high)
            scale = _about_zero(values) if planes.are_filters else scale
        pixels = _pixels(values, scale)
        if look.image is not None and not coloured:
            across = look.image.shape[1] / len(planes.columns)
            down = look.image.shape[0] / len(planes.rows)
            box = left * across, top * down, right * across, bottom * down
            part = PIL.Image.fromarray(look.image).resize((round(width), round(height)), box=box).convert("L")
            self._marks.append(Image(0, 0, width, height, np.asarray(part.convert("RGB")), smooth=True))
            cover = np.clip(scale.strength(values) + 2 * look.opacity - 1, 0, 1)
            pixels = np.dstack([pixels, np.where(np.isfinite(values), 255 * cover, 255).astype(np.uint8)])
        self._marks += [
            Image(0, 0, width, height, pixels, key="0", role="wb-tile"),
            Rect(0, 0, width, height, stroke="border", role="wb-inert"),
        ]
        if cell >= 30 and not coloured and look.image is None:
            self._marks += _written(values[..., 0], pixels, cell)
        return ", ".join(caption).capitalize(), height, stats

    def _bars(self, channel: int, columns: range, first: int, stats: Statistics) -> float:
        """A vector, as bars. Where several elements share a bar, it is that of the farthest from the mean."""
        left = 52
        height = min(220, self._tallest - 16)
        room = min(self._room - left, 48 * len(columns))
        start = self.planes.items[self.look.item] + self.planes.channels[channel]
        everything = start + np.arange(columns.start, columns.stop, columns.step)
        count = min(len(columns), int(room / 2))
        runs = np.split(everything, np.arange(1, count) * len(columns) // count)
        positions = np.array([run[np.abs(self._values[run] / 2 - stats.mean / 2).argmax()] for run in runs])
        self.tiles.append(Tile(self.look.item, channel, positions[None, :, None]))
        values = self._values[positions]
        low = min(stats.low, 0)
        high = max(stats.high, 0)
        zero = height * (1 - float(fractions(np.zeros(()), low, high)))
        pitch = room / count
        ends = (height * (1 - fractions(values, low, high))).tolist()
        for at, (value, y) in enumerate(zip(values, ends, strict=True)):
            colour = NAN_COLOUR if np.isnan(value) else INFINITY_COLOUR if np.isinf(value) else "blue"
            top, size = (min(y, zero), abs(y - zero)) if np.isfinite(value) else (0, height)
            self._marks.append(Rect(left + at * pitch, top, pitch * (0.8 if pitch > 4 else 1), size, fill=colour))
        for value, y in {low: height, high: 0}.items():
            self._marks.append(Text(left - 6, y, _number(value, 3), size=11, fill="muted", anchor="end"))
        for index in ticks(first, first + len(columns) - 1, room / 60):
            x = left + room * (index - first + 0.5) / len(columns)
            self._marks.append(Text(x, height + 12, f"{index:,.0f}", size=11, fill="muted", anchor="middle"))
        self._marks += [
            Rect(left, zero, room, 1, fill="wire"),
            Rect(left, 0, room, height, fill="paper", opacity=0, key="0", role="wb-tile"),
        ]
        return height + 16

    def _tile(
        self, item: int, channel: int, coloured: bool, rows: range, columns: range, size: tuple[float, float]
    ) -> Array:
        """Add a tile, and return its values."""
        planes = self.planes
        broken = self.statistics.first_broken is not None
        starts = [planes.items[item] + at for at in (planes.channels if coloured else [planes.channels[channel]])]
        positions = np.stack([planes.sample(start, rows, columns, size, broken) for start in starts], -1)
        self.tiles.append(Tile(item, channel, positions))
        return np.asarray(self._values[positions])

    def _side(self, stats: Statistics) -> Scene:
        part = "This matrix" if self.planes.are_matrices else "This channel"
        title = "Whole tensor" if stats is self.statistics else part
        if self.planes.quant:
            title += ", real values" if self.look.real else ", as stored"
        facts = {"elements": f"{stats.count:,}"}
        if stats.nans + stats.infinities < stats.count:
            figures = {"min": stats.low, "max": stats.high, "mean": stats.mean, "deviation": stats.deviation}
            facts |= {name: _number(value, 5) for name, value in figures.items()}
        facts |= {
            "zeros": f"{stats.zeros / stats.count:.1%}",
            "NaN": f"{stats.nans:,}",
            "infinite": f"{stats.infinities:,}",
        }
        flags = {"NaN": stats.nans and NAN_COLOUR, "infinite": stats.infinities and INFINITY_COLOUR}
        marks: list[Mark] = [Text(0, 7, title, bold=True)]
        for at, (name, words) in enumerate(facts.items()):
            y = 26 + 17 * at
            flag = flags.get(name)
            marks.append(Text(0, y, name, fill="muted"))
            marks.append(Text(_SIDE, y, words, anchor="end", fill="danger" if flag else "ink", bold=bool(flag)))
            if isinstance(flag, str):
                marks.append(Rect(text_width(name) + 6, y - 5, 10, 10, 2, fill=flag))
        top = 30 + 17 * len(facts)
        if stats.low == stats.high:
            return Scene(_SIDE, top, marks)
        on_scale = self.tiles[0].positions.shape[-1] == 1 and len(self.planes.rows) > 1
        on_scale &= not (self.look.mode == "grid" and self.look.scale_each)
        return Scene(_SIDE, top + 116, [*marks, Group(_histogram(stats, on_scale), 0, top)])


def _histogram(stats: Statistics, with_colours: bool) -> list[Mark]:
    """Heights are logarithmic, since a ReLU's zeros would flatten all else. The colour scale runs underneath."""
    marks: list[Mark] = [Text(0, 5, "Histogram, log scale", size=11, fill="muted")]
    edges = stats.low * np.linspace(1, 0, BINS + 1) + stats.high * np.linspace(0, 1, BINS + 1)
    heights = 70 * np.log1p(stats.histogram) / np.log1p(stats.histogram.max())
    pitch = _SIDE / BINS
    for at, (count, height) in enumerate(zip(stats.histogram, heights.tolist(), strict=True)):
        if count:
            tip = f"{count:,} values\nfrom {_number(edges[at], 4)} to {_number(edges[at + 1], 4)}"
            marks.append(Rect(at * pitch, 88 - height, pitch - 0.6, height, fill="wire", tip=tip))
    if with_colours:
        marks.append(Image(0, 90, _SIDE, 8, stats.scale.colours(edges[None]), smooth=True))
    low, high = (_number(value, 3) for value in (stats.low, stats.high))
    return [
        *marks,
        Text(0, 108, low, size=11, fill="muted"),
        Text(_SIDE, 108, high, size=11, fill="muted", anchor="end"),
    ]


def _pixels(values: Array, scale: Scale) -> Array:
    if values.shape[-1] == 1:
        return scale.colours(values[..., 0])
    return flagged(np.rint(255 * fractions(values, scale.low, scale.high)).astype(np.uint8), values)


def _number(value: float, digits: int) -> str:
    return f"{value:.0f}" if abs(value) < 1e6 and value % 1 == 0 else f"{value:.{digits}g}"


def _about_zero(weights: Array) -> Scale:
    """For a filter in colour, where a weight of zero should be grey."""
    reach = float(np.abs(weights[np.isfinite(weights)]).max(initial=0)) or 1
    return Scale(-reach, reach)


def _written(values: Array, pixels: Array, cell: float) -> Iterator[Text]:
    """Each value in its cell."""
    for (y, x), value in np.ndenumerate(values):
        ink, words = readable_on(f"#{pixels[y, x].tobytes().hex()}"), _number(value, 3 if cell >= 44 else 2)
        size = min(11, 11 * (cell - 3) / text_width(words, 11))
        yield Text((x + 0.5) * cell, (y + 0.5) * cell, words, size=size, fill=ink, anchor="middle", role="wb-inert")
