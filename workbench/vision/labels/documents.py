"""Label files with a syntax: JSON, YAML, a printed Python list or dict, and TensorFlow's or Caffe's label map."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from google.protobuf import text_format

from workbench.delimited import heading_key
from workbench.formats.protobuf import Schema
from workbench.formats.yaml_text import load_yaml
from workbench.vision.labels.columns import NAME_HEADINGS, is_name_heading, is_number_heading, names_in_table
from workbench.vision.labels.numbering import by_number, check_count, whole_number

# Where the names lie in a larger document, as `heading_key` gives the keys, in the order of preference.
_NAMES_BY_NUMBER = ("id2label", "idx2label", "idxtoclass", "names")
_NAMES_EITHER_WAY = ("labels", "classes", "categories", "labellist", "classnames", "labelnames", "labelmap")
_NUMBERS_BY_NAME = ("label2id", "classtoidx", "classindices")

_COMMENTS = r"(?:\s*#[^\n]*\n)*+\s*+"
_LABEL_MAP_START = re.compile(_COMMENTS + r"item\s*:?\s*[{<]")
_LITERAL_START = re.compile(
    _COMMENTS + r"""(?:\w+\ *=\ *)?(?P<literal>[{\[(][\s{\[(]*+(?:"[^\n]*"|u?'[^\n]*'|\d+\s*[:,]))"""
)
_YAML_START = re.compile(r"^names: *(\[|\n\s*(- |\d+:))|\A\s*\{\d+: [^\W\d]\w", re.MULTILINE)
_LABEL_MAP = Schema({"Map": "1 item Item*", "Item": "1 name string, 2 id int64, 3 display_name string, 4 label int64"})


class _Mapping(dict[str, Any]):
    """A JSON object that also keeps a key's earlier values: two classes may have one name."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def parse_document(text: str, ending: str) -> Any:
    """The lists and dicts in the text, or None if it has no such syntax."""
    if ending in (".yaml", ".yml") or _YAML_START.search(text[:50_000]):
        return load_yaml(text)
    if _LABEL_MAP_START.match(text):
        return _parse_label_map(text)
    start = _LITERAL_START.match(text)
    if ending == ".json" or (start and (text.rstrip().endswith(("]", "}", ")")) or '"' in start["literal"])):
        return _parse_literal(text[start.start("literal") :] if start else text)
    return None


def _parse_literal(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_Mapping)
    except json.JSONDecodeError as problem:
        check_count(text.count(",") - 1)  # Python's parser takes far more memory than JSON's
        with suppress(SyntaxError, ValueError, TypeError, MemoryError):
            return ast.literal_eval(text.strip())
        raise ValueError(f"it is neither JSON nor a Python list or dict: {problem}") from problem


def _parse_label_map(text: str) -> list[dict[str, Any]]:
    check_count(len(re.findall(r"\bitem\s*:?\s*[{<]", text)))
    try:
        items = text_format.Merge(text, _LABEL_MAP.new("Map"), allow_unknown_field=True).item
    except text_format.Error as problem:
        raise ValueError(f"the label map is damaged at line {problem!s:.200}") from problem
    records = []
    for position, item in enumerate(items, 1):
        if not item.HasField("id") and not item.HasField("label"):
            raise ValueError(f"item {position} of the label map has no id")
        records.append({"id": item.id if item.HasField("id") else item.label, "name": item.display_name or item.name})
    return records


def names_in_document(document: Any) -> list[str]:
    if isinstance(document, list | tuple):
        return _from_list(list(document))
    if isinstance(document, dict):
        return _from_dict(document)
    raise _not_labels()


def _not_labels() -> ValueError:
    keys = "id2label, names, labels, classes or categories"
    return ValueError(f"expected a list or a table of names, on its own or under a key such as {keys}")


def _from_list(entries: list[Any]) -> list[str]:
    check_count(len(entries))
    if entries and all(isinstance(entry, dict) for entry in entries):
        return _from_records(entries)
    if entries and all(isinstance(entry, list | tuple) for entry in entries):
        rows = [[_cell(value) for value in entry] for entry in entries]
        if any(whole_number(cell) is not None for cell in rows[0]):
            return names_in_table(None, rows)
    return [_name(entry) for entry in entries]


def _from_records(records: list[dict[Any, Any]]) -> list[str]:
    keys = list(dict.fromkeys(key for record in records for key in record))
    if len(keys) > 1 and all(len(record) == 1 for record in records):  # [{"0": "cat"}, {"1": "dog"}]
        return _from_pairs([pair for record in records for pair in record.items()])
    if len(keys) > 100:
        raise _not_labels()
    return names_in_table([str(key) for key in keys], [[_cell(record.get(key)) for key in keys] for record in records])


def _from_dict(document: dict[Any, Any]) -> list[str]:
    parts = {heading_key(str(key)): value for key, value in document.items() if isinstance(value, dict | list | tuple)}
    if records := _records_of_columns(parts):
        return _from_records(records)
    for key in (*_NAMES_BY_NUMBER, *_NAMES_EITHER_WAY, *_NUMBERS_BY_NAME):
        part = parts.get(key)
        if isinstance(part, dict) and key in _NUMBERS_BY_NAME and _are_numbers(part.values()):
            return by_number((_number(number), str(name)) for name, number in _pairs(part))
        if isinstance(part, dict) and key in _NAMES_BY_NUMBER and _are_numbers(part):
            return by_number((_number(number), _name(entry)) for number, entry in _pairs(part))
        if part is not None:
            return names_in_document(part)
    if len(document) == len(parts) == 1 and not _are_numbers(document):
        return names_in_document(*parts.values())
    return _from_pairs(_pairs(document))


def _records_of_columns(parts: dict[str, Any]) -> list[dict[str, Any]]:
    """From a table that is stored a column at a time, as in {"id": [1, 0], "name": ["dog", "cat"]}."""
    names = [key for key in parts if is_name_heading(key)]
    numbers = [key for key in parts if is_number_heading(key) or is_number_heading(key.removesuffix("s"))]
    if not names or not numbers:
        return []
    columns = {
        key.removesuffix("s") if key in numbers else key: list(part.values() if isinstance(part, dict) else part)
        for key, part in parts.items()
        if key in names + numbers
    }
    if len(set(map(len, columns.values()))) > 1:
        raise ValueError(f"the lists {names[0]!r} and {numbers[0]!r} differ in length")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _from_pairs(pairs: list[tuple[Any, Any]]) -> list[str]:
    """A table from numbers to names, or from names to numbers."""
    check_count(len(pairs))
    keys = [key for key, _ in pairs]
    values = [value for _, value in pairs]
    are_records = bool(values) and all(isinstance(value, dict) for value in values)
    if are_records and any(is_number_heading(str(field)) for field in values[0]):
        key_heading = "number" if _are_numbers(keys) else "class"
        return _from_records([{key_heading: key, **value} for key, value in pairs])
    if _are_numbers(keys) and _are_numbers(values):
        return names_in_table(None, [[_cell(key), _cell(value)] for key, value in pairs])
    if _are_numbers(keys):
        return by_number((_number(number), _name(entry)) for number, entry in pairs)
    if _are_numbers(values):
        return by_number((_number(number), str(name)) for name, number in pairs)
    raise _not_labels()


def _pairs(table: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return table.pairs if isinstance(table, _Mapping) else list(table.items())


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(whole_number(_cell(value)) is not None for value in values)


def _number(value: Any) -> int:
    return whole_number(_cell(value)) or 0


def _cell(value: Any) -> str:
    """What a spreadsheet would show. Lists within a record, such as a colour or key points, are left out."""
    return str(value).strip() if isinstance(value, str | int | float) and not isinstance(value, bool) else ""


def _name(entry: Any) -> str:
    match entry:
        case None:
            return ""
        case str() | int() | float():
            return str(entry)
        case [_, str(name)] | [str(name)]:  # the first is Keras' synset and name
            return name
        case dict():
            fields = {heading_key(str(key)): value for key, value in entry.items() if isinstance(value, str)}
            for key in NAME_HEADINGS:
                if key in fields:
                    return fields[key]
    raise ValueError(f"expected a name but found {str(entry)[:60]}")
