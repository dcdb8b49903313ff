"""The ways in which libraries fit a picture of any proportions to a model's input. All pairs are (height, width)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from workbench.vision.placement import Placement

Size: TypeAlias = tuple[int, int]

_SLACK = 1e-9  # so that a product that should be whole is not rounded down to the number below


@dataclass(frozen=True)
class Fitting:
    """A picture's size, with the settings of `Preprocessing` that decide where it goes."""

    image: Size
    multiple: int
    crop_fraction: float
    align: str
    stretches: bool  # to a multiple, rather than padding up to one
    rounding: str

    def scaled(self, factor: float, usually: str = "nearest") -> Size:
        """The picture's size times `factor`. `usually` is how most libraries round it for this kind of fit."""
        rounding = usually if self.rounding == "usual" else self.rounding
        sides = [side * factor for side in self.image]
        height, width = (round(side) if rounding == "nearest" else int(side + _SLACK) for side in sides)
        return max(height, 1), max(width, 1)

    def uncropped(self, size: Size) -> Size:
        return int(size[0] / self.crop_fraction + _SLACK), int(size[1] / self.crop_fraction + _SLACK)

    def put(self, scaled: Size, size: Size) -> Placement:
        """The scaled picture in an input of this size, which crops it or leaves a border."""
        if self.align == "corner":
            return Placement(self.image, scaled, size)
        margins = (size[0] - scaled[0]) / 2, (size[1] - scaled[1]) / 2
        top, left = (round(margin) if self.rounding == "even" else int(margin) for margin in margins)
        return Placement(self.image, scaled, size, (top, left))

    def wrap(self, factor: float, usually: str = "nearest") -> Placement:
        """The picture times `factor`, in an input that is just large enough and a multiple on each side."""
        scaled = self.scaled(factor, usually)
        if not self.stretches:
            return self.put(scaled, (self.padded(scaled[0]), self.padded(scaled[1])))
        sides = [side * factor for side in self.image] if self.rounding == "usual" else scaled
        height, width = (max(round(side / self.multiple), 1) * self.multiple for side in sides)
        return Placement(self.image, (height, width), (height, width))

    def padded(self, side: int) -> int:
        return math.ceil(side / self.multiple) * self.multiple

    def factors(self, size: Size) -> tuple[float, float]:
        """What brings the picture's height to that of `size`, and what brings its width."""
        return size[0] / self.image[0], size[1] / self.image[1]


def place(fitting: Fitting, fit: str, size: tuple[int | None, int | None]) -> Placement:
    """A side that is None keeps the picture's proportions, whatever the fit."""
    rows, columns = size
    if rows is not None and columns is not None:
        return FITS[fit](fitting, (rows, columns))
    height, width = fitting.image
    scaled = fitting.scaled(rows / height if rows else columns / width if columns else 1)
    return Placement(fitting.image, scaled, (rows or fitting.padded(scaled[0]), columns or fitting.padded(scaled[1])))


def _stretch(fitting: Fitting, size: Size) -> Placement:
    return fitting.put(size, size)


def _crop(fitting: Fitting, size: Size) -> Placement:
    return fitting.put(fitting.scaled(max(fitting.factors(fitting.uncropped(size))), "down"), size)


def _squash(fitting: Fitting, size: Size) -> Placement:
    return fitting.put(fitting.uncropped(size), size)


def _letterbox(fitting: Fitting, size: Size) -> Placement:
    return fitting.put(fitting.scaled(min(fitting.factors(size))), size)


def _squeeze(fitting: Fitting, size: Size) -> Placement:
    width = math.ceil(size[0] * fitting.image[1] / fitting.image[0])
    return Placement(fitting.image, (size[0], min(width, size[1])), size)


def _line(fitting: Fitting, size: Size) -> Placement:
    width = max(size[0] * fitting.image[1] // fitting.image[0], size[1])
    return _squeeze(fitting, (size[0], fitting.padded(width)))


def _within(fitting: Fitting, size: Size) -> Placement:
    return fitting.wrap(min(fitting.factors(size)))


def _shrink(fitting: Fitting, size: Size) -> Placement:
    return fitting.wrap(min(1, *fitting.factors(size)))


def _short_side(fitting: Fitting, size: Size) -> Placement:
    factor = min(min(size) / min(fitting.image), max(size) / max(fitting.image))
    if fitting.rounding != "usual" or fitting.multiple > 1:
        return fitting.wrap(factor, "down")
    height, width = fitting.scaled(factor, "down")
    short = max(round(min(fitting.image) * factor), 1)  # transformers rounds only the long side down
    scaled = (short, max(width, short)) if height <= width else (max(height, short), short)
    return fitting.put(scaled, scaled)


def _closest(fitting: Fitting, size: Size) -> Placement:
    return fitting.wrap(min(fitting.factors(size), key=lambda factor: abs(1 - factor)))


FITS: dict[str, Callable[[Fitting, Size], Placement]] = {
    "stretch": _stretch,
    "crop": _crop,
    "squash": _squash,
    "letterbox": _letterbox,
    "squeeze": _squeeze,
    "within": _within,
    "shrink": _shrink,
    "short-side": _short_side,
    "closest": _closest,
    "line": _line,
}
# With these, the input's size follows the picture's. Each has the fit that stands in for it on an input of fixed size.
OPEN_FITS = {
    "within": "letterbox",
    "shrink": "stretch",
    "short-side": "stretch",
    "closest": "stretch",
    "line": "squeeze",
}
