"""Files of several frames, and files that only seem so."""

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

import workbench as wb
from tests.frames.made import greys, level, meter, write_animation, write_video

ANIMATIONS = ["a.gif", "a.png", "a.webp", "a.avif"]


@pytest.mark.parametrize("name", ANIMATIONS)
def test_each_frame_has_its_time(tmp_path, name):
    path = write_animation(tmp_path / name, greys(3), duration=[40, 200, 60], quality=100)
    for source in path, path.read_bytes():
        predictions = list(meter().stream(source))
        assert [each.value for each in predictions] == pytest.approx([20, 27, 34], abs=1.5)
        times = [(each.frame.number, each.frame.time, each.frame.duration) for each in predictions]
        assert times == [(0, 0, 0.04), (1, 0.04, 0.2), (2, 0.24, 0.06)]


def test_a_gif_with_no_delay_plays_as_in_a_browser(tmp_path):
    assert [each.frame.time for each in meter().stream(write_animation(tmp_path / "a.gif", greys(2)))] == [0, 0.1]


def test_the_stand_in_of_an_apng_is_no_frame(tmp_path):
    path = write_animation(tmp_path / "a.png", greys(3), default_image=True)
    assert [round(each.value) for each in meter().stream(path)] == [27, 34]


@pytest.mark.parametrize("name", [*ANIMATIONS, "a.tif", "a.mp4", "a.webm"])
def test_many_frames_are_never_taken_for_one_picture(tmp_path, name):
    path = tmp_path / name
    if path.suffix in (".mp4", ".webm"):
        write_video(path, greys(3), codec="libvpx-vp9")
    else:
        write_animation(path, greys(3))
    for source in path, path.read_bytes():
        with pytest.raises(wb.InputError, match=r"(3 frames|3 pages|is a video).*pipeline\.stream"):
            meter()(source)
    with pytest.raises(wb.InputError, match=r"pipeline\.stream"):
        wb.show(meter(), image=path)
    assert wb.calibrate(wb.Pipeline(wb.samples.denoiser(), threads=1), path, progress=False).count == 3


def test_an_evaluation_lists_an_animation_as_a_problem(tmp_path):
    for digit in range(2):
        (tmp_path / str(digit)).mkdir()
        Image.fromarray(wb.samples.digits().images[digit]).save(tmp_path / str(digit) / "still.gif")
    write_animation(tmp_path / "1" / "moving.gif", greys(2))
    pipeline = wb.Pipeline(wb.samples.digit_classifier(), backends=["reference"])
    problems = wb.evaluate(pipeline, tmp_path, progress=False).problems
    assert len(problems) == 1
    assert "moving.gif" in str(problems) and "2 frames" in str(problems)


def test_a_pil_image_is_the_frame_that_it_is_at(tmp_path):
    with Image.open(write_animation(tmp_path / "a.gif", greys(3))) as image:
        image.seek(2)
        assert round(meter()(image).value) == level(2)


def write_tiff(path, *pages):
    """Each page is a picture and its NewSubfileType, or None to leave that out."""
    with TiffImagePlugin.AppendingTiffWriter(path, new=True) as file:
        for picture, kind in pages:
            picture.save(file, "TIFF", tiffinfo={} if kind is None else {254: kind})
            file.newFrame()
    return path


def test_a_photo_with_a_preview_is_one_picture(tmp_path):
    photo = Image.fromarray(wb.samples.photo()[::4, ::4])
    small = photo.reduce(4)
    photo.save(tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[small])
    paths = [
        tmp_path / "phone.jpg",
        write_tiff(tmp_path / "after.tif", (photo, 0), (small, 1)),
        write_tiff(tmp_path / "before.tif", (small, 1), (photo, 0)),
        write_tiff(tmp_path / "unmarked.tif", (photo, None), (photo.reduce(2), None), (small, None)),
        write_tiff(tmp_path / "mask.tif", (photo, 0), (photo.convert("1"), 4)),
    ]
    for path in paths:
        assert np.abs(wb.read_image(path) - np.asarray(photo, int)).mean() < 12, path.name
        assert [each.frame.number for each in meter().stream(path)] == [None]


def test_pages_may_differ_in_size_and_depth_and_have_thumbnails(tmp_path):
    large = Image.new("L", (64, 48), 20)
    deep = Image.fromarray(np.full((24, 32), 90 * 257, np.uint16))
    path = write_tiff(tmp_path / "a.tif", (large, None), (large.reduce(8), 1), (deep, None), (large.reduce(4), 2))
    found = [(each.frame.number, each.frame.time, round(each.value)) for each in meter().stream(path)]
    assert found == [(0, None, 20), (1, None, 90), (2, None, 20)]
