"""RoiAlign, GridSample and suppression, against the operators' meaning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cpu.guarded import check
from tests.graphs import Sketch, assert_close, meaning
from workbench import ops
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


@pytest.mark.parametrize("count", [0, 1500])
def test_suppression_of_none_and_of_many(count):
    s = Sketch()
    starts = s.rng.integers(0, 200, (1, count, 2))
    boxes = s.given(np.float32(np.dstack([starts, starts + s.rng.integers(0, 40, starts.shape)])))
    limits = np.int64([2**63 - 1]), np.float32([0.4]), np.float32([-np.inf])
    y = s.add(ops.NonMaxSuppression(), boxes, s.input(1, 1, count), *limits)
    assert_close(s.session(y).run(s.feed)[0], *meaning(s.graph(y), s.feed))
