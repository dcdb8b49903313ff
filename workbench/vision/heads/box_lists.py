"""Detectors that give their objects' boxes, classes, masks and points as separate lists."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Output
from workbench.vision.heads.coordinates import (
    are_whole,
    as_fractions,
    finished,
)
from workbench.vision.heads.head import Match, MisfitError, Strength
from workbench.vision.heads.landmarks import BODY_EDGES, BODY_LABELS
from workbench.vision.heads.scores import sigmoid
from workbench.vision.results import Detections, Prediction
from workbench.vision.results.masks import Masks
from workbench.vision.side_inputs import TARGET_SIZE

_LARGEST_BOX_MASK = 112  # a side; Mask R-CNN's have 28


@dataclass(frozen=True)
class _Lists:
    """The indices of outputs that each have one entry for every object."""

    boxes: int
    scores: int
    classes: int
    masks: int | None = None
    points: int | None = None
    point_scores: int | None = None


def match_rtdetr(evidence: Evidence) -> Match | None:
    """Lists whose corners the model scales by an input of the picture's width and height."""
    lists = _find_lists(evidence)
    sizes = evidence.input_named(TARGET_SIZE)
    if lists is None or sizes is None:
        return None
    why = f"it takes {sizes!r}, and gives labels, boxes and scores"
    classes = Classes(evidence.outputs[lists.scores].class_count())
    return Match(Strength.NAMES, why, partial(_read_lists, lists, sizes), classes)


def match_torchvision(evidence: Evidence) -> Match | None:
    """Lists with no axis for the batch, whose corners are in pixels of the input. Class 0 is the background."""
    lists = _find_lists(evidence)
    if lists is None or evidence.input_named(TARGET_SIZE):
        return None
    boxes = evidence.outputs[lists.boxes]
    if len(boxes.shape) == 3 or not boxes.is_selection:
        strength = Strength.POSSIBLE
        why = "it gives lists of boxes, labels and scores"
    else:
        strength = Strength.GRAPH
        why = "it gives boxes, labels and scores of the objects that it picks, with no batch"
    classes = Classes(evidence.outputs[lists.scores].class_count(), background=True)
    return Match(strength, why, partial(_read_lists, lists, None), classes)


def match_lists(evidence: Evidence) -> Match | None:
    """The same from any other library. Classes count from 0."""
    lists = _find_lists(evidence)
    if lists is None:
        return None
    why = "it gives lists of boxes, classes and scores"
    return Match(Strength.SHAPES, why, partial(_read_lists, lists, None), Classes())


def match_mmdeploy(evidence: Evidence) -> Match | None:
    """`dets` of corners and a score, `labels`, and perhaps `masks`. RTMO has `keypoints` and no labels."""
    dets = next((each for each in evidence.outputs if len(each.shape) in (2, 3) and each.shape[-1] == 5), None)
    if dets is None:
        return None
    others = [each for each in evidence.outputs if each is not dets]
    labels = next((each for each in others if len(each.shape) == len(dets.shape) - 1), None)
    stacks = [each for each in others if len(each.shape) == len(dets.shape) + 1]
    points = next((each for each in stacks if each.shape[-1] == 3), None)
    masks = next((each for each in stacks if each is not points), None)
    is_named = dets.name in ("dets", "boxes")
    if labels is None and points is None and not is_named:
        return None
    why = f"{dets.name!r} has corners and a score for each object"
    read = partial(_read_mmdeploy, dets.index, _index(labels), _index(masks), _index(points))
    strength = Strength.GRAPH if dets.is_selection else Strength.SHAPES
    return Match(Strength.NAMES if is_named else strength, why, read, Classes())


def _find_lists(evidence: Evidence) -> _Lists | None:
    outputs = evidence.outputs
    tables = [each for each in outputs if len(each.shape) in (2, 3) and each.shape[-1] == 4]
    boxes = max(tables, key=lambda each: len(each.shape), default=None)  # four objects' scores have that width too
    if boxes is None:
        return None
    others = [each for each in outputs if each is not boxes]
    columns = [each for each in others if _has_one_number_for_each(each, boxes)]
    if len(columns) != 2:
        return None
    # Classes are integers, or are not named as scores, or come second.
    classes, scores = sorted(columns, key=lambda each: (each.is_real, "score" in each.name, -each.index))
    rank = len(boxes.shape)
    rest = [each for each in others if each not in columns]
    points = next((each for each in rest if len(each.shape) == rank + 1 and each.shape[-1] == 3), None)
    masks = next((each for each in rest if len(each.shape) > rank and each is not points), None)
    point_scores = next((each for each in rest if len(each.shape) == rank), None) if points else None
    return _Lists(boxes.index, scores.index, classes.index, _index(masks), _index(points), _index(point_scores))


def _has_one_number_for_each(output: Output, boxes: Output) -> bool:
    shape = output.shape
    if len(shape) == len(boxes.shape) and shape[-1] == 1:
        shape = shape[:-1]
    return 0 < len(shape) < len(boxes.shape) and shape[-1] in (None, boxes.shape[-2])


def _index(output: Output | None) -> int | None:
    return output.index if output else None


def _read_mmdeploy(dets: int, labels: int | None, masks: int | None, points: int | None, raw: Prediction) -> Detections:
    rows = raw.values[dets].reshape(-1, 5)
    classes = np.zeros(len(rows)) if labels is None else raw.values[labels].ravel()
    if len(classes) != len(rows):
        raise MisfitError(f"there are {len(rows)} boxes, but {len(classes)} labels")
    more = _masks_and_points(raw, masks, points, len(rows))
    return finished(raw, as_fractions(raw, rows[:, :4], rows[:, 4]), rows[:, 4], classes, min_score=0.3, **more)


def _read_lists(lists: _Lists, sizes: str | None, raw: Prediction) -> Detections:
    corners = raw.values[lists.boxes].reshape(-1, 4)
    scores = raw.values[lists.scores].ravel()
    classes = raw.values[lists.classes].ravel()
    if not len(corners) == len(scores) == len(classes):
        raise MisfitError(f"there are {len(corners)} boxes, but not as many scores and classes")
    if are_whole(scores) and not are_whole(classes):
        classes, scores = scores, classes
    more = _masks_and_points(raw, lists.masks, lists.points, len(scores))
    if lists.point_scores is not None:  # torchvision's are the peaks of its heat maps, as logits
        more["points"][..., 2] = sigmoid(raw.values[lists.point_scores].reshape(more["points"].shape[:2]))
    fractions = as_fractions(raw, corners, scores) if sizes is None else corners / np.tile(raw.feeds[sizes].ravel(), 2)
    return finished(raw, fractions, scores, classes, **more)


def _masks_and_points(raw: Prediction, masks: int | None, points: int | None, count: int) -> dict[str, Any]:
    """Options for `Detections.of`, from masks of probabilities and from points in pixels of the input."""
    more: dict[str, Any] = {}
    for at, what in (masks, "masks"), (points, "sets of points"):
        if at is not None and (given := math.prod(raw.values[at].shape[:-2])) != count:
            raise MisfitError(f"there are {count} boxes, but {given} {what}")
    if masks is not None:
        planes = raw.values[masks].reshape(count, *raw.values[masks].shape[-2:])
        per_box = planes.shape[1:] != raw.placement.input_size and max(planes.shape[1:]) <= _LARGEST_BOX_MASK
        more["masks"] = Masks(planes, np.arange(count), level=0.5, per_box=per_box)
    if points is not None:
        height, width = raw.placement.input_size
        more["points"] = raw.values[points].reshape(count, raw.values[points].shape[-2], 3) / (width, height, 1)
        more["edges"] = BODY_EDGES if more["points"].shape[1] == len(BODY_LABELS) else ()
    return more
