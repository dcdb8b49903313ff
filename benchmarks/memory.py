"""A new process's peak memory for long attention and for a large model, beside ONNX Runtime's.

    python -m benchmarks.memory

It needs Linux, the `test` extra, and 5 GB each of memory and of disk.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import workbench as wb
from benchmarks.start import OURS, PEER, process

TOKENS, HEADS, HEAD_SIZE = 4000, 6, 64
LAYERS, WIDTH = 18, 4096


def attention():
    """As PyTorch exports it, with its guard against NaN."""
    b = wb.Builder()
    x = b.input("x", (1, HEADS, TOKENS, HEAD_SIZE))
    scores = b.op("MatMul", b.op("Mul", x, np.float32(HEAD_SIZE**-0.5)), b.op("Transpose", x, perm=[0, 1, 3, 2]))
    weights = b.op("Softmax", scores, axis=-1)
    return b.build(b.op("MatMul", b.op("Where", b.op("IsNaN", weights), np.float32(0), weights), x))


def large():
    """1.2 GB of weights."""
    b, rng = wb.Builder(), np.random.default_rng(0)
    x = b.input("x", (8, WIDTH))
    for _ in range(LAYERS):
        x = b.relu(b.op("MatMul", x, rng.random((WIDTH, WIDTH), np.float32) / WIDTH))
    return b.build(x)


def compare(label, path, shape):
    process(OURS, path, shape)  # which compiles any kernel that is missing
    (seconds, ours), (peer_seconds, peer) = (process(line, path, shape) for line in (OURS, PEER))
    times = f"{seconds:.1f} s, against {peer_seconds:.1f}"
    print(f"{label:32} {ours:5.0f} MB, against {peer:5.0f}: {ours / peer:.2f}x ({times})", flush=True)


def main():
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        attention().save(path)
        compare(f"attention at {TOKENS:,} tokens", path, (1, HEADS, TOKENS, HEAD_SIZE))
        large().save(path)
        compare("1.2 GB in one file", path, (8, WIDTH))
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
        compare("1.2 GB in a file of weights", path, (8, WIDTH))


if __name__ == "__main__":
    main()
