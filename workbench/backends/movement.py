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
    result = view.reshaped(shape) or in_order(builder, view, None, nodes).reshaped(shape)
    assert result is not None
    return result


def copy_into(builder: StepBuilder, kernel: str, pairs: Pairs, target: View, node: Node) -> None:
    """One step for several copies to different parts of `target`."""
    if pairs := [(source, part) for source, part in pairs if part.size]:
        builder.copy(kernel, pairs, target, [node])


def decline(node: Node) -> str | None:
    if isinstance(node.op, ops.Gather) and node.inputs[1].constant is None and node.inputs[1].dtype != INT64:
        return "indices that come from the data must be int64"
    if isinstance(node.op, ops.Pad) and node.op.mode != "constant" and node.inputs[0].type.size == 0:
        return "the input is empty"
    return None


def _numbers(node: Node, index: int) -> list[int]:
    return known(node.inputs[index]) or []


def _view(builder: StepBuilder, node: Node, x: View) -> None:
    op = node.op
    shape = node.output.sizes
    if isinstance(op, ops.Transpose):
        builder.memory[node.output] = x.transposed(op.perm)
    elif isinstance(op, ops.Expand):
        builder.memory[node.output] = x.broadcast(shape)
    elif isinstance(op, ops.Slice):
        builder.memory[node.output] = x.sliced(
            dict(enumerate(op.slices(len(shape), *(_numbers(node, i) for i in (1, 2, 3, 4)))))
        )
    else:
        builder.memory[node.output] = reshaped(builder, x, shape, [node])


def _concat(builder: StepBuilder, node: Node, x: View) -> None:
    sources = [builder.memory[value] for value in node.inputs]
    if node.output not in builder.memory:
        builder.place(node.output, max(sources, key=lambda view: view.size).order)
    target = builder.memory[node.output]
    pairs = zip(sources, parts_of(node, target), strict=True)
    elsewhere = [(a, b) for a, b in pairs if (a.buffer, a.offset, a.strides) != (b.buffer, b.offset, b.strides)]
    copy_into(builder, "concat", elsewhere, target, node)


def _shuffle_blocks(builder: StepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.BlockShuffle)
    split, perm = node.op.recipe(x.shape)
    source = reshaped(builder, x, split, [node]).transposed(perm)
    target = builder.memory.place(
        node.output, None if node.output in builder.memory.graph.output_set else layout.channels_last(4)
    )
    copy_into(builder, "shuffle_blocks", [(source, reshaped(builder, target, source.shape, [node]))], target, node)


def repeat(builder: StepBuilder, node: Node, x: View, counts: Sequence[int], each: bool) -> None:
    """Repeat along every axis: `each` element in its place, or the whole."""
    pairs = [(size, count) if each else (count, size) for size, count in zip(x.shape, counts, strict=True)]
    strides = [(stride, 0) if each else (0, stride) for stride in x.strides]
    source = x.restrided(sum(pairs, ()), sum(strides, ()))
    target = builder.place(node.output, x.order)
    copy_into(builder, "repeat", [(source, reshaped(builder, target, source.shape, [node]))], target, node)


def _pad(builder: StepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Pad)
    widths = node.op.widths(len(x.shape), _numbers(node, 1))
    x = x.sliced({axis: slice(max(0, -a), x.shape[axis] - max(0, -b)) for axis, (a, b) in enumerate(widths)})
    widths = tuple((max(0, a), max(0, b)) for a, b in widths)
    if node.op.mode != "constant":
        for axis in (axis for axis, width in enumerate(widths) if any(width)):
            x = taken(builder, node, x, axis, np.pad(np.arange(x.shape[axis]), widths[axis], node.op.mode))
        builder.memory[node.output] = x
        return
    target = builder.memory.place(node.output, x.order)
    fill = reshaped(builder, builder.memory[node.inputs[2]], (), [node])
    pairs = []
    inner = target
    for axis, (before, _) in enumerate(widths):  # peel the borders off, an axis at a time
        end = before + x.shape[axis]
        borders = (inner.sliced({axis: part}) for part in (slice(before), slice(end, None)))
        pairs += [(fill.broadcast(border.shape), border) for border in borders]
        inner = inner.sliced({axis: slice(before, end)})
    copy_into(builder, "pad", [*pairs, (x, inner)], target, node)


def _gather(builder: StepBuilder, node: Node, x: View) -> None:
    assert isinstance(node.op, ops.Gather)
    axis = node.op.axis % len(x.shape)
    indices = node.inputs[1]
    data = indices.data
    result = taken(
        builder,
        node,
        x,
        axis,
        in_order(builder, builder.memory[indices], None, [node]) if data is None else data.ravel(),
    )
    builder.memory[node.output] = reshaped(builder, result, node.output.sizes, [node])


def taken(builder: StepBuilder, node: Node, x: View, axis: int, indices: View | Array) -> View:
    """NumPy's `take` along one axis. Constant indices that are evenly spaced make a view."""
    size = x.shape[axis]
    if isinstance(indices, np.ndarray):
        indices = indices.astype(INT64)
        first = int(indices[0])
        gaps = np.unique(np.diff(indices)).tolist() or [1]
        if len(gaps) == 1 and gaps[0] > 0 and first >= 0 and indices[-1] < size:
            return x.sliced({axis: slice(first, int(indices[-1]) + 1, gaps[0])})
    x = in_order(builder, x, order := x.order, [node])
    target = builder.memory.allocate(
        (*x.shape[:axis], indices.size, *x.shape[axis + 1 :]), x.dtype, order, node.output.name
    )
    block = math.prod(x.shape[later] for later in order[order.index(axis) + 1 :]) * x.dtype.itemsize
    builder.take(x, size, indices, target, block, node)
    return target


def alone(emit: Callable[[Builder, Node, View], None]) -> Callable[[Builder, Sequence[Node]], int]:
    """The emitter for a node that fuses with no other, from a function of the node and its first input."""

    def emit_first(builder: Builder, nodes: Sequence[Node]) -> int:
        emit(builder, nodes[0], builder.memory[nodes[0].inputs[0]])
        return 1

    return emit_first


EMITTERS: dict[type[Op], Callable[[StepBuilder, Sequence[Node]], int]] = {
    **dict.fromkeys((ops.Identity, ops.Reshaping, ops.Transpose, ops.Expand, ops.Slice), alone(_view)),
    ops.Concat: alone(_concat),
    ops.BlockShuffle: alone(_shuffle_blocks),
    ops.Tile: alone(lambda builder, node, x: repeat(builder, node, x, _numbers(node, 1), each=False)),
    ops.Pad: alone(_pad),
    ops.Gather: alone(_gather),
}
