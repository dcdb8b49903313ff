"""Detectors that give their boxes, scores and classes as separate outputs, or as rows of their framework's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from workbench import ops
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output
from workbench.vision.heads.coordinates import (
    are_whole,
    as_fractions,
    check_corners,
    check_scores,
    finished,
    ordered_share,
)
from workbench.vision.heads.head import Match, MisfitError, Strength
from workbench.vision.heads.landmarks import BODY_EDGES, BODY_LABELS
from workbench.vision.heads.scores import sigmoid
from workbench.vision.results import Detections, Prediction
from workbench.vision.results.masks import Masks
from workbench.vision.side_inputs import SCALE_FACTOR, TARGET_SIZE

_TFLITE_OPERATOR = "TFLite_Detection_PostProcess"
_TENSORFLOW_NAMES = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")
_LARGEST_BOX_MASK = 112  # a side; Mask R-CNN's have 28


def match_tflite(evidence: Evidence) -> Match | None:
    """Corners with y first, classes that count from 0 after the background, scores and a count."""
    source = evidence.model.source
    for node in source.nodes:
        if node.op_type == _TFLITE_OPERATOR and len(node.outputs) == 4:
            results = [_output_made_from(evidence, name) for name in node.outputs]
            if None not in results:
                read = partial(_read_counted, [each.index for each in results if each], is_in_order=True)
                classes = Classes(int(node.attributes["num_classes"]))
                return Match(Strength.RECORDED, f"the model ends in {_TFLITE_OPERATOR}", read, classes)
    outputs = evidence.outputs
    boxes = [each for each in outputs if len(each.shape) == 3 and each.shape[2] == 4]
    counts = [each for each in outputs if len(each.shape) < 2 and set(each.shape) <= {1, None}]
    columns = [each for each in outputs if len(each.shape) == 2]
    if (len(outputs), len(boxes), len(counts), len(columns)) != (4, 1, 1, 2):
        return None
    # TensorFlow 1's converter puts the boxes first and classes before scores; TensorFlow 2's does neither.
    indices = [each.index for each in (*boxes, *(columns if boxes[0].index == 0 else columns[::-1]), *counts)]
    is_tensorflow = match_tensorflow(evidence) is not None or counts[0].name == "num_dets"
    strength = Strength.POSSIBLE if is_tensorflow else Strength.GRAPH
    read = partial(_read_counted, indices, is_in_order=False)
    classes = Classes(len(evidence.model.metadata.labels) or None)
    return Match(strength, "the outputs are boxes, classes, scores and a count", read, classes)


def match_tensorflow(evidence: Evidence) -> Match | None:
    """The same from TensorFlow's Object Detection API, whose classes count from 1."""
    by_name = {output.name.partition(":")[0]: output.index for output in evidence.outputs}
    if any(name not in by_name for name in _TENSORFLOW_NAMES):
        return None
    read = partial(_read_counted, [by_name[name] for name in _TENSORFLOW_NAMES], is_in_order=True)
    return Match(Strength.NAMES, "the outputs have the Object Detection API's names", read, Classes(background=True))


def match_detection_output(evidence: Evidence) -> Match | None:
    """Caffe's and OpenVINO's 1 x 1 x N x 7: the picture's number, class, score and corners."""
    for output in evidence.outputs:
        if len(output.shape) == 4 and output.shape[1] == 1 and output.shape[3] == 7 and output.shape[2] != 7:
            is_known = output.follows(ops.NonMaxSuppression)
            why = "the model ends in a DetectionOutput" if is_known else f"{output.name!r} is 1 x 1 x N x 7"
            read = partial(_read_detection_output, output.index)
            return Match(Strength.GRAPH if is_known else Strength.SHAPES, why, read, Classes(background=True))
    return None


def match_paddle(evidence: Evidence) -> Match | None:
    """Class, score and corners. With an input of scale factors, the corners are in pixels of the picture."""
    rows = next((each for each in evidence.outputs if len(each.shape) == 2 and each.shape[1] == 6), None)
    if rows is None:
        return None
    factors = evidence.input_named(SCALE_FACTOR)
    is_paddle = factors or (evidence.model.source.format.startswith("Paddle") and rows.length is None)
    why = "it has PaddleDetection's inputs and rows"
    read = partial(_read_paddle, rows.index, factors)
    return Match(Strength.NAMES if is_paddle else Strength.POSSIBLE, why, read, Classes())


def match_mmdeploy(evidence: Evidence) -> Match | None:
    """`dets` of corners and a score, `labels`, and perhaps `masks`. RTMO has `keypoints` and no labels."""
    dets = next((each for each in evidence.outputs if len(each.shape) in (2, 3) and each.shape[-1] == 5), None)
    if dets is None:
        return None
    others = [each for each in evidence.outputs if each is not dets]
    labels = next((each for each in others if len(each.shape) == len(dets.shape) - 1), None)
    stacks = [each for each in others if len(each.shape) == len(dets.shape) + 1]
    points = next((each for each in stacks if each.shape[-1] == 3), None)
    masks = next((each for each in stacks if each is not points), None)
    if labels is None and points is None and dets.name not in ("dets", "boxes"):
        return None
    is_named = dets.name in ("dets", "boxes")
    why = f"{dets.name!r} has corners and a score for each object"
    read = partial(_read_mmdeploy, dets.index, _index(labels), _index(masks), _index(points))
    is_suppressed = dets.is_selection
    strength = Strength.NAMES if is_named else Strength.GRAPH if is_suppressed else Strength.SHAPES
    return Match(strength, why, read, Classes())


@dataclass(frozen=True)
class _Lists:
    """The indices of outputs that each have one entry for every object."""

    boxes: int
    scores: int
    classes: int
    masks: int | None = None
    points: int | None = None
    point_scores: int | None = None


def match_rtdetr(evidence: Evidence) -> Match | None:
    """Lists whose corners the model scales by an input of the picture's width and height."""
    lists, sizes = _find_lists(evidence), evidence.input_named(TARGET_SIZE)
    if lists is None or sizes is None:
        return None
    why = f"it takes {sizes!r}, and gives labels, boxes and scores"
    classes = Classes(evidence.outputs[lists.scores].class_count())
    return Match(Strength.NAMES, why, partial(_read_lists, lists, sizes), classes)


def match_torchvision(evidence: Evidence) -> Match | None:
    """Lists with no axis for the batch, whose corners are in pixels of the input. Class 0 is the background."""
    lists = _find_lists(evidence)
    if lists is None or evidence.input_named(TARGET_SIZE):
        return None
    boxes = evidence.outputs[lists.boxes]
    if len(boxes.shape) == 3 or not boxes.is_selection:
        strength, why = Strength.POSSIBLE, "it gives lists of boxes, labels and scores"
    else:
        strength, why = Strength.GRAPH, "it gives boxes, labels and scores of the objects that it picks, with no batch"
    classes = Classes(evidence.outputs[lists.scores].class_count(), background=True)
    return Match(strength, why, partial(_read_lists, lists, None), classes)


def match_lists(evidence: Evidence) -> Match | None:
    """The same from any other library. Classes count from 0."""
    lists = _find_lists(evidence)
    if lists is None:
        return None
    why = "it gives lists of boxes, classes and scores"
    return Match(Strength.SHAPES, why, partial(_read_lists, lists, None), Classes())


def match_scored_boxes(evidence: Evidence) -> Match | None:
    """Corners for each anchor, and a probability for each anchor and class. A softmax has the background first."""
    tables = [each for each in evidence.outputs if len(each.shape) in (2, 3) and each.is_real]
    if len(evidence.outputs) != 2 or len(tables) != 2:
        return None
    fours = [each for each in tables if each.shape[-1] == 4 and each.length is None]
    if not fours:
        return None
    boxes = fours[0] if len(fours) == 1 else _likelier_corners(evidence, fours)
    scores = tables[1 - tables.index(boxes)]
    if boxes.shape[-2] not in scores.shape:
        return None
    is_transposed = len(scores.shape) == 3 and scores.shape[1] != boxes.shape[-2]
    count = 1 if len(scores.shape) < len(boxes.shape) else scores.shape[1 if is_transposed else -1]
    has_background = count != 1 and _sums_to_one(evidence, scores, is_transposed)
    read = partial(_read_scored_boxes, boxes.index, scores.index, is_transposed, has_background)
    why = f"{boxes.name!r} has corners, and {scores.name!r} has scores for each"
    return Match(Strength.SHAPES, why, read, Classes(count, has_background))


def _index(output: Output | None) -> int | None:
    return output.index if output else None


def _output_made_from(evidence: Evidence, tensor: str) -> Output | None:
    """The output that is this source tensor, perhaps converted to another type."""
    graph = evidence.model.graph
    for output, value in zip(evidence.outputs, graph.outputs, strict=True):
        while value is not graph.tensors.get(tensor) and value.producer and len(value.producer.inputs) == 1:
            value = value.producer.inputs[0]
        if value is graph.tensors.get(tensor):
            return output
    return None


def _find_lists(evidence: Evidence) -> _Lists | None:
    outputs = evidence.outputs
    boxes = next((each for each in outputs if len(each.shape) in (2, 3) and each.shape[-1] == 4), None)
    if boxes is None:
        return None
    rank = len(boxes.shape)
    columns = [each for each in outputs if len(each.shape) == rank - 1 and each.shape[-1] in (None, boxes.shape[-2])]
    if len(columns) != 2:
        return None
    classes, scores = sorted(columns, key=lambda each: (each.is_real, "score" in each.name, -each.index))
    rest = [each for each in outputs if each is not boxes and each not in columns]
    points = next((each.index for each in rest if len(each.shape) == rank + 1 and each.shape[-1] == 3), None)
    masks = next((each.index for each in rest if len(each.shape) > rank and each.index != points), None)
    point_scores = next((each.index for each in rest if len(each.shape) == rank and points is not None), None)
    return _Lists(boxes.index, scores.index, classes.index, masks, points, point_scores)


def _likelier_corners(evidence: Evidence, fours: Sequence[Output]) -> Output:
    """The scores of four classes have the shape of corners, but not their order."""

    def likelihood(output: Output) -> float:
        if output.ending in (Ending.SOFTMAX, Ending.SIGMOID):
            return 0
        tried = evidence.tried(output)
        return 1 if tried is None else ordered_share(tried.reshape(-1, 4))

    return max(fours, key=likelihood)


def _sums_to_one(evidence: Evidence, scores: Output, is_transposed: bool) -> bool:
    if scores.ending in (Ending.SOFTMAX, Ending.SIGMOID):
        return scores.ending is Ending.SOFTMAX
    tried = evidence.tried(scores)
    return tried is not None and bool(tried.size and np.allclose(tried.sum(1 if is_transposed else -1), 1, atol=0.02))


def _read_counted(indices: Sequence[int], raw: Prediction, *, is_in_order: bool) -> Detections:
    boxes, classes, scores, count = (raw.values[index] for index in indices)
    found = int(count.clip(0, scores.size).item())  # what lies beyond the count was never written
    classes, scores = classes.ravel()[:found], scores.ravel()[:found]
    if not is_in_order and are_whole(scores) and not are_whole(classes):
        classes, scores = scores, classes
    return finished(raw, as_fractions(raw, boxes.reshape(-1, 4)[:found, [1, 0, 3, 2]], scores), scores, classes)


def _read_detection_output(index: int, raw: Prediction) -> Detections:
    rows = raw.values[index].reshape(-1, 7)
    rows = rows[np.logical_and.accumulate(rows[:, 0] >= 0)]  # a picture's number of -1 ends the list
    return finished(raw, as_fractions(raw, rows[:, 3:], rows[:, 2]), rows[:, 2], rows[:, 1])


def _read_paddle(index: int, factors: str | None, raw: Prediction) -> Detections:
    rows = raw.values[index]
    rows = rows[rows[:, 0] >= 0]  # a class of -1 fills an empty table
    scale = np.ones(2) if factors is None else raw.feeds[factors].ravel()[::-1]
    corners = rows[:, 2:] * np.tile(scale / raw.placement.input_size[::-1], 2)
    return finished(raw, corners, rows[:, 1], rows[:, 0])


def _read_mmdeploy(dets: int, labels: int | None, masks: int | None, points: int | None, raw: Prediction) -> Detections:
    rows = raw.values[dets].reshape(-1, 5)
    classes = np.zeros(len(rows)) if labels is None else raw.values[labels].ravel()
    if len(classes) != len(rows):
        raise MisfitError(f"there are {len(rows)} boxes, but {len(classes)} labels")
    more = _masks_and_points(raw, masks, points, len(rows))
    return finished(raw, as_fractions(raw, rows[:, :4], rows[:, 4]), rows[:, 4], classes, min_score=0.3, **more)


def _read_lists(lists: _Lists, sizes: str | None, raw: Prediction) -> Detections:
    corners = raw.values[lists.boxes].reshape(-1, 4)
    scores, classes = raw.values[lists.scores].ravel(), raw.values[lists.classes].ravel()
    if not len(corners) == len(scores) == len(classes):
        raise MisfitError(f"there are {len(corners)} boxes, but not as many scores and classes")
    if are_whole(scores) and not are_whole(classes):
        classes, scores = scores, classes
    more = _masks_and_points(raw, lists.masks, lists.points, len(scores))
    if lists.point_scores is not None:  # torchvision's are the peaks of its heat maps, as logits
        more["points"][..., 2] = sigmoid(raw.values[lists.point_scores].reshape(more["points"].shape[:2]))
    fractions = as_fractions(raw, corners, scores) if sizes is None else corners / np.tile(raw.feeds[sizes].ravel(), 2)
    return finished(raw, fractions, scores, classes, **more)


def _masks_and_points(raw: Prediction, masks: int | None, points: int | None, count: int) -> dict[str, Any]:
    """Options for `Detections.of`, from masks of probabilities and from points in pixels of the input."""
    more: dict[str, Any] = {}
    if masks is not None:
        planes = raw.values[masks].reshape(count, *raw.values[masks].shape[-2:])
        per_box = planes.shape[1:] != raw.placement.input_size and max(planes.shape[1:]) <= _LARGEST_BOX_MASK
        more["masks"] = Masks(planes, np.arange(count), level=0.5, per_box=per_box)
    if points is not None:
        more["points"] = raw.values[points].reshape(count, raw.values[points].shape[-2], 3) / (
            *raw.placement.input_size[::-1],
            1,
        )
        more["edges"] = BODY_EDGES if more["points"].shape[1] == len(BODY_LABELS) else ()
    return more


def _read_scored_boxes(
    boxes: int, scores: int, is_transposed: bool, has_background: bool, raw: Prediction
) -> Detections:
    corners, table = raw.values[boxes].reshape(-1, 4), raw.values[scores]
    table = (table.swapaxes(1, 2) if is_transposed else table).reshape(len(corners), -1 if table.size else 2)
    check_scores(table)
    check_corners(corners)
    table = table[:, int(has_background) :]
    best = table.max(1)
    return Detections.of(raw, as_fractions(raw, corners, best), best, table.argmax(1) + has_background)
