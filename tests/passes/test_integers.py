import numpy as np
import pytest

import workbench as wb
from tests.graphs import Sketch
from workbench import ops
from workbench.ops.integer import rescale
from workbench.passes import optimise
from workbench.tensors.types import Quant

POINTWISE = ops.Conv((1, 1), (1, 1), ((0, 0), (0, 0)))
UINT8 = np.dtype("uint8")


def test_each_rounding_by_hand():
    # A quarter is 0.5 * 2 ** -1. Rounding twice takes 5 to 2.5 to 3 to 1.5 to 2, and -6 to -3 to -1.5 to -2.
    x = np.array([2, 5, 6, 10, -2, -6])
    assert rescale(x, 0.25, "float").tolist() == [0, 1, 2, 2, 0, -2]
    assert rescale(x, 0.25, "once").tolist() == [1, 1, 2, 3, 0, -1]
    assert rescale(x, 0.25, "twice").tolist() == [1, 2, 2, 3, -1, -2]


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("constant", "expected"),
    [([212, 170, 127, 85, 42, 0], [255] * 6), ([0, 1, 2, 3, 4, 0], [43, 86, 130, 173, 217, 255])],
)
def test_a_zero_point_outside_the_type(backend, constant, expected):
    """With one scale and a zero point of -43, the sum is a + b + 43."""
    b, quant = wb.Builder(), {"scale": 0.023529, "zero_point": -43}
    total = b.input("x", (2, 3), "uint8", **quant) + b.constant(np.uint8(constant).reshape(2, 3), **quant)
    session = b.build(b.quantize(total, dtype="uint8", **quant)).compile(backends=[backend])
    assert session.run(np.uint8([[0, 42, 85], [127, 170, 212]]))[0].ravel().tolist() == expected
    assert {step.precision for step in session.plan.steps} == {"int8"}


def convolved(s, x_quant, weight_quant, op=POINTWISE):
    x = s.add(ops.Dequantize(x_quant), s.given(np.ones((1, 2, 3, 3), np.uint8))) if x_quant else s.input(1, 2, 3, 3)
    weights = (
        s.add(ops.Dequantize(weight_quant), np.ones((2, 2, 1, 1), np.int8)) if weight_quant else s.random(2, 2, 1, 1)
    )
    return s.add(op, x, weights)


def test_a_clamp_becomes_the_bounds():
    s = Sketch()
    y = s.add(ops.Clip(0, 6), convolved(s, Quant.of(0.1), Quant.of([0.1, 0.2], 0, 0)))
    product, ending = optimise(s.graph(s.add(ops.Quantize(Quant.of(0.1, 10), UINT8), y))).nodes
    assert (product.op.name, ending.op.result.low, ending.op.result.high) == ("IntegerConv", 10, 70)


@pytest.mark.parametrize(
    ("x", "weights", "op", "reason"),
    [
        (None, Quant.of(0.1), POINTWISE, "its input is not quantized"),
        (Quant.of(0.1), None, POINTWISE, "its weights are not 8-bit"),
        (Quant.of(0.1), Quant.of([0.1, 0.2], 0, 1), POINTWISE, "scales vary within a filter"),
        (Quant.of(0.1), Quant.of(0.1), ops.ConvTranspose((1, 1), (1, 1), "same_upper"), "no integer ConvTranspose"),
    ],
)
def test_the_plan_says_why_a_node_stayed_in_float(x, weights, op, reason):
    s = Sketch()
    y = s.add(ops.Quantize(Quant.of(0.1), UINT8), convolved(s, x, weights, op))
    (step,) = (step for step in s.session(y, backends=["reference"]).plan.steps if op.name in step.ops)
    assert step.precision == "float32" and reason in " ".join(step.notes)
