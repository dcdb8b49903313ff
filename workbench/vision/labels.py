"""Reads class names from the label files that come with models."""

import csv
import json
import os
import re
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from workbench.errors import InputError
from workbench.formats.impostors import explain_download
from workbench.formats.yaml_text import load_yaml
from workbench.vision.class_names import BACKGROUND_NAMES

MAX_CLASSES = 1_000_000
_NUMBERED = re.compile(r'"?(\d{1,7})"?(?:\s*[:,;=|]\s*|[.)]?\s+)(\S.*)')
_WHOLE = re.compile(r"\d{1,7}([.,]0+)?|\d(\.\d+)?E\+0\d")  # as a spreadsheet may write a class's number
_SYNSET = re.compile(r"n\d{8}[\s:,;]+(?=\S)")
_JSON_START = re.compile(r'\s*[{\[][\s{\[]*".*"')
_YAML_START = re.compile(r"\s*(\{\s*[\d']|\[\s*')")  # a printed Python dict or list is YAML too
_LIST_KEYS = ("id2label", "names", "labels", "classes", "categories", "label_list")
_COLUMN_TITLES = (
    ("displayname", "name", "classname", "labelname", "label", "class", "category"),
    ("index", "classindex", "id", "classid", "labelid", "idx"),
)


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """The class names in a UTF-8 file, by class index. A class that the file leaves out has the name "".

    The file has one name a line, perhaps after an index or a WordNet synset; or it is JSON or YAML with a list or a
    table of names, a CSV with a heading, or a TensorFlow label map. Duplicates and inner blank lines keep their place.
    """
    path = Path(path)
    what, suffix = f"label file {str(path)!r}", path.suffix.lower()
    try:
        text = path.expanduser().read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        if cause := explain_download(text[:4096].encode()) or (not text.strip() and "it holds no names"):
            raise ValueError(cause)
        if suffix in (".yaml", ".yml") or _YAML_START.match(text):
            labels = _from_document(load_yaml(text))
        elif suffix == ".json" or _JSON_START.match(text):
            labels = _from_document(json.loads(text))
        elif items := re.findall(r"^\s*item\s*\{([^}]*)", text, re.MULTILINE):
            labels = _from_document([_label_map_item(item) for item in items])
        else:
            lines = text.split("\n")  # not splitlines: an alphabet may hold what that splits at
            labels = _from_lines(lines, is_sheet=suffix in (".csv", ".tsv"))
    except OSError as problem:
        raise InputError(f"cannot read {what}: {problem.strerror}") from problem
    except UnicodeError as problem:
        raise InputError(f"{what} is not UTF-8 text; save it with that encoding") from problem
    except (ValueError, RecursionError, yaml.YAMLError, csv.Error) as problem:
        raise InputError(f"cannot read {what}: {problem}") from problem
    if not any(labels):
        raise InputError(f"{what} holds no names")
    return labels


def _from_table(lines: list[str]) -> list[str] | None:
    """The names in a spreadsheet's export, or None if no heading near the top has a column of names."""
    for start, delimiter in product(range(min(len(lines), 10)), ",;\t"):
        heading = [_title(cell) for cell in lines[start].split(delimiter)]
        name, index = ([heading.index(title) for title in titles if title in heading] for titles in _COLUMN_TITLES)
        if name and index:
            table = csv.reader((f"{line} " for line in lines[start + 1 :]), delimiter=delimiter, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] + [""] * len(heading) for row in table if "".join(row).strip()]
            if stray := [row[index[0]] for row in rows if not _WHOLE.fullmatch(row[index[0]])]:
                raise ValueError(f"column {heading[index[0]]!r} holds {stray[0]!r}, which is not a class's number")
            return _by_index([(_whole(row[index[0]]), row[name[0]]) for row in rows])
    return None


def _from_sheet(lines: list[str]) -> list[str]:
    """The names in a CSV file that has no heading for class numbers."""
    lines = [line for line in lines if not re.match(r"sep=.$|# \w", line)]
    delimiter = max(",;\t", key=lambda each: sum(each in re.sub('"[^"]*"', "", line) for line in lines))
    rows = list(csv.reader((f"{line} " for line in lines), delimiter=delimiter, skipinitialspace=True))
    rows = [[cell.strip() for cell in row] for row in rows]
    for start, row in enumerate(rows[:10]):
        columns = [at for title in _COLUMN_TITLES[0] for at, cell in enumerate(row) if _title(cell) == title]
        if columns and (start == 0 or not any(rows[start - 1])):  # elsewhere it would be a class of that name
            return ["".join(row[columns[0] :][:1]) for row in rows[start + 1 :] if any(row)]
    rows = [list(filter(None, row)) for row in rows]
    if sum(map(bool, rows)) == 1:  # a single row
        return max(rows)
    rows = [[str(_whole(row[0])), *row[1:]] if row[1:] and _WHOLE.fullmatch(row[0]) else row for row in rows]
    lines = [", ".join(row) for row in rows]
    return _numbered(lines) or lines


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _whole(number: str) -> int:
    return int(float(number.replace(",", ".")))


def _from_lines(lines: list[str], *, is_sheet: bool) -> list[str]:
    is_alphabet = sum(len(line) == 1 for line in lines) > 0.5 * sum(map(bool, lines))  # where a space is a letter
    lines = [line if is_alphabet and len(line) == 1 else line.replace("\xa0", " ").strip() for line in lines]
    while lines and not lines[-1]:
        lines.pop()
    table = _from_table(lines)
    if table is None and is_sheet:
        table = _from_sheet(lines)
    names = (_numbered(lines) or lines) if table is None else table
    if all(_SYNSET.match(name) for name in names if name not in BACKGROUND_NAMES):
        return [_SYNSET.sub("", name, count=1) for name in names]
    return names


def _numbered(lines: list[str]) -> list[str] | None:
    """The names by index, or None if the lines have no numbers or these are part of the names, as in "50 cents"."""
    pairs = [(int(match[1]), _unquote(match[2])) for line in lines if (match := _NUMBERED.fullmatch(line))]
    stray = [number for number, line in enumerate(lines, 1) if line and not _NUMBERED.fullmatch(line)]
    indices, names = {index for index, _ in pairs}, {name for _, name in pairs}
    if len(pairs) <= len(stray) or min(indices) > 1 or max(indices) > 2 * len(pairs):
        return None
    if min(len(indices), len(names)) <= 0.7 * len(pairs):  # "1 star", "2 stars", "3 stars"
        return None
    if stray:
        raise ValueError(f"line {stray[0]}, {lines[stray[0] - 1]!r}, has no class number, unlike the others")
    return _by_index(pairs)


def _unquote(name: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*)\1,?""", name)
    return quoted[2].replace('""', '"') if quoted else name


def _label_map_item(item: str) -> dict[str, str]:
    return {key: _unquote(value) for key, value in re.findall(r"""(\w+)\s*:\s*("[^"]*"|'[^']*'|\d+)""", item)}


def _from_document(document: Any) -> list[str]:
    if isinstance(document, dict):
        for key in _LIST_KEYS:
            if isinstance(document.get(key), dict | list):
                return _from_document(document[key])
        if all(key.strip().isdecimal() for key in document):
            return _by_index([(int(key), _name(entry)) for key, entry in document.items()])
        if all(str(index).isdecimal() for index in document.values()):
            return _by_index([(int(index), name) for name, index in document.items()])
    elif isinstance(document, list):
        if all(isinstance(entry, dict) and str(entry.get("id")).isdecimal() for entry in document):
            return _by_index([(int(entry["id"]), _name(entry)) for entry in document])
        return [_name(entry) for entry in document]
    raise ValueError(f"expected a list or a table of names, on its own or under one of {', '.join(_LIST_KEYS)}")


def _name(entry: Any) -> str:
    match entry:
        case None:
            return ""
        case str() | int():
            return str(entry)
        case {"display_name": str(name)} | {"name": str(name)} | {"label": str(name)} | [_, str(name)]:
            return name
    raise ValueError(f"expected a name but found {str(entry)[:60]}")


def _by_index(pairs: list[tuple[int, str]]) -> list[str]:
    names: dict[int, str] = {}
    for index, name in pairs:
        if names.setdefault(index, name) != name:
            raise ValueError(f"class {index} is named both {names[index]!r} and {name!r}")
        if index >= MAX_CLASSES:
            raise ValueError(f"class {index} is beyond the limit of {MAX_CLASSES:,} classes")
    return [names.get(index, "") for index in range(max(names, default=-1) + 1)]
