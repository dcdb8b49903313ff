"""Convolutions and pools over three spatial axes, as ones over two.

A volume is a batch of slices. A 3-D convolution is then the sum of a 2-D one for each layer of its kernel.
"""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.graph.graph import Node, Value
from workbench.graph.rewriter import Replacement, Rewriter, rule
from workbench.tensors.types import FLOAT32


def _is_volume(node: Node) -> bool:
    tensors = node.inputs[0], node.output
    return all(x.dtype == FLOAT32 and x.type.is_static and x.rank == 5 and x.type.size for x in tensors)


@rule(ops.Conv)
def convolve_by_slices(b: Rewriter, node: Node) -> Replacement:
    op = node.op
    assert isinstance(op, ops.Conv)
    x, weights, *bias = node.inputs
    if not _is_volume(node) or any(each.constant is None for each in node.inputs[1:]):
        return None
    (before, after), *pads = op.window(weights.sizes).pads(x.sizes[2:])
    flat = replace(op, strides=op.strides[1:], dilations=op.dilations[1:], padding=tuple(pads))
    if before or after:
        x = b.add(ops.Pad("constant"), x, [0, 0, before, 0, 0, 0, 0, after, 0, 0], np.zeros((), FLOAT32))
    count = node.output.sizes[2]
    stride = op.strides[0]
    total = None
    for layer in range(weights.sizes[2]):
        start = layer * op.dilations[0]
        seen = b.add(ops.Slice(), x, [start], [start + (count - 1) * stride + 1], [2], [stride])
        own_weights = b.add(ops.Gather(2), weights, np.array(layer))
        y = b.add(flat, _as_slices(b, seen), own_weights, *(bias if layer == 0 else []))
        total = y if total is None else b.add(ops.Add(), y, total)
    assert total is not None
    return _as_volume(b, total, count)


@rule(ops.MaxPool, ops.AveragePool)
def pool_by_slices(b: Rewriter, node: Node) -> Replacement:
    """First within each slice, and then across the slices."""
    op = node.op
    assert isinstance(op, ops.Pool)
    if not _is_volume(node):
        return None
    (x,) = node.inputs
    padding = op.padding
    within = replace(
        op,
        kernel=op.kernel[1:],
        strides=op.strides[1:],
        dilations=op.dilations[1:],
        padding=padding if isinstance(padding, str) else padding[1:],
    )
    across = replace(
        op,
        kernel=(op.kernel[0], 1),
        strides=(op.strides[0], 1),
        dilations=(op.dilations[0], 1),
        padding=padding if isinstance(padding, str) else (padding[0], (0, 0)),
    )
    y = _as_volume(b, b.add(within, _as_slices(b, x)), x.sizes[2])
    y = b.add(across, b.add(ops.Reshape(), y, [*y.sizes[:3], -1]))
    return b.add(ops.Reshape(), y, node.output.sizes)


_SWAP = ops.Transpose((0, 2, 1, 3, 4))


def _as_slices(b: Rewriter, x: Value) -> Value:
    """[N, C, D, H, W] as [N * D, C, H, W]."""
    images, channels, count, height, width = x.sizes
    return b.add(ops.Reshape(), b.add(_SWAP, x), [images * count, channels, height, width])


def _as_volume(b: Rewriter, slices: Value, count: int) -> Value:
    return b.add(_SWAP, b.add(ops.Reshape(), slices, [-1, count, *slices.sizes[1:]]))
