"""YOLO's data sets: a text file of boxes for each image, and a `data.yaml` that names the images and the classes."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from workbench.analysis.evaluation.data.folders import (
    child_named,
    common_folder,
    images_in,
    locate,
    refuse_repeats,
    refuse_shared_partners,
)
from workbench.analysis.evaluation.data.lists import read_list
from workbench.analysis.evaluation.data.types import Annotation, Data, DrawnBox, Images, Legend
from workbench.delimited import read_text
from workbench.errors import InputError
from workbench.formats.yaml_text import load_yaml
from workbench.vision.labels import read_labels
from workbench.vision.labels.numbering import MAX_CLASSES

YAML_ENDINGS = (".yaml", ".yml")
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")  # labelImg's, CVAT's and Roboflow's
_SPLITS = ("val", "validation", "valid", "test")
_NULL = ("", "~", "null", "None")  # the loader gives every value as text
_OVERHANG = 0.01  # how far outside 0..1 Ultralytics lets a coordinate lie


class Description(NamedTuple):
    """What a `data.yaml` says. Its `download` script is never run."""

    file: Path
    fields: Mapping[str, Any]
    legend: Legend | None

    @property
    def split(self) -> str | None:
        """The key of the images to evaluate."""
        return next((key for key in _SPLITS if key in self.fields), None)

    @property
    def has_keypoints(self) -> bool:
        return "kpt_shape" in self.fields


def read_description(file: Path) -> Description:
    try:
        document = load_yaml(read_text(file, repr(str(file))))
        if not isinstance(document, dict):
            raise ValueError("it is not a table with the keys 'val' and 'names'")
        fields = {key.lower(): value for key, value in document.items() if value not in _NULL}
        return Description(file, fields, _legend(fields))
    except (yaml.YAMLError, ValueError, TypeError, AttributeError) as problem:
        cause = " ".join(str(problem).split())
        raise InputError(f"cannot read {str(file)!r} as a YOLO data set: {cause}") from problem


def description_in(folder: Path) -> Description | None:
    """The folder's `data.yaml`, or its only YAML file that names classes."""
    if usual := child_named(folder, "data.yaml", "data.yml", "dataset.yaml", "dataset.yml"):
        return read_description(usual)
    files = [file for ending in YAML_ENDINGS for file in folder.glob(f"[!.]*{ending}") if file.is_file()]
    files = [file for file in files if re.search(rb"(?m)^names:", file.read_bytes())]
    return read_description(files[0]) if len(files) == 1 else None


def _legend(fields: Mapping[str, Any]) -> Legend | None:
    given = fields.get("names")
    count = _class_number(fields.get("nc", "0"), "nc")
    if isinstance(given, dict):
        by_number = {_class_number(key, "a key of names"): name for key, name in given.items()}
        names = [by_number.get(number, "") for number in range(max(by_number, default=-1) + 1)]
    else:
        names = [""] * count if given is None else given
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("names must be a list, such as [cat, dog]")
    if count and count != len(names):
        raise ValueError(f"nc is {count}, but there are {len(names)} names")
    if not names:
        return None
    positions = dict(Legend.counting(names).positions)
    for stored, meant in fields.get("label_mapping", {}).items():  # for the values in masks
        is_void = meant in ("ignore_label", "255", *_NULL)
        positions[stored] = None if is_void else _class_number(meant, "a class in label_mapping", len(names))
    return Legend(names, positions)


def _class_number(text: Any, what: str, limit: int = MAX_CLASSES) -> int:
    if not re.fullmatch(r"\d+(\.0*)?", str(text)) or float(text) >= limit:
        raise ValueError(f"{what} is {text!r}, not a whole number below {limit:,}")
    return int(float(text))


def described_images(description: Description) -> Images:
    """Those of the validation split. Each of its entries is a folder, or a text file that lists images."""
    file = description.file
    split = description.split
    if split is None:
        raise InputError(f"{str(file)!r} has no 'val' or 'test' images; name the folder of the images instead")
    entries = description.fields[split]
    places = [_place(description, str(entry)) for entry in (entries if isinstance(entries, list) else [entries])]
    parts = [images_in(place) if place.is_dir() else _listed_images(place) for place in places]
    if not parts:
        raise InputError(f"{split!r} in {str(file)!r} is an empty list")
    folder = common_folder(part.folder for part in parts)
    names = [Path(os.path.relpath(part.folder / name, folder)).as_posix() for part in parts for name in part.names]
    refuse_repeats(names, f"{split!r} of {str(file)!r}", lambda at: f"entry {at + 1}")
    notes = (f"these are the {split!r} images of {file.name}", *(note for part in parts for note in part.notes))
    return Images(folder, names, notes)


def _listed_images(file: Path) -> Images:
    entries, _ = read_list(file, file.parent)
    return locate(file.parent, [entry.image for entry in entries])


def _place(description: Description, entry: str) -> Path:
    """Where an entry leads. `path` often names a folder on the author's machine, so the file's own is tried too."""
    here = description.file.parent
    entry = entry.replace("\\", "/")
    root = Path(str(description.fields.get("path", ".")).replace("\\", "/")).expanduser()
    candidates = [here / root / entry, here / entry, here.parent / root / entry, here / "datasets" / root / entry]
    if entry.startswith("../"):  # Roboflow writes "../valid/images" for a folder beside the file
        candidates.insert(0, here / entry.removeprefix("../"))
    parts = entry.strip("/").split("/")
    candidates += [root / entry, *(here.joinpath(*parts[start:]) for start in range(1, len(parts) - 1))]
    for candidate in candidates:
        if candidate.exists():
            return Path(os.path.abspath(candidate))  # noqa: PTH100 (links must not be followed)
    raise InputError(f"{str(description.file)!r} names {entry!r}, which is not in {str(here / root)!r}; correct 'path'")


def read_yolo(images: Images, truth: Path, files: Mapping[str, str], description: Description | None) -> Data:
    """`files` names each image's text file within `truth`. One that is missing means that there is nothing to find."""
    refuse_shared_partners(dict(files), truth)
    description = description or _description_above(truth)
    legend = (description and description.legend) or _legend_beside(truth)
    tables: dict[str, list[list[float]]] = {}
    annotations = {}
    for file in files.values():
        try:
            tables[file] = _numbers(truth / file) if os.path.lexists(truth / file) else []
        except (ValueError, InputError) as problem:
            annotations[file] = Annotation(problem=f"cannot read its boxes in {file!r}: {problem}")
    lines = [line for table in tables.values() for line in table]
    has_keypoints = description.has_keypoints if description else _shows_keypoints(lines, truth)
    may_count_from_one = all(line[0] for line in lines)  # which is settled later
    last_class = len(legend.names) - 1 + may_count_from_one if legend else math.inf
    for file, table in tables.items():
        try:
            if strays := [int(line[0]) for line in table if line[0] > last_class]:
                raise ValueError(f"it has class {strays[0]}, but the data's classes are 0 to {last_class}")
            annotations[file] = Annotation([_box(line, has_keypoints) for line in table], in_fractions=True)
        except ValueError as problem:
            annotations[file] = Annotation(problem=f"cannot read its boxes in {file!r}: {problem}")
    notes = list(images.notes)
    if missing := sum(not os.path.lexists(truth / file) for file in files.values()):
        notes.append(f"images with no text file count as having no objects: {missing:,} of {len(files):,}")
    return Data(images.folder, files, "annotations", truth, tuple(notes), legend, annotations)


def _description_above(truth: Path) -> Description | None:
    """As from `labels`, `labels/val` or `valid/labels`, but not from a folder that holds several data sets."""
    return next(filter(None, map(description_in, _own_folders(truth))), None)


def _legend_beside(truth: Path) -> Legend | None:
    file = next(filter(None, (child_named(folder, *NAME_FILES) for folder in _own_folders(truth))), None)
    return Legend.counting(read_labels(file)) if file else None


def _own_folders(truth: Path) -> list[Path]:
    names = [name.lower() for name in truth.parts[-2:]]
    is_in_split = names[0] == "labels" or names[0].startswith(("train", "val", "test"))
    return [truth, truth.parent, truth.parent.parent] if is_in_split else [truth, truth.parent]


def _numbers(path: Path) -> list[list[float]]:
    """Of each line. One that is repeated counts once, as in Ultralytics."""
    table: dict[tuple[float, ...], None] = {}
    for number, line in enumerate(read_text(path, "the file").split("\n"), 1):
        cells = _cells(line.partition("#")[0])
        if not cells:
            continue
        try:
            numbers = tuple(map(float, cells))
        except ValueError:
            numbers = ()
        if len(numbers) < 5 or not all(map(math.isfinite, numbers)) or numbers[0] % 1 or numbers[0] < 0:
            raise ValueError(f"line {number}, {line[:60]!r}, is not a class's number and four or more coordinates")
        table[numbers] = None
    return [list(numbers) for numbers in table]


def _cells(line: str) -> list[str]:
    """Commas stand between the numbers if nothing else does. Otherwise they are decimal commas."""
    cells = [cell.strip(',"') for cell in re.split(r"[\s;|]+", line)]
    cells = list(filter(None, cells))
    if len(cells) >= 5:
        return [cell.replace(",", ".") for cell in cells]
    return [part.strip('"') for cell in cells for part in cell.split(",")]


def _shows_keypoints(lines: Sequence[Sequence[float]], truth: Path) -> bool:
    """Whether long lines hold a box and its keypoints, rather than an outline, where no `data.yaml` says."""
    lengths = {len(line) for line in lines}
    if len(lengths) != 1 or (length := lengths.pop()) < 7:
        return False
    if (length - 5) % 3 == 0 and all(set(line[7::3]) <= {0, 1, 2} for line in lines):  # x, y and visibility
        return True
    if length % 2 and all(map(_has_points_within_box, lines)):
        raise InputError(
            f"the lines in {str(truth)!r} may be outlines, or boxes with keypoints; put a data.yaml with 'names' "
            "beside that folder, and give it 'kpt_shape' if they are keypoints"
        )
    return False


def _has_points_within_box(line: Sequence[float]) -> bool:
    _, centre_x, centre_y, width, height = line[:5]
    points = [(x, y) for x, y in zip(line[5::2], line[6::2], strict=True) if x > 0 or y > 0]
    return all(abs(x - centre_x) <= 0.55 * width and abs(y - centre_y) <= 0.55 * height for x, y in points)


def _box(line: Sequence[float], has_keypoints: bool) -> DrawnBox:
    """From a centre and a size, or around an outline's points."""
    label = str(int(line[0]))
    coordinates = line[1:5] if has_keypoints else line[1:]
    if len(coordinates) % 2:
        raise ValueError(
            f"a line has {len(line)} numbers; a box has 5, and an outline has a class and pairs of x and y"
        )
    if max(coordinates) > 1 + _OVERHANG or min(coordinates) < -_OVERHANG:
        raise ValueError(f"the coordinates {list(coordinates[:4])} are not fractions of the image's sides, from 0 to 1")
    if len(coordinates) > 4:
        xs = coordinates[0::2]
        ys = coordinates[1::2]
        return DrawnBox(label, (min(xs), min(ys), max(xs), max(ys)))
    centre_x, centre_y, width, height = coordinates
    return DrawnBox(label, (centre_x - width / 2, centre_y - height / 2, centre_x + width / 2, centre_y + height / 2))
