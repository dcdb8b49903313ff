"""What the heads of detectors share: the forms and units of their boxes, and the checks on them."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.errors import InputError
from workbench.tensors.types import Array
from workbench.vision.heads.head import MisfitError
from workbench.vision.heads.scores import are_probabilities
from workbench.vision.results import Detections, Prediction

ALREADY_SUPPRESSED = 1.0  # the `max_overlap` of a model that thins out its own boxes


def from_centres(boxes: Array) -> Array:
    """Corners, from rows of centre and size."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def unit_of(raw: Prediction, corners: Array, scores: Array) -> Array:
    """What to divide an (x, y) by to get fractions of the input: boxes come in those already, or in its pixels.

    Rows that score nothing only fill the table, and say nothing of the unit.
    """
    reaches = np.abs(corners[scores > 0]).max(1, initial=0)
    in_pixels = len(reaches) and np.median(reaches) > 3
    return np.array(raw.placement.input_size[::-1] if in_pixels else (1, 1))


def as_fractions(raw: Prediction, corners: Array, scores: Array) -> Array:
    return np.asarray(corners / np.tile(unit_of(raw, corners, scores), 2))


def check_scores(scores: Array) -> None:
    if not are_probabilities(scores):
        raise MisfitError("the scores are not all between 0 and 1")


def check_corners(corners: Array) -> None:
    if ordered_share(corners) < 0.9:
        raise MisfitError("the boxes are not corners, but perhaps offsets from anchors that only the author knows")


def check_classes(raw: Prediction, classes: Array) -> None:
    if not are_whole(classes):
        raise MisfitError("the classes are not whole numbers")
    if raw.labels and classes.max(initial=0) >= len(raw.labels):
        raise InputError(
            f"the model found class {classes.max():.0f}, but the labels end at class {len(raw.labels) - 1}; "
            "pass labels= with one name for each class, or labels=[] to see the classes' numbers"
        )


def finished(raw: Prediction, corners: Array, scores: Array, classes: Array, **more: Any) -> Detections:
    """From rows that each have one class, and that the model has thinned out itself. `corners` are fractions."""
    found = scores > 0
    check_scores(scores[found])
    check_corners(corners[found & (scores >= 0.1 * scores.max(initial=0))])
    check_classes(raw, classes[found])
    detections = Detections.of(raw, corners, scores, np.where(found, classes, 0), **more)
    return replace(detections, max_overlap=ALREADY_SUPPRESSED)


def ordered_share(corners: Array) -> float:
    return float((corners[:, 2:] >= corners[:, :2]).all(1).mean()) if len(corners) else 1.0


def are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())
