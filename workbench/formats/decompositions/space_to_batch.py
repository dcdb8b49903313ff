"""Moving blocks of x[N, ...spatial, ...rest] to and from the batch, which is how old graphs dilate a convolution.

`block` has a size for each of the M spatial axes, and `pads` or `crops` is [M, 2]: before and after on each.
"""

import math
from collections.abc import Sequence

from workbench import ops
from workbench.errors import require
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64


def space_to_batch(b: GraphBuilder, x: Value, block: Sequence[int], pads: Value, fill: float = 0) -> Value:
    """Pad with `fill`, then make an image of the pixels at each place within the block."""
    count = len(block)
    rest = _rest(x, block)
    x = _pad(b, x, pads, count, fill)
    # [N, H / h, h, W / w, w, C] becomes [h, w, N, H / h, W / w, C].
    sizes = b.add(ops.Div(), b.add(ops.Shape(), x), [1, *block, *[1] * len(rest)])
    woven = (axis for at in range(count) for axis in (1 + at, x.rank + at))
    split = b.add(ops.Gather(), b.add(ops.Concat(0), sizes, list(block)), [0, *woven, *rest])
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *(axis + count for axis in rest))
    y = b.add(ops.Transpose(order), b.add(ops.Reshape(allow_zero=True), x, split))
    return b.add(ops.Reshape(allow_zero=True), y, b.add(ops.Mul(), sizes, [math.prod(block), *[1] * (x.rank - 1)]))


def batch_to_space(b: GraphBuilder, x: Value, block: Sequence[int], crops: Value) -> Value:
    """The inverse of `space_to_batch`."""
    count = len(block)
    rest = _rest(x, block)
    sizes = b.add(ops.Div(), b.add(ops.Shape(), x), [math.prod(block), *[1] * (x.rank - 1)])
    # [h, w, N, H, W, C] becomes [N, H, h, W, w, C].
    y = b.add(ops.Reshape(allow_zero=True), x, b.add(ops.Concat(0), list(block), sizes))
    woven = (axis for at in range(count) for axis in (count + 1 + at, at))
    y = b.add(ops.Transpose((count, *woven, *(axis + count for axis in rest))), y)
    y = b.add(ops.Reshape(allow_zero=True), y, b.add(ops.Mul(), sizes, [1, *block, *[1] * len(rest)]))
    return _pad(b, y, b.add(ops.Neg(), crops), count, 0)


def _rest(x: Value, block: Sequence[int]) -> list[int]:
    """The axes after the spatial ones."""
    require(0 < len(block) < x.rank and min(block) > 0, f"block {list(block)} does not fit {x.type}")
    return list(range(len(block) + 1, x.rank))


def _pad(b: GraphBuilder, x: Value, pairs: Value, count: int, fill: float) -> Value:
    pairs = b.add(ops.Pad(), b.add(ops.Cast(INT64), pairs), [1, 0, x.rank - 1 - count, 0], 0)
    pads = b.add(ops.Reshape(), b.add(ops.Transpose((1, 0)), pairs), [-1])
    return b.add(ops.Pad(), x, pads, b.constant(fill, x.dtype))
