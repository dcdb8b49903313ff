"""OpenVINO's recurrent layers, over a sequence or for one step."""

import math
from typing import Any

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes, is_list
from workbench.formats.decompositions.recurrent import SWAP_FIRST_AXES, in_gate_order, recurrent_layer
from workbench.formats.openvino.dialect import lowers, word
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.recurrent import RELU, SIGMOID, TANH

_KINDS: dict[str, type[ops.Recurrent]] = {"LSTM": ops.LSTM, "GRU": ops.GRU, "RNN": ops.RNN}
_FUNCTIONS = {"sigmoid": SIGMOID, "tanh": TANH, "relu": RELU}
_OUR_GATES = "iofc"


@lowers("LSTMSequence", "GRUSequence", "RNNSequence")
def sequence(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value) -> list[Value]:
    """x is [B, T, inputs]. The results are the outputs [B, directions, T, size] and the last states."""
    op = _operator(attrs, "Sequence", word(attrs, "direction", "forward", "reverse", "bidirectional"))
    count = len(op.states)
    require(len(operands) >= count + 4, f"it has {1 + len(operands)} inputs, but takes {count + 5}")
    states = [b.add(SWAP_FIRST_AXES, state) for state in operands[:count]]
    y, *last = _layer(b, attrs, op, b.add(SWAP_FIRST_AXES, x), states, operands[count], *operands[count + 1 :])
    return [b.add(ops.Transpose((2, 1, 0, 3)), y), *(b.add(SWAP_FIRST_AXES, state) for state in last)]


@lowers("LSTMCell", "GRUCell", "RNNCell")
def cell(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> list[Value]:
    """A sequence of one step in one direction, with no axis for either. The results are the new states."""
    op = _operator(attrs, "Cell", "forward")
    count = len(op.states)
    require(len(inputs) >= count + 3, f"it has {len(inputs)} inputs, but takes {count + 4}")
    x, *operands = (b.add(ops.Unsqueeze(), each, [0]) for each in inputs)
    _, *last = _layer(b, attrs, op, x, operands[:count], None, *operands[count:])
    return [b.add(ops.Squeeze(), state, [0]) for state in last]


def _operator(attrs: Attributes, suffix: str, direction: str) -> ops.Recurrent:
    kind = _KINDS[attrs.node.op_type.removesuffix(suffix)]
    attrs.ignore("activations_alpha", "activations_beta")  # which none of its activations has
    names = attrs.get("activations") or ()
    names = [str(name).lower() for name in (names if is_list(names) else [names])]
    if unknown := set(names) - _FUNCTIONS.keys():
        raise UnsupportedError(f"the activation {min(unknown)!r} is not supported")
    functions = tuple(_FUNCTIONS[name] for name in names[: len(kind.usual_activations)])
    settings: dict[str, Any] = {
        "direction": direction,
        "activations": functions * (2 if direction == "bidirectional" else 1),
        "clip": abs(attrs.number("clip", 0)) or math.inf,
    }
    if kind is ops.GRU:
        settings["linear_before_reset"] = bool(attrs.get("linear_before_reset", False))
    if kind is ops.LSTM:
        settings["coupled"] = bool(attrs.get("input_forget", False))
    return kind(attrs.integer("hidden_size"), **settings)


def _layer(
    b: GraphBuilder,
    attrs: Attributes,
    op: ops.Recurrent,
    x: Value,
    states: list[Value],
    lengths: Value | None,
    *tensors: Value,
) -> tuple[Value, ...]:
    """`tensors` are the input's weights, the recurrent ones, any bias, and in the first opset an LSTM's peepholes."""
    require(len(tensors) <= (4 if isinstance(op, ops.LSTM) else 3), "it has too many inputs")
    extras: dict[str, Value | None] = {"lengths": lengths, **dict(zip(op.states, states, strict=True))}
    if isinstance(op, ops.LSTM):
        theirs = word(attrs, "weights_format", "fico", "icof", "ifco", "ifoc", "iofc")
        order = [theirs.index(gate) for gate in _OUR_GATES]
        extras["peepholes"] = tensors[3] if tensors[3:] else None
        tensors = tuple(in_gate_order(b, each, order, op.size) for each in tensors[:3])
    bias = tensors[2] if tensors[2:] else None
    if bias and isinstance(op, ops.GRU) and op.linear_before_reset:
        bias, extras["reset_bias"] = b.add_many(ops.Split(1, 2), bias, [3 * op.size, op.size])
    return recurrent_layer(b, op, x, tensors[0], tensors[1], bias, **extras)
