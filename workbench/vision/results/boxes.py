"""The result of a detector: boxes, which may be turned, and may each have a mask or points."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from workbench.errors import InputError
from workbench.tensors.types import Array
from workbench.vision.class_names import label_of
from workbench.vision.resampling import Region
from workbench.vision.results.masks import Masks
from workbench.vision.results.prediction import Prediction, two_columns
from workbench.vision.results.suppression import suppress, suppress_turned

MAX_CANDIDATES = 3000


class _Found(NamedTuple):
    class_index: int
    label: str
    score: float
    corners: Region


class Box(_Found):
    """One object: a tuple of its `class_index`, `label`, `score` and `corners`, with what else the model says of it.

    Attributes:
        corners: left, top, right and bottom, in pixels of the image. For a turned box, they are those before turning.
        angle: how far the box is turned about its centre, clockwise and in radians; or None.
        points: [K, 2], x and y in pixels of the image; or None. `point_scores` is [K], or None.
        query: which of a DETR's queries found it; or None.
    """

    angle: float | None = None
    query: int | None = None
    points: Array | None = None
    point_scores: Array | None = None
    _masks: Masks | None = None
    _place: tuple[int, Region, Region, tuple[int, int]]  # its candidate, its unclipped box, the input, the image's size

    @cached_property
    def mask(self) -> Array | None:
        """H x W bool, true for the object's pixels; or None. It is worked out when it is first asked for."""
        return None if self._masks is None else self.mask_at(self._place[3])

    def mask_at(self, size: tuple[int, int]) -> Array | None:
        """The mask, with the picture at another height and width."""
        if self._masks is None:
            return None
        candidate, box, extent, image_size = self._place
        return self._masks.draw(candidate, box, extent, np.array(image_size), size)

    @property
    def outline(self) -> Array:
        """Its four corners after turning, [4, 2], clockwise from the top left."""
        left, top, right, bottom = self.corners
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        cos = np.cos(self.angle or 0)
        sin = np.sin(self.angle or 0)
        return np.asarray((corners - corners.mean(0)) @ [[cos, sin], [-sin, cos]] + corners.mean(0))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections(Prediction):
    """Candidate boxes, best first, of which `boxes` are those that pass the two thresholds.

    `edges` joins the points of each box into a skeleton.
    """

    unclipped: Array  # [candidates, 4], which may overhang the picture
    scores: Array
    classes: Array
    angles: Array | None = None
    queries: Array | None = None
    points: Array | None = None  # [candidates, K, 2], or with a score after each x and y
    masks: Masks | None = None
    edges: tuple[tuple[int, int], ...] = ()
    min_score: float = 0.5
    max_overlap: float = 0.5  # intersection over union with a better box of the same class
    across_classes: bool = False  # whether a better box of any class counts

    def __post_init__(self) -> None:
        for name in ("min_score", "max_overlap"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {getattr(self, name)!r}")

    @classmethod
    def of(
        cls,
        raw: Prediction,
        corners: ArrayLike,
        scores: ArrayLike,
        classes: ArrayLike = 0,
        *,
        angles: ArrayLike | None = None,
        queries: ArrayLike | None = None,
        points: ArrayLike | None = None,
        masks: Masks | None = None,
        edges: Iterable[tuple[int, int]] = (),
        min_score: float = 0.5,
        max_overlap: float = 0.5,
    ) -> Self:
        """From [N, 4] corners (left, top, right, bottom) as fractions of the input's width and height.

        `angles` is [N], clockwise in the input. `points` is [N, K, 2] fractions, or [N, K, 3] with a score after each.
        """
        corners = np.asarray(corners)
        scores = np.asarray(scores, np.float32).ravel()
        classes = np.asarray(classes).astype(np.int64).ravel()
        if corners.shape != (len(scores), 4) or len(classes) not in (1, len(scores)):
            raise InputError(
                f"{len(scores)} scores need as many classes and corners of shape ({len(scores)}, 4), "
                f"not {len(classes)} and {corners.shape}"
            )
        order = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
        order = order[scores[order] > 0]
        unclipped = raw.placement.to_image(corners[order].reshape(-1, 2, 2)).reshape(-1, 4)
        if angles is not None:
            unclipped, angles = _turned_in_image(raw, unclipped, np.ravel(angles)[order])
        if points is not None:
            points = np.array(points, np.float64)[order]
            points[..., :2] = raw.placement.to_image(points[..., :2]).clip(0, raw.image.shape[1::-1])
        return cls._from(
            raw,
            unclipped=unclipped,
            scores=scores[order],
            classes=np.broadcast_to(classes, scores.shape)[order],
            angles=angles,
            queries=None if queries is None else np.asarray(queries)[order],
            points=points,
            masks=masks and masks.of_candidates(order),
            edges=tuple(edges),
            min_score=min_score,
            max_overlap=max_overlap,
        )

    def with_thresholds(self, min_score: float | None = None, max_overlap: float | None = None) -> Self:
        """The same candidates under other thresholds; the model does not run again."""
        min_score = self.min_score if min_score is None else min_score
        return replace(self, min_score=min_score, max_overlap=self.max_overlap if max_overlap is None else max_overlap)

    @cached_property
    def corners(self) -> Array:
        """[candidates, 4] in pixels of the image. Upright boxes are cut off at its edges."""
        if self.angles is not None:
            return self.unclipped
        return self.unclipped.clip(0, np.tile(self.image.shape[1::-1], 2))

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        """The candidates that score well enough, and that no better one overlaps too much."""
        has_area = (self.corners[:, 2:] > self.corners[:, :2]).all(1)
        [passed] = np.nonzero((self.scores >= self.min_score) & has_area)
        classes = np.zeros_like(passed) if self.across_classes else self.classes[passed]
        if self.max_overlap < 1 and self.angles is None:
            passed = passed[suppress(self.unclipped[passed], classes, self.max_overlap)]
        elif self.max_overlap < 1 and self.angles is not None:
            passed = passed[suppress_turned(self.unclipped[passed], self.angles[passed], classes, self.max_overlap)]
        return tuple(map(self.box_of, passed.tolist()))

    def lines(self) -> list[str]:
        rows = [(box.label, f"{box.score:.3f}  {place_in_words(box)}") for box in self.boxes]
        return two_columns(rows) or [f"nothing found with a score of {self.min_score:g} or more"]

    def box_of(self, candidate: int) -> Box:
        """A candidate, by its position, whether or not it passes the thresholds."""
        index = int(self.classes[candidate])
        corners = tuple(self.corners[candidate].tolist())
        box = Box(index, label_of(self.labels, index), float(self.scores[candidate]), corners)
        if self.angles is not None:
            box.angle = float(self.angles[candidate])
        if self.queries is not None:
            box.query = int(self.queries[candidate])
        if self.points is not None:
            box.points = self.points[candidate, :, :2]
            box.point_scores = self.points[candidate, :, 2] if self.points.shape[2] > 2 else None
        if self.masks is not None:
            placement = self.placement
            box._masks = self.masks
            box._place = candidate, tuple(self.unclipped[candidate].tolist()), placement.extent, placement.image_size
        return box


def place_in_words(box: Box) -> str:
    if box.angle is None:
        return "from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*box.corners)
    left, top, right, bottom = box.corners
    centre = f"({(left + right) / 2:.0f}, {(top + bottom) / 2:.0f})"
    return f"{right - left:.0f} x {bottom - top:.0f} at {centre}, turned by {np.degrees(box.angle):.0f} degrees"


def _turned_in_image(raw: Prediction, corners: Array, angles: Array) -> tuple[Array, Array]:
    """A stretch changes the length and the direction of a turned box's sides. `corners` were scaled as if upright."""
    placement = raw.placement
    zoom = np.divide(placement.image_size[::-1], placement.scaled_size[::-1])
    if np.isclose(zoom[0], zoom[1], rtol=0.01):  # only rounding sets them apart
        return corners, angles
    along = np.stack([np.cos(angles), np.sin(angles)], 1) * zoom
    across = np.stack([-np.sin(angles), np.cos(angles)], 1) * zoom
    sides = (corners[:, 2:] - corners[:, :2]) / zoom * np.linalg.norm([along, across], axis=2).T
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    return np.hstack([centres - sides / 2, centres + sides / 2]), np.arctan2(along[:, 1], along[:, 0])
