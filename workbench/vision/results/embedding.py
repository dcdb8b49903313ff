"""What a backbone makes of a picture: numbers that are close for pictures that are alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from workbench.tensors.types import Array
from workbench.vision.results.prediction import Prediction


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Embedding(Prediction):
    """`vector` stands for the whole picture. `patches` is rows x columns x features over the whole input, or None."""

    vector: Array
    patches: Array | None = None

    @classmethod
    def of(cls, raw: Prediction, vector: ArrayLike, patches: ArrayLike | None = None) -> Self:
        """For a `decode` function: the `raw` prediction that it was given, read as these features."""
        grid = None if patches is None else np.asarray(patches, np.float32)
        return cls._from(raw, vector=np.asarray(vector, np.float32).ravel(), patches=grid)

    def lines(self) -> list[str]:
        lines = [f"an embedding of {len(self.vector):,} numbers, of length {np.linalg.norm(self.vector):.4g}"]
        if self.patches is not None:
            lines.append("{} x {} patches of {:,} numbers".format(*self.patches.shape))
        return lines
