"""How the axis kernels (reductions, softmax and normalisation) see a tensor, on any device.

They see [outer, length, inner] with no gaps, and work along the middle axis. So the axes that a node works along must
be neighbours in memory. If they are not, the backend first copies the tensor into an order in which they are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from workbench import ops
from workbench.backends.memory import View
from workbench.graph.graph import Node
from workbench.ops.axes import axes_of, known
from workbench.tensors.layout import Order


@dataclass(frozen=True)
class AxisLayout:
    """A tensor that is stored in this `order` is an array of [outer, length, inner]."""

    order: Order
    outer: int
    length: int
    inner: int


def working_axes(node: Node) -> Sequence[int]:
    """The axes that a reduction, a softmax or a normalisation works along, counted from the front."""
    op = node.op
    rank = len(node.inputs[0].sizes)
    if isinstance(op, ops.Normalize):
        return range(op.axis % rank, rank)
    if isinstance(op, ops.AlongAxis):
        return [op.axis % rank]
    if len(node.inputs) == 1:
        return range(rank)
    return axes_of(known(node.inputs[1]) or [], rank)


def as_stored(x: View, axes: Sequence[int]) -> AxisLayout | None:
    """The layout in x's own order; None if another axis lies between two of `axes` in memory."""
    long_axes = _long_axes(x)
    places = [place for place, axis in enumerate(long_axes) if axis in axes]
    if not places:
        return _layout(x, axes, outer_axes=0)
    if places[-1] - places[0] + 1 > len(places):
        return None
    return _layout(x, axes, outer_axes=places[0])


def axes_innermost(x: View, axes: Sequence[int]) -> AxisLayout:
    """The layout in which `axes` change fastest, so that `inner` is 1."""
    return _layout(x, axes, outer_axes=len(x.shape))


def axes_outermost(x: View, axes: Sequence[int]) -> AxisLayout:
    """The layout in which `axes` change slowest, so that `outer` is 1."""
    return _layout(x, axes, outer_axes=0)


def _long_axes(x: View) -> list[int]:
    """The axes that have several elements, from the slowest in memory to the fastest."""
    return [axis for axis in x.order if x.shape[axis] > 1]


def _layout(x: View, axes: Sequence[int], outer_axes: int) -> AxisLayout:
    """The first `outer_axes` of the other axes come before `axes`, and the rest after them."""
    single = [axis for axis, size in enumerate(x.shape) if size == 1]
    chosen = [axis for axis in _long_axes(x) if axis in axes]
    others = [axis for axis in _long_axes(x) if axis not in axes]
    before = others[:outer_axes]
    after = others[outer_axes:]
    return AxisLayout(
        order=(*single, *before, *chosen, *after),
        outer=math.prod(x.shape[axis] for axis in before),
        length=math.prod(x.shape[axis] for axis in chosen),
        inner=math.prod(x.shape[axis] for axis in after),
    )
