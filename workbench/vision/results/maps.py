"""Results that have a value for each pixel: classes, depths or colours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from workbench.tensors.types import Array
from workbench.vision.class_names import Classes, label_of, name_each
from workbench.vision.images import to_bytes
from workbench.vision.resampling import Interpolation, resize, resize_unfiltered, sample
from workbench.vision.results.prediction import Prediction, Score, two_columns

UNSEEN = -1  # the class of a pixel that was cropped away


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmentation(Prediction):
    """`classes` is H x W int32: a class for each pixel of the image, or -1 where it was cropped away."""

    classes: Array

    @classmethod
    def of(cls, raw: Prediction, scores: ArrayLike) -> Self:
        """From [classes, rows, columns] scores, or [rows, columns] class indices, that cover the whole input."""
        scores = np.asarray(scores)
        placement = raw.placement
        if scores.shape == placement.input_size and raw.preprocessing.resizer != "pillow":
            left, top, right, bottom = placement.window
            if placement.region == (0, 0, *placement.image_size[::-1]):  # back by the same library's rule
                indices = scores[top:bottom, left:right].astype(np.int32)
                return cls._from(
                    raw, classes=resize_unfiltered(indices, placement.image_size, "nearest", placement.region)
                )
        if scores.ndim == 2:
            return cls._from(raw, classes=placement.lay_over_image(scores.astype(np.int32), UNSEEN, "nearest"))
        # Enlarging the scores rather than the winners gives smooth edges. Only classes that win somewhere take part.
        classes = np.full(placement.image_size, UNSEEN, np.int32)
        best = np.full(placement.image_size, -np.inf)
        for index in np.unique(scores.argmax(0)):
            score = placement.lay_over_image(scores[index].astype(np.float32), -np.inf)
            classes[score > best], best = index, np.fmax(score, best)
        labels, notes = name_each(raw.labels, Classes(len(scores), background=True))
        return cls._from(raw, classes=classes, labels=labels).noting(*notes)

    @cached_property
    def shares(self) -> tuple[Score, ...]:
        """The classes that are present, largest first, each with its share of the pixels that the model saw."""
        indices, counts = np.unique(self.classes[self.classes != UNSEEN], return_counts=True)
        ranked = sorted(zip((counts / counts.sum()).tolist(), indices.tolist(), strict=True), reverse=True)
        return tuple(Score(index, label_of(self.labels, index), share) for share, index in ranked)

    def lines(self) -> list[str]:
        return two_columns((label, f"{share:6.1%}") for _, label, share in self.shares)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Depth(Prediction):
    """`map` is H x W float32, in the model's own units: a value for each pixel, or NaN where it was cropped away.

    `meaning` is "metres" or "nearness" (inverse depth, on no scale) where the file says so, and otherwise "".
    """

    map: Array
    meaning: str = ""

    @classmethod
    def of(
        cls, raw: Prediction, values: ArrayLike, meaning: str = "", interpolation: Interpolation = "bicubic"
    ) -> Self:
        """From [rows, columns] values that cover the whole input."""
        plane = np.asarray(values, np.float32)
        placement = raw.placement
        height, width = placement.image_size
        across = placement.from_image(np.arange(width)[:, None] + [0.5, 0.5])[:, 0]
        down = placement.from_image(np.arange(height)[:, None] + [0.5, 0.5])[:, 1]
        result = sample(plane, down * plane.shape[0] - 0.5, across * plane.shape[1] - 0.5, interpolation)
        result[(down < 0) | (down > 1)] = np.nan
        result[:, (across < 0) | (across > 1)] = np.nan
        return cls._from(raw, map=np.ascontiguousarray(result), meaning=meaning)

    def lines(self) -> list[str]:
        low, middle, high = np.nanquantile(self.map, [0, 0.5, 1])
        unit = {"metres": " metres", "nearness": "; larger is nearer"}.get(self.meaning, "")
        return [f"a depth map with a median of {middle:.4g}, from {low:.4g} to {high:.4g}{unit}"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Picture(Prediction):
    """A picture made from a picture. `result` shows `placement.region` of the image, in the image's proportions."""

    result: Array  # uint8 RGB

    @classmethod
    def of(cls, raw: Prediction, pixels: ArrayLike) -> Self:
        """From [rows, columns, 3] RGB of 0..255 that covers the whole input."""
        pixels = to_bytes(np.asarray(pixels))
        window = raw.placement.window_in(pixels.shape)
        region = raw.placement.region
        have, want = (np.subtract(box[2:], box[:2]) for box in (window, region))
        zooms = have / want  # the larger loses no detail, but would make a sliver of a picture enormous
        width, height = np.rint(want * min(zooms.max(), 2 * zooms.prod() ** 0.5)).clip(1).astype(int).tolist()
        return cls._from(raw, result=resize(pixels, (height, width), "bicubic", window))

    @property
    def before(self) -> Array:
        """The part of the original that `result` shows, at its size, for a comparison."""
        return resize(self.image, self.result.shape[:2], "bicubic", self.placement.region)

    def lines(self) -> list[str]:
        sizes = [f"{picture.shape[1]} x {picture.shape[0]}" for picture in (self.result, self.image)]
        change = np.abs(self.result.astype(np.int16) - self.before).mean()
        return [f"a picture of {sizes[0]} pixels from one of {sizes[1]}, changed by {change:.1f} levels on average"]
