"""LSTMs and RNNs, held to LiteRT."""

import numpy as np
import pytest

import workbench as wb
from scripts.fixtures.tflite_writer import Writer
from tests.formats.export.oracle import run_saved
from tests.formats.tflite.oracle import assert_same, litert

STEPS, BATCH, INPUTS, SIZE = 5, 2, 3, 4
HYBRID = [None, "symmetric", "asymmetric"]


class File(Writer):
    """A model of one recurrent operator. If it is `hybrid`, its weights have 8 bits."""

    def __init__(self, hybrid=None, label=np.int8):
        super().__init__()
        self.rng, self.hybrid, self.label, self.feed = np.random.default_rng(0), hybrid, label, []

    def random(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def given(self, *shape):
        self.feed.append(self.random(*shape))
        return self.input(shape=shape)

    def floats(self, *shape):
        return self.weight(self.random(*shape))

    def weights(self, *shape):
        if not self.hybrid:
            return self.floats(*shape)
        return self.weight(self.rng.integers(-127, 128, shape, np.int8).view(self.label), quant=(0.008, 0))

    def state(self, size, dtype="float32", quant=None):
        index = self.tensor(dtype, (BATCH, size), quant=quant)
        self.graph.tensors[index].isVariable = True
        return index

    def lstm(self, coupled=False, peepholes=False, projection=0):
        """The 17 weights and biases of one direction."""
        size = SIZE
        return [
            *gates(lambda: self.weights(size, INPUTS), coupled),
            *gates(lambda: self.weights(size, projection or size), coupled),
            *(gates(lambda: self.weights(size), coupled)[:3] if peepholes else [-1] * 3),
            *gates(lambda: self.floats(size), coupled),
            *([self.weights(projection, size), self.floats(projection)] if projection else [-1, -1]),
        ]

    def rnn(self, size=SIZE):
        return [self.weights(size, INPUTS), self.weights(size, size), self.floats(size), self.state(size)]

    def done(self, op_type, table, operands, count=1, **options):
        results = [self.tensor() for _ in range(count)]
        options = {"fused_activation_function": "TANH", **options}
        self.operator(op_type, operands, results, table, asymmetric_quantize_inputs=self.hybrid == HYBRID[2], **options)
        return self.finish(results)

    def check(self, data, tmp_path, steps=0):
        """On cpu, and in ONNX Runtime once it is saved."""
        want = litert(data, self.feed)
        model = wb.load(data)
        feed = {info.name: x for info, x in zip(model.inputs, self.feed, strict=True)}
        assert_same(list(model.compile(backends=["cpu"]).run(feed)), want, steps)
        model.save(tmp_path / "saved.onnx")
        assert_same(run_saved(tmp_path / "saved.onnx", feed), want, steps)


def gates(make, coupled):
    return [-1 if coupled else make(), make(), make(), make()]


def sequence(time_major, width=INPUTS):
    return (STEPS, BATCH, width) if time_major else (BATCH, STEPS, width)


@pytest.mark.parametrize("hybrid", HYBRID)
@pytest.mark.parametrize(
    ("parts", "norm", "options"),
    [
        ({}, False, {}),
        ({"coupled": True, "peepholes": True}, False, {"time_major": True, "fused_activation_function": "RELU"}),
        ({}, False, {"cell_clip": 10.0, "proj_clip": 0.1}),
        ({"peepholes": True, "projection": 6}, True, {"cell_clip": 0.4, "proj_clip": 1.3}),
        ({"coupled": True, "peepholes": True}, True, {"fused_activation_function": "RELU_N1_TO_1"}),
    ],
)
def test_an_lstm_over_a_sequence(tmp_path, hybrid, parts, norm, options):
    f = File(hybrid)
    x = f.given(*sequence(options.get("time_major")))
    norms = gates(lambda: f.floats(SIZE), parts.get("coupled")) if norm else [-1] * 4
    operands = [x, *f.lstm(**parts), f.state(parts.get("projection", SIZE)), f.state(SIZE), *norms]
    f.check(f.done("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM", operands, **options), tmp_path)


def test_weights_that_older_files_label_as_unsigned(tmp_path):
    f = File("symmetric", np.uint8)
    operands = [f.given(*sequence(False)), *f.lstm(), f.state(SIZE), f.state(SIZE)]
    f.check(f.done("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM", operands), tmp_path)


@pytest.mark.parametrize("hybrid", HYBRID[:2])
def test_one_step(tmp_path, hybrid):
    f = File(hybrid)
    f.check(f.done("LSTM", "LSTM", [f.given(BATCH, INPUTS), *f.lstm(), f.state(SIZE), f.state(SIZE)]), tmp_path)
    f = File(hybrid)
    f.check(f.done("RNN", "RNN", [f.given(BATCH, INPUTS), *f.rnn()], fused_activation_function="RELU"), tmp_path)


def test_the_basic_lstm_has_its_states_as_inputs_and_outputs(tmp_path):
    f = File()
    x, hidden, cell = (f.given(BATCH, size) for size in (INPUTS, SIZE, SIZE))
    results = [f.tensor() for _ in range(4)]
    operands = [x, hidden, f.floats(4 * SIZE, INPUTS + SIZE), f.floats(4 * SIZE), cell]
    f.operator("LSTM", operands, results, "LSTM", kernel_type=1, fused_activation_function="TANH")
    f.check(f.finish(results[:2]), tmp_path)


@pytest.mark.parametrize("hybrid", HYBRID)
@pytest.mark.parametrize("activation", ["NONE", "TANH", "RELU6"])
def test_an_rnn_over_a_sequence(tmp_path, hybrid, activation):
    f = File(hybrid)
    options = {"fused_activation_function": activation, "time_major": activation == "TANH"}
    operands = [f.given(*sequence(options["time_major"])), *f.rnn()]
    f.check(f.done("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN", operands, **options), tmp_path)


# LiteRT contradicts itself in three cases, which are left out: an LSTM with merged outputs and the batch first,
# a hybrid RNN with time first, and an RNN with an auxiliary input alone and the batch first.
BOTH_WAYS = [
    (None, None, True, True),
    (None, "with weights", False, True),
    (None, "alone", True, True),
    ("symmetric", "with weights", False, False),
]


@pytest.mark.parametrize(("hybrid", "auxiliary", "merged", "time_major"), BOTH_WAYS)
def test_a_bidirectional_lstm(tmp_path, hybrid, auxiliary, merged, time_major):
    f = File(hybrid)
    operands = [f.given(*sequence(time_major)), *f.lstm(peepholes=True), *f.lstm(peepholes=True)]
    operands += [f.state(SIZE) for _ in range(4)]
    operands.append(f.given(*sequence(time_major)) if auxiliary else -1)
    operands += [f.weights(SIZE, INPUTS) if auxiliary == "with weights" else -1 for _ in range(8)]
    options = {"merge_outputs": merged, "time_major": time_major}
    f.check(
        f.done("BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTM", operands, 2 - merged, **options), tmp_path
    )


@pytest.mark.parametrize(("hybrid", "auxiliary", "merged", "time_major"), [*BOTH_WAYS, (None, None, True, False)])
def test_a_bidirectional_rnn(tmp_path, hybrid, auxiliary, merged, time_major):
    f = File(hybrid)
    backward_size = SIZE if auxiliary else 2
    operands = [f.given(*sequence(time_major)), *f.rnn(), *f.rnn(backward_size)]
    operands.append(f.given(*sequence(time_major)) if auxiliary else -1)
    operands += [f.weights(SIZE, INPUTS) if auxiliary == "with weights" else -1 for _ in range(2)]
    options = {"merge_outputs": merged, "time_major": time_major}
    f.check(f.done("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNN", operands, 2 - merged, **options), tmp_path)


@pytest.mark.parametrize(
    ("reach", "coupled", "whole"), [(1, False, False), (12, False, False), (1, True, False), (1, False, True)]
)
def test_an_lstm_of_integers_is_within_two_steps(tmp_path, reach, coupled, whole):
    """With an input of a wide `reach`, the gates' 16-bit sums saturate. A `whole` one has norms and a projection."""
    f = File("symmetric")
    f.feed.append(f.rng.integers(-128, 128, sequence(False), np.int8))
    step = reach / 128
    hidden = (1 / 128, -3)

    def integers(dtype, scale, reach=1):
        return f.weight(np.int64(f.random(SIZE) * reach / scale).astype(dtype), quant=(scale, 0))

    operands = [f.input("int8", sequence(False), quant=(step, 5)), *f.lstm(coupled=coupled, projection=SIZE * whole)]
    operands[12:16] = gates(lambda: integers(np.int32, 2**-22 if whole else step * 0.008), coupled)
    operands[17] = integers(np.int32, 0.008 / 128, 0.2) if whole else -1
    operands += [f.state(SIZE, "int8", hidden), f.state(SIZE, "int16", (2**-11, 0))]
    operands += gates(lambda: integers(np.int16, 2**-12), coupled) if whole else [-1] * 4
    y = f.tensor("int8", quant=hidden)
    options = {"fused_activation_function": "TANH", "cell_clip": 10.0, "proj_clip": 0.4 * whole}
    f.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [y], "UnidirectionalSequenceLSTM", **options)
    sums = [f.tensor("int16", (0,), quant=(2**-12, 0)) for _ in range(4)]
    f.graph.operators[0].intermediates = [*sums, f.tensor("int8", (0,), quant=(1 / 128, 0) if whole else hidden)]
    f.check(f.finish([y]), tmp_path, steps=2)


def test_a_missing_tensor_is_named():
    f = File()
    operands = [f.given(*sequence(False)), *f.lstm(), f.state(SIZE), f.state(SIZE)]
    operands[6] = -1
    with pytest.raises(wb.ModelError, match="one of a gate's tensors is missing"):
        wb.load(f.done("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM", operands))


def test_steps_that_pass_a_state_through_one_variable_are_refused():
    f = File()
    operands = [f.given(BATCH, INPUTS), *f.rnn()]
    f.operator("RNN", operands, [f.tensor()], "RNN")
    with pytest.raises(wb.UnsupportedError, match="overwrites its state 't4'"):
        wb.load(f.done("RNN", "RNN", operands)).compile()
