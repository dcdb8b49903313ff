"""Matching found boxes to true ones, and average precision, by the rules of COCO's evaluation.

Found boxes are rows of [class, score, left, top, width, height], best first. True boxes have their `Role` in place of
the score. Only what is in an image is ever held for it, so memory grows with the boxes and not with the categories.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from workbench.analysis.evaluation.data.types import Role
from workbench.tensors.boxes import intersection_over_union, shared_area
from workbench.tensors.types import Array

CLASS = 0
SCORE = ROLE = 1
LEAST_OVERLAPS = np.linspace(0.5, 0.95, 10)  # the intersections over union at which a box counts as found
RECALLS = np.linspace(0, 1, 101)  # where the curve of precision is sampled
WRONG, RIGHT, IGNORED = range(3)


def as_table(boxes: ArrayLike) -> Array:
    return np.asarray(boxes, np.float64).reshape(-1, 6)


def overlaps(found: Array, truth: Array) -> Array:
    """[found, true] intersections over union, whatever the classes. For a crowd, over the found box's own area."""
    corners = _corners(found)[:, None], _corners(truth)[None]
    # COCO multiplies the sides as they are given. Areas from the corners could round across a threshold.
    areas = found[:, None, 4:6].prod(2), truth[None, :, 4:6].prod(2)
    result: Array = intersection_over_union(*corners, areas)
    if (is_crowd := truth[:, ROLE] == Role.CROWD).any():
        shared = shared_area(*corners)
        np.divide(shared, areas[0], out=result, where=is_crowd & (shared > 0))
    return result


def _corners(table: Array) -> Array:
    return np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])


def match(found: Array, truth: Array, least_overlaps: Array = LEAST_OVERLAPS) -> Array:
    """RIGHT, WRONG or IGNORED for each found box at each least overlap.

    In turn, each box takes the free counted box of its class that it overlaps most. If there is none, and it lies on
    a crowd or a difficult box, it is ignored.
    """
    shared = overlaps(found, truth) * (found[:, None, CLASS] == truth[None, :, CLASS])
    is_counted = truth[:, ROLE] == Role.COUNTED
    on_uncounted = shared[:, ~is_counted].max(1, initial=0)
    outcomes = np.where(on_uncounted[:, None] >= least_overlaps, IGNORED, WRONG).astype(np.int8)
    shared = shared[:, is_counted][:, ::-1]  # of equal overlaps, pycocotools takes the last
    is_free = np.ones((len(least_overlaps), shared.shape[1]), bool)
    for box in np.flatnonzero(shared.max(1, initial=0) >= least_overlaps.min()):
        candidates = shared[box] * is_free
        is_matched = candidates.max(1) >= least_overlaps
        is_free[is_matched, candidates.argmax(1)[is_matched]] = False
        outcomes[box, is_matched] = RIGHT
    return outcomes


def average_precisions(images: Iterable[tuple[Array, Array]]) -> dict[int, Array]:
    """For each class that has a counted box, its AP at each of `LEAST_OVERLAPS`, from each image's (found, true) boxes.

    Of equal scores, that of the earlier image ranks first.
    """
    true_counts = Counter[int]()
    found_parts = []
    outcome_parts = []
    for found, truth in images:
        true_counts.update(truth[truth[:, ROLE] == Role.COUNTED, CLASS].astype(int).tolist())
        found_parts.append(found[:, [CLASS, SCORE]])
        outcome_parts.append(match(found, truth))
    classes, scores = np.concatenate(found_parts).T
    order = np.lexsort((-scores, classes))
    classes = classes[order]
    outcomes = np.concatenate(outcome_parts)[order]
    precisions = {}
    for index, count in sorted(true_counts.items()):
        own = outcomes[np.searchsorted(classes, index) : np.searchsorted(classes, index, "right")]
        precisions[index] = np.array([_area_under_curve(ranked, count) for ranked in own.T])
    return precisions


def _area_under_curve(ranked: Array, true_count: int) -> float:
    """The mean, over `RECALLS`, of the best precision at that recall or a higher one."""
    hits = np.cumsum(ranked[ranked != IGNORED] == RIGHT)
    precision = hits / np.arange(1, len(hits) + 1)
    best_from_here = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(best_from_here[np.searchsorted(hits / true_count, RECALLS)].mean())
