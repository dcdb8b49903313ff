"""The table of output heads: every layout of results that we can read.

To add one, write its `match`, which weighs the evidence and gives the function that reads it, and add a row here.
"""

from functools import partial
from typing import Any

from workbench.vision.evidence.scaling import IMAGENET
from workbench.vision.heads import (
    box_lists,
    box_rows,
    classifiers,
    detr,
    embeddings,
    landmarks,
    maps,
    scored_boxes,
    tensorflow_boxes,
    text,
)
from workbench.vision.heads.head import Head, Task
from workbench.vision.heads.yolo import anchors, rows

# How each family's own library prepares a picture. A size applies only to an input that leaves it open.
_OPENCV: dict[str, Any] = {"interpolation": "bilinear", "resizer": "opencv"}
_YOLO = {"size": (640, 640), "fit": "letterbox", "channels": "RGB", "range": (0, 1), **_OPENCV}
_YOLOX = _YOLO | {"align": "corner", "rounding": "down", "channels": "BGR", "range": (0, 255)}
_DETR = {"size": (800, 1333), "fit": "short-side", "channels": "RGB", **IMAGENET}
_RF_DETR = {"size": (640, 640), "fit": "stretch", "channels": "RGB", "resizer": "torch", **IMAGENET}
_RT_DETR = {"size": (640, 640), "fit": "stretch", "channels": "RGB", "range": (0, 1)}
_TORCHVISION = {"channels": "RGB", "range": (0, 1), **_OPENCV}  # it resizes and normalises for itself
_MMDETECTION = {"size": (800, 1333), "fit": "short-side", "align": "corner", "pad": "zero", "rounding": "nearest"}
_PADDLE = {"size": (640, 640), "fit": "stretch", "interpolation": "bicubic", "resizer": "opencv"}
_PADDLE_OCR = {"channels": "BGR", "range": (-1, 1), "fit": "squeeze", "pad": "zero", **_OPENCV}

HEADS: tuple[Head, ...] = (
    Head("classes", "classification", classifiers.match_classes, {"size": (224, 224)}),
    Head("multi-label", "classification", classifiers.match_multi_label, {"size": (224, 224)}),
    Head("single-score", "classification", classifiers.match_single_score, {"size": (224, 224)}),
    Head("yolo", "detection", partial(anchors.match_anchors, kind="detect", has_objectness=False), _YOLO),
    Head("yolo-segment", "detection", partial(anchors.match_anchors, kind="segment", has_objectness=False), _YOLO),
    Head("yolo-pose", "detection", partial(anchors.match_anchors, kind="pose", has_objectness=False), _YOLO),
    Head("yolo-obb", "detection", partial(anchors.match_anchors, kind="obb", has_objectness=False), _YOLO),
    Head("yolo-rows", "detection", partial(rows.match_rows, kind="detect"), _YOLO),
    Head("yolo-rows-segment", "detection", partial(rows.match_rows, kind="segment"), _YOLO),
    Head("yolo-rows-pose", "detection", partial(rows.match_rows, kind="pose"), _YOLO),
    Head("yolo-rows-obb", "detection", partial(rows.match_rows, kind="obb"), _YOLO),
    Head("yolov5", "detection", partial(anchors.match_anchors, kind="detect", has_objectness=True), _YOLO),
    Head("yolov5-segment", "detection", partial(anchors.match_anchors, kind="segment", has_objectness=True), _YOLO),
    Head("yolov7-rows", "detection", rows.match_yolov7_rows, _YOLO),
    Head("yolox", "detection", anchors.match_yolox, _YOLOX),
    Head("ultralytics-rtdetr", "detection", rows.match_rtdetr, _RT_DETR | _OPENCV),
    Head("detr", "detection", partial(detr.match_detr, with_softmax=True), _DETR),
    Head("detr-sigmoid", "detection", partial(detr.match_detr, with_softmax=False), _RF_DETR),
    Head("rtdetr", "detection", box_lists.match_rtdetr, _RT_DETR),
    Head("torchvision", "detection", box_lists.match_torchvision, _TORCHVISION),
    Head("mmdeploy", "detection", box_lists.match_mmdeploy, _MMDETECTION | _OPENCV),
    Head("paddle-detection", "detection", box_rows.match_paddle, _PADDLE),
    Head("tflite-detection", "detection", tensorflow_boxes.match_tflite),
    Head("tensorflow-detection", "detection", tensorflow_boxes.match_tensorflow),
    Head("detection-output", "detection", box_rows.match_detection_output),
    Head("box-lists", "detection", box_lists.match_lists),
    Head("scored-boxes", "detection", scored_boxes.match_scored_boxes),
    Head("class-maps", "segmentation", maps.match_class_maps),
    Head("class-indices", "segmentation", maps.match_class_indices),
    Head("mask", "segmentation", maps.match_mask),
    Head("landmarks", "keypoints", landmarks.match_coordinates),
    Head("heat-maps", "keypoints", landmarks.match_heat_maps),
    Head("simcc", "keypoints", landmarks.match_simcc, {"fit": "letterbox", "pad": 0, **_OPENCV}),
    Head("depth", "depth", maps.match_depth),
    Head("embedding", "embedding", embeddings.match_embedding, {"size": (224, 224)}),
    Head("picture", "image", maps.match_picture, {"interpolation": "bicubic"}),
    Head("ctc", "text", text.match_ctc, _PADDLE_OCR),
)
TASKS: tuple[Task, ...] = (*dict.fromkeys(head.task for head in HEADS), "raw")
