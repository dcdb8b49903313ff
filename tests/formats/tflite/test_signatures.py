"""Signatures: the author's names for inputs and outputs, and files with several ways in."""

import pickle

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import workbench as wb
from scripts.fixtures.tflite_writer import Writer
from workbench.cli.arguments import load_model

X = np.float32([[1, 2, 3, 4]])
STATE = np.float32([[0.5, 0, -1, 9]])


def signature(key, subgraph, inputs, outputs):
    maps = [[schema.TensorMapT(name, index) for name, index in side.items()] for side in (inputs, outputs)]
    return schema.SignatureDefT(*maps, key, subgraphIndex=subgraph)


@pytest.fixture(scope="module")
def data():
    """As the converter writes it. One name, "state", is that of an input and of an output."""
    writer = Writer()
    state = writer.input("float32", (1, 4), "step_state:0")
    image = writer.input("float32", (1, 4), "step_image:0")
    results = [writer.tensor("float32", (1, 4), f"StatefulPartitionedCall:{index}") for index in (1, 0)]
    writer.operator("TANH", [image], results[:1])
    writer.operator("SUB", [image, state], results[1:], "Sub")
    first = writer.graph
    first.outputs = results
    writer.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
    writer.model.subgraphs.append(writer.graph)
    x = writer.input("float32", (1, 4), "encode_x:0")
    y = writer.tensor("float32", (1, 4), "PartitionedCall:0")
    writer.operator("LOGISTIC", [x], [y])
    writer.model.signatureDefs = [
        signature("encode", 1, {"x": x}, {"code": y}),
        signature("step", 0, {"image": image, "state": state}, {"smile": results[0], "state": results[1]}),
    ]
    return writer.finish([y])


@pytest.mark.parametrize(("key", "feed"), [("step", {"image": X, "state": STATE}), ("encode", {"x": X})])
def test_each_signature_runs_by_the_authors_names_as_in_litert(data, key, feed):
    want = Interpreter(model_content=data, num_threads=1).get_signature_runner(key)(**feed)
    model = pickle.loads(pickle.dumps(wb.load(data, signature=key)))
    session = model.compile(dict.fromkeys(feed, (1, 4)), ["reference"])
    buffers = {name: np.empty((1, 4), "float32") for name in want}
    for got in (session.run(feed), session.trace(feed, want), session.bind(feed, buffers).run(), buffers):
        for name, expected in want.items():
            np.testing.assert_allclose(got[name], expected, rtol=1e-5)
    for name, expected in want.items():
        (alone,) = model.compile(backends=["reference"], outputs=[name]).run(feed, after=lambda node: None)
        np.testing.assert_allclose(alone, expected, rtol=1e-5)


def test_the_tensors_own_names_work_too(data):
    session = wb.load(data).compile(backends=["reference"])
    got = session.run({"step_image:0": X, "state": STATE})
    np.testing.assert_array_equal(got["StatefulPartitionedCall:0"], X - STATE)
    with pytest.raises(wb.InputError, match="'image' and 'step_image:0' are the same tensor"):
        session.run({"step_image:0": X, "image": X, "state": STATE})
    with pytest.raises(wb.InputError, match="no value was given for 'state'"):
        session.run({"image": X})


def test_a_model_shows_its_names_and_its_other_signatures(data):
    model = wb.load(data)
    assert [y.alias for y in model.outputs] == ["smile", "state"]
    assert "output 'smile' (StatefulPartitionedCall:1): float32[1,4]" in repr(model)
    assert "this is signature 'step'; wb.load(path, signature=...) opens 'encode'" in repr(model)


def test_one_tensor_that_is_two_outputs_shows_both_names():
    writer = Writer()
    x = writer.input("float32", (1, 4))
    y = writer.tensor("float32", (1, 4))
    writer.operator("TANH", [x], [y])
    writer.model.signatureDefs = [signature("serving_default", 0, {"x": x}, {"age": y, "again": y})]
    assert [info.alias for info in wb.load(writer.finish([y, y])).outputs] == ["age", "again"]


def test_the_command_line_names_a_signature_after_the_file(data, tmp_path):
    (tmp_path / "m.tflite").write_bytes(data)
    assert load_model(f"{tmp_path / 'm.tflite'}#encode").outputs[0].alias == "code"


def test_a_signature_that_is_not_there_is_refused(data, tmp_path):
    with pytest.raises(wb.InputError, match=r"no signature 'decode'; it has 'encode'.*'step'"):
        wb.load(data, signature="decode")
    wb.load(data).save(tmp_path / "m.onnx")
    with pytest.raises(wb.ModelError, match="leave out signature="):
        wb.load(tmp_path / "m.onnx", signature="step")
