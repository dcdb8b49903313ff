import pickle
from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from PIL import Image

import workbench as wb
from tests.quantization.networks import error, network, pictures
from workbench.analysis.calibration import calibrate

PRODUCTS = {"stem", "depthwise", "project", "head", "scores"}


@pytest.fixture(scope="module")
def model():
    return network()


@pytest.fixture(scope="module")
def int8(model):
    return wb.quantize(model, iter(pictures(16)))


def in_integers(model, x):
    session = model.compile()
    session.run(x)
    return {name for step in session.plan.steps if step.precision == "int8" for name in step.origin}


def in_onnx_runtime(model, x, folder):
    """Its outputs, and how many operators of each kind it ran."""
    model.save(path := folder / "int8.onnx")
    onnx.checker.check_model(path, full_check=True)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "ran.onnx")
    outputs = ort.InferenceSession(path, options).run(None, {model.inputs[0].name: x})
    return outputs, Counter(node.op_type for node in onnx.load(folder / "ran.onnx").graph.node)


def one_layer(weights, bias=None):
    b = wb.Builder()
    return b.build(b.conv(b.input("x", [1, weights.shape[1], None, None]), weights, bias, name="conv"))


def weights_of(model):
    return [x.data for x in model.source.tensors.values() if x.data is not None and x.data.ndim == 4]


def test_it_runs_in_integers_close_to_float_at_another_size(model, int8):
    x = np.concatenate(pictures(2, seed=5, size=24))
    assert in_integers(int8, x) >= PRODUCTS | {"sum", "pool"}
    assert 0 < error(int8.compile().run(x)[0], model.compile().run(x)[0]) < 0.02


def test_names_sizes_and_metadata_are_kept(model, int8):
    assert (int8.name, int8.inputs, int8.outputs) == (f"{model.name}_int8", model.inputs, model.outputs)
    assert int8.metadata.labels == model.metadata.labels
    kinds = {node.name: node.op_type for node in int8.source.nodes}
    assert [kinds[name] for name in ("stem", "stem_relu", "scores")] == ["Conv", "Relu", "MatMul"]
    assert "HardSwish" in kinds.values() and "BatchNormalization" not in kinds.values()
    (x,) = pictures(1)
    rounded, exact = (each.compile().trace(x, ["sum_relu"])["sum_relu"] for each in (int8, model))
    assert len(np.unique(rounded)) <= 256 and error(rounded, exact) < 0.03


def test_it_pickles_and_onnx_runtime_runs_it_in_integers(int8, tmp_path):
    (x,) = pictures(1, seed=3)
    ours = pickle.loads(pickle.dumps(int8)).compile().run(x)[0]
    (theirs,), ran = in_onnx_runtime(int8, x, tmp_path)
    assert (ran["QLinearConv"], ran["QLinearAdd"], ran["Conv"]) == (4, 1, 0)
    assert error(ours, theirs) < 0.005
    assert np.array_equal(wb.load(tmp_path / "int8.onnx").compile().run(x)[0], ours)


def test_scales_are_those_of_a_hand_calculation():
    weights = np.array([[1.27, -0.5], [0.02, 0.254]], "f4").reshape(2, 2, 1, 1)
    x = np.array([-1, 4.1, 0, 1], "f4").reshape(1, 2, 1, 2)
    int8 = wb.quantize(one_layer(weights), x, method="minmax")
    quant = int8.graph.tensors["x/quantized"].type.quant
    assert (quant.scale[0], quant.zero_point[0]) == (pytest.approx(0.02), 50)
    # Each filter's two magnitudes sum to 128: 128 * 1.27 / 1.77 is 91.8, and 128 * 0.02 / 0.274 is 9.3.
    assert weights_of(int8)[0].ravel().tolist() == [92, -36, 9, 119]
    full = wb.quantize(one_layer(weights), x, method="minmax", weight_bits=8)
    assert weights_of(full)[0].ravel().tolist() == [127, -50, 10, 127]
    shared = wb.quantize(one_layer(weights), x, method="minmax", per_channel=False, weight_bits=7)
    assert weights_of(shared)[0].ravel().tolist() == [63, -25, 1, 13]


def test_the_methods_treat_an_outlier_differently(rng):
    x = rng.uniform(0, 1, (1, 1, 1000, 1000)).astype("f4")
    x[0, 0, 0, 0] = 20
    model = one_layer(np.ones((1, 1, 1, 1), "f4"))
    statistics = calibrate(model, x)

    def top(method):
        return 255 * wb.quantize(model, statistics, method=method).graph.tensors["x/quantized"].type.quant.scale[0]

    # Rounding costs 1e6 * (top / 255) ** 2 / 12 and clipping (20 - top) ** 2, whose sum is least at 8.77.
    assert [top("minmax"), top("percentile"), top("mse")] == pytest.approx([20, 1, 8.77], rel=0.05)


def test_the_bias_makes_up_for_weights_that_all_round_down(rng):
    weights = np.array([1] + [0.003] * 63, "f4").reshape(1, 64, 1, 1)  # all but the first become zero
    model, x = one_layer(weights), rng.uniform(0, 1, (1, 64, 20, 20)).astype("f4")
    lost = wb.quantize(model, x).compile().run(x)[0] - model.compile().run(x)[0]
    assert abs(lost.mean()) < 0.05 * 63 * 0.003 * x.mean()


def test_a_dead_filter_keeps_its_bias(rng):
    weights = np.array([1, 1e-12, 0], "f4").reshape(3, 1, 1, 1)
    x = rng.uniform(0, 1, (1, 1, 4, 4)).astype("f4")
    int8 = wb.quantize(one_layer(weights, np.array([0, 0.7, 0.3], "f4")), x, method="minmax")
    assert int8.compile().run(x)[0][0, 1:, 0, 0] == pytest.approx([0.7, 0.3], abs=0.005)
    assert "conv" in in_integers(int8, x)


@pytest.mark.parametrize(("kept", "product"), [("project", "project"), ("norm", "stem"), ("head_clip", "head")])
def test_a_node_kept_in_float_takes_its_layer_and_no_other(model, kept, product):
    mixed = wb.quantize(model, pictures(4), keep_float=[kept])
    assert PRODUCTS - in_integers(mixed, pictures(1)[0]) == {product}
    assert sorted(x.dtype.name for x in weights_of(mixed)) == ["float32", "int8", "int8", "int8"]


def test_calibrations_made_apart_give_the_same_model(model, int8):
    inputs = pictures(16)
    merged = calibrate(model, inputs[5:]) + calibrate(model, inputs[:5])
    assert np.array_equal(wb.quantize(model, merged).compile().run(inputs[0])[0], int8.compile().run(inputs[0])[0])


def test_pickled_statistics_hold_no_input_and_give_the_same_ranges(model):
    inputs = pictures(6)
    statistics = calibrate(model, inputs)
    stored = pickle.dumps(statistics)
    assert inputs[0].tobytes()[:64] in pickle.dumps(statistics.samples)
    assert not any(x.tobytes()[:64] in stored for x in inputs)
    here, there = (wb.quantize(model, each, method="mse").compile() for each in (statistics, pickle.loads(stored)))
    assert np.array_equal(here.run(inputs[0])[0], there.run(inputs[0])[0])


def test_a_pipeline_calibrates_on_a_folder_and_keeps_its_accuracy(tmp_path):
    model, (images, labels), heard = wb.samples.digit_classifier(), wb.samples.digits(), []
    for at, image in enumerate(images[:20]):
        Image.fromarray(image).save(tmp_path / f"{at}.PNG")
    (tmp_path / "notes.txt").write_text("not a picture")
    int8 = wb.quantize(wb.Pipeline(model), tmp_path, progress=lambda *count: heard.append(count))
    assert heard == [(done, 20) for done in range(1, 21)]
    x = images[100:, None].astype("f4") / 255
    right = [np.sum(each.compile().run(x)[0].argmax(1) == labels[100:]) for each in (model, int8)]
    assert right[1] >= right[0] - 2


@pytest.mark.parametrize(("batch", "to"), [(1, {"size": 12}), (None, {"size": 12}), (None, {"scale": 2})])
def test_onnx_runtime_runs_a_resize_between_integer_layers(batch, to, rng, tmp_path):
    b, filters = wb.Builder(), rng.normal(size=(4, 4, 1, 1))
    resized = b.resize(b.conv(b.input("x", [batch, 4, 6, 6]), filters), mode="linear", **to)
    x = rng.random((1, 4, 6, 6), np.float32)
    int8 = wb.quantize(b.build(b.conv(resized, filters)), x)
    (theirs,), ran = in_onnx_runtime(int8, x, tmp_path)
    assert ran["QLinearConv"] == 2 and int8.outputs[0].shape == (batch, 4, 12, 12)
    assert np.linalg.norm(theirs - int8.compile().run(x)[0]) < 0.02 * np.linalg.norm(theirs)


@pytest.mark.parametrize("name", ["tflite/mobilenet_v1_0.25_224.tflite", "openvino/mobilenet_v1_0.25_224.xml"])
def test_other_formats(corpus, name, tmp_path):
    model = wb.load(corpus / "models" / name)
    pipeline, parrot = wb.Pipeline(model), corpus / "images/parrot.jpg"
    int8, x = wb.quantize(pipeline, corpus / "images"), pipeline(parrot).tensor
    (theirs,), ran = in_onnx_runtime(int8, x, tmp_path)
    assert int8.inputs == model.inputs and ran["QLinearConv"] == 28
    assert theirs.argmax() == int8.compile().run(x)[0].argmax() == pipeline.session.run(x)[0].argmax()


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "no inputs"),
        ("pictures", {}, "wb.Pipeline"),
        (3, {}, "iterable"),
        ([*pictures(1), np.zeros((3, 8, 8), "f4")], {}, "(?s)input 2 of 2.*batch axis"),
        (pictures(1)[0] * np.inf, {}, "'image' held NaN or infinity"),
        (pictures(1), {"method": "entropy"}, "'minmax', 'percentile', 'mse'"),
        (pictures(1), {"percentile": 0.999}, "over 50"),
        (pictures(1), {"weight_bits": 9}, "from 2 to 8"),
        (pictures(1), {"keep_float": "projekt"}, "Did you mean 'project'"),
    ],
)
def test_bad_arguments(model, inputs, options, message):
    with pytest.raises(wb.InputError, match=message):
        wb.quantize(model, inputs, **options)


def test_models_that_cannot_be_quantized(model, int8):
    b = wb.Builder()
    plain = b.build(b.relu(b.input("image", [1, 3, 16, 16])))
    for other, message in ((int8, "quantized already"), (plain, "no float convolution"), ("net.onnx", "wb.load")):
        with pytest.raises(wb.InputError, match=message):
            wb.quantize(other, pictures(1))
    with pytest.raises(wb.InputError, match="another model"):
        wb.quantize(one_layer(np.ones((1, 1, 1, 1), "f4")), calibrate(model, pictures(1)))
