"""The digit classifier as OpenVINO IR is the ONNX one, with its weights rounded to float16."""

from importlib.resources import files

import numpy as np

import workbench as wb
from tests.formats.openvino.oracle import assert_same, run_openvino, run_ours

PATH = files("workbench.samples") / "data" / "digit_classifier.xml"


def test_the_sample_is_the_onnx_one():
    model, original = wb.load(PATH), wb.samples.digit_classifier()
    x = wb.samples.digits().images[:40, None].astype(np.float32) / 255
    got = run_ours(model, [x])
    assert_same(got, run_openvino(PATH, [x]))
    assert_same(got, run_ours(original, [x]), tolerance=5e-3)
    assert (model.inputs, model.outputs) == (original.inputs, original.outputs)
    assert (model.metadata.labels, model.metadata.image) == (original.metadata.labels, original.metadata.image)
    assert model.metadata.properties["credit"] == original.metadata.properties["credit"]
