"""Paddle's `rnn`, which is a whole stack of LSTMs, GRUs or plain RNNs."""

from dataclasses import replace

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.recurrent import in_gate_order, joined_biases, recurrent_layer, side_by_side
from workbench.formats.decompositions.stacking import stack
from workbench.formats.paddle.dialect import lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.recurrent import RELU

# For each mode, our operator with no size yet, and where each of its gates is among Paddle's.
_MODES: dict[str, tuple[ops.Recurrent, tuple[int, ...]]] = {
    "LSTM": (ops.LSTM(0), (0, 3, 1, 2)),
    "GRU": (ops.GRU(0, linear_before_reset=True), (1, 0, 2)),
    "RNN_TANH": (ops.RNN(0), (0,)),
    "RNN_RELU": (ops.RNN(0, activations=(RELU,)), (0,)),
}


@lowers("rnn rnn_", "Input *PreState *WeightList SequenceLength DropoutState -> Out DropoutState State", old="rnn")
def rnn(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    first_states: list[Value],
    tensors: list[Value],
    lengths: Value | None,
    dropout_state: Value | None,
) -> list[Value | None]:
    """x is [T, B, inputs], and a state is [layers * directions, B, size].

    `tensors` has the input's weights and the recurrent ones for each direction of each layer, and then their biases.
    """
    attrs.ignore("dropout_prob", "seed", "input_size")
    op, order = attrs.choose("mode", _MODES)
    op = replace(op, size=attrs.integer("hidden_size"))
    if attrs.get("is_bidirec", False):
        op = replace(op, direction="bidirectional", activations=2 * op.activations)
    layers = attrs.integer("num_layers", 1)
    ways = op.directions
    require(layers > 0 and len(tensors) == 4 * layers * ways, f"{len(tensors)} tensors do not make {layers} layers")
    require(len(first_states) == len(op.states), f"it cannot start from {len(first_states)} states")

    def stacked(start: int) -> Value:
        """Every other tensor from `start` on, for one layer's directions."""
        return in_gate_order(b, stack(b, tensors[start : start + 2 * ways : 2], 0), order, op.size)

    last_states = []
    for layer in range(layers):
        weights_at = 2 * ways * layer
        biases_at = weights_at + len(tensors) // 2
        bias, reset_bias = joined_biases(b, op, stacked(biases_at), stacked(biases_at + 1))
        extras = {"lengths": lengths, "reset_bias": reset_bias}
        for name, state in zip(op.states, first_states, strict=True):
            extras[name] = b.add(ops.Slice(), state, [layer * ways], [(layer + 1) * ways], [0], [1])
        y, *last = recurrent_layer(b, op, x, stacked(weights_at), stacked(weights_at + 1), bias, **extras)
        x = side_by_side(b, y)
        last_states.append(last)
    return [x, None, *(b.add(ops.Concat(0), *parts) for parts in zip(*last_states, strict=True))]
