"""The layers of integer convolutions and products. Each multiplies in the quickest way that is exact."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.backends.base import Options
from workbench.backends.convolutions import Weights
from workbench.backends.cpu import simd
from workbench.backends.cpu.encodings import Encoding
from workbench.backends.cpu.fusion.epilogue import AsPixels
from workbench.backends.cpu.fusion.patterns import EPILOGUE
from workbench.backends.cpu.isa import BYTE_PAIRS, VNNI
from workbench.backends.cpu.kernels.requantize import ONCE, SHORT, TO_REAL
from workbench.backends.cpu.operators.builder import CpuStepBuilder
from workbench.backends.cpu.requantization import MODES, Requantization, is_short, rescaling
from workbench.backends.cpu.tiling.algorithm import choose_algorithm, quickest
from workbench.backends.cpu.tiling.layers import Depthwise, Epilogue, GemmConv, Layer, Requantized
from workbench.graph.graph import Node
from workbench.ops.integer import WHOLE_REACH, IntegerPair, IntegerProduct, Requantize
from workbench.tensors.types import Array, DType

_EXACT_IN_FLOAT32 = 2**24


def integer_product(builder: CpuStepBuilder, nodes: Sequence[Node], geometry: GemmConv, as_pixels: AsPixels) -> Layer:
    """`nodes` begin with the product and the node that requantizes its sums. `geometry` has no weights yet."""
    node, ending = nodes[:2]
    op = node.op
    constant = node.inputs[1].constant
    bias = node.inputs[2].data
    assert isinstance(op, IntegerProduct) and constant is not None and bias is not None

    def load() -> tuple[Array, Array]:
        filters = op.centred(constant.array())
        filters = filters if op.axis == 1 else filters.T
        return filters.reshape(*filters.shape[:2], *geometry.window.kernel), np.zeros(len(filters), np.float32)

    weights = Weights((constant.key, op.weight_zeros, op.axis), load)
    inner = _summing_layer(geometry, node, weights, builder.options)
    if inner.reads.stored_kind == simd.UINT8:  # the zero point is still in the inputs, so its share comes off the bias
        totals = load()[0].sum((1, 2, 3), np.int64)
        bias = bias - (op.zero - inner.reads.shift) * totals
    layer = replace(Requantized.around(inner, _requantization(ending, inner, bias)), epilogue=Epilogue([ending]))
    if len(nodes) > 2 and isinstance(nodes[2].op, IntegerPair):
        return _with_residual(builder, layer, ending, nodes[2], as_pixels)
    return layer


def _with_residual(builder: CpuStepBuilder, layer: Requantized, ending: Node, pair: Node, as_pixels: AsPixels) -> Layer:
    """The layer with the quantized addition or multiplication that follows it, if it can read the other input."""
    position = pair.inputs.index(ending.output)
    residual = as_pixels(builder.memory[pair.inputs[1 - position]].broadcast(pair.output.sizes))
    if residual is None or (residual.strides[2] != 1 and residual.shape[2] != 1):
        builder.missed(EPILOGUE, ending, pair, "the other input is not stored channels-last")
        return layer
    requantization = layer.requantization.paired(pair, position)
    return replace(layer, requantization=requantization, epilogue=Epilogue([ending, pair], residual))


def _summing_layer(geometry: GemmConv, node: Node, weights: Weights, options: Options) -> Layer:
    op = node.op
    assert isinstance(op, IntegerProduct)
    dtype = node.inputs[0].dtype
    weight_dtype = node.inputs[1].dtype
    reach = _reach(dtype, op.zero)

    # No integer instruction is as quick as an FMA for one product a lane, so depthwise sums are floats if exact.
    is_depthwise = geometry.groups == geometry.depth == geometry.shape[2]
    if is_depthwise and np.abs(weights.load()[0]).sum((1, 2, 3)).max() * reach < _EXACT_IN_FLOAT32:
        return Depthwise(
            geometry.depth, geometry.shape, geometry.window, weights, reads=Encoding(simd.FLOAT32, op.zero)
        )

    # VNNI multiplies unsigned bytes by signed ones, so the weights must be centred on their type's middle.
    shift = 0 if dtype.kind == "u" else -128
    middle = 128 if weight_dtype.kind == "u" else 0
    takes_bytes = dtype.itemsize == 1 and set(op.weight_zeros) == {middle} and 0 <= op.zero - shift <= 255
    zeros = (op.zero - shift) * 0x01010101
    if VNNI and takes_bytes:
        return replace(geometry, weights=weights, reads=Encoding(simd.UINT8, shift, zeros))

    direct = replace(geometry, weights=weights, reads=Encoding(simd.INT16, op.zero))
    weight_reach = max(_reach(weight_dtype, zero) for zero in set(op.weight_zeros))
    largest_sum = math.prod(direct.window.kernel) * direct.depth * reach * weight_reach
    fits_winograd = 4 * largest_sum < 2**31  # whose weights come times 4
    in_words = choose_algorithm(direct) if options.winograd and fits_winograd else direct
    in_pairs = replace(geometry, weights=weights, reads=Encoding(simd.UINT8_PAIRS, shift, zeros))
    if BYTE_PAIRS and takes_bytes and _pairs_cannot_saturate(in_pairs, weights.load()[0]):
        return quickest([in_words, in_pairs])
    return in_words


def _pairs_cannot_saturate(layer: GemmConv, filters: Array) -> bool:
    """`pmaddubsw` adds the products of two neighbours in 16 bits. Inputs reach 255, so the two may sum to 128."""
    taps_last = filters.astype(np.int16).transpose(0, 2, 3, 1)
    runs = taps_last.reshape(-1, layer.adjacent_taps * filters.shape[1])
    pairs = np.pad(runs, ((0, 0), (0, runs.shape[1] % 2))).reshape(-1, 2)
    return bool(np.abs(pairs[:, 0] + pairs[:, 1]).max(initial=0) <= 128)


def _reach(dtype: DType, zero: int) -> int:
    """The furthest that a number of this type lies from its zero point."""
    if dtype.itemsize > 1:
        return WHOLE_REACH
    return max(int(np.iinfo(dtype).max) - zero, zero - int(np.iinfo(dtype).min))


def _requantization(ending: Node, inner: Layer, bias: Array) -> Requantization:
    def by_tile(numbers: Sequence[float] | Array) -> Array:
        """As the weights are laid out: each group's channels fill a whole number of channel tiles."""
        each = np.broadcast_to(numbers, inner.shape[2]).reshape(inner.groups, -1)
        return np.pad(each, ((0, 0), (0, -each.shape[1] % inner.channel_tile))).ravel()

    op = ending.op
    if isinstance(op, ops.Dequantize):
        return Requantization(TO_REAL, rescaling(by_tile(bias), by_tile(op.quant.scale)))
    assert isinstance(op, Requantize)
    # The quicker form shifts sums one bit further left, where a factor is a half or more.
    largest = float(np.abs(bias).max()) + inner.depth // inner.groups * math.prod(inner.window.kernel) * 2**20
    rectified = op.rounding == "twice" and op.result.low >= op.result.zero
    rectified &= bool(max(op.factors) < 0.499 or largest * 4 * max(op.factors) < 2**31)
    table = rescaling(by_tile(bias), by_tile(op.factors), op.rounding, rectified=rectified)
    mode = MODES["once" if rectified else op.rounding]
    if mode == ONCE and is_short(bias, op.factors):
        mode = SHORT
    return Requantization.to(op.result, mode, table)
