"""A line of text, as CTC gives it: a score for each character, and for a blank, at each step along the line."""

from functools import partial

import numpy as np

from workbench.errors import InputError
from workbench.vision.evidence import Evidence
from workbench.vision.evidence.outputs import Ending
from workbench.vision.heads.head import Match, Strength
from workbench.vision.heads.scores import are_probabilities, softmax
from workbench.vision.results import Prediction, Text


def match_ctc(evidence: Evidence) -> Match | None:
    output = evidence.outputs[0]
    steps = [size for size in output.shape[:-1] if size != 1]
    if len(output.shape) < 2 or len(steps) > 1 or not output.shape[-1] or not output.is_real:
        return None
    height, width = evidence.size
    is_line = len(output.shape) == 3 and bool(steps) and height <= 64 and width >= 2 * height
    has_alphabet = "character" in evidence.properties and 0 <= output.shape[-1] - len(evidence.labels) <= 2
    if has_alphabet and steps and len(evidence.outputs) == 1:
        strength = Strength.RECORDED
        why = "the file has an alphabet"
    elif is_line and len(evidence.outputs) == 1:
        is_scored = output.ending in (Ending.SOFTMAX, Ending.LOG_SOFTMAX, Ending.LINEAR)
        strength = Strength.GRAPH if is_scored else Strength.SHAPES
        why = "it takes a low, wide picture, and scores steps along it"
    else:
        strength = Strength.GIVEN_THE_TASK if len(evidence.outputs) == 1 else Strength.POSSIBLE
        why = f"{output.name!r} is a table of steps by characters"
    return Match(strength, why, partial(_read, output.index))


def _read(index: int, raw: Prediction) -> Text:
    """Greedy decoding: take the best class at each step, merge repeats, then drop the blanks."""
    scores = raw.values[index].reshape(-1, raw.values[index].shape[-1])
    scores = scores if are_probabilities(scores) else softmax(scores)
    count = scores.shape[1]
    alphabet = list(raw.labels)
    # The blank is the first class or the last, and a CTC model gives it far more weight than any one character.
    blank = count - 1 if len(alphabet) != count - 2 and scores[:, -1].sum() > scores[:, 0].sum() else 0
    if not alphabet:
        raw = raw.noting("the model has no alphabet, so the characters are numbers; pass its dictionary as labels=")
        alphabet = [f"<{number}>" for number in range(count)]
    if len(alphabet) == count - 2:  # PaddleOCR adds a space to its dictionary
        alphabet.append(" ")
    if len(alphabet) == count - 1:
        alphabet.insert(blank, "")
    if len(alphabet) != count:
        raise InputError(
            f"the model has {count:,} classes but there are {len(raw.labels):,} labels; pass its alphabet as labels="
        )
    best = scores.argmax(1)
    steps = np.flatnonzero((best != blank) & (np.diff(best, prepend=-1) != 0))
    return Text.of(raw, [(alphabet[best[step]], scores[step].max(), (step + 0.5) / len(best)) for step in steps])
