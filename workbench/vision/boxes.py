"""Reads the tensors in which detectors give their boxes."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

import numpy as np

from workbench.errors import InputError
from workbench.tensors.types import Array, Shape
from workbench.vision.class_names import match_labels, starts_with_background
from workbench.vision.results import Detections, Prediction

YOLO_STRIDES = ((8, 16, 32), (16, 32), (4, 8, 16, 32), (8, 16, 32, 64))
MAX_FINISHED_ROWS = 1000  # a longer table has a row for each anchor, not for each object


class BoxFormat(Enum):
    COUNTED = "boxes, classes, scores and a count"  # TFLite_Detection_PostProcess
    ROWS = "1x1xNx7 rows"  # Caffe's and OpenVINO's DetectionOutput
    PAIR = "Nx4 boxes with their scores"
    YOLO = "a YOLO tensor"


def box_format(shapes: Sequence[Shape | None], input_size: tuple[int, int]) -> BoxFormat | None:
    """The format that outputs of these shapes are in, if any."""
    known = [shape or () for shape in shapes]
    first, has_corners = known[0], any(len(shape) in (2, 3) and shape[-1] == 4 for shape in known)
    if has_corners and len(known) == 4 and any(set(shape) <= {1, None} and len(shape) < 2 for shape in known):
        return BoxFormat.COUNTED
    if has_corners and len(known) in (2, 3):
        return BoxFormat.PAIR
    if len(first) == 4 and first[1] == 1 and first[3] == 7 and first[2] != 7:
        return BoxFormat.ROWS
    if len(first) == 3:
        cells = [sum(-(-input_size[0] // s) * -(-input_size[1] // s) for s in strides) for strides in YOLO_STRIDES]
        for rows, columns in (first[1:], first[:0:-1]):
            if (columns or 0) > 4 and rows in (*cells, *(3 * count for count in cells)) and min(input_size) > 64:
                return BoxFormat.YOLO
        if first[2] == 6:
            return BoxFormat.YOLO
    return None


def decode_boxes(raw: Prediction) -> Detections:
    kind = box_format([value.shape for value in raw.values], raw.placement.input_size)
    if kind is BoxFormat.COUNTED:
        return _counted(raw)
    if kind is BoxFormat.ROWS:
        return _rows(raw)
    if kind is BoxFormat.PAIR:
        return _pair(raw)
    if raw.values[0].ndim == 3 and len(raw.values[0]) == 1:
        return _yolo(raw)
    raise InputError(f"they are not {' or '.join(kind.value for kind in BoxFormat)}")


def _counted(raw: Prediction) -> Detections:
    boxes, rest = _split_off_corners(raw.values)
    position = next(index for index, value in reversed(list(enumerate(rest))) if value.ndim < 2 and value.size == 1)
    count = int(np.nan_to_num(rest.pop(position)).clip(0, len(boxes)).item())
    columns = [value.ravel()[:count] for value in rest]  # what lies beyond the count was never written
    # TensorFlow 1's converter puts the boxes first and classes before scores; TensorFlow 2's does neither.
    scores, classes = _scores_and_classes(*(columns[::-1] if raw.values[0].ndim == 3 else columns))
    return _finished(raw, boxes[:count, [1, 0, 3, 2]], scores, classes)


def _rows(raw: Prediction) -> Detections:
    rows = raw.values[0].reshape(-1, 7)
    rows = rows[np.logical_and.accumulate(rows[:, 0] >= 0)]  # an image number of -1 ends the list
    labels = raw.labels if starts_with_background(raw.labels) else ("background", *raw.labels)  # it is always class 0
    return _finished(replace(raw, labels=labels), rows[:, 3:], rows[:, 2], rows[:, 1])


def _pair(raw: Prediction) -> Detections:
    corners, rest = _split_off_corners(raw.values)
    if any(len(corners) not in value.shape or value.size < len(corners) for value in rest):
        raise InputError(f"there are {len(corners)} boxes, but not as many scores")
    if len(rest) == 2:
        return _finished(raw, corners, *_scores_and_classes(rest[0].ravel(), rest[1].ravel()))
    scores = rest[0]
    if scores.ndim == 3 and scores.shape[1] != len(corners):
        scores = scores.transpose(0, 2, 1)
    scores = scores.reshape(len(corners), -1 if scores.size else 1)
    has_background = scores.shape[1] > 1 and np.allclose(scores.sum(1), 1, atol=0.02)
    return _best_classes(raw, corners, scores, has_background)


def _yolo(raw: Prediction) -> Detections:
    """Version 5 has a row an anchor: centre, size, objectness, classes. Version 8 has columns, and no objectness."""
    table = raw.values[0][0]
    if table.shape[1] == 6 and len(table) <= MAX_FINISHED_ROWS and _are_whole(table[:, 5]):  # with suppression built in
        return _finished(raw, table[:, :4], table[:, 4], table[:, 5])
    has_objectness = table.shape[0] > table.shape[1]
    table = table if has_objectness else table.T
    if table.shape[1] < 5 + has_objectness:
        raise InputError("a YOLO tensor has a centre, a size and at least one score for each anchor")
    scores = table[:, 5:] * table[:, 4:5] if has_objectness else table[:, 4:]
    corners = np.hstack([table[:, :2] - table[:, 2:4] / 2, table[:, :2] + table[:, 2:4] / 2])
    return _best_classes(raw, corners, scores)


def _split_off_corners(values: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The [N, 4] boxes, and the other outputs. Scores of four classes have that shape too, but not ordered corners."""
    tables = {index: v.reshape(-1, 4) for index, v in enumerate(values) if v.ndim in (2, 3) and v.shape[-1] == 4}
    position = max(tables, key=lambda index: _ordered_share(tables[index]))
    return tables[position], [value for index, value in enumerate(values) if index != position]


def _scores_and_classes(first: Array, second: Array) -> tuple[Array, Array]:
    """The two in that order, which is as given unless their values show otherwise."""
    return (second, first) if _are_whole(first) and not _are_whole(second) else (first, second)


def _best_classes(raw: Prediction, corners: Array, scores: Array, has_background: bool = False) -> Detections:
    """Each box under the class that suits it best, from scores of [boxes, classes]."""
    _check(corners, scores)
    labels, notes = match_labels(raw.labels, scores.shape[1], background=has_background)
    raw, scores = replace(raw, labels=labels).noting(*notes), scores[:, int(has_background) :]
    return Detections.of(raw, _as_fractions(raw, corners), scores.max(1), scores.argmax(1) + has_background)


def _finished(raw: Prediction, corners: Array, scores: Array, classes: Array) -> Detections:
    """Boxes that the model has already thinned out, by a threshold of its own."""
    _check(corners, scores)
    if any(raw.labels[1:]) and classes.max(initial=0) >= len(raw.labels):
        raw = raw.noting(f"the model found class {classes.max():.0f}, beyond the labels, so the names may be wrong")
    return Detections.of(raw, _as_fractions(raw, corners), scores, classes, max_overlap=1.0)


def _check(corners: Array, scores: Array) -> None:
    if not ((scores >= 0) & (scores <= 1.001)).all():
        raise InputError("the scores are not all between 0 and 1")
    if _ordered_share(corners) < 0.9:
        raise InputError("the boxes are not corners, but perhaps offsets from anchors that only the author knows")


def _as_fractions(raw: Prediction, corners: Array) -> Array:
    """Corners come as fractions of the input, which may overhang a little, or in its pixels."""
    in_pixels = corners.size and np.quantile(corners[:, 2:], 0.9) > 2
    return corners / np.tile(raw.placement.input_size[::-1], 2) if in_pixels else corners


def _ordered_share(corners: Array) -> float:
    return float((corners[:, 2:] >= corners[:, :2]).all(1).mean()) if len(corners) else 1.0


def _are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())
