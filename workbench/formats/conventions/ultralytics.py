"""Ultralytics' metadata: ONNX properties, an archive at the end of a TFLite file, or `metadata.yaml` beside the rest.

YOLOv5's own repository keeps only `stride` and `names`, in the same places.
"""

import ast
import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.formats.conventions.neighbours import output_shapes, picture_shape, reading
from workbench.formats.files import ModelFile
from workbench.formats.yaml_text import load_yaml
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

_TASKS = {
    **dict.fromkeys(("detect", "segment", "pose", "obb"), "detection"),
    "classify": "classification",
    "semantic": "segmentation",
    "depth": "depth",
}
_ARCHIVED = ("metadata.json", "temp_meta.txt", "meta.txt")  # JSON today; a Python dict in earlier versions
_QUERIES = 300  # of RT-DETR
_MOST_BYTES = 2**24
_IMAGENET = ImageHints(range=(0, 1), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def read(source: SourceGraph, file: ModelFile) -> Metadata | None:
    if _is_theirs(source.metadata.properties):
        with reading("its Ultralytics metadata"):
            return _metadata(source.metadata.properties, source)
    if source.format.startswith("ONNX"):
        return None
    for name, data in _records(source, file):
        with reading(name):
            entries = load_yaml(data)  # which reads JSON and a printed dict too
            if isinstance(entries, dict) and _is_theirs(entries) and _suits(entries, source):
                return _metadata(entries, source)
    return None


def _records(source: SourceGraph, file: ModelFile) -> list[tuple[str, bytes]]:
    """The places where this format may have the metadata, each with its contents."""
    if source.format == "TFLite" and zipfile.is_zipfile(io.BytesIO(file.data)):
        return _archived(file.data)
    if picture_shape(source) is None:
        return []
    places = [("metadata.yaml", file.neighbour("metadata.yaml"))]
    if source.format.startswith("OpenVINO") and file.name:
        places.append((f"{file.stem}.yaml", file.neighbour(f"{file.stem}.yaml")))
    if source.format.startswith("Paddle"):
        places.append(("metadata.yaml", file.in_parent("metadata.yaml", folders=["inference_model"])))
    return [(name, data) for name, data in places if data is not None]


def _archived(data: bytes) -> list[tuple[str, bytes]]:
    with reading("the archive at its end"):
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                members = [each for each in archive.infolist() if each.filename.rpartition("/")[2] in _ARCHIVED]
                return [(each.filename, archive.read(each)) for each in members if each.file_size <= _MOST_BYTES]
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as problem:
            raise ValueError(problem) from problem


def _is_theirs(entries: Mapping[str, Any]) -> bool:
    return "names" in entries and ("stride" in entries or entries.get("author") == "Ultralytics")


def _suits(entries: Mapping[str, Any], source: SourceGraph) -> bool:
    """A file of so common a name may be another model's."""
    shape = picture_shape(source) or (None,)
    return None in shape[1:] or all(side in shape for side in _whole_numbers(entries.get("imgsz", "")))


def _metadata(entries: Mapping[str, Any], source: SourceGraph) -> Metadata:
    """The heads find `task`, `head` and `kpt_shape` among the properties, as text, whatever the format."""
    names = ast.literal_eval(entries["names"]) if isinstance(entries["names"], str) else entries["names"]
    by_class = {int(index): name for index, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    labels = tuple(str(by_class.get(index, "")) for index in range(len(by_class)))
    properties = {str(name): str(value) for name, value in entries.items()}
    is_classifier = any(len(shape) == 2 and shape[1] == len(labels) for shape in output_shapes(source))
    task = properties.get("task", "classify" if is_classifier else "detect")
    return Metadata(labels, _hints(properties, task, source), properties, _TASKS.get(task, ""))


def _hints(properties: Mapping[str, str], task: str, source: SourceGraph) -> ImageHints:
    sides = _whole_numbers(properties.get("imgsz", "")) or [224 if task == "classify" else 640]
    size = sides[0], sides[-1]
    hints = ImageHints(size, interpolation="bilinear", channels="RGB", range=(0, 1), resizer="opencv")
    if task == "classify" and "task" in properties:  # by torchvision's transforms
        fit = "crop" if size[0] == size[1] else "stretch"
        return replace(hints, fit=fit, crop_fraction=1.0, resizer="pillow", rounding="even")
    if task == "classify":
        return replace(hints, fit="crop", crop_fraction=1.0, **_IMAGENET.given)
    made_by = properties.get("head") or properties.get("description", "")
    if task == "depth" or re.search("rt-?detr", made_by, re.IGNORECASE):
        return replace(hints, fit="stretch")
    may_be_rtdetr = "task" in properties and "head" not in properties and "yolo" not in made_by.lower()
    has_anchors = any(shape[1:2] not in ((), (None,), (_QUERIES,)) for shape in output_shapes(source))
    if task == "detect" and may_be_rtdetr and not has_anchors:
        return hints  # the head will tell
    if "task" in properties and None in (picture_shape(source) or ())[1:]:
        return replace(hints, fit="within", multiple=max(_whole_numbers(properties.get("stride", "")) or [32]))
    return replace(hints, fit="letterbox")


def _whole_numbers(listed: Any) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", str(listed))]
