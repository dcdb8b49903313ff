"""What the columns of a table of anchors hold: a box, perhaps an objectness, class scores, and perhaps extras."""

from dataclasses import dataclass

import numpy as np

from workbench import ops
from workbench.tensors.types import Array
from workbench.vision.class_names import starts_with_background
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending
from workbench.vision.heads.head import Strength
from workbench.vision.heads.scores import are_probabilities
from workbench.vision.heads.yolo.extras import Kind, kind_by_width, prototypes_of, recorded_kind
from workbench.vision.heads.yolo.table import BOX, Table

_QUIET = 0.02  # most anchors see no object, and score less than this


@dataclass(frozen=True)
class Columns:
    """The likeliest reading, and the evidence for it. None stands for what nothing shows."""

    has_objectness: bool | None
    kind: Kind
    strength: Strength
    why: str
    class_count: int | None = None


def judge_columns(evidence: Evidence, table: Table) -> Columns:
    def judge() -> Columns:
        if kind := recorded_kind(evidence):
            return Columns(False, kind, table.strength, table.why, _count_names(evidence))
        return _of_yolov5(evidence, table) or _by_graph(evidence, table) or _by_values(evidence, table)

    return evidence.remember("YOLO's columns", judge)


def has_offsets(evidence: Evidence, table: Table) -> bool:
    """Whether the boxes are YOLOX's offsets from their cells, and logarithms of sizes."""
    if table.grids is None or table.grids.per_cell != 1 or table.output.follows(ops.Exp) or recorded_kind(evidence):
        return False
    parts = table.output.columns(table.column_axis)
    if len(parts) > 1:
        return parts[0] == (BOX, Ending.LINEAR)
    rows = None if table.is_transposed else _tried(evidence, table)
    if rows is None:
        return False
    centres = rows[:, :2]
    sizes = rows[:, 2:BOX]
    return bool(np.abs(centres).mean() < 3 and np.mean((sizes < 0) | (sizes > 1.2)) > 0.1)


def _of_yolov5(evidence: Evidence, table: Table) -> Columns | None:
    per_cell = table.grids.per_cell if table.grids else None
    kind: Kind = "segment" if prototypes_of(evidence) else "detect"
    if "stride" in evidence.properties and "names" in evidence.properties and per_cell != 1:
        return Columns(True, kind, Strength.RECORDED, "the file has YOLOv5's metadata")
    if per_cell == 3:
        return Columns(True, kind, table.strength, "it has three anchors for each cell of YOLO's grids")
    return None


def _by_graph(evidence: Evidence, table: Table) -> Columns | None:
    if scores := _sigmoid_columns(table):
        kind = kind_by_width(evidence, table.width - scores.stop)
        why = f"a Sigmoid makes its scores from column {scores.start} on"
        return Columns(scores.start > BOX, kind, Strength.GRAPH, why, len(scores))
    if table.output.follows(ops.Exp) and not table.is_transposed and table.grids:
        return Columns(True, "detect", Strength.GRAPH, "an Exp makes the sizes of its boxes")
    return None


def _sigmoid_columns(table: Table) -> range | None:
    """The classes' columns, if the graph joins them to the rest straight from a Sigmoid."""
    from_sigmoid: dict[int, range] = {}  # by their first column
    start = 0
    for width, ending in table.output.columns(table.column_axis):
        if width is None:
            return None
        if ending is Ending.SIGMOID:
            from_sigmoid[start] = range(start, start + width)
        start += width
    return from_sigmoid.get(BOX + 1) or from_sigmoid.get(BOX)  # the former follow an objectness


def _by_values(evidence: Evidence, table: Table) -> Columns:
    """By the count of labels, and then by a trial run."""
    planes = prototypes_of(evidence)
    plain: Kind = "segment" if planes else "detect"
    spare = table.width - BOX - (planes.channels if planes else 0)
    names = _count_names(evidence)
    if spare in (1, names):
        return Columns(False, plain, table.strength, table.why)
    rows = _tried(evidence, table) if table.grids else None
    if rows is not None and not planes and not has_offsets(evidence, table):
        count = names or _count_quiet(rows[:, BOX:])
        if kind := _kind_of_extras(rows[:, :BOX], rows[:, BOX + count :]) if count else None:
            return Columns(False, kind, table.strength, table.why, count)
    if table.is_transposed:  # as only version 8 and later have it
        return Columns(False, plain, table.strength, table.why)
    if names == spare - 1 or table.grids is None or has_offsets(evidence, table):
        return Columns(True, plain, table.strength, table.why)
    has_objectness = None if rows is None else _starts_with_objectness(rows[:, BOX : BOX + spare])
    return Columns(has_objectness, plain, table.strength, table.why)


def _count_names(evidence: Evidence) -> int | None:
    """YOLO has no class for the background."""
    return len(evidence.labels) - starts_with_background(evidence.labels) or None


def _tried(evidence: Evidence, table: Table) -> Array | None:
    value = evidence.tried(table.output)
    return None if value is None else table.as_rows(value)


def _count_quiet(columns: Array) -> int:
    """How many of the first columns may be scores that stand alone."""
    is_quiet = np.median(np.abs(columns), axis=0) < _QUIET
    return int(np.logical_and.accumulate(is_quiet).sum())


def _kind_of_extras(boxes: Array, extras: Array) -> Kind | None:
    """None if the columns may as well be more scores. Points lie about the picture, in the unit of the boxes."""
    width = extras.shape[1]
    if width == 1:
        return None if are_probabilities(extras) else "obb"
    if width < 4 or (width % 2 and width % 3):
        return None
    middle = np.median(boxes[:, :2], axis=0)
    first_point = np.median(extras[:, :2], axis=0)
    return "pose" if np.all((first_point > middle / 2) & (first_point < middle * 2)) else None


def _starts_with_objectness(scores: Array) -> bool | None:
    """Scores that stand alone are quiet nearly everywhere. Those after an objectness need not be."""
    if scores.shape[1] < 2:
        return False
    first = scores[:, 0]
    best_of_rest = scores[:, 1:].max(1)
    usual_first = np.median(first)
    usual_best = np.median(best_of_rest)
    if usual_first > 0.99 or usual_first < _QUIET < usual_best:  # YOLOv6 fills the column with ones
        return True
    if max(usual_first, usual_best) >= _QUIET:
        return None
    # An objectness is high wherever a class is, and one class seldom is wherever another is.
    return bool((first > 0.5).any() and np.array_equal(first > 0.5, best_of_rest > 0.5))
