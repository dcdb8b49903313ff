"""Class numbers: how they are written, how to tell them from other numbers, and the list of names that they give."""

import re
from collections.abc import Iterable, Sequence

MAX_CLASSES = 1_000_000
_WHOLE = re.compile(r"[-+]?\d{1,18}([.,]0+)?|\d([.,]\d+)?[Ee]\+\d\d")  # also as spreadsheets and NumPy write them


def whole_number(cell: str) -> int | None:
    if not _WHOLE.fullmatch(cell):
        return None
    number = float(cell.replace(",", "."))
    return int(number) if number.is_integer() else None


def looks_like_numbering(numbers: Sequence[int]) -> bool:
    """Whether they start at 0 or 1, and have few gaps or repeats. Counts, colours and prices seldom do."""
    if not numbers:
        return False
    return min(numbers) <= 1 and max(numbers) <= 2 * len(numbers) and mostly_distinct(numbers)


def mostly_distinct(values: Sequence[object]) -> bool:
    """Not all, since real lists repeat a few names: ImageNet has two cranes."""
    return len(set(values)) > 0.7 * len(values)


def check_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise ValueError(f"it has more than the limit of {MAX_CLASSES:,} classes")


def by_number(pairs: Iterable[tuple[int, str]]) -> list[str]:
    """Each name at the position of its number. A negative number marks a class that models do not predict."""
    names: dict[int, str] = {}
    for number, name in pairs:
        if number >= MAX_CLASSES:
            raise ValueError(f"class {number} is beyond the limit of {MAX_CLASSES:,} classes")
        if number >= 0 and names.setdefault(number, name) != name:
            raise ValueError(f"class {number} is named both {names[number]!r} and {name!r}")
    return [names.get(number, "") for number in range(max(names, default=-1) + 1)]
