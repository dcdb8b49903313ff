"""A receptive field: the pixels on which one place in a layer depends, and the layers on the way there."""

from dataclasses import dataclass

import numpy as np

from workbench.analysis.inspect.receptive import follow_back
from workbench.errors import InputError
from workbench.graph.graph import Value
from workbench.passes.image_layout import image_layout
from workbench.passes.specialise import specialise
from workbench.tensors.types import Array
from workbench.views.chart import MARGIN
from workbench.views.lessons.pixels import MARKER, Frame, caption
from workbench.views.scene import Image, Mark, Rect, Scene, Text
from workbench.views.tensor.statistics import Scale
from workbench.views.text import TIMES, format_shape, shorten
from workbench.views.theme import rgb
from workbench.vision.images import ImageSource
from workbench.vision.pipeline import Pipeline

_TOP, _SIDE, _SMALL, _PITCH = 36, 300, 72, 108


@dataclass(frozen=True)
class Layer:
    """A source node's result that has rows and columns. `axes` is "NCHW" or "NHWC", or as the input has them."""

    name: str
    value: Value
    axes: str

    @property
    def area(self) -> tuple[int, ...]:
        return tuple(self.value.sizes[self.axes.index(axis)] for axis in "HW")

    @property
    def other_axes(self) -> tuple[int, ...]:
        return tuple(at for at, axis in enumerate(self.axes) if axis not in "HW")


@dataclass(frozen=True)
class Field:
    """Masks of rows by columns: the input's first, then each that differs from the one before it."""

    masks: list[tuple[str, Array]]
    assumed: list[str]  # source nodes that were taken to read all of their inputs

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The top row, left column, height and width of the input pixels."""
        return _box(self.masks[0][1])


class Fields:
    """The layers of a pipeline's model, at the sizes that one picture gives them."""

    def __init__(self, pipeline: Pipeline, image: ImageSource) -> None:
        model, prepared = pipeline.model, pipeline.preprocess(image)
        self._session, self._feeds, tensor = pipeline.session, prepared.feeds, pipeline.preprocessing(prepared.image)
        self.graph = graph = specialise(model.graph, [self._feeds[name].shape for name in model.source.inputs])
        given = next(x for x in graph.inputs if np.array_equal(self._feeds[x.name], tensor))
        self.input = Layer(given.name, given, pipeline.preprocessing.layout)
        self.picture = pipeline.preprocessing.picture(tensor)
        makers = {name: node.name for node in model.source.nodes for name in node.outputs[:1]}
        self.layers = {
            makers[y.name]: Layer(makers[y.name], y, axes)
            for node in graph.nodes
            for y in node.outputs
            if y.name in makers and y.type.is_static and y.type.size and (axes := image_layout(graph, y))
        }
        if not self.layers:
            raise InputError(f"{model.name} has no convolution or pooling, so none of its layers has rows and columns")

    def activity(self, layer: Layer) -> Array:
        """The mean of the layer's channels."""
        array = self._session.trace(self._feeds, [layer.value.name])[layer.value.name]
        return np.asarray(array.mean(layer.other_axes, np.float32))

    def field(self, layer: Layer, row: int, column: int) -> Field:
        """Of all the layer's channels at one place."""
        start = np.zeros(layer.area, bool)
        start[row, column] = True
        reach = follow_back(self.graph, layer.value, np.expand_dims(start, layer.other_axes))
        masks: list[tuple[str, Array]] = []
        for each in [self.input, *(each for each in self.layers.values() if each.value in reach.masks)]:
            mask = reach.masks.get(each.value, np.array(False))
            mask = np.broadcast_to(np.array(mask, ndmin=len(each.axes)).any(each.other_axes), each.area)
            if not masks or not np.array_equal(mask, masks[-1][1]):
                masks.append((each.name, mask))
        return Field(masks, [node.origin[0] for node in reach.assumed])


class FieldPicture:
    """`ground` stays as it is while the place moves, and `overlay` lies on it."""

    def __init__(self, fields: Fields, layer: Layer, activity: Array, width: float) -> None:
        self.fields, self.layer, self.activity, self.width = fields, layer, activity, width
        side = min(_SIDE, 0.4 * width)
        self.input = Frame.around(0.27 * width, _TOP + side / 2, fields.input.area, side)
        self.output = Frame.around(0.73 * width, _TOP + side / 2, layer.area, side)
        self.foot = _TOP + side
        self.height = self.foot + 50 + _SMALL + 46

    def ground(self) -> Scene:
        width, name = self.width, shorten(self.layer.name, 0.46 * self.width - 190, bold=True, keep_end=True)
        marks = [
            *caption(0.27 * width, 18, "What the model received", format_shape(self.fields.input.area)),
            *caption(0.73 * width, 18, name, f"{format_shape(self.layer.area)}, the mean of its channels"),
            *self.input.picture(self.fields.picture, "picture"),
            *self.output.picture(Scale.of(self.activity).colours(self.activity), "result"),
        ]
        return Scene(width, self.height, marks)

    def overlay(self, row: int, column: int) -> Scene:
        field = self.fields.field(self.layer, row, column)
        seen, (_, _, height, width) = field.masks[0][1], field.box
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
    frame, (top, left, height, width) = Frame.around(x, y, mask.shape, _SMALL), _box(mask)
    words = f"{format_shape((height, width))} of {format_shape(mask.shape)}"
    return [
        Rect(*frame.box, fill="grid", stroke="border"),
        Image(*frame.box, _tinted(mask, MARKER, 255)),
        Rect(*frame.cells(top, left, height, width), stroke=MARKER),
        Text(x, y + _SMALL / 2 + 12, shorten(name, _PITCH - 8, 11, keep_end=True), size=11, anchor="middle"),
        Text(x, y + _SMALL / 2 + 27, words, size=11, fill="muted", anchor="middle"),
    ]


def _box(mask: Array) -> tuple[int, int, int, int]:
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return (int(rows[0]), int(columns[0]), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1) if rows.size else (0,) * 4


def _tinted(mask: Array, colour: str, alpha: int) -> Array:
    return np.asarray(mask[..., None] * np.array([*rgb(colour), alpha], np.uint8))
