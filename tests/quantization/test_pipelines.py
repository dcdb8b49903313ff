"""What a quantized model keeps of the pipeline that it was made from."""

import numpy as np

import workbench as wb
from tests.vision.made import ending_in, grey, onnx_model


def test_the_result_needs_no_options():
    pipeline = wb.Pipeline(ending_in([], 2, [1, 2]), head="multi-label", labels=["a", "b"], range=(0, 255), fit="crop")
    again = wb.Pipeline(wb.quantize(pipeline, [grey()], progress=False))
    assert (again.head, again.labels) == ("multi-label", ("a", "b"))
    np.testing.assert_array_equal(again.preprocessing(wb.samples.photo()), pipeline.preprocessing(wb.samples.photo()))


def test_a_matrix_that_turns_centres_into_corners_stays_in_float():
    corners = np.float32([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])
    nodes = [("MatMul", "x m", "y", {}), ("MatMul", "x learnt", "z", {})]
    model = onnx_model(nodes, {"x": (1, 4)}, ["y", "z"], {"m": corners, "learnt": corners + 0.1})
    box = np.float32([[300.25, 20.5, 3, 5]])
    result, _ = wb.quantize(model, [box], progress=False).compile(backends=["reference"]).run(box)
    assert result.tolist() == [[298.75, 18, 301.75, 23]]
