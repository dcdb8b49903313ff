"""Files that were compiled for one accelerator or machine, and the advice that a refusal gives."""

import numpy as np
import onnx
import pytest
from flatbuffers import flexbuffers

import workbench as wb
from scripts.fixtures.tflite_writer import Writer
from tests.formats.onnx.oracle import load, model_of
from workbench.formats.tensorflow.schema import SCHEMA
from workbench.views.graph.subjects import ModelSubject


def refusal(model, **options):
    with pytest.raises(wb.UnsupportedError) as caught:
        model.compile(**options)
    return str(caught.value)


def custom_tflite(op_type, options=b"\x01\x02", scratch=False):
    writer = Writer()
    inputs = [writer.input("float32", (1, 4)), *([writer.tensor("uint8", (64,), "scratch")] if scratch else [])]
    y = writer.tensor("float32", (1, 4))
    writer.operator(op_type, inputs, [y], custom=options)
    return writer.finish([y])


@pytest.mark.parametrize(
    ("op_type", "name", "target"),
    [("edgetpu-custom-op", "net_edgetpu", "Edge TPU"), ("ethos-u", "net_vela", "Ethos-U")],
)
def test_a_compiled_tflite_file_draws_and_names_the_file_to_open(op_type, name, target, tmp_path):
    (tmp_path / f"{name}.tflite").write_bytes(custom_tflite(op_type, scratch=op_type == "ethos-u"))
    model = wb.load(tmp_path / f"{name}.tflite")
    words = refusal(model)
    assert target in words
    assert "'net.tflite'" in words
    assert "another backend" not in words
    assert "wb.extend" not in words
    (row,) = ModelSubject(model, None).panel(None, None).sections["Cannot run"]
    assert target in row.value


@pytest.mark.parametrize(
    ("domain", "op_type", "attributes", "words"),
    [
        ("com.microsoft", "EPContext", {"source": "QNN", "ep_cache_context": b"\xff\0\x80"}, "(QNN); open the .onnx"),
        ("com.microsoft.nchwc", "ReorderInput", {}, "ORT_ENABLE_EXTENDED"),
        ("TRT", "EfficientNMS_TRT", {}, "TensorRT plugin"),
        ("com.microsoft", "Inverse", {}, "runtime='onnxruntime'"),
        ("acme", "Squash", {}, "wb.extend"),
    ],
)
def test_no_backend_is_advised_where_none_could_run_the_node(domain, op_type, attributes, words):
    model = model_of("(float[2,2] x) => (float[2,2] y)", "y = Identity(x)")
    model.graph.node[0].CopyFrom(onnx.helper.make_node(op_type, ["x"], ["y"], domain=domain, **attributes))
    for backends in (None, ["reference"]):
        assert words in refusal(load(model), backends=backends)
        assert "another backend" not in refusal(load(model), backends=backends)


def test_a_backend_that_could_run_the_node_is_named():
    model = load(model_of("(float[2,2] x) => (float y)", "y = Det(x)"))
    assert "backends=['reference', 'onnx']" in refusal(model, backends=["reference"])
    assert model.compile(backends=["reference", "onnx"]).run(np.eye(2))[0] == 1


def flex(op_type, **numbers):
    node = SCHEMA.new("Node")
    node.op = op_type.encode()
    for name, number in numbers.items():
        node.attr.add(key=name.encode()).value.f = number
    return wb.load(
        custom_tflite(f"Flex{op_type}", bytes(flexbuffers.Dumps([op_type, node.SerializeToString().decode("ascii")])))
    )


def test_a_flex_operator_runs_as_tensorflows_own_or_says_how_to_convert():
    got = flex("LeakyRelu", alpha=0.5).compile(backends=["reference"]).run([[-2.0, -1, 0, 3]])
    assert got[0].tolist() == [[-1, -0.5, 0, 3]]
    assert "TFLITE_BUILTINS" in refusal(flex("Lgamma"))


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("net.bin", b"ftrt" + bytes(60), "TensorRT engine"),
        ("net", b'\x11\0\0\0{"task":"detect"}ftrt' + bytes(60), "TensorRT engine"),
        ("net", b"\x01HEF" + bytes(60), "Hailo"),
        ("net", b"RKNN" + bytes(60), "Rockchip"),
        ("net.BLOB", b"\x7fELF" + bytes(60), "OpenVINO"),
        ("net.dlc", b"PK\x03\x04" + bytes(60), "Qualcomm"),
        ("net.engine", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
)
def test_a_file_in_an_accelerators_own_format_is_named(name, data, words, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(wb.ModelError, match=words):
        wb.load(tmp_path / name)


def test_so_is_one_in_a_folder(tmp_path):
    (tmp_path / "net.rknn").write_bytes(b"RKNN")
    with pytest.raises(wb.ModelError, match=r"'net\.rknn'.*Rockchip.*open the model that it was made from"):
        wb.load(tmp_path)
