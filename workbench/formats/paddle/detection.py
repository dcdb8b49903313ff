"""The last steps of PaddleDetection's YOLO, PicoDet and SSD models."""

import math
from collections.abc import Sequence

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.detection import decode_boxes, halves
from workbench.formats.decompositions.stacking import stack
from workbench.formats.paddle.dialect import cast, lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32, is_float

_INT32 = np.dtype(np.int32)


def _size(b: GraphBuilder, x: Value, axis: int | list[int]) -> Value:
    return b.add(ops.Gather(), b.add(ops.Shape(), x), np.array(axis))


def _grid(b: GraphBuilder, x: Value) -> Value:
    """The column and the row of each pixel of x[N, C, H, W], as [H, W, 2]."""
    columns, rows = (b.add(ops.Range(), 0, _size(b, x, axis), 1) for axis in (3, 2))
    both = columns, b.add(ops.Unsqueeze(), rows, [1])
    return cast(b, stack(b, [b.add(ops.Expand(), line, _size(b, x, [2, 3])) for line in both], 2), FLOAT32)


@lowers("multiclass_nms3", "BBoxes Scores -> Out Index NmsRoisNum")
def multiclass_nms(b: GraphBuilder, attrs: Attributes, boxes: Value, scores: Value) -> Sequence[Value]:
    """Rows of (class, score, box), by image and then by class; each row's box among all; and each image's count."""
    attrs.expect("nms_eta", 1.0)
    images, classes, count = (_size(b, scores, axis) for axis in range(3))
    require(is_float(scores.dtype), f"the scores must be floats, not {scores.dtype}")
    if attrs.integer("background_label") >= 0:
        background = b.add(ops.Equal(), b.add(ops.Range(), 0, classes, 1), attrs.integer("background_label"))
        scores = b.add(ops.Where(), b.add(ops.Unsqueeze(), background, [1]), -math.inf, scores)
    if attrs.integer("nms_top_k") >= 0:
        best, places = b.add_many(
            ops.TopK(), scores, b.add(ops.Min(), _size(b, scores, [2]), attrs.integer("nms_top_k"))
        )
        nothing = b.add(ops.Expand(), np.array(-math.inf, scores.dtype), b.add(ops.Shape(), scores))
        scores = b.add(ops.ScatterElements(axis=2), nothing, places, best)
    extents = boxes if attrs["normalized"] else b.add(ops.Add(), boxes, np.array([0, 0, 1, 1], np.float32))
    limits = (np.array([attrs.number(name)], np.float32) for name in ("nms_threshold", "score_threshold"))
    rows = b.add(ops.NonMaxSuppression(), extents, scores, _size(b, scores, [2]), *limits)

    def owned() -> Value:
        """Whether each row is of each image: [images, rows]."""
        each = b.add(ops.Unsqueeze(), b.add(ops.Range(), 0, images, 1), [1])
        return b.add(ops.Equal(), each, b.add(ops.Gather(1), rows, np.array(0)))

    if attrs.integer("keep_top_k") >= 0:
        merits = b.add(ops.Where(), owned(), b.add(ops.GatherND(), scores, rows), -math.inf)
        best, places = b.add_many(
            ops.TopK(), merits, b.add(ops.Min(), _size(b, rows, [0]), attrs.integer("keep_top_k"))
        )
        marks = b.add(ops.Expand(), np.array(False), b.add(ops.Shape(), merits))
        marks = b.add(ops.ScatterElements(axis=1), marks, places, b.add(ops.Greater(), best, -math.inf))
        rows = b.add(ops.Gather(), rows, b.add(ops.Gather(), b.add(ops.NonZero(), marks), np.array(1)))
    image, label, box = b.add_many(ops.Split(1, 3), rows)
    score = b.add(ops.Unsqueeze(), b.add(ops.GatherND(), scores, rows), [1])
    corners = b.add(ops.GatherND(), boxes, b.add(ops.Concat(1), image, box))
    return [
        b.add(ops.Concat(1), cast(b, label, FLOAT32), score, corners),
        cast(b, b.add(ops.Add(), b.add(ops.Mul(), image, count), box), _INT32),
        b.add(ops.ReduceSum(keepdims=False), cast(b, owned(), _INT32), [1]),
    ]


@lowers("yolo_box", "X ImgSize -> Boxes Scores")
def yolo_box(b: GraphBuilder, attrs: Attributes, x: Value, image_sizes: Value) -> Sequence[Value]:
    """Boxes in the pixels of each image, and class scores. Both are zero where the confidence is too low."""
    attrs.expect("iou_aware", False)
    attrs.ignore("iou_aware_factor")
    anchors = np.array(attrs.numbers("anchors"), np.float32).reshape(-1, 1, 1, 2) / np.float32(
        attrs.integer("downsample_ratio")
    )
    classes = attrs.integer("class_num")
    stretch = attrs.number("scale_x_y", 1.0)
    shape = b.add(ops.Concat(0), [0, len(anchors), 5 + classes], _size(b, x, [2, 3]))
    cells = b.add(ops.Transpose((0, 1, 3, 4, 2)), b.add(ops.Reshape(), x, shape))  # [N, anchors, H, W, 5 + classes]
    shifts, growths, confidence, scores = b.add_many(ops.Split(-1, 4), cells, [2, 2, 1, classes])
    shifts = b.add(ops.Add(), b.add(ops.Mul(), b.add(ops.Sigmoid(), shifts), stretch), (1 - stretch) / 2)
    centres = b.add(ops.Add(), shifts, _grid(b, x))
    reach = b.add(ops.Mul(), b.add(ops.Exp(), growths), anchors / 2)
    pixels = b.add(ops.Reshape(), cast(b, b.add(ops.Gather(1), image_sizes, [1, 0]), FLOAT32), [-1, 1, 1, 1, 2])
    cell = b.add(ops.Div(), pixels, cast(b, _size(b, x, [3, 2]), FLOAT32))
    low, high = (b.add(ops.Mul(), b.add(op, centres, reach), cell) for op in (ops.Sub(), ops.Add()))
    if attrs.get("clip_bbox", True):
        low = b.add(ops.Relu(), low)
        high = b.add(ops.Min(), high, b.add(ops.Sub(), pixels, 1))
    confidence = b.add(ops.Sigmoid(), confidence)
    weak = b.add(ops.Less(), confidence, attrs.number("conf_thresh"))
    boxes = b.add(ops.Concat(-1), low, high)
    scores = b.add(ops.Mul(), b.add(ops.Sigmoid(), scores), confidence)
    return [
        b.add(ops.Reshape(), b.add(ops.Where(), weak, 0, y), [0, -1, n]) for y, n in ((boxes, 4), (scores, classes))
    ]


@lowers("prior_box", "Input Image -> Boxes Variances")
def prior_box(b: GraphBuilder, attrs: Attributes, features: Value, image: Value) -> Sequence[Value]:
    """Anchors and their variances, each [H, W, anchors, 4], in fractions of the image."""
    pixels, cells = (cast(b, _size(b, x, [3, 2]), FLOAT32) for x in (image, features))
    steps = np.array([attrs.number("step_w"), attrs.number("step_h")], np.float32)
    centres = b.add(ops.Add(), b.add(ops.Unsqueeze(), _grid(b, features), [2]), attrs.number("offset"))
    centres = b.add(ops.Mul(), centres, steps if steps.all() else b.add(ops.Div(), pixels, cells))
    reach = np.array(_anchor_sizes(attrs), np.float32) / 2
    boxes = b.add(
        ops.Concat(-1), *(b.add(ops.Div(), b.add(op, centres, reach), pixels) for op in (ops.Sub(), ops.Add()))
    )
    boxes = b.add(ops.Clip(0.0, 1.0), boxes) if attrs["clip"] else boxes
    return [boxes, b.add(ops.Expand(), np.array(attrs.numbers("variances"), np.float32), b.add(ops.Shape(), boxes))]


def _anchor_sizes(attrs: Attributes) -> list[tuple[float, float]]:
    ratios = [1.0]
    flip = attrs["flip"]
    largest = attrs.get("max_sizes")
    for ratio in attrs.numbers("aspect_ratios"):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    squares_first = attrs.get("min_max_aspect_ratios_order", False)
    for index, side in enumerate(attrs.numbers("min_sizes")):
        shaped = [(side * ratio**0.5, side / ratio**0.5) for ratio in ratios]
        if largest:
            between = math.sqrt(side * largest[index])
            shaped.insert(1 if squares_first else len(shaped), (between, between))
        sizes += shaped
    return sizes


@lowers("box_coder", "PriorBox PriorBoxVar TargetBox -> OutputBox")
def box_coder(b: GraphBuilder, attrs: Attributes, anchors: Value, variances: Value | None, offsets: Value) -> Value:
    attrs.expect("code_type", "decode_center_size")
    attrs.expect("axis", 0)
    extra = 0 if attrs["box_normalized"] else 1
    listed = np.array(attrs.get("variance") or 1, np.float32)
    low, high = halves(b, anchors)
    sizes = b.add(ops.Add(), b.add(ops.Sub(), high, low), extra)
    centres = b.add(ops.Add(), low, b.add(ops.Mul(), sizes, 0.5))
    boxes = decode_boxes(b, b.add(ops.Mul(), offsets, variances or listed), centres, sizes)
    return b.add(ops.Sub(), boxes, np.array([0, 0, extra, extra], np.float32))
