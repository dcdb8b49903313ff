"""Detection: boxes against COCO annotations, or against another pipeline's."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from workbench.analysis.evaluation.coco import average_precisions, read_annotations
from workbench.analysis.evaluation.names import match_classes
from workbench.analysis.evaluation.task import CLASS_COLUMNS, Columns, Flaw, Scores, Task, ratio
from workbench.errors import InputError
from workbench.runtime.table import Column, Row, Table
from workbench.vision.results import Detections

LEAST_SCORE, MOST_BOXES = 0.01, 100  # of those kept for average precision, which looks far down the ranking
MATCH = 0.5  # the intersection over union at which a box counts as found


class Expected(NamedTuple):
    """Each box is (class, left, top, right, bottom). With `classes`, boxes of any others are not judged."""

    boxes: Sequence[tuple[float, ...]]
    crowds: Sequence[tuple[float, ...]] = ()
    classes: frozenset[int] | None = None


class Boxes(Task):
    """`boxes` lists [class, score, left, top, width, height]. The counts are of those that pass `min_score`."""

    kinds, sources, worst = (Detections,), ("annotations",), "Most boxes missed or extra"
    answers: ClassVar[Columns] = {"prediction": str, "boxes": json.loads}
    verdicts: ClassVar[Columns] = {"matched": int, "missed": int, "extra": int}

    def truths(self, labels: set[str]) -> tuple[Mapping[str, Expected], list[str]]:
        annotations = read_annotations(self.truth)
        classes, notes = self._classes(annotations)
        boxes = defaultdict(list)
        for each in annotations["annotations"]:
            left, top, width, height = each["bbox"]
            box = classes[each["category_id"]], left, top, left + width, top + height
            boxes[str(each["image_id"]), bool(each["iscrowd"])].append(box)
        judged = frozenset(classes.values())
        return {image: Expected(boxes[image, False], boxes[image, True], judged) for image in labels}, notes

    def as_truth(self, prediction: Detections) -> Expected:
        return Expected([(box.class_index, *box.corners) for box in prediction.boxes])

    def answer(self, prediction: Detections) -> Row:
        boxes = []
        for box in prediction.with_thresholds(min(prediction.min_score, LEAST_SCORE)).boxes[:MOST_BOXES]:
            left, top, right, bottom = box.corners
            place = (round(number, 2) for number in (left, top, right - left, bottom - top))
            boxes.append([box.class_index, round(box.score, 5), *place])
        counts = Counter(box.label for box in prediction.boxes)
        return {"prediction": "; ".join(f"{label} ({count})" for label, count in counts.items()), "boxes": boxes}

    def judge(self, prediction: Detections, truth: Expected) -> Row:
        waiting, extra = list(truth.boxes), 0
        for found in prediction.boxes:
            box = (found.class_index, *found.corners)
            overlaps = [_overlap(box, other) for other in waiting]
            if max(overlaps, default=0) >= MATCH:
                waiting.pop(int(np.argmax(overlaps)))
            elif truth.classes is None or found.class_index in truth.classes:
                extra += all(_overlap(box, crowd, is_crowd=True) < MATCH for crowd in truth.crowds)
        return {"matched": len(truth.boxes) - len(waiting), "missed": len(waiting), "extra": extra}

    def score(self, rows: Iterable[Row]) -> Scores:
        counts, boxes = Counter[str](), {}
        for row in rows:
            counts.update({name: row[name] for name in self.verdicts})
            if row["label"]:  # it has none when it is judged by another pipeline
                boxes[row["label"]] = row["boxes"]
        hits = counts["matched"]
        ratios = {"precision": ratio(hits, hits + counts["extra"]), "recall": ratio(hits, hits + counts["missed"])}
        ranked = self._ranked(boxes) if boxes else Scores()
        figures = {**ranked.figures, **{name: value for name, value in ratios.items() if value is not None}}
        return Scores(figures, ranked.classes)

    def flaw(self, row: Row) -> Flaw | None:
        wrong = row["missed"] + row["extra"]
        words = f"{row['missed']} missed, {row['extra']} extra", f"{row['matched']} matched"
        return Flaw(wrong, *words) if wrong else None

    def _ranked(self, boxes: Mapping[str, Sequence[Sequence[Any]]]) -> Scores:
        """COCO's average precision, from the boxes by image id."""
        annotations = read_annotations(self.truth)
        classes, _ = self._classes(annotations)
        categories = {index: category for category, index in classes.items()}
        images = [image["id"] for image in annotations["images"] if str(image["id"]) in boxes]
        detections = [
            {"image_id": image, "category_id": categories[index], "score": score, "bbox": place}
            for image in images
            for index, score, *place in boxes[str(image)]
            if index in categories
        ]
        precisions = {classes[c]: row for c, row in average_precisions(annotations, images, detections).items()}
        if not precisions:
            return Scores()
        rows = [
            {"class": index, "label": self.label(index), "ap": float(row.mean()), "ap50": float(row[0]), "nodes": ()}
            for index, row in sorted(precisions.items())
        ]
        columns = [*CLASS_COLUMNS, Column("ap50", "AP at IoU 0.5", "fraction"), Column("ap", "AP", "fraction")]
        means = np.mean(list(precisions.values()), 0).tolist()
        figures = {"map": float(np.mean(means)), "map50": means[0], "map75": means[5]}
        return Scores(figures, Table("Classes", columns, rows))

    def _classes(self, annotations: Mapping[str, Any]) -> tuple[dict[Any, int], list[str]]:
        """The model's class for each category that has a box. They go by name, since COCO's ids have gaps."""
        if not self.labels:
            raise InputError("categories are matched to classes by name, but the pipeline has no labels; give it some")
        used = {each["category_id"] for each in annotations["annotations"]}
        names = {each["id"]: each["name"] for each in annotations["categories"] if each["id"] in used}
        if unnamed := used - names.keys():
            raise InputError(f"{str(self.truth)!r} has boxes of category {unnamed.pop()!r}, which it does not list")
        classes, notes = match_classes(set(names.values()), self.labels)
        return {category: classes[name] for category, name in names.items()}, notes


def _overlap(box: Sequence[float], other: Sequence[float], is_crowd: bool = False) -> float:
    """Intersection over union, or for a crowd over the box's own area, as in COCO. 0 between different classes."""
    width, height = (max(0, min(box[at + 2], other[at + 2]) - max(box[at], other[at])) for at in (1, 2))
    own, others = ((each[3] - each[1]) * (each[4] - each[2]) for each in (box, other))
    shared = width * height
    return shared / (own if is_crowd else own + others - shared) if shared and box[0] == other[0] else 0
