"""What a call costs beyond its kernels, and what profiling adds. Needs the `test` extra, for ONNX Runtime.

    python -m benchmarks.overhead [MOBILENET_V2_FILE]

Without a file, the MobileNetV2 has random weights. Whatever is compared takes turns, so that both meet the same noise.
"""

import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter_ns

import numpy as np

import workbench as wb
from benchmarks.networks import mobilenet_v2
from workbench.analysis.benchmark.measure import random_inputs


def time_ns(function, calls=1):
    started = perf_counter_ns()
    for _ in range(calls):
        function()
    return (perf_counter_ns() - started) / calls


def onnx_runtime(model):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with TemporaryDirectory() as folder:
        model.save(Path(folder, "model.onnx"))
        return onnxruntime.InferenceSession(Path(folder, "model.onnx"), options, providers=["CPUExecutionProvider"])


def one_node():
    """Squares four numbers, so that all the time is overhead."""
    b = wb.Builder()
    source = b.input("x", (1, 1, 1, 4))
    model, x = b.build((source * source).named("y")), np.float32([[[[1, 2, 3, 4]]]])
    ours, theirs = np.zeros_like(x), np.zeros_like(x)
    session, peer, feed = model.compile(backends=["cpu"]), onnx_runtime(model), {"x": x}
    call, binding = session.bind(feed, {"y": ours}, False, False), peer.io_binding()
    binding.bind_input("x", "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, x.dtype, x.shape, theirs.ctypes.data)
    ways = {
        "bound call": call.run,
        "bound call, ONNX Runtime": lambda: peer.run_with_iobinding(binding),
        "session.run": lambda: session.run(feed),
        "session.run, ONNX Runtime": lambda: peer.run(None, feed),
    }
    rounds = [[time_ns(way, 1000) for way in ways.values()] for _ in range(31)]
    assert ours.ravel().tolist() == theirs.ravel().tolist() == [1, 4, 9, 16]
    for label, times in zip(ways, zip(*rounds, strict=True), strict=True):
        yield f"one node, {label}", median(times) / 1000, "µs", 10 if label == "bound call" else None
    yield "one node, bound call over ONNX Runtime's", median(each[0] / each[1] for each in rounds), "", None


def profiling(model, threads, rounds=100, runs=3):
    """Both kinds of run are on the same buffers, and follow a run that is not timed."""
    session, feed = model.compile(backends=["cpu"], threads=threads), random_inputs(model.inputs, seed=0)
    results = session.run(feed)
    call = session.bind(feed, dict(zip(results.names, results, strict=True)), False, False)
    plain, slowdowns, gaps = [], [], []
    for _ in range(rounds):
        plain.append(median([time_ns(call.run) for _ in range(1 + runs)][1:]))
        profile = call.profile(runs)
        slowdowns.append(median(profile.run_ns) / plain[-1] - 1)
        gaps.append(1 - sum(map(sum, profile.step_ns().values())) / sum(profile.run_ns))
    label = f"MobileNetV2, {threads} thread{'s' * (threads > 1)}"
    yield f"{label}, a run", median(plain) / 1e6, "ms", None
    yield f"{label}, slowed by profiling", 100 * median(slowdowns), "%", 2
    yield f"{label}, wall time in no step", 100 * abs(median(gaps)), "%", 3


def main(paths):
    model, missed = wb.load(paths[0]) if paths else mobilenet_v2(), False
    for measures in (one_node(), profiling(model, 1), profiling(model, 2)):
        for label, value, unit, limit in measures:
            verdict = "" if limit is None else f"{'under' if value < limit else 'OVER'} {limit}"
            print(f"{label:48}{value:8.2f} {unit:3}{verdict}", flush=True)
            missed |= limit is not None and value >= limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
