"""How much of the machine `wb.evaluate` uses, and whether its memory grows with the data.

    python -m benchmarks.evaluation rate [MODEL]
    python -m benchmarks.evaluation memory [MODEL]

The images are 500 x 375 JPEGs, the commonest size in ImageNet, cut from the sample photo.
"""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from PIL import Image

import workbench as wb
from workbench.machine import available_threads, peak_memory

MODEL = "hf://timm/resnet18.a1_in1k"
DIFFERENT = 100  # the rest are links to these


def write_images(folder, count):
    rng, photo, paths = np.random.default_rng(0), Image.fromarray(wb.samples.photo(noise=5)), []
    for number in range(count):
        paths.append(path := folder / f"{number % 1000:03}" / f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < DIFFERENT:
            left, top = rng.integers(12), rng.integers(225)
            photo.crop((left, top, left + 500, top + 375)).save(path, quality=90)
        else:
            os.link(paths[number % DIFFERENT], path)
    return paths


def seconds_each(work, items):
    started = perf_counter()
    for item in items:
        work(item)
    return (perf_counter() - started) / len(items)


def at_once(measure, count):
    """The mean of each figure that `measure` gives, in `count` processes that run side by side."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    for _ in range(count):
        context.Process(target=lambda: results.put(measure())).start()
    return [mean(each) for each in zip(*[results.get() for _ in range(count)], strict=True)]


def rate(folder, name=MODEL):
    """The bound is every core working all the time at the speed that one has alone, on nothing but the two stages.

    Cores that share a cache, or a physical core, cannot reach that. So the stages are timed on all cores at once too.
    """
    model, paths, cores = wb.load(name), write_images(folder / "images", 1000), available_threads()
    alone = wb.Pipeline(wb.load(name), threads=1)  # a second model, or its packed weights would serve the evaluation
    prepared = alone.preprocess(paths[0])

    def stages():
        alone.run(prepared)
        return seconds_each(alone.preprocess, paths[:DIFFERENT]), seconds_each(alone.run, [prepared] * DIFFERENT)

    def bounds():
        return *stages(), sum(at_once(stages, cores))

    before, evaluate, started = bounds(), wb.evaluate, perf_counter()
    evaluation = evaluate(wb.Pipeline(model), folder / "images", output=folder / "rows.csv", progress=False)
    reached = evaluation.images / (perf_counter() - started)
    decoding, inference, crowded = map(mean, zip(before, bounds(), strict=True))
    bound, together = cores / (decoding + inference), cores / crowded
    print(f"on one core: decoding {decoding * 1e3:.2f} ms, inference {inference * 1e3:.2f} ms")
    print(f"wb.evaluate on {cores}, from call to figures: {reached:.0f} images/s")
    print(f"{reached / together:.1%} of the {together:.0f} that the stages reach in a process on each core")
    print(f"{reached / bound:.1%} of the bound of {bound:.0f}; the target is 85%")
    return evaluation.problems.rows or reached < 0.85 * bound


def memory(folder, name=MODEL):
    """Each count runs in a process of its own."""
    peaks = []
    for count in (1000, 10_000):
        write_images(images := folder / str(count), count)
        command = [sys.executable, "-m", "benchmarks.evaluation", "peak", str(images), name]
        peaks.append(float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
        print(f"{count:6,} images: a peak of {peaks[-1]:.0f} MB", flush=True)
    print(f"{peaks[1] / peaks[0] - 1:+.1%}; the limit is 10%")
    return peaks[1] > 1.1 * peaks[0]


def peak(folder, images, name):
    evaluation = wb.evaluate(wb.load(name), images, output=folder / "rows.csv", progress=False)
    print(peak_memory() / 1e6)
    return evaluation.problems.rows


if __name__ == "__main__":
    measure, *arguments = sys.argv[1:] or ["rate"]
    with TemporaryDirectory() as scratch:
        sys.exit(bool({"rate": rate, "memory": memory, "peak": peak}[measure](Path(scratch), *arguments)))
