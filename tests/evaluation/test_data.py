"""Folders, lists and labels as people really have them."""

import pytest

import workbench as wb
from tests.evaluation.made import colour_pipeline, plain, save
from workbench.analysis.evaluation.lists import read_list
from workbench.analysis.evaluation.names import match_classes

CLEAN = {"a.png": "red", "my café/b 2.JPG": "light green", "c.jpeg": "blue"}
LIST = "a.png red\nmy café/b 2.JPG light green\nc.jpeg blue\n"
CSV = "image,label\na.png,red\nmy café/b 2.JPG,light green\nc.jpeg,blue\n"
FORMS = {
    "list": LIST,
    "csv": CSV,
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": LIST.replace("\n", "\r"),
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "padded": CSV.replace(",", " , "),
    "no heading": CSV.partition("\n")[2],
    "blank lines": "\n" + CSV.replace("\n", "\n\n,\n"),
    "title": "sep=;\nHeld-out images;\n" + CSV.replace(",", ";"),
    "comments": "# a.png is odd\n" + LIST + "# the end",
    "windows paths": LIST.replace("my café/", ".\\my café\\"),
    "quoted": LIST.replace("my café/b 2.JPG light green", '"my café/b 2.JPG"  "light green"'),
    "joined": CSV.replace("c.jpeg", "image,label\nc.jpeg"),
    "more columns": ",Class Name,File,width\n0,red,a.png,8\n1,light green,my café/b 2.JPG,8\n2,blue,c.jpeg,8",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_list_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "list").write_bytes(FORMS[form].encode())
    assert read_list(tmp_path / "list") == (CLEAN, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.encode("utf-16"), "not UTF-8"),
        (CSV.encode("cp1252"), "not UTF-8"),
        (b"", "no line names an image"),
        (b"a.png red\nb.pgn red\n", "line 2, 'b.pgn red', does not name an image"),
        (b"a.png red\na.png blue\n", "line 2, .* second time"),
        (b"a.png,red,3\n", "more than an image and a label"),
        (b"file,colour,shape\na.png,red,round\n", "'colour', 'shape' might hold the labels"),
        (b"file,label\na.png,red,ish\n", "more cells than the heading"),
    ],
)
def test_a_list_that_cannot_be_read_names_the_cause(content, cause, tmp_path):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(wb.InputError, match=cause):
        read_list(tmp_path / "list")


def test_a_misspelt_first_line_is_not_silently_taken_for_a_heading(tmp_path):
    (tmp_path / "list").write_text("z.jgp red\n" + LIST)
    assert "line 1, 'z.jgp red'" in read_list(tmp_path / "list")[1][0]


def test_a_list_may_lie_apart_from_its_images(colours, tmp_path):
    save(colours / "café noir.JPG", plain("green"))
    (tmp_path / "list.csv").write_text("café noir.JPG;1\nred/stray.png;0\ngone.png;0\nblue/1.png;\n", "utf-8-sig")
    evaluation = wb.evaluate(colour_pipeline(), colours, tmp_path / "list.csv")
    assert evaluation.extent == "4 images, 1 not scored, 1 without a label"
    assert evaluation.figures["top1"] == 0.5


def test_hidden_files_are_neither_images_nor_classes(colours):
    for name in (".ipynb_checkpoints/1.png", "red/.ipynb_checkpoints/1.png", "red/._1.png", "__MACOSX/red/1.png"):
        save(colours / name, plain("green"))
    (colours / "red" / "notes.txt").touch()
    (colours / "red" / "loop").symlink_to(colours)
    evaluation = wb.evaluate(colour_pipeline(), colours)
    assert (evaluation.extent, evaluation.figures["top1"]) == ("7 images", 6 / 7)
    assert "'red/notes.txt'" in evaluation.notes[-1]


def test_an_unreadable_image_is_listed_and_stops_nothing(colours):
    (colours / "blue" / "0 empty.JPG").touch()
    (colours / "blue" / "cut.png").write_bytes((colours / "blue" / "1.png").read_bytes()[:50])
    (colours / "blue" / "link.png").symlink_to("nowhere")
    evaluation = wb.evaluate(colour_pipeline(), colours)
    assert (evaluation.extent, evaluation.figures["top1"]) == ("10 images, 3 not scored", 6 / 7)
    for row, cause in zip(evaluation.problems, ["empty", "cut short", "No such file"], strict=True):
        assert cause in row["problem"]


def test_subfolders_that_are_not_classes_are_refused_or_set_aside(colours):
    (colours / "green").rename(colours / "gren")
    with pytest.raises(wb.InputError, match=r"label 'gren'.* Did you mean 'green'"):
        wb.evaluate(colour_pipeline(), colours)
    assert wb.evaluate(colour_pipeline(), colours, False).classes.column("predicted") == [3, 2, 2]


def test_data_with_nothing_to_evaluate_says_why(tmp_path):
    with pytest.raises(wb.InputError, match="no images in"):
        wb.evaluate(colour_pipeline(), tmp_path)
    (tmp_path / "list.txt").write_text(LIST, "utf-8")
    with pytest.raises(wb.InputError, match=r"no image could be evaluated.*a\.png.*No such file"):
        wb.evaluate(colour_pipeline(), tmp_path / "list.txt")
    (tmp_path / "a.png").touch()
    with pytest.raises(wb.InputError, match="is one picture"):
        wb.evaluate(colour_pipeline(), tmp_path / "a.png")


@pytest.mark.parametrize(
    ("names", "labels", "classes"),
    [
        (["Great_White", "tinca"], ["tench, Tinca", "great white"], [1, 0]),
        (["cafe\u0301"], ["tea", "café"], [1]),
        (["02", "1.0"], ["a", "b", "c"], [2, 1]),
        (["1", "2"], ["1", "2", "3"], [0, 1]),
        (["0", "1"], ["1", "2", "3"], [0, 1]),
        (["n02000000", "n01000000"], ["background", "tench", "shark"], [2, 1]),
        (["dog", "cat"], ["class 0", "class 1"], [1, 0]),
    ],
)
def test_labels_find_their_classes(names, labels, classes):
    assert match_classes(names, labels)[0] == dict(zip(names, classes, strict=True))


def test_a_label_that_fits_two_classes_or_none_is_refused():
    with pytest.raises(wb.InputError, match="fits classes 0 and 2"):
        match_classes(["crane"], ["crane", "cat", "crane"])
    with pytest.raises(wb.InputError, match="label '3'"):
        match_classes(["1", "3"], ["a", "b", "c"])
