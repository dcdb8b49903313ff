"""The kernels for comparisons, choices, casts, integers and gathers, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cpu.guarded import check
from tests.graphs import Sketch
from workbench import InputError, ops

ODD = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 1, -2.5])
shapes = st.lists(st.sampled_from([1, 2, 5, 19, 70]), max_size=3).map(tuple)


def floats(s, *shape):
    return s.given(np.asarray(s.rng.choice(ODD, shape)))


@pytest.mark.parametrize("op", [ops.Equal(), ops.Less(), ops.LessOrEqual(), ops.Greater(), ops.GreaterOrEqual()])
def test_comparisons_with_nan_and_infinities(op):
    s = Sketch()
    check(s, s.add(op, floats(s, 3, 133), floats(s, 133)))


@settings(max_examples=25)
@given(shapes, st.data())
def test_where_broadcasts_and_takes_any_layout(shape, data):
    s = Sketch()
    thinner = tuple(
        size if axis == len(shape) - 1 else data.draw(st.sampled_from([1, size])) for axis, size in enumerate(shape)
    )
    x = s.add(ops.Transpose(tuple(reversed(range(len(shape))))), floats(s, *shape[::-1]))
    y = s.add(ops.Where(), s.add(ops.IsNaN(), floats(s, *thinner)), np.float32(7), x)
    assert {"isnan", "where"} <= set(check(s, y))


def test_a_long_line_is_shared_among_threads():
    s = Sketch()
    check(
        s, s.add(ops.Not(), s.add(ops.And(), s.given(s.random(300_001) > 0), s.given(s.random(300_001) > 0))), threads=3
    )


@pytest.mark.parametrize("op", [ops.Add(), ops.Mul(), ops.Max(), ops.Div(), ops.Mod()])
def test_integers_wrap_round_and_survive_a_zero_divisor(op):
    s = Sketch()
    numbers = np.int32([-(2**31), -7, -2, -1, 0, 1, 2, 7, 2**31 - 1])
    a, b = np.meshgrid(numbers, numbers)
    check(s, s.add(op, s.given(a), s.given(b)))


@pytest.mark.parametrize(
    ("numbers", "to"),
    [
        (ODD, "bool"),
        (np.float32([-2.7, -0.5, 0.9, 1e9]), "int64"),
        (np.float32([0, 0.9, 127.5, 255]), "uint8"),
        (np.int64([-(2**40) - 1, 3, 2**24 + 1]), "float32"),
        (np.uint8([0, 200]), "int32"),
        (np.array([True, False]), "float32"),
    ],
)
def test_casts(numbers, to):
    s = Sketch()
    check(s, s.add(ops.Cast(to), s.given(np.tile(numbers, 30))))


@pytest.mark.parametrize("op", [ops.ArgMax(0), ops.ArgMax(2, keepdims=False), ops.ArgMin(1, last=True), ops.ArgMax(-1)])
@pytest.mark.parametrize("shape", [(1, 1, 9), (3, 50, 5), (2, 3, 300)])
def test_the_place_of_an_extreme_among_ties_and_nan(op, shape):
    s = Sketch()
    assert "find_extreme" in check(s, s.add(op, floats(s, *shape)))


def test_the_class_of_each_pixel_of_a_quantized_segmenter():
    s = Sketch()
    check(s, s.add(ops.ArgMax(3), s.given(s.rng.integers(0, 256, (1, 9, 31, 21), np.uint8))))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_elements(axis):
    s = Sketch()
    indices = s.given(s.rng.integers(-4, 4, (3, 4, 4)))
    assert check(s, s.add(ops.GatherElements(axis), s.add(ops.Transpose((2, 0, 1)), s.input(5, 6, 4)), indices)) == [
        "gather"
    ]


@pytest.mark.parametrize(("batch_axes", "shape"), [(0, (2,)), (0, (7, 3)), (0, (2, 5, 1)), (1, (3, 6, 1)), (1, (3, 2))])
def test_gather_by_tuples(batch_axes, shape):
    s = Sketch()
    indices = s.given(s.rng.integers(-3, 3, shape, np.int32))
    assert "gather" in check(s, s.add(ops.GatherND(batch_axes), s.input(3, 4, 5), indices))


def test_a_tuple_out_of_range_names_its_axis():
    s = Sketch()
    y = s.add(ops.GatherND(), s.input(9, 4), s.given(np.int64([[8, 3], [0, 4]])))
    with pytest.raises(InputError, match="index 4 is out of range for an axis of 4"):
        s.session(y).run(s.feed)
