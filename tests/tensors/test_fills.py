import numpy as np
import pytest

import workbench as wb

FLOATS = ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "int4"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("low", "high"), [(None, None), (0.1, 0.7), (-3.3, -1.1), (-2, 2)])
def test_floats_stay_within_the_bounds_after_rounding(dtype, low, high):
    x = wb.random_tensor((100, 200), dtype, low, high)
    assert (x.shape, x.dtype) == ((100, 200), dtype)
    low, high, values = low or 0, high or 1, x.astype(np.float64)
    assert low <= values.min() < values.max() < high
    assert values.mean() == pytest.approx((low + high) / 2, abs=(high - low) * 0.03)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_reach_both_bounds(dtype):
    x = wb.random_tensor(200, dtype, 2, 5)
    assert (x.dtype, set(x.tolist())) == (dtype, {2, 3, 4, 5})


def test_extreme_bounds():
    assert set(wb.random_tensor(5000, "int8").tolist()) == set(range(-128, 128))
    assert set(wb.random_tensor(50, "bool").tolist()) == {False, True}
    assert set(wb.random_tensor(50, "uint64", 2**64 - 2).tolist()) == {2**64 - 2, 2**64 - 1}
    for dtype in ("float16", "float64"):
        x = wb.random_tensor(50, dtype, np.finfo(dtype).min, np.finfo(dtype).max)
        assert np.isfinite(x).all()
        assert x.min() < 0 < x.max()
    parts = wb.random_tensor((5, 4), "complex64", 1, 2).view(np.float32)
    assert (parts.shape, parts.min() >= 1, parts.max() < 2) == ((5, 8), True, True)


def test_the_seed_settles_the_values():
    assert wb.random_tensor(9, "float64", seed=7).tolist() == np.random.default_rng(7).random(9).tolist()
    assert wb.random_tensor(9).tolist() == wb.random_tensor(9).tolist() != wb.random_tensor(9, seed=1).tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, "uint8", -1, 5), "from 0 up to 255, not -1 and 5"),
        ((3, "int32", 0.5, 5), "whole numbers"),
        ((3, "float32", 2, 1), "not from 2 to 1"),
        ((3, "float16", 0, 1e5), "at most 65504"),
        ((3, "float32", float("nan")), "not from nan"),
        ((3, "bfloat16", 1.001, 1.002), "bfloat16 has no value"),
        ((3, "str"), "not numeric"),
        (((None, 3),), "open size"),
    ],
)
def test_what_cannot_be_drawn_is_refused(arguments, message):
    with pytest.raises(wb.InputError, match=message):
        wb.random_tensor(*arguments)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", ">f8"])
def test_nan_against_a_number_is_a_mismatch(dtype):
    nan, inf = np.nan, np.inf
    a, b = np.array([[1, 1, 1, nan, 1, nan, inf, inf, inf], [1, 1.25, 1.5, 1, nan, nan, inf, -inf, 1]]).astype(dtype)
    assert [wb.count_mismatches(a, b, tolerance) for tolerance in (0, 0.25, 1e30)] == [6, 5, 4]


def test_integers_neither_wrap_nor_round():
    assert wb.count_mismatches(np.uint8([0, 255, 3]), np.uint8([255, 0, 4]), 1) == 2
    assert wb.count_mismatches(np.int8([-128, -1]), np.int8([127, 1]), 254) == 1
    assert wb.count_mismatches(np.int64([2**62 + 1, -(2**63)]), np.int64([2**62, 2**63 - 1])) == 2
    assert wb.count_mismatches([True, False], [True, True]) == 1


def test_tensors_of_different_types_are_not_compared():
    with pytest.raises(wb.InputError, match=r"float32\[2\] with float64\[2\]"):
        wb.count_mismatches(np.zeros(2, np.float32), np.zeros(2))
    with pytest.raises(wb.InputError, match=r"float64\[2,1\] with float64\[2\]"):
        wb.count_mismatches(np.zeros((2, 1)), np.zeros(2))
    with pytest.raises(wb.InputError, match="tolerance"):
        wb.count_mismatches([1.0], [2.0], float("nan"))
