"""From a layer's maps and their gradients, both [channels, rows, columns], to one map of where the evidence lies."""

import numpy as np

from workbench.tensors.types import Array

_FINE = 16  # rows and columns from which a map can spare some sharpness


def gradcam(maps: Array, gradients: Array) -> Array:
    """Grad-CAM (Selvaraju and others, 2017): the maps added up, each weighed by its mean gradient."""
    return np.asarray(np.maximum(np.tensordot(gradients.mean((1, 2)), maps, 1), 0))


def elementwise_gradcam(maps: Array, gradients: Array) -> Array:
    """Each element is weighed by its own gradient, and counts if it speaks for the target.

    A mean gradient would light up every object of the class, where this finds the one that was asked about.
    """
    plane = np.maximum(maps * gradients, 0).sum(0)
    if min(plane.shape) < _FINE:
        return np.asarray(plane)
    for _ in range(2):  # along each axis in turn. The gradient of a strided layer is a checkerboard, which this evens
        padded = np.pad(plane, ((1, 1), (0, 0)), "edge")
        plane = ((padded[:-2] + 2 * padded[1:-1] + padded[2:]) / 4).T
    return np.asarray(plane)
