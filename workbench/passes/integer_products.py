"""Convolutions and matrix products of quantized tensors, as integer operators."""

from dataclasses import dataclass

import numpy as np

from workbench import ops
from workbench.graph.graph import Node, Value
from workbench.graph.rewriter import Declined, Rewriter
from workbench.ops.integer import INT32, IntegerProduct, Requantize, Result, Rounding
from workbench.tensors.types import Array, Quant

FARTHEST_ZERO = 1 << 9  # from zero: beyond any that a real range gives, and near enough for 16-bit arithmetic


@dataclass(frozen=True)
class Quantized:
    """The 8-bit tensor that a float one was dequantized from."""

    value: Value
    quant: Quant

    @property
    def scale(self) -> float:
        return self.quant.scale[0]

    @property
    def zero(self) -> int:
        return self.quant.zero_point[0]

    @property
    def reach(self) -> int:
        """The most steps that an element can be from its zero point."""
        limits = np.iinfo(self.value.dtype)
        zeros = self.quant.zero_point
        return max(int(limits.max) - min(zeros), max(zeros) - int(limits.min))


def quantized(x: Value, *, per_axis: bool = False) -> Quantized | None:
    node = x.producer
    if node is None or not isinstance(node.op, ops.Dequantize) or node.inputs[0].dtype.name not in ("int8", "uint8"):
        return None
    quant = node.op.quant
    usable = (
        (per_axis or quant.axis is None) and min(quant.scale) > 0 and max(map(abs, quant.zero_point)) <= FARTHEST_ZERO
    )
    return Quantized(node.inputs[0], quant) if usable else None


@dataclass(frozen=True)
class _Product:
    op: IntegerProduct
    x: Quantized
    weights: Quantized
    filters: int

    @property
    def scales(self) -> Array:
        """Of the sums, for each filter."""
        return np.broadcast_to(self.x.scale * np.array(self.weights.quant.scale), self.filters)

    @property
    def room(self) -> int:
        """The largest bias that cannot make a sum overflow."""
        return 2**31 - 1 - self.weights.value.type.size // self.filters * self.x.reach * self.weights.reach


def requantized_product(b: Rewriter, last: Node, result: Result, rounding: Rounding) -> Value | None:
    """`last` is the product, or the addition of its bias."""
    node = last
    biases = []
    if isinstance(last.op, ops.Add):
        first, second = sorted(last.inputs, key=lambda x: _constant_data(x) is not None)
        if first.producer is None or first.shape != last.output.shape:
            return None
        node = first.producer
        biases = [second]
    product = _product(node)
    if not isinstance(product, _Product):
        return None
    filters = product.filters
    scales = product.scales
    spread = (1,) * (node.output.rank - 2) if product.op.axis == 1 else ()
    if any(
        x.shape is None or x.shape[-1 - len(spread) :] != (filters, *spread) or x.type.size != filters for x in biases
    ):
        return None
    steps = [_bias_steps(x, scales) for x in (*node.inputs[2:], *biases)]
    bias = sum((each for each in steps if each is not None), np.zeros(filters))
    if any(each is None for each in steps):
        return None
    factors = scales / result.quant.scale[0]
    # A filter of tiny weights has so small a scale that its bias may fill 32 bits. Its sums then hardly matter.
    bias = (
        np.clip(bias, -product.room, product.room) if (np.abs(bias) - product.room).clip(0).dot(factors) < 0.5 else bias
    )
    if not (np.abs(bias) <= product.room).all():
        return None
    if (
        rounding != "float"
        and factors.max() >= 1
        and (np.abs(bias).max() + 2**31 - product.room) * 2 * factors.max() >= 2**31
    ):
        rounding = "float"  # fixed point would overflow
    elif rounding != "float" and isinstance(node.op, ops.MatMul):
        rounding = "once"
    sums = b.add(product.op, product.x.value, product.weights.value, bias.astype(INT32))
    return b.add(Requantize(tuple(factors.tolist()), product.op.axis, rounding, result), sums)


def dequantized_product(b: Rewriter, node: Node) -> Value | Declined | None:
    product = _product(node)
    if not isinstance(product, _Product):
        return product
    sums = b.add(product.op, product.x.value, product.weights.value, np.zeros(product.filters, INT32))
    y = b.add(ops.Dequantize(Quant.of(product.scales, 0, product.op.axis)), sums)
    for bias in node.inputs[2:]:
        y = b.add(ops.Add(), y, b.add(ops.Reshape(), bias, [-1] + [1] * (y.rank - 2)))
    return y


def _product(node: Node) -> _Product | Declined | None:
    op = node.op
    if not isinstance(op, ops.Convolution | ops.MatMul):
        return None
    x = quantized(node.inputs[0])
    weights = quantized(node.inputs[1], per_axis=True)
    if x is None and weights is None:
        return None
    if not isinstance(op, ops.Conv | ops.MatMul):
        return Declined(f"stays in float: there is no integer {op.name}")
    if x is None:
        return Declined("stays in float: its input is not quantized to 8 bits with one scale")
    if weights is None or weights.value.constant is None:
        return Declined("stays in float: its weights are not 8-bit constants")
    rank = weights.value.rank
    axis = 0 if isinstance(op, ops.Conv) else 1
    if isinstance(op, ops.MatMul) and rank != 2:
        return Declined("stays in float: its weights are not one matrix")
    if weights.quant.axis is not None and weights.quant.axis % rank != axis:
        return Declined("stays in float: its weights' scales vary within a filter")
    if not node.output.type.is_static or not weights.value.type.size:
        return Declined("stays in float: its sizes depend on the data, or it has no weights")
    product = _Product(IntegerProduct(op, x.zero, weights.quant.zero_point), x, weights, weights.value.sizes[axis])
    return product if product.room >= 0 else Declined("stays in float: its sums could overflow 32 bits")


def _constant_data(x: Value) -> Array | None:
    """Of a constant, or of one behind a `Dequantize`."""
    node = x.producer
    if node is None or not isinstance(node.op, ops.Dequantize):
        return x.data
    data = node.inputs[0].data
    return None if data is None else np.asarray(node.op.evaluate(data))


def _bias_steps(bias: Value, scales: Array) -> Array | None:
    """A bias in steps of the sums. One that is stored in those very steps is taken as it is."""
    node = bias.producer
    real = _constant_data(bias)
    if node is not None and isinstance(node.op, ops.Dequantize):
        stored = node.inputs[0].data
        quant = node.op.quant
        if stored is not None and stored.dtype == INT32 and np.allclose(quant.scale, scales, rtol=1e-4, atol=0):
            return np.asarray(stored.ravel().astype(np.float64) - quant.zero_point)
    return None if real is None or not np.isfinite(real).all() else np.rint(real.ravel() / scales)
