"""Detectors that give a row for each object, in the form of Caffe and OpenVINO, or of Paddle."""

from functools import partial

import numpy as np

from workbench import ops
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.heads.coordinates import (
    as_fractions,
    finished,
)
from workbench.vision.heads.head import Match, Strength
from workbench.vision.results import Detections, Prediction
from workbench.vision.side_inputs import SCALE_FACTOR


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
