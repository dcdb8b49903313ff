"""TFLite's operators that end a detector. Their results have a fixed size, and a count says how much is filled."""

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.detection import best_detections
from workbench.formats.decompositions.detection_postprocess import Postprocess, just_below
from workbench.formats.decompositions.operands import number
from workbench.formats.lowering import fixed_number
from workbench.formats.signatures import takes
from workbench.formats.tflite.dialect import DIALECT
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64


@DIALECT.lowers("TFLite_Detection_PostProcess")
def postprocess(b: GraphBuilder, attrs: Attributes, offsets: Value, scores: Value, anchors: Value) -> tuple[Value, ...]:
    # These were for the converter.
    attrs.ignore("_output_quantized", "_output_types", "_output_shapes", "_support_output_type_float_in_quantized_op")
    steps = Postprocess(
        scales=tuple(attrs.number(f"{name}_scale") for name in "yxhw"),
        classes=attrs.integer("num_classes"),
        overlap=attrs.number("nms_iou_threshold"),
        threshold=attrs.number("nms_score_threshold"),
        count=attrs.integer("max_detections"),
        classes_per_box=attrs.integer("max_classes_per_detection"),
        per_class=attrs.integer("detections_per_class", 100),
        regular=attrs.get("use_regular_nms", False),
    )
    return steps.lower(b, offsets, scores, anchors)


@DIALECT.lowers("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
@takes(5, 6)
def suppress(
    b: GraphBuilder, attrs: Attributes, boxes: Value, scores: Value, most: Value, *limits: Value
) -> list[Value]:
    """The indices of the boxes kept, their scores (V5 only), and how many there are."""
    overlap, floor, *softness = (fixed_number(limit, "each threshold") for limit in limits)
    if any(softness):
        raise UnsupportedError("soft suppression (a sigma above 0) is not supported")
    count = number(most, "the number of results")
    boxes = b.add(ops.Unsqueeze(), boxes, [0])
    scores = b.add(ops.Unsqueeze(), scores, [0, 1])
    best = best_detections(b, boxes, scores, overlap=just_below(overlap), floor=floor, per_class=count, count=count)
    indices, merits = (b.add(ops.Squeeze(), column, [0]) for column in (best.indices, best.scores))
    found = b.add(ops.ReduceSum(keepdims=False), b.add(ops.Cast(INT64), best.found))
    narrow = ops.Cast(np.dtype(np.int32))
    return [b.add(narrow, indices), *([merits] if softness else []), b.add(narrow, found)]
