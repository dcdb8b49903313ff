"""The judges. That the folded solutions pass is shown by running the lessons, in tests/project."""

import re
import sys

import numpy as np
import pytest

import workbench as wb
from tests.lessons.answers import ANSWERS, comparison
from workbench.lessons import check, fetch, sabotage
from workbench.lessons.exercises import JUDGES

NONSENSE = ["<b>words</b>", None, [], {}, np.nan, np.zeros((2, 0)), object(), lambda: 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("exercise", JUDGES)
def test_right_answers_pass_and_each_slip_gets_its_own_hint(exercise):
    right, wrong, given = ANSWERS[exercise]()
    assert len(right) >= 2 and len(wrong) >= 3
    for answer in right:
        verdict = check(exercise, answer, **given)
        assert verdict, verdict.remark
    for answer, hint in wrong:
        verdict = check(exercise, answer, **given)
        assert verdict.state == "wrong" and not verdict, hint
        assert re.search(hint, verdict.remark), (hint, verdict.remark)

    for value in NONSENSE:
        for answer in value, lambda *_, value=value: value:
            verdict = check(exercise, answer, **given)
            assert verdict.state == "wrong" and verdict.remark
            is_called_wrongly = answer is NONSENSE[-1] and "takes 0 positional" in verdict.remark
            assert is_called_wrongly or "raised" not in verdict.remark, "the judge itself stumbled"
    assert check(exercise, ..., **given).state == "untried"


def test_only_dots_in_place_of_a_value_count_as_untried():
    def untouched(a, b, out):
        out[:] = ...

    def begun(a, b, out):
        out[..., :] = 0

    def left_behind(size, window, stride, padding):
        if size:
            return (size + 2 * padding - window) // stride + 1
        return ...

    assert check("reorder the loops", untouched).state == "untried"
    assert check("reorder the loops", begun).state == "wrong"
    assert check("output size", left_behind)


def test_an_answer_that_asserts_or_exits_gets_a_verdict():
    def asserting(*sizes):
        assert not sizes

    assert "That was in this line: assert not sizes" in check("output size", asserting).remark
    assert "raised SystemExit" in check("output size", lambda *_: sys.exit()).remark


def test_an_error_in_an_answer_is_shown_with_its_line():
    def size(size, window, stride, padding):
        return size // padding

    remark = check("output size", size).remark
    assert "ZeroDivisionError" in remark and remark.endswith("return size // padding\nIt was given: 28, 5, 1, 0.")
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
