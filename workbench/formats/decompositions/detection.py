"""The last steps of a single-shot detector: boxes from offsets, and the best of them in a table of fixed size."""

import math
from typing import NamedTuple

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.limits import MAX_ROWS, at_most
from workbench.tensors.types import is_float


class Detections(NamedTuple):
    """The best boxes of each image, best first. Each is [B, count], and `boxes` is [B, count, 4].

    `indices` says which of the given boxes each is; it and `classes` are int64. Where `found` is false, all are zero.
    """

    boxes: Value
    scores: Value
    classes: Value
    indices: Value
    found: Value


def halves(b: GraphBuilder, boxes: Value) -> tuple[Value, ...]:
    """The first and the last two numbers of boxes[..., 4]."""
    return b.add_many(ops.Split(-1, 2), boxes)


def decode_boxes(b: GraphBuilder, offsets: Value, centres: Value, sizes: Value) -> Value:
    """Boxes [..., 4] as (low corner, high corner), from anchors with `centres` and `sizes` of [..., 2].

    `offsets`[..., 4] has each centre's shift, in anchor sizes, then the logarithm of each side's growth; a format's
    variances or scales are applied before. x and y may come in either order, if it is the same throughout.
    """
    shifts, growths = halves(b, offsets)
    centres = b.add(ops.Add(), b.add(ops.Mul(), shifts, sizes), centres)
    reach = b.add(ops.Mul(), b.add(ops.Exp(), growths), b.add(ops.Mul(), sizes, 0.5))
    return b.add(ops.Concat(-1), b.add(ops.Sub(), centres, reach), b.add(ops.Add(), centres, reach))


def best_detections(
    b: GraphBuilder, boxes: Value, scores: Value, *, overlap: float, floor: float, per_class: int, count: int
) -> Detections:
    """Non-maximum suppression of boxes [B, N, 4] (two corners) in each class of scores [B, classes, N].

    A box needs a score above `floor`, and is dropped if a better one overlaps it by more than `overlap`. Up to
    `per_class` survive in each class, and the best `count` of those in each image. Ties go to the lower class.
    """
    require(is_float(scores.dtype), f"the scores must be floats, not {scores.dtype}")
    require(count >= 0, f"there cannot be {count} detections")
    at_most(MAX_ROWS, count, "detections")
    limits = np.array([per_class], np.int64), np.array([overlap], np.float32), np.array([floor], np.float32)
    kept = b.add(ops.NonMaxSuppression(), boxes, scores, *limits)
    # Spare rows, which lose to any real one, give the results a size that does not depend on the picture.
    rows = b.add(ops.Concat(0), kept, np.zeros((count, 3), np.int64))
    merits = b.add(ops.Concat(0), b.add(ops.GatherND(), scores, kept), np.full(count, -math.inf, scores.dtype))
    batch = b.add(ops.Gather(), b.add(ops.Shape(), scores), np.array(0))
    images = b.add(ops.Unsqueeze(), b.add(ops.Range(), 0, batch, 1), [1])
    own = b.add(ops.Equal(), images, _column(b, rows, 0))
    best, places = b.add_many(ops.TopK(1), b.add(ops.Where(), own, merits, -math.inf), b.constant([count], np.int64))
    found = b.add(ops.Greater(), best, -math.inf)
    chosen = b.add(ops.Gather(), rows, places)
    corners = b.add(ops.GatherND(), boxes, b.add(ops.Gather(2), chosen, [0, 2]))
    return Detections(
        b.add(ops.Where(), b.add(ops.Unsqueeze(), found, [2]), corners, 0),
        b.add(ops.Where(), found, best, 0),
        b.add(ops.Where(), found, _column(b, chosen, 1), 0),
        b.add(ops.Where(), found, _column(b, chosen, 2), 0),
        found,
    )


def _column(b: GraphBuilder, table: Value, index: int) -> Value:
    return b.add(ops.Gather(-1), table, np.array(index))
