"""The DETR family's queries: for each, a centre and a size as fractions of the picture, and a logit for each class.

The first DETR has a softmax over its classes and a last one for "no object". Its successors have a sigmoid for each.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from workbench.tensors.types import Array
from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output
from workbench.vision.heads.coordinates import ALREADY_SUPPRESSED, from_centres
from workbench.vision.heads.head import Match, MisfitError, Strength
from workbench.vision.heads.scores import sigmoid, softmax
from workbench.vision.results import Detections, Prediction
from workbench.vision.results.masks import Masks

_MOST_QUERIES = 1500  # more are anchors
_WITH_SOFTMAX = ("detr", "yolos", "table-transformer")  # as transformers' configs name them


@dataclass(frozen=True)
class Queries:
    boxes: Output
    logits: Output
    masks: Output | None


def match_detr(evidence: Evidence, *, with_softmax: bool) -> Match | None:
    queries = find_queries(evidence)
    if queries is None or queries.logits.ending in (Ending.SOFTMAX, Ending.SIGMOID):
        return None
    count = (queries.logits.shape[2] or 0) - with_softmax
    if count < 1:
        return None
    has_softmax, strength, why = evidence.remember("DETR's scores", lambda: _judge_scores(evidence, queries))
    if has_softmax not in (None, with_softmax):
        strength = Strength.POSSIBLE
    masks = queries.masks.index if queries.masks else None
    return Match(
        strength, why, partial(_read, queries.boxes.index, queries.logits.index, masks, with_softmax), Classes(count)
    )


def find_queries(evidence: Evidence) -> Queries | None:
    tables = [each for each in evidence.outputs if len(each.shape) == 3 and each.is_real and None not in each.shape[1:]]
    tables = [each for each in tables if each.shape[0] in (1, None) and 0 not in each.shape]
    fours = [each for each in tables if each.shape[2] == 4 and (each.shape[1] or 0) <= _MOST_QUERIES]
    boxes = max(fours, key=partial(_merit_as_boxes, evidence)) if len(fours) > 1 else next(iter(fours), None)
    others = [each for each in tables if boxes and each is not boxes and each.shape[1] == boxes.shape[1]]
    if boxes is None or not others:
        return None
    masks = (each for each in evidence.outputs if len(each.shape) == 4 and each.shape[1] == boxes.shape[1])
    return Queries(boxes, max(others, key=lambda each: "logit" in each.name), next(masks, None))


def _merit_as_boxes(evidence: Evidence, output: Output) -> tuple[bool, bool]:
    """The logits of four classes have the shape of boxes."""
    if "box" in output.name or output.name == "dets":
        return True, True
    tried = evidence.tried(output) if output.ending is not Ending.LINEAR else None
    return False, tried is not None and _are_fractions(tried[0])


def _judge_scores(evidence: Evidence, queries: Queries) -> tuple[bool | None, Strength, str]:
    """Whether the logits go through a softmax, or None if nothing shows; and the evidence."""
    if family := evidence.properties.get("model_type"):
        return family in _WITH_SOFTMAX, Strength.RECORDED, f"its config has model_type={family}"
    logits = evidence.tried(queries.logits)
    boxes = evidence.tried(queries.boxes)
    why = f"{queries.boxes.name!r} and {queries.logits.name!r} have a box and logits for each query"
    if logits is None or boxes is None:
        return None, Strength.GIVEN_THE_TASK, why
    if logits.min(initial=0) >= 0 or not _are_fractions(boxes[0]):
        return None, Strength.POSSIBLE, why
    # Most queries find nothing. With a softmax they say so by the last class, and with sigmoids by low logits.
    last = logits.shape[2] - 1
    if last > 0 and np.mean(logits[0].argmax(1) == last) > 0.5 and np.median(logits[0, :, last]) > 0:
        return True, Strength.GRAPH, f"{why}, and most choose the last class"
    if np.median(logits[0].max(1)) < 0:
        return False, Strength.GRAPH, f"{why}, and most have only low ones"
    return None, Strength.GRAPH, why


def _are_fractions(boxes: Array) -> bool:
    """Whether the centres lie in the picture. RF-DETR's may stray a little."""
    return bool(np.mean((boxes[:, :2] > -0.1) & (boxes[:, :2] < 1.1)) > 0.9 and np.mean(boxes[:, 2:] >= 0) > 0.9)


def _read(boxes: int, logits: int, masks: int | None, with_softmax: bool, raw: Prediction) -> Detections:
    [centres] = raw.values[boxes]
    [table] = raw.values[logits]
    if not _are_fractions(centres):
        raise MisfitError("the boxes are not centres and sizes as fractions of the picture")
    if with_softmax:
        probabilities = softmax(table)[:, :-1]
        queries = np.arange(len(table))
        classes = probabilities.argmax(1)
    else:  # the best pairs of query and class, as many as there are queries
        probabilities = sigmoid(table)
        queries, classes = np.divmod(np.argsort(-table, axis=None, kind="stable")[: len(table)], table.shape[1])
    # The fractions are of the picture, and leave out any border.
    window = np.reshape(raw.placement.window, (2, 2)) / raw.placement.input_size[::-1]
    corners = from_centres(centres[queries]).reshape(-1, 2, 2) * (window[1] - window[0]) + window[0]
    return Detections.of(
        raw,
        corners.reshape(-1, 4),
        probabilities[queries, classes],
        classes,
        queries=queries,
        masks=None if masks is None else Masks(raw.values[masks][0], queries),
        max_overlap=ALREADY_SUPPRESSED,
    )
