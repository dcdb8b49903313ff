"""Brings a picture or a map to another size."""

from typing import Literal, TypeAlias

import numpy as np
from PIL import Image

from workbench.tensors.types import Array

Interpolation: TypeAlias = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Region: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom


def resize(pixels: Array, size: tuple[int, int], interpolation: Interpolation, region: Region | None = None) -> Array:
    """`region` of a uint8 picture, or of one float32 or int32 plane, resampled to `size` (height, width)."""
    image = Image.fromarray(pixels).resize(size[::-1], Image.Resampling[interpolation.upper()], region)
    return np.array(image)
