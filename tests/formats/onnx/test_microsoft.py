"""The operators that ONNX Runtime's own tools write, and the old experimental ones, held to ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.formats.export.oracle import run_saved
from tests.formats.onnx.oracle import assert_agrees, assert_same, load, model_of, onnxruntime_run
from workbench.graph.constant import LazyConstant

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def scales(*shape):
    return RNG.uniform(0.01, 0.1, shape).astype(np.float32)


def numbers(*shape, low=0, high=256, dtype="uint8"):
    return RNG.integers(low, high, shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int32)


class Case:
    """Operands in lower case are inputs, whose first size is left open. Those with a capital are weights."""

    def __init__(self, body, opset=21, **operands):
        self.body = body.replace("ms.", "com.microsoft.")
        self.opset = opset
        self.feed = {name: np.asarray(data) for name, data in operands.items() if name.islower()}
        self.weights = {name: data for name, data in operands.items() if not name.islower()}

    def __repr__(self):
        return self.body.replace("com.microsoft.", "")[:90]

    def model(self):
        def declared(name, data):
            kind = {"float32": "float"}.get(data.dtype.name, data.dtype.name)
            return (
                f"{kind}[{','.join([f'{name}_0', *map(str, data.shape[1:])])}] {name}"
                if data.ndim
                else f"{kind} {name}"
            )

        inputs = ", ".join(declared(*pair) for pair in self.feed.items())
        outputs = self.body.splitlines()[-1].partition("=")[0]
        return model_of(f"({inputs}) => ({outputs})", self.body, self.opset, **self.weights)


def experimental():
    x = normal(2, 3, 6, 7)
    yield Case("y = ImageScaler<scale = 0.5, bias = [1.0, -2.0, 3.0]>(x)", 7, x=x)
    yield Case("y = Scale<scale = 3.0>(x)", 7, x=x)
    yield Case("y = Affine<alpha = 2.0, beta = -1.0>(x)", 7, x=x)
    yield Case("y = ScaledTanh<alpha = 2.0, beta = 0.3>(x)", 7, x=x)
    yield Case("y = ParametricSoftplus<alpha = 2.0, beta = 0.3>(x)", 7, x=x)
    yield Case("y = ThresholdedRelu<alpha = 0.3>(x)", 8, x=x)
    yield Case("y = Crop<border = [1, 2, 0, 1]>(x)", 7, x=x)
    yield Case("y = Crop<border = [1, 2, 0, 0], scale = [3, 4]>(x)", 7, x=x)
    yield Case("y = DynamicSlice(x, S, E, A)", 9, x=x, S=[1, -4], E=[3, 99], A=[1, 3])
    yield Case("y = MeanVarianceNormalization(x)", 7, x=x + 1)
    yield Case("y = MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>(x)", 7, x=x + 1)


def products():
    x = normal(2, 3, 8)
    yield Case("y = ms.FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(x, k)", x=x, k=normal(5, 3, 8))
    yield Case("y = ms.TransposeMatMul<transA = 1, alpha = 0.5>(x, W)", x=x, W=normal(3, 4))
    for activation in ('"Selu", activation_alpha = 0.5, activation_gamma = 2.0', '"Softsign"'):
        yield Case(f"y = ms.FusedGemm<activation = {activation}>(x, W)", x=x[0], W=normal(8, 4))
    weights = {"W": numbers(8, 4, low=-60, high=60, dtype="int8"), "B": normal(4)}
    for scaling in ({"S": scales(), "Z": np.int8(3)}, {"S": scales(4), "Z": numbers(4, high=4, dtype="int8")}):
        yield Case("y = ms.DynamicQuantizeMatMul(x, W, S, Z, B)", x=x, **weights, **scaling)
        given = {"x": numbers(2, 3, 8), "s": scales(), "z": np.uint8(120)}
        yield Case("y = ms.MatMulIntegerToFloat(x, W, s, S, z, Z, B)", **given, **weights, **scaling)
    image = numbers(2, 6, 7, 3)
    yield Case("y = ms.NhwcMaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1]>(x)", x=image)
    filters = numbers(4, 3, 3, 2, low=-60, high=60, dtype="int8")
    scaling = {"S": np.float32(1 / 16), "T": np.float32(1.7), "Z": np.uint8(100), "Q": np.int8(0)}
    yield Case("y = ms.QLinearConv<channels_last = 1>(x, S, Z, W, S, Q, T, Z)", x=image, W=filters, **scaling)
    yield Case("y = ms.ExpandDims(x, A)", x=x, A=np.int32(-2))
    yield Case("y = ms.Trilu<upper = 0>(x, K)", x=x, K=np.int64(1))
    yield Case("y = ms.GatherND(x, i)", x=x, i=ints([1, 2], [0, 1]))
    yield Case('y = ms.GridSample<padding_mode = "border">(x, g)', x=normal(2, 3, 4, 5), g=normal(2, 3, 3, 2))


def blocks():
    for bits in (2, 4, 8):
        node = f"y = ms.MatMulNBits<K = 80, N = 6, bits = {bits}, block_size = 32>"
        operands = {"x": normal(2, 3, 80), "W": numbers(6, 3, 4 * bits), "S": scales(6, 3) / 2**bits}
        yield Case(f"{node}(x, W, S)", **operands)
        yield Case(f"{node}(x, W, S, Z, , B)", **operands, Z=numbers(6, -(-3 * bits // 8)), B=normal(6))
    node = "y = ms.MatMulNBits<K = 64, N = 6, bits = 4, block_size = 16>"
    operands = {"x": normal(3, 64), "W": numbers(6, 4, 8), "S": scales(24)}
    yield Case(f"{node}(x, W, S, Z)", **operands, Z=normal(24) + 8)
    yield Case(f"{node}(x, W, S, Z, G)", **operands, Z=normal(24) + 8, G=numbers(64, high=4, dtype="int32"))
    for kind in (0, 1):
        node = f"y = ms.MatMulBnb4<K = 21, N = 7, block_size = 16, quant_type = {kind}>"
        yield Case(f"{node}(x, W, S)", x=normal(3, 21), W=numbers(74), S=scales(10) * 30)
    rows = np.array([[0, 4, -1], [2, 2, 1]])
    for dtype, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
        table, zeros = (numbers(20, size, low=low, high=low + 16, dtype=dtype) for size in (40, 3))
        node = "y = ms.GatherBlockQuantized<block_size = 16>"
        yield Case(f"{node}(T, i, S)", T=table, i=rows, S=scales(20, 3))
        yield Case(f"{node}(T, i, S, Z)", T=table, i=rows, S=scales(20, 3), Z=zeros)
        node = "y = ms.GatherBlockQuantized<block_size = 16, gather_axis = 1>"
        yield Case(f"{node}(T, i, S, Z)", T=table, i=rows * 7, S=scales(20, 3), Z=zeros)
    for bits in (4, 8):
        node = f"y = ms.GatherBlockQuantized<block_size = 16, bits = {bits}>"
        operands = {"T": numbers(5, 6 * bits), "i": rows, "S": scales(5, 3)}
        yield Case(f"{node}(T, i, S)", **operands)
        yield Case(f"{node}(T, i, S, Z)", **operands, Z=numbers(5, -(-3 * bits // 8)))


def norms():
    x = normal(2, 3, 8)
    yield Case("y = SimplifiedLayerNormalization<epsilon = 0.1>(x, S)", x=x, S=normal(8))
    yield Case("y = SimplifiedLayerNormalization<axis = 1>(x, S)", x=x, S=normal(3, 8))
    body = "a, m, v, t = ms.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, k, S, B)\ny = Sub(a, t)"
    yield Case(body, x=x, k=normal(2, 3, 8), S=normal(8), B=normal(8))
    ids = {"i": ints([1, 4, 0], [2, 2, 3]), "g": ints([0, 0, 1], [0, 1, 1]), "m": ints([1, 1, 0], [1, 1, 1])}
    tables = {"T": normal(5, 8), "P": normal(6, 8), "G": normal(2, 8), "S": normal(8), "B": normal(8)}
    yield Case("y, n, t = ms.EmbedLayerNormalization(i, g, T, P, G, S, B, m)", **ids, **tables)
    yield Case("y, n = ms.EmbedLayerNormalization(i, , T, P, , S, B, , p)", i=ids["i"], p=ints([5, 0, 2]), **tables)
    tables = {name: numbers(*table.shape) for name, table in tables.items()}
    scaling = {"U": scales(), "V": scales(), "Y": np.uint8(100), "Z": np.uint8(131)}
    body = "y, n = ms.QEmbedLayerNormalization(i, g, T, P, G, S, B, m, U, V, U, V, U, Y, Z, Z, Y, Z)"
    yield Case(body, **ids, **tables, **scaling)


def encoders():
    node = "ms.Attention<num_heads = 2"
    operands = {"x": normal(2, 9, 8), "W": normal(8, 24) / 2, "B": normal(24)}
    flags = numbers(2, 9, high=2, dtype="int32") | np.eye(1, 9, dtype="int32")
    for mask in (ints(9, 4), ints(9, 6, 2, 1), flags, numbers(2, 9, 9, high=2, dtype="int32") | flags[:, None]):
        yield Case(f"y = {node}>(x, W, B, m)", **operands, m=mask)
    yield Case(f"y = {node}, unidirectional = 1, mask_filter_value = -2.0>(x, W, B, m)", **operands, m=flags)
    yield Case(
        f"y = {node}, scale = 0.3, qkv_hidden_sizes = [6, 6, 12]>(x, W, B, , , s)", **operands, s=normal(1, 2, 9, 9)
    )
    yield Case(f"y, z = {node}, unidirectional = 1>(x, W, B, , p)", **operands, p=normal(2, 2, 2, 3, 4))
    weights = {"W": numbers(8, 24, low=-60, high=60, dtype="int8"), "B": normal(24), "T": scales(24) / 3}
    given = {"x": numbers(2, 9, 8), "s": np.float32(0.01), "z": np.uint8(120), "m": flags}
    yield Case("y = ms.QAttention<num_heads = 2>(x, W, B, s, T, m, z)", **given, **weights)

    node = "ms.MultiHeadAttention<num_heads = 2"
    query = normal(2, 9, 8)
    cross = {"q": query, "k": normal(2, 5, 8), "v": normal(2, 5, 12)}
    yield Case(f"y = {node}>(q, k, v, B, m, s)", **cross, B=normal(28), m=flags[:, :5], s=normal(2, 1, 9, 5))
    yield Case(f"y = {node}>(q, k, v, , m)", **cross, m=ints(5, 2))
    yield Case(f"y = {node}>(q, k, v, B)", q=query, k=normal(2, 2, 5, 4), v=normal(2, 2, 5, 4), B=normal(24))
    for tokens in (1, 9):
        own = {name: normal(2, tokens, 8) for name in "qkv"}
        past = {name: normal(2, 2, 3, 4) for name in "pr"}
        yield Case(f"y, a, b = {node}, unidirectional = 1>(q, k, v, , , , p, r)", **own, **past)

    tables = {"C": normal(12, 2), "S": normal(12, 2)}
    places = numbers(2, 9, high=12, dtype="int64")
    yield Case("y = ms.RotaryEmbedding(x, p, C, S)", x=query, p=places, **tables)
    yield Case("y = ms.RotaryEmbedding<interleaved = 1>(x, p, C, S)", x=normal(2, 3, 9, 4), p=[2], **tables)
    yield Case(
        "y = ms.RotaryEmbedding<num_heads = 1, rotary_embedding_dim = 4>(x, p, C, S)", x=query, p=places, **tables
    )


def decoder(options, lengths, tokens, room, more="", packed=False, **operands):
    """`lengths` are those of the sequences after this step, and `room` is that of the past."""
    batch = len(lengths)
    widths = {"q": 128} if packed else {"q": 64, "k": 32, "v": 32}
    operands |= {name: normal(batch, tokens, width) for name, width in widths.items()}
    for name in "pr":
        is_written = np.arange(room)[:, None] < np.reshape(lengths, (-1, 1, 1, 1)) - tokens
        operands[name] = normal(batch, 2, room, 16) * is_written
    inputs = f"{'q, , ' if packed else 'q, k, v'}, p, r, n, t{more}"
    body = f"y, a, b = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{options}>({inputs})"
    return Case(body, n=ints(*lengths) - 1, t=np.int32(max(lengths)), **operands)


def decoders():
    tables = {"C": normal(16, 8) / 2, "S": normal(16, 8) / 2}
    yield decoder("", [9, 9], 9, 0)
    yield decoder(", scale = 0.1", [6, 4], 1, 5, packed=True)
    yield decoder(", local_window_size = 3, softcap = 1.5", [12], 9, 3)
    yield decoder(", do_rotary = 1", [9], 9, 0, ", C, S", **tables)
    yield decoder(", do_rotary = 1, rotary_interleaved = 1", [6, 3], 1, 14, ", C, S", **tables)
    yield decoder(", do_rotary = 1", [6, 6], 1, 5, ", C, S, i, s", **tables, i=[[9], [2]], s=normal(1, 4, 1, 6))
    yield decoder(", smooth_softmax = 1", [7], 3, 4)
    yield decoder("", [7], 3, 4, ", , , , , H", H=normal(4))


CASES = [*experimental(), *products(), *blocks(), *norms(), *encoders(), *decoders()]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_it_agrees_with_onnx_runtime_and_saves_as_standard_onnx(case, tmp_path):
    model = case.model()
    assert_agrees(model, case.feed)
    load(model).save(tmp_path / "m.onnx")
    assert_same(run_saved(tmp_path / "m.onnx", case.feed), onnxruntime_run(model, case.feed))


def test_a_padded_prompt_gives_the_same_for_its_real_tokens():
    case = decoder("", [9, 5], 9, 0)
    got = load(case.model()).compile(backends=["reference"]).run(case.feed)[0]
    want = onnxruntime_run(case.model(), case.feed)[0]
    assert_same([got[0], got[1, :5]], [want[0], want[1, :5]])


@pytest.mark.parametrize("case", [next(encoders()), decoder(", local_window_size = 4", [12], 9, 3)], ids=repr)
def test_fused_attention_is_one_step_on_cpu(case):
    session = assert_agrees(case.model(), case.feed, backends=["cpu", "reference"])
    assert [step.backend for step in session.plan.steps if step.kernel == "attention"] == ["cpu"]


TO_FIRST = "Transpose<perm = [0, 3, 1, 2]>"
TO_LAST = "Transpose<perm = [0, 2, 3, 1]>"


@pytest.mark.parametrize(
    ("fused", "plain"),
    [
        ("y = ms.NhwcConv(x, W, B)", f"a = {TO_FIRST}(x) w = {TO_FIRST}(W) c = Conv(a, w, B)\ny = {TO_LAST}(c)"),
        (
            'y = ms.NhwcFusedConv<activation = "Relu">(x, V, B, x)',
            f"a = {TO_FIRST}(x) c = Conv(a, V, B) d = {TO_LAST}(c) e = Add(d, x)\ny = Relu(e)",
        ),
        (
            "y = ms.SkipGroupNorm<groups = 2, activation = 1>(x, B, S, K, S)",
            f"u = Unsqueeze(K, A) s = Sum(x, u, S) a = {TO_FIRST}(s) n = GroupNormalization<num_groups = 2>(a, B, S)"
            f" g = Sigmoid(n) m = Mul(n, g)\ny = {TO_LAST}(m)",
        ),
        (
            "y = ms.BiasSplitGelu(x, B)",
            "s = Add(x, B) l, r = Split<axis=3, num_outputs=2>(s) g = Gelu(r)\ny = Mul(l, g)",
        ),
        ("y = ms.BiasAdd(x, B, x)", "y = Sum(x, B, x)"),
        ("y = ms.BiasSoftmax<axis = 3, is_inner_broadcast = 0>(x, B)", "s = Add(x, B)\ny = Softmax(s)"),
        ("y = ms.GemmFastGelu(x, M, B)", "p = MatMul(x, M)\ny = ms.FastGelu(p, B)"),
    ],
)
def test_what_onnx_runtime_runs_only_on_a_gpu_agrees_with_the_nodes_that_it_fused(fused, plain):
    operands = {"x": normal(2, 5, 6, 4), "W": normal(4, 2, 3, 4), "V": normal(4, 4, 1, 1), "M": normal(4, 4)}
    operands |= {"B": normal(4), "S": normal(4), "K": normal(2, 4), "A": [1, 2]}
    case = Case(fused, **operands)
    got = load(case.model()).compile(backends=["reference"]).run(case.feed)
    assert_same(got, onnxruntime_run(Case(plain, **operands).model(), case.feed))


def test_packed_queries_keys_and_values_are_the_same_as_separate_ones():
    packed = normal(2, 5, 2, 3, 4)
    apart = Case("y = ms.MultiHeadAttention<num_heads = 2>(q, k, v)")
    apart.feed = {name: packed[:, :, :, at].reshape(2, 5, 8) for at, name in enumerate("qkv")}
    want = onnxruntime_run(apart.model(), apart.feed)
    for inputs, feed in (("q", {"q": packed}), ("q, k", {"q": apart.feed["q"], "k": packed[:, :, :, 1:]})):
        case = Case(f"y = ms.MultiHeadAttention<num_heads = 2>({inputs})", **feed)
        assert_same(load(case.model()).compile(backends=["reference"]).run(feed), want)


def test_packed_zero_points_count_beside_g_idx():
    """ONNX Runtime's CPU kernel drops them there, so it is given the same numbers as floats."""
    body = "y = ms.MatMulNBits<K = 32, N = 2, bits = 4, block_size = 16>(x, W, S, Z, G)"
    operands = {"x": normal(3, 32), "W": numbers(2, 2, 8), "S": scales(4), "G": numbers(32, high=2, dtype="int32")}
    packed = Case(body, **operands, Z=np.uint8([0x21, 0xF3]))
    want = onnxruntime_run(Case(body, **operands, Z=np.float32([1, 2, 3, 15])).model(), packed.feed)
    assert_same(load(packed.model()).compile(backends=["reference"]).run(packed.feed), want)


def test_four_bit_weights_are_not_kept_as_floats():
    body = "y = ms.MatMulNBits<K = 256, N = 64, bits = 4, block_size = 32>(x, W, S)"
    (node,) = load(Case(body, x=normal(1, 256), W=numbers(64, 8, 16), S=scales(512)).model()).graph.nodes
    assert isinstance(node.inputs[1].constant, LazyConstant)


@pytest.mark.parametrize(
    "body",
    [
        "y = ms.MatMulNBits<K = 64, N = 5, bits = 4, block_size = 32>(x, W, S)",
        "y = ms.MatMulNBits<K = 64, N = 4, bits = 4, block_size = 0>(x, W, S)",
        "y = ms.MatMulNBits<K = 64, N = 4, bits = 4, block_size = 32>(x, W, S, , G)",
        "y = ms.MatMulBnb4<K = 64, N = 4, block_size = 16, quant_type = 1>(x, W, S)",
    ],
)
def test_blocks_that_do_not_fit_are_blamed_on_the_file(body):
    case = Case(body, x=normal(1, 64), W=numbers(4, 2, 16), S=scales(8), G=np.full(64, 2, "int32"))
    with pytest.raises(wb.ModelError, match="MatMul"):
        load(case.model())
