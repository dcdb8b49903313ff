"""Classifiers that end in a ZipMap, laid out as Core ML's converter and Custom Vision write them."""

import numpy as np
import pytest

import workbench as wb
from tests.formats.onnx.oracle import load, model_of, onnxruntime_run

LABELS = ["blue", "green", "red"]


def classifier(keys, kind):
    body = f"""
        scaled = ImageScaler<scale = 0.02, bias = [-1.0, -1.0, -1.0]>(data)
        pooled = GlobalAveragePool(scaled)
        flat = Flatten(pooled)
        scores = Softmax(flat)
        best = ArgMax<axis = 1>(scores)
        classLabel = ai.onnx.ml.ArrayFeatureExtractor(classes, best)
        loss = ai.onnx.ml.ZipMap<classlabels_{kind}s = {str(keys).replace("'", '"')}>(scores)
    """
    ends = f"(float[N,3,8,8] data) => ({kind}[1,N] classLabel, seq(map({kind}, float)) loss)"
    model = model_of(ends, body, 7, classes=np.array(keys, object if kind == "string" else kind))
    model.metadata_props.add(key="Image.BitmapPixelFormat", value="Bgr8")
    model.metadata_props.add(key="Image.NominalPixelRange", value="NominalRange_0_255")
    return model


@pytest.mark.parametrize(("keys", "kind"), [(LABELS, "string"), ([7, 3, 5], "int64")])
def test_a_session_gives_dicts_as_onnx_runtime_does(keys, kind):
    model = classifier(keys, kind)
    feed = {"data": np.random.default_rng(0).uniform(0, 255, (2, 3, 8, 8)).astype("float32")}
    best, maps = load(model).compile(backends=["reference", "onnx"]).run(feed)
    their_best, their_maps = onnxruntime_run(model, feed)
    assert best.tolist() == their_best.tolist()
    assert maps == [pytest.approx(each, rel=1e-5) for each in their_maps]


def test_a_pipeline_names_the_class_and_saves_its_labels(tmp_path):
    model = classifier(LABELS, "string")
    red = np.full((8, 8, 3), [200, 10, 30], "uint8")
    _, [want] = onnxruntime_run(model, {"data": red[None, ..., ::-1].transpose(0, 3, 1, 2).astype("float32")})
    first = wb.Pipeline(load(model), backends=["reference"])
    first.save(tmp_path / "m.onnx")
    for pipeline in (first, wb.Pipeline(wb.load(tmp_path / "m.onnx"), backends=["reference"])):
        assert pipeline.labels == tuple(LABELS)
        np.testing.assert_allclose(pipeline(red).scores, [want[label] for label in LABELS], rtol=1e-5)
