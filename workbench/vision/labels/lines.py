"""Label files with a class on each line: a name, and perhaps a number before or after it."""

import re
from typing import NamedTuple

from workbench.vision.labels.columns import is_name_heading, is_number, is_number_heading
from workbench.vision.labels.numbering import by_number, check_count, looks_like_numbering, mostly_distinct
from workbench.vision.labels.sheets import is_table, names_in_sheet

_NUMBER = r'"?(?P<number>\d{1,9})"?'
_SIGN = r" {0,80}(?:[-=]>|[:=;|\t])\s*| {1,80}[-\N{EN DASH}\N{EM DASH}]\s+"  # seldom part of a name with a number
_NUMBER_FIRST = re.compile(rf"[(\[]?{_NUMBER}(?:(?P<sign>{_SIGN}|[.)\]]\s+)|\s*,\s*|\s+|[-.)](?!\d))(?P<name>\S.*)")
_NUMBER_LAST = re.compile(rf"(?P<name>.{{0,1000}}?\S)(?:(?P<sign>{_SIGN})|\s+){_NUMBER},?")
_SYNSET = re.compile(r"n\d{8}[\s:,;]+(?=\S)")
_CVAT_COLOUR = re.compile(r":(\d+,\d+,\d+)?:[^:]*:[^:]*$")  # `name:colour:parts:actions`
_MOST_TITLES = 5


class _Numbered(NamedTuple):
    number: int
    name: str
    has_sign: bool


def names_in_lines(text: str, *, is_sheet: bool) -> list[str]:
    check_count(text.strip().count("\n") // 2)  # before the work, with room for titles and blank lines
    lines = text.split("\n")  # not splitlines: an alphabet may hold what that splits at
    is_alphabet = sum(len(line) == 1 for line in lines) > 0.5 * sum(map(bool, lines))
    if is_alphabet and not is_sheet:  # a space, a quote or a comma is a letter
        return _without_last_blanks([line if len(line) == 1 else line.strip() for line in lines])
    lines = _without_last_blanks([line.replace("\N{NO-BREAK SPACE}", " ").strip() for line in lines])
    is_one_row = len(lines) == 1 and re.search(r"[;\t]|,\S|,.*,", lines[0])
    if is_sheet or is_one_row or is_table(text):
        names = names_in_sheet(text)
        if sum(bool(re.search("[,;\t|]", line)) for line in lines) > len(lines) / 2:
            return _without_codes(names)
        lines = names  # a single column, whose cells may still be like "0 cat"
    else:
        comments = next((at for at, line in enumerate(lines) if not line.startswith("# ")), len(lines))
        if comments:
            lines = "\n".join(lines[comments:]).lstrip("\n").split("\n")
    lines = _without_codes(lines)
    return _without_codes(_by_their_numbers(lines, _NUMBER_FIRST) or _by_their_numbers(lines, _NUMBER_LAST) or lines)


def _without_last_blanks(lines: list[str]) -> list[str]:
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _without_codes(names: list[str]) -> list[str]:
    """Without the WordNet synsets in front, or CVAT's colours behind, if nearly all of the names have them."""
    filled = [name for name in names if name]
    if sum(bool(_SYNSET.match(name)) for name in filled) >= max(len(filled) - 1, 1):
        return [name[match.end() :] if (match := _SYNSET.match(name)) else name for name in names]
    if all(_CVAT_COLOUR.search(name) for name in filled):
        return [_CVAT_COLOUR.sub("", name) for name in names]
    return names


def _by_their_numbers(lines: list[str], pattern: re.Pattern[str]) -> list[str] | None:
    """None if the lines have no numbers there, or if these are part of the names, as in "50 cents" or "level 2"."""
    entries: dict[int, _Numbered] = {}
    strays: list[int] = []
    for position, line in enumerate(lines):
        if match := any(map(str.isdigit, line)) and pattern.fullmatch(line):
            entries[position] = _Numbered(int(match["number"]), _unquoted(match["name"]), bool(match["sign"]))
        elif line and not line.startswith("# "):
            strays.append(position)
    if len(entries) <= len(strays) or not _are_class_numbers(list(entries.values()), pattern is _NUMBER_LAST):
        return None
    # A line above class 1 may be the name of class 0. Above class 0, or as a heading, it cannot.
    has_class_0 = any(entry.number == 0 for entry in entries.values())
    above = [position for position in strays if position < min(entries)]
    if len(above) <= _MOST_TITLES and (has_class_0 or any(_is_heading(lines[position]) for position in above)):
        strays = strays[len(above) :]
    if strays:
        raise ValueError(f"line {strays[0] + 1}, {lines[strays[0]][:80]!r}, has no class number, unlike the others")
    return by_number((entry.number, entry.name) for entry in entries.values())


def _are_class_numbers(entries: list[_Numbered], come_last: bool) -> bool:
    numbers = [entry.number for entry in entries]
    names = [entry.name for entry in entries]
    if all(entry.has_sign and not entry.name[:1].isdigit() for entry in entries) and mostly_distinct(numbers):
        return mostly_distinct(names)
    if not looks_like_numbering(numbers) or not mostly_distinct(names):  # "1 star", "2 stars", "3 stars"
        return False
    if come_last:  # names end in a number more often than they start with one
        return len(numbers) > 1 and len(set(numbers)) == len(numbers) and not all(map(is_number, names))
    return True


def _is_heading(line: str) -> bool:
    words = re.split(r"[\s:=|-]+", line)
    return len(words) > 1 and any(is_name_heading(word) or is_number_heading(word) for word in words)


def _unquoted(name: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*)\1,?""", name)
    return quoted[2].replace('""', '"') if quoted else name
