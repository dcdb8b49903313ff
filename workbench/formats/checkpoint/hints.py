"""A checkpoint's labels and preprocessing."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from workbench.errors import ModelError, UnsupportedError
from workbench.formats.checkpoint.config import Config
from workbench.formats.files import read_bytes
from workbench.graph.metadata import ImageHints

_IMAGENET_LABELS = "microsoft/resnet-50"  # timm's checkpoints have no labels, but the same order of classes
_LARGEST_CROPPED = 383  # ConvNeXt's processor, which ResNets use, stretches to any larger size
_Filter = Literal["nearest", "lanczos", "bilinear", "bicubic"]  # in the order of Pillow's numbers for them
_FILTERS: dict[Any, _Filter] = {key: name for number, name in enumerate(get_args(_Filter)) for key in (number, name)}
_CHANNELS: dict[int, Literal["L", "RGB"]] = {1: "L", 3: "RGB"}


def transformers_labels(config: Config) -> tuple[str, ...]:
    names = {int(index): str(name) for index, name in config.get("id2label", {}).items()}
    return tuple(names.get(index, str(index)) for index in range(len(names)))


def timm_labels(config: Config, tag: str, *, online: bool) -> tuple[str, ...]:
    """ImageNet's come from the download cache unless `online`, and the model does without if they cannot be had."""
    descriptions = config.get("label_descriptions", {})
    if names := config.get("label_names"):
        return tuple(str(descriptions.get(name, name)) for name in names)
    if config.get("num_classes") != 1000 or "in1k" not in tag:
        return ()
    from workbench.formats.hub import HubFolder  # its HTTP client takes long to import

    folder = HubFolder(_IMAGENET_LABELS)
    try:
        path = folder.find("config.json") if online else folder.cached("config.json")
        return () if path is None else transformers_labels(Config.parse("config.json", read_bytes(path)))
    except ModelError:
        return ()


def timm_image(config: Config) -> ImageHints:
    """From `pretrained_cfg`, whose other entries describe the weights or their source."""
    (channels, height, width), fraction = config.ints("input_size", (3, 224, 224)), config.get("crop_pct", 0.875)
    crops = config.choose("crop_mode", {"center": True, **({"squash": False} if fraction == 1 else {})}, "center")
    return ImageHints(
        size=(height, width),
        fit="crop" if crops else "stretch",
        crop_fraction=float(fraction) if crops else None,
        interpolation=config.choose("interpolation", _FILTERS, "bicubic"),
        channels=_CHANNELS.get(channels),
        mean=_scaled(config.get("mean", (0.485, 0.456, 0.406)), 255),
        std=_scaled(config.get("std", (0.229, 0.224, 0.225)), 255),
    )


def transformers_image(config: Config, processor: str, channels: int) -> ImageHints:
    """From `preprocessor_config.json`. `processor` is the one that the architecture uses if the file names none."""
    kind = config.get("image_processor_type", config.get("feature_extractor_type", processor))
    if not kind.startswith(("ConvNext", "ViTImage", "ViTFeature")):
        raise UnsupportedError(f"the image processor {kind!r} is not supported")
    convnext = kind.startswith("ConvNext")
    config.expect("do_resize", True)
    config.expect("do_center_crop", False)
    config.expect("data_format", "channels_first")
    config.ignore("do_convert_rgb", "default_to_square", "processor_class")
    size = pair(config.get("size", 384 if convnext else 224))
    fraction = float(config.get("crop_pct", 0.875)) if convnext else None
    crops = convnext and size[0] <= _LARGEST_CROPPED
    factor, mean, std = (
        config.get("rescale_factor", 1 / 255),
        config.get("image_mean", 0.5),
        config.get("image_std", 0.5),
    )
    unit = 1 / factor if config.get("do_rescale", True) else 1
    mean, std = (mean, std) if config.get("do_normalize", True) else (0, 1)
    interpolation = config.choose("resample", _FILTERS, "bicubic" if convnext else "bilinear")
    config.close()
    fit: Literal["crop", "stretch"] = "crop" if crops else "stretch"
    fraction = fraction if crops else None
    return ImageHints(
        size, fit, fraction, interpolation, _CHANNELS.get(channels), _scaled(mean, unit), _scaled(std, unit)
    )


def pair(size: Any) -> tuple[int, int]:
    """Height and width, from any of the ways in which transformers writes a size."""
    if isinstance(size, dict):
        size = size.get("shortest_edge") or [size["height"], size["width"]]
    height, width = size if isinstance(size, list) else (size, size)
    return int(height), int(width)


def _scaled(numbers: float | Iterable[float], factor: float) -> tuple[float, ...]:
    listed = numbers if isinstance(numbers, Iterable) else [numbers]
    return tuple(round(float(number) * factor, 9) for number in listed)
