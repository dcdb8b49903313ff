"""The points of one face, hand or body: as coordinates, as heat maps, or as scores along each axis."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.tensors.types import Array
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output, planes_of
from workbench.vision.heads.head import Match, Strength
from workbench.vision.heads.scores import are_probabilities, sigmoid
from workbench.vision.results import Keypoints, Prediction

# COCO's 17 keypoints: the nose, then left and right of each part.
_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
BODY_LABELS = ("nose", *(f"{side} {part}" for part in _PARTS for side in ("left", "right")))
_LEFT_BONES = ((1, 3), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15))
BODY_EDGES = ((0, 1), (0, 2), (5, 6), (11, 12), *_LEFT_BONES, *((a + 1, b + 1) for a, b in _LEFT_BONES))
# A hand's 21: the wrist, then four along each finger.
_HAND_EDGES = tuple((0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, 21))

_NAME = "landmark|keypoint|kpts?\\b|face_?mesh|heat_?map"
_JOINT_COUNTS = (14, 16, 17, 68, 98, 133)  # of the usual sets of body and face keypoints
# The lengths of well-known flat lists, and how many numbers each point has: MediaPipe's, then the usual faces'.
_POINT_SIZES = {63: 3, 195: 5, 213: 3, 1404: 3, 1434: 3, 136: 2, 196: 2, 212: 2}
_MOVENET = (1, 1, 17, 3)  # y, x and a score


def match_coordinates(evidence: Evidence) -> Match | None:
    candidates = [each for each in evidence.outputs if _point_size(each) and each.ending is not Ending.SOFTMAX]
    output = max(candidates, key=lambda each: each.length in _POINT_SIZES, default=None)
    if output is None:
        return None
    if output.length and (evidence.labels_suit(output.length) or output.is_named_as_logits):
        strength = Strength.GIVEN_THE_TASK
        why = f"{output.name!r} is a list of numbers"
    elif name := evidence.name_with(_NAME, output):
        strength = Strength.NAMES
        why = f"the name {name!r} says so"
    elif output.length in _POINT_SIZES:
        tried = evidence.tried(output) if len(evidence.outputs) == 1 else None
        are_places = tried is not None and tried.min() > -0.2 and np.median(tried) > 0.2  # as logits never are
        strength = Strength.GRAPH if are_places or output.ending is Ending.SIGMOID else Strength.SHAPES
        why = f"{output.name!r} has the length of a well-known set of landmarks"
    elif output.length is None and len(evidence.outputs) == 1 and all((side or 1) < 1000 for side in output.shape):
        strength = Strength.SHAPES
        why = f"{output.name!r} is a table of points"
    else:
        follows_maps = any(each.map_layout for each in evidence.outputs[: output.index])
        strength = Strength.POSSIBLE if follows_maps else Strength.GIVEN_THE_TASK
        why = f"{output.name!r} can be a list of points"
    return Match(strength, why, partial(_read_coordinates, output.index, _point_size(output)))


def match_heat_maps(evidence: Evidence) -> Match | None:
    output = next((each for each in evidence.outputs if each.map_layout and each.is_real), None)
    if output is None:
        return None
    are_heat_maps = looks_like_heat_maps(evidence, output)
    if output.channels > 1 and len(evidence.outputs) == 1 and (name := evidence.name_with(_NAME, output)):
        strength = Strength.NAMES
        why = f"the name {name!r} says so"
    elif are_heat_maps is not False:
        strength = Strength.SHAPES
        why = f"{output.name!r} has a small map for each of {output.channels} joints"
    else:
        follows_points = any(map(_point_size, evidence.outputs[: output.index]))
        strength = Strength.POSSIBLE if follows_points else Strength.GIVEN_THE_TASK
        why = f"{output.name!r} is a stack of maps"
    return Match(strength, why, partial(_read_heat_maps, output.index, output.map_layout or ""))


def match_simcc(evidence: Evidence) -> Match | None:
    """RTMPose's two outputs score each joint's place along the width, and along the height."""
    shapes = [each.shape for each in evidence.outputs]
    if len(shapes) != 2 or any(len(shape) != 3 or None in shape[1:] for shape in shapes):
        return None
    height, width = evidence.size
    joints = shapes[0][1]
    if [shape[1:] for shape in shapes] != [(joints, 2 * width), (joints, 2 * height)]:
        return None
    return Match(Strength.GRAPH, "its outputs score each half pixel of the width and of the height", _read_simcc)


def looks_like_heat_maps(evidence: Evidence, output: Output) -> bool | None:
    """Heat maps are near zero but for their peaks. None if they may be such maps' logits, or those of classes."""
    is_stack = output.channels in _JOINT_COUNTS and output.zoom <= 1 / 4 and len(evidence.outputs) == 1
    if not is_stack or output.ending is Ending.SOFTMAX:
        return False
    tried = evidence.tried(output)
    if tried is None:
        return None
    if np.median(np.abs(tried)) < 0.1:
        return True
    return None if np.median(planes_of(tried, output.map_layout or "").max(0)) < 0 else False


def _point_size(output: Output) -> int:
    """How many numbers each point has, or 0 if the output cannot be points."""
    if not output.is_real or output.map_layout or None in output.shape[1:]:
        return 0
    if length := output.length:
        return _POINT_SIZES.get(length) or next((size for size in (2, 3) if length % size == 0), 0)
    sides = [side for side in output.shape if side not in (1, None)]
    return sides[1] if len(sides) == 2 and sides[0] and sides[1] in (2, 3) else 0


def _read_coordinates(index: int, point_size: int, raw: Prediction) -> Keypoints:
    """x and y come as fractions or as pixels of the input. A third number is a score, or else a depth."""
    value = raw.values[index]
    table = value.reshape(-1, point_size)
    points = table[:, [1, 0]] if value.shape == _MOVENET else table[:, :2]
    scores = table[:, 2] if point_size == 3 and value.shape[-1] == 3 and are_probabilities(table[:, 2]) else None
    if np.abs(points).max() > 3:
        points = points / raw.placement.input_size[::-1]
    elif np.mean(points < 0) > 0.2:  # about the centre, from -1 to 1
        points = (points + 1) / 2
    return _keypoints(raw, points, sigmoid(table[:, 3]) if point_size == 5 else scores)


def _read_heat_maps(index: int, layout: str, raw: Prediction) -> Keypoints:
    """The highest point of each heat map, placed between cells by a parabola through its neighbours."""
    maps = planes_of(raw.values[index], layout)
    count, height, width = maps.shape
    joints = np.arange(count)
    rows, columns = np.divmod(maps.reshape(count, -1).argmax(1), width)
    peak = maps[joints, rows, columns]
    padded = np.pad(maps, ((0, 0), (1, 1), (1, 1)), "reflect")

    def shift(down: int, right: int) -> Array:
        before, after = (padded[joints, rows + 1 + way * down, columns + 1 + way * right] for way in (-1, 1))
        return np.asarray((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-12))

    points = np.stack([(columns + 0.5 + shift(0, 1)) / width, (rows + 0.5 + shift(1, 0)) / height], axis=1)
    are_regressed = -0.5 < maps.min() <= maps.max() < 1.5  # such maps overshoot 0..1 a little
    return _keypoints(raw, points, peak if are_regressed else sigmoid(peak))


def _read_simcc(raw: Prediction) -> Keypoints:
    [across], [down] = raw.values
    points = np.stack([across.argmax(1) / across.shape[1], down.argmax(1) / down.shape[1]], axis=1)
    return _keypoints(raw, points, np.minimum(across.max(1), down.max(1)))


def _keypoints(raw: Prediction, points: Array, scores: Array | None) -> Keypoints:
    if len(points) == len(BODY_LABELS):
        return Keypoints.of(replace(raw, labels=raw.labels or BODY_LABELS), points, scores, BODY_EDGES)
    return Keypoints.of(raw, points, scores, _HAND_EDGES if len(points) == len(_HAND_EDGES) + 1 else ())
