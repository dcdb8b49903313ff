"""The report as a picture and as a widget, without a browser."""

from collections import Counter
from xml.etree import ElementTree

import pytest

import workbench as wb
from tests.evaluation.made import colour_pipeline
from workbench.views.evaluation.confusion import matrix_scene, pairs_scene
from workbench.views.svg import to_svg


def texts(scene):
    return list(ElementTree.fromstring(to_svg(scene)).iterfind(".//{*}text"))


def test_a_matrix_of_a_thousand_classes_shows_the_most_confused(rng):
    confusion = Counter({(index, index): 40 for index in range(1000)})
    confusion.update(map(tuple, rng.integers(1000, size=(10_000, 2)).tolist()))
    confusion[620, 681] = 37
    label = "kind {}".format
    scene = matrix_scene(confusion, label, ("truth", "prediction"), 500, None)
    assert {"kind 620", "kind 681", "37", "others"} <= {each.text for each in texts(scene)}
    assert min(float(each.get("font-size")) for each in texts(scene)) == 11 and scene.height < 560
    assert "kind 5" in {each.text for each in texts(matrix_scene(confusion, label, ("", ""), 500, 5))}
    assert "kind 620 → kind 681" in {each.text for each in texts(pairs_scene(confusion, label, 340, None))}


def test_the_report_narrows_to_a_class_and_keeps_names_as_text(colours, tmp_path):
    (colours / "blue").rename(colours / "<b>$x$")
    widget = wb.show(wb.evaluate(colour_pipeline(labels=["red", "green", "<b>$x$"]), colours))
    assert {"85.71%", "not red", "<b>$x$"} <= {each.text for each in texts(widget.scene())}
    widget.focus = 1
    assert "not red" not in {each.text for each in texts(widget.scene())}
    widget.save(tmp_path / "report.png")
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")


def test_a_comparison_opens_its_images_in_the_second_pipeline(colours):
    second = colour_pipeline(gains=(1, 9, 1))
    widget = wb.show(wb.evaluate([colour_pipeline(), second], colours, False))
    assert widget.part == 2
    widget.opened = "red/1.png"
    assert widget.explorer.inference.prediction.best.label == "green"
    widget.part = 0
    assert widget.explorer.inference.prediction.best.label == "red"


def test_a_stored_evaluation_shows_but_has_no_model_to_explore(colours, tmp_path):
    wb.evaluate(colour_pipeline(), colours, output=tmp_path / "rows.csv")
    colours.rename(tmp_path / "moved")
    widget = wb.show(wb.Evaluation.load(tmp_path / "rows.csv"))
    assert "not found" in {each.text for each in texts(widget.scene())}
    with pytest.raises(wb.InputError, match="holds no model"):
        widget.opened = "red/stray.png"
