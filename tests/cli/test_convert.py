import shutil
from pathlib import Path

import onnxruntime

import workbench as wb

DATA = Path(wb.samples.__file__).parent / "data"


def test_a_two_file_model_becomes_onnx_that_onnx_runtime_runs(command):
    shutil.copy(DATA / "digit_classifier.xml", "graph.xml")
    done = command("convert", "graph.xml", "digits.onnx", "--weights", DATA / "digit_classifier.bin")
    assert done.status == 0
    assert "digits.onnx" in done.out
    session = onnxruntime.InferenceSession("digits.onnx")
    seven = wb.samples.digits().images[7].astype("float32")[None, None] / 255
    assert session.run(None, {session.get_inputs()[0].name: seven})[0].argmax() == 7


def test_a_failure_leaves_the_output_as_it_was(command):
    Path("empty.tflite").touch()
    Path("kept.onnx").write_text("mine")
    assert command("convert", "empty.tflite", "kept.onnx").status == 1
    assert Path("kept.onnx").read_text() == "mine"
    assert "must end in .onnx" in command("convert", "sample:denoiser", "denoiser.tflite").err
