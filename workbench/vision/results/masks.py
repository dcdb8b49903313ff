"""The masks of a detector's candidates, kept as the model gave them until one is asked for."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from workbench.tensors.types import Array
from workbench.vision.resampling import Region, sample


@dataclass(frozen=True, eq=False)
class Masks:
    """A candidate's mask is where its plane, enlarged smoothly, lies above `level`.

    Attributes:
        planes: [planes, rows, columns].
        choices: for each candidate, the index of its plane; or a row of weights with which it mixes all the planes.
        per_box: whether a plane covers only its candidate's box, rather than the whole input.
        cut: when what lies outside the box is left out, if at all: "after" enlarging, or "before". Then the planes are
            logits, and their probabilities are enlarged, as YOLOv5 does.
    """

    planes: Array
    choices: Array
    level: float = 0
    per_box: bool = False
    cut: Literal["never", "before", "after"] = "never"

    def of_candidates(self, indices: Array) -> Self:
        return replace(self, choices=self.choices[indices])

    def draw(self, candidate: int, box: Region, extent: Region, image_size: Array, size: tuple[int, int]) -> Array:
        """One mask over the whole picture, at any `size`. `box` and the input's `extent` are in its own pixels."""
        choice = self.choices[candidate]
        plane = np.tensordot(choice, self.planes, 1) if choice.ndim else self.planes[choice]
        if self.cut == "before":
            plane = _cut_probabilities(plane, box, extent) - 0.5
        covered = box if self.per_box else extent
        limits = box if self.per_box or self.cut == "after" else extent
        indices = []
        places = []
        for axis, start, end in (0, 1, 3), (1, 0, 2):  # rows run from top to bottom, columns from left to right
            step = image_size[axis] / size[axis]
            edges = np.arange(size[axis]) * step
            [inside] = np.nonzero((edges >= limits[start]) & (edges < limits[end]))
            fractions = (edges[inside] + step / 2 - covered[start]) / (covered[end] - covered[start])
            indices.append(inside)
            places.append(fractions * plane.shape[axis] - 0.5)
        mask = np.zeros(size, bool)
        mask[np.ix_(*indices)] = sample(plane, places[0], places[1]) > self.level
        return mask


def _cut_probabilities(logits: Array, box: Region, extent: Region) -> Array:
    """A plane that covers `extent`, with 0 for each cell whose top left corner lies outside the box."""
    x = np.linspace(extent[0], extent[2], logits.shape[1], endpoint=False)
    y = np.linspace(extent[1], extent[3], logits.shape[0], endpoint=False)[:, None]
    inside = (x >= box[0]) & (x < box[2]) & (y >= box[1]) & (y < box[3])
    return np.asarray(inside * (0.5 + 0.5 * np.tanh(logits / 2)))
