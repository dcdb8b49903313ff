"""COCO's annotation files, as its own tools and others write them."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.analysis.evaluation.data.folders import locate, refuse_repeats
from workbench.analysis.evaluation.data.types import Annotation, Data, DrawnBox, Legend, Role, Size, ordered_corners
from workbench.errors import InputError
from workbench.wording import plural, some

BOXES_PER_CLASS = 100  # in one image, as in pycocotools
_FLAGS = {"": False, "none": False, "0": False, "false": False, "1": True, "true": True}


class Coco(NamedTuple):
    """`files` and `annotations` are by the image's id."""

    files: dict[str, str]
    annotations: dict[str, Annotation]
    legend: Legend
    notes: tuple[str, ...]


def read_coco_data(file: Path, folder: Path) -> Data:
    """The images that an annotation file lists, with paths that start at `folder`, and their boxes."""
    coco = read_coco(file)
    ids = list(coco.files)
    images = locate(folder, list(coco.files.values()))
    refuse_repeats(images.names, repr(str(file)), lambda at: f"the id {ids[at]}")
    has_boxes = any(annotation.boxes for annotation in coco.annotations.values())
    labels = {name: image * has_boxes for name, image in zip(images.names, ids, strict=True)}
    notes = (*coco.notes, *images.notes)
    return Data(images.folder, labels, "annotations", file, notes, coco.legend, coco.annotations, BOXES_PER_CLASS)


def read_coco(file: Path) -> Coco:
    try:
        document = json.loads(file.read_bytes())
        if not isinstance(document, dict):
            raise ValueError("it does not have 'images', 'categories' and 'annotations'")
        return _parsed(document)
    except OSError as problem:
        raise InputError(f"cannot read {str(file)!r}: {problem.strerror}") from problem
    except KeyError as problem:
        raise InputError(f"cannot read {str(file)!r} as COCO boxes: the field {problem} is missing") from problem
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as problem:
        raise InputError(f"cannot read {str(file)!r} as COCO boxes: {problem}") from problem


def _parsed(document: Mapping[str, Any]) -> Coco:
    files = _by_id(document["images"], "file_name", "images")
    if not files:
        raise ValueError("it lists no images")
    sizes = {_id(image["id"]): _size(image) for image in document["images"]}
    categories = _by_id(document["categories"], "name", "categories")
    boxes: dict[str, list[DrawnBox]] = {image: [] for image in files}
    seen = set()
    strays = []
    for entry in document.get("annotations") or ():
        image = _id(entry["image_id"])
        box = _box(entry)
        if box.label not in categories:
            raise ValueError(f"it has boxes of category {box.label}, which it does not list")
        identity = (image, box, str(entry.get("id")))
        if image not in files:
            strays.append(image)
        elif entry.get("id") is None or identity not in seen:  # files that were joined may repeat an entry
            seen.add(identity)
            boxes[image].append(box)
    if strays and not seen:
        raise ValueError(f"its boxes belong to the image ids {some(dict.fromkeys(strays))}, which it does not list")
    annotations = {image: Annotation(boxes[image], sizes[image]) for image in files}
    _refuse_other_box_forms(list(annotations.values()))
    order = sorted(categories, key=id_order)
    legend = Legend([categories[each] for each in order], {each: position for position, each in enumerate(order)})
    notes = (f"left out, as their images are not listed: {plural(len(strays), 'annotation')}",) if strays else ()
    return Coco(files, annotations, legend, notes)


def id_order(identifier: str) -> tuple[float, str]:
    """Sorts whole numbers by their value, and before any other ids."""
    return (int(identifier) if re.fullmatch(r"-?\d{1,30}", identifier) else math.inf), identifier


def _id(value: object) -> str:
    """1, 1.0 and "1" are the same id."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", str(value).strip())


def _by_id(entries: Sequence[Mapping[str, Any]], field: str, kind: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for entry in entries:
        identifier = _id(entry["id"])
        value = str(entry[field])
        if values.setdefault(identifier, value) != value:
            raise ValueError(
                f"the {kind} {values[identifier]!r} and {value!r} both have the id {identifier}, so their boxes "
                "cannot be told apart; give each an id of its own"
            )
    return values


def _size(image: Mapping[str, Any]) -> Size | None:
    try:
        width = round(float(image["width"]))
        height = round(float(image["height"]))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None  # it serves only as a check
    return (width, height) if width > 0 and height > 0 else None


def _box(entry: Mapping[str, Any]) -> DrawnBox:
    what = f"a box of image {_id(entry['image_id'])}"
    outlines = entry.get("segmentation")
    if not entry.get("bbox") and outlines and isinstance(outlines, list):
        points = [float(number) for outline in outlines for number in outline]
        corners = min(points[0::2]), min(points[1::2]), max(points[0::2]), max(points[1::2])
    elif isinstance(entry["bbox"], list) and len(entry["bbox"]) == 4:
        left, top, width, height = map(float, entry["bbox"])
        if not math.isfinite(left + top + width + height):
            raise ValueError(f"{what}, {entry['bbox']}, is not finite")
        corners = ordered_corners(left, top, left + width, top + height)
    else:
        raise ValueError(f"{what} is {entry['bbox']!r}, not [left, top, width, height]")
    is_crowd = _FLAGS.get(_id(entry.get("iscrowd")).lower())
    if is_crowd is None:
        raise ValueError(f"{what} has iscrowd {entry['iscrowd']!r}, not 0 or 1")
    return DrawnBox(_id(entry["category_id"]), corners, Role.CROWD if is_crowd else Role.COUNTED)


def _refuse_other_box_forms(annotations: Sequence[Annotation]) -> None:
    """Converters sometimes leave `bbox` as they found it: as fractions, or as two corners."""
    advice = "; COCO's bbox is [left, top, width, height] in pixels"
    boxes = [(box.corners, annotation.size) for annotation in annotations for box in annotation.boxes]
    if boxes and all(max(corners) <= 1.5 for corners, _ in boxes):
        raise ValueError("its boxes seem to be fractions of the image's sides" + advice)
    sized = [(corners, size) for corners, size in boxes if size]
    overhanging = sum(not _fits(right, bottom, size) for (_, _, right, bottom), size in sized)
    fit_as_corners = all(
        right - left > left and bottom - top > top and _fits(right - left, bottom - top, size)
        for (left, top, right, bottom), size in sized
    )
    if fit_as_corners and overhanging > len(sized) / 10:
        raise ValueError("its boxes reach far out of their images, and seem to be [left, top, right, bottom]" + advice)


def _fits(x: float, y: float, size: Size) -> bool:
    """Whether a point is within the image or close to it, as it is stored or turned by a quarter."""
    return max(x, y) <= 1.05 * max(size) and min(x, y) <= 1.05 * min(size)
