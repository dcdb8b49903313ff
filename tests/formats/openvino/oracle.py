"""Small models that OpenVINO itself writes and runs."""

import zlib
from functools import cache

import numpy as np
import openvino as ov
from openvino import opset13
from openvino.utils.node_factory import NodeFactory

import workbench as wb


def numbers(*shape, low=None, high=None):
    """Normal, or uniform between bounds; the same for the same arguments."""
    rng = np.random.default_rng(zlib.crc32(repr((shape, low, high)).encode()))
    return np.asarray(rng.standard_normal(shape) if low is None else rng.uniform(low, high, shape), np.float32)


def layer(kind, *inputs, opset=13, **attributes):
    """Inputs that are not nodes become constants, of float32 or int64 unless they are arrays."""
    return NodeFactory(f"opset{opset}").create(kind, [_node(x) for x in inputs], attributes)


def _node(x):
    if isinstance(x, ov.Node | ov.Output):
        return x
    if not isinstance(x, np.ndarray | np.generic):
        x = np.array(x, np.float32 if np.size(x) and np.array(x).dtype.kind == "f" else np.int64)
    return opset13.constant(np.asarray(x))


def write(path, build, inputs, *, open_axes=(), half=False):
    shapes = [[-1 if axis in open_axes else size for axis, size in enumerate(x.shape)] for x in inputs]
    parameters = [
        opset13.parameter(shape, ov.Type(x.dtype), name=f"x{index}")
        for index, (shape, x) in enumerate(zip(shapes, inputs, strict=True))
    ]
    ends = build(*parameters)
    ov.save_model(ov.Model(ends.outputs() if isinstance(ends, ov.Node) else ends, parameters), path, half)
    return path


@cache
def core():
    return ov.Core()


def run_openvino(path, inputs):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    return core().compile_model(path, "CPU", settings)(list(inputs)).to_tuple()


def run_ours(model, inputs):
    feed = {info.name: x for info, x in zip(model.inputs, inputs, strict=True)}
    return list(model.compile(backends=["reference"]).run(feed))


def assert_same(got, want, tolerance=2e-5):
    """Floats may differ by `tolerance` of the largest: sums are taken in another order."""
    assert [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in want]
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.kind == "f":
            largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(ours, theirs)


def check(folder, build, *inputs, tolerance=2e-5, **options):
    """The model, once it has given OpenVINO's answer."""
    path = write(folder / "model.xml", build, inputs, **options)
    model = wb.load(path)
    assert_same(run_ours(model, inputs), run_openvino(path, inputs), tolerance)
    return model
