"""A whole recurrent layer: one matrix product for all its inputs, and then the loop over time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.recurrent import SMALLEST_SPAN, Rounding
from workbench.tensors.types import DType

SWAP_FIRST_AXES = ops.Transpose((1, 0, 2))  # between time first and batch first
_UINT8 = np.dtype(np.uint8)
_INT32 = np.dtype(np.int32)


def recurrent_layer(
    b: GraphBuilder,
    op: ops.Recurrent,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None,
    **extras: Value | None,
) -> tuple[Value, ...]:
    """x is [T, B, inputs], its `weights` are [D, G * H, inputs] and the `bias` is [D, G * H]. See `ops.Recurrent`."""
    return through_time(b, op, biased(b, input_shares(b, op, x, weights), bias), recurrence, **extras)


def input_shares(b: GraphBuilder, op: ops.Recurrent, x: Value, weights: Value) -> Value:
    """The one product for all steps and directions, as [T, B, D * G * H]."""
    require(x.shape is None or x.rank == 3, f"its input must have three axes, not be {x.type}")
    require(op.size > 0, f"the hidden size cannot be {op.size}")
    rows = op.gates * op.size
    if weights.shape is not None:
        fits = weights.rank == 3 and weights.dims[0] in (None, op.directions) and weights.dims[1] in (None, rows)
        require(fits, f"the input's weights are {weights.type} but must be [{op.directions}, {rows}, inputs]")
    matrix = b.add(ops.Reshape(), weights, [op.directions * rows, -1])
    return b.add(ops.MatMul(), x, b.add(ops.Transpose((1, 0)), matrix))


def rounded_input_shares(
    b: GraphBuilder, op: ops.Recurrent, x: Value, integers: Value, steps: Value, axes: Sequence[int]
) -> Value:
    """`input_shares` for a layer that rounds. The weights are `integers`, held as floats, times `steps` [D, G * H].

    The casts are those by which `use_dynamic_integers` knows a product of integers.
    """
    levels, first, step = _levels(b, x, op.rounding, axes)
    zero = _through(b, b.add(ops.Clip(0, 255), b.add(ops.Round(), b.add(ops.Neg(), first))), _UINT8)
    unsigned = _through(b, b.add(ops.Clip(0, 255), b.add(ops.Add(), levels, zero)), _UINT8)
    sums = _through(b, input_shares(b, op, b.add(ops.Sub(), unsigned, zero), integers), _INT32)
    return b.add(ops.Mul(), b.add(ops.Mul(), sums, step), b.add(ops.Reshape(), steps, [-1]))


def biased(b: GraphBuilder, shares: Value, bias: Value | None) -> Value:
    if bias is None:
        return shares
    count = shares.shape[-1] if shares.shape else None
    return b.add(ops.Add(), shares, b.add(ops.Reshape(), bias, [count or -1]))


def through_time(
    b: GraphBuilder, op: ops.Recurrent, shares: Value, recurrence: Value, **extras: Value | None
) -> tuple[Value, ...]:
    """The operator itself, with those of the `extras` that matter."""
    given = {name: value for name, value in extras.items() if value is not None}
    for name in op.states:  # zeros are the default, and without them the layer takes a batch of any size
        if name in given and (state := given[name].data) is not None and not state.any():
            del given[name]
    if "lengths" in given and given["lengths"].dtype != np.int32:
        given["lengths"] = b.add(ops.Cast(_INT32), given["lengths"])
    return b.add_many(replace(op, extras=tuple(given)), shares, recurrence, *given.values())


def joined_biases(b: GraphBuilder, op: ops.Recurrent, bias: Value, recurrent_bias: Value) -> tuple[Value, Value | None]:
    """The sum of the input's bias and the hidden state's; and a GRU's `reset_bias`, which must stay out of that sum."""
    reset_bias = None
    if isinstance(op, ops.GRU) and op.linear_before_reset:
        gate_bias, reset_bias = b.add_many(ops.Split(1, 2), recurrent_bias, [2 * op.size, op.size])
        recurrent_bias = b.add(ops.Pad(), gate_bias, [0, 0, 0, op.size], 0)
    return b.add(ops.Add(), bias, recurrent_bias), reset_bias


def in_gate_order(b: GraphBuilder, x: Value, order: Sequence[int], size: int) -> Value:
    """x is [D, G * size, ...]. `order` says where each of our gates is among its gates."""
    gates = b.add_many(ops.Split(1, len(order)), x, [size] * len(order))
    return b.add(ops.Concat(1), *(gates[index] for index in order))


def side_by_side(b: GraphBuilder, y: Value) -> Value:
    """From results of [T, D, B, P] to [T, B, D * P]."""
    _, ways, _, width = y.dims
    return b.add(ops.Reshape(), b.add(ops.Transpose((0, 2, 1, 3)), y), [0, 0, ways * width if ways and width else -1])


def rounded_to_bytes(b: GraphBuilder, x: Value, rounding: Rounding, axes: Sequence[int]) -> Value:
    """x as a layer with this `rounding` multiplies it. The elements along `axes` share a range."""
    if rounding == "none":
        return x
    levels, first, step = _levels(b, x, rounding, axes)
    return b.add(ops.Mul(), b.add(ops.Min(), levels, b.add(ops.Add(), b.add(ops.Round(), first), 255)), step)


def _levels(b: GraphBuilder, x: Value, rounding: Rounding, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """x in whole steps, the start of its range in steps, and the step."""
    if rounding == "symmetric":
        largest = b.add(ops.ReduceMax(), b.add(ops.Abs(), x), list(axes))
        step = b.add(ops.Div(), b.add(ops.Max(), largest, SMALLEST_SPAN / 2), 127)
        first = b.constant(-127, x.dtype)
    else:
        low = b.add(ops.Min(), b.add(ops.ReduceMin(), x, list(axes)), 0)
        high = b.add(ops.Max(), b.add(ops.ReduceMax(), x, list(axes)), 0)
        step = b.add(ops.Div(), b.add(ops.Max(), b.add(ops.Sub(), high, low), SMALLEST_SPAN), 255)
        first = b.add(ops.Div(), low, step)
    return b.add(ops.Round(), b.add(ops.Div(), x, step)), first, step


def _through(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    return b.add(ops.Cast(x.dtype), b.add(ops.Cast(dtype), x))
