"""Wrong answers. That the folded solutions pass is shown by running the lessons, in tests/project."""

import re
from functools import cache

import numpy as np
import pytest

import workbench as wb
from workbench.lessons import check, fetch, sabotage
from workbench.lessons.exercises import JUDGES

X = wb.samples.digits().images[:8, None] / np.float32(255)


@cache
def session():
    return wb.samples.digit_classifier().compile({"image": (1, 1, 28, 28)})


@cache
def int8():
    return wb.quantize(wb.samples.digit_classifier(), [X], progress=False)


def comparison(seed):
    sessions = (
        model.compile(backends=["reference"]) for model in (wb.samples.digit_classifier(), sabotage(int8(), seed))
    )
    return wb.compare(*sessions, X[:2], progress=False)


def built(body, shape=(1, 1, 2, 2)):
    b = wb.Builder()
    return b.build(body(b, b.input("x", shape)))


def column_wise(a, b, out):
    for i, j in np.ndindex(out.shape):
        out[i, j] = sum(a[i, k] * b[k, j] for k in range(len(b)))


def without_bias(a, b, bias, out):
    for i, j in np.ndindex(out.shape):
        out[i, j] = max((a[i] * b[:, j]).sum(), 0)


def quickest_step():
    profile = session().profile(X[:1])
    return [row for row in profile.by_node() if row["nodes"]][-1]["name"], {"profile": profile}


def copying_call():
    return session().bind({"image": X[:1].astype(float)}, {"probabilities": np.empty((1, 10), np.float32)}), {
        "expected": 0
    }


# For each exercise, a slip that a student might make, as the answer or as what makes it with the rest of the call.
ANSWERS = {
    "count the work": (lambda f, c, h, w: f * h * w * 9, r"macs\(4, 3, 5, 7\) should be 3,780"),
    "move right": ([[0, 0, 0], [0, 0, 1], [0, 0, 0]], "moves it left"),
    "convolve": (lambda picture, weights: [[(picture * weights[::-1, ::-1]).sum()]], "turns the filter round"),
    "output size": (lambda size, kernel, stride, padding: (size + padding - kernel) // stride + 1, "makes 28, not 27"),
    "field size": (lambda layers: 1 + sum(kernel - 1 for kernel, _ in layers), "sees 6 pixels across, not 4"),
    "byte offset": (lambda index, strides: 4 * np.dot(index, strides), "at 12 bytes, not 48"),
    "channels last": (lambda x: x.transpose(0, 2, 3, 1).transpose(0, 3, 1, 2), "they lie as before"),
    "cache lines": (lambda count, stride: count * stride // 64, "touch 2 lines, not 1"),
    "fold the norm": (lambda w, s, b, m, v: (w * (s / v**0.5)[:, None, None, None], b - m), "the bias is off"),
    "block the fold": (
        built(lambda b, x: b.batch_norm(b.conv(x, [[[[2]]]]), [2], [2], [2], [2])),
        "Nothing was passed",
    ),
    "reorder the loops": (column_wise, "not along its rows"),
    "best tile": (lambda registers: (registers - 2, 1), "another tile does 1.00"),
    "fuse the tail": (without_bias, "The bias is missing"),
    "to integers": (lambda x, scale, zero: (np.round(x / scale) + zero).astype(int).astype(np.uint8), "not wrap round"),
    "choose a scale": (lambda low, high: ((high - low) / 256, 0), "255 steps"),
    "mend the pipeline": (wb.Pipeline(wb.samples.digit_classifier(), range=(0, 0.01)), "numbers from 0 to 0.01"),
    "decode with doubt": (lambda raw: int(raw.values[0].argmax()), "the answer is None"),
    "lower an operator": (built(lambda b, x: b.op("unheard.Of", x)), "still unknown"),
}
CALLS = {
    "noise level": (lambda: (50, {"x": X[:1].repeat(3, 1)}), "50 is not it"),
    "feed tflite": (lambda: (X[:1].transpose(0, 3, 2, 1), {"x": X[:1]}), "rows and columns change places"),
    "slowest step": (quickest_step, "another takes more"),
    "busy share": (lambda: (lambda profile: 1, {"profile": session().profile(X[:1])}), "Count only"),
    "peak memory": (lambda: (lambda buffers: max(buffers)[0], {"plan": session().plan}), "both are alive"),
    "zero copy": (copying_call, "still has this: image"),
    "find the layer": (lambda: ("head/dense", {"comparison": comparison(4)}), "adds only"),
}


@pytest.mark.parametrize("exercise", JUDGES)
def test_a_likely_slip_gets_its_hint(exercise):
    answer, hint = (ANSWERS | CALLS)[exercise]
    answer, given = answer() if exercise in CALLS else (answer, {})
    verdict = check(exercise, answer, **given)
    assert verdict.state == "wrong" and not verdict
    assert re.search(hint, verdict.remark), verdict.remark
    assert check(exercise, "<b>words</b>", **given).state == "wrong"


def test_an_error_in_an_answer_is_shown_with_its_line():
    def size(size, kernel, stride, padding):
        return size // padding

    remark = check("output size", size).remark
    assert "ZeroDivisionError" in remark and remark.endswith("return size // padding")
    assert "`return` missing" in check("output size", lambda *_: None).remark


def test_a_teacher_writes_a_judge_with_assertions():
    def double(function, of):
        assert function(of) == 2 * of, f"<i>{of}</i> was not doubled."
        return "Good."

    assert repr(check(double, lambda x: x + x, of=3)) == "Right. Good."
    assert check(double, lambda x: [(1, ...)], of=3).state == "untried"
    assert "&lt;i&gt;3&lt;/i&gt; was not doubled." in check(double, abs, of=3)._repr_html_()
    with pytest.raises(wb.InputError, match="missing a required argument: 'of'"):
        check(double, abs)
    with pytest.raises(wb.InputError, match="Did you mean 'output size'"):
        check("outputsize", 1)


def test_sabotage_spoils_one_layer_that_the_seed_chooses():
    spoilt = [[layer.name for layer in comparison(seed).layers if layer.added > 0.1] for seed in (1, 4, 11)]
    assert spoilt == [["block3/conv"], ["block4/conv"], ["block1/conv"]]
    with pytest.raises(wb.InputError, match=r"from wb\.quantize"):
        sabotage(wb.samples.digit_classifier())


def test_fetch_says_why_and_carries_on(tmp_path, capsys):
    assert fetch(str(tmp_path / "absent.onnx")) is None
    assert "absent.onnx is out of reach" in capsys.readouterr().out
