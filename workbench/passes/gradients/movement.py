"""The gradients of operators that move, repeat or pick elements. Each goes back to where its element came from."""

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError
from workbench.limits import require_memory
from workbench.passes.gradients.table import EVERY_INPUT, Site, define, gradient
from workbench.passes.gradients.terms import Term

define(ops.Shape)
define(ops.NonZero)
define(ops.NonMaxSuppression)

define(ops.Identity, lambda s: s.g)
define(ops.Expand, lambda s: s.g)
define(ops.Reshaping, lambda s: s.g.reshape(s.operand(0).shape))
define(ops.Transpose, lambda s: s.g.then(s.op.inverse))
define(ops.DepthToSpace, lambda s: s.g.then(ops.SpaceToDepth(s.op.block, s.op.channels_outer)))
define(ops.SpaceToDepth, lambda s: s.g.then(ops.DepthToSpace(s.op.block, s.op.channels_outer)))
define(ops.Split, lambda s: s.g.call(ops.Concat(s.op.axis), *s.gradients))
define(ops.GatherElements, lambda s: _zeros(s).then(ops.ScatterElements("add", s.op.axis), s.operand(1), s.g))


def spread(g: Term, axis: int, places: range, size: int) -> Term:
    """Zeros with `size` places along an axis, and with `g` at these places. It undoes a slice."""
    if places.step < 0:
        return spread(g.flip(axis), axis, places[::-1], size)
    length = len(places)
    if places.step > 1 and length > 1:
        length *= places.step
        apart = g.then(ops.Unsqueeze(), [axis + 1]).pad(axis + 1, 0, places.step - 1)
        g = apart.reshape([*g.sizes[:axis], length, *g.sizes[axis + 1 :]])
    start = places.start if length else 0
    return g.pad(axis, start, size - start - length)


@gradient(ops.Slice)
def _slice(s: Site) -> Term:
    x = s.operand(0)
    g = s.g
    if not (x.value.type.is_static and g.value.type.is_static):
        return _dynamic_slice(s)
    for axis, part in enumerate(ops.Slice.slices(x.rank, *map(s.numbers, (1, 2, 3, 4)))):
        g = spread(g, axis, range(x.sizes[axis])[part], x.sizes[axis])
    return g


def _dynamic_slice(s: Site) -> Term:
    """Slice the elements' own numbers in the same way, to learn where each came from."""
    shape = s.operand(0).shape
    numbers = shape.call(ops.Range(), 0, shape.then(ops.ReduceProd(keepdims=False)), 1)
    taken = numbers.reshape(shape).then(ops.Slice(), *map(s.operand, (1, 2, 3, 4)))
    flat = s.g.zeros(numbers).then(ops.ScatterElements(), taken.reshape([-1]), s.g.reshape([-1]))
    return flat.reshape(shape)


@gradient(ops.Concat, of=(EVERY_INPUT,))
def _concat(s: Site) -> Term:
    start = s.g.constant([0], np.int64)
    for earlier in range(s.at):
        start += s.operand(earlier).length(s.op.axis)
    return s.g.then(ops.Slice(), start, start + s.operand(s.at).length(s.op.axis), [s.op.axis], [1])


@gradient(ops.Tile)
def _tile(s: Site) -> Term:
    pairs = zip(s.numbers(1), s.operand(0).sizes, strict=True)
    copies = s.g.reshape([size for pair in pairs for size in pair])
    return copies.sum(range(0, copies.rank, 2), keepdims=False)


@gradient(ops.Pad)
def _pad(s: Site) -> Term:
    g = s.g
    if s.op.mode == "constant":
        return g.then(ops.Pad(), [-width for width in s.numbers(1)], 0)
    for axis, width in enumerate(ops.Pad.widths(g.rank, s.numbers(1))):
        if any(width):
            size = s.operand(0).sizes[axis]
            sources = s.op.evaluate(np.arange(size), np.array(width), np.array(0))
            zeros = g.constant(0).then(ops.Expand(), [*g.sizes[:axis], size, *g.sizes[axis + 1 :]])
            g = _add_at(zeros, axis, g.constant(sources, np.int64), g)
    return g


@gradient(ops.Pad, of=(2,))
def _fill(s: Site) -> Term:
    is_fill = _zeros(s).then(s.op, s.operand(1), s.g.constant(1))
    return (s.g * is_fill).sum(range(s.g.rank), keepdims=False)


@gradient(ops.Gather)
def _gather(s: Site) -> Term:
    x = s.operand(0)
    indices = s.operand(1)
    axis = s.op.axis % x.rank
    if indices.value.shape == () and indices.value.constant is not None and x.value.type.is_static:
        index = s.numbers(1)[0] % x.sizes[axis]
        return spread(s.g.then(ops.Unsqueeze(), [axis]), axis, range(index, index + 1), x.sizes[axis])
    return _add_at(_zeros(s), axis, indices, s.g)


def _add_at(zeros: Term, axis: int, indices: Term, g: Term) -> Term:
    """Undo a `Gather` along an axis. ScatterND indexes the first axis, so that one goes first meanwhile."""
    after = axis + indices.rank
    updates = g.transpose(*range(axis, after), *range(axis), *range(after, g.rank))
    first = zeros.transpose(axis, *range(axis), *range(axis + 1, zeros.rank))
    sums = first.then(ops.ScatterND("add"), indices.then(ops.Unsqueeze(), [-1]), updates)
    return sums.transpose(*range(1, axis + 1), 0, *range(axis + 1, zeros.rank))


@gradient(ops.GatherND)
def _gather_nd(s: Site) -> Term:
    """ScatterND has no batch axes, so each tuple of indices gets its place in the batch in front."""
    indices = s.operand(1).then(ops.Cast(np.dtype(np.int64)))
    column = indices.slice(-1, 0, 1).shape
    places = []
    for axis in range(s.op.batch_axes):
        numbers = indices.call(ops.Range(), 0, indices.length(axis), 1)
        places.append(numbers.reshape([-1, *[1] * (indices.rank - 1 - axis)]).then(ops.Expand(), column))
    return _zeros(s).then(ops.ScatterND("add"), indices.call(ops.Concat(-1), *places, indices), s.g)


@gradient(ops.ScatterND, ops.ScatterElements, of=(0, 2))
def _scatter(s: Site) -> Term:
    if s.op.reduction not in ("none", "add"):
        raise UnsupportedError(f"there is no rule for the reduction {s.op.reduction!r}")
    indices = s.operand(1)
    if s.at == 2:
        return s.g.then(ops.GatherND() if isinstance(s.op, ops.ScatterND) else ops.GatherElements(s.op.axis), indices)
    return s.g if s.op.reduction == "add" else s.g.then(s.op, indices, s.g.zeros(s.operand(2)))


@gradient(ops.Resize)
def _resize(s: Site) -> Term:
    """Along each axis, a resize is a product with a matrix of weights."""
    sizes = s.operand(0).sizes
    target = s.node.inputs[1].data
    if target is None:
        raise UnsupportedError("its sizes depend on the data")
    g = s.g
    for axis, (indices, weights) in s.op.taps(sizes, target).items():
        require_memory(8 * len(indices) * sizes[axis], "the gradient of a resize")
        matrix = np.zeros((len(indices), sizes[axis]))
        np.add.at(matrix, (np.arange(len(indices))[:, None], indices), weights)
        g = (g.swap(axis, -1) @ g.constant(matrix)).swap(axis, -1)
    return g


def _zeros(s: Site) -> Term:
    return s.g.zeros(s.operand(0))
