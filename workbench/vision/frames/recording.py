"""Writing frames as a video or a GIF, one at a time. An old file is replaced only when the new one is whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from math import sqrt
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from workbench.errors import InputError, UnsupportedError
from workbench.tensors.types import Array
from workbench.vision.frames.ffmpeg import pyav
from workbench.writing import replacing

_H264 = "libx264", {"preset": "veryfast", "crf": "20", "bf": "0"}  # B-frames would upset uneven durations in an MP4
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "6", "crf": "28", "b": "0"}
_FORMATS = {".mp4": ("mp4", *_H264), ".mov": ("mov", *_H264), ".mkv": ("matroska", *_H264), ".webm": ("webm", *_VP9)}
ENDINGS = (*_FORMATS, ".gif")

_TICKS = 120_000  # a second; the frames of every usual rate, 29.97 and 23.976 too, last a whole number of them
_MOST_PIXELS = 4096 * 2304  # of H.264's level 5.1, beyond which hardware decoders give up
_LONGEST_SIDE = 4096
_BT709 = 1
_LIMITED_RANGE = 1
_SHORTEST_GIF_FRAME = 2  # hundredths of a second; browsers play a shorter one slowly
_LONGEST_GIF_FRAME = 65535


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Array, float], None]]:
    """Gives a function that adds an RGB picture for so many seconds. Each is fitted into the size of the first."""
    with replacing(path) as file:
        writer = _Gif(file) if path.suffix.lower() == ".gif" else _Video(file, path)
        size = None
        seconds = 0.0

        def add(pixels: Array, duration: float) -> None:
            nonlocal size, seconds
            size = size or _playable(pixels.shape[1], len(pixels))
            if pixels.shape[1::-1] != size:
                pixels = _fitted(pixels, size)
            writer.add(pixels, seconds, seconds + duration)
            seconds += duration

        try:
            yield add
            if size is None:
                raise InputError(f"there is no frame to write to {str(path)!r}")
            writer.finish()
        finally:
            writer.close()


def _playable(width: int, height: int) -> tuple[int, int]:
    zoom = min(1, sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    return max(int(width * zoom), 1), max(int(height * zoom), 1)


def _fitted(pixels: Array, size: tuple[int, int]) -> Array:
    """In its own proportions, in the middle of a black picture."""
    zoom = min(size[0] / pixels.shape[1], size[1] / len(pixels))
    width, height = (max(round(side * zoom), 1) for side in pixels.shape[1::-1])
    canvas = Image.new("RGB", size)
    canvas.paste(Image.fromarray(pixels).resize((width, height)), ((size[0] - width) // 2, (size[1] - height) // 2))
    return np.asarray(canvas)


class _Video:
    """8-bit 4:2:0 in BT.709, which every player takes. That needs even sides, so an odd one repeats its last pixels."""

    def __init__(self, file: Any, path: Path) -> None:
        self._av = pyav()
        self._path = path
        container_format, self._codec, self._options = _FORMATS[path.suffix.lower()]
        if self._codec not in self._av.codecs_available:
            raise UnsupportedError(f"this PyAV was built without {self._codec}; install its wheel, or write a .gif")
        # With its index at the front, a browser plays the file before it has all of it. To move the index there,
        # FFmpeg reads back what it wrote, so the file must have no buffer.
        flags = {"movflags": "+faststart"} if container_format in ("mp4", "mov") else {}
        self._container = self._av.open(file.raw, "w", container_format, container_options=flags)
        self._reformatter = self._av.video.reformatter.VideoReformatter()
        self._stream: Any = None
        self._durations: dict[int, int] = {}  # of the frames that the encoder still holds, by timestamp
        self._next_tick = 0

    def add(self, pixels: Array, start: float, end: float) -> None:
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        with self._reporting():
            self._stream = self._stream or self._new_stream(pixels, end - start)
            picture = self._reformatter.reformat(
                self._av.VideoFrame.from_ndarray(pixels, "rgb24"),
                format="yuv420p",
                dst_colorspace="ITU709",
                dst_color_range="MPEG",
                threads=1,
            )
            picture.time_base = Fraction(1, _TICKS)
            picture.pts = self._next_tick
            self._next_tick = max(round(end * _TICKS), picture.pts + _TICKS // 1000)  # Matroska counts milliseconds
            self._durations[picture.pts] = self._next_tick - picture.pts
            self._encode(picture)

    def finish(self) -> None:
        with self._reporting():
            self._encode(None)
            self._container.close()

    def close(self) -> None:
        with suppress(self._av.FFmpegError, OSError):
            self._container.close()

    def _new_stream(self, pixels: Array, duration: float) -> Any:
        rate = Fraction(1 / np.clip(duration, 1 / 240, 1)).limit_denominator(1001)  # only a hint; frames have times
        stream = self._container.add_stream(self._codec, rate, self._options)
        stream.height, stream.width = pixels.shape[:2]
        stream.pix_fmt = "yuv420p"
        stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS)
        stream.colorspace = stream.color_primaries = stream.color_trc = _BT709
        stream.color_range = _LIMITED_RANGE
        return stream

    def _encode(self, picture: Any) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except self._av.FFmpegError as problem:
            raise InputError(f"cannot write {str(self._path)!r}: {problem.strerror}") from problem


class _Gif:
    """Each frame has its own palette. Pillow's `save` would hold all the frames until the end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._hundredths = 0  # written so far

    def add(self, pixels: Array, start: float, end: float) -> None:
        hundredths = round(end * 100) - self._hundredths
        if hundredths < _SHORTEST_GIF_FRAME and self._hundredths:  # the next frame gets its time
            return
        hundredths = min(max(hundredths, _SHORTEST_GIF_FRAME), _LONGEST_GIF_FRAME)
        picture = Image.fromarray(pixels).quantize(method=Image.Quantize.FASTOCTREE)
        if not self._hundredths:
            self._file.writelines(GifImagePlugin.getheader(picture, info={"loop": 0})[0])
        pieces = GifImagePlugin.getdata(picture, duration=10 * hundredths, include_color_table=True)
        self._file.writelines(pieces)
        pieces.clear()  # the list lives on in a class of Pillow's, until the garbage collector runs
        self._hundredths += hundredths

    def finish(self) -> None:
        self._file.write(b";")

    def close(self) -> None:
        """It holds nothing open."""
