"""`session.gradients`: which tensors it takes, what it refuses, and quantized models."""

import numpy as np
import pytest

import workbench as wb
from tests.graphs import Sketch, assert_close
from tests.vision.made import onnx_model
from workbench import ops
from workbench.runtime.gradients import Derivative
from workbench.runtime.part import derive
from workbench.tensors.types import Quant


@pytest.fixture
def two_layers():
    """The sketch, the session, and the weights of y = relu(x @ first) @ second."""
    sketch = Sketch()
    first, second = sketch.random(5, 8), sketch.random(8, 3)
    hidden = sketch.add(ops.Relu(), sketch.add(ops.MatMul(), sketch.input(2, 5), first))
    return (
        sketch,
        sketch.session(sketch.add(ops.MatMul(), hidden, second), backends=["cpu", "reference"]),
        first,
        second,
    )


def test_one_plan_gives_the_gradient_of_any_element_for_any_tensors(two_layers, monkeypatch):
    sketch, session, first, second = two_layers
    is_on = sketch.feed["x0"] @ first > 0
    for index in range(6):
        row, column = divmod(index, 3)
        hidden = np.zeros((2, 8), np.float32)
        hidden[row] = second[:, column]
        found = session.gradients(sketch.feed, "n2", index, ["n1", "x0", "n2"])
        assert_close(found["n1"], hidden)
        assert_close(found["x0"], (hidden * is_on) @ first.T)
        assert found["n2"].ravel().tolist() == np.eye(6)[index].tolist()
        monkeypatch.setattr(session._runner.planner, "plan", None)


def test_the_default_is_the_inputs_and_a_later_tensor_has_no_gradient(two_layers):
    sketch, session, *_ = two_layers
    assert list(session.gradients(sketch.feed, 0, -1)) == ["x0"]
    assert session.gradients(sketch.feed, "n1", 0, "n2")["n2"].tolist() == [[0, 0, 0]] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("y", 0), "no tensor 'y'"),
        ((1, 0), r"a position among \['n2'\], not 1"),
        ((0, 6), "the 6 elements of 'n2', not 6"),
        ((0, (0, 1)), "a flat index"),
        ((0, 0, ["n9"]), "no tensor 'n9'"),
    ],
)
def test_bad_arguments_are_explained(two_layers, arguments, message):
    sketch, session, *_ = two_layers
    with pytest.raises(wb.InputError, match=message):
        session.gradients(sketch.feed, *arguments)


def test_the_timeline_of_a_gradient_has_the_authors_nodes(two_layers):
    sketch, session, *_ = two_layers
    profile = session.profile(sketch.feed, 2, gradient_of=0)
    backward = [step for step in profile.plan.steps if "computes a gradient" in step.notes]
    assert {name for step in backward for name in step.origin} == {"n0", "n1", "n2"}
    assert {step.backend for step in backward if step.macs} == {"cpu"} and profile.by_node().rows


def test_nodes_with_no_rule_are_all_named_unless_the_gradient_need_not_pass_them():
    nodes = [("Det", "x", "det", {}), ("Hardmax", "x", "flat", {}), ("Det", "flat", "again", {})]
    nodes += [("Exp", "det", "exp", {}), ("Add", "exp again", "y", {})]
    session = onnx_model(nodes, {"x": (2, 2)}, ["y"]).compile()
    x = np.array([[1, 2], [0, 1]], np.float32)
    with pytest.raises(wb.UnsupportedError, match=r"cannot pass through these nodes:\n  Det \(it has no rule\): '"):
        session.gradients(x, "y", 0)
    assert session.gradients(x, "y", 0, "det")["det"] == pytest.approx(np.e)


def test_open_sizes_get_a_plan_each():
    session = onnx_model([("Mul", "x x", "y", {})], {"x": (None,)}, ["y"]).compile()
    for x in ([1, 2], [1, 2, 5]):
        assert session.gradients(np.float32(x), 0, -1)["x"].tolist() == [0] * (len(x) - 1) + [2 * x[-1]]


def test_an_output_whose_size_depends_on_the_data():
    sketch = Sketch()
    x = sketch.given(np.float32([0, 3, 0, 4]))
    kept = sketch.add(ops.Gather(), x, sketch.add(ops.NonZero(), x))
    session = sketch.session(sketch.add(ops.Mul(), kept, kept), backends=["cpu", "reference"])
    assert session.gradients(sketch.feed, 0, 1)["x0"].tolist() == [0, 0, 0, 8]
    assert session.gradients(np.float32([1, 2, 3, 0]), 0, 2)["x0"].tolist() == [0, 0, 6, 0]


def test_a_weight_is_refused():
    model = wb.samples.digit_classifier()
    weight = next(name for name, tensor in model.source.tensors.items() if tensor.data is not None)
    with pytest.raises(wb.InputError, match="is a constant"):
        model.compile().gradients(np.zeros((1, 1, 28, 28), np.float32), 0, 0, weight)


def test_a_half_float_model_has_float32_gradients():
    sketch = Sketch()
    y = sketch.add(ops.Exp(), sketch.given(np.float16([0, 1])))
    found = sketch.session(y, backends=["cpu", "reference"]).gradients(sketch.feed, 0, 1)["x0"]
    assert_close(found, np.float32([0, np.e]), 1e-3)


def test_rounding_passes_a_gradient_straight_through_in_real_units_until_it_saturates():
    sketch = Sketch()
    quant = Quant.of(0.1, 10)  # from -1 to 24.5
    steps = sketch.add(ops.Quantize(quant, np.dtype("uint8")), sketch.given(np.float32([-2, -0.96, 3.14, 24.5, 30])))
    tripled = sketch.add(ops.Round(), sketch.add(ops.Mul(), sketch.add(ops.Dequantize(quant), steps), 3))
    y = sketch.add(ops.Quantize(Quant.of(1), np.dtype("int16")), sketch.add(ops.ReduceSum(), tripled))
    found = sketch.session(y, backends=["cpu", "reference"]).gradients(sketch.feed, 0, 0, ["x0", steps.name])
    assert_close(found["x0"], np.float32([0, 3, 3, 3, 0]))
    assert_close(found[steps.name], np.float32([3] * 5))


def test_a_quantized_layer_has_the_gradient_of_its_real_weights_and_of_the_relu_in_its_range():
    sketch = Sketch()
    into = Quant.of(0.05, 128)
    out = Quant.of(0.5, 0)  # from 0 to 127.5
    by_column = Quant.of([0.01, 0.02, 0.03, 0.04] * 2, 0, axis=1)
    steps = sketch.rng.integers(0, 256, (1, 16)).astype(np.uint8)
    weights = sketch.rng.integers(-127, 128, (16, 8)).astype(np.int8)
    x = sketch.add(ops.Dequantize(into), sketch.given(steps))
    sums = sketch.add(ops.MatMul(), x, sketch.add(ops.Dequantize(by_column), weights))
    y = sketch.add(ops.ReduceSum(), sketch.add(ops.Dequantize(out), sketch.add(ops.Quantize(out, steps.dtype), sums)))
    real = weights * np.float32(by_column.scale)
    is_on = (steps - np.float32(128)) @ real > 0
    assert 0 < is_on.sum() < 8
    found = sketch.session(y, backends=["cpu", "reference"]).gradients(sketch.feed, 0, 0, x.name)
    assert_close(found[x.name], is_on @ real.T)


def test_a_softmax_at_the_end_can_be_left_out_but_an_earlier_one_stays():
    sketch = Sketch()
    inner = sketch.add(ops.Sigmoid(), sketch.given(np.float32([0, 1])))
    sure = sketch.add(ops.Softmax(0), sketch.add(ops.Mul(), inner, 1000))
    session = sketch.session(sketch.add(ops.Reshape(), sure, [1, 2]), backends=["reference"])
    assert not session.gradients(sketch.feed, 0, 0)["x0"].any()
    [found] = derive(session, Derivative({"n3": np.eye(1, 2)}, ["x0"], of_logits=True), sketch.feed)
    assert found.tolist() == [250, 0]
