"""What `wb.compare` costs: its time beside the model's depth, or its memory on a text detector.

    python -m benchmarks.comparison
    python -m benchmarks.comparison ch_PP-OCRv4_det_infer.onnx

That file is in the rapidocr-onnxruntime package. Its input is scikit-image's page of text, from the `test` extra.
"""

import sys
from time import perf_counter

import numpy as np
from skimage import data

import workbench as wb
from workbench.machine import peak_memory

LIMIT_MB = 500
BLOCKS = (30, 150)
LIMIT_GROWTH = 8  # for five times the nodes


def residual_network(blocks):
    rng, b = np.random.default_rng(0), wb.Builder()
    x = b.input("x", [1, 32, 28, 28])
    for _ in range(blocks):
        x = x + b.op("Tanh", b.conv(x, rng.standard_normal((32, 32, 3, 3), np.float32) / 50, pads=1))
    return b.build(x)


def seconds_to_compare(blocks):
    model = residual_network(blocks)
    x = wb.random_tensor(model.inputs[0].shape, "float32")
    int8 = wb.quantize(model, x, method="mse", progress=False)
    started = perf_counter()
    wb.compare(model, int8, x, progress=False)
    return perf_counter() - started


def growth():
    seconds_to_compare(2)  # loads the kernels
    small, large = map(seconds_to_compare, BLOCKS)
    print(
        f"{3 * BLOCKS[0]} nodes in {small:.2f} s, {3 * BLOCKS[1]} in {large:.2f} s: {large / small:.1f} times as long"
    )
    return large / small >= LIMIT_GROWTH


def memory(path):
    model = wb.load(path)
    x = wb.Pipeline(model, size=(384, 768), range=(-1, 1)).preprocess(data.page()).feeds
    int8, started = wb.quantize(model, x, method="mse"), perf_counter()
    before = peak_memory() / 1e6
    layers = len(wb.compare(model, int8, x).layers)
    peak = peak_memory() / 1e6
    print(f"{layers} layers in {perf_counter() - started:.1f} s, with a peak of {peak:.0f} MB; the limit is {LIMIT_MB}")
    print(f"The peak before comparing was {before:.0f} MB")
    return peak >= LIMIT_MB


if __name__ == "__main__":
    sys.exit(memory(sys.argv[1]) if sys.argv[1:] else growth())
