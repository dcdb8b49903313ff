"""torchvision's R-CNNs beside ONNX Runtime: do they agree, and which is faster? Needs the `test` and `torch` extras.

    python -m benchmarks.detectors [--threads N] [NAME...]
    python -m benchmarks.detectors --operators

A name is torchvision's. `rcnn_files.py` writes each file once, into the user's cache folder. Every timed run gets a new
picture, as in real use: the number of boxes decides the sizes of the later layers, and it changes each time.
`--operators` races the operators of detectors' tails one by one, at the sizes that real models have.
"""

import argparse
import os
import subprocess
import sys
from statistics import median
from time import perf_counter, sleep

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime

import workbench as wb
from benchmarks.rcnn_files import FOLDER, picture
from benchmarks.timing import least_times

MODELS = ("fasterrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn")
PICTURES = 3
# Boxes are in pixels, and the others are probabilities. A mask is pasted at whole pixels, so a box that differs by
# rounding can move its mask by one. It is therefore a mask's mean difference that counts.
TOLERANCES = {"boxes": 0.05, "scores": 1e-3, "masks": 1e-3}


def peer(source, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def differences(ours, theirs):
    """By output. Objects whose scores all but tie may swap places, so each is paired with the nearest of its class."""
    assert len(ours["boxes"]) == len(theirs["boxes"]), "the runtimes found different numbers of objects"
    if not len(theirs["boxes"]):
        return {}
    distances = np.abs(theirs["boxes"][:, None] - ours["boxes"]).max(2)
    partners = np.where(theirs["labels"][:, None] == ours["labels"], distances, np.inf).argmin(1)
    np.testing.assert_array_equal(ours["labels"][partners], theirs["labels"])
    gaps = {name: np.abs(ours[name][partners] - theirs[name]) for name in TOLERANCES if name in theirs}
    return {name: gap.mean((1, 2, 3)).max() if name == "masks" else gap.max() for name, gap in gaps.items()}


def race_model(name, threads):
    path = FOLDER / f"{name}.onnx"
    if not path.exists():  # in another process, so that PyTorch's threads take no part in the race
        subprocess.run([sys.executable, "-m", "benchmarks.rcnn_files", name], check=True)
    model = wb.load(path)
    names = [info.name for info in model.outputs]
    other = peer(path, threads)
    seconds = {"ONNX Runtime": [], "ours": []}
    worst = {}
    counts = []
    with model.compile(threads=threads) as session:
        runs = {"ONNX Runtime": lambda x: other.run(None, {"image": x}), "ours": session.run}
        for seed in range(1 + PICTURES):
            x = picture(seed)
            results = {}
            for runtime, run in runs.items():
                sleep(0.1)  # for the last one's threads to stop spinning
                started = perf_counter()
                results[runtime] = dict(zip(names, run(x), strict=True))
                seconds[runtime].append(perf_counter() - started)
            for output, gap in differences(results["ours"], results["ONNX Runtime"]).items():
                worst[output] = max(gap, worst.get(output, 0))
            counts.append(len(results["ours"]["boxes"]))
    print(f"{name}: {counts} objects; differences up to", ", ".join(f"{gap:.1e} in {y}" for y, gap in worst.items()))
    report("  each new picture", {runtime: median(times[1:]) for runtime, times in seconds.items()})
    assert worst, "no object was found, so nothing was compared"
    assert all(gap <= TOLERANCES[output] for output, gap in worst.items()), "the runtimes disagree"


def report(title, seconds):
    row = "  ".join(f"{runtime} {1e3 * each:.2f} ms" for runtime, each in seconds.items())
    print(f"{title:38} {row}  {seconds['ONNX Runtime'] / seconds['ours']:.2f}x ONNX Runtime's speed", flush=True)


def operators():
    """A title, the nodes in ONNX's text syntax, the inputs and the constants."""
    rng = np.random.default_rng(0)

    def uniform(*shape, low=0, high=1):
        return rng.uniform(low, high, shape).astype(np.float32)

    def boxes(count, reach):
        starts = uniform(count, 2, high=reach)
        return np.hstack([starts, starts + uniform(count, 2, low=reach / 50, high=reach / 5)])

    yield (
        "RoiAlign, 1,000 boxes",
        "y = RoiAlign<output_height = 7, output_width = 7, sampling_ratio = 2>(x, boxes, images)",
        {"x": uniform(1, 256, 100, 136), "boxes": boxes(1000, 90)},
        {"images": np.zeros(1000, np.int64)},
    )
    for title, x, points in (
        ("deformable attention", uniform(8, 32, 80, 80), (8, 300, 4)),
        ("warping a picture", uniform(1, 3, 512, 512), (1, 512, 512)),
    ):
        yield f"GridSample, {title}", "y = GridSample(x, grid)", {"x": x, "grid": uniform(*points, 2, low=-1)}, {}
    yield "TopK, 1,000 of 163,200", "y, at = TopK(x, k)", {"x": uniform(1, 163200)}, {"k": np.int64([1000])}
    yield (
        "ScatterElements, 400 boxes",
        "spread = Expand(at, shape) y = ScatterElements(x, spread, new)",
        {"x": uniform(1000, 256, 7, 7), "at": rng.permutation(1000)[:400, None, None, None]}
        | {"new": uniform(400, 256, 7, 7)},
        {"shape": np.int64([400, 256, 7, 7])},
    )
    yield "CumSum", "y = CumSum(x, axis)", {"x": uniform(64, 100, 136)}, {"axis": np.int64(1)}
    yield "NonZero", "y = NonZero(x)", {"x": uniform(1000, 90) > 0.99}, {}
    for count, classes, most, floor in (4700, 1, 4700, 0), (8400, 80, 100, 0.99):
        yield (
            f"Suppression, {classes} x {count:,} boxes",
            "y = NonMaxSuppression(boxes, scores, most, overlap, floor)",
            {"boxes": boxes(count, 800)[None], "scores": uniform(1, classes, count)},
            {"most": np.int64([most]), "overlap": np.float32([0.7]), "floor": np.float32([floor])},
        )


def race_operator(title, nodes, feed, constants, threads):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> tail () => (y) {{ {nodes} }}')
    for name, x in feed.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, x.shape))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    other = peer(model.SerializeToString(), threads)
    with wb.load(model).compile(backends=["cpu"], threads=threads) as session:
        runs = {"ONNX Runtime": lambda: other.run(None, feed), "ours": lambda: session.run(feed)}
        np.testing.assert_allclose(runs["ours"]()[0], runs["ONNX Runtime"]()[0], rtol=0, atol=1e-3)
        report(title, least_times(runs, rounds=2, round_seconds=0.05))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--operators", action="store_true")
    parser.add_argument("names", nargs="*", default=MODELS)
    arguments = parser.parse_args()
    if arguments.operators:
        for case in operators():
            race_operator(*case, arguments.threads)
    else:
        for name in arguments.names:
            race_model(name, arguments.threads)
