"""The `onnx` backend, held to ONNX Runtime where the onnx package's own evaluator is wrong or untested."""

import numpy as np
import pytest

import workbench as wb
from tests.formats.onnx.oracle import assert_agrees, load, model_of

BOTH = ["reference", "onnx"]
DETERMINANT = "(float[N,3,3] x) => (y)", "h = Relu(x) d = Det(h) y = Neg(d)"


def agrees(model, *feeds):
    session = assert_agrees(model, *feeds, backends=BOTH)
    assert "onnx" in {step.backend for step in session.plan.steps}


def test_only_the_long_tail_goes_there_and_is_marked_slow(rng):
    session = assert_agrees(model_of(*DETERMINANT), {"x": rng.random((2, 3, 3), np.float32)}, backends=BOTH)
    assert [step.backend for step in session.plan.steps] == ["reference", "onnx", "reference"]
    step = session.plan.steps[1]
    assert (step.kernel, step.origin) == ("Det", ("Det_1",))
    assert any(note.startswith("slow") for note in step.notes)
    assert step.writes[0].shape == (2,), "its result's size follows the input's, so that later nodes can be planned"


def test_it_is_not_used_unless_listed():
    with pytest.raises(wb.UnsupportedError, match="Det"):
        load(model_of(*DETERMINANT)).compile(backends=["reference"])


def test_a_node_in_a_body_can_go_there(rng):
    branch = "g () => (float[2] t) { t = Det(x) }"
    model = model_of("(bool c, float[2,3,3] x) => (y)", f"y = If(c) <then_branch = {branch}, else_branch = {branch}>")
    session = assert_agrees(model, {"c": np.array(True), "x": rng.random((2, 3, 3), np.float32)}, backends=BOTH)
    assert [step.backend for step in session.plan.bodies[0].steps] == ["onnx"]


@pytest.mark.parametrize(
    "options",
    ["pads = [1, 0, 0, 1]", "strides = [2, 2], ceil_mode = 1", 'auto_pad = "SAME_LOWER"', "storage_order = 1"],
)
def test_max_pool_with_indices(rng, options):
    model = model_of("(int8[2,3,5,6] x) => (y, i)", f"y, i = MaxPool<kernel_shape = [2, 2], {options}>(x)")
    agrees(model, {"x": rng.integers(-3, 3, (2, 3, 5, 6), np.int8)})


def test_strings():
    body = (
        'names = Constant<value_strings = ["cat", "dög"]>() i = ArgMax<axis = 1, keepdims = 0>(x) y = Gather(names, i)'
    )
    agrees(model_of("(float[N,2] x) => (y)", body), {"x": np.float32([[0, 1], [1, 0]])})
