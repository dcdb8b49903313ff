"""Detectors that give corners for each anchor, and apart from them a probability for each anchor and class."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output
from workbench.vision.heads.coordinates import (
    as_fractions,
    check_corners,
    check_scores,
    ordered_share,
)
from workbench.vision.heads.head import Match, Strength
from workbench.vision.results import Detections, Prediction


def match_scored_boxes(evidence: Evidence) -> Match | None:
    """Scores that come from a softmax have the background first."""
    tables = [each for each in evidence.outputs if len(each.shape) in (1, 2, 3) and each.is_real]
    if len(evidence.outputs) != 2 or len(tables) != 2 or "model_type" in evidence.properties:  # which names a DETR
        return None
    fours = [each for each in tables if len(each.shape) > 1 and each.shape[-1] == 4 and each.length is None]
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


def _likelier_corners(evidence: Evidence, fours: Sequence[Output]) -> Output:
    """The scores of four classes have the shape of corners, but not their order."""

    def likelihood(output: Output) -> float:
        if output.ending in (Ending.SOFTMAX, Ending.SIGMOID):
            return 0
        tried = evidence.tried(output)
        return 1 if tried is None else ordered_share(tried.reshape(-1, 4))

    return max(fours, key=likelihood)


def _sums_to_one(evidence: Evidence, scores: Output, is_transposed: bool) -> bool:
    if scores.ending in (Ending.SOFTMAX, Ending.SIGMOID, Ending.LINEAR):
        return scores.ending is Ending.SOFTMAX
    tried = evidence.tried(scores)
    return tried is not None and bool(tried.size and np.allclose(tried.sum(1 if is_transposed else -1), 1, atol=0.02))


def _read_scored_boxes(
    boxes: int, scores: int, is_transposed: bool, has_background: bool, raw: Prediction
) -> Detections:
    corners = raw.values[boxes].reshape(-1, 4)
    table = raw.values[scores]
    table = (table.swapaxes(1, 2) if is_transposed else table).reshape(len(corners), -1 if table.size else 2)
    check_scores(table)
    check_corners(corners)
    table = table[:, int(has_background) :]
    best = table.max(1)
    return Detections.of(raw, as_fractions(raw, corners, best), best, table.argmax(1) + has_background)
