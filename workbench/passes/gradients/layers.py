"""The gradients of matrix products, convolutions and pools."""

import math
from functools import reduce

import numpy as np

from workbench import ops
from workbench.ops.window import Pads, Window
from workbench.passes.gradients.movement import spread
from workbench.passes.gradients.table import Site, gradient
from workbench.passes.gradients.terms import Term


@gradient(ops.MatMul, of=(0, 1))
def _matmul(s: Site) -> Term:
    """A vector counts as a matrix meanwhile: of one row on the left, and of one column on the right."""
    left = s.input(0)
    right = s.input(1)
    g = s.g
    if right.rank == 1:
        right = right.then(ops.Unsqueeze(), [-1])
        g = g.then(ops.Unsqueeze(), [-1])
    if left.rank == 1:
        left = left.then(ops.Unsqueeze(), [0])
        g = g.then(ops.Unsqueeze(), [-2])
    if s.at == 0:
        return g @ right.swap(-1, -2)
    product = left.swap(-1, -2) @ g
    return product.then(ops.Squeeze(), [-1]) if s.operand(1).rank == 1 else product


@gradient(ops.Conv, of=(0, 1))
def _conv(s: Site) -> Term:
    window = s.op.window(s.operand(1).sizes)
    area = _area(s.operand(0))
    if s.at == 0:
        return _back_through(s.g, s.input(1), window, area, s.op.groups)
    return _of_filters(s.x, s.g, window, window.pads(area), s.op.groups)


@gradient(ops.ConvTranspose, of=(0, 1))
def _conv_transpose(s: Site) -> Term:
    """It is itself the gradient of a convolution, so the two change places."""
    op = s.op
    sizes = s.operand(1).sizes
    g = s.g
    pads = []
    for axis, (before, after) in enumerate(op.cuts(sizes), 2):
        g = g.pad(axis, min(before, 0), min(after, 0))
        pads.append((max(before, 0), max(after, 0)))
    if s.at == 0:
        return g.then(ops.Conv(op.strides, op.dilations, tuple(pads), op.groups), s.input(1))
    return _of_filters(g, s.x, op.window(sizes), tuple(pads), op.groups)


@gradient(ops.Conv, ops.ConvTranspose, of=(2,))
def _bias(s: Site) -> Term:
    return s.g.sum([0, *range(2, s.g.rank)], keepdims=False)


@gradient(ops.AveragePool)
def _average_pool(s: Site) -> Term:
    x = s.operand(0)
    area = _area(x)
    shares = s.g / s.g.constant(reduce(np.multiply.outer, s.op.divisors(area)))
    if s.op.kernel == s.op.window.spans == area and set(_area(s.g)) == {1} and not np.any(s.op.window.pads(area)):
        return shares  # of one window, which is the whole picture
    channels = x.sizes[1]
    return _back_through(shares, s.g.constant(np.ones((channels, 1, *s.op.kernel))), s.op.window, area, channels)


@gradient(ops.MaxPool)
def _max_pool(s: Site) -> Term:
    """A window's maximum is that of its rows' maxima, so one axis is undone at a time. The first of a tie wins."""
    window = s.op.window
    area = _area(s.operand(0))
    stages = []
    x = s.x
    for axis, (before, after) in reversed(list(enumerate(_reached_pads(window, area)))):
        padded = x.pad(2 + axis, before, after, -math.inf)
        stride = window.strides[axis]
        length = (window.counts(area)[axis] - 1) * stride + 1
        starts = range(0, window.spans[axis], window.dilations[axis])
        taps = [range(start, start + length, stride) for start in starts]
        seen = [padded.slice(2 + axis, tap.start, tap.stop, stride) for tap in taps]
        x = reduce(lambda best, other: best.then(ops.Max(), other), seen)
        stages.append((2 + axis, before, dict(zip(taps, seen, strict=True)), x))
    g = s.g
    for axis, before, cells, best in reversed(stages):
        parts = []
        for tap, cell in cells.items():
            won = g.where(cell.equals(best))
            g = g - won
            parts.append(spread(won, axis, range(tap.start - before, tap.stop - before, tap.step), area[axis - 2]))
        g = reduce(Term.__add__, parts)
    return g


def _area(x: Term) -> tuple[int, ...]:
    """The sizes of the spatial axes. The batch may depend on the data, as it does after a detector's proposals."""
    return x.value.type.with_shape(x.value.dims[2:]).sizes


def _reached_pads(window: Window, area: tuple[int, ...]) -> Pads:
    """The padding that the windows really reach. It is negative at an end that the last window stops short of."""
    parts = zip(window.pads(area), window.counts(area), window.strides, window.spans, area, strict=True)
    return tuple((before, (count - 1) * step + span - before - size) for (before, _), count, step, span, size in parts)


def _back_through(g: Term, weights: Term, window: Window, area: tuple[int, ...], groups: int) -> Term:
    """The gradient of a convolution's input. With a stride of 1 it is a convolution too, which has faster kernels."""
    pads = _reached_pads(window, area)
    mirrored = tuple(
        (span - 1 - before, span - 1 - after) for span, (before, after) in zip(window.spans, pads, strict=True)
    )
    if set(window.strides) == {1} and np.min(mirrored) >= 0:
        return g.then(ops.Conv(window.strides, window.dilations, mirrored, groups), _flipped(weights, groups))
    cuts = tuple((before, max(after, 0)) for before, after in pads)
    extras = tuple(max(-after, 0) for _, after in pads)
    return g.then(ops.ConvTranspose(window.strides, window.dilations, cuts, groups, extras), weights)


def _flipped(weights: Term, groups: int) -> Term:
    """Filters and channels change places in each group, and the taps run backwards."""
    filters, depth, *kernel = weights.sizes
    by_group = weights.reshape([groups, filters // groups, depth, math.prod(kernel)])
    return by_group.flip(3).swap(1, 2).reshape([groups * depth, filters // groups, *kernel])


def _of_filters(x: Term, g: Term, window: Window, pads: Pads, groups: int) -> Term:
    """The gradient of weights that the model computes: the input convolved with `g`, with the batch as channels."""
    batch, channels, *area = x.sizes
    depth = channels // groups
    images = x.reshape([batch, groups, depth, *area]).swap(0, 2).reshape([depth, groups * batch, *area])
    taps = images.then(ops.Conv(window.dilations, window.strides, pads, groups), g.swap(0, 1))
    for axis, size in enumerate(window.kernel, 2):
        taps = taps.slice(axis, 0, size)
    return taps.swap(0, 1)
