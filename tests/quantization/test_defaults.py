"""What `method="auto"` does about outliers and fragile layers, what the result says, and what `keep_float` takes."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.formats.tflite.oracle import Case, Tensor
from tests.quantization.networks import error, network, pictures, tokens, transformer
from workbench.analysis.calibration import Calibration
from workbench.analysis.quantize.weights import compensated, nearest
from workbench.graph.modules import Modules
from workbench.graph.source import Module


def statement(model):
    return model.metadata.properties["quantization"]


def in_float(model):
    return model.metadata.properties["quantization.float"].splitlines()


def error_on(inputs, model, int8):
    outputs = [[session.run(x)[0] for x in inputs] for session in (int8.compile(), model.compile())]
    return error(*outputs)


@pytest.mark.filterwarnings("ignore:.*large error")
def test_outlying_channels_move_into_the_weights():
    model = transformer(outlier=60)
    statistics = wb.calibrate(model, tokens(8))
    auto, plain = (wb.quantize(model, statistics, method=method) for method in ("auto", "minmax"))
    assert not in_float(auto)
    assert error_on(tokens(2, seed=1), model, auto) < error_on(tokens(2, seed=1), model, plain) / 3
    (x,) = tokens(1)
    ours, exact = (each.compile().trace(x, ["block0.norm"])["block0.norm"] for each in (auto, model))
    np.testing.assert_allclose(ours, exact, rtol=1e-4, atol=1e-4)  # a tensor that keeps its name keeps its meaning


def fragile():
    """The first layer's result carries its news on a large offset, which the second takes off."""
    rng, b = np.random.default_rng(0), wb.Builder()
    same = np.eye(4, dtype="f4")[..., None, None]
    x = b.conv(b.input("x", [1, 4, 8, 8]), same, np.full(4, 300, "f4"), name="lift")
    x = b.conv(x, same, np.full(4, -300, "f4"), name="drop")
    for at, channels in enumerate([4, 128, 128]):
        x = b.relu(b.conv(x, rng.normal(size=(128, channels, 3, 3)).astype("f4"), pads=1, name=f"wide{at}"))
    return b.build(x), list(rng.standard_normal((8, 1, 4, 8, 8), np.float32))


def test_what_would_wreck_the_result_stays_in_float_and_is_named():
    model, inputs = fragile()
    with pytest.warns(UserWarning, match="large error"):
        wb.quantize(model, inputs[:6], method="mse")
    int8 = wb.quantize(model, inputs[:6])
    assert in_float(int8) == ["lift", "drop"] and error_on(inputs[6:], model, int8) < 0.05
    assert "3 of 5 layers with weights in int8; in float: 'lift', 'drop'" in repr(int8)


def test_the_stated_error_is_of_inputs_that_did_not_calibrate(tmp_path):
    model = network()
    statistics = wb.calibrate(model, pictures(8))
    held_back = [sample.arrays[0] for sample in statistics.samples[:2]]
    others = [x for x in pictures(8) if not any(np.array_equal(x, each) for each in held_back)]
    used = statistics.without(2).histograms["image"]
    assert (used.total, used.low, used.high) == (np.size(others), np.min(others), np.max(others))
    wb.quantize(model, statistics).save(tmp_path / "int8.onnx")
    int8 = wb.load(tmp_path / "int8.onnx")
    measured = f"{100 * error_on(held_back, model, int8):.2g}%"
    assert statement(int8).endswith(f"error is {measured}, on 2 inputs that did not calibrate it.")
    assert statement(wb.quantize(model, pictures(1))).endswith("on 1 input that calibrated it.")


def test_an_outlier_is_clipped_only_if_the_output_does_not_need_it(rng):
    def top(needed):
        """The Relu passes nothing but the outlier. Tanh alone gives the same for 20 as for 5."""
        b = wb.Builder()
        y = b.conv(b.input("x", [1, 1, 700, 700]), np.ones((1, 1, 1, 1), "f4"))
        int8 = wb.quantize(b.build(b.tanh(y / 20) * b.relu(y - 5) if needed else b.tanh(y)), [x])
        return 255 * int8.graph.tensors["x/quantized"].type.quant.scale[0]

    x = rng.uniform(0, 1, (1, 1, 700, 700)).astype("f4")
    x[0, 0, 0, 0] = 20
    assert top(needed=True) > 19.5 > top(needed=False)


def test_compensated_rounding_errs_less_on_alike_inputs_and_keeps_the_limits(rng):
    x = rng.normal(size=(2000, 6)) @ rng.normal(size=(6, 64)) + 0.1 * rng.normal(size=(2000, 64))
    steps = rng.uniform(-64, 64, (1, 64, 30)).astype("f4")
    steps[0, :2] = 64.4
    better = compensated(steps, (127, 128), (x.T @ x)[None, None], len(x))
    plain = nearest(steps, (127, 128))
    assert np.linalg.norm(x @ (better - steps)[0]) < 0.6 * np.linalg.norm(x @ (plain - steps)[0])
    assert np.abs(better.astype(int)).reshape(32, 2, 30).sum(1).max() == 128


def test_a_model_with_no_gradient_is_quantized_too(rng):
    b = wb.Builder()
    x = b.conv(b.input("x", [1, 4, 8, 8]), rng.normal(size=(4, 4, 1, 1)))
    x = b.op("LpNormalization", b.op("Det", b.reshape(x, [1, 64, 2, 2])))
    model = b.build(b.dense(x, rng.normal(size=(64, 4))))
    inputs = list(rng.standard_normal((9, 1, 4, 8, 8), np.float32))
    assert error_on(inputs[8:], model, wb.quantize(model, inputs[:8])) < 0.1


def test_a_dynamic_range_model_gets_fixed_ranges_in_place_of_its_own(rng):
    x = rng.standard_normal((3, 16), np.float32)
    weights = Tensor(rng.integers(-127, 128, (8, 16), np.int8), (0.01, 0), constant=True)
    model = wb.load(Case("FULLY_CONNECTED", Tensor(x), weights, None, table="FullyConnected").file())
    int8 = wb.quantize(model, [x])
    assert {node.op_type for node in int8.source.nodes} == {"QuantizeLinear", "DequantizeLinear", "MatMul", "Add"}
    assert error_on([x], model, int8) < 0.02


def test_statistics_without_inputs_still_serve():
    """As they were pickled before they held any."""
    model = network()
    new = wb.calibrate(model, pictures(4))
    old = Calibration.__new__(Calibration)
    vars(old).update(histograms=new.histograms, levels=new.levels, count=4)
    old = pickle.loads(pickle.dumps(old))
    int8 = wb.quantize(model, old)
    assert "not measured" in statement(int8) and error_on(pictures(2, seed=1), model, int8) < 0.03
    assert (old + new).count == 8 and "did not calibrate" in statement(wb.quantize(model, old + new))


@pytest.fixture(scope="module")
def with_modules():
    source = transformer().source

    def modules(name):
        block, _, part = name.partition("/")[0].partition(".")
        kind = "LayerNorm" if part == "norm" else "Linear"
        return (Module(block, "Block"), Module(f"{block}.{part}", kind)) if part else ()

    model = wb.Model(replace(source, nodes=tuple(replace(n, modules=modules(n.name)) for n in source.nodes)))
    return model, wb.calibrate(model, tokens(2))


@pytest.mark.parametrize(
    ("given", "count"), [("block1", 2), ("*.up", 2), ("block?.d*", 2), ("Linear", 4), ("matmul", 4), ("Add", 0)]
)
def test_keep_float_takes_modules_patterns_and_operator_types(with_modules, given, count):
    int8 = wb.quantize(*with_modules, keep_float=given, method="mse")
    matrices = [x.data.dtype.name for x in int8.source.tensors.values() if x.data is not None and x.data.ndim == 2]
    assert matrices.count("float32") == len(in_float(int8)) == count and len(matrices) == 4


def test_the_file_keeps_the_modules_and_each_has_one_result(with_modules, tmp_path):
    model, statistics = with_modules
    wb.quantize(model, statistics).save(tmp_path / "int8.onnx")
    int8 = wb.load(tmp_path / "int8.onnx")
    assert Modules(int8.source).types == Modules(model.source).types
    assert all(node.module for node in int8.source.nodes if node.op_type.endswith("Linear"))
    paths = ["block0.norm", "block0.up", "block1.down"]
    ours, exact = (each.compile().trace(tokens(1)[0], paths) for each in (int8, model))
    assert all(error(ours[path], exact[path]) < 0.05 for path in paths)
