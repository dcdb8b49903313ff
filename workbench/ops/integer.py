"""Operators that compute in integers, defined exactly: every backend must give these very numbers.

No format lowers to them. A pass makes them out of the `Dequantize` and `Quantize` around float operators, after a model
is specialised, so they are never exported.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from workbench.graph.graph import Node, Op, Value
from workbench.ops.axes import broadcast
from workbench.ops.linear import Conv, MatMul
from workbench.tensors.types import Array, DType, Quant, TensorType

INT32 = np.dtype(np.int32)
WHOLE_REACH = 255 + 128  # the most by which two 8-bit numbers differ

# "float": multiply in float32 and round halves to even, as ONNX's runtimes do. "twice": TFLite's fixed point, which
# rounds in the high multiply and again in the shift. "once": the same multiplier, with halves going up at the very end.
Rounding: TypeAlias = Literal["float", "twice", "once"]


def fixed_point(factors: Any) -> tuple[Array, Array]:
    """Each factor as `multiplier * 2 ** (exponent - 31)`, with a multiplier of 31 bits."""
    fraction, exponent = np.frexp(np.asarray(factors, np.float64))
    multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
    carried = multiplier == 2**31
    tiny = exponent < -31
    return np.where(tiny, 0, multiplier >> carried), np.where(tiny, 0, exponent + carried).astype(np.int64)


def rescale(x: Array, factors: Any, rounding: Rounding) -> Any:
    """The integers nearest to `x * factors`, by that rounding's arithmetic."""
    if rounding == "float":
        return np.rint(x.astype(np.float32) * np.asarray(factors, np.float32))
    (multiplier, exponent) = fixed_point(factors)
    x = x.astype(np.int64)
    if rounding == "once":
        return (x * multiplier + (1 << (30 - exponent))) >> (31 - exponent)
    high = ((x << np.maximum(exponent, 0)) * multiplier + (1 << 30)) >> 31
    shift = np.maximum(-exponent, 0)
    return np.sign(high) * ((np.abs(high) + (1 << shift >> 1)) >> shift)


@dataclass(frozen=True)
class Result:
    """The type of an integer operator's result, and its bounds, which hold any fused ReLU or Clip."""

    dtype: DType
    quant: Quant
    low: int
    high: int

    @property
    def zero(self) -> int:
        return self.quant.zero_point[0]

    def of(self, steps: Array) -> Any:
        """From steps counted from the zero point."""
        return np.clip(steps.astype(np.float64) + self.zero, self.low, self.high)


@dataclass(frozen=True)
class IntegerProduct(Op):
    """A convolution or a matrix product of `x - zero` and `weights - weight_zeros`, plus an int32 bias, as int32 sums.

    There is a weight zero point for each filter, or one for all. Padding counts as real zero. Besides 8 bits,
    x may be float32 and the weights int16, if they hold whole numbers within WHOLE_REACH of their zero point.
    """

    product: Conv | MatMul
    zero: int
    weight_zeros: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"Integer{self.product.name}"

    @property
    def axis(self) -> int:
        """Of the filters, in the result."""
        return 1 if isinstance(self.product, Conv) else -1

    def centred(self, weights: Array) -> Array:
        zeros = np.array(self.weight_zeros, np.int16)
        return weights.astype(np.int16) - (zeros.reshape(-1, *[1] * (weights.ndim - 1)) if self.axis == 1 else zeros)

    def infer(self, x: Value, weights: Value, bias: Value) -> TensorType:
        return self.product.infer(*(Value(TensorType(INT32, each.shape)) for each in (x, weights)))

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Any:
        # float64 holds these integers exactly, and NumPy multiplies it far faster than any integer type.
        sums = self.product.evaluate(x.astype(np.float64) - self.zero, self.centred(weights).astype(np.float64))
        return sums + (bias.reshape(-1, *[1] * (sums.ndim - 2)) if self.axis == 1 else bias)

    def macs(self, node: Node) -> int:
        return self.product.macs(node)


@dataclass(frozen=True)
class Requantize(Op):
    """From int32 sums to 8 bits, with one factor, or one for each index along `axis`."""

    factors: tuple[float, ...]
    axis: int
    rounding: Rounding
    result: Result

    def infer(self, sums: Value) -> TensorType:
        return TensorType(self.result.dtype, sums.shape, self.result.quant)

    def evaluate(self, sums: Array) -> Any:
        factors = np.reshape(self.factors, (-1, *[1] * (sums.ndim - 1 - self.axis % sums.ndim)))
        return self.result.of(rescale(sums, factors, self.rounding))


@dataclass(frozen=True)
class IntegerPair(Op):
    """An operator on two 8-bit tensors, which broadcast. `scales` and `zeros` are theirs."""

    scales: tuple[float, float]
    zeros: tuple[int, int]
    rounding: Rounding
    result: Result

    def infer(self, a: Value, b: Value) -> TensorType:
        return TensorType(self.result.dtype, broadcast(a.shape, b.shape), self.result.quant)

    def centred(self, a: Array, b: Array) -> tuple[Array, Array]:
        return a.astype(np.int64) - self.zeros[0], b.astype(np.int64) - self.zeros[1]


class IntegerAdd(IntegerPair):
    """In fixed point, both terms get HEADROOM more bits and a common scale before they are added.

    With "float" rounding a scale may be negative, which subtracts.
    """

    HEADROOM = 20

    @property
    def factors(self) -> tuple[float, float, float]:
        """For each term, and for their sum."""
        (a, b) = self.scales
        y = self.result.quant.scale[0]
        common = y if self.rounding == "float" else 2 * max(a, b)
        return a / common, b / common, 1 if self.rounding == "float" else common / (y * 2**self.HEADROOM)

    def evaluate(self, a: Array, b: Array) -> Any:
        (a, b) = self.centred(a, b)
        (for_a, for_b, for_sum) = self.factors
        if self.rounding == "float":
            return self.result.of(np.rint(a.astype("f4") * np.float32(for_a) + b.astype("f4") * np.float32(for_b)))
        total = rescale(a << self.HEADROOM, for_a, "twice") + rescale(b << self.HEADROOM, for_b, "twice")
        return self.result.of(rescale(total, for_sum, "twice"))


class IntegerMul(IntegerPair):
    @property
    def factor(self) -> float:
        return self.scales[0] * self.scales[1] / self.result.quant.scale[0]

    def evaluate(self, a: Array, b: Array) -> Any:
        return self.result.of(rescale(np.multiply(*self.centred(a, b)), self.factor, self.rounding))


@dataclass(frozen=True)
class Lookup(Op):
    """Any function of one 8-bit tensor: byte i of `table` is the result for the input whose bits are i."""

    table: bytes
    dtype: DType
    quant: Quant

    def infer(self, x: Value) -> TensorType:
        return TensorType(self.dtype, x.shape, self.quant)

    def evaluate(self, x: Array) -> Any:
        return np.frombuffer(self.table, self.dtype)[x.view(np.uint8)]
