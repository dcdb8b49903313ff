"""Label files as a spreadsheet saves them: where the heading is, and which rows are classes."""

import re
from collections.abc import Sequence

from workbench.delimited import Row, heading_key, split_rows
from workbench.vision.labels.columns import is_name_heading, is_number, is_number_heading, names_in_table
from workbench.vision.labels.numbering import looks_like_numbering, whole_number

_TOP = 10  # the rows in which a heading is looked for
_SPOILT_NUMBER = re.compile(r"nan|-?inf(inity)?|n/?a|null|none|[-?]+|#[A-Z/0]+[!?]?", re.IGNORECASE)
_TOTALS = ("total", "totals", "sum", "grandtotal")


def is_table(text: str) -> bool:
    """For a file whose name does not say so. Commas alone do not show it, since names hold them too."""
    try:
        rows = [row for row in split_rows(text[:50_000], _has_number_or_heading) if not row.is_empty]
    except ValueError:
        return False
    if any(_is_plainly_a_heading(row) for row in rows[:_TOP]):
        return True
    for column in _numeric_columns(rows):
        numbers = [number for row in rows if (number := whole_number(row.cell(column))) is not None]
        if looks_like_numbering(numbers):
            return True
    return False


def names_in_sheet(text: str) -> list[str]:
    rows = split_rows(text, _has_number_or_heading)
    if all(len(row.cells) == 1 for row in rows):
        split = split_rows(text, lambda row: True)
        if 2 * sum(len(row.cells) > 1 for row in split) > len(split):  # else it is a column with a comma in a name
            rows = split
    filled = [row for row in rows if not row.is_empty]
    if not filled:
        return []
    heading, start = _find_heading(rows, filled)
    if heading is None and len(filled) == 1 and sum(map(is_number, filled[0].cells)) != 1:
        return [cell for cell in filled[0].cells if cell]  # the names side by side
    if heading is None and not _numeric_columns(filled):
        body = [row for row in rows if row.number <= filled[-1].number]  # empty rows keep their place
    else:
        body = [row for row in filled[start:] if heading is None or row.cells != heading.cells]
    if body and _is_totals_row(body[-1], body[:-1]):
        body.pop()
    return names_in_table(heading.cells if heading else None, [row.cells for row in body])


def _has_number_or_heading(row: Row) -> bool:
    return any(is_number(cell) or is_name_heading(cell) for cell in row.cells)


def _is_plainly_a_heading(row: Row) -> bool:
    return any(map(is_name_heading, row.cells)) and any(map(is_number_heading, row.cells))


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    """Those in which about half of the rows or more have a number, beside something else."""
    sample = [row for row in rows[:1000] if len(row.cells) > 1]
    width = min(max((len(row.cells) for row in sample), default=0), 100)
    least = min(len(rows), 1000) / 2
    return [column for column in range(width) if sum(is_number(row.cell(column)) for row in sample) >= least]


def _find_heading(rows: Sequence[Row], filled: Sequence[Row]) -> tuple[Row | None, int]:
    """The heading, if there is one, and the position in `filled` of the first class. Titles may stand above both."""
    for position, row in enumerate(filled[:_TOP]):
        if _is_plainly_a_heading(row):
            return row, position + 1
    if len(filled) > 1 and _is_pandas_heading(filled[0], filled[1]):
        return Row(filled[0].number, [""] * len(filled[0].cells)), 1
    if numeric := _numeric_columns(filled) or _numeric_columns(filled[-2:]):
        start = next(at for at, row in enumerate(filled) if any(is_number(row.cell(column)) for column in numeric))
        while start and _lacks_only_its_number(filled, start - 1, numeric[0]):
            start -= 1
        if start <= _TOP:
            above = filled[start - 1] if start else None
            is_title = above is None or (not any(above.cells[1:]) and not _has_number_or_heading(above))
            return (None if is_title else above), start
    after_a_gap = {row.number + 1 for row in rows[: 2 * _TOP] if row.is_empty}
    for position, row in enumerate(filled[:_TOP]):
        is_set_apart = position == 0 or row.number in after_a_gap or sum(map(bool, row.cells)) > 1
        if is_set_apart and any(map(is_name_heading, row.cells)):  # elsewhere it would be a class of that name
            return row, position + 1
    return None, 0


def _lacks_only_its_number(rows: Sequence[Row], position: int, column: int) -> bool:
    """Such a class must be reported, and not be taken for a heading or a title."""
    row, below = rows[position : position + 2]
    if len(row.cells) != len(below.cells) or _has_number_or_heading(row):
        return False
    if position and len(rows[position - 1].cells) > 1 and all(rows[position - 1].cells):
        return rows[position - 1].number + 1 == row.number  # that one is the heading
    if row.cell(column):
        return bool(_SPOILT_NUMBER.fullmatch(row.cell(column)))
    # pandas and R leave the first cell of a heading empty. Their numbers have no gap.
    numbers = {whole_number(each.cell(column)) for each in rows[position + 1 :]}
    return column == 0 and numbers not in (set(range(len(numbers))), set(range(1, len(numbers) + 1)))


def _is_pandas_heading(first: Row, second: Row) -> bool:
    """pandas numbers the columns that have no name, and writes nothing over its numbers of rows."""
    cells = list(first.cells)
    if cells[0] == "" and cells[1:] == [str(number) for number in range(len(cells) - 1)]:
        return True
    return len(cells) > 1 and cells == list(map(str, range(len(cells)))) and not all(map(is_number, second.cells))


def _is_totals_row(last: Row, others: Sequence[Row]) -> bool:
    """Not if it goes on with the numbering: a model for receipts has a class called "total"."""
    if not any(heading_key(cell) in _TOTALS for cell in last.cells):
        return False
    for column in _numeric_columns(others):
        numbers = [number for row in others if (number := whole_number(row.cell(column))) is not None]
        own = whole_number(last.cell(column))
        if own is None or (own == sum(numbers) and own > max(numbers, default=0) + 1):
            return True
    return False
