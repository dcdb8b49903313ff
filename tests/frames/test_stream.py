"""`pipeline.stream` over folders, lists and iterators: order, skipping, laziness, and how it ends."""

import gc
import io
import itertools
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence

import workbench as wb
from tests.frames.made import greys, level, mean_level, meter, write_animation, write_video
from tests.vision.made import answering


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("workbench-stream")]


def values(predictions):
    return [round(prediction.value) for prediction in predictions]


def save(path, number):
    path.parent.mkdir(exist_ok=True)
    Image.new("L", (9, 7), level(number)).save(path, "PNG")
    return path


def test_a_folder_comes_in_natural_order_without_its_clutter(tmp_path):
    names = ["a2.png", "A10.PNG", "b.jpg", "day 9/1.png", "day 10/1.png"]
    for number, name in enumerate(names):
        save(tmp_path / name, number)
    for name in ".DS_Store", "._a2.png", "Thumbs.db", "a2.txt", "__MACOSX/b.png", ".ipynb_checkpoints/b.png":
        save(tmp_path / name, 9)
    predictions = list(meter().stream(tmp_path))
    assert [each.frame.path for each in predictions] == [tmp_path / name for name in names]
    assert values(predictions) == [level(number) for number in range(5)]
    assert {(each.frame.number, each.frame.time) for each in predictions} == {(None, None)}


def test_a_folder_gives_all_frames_of_its_animations_and_videos(tmp_path):
    write_animation(tmp_path / "1.gif", greys(2), duration=50)
    write_video(tmp_path / "2.MP4", greys(2))
    save(tmp_path / "3.png", 0)
    captions = [each.frame.caption(tmp_path) for each in meter().stream(tmp_path)]
    frames = ["1.gif, frame 0 at 0.000 s", "1.gif, frame 1 at 0.050 s"]
    assert captions == [*frames, "2.MP4, frame 0 at 0.000 s", "2.MP4, frame 1 at 0.040 s", "3.png"]


@pytest.mark.parametrize("name", ["2.png", "2.mp4"])
@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n" + bytes(30)])
def test_a_bad_file_is_named_and_the_rest_go_on(tmp_path, name, content):
    save(tmp_path / "1.png", 0)
    (tmp_path / name).write_bytes(content)
    save(tmp_path / "3.png", 1)
    stream = meter().stream(tmp_path)
    with pytest.warns(UserWarning, match=name) as warned:
        predictions = list(stream)
    assert [each.frame.item for each in predictions] == [0, 2]
    assert [name in problem for problem in stream.problems] == [True]
    assert warned[0].filename == __file__


@pytest.mark.filterwarnings("ignore:.*goes on")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent", "no file or folder 'absent'"),
        (".", "no pictures or videos"),
        (["absent.png"], "no picture could be read.*absent.png"),
        (3, "of type int"),
        ([None], "picture 0: .* not NoneType"),
        (np.zeros((2, 3, 9, 9), np.uint8), "channels first"),
    ],
)
def test_a_source_with_no_picture_is_an_error(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(wb.InputError, match=message):
        list(meter().stream(source))


def test_every_form_of_picture_and_a_stack(tmp_path):
    files = [save(tmp_path / f"{number}.png", number) for number in range(5)]
    with Image.open(files[4]) as image:
        mixed = [files[0], str(files[1]), files[2].read_bytes(), io.BytesIO(files[3].read_bytes()), image, greys(6)[5]]
        assert values(meter().stream(mixed)) == [level(number) for number in range(6)]
    assert values(meter().stream(np.stack(greys(3)))) == [20, 27, 34]
    assert values(meter().stream(greys(1)[0])) == [20]
    assert values(meter().stream([])) == []


def test_an_iterator_may_reuse_its_buffer_its_image_or_its_file(tmp_path):
    def camera():
        buffer = np.empty((8, 8, 3), np.uint8)
        for number in range(9):
            buffer[:] = level(number)
            yield buffer

    wanted = [level(number) for number in range(9)]
    assert values(meter().stream(camera())) == wanted
    assert values(meter().stream(save(tmp_path / "latest.png", number) for number in range(9))) == wanted
    with Image.open(write_animation(tmp_path / "a.gif", greys(9))) as image:
        assert values(meter().stream(ImageSequence.Iterator(image))) == wanted
        assert values(meter().stream(image)) == wanted


def test_the_users_code_runs_on_the_users_thread():
    threads = set()

    def note(thing):
        threads.add(threading.current_thread())
        return thing

    assert len(list(meter(lambda raw: mean_level(note(raw))).stream(map(note, greys(6))))) == 6
    assert threads == {threading.current_thread()}


def test_an_endless_source_is_read_lazily_and_nothing_is_kept():
    taken = itertools.count()
    stream = meter().stream(greys(1)[0] for _ in taken)
    assert next(taken) == 0
    pictures = [weakref.ref(prediction.image) for prediction in itertools.islice(stream, 50)]
    assert next(taken) <= 56
    assert sum(picture() is not None for picture in pictures) <= 2
    stream.close()


def test_the_next_frame_is_read_while_the_model_runs(tmp_path):
    pipeline = meter()
    second_is_read = threading.Event()
    preprocess, run = pipeline.preprocess, pipeline.run

    def noting(pixels):
        if pixels.mean() > level(0) + 3:
            second_is_read.set()
        return preprocess(pixels)

    pipeline.preprocess = noting
    pipeline.run = lambda prepared: second_is_read.wait(20) and run(prepared)
    assert len(list(pipeline.stream(write_video(tmp_path / "a.mp4", greys(3))))) == 3


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("ending", ["break", "error", "ctrl-c", "decode"])
def test_it_leaves_no_thread_however_it_ends(tmp_path, ending):
    def decode(raw):
        if raw.frame.number == 2 and ending == "decode":
            raise ZeroDivisionError
        if raw.frame.number == 2 and ending == "ctrl-c":
            signal.raise_signal(signal.SIGINT)

    video = write_video(tmp_path / "a.mp4", greys(30))
    gc.disable()
    try:
        for prediction in meter(decode).stream(video):
            assert len(stream_threads()) == 2
            if prediction.frame.number == 2 and ending == "break":
                break
            if prediction.frame.number == 2:
                raise LookupError
    except (KeyboardInterrupt, LookupError):
        pass
    except ZeroDivisionError as problem:
        assert "a.mp4, frame 2" in problem.__notes__[0]
    finally:
        gc.enable()
    assert prediction.frame.number <= 2
    assert not stream_threads()


def test_results_come_before_the_error_of_their_source():
    def failing():
        yield from greys(3)
        raise OSError("unplugged")

    seen = []
    with pytest.raises(OSError, match="unplugged"):
        seen.extend(meter().stream(failing()))
    assert values(seen) == [20, 27, 34]
    assert not stream_threads()


def test_a_nan_ends_the_stream_and_names_its_picture():
    pipeline = wb.Pipeline(answering((1, 3, 8, 8), [[np.nan, 1]]), "raw", backends=["reference"])
    with pytest.raises(wb.ModelError, match=r"picture 0: .*NaN"):
        list(pipeline.stream(greys(9)))
    assert not stream_threads()


@pytest.mark.slow
def test_python_exits_with_a_stream_half_read(tmp_path):
    video = write_video(tmp_path / "a.mp4", greys(30))
    code = f"from tests.frames.made import meter; stream = meter().stream({str(video)!r}); next(stream)"
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True, timeout=90)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_later_frames_of_a_video_run_side_by_side_and_come_in_order(tmp_path):
    videos = [write_video(tmp_path / name, greys(40)) for name in ("a.mp4", "b.mp4")]
    alone, shared = meter(), meter()
    alone.threads, shared.threads = 1, 2
    seen = []
    for prediction in shared.stream(videos):
        seen.append((prediction.value, any("beside" in thread.name for thread in stream_threads())))
    assert [value for value, _ in seen] == [prediction.value for prediction in alone.stream(videos)]
    assert (seen[0][1], seen[17][1]) == (False, True)
    assert stream_threads() == []
