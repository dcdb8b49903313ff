"""Brings a picture or a map to another size, as Pillow does or as OpenCV does.

When Pillow shrinks a picture, it averages all the pixels that a new one covers. OpenCV reads only the few that lie
nearest, as PyTorch's `interpolate` does. On fine detail the two differ by tens of levels, and a model notices.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from PIL import Image

from workbench.tensors.types import Array
from workbench.vision.images import to_bytes

Interpolation: TypeAlias = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Region: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom

_CUBIC_SLOPE = -0.75  # OpenCV's and PyTorch's; Pillow's is -0.5
_WEIGHT_BITS = 11  # of OpenCV's fixed-point weights
_BAND_ROWS = 16  # that are resized together, so that what lies between the steps stays in the cache


def resize(pixels: Array, size: tuple[int, int], interpolation: Interpolation, region: Region | None = None) -> Array:
    """`region` of a uint8 picture, or of one float32 or int32 plane, resampled to `size` (height, width) by Pillow."""
    image = Image.fromarray(pixels).resize(size[::-1], Image.Resampling[interpolation.upper()], region)
    return np.array(image)


def resize_unfiltered(
    pixels: Array, size: tuple[int, int], interpolation: Interpolation, part: Region, *, rounds: bool = True
) -> Array:
    """The `part` of a uint8 picture that `cv2.resize` has brought to `size`. Bilinear is exact to the last level.

    Unless it `rounds`, the result is float32, as from PyTorch's `interpolate`.
    """
    left, top, right, bottom = part
    row_step = 1 / (size[0] / pixels.shape[0])
    column_step = 1 / (size[1] / pixels.shape[1])
    rows = np.arange(top, bottom)
    columns = np.arange(left, right)
    if interpolation == "nearest":
        return np.asarray(pixels[np.ix_((rows * row_step).astype(int), (columns * column_step).astype(int))])
    rows = ((rows + 0.5) * row_step - 0.5).astype(np.float32)
    columns = ((columns + 0.5) * column_step - 0.5).astype(np.float32)
    if not rounds:
        return sample(pixels, rows, columns, interpolation)
    if interpolation == "bilinear":
        return _bilinear_in_fixed_point(pixels, rows, columns)
    return to_bytes(sample(pixels, rows, columns, interpolation))


def sample(plane: Array, rows: Array, columns: Array, interpolation: Interpolation = "bilinear") -> Array:
    """The float32 values of `plane` at each of `rows` by each of `columns`, with no filtering.

    The elements' centres are at whole numbers. Beyond its edges, the plane goes on unchanged.
    """
    by_column = _sample_first_axis(plane, rows, interpolation).swapaxes(0, 1)
    return _sample_first_axis(by_column, columns, interpolation).swapaxes(0, 1)


def _sample_first_axis(values: Array, places: Array, interpolation: Interpolation) -> Array:
    reach, weight_at = _FILTERS[interpolation]
    neighbours = np.floor(places).astype(int) + np.arange(1 - reach, reach + 1)[:, None]
    weights = weight_at(np.abs(neighbours - places))
    weights = (weights / weights.sum(0)).astype(np.float32)
    result = np.zeros((len(places), *values.shape[1:]), np.float32)
    for indices, weight in zip(neighbours.clip(0, len(values) - 1), weights, strict=True):
        result += values[indices] * weight.reshape(-1, *[1] * (values.ndim - 1))
    return result


def _cubic(distance: Array) -> Array:
    near = ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3)) * distance**2 + 1
    far = _CUBIC_SLOPE * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.where(distance <= 1, near, far))


# How many neighbours count on each side, and the weight of one at a distance.
_FILTERS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, _cubic),
    "lanczos": (4, lambda distance: np.sinc(distance) * np.sinc(distance / 4)),
}


def _bilinear_in_fixed_point(pixels: Array, rows: Array, columns: Array) -> Array:
    """Along each row and then down each column, dropping the same low bits as OpenCV."""
    height, width = pixels.shape[:2]
    left, right, left_weight, right_weight = _fixed_point_taps(columns.clip(0, width - 1), width)
    upper, lower, upper_weight, lower_weight = _fixed_point_taps(rows, height)
    # A row's samples are taken as one axis, since NumPy is slow over a last axis of three.
    lines = pixels.reshape(height, -1)
    channels = lines.shape[1] // width
    left, right = ((column[:, None] * channels + np.arange(channels)).ravel() for column in (left, right))
    left_weight, right_weight = (weight.repeat(channels) for weight in (left_weight, right_weight))
    result = np.empty((len(rows), len(left)), np.uint8)
    for start in range(0, len(rows), _BAND_ROWS):
        band = slice(start, start + _BAND_ROWS)
        total: Array = np.array(2, np.int32)  # half of the last shift
        for row, weight in (upper[band], upper_weight[band]), (lower[band], lower_weight[band]):
            near = lines[row]
            mixed = near.take(left, 1, mode="wrap") * left_weight + near.take(right, 1, mode="wrap") * right_weight
            total = total + (((mixed >> 4) * weight[:, None]) >> 16)
        result[band] = total >> 2
    return result.reshape(len(rows), len(columns), *pixels.shape[2:])


def _fixed_point_taps(places: Array, length: int) -> tuple[Array, Array, Array, Array]:
    """The element before each place and the one after it, and their weights."""
    before = np.floor(places)
    fraction = places - before
    first, second = (np.rint(share * 2**_WEIGHT_BITS).astype(np.int32) for share in (1 - fraction, fraction))
    return before.astype(int).clip(0, length - 1), (before.astype(int) + 1).clip(0, length - 1), first, second
