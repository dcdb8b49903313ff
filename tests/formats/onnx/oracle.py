"""Small models in ONNX's text syntax, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import workbench as wb

LOWERED = ["reference"]  # with which a node that did not lower is an error


def model_of(signature, body, opset=21, functions="", **weights):
    """`weights` become initializers."""
    domains = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": 1, "local": 1'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{domains}]> test {signature} {{ {body} }} {functions}"
    )
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(data), name) for name, data in weights.items())
    return model


def load(model):
    return wb.load(model.SerializeToString())


def onnxruntime_run(model, feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def random_feed(loaded, rng, open_size=3):
    shapes = {x.name: [open_size if size is None else size for size in x.shape] for x in loaded.inputs}
    return {
        x.name: rng.standard_normal(shapes[x.name]).astype(x.dtype)
        if x.dtype.kind == "f"
        else rng.integers(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, shapes[x.name], x.dtype, endpoint=True)
        for x in loaded.inputs
    }


def assert_same(got, want, rtol=1e-4, atol=1e-5):
    """Integers must be equal, unless `atol` allows a step."""
    assert len(got) == len(want)
    for ours, theirs in zip(got, want, strict=True):
        assert ours.shape == theirs.shape
        if theirs.dtype.kind in "OUS":
            assert ours.tolist() == theirs.tolist()
            continue
        assert ours.dtype == theirs.dtype
        if theirs.dtype.kind in "iub" and atol < 1:
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours.astype(np.complex128), theirs.astype(np.complex128), rtol, atol)


def assert_agrees(model, *feeds, backends=LOWERED, **tolerance):
    """One session must give ONNX Runtime's answer for each feed. Returns it."""
    session = load(model).compile(backends=backends)
    for feed in feeds:
        assert_same(session.run(feed), onnxruntime_run(model, feed), **tolerance)
    return session
