"""A new process's wait for its first result, and its peak memory, beside ONNX Runtime's. Needs the `test` extra.

    python -m benchmarks.start [MODEL]

The model defaults to ResNet-50, and both get it as one ONNX file. Each figure is the least of several processes.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import workbench as wb

PROGRAM = """
import sys, numpy as np
x = np.ones({}, np.float32)
{}
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
OURS = "import workbench as wb; wb.load(sys.argv[1]).compile().run(x)"
PEER = "import onnxruntime; s = onnxruntime.InferenceSession(sys.argv[1]); s.run(None, {s.get_inputs()[0].name: x})"


def process(line, path, shape=(1, 3, 224, 224), cache=None):
    """Seconds, and peak megabytes."""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    started = perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", PROGRAM.format(shape, line), path], env=environment)
    return perf_counter() - started, int(kilobytes) / 1e3


def main(name="hf://microsoft/resnet-50"):
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        wb.load(name).save(path)
        runs = {"empty kernel cache": [process(OURS, path, cache=Path(folder, cache)) for cache in "ab"]}
        turns = [[process(line, path, cache=Path(folder, "a")) for line in (OURS, PEER)] for _ in range(5)]
        runs["warm kernel cache"], runs["ONNX Runtime"] = zip(*turns, strict=True)
    least = {label: [min(column) for column in zip(*each, strict=True)] for label, each in runs.items()}
    peer_seconds, peer_megabytes = least["ONNX Runtime"]
    for label, (seconds, megabytes) in least.items():
        ratios = f"{seconds / peer_seconds:5.1f}x the time, {megabytes / peer_megabytes:.2f}x the memory"
        print(f"{label:20} {seconds:6.2f} s {megabytes:5.0f} MB  {ratios}")


if __name__ == "__main__":
    main(*sys.argv[1:])
