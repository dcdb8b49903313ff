"""Finds the column of names and the column of class numbers in a table, whether from a spreadsheet or from JSON.

The class numbers are the first of these that exists:

1. a column with a heading such as `id`, `index`, `class_id` or `label`;
2. a column that looks like a numbering, under any other heading but one such as `count` or `red`;
3. the numbers of the rows, which pandas writes under an empty heading;
4. the only column of whole numbers, if it stands before the names.

A class with a negative number is left out. So are the classes with 255, if there are several, as in Cityscapes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.delimited import heading_key
from workbench.vision.labels.numbering import by_number, looks_like_numbering, mostly_distinct, whole_number

# Headings as `heading_key` gives them. Those of names are in the order of preference.
NAME_HEADINGS = ("displayname", "name", "classname", "labelname", "categoryname", "label", "class", "category")
_NUMBER_HEADING = re.compile(r"(class|label|category|cat|train|target|output)?(id|index|idx|no|nr|num|number)")
_EITHER_HEADINGS = ("label", "class", "category", "target")  # over names or over numbers
_ROW_NUMBER_HEADINGS = ("", "unnamed0", "row")  # what pandas and R add to a table
_OTHER_HEADING = re.compile(
    r"[rgba]|red|green|blue|alpha|.*(colou?r|count|total|size|weight|frequency|images|instances|samples|support)s?"
    r"|(parent|super|group|is|has).*"
)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([Ee][-+]\d+)?")
_CODE = re.compile(r"n\d{8}|/[mg]/\w+|#[0-9a-fA-F]{6}|[(\[]?\d+([ ,]+\d+){2}[)\]]?")  # a synset, a MID or a colour
_VOID = 255  # Cityscapes gives this number to each class that is left out of training


@dataclass(frozen=True)
class Column:
    position: int
    heading: str | None
    cells: Sequence[str]

    @cached_property
    def key(self) -> str:
        return heading_key(self.heading or "")

    @cached_property
    def is_numeric(self) -> bool:
        filled = [cell for cell in self.cells if cell]
        return 2 * sum(map(is_number, filled)) > len(filled)

    @cached_property
    def numbers(self) -> list[int]:
        """The whole numbers in it that may stand for a class."""
        numbers = [number for number in map(whole_number, self.cells) if number is not None and number >= 0]
        return [number for number in numbers if number != _VOID] if numbers.count(_VOID) > 1 else numbers

    def __str__(self) -> str:
        return f"column {self.heading!r}" if self.heading else f"column {self.position + 1}"


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_number_heading(cell: str) -> bool:
    return bool(_NUMBER_HEADING.fullmatch(heading_key(cell)))


def is_name_heading(cell: str) -> bool:
    key = heading_key(cell)
    return key in NAME_HEADINGS or key in ("names", "labels", "classes", "categories", "classnames")


def names_in_table(heading: Sequence[str] | None, rows: Sequence[Sequence[str]]) -> list[str]:
    """The names by class number, or in the order of the rows if there are no class numbers."""
    columns = _columns(heading, rows)
    columns = [column for column in columns if not (column.is_numeric and _OTHER_HEADING.fullmatch(column.key))]
    if not columns or (len(columns) == 1 and columns[0].is_numeric and is_number_heading(columns[0].key)):
        return []
    if len(columns) == 2 and all(column.is_numeric for column in columns):
        return _from_two_numeric_columns(*columns)
    name_columns = _name_columns(columns)
    names = [", ".join(filter(None, cells)) for cells in zip(*(column.cells for column in name_columns), strict=True)]
    numeric = [column for column in columns if column.is_numeric and column not in name_columns]
    number_column = _number_column(numeric, name_columns[0])
    return names if number_column is None else _paired(number_column, names)


def _columns(heading: Sequence[str] | None, rows: Sequence[Sequence[str]]) -> list[Column]:
    """Those that hold anything."""
    cells: dict[int, dict[int, str]] = {}
    for row_number, row in enumerate(rows):
        for position, cell in enumerate(row):
            if cell:
                cells.setdefault(position, {})[row_number] = cell
    if len(cells) > 1000:
        raise ValueError(f"it has {len(cells):,} columns; a table of labels has a row for each class")
    titles = dict(enumerate(heading or ()))
    return [
        Column(position, titles.get(position), [filled.get(row_number, "") for row_number in range(len(rows))])
        for position, filled in sorted(cells.items())
    ]


def _name_columns(columns: list[Column]) -> list[Column]:
    """One column, or several where names such as "tench, Tinca tinca" were not put in quotes."""
    texts = [column for column in columns if not column.is_numeric]
    words = [column for column in texts if not all(_CODE.fullmatch(cell) for cell in column.cells if cell)] or texts

    def preference(column: Column) -> tuple[bool, bool, int]:
        rank = NAME_HEADINGS.index(column.key) if column.key in NAME_HEADINGS else len(NAME_HEADINGS)
        is_name = is_name_heading(column.key) or "name" in column.key
        return not is_name, not mostly_distinct(column.cells), rank

    named_numbers = [column for column in columns if column.is_numeric and column.key.endswith("name")]
    if not words and not named_numbers and len(columns) > 1:
        raise ValueError("every column holds numbers; put the heading 'name' over the names")
    best = min(words + named_numbers or columns, key=preference)
    chosen = [best]
    for column in words:
        if column.heading is None and column.position == chosen[-1].position + 1:
            chosen.append(column)
    return chosen


def _number_column(numeric: list[Column], names: Column) -> Column | None:
    """A heading that says so counts most, then numbers that look like a numbering, then pandas' numbers of rows."""
    stated = [column for column in numeric if is_number_heading(column.key) or column.key in _EITHER_HEADINGS]
    numberings = [column for column in numeric if looks_like_numbering(column.numbers)]
    row_numbers = [column for column in numberings if column.heading is not None and column.key in _ROW_NUMBER_HEADINGS]
    for candidates in (
        [column for column in stated if column in numberings],
        [column for column in stated if mostly_distinct(column.numbers)],
        [column for column in numberings if column not in row_numbers],
        stated,
        row_numbers,
    ):
        if candidates:
            return _only(candidates)
    if len(numeric) != 1 or None in map(whole_number, numeric[0].cells):
        return None  # colours or weights
    if numeric[0].position < names.position:
        return numeric[0]
    if not mostly_distinct(numeric[0].numbers):
        return None
    raise ValueError(
        f"{numeric[0]} may hold class numbers or something else; put the heading 'id' over it, or remove it"
    )


def _only(candidates: list[Column]) -> Column:
    first, *others = candidates
    for other in others:
        if other.numbers != first.numbers:
            raise ValueError(
                f"{first} and {other} number the classes differently; remove the one that the model does not use"
            )
    return first


def _from_two_numeric_columns(first: Column, second: Column) -> list[str]:
    """The names are numbers too, such as digits or speed limits."""
    for is_numbering in (
        lambda column, other: other.key.endswith("name"),
        lambda column, other: is_number_heading(column.key),
        lambda column, other: looks_like_numbering(column.numbers),
    ):
        if is_numbering(first, second) != is_numbering(second, first):
            numbers, names = (first, second) if is_numbering(first, second) else (second, first)
            return _paired(numbers, names.cells)
    if sorted(zip(first.cells, second.cells, strict=True)) == sorted(zip(second.cells, first.cells, strict=True)):
        return _paired(first, second.cells)
    raise ValueError(
        "it reads both ways round, since the names are numbers too; list the names alone in the order of the classes, "
        "or say which is which with the headings 'id' and 'name' (in JSON, the key 'id2label' or 'label2id')"
    )


def _paired(numbers: Column, names: Sequence[str]) -> list[str]:
    has_void = sum(whole_number(cell) == _VOID for cell in numbers.cells) > 1
    pairs = []
    for cell, name in zip(numbers.cells, names, strict=True):
        number = whole_number(cell)
        if number is None:
            raise ValueError(f"{numbers} holds {cell[:60]!r} for {name[:60]!r}, which is not a class's number")
        if not (has_void and number == _VOID):
            pairs.append((number, name))
    return by_number(pairs)
