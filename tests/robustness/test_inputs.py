"""Inputs that could give a plausible wrong answer. The corpus's edge cases do the same for operators."""

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.formats.onnx.oracle import load, model_of
from tests.formats.tflite.cases import ints, w, x
from tests.formats.tflite.oracle import Case

PIXELS = np.full((2, 2, 3), 200, np.uint8)


@pytest.mark.parametrize(
    "given", [PIXELS, Image.fromarray(PIXELS), list(PIXELS), memoryview(PIXELS), PIXELS.astype(int)], ids=type
)
def test_pixels_are_never_taken_for_floats(given):
    session = load(model_of("(float[2,2,3] x) => (y)", "y = Neg(x)")).compile(backends=["reference"])
    with pytest.raises(wb.InputError, match="If these are pixels, scale them"):
        session.run(given)


@pytest.mark.parametrize(("kind", "given"), [("float", [1j]), ("int64", [0.5]), ("int32", [2**31]), ("uint8", [-1])])
def test_numbers_that_would_change_are_refused(kind, given):
    session = load(model_of(f"({kind}[1] x) => (y)", "y = Identity(x)")).compile(backends=["reference"])
    with pytest.raises(wb.InputError, match="convert them with"):
        session.run(given)


@pytest.mark.parametrize("backends", [None, ["reference"]], ids=["default", "reference"])
@pytest.mark.parametrize("index", [4, -5, 2**31, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    "body",
    [
        "y = Gather(w, i)",
        "y = Gather<axis = 1>(w, i)",
        "y = GatherElements(w, i)",
        "y = GatherND(w, i)",
        "y = ScatterND(w, i, row)",
        "y = ScatterElements(w, i, one)",
    ],
)
def test_an_index_from_the_data_is_checked_and_the_session_goes_on(body, index, backends):
    weights = {"w": np.full((4, 4), 7, np.float32), "row": np.full((1, 4), 7, np.float32), "one": np.float32([[7]])}
    session = load(model_of("(int64[1,1] i) => (y)", body, **weights)).compile(backends=backends)
    with pytest.raises(wb.InputError, match=f"index {index} is out of range for an axis of 4"):
        session.run([[index]])
    assert set(session.run([[-4]])[0].flat) == {7}


def test_narrow_indices_on_a_long_axis():
    session = load(model_of("(int8[2] i) => (y)", "y = Gather(w, i)", w=np.arange(300))).compile()
    assert session.run(np.int8([127, -128]))[0].tolist() == [127, 172]


def test_an_embedding_lookup_past_its_table():
    with pytest.raises(wb.InputError, match="index 3 is out of range"):
        wb.load(Case("EMBEDDING_LOOKUP", ints(0), w(3, 4)).file()).compile().run(np.int32([3]))


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (Case("MAXIMUM", None, x(3)), "its input 0 .* is missing"),
        (Case("ABS", x(3), x(3)), r"Abs is not defined for \(float32, float32\)"),
        (Case("LOGICAL_AND", x(3), x(3)), "And is not defined"),
    ],
    ids=repr,
)
def test_a_node_with_the_wrong_inputs_does_not_load(case, words):
    with pytest.raises(wb.ModelError, match=words):
        wb.load(case.file())


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("place", range(4))
def test_nan_wins_a_max_pool(backend, place):
    session = load(model_of("(float[1,1,2,3] x) => (y)", "y = MaxPool<kernel_shape = [2, 2]>(x)")).compile(
        None, [backend]
    )
    given = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    given[0, 0, place // 2, place % 2] = np.nan
    np.testing.assert_array_equal(session.run(given)[0].ravel(), [np.nan, np.nan if place % 2 else 5])


def test_all_unsupported_operators_are_listed_at_once():
    model = load(model_of("(float[2] x) => (y)", "a = local.First(x) b = local.Second(x) y = Add(a, b)"))
    with pytest.raises(wb.UnsupportedError, match=r"First \(opset 1\) at .*\n.*Second \(opset 1\) at "):
        model.compile()
