import time

import numpy as np
import pytest
import scipy.signal

import workbench as wb
from tests.inference_view.browserless import send
from workbench import lessons
from workbench.views.scene import Group, Text

DIGIT = wb.samples.digits().images[3]


def words(marks):
    for mark in marks:
        if isinstance(mark, Group):
            yield from words(mark.marks)
        elif isinstance(mark, Text):
            yield mark.text


def test_the_convolution_is_scipys_correlation(rng):
    weights = rng.integers(-3, 4, (2, 3))
    widget = lessons.convolution(DIGIT, weights, stride=2, padding=1, dilation=2)
    dilated = np.zeros((3, 5))
    dilated[::2, ::2] = weights
    truth = scipy.signal.correlate2d(np.pad(DIGIT, 1), dilated, "valid")[::2, ::2]
    assert np.array_equal(widget.result, truth)
    widget.place = 5, 7
    shown = list(words(widget.scene().marks))
    assert shown[-14:-8] == [str(pixel) for pixel in DIGIT[9:12:2, 13:18:2].ravel()]
    assert shown[-2:] == [f"{truth[5, 7]:.0f}".replace("-", "\N{MINUS SIGN}"), "row 5, column 7"]


def test_a_changed_edge_filter_keeps_its_red_and_blue():
    widget = lessons.convolution(DIGIT)
    assert not send(widget, "filter", weights=[[-1, 0, "5"], [-2, " 1 / 9", 2], [-1, 0, 1]])
    assert widget.weights[1, 1] == 1 / 9
    colours = widget._sliding.colours(widget.result).reshape(-1, 3)
    red, blue = colours[[widget.result.argmax(), widget.result.argmin()]]
    assert red[0] > red[2] and blue[2] > blue[0]


def test_a_filter_that_brightens_is_not_cut_off_at_white():
    widget = lessons.convolution(DIGIT, np.ones((3, 3)))
    assert np.abs(widget._sliding.colours(widget.result)[..., 0] - 255 * widget.result / widget.result.max()).max() <= 1


def test_the_place_stays_on_the_picture():
    widget = lessons.convolution(DIGIT, "blur")
    widget.place = 100, -4
    assert widget.place == (25, 0)
    widget.stride = 2
    assert widget.place == (12, 0)
    assert not send(widget, "point", pad="picture", down=-1, across=2)
    assert widget.place == (0, 12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "blurr"}, "Did you mean 'blur'"),
        ({"weights": [1, 2, 3]}, r"not of shape \(3,\)"),
        ({"weights": [[1, 2], [3]]}, "matrix of numbers"),
        ({"weights": [[np.nan]]}, "finite"),
        ({"stride": 0}, "stride must be one of"),
        ({"dilation": 3}, "a window of 7 x 7 does not fit in a picture of 5 x 6"),
    ],
)
def test_a_bad_convolution_is_explained(options, message):
    with pytest.raises(wb.InputError, match=message):
        lessons.convolution(DIGIT[:5, :6], **options)


@pytest.mark.parametrize("format", ["onnx", "tflite", "openvino"])
def test_a_field_is_the_same_in_every_format(format):
    widget = lessons.receptive_field(wb.Pipeline(wb.samples.digit_classifier(format), backends=["reference"]), DIGIT)
    widget.selected, widget.place = "block2/conv", (3, 6)
    truth = np.zeros((28, 28), bool)
    truth[3:11, 9:17] = True  # places 2 to 4 of the pooled layer are pixels 4 to 9, and each of those reads one more
    assert np.array_equal(widget.mask, truth)
    assert "Row 3, column 6 depends on 64 pixels, in a box of 8 \N{MULTIPLICATION SIGN} 8." in words(
        widget.scene().marks
    )
    with pytest.raises(wb.InputError, match="no layer with rows and columns 'head/dense'"):
        widget.selected = "head/dense"


def test_a_model_with_no_such_layer_has_no_field():
    b = wb.Builder("flat")
    with pytest.raises(wb.InputError, match="flat has no convolution"):
        lessons.receptive_field(b.build(b.flatten(b.input("x", [1, 1, 28, 28]))), DIGIT)


def test_each_stage_marks_what_it_changed(tmp_path):
    b = wb.Builder()
    y = b.conv(b.input("x", [1, 2, 4, 4]), np.ones((2, 2, 1, 1)), name="conv")
    widget = lessons.passes(b.build(b.relu(b.batch_norm(y, *np.full((4, 2), 2.0)))))

    def changes(stage):
        widget.stage = stage
        return [(box.title, word) for box, word in widget.graph.subject.changes.items()]

    assert changes("simplify") == [("BatchNorm", "removed"), ("Mul", "added"), ("Add", "added")]
    assert changes("fold_into_weights") == [
        ("Conv", "changed"),
        ("Mul", "removed"),
        ("Add", "removed"),
        ("Conv", "changed"),
    ]
    assert all(each["about"] for each in widget._stages), "say what the new pass does, in views/lessons/stages.py"
    assert "fold_into_weights: From 4 nodes to 2 nodes." in words(widget.scene().marks)
    assert [each["name"] for each in widget._stages if not each["idle"]] == [
        "lower",
        "simplify",
        "fold_into_weights",
        "plan",
    ]
    with pytest.raises(wb.InputError, match="Did you mean 'simplify'"):
        widget.stage = "simplfy"


def test_a_pass_says_what_it_passed_over():
    b = wb.Builder()
    y = b.conv(b.input("x", [1, 2, 4, 4]), np.ones((2, 2, 1, 1)))
    (row,) = lessons.passes(b.build(y, y * 3), "fold_into_weights").graph.panel["sections"]["Passed over"]
    assert "needed elsewhere" in row["value"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tflite/ssd_mobilenet_v1_coco_quant.tflite", "onnx/fastestdet.onnx"])
def test_other_peoples_models_have_stages_and_fields(corpus, name):
    model = wb.load(corpus / "models" / name)
    widget = lessons.passes(model)
    for stage in widget._stages:
        widget.stage = stage["name"]
        for box in widget.graph.subject.before.boxes + widget.graph.subject.after.boxes:
            assert widget.graph.subject.panel(box, None).title
    field = lessons.receptive_field(wb.Pipeline(model, backends=["reference"]), wb.samples.photo())
    assert 0.01 < field.mask.mean() < 1


def test_play_starts_at_the_defaults_and_closes_what_it_replaces():
    widget = lessons.play(lambda name, size=3: (name, np.ones(size)), size=range(1, 5), name=["a", "b"])
    first = widget.result
    assert (widget.values, widget.words) == ({"size": 3, "name": "a"}, "a")
    widget.set(size=4, name="b")
    assert first.comm is None and widget.result.comm is not None
    assert {"size: 4     name: b", "b", "float64[4]"} <= set(words(widget.preview().marks))
    with pytest.raises(wb.InputError, match="9 is not among the values of size"):
        widget.set(size=9)


@pytest.mark.parametrize(
    ("choices", "message"),
    [({"sise": [1]}, "must name a parameter"), ({"size": 3}, "needs a list of values"), ({"size": [1]}, "must return")],
)
def test_a_bad_play_is_explained(choices, message):
    with pytest.raises(wb.InputError, match=message):
        lessons.play(lambda size: None, **choices)


def test_a_race_leaves_out_the_first_call_and_keeps_the_best(monkeypatch):
    clock, costs = [0], iter([1, 50_000_000, 40_000_000, 60_000_000])
    monkeypatch.setattr("workbench.analysis.benchmark.race.perf_counter_ns", lambda: clock[0])
    contenders = {"slow": lambda: clock.__setitem__(0, clock[0] + next(costs))}
    contenders["quick"] = lambda: clock.__setitem__(0, clock[0] + 10_000_000)
    race = lessons.race(contenders, flop=2e7)
    assert race.best_ns == {"slow": 40_000_000, "quick": 10_000_000}
    assert {"0.5 GFLOP/s · 4.0 \N{MULTIPLICATION SIGN} as long", "2 GFLOP/s"} <= set(words(wb.show(race).scene().marks))
    with pytest.raises(wb.InputError, match="not their results"):
        lessons.race({"called too soon": time.time()})
