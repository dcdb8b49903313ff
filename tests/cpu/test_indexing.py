"""Scatters, TopK and running sums. Their kernels are plain loops, so one width of vector is enough to test."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cpu.guarded import check
from tests.cpu.test_detector_kernels import ODD, seeds, shuffled
from tests.graphs import Sketch, assert_close
from workbench import InputError, ops


@pytest.mark.parametrize(
    ("dtype", "reduction"), [*(("f4", name) for name in ("none", "add", "mul", "max")), ("i8", "min"), ("?", "none")]
)
@settings(max_examples=10)
@given(seeds, st.sampled_from([0, 1, 9]), st.booleans())
def test_scatters_with_repeated_indices(dtype, reduction, seed, count, spread):
    """`spread` indices are the same along the other axes, as torchvision's are."""
    s = Sketch(seed)
    shape = [5, 6, 19]
    axis = int(s.rng.integers(3))
    x = shuffled(s, s.rng.choice(ODD if dtype == "f4" else 3, shape).astype(dtype))

    def updates(*shape):
        return shuffled(s, s.rng.integers(-1, 3, shape).astype(dtype))

    part = [count if at == axis else size - 1 for at, size in enumerate(shape)]
    thin = [size if at == axis or not spread else 1 for at, size in enumerate(part)]
    indices = s.add(ops.Expand(), shuffled(s, s.rng.integers(-5, 5, thin)), part)
    elements = s.add(ops.ScatterElements(reduction, axis), x, indices, updates(*part))
    tuples = shuffled(s, s.rng.integers(-5, 5, (2, count, axis + 1), np.int32))
    check(s, elements, s.add(ops.ScatterND(reduction), x, tuples, updates(2, count, *shape[axis + 1 :])))


@pytest.mark.parametrize("index_shape", [(40, 1, 1), (40, 1, 700), (40, 7, 700)])
def test_threads_share_a_scatter_and_lose_no_update(index_shape):
    s = Sketch()
    indices = s.add(ops.Expand(), s.given(s.rng.integers(0, 3, index_shape)), [40, 7, 700])
    check(s, s.add(ops.ScatterElements("add"), s.input(3, 7, 700), indices, s.input(40, 7, 700)), threads=3)


def test_threads_share_the_innermost_loop_of_a_scatter():
    s = Sketch()
    indices = s.given(s.rng.integers(0, 3, (40, 1001)))
    check(s, s.add(ops.ScatterElements("add"), s.input(3, 1001), indices, s.input(40, 1001)), threads=3)


@pytest.mark.parametrize(
    "build",
    [
        lambda s, at: s.add(ops.ScatterElements(), s.input(3), at, s.input(1)),
        lambda s, at: s.add(ops.RoiAlign((1, 1)), s.input(3, 1, 2, 2), s.input(1, 4), at),
    ],
)
def test_an_index_out_of_range_is_named(build):
    s = Sketch()
    y = build(s, s.given(np.array([3])))
    with pytest.raises(InputError, match="index 3 is out of range for an axis of 3"):
        s.session(y).run(s.feed)


@pytest.mark.parametrize(("dtype", "largest"), [("f4", True), ("f4", False), ("i8", True)])
@settings(max_examples=12)
@given(seeds, st.integers(-3, 2), st.sampled_from([0, 0.01, 0.3, 1]))
def test_top_k_keeps_ties_in_order(dtype, largest, seed, axis, share):
    s = Sketch(seed)
    numbers = np.concatenate([ODD, s.random(20)]) if dtype == "f4" else np.arange(-9, 9) << 55
    x = shuffled(s, s.rng.choice(numbers, (1, 7, 150)))
    check(s, *s.add_many(ops.TopK(axis, largest), x, [int(np.ceil(share * x.sizes[axis]))]))


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@settings(max_examples=15)
@given(seeds, st.integers(-3, 2), st.booleans(), st.booleans())
def test_running_sums(dtype, seed, axis, exclusive, reverse):
    s = Sketch(seed)
    x = shuffled(s, s.rng.integers(-9, 9, s.rng.choice([0, 1, 1, 4, 4, 70], 3)).astype(dtype))
    check(s, s.add(ops.CumSum(exclusive, reverse), x, np.array(axis)))


@pytest.mark.parametrize(
    ("kind", "dtype"), [(ops.ReduceSum, "i8"), (ops.ReduceProd, "f4"), (ops.ReduceMax, "?"), (ops.ReduceMin, "i4")]
)
@pytest.mark.parametrize("axes", [[0], [0, 2], [-1], [0, 1, 2], []])
def test_reductions_of_other_types(kind, dtype, axes):
    s = Sketch()
    check(s, s.add(kind(keepdims=False), shuffled(s, s.rng.integers(-1, 2, (3, 5, 300)).astype(dtype)), axes))


def test_signs_of_integers():
    s = Sketch()
    x = s.given(np.int64([-(2**63), -3, 0, 5]))
    check(s, s.add(ops.Neg(), x), s.add(ops.Abs(), x))


@pytest.mark.parametrize("shape", [(), (0,), (9,), (3, 0), (3, 4, 5)])
def test_non_zero(shape):
    s = Sketch()
    x = np.asarray(s.rng.choice(np.float32([0, -0.0, np.nan, 2]), shape))
    assert_close(s.session(s.add(ops.NonZero(), s.given(x))).run(s.feed)[0], np.argwhere(x).T)
