"""Small valid models of every format: those with which each format's own tests check its lowerings."""

import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

import workbench as wb
from tests.formats.recorded import arrays, unpack
from workbench.formats.files import ModelFile

FORMATS, SAMPLES = Path(__file__).parents[1] / "formats", Path(wb.samples.__file__).with_name("data")

_PICTURES = "jpg:RGB jpg:CMYK png:P png:RGBA png:I;16 webp:RGB tif:RGB tif:F bmp:RGB gif:P ppm:RGB"
_LABELS = {
    "a.txt": "0 n01440764 cat\n1 n01443537 dog\n",
    "a.csv": 'id,name\n0,cat\n1,"dog, big"\n',
    "b.csv": "0;cat\n1;dog\n",
    "a.json": '{"id2label": {"0": "cat", "1": ["n01", "dog"]}}',
    "b.json": '{"categories": [{"id": 1, "name": "cat"}]}',
    "a.yml": "names:\n  0: &a cat\n  1: *a\n",
}


class Seed(NamedTuple):
    """The first of `files` is the main one. `inputs` are arrays that suit the model, in order, if any are known."""

    files: dict[str, bytes]
    inputs: tuple = ()

    def file(self):
        """Its neighbours are written to a folder of this process's, in the place of the last seed's."""
        name, data = next(iter(self.files.items()))
        folder = Path(_folder().name)
        paths = {other: folder / str(at) for at, other in enumerate(self.files)}
        for other, path in paths.items():
            path.write_bytes(self.files[other])
        return ModelFile(data, name, locate=paths.get)


@cache
def _folder():
    return TemporaryDirectory()


def onnx():
    from tests.formats.onnx.oracle import model_of
    from tests.formats.onnx.test_lowerings import MICROSOFT, OLD_OPSETS, OPEN_SIZES

    for case in OLD_OPSETS + OPEN_SIZES + MICROSOFT:
        opset, body, inputs, outputs, weights = case.values
        yield Seed({"m.onnx": model_of(f"({inputs}) => ({outputs})", body, opset, **weights).SerializeToString()})
    branches = "<then_branch = a () => (t) { t = Neg(d) }, else_branch = b () => (e) { e = local.twice(d) }>"
    twice = '<domain: "local", opset_import: ["": 21]> twice (a) => (b) { b = Add(a, a) }'
    model = model_of("(float[2,3,3] x, bool c) => (y)", f"d = Det(x) y = If(c) {branches}", functions=twice)
    yield Seed({"m.onnx": model.SerializeToString()})
    yield Seed({"m.onnx": (SAMPLES / "digit_classifier.onnx").read_bytes()})


def onnx_suite():
    """The standard's own cases, with every input but the first made a weight. They take some seconds to make."""
    import warnings

    from onnx import ModelProto, numpy_helper
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        model, inputs = ModelProto.FromString(case.model.SerializeToString()), case.data_sets[0][0]
        plain = all(isinstance(x, np.ndarray | np.generic) and x.size < 2000 for x in inputs)
        # A loop may run for as long as it likes.
        if plain and "expanded" not in case.name and all(node.op_type != "Loop" for node in model.graph.node):
            pairs = list(zip(model.graph.input, inputs, strict=True))[1:]
            model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), end.name) for end, x in pairs)
            yield Seed({"m.onnx": model.SerializeToString()}, tuple(inputs[:1]))


def tflite():
    from tests.formats.tflite.cases import FLOAT_CASES

    for index, case in enumerate(FLOAT_CASES):
        yield Seed({"m.tflite": case.file(open_sizes=index % 3 == 0)}, tuple(case.inputs))


def mindspore():
    from tests.formats.mindspore.cases import CASES

    for index, case in enumerate(CASES):
        yield Seed({"m.ms": case.file(open_sizes=index % 3 == 0)}, tuple(case.inputs))


def openvino():
    from tests.formats.openvino.oracle import write
    from tests.formats.openvino.test_lowerings import CASES

    with TemporaryDirectory() as folder:
        for index, case in enumerate(CASES):
            inputs, open_axes = case.inputs[: case.fed], case.open_axes if index % 3 == 0 else ()
            path = write(Path(folder, "m.xml"), case.build, inputs, open_axes=open_axes)
            yield Seed({"m.xml": path.read_bytes(), "m.bin": path.with_suffix(".bin").read_bytes()}, inputs)


@cache
def recorded(name):
    """What the format's own framework wrote, by case."""
    seeds = {}
    for case, files in unpack(FORMATS / name / "recorded.tar.xz").items():
        if case.startswith("unfrozen"):
            continue
        inputs = tuple(arrays(files["inputs.npz"]).values()) if "inputs.npz" in files else ()
        names = sorted((name for name in files if not name.endswith(".npz")), key=lambda name: "params" in name)
        seeds[case] = Seed({name: files[name] for name in names}, inputs)
    return seeds


def paddle():
    return recorded("paddle").values()


def tensorflow():
    return recorded("tensorflow").values()


def checkpoint():
    from tests.formats.checkpoint.test_checkpoint import RESNET, TIMM, X
    from tests.formats.checkpoint.twins import Twin, relu

    sys.modules["onnxscript"] = None  # a damaged config would go on to PyTorch, which does not fit under our caps
    vit = {"model_type": "vit", "image_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_act": "relu"}
    pretrained = {"input_size": [3, 19, 27], "crop_pct": 0.9, "mean": [0.5], "std": [0.2]}
    processor = {"size": {"shortest_edge": 19}, "image_mean": [0.4] * 3, "rescale_factor": 0.004, "resample": 3}
    for config, x, build in (
        (RESNET, X, lambda twin: twin.transformers_resnet(X, (3, 3), 0, 1)),
        (TIMM | {"num_classes": 2, "pretrained_cfg": pretrained}, X, lambda twin: twin.timm_seresnext_d(X, 2)),
        (vit, X[..., :8, :8], lambda twin: twin.vit(X[..., :8, :8], relu, True, 1e-12)),
    ):
        build(twin := Twin())
        with TemporaryDirectory() as folder:
            paths = sorted(twin.save(Path(folder), config, processor).iterdir())
            yield Seed({path.name: path.read_bytes() for path in paths}, (x,))


def quantized():
    from tests.formats.tflite.test_quantized import computing, moving

    for case in (*computing("uint8"), *computing("int8"), *moving("int8")):
        yield Seed({"m.tflite": case.file()}, tuple(case.inputs))


def control():
    """Branches, loops and sizes that depend on the data, in each format that has them."""
    from tests.control import test_openvino, test_tflite
    from tests.control.cases import CASES
    from tests.formats.openvino.oracle import numbers, write

    for model, feeds in CASES.values():
        yield Seed({"m.onnx": model.SerializeToString()}, tuple(feeds[0][end.name] for end in model.graph.input))
    for build in (test_tflite.cell, test_tflite.branches, test_tflite.composite) * 2:
        yield Seed({"m.tflite": build()})
    with TemporaryDirectory() as folder:
        for build, inputs in 2 * [
            (test_openvino.branches, (np.array(True), numbers(2, 3), numbers(2, 3))),
            (test_openvino.counted, (np.int32([2]), numbers(1, 3))),
            (partial(test_openvino.sliced, -2, 2), (numbers(2, 6, 3), numbers(2, 2, 3))),
        ]:
            path = write(Path(folder, "m.xml"), build, inputs)
            yield Seed({"m.xml": path.read_bytes(), "m.bin": path.with_suffix(".bin").read_bytes()}, inputs)


@cache
def other_files():
    """Pictures, tensors and labels, as (reader, name, contents)."""
    pixels, files = np.arange(240, dtype=np.uint8).reshape(8, 10, 3), []
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with TemporaryDirectory() as folder:
        for ending, mode in (pair.split(":") for pair in _PICTURES.split()):
            Image.fromarray(pixels).convert("L").convert(mode).save(path := Path(folder, f"a.{ending}"), exif=exif)
            files.append((wb.read_image, path.name, path.read_bytes()))
        for ending in ("npy", "pb", "ppm"):
            wb.write_tensor(path := Path(folder, f"tensor.{ending}"), pixels[:2, :3])
            files += [(wb.read_tensor, path.name, path.read_bytes())] * 2
    return files + [(wb.read_labels, name, text.encode()) for name, text in _LABELS.items()]


GROUPS = {
    make.__name__: cache(lambda make=make: list(make()))
    for make in (onnx, onnx_suite, tflite, quantized, mindspore, openvino, paddle, tensorflow, checkpoint, control)
}
