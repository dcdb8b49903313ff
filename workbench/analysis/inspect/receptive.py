"""Follow some elements of a tensor back through a graph, to every element that they are computed from.

This reads the graph's wiring and not its numbers, so a weight of zero or a closed Relu still counts as a way through.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from workbench import ops
from workbench.graph.graph import Graph, Node, Value
from workbench.ops.axes import axes_of, integers
from workbench.ops.window import Window
from workbench.tensors.types import Array

# A mask is a boolean array that broadcasts to its tensor's shape. One that is the same in every channel stays small.
_ALL = np.array(True)
_SAME_PLACE = (ops.Elementwise, ops.Identity, ops.Quantize, ops.Dequantize)
_MOVERS = (ops.Concat, ops.Split, ops.Slice, ops.Pad, ops.Gather, ops.Expand, ops.Tile)


@dataclass(frozen=True)
class Reach:
    """`masks` has each value that was reached. `assumed` are the nodes that were taken to read all of their inputs."""

    masks: dict[Value, Array]
    assumed: list[Node]


def follow_back(graph: Graph, start: Value, mask: Array) -> Reach:
    """From the elements of `start` that `mask` marks, in a graph whose input sizes are known."""
    masks = {start: mask}
    assumed = list[Node]()
    for node in reversed(graph.nodes):
        if not any(y in masks for y in node.outputs) or all(x.constant is not None for x in node.inputs):
            continue
        found = None
        if all(value.type.is_static for value in (*node.inputs, *node.outputs)):
            found = _read_by(node, [_with_rank(masks.get(y, ~_ALL), y.rank) for y in node.outputs])
        if found is None:
            assumed.append(node)
        for at, x in enumerate(node.inputs):
            read = found[at] if found and at < len(found) else _ALL
            if x.constant is None and read.any():
                masks[x] = masks[x] | read if x in masks else read
    return Reach(masks, assumed)


def _read_by(node: Node, results: Sequence[Array]) -> list[Array] | None:
    """Masks of the node's first inputs, for those of its results; the other inputs are read whole. None if unknown."""
    op = node.op
    x = node.inputs[0]
    mask = results[0]
    if isinstance(op, _SAME_PLACE):
        return [_unbroadcast(mask, each) for each in node.inputs]
    if isinstance(op, ops.BatchNorm):
        return [mask]
    if isinstance(op, ops.Convolution):
        return [_convolution(op, node, _by_group(mask, op.groups, x.sizes[1]))]
    if isinstance(op, ops.Pool):
        return [_spread(mask, op.window, x.sizes[2:])]
    if isinstance(op, ops.MatMul) and min(each.rank for each in node.inputs) > 1:
        rows, columns = (np.asarray(mask.any(axis, keepdims=True)) for axis in (-1, -2))
        return [_unbroadcast(rows, x), _unbroadcast(columns, node.inputs[1])]
    if isinstance(op, ops.AlongAxis | ops.Normalize):
        axes = range(op.axis % x.rank, x.rank) if isinstance(op, ops.Normalize) else [op.axis]
        return [np.asarray(mask.any(tuple(axes), keepdims=True))]
    if isinstance(op, ops.ArgExtreme):
        return [mask if op.keepdims else np.expand_dims(mask, op.axis)]
    if op.rearranges or isinstance(op, _MOVERS):
        return _moved(node, results)
    if (operand := node.inputs[-1].data) is not None and isinstance(op, ops.Reduce):
        return [mask if op.keepdims else np.expand_dims(mask, axes_of(integers(operand), x.rank))]
    if operand is not None and isinstance(op, ops.Resize):
        return [_resized(mask, op, x.sizes, operand)]
    return [_ALL] if isinstance(op, ops.Reduce | ops.MatMul) and node.output.type.size == 1 else None


def _with_rank(mask: Array, rank: int) -> Array:
    return mask.reshape((1,) * (rank - mask.ndim) + mask.shape)


def _unbroadcast(mask: Array, x: Value) -> Array:
    extra = mask.ndim - x.rank
    stretched = tuple(axis for axis in range(mask.ndim) if axis < extra or x.sizes[axis - extra] == 1)
    merged = np.asarray(mask.any(stretched, keepdims=True))
    return merged.reshape(merged.shape[extra:])


def _by_group(mask: Array, groups: int, channels: int) -> Array:
    """From a convolution's filters to the channels that they read."""
    if mask.shape[1] == 1:
        return mask
    used = np.asarray(mask.reshape(len(mask), groups, -1, *mask.shape[2:]).any(2))
    return used if groups == 1 else used.repeat(channels // groups, 1)


def _convolution(op: ops.Convolution, node: Node, mask: Array) -> Array:
    sizes = node.inputs[0].sizes[2:]
    weights = node.inputs[1].sizes
    window = op.window(weights)
    if not isinstance(op, ops.ConvTranspose):
        return _spread(mask, window, sizes)
    # Each input adds a whole kernel to the result, so it is needed if a plain window finds a marked element there.
    cuts = op.cuts(weights)
    mask = np.broadcast_to(mask, (*mask.shape[:2], *node.output.sizes[2:]))
    whole = ops.Pad().evaluate(mask, np.array([(0, 0), (0, 0), *cuts]).T.ravel(), ~_ALL)
    return np.asarray(np.any([whole[window.reached(cell, sizes)] for cell in np.ndindex(*window.kernel)], 0))


def _spread(mask: Array, window: Window, sizes: Sequence[int]) -> Array:
    """The cells under the marked windows."""
    counts = window.counts(sizes)
    starts = [before for before, _ in window.pads(sizes)]
    room = zip(counts, window.strides, window.spans, starts, sizes, strict=True)
    padded = np.zeros((*mask.shape[:2], *(n * step + span + start + size for n, step, span, start, size in room)), bool)
    for cell in np.ndindex(*window.kernel):
        padded[window.reached(cell, counts)] |= mask
    return padded[:, :, *(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))]


def _resized(mask: Array, op: ops.Resize, sizes: tuple[int, ...], target: Array) -> Array:
    for axis, (indices, weights) in op.taps(sizes, target).items():
        lines = np.moveaxis(mask, axis, 0)
        lines = np.broadcast_to(lines, (len(indices), *lines.shape[1:]))
        read = np.zeros((sizes[axis], *lines.shape[1:]), bool)
        for result, tap in np.argwhere(weights):
            read[indices[result, tap]] |= lines[result]
        mask = np.moveaxis(read, 0, axis)
    return mask


def _moved(node: Node, results: Sequence[Array]) -> list[Array] | None:
    """Number the elements from 1, let the operator move the numbers, and see which of them arrive."""
    moved = node.inputs if isinstance(node.op, ops.Concat) else node.inputs[:1]
    operands = [x.data for x in node.inputs[len(moved) :]]
    if any(operand is None for operand in operands):
        return None
    if isinstance(node.op, ops.Pad):
        operands[-1] = np.array(0)
    *starts, end = accumulate((x.type.size for x in moved), initial=1)
    numbers = [np.arange(at, at + x.type.size).reshape(x.sizes) for at, x in zip(starts, moved, strict=True)]
    arrived = np.zeros(end, bool)
    for result, mask in zip(node.op.apply([*numbers, *operands], [np.dtype(int)] * len(results)), results, strict=True):  # type: ignore[list-item]
        arrived[result[np.broadcast_to(mask, result.shape)]] = True
    return [arrived[each] for each in numbers]
