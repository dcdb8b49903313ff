"""Two widgets in which the hand moves one place over a picture: a filter's window, and a receptive field."""

from typing import Any, Protocol

import numpy as np
import traitlets
from numpy.typing import ArrayLike

from workbench.analysis.inspect.fields import Field, Fields
from workbench.errors import InputError, check_choice
from workbench.model import Model
from workbench.runtime.feeds import check_names
from workbench.tensors.types import Array
from workbench.views.lessons.convolution import FILTERS, ConvolutionPicture, Sliding
from workbench.views.lessons.field import FieldPicture
from workbench.views.lessons.pixels import Frame
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.vision.images import ImageSource, luma, read_image
from workbench.vision.pipeline import Pipeline
from workbench.vision.resampling import resize
from workbench.widgets.redrawn import Choice, RedrawnWidget
from workbench.widgets.sources import script, style

LONGEST_SIDE = 96
LARGEST_FILTER = 7


def convolution(
    image: ImageSource,
    weights: str | ArrayLike = "vertical edges",
    *,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
) -> "ConvolutionWidget":
    """Slide one filter over a picture by hand, and see the sum behind each pixel of the result.

    Args:
        image: what `wb.read_image` takes. It is made grey, and scaled down to at most 96 pixels a side.
        weights: a matrix of up to 7 x 7, or a name from the widget's menu, such as "blur" or "sharpen".
        stride, dilation: from 1 to 4.
        padding: from 0 to 4.
    """
    return ConvolutionWidget(image, weights, stride, padding, dilation)


def receptive_field(model: Model | Pipeline, image: ImageSource, layer: str | None = None) -> "FieldWidget":
    """Point at a place in any layer, and see the pixels that it is computed from, and the layers in between.

    `layer` is the name of a node whose result has rows and columns; by default, the middle one of those.
    """
    return FieldWidget(Fields(model if isinstance(model, Pipeline) else Pipeline(model), image), layer)


class _Picture(Protocol):
    output: Frame

    def ground(self) -> Scene: ...

    def overlay(self, row: int, column: int) -> Scene: ...


class PointingWidget(RedrawnWidget):
    """`place` is a (row, column) of the right-hand picture; one beyond its edge is moved onto it."""

    _css = style("redrawn.css", "pointing.css")

    place = traitlets.Tuple(traitlets.CInt(), traitlets.CInt(), default_value=(0, 0))
    _ground = traitlets.Unicode().tag(sync=True)
    _overlay = traitlets.Unicode().tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self._area: tuple[int, int] | None = None
        self.observe(self._move, "place")

    def draw_picture(self) -> _Picture:
        raise NotImplementedError

    def place_at(self, pad: str, down: float, across: float) -> tuple[int, int]:
        """For a point on the picture that `pad` names, in fractions of its sides."""
        return int(down * self._picture.output.rows), int(across * self._picture.output.columns)

    def redraw(self) -> None:
        """The place keeps its position in the picture when the picture's size changes."""
        self._picture = self.draw_picture()
        self._ground = to_svg(self._picture.ground(), None)
        down, across = (np.add(self.place, 0.5) / self._area).tolist() if self._area else (0.5, 0.5)
        self._area = self._picture.output.rows, self._picture.output.columns
        if (place := self.place_at("result", down, across)) == self.place:
            self._move()
        self.place = place

    def scene(self) -> Scene:
        ground = self._picture.ground()
        return Scene(ground.width, ground.height, [*ground.marks, *self._picture.overlay(*self.place).marks])

    def on_point(self, pad: str, down: float, across: float) -> None:
        try:
            self.place = self.place_at(pad, down, across)
        finally:
            self.send("pointed")  # the script sends no more until it hears this, so a slow kernel builds up no queue

    def on_step(self, down: int, across: int) -> None:
        self.place = self.place[0] + down, self.place[1] + across

    @traitlets.validate("place")
    def _onto_picture(self, proposal: Any) -> tuple[int, ...]:
        return tuple(min(max(at, 0), size - 1) for at, size in zip(proposal.value, self._area or (1, 1), strict=True))

    def _move(self, _: object = None) -> None:
        self._overlay = to_svg(self._picture.overlay(*self.place), None)


class ConvolutionWidget(PointingWidget):
    """`weights`, `stride`, `padding`, `dilation` and `place` can be read and set. `result` is the filtered picture."""

    _esm = script("convolution.js")
    controls = ("weights", "stride", "padding", "dilation")

    weights = traitlets.Any()
    stride = Choice([1, 2, 3, 4], 1).tag(sync=True)
    padding = Choice([0, 1, 2, 3, 4], 0).tag(sync=True)
    dilation = Choice([1, 2, 3, 4], 1).tag(sync=True)
    _filter = traitlets.Dict().tag(sync=True)

    def __init__(self, image: ImageSource, weights: str | ArrayLike, stride: int, padding: int, dilation: int) -> None:
        super().__init__()
        pixels = luma(read_image(image))
        rows, columns = (max(1, round(side * min(1, LONGEST_SIDE / max(pixels.shape)))) for side in pixels.shape)
        self._pixels = resize(pixels, (rows, columns), "bilinear")
        with self.changing():
            self.padding = padding
            self.weights = weights
            self.stride = stride
            self.dilation = dilation
        if self._sliding.is_signed:  # in the middle, an edge filter's sum may well be a dull zero
            self.place = np.unravel_index(self.result.argmax(), self.result.shape)

    @property
    def result(self) -> Array:
        return self._sliding.result

    def draw_picture(self) -> ConvolutionPicture:
        self._sliding = Sliding(self._pixels, self.weights, self.stride, self.padding, self.dilation)
        name = next((name for name, weights in FILTERS.items() if np.array_equal(weights, self.weights)), None)
        self._filter = {"name": name, "names": list(FILTERS), "weights": self.weights.tolist()}
        return ConvolutionPicture(self._sliding, self._width)

    def place_at(self, pad: str, down: float, across: float) -> tuple[int, int]:
        return self._sliding.result_at(down, across) if pad == "picture" else super().place_at(pad, down, across)

    def on_filter(self, weights: str | list[list[float | str]]) -> None:
        self.weights = weights if isinstance(weights, str) else [list(map(_typed, row)) for row in weights]

    @traitlets.validate("weights", "padding", "dilation")
    def _check_window(self, proposal: Any) -> Any:
        value = _matrix(proposal.value) if proposal.trait.name == "weights" else proposal.value
        now: dict[str, Any] = {name: getattr(self, name) for name in self.controls} | {proposal.trait.name: value}
        if now["weights"] is not None:
            spans = Sliding(self._pixels, **now).spans
            room = np.add(self._pixels.shape, 2 * now["padding"])
            if (spans > room).any():
                sizes = ("{} x {}".format(*each) for each in (spans, room))
                raise InputError("a window of {} does not fit in a picture of {}; add padding".format(*sizes))
        return value


class FieldWidget(PointingWidget):
    """`selected` is the layer and `place` the place in it. `mask` marks the input pixels on which that depends."""

    _esm = script("field.js")
    controls = ("selected",)

    _layers = traitlets.List(traitlets.Unicode()).tag(sync=True)

    def __init__(self, fields: Fields, layer: str | None) -> None:
        super().__init__()
        self._fields = fields
        self._layers = list(fields.layers)
        self._shown = ("", np.empty(0))
        self.selected = self._layers[len(self._layers) // 2] if layer is None else layer

    @property
    def mask(self) -> Array:
        field: Field = self._fields.field(self._fields.layers[self._shown[0]], *self.place)
        return field.masks[0][1]

    def draw_picture(self) -> FieldPicture:
        layer = self._fields.layers[self.selected or ""]
        if layer.name != self._shown[0]:
            with self.working("Computing the layer"):
                self._shown = layer.name, self._fields.activity(layer)
        return FieldPicture(self._fields, layer, self._shown[1], self._width)

    @traitlets.validate("selected")
    def _check_layer(self, proposal: Any) -> Any:
        check_names([proposal.value], self._fields.layers, "layer with rows and columns")
        return proposal.value


def _typed(weight: float | str) -> float:
    """A weight as it was typed: a number, or a fraction such as 1/9."""
    above, slash, below = str(weight).partition("/")
    try:
        return float(above) / float(below if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"a weight is a number such as 2, -0.5 or 1/9, and not {weight!r}") from None


def _matrix(weights: str | ArrayLike) -> Array:
    if isinstance(weights, str):
        check_choice("a filter's name", weights, list(FILTERS))
        weights = FILTERS[weights]
    try:
        matrix = np.array(weights, float)
    except (TypeError, ValueError) as problem:
        raise InputError(f"a filter is a matrix of numbers, and this is not one: {problem}") from problem
    if matrix.ndim != 2 or not matrix.size or max(matrix.shape) > LARGEST_FILTER:
        raise InputError(
            f"a filter is a matrix of up to {LARGEST_FILTER} x {LARGEST_FILTER}, not of shape {matrix.shape}"
        )
    if not (np.abs(matrix) < 1e30).all():
        raise InputError("a filter's weights must be finite")
    return matrix
