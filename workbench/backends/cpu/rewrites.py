"""Rewrites for this backend's kernels: nodes that they run better together, and nodes that they run better apart."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from workbench import ops
from workbench.backends.cpu.isa import LANES
from workbench.backends.instructions import ELEMENTWISE
from workbench.graph.graph import Graph, Node, Op, Value
from workbench.graph.rewriter import Replacement, Rewriter, Rule, rewrite, rule
from workbench.ops.fused import ReduceSquares
from workbench.ops.integer import IntegerPair, Lookup
from workbench.passes.attention import attention_rule
from workbench.passes.needed_rows import keep_needed_rows
from workbench.passes.patterns import made_by, with_constant
from workbench.passes.rearrangements import merge_rearrangements
from workbench.passes.upsampling import convolve_before_enlarging
from workbench.passes.volumes import convolve_by_slices, pool_by_slices
from workbench.tensors.types import FLOAT32, INT64

NARROW_GROUP = 2  # input channels; with more, the GEMM microkernel is quicker than one depthwise layer for each


def for_cpu(graph: Graph) -> Graph:
    rules = [
        attention_rule(),
        merge_rearrangements,
        convolve_before_enlarging,
        _finish_before_reshaping,
        _growing_concat_rule(),
        _sum_squares,
        _gate_by_table,
        _expand_power,
        _widen_indices,
        _narrow_grid,
        convolve_by_slices,
        pool_by_slices,
        _scale_channels,
        _split_narrow_groups,
    ]
    return keep_needed_rows(rewrite(graph, rules))


def _is_sized_float(x: Value) -> bool:
    return x.dtype == FLOAT32 and x.type.is_static and x.type.size > 0


@rule(*ELEMENTWISE)
def _finish_before_reshaping(b: Rewriter, node: Node) -> Replacement:
    """An activation, a scale or a shift can then be the epilogue of the layer before the reshape."""
    x, *row = with_constant(node) or node.inputs
    y = x
    while (reshape := made_by(y, ops.Reshaping)) is not None and not b.is_shared(y):
        y = reshape.inputs[0]
    if y is x or x is not node.inputs[0] or not _is_sized_float(x) or not _is_sized_float(y):
        return None
    if x.shape != node.output.shape or b.is_shared(y) or made_by(y, ops.Conv, ops.MatMul, *ELEMENTWISE) is None:
        return None
    if row:
        (numbers,) = row
        is_one_row = numbers.constant is not None and numbers.type.size in (1, *numbers.sizes[-1:])
        if not is_one_row or not y.rank or y.sizes[-1:] != x.sizes[-1:]:
            return None
        row = [b.add(ops.Reshape(), numbers, [-1])]
    return b.add(ops.Reshape(), b.add(node.op, y, *row), x.sizes)


def _growing_concat_rule() -> Rule:
    """DenseNet joins all its maps again at each layer. Each join can extend the last, and then nothing is copied."""
    joined: dict[tuple[Op, tuple[Value, ...]], Value] = {}

    def extend_concat(b: Rewriter, node: Node) -> Replacement:
        earlier = joined.get((node.op, node.inputs[:-1]))
        inputs = node.inputs if earlier is None else (earlier, node.inputs[-1])
        joined[node.op, node.inputs] = b.add(node.op, *inputs)
        return joined[node.op, node.inputs]

    return Rule((ops.Concat,), extend_concat)


@rule(ops.Conv)
def _scale_channels(b: Rewriter, node: Node) -> Replacement:
    """A depthwise convolution of one tap is a scale and a shift, which can be the epilogue of the layer before."""
    op = node.op
    assert isinstance(op, ops.Conv)
    x, weights, *bias = node.inputs
    if not _is_sized_float(x) or x.shape != node.output.shape or not weights.type.size == op.groups == x.sizes[1] > 1:
        return None
    if set(op.strides) != {1} or any(map(any, op.window(weights.sizes).pads(x.sizes[2:]))):
        return None
    shape = [-1] + [1] * (x.rank - 2)
    y = b.add(ops.Mul(), x, b.add(ops.Reshape(), weights, shape))
    return b.add(ops.Add(), y, b.add(ops.Reshape(), bias[0], shape)) if bias else y


@rule(ops.ReduceSum, ops.ReduceMean)
def _sum_squares(b: Rewriter, node: Node) -> Replacement:
    """The heart of L2, RMS and response norms. The squares need not be stored."""
    assert isinstance(node.op, ops.Reduce)
    square = made_by(node.inputs[0], ops.Mul)
    if square is None or square.inputs[0] is not square.inputs[1] or not _is_sized_float(square.output):
        return None
    op = ReduceSquares(node.op.keepdims, mean=isinstance(node.op, ops.ReduceMean))
    return None if b.is_shared(square.output) else b.add(op, square.inputs[0], *node.inputs[1:])


@rule(IntegerPair)
def _gate_by_table(b: Rewriter, node: Node) -> Replacement:
    """A quantized SiLU is x times a table of x, and so is itself a table of x."""
    op = node.op
    assert isinstance(op, IntegerPair)
    for gate_at in (0, 1):
        gate = made_by(node.inputs[gate_at], Lookup)
        x = node.inputs[1 - gate_at]
        if gate is not None and gate.inputs[0] is x and not b.is_shared(gate.output):
            every_byte = np.arange(256, dtype=np.uint8).view(x.dtype)
            operands = [every_byte, every_byte]
            (operands[gate_at],) = gate.op.apply([every_byte], [gate.output.dtype])
            (table,) = op.apply(operands, [node.output.dtype])
            return b.add(Lookup(table.tobytes(), op.result.dtype, op.result.quant), x)
    return None


@rule(ops.Pow)
def _expand_power(b: Rewriter, node: Node) -> Replacement:
    """A constant power as multiplications and square roots, if it is a small number of quarters."""
    x, exponent = node.inputs
    if not _is_sized_float(x) or exponent.constant is None or exponent.type.size != 1 or x.shape != node.output.shape:
        return None
    power = float(exponent.constant.array().item())
    if not 0 < abs(power) <= 4 or 4 * power % 1:
        return None
    whole, quarters = divmod(int(4 * abs(power)), 4)
    factors = [x] * whole
    if quarters:
        root = b.add(ops.Sqrt(), x)
        factors += [root] if quarters >= 2 else []
        factors += [b.add(ops.Sqrt(), root)] if quarters % 2 else []
    y = reduce(partial(b.add, ops.Mul()), factors)
    return y if power > 0 else b.add(ops.Div(), 1, y)


@rule(ops.Gather, ops.GatherElements, ops.GatherND, ops.ScatterElements, ops.ScatterND, ops.RoiAlign)
def _widen_indices(b: Rewriter, node: Node) -> Replacement:
    at = 2 if isinstance(node.op, ops.RoiAlign) else 1
    inputs = list(node.inputs)
    if inputs[at].dtype != np.int32 or not all(x.type.is_static for x in inputs):
        return None
    inputs[at] = b.add(ops.Cast(INT64), inputs[at])
    return b.add(node.op, *inputs)


@rule(ops.GridSample)
def _narrow_grid(b: Rewriter, node: Node) -> Replacement:
    """PyTorch's older exporter gives Deformable DETR a grid of float64, where the module itself has float32."""
    x, grid = node.inputs
    if not _is_sized_float(x) or grid.dtype != np.float64:
        return None
    return b.add(node.op, x, b.add(ops.Cast(FLOAT32), grid))


@rule(ops.Conv)
def _split_narrow_groups(b: Rewriter, node: Node) -> Replacement:
    """A group with few filters leaves most of a vector idle, where a depthwise layer fills it.

    So each filter's first channel is gathered for one depthwise layer, its second for another, and those are added.
    """
    op = node.op
    assert isinstance(op, ops.Conv)
    x, weights, *bias = node.inputs
    if op.groups == 1 or not _is_sized_float(x) or any(each.constant is None for each in node.inputs[1:]):
        return None
    filters, depth = weights.sizes[:2]
    group_filters = filters // op.groups
    if depth > NARROW_GROUP or depth == group_filters or group_filters > LANES // 2 or x.rank > 4:
        return None
    repeat_channels = ops.Resize("nearest", "asymmetric", "floor", axes=(1,))
    total = None
    for channel in range(depth):
        inputs = b.add(ops.Slice(), x, [channel], [x.sizes[1]], [1], [depth])
        if group_filters > 1:
            inputs = b.add(repeat_channels, inputs, [filters])
        own_weights = b.add(ops.Gather(1), weights, [channel])
        y = b.add(replace(op, groups=filters), inputs, own_weights, *(bias if channel == 0 else []))
        total = y if total is None else b.add(ops.Add(), y, total)
    return total
