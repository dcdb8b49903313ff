"""Reading videos as cameras and editors write them."""

import select
import socket
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

import workbench as wb
from tests.frames.made import greys, meter, noisy, write_video
from workbench.vision.frames.seeking import Seeker
from workbench.vision.frames.sources import items_of

KINDS = [
    ("a.mp4", "libx264"),
    ("a.mkv", "libx264"),
    ("a.ts", "libx264"),
    ("a.avi", "libx264"),
    ("a.flv", "libx264"),
    ("a.h264", "libx264"),
    ("a.webm", "libvpx-vp9"),
    ("b.avi", "mpeg4"),
    ("a.mpg", "mpeg2video"),
    ("a.wmv", "wmv2"),
]


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_each_frame_comes_once_with_its_time_and_can_be_sought(tmp_path, name, codec):
    path = write_video(tmp_path / name, greys(30), codec=codec)
    predictions = list(meter().stream(path))
    with av.open(str(path)) as container:
        decoded = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert np.array_equal([each.image for each in predictions], decoded)
    assert [each.frame.time for each in predictions] == pytest.approx(np.arange(30) / 25)
    assert [each.frame.duration for each in predictions] == pytest.approx([0.04] * 30)
    seeker = Seeker(items_of(path))
    assert len(seeker) == 30
    for position in 29, 13, 14, 17, 9, 10, 0, 28:
        frame, pixels = seeker.read(position)
        assert (frame.number, frame.time) == (position, pytest.approx(position / 25))
        assert np.array_equal(pixels, predictions[position].image)
    seeker.close()


def test_a_variable_rate_and_a_late_start(tmp_path):
    path = write_video(tmp_path / "a.mp4", greys(4), times_ms=[500, 520, 800, 833, 1500])
    frames = [each.frame for each in meter().stream(path.read_bytes())]
    assert [each.time for each in frames] == pytest.approx([0, 0.02, 0.3, 0.333])
    assert [each.duration for each in frames] == pytest.approx([0.02, 0.28, 0.033, 0.667])


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_phones_video_is_turned_upright(tmp_path, degrees, is_mirrored):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255
    path = write_video(
        tmp_path / "a.mov", [stored], prepare=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored)
    )
    [prediction] = meter().stream(path)
    turned = np.rot90(stored, degrees // 90)  # anticlockwise, as FFmpeg counts
    assert np.array_equal(prediction.image > 128, (turned[:, ::-1] if is_mirrored else turned) > 128)


def test_wide_pixels_become_square_and_odd_sizes_stay(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    [wide] = meter().stream(write_video(tmp_path / "a.mp4", greys(1), prepare=widen))
    [odd] = meter().stream(write_video(tmp_path / "b.mp4", greys(1, 33, 47), pixels="yuv444p10le"))
    assert (wide.image.shape, odd.image.shape) == ((48, 96, 3), (33, 47, 3))


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})])
def test_a_video_that_is_cut_short_gives_its_frames_and_then_says_so(tmp_path, name, options):
    path = write_video(tmp_path / name, noisy(40), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    seen = []
    with pytest.raises(wb.InputError, match=f"{name}.* is cut short"):
        seen.extend(meter().stream(path))
    assert 10 < len(seen) < 30


def test_sound_that_outlasts_the_pictures_is_no_damage(tmp_path):
    def write(path, has_pictures):
        with av.open(str(path), "w") as container:
            sound = container.add_stream("pcm_s16le", 8000, layout="mono")
            if has_pictures:
                video = container.add_stream("libx264", 25, width=64, height=48)
                container.mux(video.encode(av.VideoFrame.from_ndarray(greys(1)[0])) + video.encode(None))
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.int16), "s16", "mono")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence) + sound.encode(None))
        return path

    assert len(list(meter().stream(write(tmp_path / "a.mkv", True)))) == 1
    with pytest.raises(wb.InputError, match="sound alone"):
        list(meter().stream(write(tmp_path / "b.mkv", False)))


@pytest.mark.parametrize("name", ["list.m3u8", "list.mp4", "list.ffconcat"])
def test_a_playlist_opens_neither_a_file_nor_an_address(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.ts", greys(3))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        for target in "other.ts", address:
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
            for text in playlist, f"ffconcat version 1.0\nfile '{target}'\n":
                (tmp_path / name).write_text(text)
                with pytest.raises(wb.InputError, match="Playlists are not followed"):
                    list(meter().stream(name))
        with pytest.raises(wb.InputError, match="address is never opened"):
            meter().stream(address)
        assert select.select([server], [], [], 0)[0] == []


def test_without_pyav_the_message_names_the_extra(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", greys(2))
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(wb.UnsupportedError, match=r"nn-workbench\[video\]"):
        list(meter().stream(path))
