from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import workbench as wb


@pytest.fixture
def channel_means(command):
    """A model whose three outputs are the means of its input's channels, and a plain picture for it."""
    b = wb.Builder()
    b.build(b.flatten(b.global_average_pool(b.input("x", [1, 3, None, None]))).named("y")).save("means.onnx")
    Image.new("RGB", (8, 6), (255, 51, 0)).save("orange.png")
    return "run", "means.onnx", "orange.png", "--backend", "reference"


def test_a_sample_brings_its_own_picture(command):
    done = command("run", "sample:digit_classifier", "--threads", 1)
    assert (done.status, done.lines[0].split()[0]) == (0, "3")


def test_labels_come_from_a_file_and_stay_text(command):
    Image.fromarray(wb.samples.digits().images[7]).save("seven.png")
    Path("names.txt").write_text("\n".join(f"[bold]digit {n}" for n in range(10)))
    done = command("run", "sample:digit_classifier", "seven.png", "--labels", "names.txt")
    assert done.lines[0].startswith("[bold]digit 7 ")


@pytest.mark.parametrize(
    ("options", "span"),
    [
        ("--range 0,1 --mean 0 --std 1", "0 to 1"),
        ("--range -1,1 --mean 0 --std 1 --size 4", "-1 to 1"),
        ("--range 0,255 --mean 5,1,0 --std 50,1,1 --channels RGB --size 4x2", "0 to 50"),
        ("--range 0,255 --mean 5,1,0 --std 50,1,1 --channels BGR", "-0.1 to 255"),
    ],
)
def test_preprocessing_options_reach_the_model(command, channel_means, options, span):
    assert command(*channel_means, "--task", "raw", *options.split()).lines == [f"y float32[1,3] {span}"]


def test_guesses_are_noted_apart_from_the_result(command, channel_means):
    done = command(*channel_means)
    assert "note: guessed preprocessing" in done.err
    assert "note" not in done.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mean grey", "--mean takes numbers"),
        ("--size big", "--size takes whole numbers"),
        ("--fit squish", "'stretch', 'crop', 'squash'"),
        ("--task poetry", "no task 'poetry'"),
        ("--backend abacus", "abacus"),
        ("--threads 0", "threads must be"),
        ("--labels absent.txt", "absent.txt"),
        ("--output result.doc", ".svg or .png"),
    ],
)
def test_a_wrong_option_is_explained(command, channel_means, options, message):
    done = command(*channel_means, *options.split())
    assert done.status == 1
    assert message in done.err


def test_a_model_of_the_users_needs_a_picture(command, channel_means):
    assert "no picture to run on" in command("run", "means.onnx").err
    assert command("run", "means.onnx", "sample:photo", "--backend", "reference").status == 0


def test_a_picture_that_the_model_made_is_saved_as_it_is(command):
    clean, noisy = (wb.samples.photo(noise)[200:264, 200:280] for noise in (0, 25))
    Image.fromarray(noisy).save("noisy.png")
    assert command("run", "sample:denoiser", "noisy.png", "-o", "clean.png").status == 0
    result = wb.read_image("clean.png")
    assert result.shape == clean.shape
    assert np.abs(result - clean.astype(int)).mean() < np.abs(noisy - clean.astype(int)).mean() / 2
    assert "end the name with .png" in command("run", "sample:denoiser", "noisy.png", "-o", "clean.doc").err
    assert "cannot write" in command("run", "sample:denoiser", "noisy.png", "-o", "absent/clean.png").err


def test_another_prediction_is_saved_as_a_drawing(command, channel_means):
    Path("names.txt").write_text("reddish\ngreenish\nbluish\n")
    assert command(*channel_means, "--task", "classification", "--labels", "names.txt", "-o", "bars.svg").status == 0
    assert "reddish" in Path("bars.svg").read_text("utf-8")


@pytest.mark.slow
def test_resnet_50_by_name_sees_a_macaw(command, corpus, hub):
    done = command("run", "hf://microsoft/resnet-50", corpus / "images" / "parrot.jpg")
    assert (done.status, done.lines[0].split()[0]) == (0, "macaw")
