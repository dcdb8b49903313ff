"""The gradients of GridSample. Its result is a sum over the corners round each point, of a pixel times a weight."""

import math
from functools import reduce
from itertools import product
from operator import add, mul
from typing import NamedTuple

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.passes.gradients.table import Site, gradient
from workbench.passes.gradients.terms import Term
from workbench.tensors.types import INT64


class _Tap(NamedTuple):
    """One of the pixels that are mixed along an axis. Each field is [N, points, 1]."""

    offset: Term  # in the flattened map
    weight: Term
    slope: Term  # of the weight, against the grid's coordinate


@gradient(ops.GridSample)
def _of_the_map(s: Site) -> Term:
    g = _channels_last(s.g)
    sums = g.zeros(_channels_last(s.x))
    for corner in _corners(s):
        offsets = reduce(add, (tap.offset for tap in corner)).then(ops.Expand(), g.shape)
        sums = sums.then(ops.ScatterElements("add", 1), offsets, reduce(mul, (tap.weight for tap in corner)) * g)
    return sums.transpose(0, 2, 1).reshape(s.x.shape)


@gradient(ops.GridSample, of=(1,))
def _of_the_grid(s: Site) -> Term:
    g = _channels_last(s.g)
    pixels = _channels_last(s.x)
    terms = []
    for corner in _corners(s):
        values = pixels.then(ops.GatherND(batch_axes=1), reduce(add, (tap.offset for tap in corner)))
        slopes = [reduce(mul, (tap.slope if tap is own else tap.weight for tap in corner)) for own in reversed(corner)]
        terms.append((g * values).sum([2]) * g.call(ops.Concat(2), *slopes))
    return reduce(add, terms).reshape(s.operand(1).shape)


def _channels_last(x: Term) -> Term:
    """From [N, C, ...] to [N, points, C]."""
    return x.then(ops.Reshape(), [0, 0, -1]).transpose(0, 2, 1)


def _corners(s: Site) -> list[tuple[_Tap, ...]]:
    if s.op.mode == "cubic" or s.op.padding == "reflection":
        raise UnsupportedError("there is no rule for cubic interpolation, or for reflection")
    axes = s.x.rank - 2
    points = s.input(1).then(ops.Reshape(), [0, -1, axes])
    return list(product(*(_taps(s, points.slice(2, axes - 1 - at, axes - at), 2 + at) for at in range(axes))))


def _taps(s: Site, coordinates: Term, axis: int) -> list[_Tap]:
    size = s.x.sizes[axis]
    zoom = (size - 1 if s.op.align_corners else size) / 2
    place = coordinates * zoom + (size - 1) / 2
    if s.op.mode == "linear":
        low = place.then(ops.Floor())
        neighbours = [(low, 1 - (place - low), -zoom), (low + 1, place - low, zoom)]
    else:
        neighbours = [(place.then(ops.Round()), place.constant(1), 0)]
    taps = []
    for index, weight, slope in neighbours:
        nearest = index.then(ops.Min(), size - 1).where(index > 0)  # unlike a clip, this gives a NaN a pixel to read
        counts = index.equals(nearest if s.op.padding == "zeros" else index)
        offset = nearest.then(ops.Cast(INT64)) * math.prod(s.x.sizes[axis + 1 :])
        taps.append(_Tap(offset, weight.where(counts), place.constant(slope).where(counts)))
    return taps
