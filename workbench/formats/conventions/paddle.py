"""The settings that PaddleX, PaddleClas, PaddleOCR, PaddleDetection and PaddleSeg write beside a model.

They resize with OpenCV unless a step says otherwise.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from workbench.formats.conventions.neighbours import is_on, picture_shape, reading
from workbench.formats.files import ModelFile
from workbench.formats.yaml_text import load_yaml
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

Steps: TypeAlias = dict[str, dict[str, Any]]  # the options of each step, by its name

_NAMES = "inference.yml", "infer_cfg.yml", "deploy.yaml"
_INPUT_NAMES = {"x", "image", "inputs"}  # by which a conversion to ONNX is known
_IMAGENET_MEAN = [0.485, 0.456, 0.406]
_IMAGENET_STD = [0.229, 0.224, 0.225]
_INTERPOLATIONS = {
    "0": "nearest",
    "1": "bilinear",
    "2": "bicubic",
    "4": "lanczos",  # OpenCV's codes
    **{name: name for name in ("nearest", "bilinear", "bicubic", "lanczos")},
    "linear": "bilinear",
    "cubic": "bicubic",
}
_TEXT_MULTIPLE = 32


def read(source: SourceGraph, file: ModelFile) -> Metadata | None:
    is_converted = picture_shape(source) is not None and not _INPUT_NAMES.isdisjoint(source.inputs)
    is_native = source.format.startswith("Paddle")
    for name in _NAMES if is_native else _NAMES[:2] if is_converted else ():
        if (data := file.neighbour(name)) is not None:
            with reading(name):
                return _metadata(load_yaml(data) or {})
    return None


def _metadata(settings: dict[str, Any]) -> Metadata:
    segmentation = (settings.get("Deploy") or {}).get("transforms")
    steps = dict(_steps(settings.get("Preprocess") or settings.get("PreProcess") or segmentation or []))
    hints = ImageHints()
    if steps:
        geometry = _segmentation_geometry(steps) if segmentation else _geometry(steps)
        hints = _with_colours(geometry, steps, usual_mean=0.5 if segmentation else None)
    name = (settings.get("Global") or {}).get("model_name")
    post = settings.get("PostProcess") or {}
    properties = {"model_name": str(name)} if name else {}
    if "MultiLabelThreshOutput" in post:
        properties["problem_type"] = "multi_label_classification"
    is_text = post.get("name") == "CTCLabelDecode"
    threshold = float(settings["draw_threshold"]) if "draw_threshold" in settings else None
    return Metadata(_labels(settings), hints, properties, "text" if is_text else "", min_score=threshold)


def _steps(section: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each step is written as `{type: Name, ...options}`, as `{Name: options}`, or as a bare name."""
    for step in section["transform_ops"] if isinstance(section, dict) else section:
        if isinstance(step, dict) and "type" in step:
            yield step["type"], step
        elif isinstance(step, dict):
            yield from ((name, options if isinstance(options, dict) else {}) for name, options in step.items())


def _labels(settings: dict[str, Any]) -> tuple[str, ...]:
    post = settings.get("PostProcess") or {}
    for section in settings, post, *post.values():
        if isinstance(section, dict) and section.get("label_list"):
            return _texts(section["label_list"])
    if post.get("name") == "CTCLabelDecode" and post.get("character_dict"):
        space = (" ",) if is_on(post.get("use_space_char", True)) else ()
        return "", *_texts(post["character_dict"]), *space  # class 0 is the blank
    return ()


def _texts(items: Any) -> tuple[str, ...]:
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("the labels must be a list of plain names")
    return tuple(items)


def _geometry(steps: Steps) -> ImageHints:
    resize = steps.get("ResizeImage") or steps.get("Resize") or {}
    method = _INTERPOLATIONS.get(str(resize.get("interpolation", resize.get("interp", "bilinear"))).lower())
    hints = ImageHints(
        interpolation=method, resizer="pillow" if resize.get("backend", "").lower() == "pil" else "opencv"
    )
    if "CropImage" in steps:
        size = _pair(steps["CropImage"]["size"])[::-1]  # PaddleClas puts the width first
        if "resize_short" in resize:
            fraction = min(size) / float(resize["resize_short"])
            return replace(hints, size=size, fit="crop", crop_fraction=fraction, rounding="nearest")
        return replace(hints, size=size, fit="squash", crop_fraction=min(size) / min(_pair(resize.get("size", size))))
    if "size" in resize:
        return replace(hints, size=_pair(resize["size"])[::-1], fit="stretch")
    if "target_size" in resize:
        return _detection_geometry(replace(hints, size=_pair(resize["target_size"])), resize, steps)
    if "LetterBoxResize" in steps:
        return replace(hints, size=_pair(steps["LetterBoxResize"]["target_size"]), fit="letterbox", pad=128)
    if line := steps.get("RecResizeImg") or steps.get("ClsResizeImg"):
        fit = "line" if "RecResizeImg" in steps else "squeeze"  # to a recogniser, the width is only the least
        return replace(hints, size=_pair(line["image_shape"][1:]), fit=fit, pad="zero")
    if "DetResizeForTest" in steps:
        return _text_detection_geometry(hints, steps["DetResizeForTest"])
    return ImageHints()


def _detection_geometry(hints: ImageHints, resize: dict[str, Any], steps: Steps) -> ImageHints:
    if longest := int(resize.get("max_size", 0)):  # as its first versions wrote it
        hints = replace(hints, size=(min(_pair(resize["target_size"])), longest))
    elif not is_on(resize.get("keep_ratio")):
        return replace(hints, fit="stretch")
    hints = replace(hints, align="corner", rounding="nearest")
    if "Pad" in steps:
        level = round(float(np.ravel(steps["Pad"].get("fill_value", 114))[0]))
        return replace(hints, size=_pair(steps["Pad"].get("size", hints.size)), fit="letterbox", pad=level)
    stride = int(steps.get("PadStride", {}).get("stride", 1))
    return replace(hints, fit="short-side", multiple=max(stride, 1), pad="zero")


def _text_detection_geometry(hints: ImageHints, options: dict[str, Any]) -> ImageHints:
    if "image_shape" in options:
        return replace(hints, size=_pair(options["image_shape"][-2:]), fit="stretch")
    hints = replace(hints, multiple=_TEXT_MULTIPLE, pad="none", rounding="down")
    if options.get("limit_type") == "min":  # a large picture stays as it is, up to this limit
        return replace(hints, size=_pair(options.get("max_side_limit", "4000")), fit="shrink")
    return replace(hints, size=_pair(options.get("limit_side_len", options.get("resize_long", "960"))), fit="shrink")


def _segmentation_geometry(steps: Steps) -> ImageHints:
    resize = steps.get("Resize", {})
    if isinstance(resize.get("target_size"), list) and not is_on(resize.get("keep_ratio")):
        return ImageHints(_pair(resize["target_size"])[::-1], "stretch", interpolation="bilinear", resizer="opencv")
    return ImageHints()


def _with_colours(hints: ImageHints, steps: Steps, usual_mean: float | None) -> ImageHints:
    """`usual_mean` is the mean and the std of a library whose defaults are not ImageNet's."""
    order = steps.get("DecodeImage", {}).get("img_mode", "RGB").upper()
    hints = replace(hints, channels="BGR" if order == "BGR" else "L" if order == "GRAY" else "RGB")
    if "RecResizeImg" in steps or "ClsResizeImg" in steps:  # which also bring the pixels to -1..1
        return replace(hints, mean=(127.5,), std=(127.5,))
    options = steps.get("NormalizeImage", steps.get("Normalize"))
    if options is None:
        return replace(hints, mean=(0.0,), std=(1.0,))
    numerator, _, denominator = (options.get("scale") or "1/255").partition("/")  # often written as `1./255.`
    scale = float(numerator) / float(denominator or 1) if is_on(options.get("is_scale", True)) else 1
    mean = options.get("mean", usual_mean or _IMAGENET_MEAN)
    std = options.get("std", usual_mean or _IMAGENET_STD)
    if options.get("norm_type", "").lower() == "none":
        mean = 0
        std = 1
    mean, std = (tuple(round(float(item) / scale, 4) for item in np.ravel(items)) for items in (mean, std))
    if is_on(steps.get("Permute", {}).get("to_bgr")):  # which comes after the scaling
        return replace(hints, channels="BGR", mean=mean[::-1], std=std[::-1])
    return replace(hints, mean=mean, std=std)


def _pair(size: Any) -> tuple[int, int]:
    first, second = (size, size) if isinstance(size, str) else size
    return int(first), int(second)
