"""What an image processor of transformers does, found from its settings and by giving it pictures."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
from PIL import Image
from transformers import AutoImageProcessor

from workbench.formats.conventions.transformers import processor_hints
from workbench.graph.metadata import ImageHints

Size: TypeAlias = tuple[int, int]  # height and width

_PICTURES = ((480, 640), (640, 480), (500, 500), (427, 640), (333, 500), (720, 1280), (601, 397), (301, 903), (97, 131))
_SAME_LEVEL = 0.05  # of 255


@dataclass(frozen=True)
class Processing:
    """`sizes` are those that it makes of pictures of various proportions, the most usual first."""

    hints: ImageHints
    sizes: tuple[Size, ...]


def study(settings: Mapping[str, Any], config: Mapping[str, Any]) -> Processing:
    """`settings` and `config` are the contents of `preprocessor_config.json` and `config.json`."""
    with TemporaryDirectory() as folder:  # which holds no code to run
        Path(folder, "preprocessor_config.json").write_text(json.dumps(settings), "utf-8")
        Path(folder, "config.json").write_text(json.dumps(config), "utf-8")
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    hints = processor_hints(json.loads(processor.to_json_string()))  # which has its defaults too
    try:
        sizes = tuple(dict.fromkeys(_process(processor, size, "black").shape[-2:] for size in _PICTURES))
        hints = _with_measured_colours(hints, processor)
    except (TypeError, ValueError, KeyError, RuntimeError):  # it needs more than a picture, such as a person's box
        height, width = hints.size or (None, None)
        return Processing(hints, ((height, width),) if height and width else ())
    if len(sizes) == 1:
        return Processing(hints if hints.size == sizes[0] else _fixed(hints, sizes[0]), sizes)
    multiple = math.gcd(*(side for size in sizes for side in size))
    return Processing(replace(hints, multiple=hints.multiple or multiple), sizes)


def _fixed(hints: ImageHints, size: Size) -> ImageHints:
    """A processor that keeps a picture's proportions, and always gives one size, pads the picture."""
    if hints.fit in ("within", "short-side"):
        return replace(hints, size=size, fit="letterbox", align="corner", pad="zero")
    return replace(hints, size=size)


def _with_measured_colours(hints: ImageHints, processor: Any) -> ImageHints:
    """Several processors scale or order the channels in a way that their settings do not show."""
    black, white, red = (_middle(_process(processor, (64, 64), colour)) for colour in ("black", "white", "red"))
    if len(black) != 3:
        return hints
    std = 255 / (white - black)
    mean = -black * std
    hints = replace(hints, channels="RGB" if (red[0] - black[0]) * std[0] > 127 else "BGR")
    if np.allclose(mean, hints.mean or 0, atol=_SAME_LEVEL) and np.allclose(std, hints.std or 1, rtol=1e-3):
        return hints
    return replace(hints, mean=tuple(mean.round(4).tolist()), std=tuple(std.round(6).tolist()))


def _middle(planes: Any) -> Any:
    """Above and left of the centre, which is inside the picture whether a border surrounds it or follows it."""
    height, width = planes.shape[-2:]
    return planes[:, height * 2 // 5, width * 2 // 5].astype(np.float64)


def _process(processor: Any, size: Size, colour: str) -> Any:
    """As channels, height and width."""
    values = processor(images=Image.new("RGB", size[::-1], colour), return_tensors="pt")["pixel_values"].numpy()
    return values.reshape(-1, *values.shape[-3:])[0]
