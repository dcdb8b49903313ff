"""Recurrent layers beside ONNX Runtime, from the tiniest to a text recogniser's. Needs the `test` extra.

    python -m benchmarks.recurrent [--threads N] [WORD...]

Each case is one layer. A ratio is ONNX Runtime's time over ours. It runs the TFLite file as we save it in ONNX.
"""

import argparse
import logging
import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

import workbench as wb
from benchmarks.timing import least_times
from scripts.fixtures.tflite_writer import Writer

RNG = np.random.default_rng(0)
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def weights(*shape):
    return RNG.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)


def from_onnx(kind, ways, steps, batch, inputs, size, path):
    """Each kind of case writes the peer's file to `path`, and returns our model."""
    rows = GATES[kind] * size
    tensors = {"w": weights(ways, rows, inputs), "r": weights(ways, rows, size), "b": weights(ways, 2 * rows)}
    attributes = {"hidden_size": size, "direction": "bidirectional" if ways == 2 else "forward"}
    if kind == "GRU":
        attributes["linear_before_reset"] = 1  # as PyTorch has it
    graph = helper.make_graph(
        [helper.make_node(kind, ["x", *tensors], ["y"], kind, **attributes)],
        kind,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, (steps, batch, inputs))],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, (steps, ways, batch, size))],
        [numpy_helper.from_array(array, name) for name, array in tensors.items()],
    )
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return wb.load(path)


def quantized(ways, steps, batch, inputs, size, path):
    """With 7 bits, since with 8 ONNX Runtime's sums saturate on some processors."""
    original = path.with_name("float.onnx")
    from_onnx("LSTM", ways, steps, batch, inputs, size, original)
    quantize_dynamic(original, path, reduce_range=True)
    return wb.load(path)


def from_tflite(steps, inputs, size, path):
    file = Writer()
    matrices = [file.weight(weights(size, depth)) for depth in [inputs] * 4 + [size] * 4]
    biases = [file.weight(weights(size)) for _ in range(4)]
    states = [file.tensor(shape=(1, size)) for _ in range(2)]
    for state in states:
        file.graph.tensors[state].isVariable = True
    operands = [file.input(shape=(1, steps, inputs)), *matrices, -1, -1, -1, *biases, -1, -1, *states]
    y = file.tensor(shape=(1, steps, size))
    table = "UnidirectionalSequenceLSTM"
    file.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [y], table, fused_activation_function="TANH")
    model = wb.load(file.finish([y]))
    model.save(path)
    return model


CASES = {
    "tiny LSTM from TFLite, 5 steps of 4 to 8": partial(from_tflite, 5, 4, 8),
    "tiny int8 LSTM, 5 steps of 8 to 16": partial(quantized, 1, 5, 1, 8, 16),
    "LSTM, one step of 128 to 128": partial(from_onnx, "LSTM", 1, 1, 1, 128, 128),
    "BiLSTM, 80 steps of 288 to 48 (PP-OCR)": partial(from_onnx, "LSTM", 2, 80, 1, 288, 48),
    "BiLSTM, 64 steps of 512 to 256 (CRNN)": partial(from_onnx, "LSTM", 2, 64, 1, 512, 256),
    "the same, a batch of 3": partial(from_onnx, "LSTM", 2, 64, 3, 512, 256),
    "the same, a batch of 16": partial(from_onnx, "LSTM", 2, 64, 16, 512, 256),
    "the same in int8": partial(quantized, 2, 64, 1, 512, 256),
    "LSTM, 50 steps of 512 to 512": partial(from_onnx, "LSTM", 1, 50, 1, 512, 512),
    "BiGRU, 64 steps of 256 to 128": partial(from_onnx, "GRU", 2, 64, 1, 256, 128),
    "GRU, a batch of 32": partial(from_onnx, "GRU", 1, 64, 32, 256, 128),
    "RNN, 1,000 steps of 32 to 64": partial(from_onnx, "RNN", 1, 1000, 1, 32, 64),
}


def race(make, threads):
    """Our seconds and ONNX Runtime's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    with TemporaryDirectory() as folder:
        model = make(path := Path(folder, "model.onnx"))
        peer = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (x,) = model.inputs
    feed = {x.name: RNG.random(x.shape, np.float32)}
    with model.compile(threads=threads) as session:
        tolerance = 2e-2 if make.func is quantized else 1e-4  # a state near a tie may round the other way
        np.testing.assert_allclose(session.run(feed)[0], peer.run(None, feed)[0], rtol=0, atol=tolerance)
        runs = {"ours": lambda: session.run(feed), "peer": lambda: peer.run(None, feed)}
        return least_times(runs, rounds=5, round_seconds=0.04, pause=0.1 * (threads > 1)).values()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("words", nargs="*", default=[""])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # the quantizer's advice
    for name, make in CASES.items():
        if any(word in name for word in arguments.words):
            ours, peer = race(make, arguments.threads)
            print(f"{name:42} {1e6 * ours:8.1f} us, against {1e6 * peer:8.1f}  {peer / ours:.2f}x", flush=True)


if __name__ == "__main__":
    main()
