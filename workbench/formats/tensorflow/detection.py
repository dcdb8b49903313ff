"""Non-maximum suppression."""

import math
from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.detection import best_detections
from workbench.formats.decompositions.operands import number, wide
from workbench.formats.lowering import fixed_number
from workbench.formats.signatures import takes
from workbench.formats.tensorflow.dialect import lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32

_AS_INT32 = ops.Cast(np.dtype(np.int32))


@lowers("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in range(2, 6)))
def suppress(
    b: GraphBuilder, attrs: Attributes, boxes: Value, scores: Value, most: Value, *limits: Value
) -> Sequence[Value]:
    """The indices of the boxes kept; then, from version 5, their scores; and from version 4, their number."""
    overlap = limits[0] if limits else b.constant(attrs.number("iou_threshold", 0.5), FLOAT32)
    floor = limits[1] if limits[1:] else b.constant(-math.inf, FLOAT32)
    if limits[2:] and fixed_number(limits[2], "soft_nms_sigma") != 0:
        raise UnsupportedError("soft suppression (soft_nms_sigma) is not supported")
    settings = [b.add(ops.Reshape(), limit, [1]) for limit in (wide(b, most), overlap, floor)]
    batched = b.add(ops.Unsqueeze(), boxes, [0]), b.add(ops.Unsqueeze(), scores, [0, 1])
    kept = b.add(ops.Gather(1), b.add(ops.NonMaxSuppression(), *batched, *settings), np.array(2))
    results = [b.add(_AS_INT32, kept)]
    count = b.add(ops.Shape(), kept)
    if limits[2:]:
        results.append(b.add(ops.Gather(), scores, kept))
    if attrs.get("pad_to_max_output_size"):
        pads = b.add(ops.Concat(0), [0], b.add(ops.Sub(), settings[0], count))
        results = [b.add(ops.Pad(), y, pads, np.zeros((), y.dtype)) for y in results]
    return [*results, b.add(_AS_INT32, b.add(ops.Reshape(), count, []))]


@lowers("CombinedNonMaxSuppression")
@takes(6)
def suppress_by_class(b: GraphBuilder, attrs: Attributes, boxes: Value, scores: Value, *limits: Value) -> list[Value]:
    """Boxes, scores and classes, padded with zeros, and the number of each image's detections."""
    if boxes.dims[2] not in (1, None):
        raise UnsupportedError("a box for each class is not supported")
    per_class, count = (number(limit, "the number of boxes") for limit in limits[:2])
    overlap, floor = (float(fixed_number(limit, "a threshold")) for limit in limits[2:])
    if attrs.get("pad_per_class"):
        count = min(count, per_class * scores.type.with_shape(scores.dims[2:]).size)
    boxes = b.add(ops.Squeeze(), boxes, [2])
    scores = b.add(ops.Transpose((0, 2, 1)), scores)
    best = best_detections(b, boxes, scores, overlap=overlap, floor=floor, per_class=per_class, count=count)
    return [
        b.add(ops.Clip(0.0, 1.0), best.boxes) if attrs.get("clip_boxes", True) else best.boxes,
        best.scores,
        b.add(ops.Cast(FLOAT32), best.classes),
        b.add(ops.ReduceSum(keepdims=False), b.add(_AS_INT32, best.found), [1]),
    ]
