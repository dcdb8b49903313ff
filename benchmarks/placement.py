"""How much of ONNX Runtime's and OpenVINO's time is traced back to the author's nodes. Needs the `test` extra.

    python -m benchmarks.placement [--side N] [FILE.onnx ...]

For each model and runtime it prints the share of the kernels' time that lies on source nodes, and how much of that
is in kernels that only move data for a node. It then makes one layer ten times heavier, and says whether the two
profiles, side by side, put that layer first. The default model is a MobileNetV2 with random weights.
"""

import argparse
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import helper, numpy_helper

import workbench as wb
from benchmarks.networks import mobilenet_v2
from workbench.runtime.others import TITLES
from workbench.runtime.profile.tables import side_by_side

HEAVIER = 10
RUNS = 3


def inputs_of(model, side):
    """An open batch is 1, and any other open size is `side`."""
    shapes = {x.name: [size or (side if axis else 1) for axis, size in enumerate(x.shape)] for x in model.inputs}
    return {x.name: wb.random_tensor(shapes[x.name], x.dtype) for x in model.inputs}


def weights_of(model, node):
    return model.graph.tensors[node.inputs[1]].data


def choose_layer(model, profile):
    """A convolution or a product with weights, at random among the fifth that multiply most."""
    macs = {step.name: step.macs for step in profile.steps if step.macs}
    layers = [node for node in model.source.nodes if node.op_type in ("Conv", "MatMul") and node.name in macs]
    layers = sorted((node for node in layers if weights_of(model, node) is not None), key=lambda node: -macs[node.name])
    return random.Random(0).choice(layers[: max(len(layers) // 5, 1)])


def with_heavier(path, model, layer):
    """A convolution's window gets wider. A product gets more columns, which a Slice then drops."""
    proto = onnx.load(path)
    at, node = next((at, node) for at, node in enumerate(proto.graph.node) if node.output[0] == layer.outputs[0])
    weights = weights_of(model, layer)
    added = {"heavier": np.concatenate([weights] * HEAVIER, axis=-1)}
    node.input[1] = "heavier"
    if layer.op_type == "Conv":
        more = (HEAVIER - 1) * weights.shape[-1] * layer.attributes.get("dilations", [1])[-1]
        pads = np.add(layer.attributes.get("pads", [0, 0, 0, 0]), [0, more // 2, 0, more - more // 2])
        kept = [each for each in node.attribute if each.name not in ("pads", "kernel_shape")]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute("pads", pads.tolist())])
    else:
        added |= {"heavier/start": [0], "heavier/end": [weights.shape[-1]], "heavier/axis": [-1]}
        operands = ["heavier/result", "heavier/start", "heavier/end", "heavier/axis"]
        proto.graph.node.insert(at + 1, helper.make_node("Slice", operands, [node.output[0]], "heavier/slice"))
        proto.graph.node[at].output[0] = "heavier/result"
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in added.items())
    return wb.load(proto.SerializeToString())


def profile_of(model, runtime, feed):
    with model.compile(runtime=runtime, threads=1) as session:
        return session.profile(feed, RUNS)


def measure(path, side):
    """Print a line for each runtime, and return whether all is well."""
    model = wb.load(path)
    feed = inputs_of(model, side)
    profiles = {runtime: profile_of(model, runtime, feed) for runtime in TITLES}
    layer = choose_layer(model, profiles["onnxruntime"])
    heavier = with_heavier(path, model, layer)
    is_well = True
    for runtime, profile in profiles.items():
        times = profile.step_medians
        total = sum(times.values())
        placed = sum(time for step, time in times.items() if step.origin) / total
        moving = sum(time for step, time in times.items() if "added it" in "".join(step.notes)) / total
        rows = side_by_side(profile, profile_of(heavier, runtime, feed), types=False)
        first = next(row["name"] for row in rows if row["nodes"])
        verdict = "named" if first == layer.name else f"NOT named, but {first}"
        print(
            f"{model.name:24} {TITLES[runtime]:13} {placed:6.1%} placed, {moving:5.1%} moving; {layer.name} {verdict}"
        )
        is_well &= placed >= 0.9 and first == layer.name
    return is_well


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--side", type=int, default=640, help="for inputs whose height and width are open")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        files = arguments.files or [Path(folder, "mobilenet_v2.onnx")]
        if not arguments.files:
            mobilenet_v2().save(files[0])
        results = [measure(path, arguments.side) for path in files]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
