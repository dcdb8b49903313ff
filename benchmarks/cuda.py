"""Latency on a GPU beside PyTorch with cuDNN in strict float32, as ratios from one run. Needs `cuda` and PyTorch.

    python -m benchmarks.cuda [--batches 1 32] [--explain]

Both run ResNet-50 and MobileNetV2 with the same random weights and batch norms folded. Inputs and outputs stay on the
GPU, and each run is waited for. PyTorch is timed eagerly and as a CUDA graph, each in the better of its two layouts.
"""

import argparse
from statistics import median
from time import perf_counter

import numpy as np
import torch
from torch.nn import functional

from benchmarks.networks import Layers, mobilenet_v2
from workbench import ops

ROUNDS, ROUND_SECONDS = 5, 0.3
RESNET_50_STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]  # the narrow width, the repeats, the stride


def resnet_50(batch=1, size=224, classes=1000):
    """With the stride on the 3 x 3 layers: 4.1 billion multiply-accumulates at 224 x 224."""
    layers = Layers("resnet_50")
    b = layers.builder

    def relu_conv(x, filters, size, name, **options):
        return b.op("Relu", layers.conv(x, filters, size, name=name, **options))

    x = relu_conv(b.input("image", (batch, 3, size, size)), 64, 7, "stem", stride=2)
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    for stage, (width, repeats, first_stride) in enumerate(RESNET_50_STAGES, 1):
        for repeat in range(repeats):
            name, stride = f"stage{stage}/block{repeat}", 1 if repeat else first_stride
            y = relu_conv(relu_conv(x, width, 1, f"{name}/narrow"), width, 3, f"{name}/middle", stride=stride)
            y = layers.conv(y, 4 * width, 1, gain=0.2, name=f"{name}/widen")
            skip = x if repeat else layers.conv(x, 4 * width, 1, stride=stride, gain=1, name=f"{name}/skip")
            x = b.op("Relu", b.op("Add", y, skip))
    return b.build(layers.classifier(x, classes))


def torch_function(node):
    """As a PyTorch user would write it, with activations in place."""
    op = node.op
    match op:
        case ops.Conv():
            pads = [before for before, _ in op.padding]
            return lambda x, weights, bias: functional.conv2d(x, weights, bias, op.strides, pads, 1, op.groups)
        case ops.MaxPool():
            return lambda x: functional.max_pool2d(x, op.kernel, op.strides, [before for before, _ in op.padding])
        case ops.Clip():
            return lambda x: x.clamp_(op.low, op.high)
        case ops.ReduceMean():
            return lambda x, _: functional.adaptive_avg_pool2d(x, 1)
        case ops.Reshaping():
            return lambda x, _: x.reshape(node.output.sizes)
    return {ops.Relu: torch.relu_, ops.Add: torch.add, ops.MatMul: torch.matmul}[type(op)]


def in_torch(graph, x, layout, device):
    def moved(array):
        tensor = torch.tensor(array, device=device)
        return tensor.contiguous(memory_format=layout) if tensor.ndim == 4 else tensor

    given = {value: moved(value.data) for node in graph.nodes for value in node.inputs if value.constant is not None}
    given[graph.inputs[0]] = moved(x)
    calls = [(torch_function(node), node.inputs, node.output) for node in graph.nodes]

    def run():
        values = dict(given)
        for function, inputs, output in calls:
            values[output] = function(*(values[value] for value in inputs))
        return values[graph.outputs[0]]

    return run


def captured(run):
    """`run` must have run once, so that cuDNN has chosen its algorithms."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return lambda keep=run: graph.replay()  # `run` holds the tensors that the graph reads


def one_round(run, wait):
    seconds = []
    while len(seconds) < 3 or sum(seconds) < ROUND_SECONDS:
        started = perf_counter()
        run()
        wait()
        seconds.append(perf_counter() - started)
    return median(seconds)


@torch.inference_mode()
def race(model, explain, device="cuda"):
    session, (image,), (logits,) = model.compile(backends=["cuda"]), model.inputs, model.outputs
    x = np.random.default_rng(0).standard_normal(image.shape, np.float32)
    source, result = session.buffer(image.name, "write"), session.buffer(logits.name, "read")
    with source.map() as array:
        array[...] = x
    call = session.bind({image.name: source}, {logits.name: result})
    call.run()
    runs, wait = {("ours", None): (call.run, lambda: None)}, getattr(torch, device).synchronize
    for layout in (torch.contiguous_format, torch.channels_last):
        run = in_torch(session.plan.graph, x, layout, device)
        want = run().cpu().numpy()
        with result.map() as got:
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
        runs["PyTorch", layout] = run, wait
        if device == "cuda":
            runs["PyTorch as a graph", layout] = captured(run), wait
    rounds = [(name, one_round(*run)) for _ in range(ROUNDS) for (name, _layout), run in runs.items()]
    times = {name: min(seconds for each, seconds in rounds if each == name) for name, _ in runs}
    ours = times.pop("ours")
    row = "  ".join(f"{name} {1e3 * seconds:.2f} ms (ours is {seconds / ours:.2f}x)" for name, seconds in times.items())
    print(f"{model.name:14} batch {image.shape[0]:<3} ours {1e3 * ours:.2f} ms  {row}")
    if explain:
        print(call.profile().by_node())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--explain", action="store_true", help="also print the time of each of our steps")
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.conv.fp32_precision = torch.backends.cuda.matmul.fp32_precision = "ieee"  # not TF32
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    for network in (resnet_50, mobilenet_v2):
        for batch in arguments.batches:
            race(network(batch), arguments.explain)
