"""`workbench run` on a folder, a video or an animation."""

import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.frames.made import greys, level, means_model, noisy, write_animation, write_video


@pytest.fixture
def run(command):
    means_model().save("means.onnx")
    return lambda *arguments: command("run", "means.onnx", *arguments, "--backend", "reference", "--task", "raw")


def played(path):
    """Each frame's time, the whole duration, and the frames."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
        pictures = [frame.to_ndarray(format="rgb24") for frame in frames]
        return [frame.time for frame in frames], container.duration / 1e6, pictures


@pytest.mark.parametrize("rate", [25, Fraction(30000, 1001), Fraction(24000, 1001)])
def test_the_mp4_is_one_that_every_player_takes(run, rate):
    orange = np.full((75, 101, 3), (230, 120, 20), np.uint8)
    write_video("in.mp4", [orange] * 12, rate=rate, pixels="yuv444p")
    done = run("in.mp4", "-o", "out.mp4")
    assert (done.status, done.lines[0], len(done.lines)) == (0, "in.mp4, frame 0 at 0.000 s", 24)
    assert done.err.count("guessed preprocessing") == 1
    with av.open("out.mp4") as container:
        [stream] = container.streams
        assert (stream.codec_context.name, stream.pix_fmt, stream.width, stream.height) == ("h264", "yuv420p", 102, 76)
        assert (stream.frames, stream.average_rate) == (12, rate)
    content = Path("out.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    last = played("out.mp4")[2][-1]
    assert last[60, 60] == pytest.approx(orange[0, 0], abs=5)
    assert last[2:10, 2:60].mean() < 110  # the caption


@pytest.mark.parametrize("name", ["out.mp4", "out.MOV", "out.mkv", "out.webm", "out.gif"])
def test_uneven_times_and_a_phones_rotation_are_kept(run, name):
    times_ms = [0, 20, 300, 340, 1000]
    write_video("in.mp4", greys(4), times_ms=times_ms, prepare=lambda stream: stream.set_display_rotation(-90))
    assert run("in.mp4", "-o", name).status == 0
    times, duration, pictures = played(name)
    assert [*times, duration] == pytest.approx(np.divide(times_ms, 1000), abs=0.001)
    assert [picture[50, 20, 1] for picture in pictures] == pytest.approx([level(n) for n in range(4)], abs=4)
    assert pictures[0].shape == (64, 48, 3)


def test_a_fast_video_keeps_its_length_as_a_gif(run):
    write_video("in.mp4", greys(24), rate=120)
    assert run("in.mp4", "-o", "out.gif").status == 0
    with Image.open("out.gif") as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert min(durations) >= 20 and sum(durations) == pytest.approx(200, abs=10)


def test_an_animation_needs_no_pyav_unless_a_video_is_written(run, monkeypatch):
    write_animation("in.gif", greys(3))
    monkeypatch.setitem(sys.modules, "av", None)
    assert run("in.gif", "-o", "out.gif").status == 0
    assert "nn-workbench[video]" in run("in.gif", "-o", "out.mp4").err
    assert sorted(path.name for path in Path().iterdir()) == ["in.gif", "means.onnx", "out.gif"]


def test_a_folder_becomes_a_video_and_another_folder(run):
    Path("in/sub").mkdir(parents=True)
    Image.new("L", (64, 48), 200).save("in/a.jpg")
    Image.new("L", (30, 90), 200).save("in/sub/a.bmp")
    Path("in/bad.png").write_text("no")
    done = run("in", "-o", "out.mp4", "-o", "drawn", "--fps", 5)
    assert done.status == 1 and "skipped" in done.err and "bad.png" in done.err and "1 input could" in done.err
    times, duration, pictures = played("out.mp4")
    assert (times, duration) == ([0, 0.2], 0.4)
    assert pictures[1][40, 5, 0] < 10 < 190 < pictures[1][40, 32, 0]
    assert sorted(path.as_posix() for path in Path("drawn").rglob("*.*")) == ["drawn/a.jpg", "drawn/sub/a.bmp.png"]
    assert "would mix" in run("in", "-o", "in").err


def test_several_files_as_a_shell_lists_them(run):
    Path("in/sub").mkdir(parents=True)
    files = [Path("in/a.jpg").absolute(), "in/sub/a.jpg"]
    for file in files:
        Image.new("L", (64, 48), 200).save(file)
    done = run(*files, "-o", "drawn/")
    assert done.status == 0 and "sub/a.jpg" in done.out
    assert sorted(path.as_posix() for path in Path("drawn").rglob("*.*")) == ["drawn/a.jpg", "drawn/sub/a.jpg"]
    assert "would replace the input" in run(*files, "-o", "in").err
    assert "after --output" in run(files[0], "result.jpg").err


@pytest.mark.parametrize(("output", "written"), [("b.jpg", "b.jpg"), ("b.gif", "b.gif"), ("out/", "out/a.png")])
def test_one_picture_is_saved_with_its_result_as_many_are(run, output, written):
    Image.new("L", (64, 48), 200).save("a.png")
    assert run("a.png", "-o", output).status == 0
    with Image.open(written) as picture:
        assert picture.size == (64, 48)


@pytest.mark.parametrize("output", ["a.png", "./a.png", "."])
def test_a_result_never_replaces_its_picture(run, output):
    Image.new("L", (64, 48), 200).save("a.png")
    before = Path("a.png").read_bytes()
    assert run("a.png", "-o", output).status == 1
    assert Path("a.png").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.mp4 -o ./in.mp4", "also an input"),
        ("in.mp4 -o link.mp4", "also an input"),
        (". -o old.mp4", "also an input"),
        ("cut.mkv -o old.mp4", "cut short"),
        ("cut.mkv -o old.gif", "cut short"),
        ("in.mp4 -o old.mp4 --fit squish", "stretch"),
        ("in.mp4 -o old.mp4 -o one.png", "cannot save many frames"),
        ("in.mp4 -o old.mp4 -o absent/new.mp4", "no folder"),
        ("in.mp4 -o old.mp4 --fps 0", "--fps"),
    ],
)
def test_a_failure_changes_no_file(run, arguments, message):
    write_video("in.mp4", greys(3))
    Path("link.mp4").hardlink_to("in.mp4")
    whole = Path(write_video("cut.mkv", noisy(30))).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) // 2])
    Path("old.mp4").write_text("old")
    Path("old.gif").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(*arguments.split())
    assert done.status == 1 and message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
