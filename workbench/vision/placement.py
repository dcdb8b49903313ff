"""Where a picture lies in a model's input, and the way back from the input's coordinates to the picture's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from workbench.tensors.types import Array
from workbench.vision.resampling import Interpolation, Region, resize


@dataclass(frozen=True)
class Placement:
    """The image is resized to `scaled_size`, and its corner is put at `offset` in the input.

    All pairs are (height, width). A negative offset crops and a positive one leaves a border. Coordinates are (x, y)
    and run along pixels' edges: the first pixel's centre is (0.5, 0.5).
    """

    image_size: tuple[int, int]
    scaled_size: tuple[int, int]
    input_size: tuple[int, int]
    offset: tuple[int, int] = (0, 0)

    def to_image(self, points: ArrayLike) -> Array:
        """Points [..., 2], given as fractions of the input's width and height, in pixels of the image."""
        inside = np.asarray(points, np.float64) * self.input_size[::-1] - self.offset[::-1]
        return inside * self.image_size[::-1] / self.scaled_size[::-1]  # type: ignore[no-any-return]

    def from_image(self, points: ArrayLike) -> Array:
        """The inverse of `to_image`."""
        inside = np.asarray(points, np.float64) * self.scaled_size[::-1] / self.image_size[::-1]
        return (inside + self.offset[::-1]) / self.input_size[::-1]  # type: ignore[no-any-return]

    @property
    def window(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the part of the input that shows the image rather than a border."""
        top, left = self.offset
        bottom, right = np.minimum(np.add(self.offset, self.scaled_size), self.input_size).tolist()
        return max(left, 0), max(top, 0), right, bottom

    @property
    def region(self) -> Region:
        """Left, top, right and bottom of the part of the image that the model sees."""
        corners = self.to_image(np.reshape(self.window, (2, 2)) / self.input_size[::-1])
        return tuple(np.clip(corners.round(6), 0, self.image_size[::-1]).ravel().tolist())

    @property
    def extent(self) -> Region:
        """Left, top, right and bottom of the whole input, border and all, in pixels of the image."""
        return tuple(self.to_image([(0, 0), (1, 1)]).ravel().tolist())

    def window_in(self, size: tuple[int, ...]) -> Region:
        """`window` in an array of this height and width that covers the whole input, such as an output."""
        fractions = np.reshape(self.window, (2, 2)) / self.input_size[::-1]
        return tuple((fractions * size[1::-1]).round(6).ravel().tolist())

    def lay_over_image(self, plane: Array, outside: float, interpolation: Interpolation = "bilinear") -> Array:
        """A float32 or int32 map of the whole input, at any resolution, as a map of the image's own pixels."""
        left, top, right, bottom = self.region
        rows = slice(int(top), int(np.ceil(bottom)))
        columns = slice(int(left), int(np.ceil(right)))
        result = np.full(self.image_size, outside, plane.dtype)
        size = rows.stop - rows.start, columns.stop - columns.start
        result[rows, columns] = resize(plane, size, interpolation, self.window_in(plane.shape))
        return result
