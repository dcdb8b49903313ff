"""Tables with a row for each object, from the YOLO family: models with NMS inside, or that need none."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from workbench import ops
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Output
from workbench.vision.heads.coordinates import (
    ALREADY_SUPPRESSED,
    are_whole,
    as_fractions,
    check_scores,
    finished,
    from_centres,
    ordered_share,
    unit_of,
)
from workbench.vision.heads.head import Match, Strength
from workbench.vision.heads.yolo import is_table_of_anchors
from workbench.vision.heads.yolo_extras import Extras, Kind, extras_of, kind_by_width, recorded_kind
from workbench.vision.results import Detections, Prediction
from workbench.vision.side_inputs import SCALE_FACTOR

_MOST_ROWS = 1000  # a longer table has a row for each anchor, not for each object
_ROW = 6  # columns: a box, a score and a class
_MIN_SCORE = 0.25  # Ultralytics' default


def match_rows(evidence: Evidence, kind: Kind) -> Match | None:
    """Corners, score, class and extras. A turned box has its centre and size in place of corners."""
    output = _find_rows(evidence)
    spare = (output.shape[-1] or 0) - _ROW if output else -1
    extras = extras_of(evidence, kind, spare)
    if output is None or extras is None or extras.width != spare:
        return None
    strength, why = _evidence_of_rows(evidence, output)
    is_other = len(output.shape) == 2 and (spare == 1 or evidence.input_named(SCALE_FACTOR))  # YOLOv7's, or Paddle's
    if kind != (recorded_kind(evidence) or kind_by_width(evidence, spare)) or is_other or _is_rtdetr(evidence, output):
        strength = Strength.POSSIBLE
    elif spare and strength is Strength.SHAPES:
        strength = Strength.GIVEN_THE_TASK
    return Match(strength, why, partial(_read_rows, output.index, extras), _recorded_classes(evidence))


def match_yolov7_rows(evidence: Evidence) -> Match | None:
    """The picture's number in the batch, corners, class and score."""
    output = next((each for each in evidence.outputs if len(each.shape) == 2 and each.shape[1] == 7), None)
    if output is None:
        return None
    if output.follows(ops.NonMaxSuppression):
        strength, why = Strength.GRAPH, f"{output.name!r} has rows of seven numbers after a NonMaxSuppression"
    else:
        strength, why = Strength.GIVEN_THE_TASK, f"{output.name!r} has rows of seven numbers"
    return Match(strength, why, partial(_read_yolov7_rows, output.index), Classes())


def match_rtdetr(evidence: Evidence) -> Match | None:
    """Centre and size as fractions. Then a score and a class; or, in older exports, a score for each class."""
    output = _find_rows(evidence)
    if output is None or len(output.shape) != 3:
        return None
    width = output.shape[-1] or 0
    strength = Strength.RECORDED if _is_rtdetr(evidence, output) else Strength.POSSIBLE
    has_class_column = width == _ROW and (len(evidence.labels) not in (0, 2) or _has_class_column(evidence, output))
    classes = _recorded_classes(evidence) if has_class_column else Classes(width - 4)
    why = "the file is Ultralytics', and has a row for each of RT-DETR's queries"
    return Match(strength, why, partial(_read_rtdetr, output.index, has_class_column), classes)


def _find_rows(evidence: Evidence) -> Output | None:
    for output in evidence.outputs:
        *batch, rows, width = (0, 0, *output.shape)[-max(len(output.shape), 2) :]
        is_short = (rows or 0) <= _MOST_ROWS or output.follows(ops.NonMaxSuppression) or output.follows(ops.TopK)
        if batch in ([], [1], [None]) and (width or 0) >= 5 and is_short and output.is_real and output.length is None:
            return None if is_table_of_anchors(evidence, output) else output
    return None


def _evidence_of_rows(evidence: Evidence, output: Output) -> tuple[Strength, str]:
    if kind := recorded_kind(evidence):
        return Strength.RECORDED, f"the file's metadata has task={kind}, and {output.name!r} has a row for each object"
    for thinning in (ops.NonMaxSuppression, ops.TopK):
        if output.follows(thinning):
            return Strength.GRAPH, f"{output.name!r} has rows of {output.shape[-1]} numbers after a {thinning.__name__}"
    strength = Strength.SHAPES if len(output.shape) == 3 and len(evidence.outputs) == 1 else Strength.GIVEN_THE_TASK
    return strength, f"{output.name!r} has rows of {output.shape[-1]} numbers"


def _recorded_classes(evidence: Evidence) -> Classes:
    return Classes(len(evidence.model.metadata.labels) or None)


def _is_rtdetr(evidence: Evidence, output: Output) -> bool:
    if recorded_kind(evidence) != "detect" or output.follows(ops.NonMaxSuppression):
        return False
    if head := evidence.properties.get("head"):
        return head.startswith("RTDETR")
    if family := re.search("rt-?detr|yolo", evidence.properties.get("description", "").lower()):
        return family[0] != "yolo"
    if output.shape[-1] != _ROW:
        return True
    tried = evidence.tried(output)
    return tried is not None and (not are_whole(tried[..., 5]) or ordered_share(tried[0, :, :4]) < 0.9)


def _has_class_column(evidence: Evidence, output: Output) -> bool:
    if len(parts := output.columns(2)) > 1:
        return parts[-1][0] == 1
    tried = evidence.tried(output)
    return tried is None or are_whole(tried[..., 5])


def _read_rows(index: int, extras: Extras, raw: Prediction) -> Detections:
    rows = raw.values[index].reshape(-1, _ROW + extras.width)
    corners = from_centres(rows[:, :4]) if extras.kind == "obb" else rows[:, :4]
    unit = unit_of(raw, corners, rows[:, 4])
    more = extras.read(raw, rows[:, _ROW:], unit)
    return finished(raw, corners / np.tile(unit, 2), rows[:, 4], rows[:, 5], min_score=_MIN_SCORE, **more)


def _read_yolov7_rows(index: int, raw: Prediction) -> Detections:
    rows = raw.values[index]
    return finished(raw, as_fractions(raw, rows[:, 1:5], rows[:, 6]), rows[:, 6], rows[:, 5], min_score=_MIN_SCORE)


def _read_rtdetr(index: int, has_class_column: bool, raw: Prediction) -> Detections:
    [rows] = raw.values[index]
    if has_class_column:
        return finished(raw, from_centres(rows), rows[:, 4], rows[:, 5], min_score=_MIN_SCORE)
    check_scores(rows[:, 4:])
    found = Detections.of(raw, from_centres(rows), rows[:, 4:].max(1), rows[:, 4:].argmax(1), min_score=_MIN_SCORE)
    return replace(found, max_overlap=ALREADY_SUPPRESSED)
