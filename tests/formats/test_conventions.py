"""What libraries record in and beside their exports, as it reaches a pipeline."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.vision.made import answering, answering_bytes, grey, ultralytics
from workbench.graph.metadata import METADATA_KEY

SAMPLES = Path(wb.samples.__file__).with_name("data")
ROWS, COLUMNS = np.indices((43, 61))
RAMP = np.stack([COLUMNS * 4, ROWS * 5, (COLUMNS + ROWS) * 2], -1).astype(np.uint8)
# A processor's settings, then the size of the tensor that transformers 5.27 makes of RAMP, and its pixel (3, 4).
PROCESSORS = list(map(json.loads, Path(__file__).with_name("processors.jsonl").read_text().splitlines()))


def export(folder, beside, inputs=None, outputs=None, name="model.onnx"):
    """Load an ONNX file of open size that has these files, by their relative names, around it."""
    (folder / name).parent.mkdir(exist_ok=True)
    inputs = inputs or {"pixel_values": ("n", 3, "h", "w")}
    (folder / name).write_bytes(answering_bytes(inputs, outputs or {"logits": [[0, 9, 0]]}))
    for other, content in beside.items():
        (folder / other).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8-sig")
    return wb.load(folder / name)


@pytest.mark.parametrize(("settings", "size", "pixel"), PROCESSORS)
def test_a_picture_is_prepared_as_transformers_prepares_it(settings, size, pixel, tmp_path):
    pipeline = wb.Pipeline(export(tmp_path, {"preprocessor_config.json": settings}))
    tensor, known = pipeline.preprocessing(RAMP), pipeline.preprocessing
    level = np.ptp(known.range) / 255 / min(known.std)
    assert (tensor.shape[2:], known.guessed) == (tuple(size), set())
    np.testing.assert_allclose(tensor[0, :, 3, 4], pixel, atol=1.2 * level)


def test_an_export_in_a_hub_repositorys_onnx_folder_finds_the_configs_above(tmp_path):
    config = {"architectures": ["SwinForImageClassification"], "id2label": {"2": "fox", "0": "cat", "1": "dog"}}
    assert wb.Pipeline(export(tmp_path, {"config.json": config}, name="onnx/model.onnx"))(grey()).best.label == "dog"
    assert export(tmp_path, {}, name="other/model.onnx").metadata.labels == ()


@pytest.mark.parametrize("config", ["not JSON at all", {"theme": "dark"}, {"id2label": {"0": "yes", "1": "no"}}])
def test_another_programs_config_is_left_alone(config, tmp_path):
    model = export(tmp_path, {"config.json": config}, {"x": (1, 3, 8, 8)}, {"y": (1, 3)})
    assert (model.metadata.labels, model.metadata.image.given) == ((), {})


def test_the_models_own_damaged_config_is_named(tmp_path):
    with pytest.raises(wb.ModelError, match=r"'config.json' is damaged.*move it away"):
        export(tmp_path, {"config.json": '{"id2label": {"0": "ca'})


def test_timm_splits_an_odd_margin_as_torchvision_does(tmp_path):
    """235 x 275 cut to 224: `int(round(11 / 2))` is 6, and `int(round(51 / 2))` is 26."""
    config = {"num_classes": 3, "pretrained_cfg": {"input_size": [3, 224, 224], "crop_pct": 0.95}}
    placement = wb.Pipeline(export(tmp_path, {"config.json": config})).preprocessing.place((512, 600))
    assert (placement.scaled_size, placement.offset) == ((235, 275), (-6, -26))


@pytest.mark.parametrize("member", ["metadata.json", "temp_meta.txt"])
def test_ultralytics_metadata_at_the_end_of_a_tflite_file(member):
    entries = {"author": "Ultralytics", "task": "classify", "imgsz": [28, 28], "names": dict(enumerate("abcdefgh'\""))}
    file = io.BytesIO((SAMPLES / "digit_classifier.tflite").read_bytes())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(member, json.dumps(entries) if member.endswith("json") else str(entries))
    pipeline = wb.Pipeline(wb.load(file.getvalue()))
    assert (pipeline.labels, pipeline.preprocessing.rounding) == (tuple("abcdefgh'\""), "even")


@pytest.mark.parametrize(("side", "label"), [(28, "no. 3"), (640, "3")])
def test_ultralytics_metadata_beside_an_openvino_file_of_its_size(side, label, tmp_path):
    for ending in ("xml", "bin"):
        shutil.copy(SAMPLES / f"digit_classifier.{ending}", tmp_path)
    names = "".join(f"  {digit}: no. {digit}\n" for digit in range(10))
    (tmp_path / "metadata.yaml").write_text(
        f"author: Ultralytics\ntask: classify\nimgsz: [{side}, {side}]\nnames:\n{names}"
    )
    assert wb.load(tmp_path).metadata.labels[3] == label


def test_an_ultralytics_export_of_open_size_is_padded_only_to_its_stride():
    """Ultralytics feeds 288 x 320 for a photo of 430 x 512, with 9 rows of grey above it."""
    model = answering((1, 3, "h", "w"), (1, 300, 6), properties=ultralytics("detect", 2, head="Detect"))
    known = wb.Pipeline(model).preprocessing
    placement = known.place((430, 512))
    assert (placement.input_size, placement.offset, known.resizer, known.guessed) == (
        (288, 320),
        (9, 0),
        "opencv",
        set(),
    )


def test_onnxs_image_properties_in_any_letter_case():
    properties = {"image.bitmappixelformat": "BGR8", "Image.NominalPixelRange": "Normalized_1_1"}
    tensor = wb.Pipeline(answering((1, 3, 1, 1), (1, 3), properties=properties))(np.uint8([[[255, 51, 0]]])).tensor
    np.testing.assert_allclose(tensor.ravel(), [-1, -0.6, 1])


def test_mmdeploys_pipeline(tmp_path):
    transforms = [
        {"type": "Resize", "keep_ratio": True, "size": [32, 32]},
        {"type": "Pad", "size": [32, 32], "pad_val": {"img": [114] * 3}},
        {"type": "Normalize", "to_rgb": False, "mean": [10, 20, 30], "std": [2, 2, 2]},
    ]
    stages = {"pipeline": {"tasks": [{"transforms": transforms}, {"module": "mmdet"}]}}
    outputs = {"dets": (1, 3, 5), "labels": np.zeros((1, 3), np.int64)}
    model = export(tmp_path, {"pipeline.json": stages}, {"input": (1, 3, "h", "w")}, outputs)
    tensor = wb.Pipeline(model)(np.full((10, 20, 3), (50, 40, 30), np.uint8)).tensor
    np.testing.assert_allclose(tensor[0, :, [15, 16], 0], [[10, 10, 10], [52, 47, 42]], atol=1e-4)


def test_rfdetrs_property_numbers_its_classes():
    settings = {
        "means": [0.5] * 3,
        "stds": [0.25] * 3,
        "pixel_scale": 1 / 255,
        "class_id_to_name": {"1": "a", "3": "b"},
    }
    model = answering(
        (1, 3, 8, 8), {"dets": (1, 9, 4), "labels": (1, 9, 4)}, properties={"rfdetr_inference": json.dumps(settings)}
    )
    pipeline = wb.Pipeline(model)
    assert (pipeline.head, pipeline.labels) == ("detr-sigmoid", ("", "a", "", "b"))
    assert (pipeline.preprocessing.range, pipeline.preprocessing.resizer) == ((-2, 2), "torch")


@pytest.mark.parametrize(
    ("steps", "picture", "scaled", "whole"),
    [
        ("[{RecResizeImg: {image_shape: [3, 48, 320]}}]", (24, 50), (48, 100), (48, 320)),
        ("[{RecResizeImg: {image_shape: [3, 48, 320]}}]", (24, 600), (48, 1200), (48, 1200)),
        ("[{DetResizeForTest: {resize_long: 960}}]", (1000, 2000), (480, 960), (480, 960)),
        ("[{DetResizeForTest: {resize_long: 960}}]", (191, 384), (192, 384), (192, 384)),
        ("[{ResizeImage: {resize_short: 256}}, {CropImage: {size: 224}}]", (430, 512), (256, 305), (224, 224)),
        (
            "[{type: Resize, keep_ratio: true, target_size: [800, 1333]}, {type: PadStride, stride: 32}]",
            (512, 430),
            (953, 800),
            (960, 800),
        ),
        (
            "[{type: Resize, keep_ratio: true, target_size: [640, 640]}, {type: Pad, size: [640, 640]}]",
            (100, 200),
            (320, 640),
            (640, 640),
        ),
    ],
)
def test_paddles_settings_mean_what_they_do_to_paddle_even_beside_onnx(steps, picture, scaled, whole, tmp_path):
    model = export(tmp_path, {"inference.yml": f"Preprocess: {steps}"}, {"x": (1, 3, "h", "w")}, {"y": (1, 3)})
    placement = wb.Pipeline(model).preprocessing.place(picture)
    assert (placement.scaled_size, placement.input_size) == (scaled, whole)


def test_the_first_releases_record_still_opens():
    image = {"size": [8, 8], "fit": "crop", "mean": [127.5], "std": [127.5]}
    record = json.dumps({"version": 1, "labels": ["a", "b"], "image": image})
    pipeline = wb.Pipeline(answering((1, 3, "h", "w"), (1, 2), properties={METADATA_KEY: record}))
    known = pipeline.preprocessing
    assert (pipeline.labels, known.size, known.fit, known.range) == (("a", "b"), (8, 8), "crop", (-1, 1))
