"""Paths, folders, bytes and open files."""

import io

import numpy as np
import onnx
import pytest

from tests.systems import needs_links, set_home
from workbench import InputError, ModelError, load
from workbench.formats.locate import locate


def fill(folder, *names):
    """Each file holds its own name."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).write_text(name, "utf-8")
    return folder


def test_a_path_may_have_any_letters_and_start_at_home(tmp_path, monkeypatch):
    fill(tmp_path / "模型 ü", "réseau.xml", "réseau.bin")
    set_home(monkeypatch, tmp_path)
    file = locate("~/模型 ü/réseau.xml")
    assert (file.name, file.data.decode(), file.from_hub) == ("réseau.xml", "réseau.xml", False)
    assert (file.neighbour("réseau.bin").decode(), file.neighbour("other")) == ("réseau.bin", None)


@needs_links
def test_neighbours_are_beside_a_link_and_not_its_target(tmp_path):
    blobs, snapshot = fill(tmp_path / "blobs", "a1", "b2"), fill(tmp_path / "snapshot")
    (snapshot / "m.xml").symlink_to(blobs / "a1")
    (snapshot / "m.bin").symlink_to(blobs / "b2")
    assert locate(snapshot / "m.xml").neighbour("m.bin") == locate(snapshot).neighbour("m.bin") == b"b2"


@pytest.mark.parametrize(
    ("names", "main"),
    [
        (["M.ONNX", "labels.txt", "config.json", "._M.ONNX"], "M.ONNX"),
        (["m.xml", "m.bin", "annotations.xml"], "m.xml"),
        (["m.xml"], "m.xml"),
        (["model.safetensors", "config.json", "preprocessor_config.json"], "config.json"),
        (["best.safetensors", "config.json"], "best.safetensors"),
    ],
)
def test_a_folder_stands_for_its_one_model(tmp_path, names, main):
    assert locate(fill(tmp_path, *names)).name == main


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a.onnx", "b.xml", "b.bin"], "several models.*: a.onnx, b.xml$"),
        ([f"{number:02}.onnx" for number in range(20)], "11.onnx and 8 more"),
        (["notes.txt"], r"no model file \(.*\.onnx.*it has notes.txt"),
        ([], "no files"),
    ],
)
def test_a_folder_without_exactly_one_model_is_listed(tmp_path, names, words):
    with pytest.raises(ModelError, match=words):
        locate(fill(tmp_path, *names))


@pytest.mark.parametrize(
    ("weights", "main"), [("m.bin", "m.xml"), ("m.pdiparams", "m.pdmodel"), ("m.pdiparams", "m.json")]
)
def test_a_weights_file_stands_for_the_model_beside_it(tmp_path, weights, main):
    assert locate(fill(tmp_path, weights, main) / weights).name == main
    assert locate(tmp_path / main, tmp_path / weights).weights == weights.encode()


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO])
def test_contents_may_be_given_directly(wrap):
    file = locate(wrap(b"graph"), wrap(b"weights"))
    assert (file.data, file.weights, file.name, file.neighbour("m.bin")) == (b"graph", b"weights", "", None)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent.onnx", "'absent.onnx' does not exist"),
        ("", "does not exist"),
        ("~no_such_user/m.onnx", "does not exist"),
        ("a\0b", "does not exist"),
        ("x" * 5000, "too long|does not exist"),
        ("https://example.invalid/m.onnx", "web address"),
    ],
    ids=lambda text: text[:20],
)
def test_a_path_that_leads_nowhere_says_so(name, words):
    with pytest.raises(ModelError, match=words):
        locate(name)


def test_a_model_proto_loads_and_takes_no_example():
    proto = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]> net (float[2] x) => (float[2] y) {y = Neg(x)}'
    )
    model = load(proto)
    assert model.name == "net"
    assert model.compile(backends=["reference"]).run(np.float32([1, -2]))[0].tolist() == [-1, 2]
    with pytest.raises(InputError, match=r"example= is for a torch\.nn\.Module"):
        load(proto, example=np.zeros(2))


def test_other_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="'rb'"):
        locate(io.StringIO("text"))
    with pytest.raises(InputError, match="not int"):
        locate(7)
    with (fill(tmp_path, "m.onnx") / "m.onnx").open("rb") as stream:
        pass
    with pytest.raises(InputError, match="closed"):
        locate(stream)
    with pytest.raises(ModelError, match="is a folder"):
        locate(b"graph", tmp_path)
