"""Every cpu kernel against the operators' meaning, at sizes around the edges of vectors and tiles."""

import math
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.cpu.guarded import check
from tests.graphs import Sketch, assert_close, meaning
from workbench import InputError, ModelError, ops
from workbench.backends.cpu.isa import BFLOAT16_DOTS, LANES, TILES
from workbench.backends.cpu.rewrites import NARROW_GROUP
from workbench.backends.cpu.tiling import columns
from workbench.backends.cpu.tiling.layers import WinogradConv
from workbench.backends.cpu.tiling.registers import RegisterTile
from workbench.tensors.types import half_dtype

channels = st.sampled_from([1, 2, 3, LANES - 1, LANES, LANES + 1, 2 * LANES + 1, 3 * LANES, 4 * LANES + 3])
sides = st.integers(1, 17)
threads = st.integers(1, 3)
seeds = st.integers(0, 1000)
SAME = {"strides": (1, 1), "dilations": (1, 1), "padding": "same_upper"}


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


paddings = st.sampled_from(["same_upper", "same_lower"]) | st.tuples(pairs(0, 2), pairs(0, 2))


def added(sketch, op, *inputs):
    try:
        y = sketch.add(op, *inputs)
    except ModelError:
        assume(False)
    assume(y.type.size)
    return y


def image(sketch, n, c, h, w, channels_last):
    """With `channels_last`, kernels read the caller's guarded memory directly."""
    return sketch.add(ops.TO_CHANNELS_FIRST, sketch.input(n, h, w, c)) if channels_last else sketch.input(n, c, h, w)


def filters(sketch, count, depth, *kernel):
    return sketch.random(count, depth, *kernel, scale=(depth * math.prod(kernel)) ** -0.5), sketch.random(count)


def with_epilogue(sketch, y, kind):
    n, c, h, w = y.sizes
    if kind >= 6:
        y = sketch.add(ops.Add(), image(sketch, n, c, h, w, channels_last=kind != 8), y)
    activations = [None, ops.Relu(), ops.HardSwish(), ops.LeakyRelu(0.1), ops.Silu(), ops.Clip(-0.5, 0.7)]
    if op := activations[kind % 6]:
        y = sketch.add(op, y)
    if kind in (2, 4, 7):
        y = sketch.add(ops.Sub(), sketch.add(ops.Mul(), y, 1.5), sketch.input(n, c, 1, 1) if kind > 2 else 0.25)
    return y


def ended(sketch, y, channels_last):
    return sketch.add(ops.TO_CHANNELS_LAST, y) if channels_last else y


epilogues = st.integers(0, 9)


@settings(max_examples=100)
@given(
    st.integers(1, 2),
    channels,
    channels,
    sides,
    sides,
    pairs(1, 3),
    pairs(1, 3),
    pairs(1, 2),
    paddings,
    st.integers(1, 3),
    st.booleans(),
    epilogues,
    threads,
)
def test_convolution(n, depth, count, h, w, kernel, strides, dilations, padding, groups, last, epilogue, threads):
    s = Sketch()
    x = image(s, n, depth * groups, h, w, last)
    y = added(s, ops.Conv(strides, dilations, padding, groups), x, *filters(s, count * groups, depth, *kernel))
    check(s, ended(s, with_epilogue(s, y, epilogue), last), threads=threads)


@pytest.mark.parametrize("tile", TILES)
def test_every_tile_at_its_edges(tile):
    rows, width = tile[0], tile[1] * LANES
    with patch("workbench.backends.cpu.tiling.layers.choose_register_tile", lambda *_: RegisterTile(*tile)):
        for pixels in {1, max(rows - 1, 1), rows, 2 * rows + 1}:
            for count in (1, width - 1, width, width + 1):
                s = Sketch()
                y = s.add(
                    ops.Add(), s.add(ops.MatMul(), s.input(pixels, 5), s.random(5, count)), s.input(pixels, count)
                )
                assert check(s, y) == ["matmul"]


@settings(max_examples=20)
@given(st.sampled_from([13, 40, 67]), channels, pairs(1, 3), pairs(1, 2), st.booleans(), epilogues, threads)
def test_long_dot_products_are_cut_into_blocks(depth, count, kernel, dilations, last, epilogue, threads):
    s = Sketch()
    y = s.add(
        ops.Conv((1, 2), dilations, "same_upper"), image(s, 2, depth, 6, 9, last), *filters(s, count, depth, *kernel)
    )
    with patch("workbench.backends.cpu.tiling.layers.GemmConv.block_length", 30):
        check(s, ended(s, with_epilogue(s, y, epilogue), last), threads=threads)


@settings(max_examples=15)
@given(st.sampled_from([LANES, LANES + 1, 3 * LANES]), sides, st.integers(2, 3), st.booleans(), threads)
def test_elementwise_nodes_ride_on_the_next_layer(depth, side, size, last, threads):
    s = Sketch()
    x = image(s, 2, depth, 24 + side, 20, last)
    y = s.add(ops.Sigmoid(), s.add(ops.Mul(), x, s.input(2, depth, 1, 1)))
    y = s.add(ops.Conv(**SAME, groups=depth), y, *filters(s, depth, 1, size, size))
    with patch("workbench.backends.cpu.operators.convolution.L2_BYTES", 0):
        assert check(s, ended(s, y, True), threads=threads) == [f"elementwise+depthwise_{size}x{size}"]


def test_narrow_groups_share_a_vector_under_winograd():
    s = Sketch()
    y = s.add(ops.Conv(**SAME, groups=16), image(s, 1, 128, 24, 24, True), *filters(s, 32, 8, 3, 3))
    with patch("workbench.backends.cpu.tiling.algorithm.WINOGRAD_HANDICAP", 0):
        assert check(s, ended(s, y, True))[0].startswith("winograd")


@settings(max_examples=20)
@given(
    st.sampled_from([2, LANES // 2]), st.integers(2, 9), sides, st.sampled_from([1, 3]), st.integers(1, 2), epilogues
)
def test_groups_that_divide_a_vector(group, groups, side, size, stride, epilogue):
    s = Sketch()
    x = image(s, 2, group * groups, side, 8, side % 2 == 0)
    s.feed["x0"].flat[0] = np.nan  # which must not reach another group
    y = s.add(ops.Conv((stride, 1), (1, 1), "same_upper", groups), x, *filters(s, group * groups, group, size, size))
    assert f"grouped_conv_{size}x{size}" in check(s, with_epilogue(s, y, epilogue))[0]


def test_winograd_can_be_turned_off():
    s = Sketch()
    y = ended(s, s.add(ops.Conv(**SAME), image(s, 1, 64, 24, 24, True), *filters(s, 64, 64, 3, 3)), True)
    assert [s.session(y, winograd=on).plan.steps[0].kernel for on in (True, False)] == ["winograd_4x4", "conv_3x3"]


@pytest.mark.parametrize("m", [2, 4])
@settings(max_examples=25)
@given(st.integers(1, 2), channels, channels, sides, st.integers(1, 40), paddings, st.booleans(), epilogues, threads)
def test_winograd(m, n, depth, count, h, w, padding, last, epilogue, threads):
    assume(depth * count > 1)
    s = Sketch()
    groups = 1 + 2 * (h % 3 == 0 and depth > NARROW_GROUP)
    x = image(s, n, depth * groups, h, w, last)
    y = added(s, ops.Conv((1, 1), (1, 1), padding, groups), x, *filters(s, count * groups, depth, 3, 3))

    def forced(x):
        return WinogradConv(x.depth, x.shape, x.window, x.weights, side=m, epilogue=x.epilogue, groups=x.groups)

    with patch("workbench.backends.cpu.operators.convolution.choose_algorithm", forced):
        assert f"winograd_{m}x{m}" in check(s, ended(s, with_epilogue(s, y, epilogue), last), threads=threads)


@settings(max_examples=60)
@given(
    st.integers(1, 2),
    channels,
    sides,
    sides,
    st.tuples(st.integers(1, 5), st.sampled_from([1, 2, 3, 3, 5, 7])),
    pairs(1, 3),
    pairs(1, 2),
    paddings,
    st.booleans(),
    epilogues,
    threads,
)
def test_depthwise(n, c, h, w, kernel, strides, dilations, padding, last, epilogue, threads):
    assume(kernel != (1, 1) or strides != (1, 1))  # which is only a scale
    s = Sketch()
    y = added(s, ops.Conv(strides, dilations, padding, c), image(s, n, c, h, w, last), *filters(s, c, 1, *kernel))
    assert any(
        "depthwise" in kernel for kernel in check(s, ended(s, with_epilogue(s, y, epilogue), last), threads=threads)
    )


@given(
    channels,
    sides,
    sides,
    pairs(1, 4),
    pairs(1, 3),
    pairs(1, 2),
    paddings,
    st.booleans(),
    st.integers(0, 2),
    st.booleans(),
)
def test_pooling(c, h, w, kernel, strides, dilations, padding, ceil, kind, last):
    s, window = Sketch(), (kernel, strides, dilations, padding, ceil)
    op = ops.MaxPool(*window) if kind == 0 else ops.AveragePool(*window, count_padding=kind == 2)
    check(s, ended(s, added(s, op, image(s, 2, c, h, w, last)), last))


@given(
    channels,
    channels,
    st.integers(1, 7),
    st.integers(1, 7),
    pairs(1, 4),
    pairs(1, 3),
    pairs(1, 2),
    paddings | st.just(((-1, 0), (2, -2))),
    pairs(0, 1),
    st.integers(1, 2),
    st.booleans(),
    epilogues,
)
def test_transposed_convolution(depth, count, h, w, kernel, strides, dilations, padding, extra, groups, last, epilogue):
    s = Sketch()
    op, weights = (
        ops.ConvTranspose(strides, dilations, padding, groups, extra),
        filters(s, depth * groups, count, *kernel)[0],
    )
    y = added(s, op, image(s, 2, depth * groups, h, w, last), weights, s.random(count * groups))
    assert "conv_transpose" in check(s, ended(s, with_epilogue(s, y, epilogue), last))


@pytest.mark.parametrize("length", [1, 9, 40])
def test_one_spatial_axis(length):
    s = Sketch()
    y = s.add(ops.Conv((2,), (1,), "same_upper"), s.input(2, 3, length), *filters(s, LANES + 1, 3, 5))
    y = s.add(ops.AveragePool((3,), (1,), (1,), ((1, 1),)), s.add(ops.Relu(), y))
    check(s, s.add(ops.ConvTranspose((2,), (1,), ((0, 1),)), y, filters(s, LANES + 1, 2, 3)[0]))


def sliced():
    """Makes every chain that can run in column tiles do so."""

    def forced(layers, *others):
        can = all(map(columns.can_crop, layers))
        return columns.ColumnTiling(layers, *others, width=3) if can else columns.choose_tiling(layers, *others)

    return patch("workbench.backends.cpu.fusion.chains.choose_columns", forced)


layers = st.tuples(
    st.sampled_from(["dense", "depthwise", "pool"]),
    st.sampled_from([1, 3, 3, 5]),
    st.integers(1, 2),
    channels,
    epilogues,
)


@settings(max_examples=60)
@given(
    st.lists(layers, min_size=2, max_size=5),
    st.integers(8, 70),
    st.integers(4, 40),
    st.sampled_from([1 << 14, 1 << 17, 1 << 20]),
    threads,
)
def test_chains_of_layers_in_strips(layers, h, w, cache_bytes, threads):
    s = Sketch()
    y = s.input(2, 3, h, w)
    for kind, size, stride, count, epilogue in layers:
        c, window = y.sizes[1], ((stride, stride), (1, 1), "same_upper")
        if kind == "pool":
            y = s.add(ops.MaxPool((size, size), *window), y)
        else:
            weights = filters(s, count, c, size, size) if kind == "dense" else filters(s, c, 1, size, size)
            y = with_epilogue(s, s.add(ops.Conv(*window, 1 if kind == "dense" else c), y, *weights), epilogue)
    with patch("workbench.backends.cpu.tiling.strips.L2_BYTES", cache_bytes):
        check(s, y, threads=threads)
    with sliced():
        check(s, y, threads=threads)


def test_an_inverted_residual_block_is_one_step():
    s = Sketch()
    x = image(s, 1, 16, 80, 80, channels_last=True)
    y = s.add(ops.Relu(), s.add(ops.Conv(**SAME), x, *filters(s, 96, 16, 1, 1)))
    y = s.add(ops.Relu(), s.add(ops.Conv(**SAME, groups=96), y, *filters(s, 96, 1, 3, 3)))
    y = s.add(ops.Add(), s.add(ops.Conv(**SAME), y, *filters(s, 16, 96, 1, 1)), x)
    assert check(s, ended(s, y, True)) == ["conv_1x1+depthwise_3x3+conv_1x1"]


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_16_bit_weights(precision):
    s, count = Sketch(), 2 * LANES + 3
    x, (weights, bias) = s.input(1, 5, 9, 9), filters(s, count, 5, 3, 3)
    y = s.add(ops.Conv(**SAME), x, weights, bias)
    half, full = s.session(y, precision=precision), s.session(y)
    rounded = weights.astype(half_dtype(precision)).astype(np.float32)
    assert_close(half.run(s.feed)[0], ops.Conv(**SAME).evaluate(s.feed["x0"], rounded, bias))
    assert half.plan.steps[0].precision == precision
    stored = [
        sum(view.nbytes for view in each.plan.steps[0].reads if view.buffer.role == "constant") for each in (half, full)
    ]
    assert stored[0] < 0.55 * stored[1]


@pytest.mark.hardware
@pytest.mark.skipif(not BFLOAT16_DOTS, reason="this processor has no bfloat16 dot products")
@pytest.mark.parametrize(("depth", "size", "last"), [(LANES, 1, True), (LANES + 2, 3, False), (3 * LANES + 6, 3, True)])
def test_bfloat16_dot_products_round_the_input_too(depth, size, last):
    def rounded(x):
        return x.astype(half_dtype("bfloat16")).astype(np.float32)

    s = Sketch()
    x, (weights, bias) = image(s, 2, depth, 9, 9, last), filters(s, LANES + 3, depth, size, size)
    s.feed["x0"].flat[-1] = np.nan
    y = s.add(ops.Conv(**SAME), x, weights, bias)
    given = s.feed["x0"].transpose(0, 3, 1, 2) if last else s.feed["x0"]
    check(s, y, precision="bfloat16", expected=[ops.Conv(**SAME).evaluate(rounded(given), rounded(weights), bias)])


@pytest.mark.parametrize("count", [LANES // 2, LANES + 3])
@pytest.mark.parametrize("first", [0, 1])
def test_every_other_channel(count, first):
    s = Sketch()
    y = s.add(ops.Slice(), s.input(3, 2 * count - 1 + first), [first], [2 * count], [1], [2])
    assert check(s, y) == ["change_layout"]


def test_transposed_convolution_to_a_few_channels():
    s = Sketch()
    op = ops.ConvTranspose((2, 3), (1, 1), ((0, 0), (0, 0)))
    y = s.add(ops.Relu(), s.add(op, s.input(2, 5, 4, 7), s.random(5, 1, 2, 3), s.random(1)))
    assert check(s, s.add(ops.Sigmoid(), y)) == ["conv_transpose", "shuffle_blocks", "elementwise"]


batches = st.sampled_from([((), ()), ((3,), ()), ((), (2,)), ((2, 3), (2, 3)), ((2, 1), (3,))])


@settings(max_examples=60)
@given(batches, st.none() | sides, channels, st.none() | channels, st.booleans(), st.booleans(), st.booleans())
def test_matmul(batches, rows, length, columns, constant, transposed, biased):
    s = Sketch()
    left, right = (
        (*batches[0], rows, length) if rows else (length,),
        (*batches[1], length, columns) if columns else (length,),
    )

    def operand(shape):
        if not transposed or len(shape) < 2:
            return s.input(*shape)
        swap = (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)
        return s.add(ops.Transpose(swap), s.input(*(shape[axis] for axis in swap)))

    y = s.add(ops.MatMul(), operand(left), s.random(*right) if constant else operand(right))
    y = s.add(ops.Gelu(), s.add(ops.Add(), y, s.random(*y.sizes[-1:]))) if biased else y
    # Far below zero, GELU's 1 + erf cancels, and a result of one element may have nothing larger beside it.
    assert "matmul" in check(s, y, least_scale=1.0 if biased and y.type.size == 1 else 0.0)


@st.composite
def tensors(draw, min_rank=1):
    """A sketch with one value of any order in memory, with or without gaps."""
    s = Sketch(draw(seeds))
    shape = draw(
        st.lists(st.integers(1, 5) | channels, min_size=min_rank, max_size=4).filter(lambda x: math.prod(x) < 30_000)
    )
    x = s.input(*shape)
    x = s.add(ops.Transpose(tuple(draw(st.permutations(range(len(shape)))))), x)
    if shape and draw(st.booleans()):
        step = draw(st.sampled_from([2, -1]))
        x = s.add(
            ops.Slice(), x, [0 if step > 0 else -1], [1000 * step], [draw(st.integers(0, len(shape) - 1))], [step]
        )
    return s, x


UNARY = [
    *(ops.Relu(), ops.Neg(), ops.Abs(), ops.Floor(), ops.Ceil(), ops.Round(), ops.Sqrt(), ops.Exp(), ops.Log()),
    *(ops.Erf(), ops.Tanh(), ops.Sigmoid(), ops.Silu(), ops.Softplus(), ops.HardSwish(), ops.HardSigmoid(0.2)),
    *(ops.Clip(-1, 6), ops.Clip(2, 1), ops.LeakyRelu(0.2), ops.Elu(1.5), ops.Gelu(), ops.Gelu(approximate=True)),
]


@pytest.mark.parametrize("op", UNARY, ids=repr)
def test_functions_over_the_whole_range(op):
    s, special = Sketch(), [0, -0.0, 0.5, 1.5, -2.5, np.nan, np.inf, -np.inf, 88.5, -103, 200, -200, 1e30]
    x = np.concatenate([np.linspace(-20, 20, 1001), np.geomspace(1e-30, 1e9, 99), special]).astype(np.float32)
    y = s.add(op, s.given(x))
    want = op.apply([x.astype(np.float64)], [np.dtype(np.float32)])[0]
    np.testing.assert_allclose(s.session(y).run(x)[0], want, rtol=2e-6, atol=1e-6)


@settings(max_examples=80)
@given(tensors(min_rank=0), st.data())
def test_broadcasting_chains(tensor, data):
    s, y = tensor
    for _ in range(data.draw(st.integers(1, 3))):
        shape = [size if data.draw(st.booleans()) else 1 for size in y.sizes][data.draw(st.integers(0, y.rank)) :]
        other = s.input(*shape) if data.draw(st.booleans()) else s.random(*shape)
        op = data.draw(st.sampled_from([ops.Add(), ops.Sub(), ops.Mul(), ops.Max(), ops.Min(), ops.PRelu()]))
        y = s.add(op, *data.draw(st.permutations([y, other])))
    check(s, y)


def test_division_and_nan_in_extremes():
    s = Sketch()
    a, b = (s.given(np.float32(values)) for values in ([1, np.nan, 0, -3, 2], [0, 1, np.nan, 2, -np.inf]))
    check(s, *(s.add(op, *pair) for op in (ops.Div(), ops.Max(), ops.Min()) for pair in ((a, b), (b, a))))
    row = s.add(ops.Reshape(), a, [1, 1, 5])
    check(s, s.add(ops.ReduceMax(), a), s.add(ops.MaxPool((2,), (1,), (1,), "same_upper"), row))


@settings(max_examples=60)
@given(
    tensors(), st.sampled_from([ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin]), st.booleans(), st.data()
)
def test_reductions(tensor, kind, keepdims, data):
    s, x = tensor
    axes = data.draw(st.lists(st.integers(0, x.rank - 1), unique=True))
    check(s, s.add(kind(keepdims), x, axes))


@settings(max_examples=60)
@given(tensors(), st.sampled_from([ops.Softmax, ops.LogSoftmax, lambda axis: ops.Normalize(axis, 1e-2)]), st.data())
def test_softmax_and_normalisation(tensor, kind, data):
    s, x = tensor
    check(s, s.add(kind(data.draw(st.integers(-x.rank, x.rank - 1))), x))


def test_softmax_of_large_and_masked_scores():
    s = Sketch()
    check(s, s.add(ops.Softmax(1), s.given(np.float32([[1000, 999, -np.inf] * 9, [-1000, -999, -1e30] * 9]))))


def test_a_long_sum_keeps_its_digits():
    s = Sketch()
    y = s.add(ops.ReduceMean(), s.given(np.full((200_000, LANES), 0.1, np.float32)), [0])
    np.testing.assert_allclose(s.session(y).run(s.feed)[0], 0.1, rtol=2e-5)


@given(
    channels,
    sides,
    sides,
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "asymmetric", "align_corners"]),
    pairs(1, 30) | st.just(None),
    st.booleans(),
)
def test_resize(c, h, w, mode, coordinates, size, last):
    s = Sketch()
    op = ops.Resize(mode, coordinates, "floor", axes=(2, 3))
    check(s, ended(s, s.add(op, image(s, 2, c, h, w, last), size or [2 * h, 3 * w]), last))


@settings(max_examples=80)
@given(tensors(), st.data())
def test_data_movement(tensor, data):
    s, x = tensor
    axis = data.draw(st.integers(0, x.rank - 1))
    size, kind = x.sizes[axis], data.draw(st.sampled_from(["concat", "pad", "gather", "tile", "flatten", "expand"]))
    if kind == "concat":
        y = s.add(ops.Concat(axis), s.add(ops.Relu(), x), x, s.add(ops.Concat(axis), x, s.add(ops.Neg(), x)))
    elif kind == "pad":
        mode = data.draw(st.sampled_from(["constant", "reflect", "edge", "wrap"]))
        pads = data.draw(
            st.lists(st.integers(-1 if min(x.sizes) > 2 else 0, 2), min_size=2 * x.rank, max_size=2 * x.rank)
        )
        y = s.add(ops.Pad(mode), x, pads, 0.5)
    elif kind == "gather":
        indices = np.int64(data.draw(st.lists(st.integers(-size, size - 1), min_size=1, max_size=5)))
        y = s.add(ops.Gather(axis), x, s.given(indices) if data.draw(st.booleans()) else indices)
    elif kind == "tile":
        y = s.add(ops.Tile(), x, [1 + (at == axis) for at in range(x.rank)])
    else:
        y = s.add(ops.Reshape(), x, [-1]) if kind == "flatten" else s.add(ops.Expand(), x, [2, *x.sizes])
    check(s, y)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64"])
@pytest.mark.parametrize("outer", [False, True])
def test_blocks_of_any_element_type(dtype, outer):
    s = Sketch()
    y = s.add(
        ops.DepthToSpace(2, outer),
        s.given(s.rng.integers(0, 2 if dtype == "bool" else 99, (2, 12, 18, 21)).astype(dtype)),
    )
    check(s, y, s.add(ops.SpaceToDepth(3, outer), y), s.add(ops.TO_CHANNELS_LAST, y))


def test_convolutions_write_straight_into_a_concat():
    s = Sketch()
    x = image(s, 1, 5, 9, 9, channels_last=True)
    parts = [s.add(ops.Conv(**SAME), x, *filters(s, count, 5, 1, 1)) for count in (3, LANES, 7)]
    assert check(s, ended(s, s.add(ops.Concat(1), *parts), True)) == ["conv_1x1"] * 3


@pytest.mark.parametrize("index", [4, -5, 1 << 62])
def test_an_index_from_the_data_is_checked(index):
    s = Sketch()
    y = s.add(ops.Gather(0), s.random(4, 3), s.given(np.int64([0, 1])))
    session = s.session(y)
    with pytest.raises(InputError, match=f"index {index} is out of range for an axis of 4"):
        session.run(np.int64([1, index]))
    np.testing.assert_array_equal(session.run(s.feed)[0], meaning(s.graph(y), s.feed)[0])


@settings(max_examples=25)
@given(
    seeds,
    st.sampled_from([1, LANES, LANES + 1, 90]),
    st.sampled_from([0, 0.25, 0.5]),
    st.integers(0, 99),
    st.booleans(),
)
def test_suppression(seed, count, overlap, most, centred):
    """Whole coordinates make empty boxes, and overlaps that equal the limit."""
    s = Sketch(seed)
    boxes, scores = (s.given(s.rng.integers(8, size=shape).astype("f4")) for shape in ((2, count, 4), (2, 3, count)))
    y = s.add(ops.NonMaxSuppression(centred), boxes, scores, np.int64([most]), np.float32([overlap]), np.float32([1]))
    assert_close(s.session(y).run(s.feed)[0], *meaning(s.graph(y), s.feed))


def test_a_few_long_rows_with_a_number_each():
    s = Sketch()
    assert check(s, s.add(ops.Mul(), s.input(3, 130 * LANES + 5), s.input(3, 1))) == ["elementwise"]
