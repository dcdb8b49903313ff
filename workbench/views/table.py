"""A table's column widths, its order, and its picture."""

from collections.abc import Sequence

from workbench.errors import InputError
from workbench.runtime.table import Row, Table, selecting
from workbench.views.chart import MARGIN
from workbench.views.scene import Mark, Rect, Scene, Text
from workbench.views.text import shorten, text_width

ROW_HEIGHT = 24
PADDING = 8
WIDEST = 250


def column_widths(table: Table, cells: Sequence[Sequence[str]]) -> list[int]:
    """Enough for each heading with its sorting arrow, and for the longest cell, up to a limit."""
    widths = []
    for at, column in enumerate(table.columns):
        longest = sorted({row[at] for row in cells}, key=len)[-8:]
        needed = max([text_width(column.title, bold=True) + 12, *(text_width(text, bold=True) for text in longest)])
        widths.append(round(min(needed, WIDEST)) + 2 * PADDING)
    return widths


def sorted_rows(table: Table, order: str) -> list[Row]:
    """By a column's key, with a "-" in front for the largest first; "" leaves them as they are. Blanks come last."""
    key = order.removeprefix("-")
    if not order:
        return list(table.rows)
    if key not in (keys := [column.key for column in table.columns]):
        raise InputError(f"cannot sort by {key!r}; the columns are {', '.join(keys)}")
    filled = sorted((row for row in table if row.get(key) is not None), key=lambda row: row[key], reverse=key != order)
    return [*filled, *(row for row in table if row.get(key) is None)]


def table_scene(table: Table, width: float, order: str = "", selected: str | None = None, most: int = 12) -> Scene:
    """The first `most` rows and the total, with as many columns as fit."""
    rows = sorted_rows(table, order)
    shown = [*rows[:most], *filter(None, [table.total])]
    cells = [table.cells(row) for row in shown]
    hidden = len(rows) - min(len(rows), most)
    ys = [ROW_HEIGHT * (at + 1.5 + (hidden > 0 and at >= most)) for at in range(len(shown))]
    marks: list[Mark] = [Rect(0, 0, width, ROW_HEIGHT, fill="panel")]
    for row, y in zip(shown, ys, strict=True):
        if selected in selecting(row):
            marks.append(Rect(0, y - ROW_HEIGHT / 2, width, ROW_HEIGHT, fill="accent-soft"))
        marks.append(Rect(0, y - ROW_HEIGHT / 2, width, 1, fill="grid"))
    if hidden:
        marks.append(Text(MARGIN, ROW_HEIGHT * (most + 1.5), f"and {hidden:,} more", fill="muted"))
    left = MARGIN - PADDING
    for at, (column, room) in enumerate(zip(table.columns, column_widths(table, cells), strict=True)):
        if left + room > width:
            break
        words = column.unit == "text"
        x = left + PADDING if words else left + room - PADDING
        marks.append(Text(x, ROW_HEIGHT / 2, column.title, bold=True, fill="muted", anchor="start" if words else "end"))
        for row, texts, y in zip(shown, cells, ys, strict=True):
            if column.key == "share" and "nodes" in row:
                marks.append(Rect(left, y - 8, room * row["share"], 16, 2, fill="blue", opacity=0.25))
            text = shorten(texts[at], room - 2 * PADDING + 1, keep_end=column.key == "name")
            marks.append(Text(x, y, text, bold="nodes" not in row, anchor="start" if words else "end"))
        left += room
    return Scene(width, max(ys, default=ROW_HEIGHT / 2) + ROW_HEIGHT / 2 + 2, marks)
