"""What a model made of a picture, as plain data in the picture's own coordinates.

Each kind has a constructor `of(raw, ...)` that takes results in the model's terms, for the built-in decoders and for a
user's `decode` function alike.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from workbench.display import Displayable
from workbench.errors import InputError
from workbench.tensors.types import Array, describe
from workbench.vision.class_names import label_of, match_labels
from workbench.vision.images import to_bytes
from workbench.vision.placement import Placement
from workbench.vision.preprocessing import Preprocessing
from workbench.vision.resampling import Region, resize

MAX_CANDIDATES = 3000
UNSEEN = -1  # the class of a pixel that was cropped away


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction(Displayable):
    """One run on one picture. This base class is also the result when the outputs are left undecoded.

    Attributes:
        image: the original, H x W x 3 uint8 RGB; `tensor` is the input that `preprocessing` made of it.
        outputs: by name, as the model gave them; `values` has the same in order, and dequantized.
        notes: what you should know before trusting the result.
    """

    image: Array
    tensor: Array
    preprocessing: Preprocessing
    outputs: Mapping[str, Array]
    values: tuple[Array, ...]
    labels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def placement(self) -> Placement:
        return self.preprocessing.place(self.image.shape)

    @property
    def received(self) -> Array:
        """The picture that the model really received, as uint8 RGB."""
        return self.preprocessing.picture(self.tensor)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, and which of the preprocessing was guessed."""
        guesses = ", ".join(f"{name} {value}" for name, value, guessed in self.preprocessing.rows() if guessed)
        return (*self.notes, f"guessed preprocessing: {guesses}") if guesses else self.notes

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def lines(self) -> list[str]:
        """The result in words, the most important first."""
        lines = []
        for (name, output), value in zip(self.outputs.items(), self.values, strict=True):
            span = f"  {value.min():.4g} to {value.max():.4g}" if value.size and value.dtype.kind in "iuf" else ""
            lines.append(f"{name}  {describe(output.dtype, output.shape)}{span}")
        return lines

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *(f"note: {remark}" for remark in self.remarks)])

    def __repr__(self) -> str:
        first, *rest = self.lines() or [""]
        return f"<{type(self).__name__} {first}{' ...' * bool(rest)}>"

    @classmethod
    def _from(cls, raw: "Prediction", **results: Any) -> Self:
        return cls(**{field.name: getattr(raw, field.name) for field in fields(Prediction)} | results)


class Score(NamedTuple):
    """A class and its probability, or its share of the pixels."""

    class_index: int
    label: str
    score: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classification(Prediction):
    """`heat`, from `Pipeline.occlusion`, is H x W: how far hiding each place lowers the score of class `heat_class`."""

    scores: Array  # one for each of `labels`
    heat: Array | None = None
    heat_class: int | None = None

    @classmethod
    def of(cls, raw: Prediction, scores: ArrayLike) -> Self:
        """From a probability for each class."""
        scores = np.asarray(scores, np.float32).ravel()
        labels, notes = match_labels(raw.labels, len(scores))
        return cls._from(raw, scores=scores, labels=labels).noting(*notes)

    def top(self, count: int = 5) -> list[Score]:
        """The likeliest classes, best first."""
        order = np.argsort(-self.scores, kind="stable")[:count].tolist()
        return [Score(index, self.labels[index], float(self.scores[index])) for index in order]

    @property
    def best(self) -> Score:
        """The likeliest class: its `class_index`, `label` and `score`."""
        return self.top(1)[0]

    def class_of(self, target: int | str) -> int:
        """The index of a class that is given by its index, its label, or one of the synonyms in its label."""
        for index, label in enumerate(self.labels):
            if target in (index, label, *label.split(", ")):
                return index
        raise InputError(f"there is no class {target!r} among these {len(self.labels)}")

    def lines(self) -> list[str]:
        return _table((label, f"{score:.3f}") for _, label, score in self.top())


class Box(NamedTuple):
    class_index: int
    label: str
    score: float
    corners: Region  # left, top, right, bottom, in pixels of the image


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Detections(Prediction):
    """Candidate boxes, best first, of which `boxes` are those that pass the two thresholds."""

    corners: Array  # [candidates, 4]
    scores: Array
    classes: Array
    min_score: float = 0.5
    max_overlap: float = 0.5  # intersection over union with a better box of the same class

    def __post_init__(self) -> None:
        for name in ("min_score", "max_overlap"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be between 0 and 1, not {getattr(self, name)!r}")

    @classmethod
    def of(
        cls, raw: Prediction, corners: ArrayLike, scores: ArrayLike, classes: ArrayLike = 0, **limits: float
    ) -> Self:
        """From [N, 4] corners (left, top, right, bottom) as fractions of the input's width and height."""
        corners, scores = np.asarray(corners), np.asarray(scores, np.float32).ravel()
        classes = np.asarray(classes).astype(np.int64).ravel()
        if corners.shape != (len(scores), 4) or len(classes) not in (1, len(scores)):
            raise InputError(
                f"{len(scores)} scores need as many classes and corners of shape ({len(scores)}, 4), "
                f"not {len(classes)} and {corners.shape}"
            )
        order = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
        order = order[scores[order] > 0]
        points = np.clip(raw.placement.to_image(corners[order].reshape(-1, 2, 2)), 0, raw.image.shape[1::-1])
        classes = np.broadcast_to(classes, scores.shape)[order]
        return cls._from(raw, corners=points.reshape(-1, 4), scores=scores[order], classes=classes, **limits)

    def with_thresholds(self, min_score: float | None = None, max_overlap: float | None = None) -> Self:
        """The same candidates under other thresholds; the model does not run again."""
        min_score = self.min_score if min_score is None else min_score
        return replace(self, min_score=min_score, max_overlap=self.max_overlap if max_overlap is None else max_overlap)

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        """Greedy non-maximum suppression within each class."""
        low, high = self.corners[:, :2], self.corners[:, 2:]
        areas = (high - low).prod(1)
        boxes, rest = [], np.flatnonzero((self.scores >= self.min_score) & (high > low).all(1))
        while len(rest):
            best, rest = rest[0], rest[1:]
            index, corners = int(self.classes[best]), tuple(self.corners[best].tolist())
            boxes.append(Box(index, label_of(self.labels, index), float(self.scores[best]), corners))
            shared = (np.minimum(high[rest], high[best]) - np.maximum(low[rest], low[best])).clip(0).prod(1)
            overlap = shared / (areas[rest] + areas[best] - shared)
            rest = rest[(overlap <= self.max_overlap) | (self.classes[rest] != index)]
        return tuple(boxes)

    def lines(self) -> list[str]:
        place = "from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})"
        rows = [(box.label, f"{box.score:.3f}  {place.format(*box.corners)}") for box in self.boxes]
        return _table(rows) or [f"nothing found with a score of {self.min_score:g} or more"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmentation(Prediction):
    """`classes` is H x W int32: a class for each pixel of the image, or -1 where it was cropped away."""

    classes: Array

    @classmethod
    def of(cls, raw: Prediction, scores: ArrayLike) -> Self:
        """From [classes, rows, columns] scores, or [rows, columns] class indices, that cover the whole input."""
        scores, placement = np.asarray(scores), raw.placement
        if scores.ndim == 2:
            return cls._from(raw, classes=placement.lay_over_image(scores.astype(np.int32), UNSEEN, "nearest"))
        # Enlarging the scores rather than the winners gives smooth edges. Only classes that win somewhere take part.
        classes, best = np.full(placement.image_size, UNSEEN, np.int32), np.full(placement.image_size, -np.inf)
        for index in np.unique(scores.argmax(0)):
            score = placement.lay_over_image(scores[index].astype(np.float32), -np.inf)
            classes[score > best], best = index, np.fmax(score, best)
        labels, notes = match_labels(raw.labels, len(scores), background=True)
        return cls._from(raw, classes=classes, labels=labels).noting(*notes)

    @cached_property
    def shares(self) -> tuple[Score, ...]:
        """The classes that are present, largest first, each with its share of the pixels that the model saw."""
        indices, counts = np.unique(self.classes[self.classes != UNSEEN], return_counts=True)
        ranked = sorted(zip((counts / counts.sum()).tolist(), indices.tolist(), strict=True), reverse=True)
        return tuple(Score(index, label_of(self.labels, index), share) for share, index in ranked)

    def lines(self) -> list[str]:
        return _table((label, f"{share:6.1%}") for _, label, share in self.shares)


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
        labels, notes = match_labels(raw.labels or [f"point {index}" for index in range(len(points))], len(points))
        scores = None if scores is None else np.ravel(scores)
        return cls._from(raw, points=points, scores=scores, edges=tuple(edges), labels=labels).noting(*notes)

    def lines(self) -> list[str]:
        scores = [""] * len(self.points) if self.scores is None else [f"{score:.3f}  " for score in self.scores]
        rows = zip(self.labels, scores, self.points, strict=True)
        return _table((label, f"{score}at ({x:.1f}, {y:.1f})") for label, score, (x, y) in rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Picture(Prediction):
    """A picture made from a picture. `result` shows `placement.region` of the image, in the image's proportions."""

    result: Array  # uint8 RGB

    @classmethod
    def of(cls, raw: Prediction, pixels: ArrayLike) -> Self:
        """From [rows, columns, 3] RGB of 0..255 that covers the whole input."""
        pixels = to_bytes(np.asarray(pixels))
        window, region = raw.placement.window_in(pixels.shape), raw.placement.region
        have, want = (np.subtract(box[2:], box[:2]) for box in (window, region))
        zooms = have / want  # the larger loses no detail, but would make a sliver of a picture enormous
        width, height = np.rint(want * min(zooms.max(), 2 * zooms.prod() ** 0.5)).clip(1).astype(int).tolist()
        return cls._from(raw, result=resize(pixels, (height, width), "bicubic", window))

    @property
    def before(self) -> Array:
        """What the model received, in colour and at the size of `result`, for a comparison."""
        fitted = self.preprocessing.fitted(self.image)
        return resize(fitted, self.result.shape[:2], "bicubic", self.placement.window)

    def lines(self) -> list[str]:
        sizes = [f"{picture.shape[1]} x {picture.shape[0]}" for picture in (self.result, self.image)]
        change = np.abs(self.result.astype(np.int16) - self.before).mean()
        return [f"a picture of {sizes[0]} pixels from one of {sizes[1]}, changed by {change:.1f} levels on average"]


class Character(NamedTuple):
    text: str
    score: float
    x: float  # where it was read, in pixels of the image


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Text(Prediction):
    """A line that was read. Each of its `characters` has its `text`, its `score` and its `x` in the image."""

    characters: tuple[Character, ...]

    @classmethod
    def of(cls, raw: Prediction, characters: Iterable[tuple[str, float, float]]) -> Self:
        """From each character's text, score, and place as a fraction of the input's width."""
        to_image = raw.placement.to_image
        placed = (Character(text, float(score), float(to_image((x, 0))[0])) for text, score, x in characters)
        return cls._from(raw, characters=tuple(placed))

    @property
    def text(self) -> str:
        """The characters, joined."""
        return "".join(character.text for character in self.characters)

    @property
    def score(self) -> float:
        """The mean over the characters."""
        return sum(character.score for character in self.characters) / max(len(self.characters), 1)

    def lines(self) -> list[str]:
        return [self.text, f"mean score {self.score:.3f}"] if self.characters else ["no text found"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Custom(Prediction):
    """Whatever a user's `decode` function returned, if that was not a prediction."""

    value: Any

    @classmethod
    def of(cls, raw: Prediction, value: Any) -> Self:
        return cls._from(raw, value=value)

    def lines(self) -> list[str]:
        return str(self.value).splitlines()


def _table(rows: Iterable[Sequence[str]]) -> list[str]:
    rows = list(rows)
    width = min(max((len(label) for label, _ in rows), default=0), 40)
    return [f"{label:<{width}}  {figures}" for label, figures in rows]
