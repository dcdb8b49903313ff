"""The place in the picture of each element of each activation, followed from the input through every operator.

A place is a complex number, `down + across * 1j`, in fractions of the picture. A tensor's places are an array that
broadcasts against it, with size 1 on every axis along which the place stays the same. An operator that moves elements
moves their places in the same way, so windows and shifts need no rules of their own. A class token's place is NaN.

Most tensors have one such array. Attention's scores have two, for the queries and for the keys.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.ops.axes import axes_of, integers
from workbench.ops.integer import IntegerPair, IntegerProduct, Lookup, Requantize
from workbench.ops.window import Window
from workbench.tensors.layout import Sizes
from workbench.tensors.types import Array

Places: TypeAlias = Array

ELEMENTWISE = (ops.Elementwise, IntegerPair)
RECODING = (ops.Identity, ops.Quantize, ops.Dequantize, Requantize, Lookup)
IN_PLACE = (*RECODING, ops.AlongAxis, ops.Normalize, ops.BatchNorm, ops.CumSum)
_PICKING = (ops.Slice, ops.Split, ops.Gather, ops.GatherND, ops.Transpose, ops.Expand, ops.Tile)

NOWHERE = complex(math.nan, math.nan)
ROUNDING = 1e-7  # places that are nearer than this are the same


def follow_places(graph: Graph, pictures: Mapping[str, str]) -> dict[Value, list[Places]]:
    """`pictures` has the layout, such as "NHWC", of each input that is one. A value with no places is left out."""
    known = {x: [_pixels(pictures[x.name], x.sizes)] for x in graph.inputs if x.name in pictures and x.type.is_static}
    for node in graph.nodes:
        values = (*node.inputs, *node.outputs)
        if any(x in known for x in node.inputs) and all(x.type.is_static for x in values) and node.output.type.size:
            results = _results(node, [known.get(x, []) for x in node.inputs])
            for y, found in zip(node.outputs, results, strict=False):
                if found := [each for each in found if each is not None and each.size > 1]:
                    known[y] = found
    return known


def plain_op(node: Node) -> Op:
    """The operator, or the one that an integer product stands for."""
    return node.op.product if isinstance(node.op, IntegerProduct) else node.op


def varying_axes(places: Places) -> set[int]:
    return {axis for axis, size in enumerate(places.shape) if size > 1}


def distinct(coordinates: Array) -> Array:
    """The different numbers among them, rising."""
    rising = np.unique(coordinates)
    return rising[np.diff(rising, prepend=-np.inf) > ROUNDING]


def _pixels(layout: str, sizes: Sizes) -> Places:
    places = np.zeros((1,) * len(sizes), complex)
    for letter, direction in (("H", 1), ("W", 1j)):
        axis = layout.index(letter)
        places = places + direction * _along(axis, len(sizes), (np.arange(sizes[axis]) + 0.5) / sizes[axis])
    return places


def _results(node: Node, inputs: Sequence[list[Places]]) -> Sequence[Sequence[Places | None]]:
    """For each of the node's results, its places. None stands for some that have been lost."""
    op = plain_op(node)
    first = inputs[0]
    sizes = node.inputs[0].sizes
    if isinstance(op, IN_PLACE):
        return [first]
    if isinstance(op, ELEMENTWISE):
        return [_combined((each for x in inputs for each in x), node.output.rank)]
    if isinstance(op, ops.Reshaping):
        return [[_reshaped(each, sizes, node.output.sizes) for each in first]]
    if isinstance(op, ops.MatMul) and min(x.rank for x in node.inputs[:2]) > 1:
        return [_multiplied(first, inputs[1], node.output.rank)]
    if isinstance(op, ops.Concat) and max(map(len, inputs)) == 1:
        return [[_joined(node, op.axis % len(sizes), inputs)]]
    if isinstance(op, ops.Conv | ops.Pool):
        window = op.window if isinstance(op, ops.Pool) else op.window(node.inputs[1].sizes)
        return [[_windowed(each, window, sizes) for each in first]]
    if isinstance(op, ops.Resize | ops.ConvTranspose | ops.BlockShuffle):
        return [[_resized(each, node.output.sizes) for each in first]]
    if isinstance(op, (*_PICKING, ops.Pad, ops.Reduce)):
        return _by_operands(node, first)
    return []


def _by_operands(node: Node, first: list[Places]) -> Sequence[Sequence[Places | None]]:
    """For the operators whose further inputs say what they do, if those are constants."""
    op = node.op
    x, *others = node.inputs[:2] if isinstance(op, ops.Pad) else node.inputs
    operands = [data for value in others if (data := value.data) is not None]
    if len(operands) < len(others):
        return []
    if isinstance(op, ops.Pad):
        return [[_padded(each, op.widths(x.rank, integers(operands[0]))) for each in first]]
    if isinstance(op, ops.Reduce):
        axes = tuple(axes_of(integers(operands[0]), x.rank))
        merged = [found for each in first if (found := _merged(each, axes)) is not None]
        return [merged if op.keepdims else [each.squeeze(axes) for each in merged]]
    moved = [op.evaluate(np.broadcast_to(each, x.sizes), *operands) for each in first]
    by_result = zip(*moved, strict=True) if isinstance(op, ops.Split) else [moved]
    return [[_compact(np.asarray(each)) for each in found if np.size(each)] for found in by_result]


def _along(axis: int, rank: int, numbers: Array) -> Array:
    return numbers.reshape([-1 if at == axis else 1 for at in range(rank)])


def _are_same(a: Places, b: Places) -> bool:
    return a is b or bool(((np.abs(a - b) < ROUNDING) | (np.isnan(a) & np.isnan(b))).all())


def _compact(places: Places) -> Places:
    """With size 1 on each axis along which they stay the same."""
    places = places[tuple(slice(None) if stride else slice(1) for stride in places.strides)]
    for axis in varying_axes(places):
        rows = places.swapaxes(0, axis)
        if _are_same(rows[0], rows[-1]) and _are_same(rows[:1], rows):
            places = places.take([0], axis)
    return np.array(places)


def _reshaped(places: Places, before: Sizes, after: Sizes) -> Places:
    """A reshape treats runs of axes apart. Only the runs in which the place changes are spelt out in full."""
    full: list[int] = []
    shape: list[int] = []
    while len(full) < len(before) and len(shape) < len(after):
        old = slice(len(full), len(full) + 1)
        new = slice(len(shape), len(shape) + 1)
        while (count := math.prod(before[old])) != math.prod(after[new]):
            if count < math.prod(after[new]):
                old = slice(old.start, old.stop + 1)
            else:
                new = slice(new.start, new.stop + 1)
        varies = math.prod(places.shape[old]) > 1
        full += before[old] if varies else places.shape[old]
        shape += after[new] if varies else [1] * len(after[new])
    full += before[len(full) :]  # what is left of either has size 1
    shape += after[len(shape) :]
    return _compact(np.broadcast_to(places, full).reshape(shape))


def _merged(places: Places, axes: tuple[int, ...]) -> Places | None:
    """The centre of each group of places along `axes`, as when patches merge; or None unless they are neighbours."""
    if all(places.shape[axis] == 1 for axis in axes):
        return places
    centres = places.mean(axes, keepdims=True)
    is_placed = ~np.isnan(centres)
    for part in (np.real, np.imag):
        lines = distinct(part(centres[is_placed]))
        if len(lines) < 2:
            return None
        reach = np.ptp(part(places), axes, keepdims=True)[is_placed].max()
        if reach > np.diff(lines).min() - ROUNDING:
            return None
    return _compact(centres)


def _combined(given: Iterable[Places], rank: int) -> list[Places | None]:
    """Of a result that is made of several tensors, element by element. A finer set of places hides a coarser one."""
    by_axes: dict[frozenset[int], list[Places]] = {}
    for places in given:
        aligned = places if places.ndim == rank else np.expand_dims(places, tuple(range(rank - places.ndim)))
        by_axes.setdefault(frozenset(varying_axes(aligned)), []).append(aligned)
    return [_agreed(found) for axes, found in by_axes.items() if not any(axes < other for other in by_axes)]


def _agreed(found: Sequence[Places]) -> Places | None:
    """The first, if the others are less than a cell from it."""
    others = [each for each in found[1:] if not _are_same(found[0], each)]
    return None if others and _merged(np.stack([found[0], *others]), (0,)) is None else found[0]


def _multiplied(a: list[Places], b: list[Places], rank: int) -> list[Places | None]:
    """Weights that sum over neighbours merge them. Attention sums over its keys, whose places then end."""
    kept = []
    for own, other, summed in ((a, b, -1), (b, a, -2)):
        for places in own:
            if (places.shape[summed] == 1 or not other) and (merged := _merged(places, (summed,))) is not None:
                kept.append(merged)
    return _combined(kept, rank)


def _joined(node: Node, axis: int, inputs: Sequence[list[Places]]) -> Places | None:
    placed = [found[0] for found in inputs if found]
    if all(each.shape[axis] == 1 and each.shape == placed[0].shape and _are_same(each, placed[0]) for each in placed):
        return placed[0]  # channels are joined
    shape = list(np.broadcast_shapes(*(np.take(each, [0], axis).shape for each in placed)))
    pieces = []
    for x, found in zip(node.inputs, inputs, strict=True):
        shape[axis] = x.sizes[axis]
        pieces.append(np.broadcast_to(found[0] if found else NOWHERE, shape))
    return _compact(np.concatenate(pieces, axis))


def _step(places: Places, axis: int) -> complex | None:
    """From each place to the next along `axis`, if that is the same everywhere."""
    steps = np.diff(places, axis=axis)
    step = complex(steps.flat[0])
    return step if (np.abs(steps - step) < ROUNDING).all() else None


def _sampled(places: Places, axis: int, indices: Array) -> Places | None:
    """The places at other indices of an axis, which may lie between its own or beyond them."""
    if np.array_equal(indices, np.arange(places.shape[axis])):
        return places
    if (step := _step(places, axis)) is None:
        return None
    return places.take([0], axis) + step * _along(axis, places.ndim, indices)


def _padded(places: Places, widths: Sequence[tuple[int, int]]) -> Places:
    """Padding continues an even row of places, past the picture's edge. Beside any other it is nowhere."""
    for axis in varying_axes(places):
        size = places.shape[axis]
        before, after = widths[axis]
        indices = np.arange(-before, size + after)
        continued = _sampled(places, axis, indices)
        if continued is None:
            is_inside = _along(axis, places.ndim, (indices >= 0) & (indices < size))
            continued = np.where(is_inside, places.take(indices, axis, mode="clip"), NOWHERE)
        places = continued
    return places


def _resized(places: Places, sizes: Sizes) -> Places | None:
    for axis in varying_axes(places):
        resized = _sampled(places, axis, (np.arange(sizes[axis]) + 0.5) * places.shape[axis] / sizes[axis] - 0.5)
        if resized is None:
            return None
        places = resized
    return places


def _windowed(places: Places, window: Window, sizes: Sizes) -> Places | None:
    """A result stands for a block of `stride` cells in the middle of its window.

    Where windows overlap, blocks that nearly start at the picture's edge are taken to start there. Otherwise each
    strided layer would move the grid by half a cell, and a ResNet's last one would not cover the picture.
    """
    found = _merged(places, (1,))
    pads = window.pads(sizes[2:])
    for at, count in enumerate(window.counts(sizes[2:])):
        axis = 2 + at
        if found is None or found.shape[axis] == 1:
            continue
        stride = window.strides[at]
        start = (window.spans[at] - stride) / 2 - pads[at][0]
        if window.spans[at] != stride and (step := _step(found, axis)):
            part = np.real if abs(step.real) > abs(step.imag) else np.imag
            edge = 0.5 - float(part(found.flat[0]) / part(step))
            start = edge if abs(edge - start) < stride / 2 - ROUNDING else start
        found = _sampled(found, axis, start + (stride - 1) / 2 + stride * np.arange(count))
    return found
