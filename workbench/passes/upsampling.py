"""A 1x1 convolution of an enlarged picture gives the same as the enlargement of a convolved one, with far less work.

Segmenters and detectors enlarge their coarse maps, join them to a fine one, and mix the channels.
"""

import math

import numpy as np

from workbench import ops
from workbench.graph.graph import Node, Value
from workbench.graph.rewriter import Replacement, Rewriter, rule
from workbench.passes.patterns import made_by
from workbench.tensors.types import FLOAT32

_MEMORY_PASS = 24  # multiplications that take as long as writing one number to memory and reading it again


@rule(ops.Conv)
def convolve_before_enlarging(b: Rewriter, node: Node) -> Replacement:
    op = node.op
    assert isinstance(op, ops.Conv)
    x, weights, *bias = node.inputs
    if x.dtype != FLOAT32 or not x.type.is_static or weights.constant is None or b.is_shared(x) or op.groups > 1:
        return None
    if {*weights.sizes[2:], *op.strides} != {1} or any(map(any, op.window(weights.sizes).pads(x.sizes[2:]))):
        return None
    concat = made_by(x, ops.Concat)
    parts = concat.inputs if concat is not None and concat.op.attributes["axis"] % x.rank == 1 else (x,)
    if not all(part.type.is_static for part in parts):
        return None
    enlarged = [_enlargement(b, part, filters=weights.sizes[0]) for part in parts]
    if not any(enlarged):
        return None

    channels = np.split(np.arange(x.sizes[1]), np.cumsum([part.sizes[1] for part in parts[:-1]]))
    terms: list[Value] = []
    fine = [at for at, resize in enumerate(enlarged) if resize is None]
    for own, resize in zip(channels, enlarged, strict=True):
        if resize is not None:
            small, target = resize.inputs
            own_bias = [] if fine or terms else bias
            y = b.add(op, small, b.add(ops.Gather(1), weights, own), *own_bias)
            terms.append(b.add(resize.op, y, _with_channels(resize, target, weights.sizes[0])))
    if fine:
        joined = b.add(ops.Concat(1), *(parts[at] for at in fine)) if len(fine) > 1 else parts[fine[0]]
        own = np.concatenate([channels[at] for at in fine])
        terms.insert(0, b.add(op, joined, b.add(ops.Gather(1), weights, own), *bias))
    total = terms[0]
    for term in terms[1:]:
        total = b.add(ops.Add(), total, term)
    return total


def _enlargement(b: Rewriter, x: Value, filters: int) -> Node | None:
    """The Resize that makes x, if the convolution is quicker before it."""
    node = made_by(x, ops.Resize)
    if node is None or b.is_shared(x) or node.inputs[1].constant is None or not node.inputs[0].type.is_static:
        return None
    small = node.inputs[0]
    if small.sizes[:2] != x.sizes[:2] or not x.type.size:
        return None
    channels = x.sizes[1]
    share_saved = 1 - math.prod(small.sizes[2:]) / math.prod(x.sizes[2:])
    pays = share_saved * channels * filters > _MEMORY_PASS * (2 * filters - channels)
    return node if share_saved > 0 and pays else None


def _with_channels(resize: Node, target: Value, channels: int) -> Value | list[int]:
    """The Resize's second input, for a tensor with another number of channels."""
    op = resize.op
    numbers = target.data
    assert isinstance(op, ops.Resize) and numbers is not None
    if numbers.dtype.kind == "f":  # scales
        return target
    rank = resize.output.rank
    axes = range(rank) if op.axes is None else op.axes
    return [channels if axis % rank == 1 else int(size) for axis, size in zip(axes, numbers, strict=True)]
