"""Reading ONNX files, as they are really saved and as they get damaged."""

import codecs
import contextlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import workbench as wb
from tests.formats.onnx.oracle import assert_agrees, assert_same, load, model_of

W = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
X = np.float32([[1, 2, -3], [0, 1, 0]])


def dense():
    return model_of("(float[N,3] x) => (float[N,4] y)", "h = MatMul(x, w) y = LeakyRelu<alpha = 0.5>(h)", w=W)


def assert_is_dense(model):
    assert_same(model.compile(backends=["reference"]).run(X), [np.where(X @ W < 0, X @ W / 2, X @ W)])


def save_external(model, path):
    onnx.save(model, path, save_as_external_data=True, location="gewichte-ä.data", size_threshold=0)
    return path.with_name("gewichte-ä.data")


def test_the_source_graph_keeps_the_files_words():
    body = '[first] c = Constant<value = float[2] {1, 2}>() y = local.Magic<mode = "odd", sizes = [1, 2]>(x, , c)'
    constant, magic = load(model_of("(float[2] x) => (y)", body, 13)).source.nodes
    assert (constant.name, constant.op_type, constant.version) == ("first", "Constant", 13)
    assert constant.attributes["value"].tolist() == [1, 2]
    assert (magic.op_type, magic.version, magic.inputs) == ("local.Magic", 1, ("x", "", "c"))
    assert magic.attributes == {"mode": "odd", "sizes": (1, 2)}


def test_open_sizes_are_named_unnamed_or_negative():
    model = model_of("(float[N,?,1,3] x, float[] z) => (y)", "y = Add(x, z)")
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = -1
    assert [x.shape for x in load(model).inputs] == [(None, None, None, 3), None]


def test_nodes_may_be_unsorted_and_weights_listed_as_inputs():
    model = dense()
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, W.shape))
    assert_is_dense(load(model))


@pytest.mark.parametrize("indices", [np.flatnonzero(W), np.argwhere(W)], ids=["flat", "coordinates"])
def test_sparse_weights(indices):
    model = dense()
    del model.graph.initializer[:]
    parts = numpy_helper.from_array(W[W != 0], "w"), numpy_helper.from_array(indices)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, W.shape))
    assert_is_dense(load(model))


@pytest.mark.parametrize("encoding", ["textproto", "onnxtxt", "json"])
@pytest.mark.parametrize("windows", [False, True])
def test_text_files(tmp_path, encoding, windows):
    text = onnx.serialization.registry.get(encoding).serialize_proto(dense())
    assert_is_dense(wb.load(codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n") if windows else text))
    with pytest.raises(wb.ModelError, match="cut short or damaged"):
        wb.load(text[:-5] if encoding != "onnxtxt" else text[: text.rindex(b"(")])


def test_external_weights(tmp_path):
    path = tmp_path / "модель.onnx"
    weights = save_external(dense(), path)
    data = weights.read_bytes()
    assert_is_dense(wb.load(path))
    assert_is_dense(wb.load(path.read_bytes(), weights=data))
    weights.write_bytes(data[:-1])
    with pytest.raises(wb.ModelError, match=r"gewichte-ä\.data.*cut short"):
        wb.load(path)
    weights.unlink()
    with pytest.raises(wb.ModelError, match=r"gewichte-ä\.data.*missing"):
        wb.load(path)


def test_external_weights_inside_a_subgraph(tmp_path):
    branch = "g () => (float[2,4] t) { t = MatMul(x, inner) }"
    model = model_of("(bool c, float[2,3] x) => (y)", f"y = If(c) <then_branch = {branch}, else_branch = {branch}>")
    for sign, item in zip((1, -1), model.graph.node[0].attribute, strict=True):
        item.g.initializer.append(numpy_helper.from_array(sign * W, "inner"))
    assert save_external(model, tmp_path / "if.onnx").stat().st_size >= 2 * W.nbytes
    assert_same(wb.load(tmp_path / "if.onnx").compile().run({"c": np.array(False), "x": X}), [-X @ W])


def test_external_weights_must_be_in_the_models_folder(tmp_path):
    model = dense()
    save_external(model, tmp_path / "model.onnx")
    model.graph.initializer[0].external_data[0].value = "../gewichte-ä.data"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(wb.ModelError, match="outside its folder"):
        wb.load(tmp_path / "inner/model.onnx")


def functions(*texts):
    return " ".join(f'<domain: "local", opset_import: ["": 21, "local": 1]> {text}' for text in texts)


def test_local_functions_nest_and_take_attributes():
    local = functions(
        "Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }",
        "Twice <k> (a) => (b) { h = local.Leak<slope: float = @k>(a) b = Add(h, h) }",
    )
    body = "h = local.Twice<k = 0.5>(x) g = local.Leak(h) y = local.Twice(g)"
    assert_agrees(model_of("(float[2,3] x) => (float[2,3] y)", body, functions=local), {"x": X})


def test_a_recursive_function_is_an_error():
    local = functions("Again (a) => (b) { b = local.Again(a) }")
    with pytest.raises(wb.ModelError, match="local functions"):
        load(model_of("(float[2] x) => (y)", "y = local.Again(x)", functions=local))


def test_a_function_whose_name_is_not_text():
    model = model_of("(float[2] x) => (y)", "y = Relu(x)", functions=functions("Odd (a) => (b) { b = Neg(a) }"))
    with pytest.raises(wb.ModelError, match="not UTF-8"):
        wb.load(model.SerializeToString().replace(b"Odd", b"O\xffd"))


def test_an_empty_list_is_not_taken_for_one_value():
    model = model_of("(float[2] x) => (y)", "y = Unique(x)")
    model.graph.node[0].name = "few"
    model.graph.node[0].attribute.add(name="sorted", type=onnx.AttributeProto.INTS)
    with pytest.raises(wb.ModelError, match=r"'few'.*'sorted' must be of ONNX's type INT"):
        load(model)


@pytest.mark.parametrize(
    ("entries", "labels"),
    [
        ({"character": "a\n \n\u2028\n字\n"}, ("a", " ", "\u2028", "字")),
        ({"character": "a\r\nb\r\n"}, ("a", "b")),
        ({"names": "{1: \"it's\", 0: 'person'}"}, ("person", "it's")),
        ({"names": "['cat', 'dog']"}, ("cat", "dog")),
        ({"names": "Ada and Grace"}, ()),
    ],
)
def test_labels(entries, labels):
    model = dense()
    helper.set_model_props(model, entries)
    metadata = load(model).metadata
    assert metadata.labels == labels
    assert entries.items() <= metadata.properties.items()


def test_a_file_cut_short_says_so():
    model = dense()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for end in range(2, len(data)):
        with pytest.raises(wb.ModelError, match="cut short"):
            wb.load(data[:end])


@pytest.mark.slow
def test_a_damaged_file_raises_only_our_errors(rng):
    body = """
        h = Conv<pads = [1, 1, 1, 1]>(x, w) g = Softsign(h) d = Det(g) k = Cast<to = 9>(one)
        y = If(k) <then_branch = a () => (t) { t = Neg(d) }, else_branch = b () => (e) { e = Abs(d) }>
    """
    model = model_of("(float[1,1,3,3] x) => (y)", body, w=np.ones((1, 1, 3, 3), np.float32), one=np.float32(1))
    data, loaded = model.SerializeToString(), 0
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256) if rng.random() < 0.5 else rng.integers(20)
        with contextlib.suppress(wb.WorkbenchError):
            wb.load(damaged).compile(backends=["reference", "onnx"])
            loaded += 1
    assert 0 < loaded < 1500


def test_weights_that_would_go_unused_are_refused(tmp_path):
    wb.samples.denoiser().save(tmp_path / "whole.onnx")
    with pytest.raises(wb.ModelError, match="holds all its weights itself"):
        wb.load(tmp_path / "whole.onnx", weights=b"newer weights")
