from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.formats.recorded import arrays, assert_gives_recorded_outputs, unpack, write
from workbench.errors import ModelError, UnsupportedError

CASES = unpack(Path(__file__).with_name("recorded.tar.xz"))
PADDLE = unpack(Path(__file__).parents[1] / "paddle/recorded.tar.xz")
TEXT = """\
# a comment
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape {} } } }
node { name: "y" op: "Relu" input: "x:0" device: "/cpu:0" %s }
"""


def test_protobufs_are_told_apart_by_content(tmp_path):
    b = wb.Builder()
    b.build(b.relu(b.input("x", [3]))).save(tmp_path / "saved.onnx")
    contents = {
        "ONNX": (tmp_path / "saved.onnx").read_bytes(),
        "Paddle": PADDLE["relu/pdmodel"]["model.pdmodel"],
        "TensorFlow": CASES["conv/binary"]["model.pb"],
    }
    for expected, data in contents.items():
        assert expected in wb.load(data).source.format
        for name in "model.pb", "model.onnx", "model.pdmodel":
            assert expected in wb.load(write({name: data}, tmp_path) / name).source.format


def test_an_empty_shape_was_any_shape_in_old_graphs():
    assert wb.load((TEXT % "").encode()).inputs[0].shape is None
    assert wb.load((TEXT % "" + "versions { producer: 27 }").encode()).inputs[0].shape == ()


def test_text_as_windows_saves_it():
    files = CASES["conv/text"]
    assert_gives_recorded_outputs(wb.load(b"\xef\xbb\xbf" + files["model.pbtxt"].replace(b"\n", b"\r\n")), files)


def test_an_unknown_attribute_is_refused():
    model = wb.load((TEXT % 'attr { key: "leak" value { f: 0.5 } }').encode())
    with pytest.raises(UnsupportedError, match="leak"):
        model.compile(shapes={"x": [1]}, backends=["reference"])


@pytest.mark.parametrize(("case", "cause"), [("unsupported", "Lgamma"), ("open_branch", "depend on the input")])
def test_what_we_cannot_run_still_loads(case, cause):
    files = CASES[f"{case}/binary"]
    model = wb.load(files["model.pb"])
    assert [info.name for info in model.outputs] == ["out_0"]
    with pytest.raises(UnsupportedError, match=cause):
        model.compile(backends=["reference"]).run(arrays(files["inputs.npz"]))


@pytest.mark.parametrize("name", ["variables.pb", "saved_model.pb", "model.meta"])
def test_a_graph_that_is_not_frozen_is_told_so(name):
    with pytest.raises(ModelError, match="freeze it"):
        wb.load(CASES["unfrozen/binary"][name])


@pytest.mark.parametrize(("case", "name"), [("conv/binary", "model.pb"), ("control_inputs/text", "model.pbtxt")])
def test_a_damaged_graph_loads_or_gives_our_error(case, name, rng):
    graph, refused = CASES[case][name], 0
    with pytest.raises(ModelError, match="cut short"):
        wb.load(graph[: len(graph) // 2])
    for place in rng.integers(len(graph), size=150):
        try:
            wb.load(graph[:place] + bytes([rng.integers(128)]) + graph[place + 1 :])
        except wb.WorkbenchError:
            refused += 1
    assert refused > 30


@pytest.mark.slow
def test_upscales_a_picture_as_openvino_does(corpus):
    import openvino as ov

    path = corpus / "models/tensorflow/upscale2x_fast.pb"
    x = np.asarray(Image.open(corpus / "images/pets.jpg").resize((800, 600)), np.float32)[None] / 255
    model = wb.load(path)
    assert [(info.name, info.shape) for info in model.inputs] == [("Graph/inputs", None)]
    session = model.compile(shapes={"Graph/inputs": [1, 600, 800, 3]})
    picture = session.run(x)["Graph/outputs"]
    assert picture.shape == (1, 1200, 1600, 3)
    assert "cpu" in {step.backend for step in session.plan.steps}

    core = ov.Core()
    theirs = core.read_model(path)
    theirs.reshape(x.shape)
    expected = core.compile_model(theirs, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0]
    np.testing.assert_allclose(picture, expected, rtol=0, atol=1e-4)
