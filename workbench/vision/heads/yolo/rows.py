"""The heads that read a row for each object: YOLO with NMS inside or with no need of it, and Ultralytics' RT-DETR."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench import ops
from workbench.tensors.types import Array
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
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
from workbench.vision.heads.scores import are_probabilities
from workbench.vision.heads.yolo.extras import Extras, Kind, extras_of, kind_by_width, recorded_kind
from workbench.vision.heads.yolo.table import BOX, MOST_OBJECTS, OBJECT, Rows, Table, find_table, tried_rows
from workbench.vision.results import Detections, Prediction
from workbench.vision.side_inputs import SCALE_FACTOR

_MIN_SCORE = 0.25  # Ultralytics' default
_YOLOV7_WIDTH = 7


def match_rows(evidence: Evidence, kind: Kind) -> Match | None:
    """Corners, score, class and extras. A turned box has its centre and size in place of corners."""
    table = _find_short_table(evidence)
    if table is None:
        return None
    spare = table.width - OBJECT
    extras = extras_of(evidence, kind, spare)
    if extras is None or extras.width != spare:
        return None
    has_no_batch = len(table.output.shape) == 2
    is_yolov7_or_paddle = has_no_batch and (table.width == _YOLOV7_WIDTH or evidence.input_named(SCALE_FACTOR))
    likeliest_kind = recorded_kind(evidence) or kind_by_width(evidence, spare)
    is_likeliest = table.rows is Rows.OBJECTS and kind == likeliest_kind and not is_yolov7_or_paddle
    read = partial(_read_rows, table, extras)
    return Match(table.strength if is_likeliest else Strength.POSSIBLE, table.why, read, _recorded_classes(evidence))


def match_yolov7_rows(evidence: Evidence) -> Match | None:
    """The picture's number in the batch, corners, class and score."""
    output = next((each for each in evidence.outputs if each.shape[1:] == (_YOLOV7_WIDTH,)), None)
    if output is None:
        return None
    why = f"{output.name!r} has rows of seven numbers"
    if output.follows(ops.NonMaxSuppression):
        strength = Strength.GRAPH
        why = f"{why} after a NonMaxSuppression"
    elif _are_yolov7_rows(tried_rows(evidence, output)):
        strength = Strength.GRAPH
        why = f"{why}, with a picture's number, a box, a class and a score"
    else:
        strength = Strength.GIVEN_THE_TASK
    return Match(strength, why, partial(_read_yolov7_rows, output.index), Classes())


def match_rtdetr(evidence: Evidence) -> Match | None:
    """Centre and size as fractions. Then a score and a class; or, in older exports, a score for each class."""
    table = _find_short_table(evidence)
    if table is None or len(table.output.shape) != 3:
        return None
    strength = table.strength if table.rows is Rows.QUERIES else Strength.POSSIBLE
    if table.width == OBJECT and _has_class_column(evidence, table):
        return Match(strength, table.why, partial(_read_classed_queries, table), _recorded_classes(evidence))
    return Match(strength, table.why, partial(_read_scored_queries, table), Classes(table.width - BOX))


def _find_short_table(evidence: Evidence) -> Table | None:
    table = find_table(evidence)
    if table is None or table.is_transposed:
        return None
    return table if table.rows is not Rows.ANCHORS or (table.output.shape[-2] or 0) <= MOST_OBJECTS else None


def _recorded_classes(evidence: Evidence) -> Classes:
    return Classes(len(evidence.model.metadata.labels) or None)


def _are_yolov7_rows(rows: Array | None) -> bool:
    if rows is None or rows[:, 0].any() or not rows[:, 6].any():
        return False
    return ordered_share(rows[:, 1:5]) == 1 and are_whole(rows[:, 5]) and are_probabilities(rows[:, 6])


def _has_class_column(evidence: Evidence, table: Table) -> bool:
    """The last two of six columns may instead be the scores of two classes."""
    parts = table.output.columns(table.column_axis)
    if len(parts) > 1:
        return parts[-1][0] == 1
    if table.rows is Rows.OBJECTS or len(evidence.labels) not in (0, 2):
        return True
    rows = tried_rows(evidence, table.output)
    return rows is None or are_whole(rows[:, 5])


def _read_rows(table: Table, extras: Extras, raw: Prediction) -> Detections:
    rows = table.as_rows(raw.values[table.output.index])
    corners = from_centres(rows) if extras.kind == "obb" else rows[:, :BOX]
    scores = rows[:, 4]
    classes = rows[:, 5]
    unit = unit_of(raw, corners, scores)
    more = extras.read(raw, rows[:, OBJECT:], unit)
    return finished(raw, corners / np.tile(unit, 2), scores, classes, min_score=_MIN_SCORE, **more)


def _read_yolov7_rows(index: int, raw: Prediction) -> Detections:
    rows = raw.values[index]
    corners = rows[:, 1:5]
    classes = rows[:, 5]
    scores = rows[:, 6]
    return finished(raw, as_fractions(raw, corners, scores), scores, classes, min_score=_MIN_SCORE)


def _read_classed_queries(table: Table, raw: Prediction) -> Detections:
    rows = table.as_rows(raw.values[table.output.index])
    return finished(raw, from_centres(rows), rows[:, 4], rows[:, 5], min_score=_MIN_SCORE)


def _read_scored_queries(table: Table, raw: Prediction) -> Detections:
    rows = table.as_rows(raw.values[table.output.index])
    scores = rows[:, BOX:]
    check_scores(scores)
    found = Detections.of(raw, from_centres(rows), scores.max(1), scores.argmax(1), min_score=_MIN_SCORE)
    return replace(found, max_overlap=ALREADY_SUPPRESSED)
