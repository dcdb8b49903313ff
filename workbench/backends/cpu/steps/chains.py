"""Convolutions and pools: turn a path of them into layers, and decide which neighbours share a step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from workbench import ops
from workbench.backends.convolutions import POINTWISE, Weights, as_image, image_shape, planar, weights_of
from workbench.backends.cpu.isa import L2_BYTES, LANES
from workbench.backends.cpu.kernels.strips import MAX_STAGES
from workbench.backends.cpu.steps.columns import Sliced, schedule_or_slice
from workbench.backends.cpu.steps.emission import CpuStepBuilder
from workbench.backends.cpu.steps.encodings import Strides
from workbench.backends.cpu.steps.halves import PAIRS, with_dot_products
from workbench.backends.cpu.steps.integer_layers import integer_max_pool, integer_product
from workbench.backends.cpu.steps.layers import AveragePool, Dense, Depthwise, Layer, MaxPool, Prologue
from workbench.backends.cpu.steps.schedule import Schedule
from workbench.backends.cpu.steps.tails import take_program, take_tail
from workbench.backends.cpu.steps.winograd import fastest
from workbench.backends.instructions import ELEMENTWISE, Instruction
from workbench.backends.memory import View
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node, Op
from workbench.ops.integer import IntegerProduct
from workbench.tensors.layout import channels_last
from workbench.tensors.types import FLOAT32

LONGEST_CHAIN = min(4, MAX_STAGES - 2)


@dataclass(frozen=True)
class _Link:
    layer: Layer
    nodes: Sequence[Node]


def decline(node: Node) -> str | None:
    if not is_window(node.op) and not isinstance(node.op, ops.ConvTranspose):
        return None
    if node.output.rank not in (3, 4):
        return f"there are kernels for one and two spatial axes, not {node.output.rank - 2}"
    return "its weights are not constant" if any(x.constant is None for x in node.inputs[1:]) else None


def is_window(op: Op) -> bool:
    return isinstance(op.product if isinstance(op, IntegerProduct) else op, ops.Conv | ops.Pool)


def emit_with_prologue(e: CpuStepBuilder, nodes: Sequence[Node]) -> int:
    """Elementwise nodes on a large image, applied as the layer after them brings its rows in. 0 if they cannot be."""
    x = nodes[0].inputs[0]
    count = next((at for at, node in enumerate(nodes) if not isinstance(node.op, ELEMENTWISE)), 0)
    if not isinstance(nodes[count].op, ops.Conv | ops.Pool) or x.shape != nodes[0].output.shape:
        return 0
    if x.type.nbytes < L2_BYTES // 2 or x.sizes[1] < LANES:
        return 0
    tail, shape = take_program(e, x, nodes, _as_pixels), image_shape(x)[1:]
    if len(tail.nodes) < count:
        return 0
    return emit_windows(e, nodes, _Link(Prologue(shape[2], shape, POINTWISE, tail=tail), tail.nodes))


def emit_windows(e: CpuStepBuilder, nodes: Sequence[Node], prologue: _Link | None = None) -> int:
    links, used = ([prologue], len(prologue.nodes)) if prologue else ([], 0)
    while used < len(nodes) and is_window(nodes[used].op):
        links.append(_link(e, nodes[used], nodes[used + 1 :]))
        used += len(links[-1].nodes)
    source = as_image(e.memory[nodes[0].inputs[0]])
    for chain, plan in _partition(links, Strides.of(source), e.threads):
        members = [node for link in chain for node in link.nodes]
        result = members[-1].output
        target = e.place(result, channels_last(result.rank))
        e.add(
            "+".join(link.layer.name for link in chain),
            plan.launch(e.memory, source, as_image(target)),
            target,
            members,
        )
        source = as_image(target)
    return used


def _as_pixels(view: View) -> View | None:
    image = as_image(view)
    return image.reshaped((image.shape[0], image.shape[1] * image.shape[2], image.shape[3]))


def _link(e: CpuStepBuilder, node: Node, following: Sequence[Node]) -> _Link:
    op, x, shape = node.op, node.inputs[0], image_shape(node.output)[1:]
    depth = x.sizes[1]
    if isinstance(op, IntegerProduct) and isinstance(op.product, ops.Conv):
        window = planar(op.product.window(node.inputs[1].sizes), x)
        layer = integer_product(
            e, [node, *following], Dense(depth, shape, window, None, groups=op.product.groups), _as_pixels
        )
        return _Link(layer, [node, *layer.tail.nodes])
    if isinstance(op, ops.MaxPool) and x.dtype != FLOAT32:
        return _Link(integer_max_pool(MaxPool(depth, shape, planar(op.window, x), None)), [node])
    tail = take_tail(e, node.output, following, _as_pixels, _division(e, node))
    if isinstance(op, ops.Conv):
        window, weights = planar(op.window(node.inputs[1].sizes), x), weights_of(node)
        if op.groups == depth == shape[2]:
            return _Link(Depthwise(depth, shape, window, weights, tail=tail), [node, *tail.nodes])
        dense = with_dot_products(Dense(depth, shape, window, weights, op.precision, groups=op.groups, tail=tail))
        return _Link(fastest(dense) if e.winograd else dense, [node, *tail.nodes])
    assert isinstance(op, ops.Pool)
    window = planar(op.window, x)
    ones = Weights((depth, window.kernel), lambda: (np.ones((depth, 1, *window.kernel)), np.zeros(depth)))
    kind = MaxPool if isinstance(op, ops.MaxPool) else AveragePool
    return _Link(kind(depth, shape, window, ones if kind is AveragePool else None, tail=tail), [node, *tail.nodes])


def _division(e: CpuStepBuilder, node: Node) -> list[Instruction]:
    """What turns an average pool's sums into means."""
    if not isinstance(node.op, ops.AveragePool):
        return []
    counts = reduce(np.multiply.outer, node.op.divisors(node.inputs[0].sizes[2:])).astype(np.float32)
    if counts.min() == counts.max() > 0:
        return [Instruction(Opcode.AFFINE, 1 / float(counts.max()), -0.0)]
    divisors = e.memory.constant(None, lambda: counts, "divisors").broadcast(node.output.sizes)
    return [Instruction(Opcode.DIV, operand=_as_pixels(divisors))]


def _partition(
    links: Sequence[_Link], source: Strides, threads: int
) -> list[tuple[Sequence[_Link], Schedule | Sliced]]:
    """Cut the path into chains so that their costs add up to the least, by dynamic programming."""
    best: list[tuple[float, int, Schedule | Sliced | None]] = [
        (0, 0, None)
    ]  # for each prefix: cost, and its last chain
    for end in range(1, len(links) + 1):
        options = []
        for start in range(end - 1, max(end - LONGEST_CHAIN, 0) - 1, -1):
            layers = [link.layer for link in links[start:end]]
            if len(layers) > 1 and not _can_chain(layers):
                break
            x = links[start].nodes[0].inputs[0]
            plan = schedule_or_slice(
                layers, image_shape(x), Strides.dense(image_shape(x), x.dtype) if start else source, threads
            )
            options.append((best[start][0] + plan.cycles, start, plan))
        best.append(min(options, key=lambda option: option[0]))
    chains, end = [], len(links)
    while (last := best[end][2]) is not None:
        chains.append((links[best[end][1] : end], last))
        end = best[end][1]
    return chains[::-1]


def _can_chain(layers: Sequence[Layer]) -> bool:
    if any(layer.groups > 1 for layer in layers) or any(x.window.strides[0] > x.window.spans[0] for x in layers[1:]):
        return False
    if any(layer.reads == PAIRS for layer in layers[1:]):  # only a chain's source is rounded
        return False
    mixers = sum(not layer.channelwise for layer in layers)
    return mixers <= 1 or sum(layer.weight_bytes for layer in layers) <= L2_BYTES // 3
