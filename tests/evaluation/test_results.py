"""The results file: resuming, refusing to, and what a spreadsheet makes of it."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.evaluation.made import (
    ANNOTATED,
    BOX_FIGURES,
    PAINTED,
    Gated,
    box_pipeline,
    coco_document,
    colour_folder,
    colour_pipeline,
    painted_folder,
    passing_pipeline,
    plain,
    save,
    version_1_calls,
    wait_for,
    write,
)
from tests.systems import WINDOWS, set_home
from workbench.vision import Classification

FIXTURES = Path(__file__).parent / "fixtures"
KILLED = """
import sys, workbench as wb
from tests.evaluation.made import Gated, colour_pipeline
wb.evaluate(colour_pipeline(decode=Gated(sys.argv[1], 60)), sys.argv[2], output=sys.argv[3])
"""


@pytest.mark.slow
def test_a_run_that_is_killed_resumes_to_the_same_rows(tmp_path, rng):
    data, output = tmp_path / "data", tmp_path / "rows.csv"
    for number in range(150):
        save(data / "red" / f"{number}.png", rng.integers(256, size=(8, 8, 3), dtype="uint8"))
    pipeline = colour_pipeline(decode=(decoder := Gated(tmp_path, 60)), threads=1)
    child = subprocess.Popen([sys.executable, "-c", KILLED, tmp_path, data, output], cwd=Path(__file__).parents[2])
    try:
        wait_for(lambda: child.poll() is not None or (output.exists() and output.read_bytes().count(b"\n") > 20))
        with pytest.raises(wb.InputError, match="another evaluation is writing"):
            wb.evaluate(pipeline, data, output=output)
    finally:
        child.kill()
        child.wait()
    done, decoder.seen = wb.Evaluation.load(output).images, 0
    assert 20 <= done <= 60
    (tmp_path / "open").touch()
    wb.evaluate(pipeline, data, output=output)
    assert decoder.seen == 150 - done + 1  # one more tells the task
    assert output.read_bytes() == wb.evaluate(pipeline, data, output=tmp_path / "whole.csv").path.read_bytes()


def test_a_file_that_was_cut_anywhere_resumes_to_the_same_bytes(colours, tmp_path):
    name = "two, é.png" if WINDOWS else 'two\r\nlines, "é".png'  # Windows has no line end or quote in a name
    save(colours / "red" / name, plain("red"))
    pipeline, output = colour_pipeline(), tmp_path / "rows.csv"
    whole = wb.evaluate(pipeline, colours, output=output).path.read_bytes()
    for size in [0, 2, 20, *range(whole.index(b"red/two") - 6, len(whole), 5), len(whole) - 3, len(whole) - 1]:
        output.write_bytes(whole[:size])
        wb.evaluate(pipeline, colours, output=output, progress=False)
        assert output.read_bytes() == whole


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gains": (1, 1, 1.001)}, "another model"),
        ({"channels": "BGR"}, "preprocessing channels RGB, not BGR"),
        ({"labels": ["green", "red", "blue"]}, "other names for the classes"),
        ({"decode": Gated(".", 1000)}, "decode function"),
    ],
)
def test_another_pipeline_does_not_resume(options, cause, colours, tmp_path):
    wb.evaluate(colour_pipeline(), colours, output=tmp_path / "rows.csv")
    before = {path: path.read_bytes() for path in tmp_path.glob("rows*")}
    with pytest.raises(wb.InputError, match=f"cannot resume .*{cause}"):
        wb.evaluate(colour_pipeline(**options), colours, output=tmp_path / "rows.csv")
    assert {path: path.read_bytes() for path in tmp_path.glob("rows*")} == before


def test_a_function_hears_the_progress(colours):
    heard = []
    images = wb.evaluate(colour_pipeline(), colours, progress=lambda *count: heard.append(count)).images
    assert heard == [(done, images) for done in range(1, images + 1)] != []


def test_the_data_may_grow_but_not_change(colours, tmp_path):
    output = tmp_path / "rows.csv"
    wb.evaluate(colour_pipeline(), colours, output=output)
    save(colours / "blue" / "0.png", plain("blue"))
    assert wb.evaluate(colour_pipeline(), colours, output=output).figures["top1"] == 7 / 8
    with pytest.raises(wb.InputError, match="images in 'colours', not 'other'"):
        wb.evaluate(colour_pipeline(), colour_folder(tmp_path / "other"), output=output)
    (colours / "red" / "stray.png").unlink()
    with pytest.raises(wb.InputError, match=r"stray\.png', which is no longer in the data"):
        wb.evaluate(colour_pipeline(), colours, output=output)


def test_somebody_else_s_file_is_left_alone(colours):
    (labels := colours / "labels.csv").write_text("red/1.png,red\n")
    with pytest.raises(wb.InputError, match="cannot resume"):
        wb.evaluate(colour_pipeline(), labels, output=labels)
    assert labels.read_text() == "red/1.png,red\n"


def test_names_and_labels_stay_text_in_a_spreadsheet(tmp_path):
    names, labels = ["=1+1.png", "@é.png", "'x.png"], ["-red", "007", "3/4"]
    for name, colour in zip(names, ("red", "green", "blue"), strict=True):
        save(tmp_path / name, plain(colour))
    (tmp_path / "list.txt").write_text("".join(map("{} {}\n".format, names, labels)), "utf-8")
    evaluation = wb.evaluate(colour_pipeline(labels=labels), tmp_path / "list.txt", output=tmp_path / "rows.csv")
    heading, *rows = csv.reader(evaluation.path.read_text("utf-8").splitlines())
    assert heading[:3] == ["\ufeffimage", "label", "prediction"]
    assert [row[:3] for row in rows] == [[f"'{a}", f"'{b}", f"'{b}"] for a, b in zip(names, labels, strict=True)]
    assert evaluation.to_pandas()[["image", "prediction"]].values.T.tolist() == [names, labels]


def done_again(*arguments, **options):
    """How many images a call runs, and its result."""
    heard = []
    evaluation = wb.evaluate(*arguments, progress=lambda *count: heard.append(count), **options)
    return len(heard), evaluation


def test_only_an_image_that_was_edited_is_done_again(colours, tmp_path):
    output = tmp_path / "rows.csv"
    before = (file := save(colours / "blue" / "0.bmp", plain("red"))).stat()
    assert wb.evaluate(colour_pipeline(), colours, output=output).figures["top1"] == 6 / 8
    os.utime(save(file, plain("blue")), ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and time
    os.utime(colours / "red" / "1.png")
    assert done_again(colour_pipeline(), colours, output=output)[0] == 1
    assert output.read_bytes() == wb.evaluate(colour_pipeline(), colours, output=tmp_path / "new.csv").path.read_bytes()


def test_a_truth_that_was_corrected_is_done_again(colours, tmp_path):
    file = write(tmp_path / "boxes.json", json.dumps(coco_document(ANNOTATED | {"a.png": PAINTED["b.png"]})))
    call = partial(done_again, box_pipeline(), painted_folder(tmp_path / "scenes"), file, output=tmp_path / "boxes.csv")
    call()
    write(file, json.dumps(coco_document(ANNOTATED)))
    count, evaluation = call()
    assert (count, evaluation.figures) == (1, pytest.approx(BOX_FIGURES))

    save(tmp_path / "images/a.png", plain("red"))
    for value, accuracy in [(2, 0), (0, 1)]:
        save(tmp_path / "masks/a.png", np.full((8, 8), value, np.uint8))
        evaluation = wb.evaluate(passing_pipeline("segmentation"), tmp_path, output=tmp_path / "masks.csv")
        assert evaluation.figures["pixel_accuracy"] == accuracy

    for label, numbering, top1 in [("red", None, 0), ("2", None, 1), ("2", "from-1", 0)]:
        file = write(colours / "list.txt", f"red/stray.png {label}")
        evaluation = wb.evaluate(colour_pipeline(), file, output=tmp_path / "list.csv", numbering=numbering)
        assert evaluation.figures["top1"] == top1


@pytest.mark.parametrize("failure", [MemoryError(), wb.WorkbenchError("memory ran out"), wb.ModelError("too large")])
def test_an_image_that_fails_is_listed_and_tried_again(failure, colours, tmp_path, monkeypatch):
    save(colours / "blue" / "0 large.png", plain("blue", (50, 50)))
    preprocess = wb.Pipeline.preprocess

    def short_of_memory(pipeline, image):
        if len(wb.read_image(image)) > 8:
            raise failure
        return preprocess(pipeline, image)

    with monkeypatch.context() as patch:
        patch.setattr(wb.Pipeline, "preprocess", short_of_memory)
        evaluation = wb.evaluate(colour_pipeline(), colours, output=tmp_path / "rows.csv")
        assert evaluation.problems.column("image") == ["blue/0 large.png"]
    count, evaluation = done_again(colour_pipeline(), colours, output=tmp_path / "rows.csv")
    assert (count, evaluation.extent, evaluation.figures["top1"]) == (1, "8 images", 7 / 8)


def weighted(raw, gains):
    return Classification.of(raw, raw.values[0] * gains)


class Weighted:
    def __init__(self, gains):
        self.settings = {"gains": gains}

    def __call__(self, raw):
        return weighted(raw, self.settings["gains"])


def with_global(gains):
    return eval("lambda raw: weighted(raw, GAINS)", {"weighted": weighted, "GAINS": gains})  # as in a notebook


@pytest.mark.parametrize(
    "decoder",
    [
        lambda gains: partial(weighted, gains=gains),
        lambda gains: lambda raw: weighted(raw, gains),
        lambda gains: lambda raw, own=gains: weighted(raw, own),
        Weighted,
        lambda gains: Weighted(gains).__call__,
        with_global,
    ],
    ids=["partial", "closure", "default", "object", "method", "global"],
)
def test_a_decode_function_with_other_values_does_not_resume(decoder, colours, tmp_path):
    def call(gains):
        return done_again(colour_pipeline(decode=decoder(np.array(gains))), colours, output=tmp_path / "rows.csv")[0]

    assert [call([1, 1, 1]), call([1, 1, 1])] == [7, 0]
    before = (tmp_path / "rows.csv").read_bytes()
    with pytest.raises(wb.InputError, match="other values in the decode function"):
        call([1, 1, 2])
    assert (tmp_path / "rows.csv").read_bytes() == before


def test_values_that_change_no_row_do_not_stop_resuming(colours, tmp_path):
    def decode(raw):
        calls.append(tag)
        return weighted(raw, 1)

    calls = []
    counts = []
    for run in ("first", "first", "second"):
        tag = run
        wb.evaluate(colour_pipeline(decode=decode, threads=1), colours, output=tmp_path / "rows.csv")
        counts.append(len(calls))
    assert np.diff([0, *counts]).tolist() == [1 + 7, 1, 1 + 7]  # one call tells the task


def resaved(content, change, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(change(list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))))
    return file.getvalue().encode()


def with_decimal_commas(rows):
    return [[cell.replace("0.", "0,") for cell in row] for row in rows]


RESAVED = {
    "no final line end": bytes.rstrip,
    "CR": lambda content: content.replace(b"\r\n", b"\r"),
    "blank lines": lambda content: content.replace(b"\r\n", b"\n\n,,,\n"),
    "semicolons": lambda content: b"sep=;\n" + resaved(content, with_decimal_commas, delimiter=";"),
    "tabs and quotes": lambda content: resaved(content, list, delimiter="\t", quoting=csv.QUOTE_ALL),
    "sorted": lambda content: resaved(content, lambda rows: [rows[0], *rows[:0:-1]]),
    "columns moved": lambda content: resaved(content, lambda rows: [row[::-1] for row in rows]),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_file_that_was_saved_again_is_read_whole(form, colours, tmp_path):
    output = tmp_path / "rows.csv"
    rows = list(wb.evaluate(colour_pipeline(), colours, output=output).rows())
    whole = output.read_bytes()
    output.write_bytes(RESAVED[form](whole))
    assert sorted(wb.Evaluation.load(output).rows(), key=lambda row: row["image"]) == rows
    assert (done_again(colour_pipeline(), colours, output=output)[0], output.read_bytes()) == (0, whole)


DAMAGED = {
    "line 3 .* end of data": lambda content: content.replace(b"blue/2", b'"blue/2'),
    "line 3 ": lambda content: content.replace(b"blue/2", b'"blue/2').replace(b"red/1.png", b'red/1.png"'),
    "second row for 'blue/1.png'": lambda content: content + content.splitlines(True)[1],
    "has 2 cells": lambda content: content + b"Total,6\r\n",
    "line 4 .* its class is 'one'": lambda content: content.replace(b"green,1,", b"green,one,"),
    "line 1 .* heading": lambda content: content.replace(b"problem", b"problem,notes"),
    "no longer UTF-8": lambda content: content.decode("utf-8-sig").encode("utf-16"),
}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("cause", DAMAGED)
def test_a_file_that_was_changed_is_refused(cause, version, colours, tmp_path):
    output = shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True) / "version-1.csv"
    if version == 2:
        wb.evaluate(colour_pipeline(), colours, output=output)
    output.write_bytes(damaged := DAMAGED[cause](output.read_bytes()))
    for call in (wb.Evaluation.load, lambda path: wb.evaluate(colour_pipeline(), colours, output=path)):
        with pytest.raises(wb.InputError, match=cause):
            call(output)
    assert output.read_bytes() == damaged


def test_a_number_that_was_rounded_is_noticed_even_in_the_last_row(colours, tmp_path):
    output = wb.evaluate(colour_pipeline(), colours, output=tmp_path / "rows.csv").path
    output.write_bytes(b"0.89".join(output.read_bytes().rstrip().rsplit(b"0.894147", 1)))
    with pytest.raises(wb.InputError, match=r"line 8 .* checksum"):
        wb.Evaluation.load(output)


@pytest.mark.parametrize("text", ["x" * 200_000, 'a,b\r\n"\0\ufeff\x85', '\'"quoted"', " TRUE", ""], ids=range(5))
def test_whatever_was_written_can_be_read(text, tmp_path):
    names = [
        "\ufeff.png",
        "caf\udce9.png" if sys.platform == "linux" else "café.png",
    ]  # elsewhere names are Unicode
    for name in names:
        save(tmp_path / name, plain("red"))
    for _ in range(2):
        evaluation = wb.evaluate(colour_pipeline(decode=lambda raw: text), tmp_path, output=tmp_path / "rows.csv")
        assert {row["image"]: row["prediction"] for row in evaluation.rows()} == dict.fromkeys(names, text)
    assert len(evaluation.path.read_text("utf-8").splitlines()) == 3


def test_results_do_not_name_the_user(tmp_path, monkeypatch):
    home = tmp_path / "home" / "user_name"
    set_home(monkeypatch, home)
    for name in ("noisy/a.png", "noisy/b.png", "clean/a.png"):
        save(home / name, plain("red"))
    write(home / "clean/b.png", b"")
    lines = "".join(f"{home}/noisy/{name}.png,{home}/clean/{name}.png\n" for name in "abc")
    for number, data in enumerate([(home / "noisy", home / "clean"), (write(tmp_path / "list.csv", lines),)]):
        output = tmp_path / f"rows{number}.csv"
        assert (
            "'b.png' is empty"
            in wb.evaluate(passing_pipeline("image"), *data, output=output).problems.rows[0]["problem"]
        )
        assert not [file for file in tmp_path.glob("rows*") if b"user_name" in file.read_bytes()]
        assert (wb.Evaluation.load(output).folder / next(wb.Evaluation.load(output).rows())["image"]).exists()


def test_version_1_opens_and_resumes_without_running_its_images_again(colours, tmp_path):
    stored = wb.Evaluation.load(FIXTURES / "version-1.csv")
    assert (stored.extent, stored.figures["top1"]) == ("6 of 7 images", 1)
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    count, resumed = done_again(colour_pipeline(), colours, output=tmp_path / "version-1.csv")
    assert (count, list(resumed.rows())[:6]) == (1, list(stored.rows()))
    assert [mistake.image for mistake in resumed.mistakes()] == ["red/stray.png"]


def test_version_1_does_an_image_again_that_is_newer_than_its_rows(colours, tmp_path):
    output = shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy) / "version-1.csv"
    later = output.stat().st_mtime + 5
    os.utime(save(colours / "blue" / "1.png", plain("red")), (later, later))
    count, resumed = done_again(colour_pipeline(), colours, output=output)
    assert (count, resumed.figures["top1"]) == (2, 5 / 7)


@pytest.mark.parametrize(
    ("name", "figures", "again"),
    [
        ("version-1-boxes.csv", BOX_FIGURES | {"precision": 1}, 2),  # it passed over categories that had no box
        ("version-1-masks.csv", {"mean_iou": 1 / 2, "pixel_accuracy": 2 / 3}, 1),
        ("version-1-pair.csv", {"top1": 6 / 7, "top1_b": 2 / 7, "top1_ab": 2 / 7}, 0),
    ],
)
def test_version_1_becomes_what_a_new_run_writes(name, figures, again, tmp_path):
    arguments = version_1_calls(tmp_path)[name]
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True, copy_function=shutil.copy)
    stored = wb.Evaluation.load(tmp_path / name)
    assert {key: stored.figures[key] for key in figures} == pytest.approx(figures)
    count, resumed = done_again(*arguments, output=tmp_path / name)
    new = wb.evaluate(*arguments, output=tmp_path / "new.csv")
    assert (count, resumed.figures) == (again, new.figures)
    assert (tmp_path / f"{name}.json").read_bytes() == (tmp_path / "new.csv.json").read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(b'"version": 1', b'"version": 3', "newer nn-workbench"), (b'"classification"', b'"other"', "damaged")],
)
def test_a_changed_record_names_the_cause(old, new, cause, tmp_path):
    record = shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True) / "version-1.csv.json"
    record.write_bytes(record.read_bytes().replace(old, new))
    with pytest.raises(wb.InputError, match=cause):
        wb.Evaluation.load(tmp_path / "version-1.csv")
