"""The heads that read a row for each anchor: its centre and size, perhaps an objectness, class scores and extras.

Version 8 and later have no objectness. Versions 5 to 7 and YOLOX have, and YOLOX may leave its boxes as offsets from
their cells.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench import ops
from workbench.tensors.types import Array
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.heads.coordinates import check_scores, from_centres, unit_of
from workbench.vision.heads.head import Match, MisfitError, Strength
from workbench.vision.heads.yolo.columns import has_offsets, judge_columns
from workbench.vision.heads.yolo.extras import Extras, Kind, extras_of
from workbench.vision.heads.yolo.table import BOX, Grids, Rows, Table, find_table
from workbench.vision.results import Detections, Prediction
from workbench.vision.results.boxes import MAX_CANDIDATES


def match_anchors(evidence: Evidence, kind: Kind, *, has_objectness: bool) -> Match | None:
    table = find_table(evidence)
    if table is None or table.rows is not Rows.ANCHORS:
        return None
    columns = judge_columns(evidence, table)
    scores_and_extras = table.width - BOX - has_objectness
    extras = extras_of(evidence, kind, scores_and_extras - (columns.class_count or 1))
    if extras is None or extras.width >= scores_and_extras:
        return None
    is_likeliest = columns.kind == kind and columns.has_objectness in (None, has_objectness)
    strength = columns.strength if is_likeliest and not _looks_like_yolox(evidence, table) else Strength.POSSIBLE
    read = partial(_read, table, replace(extras, is_v5=has_objectness), has_objectness)
    return Match(strength, columns.why, read, Classes(scores_and_extras - extras.width))


def match_yolox(evidence: Evidence) -> Match | None:
    table = find_table(evidence)
    if table is None or table.grids is None or table.grids.per_cell != 1 or table.width <= BOX + 1:
        return None
    strength = judge_columns(evidence, table).strength if _looks_like_yolox(evidence, table) else Strength.POSSIBLE
    if has_offsets(evidence, table):
        why = "its boxes are offsets from the cells of YOLO's grids"
        read = partial(_read_yolox, table, table.grids)
    else:
        why = "an Exp makes the sizes of its boxes"
        read = partial(_read_yolox, table, None)
    return Match(strength, why, read, Classes(table.width - BOX - 1))


def _looks_like_yolox(evidence: Evidence, table: Table) -> bool:
    if table.grids is None or table.grids.per_cell != 1 or judge_columns(evidence, table).has_objectness is False:
        return False
    return has_offsets(evidence, table) or table.output.follows(ops.Exp)


def _read(table: Table, extras: Extras, has_objectness: bool, raw: Prediction) -> Detections:
    found = _detections(raw, table.as_rows(raw.values[table.output.index]), extras, has_objectness)
    return found.with_thresholds(min_score=0.25, max_overlap=0.45 if has_objectness else 0.7)


def _read_yolox(table: Table, grids: Grids | None, raw: Prediction) -> Detections:
    """As its demo does, which lets a box drop one of any class. With `grids`, the boxes are offsets from the cells."""
    rows = table.as_rows(raw.values[table.output.index]).astype(np.float32)
    placement = raw.placement
    if grids is not None:
        cells, strides = _cells(grids, placement.input_size)
        if len(cells) != len(rows):
            raise MisfitError(f"it has {len(rows)} rows, where YOLOX's grids have {len(cells)} cells")
        rows[:, :2] = (rows[:, :2] + cells) * strides
        rows[:, 2:BOX] = np.exp(rows[:, 2:BOX].clip(max=20)) * strides
    if raw.preprocessing.fit == "letterbox":  # it scales its boxes by one factor, though the picture's size is rounded
        zooms = np.divide(placement.scaled_size, placement.image_size)[::-1]
        rows[:, :BOX] *= np.tile(zooms / np.divide(placement.input_size, placement.image_size).min(), 2)
    found = _detections(raw, rows, Extras("detect"), has_objectness=True)
    return replace(found, min_score=0.3, max_overlap=0.45, across_classes=True)


def _detections(raw: Prediction, rows: Array, extras: Extras, has_objectness: bool) -> Detections:
    """Each anchor is a candidate for its best class."""
    end_of_scores = rows.shape[1] - extras.width
    check_scores(rows[:, BOX:end_of_scores])
    objectness = rows[:, BOX] if has_objectness else np.ones(len(rows), np.float32)
    by_class = rows[:, BOX + has_objectness : end_of_scores]
    scores = by_class.max(1) * objectness
    best = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    corners = from_centres(rows[best, :BOX])
    unit = unit_of(raw, corners, scores[best])
    # YOLOv5 multiplies a mask's weights by the objectness too.
    more = extras.read(raw, rows[best, end_of_scores:] * objectness[best, None], unit)
    return Detections.of(raw, corners / np.tile(unit, 2), scores[best], by_class[best].argmax(1), **more)


def _cells(grids: Grids, input_size: tuple[int, int]) -> tuple[Array, Array]:
    """The column and row of each anchor's cell, [anchors, 2], and its stride, [anchors, 1]."""
    cells = [np.indices(shape)[::-1].reshape(2, -1).T for shape in grids.shapes(input_size)]
    return np.vstack(cells), np.repeat(grids.strides, [len(each) for each in cells])[:, None]
