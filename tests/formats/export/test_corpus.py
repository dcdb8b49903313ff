"""Trained models of every format, saved as ONNX, give in ONNX Runtime what their own runtimes give."""

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import workbench as wb
from tests.formats.export.oracle import run_saved

pytestmark = pytest.mark.slow

# Each float model, with the same network in a file that a peer can read if it cannot read this one.
MODELS = {
    "mindspore/fastestdet.ms": "onnx/fastestdet.onnx",
    "mindspore/mobilenet_v1_0.25_224.ms": "tflite/mobilenet_v1_0.25_224.tflite",
    "onnx/fastestdet.onnx": None,
    "onnx/mobilenet_v1_0.25_224.onnx": None,
    "onnx/mobilenet_v2_1.0_224_float.onnx": None,
    "onnx/super_resolution_x3.onnx": None,
    "onnx/ultraface_rfb_320.onnx": None,
    "openvino/face-detection-retail-0004-FP16.xml": None,
    "openvino/landmarks-regression-retail-0009-FP16.xml": None,
    "openvino/mobilenet_v1_0.25_224.xml": None,
    "openvino/single-image-super-resolution-1032-FP32.xml": None,
    "paddle/dncnn/model.pdmodel": None,
    "paddle/dncnn_json/model.json": "paddle/dncnn/model.pdmodel",
    "tensorflow/espcn_x2.pb": None,
    "tensorflow/face_mask_detection.pb": None,
    "tensorflow/fsrcnn_x2.pb": None,
    "tensorflow/upscale2x_fast.pb": None,
    "tflite/deeplabv3_257.tflite": None,
    "tflite/mobilenet_v1_0.25_224.tflite": None,
}


def picture(corpus, info, scale, channels=1):
    """The photo of a face as an input. Open sizes are those of a small image."""
    last = info.layout == "NHWC"
    small = (1, 48, 40, channels) if last else (1, channels, 48, 40)
    sizes = [size or default for size, default in zip(info.shape or small, small, strict=True)]
    height, width, channels = sizes[1:] if last else (*sizes[2:], sizes[1])
    image = Image.open(corpus / "images/grace_hopper.bmp").convert("RGB" if channels == 3 else "L")
    pixels = np.atleast_3d(np.asarray(image.resize((width, height)), np.float32))[None] * scale
    return np.ascontiguousarray(pixels if last else pixels.transpose(0, 3, 1, 2))


def peer(path, arrays):
    """ONNX Runtime for ONNX, LiteRT for TFLite, and OpenVINO for the rest."""
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        (end,), (x,) = session.get_inputs(), arrays
        return session.run(None, {end.name: x.transpose(0, 3, 1, 2) if x.shape[1] > 3 else x})
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(str(path))
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *arrays)
        interpreter.invoke()
        return [interpreter.get_tensor(end["index"]) for end in interpreter.get_output_details()]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({at: list(x.shape) for at, x in enumerate(arrays)})
    return list(core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(arrays).to_tuple())


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_gives_its_own_runtimes_answer(name, corpus, tmp_path):
    model, path = wb.load(corpus / "models" / name), tmp_path / "saved.onnx"
    model.save(path)
    graph = onnx.load(path).graph
    assert [end.name for end in (*graph.input, *graph.output)] == [info.name for info in model.inputs + model.outputs]
    scale = 1 if "retail" in name or "1032" in name else 1 / 255
    feed = {info.name: picture(corpus, info, scale, 3 if "upscale" in name else 1) for info in model.inputs}
    got, wanted = (
        run_saved(path, feed, optimise=True),
        peer(corpus / "models" / (MODELS[name] or name), [*feed.values()]),
    )
    if name.startswith("tensorflow"):  # a frozen graph gives its outputs no order
        got, wanted = sorted(got, key=np.shape), sorted(wanted, key=np.shape)
    for ours, theirs in zip(got, wanted, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if "face-detection" in name:  # after the one face, the rows are near ties in no defined order
            ours, theirs = ours[0, 0, 0], theirs[0, 0, 0]
        if ours.dtype == np.int64:
            assert np.mean(ours != theirs) <= 1e-3
        else:
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())


@pytest.mark.parametrize("name", ["mobilenet_v1_0.25_224_quant", "mobilenet_v2_1.0_224_int8"])
def test_a_quantized_model_is_saved_with_integer_weights(name, corpus, tmp_path):
    source, path = corpus / f"models/tflite/{name}.tflite", tmp_path / "saved.onnx"
    model = wb.load(source)
    model.save(path)
    assert path.stat().st_size < 1.5 * source.stat().st_size
    x = picture(corpus, model.inputs[0], 1).astype(np.uint8)
    (got,), (wanted,) = run_saved(path, {model.inputs[0].name: x}, optimise=True), peer(source, [x])
    assert (got.dtype, got.argmax()) == (wanted.dtype, wanted.argmax())
