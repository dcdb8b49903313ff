"""Recurrent layers, held to OpenVINO."""

import numpy as np
import pytest

from tests.formats.openvino.oracle import check, layer, numbers

USUAL = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
LAYERS = [
    ("LSTM", {}),
    ("LSTM", {"clip": 0.7, "activations": ["sigmoid", "relu", "tanh"]}),
    ("GRU", {"linear_before_reset": False}),
    ("GRU", {"linear_before_reset": True}),
    ("GRU", {"linear_before_reset": True, "clip": 0.7}),
    ("RNN", {}),
    ("RNN", {"activations": ["relu"], "clip": 0.7}),
]


def parts(kind, settings, *ways):
    """The attributes and the weights of a layer of size 4, on 3 inputs."""
    rows = 4 * GATES[kind]
    usual = {"hidden_size": 4, "clip": 0.0, "activations": USUAL[kind], "activations_alpha": [], "activations_beta": []}
    biases = rows + 4 * settings.get("linear_before_reset", False)
    return usual | settings, [numbers(*ways, rows, 3), numbers(*ways, rows, 4), numbers(*ways, biases)]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("kind", "settings"), LAYERS)
def test_sequences(tmp_path, kind, settings, direction):
    ways = 1 + (direction == "bidirectional")
    attributes, weights = parts(kind, settings | {"direction": direction}, ways)
    states = [numbers(2, ways, 4), numbers(2, ways, 4, low=-1, high=1)][: 1 + (kind == "LSTM")]
    inputs = numbers(2, 5, 3), *states, np.array([5, 3])
    check(tmp_path, lambda *given: layer(f"{kind}Sequence", *given, *weights, **attributes), *inputs)


@pytest.mark.parametrize(("kind", "settings"), LAYERS)
def test_cells(tmp_path, kind, settings):
    attributes, weights = parts(kind, settings)
    states = [numbers(2, 4), numbers(2, 4, low=-1, high=1)][: 1 + (kind == "LSTM")]
    check(tmp_path, lambda *given: layer(f"{kind}Cell", *given, *weights, **attributes), numbers(2, 3), *states)


def test_a_sequence_may_be_long_and_its_length_open(tmp_path):
    attributes, weights = parts("GRU", {"direction": "forward", "linear_before_reset": True}, 1)

    def build(x):
        length = layer("Gather", layer("ShapeOf", x, output_type="i64"), [1], 0, batch_dims=0)
        return layer("GRUSequence", x, numbers(1, 1, 4), length, *weights, **attributes)

    assert len(check(tmp_path, build, numbers(1, 1100, 3), open_axes=(1,)).graph.nodes) < 20
