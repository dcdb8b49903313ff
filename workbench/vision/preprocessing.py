"""How a picture becomes a model's input tensor, as a description that can be read, edited and undone."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from workbench.errors import InputError, ModelError
from workbench.limits import reports_memory, require_memory
from workbench.tensors.types import FLOAT32, Array, DType, Quant
from workbench.vision.fits import FITS, OPEN_FITS, Fitting, place
from workbench.vision.images import ImageSource, luma, read_image, to_bytes
from workbench.vision.placement import Placement
from workbench.vision.resampling import Interpolation, resize, resize_unfiltered

GEOMETRY = ("size", "multiple", "fit", "crop_fraction", "align", "pad", "rounding", "interpolation", "resizer")
SCALING = ("range", "mean", "std")
SETTINGS = (*GEOMETRY, "channels", *SCALING, "layout")
CHOICES = {
    "fit": tuple(FITS),
    "align": ("centre", "corner"),
    "rounding": ("usual", "down", "nearest", "even"),
    "interpolation": ("nearest", "bilinear", "bicubic", "lanczos"),
    "resizer": ("pillow", "opencv", "torch"),
    "channels": ("RGB", "BGR", "L"),
    "layout": ("NCHW", "NHWC", "CHW", "HWC", "NHW"),
}
PADS = ("usual", "edge", "zero", "none")
LETTERBOX_GREY = 114  # what the YOLO family is trained with
_BYTES_A_SAMPLE = 16  # resizing, padding and scaling each make a copy, some of them of 32-bit numbers
_BAND_PIXELS = 16_000  # that are scaled together; NumPy widens each to 8 bytes, which should stay in the cache


@dataclass(frozen=True)
class Preprocessing:
    """Fit the picture to `size`, order its channels, map 0..255 onto `range`, subtract `mean` and divide by `std`.

    Attributes:
        size: (height, width). A side that is None keeps the picture's proportions, or its size if both are.
        multiple: what a side that follows the picture is brought to a multiple of.
        fit: how the picture fills `size`; docs/preprocessing.md describes each. "crop" scales it to cover
            `size / crop_fraction`, and cuts out the centre.
        align: whether the picture lies in the centre of the input, or in its top left corner.
        pad: the border: a grey level, the picture's "edge" repeated, or what is "zero" in the tensor. With "none", the
            picture is stretched to the nearest multiple. The "usual" is grey 114, or the edge if a side is None.
        rounding: of the scaled picture's size. "even" rounds down, and splits an odd margin as torchvision does.
        resizer: whose resizing is followed. "pillow" filters a picture as it shrinks it, and "opencv" does not.
            Nor does "torch", which also leaves the pixels unrounded.
        channels: their order; "L" is luma. `mean` and `std` hold one number, or one for each channel.
        dtype, quant: the input's own.
        guessed: the names of the settings that neither the model nor the user gave.
    """

    size: tuple[int | None, int | None] = (None, None)
    multiple: int = 1
    fit: str = "stretch"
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
    resizer: Literal["pillow", "opencv", "torch"] = "pillow"
    align: Literal["centre", "corner"] = "centre"
    pad: int | Literal["usual", "edge", "zero", "none"] = "usual"
    rounding: Literal["usual", "down", "nearest", "even"] = "usual"

    def __post_init__(self) -> None:
        def check(name: str, valid: object, expected: str) -> None:
            if not valid:
                raise InputError(f"preprocessing: {name} must be {expected}, not {getattr(self, name)!r}")

        for name, choices in CHOICES.items():
            check(name, getattr(self, name) in choices, f"one of {', '.join(map(repr, choices))}")
        size = tuple(self.size) if np.iterable(self.size) else (self.size, self.size)
        check("size", len(size) == 2 and all(s is None or _is_count(s) for s in size), "(height, width) in pixels")
        check("multiple", _is_count(self.multiple), "a whole number of pixels")
        is_level = isinstance(self.pad, Integral) and 0 <= int(self.pad) <= 255
        check("pad", is_level or self.pad in PADS, f"a grey level of 0..255, or one of {', '.join(map(repr, PADS))}")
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

    @property
    def follows_picture(self) -> bool:
        """Whether the input's size depends on the picture's."""
        return None in self.size or self.fit in OPEN_FITS

    def place(self, image_size: tuple[int, ...]) -> Placement:
        """Where a picture of this height and width goes in the input."""
        image = image_size[0], image_size[1]
        fitting = Fitting(image, self.multiple, self.crop_fraction, self.align, self.pad == "none", self.rounding)
        return place(fitting, self.fit, self.size)

    def fitted(self, image: Array) -> Array:
        """An RGB or grey picture at the input's size, as uint8."""
        pixels = self._fitted(image)
        return pixels if pixels.dtype == np.uint8 else to_bytes(pixels)

    def _fitted(self, image: Array) -> Array:
        placement = self.place(image.shape)
        left, top, right, bottom = placement.window
        rows, columns = placement.input_size
        try:
            require_memory(_BYTES_A_SAMPLE * rows * columns * len(self.channels), f"an input of {rows} x {columns}")
        except ModelError as problem:
            raise InputError(f"{problem}; choose a smaller size") from problem
        if self.resizer == "pillow":
            pixels = resize(image, (bottom - top, right - left), self.interpolation, placement.region)
        else:
            down, across = placement.offset
            part = left - across, top - down, right - across, bottom - down
            pixels = resize_unfiltered(
                image, placement.scaled_size, self.interpolation, part, rounds=self.resizer == "opencv"
            )
        if pixels.shape[:2] == (rows, columns):
            return pixels
        if self.pad == "edge" or (self.pad in ("usual", "none") and None in self.size):
            return np.pad(pixels, [(top, rows - bottom), (left, columns - right), (0, 0)][: pixels.ndim], "edge")
        framed = np.empty((rows, columns, *pixels.shape[2:]), pixels.dtype)
        framed[0] = self._border_colour() if pixels.ndim == 3 else self._border_colour()[0]
        framed[1:] = framed[0]  # whole rows are copied many times faster than single pixels
        framed[top:bottom, left:right] = pixels
        return framed

    @reports_memory
    def __call__(self, image: ImageSource) -> Array:
        """The input tensor for a picture, in any form that `read_image` takes."""
        is_read = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size
        rgb: Array = image if is_read else read_image(image)  # type: ignore[assignment]
        pixels = self._fitted(luma(rgb))[..., None] if self.channels == "L" else self._fitted(rgb)
        is_channels_last = self.layout.endswith("C")
        tensor = np.empty(pixels.shape if is_channels_last else np.roll(pixels.shape, 1), self.dtype)
        planes = tensor.transpose(2, 0, 1) if is_channels_last else tensor
        self._scale(pixels[..., ::-1] if self.channels == "BGR" else pixels, planes)
        if self.pad == "zero":  # which lies between two grey levels
            left, top, right, bottom = self.place(rgb.shape).window
            for plane in planes:
                plane[:top] = plane[bottom:] = plane[:, :left] = plane[:, right:] = self._stored(np.zeros(()))
        return tensor[None] if self.layout in ("NCHW", "NHWC") else tensor

    def picture(self, tensor: Array) -> Array:
        """What an input tensor shows, as H x W x 3 uint8 RGB: the picture that the model really received."""
        values = dequantized(tensor, self.quant).reshape(tensor.shape[-3:])
        return to_bytes(self.to_pixels(values if self.layout.endswith("C") else values.transpose(1, 2, 0)))

    def to_pixels(self, values: Array) -> Array:
        """Real values [H, W, channels] on the input's scale, as RGB on the scale of 0..255, not yet rounded."""
        black, white = self.range
        std = np.array(self.std, np.float32)
        mean = np.array(self.mean, np.float32)
        pixels = (values * std + mean - black) * (255 / (white - black))
        return np.broadcast_to(pixels[..., ::-1] if self.channels == "BGR" else pixels, (*pixels.shape[:2], 3))

    def _scale(self, pixels: Array, planes: Array) -> None:
        """Write each channel into its plane, as the input holds it."""
        black, white = self.range
        if pixels.dtype != np.uint8:
            real = (pixels * ((white - black) / 255) + black - self.mean) / self.std
            planes[:] = self._stored(real).transpose(2, 0, 1)
            return
        levels = self._stored((np.linspace(black, white, 256)[:, None] - self.mean) / self.std)  # of each pixel value
        levels = np.broadcast_to(levels, (256, len(self.channels)))
        rows = max(_BAND_PIXELS // pixels.shape[1], 1)
        for channel, plane in enumerate(planes):
            for top in range(0, len(plane), rows):
                plane[top : top + rows] = levels[:, channel].take(pixels[top : top + rows, :, channel], mode="wrap")

    def _border_colour(self) -> Array:
        if self.pad == "zero":
            return to_bytes(self.to_pixels(np.zeros((1, 1, len(self.channels)), np.float32))[0, 0])
        return np.full(3, LETTERBOX_GREY if isinstance(self.pad, str) else self.pad, np.uint8)

    def _stored(self, real: Array) -> Array:
        """Real numbers as the input holds them."""
        if self.dtype.kind in "iu":
            scale, zero_point = (self.quant.scale[0], self.quant.zero_point[0]) if self.quant else (1, 0)
            real = np.clip(np.rint(real / scale) + zero_point, np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return real.astype(self.dtype)

    def rows(self) -> list[tuple[str, str, bool]]:
        """Each setting that has an effect: its name, its value in words, and whether it is a guess."""
        is_open = None in self.size
        is_stretched = not is_open and self.fit == "stretch"
        idle = {
            "multiple": not self.follows_picture or self.multiple == 1,
            "fit": is_open,
            "crop_fraction": is_open or self.fit not in ("crop", "squash"),
            "align": is_open or is_stretched or self.align == "centre",
            "pad": is_stretched or self.pad == "usual",
            "rounding": is_stretched or self.rounding == "usual",
            "interpolation": self.size == (None, None),
            "resizer": self.size == (None, None) or self.resizer == "pillow",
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
