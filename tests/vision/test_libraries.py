"""Each library's own result on a photo that is not square, from its own export's outputs.

scripts/fixtures/head_cases.py recorded them. The models here only give those outputs back. The libraries were
Ultralytics 8.4, transformers 5.27, torchvision 0.29, RF-DETR 1.13, MMDeploy 1.3 and the authors' own repositories.

YOLOv5 and v7 take off half of an odd border, where the picture lies a whole number of pixels in, so their boxes may be
nearly a pixel from ours.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.vision.made import answering_bytes, grey

RECORDED = np.load(Path(__file__).with_name("recorded.npz"))
# The head that reads each. Those in NEED_THEIR_GRAPH are known by operators that the models here lack.
HEADS = {
    "real-yolov5n-classic": "yolov5",
    "yolov5n-seg-classic": "yolov5-segment",
    "real-yolox-nano": "yolox",
    "yolox-decoded": "yolox",
    "yolov7-end2end": "yolov7-rows",
    "yolo11n": "yolo",
    "yolo11n-256x384": "yolo",
    "yolo11n-seg": "yolo-segment",
    "yolo11n-pose": "yolo-pose",
    "yolo11n-obb": "yolo-obb",
    "yolo11n-nms": "yolo-rows",
    "yolo11n-obb-nms": "yolo-rows-obb",
    "yolo26n-e2e": "yolo-rows",
    "yolo26n-seg-e2e": "yolo-rows-segment",
    "yolo26n-pose-e2e": "yolo-rows-pose",
    "ultralytics-rtdetr-l": "ultralytics-rtdetr",
    "hf-detr-resnet-50": "detr",
    "hf-dfine": "detr-sigmoid",
    "rtdetr-authors": "rtdetr",
    "rfdetr-seg-nano": "detr-sigmoid",
    "mmdeploy-rtmdet": "mmdeploy",
    "tv-fasterrcnn-320": "torchvision",
    "tv-maskrcnn": "torchvision",
    "tv-keypointrcnn": "torchvision",
}
NEED_THEIR_GRAPH = {"yolox-decoded", "yolov7-end2end", "tv-fasterrcnn-320", "tv-maskrcnn", "tv-keypointrcnn"}


def run(case, folder):
    expected = {name.partition("/")[2]: RECORDED[name] for name in RECORDED if name.startswith(f"{case}/")}
    about = json.loads(str(expected["about"]))
    outputs = {name.removeprefix("output/"): value for name, value in expected.items() if name.startswith("output/")}
    properties = about["properties"]
    if about["class_count"]:
        properties["names"] = str({index: f"c{index}" for index in range(about["class_count"])})
    if about["config"]:
        (folder / "config.json").write_text(json.dumps(about["config"]))
    (folder / "model.onnx").write_bytes(answering_bytes(about["inputs"], outputs, properties=properties))
    head = HEADS[case] if case in NEED_THEIR_GRAPH else None
    return wb.Pipeline(wb.load(folder / "model.onnx"), head=head, backends=["reference"])(
        grey(*about["photo"])
    ), expected


@pytest.mark.parametrize("case", HEADS)
def test_a_detector_gives_its_librarys_objects(case, tmp_path):
    prediction, expected = run(case, tmp_path)
    boxes, size = prediction.boxes, prediction.image.shape[1::-1]
    order = np.argsort(-expected["scores"], kind="stable")
    assert prediction.head == HEADS[case]
    assert [box.class_index for box in boxes] == expected["classes"][order].tolist()
    np.testing.assert_allclose([box.score for box in boxes], expected["scores"][order], atol=1e-4)
    if "xywhr" in expected:
        centres, sides, angles = np.split(expected["xywhr"][order], [2, 4], axis=1)
        np.testing.assert_allclose([box.angle for box in boxes], angles.ravel(), atol=1e-5)
        corners = np.hstack([centres - sides / 2, centres + sides / 2])
    else:
        corners = expected["boxes"][order].clip(0, np.tile(size, 2))
        assert {box.angle for box in boxes} == {None}
    # YOLOv5 and v7 take off half of an odd border, where the picture lies a whole number of pixels in.
    np.testing.assert_allclose(
        [box.corners for box in boxes], corners, atol=1 if "v5" in case or "v7" in case else 0.05
    )
    if "points" in expected:
        np.testing.assert_allclose([box.points for box in boxes], expected["points"][order, :, :2], atol=0.05)
    if "masks" in expected:
        masks = np.unpackbits(expected["masks"][order], axis=-1, count=int(expected["mask_width"])).astype(bool)
        left, top, right, bottom = prediction.placement.window
        for box, mask in zip(boxes, masks, strict=True):
            assert box.mask.shape == prediction.image.shape[:2]
            if mask.shape != box.mask.shape:  # Ultralytics leaves its masks in the letterbox
                mask = mask[top:bottom, left:right]
            ours = box.mask_at(mask.shape)
            assert (ours & mask).sum() / (ours | mask).sum() > 0.99  # the recorded planes were rounded
    else:
        assert all(box.mask is None for box in boxes)


@pytest.mark.parametrize(("case", "head"), [("yolo11n-cls", "classes"), ("hf-multilabel", "multi-label")])
def test_a_classifier_gives_its_librarys_probabilities(case, head, tmp_path):
    prediction, expected = run(case, tmp_path)
    assert (prediction.head, prediction.multi_label) == (head, head == "multi-label")
    np.testing.assert_allclose(prediction.scores, expected["probs"].ravel(), atol=1e-5)


@pytest.mark.parametrize("case", ["yolo26n-depth", "hf-dpt"])
def test_a_depth_map_is_enlarged_as_its_library_does(case, tmp_path):
    prediction, expected = run(case, tmp_path)
    assert (type(prediction), prediction.map.shape) == (wb.vision.Depth, prediction.image.shape[:2])
    rows, columns = expected["depth"].shape
    np.testing.assert_allclose(
        prediction.map[:rows, :columns], expected["depth"], atol=1e-3 * np.ptp(expected["depth"])
    )


def test_patches_come_after_the_class_token_and_the_registers(tmp_path):
    prediction, expected = run("hf-dinov2-registers", tmp_path)
    np.testing.assert_allclose(prediction.vector[:4], expected["vector"], atol=1e-4)
    np.testing.assert_allclose(prediction.patches[..., :4], expected["patches"], atol=1e-4)
