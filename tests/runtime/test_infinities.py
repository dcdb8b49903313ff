"""An infinity or a NaN in a convolution's input reaches only the results whose window holds it."""

import numpy as np
import pytest

import workbench as wb
from tests.graphs import assert_close


def convolution(rng, depth=64, groups=1, relu=False):
    b = wb.Builder()
    weights = rng.standard_normal((64, depth // groups, 3, 3), np.float32)
    y = b.conv(b.input("x", (1, depth, 24, 24)), weights, pads=1, groups=groups)
    return b.build((b.relu(y) if relu else y).named("y"))


def spoiled(rng, shape, value=np.inf):
    x = rng.standard_normal(shape, np.float32)
    x[0, 3, 5, 6] = value
    return x


def assert_as_the_reference(got, model, x):
    want = model.compile(backends=["reference"]).run(x)[0]
    finite = np.isfinite(want)
    assert 0 < (~finite).sum() < finite.sum()
    np.testing.assert_array_equal(got[~finite], want[~finite])
    assert_close(got[finite], want[finite])


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize(("groups", "relu"), [(1, False), (1, True), (2, False)])
def test_winograd_gives_way_to_the_direct_convolution(rng, value, groups, relu):
    model, x = convolution(rng, groups=groups, relu=relu), spoiled(rng, (1, 64, 24, 24), value)
    session = model.compile(backends=["cpu"], threads=2)
    assert any(step.kernel.startswith("winograd") for step in session.plan.steps)
    got = session.run(x)[0]
    assert_as_the_reference(got, model, x)
    assert (~np.isfinite(got)).any(axis=1).sum() == 3 * 3


def test_numbers_that_overflow_only_in_winograds_transform(rng):
    b = wb.Builder()
    model = b.build(b.conv(b.input("x", (1, 64, 24, 24)), np.full((64, 64, 3, 3), 2.0**-20, np.float32)))
    session = model.compile(backends=["cpu"])
    assert any(step.kernel.startswith("winograd") for step in session.plan.steps)
    np.testing.assert_array_equal(session.run(np.full((1, 64, 24, 24), 2.0**127, np.float32))[0], 576 * 2.0**107)


def test_every_way_to_run_gives_way(rng):
    model, x = convolution(rng), spoiled(rng, (1, 64, 24, 24))
    session, shared = model.compile(backends=["cpu"]), x.copy()
    assert_as_the_reference(session.trace(x)["y"], model, x)
    assert_as_the_reference(session.run(x, after=lambda _: None)[0], model, x)
    assert_as_the_reference(session.bind({"x": shared}, {"y": shared}).run()[0], model, x)
    assert "conv_3x3" in [step.kernel for step in session.profile(x, runs=1).plan.steps]


@pytest.mark.parametrize("size", [21, 22, 23, 24])
def test_a_finite_input_afterwards_has_winograd_again(rng, size):
    b = wb.Builder()
    y = b.input("x", (1, 40, size, size))
    for _ in range(2):
        y = b.conv(y, rng.standard_normal((40, 40, 3, 3), np.float32), pads=1)
    session = b.build(y).compile(backends=["cpu"], threads=1)
    assert np.isnan(session.run(np.full((1, 40, size, size), np.nan, np.float32))[0]).all()
    steps = session.profile(np.ones((1, 40, size, size), np.float32), runs=1).plan.steps
    assert any("winograd" in step.kernel for step in steps)


def test_the_other_convolutions(rng):
    """Including transposed ones whose stride leaves some results with no weight at all."""
    for _ in range(40):
        b, groups = wb.Builder(), int(rng.choice([1, 2, 4]))
        depth, count = (groups * int(n) for n in rng.choice([1, 2, 5, 16], 2))
        kernel, strides, dilations = (tuple(map(int, rng.integers(1, n, 2))) for n in (4, 4, 3))
        x = rng.standard_normal((1, depth, 19, 19), np.float32)
        x[0, 0, 6, 6] = np.inf
        transposed = rng.random() < 0.5
        shape = (depth, count // groups, *kernel) if transposed else (count, depth // groups, *kernel)
        layer = b.conv_transpose if transposed else b.conv
        weights = rng.standard_normal(shape, np.float32)
        model = b.build(layer(b.input("x", x.shape), weights, strides=strides, dilations=dilations, groups=groups))
        assert_as_the_reference(model.compile(backends=["cpu"]).run(x)[0], model, x)
