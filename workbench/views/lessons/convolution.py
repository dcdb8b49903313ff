"""One filter sliding over a grey picture, and the sum behind one pixel of the result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench import ops
from workbench.tensors.types import Array
from workbench.views.lessons.pixels import MARKER, Frame, caption
from workbench.views.scene import Line, Mark, Rect, Scene, Text
from workbench.views.tensor.statistics import Scale
from workbench.views.text import TIMES, format_shape
from workbench.vision.images import to_bytes

FILTERS: dict[str, list[list[float]]] = {
    "vertical edges": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
    "horizontal edges": [[-1, -2, -1], [0, 0, 0], [1, 2, 1]],
    "outline": [[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]],
    "blur": [[1 / 9] * 3] * 3,
    "sharpen": [[0, -1, 0], [-1, 5, -1], [0, -1, 0]],
    "copy": [[0, 0, 0], [0, 1, 0], [0, 0, 0]],
}
_TOP = 36
_SIDE = 280


@dataclass(frozen=True, eq=False)
class Sliding:
    """`pixels` and `weights` are matrices. The result comes from the runtime's own definition of a convolution."""

    pixels: Array
    weights: Array
    stride: int
    padding: int
    dilation: int

    @cached_property
    def result(self) -> Array:
        op = ops.Conv((self.stride,) * 2, (self.dilation,) * 2, ((self.padding,) * 2,) * 2)
        return np.asarray(op.evaluate(self.pixels[None, None].astype(float), self.weights[None, None])[0, 0])

    @property
    def spans(self) -> Array:
        return np.array([(size - 1) * self.dilation + 1 for size in self.weights.shape])

    def under(self, row: int, column: int) -> Array:
        """The pixels, or the padding's zeros, that the filter meets for one element of the result."""
        (height, width) = self.spans
        top = row * self.stride
        left = column * self.stride
        padded = np.pad(self.pixels, self.padding)
        return np.array(padded[top : top + height : self.dilation, left : left + width : self.dilation])

    def result_at(self, down: float, across: float) -> tuple[int, int]:
        """The element whose window is most nearly centred on a point, given in fractions of the picture."""
        corner = np.array([down, across]) * self.pixels.shape + self.padding - self.spans / 2
        row, column = np.clip(np.rint(corner / self.stride), 0, np.array(self.result.shape) - 1)
        return int(row), int(column)

    @property
    def is_signed(self) -> bool:
        """Whether a sum can be negative."""
        return bool((self.weights < 0).any())

    def colours(self, values: Array) -> Array:
        """Red and blue if a sum can be negative, and otherwise grey. Neither scale cuts a value off."""
        if self.is_signed:
            return _signed(values, self.result)
        return _grey(values * 255 / max(255, self.result.max()))


class ConvolutionPicture:
    """`ground` stays as it is while the window moves, and `overlay` lies on it."""

    def __init__(self, sliding: Sliding, width: float) -> None:
        self.sliding = sliding
        self.width = width
        side = min(_SIDE, 0.4 * width)
        padded = tuple(size + 2 * sliding.padding for size in sliding.pixels.shape)
        self.padded = Frame.around(0.27 * width, _TOP + side / 2, padded, side)
        x, y, *_ = self.padded.cells(sliding.padding, sliding.padding)
        self.input = Frame(x, y, len(sliding.pixels), sliding.pixels.shape[1], self.padded.zoom)
        # The result's pixels are as large as the picture's, so that a stride visibly shrinks it.
        side_of_result = self.padded.zoom * max(sliding.result.shape)
        self.output = Frame.around(0.73 * width, _TOP + side / 2, sliding.result.shape, side_of_result)
        self.grid = min(0.19 * width, 40 * max(sliding.weights.shape))
        self.middle = _TOP + side + 30 + self.grid / 2
        self.height = self.middle + self.grid / 2 + 36
        self.grids = [
            Frame.around(at * width, self.middle, sliding.weights.shape, self.grid) for at in (0.15, 0.4, 0.65)
        ]

    def ground(self) -> Scene:
        sliding = self.sliding
        width = self.width
        foot = self.height - 20
        padding = f", and a border of {sliding.padding} zero{'s' * (sliding.padding > 1)}" * bool(sliding.padding)
        key = ", red above zero and blue below" if sliding.is_signed else ""
        marks = [
            *caption(0.27 * width, 18, "Picture", format_shape(sliding.pixels.shape) + padding),
            *caption(0.73 * width, 18, "Result", format_shape(sliding.result.shape) + key),
            Rect(*self.padded.box, fill="accent-soft"),
            *self.input.picture(_grey(sliding.pixels), "picture"),
            *self.output.picture(sliding.colours(sliding.result), "result"),
            *self.grids[1].numbers(sliding.weights, _signed(sliding.weights, 2 * sliding.weights), "weight"),
            *caption(0.15 * width, foot, "Under the window"),
            *caption(0.4 * width, foot, "Filter", "click to change"),
            *caption(0.65 * width, foot, "Products"),
            *caption(0.87 * width, foot, "Their sum"),
        ]
        for at, sign in (0.275, TIMES), (0.525, "="), (0.785, "\N{RIGHTWARDS ARROW}"):
            marks.append(Text(at * width, self.middle, sign, size=20, fill="muted", anchor="middle"))
        return Scene(width, self.height, marks)

    def overlay(self, row: int, column: int) -> Scene:
        sliding = self.sliding
        (first, _, third) = self.grids
        under = sliding.under(row, column)
        total = sliding.result[row : row + 1, column : column + 1]
        products = under * sliding.weights
        last = Frame.around(0.87 * self.width, self.middle, (1, 1), 54)
        window = row * sliding.stride, column * sliding.stride, *sliding.spans.tolist()
        marks: list[Mark] = [
            _leader(self.padded.cells(*window), first.box),
            _leader(self.output.cells(row, column), last.box),
            *self.padded.marker(*window),
            *self.output.marker(row, column),
            *first.numbers(under, _grey(under)),
            *third.numbers(products, _signed(products, 510 * sliding.weights)),
            *last.numbers(total.round(9), sliding.colours(total)),
            Text(
                0.87 * self.width,
                self.middle + 40,
                f"row {row}, column {column}",
                size=11,
                fill="muted",
                anchor="middle",
            ),
        ]
        if sliding.dilation > 1:
            cells = np.array(list(np.ndindex(*under.shape))) * sliding.dilation + window[:2]
            marks += [Rect(*self.padded.cells(*cell), fill=MARKER, opacity=0.7) for cell in cells]
        return Scene(self.width, self.height, marks)


def _leader(start: tuple[float, ...], end: tuple[float, ...]) -> Mark:
    """A curve from the foot of one box to the head of another."""
    (x0, y0) = (start[0] + start[2] / 2, start[1] + start[3])
    (x1, y1) = (end[0] + end[2] / 2, end[1])
    points = [(x0, y0), (x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)]
    return Line(points, curved=True, stroke=MARKER, stroke_width=1.5)


def _grey(values: Array) -> Array:
    return to_bytes(values)[..., None].repeat(3, -1)


def _signed(values: Array, among: Array) -> Array:
    reach = float(np.abs(among).max()) or 1
    return Scale(-reach, reach).colours(values)
