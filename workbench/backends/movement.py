"""Steps that only move data. Most such nodes need none: their result is another view of the same memory."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from workbench import ops
from workbench.backends.builder import Pairs, StepBuilder, parts_of
from workbench.backends.memory import View
from workbench.graph.graph import Node, Op
from workbench.ops.axes import known
from workbench.tensors import layout
from workbench.tensors.layout import Order, Sizes
from workbench.tensors.types import INT64, Array

Builder = TypeVar("Builder", bound=StepBuilder)


def in_order(builder: StepBuilder, view: View, order: Order | None, nodes: Sequence[Node]) -> View:
    """The same tensor with no gaps and its axes in this order, copied if it is not so already."""
    if view.is_dense(order):
        return view
    target = builder.memory.allocate(view.shape, view.dtype, order, view.buffer.name)
    builder.copy("change_layout", [(view, target)], target, nodes, arithmetic=False)
    return target


def reshaped(builder: StepBuilder, view: View, shape: Sizes, nodes: Sequence[Node]) -> View:
    """The same elements in another shape, copied first if the view's strides cannot show that shape."""
    result = view.reshaped(shape)
    if result is None:
        result = in_order(builder, view, _order_for_joining(view, shape), nodes).reshaped(shape)
    assert result is not None
    return result


def _order_for_joining(view: View, shape: Sizes) -> Order | None:
    """An order in which the view can take this shape, and in which its fastest axis stays the fastest if it can.

    Channels-last data then stays so when patches are joined into a picture.
    """
    fastest = view.order[-1]
    order = (*(axis for axis in range(len(view.shape)) if axis != fastest), fastest)
    strides = layout.dense_strides(view.shape, view.dtype.itemsize, order)
    return None if layout.reshaped_strides(view.shape, strides, shape) is None else order


def copy_into(builder: StepBuilder, kernel: str, pairs: Pairs, target: View, node: Node) -> None:
    """Add one step for several copies to different parts of `target`, or none if all the parts are empty."""
    needed = [(source, part) for source, part in pairs if part.size]
    if needed:
        builder.copy(kernel, needed, target, [node])


def decline(node: Node) -> str | None:
    """Why the emitters here cannot do this node; None if they can."""
    if isinstance(node.op, ops.Gather) and node.inputs[1].constant is None and node.inputs[1].dtype != INT64:
        return "indices that come from the data must be int64"
    if isinstance(node.op, ops.Pad) and node.op.mode != "constant" and node.inputs[0].type.size == 0:
        return "the input is empty"
    return None


def _numbers(node: Node, index: int) -> list[int]:
    """The integers in a constant input, such as a list of axes."""
    return known(node.inputs[index]) or []


def _emit_view(builder: StepBuilder, node: Node, x: View) -> None:
    op = node.op
    shape = node.output.sizes
    if isinstance(op, ops.Transpose):
        result = x.transposed(op.perm)
    elif isinstance(op, ops.Expand):
        result = x.broadcast(shape)
    elif isinstance(op, ops.Slice):
        settings = [_numbers(node, index) for index in (1, 2, 3, 4)]
        slices = op.slices(len(shape), *settings)
        result = x.sliced(dict(enumerate(slices)))
    else:
        result = reshaped(builder, x, shape, [node])
    builder.memory[node.output] = result


def _emit_concat(builder: StepBuilder, node: Node, x: View) -> None:
    """Copy the inputs that their own steps did not write straight into the result."""
    sources = [builder.memory[value] for value in node.inputs]
    if node.output not in builder.memory:
        largest = max(sources, key=lambda view: view.size)
        builder.place(node.output, largest.order)
    target = builder.memory[node.output]
    pairs = zip(sources, parts_of(node, target), strict=True)
    elsewhere = [(source, part) for source, part in pairs if not _is_same_memory(source, part)]
    copy_into(builder, "concat", elsewhere, target, node)


def _is_same_memory(a: View, b: View) -> bool:
    return a.buffer is b.buffer and a.offset == b.offset and a.strides == b.strides


def _emit_block_shuffle(builder: StepBuilder, node: Node, x: View) -> None:
    """DepthToSpace and SpaceToDepth are a reshape, a transposition and another reshape."""
    assert isinstance(node.op, ops.BlockShuffle)
    split_shape, perm = node.op.recipe(x.shape)
    source = reshaped(builder, x, split_shape, [node]).transposed(perm)
    is_output = node.output in builder.memory.graph.output_set
    target = builder.memory.place(node.output, None if is_output else layout.channels_last(4))
    split_target = reshaped(builder, target, source.shape, [node])
    copy_into(builder, "shuffle_blocks", [(source, split_target)], target, node)


def _emit_tile(builder: StepBuilder, node: Node, x: View) -> None:
    repeat(builder, node, x, _numbers(node, 1), each=False)


def repeat(builder: StepBuilder, node: Node, x: View, counts: Sequence[int], each: bool) -> None:
    """Repeat x along every axis: `each` element in its place, as `np.repeat` does, or the whole, as `np.tile` does."""
    # Every axis becomes two. The one that counts the repeats has a stride of zero.
    shape: list[int] = []
    strides: list[int] = []
    for size, stride, count in zip(x.shape, x.strides, counts, strict=True):
        if each:
            shape += [size, count]
            strides += [stride, 0]
        else:
            shape += [count, size]
            strides += [0, stride]
    source = x.restrided(tuple(shape), tuple(strides))
    target = builder.place(node.output, x.order)
    split_target = reshaped(builder, target, source.shape, [node])
    copy_into(builder, "repeat", [(source, split_target)], target, node)


def _emit_pad(builder: StepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Pad)
    widths = []
    for axis, (before, after) in enumerate(node.op.widths(len(x.shape), _numbers(node, 1))):
        x = x.sliced({axis: slice(max(0, -before), x.shape[axis] - max(0, -after))})  # a negative width crops
        widths.append((max(0, before), max(0, after)))
    if node.op.mode == "constant":
        _pad_with_constant(builder, node, x, widths)
        return
    for axis, width in enumerate(widths):
        if any(width):
            indices = np.pad(np.arange(x.shape[axis]), width, node.op.mode)
            x = taken(builder, node, x, axis, indices)
    builder.memory[node.output] = x


def _pad_with_constant(builder: StepBuilder, node: Node, x: View, widths: Sequence[tuple[int, int]]) -> None:
    """Fill the two borders of one axis after another. What is left in the middle is the place of x."""
    target = builder.memory.place(node.output, x.order)
    fill = reshaped(builder, builder.memory[node.inputs[2]], (), [node])
    pairs = []
    middle = target
    for axis, (before, _) in enumerate(widths):
        end = before + x.shape[axis]
        for side in (slice(before), slice(end, None)):
            border = middle.sliced({axis: side})
            pairs.append((fill.broadcast(border.shape), border))
        middle = middle.sliced({axis: slice(before, end)})
    pairs.append((x, middle))
    copy_into(builder, "pad", pairs, target, node)


def _emit_gather(builder: StepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Gather)
    axis = node.op.axis % len(x.shape)
    indices = node.inputs[1]
    if indices.data is None:
        result = taken(builder, node, x, axis, in_order(builder, builder.memory[indices], None, [node]))
    else:
        result = taken(builder, node, x, axis, indices.data.ravel())
    builder.memory[node.output] = reshaped(builder, result, node.output.sizes, [node])


def taken(builder: StepBuilder, node: Node, x: View, axis: int, indices: View | Array) -> View:
    """NumPy's `take` along one axis. Constant indices that are evenly spaced make a view, with no step."""
    size = x.shape[axis]
    if isinstance(indices, np.ndarray):
        indices = indices.astype(INT64)
        evenly_spaced = _as_slice(indices, size)
        if evenly_spaced is not None:
            return x.sliced({axis: evenly_spaced})
    order = x.order
    x = in_order(builder, x, order, [node])
    shape = (*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    target = builder.memory.allocate(shape, x.dtype, order, node.output.name)
    faster_axes = order[order.index(axis) + 1 :]
    block_bytes = math.prod(x.shape[faster] for faster in faster_axes) * x.dtype.itemsize
    builder.take(x, size, indices, target, block_bytes, node)
    return target


def _as_slice(indices: Array, size: int) -> slice | None:
    """The slice of an axis of `size` that picks these indices; None unless they rise in equal steps."""
    first = int(indices[0])
    last = int(indices[-1])
    steps = np.unique(np.diff(indices)).tolist() or [1]
    if len(steps) > 1 or steps[0] <= 0 or first < 0 or last >= size:
        return None
    return slice(first, last + 1, steps[0])


def alone(emit: Callable[[Builder, Node, View], None]) -> Callable[[Builder, Sequence[Node]], int]:
    """Make the emitter for a node that fuses with no other, from a function of the node and its first input.

    An emitter is given the nodes that are left of a group. It adds the steps for the first few, and returns how many.
    """

    def emit_first(builder: Builder, nodes: Sequence[Node]) -> int:
        emit(builder, nodes[0], builder.memory[nodes[0].inputs[0]])
        return 1

    return emit_first


EMITTERS: dict[type[Op], Callable[[StepBuilder, Sequence[Node]], int]] = {
    **dict.fromkeys((ops.Identity, ops.Reshaping, ops.Transpose, ops.Expand, ops.Slice), alone(_emit_view)),
    ops.Concat: alone(_emit_concat),
    ops.BlockShuffle: alone(_emit_block_shuffle),
    ops.Tile: alone(_emit_tile),
    ops.Pad: alone(_emit_pad),
    ops.Gather: alone(_emit_gather),
}
