"""Transposed convolutions, as ordinary ones."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from workbench import ops
from workbench.backends.convolutions import (
    POINTWISE,
    Weights,
    as_image,
    image_shape,
    phase_weights,
    phases_of,
    weights_of,
)
from workbench.backends.cpu.encodings import Strides
from workbench.backends.cpu.executor.launch import together
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.operators.builder import CpuStepBuilder, copying
from workbench.backends.cpu.operators.layers import fuse_epilogue
from workbench.backends.cpu.operators.strips import launch_chain
from workbench.backends.cpu.tiling.layers import Epilogue, GemmConv
from workbench.backends.cpu.tiling.strips import choose_tiling
from workbench.backends.memory import View
from workbench.backends.movement import reshaped
from workbench.graph.graph import Node
from workbench.ops.window import Window
from workbench.tensors.layout import Sizes, channels_last
from workbench.tensors.types import FLOAT32, Array


def emit_conv_transpose(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """One convolution for each phase of the stride, so that no inserted zero is ever multiplied."""
    node = nodes[0]
    op = node.op
    assert isinstance(op, ops.ConvTranspose)
    _, height, width, filters = image_shape(node.output)
    sizes = node.inputs[1].sizes
    kernel, strides, dilations = ((*part, 1)[:2] for part in (sizes[2:], op.strides, op.dilations))
    epilogue = fuse_epilogue(builder, node, nodes[1:], _the_same_at_every_pixel)
    members = [node, *epilogue.nodes]
    source = as_image(builder.memory[node.inputs[0]])
    target = builder.place(members[-1].output, channels_last(len(sizes)))

    makes_blocks = kernel == strides and dilations == (1, 1) and not any(map(any, op.cuts(sizes)))
    has_few_filters = op.groups == 1 and filters < LANES // 2
    if makes_blocks and has_few_filters and not epilogue.program and not epilogue.residual:
        _emit_blocks(builder, members, source, target, kernel, epilogue)
        return len(members)

    cuts = [before for before, _ in op.cuts(sizes)]
    launches = []
    for y, x in product(*map(phases_of, (height, width), kernel, strides, dilations, [*cuts, 0])):
        results = as_image(target).sliced({1: slice(y.first, None, strides[0]), 2: slice(x.first, None, strides[1])})
        inputs = source.sliced({1: slice(max(y.start, 0), None), 2: slice(max(x.start, 0), None)})
        if not (y.taps and x.taps):  # these results are the bias alone, even where the input is infinite
            inputs = builder.zeros(inputs.shape)
        pads = ((max(-y.start, 0), 0), (max(-x.start, 0), 0))
        window = Window((len(y.taps) or 1, len(x.taps) or 1), (1, 1), (y.dilation, x.dilation), pads)
        weights = phase_weights(weights_of(node), op.groups, y.taps, x.taps)
        shape = (results.shape[1], results.shape[2], filters)
        layer = GemmConv(source.shape[3], shape, window, weights, groups=op.groups, epilogue=epilogue)
        tiling = choose_tiling([layer], inputs.shape, Strides.of(inputs), builder.threads)
        launches.append(launch_chain(tiling, builder.memory, inputs, results))
    builder.add("conv_transpose", together(launches), target, members)
    return len(members)


def _emit_blocks(
    builder: CpuStepBuilder, nodes: Sequence[Node], source: View, target: View, kernel: Sizes, epilogue: Epilogue
) -> None:
    """Where each input makes its own block of results, one pointwise layer computes all the phases' few filters."""
    (images, height, width, depth) = source.shape
    filters = target.shape[1]
    whole = weights_of(nodes[0])

    def load() -> tuple[Array, Array]:
        weights, bias = whole.load()
        return weights.transpose(2, 3, 1, 0).reshape(-1, depth, 1, 1), np.tile(bias, math.prod(kernel))

    shape = (height, width, math.prod(kernel) * filters)
    layer = GemmConv(depth, shape, POINTWISE, Weights((whole.key, "blocks"), load), epilogue=epilogue)
    blocks = builder.memory.allocate((images, *shape), FLOAT32, name=nodes[-1].output.name)
    tiling = choose_tiling([layer], source.shape, Strides.of(source), builder.threads)
    launch = launch_chain(tiling, builder.memory, source, blocks)
    builder.add("conv_transpose", launch, blocks, nodes)
    spread = reshaped(builder, blocks, (images, height, width, *kernel, filters), nodes).transposed((0, 1, 3, 2, 4, 5))
    launch = copying(builder, spread, reshaped(builder, as_image(target), spread.shape, nodes))
    builder.add("shuffle_blocks", launch, target, nodes, arithmetic=False)


def _the_same_at_every_pixel(view: View) -> View | None:
    image = as_image(view)
    if any(image.strides[axis] and image.shape[axis] > 1 for axis in (1, 2)):
        return None
    return image.restrided((image.shape[0], 1, image.shape[3]), (image.strides[0], 0, image.strides[3]))
