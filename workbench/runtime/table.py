"""A small table of names and quantities, which prints as text, saves as CSV and shows as a sortable widget."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

from workbench.display import Displayable
from workbench.errors import UnsupportedError
from workbench.wording import Unit, brief, printable, quantity
from workbench.writing import write_file

Row: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    unit: Unit = "text"
    adds_up: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Table(Displayable):
    """Each row maps column keys to plain values or None, and "nodes" to the source nodes behind it.

    A row that stands for modules too has "selects": the names that choose it, of which a click selects the first.
    """

    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def column(self, key: str) -> list[Any]:
        """The value of `key` in each row."""
        return [row.get(key) for row in self.rows]

    @property
    def total(self) -> Row:
        """The sum of each column that has a meaningful one."""
        sums = {c.key: sum(filter(None, self.column(c.key))) for c in self.columns if c.adds_up}
        label = next(c.key for c in self.columns if c.unit == "text")
        return {label: "total", **sums} if sums else {}

    def cells(self, row: Row) -> list[str]:
        """The row as people read it. A node goes by the short name that it has in every view."""
        if "nodes" in row and row.get("name"):
            row = {**row, "name": brief(row["name"])}
        return [printable(quantity(row.get(column.key), column.unit)) for column in self.columns]

    def to_pandas(self) -> Any:
        """A `DataFrame` with the column keys as its columns."""
        try:
            import pandas as pd
        except ModuleNotFoundError as problem:
            raise UnsupportedError("to_pandas() needs pandas: pip install pandas") from problem
        return pd.DataFrame({column.key: list(map(_encodable, self.column(column.key))) for column in self.columns})

    def to_csv(self, path: str | PathLike[str]) -> None:
        """A name that a spreadsheet would take for a formula gets an apostrophe in front."""
        keys = [column.key for column in self.columns]
        lines: list[Sequence[Any]] = [keys, *([row.get(key) for key in keys] for row in self.rows)]
        text = io.StringIO()
        csv.writer(text).writerows(map(_inert, line) for line in lines)
        write_file(path, text.getvalue())

    def __repr__(self) -> str:
        lines = [
            [printable(column.title) for column in self.columns],
            *map(self.cells, filter(None, [*self.rows, self.total])),
        ]
        lines = [[*map(_narrowed, line[:-1]), line[-1]] for line in lines]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        pads = [str.ljust if column.unit == "text" else str.rjust for column in self.columns]
        padded = ((pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)) for line in lines)
        return "\n".join([printable(self.title), *("  ".join(cells).rstrip() for cells in padded)])


def selecting(row: Row) -> Sequence[str]:
    """The names of the nodes and modules whose selection marks a row."""
    names: Sequence[str] = row.get("selects", row.get("nodes", ()))
    return names


def _narrowed(cell: str) -> str:
    """Converters make names of hundreds of characters, and one of them would push every later column out of sight."""
    return cell if len(cell) <= 64 else f"{cell[:43]}…{cell[-20:]}"


def _encodable(cell: Any) -> Any:
    """The name of a file that is not UTF-8 is spelt out, as in a CSV file. pandas could not save it otherwise."""
    return cell.encode("utf-8", "backslashreplace").decode() if isinstance(cell, str) else cell


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
