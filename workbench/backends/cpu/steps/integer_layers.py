"""The layers of integer convolutions, products and pools. Each multiplies in the quickest way that is exact."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.backends.convolutions import Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import VNNI
from workbench.backends.cpu.kernels.integer import TO_REAL
from workbench.backends.cpu.steps.conversions import MODES, Conversion, Converted, rescaling
from workbench.backends.cpu.steps.emission import CpuStepBuilder
from workbench.backends.cpu.steps.encodings import Encoding
from workbench.backends.cpu.steps.layers import Dense, Depthwise, Layer
from workbench.backends.cpu.steps.tails import Tail
from workbench.backends.cpu.steps.winograd import fastest
from workbench.backends.memory import View
from workbench.graph.graph import Node
from workbench.ops.integer import WHOLE_REACH, IntegerPair, IntegerProduct, Requantize
from workbench.tensors.types import Array, DType


def integer_max_pool(pool: Layer) -> Layer:
    return Converted.around(pool, Conversion())


def integer_product(
    e: CpuStepBuilder, nodes: Sequence[Node], form: Dense, as_pixels: Callable[[View], View | None]
) -> Layer:
    """`nodes` begin with the product and the node that ends its sums. `form` has the geometry, and no weights."""
    node, end = nodes[:2]
    op, constant, bias = node.op, node.inputs[1].constant, node.inputs[2].data
    assert isinstance(op, IntegerProduct) and constant is not None and bias is not None

    def load() -> tuple[Array, Array]:
        filters = op.centred(constant.array())
        filters = filters if op.axis == 1 else filters.T
        return filters.reshape(*filters.shape[:2], *form.window.kernel), np.zeros(len(filters), np.float32)

    weights = Weights((constant.key, op.weight_zeros, op.axis), load)
    inner = _inner(replace(form, weights=weights), op, node.inputs[0].dtype, node.inputs[1].dtype, weights, e.winograd)
    if inner.reads.kind == simd.UINT8:  # the zero point is still in the inputs, so its share comes off the bias
        totals = load()[0].sum((1, 2, 3), np.int64)
        bias = bias - (op.zero - inner.reads.shift) * totals
    layer = Converted.around(inner, _ending(end, inner, bias))
    layer.tail = Tail([end])
    if len(nodes) > 2 and isinstance(nodes[2].op, IntegerPair):
        pair, position = nodes[2], nodes[2].inputs.index(end.output)
        other = as_pixels(e.memory[pair.inputs[1 - position]].broadcast(pair.output.sizes))
        if other is not None and (other.strides[2] == 1 or other.shape[2] == 1):
            layer.conversion, layer.tail = layer.conversion.paired(pair, position), Tail([end, pair], other)
    return layer


def _inner(
    dense: Dense, op: IntegerProduct, dtype: DType, weight_dtype: DType, weights: Weights, winograd: bool
) -> Layer:
    reach, taps = _reach(dtype, op.zero), math.prod(dense.window.kernel)
    if dense.groups == dense.depth == dense.shape[2] and np.abs(weights.load()[0]).sum((1, 2, 3)).max() * reach < 2**24:
        # No integer instruction is as quick as an FMA for one product a lane, and float32 holds these sums exactly.
        return Depthwise(dense.depth, dense.shape, dense.window, weights, reads=Encoding(simd.FLOAT32, op.zero))
    shift, lowest = (0 if each.kind == "u" else -128 for each in (dtype, weight_dtype))
    if VNNI and dtype.itemsize == 1 and set(op.weight_zeros) == {lowest + 128} and 0 <= op.zero - shift <= 255:
        return replace(dense, reads=Encoding(simd.UINT8, shift, (op.zero - shift) * 0x01010101))
    dense = replace(dense, reads=Encoding(simd.INT16, op.zero))
    largest = taps * dense.depth * reach * max(_reach(weight_dtype, zero) for zero in set(op.weight_zeros))
    return fastest(dense) if winograd and 4 * largest < 2**31 else dense


def _reach(dtype: DType, zero: int) -> int:
    if dtype.itemsize > 1:
        return WHOLE_REACH
    return max(int(np.iinfo(dtype).max) - zero, zero - int(np.iinfo(dtype).min))


def _ending(end: Node, inner: Layer, bias: Array) -> Conversion:
    def by_granule(numbers: Sequence[float] | Array) -> Array:
        """As the weights are laid out: each group's channels fill a whole number of granules."""
        each = np.broadcast_to(numbers, inner.shape[2]).reshape(inner.groups, -1)
        return np.pad(each, ((0, 0), (0, -each.shape[1] % inner.granule))).ravel()

    op = end.op
    if isinstance(op, ops.Dequantize):
        return Conversion(TO_REAL, rescaling(by_granule(bias), by_granule(op.quant.scale)))
    assert isinstance(op, Requantize)
    # The quicker form shifts sums one bit further left, where a factor is a half or more.
    largest = float(np.abs(bias).max()) + inner.depth // inner.groups * math.prod(inner.window.kernel) * 2**20
    rectified = op.rounding == "twice" and op.result.low >= op.result.zero
    rectified &= bool(max(op.factors) < 0.499 or largest * 4 * max(op.factors) < 2**31)
    table = rescaling(by_granule(bias), by_granule(op.factors), op.rounding, rectified=rectified)
    return Conversion.to(op.result, MODES["once" if rectified else op.rounding], table)
