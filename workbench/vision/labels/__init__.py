"""Reads class names from the label files that come with models."""

import os
from pathlib import Path

import yaml

from workbench.delimited import read_text
from workbench.errors import InputError
from workbench.formats.impostors import explain_download
from workbench.vision.labels.documents import names_in_document, parse_document
from workbench.vision.labels.lines import names_in_lines
from workbench.vision.labels.numbering import check_count


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """The class names in a UTF-8 file, by the file's own class numbers. A number that it skips has the name "".

    The file has one name a line, perhaps with a number or a WordNet synset; or it is a spreadsheet's table, JSON, YAML,
    a printed Python list or dict, or a TensorFlow label map. Duplicates and inner blank lines keep their place.
    """
    path = Path(path)
    what = f"label file {str(path)!r}"
    text = read_text(path, what)
    if cause := explain_download(text[:4096].encode()):
        raise InputError(f"cannot read {what}: {cause}")
    try:
        labels = _names_in(text, path.suffix.lower()) if text.strip() else []
        check_count(len(labels))
    except (ValueError, RecursionError, yaml.YAMLError) as problem:
        raise InputError(f"cannot read {what}: {problem}") from problem
    if not any(labels):
        raise InputError(f"{what} holds no names")
    return labels


def _names_in(text: str, ending: str) -> list[str]:
    if text.startswith("```"):  # copied from a page of Markdown
        text = text.partition("\n")[2].rstrip().removesuffix("```")
    document = parse_document(text, ending)
    if document is not None:
        return names_in_document(document)
    return names_in_lines(text, is_sheet=ending in (".csv", ".tsv"))
