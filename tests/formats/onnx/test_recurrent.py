"""LSTM, GRU and RNN, held to ONNX Runtime as they are read, and as they are saved again."""

import numpy as np
import onnx
import pytest

import workbench as wb
from tests.formats.onnx.oracle import assert_agrees, assert_same, load, model_of, onnxruntime_run, random_feed

CPU = ["cpu"]
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def weights_for(rng, kind, ways=1, size=3, batch=4):
    rows = GATES[kind] * size
    shapes = {"w": (rows, 2), "r": (rows, size), "b": (2 * rows,), "h0": (batch, size), "c0": (batch, size)}
    shapes["p"] = (3 * size,)
    return {name: rng.standard_normal((ways, *shape), np.float32) for name, shape in shapes.items()}


def assert_saved_alike(model, feed, path, **tolerance):
    """Returns the saved operators."""
    load(model).save(path)
    saved = onnx.load(path)
    onnx.checker.check_model(saved, full_check=True)
    assert_same(onnxruntime_run(saved, feed), onnxruntime_run(model, feed), **tolerance)
    return [node.op_type for node in saved.graph.node]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "options", "activations"),
    [
        ("RNN", "clip = 0.8", '"Softsign"'),
        ("GRU", "linear_before_reset = 1", '"Sigmoid", "Relu"'),
        ("GRU", "clip = 0.8", '"Sigmoid", "Tanh"'),
        ("LSTM", "activation_alpha = [0.3, 0.1], activation_beta = [0.4, 0.6]", '"HardSigmoid", "Tanh", "Relu"'),
        ("LSTM", "input_forget = 1, clip = 0.8", '"Sigmoid", "Tanh", "Tanh"'),
    ],
)
def test_lengths_and_attributes(rng, tmp_path, direction, kind, options, activations):
    ways = 1 + (direction == "bidirectional")
    states = "h, c" if kind == "LSTM" else "h"
    attributes = f'hidden_size = 3, direction = "{direction}", activations = [{", ".join([activations] * ways)}]'
    body = f"y, {states} = {kind}<{attributes}, {options}>(x, w, r, b, n, h0{', c0, p' if kind == 'LSTM' else ''})"
    model = model_of(f"(float[T,4,2] x, int32[4] n) => (y, {states})", body, **weights_for(rng, kind, ways))
    feed = {"x": rng.standard_normal((5, 4, 2), np.float32), "n": np.int32([5, 2, 0, 4])}
    for backends in CPU, ["reference"]:
        assert_agrees(model, feed, backends=backends)
    assert {kind} == set(assert_saved_alike(model, feed, tmp_path / "m.onnx")) - {"Unsqueeze", "Greater", "Where"}


def test_batch_first_is_time_first_transposed(rng):
    """ONNX Runtime has no kernel for `layout`."""
    weights = weights_for(rng, "LSTM", 2)
    body = 'y, h, c = LSTM<hidden_size = 3, direction = "bidirectional", layout = {}>(x, w, r, b, "", h0, c0)'
    x = rng.standard_normal((5, 4, 2), np.float32)
    y, *states = onnxruntime_run(model_of("(float[5,4,2] x) => (y, h, c)", body.format(0), **weights), {"x": x})
    weights |= {name: weights[name].swapaxes(0, 1) for name in ("h0", "c0")}
    model = load(model_of("(float[4,5,2] x) => (y, h, c)", body.format(1), **weights))
    got = model.compile(backends=CPU).run(x.swapaxes(0, 1))
    assert_same(got, [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)])


def test_weights_may_be_inputs(rng, tmp_path):
    signature = "(float[T,B,2] x, float[1,9,2] w, float[1,9,3] r, float[1,18] b) => (y)"
    model = model_of(signature, "y = GRU<hidden_size = 3, linear_before_reset = 1>(x, w, r, b)")
    feeds = [random_feed(load(model), rng, size) for size in (1, 4)]
    assert_agrees(model, *feeds, backends=CPU)
    assert_saved_alike(model, feeds[1], tmp_path / "m.onnx")


def test_weights_behind_a_dequantize_are_packed_once(rng, tmp_path):
    weights = {name: rng.integers(-127, 128, (1, 12, size), np.int8) for name, size in (("wq", 2), ("rq", 3))}
    body = "w = DequantizeLinear(wq, s) r = DequantizeLinear(rq, s) y = LSTM<hidden_size = 3>(x, w, r)"
    model = model_of("(float[5,1,2] x) => (y)", body, s=np.float32(0.01), **weights)
    feed = random_feed(load(model), rng)
    assert [step.kernel for step in assert_agrees(model, feed, backends=CPU).plan.steps] == ["matmul", "lstm"]
    assert "DequantizeLinear" in assert_saved_alike(model, feed, tmp_path / "m.onnx")


@pytest.mark.parametrize("scales", [(2,), (2, 12)], ids=["for each direction", "for each filter"])
def test_dynamic_quantize_lstm_rounds_as_onnx_runtime_does(rng, tmp_path, scales):
    """The weights have 7 bits, since with 8 its sums saturate on some processors."""
    weights = {name: rng.integers(-63, 64, (2, size, 12), np.int8) for name, size in (("w", 2), ("r", 3))}
    weights |= {"s": rng.uniform(0.01, 0.03, scales).astype(np.float32), "z": np.zeros(scales, np.int8)}
    layer = 'com.microsoft.DynamicQuantizeLSTM<hidden_size = 3, direction = "bidirectional">'
    body = f'y, h, c = {layer}(x, w, r, b, "", "", "", "", s, z, s, z)'
    model = model_of("(float[T,1,2] x) => (y, h, c)", body, b=weights_for(rng, "LSTM", 2)["b"], **weights)
    feed = {"x": rng.standard_normal((6, 1, 2), np.float32)}
    for backends in CPU, ["reference"]:
        steps = assert_agrees(model, feed, backends=backends).plan.steps
        assert any("IntegerMatMul" in step.ops for step in steps)
    assert "Loop" in assert_saved_alike(model, feed, tmp_path / "m.onnx")


def test_it_is_one_product_and_one_loop_whose_multiplications_are_counted(rng):
    body = """
        y = LSTM<hidden_size = 3, direction = "bidirectional">(x, w, r, b)
        t = Transpose<perm = [0, 2, 1, 3]>(y)
        joined = Reshape(t, shape)
        z = Relu(joined)
    """
    model = model_of("(float[50,4,2] x) => (z)", body, shape=[0, 0, -1], **weights_for(rng, "LSTM", 2))
    steps = assert_agrees(model, random_feed(load(model), rng), backends=CPU).plan.steps
    assert [(step.kernel, step.macs) for step in steps[:2]] == [("matmul", 200 * 24 * 2), ("lstm", 200 * 24 * 3)]
    assert len(steps) == 3, "the directions are joined without a copy"


@pytest.mark.parametrize(
    ("attributes", "error", "words"),
    [
        ("hidden_size = 4", wb.ModelError, r"must be \[1, 16, inputs\]"),
        ('direction = "bidirectional"', wb.ModelError, r"must be \[2, 12, inputs\]"),
        ('activations = ["Tanh"]', wb.ModelError, "needs 3 activations"),
        ('activations = ["Gelu", "Tanh", "Tanh"]', wb.UnsupportedError, "'Gelu' is not supported"),
    ],
)
def test_what_does_not_fit_is_named(rng, attributes, error, words):
    model = model_of("(float[5,4,2] x) => (y)", f"y = LSTM<{attributes}>(x, w, r)", **weights_for(rng, "LSTM"))
    with pytest.raises(error, match=words):
        load(model).compile()


def test_a_gradient_is_refused_by_name(rng):
    model = load(model_of("(float[5,4,2] x) => (y)", "y = GRU(x, w, r)", **weights_for(rng, "GRU")))
    with pytest.raises(wb.UnsupportedError, match=r"a gradient cannot pass through these nodes:\s+GRU"):
        model.compile().gradients(random_feed(model, rng), 0, 0)
