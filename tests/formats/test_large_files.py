"""Large weights are used where they lie in the file, and very large files are mapped."""

import pickle

import numpy as np
import onnx
import pytest

import workbench as wb
from workbench.formats.onnx.raw_weights import without_raw_weights
from workbench.tensors import mapping

X = np.ones((1, 600), np.float32)


def saved(path, value):
    b = wb.Builder()
    y = b.op("MatMul", b.input("x", (1, 600)), np.full((600, 500), value, np.float32))
    b.build(b.op("Add", y, np.arange(500, dtype=np.float32))).save(path)
    return path


def expected(value):
    return 600 * value + np.arange(500, dtype=np.float32)[None]


def test_protobuf_reads_the_same_model_without_the_weights(tmp_path):
    whole = onnx.load(saved(tmp_path / "m.onnx", 2))
    light, raw = without_raw_weights(whole.SerializeToString())
    model = onnx.ModelProto.FromString(light)
    assert len(light) < 4000 and len(raw) == 1
    for position, data in raw.items():
        model.graph.initializer[position].raw_data = bytes(data)
    assert model == whole


@pytest.mark.parametrize("kept", [1 << 20, -1, -2100])
def test_a_large_file_that_is_cut_short(tmp_path, kept):
    with pytest.raises(wb.ModelError, match="cut short"):
        wb.load(saved(tmp_path / "m.onnx", 2).read_bytes()[:kept])


@pytest.mark.parametrize("external", [False, True])
def test_a_mapped_model_outlives_its_file(tmp_path, monkeypatch, external):
    monkeypatch.setattr(mapping, "SMALLEST_MAPPED", 1)
    path = saved(tmp_path / "m.onnx", 2)
    if external:
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    model = wb.load(path)
    assert len(mapping._MAPPINGS) >= 1
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    for each in (model, model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each.compile().run(X)[0], expected(2))


def test_with_no_room_for_a_copy_the_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "SMALLEST_MAPPED", 1)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "absent")
    np.testing.assert_array_equal(wb.load(saved(tmp_path / "m.onnx", 3)).compile().run(X)[0], expected(3))
