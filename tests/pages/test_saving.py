"""`widget.save("x.html")`, `wb.report` and `workbench report`. tests/browser/test_pages.py uses the pages."""

from importlib.resources import files

import numpy as np
import pytest
from onnx import helper

import workbench as wb
from tests.cli.conftest import command  # noqa: F401
from tests.graph_view import models
from tests.pages.made import proto_of, text_of
from workbench.vision import Keypoints
from workbench.widgets.pages import graphs


def test_no_script_or_style_could_end_its_own_element():
    for file in files("workbench.widgets").joinpath("static").iterdir():
        text = file.read_text("utf-8").lower()
        assert not any(mark in text for mark in ("</script", "<!--", "</style")), file.name


def test_saving_leaves_the_widget_as_it_was(tmp_path):
    explorer = wb.explore(wb.samples.digit_classifier())
    explorer.selected = "block3/conv"
    before = explorer.revision()
    explorer.save(tmp_path / "x.HTML")
    assert explorer.revision() == before


def test_the_heading_counts_keypoints():
    pipeline = wb.Pipeline(wb.samples.digit_classifier(), decode=lambda raw: Keypoints.of(raw, np.zeros((10, 2))))
    assert wb.explore(pipeline).for_page().traits["_verdict"]["words"] == "10 points"


def test_a_graph_is_not_run_for_its_page(monkeypatch):
    graph = wb.show(models.residual(2))
    monkeypatch.setattr(wb.Model, "compile", None)
    choices = graph.for_page().traits["_choices"]
    assert (choices["form"], choices["colour"]) == (["written"], ["type", "macs", "memory"])


def test_a_large_graph_offers_only_the_choices_that_it_holds(monkeypatch):
    graph = wb.show(models.residual(2), blocks="none")
    monkeypatch.setattr(graphs, "MOST_ITEMS", 4 * 14)
    saved = graph.for_page()
    assert saved.traits["_choices"] == {"form": ["written"], "blocks": ["none"], "colour": ["type", "macs", "memory"]}
    assert len(saved.answers[0].cases) == 3


def test_a_failure_leaves_the_old_page(tmp_path):
    path = tmp_path / "x.html"
    path.write_text("old")
    graph = wb.show(models.residual(1))
    with pytest.raises(wb.InputError, match="theme must be"):
        graph.save(path, theme="blue")
    with pytest.raises(wb.InputError, match="there is no folder"):
        graph.save(tmp_path / "missing" / "x.html")
    with pytest.raises(wb.InputError, match="cannot"):
        wb.report(models.residual(1), tmp_path / "missing.png", path)
    with pytest.raises(wb.InputError, match=r"must end in \.html"):
        wb.report("no such model", None, tmp_path / "x.pdf")
    with pytest.raises(wb.InputError, match="'z'"):
        wb.report(models.residual(1), {"z": np.ones(3)}, path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def vector_model(shape):
    return wb.load(proto_of([helper.make_node("Relu", ["x"], ["y"], "relu")], shape).SerializeToString())


@pytest.mark.parametrize(
    ("make", "given", "words", "is_timed"),
    [
        (lambda: vector_model(["batch", 5]), None, "The times are for inputs of ones", True),
        (lambda: vector_model([1, 5]), np.zeros((8, 8, 3), "u1"), "The times are for inputs of ones", True),
        (lambda: vector_model([1, "length"]), None, "needs arrays", False),
        (lambda: vector_model([1, "length"]), {"x": np.ones((1, 7), "f4")}, "float32[1,7]", True),
        (models.unrunnable, None, "Sparkle", False),
    ],
)
def test_a_model_with_no_prediction_still_has_a_report(tmp_path, make, given, words, is_timed):
    wb.report(make(), given, tmp_path / "x.html")
    text = text_of(tmp_path / "x.html")
    assert words in text and '"relu"' in text and ("Median time" in text) == is_timed


def test_the_command(command, tmp_path):  # noqa: F811
    done = command("report", "sample:digit_classifier", "--threads", "1", "--range", "0,2")
    assert (done.status, done.err) == (0, "") and done.out.startswith("Saved report.html, ")
    text = text_of(tmp_path / "report.html")
    assert "on 1 thread" in text and "0..2" in text

    assert "already a report.html" in command("report", "sample:digit_classifier").err
    assert "fit must be" in command("report", "sample:digit_classifier", "-o", "b.html", "--fit", "sideways").err
    assert "quick" in command("report", "sample:digit_classifier", "b.html", "--backend", "quick").err
    assert "ends in .html" in command("report", "sample:digit_classifier", "sample:photo", "b.pdf").err
    assert not (tmp_path / "b.html").exists()

    vector_model([1, "length"]).save(tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.ones((1, 7), "f4"))
    assert command("report", "m.onnx", "x.npy", "c.html").err == ""
    assert "float32[1,7]" in text_of(tmp_path / "c.html")
    done = command("report", "m.onnx", "-o", "c.html")
    assert done.status == 0 and "the page has no prediction" in done.err
