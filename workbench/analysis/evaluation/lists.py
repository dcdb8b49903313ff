"""Lists of `image label` lines, and tables with a column of images, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.errors import InputError

# Some of these Pillow cannot read. They are images all the same, and the user should hear that they were not scored.
_ENDING = r"\.(?:jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|hei[cf]|p[bgpn]m|jp2|jxl|tga)"
_IMAGE = re.compile(rf".+{_ENDING}", re.IGNORECASE | re.DOTALL)
_SPACED = re.compile(rf"""(["']?)(.+?{_ENDING})\1(?:\s+(["']?)(.*)\3)?""", re.IGNORECASE)
_LABEL_TITLES = ("label", "class", "category", "target", "truth", "groundtruth", "mask", "reference", "text")
_SERIAL_TITLES = ("", "id", "index", "no", "row", "imageid", "unnamed0")


class Line(NamedTuple):
    number: int
    cells: Sequence[str]

    @property
    def image_column(self) -> int | None:
        return next((at for at, cell in enumerate(self.cells) if is_image(cell)), None)

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def __str__(self) -> str:
        return f"line {self.number}, {' '.join(filter(None, self.cells))[:80]!r},"


def is_image(name: str) -> bool:
    return bool(_IMAGE.fullmatch(name))


def read_list(path: Path) -> tuple[dict[str, str], list[str]]:
    """Each image's label, which is "" if it has none, and notes for the user."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        return _labels(_split(text.replace("\xa0", " ")), path.name)
    except OSError as problem:
        raise InputError(f"cannot read {str(path)!r}: {problem.strerror}") from problem
    except UnicodeError as problem:
        raise InputError(
            f"{str(path)!r} is not UTF-8 text; save the list as 'CSV UTF-8', or name a folder"
        ) from problem
    except (ValueError, csv.Error) as problem:
        raise InputError(f"cannot read the list {str(path)!r}: {problem}") from problem


def _split(text: str) -> list[Line]:
    """The lines that hold anything, split in the way that sets the most images apart from what is beside them."""

    def by(delimiter: str, text: str) -> list[Line]:
        if delimiter == " ":
            lines = enumerate(map(str.strip, text.split("\n")), 1)
            return [Line(n, [m[2], m[4] or ""] if (m := _SPACED.fullmatch(line)) else [line]) for n, line in lines]
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return [Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]

    def fit(delimiter: str) -> int:
        return sum(len(line.cells) > 1 and line.image_column is not None for line in by(delimiter, text[:50_000]))

    lines = by(max("\t;,| ", key=fit), text)
    return [line for line in lines if any(line.cells) and not line.cells[0].startswith("# ")]


def _labels(lines: list[Line], file: str) -> tuple[dict[str, str], list[str]]:
    start = next((at for at, line in enumerate(lines) if line.image_column is not None), None)
    if start is None:
        raise ValueError("no line names an image; each should be like 'cats/1.jpg cat', with the file's ending")
    heading = lines[start - 1] if start else Line(0, [])
    rows = [line for line in lines[start:] if line.cells != heading.cells]  # joined files repeat their heading
    images = rows[0].image_column
    column = _label_column(heading, rows, images)
    labels: dict[str, str] = {}
    for line in rows:
        name = line.cell(images).replace("\\", "/").removeprefix("./")
        if not is_image(name):
            raise ValueError(f"{line} does not name an image as line {rows[0].number} does; correct or remove it")
        if name in labels:
            raise ValueError(f"{line} names an image for the second time; keep one of the two lines")
        labels[name] = line.cell(column)
    # A misspelt first row looks like a heading, and must not vanish unremarked.
    doubtful = [line for line in lines[:start] if any(re.search(r"\w\.[a-zA-Z]{2,4}\b", cell) for cell in line.cells)]
    return labels, [f"{file}: {line} names no image and is left out" for line in doubtful]


def _label_column(heading: Line, rows: list[Line], images: int | None) -> int | None:
    filled = sorted({at for line in rows for at, cell in enumerate(line.cells) if cell and at != images})
    titles = {at: re.sub(r"[\W_]", "", heading.cell(at)).lower() for at in filled}
    if len(heading.cells) < 2 or not any(title.isalpha() for title in titles.values()):
        if len(filled) > 1:
            long = next((line for line in rows if line.cell(filled[-1])), rows[0])
            raise ValueError(f"{long} has more than an image and a label; put a heading with 'label' over the columns")
        return next(iter(filled), None)
    if stray := next((line for line in rows if any(line.cells[len(heading.cells) :])), None):
        raise ValueError(f"{stray} has more cells than the heading; put a name that holds the separator in quotes")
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
