"""Convolutions and pools: make a layer of each, and a step of each chain of layers."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from workbench import ops
from workbench.backends.convolutions import POINTWISE, Weights, as_image, image_shape, planar, weights_of
from workbench.backends.cpu.fusion.chains import Link, cut_into_chains
from workbench.backends.cpu.fusion.epilogue import match_program
from workbench.backends.cpu.fusion.patterns import LAYER_CHAIN, PROLOGUE, is_window
from workbench.backends.cpu.isa import L2_BYTES, LANES
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.cpu.operators.integer_layers import integer_product
from workbench.backends.cpu.operators.layers import fuse_epilogue, with_bfloat16_dots
from workbench.backends.cpu.operators.strips import launch_chain
from workbench.backends.cpu.requantization import Requantization
from workbench.backends.cpu.tiling.algorithm import choose_algorithm
from workbench.backends.cpu.tiling.layers import (
    AveragePool,
    Depthwise,
    ElementwisePrologue,
    Epilogue,
    GemmConv,
    Layer,
    MaxPool,
    Requantized,
)
from workbench.backends.instructions import ELEMENTWISE, Instruction
from workbench.backends.memory import Memory, View
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node
from workbench.ops.integer import IntegerProduct
from workbench.tensors.layout import channels_last
from workbench.tensors.types import FLOAT32


def decline(node: Node) -> str | None:
    if not is_window(node.op) and not isinstance(node.op, ops.ConvTranspose):
        return None
    if node.output.rank not in (3, 4):
        return f"there are kernels for one and two spatial axes, not {node.output.rank - 2}"
    return "its weights are not constant" if any(x.constant is None for x in node.inputs[1:]) else None


def emit_layers(builder: CpuStepBuilder, nodes: Sequence[Node], prologue: Link | None = None) -> int:
    """Steps for the convolutions and pools at the start of `nodes`, with their epilogues."""
    links = [prologue] if prologue else []
    used = len(prologue.nodes) if prologue else 0
    while used < len(nodes) and is_window(nodes[used].op):
        links.append(_link(builder, nodes[used], nodes[used + 1 :]))
        used += len(links[-1].nodes)

    source = as_image(builder.memory[nodes[0].inputs[0]])
    leader = None
    for chain in cut_into_chains(links, source, builder.threads):
        members = [node for link in chain.links for node in link.nodes]
        if leader is not None and chain.missed is not None:
            builder.missed(LAYER_CHAIN, leader, members[0], chain.missed)
        result = members[-1].output
        target = builder.place(result, channels_last(result.rank))
        launch = launch_chain(chain.tiling, builder.memory, source, as_image(target))
        builder.add("+".join(link.layer.name for link in chain.links), launch, target, members)
        source = as_image(target)
        leader = members[-1]
    return used


def emit_with_prologue(builder: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """Elementwise nodes on a large image, applied as the layer after them copies its rows in. 0 if they cannot be."""
    count = next((at for at, node in enumerate(nodes) if not isinstance(node.op, ELEMENTWISE)), 0)
    if not isinstance(nodes[count].op, ops.Conv | ops.Pool):
        return 0
    prologue = _prologue(builder.memory, nodes[:count])
    if isinstance(prologue, str):
        builder.missed(PROLOGUE, nodes[count - 1], nodes[count], prologue)
        return 0
    return emit_layers(builder, nodes, prologue)


def _prologue(memory: Memory, nodes: Sequence[Node]) -> Link | str:
    """The layer for these elementwise nodes, or why there is none."""
    x = nodes[0].inputs[0]
    if x.shape != nodes[0].output.shape:
        return "its first input is broadcast"
    if x.type.nbytes < L2_BYTES // 2:
        return "the image is small enough to stay in the cache, so nothing would be saved"
    if x.sizes[1] < LANES:
        return f"with under {LANES} channels some lanes would be idle"
    epilogue, missed = match_program(memory, x, nodes, _as_pixels)
    shape = image_shape(x)[1:]
    return missed or Link(ElementwisePrologue(shape[2], shape, POINTWISE, epilogue=epilogue), nodes)


def _as_pixels(view: View) -> View | None:
    image = as_image(view)
    return image.reshaped((image.shape[0], image.shape[1] * image.shape[2], image.shape[3]))


def _link(builder: CpuStepBuilder, node: Node, following: Sequence[Node]) -> Link:
    """The layer for a node, with as many of the `following` as its epilogue takes."""
    op = node.op
    x = node.inputs[0]
    depth = x.sizes[1]
    shape = image_shape(node.output)[1:]
    layer: Layer
    if isinstance(op, IntegerProduct) and isinstance(op.product, ops.Conv):
        window = planar(op.product.window(node.inputs[1].sizes), x)
        geometry = GemmConv(depth, shape, window, None, groups=op.product.groups)
        layer = integer_product(builder, [node, *following], geometry, _as_pixels)
    elif isinstance(op, ops.Conv):
        layer = _convolution(builder, node, fuse_epilogue(builder, node, following, _as_pixels))
    elif isinstance(op, ops.MaxPool) and x.dtype != FLOAT32:
        layer = Requantized.around(MaxPool(depth, shape, planar(op.window, x), None), Requantization())
    elif isinstance(op, ops.MaxPool):
        epilogue = fuse_epilogue(builder, node, following, _as_pixels)
        layer = MaxPool(depth, shape, planar(op.window, x), None, epilogue=epilogue)
    else:
        assert isinstance(op, ops.AveragePool)
        window = planar(op.window, x)
        ones = Weights((depth, window.kernel), lambda: (np.ones((depth, 1, *window.kernel)), np.zeros(depth)))
        epilogue = fuse_epilogue(builder, node, following, _as_pixels, [_division(builder.memory, node, op)])
        layer = AveragePool(depth, shape, window, ones, epilogue=epilogue)
    return Link(layer, [node, *layer.epilogue.nodes])


def _convolution(builder: CpuStepBuilder, node: Node, epilogue: Epilogue) -> Layer:
    op = node.op
    assert isinstance(op, ops.Conv)
    x, filters = node.inputs[:2]
    depth = x.sizes[1]
    shape = image_shape(node.output)[1:]
    window = planar(op.window(filters.sizes), x)
    group = depth // op.groups
    if depth == shape[2] and (group == 1 or (op.groups > 1 and LANES // 2 % group == 0)):
        return Depthwise(depth, shape, window, weights_of(node), group=group, epilogue=epilogue)
    direct = GemmConv(depth, shape, window, weights_of(node), op.precision, groups=op.groups, epilogue=epilogue)
    direct = with_bfloat16_dots(direct)
    return choose_algorithm(direct) if builder.options.winograd else direct


def _division(memory: Memory, node: Node, op: ops.AveragePool) -> Instruction:
    """The instruction that turns an average pool's sums into means."""
    counts = reduce(np.multiply.outer, op.divisors(node.inputs[0].sizes[2:])).astype(np.float32)
    if counts.min() == counts.max() > 0:
        return Instruction(Opcode.AFFINE, 1 / float(counts.max()), -0.0)
    divisors = memory.constant(None, lambda: counts, "divisors").broadcast(node.output.sizes)
    return Instruction(Opcode.DIV, operand=_as_pixels(divisors))
