"""Convolutions and pools."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from workbench import ops
from workbench.backends.builder import ceil_div
from workbench.backends.convolutions import Weights, as_image, planar, weights_of
from workbench.backends.cuda.kernels.slide import Slide, slide
from workbench.backends.cuda.launch import Launch, divisor, spread
from workbench.backends.cuda.steps.emission import CudaStepBuilder, tensor
from workbench.backends.cuda.steps.products import Dense, axes_of, described, in_quads, multiplying
from workbench.backends.cuda.steps.tails import Program, take_program
from workbench.backends.instructions import Instruction
from workbench.backends.memory import View
from workbench.backends.movement import in_order
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node
from workbench.ops.window import Window
from workbench.tensors.layout import channels_last
from workbench.tensors.types import FLOAT32, Array


def emit_conv(e: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    node = nodes[0]
    op = nodes[0].op
    x = nodes[0].inputs[0]
    assert isinstance(op, ops.Conv)
    window = planar(op.window(node.inputs[1].sizes), x)
    program = take_program(e, node.output, nodes[1:], as_image)
    source, target, members = _ends(e, node, program)
    if op.groups == x.sizes[1] == node.output.sizes[1]:
        name = f"depthwise_{_size(window)}"
        launches = [_sliding(e, source, window, weights_of(node), program, target)]
    else:
        launches = multiplying(e, Dense.of(e, source, window, weights_of(node), op.groups, program), as_image(target))
        name = described(f"{'grouped_' * (op.groups > 1)}conv_{_size(window)}", launches)
    e.add(name, launches, target, members)
    return len(members)


def emit_pool(e: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    """An average is a depthwise convolution with ones, whose tail divides."""
    node = nodes[0]
    op = nodes[0].op
    x = nodes[0].inputs[0]
    assert isinstance(op, ops.Pool)
    window = planar(op.window, x)
    depth = x.sizes[1]
    weights = None
    division = []
    if isinstance(op, ops.AveragePool):
        weights = Weights((depth, window.kernel), lambda: (np.ones((depth, 1, *window.kernel)), np.zeros(depth)))
        with np.errstate(divide="ignore"):
            shares = (1 / reduce(np.multiply.outer, op.divisors(x.sizes[2:]))).astype(FLOAT32)
        if shares.min() == shares.max():
            division = [Instruction(Opcode.AFFINE, float(shares.max()), -0.0)]
        else:
            table = e.memory.constant(None, lambda: shares, "divisors")
            division = [Instruction(Opcode.MUL, operand=as_image(table.broadcast(node.output.sizes)))]
    program = take_program(e, node.output, nodes[1:], as_image, division)
    source, target, members = _ends(e, node, program)
    name = f"{'max' if weights is None else 'average'}_pool_{_size(window)}"
    e.add(name, [_sliding(e, source, window, weights, program, target)], target, members)
    return len(members)


def _ends(e: CudaStepBuilder, node: Node, program: Program) -> tuple[View, View, list[Node]]:
    """The input as an image, the result, and the step's nodes."""
    members = [node, *program.nodes]
    source = e.memory[node.inputs[0]]
    order = channels_last(node.output.rank)
    if source.shape[1] >= 8 and abs(source.strides[1]) > 16:  # loads of a few channels, far apart, would waste the bus
        source = in_order(e, source, order, [node])
    return as_image(source), e.place(members[-1].output, order), members


def _size(window: Window) -> str:
    (height, width) = window.kernel
    stride = max(window.strides)
    return f"{height}x{width}" + (f"s{stride}" if stride > 1 else "")


def _sliding(
    e: CudaStepBuilder, source: View, window: Window, weights: Weights | None, program: Program, result: View
) -> Launch:
    def pack() -> Array:
        assert weights is not None
        filters, bias = weights.load()
        return in_quads(np.vstack([bias, filters.reshape(len(filters), -1).T]))

    target = as_image(result)
    images, height, width, channels = target.shape
    quads = ceil_div(channels, 4)
    runs = ceil_div(width, 4)
    parameters = Slide(
        tensor(source),
        *axes_of(window, source),
        kernel_height=window.kernel[0],
        kernel_width=window.kernel[1],
        weights=None if weights is None else e.memory.constant((weights.key, "cuda depthwise"), pack, "packed weights"),
        channels=channels,
        quads=divisor(quads),
        runs=divisor(runs),
        width=width,
        height=divisor(height),
        total=images * height * runs * quads,
        tail=program.tail(target),
    )
    sharing = weights is not None and window.kernel[1] == 3 and window.strides[1] <= 2 and window.dilations[1] == 1
    return spread(slide(window.strides[1] if sharing else 0), parameters.total, parameters)
