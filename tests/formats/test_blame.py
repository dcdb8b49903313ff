"""Who is blamed when a node does not lower: the file, or a fault in our own lowering."""

import numpy as np
import pytest

import workbench as wb
from workbench import formats
from workbench.errors import LoweringError
from workbench.formats import tflite
from workbench.formats.files import ModelFile
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor
from workbench.tensors.types import FLOAT32, TensorType


def one_node(dialect, op_type, inputs, **attributes):
    tensors = {"x": SourceTensor(TensorType(FLOAT32, (2, 3))), "pair": SourceTensor.weight(np.int32([0, 1]))}
    node = SourceNode("the node", op_type, tuple(inputs), ("y",), attributes, dialect, 13)
    return wb.Model(SourceGraph("one", dialect, (node,), tensors, ("x",), ("y",)))


@pytest.mark.parametrize(
    ("dialect", "op_type", "inputs", "attributes", "words"),
    [
        ("onnx", "Flatten", ["x"], {"axis": 1.5}, "'axis' must be of ONNX's type INT, not 1.5"),
        ("onnx", "Transpose", ["x"], {"perm": 1}, "'perm' must be of ONNX's type INTS"),
        ("onnx", "Sum", [], {}, "it has no inputs"),
        ("onnx", "com.microsoft.QLinearAdd", ["x", "x"], {}, "it has 2 inputs, but takes 7 or 8"),
        ("tflite", "FULLY_CONNECTED", ["x"], {}, r"input 1 \(weights\) is missing"),
        ("tflite", "FULLY_CONNECTED", ["", "x"], {}, r"input 0 \(x\) is missing"),
        ("tflite", "SOFTMAX", ["x", "x"], {"beta": 1.0}, "it has 2 inputs, but takes at most 1"),
        ("tflite", "ARG_MAX", ["x", "pair"], {}, r"must be one number, not int32\[2\]"),
        ("mindspore", "Concat", [], {"axis": 0}, "it has no inputs"),
        ("openvino", "Concat", ["x", "x"], {"axis": "last"}, "'axis' must be an integer, not 'last'"),
        ("openvino", "Elu", ["x"], {"alpha": (1, 2)}, "'alpha' must be a number"),
        ("tensorflow", "Pack", ["x", "x"], {"axis": None}, "'axis' must be an integer, not None"),
    ],
)
def test_a_malformed_node_is_named_with_what_is_wrong(dialect, op_type, inputs, attributes, words):
    with pytest.raises(wb.ModelError, match=f"node 'the node' .*{words}"):
        one_node(dialect, op_type, inputs, **attributes)


@pytest.mark.parametrize("fault", [AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError])
def test_a_fault_in_our_lowering_is_not_blamed_on_the_file(monkeypatch, fault):
    def broken(b, attrs, x):
        raise fault("oops")

    monkeypatch.setitem(formats.dialect_named("onnx").lowerings, "Relu", broken)
    with pytest.raises(LoweringError, match=r"node 'the node'.*oops.*a fault in nn-workbench") as caught:
        one_node("onnx", "Relu", ["x"])
    assert isinstance(caught.value.__cause__, fault) and not isinstance(caught.value, wb.ModelError)


def test_a_format_may_be_a_zip_archive(monkeypatch):
    source = one_node("onnx", "Relu", ["x"]).source
    archive = ModelFile(b"PK\x03\x04" + bytes(60))
    with pytest.raises(wb.ModelError, match="it is an archive"):
        formats.read(archive)
    monkeypatch.setattr(tflite, "recognises", lambda data: data.startswith(b"PK"))
    monkeypatch.setattr(tflite, "read", lambda file: source)
    assert [node.op_type for node in formats.read(archive).nodes] == ["Relu"]
