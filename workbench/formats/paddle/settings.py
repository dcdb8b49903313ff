"""The labels and preprocessing that PaddleX, PaddleClas, PaddleOCR and PaddleDetection record beside a model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import yaml

from workbench.errors import ModelError
from workbench.formats.files import ModelFile
from workbench.formats.yaml_text import load_yaml
from workbench.graph.metadata import ImageHints, Metadata

_NAMES = "inference.yml", "infer_cfg.yml"
_IMAGENET_MEAN, _IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_INTERPOLATIONS: dict[str, Any] = {
    "0": "nearest",
    "1": "bilinear",
    "2": "bicubic",
    "4": "lanczos",  # OpenCV's codes
    **{name: name for name in ("nearest", "bilinear", "bicubic", "lanczos")},
    "linear": "bilinear",
    "cubic": "bicubic",
}


def read_settings(file: ModelFile) -> Metadata:
    for name in _NAMES:
        data = file.neighbour(name)
        if data is None:
            continue
        try:
            return _metadata(load_yaml(data) or {})
        except yaml.YAMLError as problem:
            cause = f"is not valid YAML ({' '.join(str(problem).split())})"
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as problem:
            cause = f"has a setting that is missing or of the wrong kind ({problem})"
        raise ModelError(f"{name!r} {cause}; mend it, or move it away to load the model without it")
    return Metadata()


def _metadata(settings: dict[str, Any]) -> Metadata:
    steps = dict(_steps(settings.get("Preprocess") or settings.get("PreProcess") or []))
    name = (settings.get("Global") or {}).get("model_name")
    hints = _normalization(_geometry(ImageHints(), steps), steps) if steps else ImageHints()
    return Metadata(_labels(settings), hints, {"model_name": str(name)} if name else {})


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
        space = () if post.get("use_space_char", "").lower() == "false" else (" ",)
        return "", *_texts(post["character_dict"]), *space  # class 0 is the blank
    return ()


def _texts(items: Any) -> tuple[str, ...]:
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("the labels must be a list of plain names")
    return tuple(items)


def _geometry(hints: ImageHints, steps: dict[str, dict[str, Any]]) -> ImageHints:
    resize = steps.get("ResizeImage") or steps.get("Resize") or {}
    method = _INTERPOLATIONS.get(resize.get("interpolation", resize.get("interp", "bilinear")).lower())
    hints = replace(hints, interpolation=method if resize else None)
    if "CropImage" in steps:
        size = _pair(steps["CropImage"]["size"])[::-1]  # PaddleClas puts the width first
        short = float(resize["resize_short"]) if "resize_short" in resize else min(_pair(resize.get("size", size)))
        return replace(hints, size=size, fit="crop", crop_fraction=min(size) / short)
    if "size" in resize:
        return replace(hints, size=_pair(resize["size"])[::-1], fit="stretch")
    if "target_size" in resize:
        keeps_ratio = resize.get("keep_ratio", "").lower() == "true"
        return replace(hints, size=_pair(resize["target_size"]), fit="letterbox" if keeps_ratio else "stretch")
    if "RecResizeImg" in steps:
        return replace(hints, size=_pair(steps["RecResizeImg"]["image_shape"][1:]))
    return hints


def _normalization(hints: ImageHints, steps: dict[str, dict[str, Any]]) -> ImageHints:
    order = steps.get("DecodeImage", {}).get("img_mode", "RGB").upper()
    hints = replace(hints, channels="BGR" if order == "BGR" else "L" if order == "GRAY" else "RGB")
    if "RecResizeImg" in steps:  # which also brings the pixels to -1..1
        return replace(hints, mean=(127.5,), std=(127.5,))
    options = steps.get("NormalizeImage", steps.get("Normalize"))
    if options is None:
        return replace(hints, mean=(0.0,), std=(1.0,))
    numerator, _, denominator = options.get("scale", "1/255").partition("/")  # often written as `1./255.`
    scale = 1 if options.get("is_scale", "").lower() == "false" else float(numerator) / float(denominator or 1)
    mean, std = options.get("mean", _IMAGENET_MEAN), options.get("std", _IMAGENET_STD)
    if options.get("norm_type", "").lower() == "none":
        mean, std = 0, 1
    mean, std = (tuple(round(float(item) / scale, 4) for item in np.ravel(items)) for items in (mean, std))
    return replace(hints, mean=mean, std=std)


def _pair(size: Any) -> tuple[int, int]:
    first, second = (size, size) if isinstance(size, str) else size
    return int(first), int(second)
