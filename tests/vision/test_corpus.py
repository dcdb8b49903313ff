"""Trained models with nothing but their labels given. Expected figures are from each format's own runtime."""

import numpy as np
import pytest
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import workbench as wb
from workbench.vision import Detections, Prediction

pytestmark = pytest.mark.slow


@pytest.fixture
def predict(corpus):
    def predict(model, image="grace_hopper.bmp", labels=None, **options):
        labels = labels and corpus / "models" / "labels" / f"{labels}_labels.txt"
        pipeline = wb.Pipeline(wb.load(corpus / "models" / model), labels=labels, **options)
        return pipeline(corpus / "images" / image if isinstance(image, str) else image)

    return predict


def assert_box(prediction, index, score, fractions):
    box = prediction.boxes[index]
    assert box.score == pytest.approx(score, abs=0.005)
    np.testing.assert_allclose(box.corners / np.tile(prediction.image.shape[1::-1], 2), fractions, atol=0.011)


@pytest.mark.parametrize(
    ("model", "labels", "score"),
    [
        ("onnx/mobilenet_v1_0.25_224.onnx", "imagenet", 0.940),
        ("tflite/mobilenet_v1_0.25_224.tflite", None, 0.940),
        ("openvino/mobilenet_v1_0.25_224.xml", "imagenet", 0.939),
    ],
)
def test_classifiers(predict, model, labels, score):
    prediction = predict(model, "parrot.jpg", labels)
    assert prediction.best == (89, "macaw", pytest.approx(score, abs=0.001))
    assert str(prediction).startswith("macaw")


def test_quantized_classifiers_get_the_pixels_as_they_are(predict):
    parrot = predict("tflite/mobilenet_v1_0.25_224_quant.tflite", "parrot.jpg")
    pixels = Image.fromarray(parrot.image).resize((224, 224), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(parrot.tensor[0], np.array(pixels), strict=True)
    assert parrot.best.label == "macaw"
    cat = predict("tflite/resnet8_cifar10_int8.tflite", data.chelsea())
    assert cat.best == (3, "class 3", pytest.approx(0.996, abs=0.001))


@pytest.mark.parametrize(
    ("model", "fractions"),
    [
        ("onnx/ultraface_rfb_320.onnx", (0.34, 0.20, 0.70, 0.55)),
        ("openvino/face-detection-retail-0004-FP16.xml", (0.34, 0.21, 0.69, 0.55)),
    ],
)
def test_face_detectors(predict, model, fractions):
    prediction = predict(model)
    assert len(prediction.boxes) == 1
    assert_box(prediction, 0, 1, fractions)


def test_ssd_finds_two_dogs(predict):
    prediction = predict("tflite/ssd_mobilenet_v1_coco_quant.tflite", "pets.jpg")
    assert [box.label for box in prediction.boxes[:2]] == ["dog", "dog"]
    assert_box(prediction, 0, 0.816, (0.24, 0.11, 0.49, 0.68))
    assert_box(prediction, 1, 0.738, (0.665, 0.38, 0.97, 0.855))


def test_a_detector_of_its_own_kind_takes_a_decode_function(predict):
    def decode(raw):
        [cells] = raw.values[0]
        centre = (np.indices(cells.shape[1:])[::-1] + np.tanh(cells[1:3])) / cells.shape[1]
        half = 0.5 / (1 + np.exp(-cells[3:5]))
        corners = np.concatenate([centre - half, centre + half]).reshape(4, -1).T
        return Detections.of(raw, corners, cells[0] ** 0.6 * cells[5:].max(0) ** 0.4, cells[5:].argmax(0))

    assert type(predict("onnx/fastestdet.onnx")) is Prediction
    prediction = predict("onnx/fastestdet.onnx", labels="coco80", decode=decode, channels="BGR")
    assert prediction.boxes[0].label == "person"
    assert_box(prediction, 0, 0.880, (0.01, 0.04, 1.00, 0.98))


def test_offsets_from_anchors_are_not_passed_off_as_boxes(predict):
    prediction = predict("tensorflow/face_mask_detection.pb")
    assert type(prediction) is Prediction
    assert "anchors" in prediction.notes[0]


def test_segmentation(predict):
    prediction = predict("tflite/deeplabv3_257.tflite", "bird_segmentation.bmp")
    shares = {label: share for _, label, share in prediction.shares}
    assert shares == pytest.approx({"background": 0.792, "bird": 0.208}, abs=0.002)


def test_landmarks(predict, corpus):
    face = wb.read_image(corpus / "images" / "grace_hopper.bmp")[110:340, 160:370]
    points = predict("openvino/landmarks-regression-retail-0009-FP16.xml", face).points / (210, 230)
    np.testing.assert_allclose(points.ravel(), [0.29, 0.36, 0.70, 0.34, 0.51, 0.55, 0.34, 0.73, 0.68, 0.72], atol=0.006)


@pytest.mark.parametrize(
    ("model", "zoom"),
    [("onnx/super_resolution_x3.onnx", 3), ("tensorflow/fsrcnn_x2.pb", 2), ("tensorflow/upscale2x_fast.pb", 2)],
)
def test_enlargers_beat_bicubic_in_colour(predict, model, zoom):
    large = Image.fromarray(data.astronaut()).resize((224 * zoom,) * 2, Image.Resampling.LANCZOS)
    prediction = predict(model, large.resize((224, 224), Image.Resampling.BICUBIC))
    ours, bicubic = (peak_signal_noise_ratio(np.array(large), p) for p in (prediction.result, prediction.before))
    assert ours > bicubic + 0.2


def test_a_grey_denoiser(predict):
    clean = data.camera()[64:320, 128:384] / 255
    noisy = (clean + np.random.RandomState(0).randn(*clean.shape) * 15 / 255).clip(0, 1)
    result = predict("paddle/dncnn/model.pdmodel", noisy).result[..., 0] / 255
    # OpenVINO gives this for the same picture, and 33.89 if the noise is not clipped to what a picture can hold.
    assert peak_signal_noise_ratio(clean, result) == pytest.approx(33.64, abs=0.01)
