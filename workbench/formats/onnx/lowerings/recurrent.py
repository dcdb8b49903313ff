"""LSTM, GRU and RNN, and ONNX Runtime's LSTM with 8-bit weights."""

import math
from dataclasses import replace
from typing import Any

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes, is_list
from workbench.formats.decompositions.recurrent import (
    SWAP_FIRST_AXES,
    biased,
    input_shares,
    joined_biases,
    rounded_input_shares,
    through_time,
)
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.operands import cast, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.recurrent import GateFunction
from workbench.tensors.types import FLOAT32

# Each activation, with the defaults of those that it takes of alpha and beta.
ACTIVATIONS: dict[str, tuple[float, ...]] = {
    "Sigmoid": (),
    "Tanh": (),
    "Relu": (),
    "Softplus": (),
    "Softsign": (),
    "Elu": (1.0,),
    "LeakyRelu": (0.01,),
    "ThresholdedRelu": (1.0,),
    "Affine": (1.0, 0.0),
    "HardSigmoid": (0.2, 0.5),
    "ScaledTanh": (1.0, 1.0),
}
_BY_LOWER_CASE = {name.lower(): name for name in ACTIVATIONS}
_DIRECTIONS = {name: name for name in ("forward", "reverse", "bidirectional")}


@lowers("RNN", "GRU")
def rnn_or_gru(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    recurrence: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
) -> list[Value]:
    settings = _settings(attrs, recurrence)
    op: ops.Recurrent = ops.RNN(**settings)
    if attrs.node.op_type == "GRU":
        op = ops.GRU(**settings, linear_before_reset=bool(attrs.integer("linear_before_reset", 0)))
    return _layer(b, attrs, op, x, weights, recurrence, biases, lengths=lengths, hidden=hidden)


@lowers("LSTM")
def lstm(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    recurrence: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
) -> list[Value]:
    op = ops.LSTM(**_settings(attrs, recurrence), coupled=bool(attrs.integer("input_forget", 0)))
    extras = {"lengths": lengths, "hidden": hidden, "cell": cell, "peepholes": peepholes}
    return _layer(b, attrs, op, x, weights, recurrence, biases, **extras)


@lowers("com.microsoft.DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    recurrence: Value,
    biases: Value | None,
    lengths: Value | None,
    hidden: Value | None,
    cell: Value | None,
    peepholes: Value | None,
    weight_scale: Value,
    weight_zero: Value,
    recurrence_scale: Value,
    recurrence_zero: Value,
) -> list[Value]:
    """Its weights are stored transposed. It rounds the whole input to 8 bits, and the hidden state at each step.

    ONNX Runtime gives one range to the states of all the sequences that a thread has. Here each has its own.
    """
    weights, input_steps = _centred(b, weights, weight_scale, weight_zero)
    recurrence, steps = _centred(b, recurrence, recurrence_scale, recurrence_zero)
    recurrence = b.add(ops.Mul(), recurrence, b.add(ops.Unsqueeze(), steps, [2]))
    op = ops.LSTM(**_settings(attrs, recurrence), coupled=bool(attrs.integer("input_forget", 0)), rounding="asymmetric")
    extras = {"lengths": lengths, "hidden": hidden, "cell": cell, "peepholes": peepholes, "weight_steps": steps}
    return _layer(b, attrs, op, x, weights, recurrence, biases, input_steps, **extras)


def _centred(b: GraphBuilder, stored: Value, scale: Value, zero: Value) -> tuple[Value, Value]:
    """From [D, inputs, G * H], the filters less their zero point, and the scale of each filter.

    The file has a scale and a zero point for each direction, or for each of its filters.
    """
    require(stored.rank == 3 and stored.dtype.itemsize == 1, f"its weights must be 8-bit matrices, not {stored.type}")
    filters = cast(b, b.add(ops.Transpose((0, 2, 1)), stored), FLOAT32)
    zero = b.add(ops.Reshape(), cast(b, zero, FLOAT32), [0, -1, 1])
    steps = b.add(ops.Expand(), b.add(ops.Reshape(), scale, [0, -1]), sizes(b, filters, 0, 2))
    return b.add(ops.Sub(), filters, zero), steps


def _settings(attrs: Attributes, recurrence: Value) -> dict[str, Any]:
    """The attributes that all three layers have."""
    size = recurrence.shape[-1] if recurrence.shape else None
    size = attrs.integer("hidden_size") if size is None else attrs.integer("hidden_size", size)
    clip = attrs.number("clip", math.inf)
    require(clip >= 0, f"clip cannot be {clip}")
    return {
        "size": size,
        "direction": attrs.choose("direction", _DIRECTIONS, "forward"),
        "activations": _activations(attrs),
        "clip": clip or math.inf,
    }


def _activations(attrs: Attributes) -> tuple[GateFunction, ...]:
    """Each takes the next alpha and the next beta, if it needs them."""
    supplies = [iter(attrs.numbers(name, ())) for name in ("activation_alpha", "activation_beta")]
    names = attrs.get("activations", ())
    require(is_list(names), f"activations must be a list of names, not {names!r:.60}")
    functions = []
    for written in names:
        name = _BY_LOWER_CASE.get(str(written).lower())
        if name is None:
            raise UnsupportedError(f"the activation {written!r} is not supported")
        numbers = (next(supply, default) for supply, default in zip(supplies, ACTIVATIONS[name], strict=False))
        functions.append(GateFunction(name, *numbers))
    return tuple(functions)


def _layer(
    b: GraphBuilder,
    attrs: Attributes,
    op: ops.Recurrent,
    x: Value,
    weights: Value,
    recurrence: Value,
    biases: Value | None,
    input_steps: Value | None = None,
    **extras: Value | None,
) -> list[Value]:
    """With `input_steps`, the `weights` are whole numbers of those."""
    batch_first = attrs.choose("layout", {0: False, 1: True}, 0)
    if batch_first:
        x = b.add(SWAP_FIRST_AXES, x)
        extras |= {name: b.add(SWAP_FIRST_AXES, state) for name in op.states if (state := extras[name])}
    if isinstance(op, ops.RNN) and len(op.activations) == 2:  # the standard's default lists two for one direction too
        op = replace(op, activations=op.activations[: op.directions])

    bias = None
    if biases is not None:  # the input's, and then the hidden state's
        rows = op.gates * op.size
        bias, extras["reset_bias"] = joined_biases(b, op, *b.add_many(ops.Split(1, 2), biases, [rows, rows]))

    if input_steps is None:
        shares = input_shares(b, op, x, weights)
    else:
        shares = rounded_input_shares(b, op, x, weights, input_steps, (0, 1, 2))
    y, *states = through_time(b, op, biased(b, shares, bias), recurrence, **extras)
    lengths = extras["lengths"]
    if lengths and any(map(extras.get, op.states)) and (lengths.data is None or not lengths.data.all()):
        # The standard does not say what state an empty sequence ends in. In ONNX Runtime it is zero.
        has_steps = b.add(ops.Greater(), b.add(ops.Unsqueeze(), lengths, [1]), 0)
        states = [b.add(ops.Where(), has_steps, state, 0) for state in states]
    if batch_first:
        return [b.add(ops.Transpose((2, 0, 1, 3)), y), *(b.add(SWAP_FIRST_AXES, state) for state in states)]
    return [y, *states]
