"""`pipeline.stream` over a video of 300 frames, against the rate that decoding and inference allow; and its memory.

    python -m benchmarks.video [--frames 300] [--rounds 1] [MODEL]

The video is H.264 at 1280 x 720, made once in the user's cache folder. The model is ResNet-50 from huggingface.co,
unless another is named. It needs the extra `video`.

Two things are timed alone: *decoding*, which is a bare PyAV loop to RGB on one thread, and *inference*, which is
`session.run` on an input that is ready. The bound is the rate if nothing else took any time and the two overlapped
perfectly. A frame then takes the longest of

- the decoding,
- the inference, and
- the time of both on all cores: (decoding + inference x the session's threads) / cores.

Resizing, scaling and reading the outputs are not in the bound, so the stream has to hide them. That needs a spare
core. The second share, which is not the target, counts preprocessing as a part of decoding.
"""

import argparse
import sys
from collections import deque
from time import perf_counter

import av
import numpy as np
import platformdirs
from PIL import Image

import workbench as wb
from workbench.machine import available_threads, memory_held
from workbench.writing import replacing

FOLDER = platformdirs.user_cache_path("nn-workbench") / "video"
WIDTH = 1280
HEIGHT = 720
RUNS = 100  # of the session alone, in a round
LEAST_SHARE = 0.85
MOST_GROWTH = 20e6  # bytes; keeping 300 frames would take 830 MB


def video_of(frames):
    """A slow pan over the sample photo, with the grain of a camera."""
    path = FOLDER / f"pan-{frames}.mp4"
    if path.exists():
        return path
    FOLDER.mkdir(parents=True, exist_ok=True)
    scene = np.asarray(Image.fromarray(wb.samples.photo(noise=4)).resize((WIDTH + frames, HEIGHT + 2 * frames)))
    with replacing(path) as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast"}, width=WIDTH, height=HEIGHT)
        for at in range(frames):
            view = scene[2 * at : 2 * at + HEIGHT, at : at + WIDTH]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view.copy(), "rgb24")))
        container.mux(stream.encode(None))
    return path


def decoded(path):
    reformatter = av.video.reformatter.VideoReformatter()
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        for frame in container.decode(video=0):
            yield reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()


def seconds_each(items, count):
    started = perf_counter()
    deque(items, maxlen=0)
    return (perf_counter() - started) / count


def noting_memory(predictions, held):
    for prediction in predictions:
        if prediction.frame.number % 5 == 0:
            held.append(memory_held())
        yield prediction


def least_seconds(decoding, inference, threads):
    return max(decoding, inference, (decoding + inference * threads) / available_threads())


def measure(pipeline, path, frames, rounds):
    """Prints the best round of each, and returns whether the targets are met."""
    session = pipeline.session
    picture = next(decoded(path))
    feeds = pipeline(picture).feeds
    runs = min(RUNS, frames)
    times = []
    growths = []
    for _ in range(rounds):
        held = []
        decoding = seconds_each(decoded(path), frames)
        preprocessing = seconds_each((pipeline.preprocess(picture) for _ in range(runs)), runs)
        inference = seconds_each((session.run(feeds) for _ in range(runs)), runs)
        streaming = seconds_each(noting_memory(pipeline.stream(path), held), frames)
        times.append((decoding, preprocessing, inference, streaming))
        third = max(len(held) // 3, 1)
        growths.append(max(held[-third:]) - max(held[:third]))
    decoding, preprocessing, inference, streaming = np.min(times, axis=0)
    bound = least_seconds(decoding, inference, session.threads)
    looser = least_seconds(decoding + preprocessing, inference, session.threads)
    print(
        f"threads={session.threads}: decoding {decoding * 1e3:.1f} ms, inference {inference * 1e3:.1f} ms, "
        f"bound {1 / bound:.1f} frames/s, stream {1 / streaming:.1f} frames/s ({bound / streaming:.0%}); "
        f"{looser / streaming:.0%} if its {preprocessing * 1e3:.1f} ms of preprocessing count; "
        f"memory from the first third to the last {max(growths) / 1e6:+.1f} MB"
    )
    return bound / streaming >= LEAST_SHARE and max(growths) <= MOST_GROWTH


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default="hf://microsoft/resnet-50")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    path = video_of(arguments.frames)
    model = wb.load(arguments.model)
    print(f"{model.name}, {arguments.frames} frames of {WIDTH} x {HEIGHT}, {available_threads()} cores")
    pipelines = (wb.Pipeline(model, threads=threads) for threads in sorted({1, available_threads()}))
    are_met = [measure(pipeline, path, arguments.frames, arguments.rounds) for pipeline in pipelines]
    return not all(are_met)


if __name__ == "__main__":
    sys.exit(main())
