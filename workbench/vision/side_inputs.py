"""The inputs beside the picture that follow from it, such as its size. Libraries give them fixed names."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from workbench.tensors.types import Array, Shape, TensorInfo
from workbench.vision.placement import Placement

TARGET_SIZE = re.compile(r"(orig(inal)?_)?target_sizes?|orig(inal)?_(image_)?sizes?")  # RT-DETR's and D-FINE's
SCALE_FACTOR = re.compile("scale_factor")  # PaddleDetection's
_PIXEL_MASK = "pixel_mask"  # transformers' DETR: 1 on the picture, and 0 on the border
_PAIRS: dict[re.Pattern[str], Callable[[Placement], ArrayLike]] = {
    TARGET_SIZE: lambda placement: placement.image_size[::-1],
    SCALE_FACTOR: lambda placement: np.divide(placement.scaled_size, placement.image_size),
    re.compile("im_shape"): lambda placement: placement.scaled_size,
}


def is_side_input(info: TensorInfo) -> bool:
    if info.name == _PIXEL_MASK:
        return info.shape is None or len(info.shape) == 3
    is_pair = info.shape is None or info.shape[-1:] in ((2,), (None,))
    return is_pair and any(name.fullmatch(info.name) for name in _PAIRS)


def side_shape(info: TensorInfo, input_size: tuple[int, int]) -> Shape | None:
    """The shape that a side input has for one picture. Any other input keeps the shape that it declares."""
    if not is_side_input(info):
        return info.shape
    usual = (1, *input_size) if info.name == _PIXEL_MASK else (1, 2)
    if info.shape is None:
        return usual
    return tuple(fixed or size for fixed, size in zip(info.shape, usual[-len(info.shape) :], strict=False))


def side_input(info: TensorInfo, placement: Placement) -> Array:
    shape = tuple(size or 1 for size in side_shape(info, placement.input_size) or ())
    if info.name == _PIXEL_MASK:
        left, top, right, bottom = np.rint(placement.window_in(shape[1:])).astype(int)
        mask = np.zeros(shape, info.dtype)
        mask[:, top:bottom, left:right] = 1
        return mask
    pair = next(fill(placement) for name, fill in _PAIRS.items() if name.fullmatch(info.name))
    return np.asarray(pair, info.dtype).reshape(shape)
