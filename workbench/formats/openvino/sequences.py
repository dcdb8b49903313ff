"""What text recognisers end in: recurrent layers, unrolled over a fixed length, and greedy CTC decoding."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.stacking import stack, unstack
from workbench.formats.openvino.dialect import DTYPES, cast, choose, lowers
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64

# From the input's share of the gates and the states, to the new states, of which the first is the output.
Cell: TypeAlias = Callable[[Value, list[Value]], list[Value]]

_LONGEST = 1024  # steps; each is a dozen nodes


def _lstm(b: GraphBuilder, attrs: Attributes, recurrence: Value, bias: Value) -> Cell:
    attrs.expect("activations", ("sigmoid", "tanh", "tanh"))

    def step(given: Value, states: list[Value]) -> list[Value]:
        gates = b.add(ops.Add(), b.add(ops.Add(), b.add(ops.MatMul(), states[0], recurrence), bias), given)
        forget, admit, candidate, emit = b.add_many(ops.Split(1, 4), gates)
        kept = b.add(ops.Mul(), b.add(ops.Sigmoid(), forget), states[1])
        memory = b.add(ops.Add(), kept, b.add(ops.Mul(), b.add(ops.Sigmoid(), admit), b.add(ops.Tanh(), candidate)))
        return [b.add(ops.Mul(), b.add(ops.Sigmoid(), emit), b.add(ops.Tanh(), memory)), memory]

    return step


def _gru(b: GraphBuilder, attrs: Attributes, recurrence: Value, bias: Value) -> Cell:
    attrs.expect("activations", ("sigmoid", "tanh"))
    size = recurrence.sizes[0]
    reset_last = attrs.get("linear_before_reset", False)
    gate_weights, own_weights = b.add_many(ops.Split(1, 2), recurrence, [2 * size, size])
    gate_bias, *own_biases = b.add_many(ops.Split(0, 2 + reset_last), bias, [2 * size, *[size] * (1 + reset_last)])

    def step(given: Value, states: list[Value]) -> list[Value]:
        (state,) = states
        (gates, fresh) = b.add_many(ops.Split(1, 2), given, [2 * size, size])
        gates = b.add(ops.Add(), b.add(ops.Add(), b.add(ops.MatMul(), state, gate_weights), gate_bias), gates)
        update, reset = b.add_many(ops.Split(1, 2), b.add(ops.Sigmoid(), gates))
        if reset_last:
            recalled = b.add(ops.Mul(), reset, b.add(ops.Add(), b.add(ops.MatMul(), state, own_weights), own_biases[1]))
        else:
            recalled = b.add(ops.MatMul(), b.add(ops.Mul(), reset, state), own_weights)
        candidate = b.add(ops.Tanh(), b.add(ops.Add(), b.add(ops.Add(), fresh, own_biases[0]), recalled))
        return [b.add(ops.Add(), candidate, b.add(ops.Mul(), update, b.add(ops.Sub(), state, candidate)))]

    return step


@lowers("LSTMSequence", "GRUSequence")
@takes(6, 7)
def recurrent(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value) -> list[Value]:
    """x is [B, T, inputs]. The results are the outputs [B, directions, T, size] and the last states."""
    *starts, lengths, weights, recurrences, biases = operands
    attrs.expect("clip", 0)
    attrs.ignore("hidden_size", "activations_alpha", "activations_beta")  # which sigmoid and tanh do not have
    require(
        len(starts) == (2 if attrs.node.op_type == "LSTMSequence" else 1), f"it cannot start from {len(starts)} states"
    )
    require(x.rank == 3, f"its input must have three axes, not {x.type}")
    make_cell = _lstm if attrs.node.op_type == "LSTMSequence" else _gru
    count = x.dims[1]
    if count is None or not 0 < count <= _LONGEST or attrs.version < 5:
        raise UnsupportedError(f"only opset 5 or later, and a fixed length of up to {_LONGEST} steps, is supported")
    steps = choose(attrs, "direction", {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]})
    lengths = b.add(ops.Unsqueeze(), lengths, [1])
    swap = ops.Transpose((1, 0))
    ragged = lengths.data is None or (lengths.data < count).any()

    results = []
    for index, step in enumerate(steps):
        weight, recurrence, bias = (
            b.add(ops.Gather(), item, np.array(index)) for item in (weights, recurrences, biases)
        )
        cell = make_cell(b, attrs, b.add(swap, recurrence), bias)
        states = [b.add(ops.Gather(1), start, np.array(index)) for start in starts]
        outputs = unstack(b, b.add(ops.MatMul(), x, b.add(swap, weight)), 1, count)
        for time in range(count)[::step]:
            new = cell(outputs[time], states)
            outputs[time] = new[0]
            if ragged:  # past its end, a sequence gives zeros and keeps its state
                live = b.add(ops.Greater(), lengths, time)
                outputs[time] = b.add(ops.Where(), live, new[0], 0)
                new = [b.add(ops.Where(), live, *pair) for pair in zip(new, states, strict=True)]
            states = new
        results.append([stack(b, outputs, 1), *states])
    return [stack(b, directions, 1) for directions in zip(*results, strict=True)]


@lowers("CTCGreedyDecoder")
def decode_by_mask(b: GraphBuilder, attrs: Attributes, scores: Value, mask: Value) -> Value:
    """From scores [T, B, classes] and a mask [T, B] to [B, T, 1, 1]."""
    scores = b.add(ops.Transpose((1, 0, 2)), scores)
    gaps = cast(b, b.add(ops.Equal(), b.add(ops.Transpose((1, 0)), mask), 0), INT64)
    live = b.add(ops.Equal(), b.add(ops.CumSum(), gaps, np.array(1)), 0)
    classes, _ = _decode(b, scores, live, None, attrs.get("ctc_merge_repeated", True))
    return b.add(ops.Unsqueeze(), cast(b, classes, scores.dtype), [2, 3])


@lowers("CTCGreedyDecoderSeqLen")
def decode_by_length(
    b: GraphBuilder, attrs: Attributes, scores: Value, lengths: Value, blank: Value | None = None
) -> list[Value]:
    """From scores [B, T, classes] to the classes [B, T] and how many each row has."""
    times = b.add(ops.Range(), 0, b.add(ops.Gather(), b.add(ops.Shape(), scores), np.array(1)), 1)
    live = b.add(ops.Less(), times, b.add(ops.Unsqueeze(), cast(b, lengths, INT64), [1]))
    results = _decode(b, scores, live, blank, attrs.get("merge_repeated", True))
    dtypes = (choose(attrs, name, DTYPES, "i32") for name in ("classes_index_type", "sequence_length_type"))
    return [cast(b, result, dtype) for result, dtype in zip(results, dtypes, strict=True)]


def _decode(b: GraphBuilder, scores: Value, live: Value, blank: Value | None, merge: bool) -> tuple[Value, Value]:
    """The best classes without blanks (by default the last class) and repeats, padded with -1; and their count."""
    shape = b.add(ops.Shape(), scores)
    best = b.add(ops.ArgMax(2, keepdims=False), scores)
    blank = cast(b, blank, INT64) if blank else b.add(ops.Sub(), b.add(ops.Gather(), shape, [2]), 1)
    dropped = b.add(ops.Or(), b.add(ops.Not(), live), b.add(ops.Equal(), best, blank))
    if merge:
        dropped = b.add(ops.Or(), dropped, b.add(ops.Equal(), best, b.add(ops.Pad(), best, [0, 1, 0, -1], -1)))
    kept = cast(b, b.add(ops.Not(), dropped), INT64)
    order = b.add_many(ops.TopK(1), kept, b.add(ops.Gather(), shape, [1]))[1]  # a stable sort, the kept first
    classes = b.add(ops.GatherElements(1), b.add(ops.Where(), dropped, -1, best), order)
    return classes, b.add(ops.ReduceSum(keepdims=False), kept, [1])
