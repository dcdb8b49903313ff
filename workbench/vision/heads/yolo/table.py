"""Finds a YOLO model's table among its outputs, and judges what its rows stand for."""

import re
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from workbench import ops
from workbench.tensors.types import Array
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output, has_feature_width
from workbench.vision.heads.coordinates import are_whole, ordered_share
from workbench.vision.heads.head import Strength
from workbench.vision.heads.scores import are_probabilities
from workbench.vision.heads.yolo.extras import extras_of, recorded_kind

BOX = 4  # the first columns of any row
OBJECT = 6  # the first columns of an object's row: its box, score and class
MOST_OBJECTS = 1000  # a longer table has a row for each anchor
_QUERIES = 300  # of RT-DETR
_USUAL_LIMITS = (100, 300)  # on the objects or queries of one picture
_STRIDES = ((8, 16, 32), (16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (4, 8, 16), (4, 8, 16, 32, 64))  # commonest first


class Rows(Enum):
    ANCHORS = "anchors"  # all that the model looked at, which have yet to be thinned out
    OBJECTS = "objects"  # that the model has picked
    QUERIES = "queries"  # of Ultralytics' RT-DETR


@dataclass(frozen=True)
class Grids:
    """The anchors lie on one grid for each stride, with `per_cell` of them in each cell."""

    strides: tuple[int, ...]
    per_cell: int

    def shapes(self, input_size: tuple[int, int]) -> list[tuple[int, int]]:
        height, width = input_size
        return [(-(-height // stride), -(-width // stride)) for stride in self.strides]

    def count_anchors(self, input_size: tuple[int, int]) -> int:
        return self.per_cell * sum(rows * columns for rows, columns in self.shapes(input_size))


@dataclass(frozen=True)
class Table:
    """An output, what its rows are, and the evidence for that. If it `is_transposed`, a "row" runs down a column."""

    output: Output
    rows: Rows
    strength: Strength
    why: str
    is_transposed: bool = False
    grids: Grids | None = None

    @property
    def column_axis(self) -> int:
        return len(self.output.shape) - (2 if self.is_transposed else 1)

    @property
    def width(self) -> int:
        return self.output.shape[self.column_axis] or 0

    def as_rows(self, value: Array) -> Array:
        """The output's value as [rows, width]."""
        return value[0].T if self.is_transposed else value.reshape(-1, self.width)


def find_table(evidence: Evidence) -> Table | None:
    """Of the outputs that may be the table, the one with the best evidence."""

    def find() -> Table | None:
        tables = [_judge(evidence, output) for output in evidence.outputs if _may_be_table(evidence, output)]
        wide_enough = [table for table in tables if table.width > BOX]
        return max(wide_enough, key=lambda table: table.strength, default=None)

    return evidence.remember("YOLO's table", find)


def tried_rows(evidence: Evidence, output: Output) -> Array | None:
    """The rows for a sample picture. None, and no run, where the graph shows that they are scores or features."""
    width = output.shape[-1] or 0
    if output.ending is not Ending.OTHER or has_feature_width(width) or width <= BOX:
        return None
    value = evidence.tried(output)
    return None if value is None else value.reshape(-1, width)


def _may_be_table(evidence: Evidence, output: Output) -> bool:
    shape = output.shape
    if not output.is_real or len(shape) not in (2, 3) or shape[-1] is None or shape[:-2] not in ((), (1,), (None,)):
        return False
    others = [each.shape for each in evidence.outputs if each is not output]
    has_boxes_apart = any(
        len(other) == 3 and BOX in other[1:] and set(other[1:]) - {BOX} <= set(shape) for other in others
    )
    return not has_boxes_apart


def _judge(evidence: Evidence, output: Output) -> Table:
    table = _by_graph(evidence, output) or _on_grids(evidence, output) or _by_values(evidence, output)
    kind = recorded_kind(evidence)
    if kind is None or len(output.shape) != 3:
        return table
    return replace(table, strength=Strength.RECORDED, why=f"the file's metadata has task={kind}, and {table.why}")


def _by_graph(evidence: Evidence, output: Output) -> Table | None:
    rows = f"{output.name!r} has rows of {output.shape[-1]} numbers"
    if output.follows(ops.NonMaxSuppression):
        return Table(output, Rows.OBJECTS, Strength.GRAPH, f"{rows} after a NonMaxSuppression")
    family = _recorded_family(evidence)
    samples_grids = any(node.op_type == "GridSample" for node in evidence.model.source.nodes)  # as its attention does
    if family == "rtdetr" or (not family and samples_grids and output.follows(ops.TopK)):
        return Table(output, Rows.QUERIES, Strength.GRAPH, f"{rows}, one for each of RT-DETR's queries")
    if output.follows(ops.TopK):
        return Table(output, Rows.OBJECTS, Strength.GRAPH, f"{rows} after a TopK")
    return None


def _recorded_family(evidence: Evidence) -> str:
    """Which of "rtdetr" and "yolo" Ultralytics' metadata names, or else neither."""
    if recorded_kind(evidence) is None:
        return ""
    if head := evidence.properties.get("head"):
        return "rtdetr" if head.startswith("RTDETR") else "yolo"
    found = re.search("rt-?detr|yolo", evidence.properties.get("description", "").lower())
    return found[0].replace("-", "") if found else ""


def _on_grids(evidence: Evidence, output: Output) -> Table | None:
    """A table with just as many anchors as YOLO's grids have at the input's size."""
    if len(output.shape) != 3 or min(evidence.size) < 32:
        return None
    choices = _STRIDES if min(evidence.size) >= 128 else _STRIDES[:1]  # or a small count would fit one by chance
    why = f"{output.name!r} has an entry for each anchor of YOLO's grids"
    for grids in (Grids(strides, per_cell) for strides in choices for per_cell in (1, 3)):
        count = grids.count_anchors(evidence.size)
        for axis in (2, 1):
            if output.shape[axis] == count and count not in _USUAL_LIMITS and (output.shape[3 - axis] or 0) > BOX:
                return Table(output, Rows.ANCHORS, Strength.SHAPES, why, is_transposed=axis == 2, grids=grids)
    return None


def _by_values(evidence: Evidence, output: Output) -> Table:
    count = output.shape[-2] or 0
    width = output.shape[-1] or 0
    why = f"{output.name!r} has rows of {width} numbers"
    is_short = max(count, width) <= MOST_OBJECTS
    rows = tried_rows(evidence, output) if is_short and not output.map_layout else None
    if is_short and _may_be_objects(evidence, width) and (width == OBJECT if rows is None else _are_objects(rows)):
        if rows is not None and rows[:, BOX].any():
            return Table(output, Rows.OBJECTS, Strength.GRAPH, f"{why}, with a box, a score and a class")
        is_plain = len(output.shape) == 3 and len(evidence.outputs) == 1 and width == OBJECT
        return Table(output, Rows.OBJECTS, Strength.SHAPES if is_plain else Strength.GIVEN_THE_TASK, why)
    if len(output.shape) == 2 or not count:
        return Table(output, Rows.OBJECTS, Strength.GIVEN_THE_TASK, why)
    is_transposed = _is_transposed(evidence, count, width)
    may_be_rtdetr = (count == _QUERIES or recorded_kind(evidence) == "detect") and not _recorded_family(evidence)
    if may_be_rtdetr and not is_transposed and rows is not None and are_probabilities(rows[:, : BOX + 1]):
        return Table(output, Rows.QUERIES, Strength.SHAPES, f"{why}, one for each of RT-DETR's queries")
    strength = Strength.GIVEN_THE_TASK if len(evidence.outputs) <= 2 else Strength.POSSIBLE
    return Table(output, Rows.ANCHORS, strength, f"{output.name!r} is a table", is_transposed)


def _may_be_objects(evidence: Evidence, width: int) -> bool:
    """Whether an object's row can be so wide, going by the metadata."""
    kind = recorded_kind(evidence)
    if kind is None and "names" not in evidence.properties:
        return True
    extras = extras_of(evidence, kind or "detect", width - OBJECT)
    return extras is not None and extras.width == width - OBJECT


def _are_objects(rows: Array) -> bool:
    if rows.shape[1] < OBJECT:
        return False
    corners = rows[:, :BOX]
    scores = rows[:, BOX]
    classes = rows[:, BOX + 1]
    is_turned = rows.shape[1] == OBJECT + 1  # with a centre and a size in place of corners
    has_boxes = is_turned or ordered_share(corners[scores > 0]) >= 0.9
    return has_boxes and are_probabilities(scores) and are_whole(classes) and bool(np.all(classes[scores > 0] >= 0))


def _is_transposed(evidence: Evidence, first: int, second: int) -> bool:
    """A row has a column for each label. Where that does not tell, anchors outnumber columns."""
    extras = extras_of(evidence, recorded_kind(evidence) or "detect", 0)
    width = BOX + len(evidence.labels) + (extras.width if extras else 0)
    return first == width if evidence.labels and width in (first, second) else BOX < first <= second
