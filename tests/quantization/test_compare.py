import numpy as np
import pytest
from onnxruntime import quantization

import workbench as wb
from tests.quantization.networks import coarse, damaged, error, network, pictures, spoilt_comparison
from workbench.wording import brief


@pytest.fixture(scope="module")
def model():
    return network()


@pytest.fixture(scope="module")
def int8(model):
    return wb.quantize(model, pictures(8))


@pytest.fixture(scope="module")
def spoilt():
    return spoilt_comparison()


def test_a_quantized_model_has_a_name_of_its_own(model, int8):
    comparison = wb.compare(model, int8, pictures(1))
    assert comparison.title == "net: int8 against float"
    mixed = comparison.keep_in_float(["stem"]).model
    assert (int8.name, mixed.name) == (f"{model.name}_int8", f"{model.name}_int8_mixed")


def test_the_three_errors_are_those_of_a_hand_calculation():
    def scaling(first, second):
        b = wb.Builder()
        x = b.input("x", [4])
        for name, op, number in (("first", "Mul", first), ("second", "Mul", second), ("shift", "Add", 3)):
            x = b.op(op, x, np.float32(number), name=name)
        return b.build(x)

    comparison = wb.compare(scaling(1, 1), scaling(1.1, 1.2), np.ones(4, "f4"))
    found = [(layer.added, layer.built_up, layer.effect) for layer in comparison.layers]
    np.testing.assert_allclose(found, [(0.1, 0.1, 0.025), (0.2, 0.32, 0.05), (0, 0.08, 0)], rtol=1e-5)
    assert [layer.name for layer in comparison.ranked] == ["second", "first", "shift"]
    assert comparison.outputs == {"shift": pytest.approx(0.08, rel=1e-5)}
    with pytest.raises(wb.InputError, match="float model and its quantized form"):
        comparison.advise(0.01)


def test_built_up_error_is_that_of_whole_traces_over_inputs_of_several_sizes(model, int8):
    inputs = [*pictures(1, 7), *pictures(1, 8, size=20)]
    comparison = wb.compare(model, int8, inputs)
    for name in ("stem_relu", "project", "sum_relu", "scores"):
        a, b = (np.concatenate([m.compile().trace(x, name)[name].ravel() for x in inputs]) for m in (model, int8))
        assert comparison[name].built_up == pytest.approx(error(b, a), rel=1e-3)
    assert comparison.error == pytest.approx(comparison["scores"].built_up, rel=1e-3)
    assert comparison["norm"].nodes == ("stem", "norm", "stem_relu") and comparison["pool"].added == 0


def test_a_clamp_that_another_quantizer_folded_away_is_no_error(model, tmp_path):
    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"image": x} for x in pictures(4)])

        def get_next(self):
            return next(self.feeds, None)

    model.save(tmp_path / "float.onnx")
    quantization.quant_pre_process(tmp_path / "float.onnx", tmp_path / "folded.onnx", skip_symbolic_shape=True)
    quantization.quantize_static(tmp_path / "folded.onnx", tmp_path / "int8.onnx", Reader(), per_channel=True)
    theirs = wb.load(tmp_path / "int8.onnx")
    assert "Relu" not in {node.op_type for node in theirs.source.nodes}
    comparison = wb.compare(model, theirs, pictures(1))
    assert {"stem", "sum", "head"} <= {layer.name for layer in comparison.layers}
    assert max(layer.added for layer in comparison.layers) < 0.03
    assert comparison.advise(comparison.error / 2).met


def test_backends_differ_by_float_rounding_and_not_at_all_in_integers(model, int8):
    (x,) = pictures(1)
    floats, integers = (wb.compare(m.compile(backends=["reference"]), m.compile(), x) for m in (model, int8))
    assert 0 < max(layer.built_up for layer in floats.layers) < 1e-5
    assert floats.title == "net: cpu+reference+onnx against reference"
    rounded = [layer for layer in integers.layers if layer.limits]
    assert len(rounded) > 5 and not any(layer.added or layer.built_up for layer in rounded)


def test_a_channels_last_model_is_compared_under_its_own_names(corpus):
    model = wb.load(corpus / "models/tflite/mobilenet_v1_0.25_224.tflite")
    pipeline = wb.Pipeline(model)
    x = pipeline(corpus / "images/parrot.jpg").tensor
    comparison = wb.compare(model, wb.quantize(model, x), x, effects=False)
    assert [layer.name for layer in comparison.layers] == [node.name for node in model.source.nodes]
    assert max(layer.added for layer in comparison.layers) < 0.05
    names = [layer.name for layer in comparison.layers]
    assert comparison.keep_in_float(names).error < 1e-4
    again = wb.compare(model, comparison.keep_in_float(names[3:6]).model, x, effects=False)
    assert len(again.layers) == len(names) and again[names[4]].added < 1e-5 < again[names[7]].added


def test_inputs_are_converted_for_a_model_that_takes_integers_or_another_layout(corpus):
    names = ("onnx/mobilenet_v1_0.25_224.onnx", "tflite/mobilenet_v1_0.25_224_quant.tflite")
    a, b = (wb.load(corpus / "models" / name) for name in names)
    x = wb.Pipeline(a, range=(-1, 1))(corpus / "images/parrot.jpg").tensor
    pixels = np.clip(np.floor(x.transpose(0, 2, 3, 1) * 128 + 0.5) + 128, 0, 255).astype(np.uint8)
    expected = error(b.compile().run(pixels)[0] / 256, a.compile().run(x)[0])
    assert wb.compare(a, b, x, effects=False).error == pytest.approx(expected, rel=0.02)


def test_a_coarse_step_is_blamed_on_its_layer_and_not_on_the_reader(spoilt):
    worst = spoilt.ranked[0]
    assert worst.name == "project" and worst.is_mostly_rounding and worst.cure == ("project", "sum")
    assert spoilt["sum"].added < worst.added / 10 < spoilt["sum"].built_up
    assert "Most of the error comes from 'project'" in repr(spoilt)
    assert spoilt.table().column("name")[0] == "project"


def test_the_effects_explain_an_error_that_comes_from_one_input_of_many():
    def scaled(factor):
        b = wb.Builder()
        return b.build(b.softmax(b.op("Mul", b.input("x", [1, 2]), np.float32(factor), name="scale")))

    inputs = [np.float32([[30, 0]])] * 40
    inputs[13] = np.float32([[1, 0]])  # the only one on which the softmax is in doubt
    comparison = wb.compare(scaled(2), scaled(2.5), inputs)
    gap = 1 / (1 + np.exp(-2.5)) - (sure := 1 / (1 + np.exp(-2)))
    by_hand = np.sqrt(2 * gap**2 / (39 + sure**2 + (1 - sure) ** 2))
    assert comparison["scale"].effect == pytest.approx(by_hand, rel=1e-3)
    assert comparison.error == pytest.approx(by_hand, rel=1e-3)


def test_a_narrow_range_shows_as_clipping(model, int8):
    (x,) = pictures(1)
    layer = wb.compare(model, coarse(int8, "stem_relu", 0.2), x)["stem"]
    values = model.compile().trace(x, "stem_relu")["stem_relu"]
    assert layer.clipped == pytest.approx(np.mean(values > layer.limits[1]), abs=0.005) and layer.clipped > 0.1


def test_advice_for_damaged_weights_is_that_one_node(model, int8):
    inputs = pictures(2)
    advice = wb.compare(model, damaged(int8, ["depthwise/weights"], 1.5), inputs).advise(0.02)
    assert (advice.nodes, advice.culprit, advice.met) == (("depthwise",), "depthwise", True)
    session, x = advice.model.compile(), np.concatenate(inputs)
    assert advice.error == pytest.approx(error(session.run(x)[0], model.compile().run(x)[0]), rel=1e-3)
    products = {step.origin[0]: step.precision for step in session.plan.steps if step.macs}
    assert "float32" in products.values() and "int8" in products.values()
    assert min(advice.run_ns, advice.quantized_ns, advice.float_ns) > 0 and "A run takes" in repr(advice)


def test_spread_error_has_no_culprit_and_no_node_can_be_spared(rng):
    b = wb.Builder()
    x = b.input("x", [1, 16, 8, 8])
    for at in range(10):
        x = b.conv(x, np.linalg.qr(rng.standard_normal((16, 16)))[0].astype("f4")[..., None, None], name=f"turn{at}")
    model, x = b.build(x), rng.standard_normal((1, 16, 8, 8), np.float32)
    comparison = wb.compare(model, wb.quantize(model, x), x)
    budget = comparison.error * 0.7
    advice = comparison.advise(budget)
    assert advice.met and advice.culprit is None and 2 < len(advice.nodes) < 10
    assert "No single culprit" in repr(advice) and "No single culprit" in comparison.verdict()
    assert all(comparison.keep_in_float({*advice.nodes} - {name}).error > budget for name in advice.nodes)
    remade = wb.quantize(model, x, keep_float=advice.nodes)
    assert wb.compare(model, remade, x, effects=False).error == pytest.approx(advice.error, rel=0.02)
    assert comparison.advise(1).nodes == ()


@pytest.mark.slow
@pytest.mark.parametrize("part", ["weights", "result"])
def test_a_damaged_scale_in_mobilenet_v2_is_found_and_repaired(corpus, part):
    model = wb.load(corpus / "models/onnx/mobilenet_v2_1.0_224_float.onnx")
    pipeline = wb.Pipeline(model, range=(-1, 1))
    int8, x = wb.quantize(pipeline, corpus / "images"), pipeline(corpus / "images/grace_hopper.bmp").tensor
    name = next(node.name for node in model.source.nodes if node.name.startswith("MobilenetV2/expanded_conv_6/project"))
    broken = damaged(int8, [f"{name}/weights"], 4) if part == "weights" else coarse(int8, name, 100)
    truth, healthy = pipeline.session.run(x)[0], int8.compile().run(x)[0]
    comparison, budget = wb.compare(model, broken, x), 2 * error(healthy, truth)
    assert comparison.error > 3 * budget and comparison.ranked[0].name == name
    advice = comparison.advise(budget)
    repaired = advice.model.compile().run(x)[0]
    assert advice.culprit == name and set(advice.nodes) == set(comparison[name].cure)
    assert error(repaired, truth) <= budget and repaired.argmax() == truth.argmax()


def test_a_pipeline_is_compared_on_pictures_and_the_title_says_what_differs():
    pipeline, image = wb.Pipeline(wb.samples.digit_classifier()), wb.samples.digits().images[0]
    narrow = pipeline.model.compile(precision="float16")
    comparison = wb.compare(pipeline, narrow, image, effects=False)
    assert comparison.title == "digit_classifier: float16 against float"
    assert 0 < comparison.error == wb.compare(pipeline.model, narrow, pipeline(image).tensor, effects=False).error


def test_bad_arguments(model, int8, spoilt):
    (x,) = pictures(1)
    for arguments, message in [
        ((model, "int8.onnx", x), "two models or sessions"),
        ((model, int8, []), "no inputs"),
        ((model, int8, x[0]), "batch axis"),
        ((model, wb.samples.digit_classifier(), x), "cannot be compared"),
        ((model, int8.compile(outputs=["pool", "mean"]), x), "choose matching ones"),
    ]:
        with pytest.raises(wb.InputError, match=message):
            wb.compare(*arguments)
    with pytest.raises(wb.InputError, match=r"such as 0\.05"):
        spoilt.advise(0)
    with pytest.raises(wb.InputError, match="Did you mean 'project'"):
        spoilt.keep_in_float(["projekt"])


def test_the_widget_links_its_parts_and_keeps_a_layer_in_float(spoilt, tmp_path):
    widget = wb.show(spoilt)
    assert widget.selected == widget.graph.selected == "project"
    for _ in range(2):  # as a double click would
        widget.on_keep("project", in_float=True)
    assert widget.advice.nodes == ("project", "sum") and widget.advice.error < spoilt.error / 3
    widget.save(tmp_path / "kept.svg")
    assert all(words in (tmp_path / "kept.svg").read_text() for words in ("Kept in float", "Clipped", "A run takes"))
    widget.on_keep("project", in_float=False)
    widget.graph.selected = "norm"
    assert widget.advice is None and widget.selected == "norm" and widget._named["name"] == "stem"


def test_the_widget_saves_only_new_files_and_speaks_in_percent(spoilt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    widget = wb.show(spoilt)
    widget.keep_in_float(["project"])
    widget.on_save("mended")
    assert wb.diff(wb.load("mended.onnx"), widget.advice.model).equal
    with pytest.raises(wb.InputError, match="already a file"):
        widget.on_save("mended.onnx")
    monkeypatch.setenv("VOILA_PREHEAT", "False")
    with pytest.raises(wb.InputError, match="does not write files"):
        widget.on_save("visitor.onnx")
    with pytest.raises(wb.InputError, match="in percent"):
        widget.on_advise(0)


def test_the_widget_draws_models_that_are_equal_or_give_nan(model, tmp_path):
    (x,) = pictures(1)
    for given in (x, x * 0, x * np.nan):
        wb.show(comparison := wb.compare(model, model, given, effects=False)).save(tmp_path / "same.png")
        assert comparison.verdict() == "No layer differs."


def test_a_name_as_it_is_shown_is_taken_back():
    whole = "network/" + "block/" * 12 + "relu;network/norm;network/conv"
    b = wb.Builder()
    x = b.conv(b.input("x", [1, 3, 16, 16]), np.ones((4, 3, 3, 3), np.float32), name=whole)
    model = b.build(b.conv(x, np.ones((2, 4, 1, 1), np.float32), name="last;conv"))
    comparison = wb.compare(model, wb.quantize(model, pictures(2)), pictures(1))
    for shown in (brief(whole), "…block/relu", "network/bl…network/conv"):
        assert comparison[shown].name == whole
    assert comparison.keep_in_float(["last"]).nodes == ("last;conv",)
    kept = wb.quantize(model, pictures(2), keep_float=[brief(whole), "last"])
    assert {node.op_type for node in kept.source.nodes} == {"Conv"}
    with pytest.raises(wb.InputError, match="short for several names"):
        comparison["…conv"]
