"""FakeQuantize, and integer weights with the Convert, Subtract and Multiply that make real numbers of them.

Those three layers grow one `Dequantize`, a step each, so that the weights are still integers when a pass looks for
quantized operators. Whatever `Quant` cannot express is plain arithmetic.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.openvino.dialect import DTYPES, HALVES, broadcasts_as_numpy, cast, choose, lowers
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32, Array, DType, Quant

INT8 = DTYPES["i8"]
UINT8 = DTYPES["u8"]
# How far from a whole number a zero point may be, in steps: ranges are often stored in float16, whose rounding can move
# it this much.
ZERO_POINT_SLACK = 1 / 8


class Packed(NamedTuple):
    """Weights that are still integers."""

    integers: Value
    quant: Quant


def packed(x: Value) -> Packed | None:
    node = x.producer
    if node and isinstance(node.op, ops.Dequantize) and node.inputs[0].constant:
        return Packed(node.inputs[0], node.op.quant)
    return None


def transposed(b: GraphBuilder, x: Value, perm: tuple[int, ...]) -> Value:
    """`Transpose`, under which packed weights stay so."""
    if (weights := packed(x)) is None:
        return b.add(ops.Transpose(perm), x)
    integers = b.add(ops.Transpose(perm), weights.integers)
    quant = weights.quant
    return b.add(ops.Dequantize(quant if quant.axis is None else replace(quant, axis=perm.index(quant.axis))), integers)


def ungrouped(b: GraphBuilder, x: Value) -> Value:
    """The weights of a grouped convolution, [groups, n, ...], as [groups * n, ...]. Packed weights stay so."""
    shape = (x.sizes[0] * x.sizes[1], *x.sizes[2:])
    if x.producer and isinstance(x.producer.op, ops.Reshape) and x.producer.inputs[0].shape == shape:
        return x.producer.inputs[0]
    weights = packed(x)
    if weights is None or weights.quant.axis not in (None, 0):
        return b.add(ops.Reshape(), _unpacked(b, x), shape)
    quant = weights.quant
    if quant.axis == 0:
        quant = Quant.of(np.repeat(quant.scale, x.sizes[1]), np.repeat(quant.zero_point, x.sizes[1]), 0)
    return b.add(ops.Dequantize(quant), b.add(ops.Reshape(), weights.integers, shape))


def _unpacked(b: GraphBuilder, x: Value) -> Value:
    """Packed weights as a constant, so that arithmetic on them folds."""
    weights = packed(x)
    return x if weights is None else b.fold(ops.Dequantize(weights.quant), [weights.integers])[0]


def _quant(x: Value, scale: Array, zero: Array, dtype: DType) -> Quant | None:
    """Scales and zero points that broadcast over `x`, if they are sound and vary along one axis at most."""
    scale, zero = np.broadcast_arrays(scale, zero)
    axes = [axis - scale.ndim for axis, size in enumerate(scale.shape) if size > 1]
    whole = np.rint(zero)
    limits = np.iinfo(dtype)
    sound = (scale > 0) & np.isfinite(scale) & (abs(zero - whole) <= ZERO_POINT_SLACK)
    if not (sound & (limits.min <= whole) & (whole <= limits.max)).all() or len(axes) > 1 or scale.ndim > x.rank:
        return None
    if axes and x.dims[axes[0]] != scale.size:
        return None
    return Quant.of(scale, whole, axes[0] + x.rank if axes else None)


@lowers("Convert", "ConvertLike")
def convert(b: GraphBuilder, attrs: Attributes, x: Value, like: Value | None = None) -> Value:
    dtype = like.dtype if like else choose(attrs, "destination_type", DTYPES)
    dtype = FLOAT32 if dtype in HALVES else dtype
    if x.constant and x.dtype in (INT8, UINT8) and dtype == FLOAT32 and x.rank > 1:
        return b.add(ops.Dequantize(Quant.of(1)), x)
    return cast(b, x, dtype)


@lowers("Subtract", "Multiply")
def shift_or_scale(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    broadcasts_as_numpy(attrs)
    subtract = attrs.node.op_type == "Subtract"
    weights = packed(x)
    y = _unpacked(b, y)
    if weights and (numbers := y.data) is not None and set(weights.quant.scale) == {1}:
        zero = weights.quant.arrays(x.rank)[1]
        scale, zero = (np.array(1), zero + numbers) if subtract else (numbers, zero)
        if quant := _quant(x, scale, zero, weights.integers.dtype):
            return b.add(ops.Dequantize(quant), weights.integers)
    return b.add(ops.Sub() if subtract else ops.Mul(), _unpacked(b, x), y)


@lowers("FakeQuantize")
@takes(5)
def fake_quantize(b: GraphBuilder, attrs: Attributes, x: Value, *ranges: Value) -> Value:
    """Rounds to one of `levels` evenly spaced values of the input range, and gives its like in the output range."""
    broadcasts_as_numpy(attrs)
    steps = attrs.integer("levels") - 1
    x = _unpacked(b, x)
    require(steps > 0, "there must be at least two levels")
    low, high, out_low, out_high = ranges
    if steps in (254, 255) and x.dtype == FLOAT32 and x.shape is not None:
        dtype, first = (INT8, 127 - steps) if x.constant else (UINT8, 0)  # the pairing that integer kernels like best
        into = _range_quant(x, low, high, steps, first, dtype)
        back = _range_quant(x, out_low, out_high, steps, first, dtype)
        if into and back:
            if steps == 254:  # the integer type has one value more, which must stay unused
                x = b.add(ops.Max(), x, low) if dtype == INT8 else b.add(ops.Min(), x, high)
            return b.add(ops.Dequantize(back), b.add(ops.Quantize(into, dtype), x))
    share = b.add(ops.Div(), b.add(ops.Sub(), x, low), b.add(ops.Sub(), high, low))
    level = b.add(ops.Round(), b.add(ops.Mul(), share, steps))
    y = b.add(ops.Add(), b.add(ops.Mul(), level, b.add(ops.Div(), b.add(ops.Sub(), out_high, out_low), steps)), out_low)
    y = b.add(ops.Where(), b.add(ops.Greater(), x, b.add(ops.Max(), low, high)), out_high, y)
    return b.add(ops.Where(), b.add(ops.LessOrEqual(), x, b.add(ops.Min(), low, high)), out_low, y)


def _range_quant(x: Value, low: Value, high: Value, steps: int, first: int, dtype: DType) -> Quant | None:
    """The quantization under which the integer `first` is `low`, and `first + steps` is `high`."""
    start = low.data
    end = high.data
    if start is None or end is None or not (start < end).all():
        return None
    scale = (end.astype(np.float64) - start) / steps
    return _quant(x, scale, first - start / scale, dtype)
