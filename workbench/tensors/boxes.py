"""How much upright boxes overlap. A box is the last axis of an array: two low coordinates, then the two high ones."""

from typing import Any

import numpy as np

from workbench.tensors.types import Array


def area(boxes: Array) -> Any:
    """It is 0 for a box that is inside out."""
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def shared_area(boxes: Array, others: Array) -> Any:
    """The leading axes broadcast."""
    first = np.minimum(boxes[..., 2], others[..., 2]) - np.maximum(boxes[..., 0], others[..., 0])
    second = np.minimum(boxes[..., 3], others[..., 3]) - np.maximum(boxes[..., 1], others[..., 1])
    return np.maximum(first, 0) * np.maximum(second, 0)


def intersection_over_union(boxes: Array, others: Array, areas: tuple[Array, Array] | None = None) -> Any:
    """The leading axes broadcast. It is 0 for two boxes without area.

    `areas` are those of `boxes` and of `others`, for a caller that already knows them.
    """
    own_area, other_area = (area(boxes), area(others)) if areas is None else areas
    shared = shared_area(boxes, others)
    union = own_area + other_area - shared
    return np.divide(shared, union, out=np.zeros(union.shape, np.result_type(union, np.float32)), where=union > 0)
