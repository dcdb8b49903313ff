"""Rows as lines of CSV, in a form that survives a spreadsheet or shows that it did not.

A row is one line. Its last cell is a checksum of two parts: the fingerprint of the image and its truth, and a seal
over the row's own values.
"""

import csv
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench.analysis.evaluation.task import Columns
from workbench.delimited import DELIMITERS
from workbench.errors import InputError
from workbench.runtime.table import Row

CHECKSUM = "checksum"
# What a spreadsheet would run as a formula, or change into a number or a date. A plain whole number comes to no harm.
_FRAGILE = re.compile(r"\s*[=+\-@'].*|(?!(0|[1-9]\d{0,10})\Z)\.?\d[\d.,:/eE%+-]*|(?i:true|false)")
# Line breaks, other control characters, and the bytes of a file name that is not UTF-8. Text with any is a JSON string.
_UNWRITABLE = re.compile(r"[\x00-\x1f\x80-\x9f\u2028\u2029\ufeff\ud800-\udfff]")
_LONGEST_CELL = 2**31 - 1  # the csv module's own limit is less than the confusion matrix of one image may need


class Entry(NamedTuple):
    """`fingerprint` is "" for a row that does not say what it was made from."""

    row: Row
    fingerprint: str


def heading_line(columns: Columns) -> str:
    """The byte order mark tells a spreadsheet that the file is UTF-8."""
    return "\N{BYTE ORDER MARK}" + _line([*columns, CHECKSUM])


def row_line(columns: Columns, row: Row, fingerprint: str) -> str:
    cells = [_cell(row.get(name)) for name in columns]
    return _line([*cells, f"x{fingerprint}_{seal_of(columns, row)}"])  # no spreadsheet takes that for a number


def seal_of(columns: Columns, row: Row) -> str:
    """Of the values as they are read back."""
    values = [_value(_cell(row.get(name)), kind) for name, kind in columns.items()]
    return _seal(values)


def read_entries(path: Path, columns: Columns, is_sealed: bool = True) -> Iterator[Entry]:
    """Every row, or `InputError`. Only half a row at the very end, as a killed run leaves, is passed over.

    The delimiter, the line ends, the order of columns and the form of numbers may be as a spreadsheet saved them.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            lines = _Lines(file)
            try:
                yield from _entries(lines, columns, is_sealed)
            except (ValueError, csv.Error, RecursionError) as problem:
                advice = "Undo that, or delete the line: a row that is missing is made again"
                raise InputError(
                    f"line {lines.start} of {str(path)!r} was changed, perhaps in an editor or a spreadsheet: "
                    f"{problem}. {advice if lines.is_past_heading else 'Undo that'}"
                ) from problem
    except OSError as problem:
        raise InputError(f"cannot read {str(path)!r}: {problem.strerror}") from problem


class _Lines(Iterator[str]):
    """A file's lines for `csv.reader`. `start` is the number of the first line of the row that is being read."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = iter(lines)
        self.start = 1
        self.is_past_heading = False
        self.of_row: list[str] = []

    def __next__(self) -> str:
        self.of_row.append(next(self._lines))
        return self.of_row[-1]

    def end_row(self) -> None:
        self.start += len(self.of_row)
        self.of_row = []

    @property
    def is_cut(self) -> bool:
        """Whether the row stops in the middle of the file's last line."""
        return not self.of_row[-1].endswith(("\n", "\r"))


def _entries(lines: _Lines, columns: Columns, is_sealed: bool) -> Iterator[Entry]:
    titles = [*columns, CHECKSUM] if is_sealed else list(columns)
    heading = _read_heading(lines, titles)
    if heading is None:
        return
    delimiter, places = heading
    lines.is_past_heading = True
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    seen = set()

    def is_one_row() -> bool:
        """Version 1 wrote line breaks within a cell as they are. But then no two lines of a row have all its cells."""
        whole_lines = sum(line.count(delimiter) >= len(titles) - 1 for line in lines.of_row)
        return len(lines.of_row) == 1 or (not is_sealed and whole_lines < 2)

    while True:
        lines.end_row()
        try:
            cells = next(reader, None)
            if cells is None:
                return
            if not is_one_row():
                raise ValueError("a quote in it is not closed")
            if not "".join(cells).strip():
                continue
            entry = _entry(cells, places, columns, delimiter)
        except (ValueError, csv.Error):
            if lines.is_cut and is_one_row() and not _looks_whole(lines.of_row[-1], is_sealed, delimiter, len(titles)):
                return
            raise
        if entry.row["image"] in seen:
            raise ValueError(f"it is the second row for {entry.row['image']!r}")
        seen.add(entry.row["image"])
        yield entry


def _read_heading(lines: _Lines, titles: Sequence[str]) -> tuple[str, dict[str, int]] | None:
    """The delimiter, and the place of each column. None if the file ends before its heading does."""
    for line in lines:
        text = line.strip()
        if text.strip(DELIMITERS + " ") and not text.lower().lstrip('"').startswith("sep="):
            break
        lines.end_row()
    else:
        return None
    delimiter = max(DELIMITERS, key=text.count)
    found = [cell.strip().lower() for cell in next(csv.reader([text], delimiter=delimiter))]
    if sorted(filter(None, found)) == sorted(titles):
        return delimiter, {title: found.index(title) for title in titles}
    if lines.is_cut and (",".join(titles).startswith(text) or text in ("\udcef", "\udcef\udcbb")):  # or within the BOM
        return None
    if "\0" in text:
        raise ValueError("the file is no longer UTF-8")
    raise ValueError(f"the heading should have just the columns {','.join(titles)}, but is {text[:120]!r}")


def _looks_whole(line: str, is_sealed: bool, delimiter: str, count: int) -> bool:
    if is_sealed:
        return bool(re.search(r"x[0-9a-f]*_[0-9a-f]{8}", line))
    return '"' not in line and line.count(delimiter) >= count - 1


def _entry(cells: Sequence[str], places: Mapping[str, int], columns: Columns, delimiter: str) -> Entry:
    if len(cells) <= max(places.values()) or sum(map(bool, cells)) > sum(bool(cells[at]) for at in places.values()):
        raise ValueError(f"it has {len(cells)} cells for {len(places)} columns")
    row = {}
    for name, kind in columns.items():
        cell = cells[places[name]]
        try:
            row[name] = _value(cell.replace(",", ".") if kind in (int, float) else cell, kind)
        except ValueError as problem:
            raise ValueError(f"its {name} is {cell[:40]!r}") from problem
    if CHECKSUM not in places:
        return Entry(row, "")
    fingerprint, _, seal = cells[places[CHECKSUM]].strip().lower().removeprefix("x").partition("_")
    if seal != _seal(list(row.values())):
        raise ValueError("its values are not those that were written, as its checksum shows")
    return Entry(row, fingerprint)


def _line(cells: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        if _UNWRITABLE.search(value):
            quoted = json.dumps(value, ensure_ascii=False)
            return "'" + _UNWRITABLE.sub(lambda match: json.dumps(match[0])[1:-1], quoted)
        return f"'{value}" if _FRAGILE.fullmatch(value) else value
    if isinstance(value, list):
        return json.dumps(value, separators=(",", ":"))
    if isinstance(value, float):  # a spreadsheet would keep only three digits of a number with an exponent
        return np.format_float_positional(value, trim="0")
    return "" if value is None else str(value)


def _value(cell: str, kind: Callable[[str], Any]) -> Any:
    if kind is str:
        return json.loads(cell[1:]) if cell.startswith("'\"") else cell.removeprefix("'")
    if not cell.strip():
        return None
    if kind is int:
        return int(re.sub(r"\.0*\s*$", "", cell))
    return kind(cell) + 0.0 if kind is float else kind(cell)  # a spreadsheet drops the sign of -0.0, as this does


def _seal(values: Sequence[Any]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:8]
