"""What a model's file does not say: its task, from its outputs, and its preprocessing, from the habits of its kind."""

import math
import re
from typing import Any, Literal, TypeAlias

import numpy as np

from workbench.errors import InputError
from workbench.graph.metadata import ImageHints
from workbench.model import Model
from workbench.tensors.types import TensorInfo
from workbench.vision.boxes import BoxFormat, box_format
from workbench.vision.preprocessing import SETTINGS, Preprocessing
from workbench.vision.signature import Signature, map_layout

Task: TypeAlias = Literal["classification", "detection", "segmentation", "keypoints", "image", "text", "raw"]

IMAGENET = {"range": (0, 1), "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
SCALING = ("range", "mean", "std")
JOINT_COUNTS = (14, 16, 17, 68, 98, 133)  # of the usual sets of body and face keypoints


def guess_task(model_name: str, signature: Signature) -> Task:
    outputs, size = signature.outputs, signature.trial_size
    if box_format([output.shape for output in outputs], size):
        return "detection"
    shape = outputs[0].shape or ()
    if layout := map_layout(shape, size):
        axes = dict(zip(layout, shape, strict=True))
        channels, zoom = axes.get("C") or 1, (axes["H"] or 0) / size[0]
        if channels in (signature.channels, 3) and zoom > 0.9 and layout != "NHW":
            return "image"
        if channels in JOINT_COUNTS and zoom <= 1 / 4:
            return "keypoints" if len(outputs) == 1 else "raw"
        return "segmentation" if zoom >= 1 / 8 else "raw"
    if len(outputs) > 1:
        return "raw"
    sides = [side for side in shape if side not in (1, None)]
    if len(sides) == 1:  # nothing but a name tells a list of coordinates from a list of scores
        named = re.search("landmark|keypoint", f"{model_name} {outputs[0].name}", re.IGNORECASE)
        return "keypoints" if named and (sides[0] or 0) % 2 == 0 else "classification"
    if len(sides) == 2 and sides[1] in (2, 3):
        return "keypoints"
    return "text" if len(shape) == 3 and size[0] <= 64 and size[1] >= 2 * size[0] else "raw"


def choose_preprocessing(
    model: Model, info: TensorInfo, signature: Signature, task: Task, given: dict[str, Any]
) -> Preprocessing:
    """Each setting from the user, else from the model's input and metadata, else a guess that is marked as one."""
    guesses = _guess_fit(task, signature) | _guess_colours(task, signature, model.source.format)
    known: dict[str, Any] = _recorded(model.metadata.image) | {
        "layout": signature.layout,
        "multiple": signature.multiple,
    }
    if guesses["size"] == signature.declared_size and (None not in signature.declared_size or "size" not in known):
        known["size"] = signature.size
    if signature.channels == 1:
        known["channels"] = "L"
    if info.dtype.kind in "iu":
        whole = _whole_range(info)
        if info.quant is None or _spans(known, whole):
            known = _without_scaling(known) | {"range": whole}
        guesses = _without_scaling(guesses) | {"range": whole}
    if given.keys() & set(SCALING):  # the three work together, so the user's are not mixed with others
        known, guesses = _without_scaling(known), _without_scaling(guesses)
        if "range" not in given:
            trial = Preprocessing(mean=given.get("mean", 0), std=given.get("std", 1))
            guesses["range"] = (0, 255) if max(*trial.mean, *trial.std) > 1 else (0, 1)
    elif "range" in known:
        guesses = _without_scaling(guesses)
    known |= given
    guessed = frozenset(name for name in SETTINGS if name in guesses and name not in known)
    return Preprocessing(**guesses | known, dtype=info.dtype, quant=info.quant, guessed=guessed)


def check_fits(preprocessing: Preprocessing, info: TensorInfo, signature: Signature) -> None:
    if len(preprocessing.channels) != signature.channels:
        raise InputError(f"input {info} has {signature.channels} channel(s), so it cannot be {preprocessing.channels}")
    if any(fixed not in (None, side) for fixed, side in zip(signature.declared_size, preprocessing.size, strict=True)):
        raise InputError(f"input {info} has a fixed size, so it cannot be {preprocessing.size}")


def _recorded(hints: ImageHints) -> dict[str, Any]:
    settings = {name: value for name, value in vars(hints).items() if value is not None and name not in SCALING}
    if hints.mean is None and hints.std is None:
        return settings
    mean, std = np.array(hints.mean or (0.0,)), np.array(hints.std or (1.0,))
    if np.ptp(mean) == np.ptp(std) == 0 and std[0]:
        return settings | {"range": ((0 - mean[0]) / std[0], (255 - mean[0]) / std[0])}
    return settings | {"range": (0, 1), "mean": mean / 255, "std": std / 255}


def _without_scaling(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in SCALING}


def _whole_range(info: TensorInfo) -> tuple[float, float]:
    """The range with which an integer input receives the pixels as they are, less 128 if it is int8."""
    low = -128 if info.dtype == np.int8 else 0
    scale, zero_point = (info.quant.scale[0], info.quant.zero_point[0]) if info.quant else (1, 0)
    return (low - zero_point) * scale, (low + 255 - zero_point) * scale


def _spans(settings: dict[str, Any], whole: tuple[float, float]) -> bool:
    """Whether the recorded range is the quantized input's own, to two steps. Rounding again would only add error."""
    step = (whole[1] - whole[0]) / 255
    return "range" in settings and "mean" not in settings and np.allclose(settings["range"], whole, 0, 2 * step)


def _is_yolo(task: Task, signature: Signature) -> bool:
    shapes = [output.shape for output in signature.outputs]
    return task == "detection" and box_format(shapes, signature.trial_size) is BoxFormat.YOLO


def _class_count(task: Task, signature: Signature) -> int:
    return math.prod(side or 1 for side in signature.outputs[0].shape or ()) if task == "classification" else 0


def _guess_fit(task: Task, signature: Signature) -> dict[str, Any]:
    side = 640 if _is_yolo(task, signature) else 224 if task == "classification" else None
    size = tuple(fixed or side for fixed in signature.size)
    if _class_count(task, signature) == 1000:
        return {"size": size, "fit": "crop", "crop_fraction": 0.875, "interpolation": "bilinear"}
    fit = "letterbox" if _is_yolo(task, signature) else "stretch"
    return {"size": size, "fit": fit, "interpolation": "bicubic" if task == "image" else "bilinear"}


def _guess_colours(task: Task, signature: Signature, file_format: str) -> dict[str, Any]:
    classes, channels_first = _class_count(task, signature), "CHW" in signature.layout
    shape = signature.outputs[0].shape or ()
    is_one_mask = task == "segmentation" and (len(shape) == 3 or 1 in shape[1:])
    if signature.channels == 1:
        return {"channels": "L", "range": (-1, 1) if task == "text" else (0, 1)}
    if classes == 1001:  # TensorFlow's ImageNet models, in whatever format they end up
        return {"channels": "RGB", "range": (-1, 1)}
    if task == "text":  # PaddleOCR
        return {"channels": "BGR", "range": (-1, 1)}
    if re.search(r"OpenVINO.*10", file_format):  # IR version 10 is the Open Model Zoo's, with the scaling built in
        return {"channels": "BGR", "range": (0, 255)}
    if channels_first and task in ("classification", "segmentation", "keypoints"):  # PyTorch and Paddle
        return {"channels": "RGB", **IMAGENET}
    if task in ("image", "raw") or is_one_mask or _is_yolo(task, signature):
        return {"channels": "RGB", "range": (0, 1)}
    return {"channels": "RGB", "range": (-1, 1)}
