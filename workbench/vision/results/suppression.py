"""Non-maximum suppression: of boxes that overlap too much, only the best stays. All boxes come best first."""

import numpy as np

from workbench.tensors.boxes import area, intersection_over_union
from workbench.tensors.types import Array

_TINY = 1e-7


def suppress(corners: Array, classes: Array, max_overlap: float) -> list[int]:
    """The indices of the upright boxes that no better box of their class, itself kept, overlaps by more than this."""
    areas = area(corners)
    kept = []
    rest = np.arange(len(corners))
    while len(rest):
        best = rest[0]
        rest = rest[1:]
        kept.append(int(best))
        overlap = intersection_over_union(corners[rest], corners[best], (areas[rest], areas[best]))
        rest = rest[(overlap <= max_overlap) | (classes[rest] != classes[best])]
    return kept


def suppress_turned(corners: Array, angles: Array, classes: Array, max_overlap: float) -> list[int]:
    """The same for turned boxes, by Ultralytics' rules.

    A box stands for the Gaussian with its spread, and the overlap of two is one less their Hellinger distance
    ("probabilistic IoU"). A box that is itself dropped still drops worse ones.
    """
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    along, across = ((corners[:, 2:] - corners[:, :2]) ** 2 / 12).T  # the variances of a uniform box
    cos = np.cos(angles)
    sin = np.sin(angles)
    covariances = np.stack(
        [along * cos**2 + across * sin**2, along * sin**2 + across * cos**2, (along - across) * cos * sin]
    )
    determinants = along * across
    kept = []
    for index in range(len(corners)):
        [rivals] = np.nonzero(classes[:index] == classes[index])
        xx, yy, xy = (covariances[:, rivals] + covariances[:, index, None]) / 2
        dx, dy = (centres[rivals] - centres[index]).T
        joint = np.maximum(xx * yy - xy**2, _TINY)
        apart = (yy * dx**2 - 2 * xy * dx * dy + xx * dy**2) / (8 * joint)
        unlike = np.log(joint / np.sqrt(determinants[rivals] * determinants[index] + _TINY)) / 2
        hellinger = np.sqrt(1 - np.exp(-np.maximum(apart + unlike, 0)))
        if (1 - hellinger <= max_overlap).all():
            kept.append(index)
    return kept
