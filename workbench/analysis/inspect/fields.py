"""A receptive field: the pixels on which one place in a layer depends, and the layers on the way there."""

from dataclasses import dataclass

import numpy as np

from workbench.analysis.inspect.receptive import follow_back
from workbench.errors import InputError
from workbench.graph.graph import Value
from workbench.passes.image_layout import image_layout
from workbench.passes.specialise import specialise
from workbench.tensors.types import Array
from workbench.vision.images import ImageSource
from workbench.vision.pipeline import Pipeline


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
        return bounding_box(self.masks[0][1])


class Fields:
    """The layers of a pipeline's model, at the sizes that one picture gives them."""

    def __init__(self, pipeline: Pipeline, image: ImageSource) -> None:
        model = pipeline.model
        prepared = pipeline.preprocess(image)
        self._session = pipeline.session
        self._feeds = prepared.feeds
        tensor = pipeline.preprocessing(prepared.image)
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


def bounding_box(mask: Array) -> tuple[int, int, int, int]:
    """The top row, left column, height and width of what is true in `mask`."""
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask.any(0))
    return (int(rows[0]), int(columns[0]), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1) if rows.size else (0,) * 4
