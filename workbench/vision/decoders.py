"""One function for each task, from a raw prediction to its meaning.

A decoder raises `InputError`, with a clause about the outputs, when they cannot be what its task needs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workbench.errors import InputError
from workbench.tensors.types import Array
from workbench.vision.boxes import decode_boxes
from workbench.vision.images import luma
from workbench.vision.resampling import resize
from workbench.vision.results import Classification, Keypoints, Picture, Prediction, Segmentation, Text
from workbench.vision.signature import map_layout

# COCO's 17 keypoints: the nose, then left and right of each part.
_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
BODY_LABELS = ("nose", *(f"{side} {part}" for part in _PARTS for side in ("left", "right")))
_LEFT_BONES = ((1, 3), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15))
BODY_EDGES = ((0, 1), (0, 2), (5, 6), (11, 12), *_LEFT_BONES, *((a + 1, b + 1) for a, b in _LEFT_BONES))


def decode_classes(raw: Prediction) -> Classification:
    scores = raw.values[0].ravel().astype(np.float32)
    if scores.size == 0 or scores.size != max(raw.values[0].shape, default=1):
        raise InputError("the first is not one list of scores")
    if scores.size == 1:
        chance = _as_chances(scores)[0]
        return Classification.of(raw, [1 - chance, chance])
    # Probabilities need not sum to 1: quantization loses the small ones, and independent labels each have a sigmoid.
    # But a mere handful of logits can lie within 0..1 by chance.
    if not (_are_chances(scores) and (scores.size > 4 or abs(scores.sum() - 1) < 0.02)):
        scores = _softmax(scores)
    return Classification.of(raw, scores)


def decode_masks(raw: Prediction) -> Segmentation:
    maps = _maps(raw)
    if len(maps) > 1:
        return Segmentation.of(raw, maps)
    if maps.dtype.kind in "iub":
        return Segmentation.of(raw, maps[0])
    chance = _as_chances(maps[0])
    labels = raw.labels if len(raw.labels) > 1 else ("background", *(raw.labels or ["foreground"]))
    return Segmentation.of(replace(raw, labels=labels), [1 - chance, chance])


def decode_keypoints(raw: Prediction) -> Keypoints:
    value, size = raw.values[0], raw.placement.input_size
    points, scores = _peaks(_maps(raw)) if map_layout(value.shape, size) else _coordinates(value, size)
    if len(points) == len(BODY_LABELS) and not raw.labels:
        return Keypoints.of(replace(raw, labels=BODY_LABELS), points, scores, BODY_EDGES)
    return Keypoints.of(raw, points, scores)


def decode_picture(raw: Prediction) -> Picture:
    """The output is on the input's scale, unless 0..1 or 0..255 gives a far likelier brightness."""
    values, preprocessing = _maps(raw).transpose(1, 2, 0), raw.preprocessing
    if values.shape[2] not in (1, 3):
        raise InputError(f"a picture has 1 or 3 channels, not {values.shape[2]}")
    scales = [preprocessing, *(preprocessing.edit(range=(0, white), mean=0, std=1) for white in (1, 255))]
    mean, brightness = values.mean((0, 1), keepdims=True), raw.received.mean()
    errors = np.array([abs(scale.to_pixels(mean).mean() - brightness) for scale in scales])
    chosen = 0 if errors[0] <= 0.5 * brightness + 8 else int(errors.argmin())
    if chosen:
        raw = raw.noting("the output is taken to run over {:g}..{:g}, unlike the input".format(*scales[chosen].range))
    pixels = scales[chosen].to_pixels(values)
    if values.shape[2] == len(preprocessing.channels) == 1:
        # A luma model leaves colour alone: each channel keeps its distance from the brightness, as in YCbCr.
        colour = resize(preprocessing.fitted(raw.image), (len(values), values.shape[1]), "bicubic")
        pixels = pixels + colour - luma(colour)[..., None]
    return Picture.of(raw, pixels)


def decode_text(raw: Prediction) -> Text:
    """Greedy CTC: take the best class at each step, merge repeats, then drop the blanks."""
    value = raw.values[0]
    if value.ndim < 2 or value.size == 0 or value.size not in (value.shape[-1] * steps for steps in value.shape[:-1]):
        raise InputError("the first is not a table of steps by characters")
    scores = value.reshape(-1, value.shape[-1])
    scores = scores if _are_chances(scores) else _softmax(scores)
    count, alphabet = scores.shape[1], list(raw.labels)
    # The blank is the first class or the last, and a CTC model gives it far more weight than any one character.
    blank = count - 1 if len(alphabet) != count - 2 and scores[:, -1].sum() > scores[:, 0].sum() else 0
    if len(alphabet) == count - 2:  # PaddleOCR adds a space to its dictionary
        alphabet.append(" ")
    if len(alphabet) == count - 1:
        alphabet.insert(blank, "")
    if len(alphabet) != count:
        note = f"the model has {count} classes but there are {len(raw.labels)} labels; pass its alphabet as labels="
        raw, alphabet = raw.noting(note), [f"<{index}>" for index in range(count)]
    best = scores.argmax(1)
    steps = np.flatnonzero((best != blank) & (np.diff(best, prepend=-1) != 0))
    return Text.of(raw, [(alphabet[best[step]], scores[step].max(), (step + 0.5) / len(best)) for step in steps])


DECODERS: dict[str, Callable[[Prediction], Prediction]] = {
    "classification": decode_classes,
    "detection": decode_boxes,
    "segmentation": decode_masks,
    "keypoints": decode_keypoints,
    "image": decode_picture,
    "text": decode_text,
    "raw": lambda raw: raw,
}


def _maps(raw: Prediction) -> Array:
    """The first output as [channels, rows, columns]."""
    value = raw.values[0]
    layout = map_layout(value.shape, raw.placement.input_size)
    if layout is None:
        raise InputError("the first is not a map with the proportions of the input")
    return value if layout == "NHW" else value[0] if layout == "NCHW" else value[0].transpose(2, 0, 1)


def _peaks(maps: Array) -> tuple[Array, Array]:
    """The highest point of each heat map, placed between cells by a parabola through its neighbours."""
    count, height, width = maps.shape
    joints, (rows, columns) = np.arange(count), np.divmod(maps.reshape(count, -1).argmax(1), width)
    peak, padded = maps[joints, rows, columns], np.pad(maps, ((0, 0), (1, 1), (1, 1)), "reflect")

    def shift(down: int, right: int) -> Array:
        before, after = (padded[joints, rows + 1 + way * down, columns + 1 + way * right] for way in (-1, 1))
        return np.asarray((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-12))

    points = np.stack([(columns + 0.5 + shift(0, 1)) / width, (rows + 0.5 + shift(1, 0)) / height], axis=1)
    return points, peak if -0.5 < maps.min() <= maps.max() < 1.5 else _sigmoid(peak)  # regressed maps overshoot a bit


def _coordinates(value: Array, input_size: tuple[int, int]) -> tuple[Array, Array | None]:
    """Points from x, y pairs, or from triples whose third is a score or a depth."""
    columns = 3 if value.ndim > 2 and value.shape[-1] == 3 else 2
    if value.size == 0 or value.size % columns:
        raise InputError("the first is neither heat maps nor a list of coordinates")
    table = value.reshape(-1, columns)
    points = table[:, [1, 0]] if value.shape == (1, 1, 17, 3) else table[:, :2]  # MoveNet gives y first
    scores = table[:, 2] if columns == 3 and _are_chances(table[:, 2]) else None
    return points / input_size[::-1] if points.max() > 2 else points, scores


def _are_chances(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1.001)


def _as_chances(values: Array) -> Array:
    return values if _are_chances(values) else _sigmoid(values)


def _sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def _softmax(logits: Array) -> Array:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(-1, keepdims=True))
