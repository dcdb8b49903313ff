"""Anchor boxes, and the layers that end SSD and YOLO detectors."""

import math

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.detection import Detections, best_detections, decode_boxes, halves
from workbench.formats.lowering import fixed
from workbench.formats.openvino.dialect import DTYPES, cast, choose, lowers, vector
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import MAX_ROWS, at_most
from workbench.ops.axes import axis_of
from workbench.tensors.types import FLOAT32, INT64, is_float

Size = tuple[float, float]  # height, width


@lowers("PriorBoxClustered")
def prior_box_clustered(b: GraphBuilder, attrs: Attributes, grid: Value, image: Value) -> Value:
    attrs.ignore("flip", "img_size", "img_h", "img_w")  # left by old converters, and not read by OpenVINO
    step = attrs.number("step", 0)
    steps = attrs.number("step_h", 0) or step, attrs.number("step_w", 0) or step
    grid = cast(b, grid, FLOAT32)
    image = cast(b, image, FLOAT32)
    pitch = b.constant(steps, FLOAT32) if any(steps) else b.add(ops.Div(), image, grid)
    heights = attrs.numbers("height")
    widths = attrs.numbers("width")
    require(len(heights) == len(widths), f"it has {len(heights)} heights and {len(widths)} widths")
    sizes = b.constant(list(zip(heights, widths, strict=True)), FLOAT32)
    return _anchors(b, attrs, grid, image, pitch, attrs.number("offset"), sizes)


@lowers("PriorBox")
def prior_box(b: GraphBuilder, attrs: Attributes, grid: Value, image: Value) -> Value:
    attrs.ignore("img_size", "img_h", "img_w", "step_h", "step_w")  # left by old converters, and not read by OpenVINO
    for name in ("fixed_size", "fixed_ratio", "density"):
        attrs.expect(name, ())
    grid = cast(b, grid, FLOAT32)
    image = cast(b, image, FLOAT32)
    step = attrs.number("step", 0)
    offset = attrs.number("offset")
    in_pixels = attrs.get("scale_all_sizes", True)
    unit = b.constant(1, FLOAT32) if in_pixels else b.add(ops.Gather(), image, [0])  # MXNet's are shares of the height
    if step == 0:
        pitch = b.add(ops.Div(), image, grid)
        offset = 0.5
    elif step == -1 and not in_pixels:
        pitch = b.add(ops.Div(), unit, b.add(ops.Gather(), grid, [0]))
    else:
        pitch = b.add(ops.Mul(), unit, step)
    sizes = b.add(ops.Mul(), unit, np.array(_prior_sizes(attrs, in_pixels), FLOAT32))
    return _anchors(b, attrs, grid, image, pitch, offset, sizes)


def _prior_sizes(attrs: Attributes, each_has_ratios: bool) -> list[Size]:
    """The anchors of one cell: for each least size, its square, a larger square, and its oblongs."""
    ratios = [1.0]
    flip = attrs.get("flip", False)
    for ratio in attrs.numbers("aspect_ratio", ()):
        require(ratio > 0, f"an aspect ratio cannot be {ratio}")
        if all(abs(ratio - seen) >= 1e-6 for seen in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    least = attrs.numbers("min_size")
    most = attrs.numbers("max_size", ())
    require(all(side >= 0 for side in (*least, *most)), "an anchor's size cannot be negative")
    if most and not each_has_ratios:
        raise UnsupportedError("max_size without scale_all_sizes is not supported")
    squares_first = attrs.get("min_max_aspect_ratios_order", True)
    sizes = list[Size]()
    for index, side in enumerate(least):
        larger = [(math.sqrt(side * limit),) * 2 for limit in most[index : index + 1]]
        bases = [side] if each_has_ratios else least[:1] if index == len(least) - 1 else []
        oblongs = [(base / math.sqrt(ratio), base * math.sqrt(ratio)) for base in bases for ratio in ratios[1:]]
        sizes += [(side, side), *(larger + oblongs if squares_first else oblongs + larger)]
    return sizes


def _anchors(
    b: GraphBuilder, attrs: Attributes, grid: Value, image: Value, pitch: Value, offset: float, sizes: Value
) -> Value:
    """[2, 4 * anchors]: the corners (x0, y0, x1, y1) of each of `sizes` around each cell, then their variances.

    `grid`, `image`, `pitch` and the rows of `sizes` are all (height, width).
    """
    rows, columns = (b.add(ops.Range(), 0, b.add(ops.Gather(), grid, np.array(axis)), 1) for axis in (0, 1))
    down = b.add(ops.Mul(), b.add(ops.Reshape(), rows, [-1, 1, 1, 1]), np.array([1, 0], FLOAT32))
    across = b.add(ops.Mul(), b.add(ops.Reshape(), columns, [1, -1, 1, 1]), np.array([0, 1], FLOAT32))
    centres = b.add(ops.Mul(), b.add(ops.Add(), b.add(ops.Add(), down, across), offset), pitch)
    reach = b.add(ops.Mul(), sizes, 0.5)
    low, high = (b.add(ops.Div(), b.add(move, centres, reach), image) for move in (ops.Sub(), ops.Add()))
    corners = b.add(ops.Gather(-1), b.add(ops.Concat(-1), low, high), [1, 0, 3, 2])
    if attrs.get("clip", False):
        corners = b.add(ops.Clip(0, 1), corners)
    variances = b.add(ops.Expand(), np.array(attrs.get("variance") or [0.1], FLOAT32), b.add(ops.Shape(), corners))
    return b.add(ops.Reshape(), b.add(ops.Concat(0), corners, variances), [2, -1])


@lowers("DetectionOutput")
def detection_output(
    b: GraphBuilder, attrs: Attributes, offsets: Value, scores: Value, priors: Value, *refinements: Value
) -> Value:
    """[1, 1, rows, 7] of (image, class, score, x0, y0, x1, y1), by image, then class, then falling score."""
    if refinements:
        raise UnsupportedError("the five-input form, which refines the anchors first, is not supported")
    require(is_float(scores.dtype), f"the scores must be floats, not {scores.dtype}")
    attrs.expect("share_location", True)
    attrs.expect("decrease_label_id", False)
    attrs.choose("normalized", {True: None}, False)
    # These serve only the forms that are refused above, or Caffe's training.
    attrs.ignore("input_height", "input_width", "objectness_score", "eta", "interp_mode", "resize_mode", "prob")
    attrs.ignore("height", "width", "height_scale", "width_scale", "pad_mode", "pad_value", "visualize_threshold")

    boxes = _decoded(b, attrs, b.add(ops.Reshape(), offsets, [0, -1, 4]), priors)
    if attrs.get("clip_before_nms", False):
        boxes = b.add(ops.Clip(0, 1), boxes)
    anchors = b.add(ops.Gather(), b.add(ops.Shape(), boxes), [1])
    layout = (
        [0, -1, attrs.integer("num_classes")] if "num_classes" in attrs else b.add(ops.Concat(0), [0], anchors, [-1])
    )
    scores = b.add(ops.Transpose((0, 2, 1)), b.add(ops.Reshape(), scores, layout))
    classes = b.add(ops.Range(), 0, b.add(ops.Gather(), b.add(ops.Shape(), scores), np.array(1)), 1)
    background = b.add(ops.Equal(), b.add(ops.Unsqueeze(), classes, [1]), attrs.integer("background_label_id", 0))
    scores = b.add(ops.Where(), background, -math.inf, scores)

    top = attrs.integer("top_k", -1)
    count = attrs.integer("keep_top_k")
    if top > 0:  # only so many of each class enter the suppression
        best, places = b.add_many(ops.TopK(2), scores, b.add(ops.Min(), anchors, top))
        nothing = b.add(ops.Expand(), b.constant(-math.inf, scores.dtype), b.add(ops.Shape(), scores))
        scores = b.add(ops.ScatterElements(axis=2), nothing, places, best)
    if count <= 0:
        count = (top if top > 0 else scores.sizes[2]) * scores.sizes[1]
    at_most(MAX_ROWS, count, "detections")
    overlap = attrs.number("nms_threshold")
    floor = attrs.number("confidence_threshold", 0)
    found = best_detections(b, boxes, scores, overlap=overlap, floor=floor, per_class=count, count=count)
    if attrs.get("clip_after_nms", False):
        found = found._replace(boxes=b.add(ops.Clip(0, 1), found.boxes))
    return _table(b, found, b.add(ops.Shape(), classes))


def _decoded(b: GraphBuilder, attrs: Attributes, offsets: Value, priors: Value) -> Value:
    """`priors` is [1 or B, 2, 4 * anchors]: corners, then variances, which are absent if the offsets include them."""
    priors = b.add(ops.Reshape(), priors, [0, 0, -1, 4])
    corners = b.add(ops.Gather(1), priors, np.array(0))
    if not attrs.get("variance_encoded_in_target", False):
        offsets = b.add(ops.Mul(), offsets, b.add(ops.Gather(1), priors, np.array(1)))
    codes = {"caffe.priorboxparameter.corner": False, "caffe.priorboxparameter.center_size": True}
    if not choose(attrs, "code_type", codes, "caffe.PriorBoxParameter.CORNER"):
        return b.add(ops.Add(), offsets, corners)
    low, high = halves(b, corners)
    return decode_boxes(b, offsets, b.add(ops.Mul(), b.add(ops.Add(), low, high), 0.5), b.add(ops.Sub(), high, low))


def _table(b: GraphBuilder, found: Detections, classes: Value) -> Value:
    """All images' rows together. Those unused come last and are zero, but for an image of -1 in the first of them."""
    shape = b.add(ops.Shape(), found.scores)
    images = b.add(ops.Range(), 0, b.add(ops.Gather(), shape, np.array(0)), 1)
    images = b.add(ops.Where(), found.found, b.add(ops.Unsqueeze(), images, [1]), 0)
    numbers = [
        b.add(ops.Unsqueeze(), cast(b, column, FLOAT32), [2]) for column in (images, found.classes, found.scores)
    ]
    rows = b.add(ops.Reshape(), b.add(ops.Concat(2), *numbers, found.boxes), [-1, 7])

    keys = b.add(ops.Add(), b.add(ops.Mul(), images, classes), found.classes)
    keys = b.add(ops.Reshape(), b.add(ops.Where(), found.found, keys, np.iinfo(np.int32).max), [-1])
    total = b.add(ops.ReduceProd(), shape)
    rows = b.add(ops.Gather(), rows, b.add_many(ops.TopK(0, largest=False), keys, total)[1])
    used = b.add(ops.ReduceSum(), cast(b, found.found, INT64))
    places = b.add(ops.Unsqueeze(), b.add(ops.Range(), 0, b.add(ops.Squeeze(), total, [0]), 1), [1])
    end = np.array([-1, 0, 0, 0, 0, 0, 0], FLOAT32)
    return b.add(ops.Unsqueeze(), b.add(ops.Where(), b.add(ops.Equal(), places, used), end, rows), [0, 1])


@lowers("NonMaxSuppression")
def non_max_suppression(b: GraphBuilder, attrs: Attributes, boxes: Value, scores: Value, *limits: Value) -> list[Value]:
    """Rows of (image, class, box), rows of (image, class, score), and their number."""
    if attrs.version < 5:
        raise UnsupportedError("versions before opset 5 are not supported")
    if len(limits) > 3 and fixed(limits[3], "soft_nms_sigma").any():
        raise UnsupportedError("soft suppression is not supported")
    most, overlap, floor = (*limits, *(b.constant(0) for _ in range(3)))[:3]
    thresholds = (b.add(ops.Reshape(), cast(b, limit, FLOAT32), [1]) for limit in (overlap, floor))
    op = ops.NonMaxSuppression(choose(attrs, "box_encoding", {"corner": False, "center": True}, "corner"))
    rows = b.add(op, boxes, scores, vector(b, most), *thresholds)
    merits = b.add(ops.GatherND(), scores, rows)
    count = b.add(ops.Shape(), merits)
    if attrs.get("sort_result_descending", True):
        merits, order = b.add_many(ops.TopK(0), merits, count)
        rows = b.add(ops.Gather(), rows, order)
    owners = cast(b, b.add(ops.Gather(1), rows, [0, 1]), merits.dtype)
    dtype = choose(attrs, "output_type", DTYPES, "i64")
    return [
        cast(b, rows, dtype),
        b.add(ops.Concat(1), owners, b.add(ops.Unsqueeze(), merits, [1])),
        cast(b, count, dtype),
    ]


@lowers("RegionYolo")
def region_yolo(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """Squashes each anchor's centre, objectness and classes. With `do_softmax` (YOLOv2) it also flattens."""
    attrs.ignore("anchors")  # for whoever decodes the result
    coords = attrs.integer("coords")
    classes = attrs.integer("classes")
    softmax = attrs.get("do_softmax", True)
    every = attrs.integer("num")
    mask = attrs.ints("mask", ())
    first = attrs.integer("axis", 1)
    last = attrs.integer("end_axis", 3)
    require(x.rank > 1, f"{x.type} has no channels")
    anchors = every if softmax else len(mask)
    cells = b.add(ops.Reshape(), x, [0, anchors, coords + 1 + classes, -1])
    require(x.dims[1] in (None, anchors * (coords + 1 + classes)), "the channels do not fit the anchors")
    centre, size, objectness, kinds = b.add_many(ops.Split(2, 4), cells, [2, coords - 2, 1, classes])
    kinds = b.add(ops.Softmax(2) if softmax else ops.Sigmoid(), kinds)
    y = b.add(ops.Concat(2), b.add(ops.Sigmoid(), centre), size, b.add(ops.Sigmoid(), objectness), kinds)
    shape = b.add(ops.Shape(), x)
    if softmax:
        before = range(axis_of(first, x.rank))
        after = range(axis_of(last, x.rank) + 1, x.rank)
        shape = b.add(ops.Concat(0), b.add(ops.Gather(), shape, before), [-1], b.add(ops.Gather(), shape, after))
    return b.add(ops.Reshape(), y, shape)


@lowers("ReorgYolo")
def reorg_yolo(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """Darknet's space-to-depth, which reads its input as if it had the shape [N, C / s^2, H * s, W * s]."""
    require(attrs.ints("stride"), "it has no stride")
    stride = attrs.ints("stride")[0]
    shape = b.add(ops.Shape(), x)
    wide = b.add(ops.Div(), b.add(ops.Mul(), shape, [1, 1, stride, stride]), [1, stride**2, 1, 1])
    deep = b.add(ops.Div(), b.add(ops.Mul(), shape, [1, stride**2, 1, 1]), [1, 1, stride, stride])
    return b.add(ops.Reshape(), b.add(ops.SpaceToDepth(stride), b.add(ops.Reshape(), x, wide)), deep)
