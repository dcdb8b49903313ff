"""Matrix products and transposed convolutions, both in terms of the dense layer."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div
from workbench.backends.convolutions import (
    POINTWISE,
    Weights,
    as_image,
    bias_after,
    image_shape,
    matrix_weights,
    phase_weights,
    phases_of,
    weights_of,
)
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.segment import together
from workbench.backends.cpu.steps.emission import CpuStepBuilder, copying
from workbench.backends.cpu.steps.encodings import Strides
from workbench.backends.cpu.steps.halves import with_dot_products
from workbench.backends.cpu.steps.integer_layers import integer_product
from workbench.backends.cpu.steps.layers import Dense, Layer
from workbench.backends.cpu.steps.schedule import schedule
from workbench.backends.cpu.steps.tails import Tail, take_tail
from workbench.backends.memory import View
from workbench.backends.movement import in_order, reshaped
from workbench.graph.graph import Node
from workbench.ops.window import Window
from workbench.tensors.layout import Sizes, channels_last
from workbench.tensors.types import FLOAT32, Array


def emit_matmul(e: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """A product is a pointwise convolution of an image that is one pixel wide."""
    node = nodes[0]
    assert isinstance(node.op, ops.MatMul)
    (a, b), length = node.inputs, node.inputs[0].sizes[-1]
    rows, filters = a.sizes[-2] if a.rank > 1 else 1, b.sizes[-1] if b.rank > 1 else 1
    batch = np.broadcast_shapes(a.sizes[:-2], b.sizes[:-2])
    shared = b.constant is not None and b.type.size == length * filters
    images, height = (1, math.prod(batch) * rows) if shared else (math.prod(batch), rows)
    bias = bias_after(node.output, nodes[1], filters) if shared and b.rank > 1 and len(nodes) > 1 else None
    head = list(nodes[: 1 if bias is None else 2])
    tail = take_tail(e, head[-1].output, nodes[len(head) :], lambda view: view.reshaped((images, height, filters)))
    layer = Dense(length, (height, 1, filters), POINTWISE, None, tail=tail)
    if b.constant is not None and shared:
        layer.weights, layer.precision = matrix_weights(b.constant, bias, length, filters), node.op.precision
        layer = with_dot_products(layer)
    else:
        right = reshaped(e, e.memory[b], b.sizes if b.rank > 1 else (length, 1), head)
        layer.weights = _pack(e, right.broadcast((*batch, length, filters)), layer.granule, head)

    return _emit_rows(e, [*head, *tail.nodes], e.memory[a].broadcast((*batch, rows, length)), layer, images)


def emit_integer_matmul(e: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    a, b = nodes[0].inputs[:2]
    length, filters = b.sizes
    shape = (a.type.size // length, 1, filters)
    layer = integer_product(
        e, nodes, Dense(length, shape, POINTWISE, None), lambda x: x.reshaped((1, shape[0], filters))
    )
    return _emit_rows(e, [nodes[0], *layer.tail.nodes], e.memory[a], layer, 1)


def _emit_rows(e: CpuStepBuilder, nodes: Sequence[Node], left: View, layer: Layer, images: int) -> int:
    shape, head = (images, layer.shape[0], 1, layer.depth), nodes[:1]
    source = left.reshaped(shape)
    if source is None or (layer.depth > 1 and source.strides[3] != left.dtype.itemsize):
        source = reshaped(e, in_order(e, left, None, head), shape, head)
    target, plan = e.memory.place(nodes[-1].output), schedule([layer], shape, Strides.of(source), e.threads)
    e.add("matmul", plan.launch(e.memory, source, reshaped(e, target, (images, *layer.shape), head)), target, nodes)
    return len(nodes)


def _pack(e: CpuStepBuilder, matrices: View, width: int, nodes: Sequence[Node]) -> View:
    """A step that packs [..., length, filters] into panels, for weights that are computed during the run."""
    *batch, length, filters = matrices.shape
    (whole, rest), row = divmod(filters, width), len(batch) + 1
    panels = e.memory.allocate((*batch, ceil_div(filters, width), 1 + length, width), FLOAT32, name="packed matrix")
    body, zero = panels.sliced({row: slice(1, None)}), e.memory.constant("zero", lambda: np.zeros((), FLOAT32))
    blanks, pairs = [panels.sliced({row: slice(1)})], []
    for first, count, columns in ((0, whole, width), (whole, min(rest, 1), rest)):
        if count:
            piece = matrices.sliced({row: slice(first * width, first * width + count * columns)})
            piece = reshaped(e, piece, (*batch, length, count, columns), nodes)
            target = body.sliced({row - 1: slice(first, first + count), row + 1: slice(columns)})
            pairs.append((piece.transposed((*range(row - 1), row, row - 1, row + 1)), target))
    if rest:
        blanks.append(body.sliced({row - 1: slice(whole, None), row + 1: slice(rest, None)}))
    pairs += [(zero.broadcast(blank.shape), blank) for blank in blanks]
    e.add("pack_matrix", together([copying(e, *pair) for pair in pairs]), panels, nodes, arithmetic=False)
    return reshaped(e, panels, (math.prod(batch), *panels.shape[-3:]), nodes)


def emit_conv_transpose(e: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """One convolution for each phase of the stride, so that no inserted zero is ever multiplied."""
    node, op = nodes[0], nodes[0].op
    assert isinstance(op, ops.ConvTranspose)
    _, height, width, filters = image_shape(node.output)
    sizes = node.inputs[1].sizes
    cuts = [before for before, _ in op.cuts(sizes)]
    kernel, strides, dilations = ((*part, 1)[:2] for part in (sizes[2:], op.strides, op.dilations))
    axes = map(phases_of, (height, width), kernel, strides, dilations, [*cuts, 0])
    tail = take_tail(e, node.output, nodes[1:], _the_same_at_every_pixel)
    members = [node, *tail.nodes]
    source, target = as_image(e.memory[node.inputs[0]]), e.place(members[-1].output, channels_last(len(sizes)))
    launches = []
    if (
        kernel == strides
        and dilations == (1, 1)
        and op.groups == 1
        and filters < LANES // 2
        and not (tail.rest or tail.residual)
        and not any(map(any, op.cuts(sizes)))
    ):
        _emit_blocks(e, members, source, target, kernel, tail)
        return len(members)
    for y, x in product(*axes):
        part = as_image(target).sliced({1: slice(y.first, None, strides[0]), 2: slice(x.first, None, strides[1])})
        seen = source.sliced({1: slice(max(y.start, 0), None), 2: slice(max(x.start, 0), None)})
        if not (y.taps and x.taps):  # these results are the bias alone, even where the input is infinite
            seen = e.memory.constant("a zero", lambda: np.zeros(1, FLOAT32), "zero").broadcast(seen.shape)
        pads = ((max(-y.start, 0), 0), (max(-x.start, 0), 0))
        window = Window((len(y.taps) or 1, len(x.taps) or 1), (1, 1), (y.dilation, x.dilation), pads)
        weights = phase_weights(weights_of(node), op.groups, y.taps, x.taps)
        layer = Dense(
            source.shape[3], (part.shape[1], part.shape[2], filters), window, weights, groups=op.groups, tail=tail
        )
        plan = schedule([layer], seen.shape, Strides.of(seen), e.threads)
        launches.append(plan.launch(e.memory, seen, part))
    e.add("conv_transpose", together(launches), target, members)
    return len(members)


def _emit_blocks(
    e: CpuStepBuilder, nodes: Sequence[Node], source: View, target: View, kernel: Sizes, tail: Tail
) -> None:
    """Where each input makes its own block of results, one pointwise layer computes all the phases' few filters."""
    (images, height, width, depth), filters, whole = source.shape, target.shape[1], weights_of(nodes[0])

    def load() -> tuple[Array, Array]:
        weights, bias = whole.load()
        return weights.transpose(2, 3, 1, 0).reshape(-1, depth, 1, 1), np.tile(bias, math.prod(kernel))

    shape = (height, width, math.prod(kernel) * filters)
    layer = Dense(depth, shape, POINTWISE, Weights((whole.key, "blocks"), load), tail=tail)
    blocks = e.memory.allocate((images, *shape), FLOAT32, name=nodes[-1].output.name)
    launch = schedule([layer], source.shape, Strides.of(source), e.threads).launch(e.memory, source, blocks)
    e.add("conv_transpose", launch, blocks, nodes)
    spread = reshaped(e, blocks, (images, height, width, *kernel, filters), nodes).transposed((0, 1, 3, 2, 4, 5))
    launch = copying(e, spread, reshaped(e, as_image(target), spread.shape, nodes))
    e.add("shuffle_blocks", launch, target, nodes, arithmetic=False)


def _the_same_at_every_pixel(view: View) -> View | None:
    image = as_image(view)
    if any(image.strides[axis] and image.shape[axis] > 1 for axis in (1, 2)):
        return None
    return image.restrided((image.shape[0], 1, image.shape[3]), (image.strides[0], 0, image.strides[3]))
