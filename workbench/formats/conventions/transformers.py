"""The `config.json` and `preprocessor_config.json` of transformers, and timm's `config.json`.

They lie beside a checkpoint or an export, or one folder up from an export in a hub repository's `onnx` folder.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.formats.conventions.neighbours import output_shapes, picture_shape, reading, times
from workbench.formats.files import ModelFile
from workbench.graph.metadata import ImageHints, Metadata
from workbench.graph.source import SourceGraph

_EXPORT_FOLDERS = ("onnx", "openvino")
_END_NAMES = {"pixel_values", "logits", "pred_boxes", "predicted_depth", "last_hidden_state", "image_embeds"}
_TASKS = {
    "ForImageClassification": "classification",
    "ForImageClassificationWithTeacher": "classification",
    "ForObjectDetection": "detection",
    "ForSemanticSegmentation": "segmentation",
    "ForPoseEstimation": "keypoints",
    "ForDepthEstimation": "depth",
    "ForImageSuperResolution": "image",
    "Model": "embedding",
    "ModelWithProjection": "embedding",
}
_PROPERTIES = ("model_type", "problem_type", "depth_estimation_type")  # which the heads read
_FILTERS: dict[Any, str] = dict(enumerate(("nearest", "lanczos", "bilinear", "bicubic")))  # by Pillow's numbers
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_LARGEST_CROPPED = 383  # ConvNeXt's processor, which ResNets use, stretches to any larger size
# To these processors, a size that is one number is that of the short side. To the others it is a square.
_BY_SHORT_SIDE = re.compile("ConvNext|CLIP|Bit|MobileNet|MobileViT|Levit|PoolFormer|Detr|Yolos")


def read(source: SourceGraph, file: ModelFile) -> Metadata | None:
    if picture_shape(source) is None:
        return None
    has_their_names = not _END_NAMES.isdisjoint([*source.inputs, *source.outputs])
    data = _find(file, "config.json") or b""
    if not has_their_names and not re.search(rb'"(id2label|pretrained_cfg)"', data):
        return None
    with reading("config.json"):
        config = json.loads(data or b"{}")
        metadata = _of_timm(config) if "pretrained_cfg" in config else of_config(config)
        count = config.get("num_classes", len(metadata.labels))
    if not has_their_names and not any(count in shape[1:] for shape in output_shapes(source)):
        return None  # it is another model's
    if (settings := _find(file, "preprocessor_config.json")) is not None:
        with reading("preprocessor_config.json"):
            metadata = replace(metadata, image=processor_hints(json.loads(settings)))
    return None if metadata == Metadata() else metadata


def labels_of(id2label: Mapping[Any, Any]) -> tuple[str, ...]:
    names = {int(index): str(name) for index, name in id2label.items()}
    return tuple(names.get(index, "") for index in range(min(max(names, default=-1) + 1, 2 * len(names) + 100)))


def timm_labels(config: Mapping[str, Any]) -> tuple[str, ...]:
    descriptions = config.get("label_descriptions") or {}
    return tuple(str(descriptions.get(name, name)) for name in config.get("label_names") or ())


def timm_hints(pretrained: Mapping[str, Any]) -> ImageHints:
    """From `pretrained_cfg`."""
    channels, height, width = pretrained.get("input_size", (3, 224, 224))
    fit = {"center": "crop", "squash": "squash", "border": "letterbox"}[pretrained.get("crop_mode") or "center"]
    return ImageHints(
        size=(int(height), int(width)),
        fit=fit,
        crop_fraction=min(float(pretrained.get("crop_pct", 0.875)), 1),
        interpolation=pretrained.get("interpolation", "bicubic"),
        channels={1: "L", 3: "RGB"}.get(channels),
        mean=times(pretrained.get("mean", _IMAGENET_MEAN), 255),
        std=times(pretrained.get("std", _IMAGENET_STD), 255),
        pad="zero" if fit == "letterbox" else None,
        rounding="even",
    )


def processor_hints(entries: Mapping[str, Any], usual_processor: str = "") -> ImageHints:
    """From `preprocessor_config.json`. `usual_processor` is the architecture's, for a file that names none."""
    settings = {name: value for name, value in entries.items() if value is not None}
    processor = settings.get("image_processor_type", settings.get("feature_extractor_type", usual_processor))
    is_convnext = processor.startswith("ConvNext")
    if processor.startswith(("ConvNext", "ViTImage", "ViTFeature")):  # the defaults of the families that we build
        settings = {"size": 384 if is_convnext else 224, "image_mean": 0.5, "image_std": 0.5} | settings
    if processor.startswith("MobileViT"):  # it lists a mean and a std, and uses neither
        settings["do_normalize"] = False
    mean, std = _scaling(settings)
    return replace(
        _geometry(settings, processor),
        interpolation=_FILTERS.get(settings.get("resample", 3 if is_convnext else 2)),
        channels="BGR" if settings.get("do_flip_channel_order", settings.get("do_flip_channels")) else "RGB",
        mean=mean,
        std=std,
    )


def pair(size: Any) -> tuple[int, int]:
    """Height and width, from any of the ways in which transformers writes a size."""
    if isinstance(size, dict):
        size = size.get("shortest_edge") or [size["height"], size["width"]]
    height, width = size if isinstance(size, list | tuple) else (size, size)
    return int(height), int(width)


def _find(file: ModelFile, name: str) -> bytes | None:
    return file.neighbour(name) or file.in_parent(name, _EXPORT_FOLDERS)


def _of_timm(config: Mapping[str, Any]) -> Metadata:
    return Metadata(timm_labels(config), timm_hints(config["pretrained_cfg"]))


def of_config(config: Mapping[str, Any]) -> Metadata:
    architecture = next(iter(config.get("architectures") or ()), "")
    task = next((task for ending, task in _TASKS.items() if architecture.endswith(ending)), "")
    properties = {name: str(config[name]) for name in _PROPERTIES if config.get(name)}
    has_classes = task not in ("depth", "image", "embedding")  # every config has labels, if only two that mean nothing
    labels = labels_of(config.get("id2label") or {}) if has_classes else ()
    return Metadata(labels, properties=properties, task=task)


def _scaling(settings: Mapping[str, Any]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and std, for pixels of 0..255."""
    unit = 1 / settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    normalises = settings.get("do_normalize", "image_mean" in settings)
    mean = times(settings.get("image_mean", _IMAGENET_MEAN) if normalises else 0, unit)
    std = times(settings.get("image_std", _IMAGENET_STD) if normalises else 1, unit)
    if settings.get("rescale_offset"):  # EfficientNet's
        mean = tuple(each + unit for each in mean)
    if settings.get("include_top"):  # which divides a second time
        std = tuple(each * each / unit for each in std)
    return mean, std


def _geometry(settings: Mapping[str, Any], processor: str) -> ImageHints:
    size = settings.get("size")
    if size is None or not settings.get("do_resize", True):
        return ImageHints()
    if isinstance(size, int) and _BY_SHORT_SIDE.search(processor):
        size = {"shortest_edge": size, "longest_edge": settings.get("max_size")}
    if isinstance(size, dict) and size.get("max_height"):
        limits = int(size["max_height"]), int(size["max_width"])
        fit = "letterbox" if settings.get("pad_size") else "within"
        return ImageHints(limits, fit, align="corner", pad="zero", rounding="down")
    crop = pair(settings["crop_size"]) if settings.get("do_center_crop") and "crop_size" in settings else None
    if isinstance(size, dict) and size.get("shortest_edge"):
        return _by_short_side(int(size["shortest_edge"]), size.get("longest_edge"), crop, settings, processor)
    if crop:
        return ImageHints(crop, "squash", min(crop[0] / pair(size)[0], 1))
    if settings.get("keep_aspect_ratio"):
        multiple = settings.get("ensure_multiple_of", 1)
        return ImageHints(pair(size), "closest", multiple=int(multiple) or 32, pad="none")
    return ImageHints(pair(size), "stretch")


def _by_short_side(
    short: int, longest: int | None, crop: tuple[int, int] | None, settings: Mapping[str, Any], processor: str
) -> ImageHints:
    if processor.startswith("ConvNext"):
        if short > _LARGEST_CROPPED:
            return ImageHints((short, short), "stretch")
        return ImageHints((short, short), "crop", float(settings.get("crop_pct", 0.875)))
    if crop is None:
        return ImageHints((short, int(longest or 100 * short)), "short-side")
    if processor.startswith("Levit"):
        short = int(short * 256 / 224)
    return ImageHints(crop, "crop", min(min(crop) / int(short / settings.get("crop_pct", 1)), 1))
