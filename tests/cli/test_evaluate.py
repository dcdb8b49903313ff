import csv
import json

import numpy as np

import workbench as wb
from tests.evaluation.made import digit_folder, save

MODEL = "sample:digit_classifier"


def test_it_prints_the_figures_of_the_rows_that_it_writes(command, tmp_path):
    digit_folder(tmp_path / "digits", 20)
    (tmp_path / "digits" / "3" / "empty.jpg").touch()
    done = command("evaluate", MODEL, "digits", "--output", "rows.csv", "--report", "report.svg")
    rows = [row for row in csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()) if row["rank"]]
    top1 = f"{sum(row['label'] == row['prediction'] for row in rows) / 20:.2%}"
    assert (done.status, done.lines[0]) == (0, "21 images, 1 not scored")
    assert f"top-1 {top1}" in done.lines and top1 in (tmp_path / "report.svg").read_text("utf-8")
    assert done.lines[-1].startswith("3/empty.jpg the image is empty") and "21/21" in done.err
    done = command("evaluate", MODEL, "digits", "--output", "rows.csv", "--range", "-1,1", "--size", "28")
    assert done.status == 1 and "made with preprocessing range [0.0, 1.0], not [-1.0, 1.0]" in done.err


def test_json_is_all_that_it_prints(command, tmp_path):
    digit_folder(tmp_path / "digits", 3)
    (tmp_path / "digits" / "empty.jpg").touch()
    summary = json.loads(command("evaluate", MODEL, "digits", "--json", "--output", "rows.csv").out)
    assert summary["figures"] == wb.Evaluation.load(tmp_path / "rows.csv").figures != {}
    assert (summary["images"], summary["problems"][0]["image"]) == (4, "empty.jpg")
    assert sum(row["expected"] for row in summary["classes"]) == 3
    done = command("evaluate", "sample:denoiser", "digits", "--against", "sample:denoiser", "--json")
    assert json.loads(done.out)["figures"]["psnr_ab"] == "Infinity"


def test_it_takes_the_option_that_its_error_names(command, tmp_path):
    images, labels = wb.samples.digits()
    save(tmp_path / "digits" / "three" / "a.png", images[labels == 3][0])
    assert "numbering=" in command("evaluate", MODEL, "digits").err
    assert "top-1 100.00%" in command("evaluate", MODEL, "digits", "--numbering", "three=3").lines


def test_it_fails_if_no_image_was_scored(command, tmp_path):
    save(tmp_path / "noisy" / "a.png", np.zeros((8, 8), np.uint8))
    save(tmp_path / "clean" / "a.png", np.zeros((4, 4), np.uint8))
    done = command("evaluate", "sample:denoiser", "noisy", "clean")
    assert done.status == 1 and "no image could be scored" in done.err


def test_it_fails_on_a_model_that_gives_nan(command, tmp_path):
    builder = wb.Builder()
    means = builder.mean(builder.input("x", [1, 3, 32, 32]), [2, 3])
    builder.build(builder.dense(means, np.full((3, 2), np.nan)), labels=["0", "1"]).save(tmp_path / "nan.onnx")
    digit_folder(tmp_path / "digits", 2)
    done = command("evaluate", "nan.onnx", "digits", "--json")
    assert (done.status, done.out) == (1, "") and "NaN" in done.err


def test_it_has_no_options_for_tensor_files(command):
    assert command("evaluate", MODEL, "digits", "--shape", "1x1x28x28").status == 2


def test_it_compares_two_models_without_labels(command, tmp_path):
    digit_folder(tmp_path / "digits", 5)
    assert "same class 100.00%" in command("evaluate", MODEL, "digits", "--against", MODEL, "--unlabelled").lines
