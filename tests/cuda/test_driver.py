"""What needs a GPU or the stand-in for its driver, and cannot be done in the simulator."""

import ctypes
import gc

import numpy as np
import pytest

import workbench as wb
from tests.cuda import stand_in
from tests.cuda.devices import SIMULATED, OnDevice, device  # noqa: F401
from tests.cuda.test_sessions import X, split_in_three, squaring
from tests.formats.onnx import test_conformance as conformance
from tests.graphs import assert_close

pytestmark = [
    pytest.mark.hardware,
    pytest.mark.usefixtures("device"),
    pytest.mark.skipif(SIMULATED, reason="the simulator has no driver, and would take hours over a real model"),
]
only_on_the_stand_in = pytest.mark.skipif(stand_in.driver is None, reason="reads or sets the stand-in's state")
FLOAT_MODELS = [
    "onnx/fastestdet.onnx", "onnx/mobilenet_v1_0.25_224.onnx", "onnx/mobilenet_v2_1.0_224_float.onnx",
    "onnx/super_resolution_x3.onnx", "onnx/ultraface_rfb_320.onnx", "mindspore/fastestdet.ms", "paddle/dncnn",
    "openvino/face-detection-retail-0004-FP16.xml", "openvino/landmarks-regression-retail-0009-FP16.xml",
    "openvino/single-image-super-resolution-1032-FP32.xml", "tensorflow/espcn_x2.pb", "tensorflow/fsrcnn_x2.pb",
    "tensorflow/face_mask_detection.pb", "tensorflow/upscale2x_fast.pb", "tflite/deeplabv3_257.tflite",
    "tflite/mobilenet_v1_0.25_224.tflite",
]  # fmt: skip


def state(name):
    return ctypes.c_int.in_dll(stand_in.driver, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_agreement_on_the_corpus(corpus, name):
    model = wb.load(corpus / "models" / name)
    pipeline = wb.Pipeline(model, backends=["reference"])
    feed = pipeline.preprocess(wb.read_image(corpus / "images/grace_hopper.bmp")[::6, ::6]).feeds
    with model.compile(backends=["cuda", "reference"]) as session:
        for got, want in zip(session.run(feed), pipeline.session.run(feed), strict=True):
            assert_close(got, want, 1e-4)  # dozens of layers, each within 1e-5
        assert {step.backend for step in session.plan.steps if step.macs} == {"cuda"}


@pytest.mark.slow
def test_agreement_on_onnx_s_own_cases_and_the_edge_cases(corpus, monkeypatch):
    backends, run_case, used = ["cuda", "reference", "onnx"], conformance.run_case, []

    def on_the_gpu(source, data_sets, rtol, atol, _=None):
        used.append(run_case(source, data_sets, rtol, atol, backends))
        return used[-1]

    monkeypatch.setattr(conformance, "run_case", on_the_gpu)
    conformance.test_edge_cases(corpus, backends)
    conformance.test_node_cases_pass_or_are_refused()
    print(count := sum("cuda" in each for each in used), "cases used the GPU")
    assert count > 500


def test_running_out_of_memory_leaves_the_session_usable():
    b = wb.Builder()
    wide = b.op("Mul", b.input("x", (None, 1)), b.input("y", (1, None)))
    parts = [b.op("Add", wide, np.float32(at)) for at in range(200)]
    sums = [
        b.op("ReduceMax", b.op("Mul", first, last), keepdims=0) for first, last in zip(parts, parts[::-1], strict=True)
    ]
    session = b.build(b.op("Max", *sums).named("z")).compile(backends=["cuda"])
    huge = np.ones((20_000, 1), np.float32)  # 200 tensors of 1.6 GB are alive together
    with pytest.raises(wb.InputError, match=r"the GPU is out of memory \([\d,]+ MB more were needed\)"):
        session.run({"x": huge, "y": huge.T})
    assert session.run({"x": huge[:2], "y": huge[:2].T})[0] == 100 * 101


def test_host_memory_that_claims_to_be_on_the_gpu_is_refused():
    class Pretender:
        __cuda_array_interface__ = X.__array_interface__

    with pytest.raises(wb.BindingError, match="does not know its address"):
        squaring().bind({"x": Pretender()}, {"y": X.copy()})


@only_on_the_stand_in
def test_a_run_is_one_graph_and_waits_for_other_streams_only_if_it_borrows(device):  # noqa: F811
    session, x = wb.samples.digit_classifier().compile(backends=["cuda"]), np.zeros((1, 1, 28, 28), np.float32)
    inputs, outputs = {session.graph.inputs[0].name: x}, {session.graph.output_names[0]: np.zeros((1, 10), np.float32)}
    for waits in (0, 1):
        call = session.bind({name: OnDevice(device, x) if waits else x for name in inputs}, outputs)
        state("graph_launches").value = state("waits_for_all").value = 0
        call.run()
        assert (state("graph_launches").value, state("waits_for_all").value) == (1, waits)


@only_on_the_stand_in
@pytest.mark.parametrize("closed", [True, False])
def test_everything_is_given_back(closed):
    gc.collect()
    before, (s, y, session) = state("lent").value, split_in_three()
    session.profile(s.feed, runs=1)
    kept = session.plan, session.buffer(y.name)
    assert state("lent").value > before
    if closed:
        session.close()
    else:
        del session, kept
        gc.collect()
    assert state("lent").value == before


@only_on_the_stand_in
@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("gpus", 0, "finds no GPU"), ("version", 12_040, "is for CUDA 12.4"), ("major", 6, "compute capability 6.0")],
)
def test_a_driver_or_gpu_that_will_not_do(monkeypatch, name, value, reason):
    from workbench.backends.cuda.executor import gpu

    gpu._context.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(state(name), "value", value)
        with pytest.raises(wb.UnsupportedError, match=reason):
            wb.samples.digit_classifier().compile(backends=["cuda"])
