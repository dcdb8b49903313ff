"""The landmarks of one face, hand or body."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from workbench.tensors.types import Array
from workbench.vision.class_names import Classes, name_each
from workbench.vision.results.prediction import Prediction, two_columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Keypoints(Prediction):
    """`points` is [K, 2], x and y in pixels of the image, one for each of `labels`. `edges` is the skeleton."""

    points: Array
    scores: Array | None = None
    edges: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(
        cls, raw: Prediction, points: ArrayLike, scores: ArrayLike | None = None, edges: Iterable[tuple[int, int]] = ()
    ) -> Self:
        """From [K, 2] points (x, y) as fractions of the input's width and height."""
        points = raw.placement.to_image(np.reshape(points, (-1, 2)))
        labels, notes = name_each(
            raw.labels or [f"point {index}" for index in range(len(points))], Classes(len(points))
        )
        scores = None if scores is None else np.ravel(scores)
        return cls._from(raw, points=points, scores=scores, edges=tuple(edges), labels=labels).noting(*notes)

    def lines(self) -> list[str]:
        scores = [""] * len(self.points) if self.scores is None else [f"{score:.3f}  " for score in self.scores]
        rows = zip(self.labels, scores, self.points, strict=True)
        return two_columns((label, f"{score}at ({x:.1f}, {y:.1f})") for label, score, (x, y) in rows)
