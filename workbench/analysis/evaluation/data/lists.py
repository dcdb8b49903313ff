"""Lists of `image label` lines, and tables with a column of images, as people and spreadsheets save them."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.analysis.evaluation.data.folders import locate, refuse_repeats, stem_of
from workbench.analysis.evaluation.data.types import Data
from workbench.delimited import Row, heading_key, read_text, split_rows
from workbench.errors import InputError
from workbench.vision.folders import files_in, is_image
from workbench.vision.images import picture_endings

# Headings of the column that holds the labels, the likeliest first.
_LABEL_TITLES = ("label", "class", "category", "target", "truth", "groundtruth", "mask", "reference", "text")
_SERIAL_TITLES = ("", "id", "index", "no", "row", "imageid", "unnamed0")
# Words in the headings of two columns of images, which tell the truth from the model's input.
_TRUTH_WORDS = {
    *_LABEL_TITLES,
    "annotation",
    "clean",
    "expected",
    "gt",
    "hq",
    "hr",
    "ref",
    "seg",
    "segmentation",
    "sharp",
}
_INPUT_WORDS = {"input", "blur", "blurred", "blurry", "degraded", "lq", "lr", "noisy", "source"}
_IMAGE_WORDS = {"image", "img", "picture", "photo", "file", "filename", "filepath", "path"}
_TOTAL = re.compile(r"(grand )?totals?\b|sum\b|count\b|\d+ (images|files|rows)\b", re.IGNORECASE)


class Entry(NamedTuple):
    """One line of a list. `label` is "" if it has none."""

    line: int
    image: str
    label: str


def read_listed(file: Path, folder: Path, wants_images: bool = False) -> Data:
    """The images that a list names, with paths that start at `folder`, and the label beside each.

    `wants_images` prefers a second column of images, such as masks, to any other labels.
    """
    entries, notes = read_list(file, folder, wants_images)
    images = locate(folder, [entry.image for entry in entries])
    refuse_repeats(images.names, f"the list {str(file)!r}", lambda at: f"line {entries[at].line}")
    labels = [entry.label for entry in entries]
    truth = folder
    if wants_images and (paths := sorted(filter(is_image, set(labels)))):
        truth, located, _ = locate(folder, paths)
        renamed = dict(zip(paths, located, strict=True))
        labels = [renamed.get(label, label) for label in labels]
    return Data(images.folder, dict(zip(images.names, labels, strict=True)), "list", truth, (*notes, *images.notes))


def read_list(file: Path, folder: Path, wants_images: bool = False) -> tuple[list[Entry], list[str]]:
    """The lines, and notes for the user. `folder` is searched only if the list leaves out the files' endings."""
    text = read_text(file, f"the list {str(file)!r}")
    try:
        rows = _split(text, is_image, _split_after_image)
        if any(is_image(cell) for row in rows for cell in row.cells):
            return _entries(rows, is_image, file.name, wants_images)
        return _entries_without_endings(text, folder, file.name)
    except ValueError as problem:
        raise InputError(f"cannot read the list {str(file)!r}: {problem}") from problem


def _entries_without_endings(text: str, folder: Path, file: str) -> tuple[list[Entry], list[str]]:
    """As Kaggle's tables and Pascal VOC's lists name their images."""
    by_stem: dict[str, list[str]] = {}
    for name in filter(is_image, files_in(folder)[0]):
        for stem in {stem_of(name), stem_of(name).rpartition("/")[2]}:
            by_stem.setdefault(stem, []).append(name)
    rows = _split(text, by_stem.__contains__, lambda line: line.split(maxsplit=1))
    entries, notes = _entries(rows, by_stem.__contains__, file, False)
    for entry in entries:
        first, *others = by_stem[entry.image]
        if others:
            raise ValueError(f"line {entry.line} might mean {first!r} or {others[0]!r}; write the whole path")
    return [entry._replace(image=by_stem[entry.image][0]) for entry in entries], notes


def _split(text: str, names_image: Callable[[str], bool], split_line: Callable[[str], Sequence[str]]) -> list[Row]:
    rows = split_rows(text, lambda row: any(map(names_image, row.cells)), split_line)
    return [row for row in rows if not row.is_empty]


def _split_after_image(line: str) -> Sequence[str]:
    """`my cat.png Persian cat` has two cells. Either may be in quotes."""
    for ending in re.finditer(r"""(\.\w+)["']?(\s+|$)""", line):
        if ending[1].lower() in picture_endings():
            return [_unquoted(line[: ending.end()].strip()), _unquoted(line[ending.end() :])]
    words = line.split()
    is_heading = len(words) == 2 and all(_words(word) & (_TRUTH_WORDS | _INPUT_WORDS | _IMAGE_WORDS) for word in words)
    return words if is_heading else [line]


def _unquoted(cell: str) -> str:
    match = re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", cell)
    return match[2] if match else cell


def _entries(
    lines: list[Row], names_image: Callable[[str], bool], file: str, wants_images: bool
) -> tuple[list[Entry], list[str]]:
    start = next((at for at, line in enumerate(lines) if any(map(names_image, line.cells))), None)
    if start is None:
        raise ValueError("no line names an image; each should be like 'cats/1.jpg cat'")
    heading = _heading(lines[:start])
    above = [line.cells for line in lines[:start]]
    rows = [line for line in lines[start:] if line.cells not in above]  # joined files repeat their heading
    if _TOTAL.match(next(filter(None, rows[-1].cells))) and not any(map(names_image, rows[-1].cells)):
        rows.pop()
    image_columns = sorted({at for row in rows for at, cell in enumerate(row.cells) if names_image(cell)})
    image_column = _input_column(heading, image_columns)
    truth_columns = [at for at in image_columns if at != image_column and wants_images]
    label_column = truth_columns[0] if len(truth_columns) == 1 else _label_column(heading, rows, image_column)
    if odd := next((row for row in rows if not names_image(row.cell(image_column))), None):
        raise ValueError(f"{odd} does not name an image as the other lines do; correct or remove it")
    # A misspelt first row looks like a heading, and must not vanish unremarked.
    doubtful = [line for line in lines[:start] if any(re.search(r"\w\.[a-zA-Z]{2,4}\b", cell) for cell in line.cells)]
    notes = [f"{file}: line {line.number} names no image and is left out" for line in doubtful]
    return [Entry(row.number, row.cell(image_column), row.cell(label_column)) for row in rows], notes


def _heading(above: list[Row]) -> Row:
    """Of the lines above the first image, the last that names a column as usual, else the last if it is no title."""
    usual = _TRUTH_WORDS | _INPUT_WORDS | _IMAGE_WORDS
    candidates = [line for line in above if any(heading_key(cell)[:1].isalpha() for cell in line.cells[1:])]
    nearest = [line for line in candidates if line is above[-1]]
    named = [line for line in candidates[-2:] if sum(bool(_words(cell) & usual) for cell in line.cells) > 1]
    return (named or nearest or [Row(0, [])])[-1]


def _input_column(heading: Row, image_columns: list[int]) -> int:
    """Which column of images the model gets. With no heading it is the first."""
    if len(image_columns) == 1 or not heading.cells:
        return image_columns[0]
    others = [at for at in image_columns if not _words(heading.cell(at)) & _TRUTH_WORDS]
    inputs = [at for at in others if _words(heading.cell(at)) & _INPUT_WORDS]
    images = [at for at in others if _words(heading.cell(at)) & _IMAGE_WORDS]
    for candidates in (others, inputs, images):
        if len(candidates) == 1:
            return candidates[0]
    names = ", ".join(repr(heading.cell(at)) for at in image_columns)
    raise ValueError(f"any of the columns {names} might be the model's input; name it 'image', and the truth 'truth'")


def _label_column(heading: Row, rows: list[Row], image_column: int) -> int | None:
    filled = sorted({at for row in rows for at, cell in enumerate(row.cells) if cell and at != image_column})
    if not heading.cells:
        if len(filled) > 1:
            long = next(row for row in rows if row.cell(filled[-1]))
            raise ValueError(f"{long} has more than an image and a label; put a heading with 'label' over the columns")
        return next(iter(filled), None)
    if stray := next((row for row in rows if any(row.cells[len(heading.cells) :])), None):
        raise ValueError(f"{stray} has more cells than the heading; put a name that holds the separator in quotes")
    titles = {at: heading_key(heading.cell(at)) for at in filled}
    for wanted in (title + ending for title in _LABEL_TITLES for ending in ("", "s", "name", "id", "index", "path")):
        if found := [at for at, title in titles.items() if title == wanted]:
            if found[1:]:
                raise ValueError(f"two columns are named {heading.cell(found[0])!r}; rename one")
            return found[0]
    others = [at for at, title in titles.items() if title not in _SERIAL_TITLES]
    if len(others) > 1:
        names = ", ".join(repr(heading.cell(at)) for at in others)
        raise ValueError(f"any of the columns {names} might hold the labels; name that one 'label'")
    return next(iter(others), None)


def _words(title: str) -> set[str]:
    """Of a heading such as "GroundTruth_files", in lower case and with or without a plural's "s"."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", title)]
    return {*words, *(word.removesuffix("s") for word in words)}
