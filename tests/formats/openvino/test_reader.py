"""What is read from an IR's two files, and what is said when they are damaged."""

import re

import numpy as np
import openvino as ov
import pytest
from openvino import opset13
from PIL import Image

import workbench as wb
from tests.formats.openvino.oracle import assert_same, check, layer, numbers, run_openvino, run_ours

X = numbers(1, 2, 5, 5)


@pytest.fixture
def path(tmp_path):
    x = opset13.parameter(ov.PartialShape("[?,2,4..64,5]"), np.float32, name="in")
    x.output(0).set_names({"pixels, raw"})
    y = opset13.convolution(x, numbers(3, 2, 3, 3), [2, 1], [1, 1], [0, 0], [1, 1], name="stem")
    y = opset13.relu(y, name="act")
    y.output(0).set_names({"scores"})
    model = ov.Model([y], [x], "tiny")
    model.set_rt_info("cat dog sea_lion", ["model_info", "labels"])
    model.set_rt_info("someone", ["framework", "author"])
    ov.save_model(model, tmp_path / "tiny.xml")
    return tmp_path / "tiny.xml"


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)
    return path


def test_the_graph_is_in_the_files_own_words(path):
    model = wb.load(path)
    convert, stem, act = model.source.nodes
    assert (model.name, model.source.format) == ("tiny", "OpenVINO IR v11")
    assert [(info.name, info.shape) for info in model.inputs] == [("pixels, raw", (None, 2, None, 5))]
    assert [info.name for info in model.outputs] == ["scores"]
    assert (stem.name, stem.op_type, stem.version, act.op_type) == ("stem", "Convolution", 1, "ReLU")
    assert (stem.attributes["strides"], stem.attributes["auto_pad"]) == ((2, 1), "explicit")
    weights = model.source.tensors[convert.inputs[0]].data
    assert weights.dtype == np.float16 and not weights.flags.owndata
    assert model.metadata.labels == ("cat", "dog", "sea_lion")
    assert model.metadata.properties["author"] == "someone"
    assert_same(run_ours(model, [X]), run_openvino(path, [X]))


def test_every_way_to_give_the_two_files(path):
    weights = path.with_suffix(".bin")
    for given in ([weights], [path.parent], [path.read_bytes(), weights.read_bytes()], [path.read_bytes(), weights]):
        assert_same(run_ours(wb.load(*given), [X]), run_openvino(path, [X]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_change_the_encoding_and_line_ends(path, encoding):
    want = run_openvino(path, [X])
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert_same(run_ours(wb.load(path), [X]), want)


def test_half_precision_stays_at_the_ends_only(tmp_path):
    def build(x):
        return opset13.subtract(opset13.add(x, np.float16(2048)), np.float16(2048))  # which float16 would round

    assert check(tmp_path, build, X.astype(np.float16), tolerance=1e-3).outputs[0].dtype == np.float16


def test_an_unknown_rank_and_no_weights(tmp_path):
    x = opset13.parameter(ov.PartialShape.dynamic(), np.float32)
    ov.save_model(ov.Model([layer("Tanh", x)], [x]), tmp_path / "model.xml")
    (tmp_path / "model.bin").unlink()
    model = wb.load(tmp_path / "model.xml")
    assert model.inputs[0].shape is model.outputs[0].shape is None
    assert_same(run_ours(model, [X]), [np.tanh(X)])


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        (r"(?s)<edges>.*", "", "cut short"),
        (r"<edge [^>]*>", "", "no edge leads"),
        (r'from-layer="\d+"', 'from-layer="99"', "no edge leads"),
        (r' offset="0"', "", "no 'offset' attribute"),
        (r'offset="0"', 'offset="-2"', "at -2"),
        (r'offset="0"', 'offset="4"', "cut short"),
        (r'size="\d+"', 'size="4"', "has 4 bytes"),
        (r'shape="3, 2', 'shape="x, 2', "damaged"),
        (r'layer id="1"', 'layer id="0"', "same id"),
        (r'type="Result"', 'type="ReLU"', "no Result"),
        (r'strides="2, 1"', 'strides="2"', "node 'stem'"),
    ],
)
def test_damage_is_named(path, pattern, replacement, words):
    with pytest.raises(wb.ModelError, match=words):
        wb.load(edit(path, pattern, replacement))


def test_missing_weights_are_named(path):
    path.with_suffix(".bin").unlink()
    with pytest.raises(wb.ModelError, match=r"'tiny\.bin' is missing"):
        wb.load(path)


@pytest.mark.filterwarnings("error")
def test_too_many_weights_bring_only_a_warning_if_the_user_names_them(path):
    halves = path.with_suffix(".bin").read_bytes()
    wb.load(path, weights=halves)
    with pytest.warns(UserWarning, match="has 216 bytes, but its weights end at byte 108"):
        wb.load(path, weights=np.frombuffer(halves, np.float16).astype(np.float32).tobytes())


def test_an_old_version_is_refused(path):
    with pytest.raises(wb.UnsupportedError, match="version 7"):
        wb.load(edit(path, 'version="11"', 'version="7"'))


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [("strides=", 'fancy="1" strides=', "attribute 'fancy'"), ('element_type="f16"', 'element_type="nf4"', "Const")],
)
def test_what_is_not_understood_loads_but_does_not_run(path, pattern, replacement, words):
    model = wb.load(edit(path, pattern, replacement))
    with pytest.raises(wb.UnsupportedError, match=words):
        model.compile(backends=["reference"])


def test_any_changed_value_gives_a_model_or_a_clear_error(path):
    text, weights, outcomes = path.read_text(), path.with_suffix(".bin").read_bytes(), set()
    for match in re.finditer(r'(?<==")[^"]*', text):
        for value in ("", "-1", "z", "1, 2", "1e999"):
            try:
                wb.load((text[: match.start()] + value + text[match.end() :]).encode(), weights)
                outcomes.add("loads")
            except wb.WorkbenchError:
                outcomes.add("refused")
    assert outcomes == {"loads", "refused"}


@pytest.mark.parametrize(
    ("name", "rows", "tolerance"),
    [
        ("landmarks-regression-retail-0009-FP16", None, 1e-4),
        ("mobilenet_v1_0.25_224", None, 1e-4),
        ("face-detection-retail-0004-FP16", 1, 1e-4),
        ("face-detection-retail-0004-FP16-INT8", 1, 0.02),  # sound integer runtimes round differently
    ],
)
def test_a_trained_model_agrees_with_openvino(corpus, name, rows, tolerance):
    path = corpus / "models" / "openvino" / f"{name}.xml"
    model = wb.load(path)
    picture = Image.open(corpus / "images" / "grace_hopper.bmp").resize(model.inputs[0].shape[:1:-1])
    x = np.asarray(picture, np.float32).transpose(2, 0, 1)[None, ::-1].copy()
    x = x / 127.5 - 1 if "mobilenet" in name else x
    got, want = ([y.squeeze()[:rows] for y in ys] for ys in (run_ours(model, [x]), run_openvino(path, [x])))
    assert_same(got, want, tolerance)
