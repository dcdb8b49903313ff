"""What a heat map is about: a class, some boxes or a segment, and how strongly a prediction speaks for it."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from workbench.errors import InputError
from workbench.tensors.boxes import intersection_over_union
from workbench.tensors.types import Array
from workbench.vision.class_names import class_named, label_of
from workbench.vision.results import Box, Classification, Detections, Prediction, Score, Segmentation
from workbench.wording import some

AskedTarget: TypeAlias = int | str | Score | Box | None

_SAME_BOX = 0.5  # the least intersection over union of a given box with the one that it is taken for
_MOST_BOXES = 20  # of a class, the best


@dataclass(frozen=True, eq=False)
class Target:
    """A class of a classifier. The other kinds have a place in the picture too."""

    class_index: int

    def strength(self, prediction: Prediction) -> float:
        """From 0 to 1, in a prediction for the same picture or for one that was tampered with."""
        return float(prediction.scores[self.class_index]) if isinstance(prediction, Classification) else 0


@dataclass(frozen=True, eq=False)
class BoxTarget(Target):
    """Boxes of one class, best first."""

    boxes: tuple[Box, ...]

    def strength(self, prediction: Prediction) -> float:
        """A box that has moved counts only as far as it still overlaps."""
        if not isinstance(prediction, Detections):
            return 0
        scores = prediction.scores * (prediction.classes == self.class_index)
        return float(np.mean([np.max(scores * _overlaps(prediction, box), initial=0) for box in self.boxes]))


@dataclass(frozen=True, eq=False)
class SegmentTarget(Target):
    """`mask` is true for the picture's pixels that are of the class."""

    mask: Array

    def strength(self, prediction: Prediction) -> float:
        """The share of the pixels that keep their class."""
        if not isinstance(prediction, Segmentation):
            return 0
        return float(np.mean(prediction.classes[self.mask] == self.class_index))


def can_explain(prediction: Prediction) -> bool:
    return isinstance(prediction, Classification | Detections | Segmentation)


def find_target(prediction: Prediction, asked: AskedTarget) -> Target:
    """By default the best class, the best box, or the largest segment that is not the background."""
    if not can_explain(prediction):
        raise InputError(
            f"this heat map is about a class, a box or a segment, but the result is a {type(prediction).__name__}"
        )
    if isinstance(asked, Box):
        if not isinstance(prediction, Detections):
            raise InputError("the target is a box, but this pipeline finds none; give a class")
        return BoxTarget(asked.class_index, (_same_box(prediction, asked),))
    index = None if asked is None else class_named(prediction.labels, asked[0] if isinstance(asked, Score) else asked)
    if isinstance(prediction, Detections):
        return _boxes_of(prediction, index)
    if isinstance(prediction, Segmentation):
        return _segment_of(prediction, index)
    assert isinstance(prediction, Classification)
    return Target(prediction.best.class_index if index is None else prediction.class_of(index))


def _same_box(prediction: Detections, box: Box) -> Box:
    overlaps = _overlaps(prediction, box) * (prediction.classes == box.class_index)
    if overlaps.max(initial=0) < _SAME_BOX:
        raise InputError(f"the target, a {box.label!r}, is not among the boxes that are found in this picture")
    nearest = np.lexsort((np.abs(prediction.scores - box.score), -overlaps))[0]
    return prediction.box_of(int(nearest))


def _boxes_of(prediction: Detections, index: int | None) -> BoxTarget:
    found = prediction.boxes
    boxes = found[:1] if index is None else tuple(box for box in found if box.class_index == index)[:_MOST_BOXES]
    if not boxes:
        what = "box" if index is None else f"box of {label_of(prediction.labels, index)!r}"
        raise InputError(f"no {what} has a score of {prediction.min_score:g} or more, so there is none to explain")
    return BoxTarget(boxes[0].class_index, boxes)


def _segment_of(prediction: Segmentation, index: int | None) -> SegmentTarget:
    shares = prediction.shares
    if index is None:
        index = next((share for share in shares if "background" not in share.label.lower()), shares[0]).class_index
    if all(share.class_index != index for share in shares):
        present = some([share.label for share in shares], 8)
        raise InputError(f"no pixel is of class {label_of(prediction.labels, index)!r}; the picture has {present}")
    return SegmentTarget(index, prediction.classes == index)


def _overlaps(prediction: Detections, box: Box) -> Array:
    return np.asarray(intersection_over_union(prediction.corners, np.array(box.corners)))
