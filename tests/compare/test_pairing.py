"""Two files of one network, whose names differ or mislead."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.quantization.networks import error, network, pictures
from workbench.analysis.compare import effects, matching
from workbench.runtime.planning.planner import Planner

(X,) = pictures(1, size=12)


def cnn(prefix="", *, fold=False, change=lambda at, part: part, means=1.0):
    """Three times a convolution, a BatchNorm and an activation. Nodes are numbered by type, as exporters do."""
    rng, b, counts = np.random.default_rng(0), wb.Builder(), {}

    def name(kind):
        counts[kind] = counts.get(kind, -1) + 1
        return f"{prefix}{kind}{counts[kind]}"

    x = b.input("x", X.shape)
    for at in range(3):
        weights = rng.normal(0, 0.3, (6, 6 if at else 3, 3, 3))
        scale, variance = rng.uniform(0.5, 2, (2, 6)) ** means
        bias, mean = rng.normal(0, 0.3, (2, 6)) * means
        part = change(at, {"weights": weights, "epsilon": 1e-5, "pads": 1, "act": "Relu", "scale": scale, "bias": bias})
        weights, scale, bias = part["weights"], part["scale"], part["bias"]
        if fold:
            factor = scale / np.sqrt(variance + part["epsilon"])
            folded = np.float32(weights * factor[:, None, None, None]), np.float32(bias - mean * factor)
            x = b.conv(x, *folded, pads=part["pads"], name=name("conv"))
        else:
            x = b.conv(x, np.float32(weights), pads=part["pads"], name=name("conv"))
            statistics = np.float32([scale, bias, mean, variance])
            x = b.op("BatchNormalization", x, *statistics, epsilon=part["epsilon"], name=name("norm"))
        x = b.op(part["act"], x, name=name(part["act"].lower())) if part["act"] else x
    return b.build(b.global_average_pool(x, name=name("mean")))


def in_the_middle(**changes):
    def change(at, part):
        return part | {key: new(part[key]) if callable(new) else new for key, new in changes.items() if at == 1}

    return change


def one_weight(weights):
    return weights + 0.01 * (np.arange(weights.size) == 5).reshape(weights.shape)


@pytest.mark.parametrize("prefix", ["", "other/"])
@pytest.mark.parametrize("fold", [False, True])
def test_the_same_network_differs_nowhere_in_either_order(prefix, fold):
    for pair in [(cnn(), cnn(prefix, fold=fold)), (cnn(prefix, fold=fold), cnn())]:
        comparison = wb.compare(*pair, X)
        assert comparison.first is None and comparison.verdict().startswith("No layer differs")
        assert len(comparison.layers) == (7 if fold else 10)


@pytest.mark.parametrize(("prefix", "fold"), [("", False), ("", True), ("other/", True)])
@pytest.mark.parametrize(
    ("changes", "culprit", "words"),
    [
        ({"weights": one_weight}, "conv1", ""),
        ({"weights": lambda w: w * 1.1}, "conv1", ""),
        ({"weights": lambda w: w[::-1]}, "conv1", ""),
        ({"epsilon": 1e-3}, "norm1", "The epsilon: 1e-05 in the first, 0.001 in the second."),
        ({"scale": lambda scale: scale * 1.1}, "norm1", ""),
        ({"bias": lambda bias: bias + 0.1}, "norm1", ""),
        ({"act": "LeakyRelu"}, "relu1", "Relu in the first, LeakyRelu in the second"),
        ({"act": "Sigmoid"}, "relu1", "Relu in the first, Sigmoid in the second"),
        ({"act": None}, "relu1", "Only the first has this activation"),
        ({"pads": 0}, "conv1", "[1, 6, 12, 12] in the first, [1, 6, 10, 10] in the second"),
        ({"pads": [0, 0, 2, 2]}, "conv1", "((1, 1), (1, 1)) in the first, ((0, 2), (0, 2)) in the second"),
    ],
)
def test_a_planted_change_is_named_and_nothing_else_is(prefix, fold, changes, culprit, words):
    comparison = wb.compare(cnn(), cnn(prefix, fold=fold, change=in_the_middle(**changes)), X, effects=False)
    assert [layer.name for layer in comparison.layers if layer.differs] == [culprit]
    assert repr(culprit) in comparison.verdict() and words in comparison.verdict()


def test_a_diff_without_names_is_not_misled_by_them():
    (difference,) = wb.diff(cnn(), cnn(change=in_the_middle(act="Tanh")), names=False).differences
    assert (difference.kind, difference.a_nodes) == ("operator", ("relu1",))


def test_a_fresh_batch_norm_is_told_from_its_convolution():
    """Its means are zero and its variances one, so either change only scales the result."""
    for changes, culprit in [({"epsilon": 1e-3}, "norm1"), ({"weights": lambda w: w * 0.9}, "conv1")]:
        changed = cnn(fold=True, change=in_the_middle(**changes), means=0)
        assert wb.compare(cnn(means=0), changed, X, effects=False).first.name == culprit


def test_two_changes_are_both_found():
    def change(at, part):
        return part | ({"weights": -part["weights"]}, {}, {"act": "Tanh"})[at]

    comparison = wb.compare(cnn(), cnn("other/", fold=True, change=change), X)
    assert [layer.name for layer in comparison.layers if layer.differs] == ["conv0", "relu2"]
    assert "1 later layer differs too: 'other', at node 'relu2'" in comparison.verdict()


def test_a_scale_that_was_moved_to_the_next_layer_is_no_difference(rng):
    first, second = rng.standard_normal((2, 8, 8), np.float32)

    def model(scale):
        b = wb.Builder()
        x = b.relu(b.op("MatMul", b.input("x", [4, 8]), first * scale, name="up"), name="relu")
        return b.build(b.op("Tanh", b.op("MatMul", x, second / scale[:, None], name="down"), name="tanh"))

    scales = rng.uniform(2, 9, 8).astype("f4")
    comparison = wb.compare(model(np.ones(8, "f4")), model(scales), rng.standard_normal((4, 8), np.float32))
    assert comparison.first is None and len(comparison.layers) == 2


def test_a_gate_that_hides_the_rounding_before_it_costs_no_layers(rng):
    b = wb.Builder()
    x = b.input("x", [1, 4, 8, 8])
    weights = rng.standard_normal((3, 4, 4, 1, 1), np.float32)
    y = b.conv(b.conv(x, weights[0], name="first"), weights[1], np.full(4, 50, "f4"), name="second")
    gate = b.op("HardSigmoid", y, name="gate")
    model = b.build(b.conv(x * gate, weights[2], name="last"))
    x = rng.standard_normal((1, 4, 8, 8), np.float32)
    comparison = wb.compare(model, wb.quantize(model, x, method="mse"), x, effects=False)
    assert {"first", "second", "last"} <= {layer.name for layer in comparison.layers}


def test_branches_in_another_order_are_paired(rng):
    weights = rng.standard_normal((3, 8, 8), np.float32)

    def model(order, factors):
        b = wb.Builder()
        x = b.input("x", [4, 8])
        branches = [
            b.relu(b.op("MatMul", x, weights[at] * np.float32(factors[at]), name=f"branch{place}"))
            for place, at in enumerate(order)
        ]
        return b.build(b.op("Sum", *branches))

    x = rng.standard_normal((4, 8), np.float32)
    comparison = wb.compare(model([0, 1, 2], [1, 1, 1]), model([2, 1, 0], [1.1, 1, 1]), x)
    assert [layer.name for layer in comparison.layers if layer.differs] == ["branch0"]
    assert comparison.first.added == pytest.approx(0.1, rel=1e-4) and len(comparison.layers) == 7


def test_rounding_that_cancellation_magnifies_is_no_difference(rng):
    weights = rng.standard_normal((64, 64), np.float32)
    weights -= weights.mean(0)
    b = wb.Builder()
    model = b.build(b.op("MatMul", b.input("x", [16, 64]), weights))
    x = 1000 + rng.standard_normal((16, 64), np.float32)
    b = wb.Builder()
    backwards = b.op("Gather", b.input("x", [16, 64]), np.arange(64)[::-1].copy(), axis=1)
    comparison = wb.compare(model, b.build(b.op("MatMul", backwards, weights[::-1].copy())), x)
    assert comparison.layers[-1].added > 2e-5 and comparison.first is None


def test_sixteen_bit_weights_are_rounding_but_a_change_in_them_is_not():
    narrow = wb.compare(cnn(), cnn().compile(precision="float16"), X)
    assert narrow.first is None and "rounding to float16" in narrow.verdict() and narrow["conv1"].added > 1e-4
    changed = cnn(change=in_the_middle(weights=lambda w: w * 1.05)).compile(precision="float16")
    assert wb.compare(cnn(), changed, X).first.name == "conv1"


@pytest.mark.parametrize("form", ["tflite", "xml"])
def test_other_formats_of_one_network_are_paired_layer_by_layer(form):
    model = wb.samples.digit_classifier()
    other = wb.load(Path(wb.samples.__file__).parent / f"data/digit_classifier.{form}")
    comparison = wb.compare(wb.Pipeline(model), other, wb.samples.digits().images[:2], effects=False)
    products = {node.name for node in model.source.nodes if node.op_type in ("Conv", "Gemm", "MatMul")}
    assert comparison.first is None and products <= {layer.name for layer in comparison.layers}


def deep(blocks, factors={}):  # noqa: B006
    rng, b = np.random.default_rng(0), wb.Builder()
    x = b.input("x", [4, 8])
    for at in range(blocks):
        weights = np.linalg.qr(rng.standard_normal((8, 8)))[0] * factors.get(at, 1)
        x = b.op("MatMul", x, np.float32(weights), name=f"turn{at}")
    return b.build(x)


def test_a_deep_model_takes_work_in_step_with_its_nodes_and_its_worst_layer_is_measured(monkeypatch, rng):
    planned = []
    plan = Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda self, ask: planned.append(len(ask.graph.nodes)) or plan(self, ask))
    monkeypatch.setattr(matching, "REACH", 20)
    blocks, heard = 120, []
    factors = dict.fromkeys(range(blocks), 1.001) | {77: 1.02}
    x = rng.standard_normal((4, 8), np.float32)
    comparison = wb.compare(deep(blocks), deep(blocks, factors), x, progress=lambda *counts: heard.append(counts))
    assert sum(planned) < 10 * blocks and len(comparison.layers) == blocks
    assert heard[-1] == (effects.MOST_TRIALS, effects.MOST_TRIALS)
    worst = comparison.ranked[0]
    assert (worst.name, worst.is_estimate, worst.effect) == ("turn77", False, pytest.approx(0.02, rel=1e-3))
    estimates = [layer.effect for layer in comparison.layers if layer.is_estimate]
    assert len(estimates) > 60 and all(0.0005 < effect < 0.003 for effect in estimates)


@pytest.fixture
def folder(tmp_path, rng):
    for name in ("a.png", "b.PNG", "c.png"):
        Image.fromarray(rng.integers(0, 256, (20, 24, 3), np.uint8)).save(tmp_path / name)
    return tmp_path


def test_each_pipeline_uses_its_own_preprocessing_on_a_folder(folder, tmp_path):
    model = network()
    a, b = (wb.Pipeline(model, size=16, range=scale) for scale in [(0, 1), (-1, 1)])
    files = sorted(folder.iterdir())
    first, second = (np.concatenate([each(file).values[0] for file in files]) for each in (a, b))
    comparison = wb.compare(a, b, folder)
    assert comparison.error == pytest.approx(error(second, first), rel=1e-4)
    assert [layer.op_type for layer in comparison.layers if layer.differs] == ["preprocessing"]
    assert comparison.first.effect == pytest.approx(comparison.error, rel=1e-4)
    assert "range is (0.0, 1.0) in the first and (-1.0, 1.0) in the second" in comparison.verdict()
    widget = wb.show(comparison)
    widget.save(tmp_path / "view.svg")
    assert widget.selected == "image" and widget.graph.selected is None
    assert wb.compare(a, a, str(files[0])).verdict() == "No layer differs."
    assert "size is (16, 16) in the first and (20, 20)" in wb.compare(a, a.edit(size=20), files).verdict()
    with pytest.raises(wb.InputError, match="pictures need preprocessing"):
        wb.compare(model, model, folder)


def test_a_model_that_scales_its_own_pixels_makes_up_for_its_pipeline(folder, rng):
    weights = rng.standard_normal((2, 3, 3, 3, 3), np.float32)

    def pipeline(white):
        b = wb.Builder()
        x = b.input("x", [1, 3, 16, 16])
        x = b.relu(b.conv(x if white == 1 else x / white, weights[0]))
        return wb.Pipeline(b.build(b.conv(x, weights[1])), "raw", range=(0, white))

    comparison = wb.compare(pipeline(1), pipeline(255), folder)
    assert comparison.first is None and comparison.error < 1e-5
