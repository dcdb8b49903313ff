import io
import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.formats.recorded import arrays, assert_gives_recorded_outputs, unpack, write
from workbench.errors import InputError, ModelError, UnsupportedError
from workbench.formats.paddle.schema import SCHEMA

CASES = unpack(Path(__file__).with_name("recorded.tar.xz"))
KINDS = ["pdmodel", "json"]


def load(case, how, folder):
    files = CASES[case]
    if how == "memory":
        return wb.load(files["model.pdmodel"], weights=files.get("model.pdiparams"))
    return wb.load(write(files, folder / ("模型 é" if how == "non-ASCII path" else "plain")) / "model.pdmodel")


def twin(conv, pads=1, relu_name="relu_0.tmp_0"):
    b = wb.Builder()
    x = b.input("xxx", [1, 3, 4, 4]) if conv else b.input("x", [3])
    if conv:
        weights = np.frombuffer(CASES["conv2d_relu/pdmodel"]["model.pdiparams"][-60:], np.float32)
        x = b.conv(x, weights.reshape(5, 3, 1, 1), pads=pads, name="conv2d_0.tmp_0")
    return b.build((b.relu(x, name=relu_name) * 1 + 0).named("save_infer_model/scale_0.tmp_0"))


@pytest.mark.parametrize("how", ["path", "memory", "non-ASCII path"])
@pytest.mark.parametrize("case", ["relu", "conv2d_relu"])
def test_equals_its_twin_until_a_name_or_a_pad_changes(case, how, tmp_path):
    model, conv = load(f"{case}/pdmodel", how, tmp_path), case != "relu"
    assert wb.diff(model, twin(conv), names=True).differences == ()
    renamed = wb.diff(model, twin(conv, relu_name="relu_1.tmp_0"))
    assert {difference.kind for difference in renamed.differences} == {"name"}
    if conv:
        assert model.outputs[0].shape == (1, 5, 6, 6)
        assert "padding" in wb.diff(model, twin(conv, pads=0)).message


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("given", ["graph", "weights", "folder", "stream", "misnamed"])
def test_loads_from_either_file_or_the_folder(kind, given, tmp_path):
    files = CASES[f"many_weights/{kind}"]
    write(files | {"model.onnx": files[f"model.{kind}"]} if given == "misnamed" else files, tmp_path)
    names = {"graph": f"model.{kind}", "weights": "model.pdiparams", "folder": "", "misnamed": "model.onnx"}
    if given == "stream":
        model = wb.load(io.BytesIO(files[f"model.{kind}"]), weights=io.BytesIO(files["model.pdiparams"]))
    else:
        model = wb.load(tmp_path / names[given])
    assert_gives_recorded_outputs(model, files)


@pytest.mark.parametrize("weights", ["__params__", "create_parameter_0.w_0"])
def test_loads_the_folder_of_paddle_1(weights, tmp_path):
    files = CASES["conv2d_relu/pdmodel"]
    write({"__model__": files["model.pdmodel"], weights: files["model.pdiparams"]}, tmp_path)
    assert_gives_recorded_outputs(wb.load(tmp_path), files)


def test_only_an_unchecked_input_takes_another_size(tmp_path):
    x = np.zeros((1, 3, 7, 9), np.float32)
    unchecked = load("unchecked_feed/pdmodel", "memory", tmp_path)
    assert unchecked.outputs[0].shape == (1, 5, None, None)
    assert unchecked.compile(backends=["reference"]).run(x)[0].shape == (1, 5, 7, 9)
    with pytest.raises(InputError, match="1,3,4,4"):
        load("conv2d_relu/pdmodel", "memory", tmp_path).compile(backends=["reference"]).run(x)


@pytest.mark.parametrize("kind", KINDS)
def test_says_what_is_wrong_with_the_weights(kind, tmp_path):
    graph, weights = (CASES[f"conv/{kind}"][f"model.{part}"] for part in (kind, "pdiparams"))
    for given, cause in [
        (weights[:-1], "cut short"),
        (weights + weights, "too many weights"),
        (CASES[f"matmul/{kind}"]["model.pdiparams"], "belongs to another model"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"weights of some other kind", "not a .pdiparams"),
    ]:
        with pytest.raises(ModelError, match=cause):
            wb.load(graph, weights=given)
    with pytest.raises(ModelError, match=r"'net\.pdiparams' is missing"):
        wb.load(write({f"net.{kind}": graph}, tmp_path) / f"net.{kind}")
    with pytest.raises(ModelError, match="only Paddle weights"):
        wb.load(weights)


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_graph_loads_or_gives_our_error(kind, rng):
    graph, weights = (CASES[f"conv_nhwc/{kind}"][f"model.{part}"] for part in (kind, "pdiparams"))
    with pytest.raises(ModelError, match="cut short"):
        wb.load(graph[: len(graph) // 2], weights=weights)
    refused = 0
    for place in rng.integers(len(graph), size=300):
        try:
            wb.load(graph[:place] + bytes([rng.integers(128)]) + graph[place + 1 :], weights=weights)
        except wb.WorkbenchError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_operator_loads_and_is_named_by_compile(kind):
    model = wb.load(CASES[f"unsupported/{kind}"][f"model.{kind}"])
    assert [node.op_type for node in model.source.nodes][:2] == ["lgamma", "relu"]
    with pytest.raises(UnsupportedError, match="lgamma"):
        model.compile(backends=["reference"]).run(arrays(CASES[f"unsupported/{kind}"]["inputs.npz"]))


@pytest.mark.parametrize("name", ["fuse_relu", "something_new"])
def test_an_attribute_that_we_do_not_honour_is_refused(name):
    files = CASES["conv2d_relu/pdmodel"]
    program = SCHEMA.parse("Program", files["model.pdmodel"], "")
    next(op for op in program.blocks[0].operators if op.type == "conv2d").attributes.add(name=name, kind=6, bool=True)
    # Our schema leaves out the block's number, which protobuf then writes last.
    block = b"\x08\x00\x10\x00" + program.blocks[0].SerializeToString()
    graph = b"\n" + bytes([len(block) % 128 + 128, len(block) // 128]) + block
    with pytest.raises(UnsupportedError, match=name):
        wb.load(graph, weights=files["model.pdiparams"]).compile(backends=["reference"])


def test_json_may_be_indented_and_have_a_byte_order_mark():
    files = CASES["join/json"]
    graph = json.dumps(json.loads(files["model.json"]), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert_gives_recorded_outputs(wb.load(graph), files)
