"""Convolutions, transposed convolutions and pools."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np

from workbench import ops
from workbench.backends.convolutions import (
    Phase,
    Weights,
    as_image,
    image_shape,
    phase_weights,
    phases_of,
    planar,
    two_axes,
    weights_of,
)
from workbench.backends.cuda.fusion.epilogue import layer_epilogue
from workbench.backends.cuda.operands import QUAD_BYTES
from workbench.backends.cuda.operators.builder import CudaStepBuilder
from workbench.backends.cuda.operators.depthwise import depthwise_launch
from workbench.backends.cuda.operators.gemm import GemmOperands, gemm_launches, gemm_step_name
from workbench.backends.cuda.packing import pack_depthwise_weights, pack_gemm_weights
from workbench.backends.instructions import Instruction
from workbench.backends.memory import Memory, View
from workbench.backends.movement import in_order
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node
from workbench.ops.window import Window
from workbench.tensors.layout import channels_last
from workbench.tensors.types import FLOAT32

_FEW_CHANNELS = 8  # an input with fewer, such as a picture, is read in whatever layout it has


def emit_conv(builder: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    node = nodes[0]
    op = node.op
    assert isinstance(op, ops.Conv)
    x = node.inputs[0]
    window = planar(op.window(node.inputs[1].sizes), x)
    epilogue = layer_epilogue(builder, node, nodes[1:], as_image)
    fused = [node, *epilogue.nodes]
    source = _input_image(builder, node)
    target = _place_result(builder, fused)
    if op.groups == x.sizes[1] == node.output.sizes[1]:
        weights = pack_depthwise_weights(builder.memory, weights_of(node))
        launches = [depthwise_launch(source, window, weights, epilogue, as_image(target))]
        name = f"depthwise_{_window_name(window)}"
    else:
        matrices, bias = pack_gemm_weights(builder.memory, weights_of(node), op.groups)
        launches = gemm_launches(builder, GemmOperands(source, window, matrices, bias), epilogue, as_image(target))
        kind = "grouped_conv" if op.groups > 1 else "conv"
        name = gemm_step_name(f"{kind}_{_window_name(window)}", launches)
    builder.add(name, launches, target, fused)
    return len(fused)


def emit_pool(builder: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    """An average is a depthwise convolution with weights of one, whose epilogue starts with the division."""
    node = nodes[0]
    op = node.op
    assert isinstance(op, ops.Pool)
    window = planar(op.window, node.inputs[0])
    if isinstance(op, ops.AveragePool):
        kind = "average_pool"
        weights = pack_depthwise_weights(builder.memory, _ones(node.output.sizes[1], window))
        division = [_division(builder.memory, node, op)]
    else:
        kind = "max_pool"
        weights = None
        division = []
    epilogue = layer_epilogue(builder, node, nodes[1:], as_image, first=division)
    fused = [node, *epilogue.nodes]
    source = _input_image(builder, node)
    target = _place_result(builder, fused)
    launch = depthwise_launch(source, window, weights, epilogue, as_image(target))
    builder.add(f"{kind}_{_window_name(window)}", [launch], target, fused)
    return len(fused)


def emit_conv_transpose(builder: CudaStepBuilder, nodes: Sequence[Node]) -> int:
    """One convolution for each phase of the stride, so that no inserted zero is ever multiplied."""
    node = nodes[0]
    op = node.op
    assert isinstance(op, ops.ConvTranspose)
    row_stride, column_stride = two_axes(op.strides)
    epilogue = layer_epilogue(builder, node, nodes[1:], as_image)
    fused = [node, *epilogue.nodes]
    target = _place_result(builder, fused)
    launches = []
    for rows, columns in product(_phases(node, op, 0), _phases(node, op, 1)):
        results = {1: slice(rows.first, None, row_stride), 2: slice(columns.first, None, column_stride)}
        operands = _phase_operands(builder.memory, node, op.groups, rows, columns)
        phase_epilogue = epilogue.with_operands([operand.sliced(results) for operand in epilogue.operands])
        launches += gemm_launches(builder, operands, phase_epilogue, as_image(target).sliced(results))
    builder.add(gemm_step_name("conv_transpose", launches), launches, target, fused)
    return len(fused)


def _input_image(builder: CudaStepBuilder, node: Node) -> View:
    """The input, copied to channels last if its channels lie far apart: loads of single floats would waste the bus."""
    source = builder.memory[node.inputs[0]]
    if source.shape[1] >= _FEW_CHANNELS and abs(source.strides[1]) > QUAD_BYTES:
        source = in_order(builder, source, channels_last(node.output.rank), [node])
    return as_image(source)


def _place_result(builder: CudaStepBuilder, fused: Sequence[Node]) -> View:
    result = fused[-1].output
    return builder.place(result, channels_last(result.rank))


def _window_name(window: Window) -> str:
    """Such as "3x3", or "3x3s2" with a stride of 2."""
    height, width = window.kernel
    stride = max(window.strides)
    return f"{height}x{width}s{stride}" if stride > 1 else f"{height}x{width}"


def _ones(channels: int, window: Window) -> Weights:
    """The depthwise weights that sum a window."""
    return Weights((channels, window.kernel), lambda: (np.ones((channels, 1, *window.kernel)), np.zeros(channels)))


def _division(memory: Memory, node: Node, op: ops.AveragePool) -> Instruction:
    """What turns the windows' sums into averages. Windows at the edges may count fewer cells than the others."""
    cells = reduce(np.multiply.outer, op.divisors(node.inputs[0].sizes[2:]))
    with np.errstate(divide="ignore"):
        factors = (1 / cells).astype(FLOAT32)
    if factors.min() == factors.max():
        return Instruction(Opcode.AFFINE, float(factors.max()), -0.0)
    table = memory.constant(None, lambda: factors, "divisors")
    return Instruction(Opcode.MUL, operand=as_image(table.broadcast(node.output.sizes)))


def _phases(node: Node, op: ops.ConvTranspose, axis: int) -> list[Phase]:
    """The phases of a transposed convolution along its rows (axis 0) or its columns (axis 1)."""
    weight_sizes = node.inputs[1].sizes
    cuts = op.cuts(weight_sizes)
    return phases_of(
        size=image_shape(node.output)[1 + axis],
        taps=two_axes(weight_sizes[2:])[axis],
        stride=two_axes(op.strides)[axis],
        dilation=two_axes(op.dilations)[axis],
        cut=cuts[axis][0] if axis < len(cuts) else 0,
    )


def _phase_operands(memory: Memory, node: Node, groups: int, rows: Phase, columns: Phase) -> GemmOperands:
    """The ordinary convolution for one phase. One that starts inside the input skips some of it; one before it pads."""
    skipped = {1: slice(max(rows.start, 0), None), 2: slice(max(columns.start, 0), None)}
    source = as_image(memory[node.inputs[0]]).sliced(skipped)
    window = Window(
        kernel=(len(rows.taps) or 1, len(columns.taps) or 1),
        strides=(1, 1),
        dilations=(rows.dilation, columns.dilation),
        padding=((max(-rows.start, 0), 0), (max(-columns.start, 0), 0)),
    )
    weights = phase_weights(weights_of(node), groups, rows.taps, columns.taps)
    matrices, bias = pack_gemm_weights(memory, weights, groups)
    return GemmOperands(source, window, matrices, bias)
