"""The `onnx` backend, held to ONNX Runtime where the onnx package's own evaluator is wrong or untested."""

import pickle

import numpy as np
import pytest

import workbench as wb
from tests.formats.onnx.oracle import assert_agrees, assert_same, load, model_of, random_feed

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


def test_branches_read_outer_tensors_that_come_later_in_the_file(rng):
    body = """
        y = If(c) <
            then_branch = a () => (float[N,2,3] t) {
                t = If(c) <
                    then_branch = a () => (float[N,2,3] p) { p = Softmax(late) },
                    else_branch = b () => (float[N,2,3] q) { q = Neg(x) }
                >
            },
            else_branch = b () => (float[N,2,3] e) { e = Add(x, w) }
        >
        late = Exp(x)
    """
    model = model_of("(bool c, float[N,2,3] x) => (y)", body, 11, w=np.float32(2))
    x = rng.standard_normal((2, 2, 3), np.float32)
    agrees(model, {"c": np.array(True), "x": x}, {"c": np.array(False), "x": x})
    copy = pickle.loads(pickle.dumps(load(model)))
    assert_same(copy.compile(backends=BOTH).run({"c": np.array(False), "x": x}), [x + 2])


@pytest.mark.parametrize("limits", ["n, ", "n, go", '"", go'])
@pytest.mark.parametrize("trips", [0, 2, 9])
def test_loops(rng, limits, trips):
    body = f"""
        y, all, counts = Loop({limits}, x) <
            body = g (int64 i, bool c, float[2,3] before) => (bool more, float[2,3] after, float[2,3] each, int64 k) {{
                after = Add(before, x) each = Neg(after) k = Identity(i) more = Less(i, last)
            }}
        >
        z = Relu(all)
    """
    model = model_of("(int64 n, float[2,3] x) => (y, z, counts)", body, go=np.array(True), last=np.int64(3))
    agrees(model, {"n": np.array(trips), "x": rng.standard_normal((2, 3), np.float32)})


def test_scan_honours_axes_and_directions(rng):
    body = """
        total, y = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
            body = step (float[2] before, float[2] item) => (float[2] after, float[2] each) {
                after = Add(before, item) each = Mul(after, start)
            }
        >
    """
    model = model_of("(float[2] start, float[2,T] x) => (total, y)", body)
    agrees(model, random_feed(load(model), rng, 4))


def test_tensors_from_a_sequence_return_to_our_operators(rng):
    body = "s = SplitToSequence<axis = 1>(x) t = SequenceInsert(s, x) p = SequenceAt(t, i) y = Sigmoid(p)"
    model = model_of("(float[2,3] x) => (y)", body, i=np.int64(1))
    session = assert_agrees(model, random_feed(load(model), rng), backends=BOTH)
    assert [step.backend for step in session.plan.steps] == ["onnx", "onnx", "onnx", "reference"]


@pytest.mark.parametrize(
    "options",
    ["pads = [1, 0, 0, 1]", "strides = [2, 2], ceil_mode = 1", 'auto_pad = "SAME_LOWER"', "storage_order = 1"],
)
def test_max_pool_with_indices(rng, options):
    model = model_of("(int8[2,3,5,6] x) => (y, i)", f"y, i = MaxPool<kernel_shape = [2, 2], {options}>(x)")
    agrees(model, {"x": rng.integers(-3, 3, (2, 3, 5, 6), np.int8)})


def test_a_loop_carries_a_sequence(rng):
    body = """
        empty = SequenceEmpty()
        all = Loop(n, "", empty) <body = g (int64 i, bool c, seq(float[2]) before) => (bool more, seq(float[2]) after) {
            more = Identity(c) k = Cast<to = 1>(i) item = Mul(x, k) grown = SequenceInsert(before, item)
            after = Identity(grown)
        }>
        y = ConcatFromSequence<axis = 0>(all)
    """
    model = model_of("(float[2] x) => (y)", body, n=np.int64(3))
    agrees(model, random_feed(load(model), rng))


def test_strings():
    body = (
        'names = Constant<value_strings = ["cat", "dög"]>() i = ArgMax<axis = 1, keepdims = 0>(x) y = Gather(names, i)'
    )
    agrees(model_of("(float[N,2] x) => (y)", body), {"x": np.float32([[0, 1], [1, 0]])})


def test_an_unknown_operator_in_a_subgraph_is_refused_when_compiling():
    branch = "g () => (float[2] t) { t = local.Magic(x) }"
    model = model_of("(bool c, float[2] x) => (y)", f"y = If(c) <then_branch = {branch}, else_branch = {branch}>")
    with pytest.raises(wb.UnsupportedError, match="If"):
        load(model).compile()


def test_a_failure_names_its_node():
    model = model_of("(float[2,3] x, int64 i) => (y)", "s = SplitToSequence(x) y = SequenceAt(s, i)")
    with pytest.raises(wb.InputError, match="SequenceAt"):
        load(model).compile().run({"x": np.ones((2, 3), np.float32), "i": np.array(7)})
