"""How the cpu backend follows sizes and cores, each as a ratio within one run. It needs Linux.

    python -m benchmarks.growth [batch] [pixels] [arena] [crowding] [idle] [peak] [planning [MODEL N,C,H,W]]

For the share of AVX2's peak, run `peak` with NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma.
"""

import os
import sys
import tracemalloc
from statistics import median
from time import perf_counter, process_time, sleep

import numpy as np

import workbench as wb
from benchmarks.networks import mobilenet_v2
from benchmarks.timing import least_times
from workbench.backends.cpu.peaks import measure_peaks

RESNET = "hf://microsoft/resnet-50"


def runner(model, *shape, **options):
    x, session = wb.random_tensor(shape, "float32", low=0, high=1), model.compile(**options)
    session.run(x)
    return session, lambda: session.run(x)


def batch():
    for model in (wb.load(RESNET), mobilenet_v2(None)):
        times = least_times({count: runner(model, count, 3, 224, 224)[1] for count in (1, 16)})
        print(f"{model.name}: an image in a batch of 16 takes {times[16] / 16 / times[1]:.2f}x the time of one alone")


def pixels():
    for model in (wb.samples.denoiser(), mobilenet_v2(size=None)):
        runs, peaks = {}, {}
        for scale, size in ((1, (384, 512)), (10, (960, 2048))):
            tracemalloc.start()
            _, runs[scale] = runner(model, 1, 3, *size)
            peaks[scale] = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        times = least_times(runs)
        print(f"{model.name}: 10x the pixels, {times[10] / times[1]:.1f}x time, {peaks[10] / peaks[1]:.1f}x memory")


def arena():
    for model in (wb.load(RESNET), mobilenet_v2(), wb.load("hf://google/vit-base-patch16-224")):
        plan = runner(model, 1, 3, 224, 224)[0].plan
        alive = np.array(plan.live_bytes())
        print(f"{model.name}: the arena is {plan.arena_bytes / alive.max():.2f}x the most that is alive at once")


def crowding():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    for model in (wb.load(RESNET), mobilenet_v2()):
        times = least_times({count: runner(model, 1, 3, 224, 224, threads=count)[1] for count in (1, 4)})
        print(f"{model.name}: 4 threads on one core take {times[4] / times[1]:.2f}x the time of 1")
    os.sched_setaffinity(0, cores)


def idle():
    session, _ = runner(mobilenet_v2(), 1, 3, 224, 224, threads=4)
    sleep(0.3)  # NumPy's own threads spin for a while
    started = process_time()
    sleep(1)
    print(f"{session}: {100 * (process_time() - started):.2f}% of a core while idle")


def peak():
    for winograd in (True, False):
        session, run = runner(wb.load(RESNET), 1, 3, 224, 224, threads=1, winograd=winograd)
        rate = 2 * sum(step.macs for step in session.plan.steps) / least_times({0: run})[0]
        most = measure_peaks(1).flops
        print(f"ResNet-50, {winograd=}: {rate / 1e9:.0f} GFLOP/s, {rate / most:.0%} of the measured {most / 1e9:.0f}")


def planning(path=None, shape="1,3,224,224"):
    model, (*others, width) = wb.load(path) if path else mobilenet_v2(size=None), map(int, shape.split(","))
    session, _ = runner(model, *others, width)
    extra = []
    for wider in range(width + 32, width + 32 * 13, 32):
        x, stamps = np.ones((*others, wider), np.float32), [perf_counter()]
        for _ in range(2):
            session.run(x)
            stamps.append(perf_counter())
        extra.append(1e3 * (2 * stamps[1] - stamps[0] - stamps[2]))
    print(f"{model.name}: a new size costs {median(extra):.0f} ms (median of {len(extra)}; at most {max(extra):.0f})")


if __name__ == "__main__":
    known = {each.__name__: each for each in (batch, pixels, arena, crowding, idle, peak, planning)}
    words = sys.argv[1:] or list(known)
    for word in filter(known.__contains__, words):
        known[word](*(words[words.index(word) + 1 :] if word == "planning" else ()))
