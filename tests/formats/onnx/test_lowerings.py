"""What the node suite lacks, held to ONNX Runtime: old opsets, open sizes, constant operands, rare attributes."""

import numpy as np
import pytest

import workbench as wb
from tests.formats.onnx.oracle import assert_agrees, assert_same, load, model_of, onnxruntime_run, random_feed

RNG = np.random.default_rng(0)
IMAGE = "float[N,4,H,W] x"


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def floats(*numbers):
    return np.array(numbers, np.float32)


def case(opset, body, inputs=IMAGE, outputs="y", **weights):
    return pytest.param(opset, body, inputs, outputs, weights, id=f"{opset} {body[:70]}")


STATISTICS = {"s": normal(4), "b": normal(4), "m": normal(4), "v": normal(4) ** 2}

OLD_OPSETS = [
    case(1, "y = Conv<pads = [1, 0, 2, 1]>(x, w)", w=normal(2, 4, 3, 3)),
    case(7, "y = Softmax(x)"),
    case(11, "y = Softmax<axis = -2>(x)"),
    case(9, "y = LogSoftmax<axis = 2>(x)"),
    case(11, "y = Hardmax<axis = 0>(x)"),
    case(7, "y = Clip<min = -0.5>(x)"),
    case(11, "y = Clip(x, , high)", high=np.float32(0.25)),
    case(9, "y = Slice<starts = [1, -3], ends = [3, 1000]>(x)"),
    case(9, "y = Slice<starts = [1], ends = [-1], axes = [3]>(x)"),
    case(7, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, -1], value = 1.5>(x)"),
    case(10, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect">(x)'),
    case(7, "y, z = Split<axis = 1, split = [1, 3]>(x)", outputs="y, z"),
    case(11, "u = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [-1]>(u)"),
    case(9, "y, z = TopK<k = 2, axis = 1>(x)", outputs="y, z"),
    case(7, "y = Dropout<ratio = 0.3>(x)"),
    case(7, "y = BatchNormalization<spatial = 1, epsilon = 0.1>(x, s, b, m, v)", **STATISTICS),
    case(7, "y = BatchNormalization<spatial = 0>(x, s, s, s, s)", "float[N,4,2] x", s=normal(4, 2) ** 2),
    case(7, "y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, w, b)", "float[N,4] x", w=normal(3, 4), b=normal(3)),
    case(7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
    case(9, 'y = Upsample<mode = "linear">(x, s)', s=floats(1, 1, 2.5, 2)),
    case(10, "y = Resize(x, s)", s=floats(1, 1, 0.6, 1.7)),
    case(10, 'y = Resize<mode = "linear">(x, s)', s=floats(1, 1, 0.6, 1.7)),
    case(11, "y = Resize(x, e, e, s)", "float[1,2,H,W] x", e=floats(), s=[1, 2, 7, 4]),
    case(
        11,
        'y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, e, s)',
        e=floats(),
        s=floats(1, 1, 2, 2),
    ),
    case(9, "y = Scatter<axis = 1>(x, i, u)", "float[N,4] x", i=[[3, 1]], u=normal(1, 2)),
    case(9, "y = Shrink<bias = 0.1, lambd = 0.7>(x)"),
    case(7, "y = Softsign(x)"),
    case(10, "y = ThresholdedRelu<alpha = 0.2>(x)"),
    case(9, "y = MeanVarianceNormalization(x)"),
    case(13, "y = MeanVarianceNormalization<axes = [2, 3]>(x)"),
    case(18, "y = GroupNormalization<num_groups = 2>(x, s, b)", s=normal(2), b=normal(2)),
    *(
        case(11, f"y = Reduce{kind}<axes = [1, -1], keepdims = 0>(x)")
        for kind in ("Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    ),
]

OPEN_SIZES = [
    case(18, "y = Col2Im<strides = [2, 2]>(x, image, block)", "float[N,8,6] x", image=[5, 6], block=[2, 2]),
    case(
        18,
        "y = Col2Im<strides = [2, 1], pads = [1, 0, 0, 1], dilations = [1, 2]>(x, image, block)",
        "float[N,12,12] x",
        image=[7, 5],
        block=[3, 2],
    ),
    *(case(21, f"y = Flatten<axis = {axis}>(x)") for axis in (0, 1, 3, 4, -1)),
    case(21, "y = Flatten(x)", "float[N,4,2] x"),
    case(21, "y = Shape<start = 1, end = -1>(x) z = Size(x)", outputs="y, z"),
    case(21, "s = Shape(x) y = ConstantOfShape<value = int32[1] {7}>(s)"),
    case(21, 'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 3]>(x, w)', w=normal(2, 4, 2, 3)),
    case(21, 'y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)', w=normal(4, 2, 3, 3)),
    case(
        21,
        "y = ConvTranspose<group = 2, dilations = [2, 1], pads = [1, 0, 0, 1]>(x, w, b)",
        w=normal(4, 3, 2, 3),
        b=normal(6),
    ),
    case(
        21, "y = ConvTranspose<output_shape = [6, 6], strides = [2, 2]>(x, w)", "float[N,4,3,3] x", w=normal(4, 2, 3, 3)
    ),
    case(
        21,
        "y = AveragePool<ceil_mode = 1, count_include_pad = 1,"
        " kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
    ),
    case(21, "y = LpPool<kernel_shape = [2, 2], p = 3, pads = [1, 0, 0, 1]>(x) z = GlobalLpPool(x)", outputs="y, z"),
    case(21, "y = GroupNormalization<num_groups = 2>(x, s, b)", s=normal(4), b=normal(4)),
    case(21, "y = InstanceNormalization(x, s, b)", s=normal(4), b=normal(4)),
    case(21, "y, z, t = LayerNormalization(x, s)", "float[N,T,4] x", "y, z, t", s=normal(4)),
    case(23, "y = RMSNormalization(x, s)", "float[N,T,4] x", s=normal(4)),
    case(23, "y = Attention<is_causal = 1>(x, x, x)", "float[N,2,T,4] x"),
    case(21, "y = LRN<size = 3, alpha = 0.5>(x)"),
    case(21, "y = LpNormalization<p = 1, axis = 1>(x)"),
    case(21, "y = Trilu<upper = 0>(x, k)", k=np.int64(1)),
    case(21, "y = EyeLike<k = -1>(x)", "float[N,4] x"),
    case(21, "y = Hardmax<axis = 2>(x)"),
    case(21, "y = Pad(x, p, , a)", p=[1, -1, 0, 2], a=[-1, 1]),
    case(21, "y = Slice(x, s, e, a, t)", s=[-100, -2], e=[-1000, -1000], a=[2, 3], t=[-1, -2]),
    case(21, "y = CenterCropPad<axes = [2, 3]>(x, s)", s=[6, 3]),
    case(21, "i = ArgMax<keepdims = 0>(x) y = OneHot<axis = 1>(i, d, v)", d=np.int64(4), v=floats(-1, 2)),
    case(21, "c = Greater(k, t) y = Compress<axis = 1>(x, c)", IMAGE + ", float[4] k", t=np.float32(0)),
    case(21, 'y = Einsum<equation = "bchw,bqc->bqhw">(x, q)', IMAGE + ", float[N,Q,4] q"),
    case(21, 'y = Einsum<equation = "...ij,jk,kl">(x, p, q)', "float[N,T,4] x", p=normal(4, 3), q=normal(3, 2)),
    case(21, 'y = Einsum<equation = "bij,bkl->lib">(x, q)', "float[N,T,4] x, float[1,2,3] q"),
    case(16, "y = GridSample(x, g)", IMAGE + ", float[N,3,P,2] g"),
    case(20, 'y = GridSample<padding_mode = "border", align_corners = 1>(x, g)', IMAGE + ", float[N,3,P,2] g"),
    case(20, 'y = GridSample<mode = "nearest">(x, g)', "float[N,2,D,3,W] x, float[N,2,3,P,3] g"),
    *(
        case(
            20,
            f'y = GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}>(x, g)',
            IMAGE + ", float[N,3,P,2] g",
        )
        for mode in ("nearest", "linear", "cubic")
        for padding, corners in (("zeros", 1), ("border", 0), ("reflection", 0), ("reflection", 1))
    ),
    *(
        case(
            opset,
            f"y = RoiAlign<output_height = 2, output_width = 3, {options}>(x, boxes, images)",
            boxes=floats([0.5, 1, 4, 3], [-3, -2, 9.5, 8], [2, 2, 2.3, 2.1], [20, 20, 30, 30]),
            images=[1, 0, 2, 1],
        )
        for opset in (10, 16)
        for options in ("spatial_scale = 0.7", "sampling_ratio = 2", 'mode = "max"', 'mode = "max", sampling_ratio = 3')
    ),
    case(
        19,
        "y = DeformConv<pads = [1, 0, 1, 0], strides = [2, 1], dilations = [1, 2], group = 2, offset_group = 2>"
        "(x, w, o, b, m)",
        "float[N,4,5,6] x, float[N,24,3,4] o, float[N,12,3,4] m",
        w=normal(6, 2, 3, 2),
        b=normal(6),
    ),
    case(10, "y = ReverseSequence<time_axis = 1, batch_axis = 0>(x, n)", "float[3,T,W] x", n=[5, 1, 3]),
]

MICROSOFT = [
    case(
        17,
        'y = com.microsoft.FusedConv<activation = "Clip", activation_params = [0.0, 1.5]>(x, w, b, x)',
        w=normal(4, 4, 1, 1),
        b=normal(4),
    ),
    case(
        17,
        'y = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3>(x, w, b)',
        "float[N,4] x",
        w=normal(4, 3),
        b=normal(3),
    ),
    case(17, "y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.25>(x, x)"),
    case(17, "y = com.microsoft.Gelu(x) z = com.microsoft.QuickGelu(x)", outputs="y, z"),
    case(
        17, "y = com.microsoft.BiasGelu(x, b) z = com.microsoft.FastGelu(x, b)", "float[N,T,4] x", "y, z", b=normal(4)
    ),
    case(
        17,
        "y, m, v, z = com.microsoft.SkipLayerNormalization(x, k, s, t, b)",
        "float[N,T,4] x, float[N,T,4] k",
        "y, z",
        s=normal(4),
        t=normal(4),
        b=normal(4),
    ),
]


@pytest.mark.parametrize(("opset", "body", "inputs", "outputs", "weights"), OLD_OPSETS + OPEN_SIZES + MICROSOFT)
def test_agrees_with_onnxruntime_at_two_sizes(rng, opset, body, inputs, outputs, weights):
    model = model_of(f"({inputs}) => ({outputs})", body, opset, **weights)
    assert_agrees(model, *(random_feed(load(model), rng, size) for size in (5, 6)))


@pytest.mark.parametrize(("opset", "body", "inputs", "outputs", "weights"), OLD_OPSETS[1:] + OPEN_SIZES)
def test_means_the_same_in_a_subgraph(rng, opset, body, inputs, outputs, weights):
    branch, outer = f"g () => ({outputs}) {{ {body} }}", outputs.upper()
    body = f"{outer} = If(go) <then_branch = {branch}, else_branch = {branch}>"
    model = model_of(f"(bool go, {inputs}) => ({outer})", body, opset, **weights)
    feed = random_feed(load(model_of(f"({inputs}) => ()", "")), rng, 5)
    assert_agrees(model, feed | {"go": np.array(True)})


@pytest.mark.parametrize(
    "body", ["y = GlobalAveragePool(x)", "y = Flatten<axis = 2>(x)", "y = Softmax(x)", "y = ReduceL2<axes = [1]>(x)"]
)
def test_the_rank_may_be_unknown(body):
    assert_agrees(model_of("(float[] x) => (y)", body, 11), {"x": normal(2, 3, 4)}, {"x": normal(2, 3, 4, 2)})


def test_known_sizes_stay_known_beside_open_ones():
    model = load(model_of("(float[N,4,2,3] x) => (y, z)", "y = Flatten(x) z = GlobalMaxPool(x)"))
    assert [y.shape for y in model.outputs] == [(None, 24), (None, 4, 1, 1)]


def test_a_constant_condition_leaves_only_its_branch():
    body = """
        c = Constant<value = bool {0}>()
        y = If(c) <then_branch = a () => (t) { t = Det(x) }, else_branch = b () => (e) { h = Relu(x) e = Add(h, w) }>
    """
    model = load(model_of("(float[2,2] x) => (y)", body, w=floats(1, 2)))
    y = model.compile(backends=["reference"]).run(floats([-1, 1], [2, -2]))
    assert_same(y, [floats([1, 3], [3, 2])])


def test_log_sum_exp_neither_overflows_nor_loses_infinities():
    x = floats([1000, 1000], [-np.inf, -np.inf], [np.inf, 0])
    model = model_of("(float[3,2] x) => (y)", "y = ReduceLogSumExp<axes = [1], keepdims = 0>(x)", 13)
    assert_same(load(model).compile(backends=["reference"]).run(x), [floats(1000 + np.log(2), -np.inf, np.inf)])


def test_a_half_model_stays_close_to_its_float_twin():
    x, w = normal(3, 8).astype(np.float16), normal(8, 8).astype(np.float16)
    body = "h = Gemm(x, w) y = LayerNormalization(h, s)"
    twin = model_of("(float[3,8] x) => (y)", body, w=w.astype(np.float32), s=np.ones(8, np.float32))
    half = load(model_of("(float16[3,8] x) => (y)", body, w=w, s=np.ones(8, np.float16)))
    (want,) = onnxruntime_run(twin, {"x": x.astype(np.float32)})
    assert_same(half.compile(backends=["reference"]).run(x), [want.astype(np.float16)], rtol=2**-10)


@pytest.mark.parametrize(
    ("opset", "body", "words"),
    [
        (21, "y = Relu<leak = 0.1>(x)", "Relu.*'leak'"),
        (21, "y = Softsign<leak = 0.1>(x)", "Softsign.*'leak'"),
        (6, "y = Add<broadcast = 1>(x, x)", "opset 6"),
        (99, "y = Relu(x)", "opset 99"),
        (21, "h = local.Magic(x) g = Relu(h) y = Wizardry(g)", "(?s)local.Magic.*Wizardry"),
    ],
)
def test_what_no_backend_has_loads_and_is_refused_by_name(opset, body, words):
    model = load(model_of("(float[2] x) => (float[2] y)", body, opset))
    with pytest.raises(wb.UnsupportedError, match=words):
        model.compile()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Conv<kernel_shape = [5, 5]>(x, w)", "kernel_shape"),
        ("y = Concat(x, x)", "'axis' is missing"),
        ("y = Resize(x)", "scales or sizes"),
        ('y = Einsum<equation = "ij->ji">(x)', "does not fit"),
        ("y = Conv(x)", r"input 1 \(W\) is missing"),
        ("y = Add(x)", r"input 1 \(B\) is missing"),
        ("y = Relu(x, x)", "2 inputs, but takes at most 1"),
    ],
)
def test_an_inconsistent_node_is_named(body, words):
    with pytest.raises(wb.ModelError, match=f"node '.*{words}"):
        load(model_of(f"({IMAGE}) => (y)", body, w=normal(2, 4, 3, 3)))


@pytest.mark.parametrize("largest", [0, 1])
def test_the_few_best_of_a_long_axis_keep_their_ties_in_order(rng, largest):
    model = model_of("(float[2,900,3] x) => (y, at)", f"y, at = TopK<axis = 1, largest = {largest}>(x, k)", k=[40])
    assert_agrees(model, {"x": rng.integers(50, size=(2, 900, 3)).astype(np.float32)})


@pytest.mark.parametrize(
    ("last_axis", "node"),
    [
        ((), "STFT(x, step, window, frame)"),
        ((1,), 'STFT(x, step, "", frame)'),
        ((1,), "STFT<onesided = 0>(x, step, window)"),
        ((2,), 'STFT<onesided = 0>(x, step, "", frame)'),
    ],
)
def test_a_spectrogram_is_a_convolution(last_axis, node):
    signature = f"(float[{','.join(map(str, ('N', 'T', *last_axis)))}] x) => (y)"
    model = model_of(signature, f"y = {node}", step=np.int64(5), window=normal(20), frame=np.int64(20))
    feeds = [{"x": normal(2, samples, *last_axis)} for samples in (20, 63)]
    assert_agrees(model, *feeds, backends=["cpu"], atol=1e-4)


@pytest.mark.parametrize("size", [(7, 6), (1, 3)])
def test_a_box_is_cropped_and_resized_as_tensorflow_exports_it(size):
    body = """box = Concat<axis = 0>(zeros, low, ones, high) outer = Shape<end = 2>(x)
        all = Concat<axis = 0>(outer, size)
        y = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 9.0>(
            x, box, "", all)"""
    weights = {"zeros": floats(0, 0), "ones": floats(1, 1), "size": np.int64(size)}
    model = model_of(f"({IMAGE}, float[2] low, float[2] high) => (y)", body, **weights)
    boxes = [(floats(-0.2, 0.9), floats(1.3, 0.1)), (floats(0, 0), floats(1, 1))]
    boxes += [(RNG.random(2, np.float32), floats(1, 1)) for _ in range(60)]  # these end on the very edge
    feeds = [{"x": normal(2, 4, 20, 11), "low": low, "high": high} for low, high in boxes]
    for backends in ["cpu"], ["reference"]:
        assert_agrees(model, *feeds, backends=backends)


@pytest.mark.parametrize("shape", [(2,), (1, 1, 1, 1)])
def test_a_constant_may_enlarge_what_was_reshaped(shape):
    body = "e = Exp(x) column = Unsqueeze(e, first) y = Mul(column, row)"
    model = model_of("(float[3,1] x) => (y)", body, first=np.int64([0]), row=normal(*shape))
    assert_agrees(model, {"x": normal(3, 1)}, backends=["cpu"])
