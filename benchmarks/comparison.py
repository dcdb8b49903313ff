"""The peak memory of quantizing a text detector and comparing it with the result. Needs the `test` extra.

    python -m benchmarks.comparison ch_PP-OCRv4_det_infer.onnx

That file is in the rapidocr-onnxruntime package. The input is scikit-image's page of text, at 384 x 768.
"""

import sys
from time import perf_counter

from skimage import data

import workbench as wb
from workbench.machine import peak_memory

LIMIT_MB = 500


def main(path):
    model = wb.load(path)
    x = wb.Pipeline(model, size=(384, 768), range=(-1, 1)).preprocess(data.page()).feeds
    int8, started = wb.quantize(model, x), perf_counter()
    layers = len(wb.compare(model, int8, x).layers)
    peak = peak_memory() / 1e6
    print(f"{layers} layers in {perf_counter() - started:.1f} s, with a peak of {peak:.0f} MB; the limit is {LIMIT_MB}")
    return peak >= LIMIT_MB


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if sys.argv[1:] else __doc__)
