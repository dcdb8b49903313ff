import contextlib

import numpy as np
import pytest

import workbench as wb
from scripts.fixtures.flatbuffer_encoder import encode
from tests.formats.export.oracle import run_saved
from tests.formats.mindspore.cases import CASES
from tests.formats.tflite.oracle import litert, ours
from workbench.formats.mindspore.schema import MODEL

CONV = CASES[0]


def test_the_source_graph_is_in_the_files_own_words():
    data = CONV.file(open_sizes=True)
    model = wb.load(data)
    (node,) = model.source.nodes
    assert (model.source.format, node.name, node.op_type) == ("MindSpore Lite", "only", "Conv2DFusion")
    assert node.attributes.items() >= CONV.attributes.items()
    assert (model.inputs[0].shape, model.inputs[0].layout) == ((None, None, None, 4), "NHWC")
    assert np.shares_memory(model.source.tensors["x1"].data, np.frombuffer(data, np.uint8))


def test_a_quantized_model_loads_and_says_why_it_does_not_run():
    tables = CONV.tables()
    tables["nodes"][0]["quant_type"] = "QUANT_WEIGHT"
    tables["tensors"][1] |= {"data_type": 32, "data": b"packed"}
    model = wb.load(encode(tables, MODEL, b"MSL2"))
    with pytest.raises(wb.UnsupportedError, match="convert the model as float32"):
        model.compile(backends=["reference"])


def test_old_obfuscated_and_short_weights_are_named():
    with pytest.raises(wb.ModelError, match="or older"):
        wb.load(encode(CONV.tables(), MODEL, b"MSL1"))
    with pytest.raises(wb.ModelError, match="obfuscated"):
        wb.load(encode(CONV.tables() | {"obfuscated": True}, MODEL, b"MSL2"))
    tables = CONV.tables()
    tables["tensors"][2]["data"] = bytes(16)
    with pytest.raises(wb.ModelError, match=r"'x2' has 16 bytes, which is not float32\[5\]"):
        wb.load(encode(tables, MODEL, b"MSL2"))


def test_a_file_cut_anywhere_is_refused():
    data = CONV.file()
    for length in range(8, len(data.rstrip(b"\0")), 7):
        with pytest.raises(wb.ModelError, match="cut short"):
            wb.load(data[:length])


def test_damage_gives_a_model_or_our_own_error(rng):
    loaded, data = 0, np.frombuffer(CONV.file(), np.uint8)
    for _ in range(500):
        damaged = data.copy()
        damaged[rng.integers(8, len(data), 2)] = rng.integers(0, 256, 2)
        with contextlib.suppress(wb.ModelError):
            loaded += bool(wb.load(damaged.tobytes()))
    assert 0 < loaded < 500


def test_mobilenet_agrees_with_the_tflite_file_that_it_was_made_from(corpus, rng):
    inputs = [rng.uniform(-1, 1, (1, 224, 224, 3)).astype(np.float32)]
    (got,) = ours(corpus / "models/mindspore/mobilenet_v1_0.25_224.ms", inputs)
    (want,) = litert((corpus / "models/tflite/mobilenet_v1_0.25_224.tflite").read_bytes(), inputs, "AUTO")
    assert np.abs(got - want).max() < 1e-3 * want.max()


def test_fastestdet_agrees_with_the_onnx_file_that_it_was_made_from(corpus, rng):
    image = rng.random((1, 352, 352, 3), np.float32)
    (got,) = ours(corpus / "models/mindspore/fastestdet.ms", [image])
    (want,) = run_saved(corpus / "models/onnx/fastestdet.onnx", {"input.1": image.transpose(0, 3, 1, 2)})
    assert np.abs(got - want).max() < 1e-3 * np.abs(want).max()
