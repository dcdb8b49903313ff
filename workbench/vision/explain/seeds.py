"""Which numbers of a model are a target's score. Their weights are the seed of its gradient.

A head only says what the outputs mean, and a user's `decode` says still less. So a box's score is found by trial: a
number is lowered a little, the outputs are decoded again, and the box is looked at. The model does not run for that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from workbench import ops
from workbench.errors import InputError, UnsupportedError
from workbench.graph.graph import Graph, Value
from workbench.tensors.types import Array
from workbench.vision.explain.targets import BoxTarget, SegmentTarget, Target
from workbench.vision.heads.scores import sigmoid, softmax
from workbench.vision.results import Box, Classification, Detections, Prediction
from workbench.vision.signature import map_layout

Seeds: TypeAlias = dict[str, Array]  # by the name of a tensor
# A target's score in a prediction, or None if the target is no longer there as it was.
Measure: TypeAlias = Callable[[Prediction], float | None]

_NUDGES = (1e-3, 0.5)  # as shares of a number. The second is for a logit so large that its score is exactly 1
_MOST_TRIALS = 2000


@dataclass(frozen=True)
class Decoding:
    """A run's `raw` outputs, and the function that makes a prediction of them."""

    raw: Prediction
    read: Callable[[Prediction], Prediction]


def seeds_of(target: Target, prediction: Prediction, decoding: Decoding, graph: Graph) -> Seeds:
    """`graph` is the model's, for the size of this picture."""
    raw = decoding.raw
    if isinstance(target, SegmentTarget):
        return _segment_seeds(target, raw, graph)
    if isinstance(target, BoxTarget):
        seeds: Seeds = {}
        for box in target.boxes:
            for name, seed in _Search(decoding, partial(_score_of_box, box), box.score).seeds().items():
                seeds[name] = seeds.get(name, 0) + seed
        return seeds
    assert isinstance(prediction, Classification)
    index = target.class_index
    for name, values in zip(raw.outputs, raw.values, strict=True):
        if values.dtype.kind == "f" and values.size == 1 and len(prediction.scores) == 2:  # no, and yes
            return {name: np.full(values.shape, 1 if index else -1, np.float32)}
        if values.dtype.kind == "f" and _ranks_like(values.ravel(), prediction.scores):
            return {name: (np.arange(values.size) == index).astype(np.float32).reshape(values.shape)}
    return _Search(decoding, target.strength, float(prediction.scores[index])).seeds()


def _ranks_like(values: Array, scores: Array) -> bool:
    return len(values) == len(scores) and bool((np.diff(scores[np.argsort(values)]) >= -1e-6).all())


def _score_of_box(box: Box, prediction: Prediction) -> float | None:
    if not isinstance(prediction, Detections):  # a guessed head leaves outputs that do not suit it undecoded
        return None
    is_it = (prediction.classes == box.class_index) & (prediction.corners == box.corners).all(1)
    scores = prediction.scores[is_it]
    return float(scores[np.abs(scores - box.score).argmin()]) if len(scores) else None


class _Search:
    """Looks for the output elements that move one score, by halving: a group that moves nothing is set aside whole."""

    def __init__(self, decoding: Decoding, measure: Measure, score: float) -> None:
        self._decoding = decoding
        self._measure = measure
        self._score = score
        self._trials = 0
        raw = decoding.raw
        named = zip(raw.outputs, raw.values, strict=True)
        self._values = {name: values for name, values in named if values.dtype.kind == "f" and values.size}

    def seeds(self) -> Seeds:
        """The one number that is the score or its logit; or else all that have a part in it, each with its slope."""
        for nudge in _NUDGES:
            for name, values in self._values.items():
                for element, slope in self._slopes(name, _look_alikes(values, self._score), nudge):
                    return {name: self._seed(name, {element: np.sign(slope)})}
        slopes = {name: dict(self._slopes(name, np.flatnonzero(x), _NUDGES[0])) for name, x in self._values.items()}
        if not any(slopes.values()):
            raise UnsupportedError("no number in the outputs is seen to move this score; try pipeline.occlusion")
        return {name: self._seed(name, found) for name, found in slopes.items() if found}

    def _slopes(self, name: str, elements: Array, nudge: float) -> Iterator[tuple[int, float]]:
        if not len(elements) or self._trials > _MOST_TRIALS:
            return
        score = self._score_after(name, elements, nudge)
        if score == self._score:
            return
        if len(elements) > 1:
            for half in np.array_split(elements, 2):
                yield from self._slopes(name, half, nudge)
        elif score is not None:  # and so the element is not one of the box's corners, nor its class
            [element] = elements.tolist()
            yield element, (self._score - score) / (nudge * abs(float(self._values[name].flat[element])))

    def _score_after(self, name: str, elements: Array, nudge: float) -> float | None:
        self._trials += 1
        raw = self._decoding.raw
        lowered = self._values[name].copy()
        flat = lowered.reshape(-1)
        flat[elements] -= nudge * np.abs(np.nan_to_num(flat[elements], posinf=0, neginf=0))
        values = tuple(lowered if each == name else old for each, old in zip(raw.outputs, raw.values, strict=True))
        outputs = {**raw.outputs, name: lowered} if raw.outputs[name].dtype.kind == "f" else raw.outputs
        try:
            return self._measure(self._decoding.read(replace(raw, values=values, outputs=outputs)))
        except InputError:  # such as for classes that are no longer whole numbers
            return None

    def _seed(self, name: str, weights: dict[int, float]) -> Array:
        seed = np.zeros(self._values[name].shape, np.float32)
        seed.flat[list(weights)] = list(weights.values())
        return seed


def _look_alikes(values: Array, score: float) -> Array:
    """The flat indices of the elements that are this score, or would be after a sigmoid or a softmax."""
    values = np.atleast_1d(values)
    readings = values, sigmoid(values), softmax(values)
    return np.flatnonzero(np.any([np.abs(each - score) <= 1e-5 * score for each in readings], axis=0))


def _segment_seeds(target: SegmentTarget, raw: Prediction, graph: Graph) -> Seeds:
    """The mean of the class's map over the segment's pixels."""
    name, sizes, layout = _class_maps(raw, graph)
    axes = dict(zip(layout, sizes, strict=True))
    rows, columns = ((np.arange(axes[axis]) + 0.5) / axes[axis] for axis in "HW")
    x, y = np.floor(raw.placement.to_image(np.stack(np.meshgrid(columns, rows), -1))).astype(int).transpose(2, 0, 1)
    height, width = target.mask.shape
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    cells = (inside & target.mask[y.clip(0, height - 1), x.clip(0, width - 1)]).astype(np.float32)
    if not cells.any():  # a segment that lies between the cells' centres
        pixel = np.argwhere(target.mask)[0, ::-1] + 0.5
        column, row = (raw.placement.from_image(pixel).clip(0, 0.9999) * cells.shape[::-1]).astype(int)
        cells[row, column] = 1
    channels = axes.get("C", 1)
    index = target.class_index
    if channels == 1:
        weights = np.array([1 if index else -1])  # the foreground, or the background
    else:
        weights = np.eye(channels)[index] if index < channels else -np.ones(channels)  # or a class for none of them
    seed = weights[:, None, None] * cells / cells.sum()
    return {name: (seed.transpose(1, 2, 0) if layout.endswith("C") else seed).astype(np.float32).reshape(sizes)}


def _class_maps(raw: Prediction, graph: Graph) -> tuple[str, tuple[int, ...], str]:
    """The name, the sizes and the layout of the tensor that has a map of scores for each class."""
    input_size = raw.placement.input_size
    for name, value in zip(graph.output_names, graph.outputs, strict=True):
        sizes = raw.outputs[name].shape
        if layout := map_layout(sizes, input_size):
            scores = _before_arg_max(value)
            if scores is None:
                return name, sizes, layout
            if scores.name and (layout := map_layout(scores.sizes, input_size)):
                return scores.name, scores.sizes, layout
        elif np.prod(sizes) == np.prod(input_size):
            return name, input_size, "HW"
    raise UnsupportedError("no output is a map of scores for the classes; try pipeline.occlusion")


def _before_arg_max(value: Value) -> Value | None:
    """The scores, if this output holds only the winner at each place."""
    node = value.producer
    while node and (node.op.rearranges or isinstance(node.op, ops.Cast | ops.Resize | ops.Slice)):
        node = node.inputs[0].producer
    return node.inputs[0] if node and isinstance(node.op, ops.ArgMax) else None
