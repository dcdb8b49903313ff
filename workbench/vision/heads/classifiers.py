"""One list of scores: of classes that exclude each other, of labels that do not, or of a single yes or no."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.vision.class_names import Classes
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending, Output
from workbench.vision.heads.head import Match, Strength
from workbench.vision.heads.scores import are_logits, sigmoid, softmax
from workbench.vision.results import Classification, Prediction

IMAGENET_COUNTS = (1000, 1001, 21841, 21843, 11221, 11821)  # of its usual subsets; TensorFlow adds a background
_SCORES_NAME = re.compile("logit|prob|softmax|score|class|pred", re.IGNORECASE)


def match_classes(evidence: Evidence) -> Match | None:
    output = _find_scores(evidence)
    if output is None or not output.length or output.length == 1:
        return None
    classes = Classes(output.length, background=output.length == 1001)
    if output.ending is Ending.SIGMOID or _is_recorded_multi_label(evidence) or output.joins_softmaxes:
        strength = Strength.POSSIBLE
        why = f"{output.name!r} is one list of scores"
    elif output.ending in (Ending.SOFTMAX, Ending.LOG_SOFTMAX):
        strength = Strength.GRAPH
        why = output.made_by
    elif evidence.labels_suit(output.length, classes.background):
        strength = Strength.GRAPH
        why = f"{output.name!r} has a score for each label"
    elif output.length in IMAGENET_COUNTS:
        strength = Strength.GRAPH
        why = f"{output.name!r} has a score for each of ImageNet's classes"
    elif re.search("logit|prob|softmax", output.name, re.IGNORECASE):
        strength = Strength.GRAPH
        why = f"its output is named {output.name!r}"
    else:
        strength = Strength.SHAPES
        why = f"{output.name!r} is one list of numbers"
    reader = _read_unnamed_list if strength is Strength.SHAPES else _read_classes
    read = partial(reader, output.index, output.ending)
    return Match(_among_others(evidence, output, strength), why, read, classes)


def match_multi_label(evidence: Evidence) -> Match | None:
    output = _find_scores(evidence)
    if output is None or not output.length or output.length == 1 or output.ending is Ending.SOFTMAX:
        return None
    if _is_recorded_multi_label(evidence):
        strength = Strength.RECORDED
        why = "its settings say that it is a multi-label classifier"
    elif output.ending is Ending.SIGMOID and not output.is_flat_map:
        strength = _among_others(evidence, output, Strength.GRAPH)
        why = output.made_by
    else:
        strength = Strength.POSSIBLE
        why = output.made_by
    return Match(strength, why, partial(_read_multi_label, output.index, output.ending), Classes(output.length))


def match_single_score(evidence: Evidence) -> Match | None:
    """One number with no Sigmoid and no labels is as likely a measurement, such as an age, as it is a logit."""
    output = _find_scores(evidence)
    if output is None or output.length != 1:
        return None
    if output.ending is Ending.SIGMOID:
        strength = Strength.GRAPH
        why = f"{output.made_by}, and is one number"
    elif len(evidence.labels) in (1, 2):
        strength = Strength.GRAPH
        why = f"{output.name!r} is one number, and there are labels"
    else:
        strength = Strength.GIVEN_THE_TASK
        why = f"{output.name!r} is one number"
    strength = strength if len(evidence.outputs) == 1 else min(strength, Strength.GIVEN_THE_TASK)
    classes = Classes(1 if len(evidence.labels) == 1 else 2)
    return Match(strength, why, partial(_read_single_score, output.index, output.ending), classes)


def _find_scores(evidence: Evidence) -> Output | None:
    """Of several lists, the one that the evidence speaks for most, or else the first."""

    def merit(output: Output) -> tuple[bool, ...]:
        is_scores = output.ending in (Ending.SOFTMAX, Ending.LOG_SOFTMAX, Ending.SIGMOID)
        is_long = output.length != 1
        return is_long, evidence.labels_suit(output.length or 0), is_scores, bool(_SCORES_NAME.search(output.name))

    lists = [each for each in evidence.outputs if each.length and each.info.dtype.kind not in "bOUS"]
    return max((each for each in lists if each.is_real or each.length != 1), key=merit, default=None)


def _among_others(evidence: Evidence, output: Output, strength: Strength) -> Strength:
    """Beside other outputs, a list of scores is seldom the point, unless the evidence for it is good."""
    if len(evidence.outputs) == 1:
        return strength
    is_for_anchors = any(each is not output and output.length in each.shape[:-1] for each in evidence.outputs)
    if strength > Strength.SHAPES and not is_for_anchors:
        return Strength.SHAPES
    return min(strength, Strength.GIVEN_THE_TASK)


def _is_recorded_multi_label(evidence: Evidence) -> bool:
    return evidence.properties.get("problem_type") == "multi_label_classification"


def _read_classes(index: int, ending: Ending, raw: Prediction) -> Classification:
    scores = raw.values[index].ravel().astype(np.float32)
    # Quantization loses small probabilities, so they need not sum to exactly 1. But a few logits may lie within 0..1.
    is_chance = ending not in (Ending.SOFTMAX, Ending.SIGMOID) and len(scores) <= 4 and abs(scores.sum() - 1) > 0.02
    return Classification.of(raw, softmax(scores) if is_chance or are_logits(scores, ending) else scores)


def _read_unnamed_list(index: int, ending: Ending, raw: Prediction) -> Classification:
    """Nothing but its shape says that it holds scores. Trained logits lie about zero, and coordinates do not."""
    values = raw.values[index]
    if ending is Ending.LINEAR and values.min() > 3:
        raw = raw.noting(
            f"the numbers run from {values.min():.4g} to {values.max():.4g}, which is unlike scores; "
            "if they are measurements, pass task='keypoints' or task='raw'"
        )
    return _read_classes(index, ending, raw)


def _read_multi_label(index: int, ending: Ending, raw: Prediction) -> Classification:
    scores = raw.values[index].ravel()
    return Classification.of(raw, sigmoid(scores) if are_logits(scores, ending) else scores, multi_label=True)


def _read_single_score(index: int, ending: Ending, raw: Prediction) -> Classification:
    score = raw.values[index].ravel()
    [probability] = sigmoid(score) if are_logits(score, ending) else score
    labels = (f"not {raw.labels[0]}", raw.labels[0]) if len(raw.labels) == 1 else raw.labels
    return Classification.of(replace(raw, labels=labels), [1 - probability, probability])
