"""Small videos and animations whose frames can be told apart, and a pipeline that says which it saw."""

from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image

import workbench as wb


def level(number):
    """The grey of a frame."""
    return 20 + 7 * number % 220


def greys(count, height=48, width=64):
    return [np.full((height, width, 3), level(number), np.uint8) for number in range(count)]


def mean_level(raw):
    return float(raw.values[0].mean())


@cache
def means_model():
    b = wb.Builder()
    return b.build(b.flatten(b.global_average_pool(b.input("x", [1, 3, 8, 8]))).named("y"))


def meter(decode=mean_level):
    """Its prediction's `value` is the picture's mean level."""
    settings = {"fit": "stretch", "range": (0, 255), "mean": 0, "std": 1}
    return wb.Pipeline(means_model(), decode=decode, backends=["reference"], **settings)


def write_video(path, pictures, *, rate=25, times_ms=None, codec="libx264", prepare=None, pixels="yuv420p", **options):
    """`times_ms` has one more entry than `pictures`, for the end. `options` are the container's."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, {"g": "10", "crf": "10"} if codec.startswith("lib") else {})
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = pixels
        stream.thread_count = 1
        if times_ms:
            stream.codec_context.time_base = Fraction(1, 1000)
            stream.max_b_frames = 0
        if prepare:
            prepare(stream)
        packets = []
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = times_ms[number] if times_ms else number
            packets += stream.encode(frame)
        for packet in packets + stream.encode(None):
            if times_ms:
                packet.duration = times_ms[times_ms.index(packet.pts) + 1] - packet.pts
            container.mux(packet)
    return path


def write_animation(path, pictures, **options):
    first, *rest = map(Image.fromarray, pictures)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def noisy(count):
    """Frames that take about the same number of bytes each."""
    return list(np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8))
