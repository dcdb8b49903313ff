"""Weights of 2, 4 or 8 bits with a scale for each block, as in the hub's model_q4.onnx and model_bnb4.onnx files.

A product's weights become floats as a lazy constant, so they are unpacked only while a backend packs them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.microsoft import biased
from workbench.formats.onnx.lowerings.operands import cast
from workbench.formats.onnx.lowerings.quantized import Scaling
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Op, Value
from workbench.ops.axes import axis_of
from workbench.tensors.types import FLOAT32, INT64, Array, TensorType

_UINT8 = np.dtype(np.uint8)
_BITS = {bits: bits for bits in (2, 4, 8)}
# What each of the sixteen codes of bitsandbytes stands for: a 4-bit float, or a quantile of the normal distribution.
_FP4 = tuple(sign * size / 12 for sign in (1, -1) for size in (0, 1 / 16, 8, 12, 4, 6, 2, 3))
_NF4 = (
    *(-1.0, -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0),
    *(0.07958030, 0.16093020, 0.24611230, 0.33791524, 0.44070983, 0.56261700, 0.72295684, 1.0),
)


def _unpacked(packed: Array, bits: int) -> Array:
    """The numbers in the bytes along the last axis, of which the first is in the lowest bits."""
    numbers = np.empty((*packed.shape, 8 // bits), _UINT8)
    for at in range(8 // bits):
        numbers[..., at] = (packed >> at * bits) & (2**bits - 1)
    return numbers.reshape(*packed.shape[:-1], -1)


@dataclass(frozen=True)
class _Unpack(Op):
    """The first `count` numbers of each row of bytes."""

    bits: int
    count: int

    def infer(self, packed: Value) -> TensorType:
        require(packed.dtype == _UINT8 and packed.rank, f"packed numbers must be rows of uint8, not {packed.type}")
        require(packed.sizes[-1] * 8 >= self.count * self.bits, f"{packed.type} has too few bytes in a row")
        return packed.type.with_shape((*packed.sizes[:-1], self.count))

    def evaluate(self, packed: Array) -> Array:
        return _unpacked(packed, self.bits)[..., : self.count]


@dataclass(frozen=True)
class _BlockWeights(Op):
    """Floats [filters, depth], from bytes [filters, blocks, bytes], and scales and zero points [filters, blocks].

    If `groups` is given, it has the block whose scale and zero point apply at each index along the depth.
    """

    bits: int
    depth: int

    def infer(self, packed: Value, scales: Value, zeros: Value, groups: Value | None = None) -> TensorType:
        return TensorType(scales.dtype, (packed.sizes[0], self.depth))

    def evaluate(self, packed: Array, scales: Array, zeros: Array, groups: Array | None = None) -> Any:
        weights = _unpacked(packed, self.bits).astype(FLOAT32)
        if groups is not None:
            groups = groups[: self.depth]
            return (weights.reshape(len(packed), -1)[:, : self.depth] - zeros[:, groups]) * scales[:, groups]
        weights -= zeros[..., None].astype(FLOAT32)
        weights *= scales[..., None].astype(FLOAT32)
        return weights.reshape(len(packed), -1)[:, : self.depth]


@dataclass(frozen=True)
class _CodedWeights(Op):
    """Floats of this shape, from 4-bit codes with the first in the highest bits, and a scale for each block of them."""

    meanings: tuple[float, ...]
    block: int
    shape: tuple[int, int]

    def infer(self, packed: Value, scales: Value) -> TensorType:
        count = self.shape[0] * self.shape[1]
        fits = (
            packed.dtype == _UINT8
            and packed.type.size == -(-count // 2)
            and scales.type.size == -(-count // self.block)
        )
        require(fits, f"{packed.type} and {scales.type} do not hold {count} weights in blocks of {self.block}")
        return TensorType(scales.dtype, self.shape)

    def evaluate(self, packed: Array, scales: Array) -> Any:
        count = self.shape[0] * self.shape[1]
        pairs = np.array([(high, low) for high in self.meanings for low in self.meanings], FLOAT32)
        weights = pairs[packed.ravel()].ravel()[:count]
        weights *= scales.ravel().astype(FLOAT32)[np.arange(count) // self.block]
        return weights.reshape(self.shape)


def _require_constants(*inputs: Value | None) -> None:
    if any(x is not None and x.constant is None for x in inputs):
        raise UnsupportedError("its quantized weights and their scales must be constant")


def _positive(attrs: Attributes, name: str, *default: int) -> int:
    number = attrs.integer(name, *default)
    require(number > 0, f"{name} cannot be {number}")
    return number


@lowers("com.microsoft.MatMulNBits")
def matmul_nbits(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
) -> Value:
    """The last block of a filter is padded. Zero points are floats, or are packed like the weights."""
    attrs.ignore("accuracy_level")  # the coarsest type that `x` may be rounded to; we leave it as it is
    attrs.expect("weight_prepacked", 0)
    _require_constants(packed, scales, zeros, groups)
    bits = attrs.choose("bits", _BITS, 4)
    depth = _positive(attrs, "K")
    filters = _positive(attrs, "N")
    block = _positive(attrs, "block_size")
    blocks = -(-depth // block)
    require(packed.dtype == _UINT8 and block % 8 == 0, "needs weights of uint8, and blocks of whole bytes")
    packed = b.add(ops.Reshape(), packed, [filters, blocks, block * bits // 8])
    if zeros is None:
        zeros = b.constant([[2 ** (bits - 1)]], _UINT8)
        zeros = b.add(ops.Expand(), zeros, [filters, blocks])
    elif zeros.dtype == _UINT8:
        zeros = b.add(_Unpack(bits, blocks), b.add(ops.Reshape(), zeros, [filters, -1]))
    else:
        zeros = b.add(ops.Reshape(), zeros, [filters, blocks])
    scales = b.add(ops.Reshape(), scales, [filters, blocks])
    weights = b.add(_BlockWeights(bits, depth), packed, scales, zeros, *_checked_groups(groups, depth, blocks))
    return biased(b, b.add(ops.MatMul(), x, b.add(ops.Transpose((1, 0)), weights)), bias)


def _checked_groups(groups: Value | None, depth: int, blocks: int) -> list[Array]:
    numbers = None if groups is None else groups.data
    if numbers is None:
        return []
    fits = numbers.dtype.kind in "iu" and numbers.ndim == 1 and numbers.size >= depth
    require(
        fits and np.isin(numbers[:depth], range(blocks)).all(), f"g_idx must name one of {blocks} blocks {depth} times"
    )
    return [numbers]


@lowers("com.microsoft.MatMulBnb4")
def matmul_bnb4(b: GraphBuilder, attrs: Attributes, x: Value, packed: Value, scales: Value) -> Value:
    attrs.ignore("training_mode")
    _require_constants(packed, scales)
    meanings = attrs.choose("quant_type", {0: _FP4, 1: _NF4})
    shape = _positive(attrs, "N"), _positive(attrs, "K")
    weights = b.add(_CodedWeights(meanings, _positive(attrs, "block_size"), shape), packed, scales)
    return b.add(ops.MatMul(), x, b.add(ops.Transpose((1, 0)), weights) if attrs.get("transB", 1) else weights)


@lowers("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    b: GraphBuilder, attrs: Attributes, table: Value, indices: Value, scales: Value, zeros: Value | None = None
) -> Value:
    """The table stays at a byte for each number, and only the rows that are asked for become floats."""
    _require_constants(table, scales, zeros)
    if "int" not in table.dtype.name:
        raise UnsupportedError(f"a table of {table.dtype} is not supported")
    bits = attrs.choose("bits", _BITS, 4)
    block = _positive(attrs, "block_size", 128)
    gather_axis = axis_of(attrs.integer("gather_axis", 0), table.rank)
    block_axis = axis_of(attrs.integer("quantize_axis", 1), table.rank)
    if table.dtype == _UINT8:
        table = b.add(_Unpack(bits, table.sizes[-1] * 8 // bits), table)
        middle = b.add(ops.Expand(), np.array(2 ** (bits - 1), _UINT8), scales.sizes)
        zeros = middle if zeros is None else b.add(_Unpack(bits, scales.sizes[-1]), zeros)
    else:
        table = cast(b, table, np.dtype(np.int8))
        zeros = zeros and cast(b, zeros, np.dtype(np.int8))
    indices = cast(b, indices, INT64)
    gather = ops.Gather(gather_axis)
    if gather_axis == block_axis:
        blocks = b.add(ops.Div(), _from_front(b, indices, table.sizes[gather_axis]), block)
        y = cast(b, b.add(gather, table, indices), FLOAT32)
        y = y if zeros is None else b.add(ops.Sub(), y, cast(b, b.add(gather, zeros, blocks), FLOAT32))
        return cast(b, b.add(ops.Mul(), y, cast(b, b.add(gather, scales, blocks), FLOAT32)), scales.dtype)
    axis = block_axis if block_axis < gather_axis else block_axis - table.rank
    scaling = Scaling(b.add(gather, scales, indices), zeros and b.add(gather, zeros, indices), axis, block)
    return cast(b, scaling.dequantize(b, b.add(gather, table, indices)), scales.dtype)


def _from_front(b: GraphBuilder, indices: Value, size: int) -> Value:
    return b.add(ops.Where(), b.add(ops.Less(), indices, 0), b.add(ops.Add(), indices, size), indices)
