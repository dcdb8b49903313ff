"""The kernel for recurrent layers, against their meaning in NumPy."""

import numpy as np
import pytest

import workbench as wb
from tests.cpu.guarded import check
from tests.graphs import Sketch
from workbench import ops
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.operators import recurrent
from workbench.formats.onnx.lowerings.recurrent import ACTIVATIONS
from workbench.ops.recurrent import GateFunction

STATES = ("lengths", "hidden")
WHOLE_LSTM = (*STATES, "cell", "peepholes", "norm_scale", "norm_bias", "projection", "projection_bias")
LAYERS = {
    "rnn": (ops.RNN, {"extras": STATES, "clip": 1.5}),
    "gru": (ops.GRU, {"extras": STATES}),
    "gru with a late reset": (ops.GRU, {"extras": ("reset_bias",), "linear_before_reset": True}),
    "lstm": (ops.LSTM, {}),
    "coupled lstm": (ops.LSTM, {"extras": ("cell", "peepholes"), "coupled": True, "clip": 1.0}),
    "whole lstm": (ops.LSTM, {"extras": WHOLE_LSTM, "cell_clip": 0.9, "hidden_range": (-0.7, 0.8)}),
}


def layer(s, op, steps, batch, constant=True):
    ways, size = op.directions, op.size
    width = size + 3 if "projection" in op.extras else size

    def weights(*shape):
        array = s.random(ways, *shape, scale=0.7 / np.sqrt(shape[-1]) if len(shape) > 1 else 0.5)
        return array if constant else s.given(array)

    extras = {
        "lengths": lambda: s.given(s.rng.integers(0, steps + 1, batch).astype(np.int32).clip(int(batch == 1))),
        "hidden": lambda: s.input(ways, batch, width),
        "cell": lambda: s.input(ways, batch, size),
        "reset_bias": lambda: weights(size),
        "peepholes": lambda: weights(3 * size),
        "norm_scale": lambda: weights(4 * size),
        "norm_bias": lambda: weights(4 * size),
        "projection": lambda: weights(width, size),
        "projection_bias": lambda: weights(width),
    }
    shares = s.input(steps, batch, ways * op.gates * size)
    return s.add_many(op, shares, weights(op.gates * size, width), *(extras[name]() for name in op.extras))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("size", "batch", "direction", "constant"),
    [
        (3, 1, "forward", True),
        (LANES, 7, "reverse", False),
        (4 * LANES + 1, 2, "bidirectional", False),
        (2 * LANES - 1, 2 * recurrent.MOST_ROWS + 1, "bidirectional", True),
    ],
)
def test_sizes_around_every_edge(name, size, batch, direction, constant):
    kind, settings = LAYERS[name]
    s = Sketch()
    assert kind.__name__.lower() in check(s, *layer(s, kind(size, direction, **settings), 4, batch, constant))


@pytest.mark.parametrize("name", [*ACTIVATIONS, "Clip"])
def test_activations(name):
    s = Sketch()
    check(s, *layer(s, ops.RNN(LANES + 1, activations=(GateFunction(name, 0.3, 0.6),)), 3, 1))


@pytest.mark.parametrize("settings", [{"rounding": "symmetric"}, {"rounding": "asymmetric"}, {"hidden_step": 1 / 128}])
def test_rounded_states(settings):
    s = Sketch()
    check(s, *layer(s, ops.LSTM(LANES + 2, extras=("projection",), **settings), 4, 2))


@pytest.mark.parametrize("rounding", ["symmetric", "asymmetric"])
@pytest.mark.parametrize(("kind", "size", "batch"), [(ops.LSTM, LANES + 1, 1), (ops.GRU, 3, 7)])
def test_weights_on_steps_are_multiplied_as_integers(kind, size, batch, rounding):
    s = Sketch()
    steps = s.rng.uniform(0.001, 0.002, (2, kind.gates * size)).astype(np.float32)
    steps[0, 0] = 0
    weights = s.rng.integers(-255, 256, (*steps.shape, size)).astype(np.float32) * steps[..., None]
    op = kind(size, "bidirectional", rounding=rounding, extras=("weight_steps",))
    check(s, *s.add_many(op, s.input(4, batch, steps.size), weights, steps))


def test_a_long_sequence_is_several_steps_so_that_ctrl_c_is_heard(monkeypatch):
    monkeypatch.setattr(recurrent, "TASK_MACS", 40_000)
    s = Sketch()
    results = layer(s, ops.LSTM(5, "bidirectional", extras=(*STATES, "cell")), 11, 3)
    assert check(s, *results) == ["lstm"] * 4
    assert sum(step.macs for step in s.session(*results).plan.steps) == 11 * 3 * 2 * 20 * 5


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("length", [-1, 5])
def test_a_length_outside_the_sequence_is_named(backend, length):
    s = Sketch()
    session = s.session(*layer(s, ops.GRU(2, extras=("lengths",)), 4, 1), backends=[backend])
    with pytest.raises(wb.InputError, match=f"length is {length}, but must be from 0 to 4"):
        session.run(s.feed | {"x1": np.int32([length])})


def test_a_nan_reaches_all_later_steps_of_its_own_sequence():
    s = Sketch()
    y, _, _ = layer(s, ops.LSTM(3), 4, 2)
    s.feed["x0"][1, 0] = np.nan
    (got,) = s.session(y).run(s.feed)
    assert np.isnan(got).any((1, 3)).tolist() == [[False, False], *[[True, False]] * 3]
