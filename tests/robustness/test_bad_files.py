"""Every kind of bad model file, in every format, through the library and through the command line."""

import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import workbench as wb
from scripts.fixtures.flatbuffer_encoder import encode
from scripts.fixtures.tflite_writer import Writer
from tests.formats.mindspore.cases import Case, w, x
from tests.formats.onnx.oracle import model_of
from tests.formats.recorded import write
from tests.robustness.seeds import GROUPS, SAMPLES, recorded
from tests.systems import needs_links
from workbench.cli import main
from workbench.formats.mindspore.schema import MODEL

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a214614ab2935c943f9e0ff69d22e\nsize 12345\n"
PAGE = b"\n\n<!-- saved from url=(0021) -->\n<!DOCTYPE html>\n<html lang='en'><body>model</body></html>"


def picture(kind):
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def torch_zip(payload=b""):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", payload)
    return file.getvalue()


def external_onnx(location="m.data", count=64):
    """Its weights are 1, 2, 3, ..."""
    model = model_of(f"(float[{count}] x) => (y)", "y = Add(x, w)", w=np.arange(1, count + 1, dtype=np.float32))
    (tensor,) = model.graph.initializer
    data, tensor.data_location = tensor.raw_data, onnx.TensorProto.EXTERNAL
    tensor.ClearField("raw_data")
    tensor.external_data.add(key="location", value=location)
    return {"m.onnx": model.SerializeToString(), "m.data": data}


def sample(*endings):
    return {f"m.{ending}": (SAMPLES / f"digit_classifier.{ending}").read_bytes() for ending in endings}


# The main file comes first, and the weights second.
MODELS = {
    "onnx": external_onnx,
    "openvino": lambda: sample("xml", "bin"),
    "pdmodel": lambda: recorded("paddle")["conv/pdmodel"].files,
    "paddle json": lambda: recorded("paddle")["conv/json"].files,
    "checkpoint": lambda: GROUPS["checkpoint"]()[0].files,
    "tflite": lambda: sample("tflite"),
    "mindspore": lambda: {"m.ms": Case("AddFusion", x(3), w(3)).file()},
    "tensorflow": lambda: recorded("tensorflow")["conv/binary"].files,
}
OTHER_WEIGHTS = {
    "onnx": lambda: external_onnx(count=100)["m.data"],
    "openvino": lambda: bytes(2 * len(sample("bin")["m.bin"])),
    "pdmodel": lambda: recorded("paddle")["matmul/pdmodel"].files["model.pdiparams"],
    "paddle json": lambda: recorded("paddle")["matmul/json"].files["model.pdiparams"],
    "checkpoint": lambda: GROUPS["checkpoint"]()[2].files["model.safetensors"],
}


@pytest.fixture
def refused(tmp_path, capsys):
    """Checks that both the library and the command line refuse these files with these words."""

    def check(files, words):
        path = write({name: data for name, data in files.items() if data is not None}, tmp_path) / next(iter(files))
        with pytest.raises(wb.ModelError, match=words) as raised:
            wb.load(path)
        assert path.name in str(raised.value)
        with pytest.raises(SystemExit, match=r"^1$"):
            main(["info", str(path)])
        assert capsys.readouterr() == ("", f"error: {raised.value}\n")

    return check


def changed(kind, at, change):
    files = dict(MODELS[kind]())
    name = list(files)[at]
    return files | {name: change(files[name])}


@pytest.mark.parametrize("kind", MODELS)
def test_the_undamaged_files_load(kind, tmp_path):
    assert wb.load(write(MODELS[kind](), tmp_path)).source.nodes


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: None, "does not exist; give"),
        (lambda data: b"", "is empty.*fetch it again"),
        (lambda data: data[: len(data) // 2], "cut short.* again"),
        (lambda data: LFS, "Git LFS pointer.*git lfs pull"),
        (lambda data: PAGE, "saved web page; download"),
        (lambda data: b"Entry not found", "web server's error message; check"),
        (lambda data: picture("JPEG"), "an image, not a model; give"),
        (lambda data: torch_zip(), "PyTorch checkpoint.*torch.onnx.export"),
    ],
)
def test_the_main_file(refused, kind, change, words):
    refused(changed(kind, 0, change), words)


@pytest.mark.parametrize("kind", OTHER_WEIGHTS)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: None, "weights file '.*' is missing; put it beside"),
        (lambda data: b"", "(cut short|empty).* again"),
        (lambda data: data[:-4], "cut short.* again"),
        (lambda data: LFS.ljust(len(data)), "Git LFS pointer.*git lfs pull"),
        (lambda data: PAGE.ljust(len(data)), "saved web page"),
        (lambda data: picture("PNG"), "an image"),
        (lambda data: torch_zip(data), "PyTorch checkpoint"),
    ],
)
def test_the_weights_file(refused, kind, change, words):
    refused(changed(kind, 1, change), words)


@pytest.mark.parametrize("kind", OTHER_WEIGHTS)
def test_another_models_weights(refused, kind):
    refused(changed(kind, 1, lambda data: OTHER_WEIGHTS[kind]()), "another model")


def tflite(first_input):
    file = Writer()
    _, second, third = file.input(shape=[2]), file.tensor(), file.tensor()
    file.operator("RELU", [first_input], [second])
    file.operator("RELU", [second], [third])
    return {"m.tflite": file.finish([third])}


def mindspore(first_input):
    tables = Case("Abs", x(3)).tables()
    tables["nodes"][0]["inputs"] = [first_input]
    return {"m.ms": encode(tables, MODEL, b"MSL2")}


def openvino(pattern, replacement):
    return changed("openvino", 0, lambda data: re.sub(pattern, replacement, data, count=1))


def paddle_json(value):
    def rewire(data):
        root = json.loads(data)
        node = next(op for op in root["program"]["regions"][0]["blocks"][0]["ops"] if "conv" in op["#"])
        node["I"][0]["%"] = value or node["O"][0]["%"]
        return json.dumps(root).encode()

    return changed("paddle json", 0, rewire)


def tensorflow(first_input):
    nodes = [
        'name: "x" op: "Placeholder"',
        f'name: "a" op: "Neg" input: "{first_input}"',
        'name: "b" op: "Neg" input: "a"',
    ]
    return {"m.pbtxt": "".join(f"node {{ {node} }}" for node in nodes).encode()}


def one_onnx(body):
    return {"m.onnx": model_of("(float[2] x) => (y)", body, i=[2], w=np.float32([1, 2])).SerializeToString()}


def far_onnx():
    model = onnx.load_from_string((files := external_onnx())["m.onnx"])
    model.graph.initializer[0].external_data.add(key="offset", value=str(2**40))
    return files | {"m.onnx": model.SerializeToString()}


def looped_openvino():
    """The first layer that reads the input reads its own result instead."""
    return openvino(rb'from-layer="0" from-port="0" to-layer="(\d+)"', rb'from-layer="\1" from-port="2" to-layer="\1"')


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: one_onnx("a = Add(x, y) y = Neg(a)"), "has a cycle: node 'Add_0'.* again"),
        (lambda: tflite(2), "has a cycle"),
        (lambda: mindspore(1), "has a cycle"),
        (lambda: tensorflow("b"), "has a cycle: node 'a'"),
        (looped_openvino, "has a cycle"),
        (lambda: paddle_json(None), "reads value .*, which nothing produces"),
        (lambda: one_onnx("y = Neg(z)"), "reads tensor 'z', which nothing produces.* again"),
        (lambda: one_onnx("y = Gather(w, i)"), "index 2 is out of range"),
        (far_onnx, "cut short.*ends at 1,099"),
        (lambda: tflite(99), "damaged: it refers to tensor 99, but has 3.* again"),
        (lambda: mindspore(99), "refers to tensor 99"),
        (lambda: tensorflow("z"), "reads tensor 'z'"),
        (lambda: openvino(rb'from-layer="0"', b'from-layer="999"'), "no edge leads"),
        (lambda: openvino(rb'offset="0"', b'offset="99999999"'), "cut short, or is another model's"),
        (lambda: paddle_json(999), "reads value 999"),
    ],
)
def test_a_cycle_or_an_index_out_of_range(refused, make, words):
    refused(make(), words)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code(refused, tmp_path):
    sprung = tmp_path / "sprung"
    for data in (pickle.dumps(Trap(sprung), 2), pickle.dumps(Trap(sprung), 5), torch_zip(pickle.dumps(Trap(sprung)))):
        refused({"m.pt": data}, "would run code")
    settings = f"Global: !!python/object/apply:builtins.open ['{sprung}', w]".encode()
    refused(MODELS["pdmodel"]() | {"inference.yml": settings}, "inference.yml")
    model = model_of("(float[2] x) => (y)", "y = Neg(x)")
    model.metadata_props.add(key="names", value=f"[open({str(sprung)!r}, 'w')]")
    assert wb.load(model.SerializeToString()).metadata.labels == ()
    assert not sprung.exists()


def test_many_comments_before_a_model_take_no_time():
    xml, weights = sample("xml", "bin").values()
    assert wb.load(b"<!-- a line of a licence -->\n" * 100 + xml.partition(b"?>")[2], weights).source.nodes


@pytest.mark.parametrize(("link", "location"), [("m.data", "m.data"), ("inner", "inner/m.data")])
@needs_links
def test_a_link_cannot_lead_external_data_out_of_the_folder(tmp_path, link, location):
    files, private = external_onnx(location), tmp_path / "private"
    write({"m.data": files["m.data"]}, private)
    folder = write({"m.onnx": files["m.onnx"]}, tmp_path / "model")
    (folder / link).symlink_to(private if link == "inner" else private / link)
    with pytest.raises(wb.ModelError, match=r"link to outside its folder.*weights="):
        wb.load(folder)
    assert wb.load(folder, weights=folder / location).source.nodes


@needs_links
def test_the_links_of_a_download_cache_work(tmp_path):
    files, snapshot = external_onnx(), tmp_path / "snapshots/1234/onnx"
    write({"a1": files["m.onnx"], "b2": files["m.data"]}, tmp_path / "blobs")
    snapshot.mkdir(parents=True)
    (snapshot / "m.onnx").symlink_to("../../../blobs/a1")
    (snapshot / "m.data").symlink_to("../../../blobs/b2")
    session = wb.load(snapshot / "m.onnx").compile(backends=["reference"])
    assert session.run(np.zeros(64))[0].tolist() == list(range(1, 65))
