import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import workbench as wb
from tests.formats.export.oracle import assert_same, run_saved
from workbench.formats.onnx import write
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor
from workbench.tensors.types import TensorType

WEIGHTS = np.arange(600, dtype=np.float32).reshape(2, 300)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle.onnx"


def dense(weights=WEIGHTS):
    b = wb.Builder("net")
    x = b.input("x", ["batch", 2])
    return b.build(b.relu(b.dense(x, b.constant(weights, name="w"), np.ones(300), name="layer").named("sum"), name="y"))


def parsed(opset, text):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]>\n'
    return onnx.parser.parse_model(header + text).SerializeToString()


def test_names_open_sizes_and_metadata_are_kept(path):
    metadata = Metadata(("cat", "naïve\ndog"), ImageHints(size=(3, 4), mean=(1.0,)), {"licence": "MIT"})
    model = wb.Model(replace(dense().source, metadata=metadata))
    model.save(path)
    graph = onnx.load(path).graph
    assert [(node.name, *node.output) for node in graph.node[1:]] == [("layer", "sum"), ("y", "y")]
    assert (graph.name, graph.initializer[0].name) == ("net", "w")
    assert [onnx.helper.printable_type(end.type) for end in graph.input] == ["FLOAT, batchx2"]
    assert run_saved(path, {"x": np.ones((5, 2), np.float32)})[0].shape == (5, 300)
    again = wb.load(path)
    assert (again.metadata.labels, again.metadata.image) == (metadata.labels, metadata.image)
    assert again.metadata.properties["licence"] == "MIT"
    assert wb.diff(model, again).equal


def test_outputs_that_are_inputs_weights_or_each_other(path):
    text = """g (float[2] x) => (float[2] x, float[2] a, float[2] b, float[2] a, float[2] w, float[2] c)
        <float[2] w = {5, 6}> { a = Neg(x)  b = Dropout(a)  c = Add(w, w) }"""
    wb.load(parsed(13, text)).save(path)
    assert [end.name for end in onnx.load(path).graph.output] == ["x", "a", "b", "a", "w", "c"]
    got = run_saved(path, {"x": np.float32([1, 2])})
    assert np.array(got).tolist() == [[1, 2], [-1, -2], [-1, -2], [-1, -2], [5, 6], [10, 12]]


def test_transposes_cancel_and_the_rank_of_an_input_is_found(path, rng):
    b = wb.Builder()
    y = b.input("image", None) * 2
    for _ in range(3):
        y = b.relu(b.transpose(b.conv(b.transpose(y, [0, 3, 1, 2]), np.ones((1, 1, 1, 1))), [0, 2, 3, 1]))
    b.build(y).save(path)
    assert [node.op_type for node in onnx.load(path).graph.node].count("Transpose") == 2
    x = rng.random((1, 4, 5, 1), np.float32)
    assert_same(run_saved(path, {"image": x})[0], x * 2)


def test_a_rank_that_nothing_shows_is_warned_of(path):
    b = wb.Builder()
    with pytest.warns(UserWarning, match="rank of 'x', 'y' is unknown"):
        b.build(b.relu(b.input("x", None), name="y")).save(path)
    assert onnxruntime.InferenceSession(path).run(None, {"x": np.float32([-1, 1])})[0].tolist() == [0, 1]


BRANCHES = (
    11,
    """g (float[2,1,1] x) => (float[2,1,1] y) <float zero = {0}, float one = {1}> {
            two = Add(one, one)  same = Dropout(x)  total = ReduceSum <keepdims = 0> (x)  c = Greater(total, zero)
            y = If (c) <then_branch = t () => (float[2,1,1] p) { s = ReduceSum <axes = [1]> (same)  p = Mul(s, two) },
                        else_branch = e () => (float[2,1,1] q) { q = Neg(same) }> }""",
)
FOREIGN = {
    "an absent input and an absent output": (
        20,
        """g (float[2,1,1] x) => (int64[4] y) <int64 one = {1}> {
            e = Exp(x)  s = DFT (e, "", one)  u, "", y = Unique(s) }""",
    ),
    "a later opset": (26, "g (float[2,1,1] x) => (float[2,1,1] y) <int32 a = {0}> { e = Exp(x)  y = CumProd(e, a) }"),
    "another domain": (
        13,
        "g (float[2,1,1] x) => (float[2,1,1] y) { i = com.microsoft.Inverse(x)  y = Exp(i) }",
    ),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_nodes_that_do_not_lower_are_written_back(name, path):
    original, feed = parsed(*FOREIGN[name]), {"x": np.float32([[[0.5]], [[2]]])}
    model = wb.load(original)
    assert any(isinstance(node.op, wb.extend.ops.Foreign) for node in model.graph.nodes)
    model.save(path)
    assert_same(run_saved(path, feed)[0], onnxruntime.InferenceSession(original).run(None, feed)[0])


def test_a_subgraphs_names_do_not_hide_those_of_a_connected_model(path):
    b = wb.Builder()
    head = b.build(b.exp(b.input("p", [2, 1, 1]), name="s"))
    wb.connect(head, wb.load(parsed(*BRANCHES))).save(path)
    assert run_saved(path, {"p": np.zeros((2, 1, 1), np.float32)})[0].ravel().tolist() == [2, 2]


def test_an_opset_from_the_future_is_refused(path):
    with pytest.raises(wb.UnsupportedError, match="does not know opset 999"):
        wb.load(parsed(999, "g (float[2] x) => (float[2] y) { y = Novel(x) }")).save(path)


def test_a_bound_outside_an_integer_type_is_left_out(path):
    nodes = (SourceNode("clip", "RELU_N1_TO_1", ("x",), ("y",), dialect="tflite"),)
    source = SourceGraph("m", "TFLite", nodes, {"x": SourceTensor(TensorType.of("uint8", [2]))}, ("x",), ("y",))
    wb.Model(source).save(path)
    assert onnxruntime.InferenceSession(path).run(None, {"x": np.uint8([0, 200])})[0].tolist() == [0, 1]


def test_all_that_cannot_be_saved_is_listed_and_the_old_file_stays(path):
    nodes = (
        SourceNode("first", "Mystery", ("x",), ("a",), dialect="tflite"),
        SourceNode("follower", "ABS", ("a",), ("b",), dialect="tflite"),
        SourceNode("second", "Enigma", ("x",), ("c",), dialect="tflite"),
    )
    source = SourceGraph("m", "TFLite", nodes, {"x": SourceTensor(TensorType.of("float32", [1]))}, ("x",), ("b", "c"))
    path.write_bytes(b"precious")
    with pytest.raises(wb.UnsupportedError, match=r"'first' \(Mystery\).*\n  node 'second' \(Enigma\)"):
        wb.Model(source).save(path)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"precious")


@pytest.mark.parametrize(
    ("name", "message"),
    [("m.tflite", r"must end in \.onnx"), ("no/m.onnx", "there is no folder"), ("folder.onnx", "directory")],
)
def test_bad_destinations(name, message, tmp_path):
    (tmp_path / "folder.onnx").mkdir()
    with pytest.raises(wb.InputError, match=message):
        dense().save(tmp_path / name)
    assert [each.name for each in tmp_path.rglob("*")] == ["folder.onnx"]


def test_large_weights_go_in_a_second_file(path, monkeypatch):
    monkeypatch.setattr(write, "EXTERNAL_PAST", 1000)
    model, x = dense(np.asfortranarray(WEIGHTS)), np.float32([[1, 2]])
    model.save(path)
    assert sorted(each.name for each in path.parent.iterdir()) == ["modèle.onnx", "modèle.onnx.data"]
    assert path.stat().st_size < 1000
    assert_same(run_saved(path, {"x": x})[0], x @ WEIGHTS + 1)
    assert wb.diff(model, wb.load(path)).equal


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_full_disk_leaves_both_old_files(failing, path, monkeypatch):
    monkeypatch.setattr(write, "EXTERNAL_PAST", 1000)
    dense().save(path)
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    rename = os.replace

    def fail_on_the_model(source, target=path):
        if Path(target) == path:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(os, failing, fail_on_the_model)
    with pytest.raises(wb.InputError, match="No space left"):
        dense(-WEIGHTS).save(path)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before
