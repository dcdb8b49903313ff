"""How a picture becomes a model's input tensor, as a description that can be read, edited and undone."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from workbench.errors import InputError
from workbench.tensors.types import FLOAT32, Array, DType, Quant
from workbench.vision.images import luma, to_bytes
from workbench.vision.placement import Placement
from workbench.vision.resampling import Interpolation, resize

SETTINGS = ("size", "multiple", "fit", "crop_fraction", "interpolation", "channels", "range", "mean", "std", "layout")
CHOICES = {
    "fit": ("stretch", "crop", "letterbox"),
    "interpolation": ("nearest", "bilinear", "bicubic", "lanczos"),
    "channels": ("RGB", "BGR", "L"),
    "layout": ("NCHW", "NHWC", "CHW", "HWC", "NHW"),
}
LETTERBOX_GREY = 114  # what the YOLO family is trained with


@dataclass(frozen=True)
class Preprocessing:
    """Fit the picture to `size`, order its channels, map 0..255 onto `range`, subtract `mean` and divide by `std`.

    `size` is (height, width). A side that is None keeps the picture's proportions, or its size if both are, and is then
    padded up to a `multiple` by repeating the edge. `fit="crop"` scales the picture to cover `size / crop_fraction` and
    cuts out the centre. `mean` and `std` hold one number, or one for each of `channels`; "L" is luma.

    `dtype` and `quant` are the input's own. `guessed` names the settings that neither the model nor the user gave.
    """

    size: tuple[int | None, int | None] = (None, None)
    multiple: int = 1
    fit: Literal["stretch", "crop", "letterbox"] = "stretch"
    crop_fraction: float = 1.0
    interpolation: Interpolation = "bilinear"
    channels: Literal["RGB", "BGR", "L"] = "RGB"
    range: tuple[float, float] = (0.0, 1.0)
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    layout: str = "NCHW"
    dtype: DType = FLOAT32
    quant: Quant | None = None
    guessed: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        def check(name: str, valid: object, expected: str) -> None:
            if not valid:
                raise InputError(f"preprocessing: {name} must be {expected}, not {getattr(self, name)!r}")

        for name, choices in CHOICES.items():
            check(name, getattr(self, name) in choices, f"one of {', '.join(map(repr, choices))}")
        size = tuple(self.size) if np.iterable(self.size) else (self.size, self.size)
        check("size", len(size) == 2 and all(s is None or _is_count(s) for s in size), "(height, width) in pixels")
        check("multiple", _is_count(self.multiple), "a whole number of pixels")
        fraction, ends, mean, std = map(_numbers, (self.crop_fraction, self.range, self.mean, self.std))
        check("crop_fraction", len(fraction) == 1 and 0 < fraction[0] <= 1, "above 0 and at most 1")
        check("range", len(ends) == 2 and ends[0] != ends[1], "the values for black and white, such as (-1, 1)")
        each = f"one number, or one for each channel of {self.channels}"
        check("mean", len(mean) in (1, len(self.channels)), each)
        check("std", len(std) in (1, len(self.channels)) and 0 not in std, f"{each}, and never 0")
        check("channels", "C" in self.layout or self.channels == "L", f"'L' for layout {self.layout}")
        for name, value in {
            "size": size,
            "crop_fraction": fraction[0],
            "range": ends,
            "mean": mean,
            "std": std,
        }.items():
            object.__setattr__(self, name, value)

    def edit(self, **settings: Any) -> "Preprocessing":
        """A copy with these settings, which then no longer count as guesses."""
        check_settings(settings)
        return replace(self, **settings, guessed=self.guessed.difference(settings))

    def place(self, image_size: tuple[int, ...]) -> Placement:
        """Where a picture of this height and width goes in the input."""
        image = height, width = image_size[0], image_size[1]

        def scaled(factor: float, whole: Any = round) -> tuple[int, int]:
            return max(1, whole(height * factor + 1e-9)), max(1, whole(width * factor + 1e-9))

        rows, columns = self.size
        if rows is None or columns is None:
            inner = scaled(rows / height if rows else columns / width if columns else 1)
            padded = [math.ceil(side / self.multiple) * self.multiple for side in inner]
            return Placement(image, inner, (rows or padded[0], columns or padded[1]))
        if self.fit == "stretch":
            inner = rows, columns
        elif self.fit == "letterbox":
            inner = scaled(min(rows / height, columns / width))
        else:  # rounds down twice, as timm and transformers do
            inner = scaled(max(int(rows / self.crop_fraction) / height, int(columns / self.crop_fraction) / width), int)
        return Placement(image, inner, (rows, columns), (int((rows - inner[0]) / 2), int((columns - inner[1]) / 2)))

    def fitted(self, image: Array) -> Array:
        """An RGB or grey picture at the input's size."""
        placement = self.place(image.shape)
        (left, top, right, bottom), (rows, columns) = placement.window, placement.input_size
        pixels = resize(image, (bottom - top, right - left), self.interpolation, placement.region)
        border = [(top, rows - bottom), (left, columns - right), (0, 0)][: pixels.ndim]
        if None in self.size:
            return np.pad(pixels, border, "edge")
        return np.pad(pixels, border, constant_values=LETTERBOX_GREY)

    def __call__(self, image: Array) -> Array:
        """The input tensor for an H x W x 3 uint8 RGB picture."""
        pixels = self.fitted(luma(image))[..., None] if self.channels == "L" else self.fitted(image)
        if self.channels == "BGR":
            pixels = pixels[..., ::-1]
        levels = self._levels()
        planes = [np.take(levels[:, channel], pixels[..., channel]) for channel in range(len(self.channels))]
        tensor = np.stack(planes, axis=-1 if self.layout.endswith("C") else 0)
        return tensor[None] if self.layout in ("NCHW", "NHWC") else tensor

    def picture(self, tensor: Array) -> Array:
        """What an input tensor shows, as H x W x 3 uint8 RGB: the picture that the model really received."""
        values = dequantized(tensor, self.quant).reshape(tensor.shape[-3:])
        return to_bytes(self.to_pixels(values if self.layout.endswith("C") else values.transpose(1, 2, 0)))

    def to_pixels(self, values: Array) -> Array:
        """Real values [H, W, channels] on the input's scale, as RGB on the scale of 0..255, not yet rounded."""
        black, white = self.range
        std, mean = np.array(self.std, np.float32), np.array(self.mean, np.float32)
        pixels = (values * std + mean - black) * (255 / (white - black))
        return np.broadcast_to(pixels[..., ::-1] if self.channels == "BGR" else pixels, (*pixels.shape[:2], 3))

    def _levels(self) -> Array:
        """What each of the 256 pixel values becomes, for each channel."""
        real = (np.linspace(*self.range, 256)[:, None] - self.mean) / self.std
        if self.dtype.kind in "iu":
            scale, zero_point = (self.quant.scale, self.quant.zero_point) if self.quant else (1, 0)
            real = np.clip(np.rint(real / scale) + zero_point, np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return np.broadcast_to(real.astype(self.dtype), (256, len(self.channels)))

    def rows(self) -> list[tuple[str, str, bool]]:
        """Each setting that has an effect: its name, its value in words, and whether it is a guess."""
        is_open = None in self.size
        idle = {
            "multiple": not is_open or self.multiple == 1,
            "fit": is_open,
            "crop_fraction": is_open or self.fit != "crop",
            "interpolation": self.size == (None, None),
            "mean": not any(self.mean),
            "std": set(self.std) == {1},
        }
        words = {
            "size": " x ".join(str(side or "any") for side in self.size),
            "range": "{:.4g}..{:.4g}".format(*self.range),
            **{name: " ".join(f"{number:.4g}" for number in getattr(self, name)) for name in ("mean", "std")},
        }
        shown = [name for name in SETTINGS if not idle.get(name)]
        return [(name, words.get(name, str(getattr(self, name))), name in self.guessed) for name in shown]

    def __repr__(self) -> str:
        settings = ", ".join(f"{name} {value}{' (guess)' * guessed}" for name, value, guessed in self.rows())
        return f"Preprocessing({settings})"


def check_settings(settings: dict[str, Any]) -> None:
    if unknown := [name for name in settings if name not in SETTINGS]:
        raise InputError(f"there is no option {unknown[0]!r}; the preprocessing settings are {', '.join(SETTINGS)}")


def dequantized(tensor: Array, quant: Quant | None) -> Array:
    """The numbers that a tensor stands for: float32, unless they are plain integers or not numbers at all."""
    if quant is None:
        return tensor if tensor.dtype.kind in "iubOUS" else tensor.astype(np.float32, copy=False)
    scale, zero_point = quant.arrays(tensor.ndim)
    return np.asarray((tensor - zero_point) * scale, np.float32)


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) > 0


def _numbers(value: Any) -> tuple[float, ...]:
    """One number or several as a tuple, which is empty if any is not a finite number."""
    try:
        numbers = np.array(value, np.float64).ravel()
    except (TypeError, ValueError):
        return ()
    return tuple(numbers.tolist()) if np.isfinite(numbers).all() else ()
