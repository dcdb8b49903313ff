"""The report as a picture and as a widget, without a browser."""

import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import PIL.Image

import workbench as wb
from tests.evaluation.made import colour_pipeline
from tests.systems import WINDOWS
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
    name = "&lt;b$x$" if WINDOWS else "<b>$x$"  # Windows has no < in a folder's name
    (colours / "blue").rename(colours / name)
    widget = wb.show(wb.evaluate(colour_pipeline(labels=["red", "green", name]), colours))
    assert {"85.71%", "not red", name} <= {each.text for each in texts(widget.scene())}
    widget.focus = 1
    assert "not red" not in {each.text for each in texts(widget.scene())}
    widget.save(tmp_path / "report.png")
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")


def test_a_comparison_opens_its_images_in_the_second_pipeline(colours):
    second = colour_pipeline(gains=(1, 9, 1))
    widget = wb.show(wb.evaluate([colour_pipeline(), second], colours, False))
    assert widget.part == 2
    assert any(
        f"B against A ({widget.evaluation.findings[0].title}, B: " in each.text for each in texts(widget.scene())
    )
    widget.opened = "red/1.png"
    assert widget.explorer.inference.prediction.best.label == "green"
    widget.part = 0
    assert widget.explorer.inference.prediction.best.label == "red"


def test_a_stored_evaluation_shows_but_has_no_model_to_explore(colours, tmp_path):
    wb.evaluate(colour_pipeline(), colours, output=tmp_path / "rows.csv")
    colours.rename(tmp_path / "moved")
    widget = wb.show(wb.Evaluation.load(tmp_path / "rows.csv"))
    assert "not found" in {each.text for each in texts(widget.scene())}
    (tmp_path / "moved").rename(colours)
    widget.opened = "red/stray.png"
    assert "holds no model" in widget._plain and "<image" in widget._plain and widget.explorer is None


def test_a_report_of_two_models_has_the_figures_and_mistakes_of_both(colours):
    evaluation = wb.evaluate([colour_pipeline(), colour_pipeline(gains=(1, 9, 1))], colours)
    words = [each.text for each in texts(wb.show(evaluation).scene())]
    for findings in evaluation.findings:
        assert words.count(findings.title) == 2  # over its figures, and over its details
        assert all(title in words and value in words for title, value in findings.worded())
    assert words.count("Confusion") == 3


def test_a_narrowed_report_says_which_figures_are_of_all_classes(colours):
    widget = wb.show(wb.evaluate(colour_pipeline(), colours), focus=0)
    words = [each.text for each in texts(widget.scene())]
    assert any(text.startswith("over all classes") for text in words if text)
    assert {"Only red", "Recall"} <= set(words)


def test_every_mistake_is_on_some_page(colours):
    for number in range(40):
        PIL.Image.new("RGB", (4, 4), (0, 100 + number, 0)).save(colours / f"red/green{number}.png")
    widget = wb.show(wb.evaluate(colour_pipeline(), colours))
    keys = []
    for page in range(widget._paging["pages"]):
        widget.page = page
        keys += re.findall(r"mistake:(\d+)", widget._gallery)
    assert keys == [str(number) for number in range(41)] and widget._paging["extent"].endswith("to 41 of 41")
    widget.focus = 2
    assert widget.page == 0


def test_each_picture_opens_as_it_was_evaluated_and_under_its_own_name(colours):
    pipeline = colour_pipeline()
    widget = wb.show(wb.evaluate(pipeline, colours))
    widget.opened = "red/stray.png"
    widget.explorer.inference.edit(channels="BGR")
    widget.opened = "red/1.png"
    assert widget.explorer.inference.pipeline is pipeline and widget._opening["name"] == "red/1.png"
    widget.explorer.inference.set_image(np.zeros((4, 4, 3), np.uint8))
    assert widget._opening["name"] == "Another picture"
    (colours / "red/stray.png").unlink()
    widget.opened = "red/stray.png"
    assert not widget._opening["explored"] and "stray.png" in widget._plain
