"""Each kernel against the operators' meaning, on shapes that cross its tiles' edges.

These skip where there is no device; `test_without_a_gpu.py` then runs them in the simulator and on the stand-in.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cuda.devices import SIMULATED, check, device  # noqa: F401
from tests.graphs import Sketch
from workbench import ops

pytestmark = [
    pytest.mark.hardware,
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
examples = settings(max_examples=4 if SIMULATED else 60)  # the simulator takes a Python thread for each CUDA thread


def ints(*numbers):
    return np.array(numbers, np.int64)


def image(s, images, channels, height, width, last=True):
    """With `last`, its channels lie side by side in memory, as those of a layer's result do."""
    if not last:
        return s.input(images, channels, height, width)
    return s.add(ops.TO_CHANNELS_FIRST, s.input(images, height, width, channels))


def conv(s, x, filters, kernel=(1, 1), strides=(1, 1), dilations=(1, 1), padding="same_upper", groups=1):
    weights = s.random(filters, x.sizes[1] // groups, *kernel, scale=0.3)
    return s.add(ops.Conv(strides, dilations, padding, groups), x, s.constant(weights), s.constant(s.random(filters)))


def force_tiling(monkeypatch, which, part_length):
    from workbench.backends.cuda.kernels.gemm import BLOCK_TILES
    from workbench.backends.cuda.tiling.choice import GemmTiling

    assert len(BLOCK_TILES) == 6
    tiling = GemmTiling(BLOCK_TILES[which], part_length)
    monkeypatch.setattr("workbench.backends.cuda.operators.gemm.choose_tiling", lambda *_: tiling)
    return tiling.tile


@pytest.mark.parametrize("which", range(6))
def test_every_tile_past_its_edges(monkeypatch, which):
    tile = force_tiling(monkeypatch, which, part_length=1 << 10)
    s = Sketch()
    # Half of them read and write quads, and the others single floats.
    width, filters = tile.pixels // 3 + 1, tile.filters + (4 if which % 2 else 1)
    channels = tile.depth // 2 * (1 if SIMULATED else 3) - (0 if which % 2 else 1)  # into a second slab, or a fifth
    y = conv(s, image(s, 1, channels, 3, width), filters, (1, 3))
    y = s.add(ops.Relu(), s.add(ops.Add(), y, image(s, *y.sizes)))
    assert check(s, y)[0] == f"conv_1x3 {tile.pixels}x{tile.filters}"


def test_split_sums_get_their_bias_and_epilogue_once(monkeypatch):
    force_tiling(monkeypatch, -1, part_length=16)
    s = Sketch()
    y = s.add(ops.Silu(), conv(s, image(s, 2, 20, 2, 3), 6, (3, 3), groups=2))
    assert check(s, y)[0] == "grouped_conv_3x3 16x64 split 6"


pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))


@examples
@given(st.data())
def test_convolutions_of_any_geometry(data):
    s, groups, draw = Sketch(), data.draw(st.sampled_from([1, 2, 3])), data.draw
    depth, each = draw(st.sampled_from([2, 3, 4, 8])), draw(st.sampled_from([1, 4, 5]))
    x = image(s, draw(st.integers(1, 2)), groups * depth, 7, draw(st.integers(7, 9)), draw(st.booleans()))
    pads = draw(st.tuples(*[st.tuples(st.integers(0, 2), st.integers(0, 2))] * 2))
    assert "conv" in "".join(check(s, conv(s, x, groups * each, draw(pairs), draw(pairs), draw(pairs), pads, groups)))


@examples
@given(pairs, pairs, pairs, st.integers(0, 1), st.integers(1, 2))
def test_transposed_convolutions(kernel, strides, dilations, cut, groups):
    s = Sketch()
    op = ops.ConvTranspose(strides, dilations, ((cut, 0), (0, cut)), groups, (strides[0] - 1, 0))
    y = s.add(op, image(s, 1, 4, 3, 2), s.constant(s.random(4, 3, *kernel)), s.constant(s.random(3 * groups)))
    assert check(s, s.add(ops.Mul(), y, s.input(*y.sizes)))[0].startswith("conv_transpose")


@pytest.mark.parametrize(
    ("left", "right", "constant"),
    [
        ((2, 3, 20), (20, 9), True), ((5,), (5, 8), False), ((3, 5), (5,), True),
        ((2, 3, 6), (2, 6, 5), False), ((3, 4), (2, 4, 8), True), ((2, 1, 2, 3), (2, 3, 4), False),
    ],
)  # fmt: skip
def test_matrix_products(left, right, constant):
    s = Sketch()
    y = s.add(ops.MatMul(), s.input(*left), s.constant(s.random(*right)) if constant else s.input(*right))
    assert check(s, s.add(ops.Add(), y, s.constant(s.random(y.sizes[-1]))))[-1].startswith("matmul")


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "dilation"), [(8, 3, 1, 1), (5, 3, 2, 1), (4, 3, 2, 1), (3, 5, 1, 1), (4, 3, 3, 2)]
)
def test_depthwise(channels, kernel, stride, dilation):
    s = Sketch()
    x = image(s, 2, channels, 5, 11, last=channels != 3)
    y = conv(s, x, channels, (kernel,) * 2, (stride,) * 2, (dilation,) * 2, groups=channels)
    assert check(s, s.add(ops.HardSwish(), y))[0].startswith(f"depthwise_{kernel}x{kernel}")


@pytest.mark.parametrize(
    "op",
    [
        ops.MaxPool((3, 3), (2, 2), (1, 1), ((1, 1), (1, 0)), ceil=True),
        ops.MaxPool((2,), (1,), (2,), ((1, 1),)),
        ops.AveragePool((3, 3), (2, 2), (1, 1), ((1, 1), (1, 0)), ceil=True),
        ops.AveragePool((2, 2), (2, 2), (1, 1), "same_upper", count_padding=True),
    ],
)
def test_pools(op):
    s = Sketch()
    x = -np.abs(s.random(2, 9, *(6, 5)[: len(op.kernel)]))  # padding must not win
    x.flat[7] = np.nan
    assert "pool" in "".join(check(s, s.add(op, s.given(x))))


def test_a_stride_past_int32_is_declined():
    s = Sketch()
    y = s.add(ops.MaxPool((2,), (2**31,), (1,), ((0, 0),)), s.input(1, 2, 5))
    (step,) = s.session(y, backends=["cuda", "reference"]).plan.steps
    assert "cuda declined: a stride or a dilation does not fit in 32 bits" in step.notes


SPECIAL = np.float32([0, -0.0, 0.5, 1.5, -2.5, 1e-3, -7, 30, -100, 100, np.inf, np.nan])
UNARY = [
    *(getattr(ops, name)() for name in "Relu Neg Ceil Abs Sqrt Floor Round HardSwish Sigmoid Silu Tanh Exp".split()),  # noqa: SIM905
    ops.Erf(), ops.Log(), ops.Softplus(), ops.Clip(-1, 2), ops.LeakyRelu(0.1), ops.HardSigmoid(0.2), ops.Elu(0.5),
    ops.Gelu(), ops.Gelu(approximate=True),
]  # fmt: skip


def test_functions_of_one_input():
    s = Sketch()
    x = s.given(SPECIAL)
    results = s.session(*(s.add(op, x) for op in UNARY), backends=["cuda"]).run(s.feed)
    for op, got in zip(UNARY, results, strict=True):
        want = op.apply([SPECIAL], [SPECIAL.dtype])[0]
        np.testing.assert_allclose(got, want, rtol=2e-6, atol=1e-7, err_msg=op.name)


@pytest.mark.parametrize("shapes", [((2, 3, 8), (8,)), ((3, 1, 5), (2, 1)), ((), ()), ((2, 1, 2, 1, 3), (2, 1, 2, 1))])
def test_functions_of_two_inputs_broadcast_and_chain(shapes):
    s = Sketch()
    x, y = s.input(*shapes[0]), s.input(*shapes[1])
    for op in (ops.Add, ops.Mul, ops.Sub, ops.Div, ops.Max, ops.Min):
        x = s.add(op(), s.input(*shapes[1]), s.add(op(), x, y))
    assert check(s, s.add(ops.PRelu(), x, y)).count("elementwise") < 6


def test_a_layer_applies_its_epilogue_and_writes_into_a_concat():
    s = Sketch()
    x = image(s, 1, 4, 3, 3)
    scaled = s.add(ops.Mul(), s.add(ops.LeakyRelu(0.1), conv(s, x, 3)), s.constant(s.random(3, 1, 1)))
    joined = s.add(ops.Concat(1), s.add(ops.Sigmoid(), scaled), s.add(ops.Tanh(), conv(s, x, 4)))
    kernels = [name.split()[0] for name in check(s, joined)]
    assert kernels == ["conv_1x1", "conv_1x1", "elementwise", "change_layout"]


@pytest.mark.parametrize(("shape", "axes"), [((3, 70), [1]), ((2, 19, 5), [1]), ((3, 2, 4), [0, 2]), ((1, 5), [0])])
def test_reductions(shape, axes):
    s = Sketch()
    x = s.input(*shape)
    kinds = (ops.ReduceSum, ops.ReduceMean, ops.ReduceMax, ops.ReduceMin)
    assert "reduce_sum" in check(s, *(s.add(kind(keepdims=False), x, s.constant(ints(*axes))) for kind in kinds))


@pytest.mark.parametrize(("shape", "axis"), [((3, 37), 1), ((2, 9, 3), 1), ((5, 2), 1)])
def test_softmax_and_normalisation(shape, axis):
    s = Sketch()
    x = s.given(s.random(*shape, scale=40) + 100)
    results = (s.add(op, x) for op in (ops.Softmax(axis), ops.LogSoftmax(axis), ops.Normalize(axis, 1e-5)))
    assert check(s, *results) == ["softmax", "log_softmax", "normalize"]


@pytest.mark.parametrize(
    ("mode", "sizes"),
    [("nearest", (1, 4, 6, 7)), ("linear", (1, 4, 5, 2)), ("cubic", (2, 4, 4, 3)), ("linear", (2, 3, 2, 5))],
)
def test_resize(mode, sizes):
    s = Sketch()
    assert "resample" in check(
        s, s.add(ops.Resize(mode), image(s, 1, 4, 3, 3, mode != "cubic"), s.constant(ints(*sizes)))
    )


def test_movement():
    s = Sketch()
    x, constant = s.input(2, 8, 3, 4), s.constant
    results = [
        s.add(ops.Slice(), x, *map(constant, (ints(-1, 1), ints(-99, 3), ints(1, 3), ints(-2, 1)))),
        s.add(ops.Concat(2), x, x),
        s.add(ops.DepthToSpace(2), x),
        s.add(ops.Tile(), x, constant(ints(1, 1, 2, 1))),
        s.add(ops.Pad(), x, constant(ints(0, 0, 1, -1, 0, 0, 0, 2)), constant(np.float32(7))),
        s.add(ops.Pad("reflect"), x, constant(ints(0, 0, 2, 0, 0, 0, 0, 1)), constant(np.float32(0))),
        s.add(ops.Gather(1), x, constant(ints(5, -1, 0, 0).reshape(2, 2))),
        s.add(ops.Transpose((7, 6, 5, 4, 3, 2, 1, 0)), s.input(*[2] * 8)),
    ]
    assert {"concat", "shuffle_blocks", "repeat", "pad", "gather", "change_layout"} == set(check(s, *results))


def test_a_large_transposition_goes_through_shared_memory():
    s = Sketch()
    y = s.add(ops.Transpose((0, 2, 1)), s.input(2, 33, 9))
    assert s.session(y, backends=["cuda"]).plan.steps[1].work[0].kernel.name == "transpose"
    check(s, y)
