"""Detection: boxes against annotations, or against another pipeline's."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from workbench.analysis.evaluation.data.coco import id_order
from workbench.analysis.evaluation.data.types import Annotation, Corners, Data, DrawnBox, Role, Size
from workbench.analysis.evaluation.orientation import Frame
from workbench.analysis.evaluation.task import CLASS_COLUMNS, Columns, Flaw, Pairs, Scores, Task, ratio
from workbench.analysis.evaluation.tasks import matching
from workbench.analysis.evaluation.tasks.matching import CLASS, LEAST_OVERLAPS, ROLE, as_table
from workbench.errors import InputError
from workbench.runtime.table import Column, Row, Table
from workbench.tensors.types import Array
from workbench.vision.results import Box, Detections

# Average precision looks far down the ranking. These are the limits with which YOLO's figures are published.
LEAST_SCORE = 0.001
MOST_BOXES = 300
_MATCH = LEAST_OVERLAPS[:1]  # for precision and recall


class Expected(NamedTuple):
    """Each box is [class, role, left, top, width, height]. With `classes`, boxes of any others are not judged."""

    boxes: Sequence[Sequence[float]]
    classes: frozenset[int] | None = None


class Boxes(Task):
    """`boxes` lists [class, score, left, top, width, height]. The counts are of those that pass `min_score`."""

    kinds = (Detections,)
    sources = ("annotations",)
    worst = "Most boxes missed or extra"
    answers: ClassVar[Columns] = {"prediction": str, "boxes": json.loads}
    verdicts: ClassVar[Columns] = {"expected": json.loads, "matched": int, "missed": int, "extra": int}
    has_classes = True
    is_drawn = True

    def given(self, data: Data, label: str) -> Annotation:
        return data.annotations[label]

    def read(self, given: Annotation, frame: Frame) -> list[DrawnBox]:
        if given.problem:
            raise InputError(given.problem)
        if given.size and sorted(given.size) != sorted(frame.size):  # which way up is settled already
            sizes = ["{} x {}".format(*size) for size in (given.size, frame.size)]
            raise InputError(f"its boxes are for {sizes[0]} pixels but the image is {sizes[1]}; correct one of the two")
        scale_x, scale_y = frame.drawn_size if given.in_fractions else (1, 1)
        boxes = []
        for box in given.boxes:
            left, top, right, bottom = box.corners
            in_pixels = left * scale_x, top * scale_y, right * scale_x, bottom * scale_y
            boxes.append(box._replace(corners=frame.turn_corners(in_pixels)))
        return boxes

    def translate(self, truth: Sequence[DrawnBox]) -> Expected:
        classes = (self.classes[box.label] for box in truth)
        pairs = zip(classes, truth, strict=True)
        boxes = [[index, int(box.role), *_place(box.corners, 4)] for index, box in pairs if index is not None]
        return Expected(boxes, self._judged)

    def essence(self, given: Annotation) -> object:
        boxes = [(self.classes[box.label], int(box.role), box.corners) for box in given.boxes]
        return boxes, given.size, given.problem, sorted(self._judged), self.boxes_per_class

    def drawn_size(self, given: Annotation) -> Size | None:
        return given.size

    def pairs(self, prediction: Detections, truth: Sequence[DrawnBox]) -> Pairs:
        """Each true box with the class of the best box that lies on it."""
        counted = [box for box in truth if box.role == Role.COUNTED]
        found = _passing(prediction)
        shared = matching.overlaps(found, as_table([[0, 0, *_place(box.corners, 4)] for box in counted]))
        pairs: Pairs = Counter()
        for box, lies_on_it in zip(counted, shared.T >= _MATCH, strict=True):
            pairs[box.label, int(found[lies_on_it.argmax(), CLASS]) if lies_on_it.any() else None] += 1
        return pairs

    def as_truth(self, prediction: Detections) -> Expected:
        return Expected([[box.class_index, int(Role.COUNTED), *_place(_around(box), 4)] for box in prediction.boxes])

    def answer(self, prediction: Detections) -> Row:
        boxes = []
        of_class = Counter[int]()
        for box in _best_boxes(prediction):
            of_class[box.class_index] += 1
            if of_class[box.class_index] <= (self.boxes_per_class or MOST_BOXES):
                boxes.append([box.class_index, round(box.score, 6), *_place(_around(box), 2)])
        counts = Counter(box.label for box in prediction.boxes)
        return {"prediction": "; ".join(f"{label} ({count})" for label, count in counts.items()), "boxes": boxes}

    def judge(self, prediction: Detections, truth: Expected) -> Row:
        found = _passing(prediction)
        if truth.classes is not None:
            found = found[np.isin(found[:, CLASS], list(truth.classes))]
        expected = as_table(truth.boxes)
        outcomes = matching.match(found, expected, _MATCH)
        matched = int((outcomes == matching.RIGHT).sum())
        missed = int((expected[:, ROLE] == Role.COUNTED).sum()) - matched
        extra = int((outcomes == matching.WRONG).sum())
        return {"expected": list(truth.boxes), "matched": matched, "missed": missed, "extra": extra}

    def score(self, rows: Iterable[Row]) -> Scores:
        counts = Counter[str]()
        images = []
        for row in rows:
            counts.update({name: row[name] for name in ("matched", "missed", "extra")})
            if row["label"]:  # it has none when it is judged by another pipeline
                images.append((id_order(row["label"]), as_table(row["boxes"]), as_table(row["expected"])))
        hits = counts["matched"]
        ratios = {"precision": ratio(hits, hits + counts["extra"]), "recall": ratio(hits, hits + counts["missed"])}
        images.sort(key=lambda image: image[0])  # as pycocotools orders them, which decides between equal scores
        ranked = self._ranked([image[1:] for image in images]) if images else Scores()
        figures = {**ranked.figures, **{name: value for name, value in ratios.items() if value is not None}}
        return Scores(figures, ranked.classes)

    def flaw(self, row: Row) -> Flaw | None:
        wrong = row["missed"] + row["extra"]
        words = f"{row['missed']} missed, {row['extra']} extra", f"{row['matched']} matched"
        return Flaw(wrong, *words) if wrong else None

    @cached_property
    def _judged(self) -> frozenset[int]:
        """The model's classes that the data could have had boxes of."""
        return frozenset(index for index in self.classes.values() if index is not None)

    def _ranked(self, images: Sequence[tuple[Array, Array]]) -> Scores:
        precisions = matching.average_precisions(images)
        if not precisions:
            return Scores()
        rows = [
            {"class": index, "label": self.label(index), "ap": float(row.mean()), "ap50": float(row[0]), "nodes": ()}
            for index, row in precisions.items()
        ]
        columns = [*CLASS_COLUMNS, Column("ap50", "AP at IoU 0.5", "fraction"), Column("ap", "AP", "fraction")]
        means = np.mean(list(precisions.values()), 0).tolist()
        figures = {"map": float(np.mean(means)), "map50": means[0], "map75": means[5]}
        return Scores(figures, Table("Classes", columns, rows))


def _best_boxes(prediction: Detections) -> Sequence[Box]:
    """Suppression takes time for each box that it keeps, so it first gets only as many candidates as may be enough."""
    prediction = replace(prediction, across_classes=False)  # as published figures are made, whatever a demo does
    least_score = min(prediction.min_score, LEAST_SCORE)
    for cutoff in prediction.scores[2 * MOST_BOXES :: 2 * MOST_BOXES].tolist():
        if least_score < cutoff <= 1 and len(boxes := prediction.with_thresholds(cutoff).boxes) >= MOST_BOXES:
            return boxes[:MOST_BOXES]
    return prediction.with_thresholds(least_score).boxes[:MOST_BOXES]


def _around(box: Box) -> Corners:
    """The upright box around one that may be turned."""
    if box.angle is None:
        return box.corners
    (left, top) = box.outline.min(0)
    (right, bottom) = box.outline.max(0)
    return left, top, right, bottom


def _passing(prediction: Detections) -> Array:
    return as_table([[box.class_index, box.score, *_place(_around(box), 4)] for box in prediction.boxes])


def _place(corners: Corners, decimals: int) -> list[float]:
    """Left, top, width and height."""
    left, top, right, bottom = corners
    return [round(float(number), decimals) for number in (left, top, right - left, bottom - top)]
