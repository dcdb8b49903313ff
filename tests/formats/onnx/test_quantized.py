"""Quantized operators with constant scales, as real models have them, held to ONNX Runtime."""

import numpy as np
import pytest

from tests.formats.onnx.oracle import assert_agrees, load, model_of, random_feed
from workbench import ops

RNG = np.random.default_rng(0)
IMAGE = "uint8[N,4,H,W] x"

# 7-bit weights, since on some CPUs ONNX Runtime's kernels saturate with larger ones.
NUMBERS = {
    "s": np.float32(0.021),
    "z": np.uint8(120),
    "t": np.float32(0.033),
    "u": np.uint8(101),
    "big": np.float32(0.11),
    "unit": np.float32(1 / 256),
    "zero": np.uint8(0),
    "filters": RNG.integers(-63, 64, (3, 4, 2, 2), np.int8),
    "matrix": RNG.integers(-63, 64, (4, 3), np.int8),
    "ws": np.float32([0.011, 0.02, 0.007]),
    "wz": np.zeros(3, np.int8),
    "bias": RNG.integers(-3000, 3000, 3, np.int32),
}


def quantized(inputs, body):
    return model_of(f"({inputs}) => (y)", body, **NUMBERS)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        (IMAGE, "y = QLinearConv<pads = [1, 0, 1, 1]>(x, s, z, filters, ws, wz, big, u, bias)"),
        ("uint8[N,T,4] x", "y = QLinearMatMul(x, s, z, matrix, ws, wz, t, u)"),
        ("uint8[N,4] x", "y = com.microsoft.QGemm<alpha = 0.5>(x, s, z, matrix, ws, wz, bias, t, u)"),
        (IMAGE + ", uint8[4,1,1] k", "y = com.microsoft.QLinearAdd(x, s, z, k, t, u, big, u)"),
        (IMAGE + ", uint8[N,4,H,W] k", "y = com.microsoft.QLinearMul(x, s, z, k, t, u, big)"),
        (IMAGE, "y = com.microsoft.QLinearLeakyRelu<alpha = 0.2>(x, s, z, t, u)"),
        (IMAGE, "y = com.microsoft.QLinearSigmoid(x, s, , unit, zero)"),
        (IMAGE, "y = com.microsoft.QLinearSoftmax<opset = 13, axis = 1>(x, s, z, unit, zero)"),
        (IMAGE, "y = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(x, s, z, t, u)"),
        (IMAGE, "y = com.microsoft.QLinearAveragePool<kernel_shape = [2, 3], pads = [1, 0, 0, 1]>(x, s, z, t, u)"),
        (IMAGE + ", uint8[N,2,H,W] k", "y = com.microsoft.QLinearConcat<axis = 1>(t, u, x, s, z, k, t, u)"),
    ],
)
def test_integer_operators_become_float_ones_between_conversions(rng, inputs, body):
    model = quantized(inputs, body)
    graph = load(model).graph
    assert isinstance(graph.nodes[0].op, ops.Dequantize)
    assert isinstance(graph.nodes[-1].op, ops.Quantize)
    assert_agrees(model, random_feed(load(model), rng, 5), atol=1)  # a value next to a tie may round either way


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[N,3] x", "q = QuantizeLinear(x, ws, wz) y = DequantizeLinear(q, ws, wz)"),
        ("float[N,3] x", "y = QuantizeLinear(x, s)"),
        ("uint8[N,4] x", "y = com.microsoft.QGemm(x, s, z, matrix, ws, wz, bias)"),
        ("float[N,4] x", "q, scale, offset = DynamicQuantizeLinear(x) y = MatMulInteger(q, matrix, offset, wz)"),
        (IMAGE, "y = ConvInteger<pads = [1, 1, 0, 0]>(x, x, z, u)"),
    ],
)
def test_exact_operators(rng, inputs, body):
    model = quantized(inputs, body)
    assert_agrees(model, random_feed(load(model), rng, 5))


@pytest.mark.parametrize(("length", "dtype"), [(258, np.float32), (259, np.float64)])
def test_integer_sums_are_exact_on_both_sides_of_the_reach_of_float32(length, dtype):
    x = np.full((1, length), 255, np.uint8)
    model = load(model_of("(uint8[1,K] x) => (y)", "y = MatMulInteger(x, w)", w=x.T))
    assert [node.output.dtype for node in model.graph.nodes if isinstance(node.op, ops.MatMul)] == [dtype]
    assert model.compile().run(x)[0].item() == length * 255 * 255


@pytest.mark.parametrize(
    ("inputs", "product"),
    [
        ("float[N,4] x", "MatMulInteger(q, matrix, offset, wz)"),
        ("float[N,4,H,W] x", "ConvInteger<pads = [1, 1, 0, 0]>(q, unsigned, offset, u)"),
        ("float[N,4,H,W] x", "ConvInteger<group = 4, pads = [1, 0, 0, 1]>(q, depthwise, offset, z)"),
    ],
)
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_dynamic_quantization_multiplies_integers(rng, inputs, product, backend):
    body = f"q, scale, offset = DynamicQuantizeLinear(x) sums = {product} y = Cast<to = 1>(sums)"
    filters = {"unsigned": (3, 4, 2, 2), "depthwise": (4, 1, 2, 2)}
    weights = {name: rng.integers(256, size=shape, dtype=np.uint8) for name, shape in filters.items()}
    model = model_of(f"({inputs}) => (y)", body, **NUMBERS, **weights)
    session = assert_agrees(model, random_feed(load(model), rng, 9), backends=[backend, "reference"], rtol=0, atol=0)
    assert [(step.backend, step.precision) for step in session.plan.steps if step.macs] == [(backend, "int8")]


def test_a_bias_that_is_added_to_the_integer_sums_leaves_the_product_in_integers(rng):
    body = """q, scale, zero = DynamicQuantizeLinear(x) sums = ConvInteger(q, w, zero) biased = Add(sums, bias)
        real = Cast<to = 1>(biased) y = Mul(real, scale)"""
    weights = {"w": rng.integers(0, 128, (4, 3, 3, 3), np.uint8), "bias": np.int32([5, -900, 0, 7]).reshape(4, 1, 1)}
    model = model_of("(float[1,3,6,6] x) => (y)", body, **weights)
    session = assert_agrees(model, random_feed(load(model), rng), backends=["cpu"])
    assert [step.precision for step in session.plan.steps if step.macs] == ["int8"]
