"""The picture of a receptive field."""

import numpy as np

from workbench.analysis.inspect.fields import Fields, Layer, bounding_box
from workbench.tensors.types import Array
from workbench.views.chart import MARGIN
from workbench.views.lessons.pixels import MARKER, Frame, caption
from workbench.views.scene import Image, Mark, Rect, Scene, Text
from workbench.views.tensor.statistics import Scale
from workbench.views.text import TIMES, format_shape, shorten
from workbench.views.theme import rgb

_TOP = 36
_SIDE = 300
_SMALL = 72
_PITCH = 108


class FieldPicture:
    """`ground` stays as it is while the place moves, and `overlay` lies on it."""

    def __init__(self, fields: Fields, layer: Layer, activity: Array, width: float) -> None:
        self.fields = fields
        self.layer = layer
        self.activity = activity
        self.width = width
        side = min(_SIDE, 0.4 * width)
        self.input = Frame.around(0.27 * width, _TOP + side / 2, fields.input.area, side)
        self.output = Frame.around(0.73 * width, _TOP + side / 2, layer.area, side)
        self.foot = _TOP + side
        self.height = self.foot + 50 + _SMALL + 46

    def ground(self) -> Scene:
        width = self.width
        name = shorten(self.layer.name, 0.46 * self.width - 190, bold=True, keep_end=True)
        marks = [
            *caption(0.27 * width, 18, "What the model received", format_shape(self.fields.input.area)),
            *caption(0.73 * width, 18, name, f"{format_shape(self.layer.area)}, the mean of its channels"),
            *self.input.picture(self.fields.picture, "picture"),
            *self.output.picture(Scale.of(self.activity).colours(self.activity), "result"),
        ]
        return Scene(width, self.height, marks)

    def overlay(self, row: int, column: int) -> Scene:
        field = self.fields.field(self.layer, row, column)
        seen = field.masks[0][1]
        (_, _, height, width) = field.box
        words = f"Row {row}, column {column} depends on {seen.sum():,} pixels, in a box of {height} {TIMES} {width}."
        if field.assumed:
            name = shorten(field.assumed[0], 160, keep_end=True)
            words = f"{words[:-1]}, or on fewer: {name} was taken to read all of its input."
        marks: list[Mark] = [
            Image(*self.input.box, _tinted(~seen, "#787d88", 185)),
            *(self.input.marker(*field.box) if height else ()),
            *self.output.marker(row, column),
            Text(self.width / 2, self.foot + 22, words, size=13, anchor="middle"),
        ]
        count = min(len(field.masks), int((self.width - 2 * MARGIN) // _PITCH))
        for at, index in enumerate(np.linspace(0, len(field.masks) - 1, count).round().astype(int)):
            x, y = self.width / 2 + (at - (count - 1) / 2) * _PITCH, self.foot + 50 + _SMALL / 2
            marks += _stage(x, y, *field.masks[index])
            if at:
                marks.append(Text(x - _PITCH / 2, y, "\N{LEFTWARDS ARROW}", size=14, fill="muted", anchor="middle"))
        return Scene(self.width, self.height, marks)


def _stage(x: float, y: float, name: str, mask: Array) -> list[Mark]:
    frame = Frame.around(x, y, mask.shape, _SMALL)
    (top, left, height, width) = bounding_box(mask)
    words = f"{format_shape((height, width))} of {format_shape(mask.shape)}"
    return [
        Rect(*frame.box, fill="grid", stroke="border"),
        Image(*frame.box, _tinted(mask, MARKER, 255)),
        Rect(*frame.cells(top, left, height, width), stroke=MARKER),
        Text(x, y + _SMALL / 2 + 12, shorten(name, _PITCH - 8, 11, keep_end=True), size=11, anchor="middle"),
        Text(x, y + _SMALL / 2 + 27, words, size=11, fill="muted", anchor="middle"),
    ]


def _tinted(mask: Array, colour: str, alpha: int) -> Array:
    return np.asarray(mask[..., None] * np.array([*rgb(colour), alpha], np.uint8))
