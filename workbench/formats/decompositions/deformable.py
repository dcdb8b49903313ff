"""A deformable convolution, as a GridSample that lays out each window's taps, and a plain convolution of those."""

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value


def deformable_conv(
    b: GraphBuilder, op: ops.Conv, x: Value, weights: Value, offsets: Value, mask: Value | None, *bias: Value
) -> Value:
    """`offsets` is [N, groups * taps * 2, rows, columns], in pixels down and then across. `mask` scales each tap.

    These groups share the channels out evenly, and need not be those of `op`.
    """
    if len(op.strides) != 2 or isinstance(op.padding, str):
        raise UnsupportedError("only two spatial axes, with explicit padding, are supported")
    require(x.rank == weights.rank == offsets.rank == 4, "the input, the weights and the offsets must have four axes")
    require(len(op.padding) == len(op.dilations) == 2, "the padding and the dilations must be for two axes")
    filters, depth, *kernel = weights.sizes
    taps = kernel[0] * kernel[1]
    numbers = offsets.dims[1]
    if numbers is None:
        raise UnsupportedError("the offsets must have a fixed number of channels")
    groups = numbers // max(2 * taps, 1)
    channels = depth * op.groups
    require(numbers == 2 * taps * groups > 0 and channels % groups == 0, f"offsets of {offsets.type} do not fit")
    area = _sizes(b, offsets, [2, 3])

    def by_tap(values: Value, count: int) -> Value:
        """As [N * groups, rows, columns, taps, count]."""
        parted = b.add(ops.Reshape(), values, b.add(ops.Concat(0), [-1, taps, count], area))
        return b.add(ops.Transpose((0, 3, 4, 1, 2)), parted)

    places = b.add(ops.Add(), by_tap(offsets, 2), _plain_places(b, op, kernel, area, offsets))
    size = b.add(ops.Cast(offsets.dtype), _sizes(b, x, [2, 3]))
    grid = b.add(ops.Sub(), b.add(ops.Div(), b.add(ops.Add(), places, 0.5), b.add(ops.Mul(), size, 0.5)), 1)
    grid = b.add(ops.Reshape(), b.add(ops.Gather(4), grid, [1, 0]), [0, 0, -1, 2])
    maps = b.add(ops.Reshape(), x, b.add(ops.Concat(0), [-1, channels // groups], _sizes(b, x, [2, 3])))
    windows = b.add(ops.GridSample(), maps, grid)
    if mask is not None:
        scales = b.add(ops.Unsqueeze(), b.add(ops.Reshape(), by_tap(mask, 1), [0, 0, -1]), [1])
        windows = b.add(ops.Mul(), windows, scales)
    windows = b.add(ops.Reshape(), windows, [-1, channels, 0, 0])
    in_a_row = b.add(ops.Reshape(), weights, [filters, depth, 1, taps])
    return b.add(ops.Conv((1, taps), (1, 1), ((0, 0), (0, 0)), op.groups), windows, in_a_row, *bias)


def _sizes(b: GraphBuilder, x: Value, axes: list[int]) -> Value:
    return b.add(ops.Gather(), b.add(ops.Shape(), x), axes)


def _plain_places(b: GraphBuilder, op: ops.Conv, kernel: list[int], area: Value, like: Value) -> Value:
    """Where a plain convolution reads: [rows, columns, taps, 2]."""
    assert not isinstance(op.padding, str)
    in_window = np.indices(kernel).reshape(2, -1).T * op.dilations - [before for before, _ in op.padding]
    places = b.constant(in_window)
    for axis, step in enumerate(np.diag(op.strides)):
        count = b.add(ops.Gather(), area, np.array(axis))
        indices = b.add(ops.Reshape(), b.add(ops.Range(), 0, count, 1), [-1] + [1] * (3 - axis))
        places = b.add(ops.Add(), places, b.add(ops.Mul(), indices, step))
    return b.add(ops.Cast(like.dtype), places)
