"""Latency beside ONNX Runtime and OpenVINO, as ratios from one run. Needs the `test` extra.

    python -m benchmarks.speed [--threads N] [MODEL...]

The models default to two ResNets and ViT-base from huggingface.co, and a MobileNetV2 with random weights. The peers get
each as ONNX.
"""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import workbench as wb
from benchmarks.networks import mobilenet_v2
from benchmarks.timing import least_times

VIT = "hf://google/vit-base-patch16-224"


def peers(path, feed, threads):
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None
    import openvino

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(x.shape) for name, x in feed.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return {"ONNX Runtime": lambda: session.run(None, feed), "OpenVINO": lambda: request.infer(feed, share_inputs=True)}


def race(path, threads):
    """The faster peer's time over ours, for an ONNX file. An open batch is 1, and any other open size 224."""
    model = wb.load(path)
    shapes = {x.name: [size or (224 if axis else 1) for axis, size in enumerate(x.shape)] for x in model.inputs}
    feed = {name: np.random.default_rng(0).random(shape, np.float32) for name, shape in shapes.items()}
    with model.compile(threads=threads) as session:
        runs = peers(path, feed, threads) | {"ours": lambda: session.run(feed)}
        want = runs["ONNX Runtime"]()[0]
        np.testing.assert_allclose(runs["ours"]()[0], want, rtol=0, atol=1e-3 * np.abs(want).max())
        times = least_times(runs)
    ratio = min(times["ONNX Runtime"], times["OpenVINO"]) / times["ours"]
    row = "  ".join(f"{name} {1e3 * seconds:.2f} ms" for name, seconds in times.items())
    print(f"{model.name:30} {row}  {ratio:.2f}x the faster peer", flush=True)
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("models", nargs="*")
    arguments = parser.parse_args()
    for name in arguments.models or ["hf://microsoft/resnet-50", "hf://timm/resnet18.a1_in1k", VIT, None]:
        model = wb.load(name) if name else mobilenet_v2()
        with TemporaryDirectory() as folder:
            model.save(path := Path(folder, f"{Path(model.name).name}.onnx"))
            race(path, arguments.threads)
