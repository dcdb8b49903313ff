"""Embeddings and depth maps. They have no labels here: one pipeline's are held against another's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import ClassVar

import numpy as np

from workbench.analysis.evaluation.task import Columns, Flaw, Scores, Task
from workbench.errors import InputError
from workbench.runtime.table import Row
from workbench.tensors.types import Array
from workbench.vision.results import Depth, Embedding

_DECIMALS = 8  # two good copies of a model differ only far behind the point


class Embeddings(Task):
    """`patch_cosine` is the mean over the patches, or None unless both have the same grid."""

    kinds = (Embedding,)
    worst = "Least alike"
    answers: ClassVar[Columns] = {"features": int, "length": float}
    verdicts: ClassVar[Columns] = {"cosine": float, "relative_error": float, "patch_cosine": float}

    def check_comparable(self, first: Embedding, second: Embedding) -> None:
        if len(first.vector) != len(second.vector):
            sizes = f"{len(first.vector)} and {len(second.vector)}"
            raise InputError(f"the two pipelines cannot be compared: their embeddings have {sizes} features")

    def as_truth(self, prediction: Embedding) -> Embedding:
        return prediction

    def answer(self, prediction: Embedding) -> Row:
        length = float(np.linalg.norm(_finite(prediction.vector, "embedding")))
        return {"features": len(prediction.vector), "length": _short(float(length))}

    def judge(self, prediction: Embedding, truth: Embedding) -> Row:
        first = _finite(truth.vector, "embedding")
        second = _finite(prediction.vector, "embedding")
        self.check_comparable(truth, prediction)
        cells = {"cosine": _cosine(first, second), "relative_error": _relative_error(first, second)}
        first_grid = truth.patches
        second_grid = prediction.patches
        if first_grid is not None and second_grid is not None and first_grid.shape == second_grid.shape:
            cells["patch_cosine"] = _cosine(
                _finite(first_grid, "grid of patches"), _finite(second_grid, "grid of patches")
            )
        return cells

    def score(self, rows: Iterable[Row]) -> Scores:
        return _means(rows, list(self.verdicts))

    def flaw(self, row: Row) -> Flaw | None:
        words = f"cosine {row['cosine']:.4f}", f"error {row['relative_error']:.2%}"
        return Flaw(-row["cosine"], *words) if row["relative_error"] else None


class DepthMaps(Task):
    """Many models give depth only up to a scale and a shift, which `correlation` and `aligned_error` set aside."""

    kinds = (Depth,)
    worst = "Least alike"
    answers: ClassVar[Columns] = {"least": float, "median": float, "most": float}
    verdicts: ClassVar[Columns] = {"correlation": float, "relative_error": float, "aligned_error": float}

    def check_comparable(self, first: Depth, second: Depth) -> None:
        if len({first.meaning, second.meaning} - {""}) > 1:
            raise InputError(
                f"the two pipelines cannot be compared: their maps are {first.meaning} and {second.meaning}"
            )

    def as_truth(self, prediction: Depth) -> Depth:
        return prediction

    def answer(self, prediction: Depth) -> Row:
        seen = _finite(prediction.map[~np.isnan(prediction.map)], "depth map")
        return dict(zip(self.answers, map(_short, np.quantile(seen, [0, 0.5, 1])), strict=True))

    def judge(self, prediction: Depth, truth: Depth) -> Row:
        seen = ~np.isnan(truth.map) & ~np.isnan(prediction.map)
        first = _finite(truth.map[seen], "depth map")
        second = _finite(prediction.map[seen], "depth map")
        first_offsets = first - first.mean()
        second_offsets = second - second.mean()
        spread = np.square(second_offsets).sum()
        scale = (first_offsets * second_offsets).sum() / spread if spread else 0  # by least squares
        return {
            "correlation": _cosine(first_offsets, second_offsets),
            "relative_error": _relative_error(first, second),
            "aligned_error": _relative_error(first, first.mean() + max(scale, 0) * second_offsets),
        }

    def score(self, rows: Iterable[Row]) -> Scores:
        return _means(rows, list(self.verdicts))

    def flaw(self, row: Row) -> Flaw | None:
        words = f"correlation {row['correlation']:.4f}", f"error {row['relative_error']:.2%}"
        return Flaw(-row["correlation"], *words) if row["relative_error"] else None


def _means(rows: Iterable[Row], names: Sequence[str]) -> Scores:
    """The mean of each of these columns that has values, and also the least of the first."""
    columns = defaultdict(list)
    for row in rows:
        for name in names:
            if row[name] is not None:
                columns[name].append(row[name])
    likeness = columns[names[0]]
    means = {name: fmean(values) for name, values in columns.items()}
    return Scores({names[0]: fmean(likeness), f"least_{names[0]}": min(likeness)} | means)


def _finite(values: Array, what: str) -> Array:
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"its {what} is empty, or is not all finite")
    return values.astype(np.float64)


def _cosine(first: Array, second: Array) -> float:
    """The mean over vectors along the last axis. Two of zeros are alike, and one of zeros is like no other."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    cosines = (first * second).sum(-1) / np.where(lengths > 0, lengths, 1)
    return round(float(np.where((first == second).all(-1), 1, cosines).mean()), _DECIMALS)


def _relative_error(first: Array, second: Array) -> float:
    difference = float(np.linalg.norm(second - first))
    return round(difference / float(np.linalg.norm(first) or difference), _DECIMALS) if difference else 0.0


def _short(number: float) -> float:
    """With no more digits than a spreadsheet keeps."""
    return round(float(f"{number:.6g}"), _DECIMALS)
