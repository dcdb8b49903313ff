"""YOLO's table of anchors: for each, a box, perhaps an objectness, a score for each class, and perhaps extras.

Version 8 and later have no objectness. Versions 5 to 7 and YOLOX have, and YOLOX may leave its boxes as offsets from
their cells. The table may have the anchors as its rows or as its columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from workbench import ops
from workbench.tensors.types import Array
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output
from workbench.vision.heads.coordinates import check_scores, from_centres, unit_of
from workbench.vision.heads.head import Match, MisfitError, Strength
from workbench.vision.heads.yolo_extras import Extras, Kind, extras_of, kind_by_width, prototypes_of, recorded_kind
from workbench.vision.results import Detections, Prediction
from workbench.vision.results.boxes import MAX_CANDIDATES

_STRIDES = ((8, 16, 32), (16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (4, 8, 16), (4, 8, 16, 32, 64))
_BOX = 4  # columns
_QUIET = 0.02  # most anchors see no object, and score less than this


@dataclass(frozen=True)
class _Finding:
    """One fact about a table, and the evidence for it."""

    strength: Strength
    why: str


class _Table:
    """An output that may be a table of anchors, and what the evidence says of its columns."""

    def __init__(self, evidence: Evidence, output: Output) -> None:
        self.evidence, self.output = evidence, output
        first, second = (size or 0 for size in output.shape[1:])
        grids: list[tuple[int, int, tuple[int, ...]]] = [
            (axis, per_cell, strides)
            for axis, count in ((2, second), (1, first))
            for per_cell in (1, 3)
            for strides in _STRIDES
            if count == per_cell * _count_cells(evidence.size, strides) and first * second > _BOX * count
        ]
        self.is_on_grid = bool(grids) and min(evidence.size) > 32
        anchor_axis, self.per_cell, self.strides = grids[0] if grids else (1 if first > second else 2, 0, ())
        self.column_axis = 3 - anchor_axis
        self.width = (first, second)[self.column_axis - 1]

    def rows(self, value: Array) -> Array:
        return value[0] if self.column_axis == 2 else value[0].T  # type: ignore[no-any-return]

    @cached_property
    def score_columns(self) -> range | None:
        """The classes' columns, if the graph joins them to the rest straight from a Sigmoid."""
        start, found = 0, None
        for width, ending in self.output.columns(self.column_axis):
            if width is None:
                return None
            is_next = start in (_BOX, _BOX + 1) if found is None else (start, len(found)) == (_BOX + 1, 1) and width > 0
            if ending is Ending.SIGMOID and is_next:
                found = range(start, start + width)
            start += width
        return found

    @cached_property
    def objectness(self) -> tuple[bool | None, _Finding]:
        """Whether the fifth column is an objectness; None if nothing shows."""
        evidence = self.evidence
        if recorded_kind(evidence):
            return False, _Finding(Strength.RECORDED, "")
        if "stride" in evidence.properties and "names" in evidence.properties and self.per_cell != 1:
            return True, _Finding(Strength.RECORDED, "the file has YOLOv5's metadata")
        if self.per_cell == 3:
            return True, _Finding(Strength.SHAPES, "it has three anchors for each cell of YOLO's grids")
        if self.score_columns is not None:
            why = f"a Sigmoid makes its scores from column {self.score_columns.start} on"
            return self.score_columns.start > _BOX, _Finding(Strength.GRAPH, why)
        if self.output.follows(ops.Exp):
            return True, _Finding(Strength.GRAPH, "an Exp makes the sizes of its boxes")
        planes = prototypes_of(evidence)
        spare = self.width - _BOX - (planes.channels if planes else 0)
        if len(evidence.labels) in (spare, spare - 1):
            return len(evidence.labels) != spare, _Finding(Strength.SHAPES, "it has a column for each label")
        if self.column_axis == 1 or spare == 1:
            return False, _Finding(Strength.SHAPES, "it has a column for each cell of YOLO's grids")
        return self._objectness_by_values(spare), _Finding(
            Strength.SHAPES, "it has a row for each cell of YOLO's grids"
        )

    @cached_property
    def kind(self) -> tuple[Kind, _Finding]:
        if kind := recorded_kind(self.evidence):
            return kind, _Finding(Strength.RECORDED, f"the file's metadata has task={kind}")
        finding = self.objectness[1]
        if self.score_columns is not None:
            return kind_by_width(self.evidence, self.width - self.score_columns.stop), finding
        if prototypes_of(self.evidence):
            return "segment", finding
        may_be_pose = self.width > 10 and (self.width - self._first_class - 1) % 3 == 0
        tried = self._tried if may_be_pose and not self.evidence.labels_suit(self.width - self._first_class) else None
        return "pose" if tried is not None and tried[:, -3].max() > 3 else "detect", finding

    @cached_property
    def has_offsets(self) -> bool:
        """Whether the boxes are YOLOX's offsets from their cells, and logarithms of sizes."""
        if self.per_cell != 1 or self.output.follows(ops.Exp) or recorded_kind(self.evidence):
            return False
        parts = self.output.columns(self.column_axis)
        if len(parts) > 1:
            return parts[0] == (_BOX, Ending.LINEAR)
        if self._tried is None or self.column_axis == 1:
            return False
        sizes = self._tried[:, 2:_BOX]
        return bool(np.abs(self._tried[:, :2]).mean() < 3 and np.mean((sizes < 0) | (sizes > 1.2)) > 0.1)

    def extras(self, kind: Kind, has_objectness: bool) -> Extras | None:
        classes = len(self.score_columns or self.evidence.labels) or 1
        extras = extras_of(self.evidence, kind, self.width - _BOX - has_objectness - classes)
        if extras is None or self.width - _BOX - has_objectness - extras.width <= 0:
            return None
        return replace(extras, is_v5=has_objectness)

    @property
    def _first_class(self) -> int:
        return _BOX + bool(self.objectness[0])

    @cached_property
    def _tried(self) -> Array | None:
        value = self.evidence.tried(self.output)
        return None if value is None else self.rows(value)

    def _objectness_by_values(self, scores: int) -> bool | None:
        """Scores that stand alone are quiet nearly everywhere. Those after an objectness need not be."""
        if self._tried is None:
            return None
        fifth = np.median(self._tried[:, _BOX])
        best_of_rest = np.median(self._tried[:, _BOX + 1 : _BOX + scores].max(1))
        if self.has_offsets or fifth > 0.99 or (fifth < _QUIET < best_of_rest):
            return True
        return False if max(fifth, best_of_rest) < _QUIET else None


def match_without_objectness(evidence: Evidence, kind: Kind) -> Match | None:
    return _match(evidence, kind, has_objectness=False, min_score=0.25, max_overlap=0.7)


def match_with_objectness(evidence: Evidence, kind: Kind) -> Match | None:
    match = _match(evidence, kind, has_objectness=True, min_score=0.25, max_overlap=0.45)
    return replace(match, strength=Strength.POSSIBLE) if match and _looks_like_yolox(evidence) else match


def match_yolox(evidence: Evidence) -> Match | None:
    table = _find_table(evidence)
    if table is None or table.per_cell != 1 or (extras := table.extras("detect", True)) is None:
        return None
    why = (
        "its boxes are offsets from the cells of YOLO's grids" if table.has_offsets else "an Exp makes its boxes' sizes"
    )
    strength = max(table.objectness[1].strength, Strength.SHAPES) if _looks_like_yolox(evidence) else Strength.POSSIBLE
    return Match(strength, why, partial(_read_yolox, table, extras), Classes(table.width - _BOX - 1))


def is_table_of_anchors(evidence: Evidence, output: Output) -> bool:
    table = _find_table(evidence)
    return table is not None and table.output is output


def _looks_like_yolox(evidence: Evidence) -> bool:
    table = _find_table(evidence)
    if table is None or table.per_cell != 1 or table.objectness[0] is False:
        return False
    return table.has_offsets or table.output.follows(ops.Exp)


def _match(evidence: Evidence, kind: Kind, *, has_objectness: bool, **thresholds: Any) -> Match | None:
    table = _find_table(evidence)
    if table is None or (extras := table.extras(kind, has_objectness)) is None:
        return None
    apparent_kind, finding = table.kind
    strength = finding.strength
    if apparent_kind != kind or table.objectness[0] not in (None, has_objectness):
        strength = Strength.POSSIBLE
    elif not table.is_on_grid and strength is Strength.SHAPES:
        strength = Strength.GIVEN_THE_TASK
    classes = Classes(table.width - _BOX - has_objectness - extras.width)
    return Match(strength, finding.why, partial(_read, table, extras, has_objectness, **thresholds), classes)


def _find_table(evidence: Evidence) -> _Table | None:
    def find() -> _Table | None:
        for output in evidence.outputs:
            is_table = len(output.shape) == 3 and output.shape[0] in (1, None) and None not in output.shape[1:]
            if is_table and output.is_real and not output.follows(ops.NonMaxSuppression):
                table = _Table(evidence, output)
                is_finished = evidence.properties.get("end2end", "").lower() == "true" and output.follows(ops.TopK)
                is_long = (output.shape[3 - table.column_axis] or 0) > 1000 or table.column_axis == 1
                if not is_finished and table.width > _BOX and (table.is_on_grid or (is_long and not output.map_layout)):
                    return table
        return None

    return evidence.remember("table of anchors", find)


def _count_cells(size: tuple[int, int], strides: tuple[int, ...]) -> int:
    return sum(-(-size[0] // stride) * -(-size[1] // stride) for stride in strides)


def _read(table: _Table, extras: Extras, has_objectness: bool, raw: Prediction, **thresholds: Any) -> Detections:
    return _read_rows(raw, table.rows(raw.values[table.output.index]), extras, has_objectness, **thresholds)


def _read_rows(raw: Prediction, rows: Array, extras: Extras, has_objectness: bool, **thresholds: Any) -> Detections:
    end = rows.shape[1] - extras.width
    check_scores(rows[:, _BOX:end])
    by_class = rows[:, _BOX + has_objectness : end]
    scores = by_class.max(1) * (rows[:, _BOX] if has_objectness else 1)
    best = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    corners = from_centres(rows[best, :_BOX])
    unit = unit_of(raw, corners, scores[best])
    weights = rows[best, _BOX, None] if extras.is_v5 else 1  # it multiplies a mask's weights by the objectness too
    more = extras.read(raw, rows[best, end:] * weights, unit) | thresholds
    return Detections.of(raw, corners / np.tile(unit, 2), scores[best], by_class[best].argmax(1), **more)


def _read_yolox(table: _Table, extras: Extras, raw: Prediction) -> Detections:
    """As its demo does, which lets a box drop one of any class."""
    rows, placement = table.rows(raw.values[table.output.index]).astype(np.float32), raw.placement
    if table.has_offsets:
        cells, strides = _cells(placement.input_size, table.strides)
        if len(cells) != len(rows):
            raise MisfitError(f"it has {len(rows)} rows, where YOLOX's grids have {len(cells)} cells")
        rows[:, :2] = (rows[:, :2] + cells) * strides
        rows[:, 2:_BOX] = np.exp(rows[:, 2:_BOX].clip(max=20)) * strides
    if raw.preprocessing.fit == "letterbox":  # it scales its boxes by one factor, though the picture's size is rounded
        zooms = np.divide(placement.scaled_size, placement.image_size)[::-1]
        rows[:, :_BOX] *= np.tile(zooms / np.divide(placement.input_size, placement.image_size).min(), 2)
    return replace(_read_rows(raw, rows, extras, True, min_score=0.3, max_overlap=0.45), across_classes=True)


def _cells(size: tuple[int, int], strides: tuple[int, ...]) -> tuple[Array, Array]:
    """The column and row of each anchor's cell, [anchors, 2], and its stride, [anchors, 1]."""
    grids = [np.indices((-(-size[0] // stride), -(-size[1] // stride)))[::-1].reshape(2, -1).T for stride in strides]
    return np.vstack(grids), np.repeat(strides, [len(grid) for grid in grids])[:, None]
