"""Launches of the product kernel, and the steps for matrix products and transposed convolutions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product as combinations

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div, round_up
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
from workbench.backends.cuda.kernels.pointwise import Elementwise, elementwise
from workbench.backends.cuda.kernels.product import Axis, Product, product
from workbench.backends.cuda.launch import Launch, divisor, spread
from workbench.backends.cuda.steps import tiling
from workbench.backends.cuda.steps.emission import FLOAT, QUAD, CudaStepBuilder, is_aligned, space, tensor
from workbench.backends.cuda.steps.tails import Program, take_program
from workbench.backends.memory import View
from workbench.backends.movement import reshaped
from workbench.graph.graph import Node
from workbench.ops.window import Window
from workbench.tensors.layout import Sizes, channels_last
from workbench.tensors.types import FLOAT32, Array


@dataclass(frozen=True)
class Dense:
    """A convolution of [images, rows, columns, channels]. `window` has explicit padding.

    `matrices` is [batches, length, filters rounded up to quads]: one for each group, or, if `stacked`, for each image.
    """

    source: View
    window: Window
    matrices: View
    bias: View | None
    program: Program
    stacked: bool = False

    @classmethod
    def of(
        cls, e: CudaStepBuilder, source: View, window: Window, weights: Weights, groups: int, program: Program
    ) -> "Dense":
        load = cache(weights.load)

        def matrices() -> Array:
            filters, _ = load()
            padded = in_quads(filters.reshape(groups, -1, *filters.shape[1:]).transpose(0, 3, 4, 2, 1))
            return padded.reshape(groups, -1, padded.shape[-1])

        def biases() -> Array:
            return in_quads(load()[1].reshape(groups, -1))

        packed = e.memory.constant((weights.key, "cuda", groups), matrices, "packed weights")
        bias = e.memory.constant((weights.key, "cuda bias", groups), biases, "bias")
        return cls(source, window, packed, bias, program)


def in_quads(array: Array) -> Array:
    """A C-ordered copy, with zeros to make the last axis a multiple of four."""
    padded = np.zeros((*array.shape[:-1], round_up(array.shape[-1], 4)), FLOAT32)
    padded[..., : array.shape[-1]] = array
    return padded


def axes_of(window: Window, source: View) -> tuple[Axis, Axis]:
    befores = (before for before, _ in window.pads((0, 0)))
    down, along = map(Axis, source.shape[1:3], window.strides, window.dilations, befores)
    return down, along


def multiplying(e: CudaStepBuilder, layer: Dense, target: View) -> list[Launch]:
    """One launch; or, if the sums are split, one that writes their parts and one that adds those up, in order."""
    (batches, length, _) = layer.matrices.shape
    (images, height, width, channels) = target.shape
    groups = 1 if layer.stacked else batches
    depth = layer.source.shape[3] // groups
    filters = channels // groups
    pixels = (1 if layer.stacked else images) * height * width
    tiles, part_length = tiling.choose(pixels, filters, length, batches, e.multiprocessors)
    parts = ceil_div(length, part_length)
    partial = e.memory.allocate((parts * images, height, width, channels), FLOAT32, name="partial sums")
    source = tensor(layer.source, depth)
    counts = (ceil_div(filters, tiles.filters), ceil_div(pixels, tiles.pixels), parts)
    parameters = Product(
        source,
        *axes_of(layer.window, layer.source),
        depth=divisor(depth),
        kernel_width=divisor(layer.window.kernel[1]),
        length=length,
        weights=layer.matrices,
        weight_row=layer.matrices.strides[1] // FLOAT,
        bias=layer.bias,
        pixels=pixels,
        height=divisor(height),
        width=divisor(width),
        filters=filters,
        filter_tiles=divisor(counts[0]),
        pixel_tiles=divisor(counts[1]),
        parts=divisor(parts),
        part_length=part_length,
        part_images=images,
        batch_source=source.image if layer.stacked else depth * source.channel,
        batch_weights=layer.matrices.strides[0] // FLOAT,
        batch_images=layer.stacked,
        batch_channels=0 if layer.stacked else filters,
        tail=layer.program.tail(target, filters) if parts == 1 else Program().tail(partial, filters),
    )
    launches = [Launch(product(tiles), batches * math.prod(counts), tiles.threads, parameters)]
    if parts > 1:
        summing = Elementwise(space(target.shape), tensor(partial), parts, images, layer.program.tail(target))
        launches.append(spread(elementwise, summing.space.total, summing))
    return launches


def described(name: str, launches: Sequence[Launch]) -> str:
    """A step's kernel, with how it was tiled: "conv_3x3 64x32", or "matmul 16x64 split 8"."""
    parts = launches[0].parameters.parts.value
    return f"{name} {launches[0].kernel.name.removeprefix('product_')}" + (f" split {parts}" if parts > 1 else "")


def emit_matmul(e: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    """A product is a pointwise convolution of an image that is one pixel wide."""
    node = nodes[0]
    (a, b) = node.inputs
    length = node.inputs[0].sizes[-1]
    rows = a.sizes[-2] if a.rank > 1 else 1
    filters = b.sizes[-1] if b.rank > 1 else 1
    batch = np.broadcast_shapes(a.sizes[:-2], b.sizes[:-2])
    shared = b.type.size == length * filters
    constant = b.constant if shared else None
    bias = bias_after(node.output, nodes[1], filters) if constant and b.rank > 1 and len(nodes) > 1 else None
    head = list(nodes[: 1 if bias is None else 2])
    shape = (math.prod(batch), rows, 1, filters)
    program = take_program(e, head[-1].output, nodes[len(head) :], lambda view: view.reshaped(shape))
    source = reshaped(e, e.memory[a].broadcast((*batch, rows, length)), (*shape[:3], length), head)
    if constant is not None:
        layer = Dense.of(e, source, POINTWISE, matrix_weights(constant, bias, length, filters), 1, program)
    else:
        right = (
            reshaped(e, e.memory[b], (length, filters), head)
            if shared
            else e.memory[b].broadcast((*batch, length, filters))
        )
        layer = Dense(source, POINTWISE, _matrices(e, right, head), None, program, stacked=not shared)
    members = [*head, *program.nodes]
    target = e.memory.place(members[-1].output)
    launches = multiplying(e, layer, reshaped(e, target, shape, head))
    e.add(described("matmul", launches), launches, target, members)
    return len(members)


def _matrices(e: CudaStepBuilder, right: View, nodes: Sequence[Node]) -> View:
    """[..., length, filters] as `Dense.matrices`, copied unless its rows are whole, aligned quads already."""
    *batch, length, filters = right.shape
    shape: Sizes = (math.prod(batch), length, round_up(filters, 4))
    direct = right.reshaped(shape) if filters % 4 == 0 and is_aligned(right) else None
    if direct is not None and direct.strides[2] == FLOAT and not any(step % QUAD for step in direct.strides[:2]):
        return direct
    padded = e.memory.allocate(shape, FLOAT32, name="packed matrix")  # the padding only meets results that are dropped
    filled = reshaped(e, padded.sliced({2: slice(filters)}), right.shape, nodes)
    e.copy("pack_matrix", [(right, filled)], padded, nodes, arithmetic=False)
    return padded


def emit_conv_transpose(e: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    """One convolution for each phase of the stride, so that no inserted zero is ever multiplied."""
    node = nodes[0]
    op = nodes[0].op
    assert isinstance(op, ops.ConvTranspose)
    sizes = node.inputs[1].sizes
    kernel, strides, dilations = ((*part, 1)[:2] for part in (sizes[2:], op.strides, op.dilations))
    cuts = [before for before, _ in op.cuts(sizes)]
    program = take_program(e, node.output, nodes[1:], as_image)
    members = [node, *program.nodes]
    source = as_image(e.memory[node.inputs[0]])
    target = e.place(members[-1].output, channels_last(len(sizes)))
    launches = []
    for y, x in combinations(*map(phases_of, image_shape(node.output)[1:3], kernel, strides, dilations, [*cuts, 0])):
        phase = {1: slice(y.first, None, strides[0]), 2: slice(x.first, None, strides[1])}
        taps = len(y.taps) or 1, len(x.taps) or 1
        seen = source.sliced({1: slice(max(y.start, 0), None), 2: slice(max(x.start, 0), None)})
        window = Window(taps, (1, 1), (y.dilation, x.dilation), ((max(-y.start, 0), 0), (max(-x.start, 0), 0)))
        weights = phase_weights(weights_of(node), op.groups, y.taps, x.taps)
        layer = Dense.of(e, seen, window, weights, op.groups, program.seen(lambda view, at=phase: view.sliced(at)))  # type: ignore[misc]
        launches += multiplying(e, layer, as_image(target).sliced(phase))
    e.add(described("conv_transpose", launches), launches, target, members)
    return len(members)
