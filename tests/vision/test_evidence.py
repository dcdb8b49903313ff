"""Preprocessing that the start of a graph shows, and the input that takes the picture."""

import numpy as np
import pytest

import workbench as wb
from tests.vision.made import answering, grey, onnx_model
from workbench.vision.evidence.scaling import IMAGENET

MEAN, STD = (np.float32(IMAGENET[name]).reshape(3, 1, 1) for name in ("mean", "std"))
PIXEL = np.array([200, 40, 10])


def starting_with(steps, dtype=np.float32):
    """Each step is an operator and its constants."""
    nodes, weights = [("Identity", "x", "t0", {})], {}
    for at, (op, *constants) in enumerate(steps):
        names = {
            f"c{at}_{k}": value if isinstance(value, np.generic | np.ndarray) else np.float32(value)
            for k, value in enumerate(constants)
        }
        weights |= names
        nodes.append((op, " ".join([f"t{at}", *names]), f"t{at + 1}", {}))
    nodes.append(("ReduceMean", f"t{len(steps)}", "y", {"axes": [2, 3], "keepdims": 0}))
    return wb.Pipeline(onnx_model(nodes, {"x": (1, 3, 8, 8)}, ["y"], weights, dtype=dtype))


def fed(pipeline):
    return pipeline.preprocess(np.full((8, 8, 3), PIXEL, np.uint8)).feeds["x"][0, :, 0, 0]


def quantizer(scale, zero_point):
    return [("QuantizeLinear", scale, zero_point), ("DequantizeLinear", scale, zero_point)]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([("Mul", 1 / 255)], PIXEL),
        ([("Div", 127.5), ("Sub", 1)], PIXEL),
        ([("Mul", 2), ("Add", -1)], PIXEL / 255),
        ([("Sub", MEAN), ("Div", STD)], PIXEL / 255),
        ([("Sub", 255 * MEAN[::-1])], PIXEL[::-1]),
        ([("BatchNormalization", [1] * 3, [0] * 3, [120] * 3, [3600] * 3)], PIXEL),
        (quantizer(1, np.int8(-128)), PIXEL),
        (quantizer(0.96 / 255, np.uint8(0)), PIXEL / 255),
        (quantizer(2 / 255, np.uint8(128)), PIXEL / 127.5 - 1),
        (quantizer(0.018658, np.int8(-14)), (PIXEL / 255 - MEAN.ravel()) / STD.ravel()),
    ],
)
def test_the_graphs_first_steps_show_the_scaling(steps, expected):
    pipeline = starting_with(steps)
    np.testing.assert_allclose(fed(pipeline), expected, atol=1e-5)
    assert "range" not in pipeline.preprocessing.guessed


@pytest.mark.parametrize("steps", [[], [("Mul", 3)], quantizer(1 / 127, np.int8(0)), quantizer(0.17, np.uint8(3))])
def test_steps_that_do_not_show_it_leave_a_guess(steps):
    assert "range" in starting_with(steps).preprocessing.guessed


@pytest.mark.parametrize(
    ("scale", "zero_point", "expected"),
    [
        (1 / 255, np.int8(-128), PIXEL - 128),
        (1 / 128, np.uint8(128), PIXEL),
        (0.018658, np.int8(-14), np.rint((PIXEL / 255 - MEAN.ravel()) / STD.ravel() / 0.018658) - 14),
    ],
)
def test_an_integer_inputs_scale_shows_its_range(scale, zero_point, expected):
    np.testing.assert_array_equal(
        fed(starting_with([("DequantizeLinear", scale, zero_point)], zero_point.dtype)), expected
    )


def trained_on(scaled, rng, folded):
    """A first layer as training leaves it for the sample photo in this scaling: normalised, then gained and shifted."""
    filters = rng.normal(size=(32, 3, 1, 1)).astype(np.float32)
    responses = np.einsum("fc,hwc->fhw", filters[..., 0, 0], scaled(wb.samples.photo()[::8, ::8]))
    mean, variance = np.float32(responses.mean((1, 2))), np.float32(responses.var((1, 2)))
    gain, shift = np.float32(rng.uniform(0.5, 1.5, 32)), np.float32(rng.normal(0, 0.3, 32))
    if folded:
        factor = gain / np.sqrt(variance)
        nodes = [("Conv", "x w b", "t", {})]
        weights = {"w": filters * factor[:, None, None, None], "b": shift - mean * factor}
    else:
        nodes = [("Conv", "x w", "c", {}), ("BatchNormalization", "c g s m v", "t", {})]
        weights = {"w": filters, "g": gain, "s": shift, "m": mean, "v": variance}
    nodes += [("Relu", "t", "r", {}), ("ReduceMean", "r", "y", {"axes": [2, 3], "keepdims": 0})]
    return wb.Pipeline(onnx_model(nodes, {"x": (1, 3, 64, 64)}, ["y"], weights), "classification")


@pytest.mark.parametrize(
    ("scaled", "folded"),
    [
        (lambda pixels: pixels / 255, False),
        (lambda pixels: pixels / 255, True),
        (lambda pixels: pixels / 127.5 - 1, False),
        (lambda pixels: pixels * 1.0, False),
        (lambda pixels: pixels * 1.0, True),
        (lambda pixels: (pixels / 255 - MEAN.ravel()) / STD.ravel(), False),
    ],
)
def test_a_trained_first_layer_betters_the_guess(scaled, folded, rng):
    pipeline = trained_on(scaled, rng, folded)
    np.testing.assert_allclose(fed(pipeline), scaled(PIXEL), atol=1e-5)
    assert "range" in pipeline.preprocessing.guessed


@pytest.mark.parametrize(
    "shape", [(3, 8, 12), (8, 12, 3), (1, 8, 12), (1, 1, 3, 8, 12), (1, 3, 1, 8, 12), (1, 1, 8, 12, 3), (1, 784)]
)
def test_the_picture_may_have_any_rank(shape):
    pipeline = wb.Pipeline(answering(shape, np.float32([[0, 2, 1]])), range=(0, 255), backends=["reference"])
    assert pipeline.preprocess(grey()).feeds["x"].shape == shape
    assert (pipeline.occlusion(grey(), cells=3).received == 128).all()


def test_the_picture_may_come_after_other_inputs():
    model = answering({"state": (1, 1, 4), "picture": (1, 3, 8, 8)}, (1, 5))
    with pytest.raises(wb.InputError, match=r"inputs=\{'state'"):
        wb.Pipeline(model)
    assert wb.Pipeline(model, inputs={"state": np.zeros((1, 1, 4), np.float32)})(grey()).tensor.shape == (1, 3, 8, 8)


def test_a_pixel_mask_marks_the_picture():
    model = answering({"pixel_values": (1, 3, 8, 8), "pixel_mask": (np.int64, ("n", "h", "w"))}, (1, 5))
    mask = wb.Pipeline(model, fit="letterbox", align="corner").preprocess(grey()).feeds["pixel_mask"]
    np.testing.assert_array_equal(mask, np.int64([[[1] * 8] * 4 + [[0] * 8] * 4]), strict=True)
