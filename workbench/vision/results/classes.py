"""The result of a classifier."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from workbench.errors import InputError
from workbench.tensors.types import Array
from workbench.vision.class_names import Classes, class_named, name_each
from workbench.vision.results.prediction import Prediction, Score, two_columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classification(Prediction):
    """A score for each class. With `multi_label`, each stands alone, so that several classes or none may be present."""

    scores: Array  # one for each of `labels`
    multi_label: bool = False

    @classmethod
    def of(cls, raw: Prediction, scores: ArrayLike, *, multi_label: bool = False) -> Self:
        """From a probability for each class."""
        scores = np.asarray(scores, np.float32).ravel()
        labels, notes = name_each(raw.labels, Classes(len(scores), background=len(scores) == 1001))
        return cls._from(raw, scores=scores, labels=labels, multi_label=multi_label).noting(*notes)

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
        index = class_named(self.labels, target)
        if index >= len(self.scores):
            raise InputError(f"there is no class {target!r} among these {len(self.scores)}")
        return index

    def lines(self) -> list[str]:
        present = int((self.scores >= 0.5).sum()) if self.multi_label else 0
        return two_columns((label, f"{score:.3f}") for _, label, score in self.top(max(present, 5)))
