"""The operator that ends the detectors of TensorFlow's Object Detection API, in TFLite and MindSpore Lite."""

from dataclasses import dataclass

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.decompositions.detection import best_detections, decode_boxes, halves
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import MAX_ROWS
from workbench.tensors.types import FLOAT32


def just_below(limit: float) -> float:
    """A float32 is above this exactly when it is at least `limit`."""
    return float(np.nextafter(np.float32(limit), np.float32(-np.inf)))


@dataclass(frozen=True)
class Postprocess:
    """`regular` suppresses within each class. Otherwise boxes compete by their best score, whatever its class."""

    scales: tuple[float, ...]  # what the offsets (y, x, height, width) were multiplied by
    classes: int  # not counting the background, which comes first if it has a score
    overlap: float
    threshold: float
    count: int
    classes_per_box: int  # not regular: each box that is kept gives a row for each of its best classes
    per_class: int  # regular
    regular: bool

    def lower(self, b: GraphBuilder, offsets: Value, scores: Value, anchors: Value) -> tuple[Value, ...]:
        """Boxes (y0, x0, y1, x1), classes, scores and how many boxes were found, all as float32.

        `offsets` is [B, N, 4 or more], `scores` is [B, N, classes], and `anchors` is [N, 4]: centre and size.
        """
        require(scores.rank == 3, f"the scores must have three axes, not {scores.type}")
        require(self.classes > 0 and scores.dims[2] in (self.classes, self.classes + 1, None), "the classes do not fit")
        require(0 < self.count <= MAX_ROWS, f"it asks for {self.count} detections")
        if self.classes_per_box > (1 if self.regular else self.classes):
            raise UnsupportedError(f"{self.classes_per_box} classes for each detection are not supported")
        offsets = b.add(ops.Div(), b.add(ops.Slice(), offsets, [0], [4], [2], [1]), np.array(self.scales, FLOAT32))
        boxes = decode_boxes(b, offsets, *halves(b, anchors))
        scores = b.add(ops.Slice(), scores, [-self.classes], [self.classes + 1], [2], [1])
        rivals = b.add(ops.Transpose((0, 2, 1)), scores if self.regular else b.add(ops.ReduceMax(), scores, [2]))
        per_class = self.per_class if self.regular else self.count
        floor = just_below(self.threshold)
        best = best_detections(
            b, boxes, rivals, overlap=self.overlap, floor=floor, per_class=per_class, count=self.count
        )
        boxes = best.boxes
        classes = best.classes
        merits = best.scores
        if not self.regular:
            chosen = b.add(ops.GatherND(1), scores, b.add(ops.Unsqueeze(), best.indices, [2]))
            found = b.add(ops.Unsqueeze(), best.found, [2])
            columns = b.add_many(ops.TopK(2), chosen, [self.classes_per_box])
            merits, classes = (b.add(ops.Reshape(), b.add(ops.Where(), found, x, 0), [0, -1]) for x in columns)
            boxes = b.add(ops.Reshape(), b.add(ops.Tile(), boxes, [1, 1, self.classes_per_box]), [0, -1, 4])
        count = b.add(ops.ReduceSum(keepdims=False), b.add(ops.Cast(FLOAT32), best.found), [1])
        return boxes, b.add(ops.Cast(FLOAT32), classes), merits, count
