"""Folders, lists and labels as people really have them."""

import math
import struct

import PIL.Image
import pytest

import workbench as wb
from tests.evaluation.made import colour_folder, colour_pipeline, passing_pipeline, plain, save, write
from tests.systems import needs_links
from workbench.analysis.evaluation.data import find_data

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
    "a title and no heading": "Held-out images,\n" + CSV.partition("\n")[2],
    "units": "id,file,label\nno.,path,-\n" + "".join(f"1,{line}\n" for line in CSV.splitlines()[1:]),
    "totals": CSV + "Total,3\n",
    "comments": "# a.png is odd\n" + LIST + "# the end",
    "windows paths": LIST.replace("my café/", ".\\my café\\"),
    "quoted": LIST.replace("my café/b 2.JPG light green", '"my café/b 2.JPG"  "light green"'),
    "joined": CSV.replace("c.jpeg", "image,label\nc.jpeg"),
    "more columns": ",Class Name,File,width\n0,red,a.png,8\n1,light green,my café/b 2.JPG,8\n2,blue,c.jpeg,8",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_list_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "list").write_bytes(FORMS[form].encode())
    data = find_data(tmp_path / "list")
    assert (data.labels, data.notes) == (CLEAN, ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.encode("utf-16"), "not UTF-8"),
        (CSV.encode("cp1252"), "not UTF-8"),
        (b"", "no line names an image"),
        (b"a.png red\nb.pgn red\n", "line 2, 'b.pgn red', does not name an image"),
        (b"a.png red\na.png blue\n", "line 2 .* second time, after line 1"),
        (b"a.png red\nx/../a.png red\n", "second time"),
        (b"before,after\na.png,b.png\n", "might be the model's input"),
        (b"a.png,red,3\n", "more than an image and a label"),
        (b"file,colour,shape\na.png,red,round\n", "'colour', 'shape' might hold the labels"),
        (b"file,label\na.png,red,ish\n", "more cells than the heading"),
    ],
)
def test_a_list_that_cannot_be_read_names_the_cause(content, cause, tmp_path):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(wb.InputError, match=cause):
        find_data(tmp_path / "list")


def test_a_misspelt_first_line_is_not_silently_taken_for_a_heading(tmp_path):
    (tmp_path / "list").write_text("z.jgp red\n" + LIST, "utf-8")
    assert "line 1 names no image" in find_data(tmp_path / "list").notes[0]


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
    evaluation = wb.evaluate(colour_pipeline(), colours)
    assert (evaluation.extent, evaluation.figures["top1"]) == ("7 images", 6 / 7)
    assert "'red/notes.txt'" in evaluation.notes[-1]


def test_an_unreadable_image_is_listed_and_stops_nothing(colours):
    (colours / "blue" / "0 empty.JPG").touch()
    (colours / "blue" / "cut.png").write_bytes((colours / "blue" / "1.png").read_bytes()[:50])
    evaluation = wb.evaluate(colour_pipeline(), colours)
    assert (evaluation.extent, evaluation.figures["top1"]) == ("9 images, 2 not scored", 6 / 7)
    for row, cause in zip(evaluation.problems, ["empty", "cut short"], strict=True):
        assert cause in row["problem"]


@needs_links
def test_a_link_in_a_circle_or_to_nothing_stops_nothing(colours):
    (colours / "red" / "loop").symlink_to(colours)
    (colours / "blue" / "link.png").symlink_to("nowhere")
    evaluation = wb.evaluate(colour_pipeline(), colours)
    assert (evaluation.extent, evaluation.figures["top1"]) == ("8 images, 1 not scored", 6 / 7)
    (row,) = evaluation.problems
    assert "No such file" in row["problem"]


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


def test_every_format_that_pillow_reads_is_scored(tmp_path):
    endings = [".AVIF", ".webp", ".jp2", ".tif", ".mpo", ".jfif", ".pcx", ".qoi", ".sgi", ".dds", ".ico", ".apng"]
    for ending in endings:
        save(tmp_path / "red" / f"a{ending}", plain("red", (16, 16)))
    evaluation = wb.evaluate(colour_pipeline(), tmp_path)
    assert (evaluation.extent, evaluation.figures["top1"]) == (f"{len(endings)} images", 1)


def test_a_photo_with_a_mistyped_exif_tag_is_scored(colours):
    tags = [(274, 3, 1, struct.pack("<H", 6)), (282, 2, 3, b"72\0")]  # turned, with its resolution as text
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    PIL.Image.fromarray(plain("red")).save(colours / "red" / "odd.jpg", exif=exif)
    assert wb.evaluate(colour_pipeline(), colours).figures["top1"] == 7 / 8


@pytest.mark.parametrize("heading", ["reference,image", "GT,LR", "clean_path,noisy_path", "Target Image,Input Image"])
def test_headings_decide_which_column_the_model_gets(heading, tmp_path):
    save(tmp_path / "clean.png", plain((10, 10, 10)))
    save(tmp_path / "noisy.png", plain((20, 20, 20)))
    pipeline = passing_pipeline("image", decode=lambda raw: wb.vision.Picture.of(raw, raw.image // 2))
    evaluation = wb.evaluate(pipeline, write(tmp_path / "list.csv", f"{heading}\nclean.png,noisy.png\n"))
    assert (next(evaluation.rows())["image"], evaluation.figures["psnr"]) == ("noisy.png", math.inf)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('image,label\n0.png,a\n1.png,"b\n2.png,c\n', ["a", '"b', "c"]),
        ('0.png\ta\n1.png\t"Hi" there\n', ["a", '"Hi" there']),
        ('0.png "Hi" and "bye"\n', ['"Hi" and "bye"']),
    ],
)
def test_quotes_in_a_text_stay_as_they_were_typed(text, labels, tmp_path):
    assert list(find_data(write(tmp_path / "list.txt", text)).labels.values()) == labels


@pytest.mark.parametrize(
    "text",
    [
        "id,label\nstray,blue\nred/1,red\n",
        "RED\\Stray.PNG blue\nred/1.png red\n",
        "D:\\set\\red\\stray.png,blue\nD:\\set\\red\\1.png,red\n",
        "{colours}/red/stray.png blue\n{colours}/red/1.png red\n",
    ],
    ids=["no endings", "other case", "another machine", "absolute"],
)
def test_a_list_finds_its_images(text, colours, tmp_path):
    file = write(tmp_path / "list.txt", text.format(colours=colours))
    assert find_data(colours, file).labels == {"red/stray.png": "blue", "red/1.png": "red"}


def test_a_missing_image_is_not_taken_for_its_namesake(colours):
    evaluation = wb.evaluate(colour_pipeline(), write(colours / "list.txt", "red/1.png red\nblue/stray.png blue\n"))
    assert evaluation.problems.column("image") == ["blue/stray.png"]


def test_a_classifier_gets_the_validation_split(tmp_path):
    colour_folder(tmp_path / "val")
    save(tmp_path / "train/red/1.png", plain("red"))
    assert wb.evaluate(colour_pipeline(), tmp_path, False).images == 8
    assert wb.evaluate(colour_pipeline(), tmp_path).figures["top1"] == 6 / 7
