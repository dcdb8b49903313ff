"""Whole networks."""

import numpy as np
import pytest

import workbench as wb
from scripts.fixtures import tflite_digits
from tests.formats.tflite.cases import x
from tests.formats.tflite.oracle import Case, assert_same, litert, ours


def test_the_digit_sample_reads_digits_as_litert_and_the_onnx_original_do():
    images, labels = wb.samples.digits()
    batch, data = images[:50, ..., None] / np.float32(255), tflite_digits.TARGET.read_bytes()
    got = ours(data, [batch])
    assert_same(got, litert(data, [batch], "AUTO"))
    original = wb.samples.digit_classifier().compile(backends=["reference"]).run(batch.transpose(0, 3, 1, 2))[0]
    assert np.abs(got[0] - original).max() < 0.01  # float16 keeps three digits of each weight
    assert (got[0].argmax(1) == labels[:50]).mean() > 0.9


def test_the_digit_sample_is_what_its_script_writes():
    original, sample = wb.samples.digit_classifier(), wb.load(tflite_digits.TARGET)
    assert tflite_digits.convert(original) == tflite_digits.TARGET.read_bytes()
    assert sample.metadata.labels == original.metadata.labels
    hints = sample.metadata.image
    assert (hints.size, hints.channels, hints.mean, hints.std) == ((28, 28), "L", (0,), (255,))


@pytest.mark.parametrize("name", ["mobilenet_v1_0.25_224", "deeplabv3_257"])
def test_trained_float_models_agree_with_litert(corpus, name, rng):
    data = (corpus / f"models/tflite/{name}.tflite").read_bytes()
    inputs = [rng.uniform(-1, 1, wb.load(data).inputs[0].shape).astype(np.float32)]
    (got,), (want,) = ours(data, inputs), litert(data, inputs, "AUTO")
    assert np.abs(got - want).max() < 1e-3 * np.abs(want).max()


def test_metadata_written_by_tensorflows_own_tools(corpus):
    metadata = wb.load(corpus / "models/tflite/mobilenet_v1_0.25_224.tflite").metadata
    assert (len(metadata.labels), metadata.labels[89]) == (1001, "macaw")
    assert (metadata.image.channels, metadata.image.mean, metadata.image.std) == ("RGB", (127.5,), (127.5,))


def test_a_channels_last_mobilenet_has_no_transposes_at_all_on_the_cpu(corpus):
    def kernels(source):
        return {step.kernel for step in wb.load(source).compile(backends=["cpu"]).plan.steps}

    (transposing,) = kernels(Case("TRANSPOSE", x(2, 3, 4), [2, 0, 1]).file())
    assert not [
        kernel for kernel in kernels(corpus / "models/tflite/mobilenet_v1_0.25_224.tflite") if transposing in kernel
    ]


@pytest.mark.parametrize("name", ["tflite/mobilenet_v1_0.25_224.tflite", "tflite/mobilenet_v2_1.0_224_quant.tflite"])
def test_a_channels_last_mobilenet_has_no_transposes_inside(corpus, name):
    kernels = [
        step.kernel.lower() for step in wb.load(corpus / "models" / name).compile(backends=["reference"]).plan.steps
    ]
    convolutions = [index for index, kernel in enumerate(kernels) if "conv" in kernel]
    assert len(convolutions) > 25
    assert not [kernel for kernel in kernels[convolutions[0] : convolutions[-1]] if "transpose" in kernel]
