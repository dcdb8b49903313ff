"""Our int8 files beside those of ONNX Runtime's quantizers and of NNCF, all run by ONNX Runtime with its defaults.

    python -m benchmarks.quantizers make FOLDER [WORD...]       # minutes; needs the `pytorch` extra, and nncf
    python -m benchmarks.quantizers measure FOLDER [WORD...]    # about a minute

`make` writes the files that FOLDER lacks; a word chooses networks. Every quantizer starts from PyTorch's export and
calibrates on the same pictures. `measure` runs the files in turn on other pictures, on one thread. The error is that of
the worst output: the size of its difference from the float model's, as a fraction of its size.
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import process_time, thread_time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NNCF_CI"] = "1"  # turns its telemetry off

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization
from PIL import Image
from skimage import data
from sklearn.datasets import load_sample_image

import workbench as wb

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
AS_FAST = 1.05  # times that differ by less are taken as equal


@dataclass(frozen=True)
class Network:
    repository: str
    kind: str  # the class in `transformers`
    outputs: tuple[str, ...]
    size: tuple[int, int] = (224, 224)
    mean_and_std: tuple = IMAGENET
    is_transformer: bool = True
    stops_nncf: bool = False  # unless constants are folded for it, and its bias correction is off


NETWORKS = {
    "resnet-50": Network("microsoft/resnet-50", "ResNetForImageClassification", ("logits",), is_transformer=False),
    "vit-base": Network(
        "google/vit-base-patch16-224", "ViTForImageClassification", ("logits",), (224, 224), (0.5, 0.5)
    ),
    "dinov2-small": Network("facebook/dinov2-small", "Dinov2Model", ("last_hidden_state", "pooler_output")),
    "detr": Network(
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        ("logits", "pred_boxes"),
        (480, 576),
        stops_nncf=True,
    ),
}


def calibration_pictures():
    """Pictures that come with scikit-image, scikit-learn and matplotlib, so that none is downloaded."""
    names = ("astronaut", "coffee", "rocket", "coins", "hubble_deep_field", "grass", "page")
    return [*(getattr(data, name)() for name in names), load_sample_image("china.jpg")]


def other_pictures():
    motorcycle = data.stereo_motorcycle()[0]
    return [data.chelsea(), data.camera(), motorcycle, load_sample_image("flower.jpg"), wb.samples.photo()]


def inputs(network, pictures):
    """Each picture whole, and its bottom right two thirds."""
    mean, std = network.mean_and_std
    arrays = []
    for picture in pictures:
        for view in (picture, picture[picture.shape[0] // 3 :, picture.shape[1] // 3 :]):
            pixels = np.asarray(Image.fromarray(view).convert("RGB").resize(network.size[::-1])) / 255
            arrays.append(np.ascontiguousarray(((pixels - mean) / std).transpose(2, 0, 1)[None], np.float32))
    return arrays


def export(network, path):
    import torch
    import transformers

    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = getattr(transformers, network.kind).from_pretrained(network.repository)

        def forward(self, x):
            results = self.model(x)
            return tuple(results[name] for name in network.outputs)

    torch.onnx.export(Plain().eval(), (torch.zeros(1, 3, *network.size),), path, external_data=False, verbose=False)


def ours(network, source, target, arrays):
    int8 = wb.quantize(wb.load(source), arrays)
    int8.save(target)
    print(int8)


def static(network, source, target, arrays):
    """As its documentation advises: prepared first, and with a scale for each channel."""

    class Reader(quantization.CalibrationDataReader):
        waiting = ({"x": x} for x in arrays)

        def get_next(self):
            return next(self.waiting, None)

    prepared = target.with_name("prepared.onnx")
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    uint8 = quantization.QuantType.QUInt8
    quantization.quantize_static(prepared, target, Reader(), per_channel=True, activation_type=uint8)
    prepared.unlink()


def dynamic(network, source, target, arrays):
    model = onnx.load(source)
    del model.graph.value_info[:]  # it transposes a Gemm's weights, and then finds their recorded shape wrong
    quantization.quantize_dynamic(model, target)


def with_nncf(network, source, target, arrays):
    import nncf

    model = onnx.load(source)
    if network.stops_nncf:
        quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
        model = onnx.load(target)
        target.unlink()
    kind = nncf.ModelType.TRANSFORMER if network.is_transformer else None
    dataset = nncf.Dataset([{"x": x} for x in arrays])
    advanced = nncf.AdvancedQuantizationParameters(disable_bias_correction=network.stops_nncf)
    int8 = nncf.quantize(model, dataset, model_type=kind, subset_size=len(arrays), advanced_parameters=advanced)
    onnx.save(int8, target)


QUANTIZERS = {"ours": ours, "quantize_static": static, "quantize_dynamic": dynamic, "nncf": with_nncf}


def make(name, folder):
    network = NETWORKS[name]
    source = folder / f"{name}.float.onnx"
    if not source.exists():
        export(network, source)
    arrays = inputs(network, calibration_pictures())
    for label, quantizer in QUANTIZERS.items():
        target = folder / f"{name}.{label}.onnx"
        if not target.exists():
            started = process_time()
            quantizer(network, source, target, arrays)
            print(f"{target.name} took {process_time() - started:.0f} s of CPU time", flush=True)
    return True


def session_of(path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def worst_error(expected, actual):
    """Both have a list of outputs for each picture."""
    pairs = zip(zip(*expected, strict=True), zip(*actual, strict=True), strict=True)
    return max(np.linalg.norm(np.subtract(got, wanted)) / np.linalg.norm(wanted) for wanted, got in pairs)


def measure(name, folder):
    """Whether ours is faster than float, and has the least error of the files that are as fast."""
    sessions = {label: session_of(folder / f"{name}.{label}.onnx") for label in ("float", *QUANTIZERS)}
    outputs = {label: [] for label in sessions}
    times = {label: [] for label in sessions}
    for x in inputs(NETWORKS[name], other_pictures()):
        for label, session in sessions.items():
            started = thread_time()
            outputs[label].append(session.run(None, {"x": x}))
            times[label].append(thread_time() - started)
    errors = {label: worst_error(outputs["float"], outputs[label]) for label in QUANTIZERS}
    ms = {label: 1000 * median(taken) for label, taken in times.items()}
    cells = [f"{errors[label]:.1%}, {ms[label]:.0f} ms" for label in QUANTIZERS]
    print(f"| {name} | {ms['float']:.0f} ms | {' | '.join(cells)} |", flush=True)
    rivals = [label for label in QUANTIZERS if ms[label] <= AS_FAST * ms["ours"]]
    return ms["ours"] <= ms["float"] and min(rivals, key=errors.get) == "ours"


def main(verb="", folder="", *words):
    stages = {"make": make, "measure": measure}
    if verb not in stages or not folder:
        sys.exit(__doc__)
    Path(folder).mkdir(parents=True, exist_ok=True)
    if verb == "measure":
        print(f"| network | float | {' | '.join(QUANTIZERS)} |")
    names = [name for name in NETWORKS if not words or any(word in name for word in words)]
    met = [stages[verb](name, Path(folder)) for name in names]
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main(*sys.argv[1:])
