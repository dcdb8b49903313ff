import numpy as np
import pytest

import workbench as wb

FILTERS = np.ones((2, 2, 3, 3))


def net(pads=1, weights=FILTERS, name="conv", act="relu", dtype="float32", size=8, shape=(-1,), swap=False, bias=None):
    b = wb.Builder()
    x = b.input("x", [1, 2, size, size], dtype)
    y = getattr(b, act)(b.conv(x, weights, bias, pads=pads, name=name), name="act")
    first, second = b.tanh(y, name="left"), b.exp(y, name="right")
    y = b.op("Sub", *((second, first) if swap else (first, second)), name="join")
    return b.build(b.reshape(y, shape).named("y"))


def blocks(count, insert_at=None, inserted=lambda b, y: b.sigmoid(y)):
    """Identical unnamed residual blocks: nothing but their order tells them apart."""
    b = wb.Builder()
    y = b.input("x", [1, 2, 8, 8])
    for at in range(count):
        inner = b.relu(b.conv(y, FILTERS, pads=1))
        y = y + (inserted(b, inner) if at == insert_at else inner)
    return b.build(y)


def kinds(result):
    return [(each.kind, *each.a_nodes, *each.b_nodes) for each in result.differences]


def test_equal_models():
    result = wb.diff(net(), net())
    assert (result.equal, result.differences, result.message) == (True, (), "the models are equal")
    with pytest.raises(wb.InputError, match=r"\.equal"):
        bool(result)


def nudged(by):
    weights = FILTERS.copy()
    weights[1, 0, 2, 1] += by
    return weights


@pytest.mark.parametrize(
    ("change", "expected", "message", "option"),
    [
        ({"pads": [0, 1, 2, 1]}, [("attribute", "conv", "conv")], "padding is ((1, 1), (1, 1))", "attributes"),
        ({"pads": 0}, [("attribute", "conv", "conv")], "node 'conv' (Conv)", None),
        ({"shape": [128]}, [("attribute", "y", "y")], "[-1] in the first model and [128]", "attributes"),
        ({"shape": [2, -1]}, [("attribute", "y", "y")], "[2, -1] in the second", None),
        ({"weights": nudged(0.001)}, [("weights", "conv", "conv")], "at [1, 0, 2, 1]", "weights"),
        ({"weights": nudged(np.nan)}, [("weights", "conv", "conv")], "1 of 36 values", "weights"),
        ({"weights": np.ones((4, 2, 3, 3))}, [("shape", "conv", "conv")], "float32[4,2,3,3]", None),
        ({"bias": [0, 0]}, [("wiring", "conv", "conv")], "number of inputs", None),
        ({"name": "other"}, [("name", "conv", "other")], "'other'", "names"),
        ({"act": "sigmoid"}, [("operator", "act", "act")], "Relu in the first model and Sigmoid", None),
        ({"dtype": "float64"}, [("dtype",), ("dtype", "conv", "conv")], "input 'x'", "dtypes"),
        ({"size": 6}, [("shape",)], "float32[1,2,6,6]", None),
        ({"swap": True}, [("wiring", "join", "join")] * 2, "input 0 is 'left' in the first model and 'right'", None),
    ],
)
def test_one_change_is_found_where_it_was_made(change, expected, message, option):
    result = wb.diff(net(), net(**change))
    assert kinds(result) == expected
    assert message in result.message
    if option:
        assert wb.diff(net(), net(**change), **{option: False}).equal
    else:
        assert not wb.diff(net(), net(**change), names=False, attributes=False, dtypes=False, weights=False).equal


def test_weights_within_the_tolerance_and_nans_in_the_same_place_are_equal():
    assert wb.diff(net(), net(weights=nudged(5e-5))).equal
    assert wb.diff(net(weights=nudged(np.nan)), net(weights=nudged(np.nan))).equal


@pytest.mark.parametrize("at", [0, 7, 19])
@pytest.mark.parametrize(
    "inserted",
    [
        lambda b, y: b.sigmoid(y),
        lambda b, y: b.relu(y),
        lambda b, y: b.conv(y, FILTERS, pads=1),
        lambda b, y: b.mean(y, 1, keepdims=True),  # changes a shape
        lambda b, y: b.layer_norm(y, np.ones(8), np.ones(8)),  # lowers to three nodes
    ],
)
def test_an_inserted_node_is_one_difference(at, inserted):
    plain, longer = blocks(20), blocks(20, at, inserted)
    (added,), (removed,) = wb.diff(plain, longer).differences, wb.diff(longer, plain).differences
    assert (added.kind, removed.kind, added.a_nodes, removed.b_nodes) == ("added", "removed", (), ())
    assert abs(int(added.b_nodes[0].split("_")[1]) - (3 * at + 2)) <= 1  # either of two Relus in a row is the new one


def test_changes_far_apart_are_listed_in_order():
    result = wb.diff(blocks(300, 290), blocks(300, 3, lambda b, y: b.tanh(y)))
    assert kinds(result) == [("added", "Tanh_11"), ("removed", "Sigmoid_872")]
    assert result.message.endswith("(and 1 more)")


def test_a_skip_connection_from_elsewhere():
    def model(source):
        b = wb.Builder()
        ys = [b.input("x", [2])]
        for _ in range(3):
            ys.append(b.exp(ys[-1]))
        return b.build((ys[-1] + ys[source]).named("sum"))

    assert kinds(wb.diff(model(1), model(2))) == [("wiring", "sum", "sum")]


def ends(*names, inputs=("x",)):
    b = wb.Builder()
    x, *_ = (b.input(name, [2]) for name in inputs)
    return b.build(*(getattr(b, name)(x, name=name) for name in names))


def test_inputs_and_outputs():
    assert wb.diff(ends("exp"), ends("exp", inputs="z")).message.startswith("input 'x': the name is 'x'")
    assert wb.diff(ends("exp"), ends("exp", inputs="xz")).message == "only the second model has input 'z'"
    assert kinds(wb.diff(ends("exp", "tanh"), ends("exp"))) == [("removed", "tanh")] * 2
    assert wb.diff(ends("exp", "tanh"), ends("tanh", "exp")).message.startswith("the order of the outputs")


def test_how_a_model_is_spelt_does_not_count():
    def model(layers):
        b = wb.Builder()
        return b.build(layers(b, b.input("x", [1, 2])).named("y"))

    fused = model(lambda b, x: b.softmax(b.dense(x, np.eye(2), [1, 2], name="logits"), axis=1))
    spelt_out = model(lambda b, x: b.softmax((x @ np.eye(2) + [1, 2]).named("logits"), axis=-1))
    assert wb.diff(fused, spelt_out).equal


def test_a_part_of_a_node_is_called_that():
    def model(*bias):
        b = wb.Builder()
        return b.build(b.op("LayerNormalization", b.input("x", [1, 2]), [2.0, 3.0], *bias, name="norm"))

    assert (
        wb.diff(model(), model([1.0, 1.0])).message
        == "only the second model has the Add in node 'norm' (LayerNormalization)"
    )


def test_a_tflite_model_equals_its_export_but_for_names(corpus, tmp_path):
    model = wb.load(corpus / "models/tflite/mobilenet_v1_0.25_224.tflite")
    model.save(tmp_path / "saved.onnx")
    saved = wb.load(tmp_path / "saved.onnx")
    assert wb.diff(model, saved, names=False, attributes=False).equal
    assert not wb.diff(model, saved, attributes=False).equal


def test_quantization_and_unknown_operators_are_compared():
    def model(scale=0.5, table=(1, 2)):
        b = wb.Builder()
        return b.build(b.op("my.Lookup", b.input("x", [2], "int8", scale=scale), table=np.array(table), name="look"))

    assert wb.diff(model(), model()).equal
    assert kinds(wb.diff(model(), model(scale=0.25))) == [("dtype",)]
    assert kinds(wb.diff(model(), model(table=(1, 3)))) == [("attribute", "look", "look")]


def test_only_models_are_compared():
    with pytest.raises(wb.InputError, match=r"wb\.load"):
        wb.diff(net(), "model.onnx")
