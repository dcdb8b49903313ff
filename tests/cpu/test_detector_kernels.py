"""The kernels of detectors' tails, against the operators' meaning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cpu.guarded import check
from tests.graphs import Sketch, assert_close, meaning
from workbench import InputError, ops
from workbench.backends.cpu.isa import LANES

ODD = np.float32([np.nan, np.inf, -np.inf, 0.0, 1, 1, -2.5, 3])
seeds = st.integers(0, 2**32)
channel_counts = st.sampled_from([1, 3, LANES, LANES + 1, 4 * LANES + 3])


def shuffled(s, array):
    """The array as a value whose axes lie in memory in any order."""
    order = s.rng.permutation(array.ndim)
    return s.add(ops.Transpose(tuple(np.argsort(order).tolist())), s.given(array.transpose(order).copy()))


@pytest.mark.parametrize("mode", ["average", "max", "max_corner"])
@settings(max_examples=12)
@given(seeds, channel_counts, st.sampled_from([0, 1, 2]), st.booleans(), st.sampled_from([0, 1, 30]))
def test_roi_align(mode, seed, channels, samples, aligned, count):
    """Boxes overhang the map, miss it, and are inside out."""
    s = Sketch(seed)
    x = shuffled(s, s.random(2, channels, *s.rng.choice([1, 5, 9], 2)))
    starts = s.rng.uniform(-6, 14, (count, 2))
    boxes = s.given(np.float32(np.hstack([starts, starts + s.rng.uniform(-1, 14, (count, 2))])))
    images = s.given(s.rng.integers(-2, 2, count, np.int32))
    check(s, s.add(ops.RoiAlign((3, 2), samples, 0.6, aligned, mode), x, boxes, images), least_scale=1)


def test_a_box_of_nan_gives_nan_and_a_huge_one_ends():
    s = Sketch()
    boxes = np.float32([[np.nan, 0, 2, 2], [0, 0, 1e30, 2], [0, 0, 2, 2]])
    y = s.add(ops.RoiAlign((1, 2)), s.input(1, 2, 4, 4), s.given(boxes), [0, 0, 0])
    check(s, y)
    assert np.isnan(s.session(y).run(s.feed)[0]).all((1, 2, 3)).tolist() == [True, False, False]


@pytest.mark.parametrize(("mode", "axes"), [("nearest", 2), ("linear", 2), ("cubic", 2), ("linear", 3)])
@settings(max_examples=12)
@given(seeds, st.sampled_from(["zeros", "border", "reflection"]), st.booleans())
def test_grid_sample(mode, axes, seed, padding, align_corners):
    """Coordinates in eighths often fall halfway between two pixels."""
    s = Sketch(seed)
    channels = s.rng.choice([1, 3, LANES, 2 * LANES + 3] if (mode, axes) == ("linear", 2) else [1, 3])
    x = shuffled(s, s.random(2, channels, *s.rng.choice([1, 4, 5], axes)))
    grid = np.float32(s.rng.integers(-30, 30, (2, *[7] * axes, axes)) / 8)
    grid.flat[:3] = ODD[:3]
    check(s, s.add(ops.GridSample(mode, padding, align_corners), x, shuffled(s, grid)), least_scale=1)


def test_a_grid_of_float64_reaches_the_kernel():
    s = Sketch()
    y = s.add(ops.GridSample(), s.input(1, 3, 4, 5), s.given(s.rng.uniform(-1, 1, (1, 2, 6, 2))))
    session = s.session(y, backends=["cpu", "reference"])
    assert_close(session.run(s.feed)[0], *meaning(s.graph(y), s.feed))
    assert "grid_sample" in [step.kernel for step in session.plan.steps]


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


@pytest.mark.parametrize("count", [0, 1500])
def test_suppression_of_none_and_of_many(count):
    s = Sketch()
    starts = s.rng.integers(0, 200, (1, count, 2))
    boxes = s.given(np.float32(np.dstack([starts, starts + s.rng.integers(0, 40, starts.shape)])))
    limits = np.int64([2**63 - 1]), np.float32([0.4]), np.float32([-np.inf])
    y = s.add(ops.NonMaxSuppression(), boxes, s.input(1, 1, count), *limits)
    assert_close(s.session(y).run(s.feed)[0], *meaning(s.graph(y), s.feed))
