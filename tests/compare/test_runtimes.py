"""Sessions of other runtimes, as either side of a comparison."""

import numpy as np
import pytest
from onnxruntime import quantization

import workbench as wb
from tests.compare.test_pairing import X, cnn, in_the_middle
from tests.quantization.networks import damaged, error, network, pictures


@pytest.mark.parametrize(
    "runtimes", [("workbench", "onnxruntime"), ("onnxruntime", "workbench"), ("onnxruntime", "openvino")]
)
def test_runtimes_agree_on_one_model_and_a_change_is_named(runtimes):
    def compared(first, second):
        return wb.compare(first.compile(runtime=runtimes[0]), second.compile(runtime=runtimes[1]), X)

    model = cnn()
    same = compared(model, model)
    assert same.first is None and len(same.layers) == 10 and 0 < same.error < 1e-5
    changed = compared(model, cnn("other/", fold=True, change=in_the_middle(epsilon=0.1)))
    assert [layer.name for layer in changed.layers if layer.differs] == ["norm1"]
    assert changed.first.effect == pytest.approx(changed.error, rel=0.02)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_advice_is_measured_in_the_second_sessions_runtime(runtime):
    model, inputs = network(), pictures(2)
    int8 = wb.quantize(model, pictures(8), method="mse", weight_bits=7)
    comparison = wb.compare(model, damaged(int8, ["depthwise/weights"], 1.5).compile(runtime=runtime), inputs)
    assert comparison.ranked[0].name == "depthwise" and runtime in comparison.title
    advice = comparison.advise(comparison.error / 2)
    assert (advice.nodes, advice.met) == (("depthwise",), True)
    theirs, truth = advice.model.compile(runtime=runtime), model.compile()
    actual, expected = (np.concatenate([each.run(x)[0] for x in inputs]) for each in (theirs, truth))
    assert advice.error == pytest.approx(error(actual, expected), rel=1e-6)


def test_a_model_with_dynamic_ranges_gets_advice(rng, tmp_path):
    b = wb.Builder()
    x = b.input("x", [8, 32])
    for name in ("first", "uneven", "last"):
        weights = rng.standard_normal((32, 32), np.float32)
        weights[:, 0] *= 60 if name == "uneven" else 1  # one scale serves all the columns
        x = b.op("Tanh", b.op("MatMul", x, weights / 8, name=name))
    model = b.build(x)
    model.save(tmp_path / "float.onnx")
    quantization.quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx")
    session = wb.load(tmp_path / "int8.onnx").compile(runtime="onnxruntime")
    comparison = wb.compare(model, session, rng.standard_normal((8, 32), np.float32))
    assert "Most of the error comes from 'uneven'" in comparison.verdict()
    assert comparison.advise(comparison.error * 0.7).nodes == ("uneven",)
