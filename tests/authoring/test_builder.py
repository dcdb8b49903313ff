import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

import workbench as wb
from tests.authoring.running import run

X = np.arange(1, 25, dtype=np.float32).reshape(1, 2, 3, 4) / 8
ONES = np.ones((1, 2, 3, 3))


def computed(layer, x=X):
    b = wb.Builder()
    y = layer(b, b.input("x", x.shape, x.dtype))
    (result,) = run(b.build(y), x)
    assert (y.shape, y.dtype) == (result.shape, result.dtype)
    return result


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (x + 1) * (2 - x) / (x * x),
        lambda x: 3 / x - 2**x + x**2,
        lambda x: -abs(1 + x - 2),
        lambda x: np.float32([1, 2, 3, 4]) * x,
        lambda x: np.eye(3, dtype=np.float32)[::-1] @ x @ np.ones((4, 2), np.float32),
        lambda x: x < 1,
        lambda x: x <= 1,
        lambda x: x > 1,
        lambda x: x >= 1,
    ],
)
def test_operators_mean_what_they_do_in_numpy(formula):
    np.testing.assert_allclose(computed(lambda b, x: formula(x)), formula(X), rtol=1e-6)


@given(basic_indices(X.shape, allow_newaxis=True))
def test_indexing_is_numpys(key):
    np.testing.assert_array_equal(computed(lambda b, x: x[key]), X[key], strict=True)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))


PADDED = np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)])
LAYERS = {
    "conv": (lambda b, x: b.conv(x, ONES, [5], pads=1), windows(PADDED, 3).sum((1, 4, 5))[None] + 5),
    "same": (
        lambda b, x: b.conv(x, ONES, pads="same", strides=2),
        windows(PADDED, 3).sum((1, 4, 5))[None, :, ::2, 1::2],
    ),
    "groups": (lambda b, x: b.conv(x, [[[[2]]], [[[3]]]], groups=2), X * [[[2]], [[3]]]),
    "transposed": (
        lambda b, x: b.conv_transpose(x, np.ones((2, 1, 2, 2)), strides=2),
        X.sum(1, keepdims=True).repeat(2, 2).repeat(2, 3),
    ),
    "dense": (lambda b, x: b.dense(b.flatten(x), np.ones((24, 2)), [0, 1]), [[X.sum(), X.sum() + 1]]),
    "dense of rows": (lambda b, x: b.dense(x, np.ones((4, 1)), [1]), X.sum(-1, keepdims=True) + 1),
    "max pool": (lambda b, x: b.max_pool(x, 2), windows(X, 2).max((4, 5))[..., ::2, ::2]),
    "average pool": (
        lambda b, x: b.average_pool(x, 3, strides=1, pads=1, count_padding=True),
        windows(PADDED, 3).mean((4, 5)),
    ),
    "global pool": (lambda b, x: b.global_average_pool(x), X.mean((2, 3), keepdims=True)),
    "batch norm": (lambda b, x: b.batch_norm(x, [6, 6], [1, 1], [2, 2], [3, 3], epsilon=1), (X - 2) * 3 + 1),
    "layer norm": (
        lambda b, x: b.layer_norm(x, [2] * 4, [1] * 4, epsilon=0),
        (X - X.mean(-1, keepdims=True)) / X.std(-1, keepdims=True) * 2 + 1,
    ),
    "relu": (lambda b, x: b.relu(x - 1) + b.leaky_relu(-x, 0.5), np.maximum(X - 1, 0) - X / 2),
    "curves": (lambda b, x: b.sigmoid(x) + b.tanh(x) * b.exp(x), 1 / (1 + np.exp(-X)) + np.tanh(X) * np.exp(X)),
    "gelu": (lambda b, x: b.gelu(x[0, 0, 1, 3]), 0.8413447),
    "clip": (lambda b, x: b.clip(x, 1, 2), X.clip(1, 2)),
    "softmax": (lambda b, x: b.softmax(x), softmax(X)),
    "reductions": (lambda b, x: b.sum(x) + b.mean(x, 1, keepdims=True), X.sum() + X.mean(1, keepdims=True)),
    "cast": (lambda b, x: b.cast(x, "int8"), X.astype(np.int8)),
    "reshape": (lambda b, x: b.transpose(b.reshape(x, [6, -1]), [1, 0]), X.reshape(6, 4).T),
    "halves": (lambda b, x: b.concat(b.split(x, 2, -1)[::-1], -1), np.roll(X, 2, -1)),
    "parts": (lambda b, x: b.concat(b.split(x, [1, 3], -1)[::-1], -1), np.roll(X, -1, -1)),
    "pad": (
        lambda b, x: b.pad(x[0, 0], [(1, 0), (0, 2)], value=7),
        np.pad(X[0, 0], [(1, 0), (0, 2)], constant_values=7),
    ),
    "resize by": (lambda b, x: b.resize(x, scale=2), X.repeat(2, 2).repeat(2, 3)),
    "resize to": (lambda b, x: b.resize(x, size=[3, 2], mode="linear"), X.reshape(1, 2, 3, 2, 2).mean(-1)),
    "any operator": (lambda b, x: b.op("TopK", x, [1], largest=False, outputs=2)[0], X[..., :1]),
    "strided slice": (
        lambda b, x: b.strided_slice(x[0], [1, 9, 0], [2, 0, 1], [1, -1, 2], begin_mask=2, end_mask=4, shrink_mask=1),
        X[0, 1, :0:-1, 0::2],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    layer, expected = LAYERS[name]
    np.testing.assert_allclose(computed(layer), expected, rtol=1e-5, atol=1e-6)


def test_a_strided_slice_that_shrinks_two_elements_is_refused_as_it_is_added():
    b = wb.Builder()
    x = b.input("x", [2, 3])
    with pytest.raises(wb.ModelError, match=r"drops axis 0.* takes 0:2:1"):
        b.strided_slice(x, (0, 0), (2, 3), (1, 1), shrink_mask=1)
    assert b.strided_slice(x, (0, 0), (1, 3), (1, 1), shrink_mask=1).shape == (3,)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.conv(x, np.ones((1, 5, 1, 1)), name="stem"), r"'stem'.*channels.*2 and 5"),
        (lambda b, x: b.conv(x, ONES, pads="full"), "'same'"),
        (lambda b, x: x + np.ones(5), "do not broadcast"),
        (lambda b, x: b.cast(x, "int32") * 0.5, "0.5 does not fit in int32"),
        (lambda b, x: x + "one", "must hold numbers"),
        (lambda b, x: x[0, 2], "index 2 is out of range"),
        (lambda b, x: x[0, 0, 0, 0, 0], "too many indices"),
        (lambda b, x: x[[0]], "Gather"),
        (lambda b, x: x[::0], "step is zero"),
        (lambda b, x: b.op("relu", x), "Did you mean 'Relu'"),
        (lambda b, x: b.op("Softmax", x, axes=1), "axes"),
        (lambda b, x: b.op("CumSum", x, np.zeros(0, np.int64)), "the axis must be one number"),
        (lambda b, x: b.op("Range", x, x, x), "the start must be one number"),
        (lambda b, x: b.op("NonMaxSuppression", x[0], x[0], np.array([3, 4])), "each limit must be one number"),
        (lambda b, x: b.op("Pad", x[:0], np.array([1, *[0] * 7]), mode="edge"), "leave nothing .* to repeat"),
        (lambda b, x: b.op("Det", x), "Det.*4 and 3"),
        (lambda b, x: b.op("Add", x), "Add takes 2 inputs, not 1"),
        (lambda b, x: b.op("Relu", x, outputs=2), "Relu"),
        (lambda b, x: b.relu(x, name="x"), "already a tensor named 'x'"),
        (lambda b, x: b.input("x", [1]), "already a tensor named 'x'"),
        (lambda b, x: b.input("z", [1.5]), "size 1.5"),
        (lambda b, x: b.input("z", [1], "flaot"), "not an element type"),
        (lambda b, x: b.input("z", [1], scale=0.5), "holds integers"),
        (lambda b, x: b.quantize(x, 0), "positive"),
        (lambda b, x: b.quantize(x, [1, 2, 3], axis=1), "3 scales do not fit"),
        (lambda b, x: b.dequantize(x), "not quantized"),
        (lambda b, x: x + wb.Builder().input("z", [1]), "another builder"),
        (lambda b, x: bool(x > 0), "no values"),
        (lambda b, x: b.build(), "at least one output"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(mistake, message):
    b = wb.Builder()
    x = b.input("x", X.shape)
    with pytest.raises(wb.ModelError, match=message):
        mistake(b, x)
    model = b.build(b.relu(x, name="stem"))
    assert ([node.name for node in model.source.nodes], len(model.inputs)) == (["stem"], 1)


def test_names_and_open_sizes():
    b = wb.Builder("net")
    x = b.input("x", ["batch", 2, None, 4])
    y = b.conv(x, b.constant(ONES, "float32", name="w"), [0], pads=1, name="conv").named("features")
    model = b.build((y * 2).named("twice"), b.relu(y), labels=["a"])
    assert [(node.name, node.inputs, node.outputs) for node in model.source.nodes] == [
        ("conv", ("x", "w", "conv/2"), ("features",)),
        ("twice", ("features", "twice/1"), ("twice",)),
        ("Relu_2", ("features",), ("Relu_2",)),
    ]
    assert (model.name, model.metadata.labels, model.outputs[0].shape) == ("net", ("a",), (None, 1, None, 4))
    assert run(model, np.zeros((3, 2, 5, 4), np.float32))[0].shape == (3, 1, 5, 4)
    assert wb.diff(model, pickle.loads(pickle.dumps(model))).equal


def test_a_model_does_not_change_with_its_builder_or_its_arrays():
    b, offsets = wb.Builder(), np.ones(2, np.float32)
    y = b.input("x", [2]) + offsets
    model = b.build(y)
    offsets[:] = 9
    y.named("later")
    assert (model.outputs[0].name, run(model, np.float32([1, 2]))[0].tolist()) == ("Add_0", [2, 3])


def test_quantized_sum_with_a_zero_point_outside_the_type():
    b, quant = wb.Builder(), {"scale": 0.023529, "zero_point": -43}
    x = b.input("x", [3], "uint8", **quant)
    model = b.build(b.quantize(x + b.constant([0, 50, 212], "uint8", **quant), dtype="uint8", **quant))
    assert model.outputs[0].quant == model.inputs[0].quant == x.quant
    assert run(model, np.uint8([1, 42, 85]))[0].tolist() == [1 + 43, 92 + 43, 255]


def test_weights_with_a_scale_for_each_channel():
    def layer(b, x):
        return b.conv(x, b.constant(np.full((2, 2, 1, 1), 4), "int8", scale=[0.5, 0.25], axis=0))

    np.testing.assert_allclose(computed(layer), X.sum(1) * [[[[2]], [[1]]]])


def test_an_operator_that_does_not_lower_is_kept():
    b = wb.Builder()
    y = b.op("Det", b.input("x", [3, 2, 2]))
    session = b.build(y).compile(backends=["onnx"])
    assert y.shape == (3,)
    np.testing.assert_allclose(session.run(np.float32([[[1, 2], [3, 4]]] * 3))[0], [-2] * 3, rtol=1e-6)
