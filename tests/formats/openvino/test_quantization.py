"""Integer weights and FakeQuantize: the right numbers, in the form that integer operators are made from."""

import numpy as np
import openvino as ov
import pytest
from openvino import opset13

from tests.formats.openvino.oracle import check, layer, numbers
from workbench import ops
from workbench.graph.graph import needed

IMAGE = numbers(2, 4, 5, 6) * 2
WINDOW = {"strides": [1, 1], "pads_begin": [0, 0], "pads_end": [0, 0], "dilations": [1, 1]}
CHANNELS = np.float32([1, 2, 3, 4]).reshape(1, 4, 1, 1)


def kinds(model):
    return [node.op.name for node in needed(model.graph.nodes, model.graph.outputs)]


def integers(*shape, dtype=np.int8):
    return numbers(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max).astype(dtype)


def unpack(weights, zero, scale, precision=np.float32):
    real = opset13.convert(opset13.constant(weights), precision)
    if zero is not None:
        real = opset13.subtract(real, opset13.convert(opset13.constant(zero), precision))
    return opset13.convert(opset13.multiply(real, opset13.constant(scale.astype(precision))), np.float32)


@pytest.mark.parametrize(
    ("ranges", "levels", "axis"),
    [
        ((0.0, 2.55, 0.0, 2.55), 256, None),
        ((-1.28, 1.27, -1.28, 1.27), 256, None),
        ((-1.5, 1.5, -1.5, 1.5), 255, None),
        ((CHANNELS * 0, CHANNELS, CHANNELS * 0, CHANNELS), 256, 1),
        ((-CHANNELS, CHANNELS, -127.0, 127.0), 255, 1),
    ],
)
def test_fake_quantize_becomes_a_pair(tmp_path, ranges, levels, axis):
    model = check(tmp_path, lambda x: layer("FakeQuantize", x, *ranges, levels=levels), IMAGE)
    assert kinds(model)[-2:] == ["Quantize", "Dequantize"]
    assert model.graph.nodes[-2].op.quant.axis == axis


@pytest.mark.parametrize(
    ("ranges", "levels"),
    [
        ((-1.0, 1.0, -1.0, 1.0), 256),  # zero lies halfway between two levels
        ((1.0, 3.55, 1.0, 3.55), 256),  # and here outside them
        ((-1.0, 2.0, -1.0, 2.0), 16),
        ((0.0, 1.0, -1.0, 1.0), 2),
        ((0.0, 2.55, 2.55, 0.0), 256),
        ((0.0, numbers(1, 4, 5, 1, low=1, high=2), 0.0, 1.0), 256),
    ],
)
def test_other_ranges_become_arithmetic(tmp_path, ranges, levels):
    model = check(tmp_path, lambda x: layer("FakeQuantize", x, *ranges, levels=levels), IMAGE)
    assert "Quantize" not in kinds(model)


@pytest.mark.parametrize("precision", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("kind", "weights", "zero", "scales", "axis"),
    [
        ("Convolution", integers(3, 4, 2, 2), None, (3, 1, 1, 1), 0),
        ("Convolution", integers(3, 4, 2, 2, dtype=np.uint8), integers(3, 1, 1, 1, dtype=np.uint8), (3, 1, 1, 1), 0),
        ("Convolution", integers(3, 4, 2, 2), np.array(5, np.int8), (), None),
        ("GroupConvolution", integers(2, 3, 2, 2, 2), None, (2, 1, 1, 1, 1), 0),
        ("MatMul", integers(3, 6, dtype=np.uint8), integers(3, 1, dtype=np.uint8), (3, 1), 1),
    ],
)
def test_integer_weights_reach_their_layer_as_integers(tmp_path, kind, weights, zero, scales, axis, precision):
    options = {"transpose_a": False, "transpose_b": True} if kind == "MatMul" else WINDOW
    scale = 2 ** np.rint(numbers(*scales, low=-7, high=-3))  # whose products are exact in float16
    model = check(
        tmp_path, lambda x: layer(kind, x, unpack(weights, zero, np.asarray(scale), precision), **options), IMAGE
    )
    source = model.graph.outputs[0].producer.inputs[1].producer
    assert isinstance(source.op, ops.Dequantize)
    assert (source.inputs[0].data.dtype, source.op.quant.axis) == (weights.dtype, axis)


def test_weights_that_are_reshaped_into_groups_stay_integers(tmp_path):
    def build(x):
        bound = numbers(6, 1, 1, 1, low=1, high=2)
        weights = layer("FakeQuantize", numbers(6, 2, 2, 2), -bound, bound, -bound, bound, levels=255)
        return layer("GroupConvolution", x, layer("Reshape", weights, [2, 3, 2, 2, 2], special_zero=False), **WINDOW)

    model = check(tmp_path, build, IMAGE)
    assert kinds(model) == ["Dequantize", "Conv"]
    assert model.graph.nodes[0].inputs[0].dtype == np.int8


@pytest.mark.parametrize(("zero", "scales"), [(np.float32(0.5), (3, 1, 1, 1)), (None, (3, 4, 1, 1))])
def test_weights_that_no_quantization_describes_fold_to_floats(tmp_path, zero, scales):
    weights = unpack(integers(3, 4, 2, 2), zero, numbers(*scales, low=0.01, high=0.02))
    assert kinds(check(tmp_path, lambda x: layer("Convolution", x, weights, **WINDOW), IMAGE)) == ["Conv"]


@pytest.mark.parametrize("name", ["i4", "u4", "bf16", "f8e4m3", "f8e5m2"])
def test_narrow_weights_are_read(tmp_path, name):
    values = np.float32([0, 1, 2, 3, 7, 6, 5, 4, 1]) - 8 * (name != "u4")
    weights = opset13.convert(ov.op.Constant(getattr(ov.Type, name), ov.Shape([9]), values.tolist()), np.float32)
    model = check(tmp_path, lambda x: opset13.add(x, weights), np.zeros(9, np.float32))
    np.testing.assert_array_equal(model.graph.nodes[-1].inputs[1].data, values)
