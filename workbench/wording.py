"""Numbers, names and lists as they stand in messages, tables and pictures."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Literal, TypeAlias

Unit: TypeAlias = Literal["text", "integer", "count", "ns", "bytes", "fraction"]

_SCALES = {
    "count": ("", " k", " M", " G", " T"),
    "ns": (" ns", " µs", " ms", " s"),
    "bytes": (" B", " kB", " MB", " GB"),
}
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # part of the spelling of Persian words, and of emoji


def quantity(value: Any, unit: Unit) -> str:
    """For people: three figures and a prefix, as in "1.25 ms". None is blank."""
    if value is None:
        return ""
    if unit in ("text", "integer"):
        return str(value)
    if unit == "fraction":
        return f"{value:.1%}"
    suffixes = _SCALES[unit]
    power = 0
    while abs(value) >= 999.5 and power < len(suffixes) - 1:
        value = value / 1000
        power = power + 1
    decimals = 0 if abs(value) >= 99.95 or (power == 0 and value % 1 == 0) else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{decimals}f}{suffixes[power]}"


def printable(text: str) -> str:
    """A name from someone else's file, as one line that a terminal, XML or a font takes for plain text.

    A line break or a tab becomes a space. A mark takes the place of an escape or another control character, of a
    change in the direction of writing, and of a byte of a file's name that is not UTF-8.
    """
    return text if text.isprintable() else "".join(map(_printable_character, text))


def printable_lines(text: str) -> str:
    """As `printable`, for a message or a report whose own line breaks are to stay."""
    return "\n".join(map(printable, text.split("\n")))


def _printable_character(character: str) -> str:
    if character.isprintable() or character in _JOINERS:
        return character
    return " " if character.isspace() else "\N{REPLACEMENT CHARACTER}"


def without_folder(message: str, folder: str) -> str:
    """With the paths in `folder` made relative to it. In quotes, a Windows path has each backslash doubled."""
    prefix = folder + os.sep
    return message.replace(prefix, "").replace(repr(prefix)[1:-1], "")


def brief(name: str) -> str:
    """A node's name, cut down for a sentence or a label. TFLite's converter joins those of fused nodes with ";"."""
    first = name.partition(";")[0] or name
    return "…" + first[-60:] if len(first) > 64 else first


def plural(count: int, noun: str) -> str:
    """As in "1 step" and "1,200 steps"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few names, in quotes, and a count of the rest."""
    names = list(names)
    return ", ".join(map(repr, names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def did_you_mean(given: object, known: Iterable[str], most: int = 1) -> str:
    """A sentence to end a message with, or "" if nothing is close. Letter case is ignored."""
    names = [name for name in known if name != given]
    near = get_close_matches(str(given).lower(), dict.fromkeys(name.lower() for name in names), most)
    return suggestion([name for match in near for name in names if name.lower() == match])


def suggestion(names: Iterable[str]) -> str:
    """A sentence to end a message with that offers these names, or "" if there are none."""
    listed = " or ".join(map(repr, names))
    return f" Did you mean {listed}?" if listed else ""


def both_names(tensor: str, alias: str) -> str:
    """As in `'image' (serving_default_image:0)`."""
    return f"{alias!r} ({tensor})" if alias else repr(tensor)
