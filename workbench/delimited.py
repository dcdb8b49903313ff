"""Tables in text files, as people type them and spreadsheets save them. Label files and lists of images are such."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.errors import InputError

# Where several fit equally well the first is taken: a tab or a semicolon is seldom part of a cell, and a comma often.
DELIMITERS = "\t;,|"
_SAMPLE_LENGTH = 50_000  # the characters that the choice of a delimiter rests on
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?[\t;, ]*(?=\n|\Z)', re.IGNORECASE)  # Excel's first line


class Row(NamedTuple):
    """The cells of one row, without quotes or the space around them. `number` is that of its first line, from 1."""

    number: int
    cells: Sequence[str]

    @property
    def is_empty(self) -> bool:
        return not any(self.cells)

    def cell(self, column: int | None) -> str:
        """The cell in that column, or "" if the row has none."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def __str__(self) -> str:
        """As the subject of a message: `line 3, 'a.png cat',`."""
        return f"line {self.number}, {' '.join(filter(None, self.cells))[:80]!r},"


def read_text(path: Path, what: str) -> str:
    """A UTF-8 file's text, with no BOM and with "\\n" for every line end. `what` names the file in an `InputError`."""
    advice = f"{what} is not UTF-8 text; save it with that encoding (in a spreadsheet, as 'CSV UTF-8')"
    try:
        text = path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as problem:
        raise InputError(f"cannot read {what}: {problem.strerror}") from problem
    except UnicodeError as problem:
        raise InputError(advice) from problem
    if "\0" in text:
        raise InputError(advice)
    return text


def split_rows(
    text: str, fits: Callable[[Row], bool], split_line: Callable[[str], Sequence[str]] | None = None
) -> list[Row]:
    """The rows of a table, split at the delimiter that gives the most rows of the kind that the caller expects.

    Empty rows are kept. Comments, which start with "# ", are not. Raises `ValueError`, with the line, for a quote that
    may have swallowed rows.

    Args:
        text: from `read_text`.
        fits: whether a row of two or more cells looks right; for example, whether one cell is a file's name.
        split_line: splits a line that has no delimiter, such as `a.png cat`. It is used if more rows fit that way.
    """
    text = text.replace("\N{NO-BREAK SPACE}", " ")

    def rows_by(delimiter: str | None, text: str) -> Iterator[Row]:
        if delimiter is not None:
            return _rows(text, delimiter)
        assert split_line is not None
        return (Row(number, split_line(line.strip())) for number, line in _numbered_lines(text))

    def fitting_rows(delimiter: str | None) -> int:
        return sum(len(row.cells) > 1 and fits(row) for row in rows_by(delimiter, text[:_SAMPLE_LENGTH]))

    delimiter: str | None
    if stated := _STATED_DELIMITER.match(text):
        delimiter = stated[1]
        text = "# " + text  # as a comment, the line keeps its number
    else:
        candidates = [*DELIMITERS, None] if split_line else list(DELIMITERS)
        delimiter = max(candidates, key=fitting_rows)
    rows = list(rows_by(delimiter, text))
    if delimiter is not None and '"' in text:
        for row in rows:
            _refuse_swallowed_rows(row, delimiter, fits)
    return rows


def heading_key(cell: str) -> str:
    """A heading without case, spaces or punctuation, so that "Class ID" and "class_id" are both "classid"."""
    return re.sub(r"[\W_]", "", cell).lower()


def _numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(text.removesuffix("\n").split("\n"), 1)
    return ((number, line) for number, line in lines if not line.lstrip().startswith("# "))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Quotes count only where they enclose a whole cell.

    The `csv` module will not do: it takes the quotes out of `"Hi" there`, and lets an open one swallow the file.
    """
    mark = re.escape(delimiter)
    cell = re.compile(rf'(?: *"(?P<quoted>(?:[^"]|"")*+)" *|(?P<plain>[^{mark}\n]*))(?P<end>{mark}|\n|\Z)')
    number = 1
    start = 0
    while start < len(text):
        line_end = text.find("\n", start) + 1 or len(text)
        line = text[start:line_end]
        if line.lstrip().startswith("# "):
            pass
        elif '"' not in line:
            yield Row(number, [each.strip() for each in line.split(delimiter)])
        else:
            cells = []
            for match in cell.finditer(text, start):
                content = match["plain"] if match["quoted"] is None else match["quoted"].replace('""', '"')
                cells.append(content.strip())
                if match["end"] != delimiter:
                    line_end = match.end()
                    break
            yield Row(number, cells)
        number += text.count("\n", start, line_end)
        start = line_end


def _refuse_swallowed_rows(row: Row, delimiter: str, fits: Callable[[Row], bool]) -> None:
    """A quoted cell may hold line breaks. But if its lines look like rows, two stray quotes are as likely."""
    for cell in row.cells:
        for line in cell.split("\n")[1:]:
            inner = Row(row.number, [each.strip() for each in line.split(delimiter)])
            if len(inner.cells) > 1 and fits(inner):
                raise ValueError(
                    f"a quote in line {row.number} is closed only on a later line, so {line[:80]!r} may be a row or "
                    'part of a cell; write a quote that is part of the text twice, within quotes, as in "5"" nail"'
                )
