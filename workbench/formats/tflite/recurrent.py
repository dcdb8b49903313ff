"""TFLite's LSTMs and RNNs: of floats, with 8-bit weights, or wholly of integers.

Their states are *variable* tensors, which LiteRT carries from one call to the next until they are reset. Here every
run starts afresh. A layer of integers is computed in floats, with its hidden state rounded as the file stores it.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.recurrent import (
    SWAP_FIRST_AXES,
    biased,
    in_gate_order,
    input_shares,
    recurrent_layer,
    rounded_input_shares,
    side_by_side,
    through_time,
)
from workbench.formats.tflite.dialect import DIALECT, Form
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Node, Value
from workbench.graph.source import SourceNode
from workbench.ops.recurrent import RELU, SIGMOID, TANH, GateFunction, Rounding
from workbench.passes.patterns import made_by
from workbench.tensors.types import Quant

_RECURRENT = Form(own_activation=True)
_FUNCTIONS = {
    "NONE": GateFunction("Affine", 1.0, 0.0),
    "RELU": RELU,
    "RELU6": GateFunction("Clip", 0.0, 6.0),
    "RELU_N1_TO_1": GateFunction("Clip", -1.0, 1.0),
    "TANH": TANH,
}
_BASIC_KERNEL = 1
_INTEGER_GATE_BOUND = 8.0  # an integer LSTM adds up a gate in 16 bits, of which 12 follow the point
# Where each operator has its states among its inputs.
_STATES = {
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), slice(18, 20)),
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"), slice(4, 5)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": slice(35, 39),
    "BIDIRECTIONAL_SEQUENCE_RNN": slice(4, 9, 4),
}
_SHARED_STATE = "shared_state"

Operands = Sequence[Value | None]
_INPUTS = ("input", "auxiliary")


def with_shared_states_marked(nodes: Sequence[SourceNode], outputs: Sequence[str]) -> tuple[SourceNode, ...]:
    """LiteRT's layers overwrite their states, and ours do not. A layer whose state is read again must be refused."""
    reads = Counter([*outputs, *(name for node in nodes for name in node.inputs if name)])
    marked = []
    for node in nodes:
        shared = [name for name in node.inputs[_STATES.get(node.op_type, slice(0))] if reads[name] > 1]
        marked.append(replace(node, attributes={**node.attributes, _SHARED_STATE: shared[0]}) if shared else node)
    return tuple(marked)


@dataclass(frozen=True)
class _Side:
    """One direction of a layer. It reads one or two `inputs`, which have time first.

    `tensors` has the weights of each of `_INPUTS` that it reads, the `recurrence`, a `bias`, and our operator's extras.
    If the layer rounds, `steps` has the scales of those weights.
    """

    op: ops.Recurrent
    inputs: Sequence[Value]
    tensors: Mapping[str, Value]
    steps: Mapping[str, Value]
    share_bound: float = math.inf

    def is_like(self, other: "_Side") -> bool:
        shapes = [{name: x.shape for name, x in side.tensors.items()} for side in (self, other)]
        return self.op == other.op and self.inputs == other.inputs and shapes[0] == shapes[1]

    def results(self, b: GraphBuilder, **changes: Any) -> Value:
        """As [T, B, D * P]."""
        op = replace(self.op, **changes)
        extras = dict(self.tensors)
        parts = []
        for name, x in zip(_INPUTS, self.inputs, strict=False):
            weights = extras.pop(name)
            if steps := self.steps.get(name):
                integers = b.add(ops.Round(), b.add(ops.Div(), weights, b.add(ops.Unsqueeze(), steps, [2])))
                parts.append(rounded_input_shares(b, op, x, integers, steps, [2]))
            else:
                parts.append(input_shares(b, op, x, weights))
        shares = biased(b, b.add(ops.Add(), *parts) if parts[1:] else parts[0], extras.pop("bias", None))
        if math.isfinite(self.share_bound):
            shares = b.add(ops.Clip(-self.share_bound, self.share_bound), shares)
        recurrence = extras.pop("recurrence")
        y, *_ = through_time(b, op, shares, recurrence, weight_steps=self.steps.get("recurrence"), **extras)
        return side_by_side(b, y)


@DIALECT.lowers_as(_RECURRENT, "UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")
def lstm(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value | None) -> Value | list[Value]:
    if attrs.get("kernel_type") == _BASIC_KERNEL:
        return _basic_lstm(b, attrs, x, *_present(_padded(operands, 4), "one of its five inputs"))
    attrs.expect("diagonal_recurrent_tensors", False)
    operands = _padded(operands, 23)
    rounding = _rounding(b, attrs, x, operands[3])
    side = _lstm_side(b, attrs, [_sequence(b, attrs, x)], rounding, operands[:17], operands[17:19], norms=operands[19:])
    if _dequantized(b, x) is not None:
        side = _of_integers(b, side, *_present(operands[17:19], "a state"))
    return _as_given(b, attrs, side.results(b))


@DIALECT.lowers_as(_RECURRENT, "BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value | None) -> list[Value]:
    operands = _padded(operands, 47)
    rounding = _rounding(b, attrs, x, operands[3])
    xs = _both_inputs(b, attrs, x, operands[38], operands[40] is not None)
    forward = _lstm_side(b, attrs, xs[0], rounding, operands[:17], operands[34:36], auxiliary=operands[39:43])
    backward = _lstm_side(b, attrs, xs[1], rounding, operands[17:34], operands[36:38], auxiliary=operands[43:])
    return _both_ways(b, attrs, forward, backward)


@DIALECT.lowers_as(_RECURRENT, "UNIDIRECTIONAL_SEQUENCE_RNN", "RNN")
def rnn(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value | None) -> Value:
    operands = _padded(operands, 4)
    rounding = _rounding(b, attrs, x, operands[0])
    side = _rnn_side(b, attrs, [_sequence(b, attrs, x)], rounding, operands, None)
    return _as_given(b, attrs, side.results(b))


@DIALECT.lowers_as(_RECURRENT, "BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value | None) -> list[Value]:
    operands = _padded(operands, 11)
    rounding = _rounding(b, attrs, x, operands[0])
    xs = _both_inputs(b, attrs, x, operands[8], operands[9] is not None)
    forward = _rnn_side(b, attrs, xs[0], rounding, operands[:4], operands[9])
    backward = _rnn_side(b, attrs, xs[1], rounding, operands[4:8], operands[10])
    return _both_ways(b, attrs, forward, backward)


def _basic_lstm(
    b: GraphBuilder, attrs: Attributes, x: Value, hidden: Value, weights: Value, bias: Value, cell: Value
) -> list[Value]:
    """One step, whose states are ordinary tensors. One matrix holds all the weights."""
    attrs.ignore("fused_activation_function", "cell_clip", "proj_clip", "asymmetric_quantize_inputs")  # as LiteRT does
    rows, columns = _matrix_sizes(weights)
    size = rows // 4
    weights, bias = (in_gate_order(b, _one_way(b, each), (0, 3, 2, 1), size) for each in (weights, bias))
    own, recurrence = b.add_many(ops.Split(2, 2), weights, [columns - size, size])
    states = {"hidden": _one_way(b, hidden), "cell": _one_way(b, cell)}
    _, *after = recurrent_layer(b, ops.LSTM(size), _one_way(b, x), own, recurrence, bias, **states)
    return [b.add(ops.Squeeze(), state, [0]) for state in after]


def _lstm_side(
    b: GraphBuilder,
    attrs: Attributes,
    inputs: Sequence[Value],
    rounding: Rounding,
    operands: Operands,
    states: Operands,
    norms: Operands = (),
    auxiliary: Operands = (),
) -> _Side:
    """The file lists four of each kind of operand, but three peepholes. The first is for the input gate."""
    size = _matrix_sizes(*_present(operands[3:4], "the output gate's weights"))[0]
    matrices = {"input": operands[:4], "recurrence": operands[4:8]}
    if inputs[1:]:
        matrices["auxiliary"] = auxiliary
    tensors = {name: _gates(b, parts) for name, parts in matrices.items()}
    steps = {}
    if rounding != "none":
        for name, parts in matrices.items():
            steps[name] = _gates(b, [x and _steps(b, x) for x in (parts[0] or parts[1], *parts[1:])])
    tensors["norm_bias" if any(norms) else "bias"] = _gates(b, operands[11:15])
    if any(operands[8:11]):
        tensors["peepholes"] = _gates(b, operands[8:11])
    if any(norms):  # the norm of a negated sum is negated already
        tensors["norm_scale"] = _gates(b, [norms[0] or norms[1], *norms[1:]])
    projection, projection_bias = operands[15:]
    if projection:
        tensors["projection"] = _one_way(b, _signed(b, projection))
        if projection_bias:
            tensors["projection_bias"] = _one_way(b, projection_bias)
    for name, state in zip(("hidden", "cell"), states, strict=True):
        if state and not _is_fresh(b, state):
            tensors[name] = _one_way(b, state)

    function = attrs.choose("fused_activation_function", _FUNCTIONS, "NONE")
    projection_clip = _bound(attrs, "proj_clip")
    op = ops.LSTM(
        size,
        activations=() if function == TANH else (SIGMOID, function, function),
        rounding=rounding,
        cell_clip=_bound(attrs, "cell_clip"),
        hidden_range=(-projection_clip, projection_clip) if projection else (-math.inf, math.inf),
    )
    return _Side(op, inputs, tensors, steps)


def _gates(b: GraphBuilder, parts: Operands) -> Value:
    """From the file's input, forget, candidate (if there is one) and output, to one tensor in our order.

    A layer with no input gate admits 1 - forget, which is the sigmoid of the forget gate's sum, negated.
    """
    forget, *candidate, output = (_signed(b, x) for x in _present(parts[1:], "one of a gate's tensors"))
    admit = _signed(b, parts[0]) if parts[0] else b.add(ops.Neg(), forget)
    return _one_way(b, b.add(ops.Concat(0), admit, output, forget, *candidate))


def _of_integers(b: GraphBuilder, side: _Side, hidden: Value, cell: Value) -> _Side:
    """The states' types bound them. LiteRT's integer kernels know no activation but tanh."""
    op = side.op
    assert isinstance(op, ops.LSTM)
    stored = [node.inputs[0] for state in (hidden, cell) if (node := _dequantized(b, state))]
    if len(stored) < 2:
        raise UnsupportedError("its input is quantized, but its states are not")
    (step, zero), (cell_step, _) = (_scale_and_zero(state) for state in stored)
    limits = np.iinfo(stored[0].dtype)
    # It clips the stored integers, and so takes no account of their zero point.
    clip = np.floor(op.hidden_range[1] / step) or math.inf
    hidden_range = (float(max(limits.min, -clip) - zero) * step, float(min(limits.max, clip) - zero) * step)
    cell_clip = min(op.cell_clip, np.iinfo(stored[1].dtype).max * cell_step)
    op = replace(op, activations=(), hidden_range=hidden_range, hidden_step=step, cell_clip=cell_clip)
    return replace(side, op=op, share_bound=math.inf if "norm_scale" in side.tensors else _INTEGER_GATE_BOUND)


def _scale_and_zero(x: Value) -> tuple[float, int]:
    assert x.type.quant is not None
    return x.type.quant.scale[0], x.type.quant.zero_point[0]


def _rnn_side(
    b: GraphBuilder,
    attrs: Attributes,
    inputs: Sequence[Value],
    rounding: Rounding,
    operands: Operands,
    auxiliary: Value | None,
) -> _Side:
    weights, recurrence, bias, hidden = _present(operands, "one of its weights, its bias or its state")
    matrices = {"input": weights, "recurrence": recurrence}
    if inputs[1:]:
        (matrices["auxiliary"],) = _present([auxiliary], "a matrix for the auxiliary input")
    tensors = {name: _signed(b, x) for name, x in matrices.items()} | {"bias": bias}
    if not _is_fresh(b, hidden):
        tensors["hidden"] = hidden
    steps = {name: _one_way(b, _steps(b, x)) for name, x in matrices.items() if rounding != "none"}
    function = attrs.choose("fused_activation_function", _FUNCTIONS, "NONE")
    op = ops.RNN(_matrix_sizes(weights)[0], activations=(function,), rounding=rounding)
    return _Side(op, inputs, {name: _one_way(b, x) for name, x in tensors.items()}, steps)


def _both_inputs(
    b: GraphBuilder, attrs: Attributes, x: Value, auxiliary: Value | None, has_weights: bool
) -> tuple[list[Value], list[Value]]:
    """An auxiliary input with weights of its own goes to both directions. Without them it is the backward one's x."""
    x = _sequence(b, attrs, x)
    if auxiliary is None:
        return [x], [x]
    auxiliary = _sequence(b, attrs, auxiliary)
    return ([x, auxiliary], [x, auxiliary]) if has_weights else ([x], [auxiliary])


def _both_ways(b: GraphBuilder, attrs: Attributes, forward: _Side, backward: _Side) -> list[Value]:
    """Directions that are alike make one layer, so that they can run on two threads."""
    merged = attrs.get("merge_outputs", False)
    if forward.is_like(backward):
        tensors = {name: b.add(ops.Concat(0), x, backward.tensors[name]) for name, x in forward.tensors.items()}
        steps = {name: b.add(ops.Concat(0), x, backward.steps[name]) for name, x in forward.steps.items()}
        both = replace(forward, tensors=tensors, steps=steps)
        y = both.results(b, direction="bidirectional", activations=2 * forward.op.activations)
        results = [y] if merged else list(b.add_many(ops.Split(2, 2), y))
    else:
        results = [forward.results(b), backward.results(b, direction="reverse")]
        if merged:
            results = [b.add(ops.Concat(2), *results)]
    return [_as_given(b, attrs, y) for y in results]


def _sequence(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    """x with time first. An operator of one step has no axis of time."""
    if _SHARED_STATE in attrs:
        raise UnsupportedError(f"it overwrites its state {attrs[_SHARED_STATE]!r}, which something else reads too")
    is_sequence = "SEQUENCE" in attrs.node.op_type
    rank = 3 if is_sequence else 2
    require(x.shape is None or x.rank == rank, f"its input must have {rank} axes, not be {x.type}")
    if not is_sequence:
        return _one_way(b, x)
    return x if attrs.get("time_major", False) else b.add(SWAP_FIRST_AXES, x)


def _as_given(b: GraphBuilder, attrs: Attributes, y: Value) -> Value:
    """A result with its axes in the order of the input's."""
    if "SEQUENCE" not in attrs.node.op_type:
        return b.add(ops.Squeeze(), y, [0])
    return y if attrs.get("time_major", False) else b.add(SWAP_FIRST_AXES, y)


def _rounding(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value | None) -> Rounding:
    """With 8-bit weights and a float input, LiteRT rounds each row to 8 bits before it multiplies it."""
    asymmetric = attrs.get("asymmetric_quantize_inputs", False)
    if weights is None or _dequantized(b, weights) is None or _dequantized(b, x) is not None:
        return "none"
    return "asymmetric" if asymmetric else "symmetric"


def _dequantized(b: GraphBuilder, x: Value) -> Node | None:
    """The node that made x of integers which this very operator reads."""
    node = made_by(x, ops.Dequantize)
    return node if node is not None and node.origin == b.origin else None


def _signed(b: GraphBuilder, weights: Value) -> Value:
    """Older files label these operators' int8 weights as uint8."""
    node = _dequantized(b, weights)
    if node is None or node.inputs[0].dtype != np.uint8 or (data := node.inputs[0].data) is None:
        return weights
    scale, _ = _scale_and_zero(node.inputs[0])
    return b.add(ops.Dequantize(Quant((scale,), (0,))), data.view(np.int8))


def _steps(b: GraphBuilder, weights: Value) -> Value:
    """The scale of each row of a matrix of 8-bit weights."""
    node = _dequantized(b, weights)
    quant = node.inputs[0].type.quant if node and node.inputs[0].dtype.itemsize == 1 else None
    if quant is None or quant.axis is not None:
        raise UnsupportedError("if one of its matrices has 8 bits, all must, and each must have one scale")
    return b.constant(np.full(_matrix_sizes(weights)[0], quant.scale[0], np.float32))


def _is_fresh(b: GraphBuilder, state: Value) -> bool:
    """Whether the state is a variable that nothing has set. That stands for zeros, whatever its zero point."""
    node = _dequantized(b, state)
    data = (node.inputs[0] if node else state).data
    return data is not None and not data.any()


def _one_way(b: GraphBuilder, x: Value) -> Value:
    """With a new first axis, of one direction or of one step."""
    return b.add(ops.Unsqueeze(), x, [0])


def _bound(attrs: Attributes, name: str) -> float:
    bound = attrs.number(name, 0)
    return bound if bound > 0 else math.inf


def _matrix_sizes(weights: Value) -> tuple[int, ...]:
    if not weights.type.is_static:
        raise UnsupportedError("the sizes of its weights must be fixed")
    require(weights.rank == 2, f"its weights must have two axes, not be {weights.type}")
    return weights.sizes


def _padded(operands: Operands, count: int) -> tuple[Value | None, ...]:
    """With None for those that the file leaves off the end."""
    require(len(operands) <= count, f"it has {1 + len(operands)} inputs, but takes at most {1 + count}")
    return (*operands, *[None] * (count - len(operands)))


def _present(operands: Operands, what: str) -> list[Value]:
    require(all(operands), f"{what} is missing")
    return [x for x in operands if x]
