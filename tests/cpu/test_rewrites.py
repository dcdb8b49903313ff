"""The cpu backend's own rewrites: each fires, leaves alone what it must, and keeps the result."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.cpu.guarded import check
from tests.cpu.test_kernels import filters, image
from tests.graphs import Sketch
from workbench import ModelError, ops
from workbench.backends.cpu.isa import L2_BYTES, LANES

POINTWISE = ops.Conv((1, 1), (1, 1), ((0, 0), (0, 0)))


def macs(s, *outputs):
    return sum(step.macs for step in s.session(*outputs).plan.steps)


@settings(max_examples=60)
@given(st.data())
def test_any_chain_of_reshapes_and_transposes(data):
    s = Sketch()
    y = s.input(2, 6, 4, 3)
    for _ in range(data.draw(st.integers(2, 4))):
        factors = data.draw(st.permutations([2, 2, 2, 2, 3, 3, 1]))
        cuts = sorted(data.draw(st.sets(st.integers(1, 6), max_size=4)))
        y = s.add(ops.Reshape(), y, [math.prod(part.tolist()) for part in np.split(np.array(factors), cuts)])
        y = s.add(ops.Transpose(tuple(data.draw(st.permutations(range(y.rank))))), y)
    check(s, y)


def test_patches_are_cut_with_one_copy():
    s = Sketch()
    y = s.add(ops.Reshape(), image(s, 1, 48, 8, 8, channels_last=True), [48 * 4, 2, 4, 2])
    y = s.add(ops.Reshape(), s.add(ops.Transpose((0, 2, 1, 3)), y), [1, 48, 16, 4])
    y = s.add(ops.Reshape(), s.add(ops.Transpose((0, 3, 2, 1)), y), [4, 16, 48])
    assert check(s, y) == ["change_layout"]


@pytest.mark.parametrize("rows", [1, 2, 3, 5, LANES - 1, LANES + 1, 70])
@pytest.mark.parametrize("columns", [2, 3, LANES, 37])
def test_transposing_planes_of_any_size(rows, columns):
    s = Sketch()
    check(s, s.add(ops.Transpose((0, 2, 1)), s.input(2, rows, columns)))


@pytest.mark.parametrize("shape", [(5, 7), (9, 4 * LANES + 3), (1, 50)])
def test_layer_norm_takes_its_scale_and_shift(shape):
    s = Sketch()
    y = s.add(ops.Normalize(-1, 1e-5), s.add(ops.Add(), s.input(*shape), 3))
    y = s.add(ops.Add(), s.add(ops.Mul(), y, s.random(shape[1])), s.random(shape[1]))
    assert len(check(s, y)) == (2 if shape[0] > 1 else 3)


def test_a_scale_for_each_row_is_not_a_layer_norms():
    s = Sketch()
    y = s.add(ops.Mul(), s.add(ops.Normalize(-1, 1e-5), s.input(20, 20)), s.random(20, 1))
    assert check(s, y) == ["normalize", "elementwise"]


@pytest.mark.parametrize("axes", [[1], [2], [0, 1]])
@pytest.mark.parametrize("reduce", [ops.ReduceSum(), ops.ReduceMean()])
def test_squares_are_summed_without_being_stored(axes, reduce):
    s = Sketch()
    x = s.input(3, 21, 40)
    assert check(s, s.add(reduce, s.add(ops.Pow(), x, 2), axes)) == ["reduce_sum"]


@pytest.mark.parametrize("power", [0.5, -0.5, -0.75, 1.25, 3, -1, -2])
def test_constant_powers(power):
    s = Sketch()
    check(s, s.add(ops.Pow(), s.given(np.float32([-2, 0, 0.3, 1, 7, np.inf, np.nan])), power))


@pytest.mark.parametrize(("depth", "count"), [(1, 2), (2, 1)])
@pytest.mark.parametrize("stride", [1, 2])
def test_narrow_groups_run_as_depthwise_layers(depth, count, stride):
    s = Sketch()
    x = image(s, 2, 9 * depth, 7, 8, channels_last=stride == 1)
    s.feed["x0"].flat[5] = np.inf  # which must not reach another group
    y = s.add(ops.Conv((stride, stride), (1, 1), "same_upper", 9), x, *filters(s, 9 * count, depth, 3, 3))
    assert sum("depthwise" in kernel for kernel in check(s, y)) == depth


def test_a_depthwise_layer_of_one_tap_is_an_epilogue():
    s = Sketch()
    y = s.add(ops.Relu(), s.add(POINTWISE, image(s, 1, 8, 5, 5, channels_last=True), *filters(s, 20, 8, 1, 1)))
    y = s.add(ops.Conv((1, 1), (1, 1), "same_upper", 20), y, *filters(s, 20, 1, 1, 1))
    assert check(s, s.add(ops.TO_CHANNELS_LAST, y)) == ["conv_1x1"]


triples = st.tuples(*[st.integers(1, 3)] * 3)


@settings(max_examples=25)
@given(st.integers(1, 2), triples, triples, st.integers(1, 2), st.integers(0, 2), st.integers(0, 2), st.booleans())
def test_volumes(batch, kernel, strides, dilation, pad, kind, flag):
    s = Sketch()
    x = s.input(batch, 4, 6, 5, 7)
    padding = "same_lower" if pad == 2 else tuple((min(pad, size - 1), 0) for size in kernel)
    try:
        if kind == 0:
            y = s.add(ops.Conv(strides, (dilation, 1, 1), padding, 1 + flag), x, *filters(s, 6, 4 >> flag, *kernel))
        elif kind == 1:
            y = s.add(ops.MaxPool(kernel, strides, (1, 1, 1), padding, flag), x)
        else:
            y = s.add(ops.AveragePool(kernel, strides, (1, 1, 1), padding, dilation == 1, flag), x)
    except ModelError:
        assume(False)
    assume(y.type.size)
    check(s, y)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("target", [np.float32([1, 1, 2, 2]), np.int64([1, 96, 8, 10])])
@pytest.mark.parametrize("joined", [False, True])
def test_channels_are_mixed_before_they_are_enlarged(mode, target, joined):
    s = Sketch()
    large = s.add(ops.Resize(mode), s.input(1, 96, 4, 5), target)
    x = s.add(ops.Concat(1), s.input(1, 3, 8, 10), large, s.input(1, 5, 8, 10)) if joined else large
    y = s.add(ops.Relu(), s.add(POINTWISE, x, *filters(s, 32, x.sizes[1], 1, 1)))
    check(s, y)
    assert macs(s, y) == 32 * (96 * 20 + 8 * 80 * joined)
    assert macs(s, y, large) == 32 * x.sizes[1] * 80  # the enlarged tensor is needed anyway


def test_an_activation_after_a_reshape_is_still_an_epilogue():
    s = Sketch()
    y = s.add(POINTWISE, image(s, 1, 8, 5, 5, channels_last=True), *filters(s, 20, 8, 1, 1))
    y = s.add(ops.Transpose((0, 2, 1)), s.add(ops.Gelu(), s.add(ops.Reshape(), y, [1, 20, 25])))
    assert check(s, y) == ["conv_1x1"]


def test_an_mlp_whose_middle_outgrows_the_cache_is_one_step():
    s = Sketch()
    x = s.input(2, L2_BYTES // 256 + 1, 16)
    y = s.add(ops.Gelu(), s.add(ops.Add(), s.add(ops.MatMul(), x, s.random(16, 128, scale=0.25)), s.random(128)))
    y = s.add(ops.Add(), s.add(ops.MatMul(), y, s.random(128, 16, scale=0.1)), x)
    assert check(s, y) == ["matmul+matmul"]


def test_a_batch_norm_of_flattened_tokens_is_an_epilogue():
    s = Sketch()
    y = s.add(ops.Reshape(), s.add(ops.MatMul(), s.input(2, 5, 8), s.random(8, 20)), [10, 20])
    y = s.add(ops.BatchNorm(1e-5), y, s.random(20), s.random(20), s.random(20), np.abs(s.random(20)))
    assert check(s, s.add(ops.HardSwish(), s.add(ops.Reshape(), y, [2, 5, 20]))) == ["matmul"]


def test_a_dense_block_copies_no_map_twice():
    s = Sketch()
    maps = [s.add(POINTWISE, s.input(1, 3, 5, 5), *filters(s, 8, 3, 1, 1))]
    for _ in range(4):
        joined = s.add(ops.Concat(1), *maps)
        maps.append(s.add(POINTWISE, s.add(ops.Relu(), joined), *filters(s, 8, joined.sizes[1], 1, 1)))
    assert "concat" not in check(s, s.add(ops.Concat(1), *maps))


def last_block(s):
    x = s.add(ops.Add(), s.add(ops.MatMul(), s.input(2, 10, 8), s.random(8, 8)), s.random(10, 8))
    y = s.add(ops.Gelu(), s.add(ops.MatMul(), s.add(ops.Normalize(-1, 1e-5), x), s.random(8, 16)))
    return x, s.add(ops.Add(), s.add(ops.MatMul(), y, s.random(16, 8)), x)


@pytest.mark.parametrize(
    ("pick", "rows"),
    [
        (lambda s, y: s.add(ops.Gather(1), y, np.array(0)), 1),
        (lambda s, y: s.add(ops.Gather(-2), y, [-1]), 1),
        (lambda s, y: s.add(ops.Slice(), y, [2], [5], [1], [1]), 3),
        (lambda s, y: s.add(ops.Slice(), y, [0], [6], [1], [2]), 10),
        (lambda s, y: s.add(ops.Slice(), y, [0, 0], [1, 4], [1, 2], [1, 1]), 10),
        (lambda s, y: s.add(ops.Gather(2), y, np.array(0)), 10),
        (lambda s, y: s.add(ops.Gather(1), s.add(ops.Softmax(1), y), np.array(0)), 10),
    ],
)
def test_only_the_tokens_that_are_read_are_computed(pick, rows):
    s = Sketch()
    y = pick(s, last_block(s)[1])
    check(s, y)
    assert macs(s, y) == 2 * rows * (8 * 8 + 2 * 8 * 16)


def test_a_tensor_that_is_needed_whole_keeps_its_tokens_and_steps_keep_their_nodes():
    s = Sketch()
    x, y = last_block(s)
    y = s.add(ops.Gather(1), y, np.array(3))
    check(s, y, x)
    assert macs(s, y, x) == 2 * (10 * 8 * 8 + 2 * 8 * 16)
    products = [step.origin for step in s.session(y, x).plan.steps if step.macs]
    assert sorted(name for origin in products for name in origin) == ["n0", "n3", "n4", "n5", "n6"]
