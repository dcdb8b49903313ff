"""ONNX Runtime as the judge of what the exporter writes."""

import numpy as np
import onnx
import onnxruntime


def run_saved(path, feed, optimise=False):
    """The outputs of a saved file, which must first pass the full checker."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, feed)


def assert_same(got, want):
    """Integers exactly. Floats to a few units of their own precision, which summing in another order costs."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if got.dtype.kind == "f":
        tolerance = 1e-2 if got.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)
