"""From logits to probabilities."""

import numpy as np

from workbench.tensors.types import Array
from workbench.vision.evidence.outputs import Ending

_LARGEST_LOGIT = 1e30  # so that an infinity wins, where subtracting it from itself would give NaN


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float32))))


def softmax(logits: Array) -> Array:
    """Along the last axis."""
    finite = logits.astype(np.float32).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    exponentials = np.exp(finite - finite.max(-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(-1, keepdims=True))


def are_logits(scores: Array, ending: Ending) -> bool:
    """The operator that makes them says so. Only where it is none that we know do their values."""
    if ending in (Ending.SOFTMAX, Ending.SIGMOID):
        return False
    return ending in (Ending.LINEAR, Ending.LOG_SOFTMAX) or not are_probabilities(scores)


def are_probabilities(values: Array) -> bool:
    """Whether all lie within 0..1, but for the rounding of a quantized model."""
    return bool(values.min(initial=0) >= -0.001 and values.max(initial=0) <= 1.01)
