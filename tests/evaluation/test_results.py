"""The results file: resuming, refusing to, and what a spreadsheet makes of it."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.evaluation.made import Gated, colour_folder, colour_pipeline, plain, save, wait_for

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
    pipeline = colour_pipeline(decode=(decoder := Gated(tmp_path, 1000)), threads=1)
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
    wb.evaluate(pipeline, data, output=output)
    assert decoder.seen == 150 - done + 1  # one more tells the task
    assert output.read_bytes() == wb.evaluate(pipeline, data, output=tmp_path / "whole.csv").path.read_bytes()


def test_a_file_that_was_cut_anywhere_resumes_to_the_same_bytes(colours, tmp_path):
    save(colours / "red" / 'two\r\nlines, "é".png', plain("red"))
    pipeline, output = colour_pipeline(), tmp_path / "rows.csv"
    whole = wb.evaluate(pipeline, colours, output=output).path.read_bytes()
    for size in [0, 2, 20, *range(whole.index(b'"red/two') - 2, len(whole), 2)]:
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


def test_version_1_keeps_opening_and_resuming(tmp_path):
    stored = wb.Evaluation.load(FIXTURES / "version-1.csv")
    assert (stored.extent, stored.figures["top1"]) == ("6 of 7 images", 1)
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    resumed = wb.evaluate(colour_pipeline(), colour_folder(tmp_path / "colours"), output=tmp_path / "version-1.csv")
    assert list(resumed.rows())[:6] == list(stored.rows())
    assert [mistake.image for mistake in resumed.mistakes()] == ["red/stray.png"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("version-1.csv.json", b'"version": 1', b'"version": 2', "newer nn-workbench"),
        ("version-1.csv.json", b'"classification"', b'"other"', "damaged"),
        ("version-1.csv", b",", b";", "row 1 .* spreadsheet"),
        ("version-1.csv", b"green,1,", b"green,one,", "row 4 "),
        ("version-1.csv", b",1,1,\r", b",,,\r", "row 4 .* empty"),
    ],
)
def test_a_changed_file_names_the_cause(file, old, new, cause, tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_bytes((FIXTURES / file).read_bytes().replace(old, new))
    with pytest.raises(wb.InputError, match=cause):
        wb.Evaluation.load(tmp_path / "version-1.csv")
