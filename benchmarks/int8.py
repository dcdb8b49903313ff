"""Our int8 ResNet-50 against ONNX Runtime's quantization of it, and against float. Needs the `test` extra.

    python -m benchmarks.int8 [accuracy] [speed]

Both quantizers calibrate on the same pictures, and each model runs in its maker's runtime, on other pictures. The error
is the size of the difference from ONNX Runtime's float logits, as a fraction of their size.
"""

import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
from llvmlite.binding import get_host_cpu_features
from onnxruntime import quantization
from skimage import data

import workbench as wb

MODEL = "hf://microsoft/resnet-50"
# Those that come with scikit-image, so that nothing is downloaded. matplotlib's portrait joins the second group.
CALIBRATION = ("astronaut", "coffee", "rocket", "brick", "coins", "hubble_deep_field", "grass", "page")
HELD_OUT = ("chelsea", "camera", "retina", "immunohistochemistry", "gravel", "moon", "clock", "colorwheel")


def views(pipeline, pictures):
    """Each picture whole, and its top left and bottom right two thirds."""
    for picture in pictures:
        height, width = (side // 3 for side in picture.shape[:2])
        for part in (picture, picture[:-height, :-width], picture[height:, width:]):
            yield pipeline.preprocess(part).feeds


def peer(path):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")  # or its sums saturate without VNNI
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def peer_quantized(path, feeds):
    """As its documentation advises: fold first, then QDQ with a scale for each channel."""

    class Reader(quantization.CalibrationDataReader):
        waiting = iter(feeds)

        def get_next(self):
            return next(self.waiting, None)

    folded, result = path.with_name("folded.onnx"), path.with_name("peer.onnx")
    quantization.quant_pre_process(path, folded, skip_symbolic_shape=True)
    uint8 = quantization.QuantType.QUInt8
    quantization.quantize_static(folded, result, Reader(), per_channel=True, activation_type=uint8)
    return peer(result)


def accuracy(model, calibration, held_out):
    """Whether our default is at least as close as the peer."""

    def report(label, run):
        logits = np.concatenate([run(feed)[0] for feed in held_out])
        error = np.linalg.norm(logits - truth) / np.linalg.norm(truth)
        same = (logits.argmax(1) == truth.argmax(1)).sum()
        print(f"{label:<36} error {error:6.2%}   same top class {same} of {len(truth)}", flush=True)
        return error

    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "float.onnx"))
        run = peer(path)
        truth = np.concatenate([run(feed)[0] for feed in held_out])
        theirs = report(f"ONNX Runtime {ort.__version__}, min-max", peer_quantized(path, calibration))
        statistics = wb.calibrate(model, calibration)
        default = wb.quantize(model, statistics)
        ours = report("ours, default", default.compile().run)
        default.save(path := Path(folder, "ours.onnx"))
        report("ours, default, run by ONNX Runtime", peer(path))
        for method in ("minmax", "percentile", "mse"):
            report(f"ours, {method}", wb.quantize(model, statistics, method=method).compile().run)
    return ours <= theirs


def speed(model, calibration, held_out):
    """Without VNNI a CPU multiplies integers little faster than floats, so there is a target only with it."""
    features = get_host_cpu_features()
    vnni = bool(features.get("avx512vnni") or features.get("avxvnni"))
    sessions = [each.compile(threads=1) for each in (model, wb.quantize(model, calibration[:2]))]
    times = [[], []]
    for _ in range(20):
        for session, taken in zip(sessions, times, strict=True):
            started = perf_counter()
            session.run(held_out[0])
            taken.append(perf_counter() - started)
    full, integer = (1000 * median(taken) for taken in times)
    print(f"one thread: float {full:.1f} ms, int8 {integer:.1f} ms, {full / integer:.2f} times as fast")
    print("this CPU has VNNI, so the target is 2.3 times" if vnni else "this CPU has no VNNI")
    return not vnni or full / integer >= 2.3


def main(names):
    parts = {"accuracy": accuracy, "speed": speed}
    if not set(names) <= set(parts):
        sys.exit(__doc__)
    model = wb.load(MODEL)
    pipeline = wb.Pipeline(model)
    calibration = list(views(pipeline, (getattr(data, name)() for name in CALIBRATION)))
    held_out = list(views(pipeline, [*(getattr(data, name)() for name in HELD_OUT), wb.samples.photo()]))
    met = [parts[name](model, calibration, held_out) for name in names or parts]
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main(sys.argv[1:])
