"""Single operators over a grid of shapes and axes, beside ONNX Runtime. It finds slow corners. Needs the `test` extra.

    python -m benchmarks.operators [--threads N] [WORD...]

Each case is a tiny model, with its input and its output in C order. A ratio is ONNX Runtime's time over ours. A whole
model passes channels-last tensors from layer to layer, so there our convolutions do better than here.
"""

import argparse
import os
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

import workbench as wb
from benchmarks.timing import least_times

RNG = np.random.default_rng(0)
IMAGES = [(1, 2, 256, 256), (1, 21, 128, 128), (1, 96, 56, 56), (1, 512, 14, 14)]
TOKENS = [(1, 197, 384), (64, 49, 96), (4, 2100, 16)]
SHAPES = IMAGES + TOKENS


def weights(*shape):
    return RNG.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:])) ** 0.5


def along_axes():
    for shape, axis in product(SHAPES, (1, -1)):
        yield f"Softmax axis {axis}", shape, lambda b, x, axis=axis: b.op("Softmax", x, axis=axis)
        yield f"ArgMax axis {axis}", shape, lambda b, x, axis=axis: b.op("ArgMax", x, axis=axis)
        yield f"ReduceMean axis {axis}", shape, lambda b, x, axis=axis: b.op("ReduceMean", x, np.array([axis]))
        yield f"ReduceMax axis {axis}", shape, lambda b, x, axis=axis: b.op("ReduceMax", x, np.array([axis]))
        yield f"LpNormalization axis {axis}", shape, lambda b, x, axis=axis: b.op("LpNormalization", x, axis=axis)


def norms():
    for shape in TOKENS:
        scale = weights(shape[-1])
        yield "LayerNormalization", shape, lambda b, x, s=scale: b.op("LayerNormalization", x, s, s)
        yield "RMS norm, spelt out", shape, lambda b, x, s=scale: rms_norm(b, x, s)
    for shape in IMAGES[1:]:
        scale = weights(shape[1])
        yield "InstanceNormalization", shape, lambda b, x, s=scale: b.op("InstanceNormalization", x, s, s)
        yield "LRN", shape, lambda b, x: b.op("LRN", x, size=5)


def rms_norm(b, x, scale):
    mean = b.op("ReduceMean", b.op("Pow", x, np.float32(2)), np.array([-1]))
    return b.op("Mul", b.op("Div", x, b.op("Sqrt", b.op("Add", mean, np.float32(1e-6)))), scale)


def elementwise():
    zero = np.float32(0)
    for shape in SHAPES:
        for axis in (1, -1):
            other = weights(*(size if at == axis % len(shape) else 1 for at, size in enumerate(shape)))
            yield f"Mul along axis {axis}", shape, lambda b, x, other=other: b.op("Mul", x, other)
        yield "Gelu", shape, lambda b, x: b.op("Gelu", x)
        yield "Sigmoid", shape, lambda b, x: b.op("Sigmoid", x)
        yield "Where Greater", shape, lambda b, x: b.op("Where", b.op("Greater", x, np.float32(0.5)), x, zero)
        yield "Where IsNaN", shape, lambda b, x: b.op("Where", b.op("IsNaN", x), zero, x)


def movement():
    for shape in IMAGES:
        for perm in ([0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 1, 3]):
            yield f"Transpose {perm}", shape, lambda b, x, perm=perm: b.op("Transpose", x, perm=perm)
        for mode, factor in product(("nearest", "linear"), (0.5, 2)):
            scales = np.float32([1, 1, factor, factor])
            yield f"Resize {mode} {factor}", shape, lambda b, x, m=mode, s=scales: b.op("Resize", x, None, s, mode=m)
    for shape, axis in product(TOKENS, (1, 2)):
        order = RNG.permutation(shape[axis])
        every = RNG.integers(shape[axis], size=shape)
        yield f"Gather axis {axis}", shape, lambda b, x, i=order, a=axis: b.op("Gather", x, i, axis=a)
        yield f"GatherElements axis {axis}", shape, lambda b, x, i=every, a=axis: b.op("GatherElements", x, i, axis=a)


def layers():
    for depth, filters, size in [
        (1, 1, 1),
        (1, 1, 3),
        (1, 1, 7),
        (1, 2, 3),
        (2, 1, 3),
        (2, 2, 3),
        (4, 4, 3),
        (8, 8, 1),
    ]:
        groups = 96 // depth
        w = weights(groups * filters, depth, size, size)
        name = f"Conv {size}x{size}, groups of {depth} to {filters}"
        yield name, IMAGES[2], lambda b, x, w=w, g=groups, pad=size // 2: b.conv(x, w, groups=g, pads=pad)
    for shape, filters in [((1, 3, 8, 56, 56), 32), ((1, 32, 16, 28, 28), 32), ((1, 128, 4, 14, 14), 128)]:
        w = weights(filters, shape[1], 3, 3, 3)
        yield "Conv 3x3x3", shape, lambda b, x, w=w: b.op("Conv", x, w, pads=[1] * 6)
        yield "MaxPool 2x2x2", shape, lambda b, x: b.op("MaxPool", x, kernel_shape=[2] * 3, strides=[2] * 3)
    for shape, filters in product([(1, 768), (7, 384), (49, 768), (197, 192), (3136, 96)], (10, 384)):
        w = weights(shape[1], filters)
        yield f"MatMul to {filters}", shape, lambda b, x, w=w: b.op("MatMul", x, w)
    for shape in [(192, 49, 32), (3, 197, 64), (2, 1025, 64), (512, 4, 16)]:
        yield "batched MatMul", shape, lambda b, x: b.op("MatMul", x, b.op("Transpose", x, perm=[0, 2, 1]))
        yield "attention", shape, attention


def attention(b, x):
    scores = b.op("MatMul", x, b.op("Transpose", x, perm=[0, 2, 1]))
    return b.op("MatMul", b.op("Softmax", scores, axis=-1), x)


def race(shape, build, threads):
    """Our seconds and ONNX Runtime's."""
    b = wb.Builder()
    model = b.build(build(b, b.input("x", shape)))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.onnx"))
        peer = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = {"x": RNG.random(shape, np.float32)}
    with model.compile(threads=threads) as session:
        want = peer.run(None, feed)[0]
        np.testing.assert_allclose(session.run(feed)[0], want, rtol=0, atol=1e-3 * np.abs(want).max())
        runs = {"ours": lambda: session.run(feed), "peer": lambda: peer.run(None, feed)}
        return least_times(runs, rounds=3, round_seconds=0.005, pause=0.02 * (threads > 1)).values()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("words", nargs="*", default=[""])
    arguments = parser.parse_args()
    rows = []
    for name, shape, build in (*along_axes(), *norms(), *elementwise(), *movement(), *layers()):
        if any(word in name for word in arguments.words):
            ours, peer = race(shape, build, arguments.threads)
            rows.append((peer / ours, f"{name:32} {shape!s:22} {1e6 * ours:7.0f} us, against {1e6 * peer:7.0f}"))
    for ratio, row in sorted(rows, reverse=True):
        print(f"{row}  {ratio:.2f}x")
    ratios = [ratio for ratio, _ in rows]
    slower = sum(ratio < 1 for ratio in ratios)
    print(f"{len(rows)} cases: geometric mean {geometric_mean(ratios):.2f}x, {slower} slower, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
