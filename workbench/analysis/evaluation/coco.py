"""COCO's annotation files, and its average precision, which `pycocotools` works out."""

import io
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from workbench.errors import InputError, UnsupportedError
from workbench.tensors.types import Array


def read_annotations(path: Path) -> dict[str, Any]:
    """The images, categories and boxes, with every field that `pycocotools` reads and no others."""
    if find_spec("pycocotools") is None:
        raise UnsupportedError("COCO annotations need pycocotools: pip install 'nn-workbench[coco]'")
    try:
        document = json.loads(path.read_bytes())
        return {
            "info": {},
            "images": [{"id": each["id"], "file_name": str(each["file_name"])} for each in document["images"]],
            "categories": [{"id": each["id"], "name": str(each["name"])} for each in document["categories"]],
            # pycocotools takes an id of 0 for "no match", so the boxes are numbered anew from 1.
            "annotations": [_box(number, each) for number, each in enumerate(document["annotations"], 1)],
        }
    except OSError as problem:
        raise InputError(f"cannot read {str(path)!r}: {problem.strerror}") from problem
    except KeyError as problem:
        raise InputError(f"{str(path)!r} is not a file of COCO boxes: the field {problem} is missing") from problem
    except (ValueError, TypeError) as problem:
        raise InputError(f"{str(path)!r} is not a file of COCO boxes: {problem}") from problem


def average_precisions(
    annotations: Mapping[str, Any], images: Sequence[Any], detections: Sequence[Mapping[str, Any]]
) -> dict[Any, Array]:
    """For each category that has a box in `images`: its average precision at the overlaps 0.5, 0.55, ... 0.95."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with redirect_stdout(io.StringIO()):  # it reports each step
        truth, found = COCO(), COCO()
        truth.dataset = annotations
        found.dataset = {**annotations, "annotations": [_box(n, each) for n, each in enumerate(detections, 1)]}
        truth.createIndex()
        found.createIndex()
        scoring = COCOeval(truth, found, "bbox")
        options = scoring.params
        options.imgIds, options.areaRng, options.maxDets = images, options.areaRng[:1], options.maxDets[-1:]
        scoring.evaluate()
        scoring.accumulate()
    precisions = scoring.eval["precision"][..., 0, 0].mean(1).T  # [categories, overlaps]; -1 where there is no truth
    return {category: row for category, row in zip(options.catIds, precisions, strict=True) if row[0] >= 0}


def _box(number: int, given: Mapping[str, Any]) -> dict[str, Any]:
    left, top, width, height = map(float, given["bbox"])
    if not math.isfinite(left + top + width + height):
        raise ValueError(f"the box {given['bbox']} is not finite")
    return {
        "id": number,
        "image_id": given["image_id"],
        "category_id": given["category_id"],
        "bbox": [left, top, width, height],
        "area": given.get("area", width * height),
        "iscrowd": given.get("iscrowd", 0),
        "score": given.get("score"),
    }
