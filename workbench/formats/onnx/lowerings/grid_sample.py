"""GridSample, as gathers from the flattened image."""

from functools import reduce
from itertools import product

import numpy as np

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.operands import cast, count, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64


@lowers("GridSample")
def grid_sample(b: GraphBuilder, attrs: Attributes, x: Value, grid: Value) -> Value:
    """x is [N, C, ...]. The grid's last axis holds a coordinate in -1..1 for each spatial axis, the last first."""
    points = b.add(ops.Reshape(), grid, [0, -1, x.rank - 2])
    taps = [
        _taps(b, attrs, x, axis, b.add(ops.Gather(2), points, np.array(x.rank - 1 - axis))) for axis in range(2, x.rank)
    ]
    pixels = b.add(ops.Transpose((0, 2, 1)), b.add(ops.Reshape(), x, [0, 0, -1]))
    terms = []
    for corner in product(*taps):
        offsets, weights = zip(*corner, strict=True)
        offset = reduce(lambda left, right: b.add(ops.Add(), left, right), offsets)
        weight = cast(b, reduce(lambda left, right: b.add(ops.Mul(), left, right), weights), x.dtype)
        terms.append(b.add(ops.Mul(), b.add(ops.GatherND(batch_axes=1), pixels, offset), weight))
    y = b.add(ops.Transpose((0, 2, 1)), reduce(lambda left, right: b.add(ops.Add(), left, right), terms))
    return b.add(ops.Reshape(), y, b.add(ops.Concat(0), sizes(b, x, 0, 2), sizes(b, grid, 1, -1)))


def _taps(b: GraphBuilder, attrs: Attributes, x: Value, axis: int, coordinates: Value) -> list[tuple[Value, Value]]:
    """For each pixel that is mixed along one axis, its offset in the flattened image and its weight: [N, points, 1]."""
    linear = attrs.choose("mode", {"linear": True, "bilinear": True, "nearest": False}, "linear")
    repeat_border = attrs.choose("padding_mode", {"zeros": False, "border": True}, "zeros")
    size = cast(b, sizes(b, x, axis, axis + 1), coordinates.dtype)
    last = b.add(ops.Sub(), size, 1)
    doubled = b.add(ops.Add(), b.add(ops.Unsqueeze(), coordinates, [2]), 1)
    if attrs.get("align_corners", 0):
        place = b.add(ops.Mul(), b.add(ops.Div(), doubled, 2), last)
    else:
        place = b.add(ops.Div(), b.add(ops.Sub(), b.add(ops.Mul(), doubled, size), 1), 2)
    if linear:
        low = b.add(ops.Floor(), place)
        part = b.add(ops.Sub(), place, low)
        neighbours = [(low, b.add(ops.Sub(), 1, part)), (b.add(ops.Add(), low, 1), part)]
    else:
        neighbours = [(b.add(ops.Round(), place), b.constant(1, place.dtype))]
    taps = []
    for index, weight in neighbours:
        # Unlike a clip, comparing also gives a NaN coordinate a pixel to read.
        inside = b.add(ops.Where(), b.add(ops.Greater(), index, 0), b.add(ops.Min(), index, last), 0)
        if not repeat_border:
            weight = b.add(ops.Where(), b.add(ops.Equal(), index, inside), weight, 0)
        taps.append((b.add(ops.Mul(), cast(b, inside, INT64), count(b, x, axis + 1)), weight))
    return taps
