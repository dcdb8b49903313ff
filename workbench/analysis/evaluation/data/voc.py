"""Pascal VOC's annotations: an XML file for each image."""

import math
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from workbench.analysis.evaluation.data.folders import pair_files, refuse_shared_partners
from workbench.analysis.evaluation.data.types import (
    Annotation,
    Data,
    DrawnBox,
    Images,
    Legend,
    Role,
    Size,
    ordered_corners,
)
from workbench.errors import InputError
from workbench.wording import some

_OWN_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)


def read_voc(images: Images, truth: Path, files: list[str]) -> Data:
    """`files` are the XML files within `truth`. An image that has none has no label."""
    labels = pair_files(images.names, files, truth)
    if not any(labels.values()):
        labels = _paired_by_content(images, truth, files)
    refuse_shared_partners(labels, truth)
    annotations = {file: _annotation(truth, file) for file in labels.values() if file}
    boxes = [box for annotation in annotations.values() for box in annotation.boxes]
    # VOC counts pixels from 1, so a box's left edge is at xmin - 1. Tools that give the edges themselves show by a 0.
    if all(min(box.corners) > 0 for box in boxes):
        annotations = {file: _from_first_pixels(annotation) for file, annotation in annotations.items()}
    legend = None
    if {box.label for box in boxes} == set(_OWN_CLASSES):  # then a model's other classes were never annotated
        legend = Legend(_OWN_CLASSES, {name: position for position, name in enumerate(_OWN_CLASSES)})
    return Data(images.folder, labels, "annotations", truth, images.notes, legend, annotations)


def _paired_by_content(images: Images, truth: Path, files: list[str]) -> dict[str, str]:
    """By each file's <filename>, which is only the second choice because it is often stale."""
    named: dict[str, str] = {}
    for file in files:
        try:
            name = _text(_parsed(truth / file), "filename").replace("\\", "/").rpartition("/")[2]
        except ValueError as problem:
            raise InputError(f"cannot read {str(truth / file)!r}: {problem}") from problem
        if name and named.setdefault(name, file) != file:
            raise InputError(f"in {str(truth)!r}, {named[name]!r} and {file!r} both describe {name!r}; keep one")
    labels = {name: named.get(name.rpartition("/")[2], "") for name in images.names}
    if not any(labels.values()):
        raise InputError(f"no file in {str(truth)!r}, such as {files[0]!r}, is named like {some(images.names)}")
    return labels


def _annotation(truth: Path, file: str) -> Annotation:
    try:
        root = _parsed(truth / file)
        return Annotation([_box(each) for each in root.findall("object")], _size(root))
    except ValueError as problem:
        return Annotation(problem=f"cannot read its boxes in {file!r}: {problem}")


def _parsed(path: Path) -> Element:
    """With tags in lower case and without a namespace."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except OSError as problem:
        raise ValueError(problem.strerror) from problem
    except (ElementTree.ParseError, LookupError) as problem:
        raise ValueError(f"it is not XML in UTF-8, or in the encoding that it states ({problem})") from problem
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"it starts with <{root.tag}>, and Pascal VOC's files start with <annotation>")
    return root


def _box(element: Element) -> DrawnBox:
    """Of the object itself, and not of a <part> such as a person's head."""
    name = _text(element, "name")
    if not name:
        raise ValueError("an <object> has no <name>")
    corners = (_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
    is_difficult = _text(element, "difficult").lower() in ("1", "1.0", "true", "yes")
    return DrawnBox(name, ordered_corners(*corners), Role.DIFFICULT if is_difficult else Role.COUNTED)


def _size(root: Element) -> Size | None:
    if not _text(root, "size/width") or not _text(root, "size/height"):
        return None
    size = round(_number(root, "size/width")), round(_number(root, "size/height"))
    return size if min(size) > 0 else None


def _from_first_pixels(annotation: Annotation) -> Annotation:
    boxes = []
    for box in annotation.boxes:
        left, top, right, bottom = box.corners
        boxes.append(box._replace(corners=(left - 1, top - 1, right, bottom)))
    return annotation._replace(boxes=boxes)


def _number(element: Element, path: str) -> float:
    text = _text(element, path)
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"<{path}> is {text!r}, not a number" if text else f"an <object> has no <{path}>")
    return number


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
