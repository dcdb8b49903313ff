"""A picture whose pixels can be pointed at, and a small grid of numbers."""

from dataclasses import dataclass

import numpy as np

from workbench.tensors.types import Array
from workbench.views.scene import Group, Image, Mark, Rect, Text
from workbench.views.text import text_width
from workbench.views.theme import readable_on

MARKER = "#ff9d00"  # stands out on grey, on viridis and on red and blue, in either theme


@dataclass(frozen=True)
class Frame:
    """The place in a scene of `rows` by `columns` square cells, each `zoom` wide."""

    x: float
    y: float
    rows: int
    columns: int
    zoom: float

    @classmethod
    def around(cls, x: float, y: float, shape: tuple[int, ...], side: float) -> "Frame":
        """As large as fits in a square whose middle is at (x, y)."""
        rows, columns = shape[:2]
        zoom = side / max(rows, columns)
        return cls(x - columns * zoom / 2, y - rows * zoom / 2, rows, columns, zoom)

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.cells(0, 0, self.rows, self.columns)

    def cells(
        self, row: float, column: float, rows: float = 1, columns: float = 1
    ) -> tuple[float, float, float, float]:
        """The x, y, width and height of a block of cells."""
        return self.x + column * self.zoom, self.y + row * self.zoom, columns * self.zoom, rows * self.zoom

    def picture(self, pixels: Array, key: str | None = None) -> list[Mark]:
        """With a `key`, a press or a drag on it is sent to the widget."""
        image = Image(*self.box, pixels, self.zoom < 2, key=key, role="wb-pad" if key else "")
        return [image, Rect(*self.box, stroke="border", role="wb-inert")]

    def marker(self, row: float, column: float, rows: float = 1, columns: float = 1) -> list[Mark]:
        """An outline around cells that shows on any picture, however small they are."""
        x, y, width, height = self.cells(row, column, rows, columns)
        grow = max(1, (7 - min(width, height)) / 2)
        box = x - grow, y - grow, width + 2 * grow, height + 2 * grow
        return [
            Rect(*box, 1, stroke="#000000", stroke_width=4, opacity=0.6),
            Rect(*box, 1, stroke=MARKER, stroke_width=2),
        ]

    def numbers(self, values: Array, colours: Array, key: str | None = None) -> list[Mark]:
        """Each value on its RGB colour. With a `key`, a cell's own is `key:row:column`."""
        marks: list[Mark] = []
        for (row, column), value in np.ndenumerate(values):
            x, y, side, _ = self.cells(row, column)
            fill, words = f"#{colours[row, column].tobytes().hex()}", number(value)
            size = min(13, 13 * (side - 5) / text_width(words, 13))
            cell = [
                Rect(x, y, side, side, fill=fill, stroke="wire"),
                Text(x + side / 2, y + side / 2, words, size=size, fill=readable_on(fill), anchor="middle"),
            ]
            marks.append(Group(cell, key=key and f"{key}:{row}:{column}"))
        return marks


def caption(x: float, y: float, title: str, aside: str = "") -> list[Mark]:
    """A bold word and a quiet remark, centred together on `x`."""
    first = text_width(title, 12, bold=True) + 8 * bool(aside)
    left = x - (first + text_width(aside, 12)) / 2
    return [Text(left, y, title, bold=True), Text(left + first, y, aside, fill="muted")]


def number(value: float) -> str:
    return (f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{value + 0:.2g}").replace(
        "-", "\N{MINUS SIGN}"
    )
