"""One prediction, with the controls that its kind has."""

from dataclasses import replace
from itertools import product
from numbers import Integral, Real
from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.errors import InputError
from workbench.views.prediction.heat import TITLES
from workbench.views.prediction.parts import Look
from workbench.views.prediction.picture import draw_prediction
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.views.tensor.planes import plane_axes
from workbench.vision.explain.targets import can_explain
from workbench.vision.results import Classification, Depth, Detections, Embedding, Prediction, Segmentation
from workbench.widgets.pages.privacy import public_text
from workbench.widgets.pages.saved import WIDTH, Saved, recorded
from workbench.widgets.redrawn import Choice, RedrawnWidget
from workbench.widgets.remedies import for_panel
from workbench.widgets.sources import script, style
from workbench.widgets.tensor import TensorWidget

TOPS = (3, 5, 10, 20)  # the counts of classes to choose from
SAVED_SCORES = [twentieths / 20 for twentieths in range(1, 21)]  # the stops of a saved page's slider


class Fraction(traitlets.Float[float, float]):
    """A trait from 0 to 1."""

    def validate(self, obj: Any, value: Any) -> float:
        if not _is_fraction(value):
            raise InputError(f"{self.name} must be between 0 and 1, not {value!r}")
        return float(value)


def show_prediction(
    prediction: Prediction,
    *,
    top: int = Look.top,
    opacity: float = Look.opacity,
    focus: tuple[float, float] = Look.focus,
) -> "PredictionWidget":
    """A prediction, drawn over its picture.

    Args:
        top: how many classes to list.
        opacity: of a heat map or of masks.
        focus: where before meets after and the close-up is taken, as fractions of the width and height.
    """
    widget = PredictionWidget()
    with widget.changing():
        widget.top = top
        widget.opacity = opacity
        widget.focus = focus
        widget.set_prediction(prediction)
    return widget


class PredictionWidget(RedrawnWidget):
    """`prediction` is what shows, under the thresholds of the sliders.

    `tensor` is 0 to show the input's values in place of the result, 1 and up for an output's, or None.
    """

    _esm = script("prediction.js")
    _css = style("redrawn.css", "prediction.css")
    controls = ("top", "opacity", "focus", "min_score", "max_overlap")

    prediction = traitlets.Instance(Prediction)
    top = traitlets.Any(Look.top).tag(sync=True)
    opacity = Fraction(Look.opacity).tag(sync=True)
    focus = traitlets.Any(Look.focus).tag(sync=True)
    min_score = Fraction(0.5).tag(sync=True)
    max_overlap = Fraction(0.5).tag(sync=True)
    tensor = traitlets.Int(None, allow_none=True).tag(sync=True)
    values = WidgetTrait().tag(sync=True)
    # In a panel that can run the model: whether to ask for a heat map, and of which class or which box in the list (by
    # default, the best); how it is made, and at which layer; and whether the explorer's graph is coloured for it.
    explained = traitlets.Bool(False).tag(sync=True)
    target = traitlets.Int(None, allow_none=True).tag(sync=True)
    method = Choice(list(TITLES), "gradcam").tag(sync=True)
    layer = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    colours_graph = traitlets.Bool(False).tag(sync=True)

    _photo = traitlets.Unicode().tag(sync=True)
    _svg = traitlets.Unicode().tag(sync=True)
    _offers = traitlets.Dict().tag(sync=True)
    _methods = traitlets.List[list[str]]().tag(sync=True)  # that suit the model, each with its title
    _has_graph = traitlets.Bool(False).tag(sync=True)

    def __init__(self, in_panel: bool = False) -> None:
        """A panel can make heat maps, and shows the guessed preprocessing itself."""
        super().__init__()
        self._in_panel = in_panel
        self._thresholds = (-1.0, -1.0)
        self.observe(self._show_tensor, "tensor")

    def set_prediction(self, prediction: Prediction) -> None:
        """Show another. The sliders stay where the user put them, unless this one starts from other thresholds."""
        with self.changing():
            self.prediction = prediction
            if isinstance(prediction, Detections) and self._thresholds != (
                prediction.min_score,
                prediction.max_overlap,
            ):
                self.min_score, self.max_overlap = self._thresholds = prediction.min_score, prediction.max_overlap
            self._show_tensor()

    def redraw(self) -> None:
        if isinstance(self.prediction, Detections):
            self.prediction = self.prediction.with_thresholds(self.min_score, self.max_overlap)
        prediction = self.prediction
        explains = self._in_panel and can_explain(prediction)
        look = Look(self._width, self.top, self.opacity, tuple(self.focus), self._height, explains)
        remarks = tuple(map(for_panel, prediction.notes)) if self._in_panel else prediction.remarks
        self._scene = scene = draw_prediction(prediction, look, remarks)
        self._photo, self._svg = (
            to_svg(replace(scene, marks=part), None) for part in (scene.marks[:1], scene.marks[1:])
        )
        classified = isinstance(prediction, Classification)
        self._offers = {
            "tensors": ["Input", *(f"Output {name}" for name in prediction.outputs)],
            "boxes": isinstance(prediction, Detections),
            "classes": len(prediction.labels) if classified else 0,
            "tops": TOPS,
            "heat": explains,
            "overlay": prediction.heat is not None or _has_overlay(prediction),
        }

    def on_pick(self, key: str) -> None:
        kind, number = key.split(":")
        if kind == "output":
            self.tensor = int(number) + 1
        elif self._offers["heat"]:
            with self.hold_trait_notifications():
                self.target = int(number)
                self.explained = True

    def scene(self) -> Scene:
        return self._scene if self.tensor is None else self.values.scene()

    def for_page(self, width: int = WIDTH, height: int = 0) -> Saved:
        """Overlays are too large to save for each position of a slider."""
        if self.tensor is not None:
            values: TensorWidget = self.values
            return values.for_page()
        notes = tuple(map(public_text, self.prediction.notes))
        prediction = replace(self.prediction, notes=notes, evidence=public_text(self.prediction.evidence))
        twin = PredictionWidget()
        with twin.changing():
            twin._width = width
            twin._height = height
            twin.top = self.top
            twin.opacity = self.opacity
            twin.focus = self.focus
            twin.set_prediction(prediction)
        drawn = ["_photo", "_svg"]
        answers = []
        if twin._offers["classes"]:
            answers.append(recorded(twin, ["top"], product({*TOPS, self.top}), drawn))
        elif twin._offers["boxes"] and not twin._offers["overlay"]:
            answers.append(recorded(twin, ["min_score"], product(SAVED_SCORES), drawn))
        return Saved.of(twin, *answers, title="Prediction", _offers=twin._offers | {"tensors": []})

    def close(self) -> None:
        if self.values is not None:
            self.values.close()
        super().close()

    @traitlets.validate("top")
    def _check_top(self, proposal: Any) -> Any:
        if not isinstance(proposal.value, Integral) or int(proposal.value) < 1:
            raise InputError(f"top must be a whole number of classes, at least 1, not {proposal.value!r}")
        return int(proposal.value)

    @traitlets.validate("focus")
    def _check_focus(self, proposal: Any) -> Any:
        point = proposal.value
        if not isinstance(point, tuple | list) or len(point) != 2 or not all(map(_is_fraction, point)):
            raise InputError(f"focus must be (x, y), each between 0 and 1, not {point!r}")
        return point

    @traitlets.validate("tensor")
    def _check_tensor(self, proposal: Any) -> Any:
        if proposal.value not in (None, *range(len(self.prediction.outputs) + 1)):
            raise InputError(f"tensor must be None or from 0 to {len(self.prediction.outputs)}, not {proposal.value}")
        return proposal.value

    def _show_tensor(self, _: object = None) -> None:
        if self.tensor is None:
            return
        prediction = self.prediction
        tensors = [("input", prediction.tensor), *zip(prediction.outputs, prediction.values, strict=True)]
        name, array = tensors[self.tensor]
        known = prediction.preprocessing
        options = {} if self.tensor else {"axes": plane_axes(known.layout), "quant": known.quant}
        if self.values is None:
            self.values = TensorWidget(array, name=name, **options)
        else:
            self.values.set_array(array, name=name, **options)


def _has_overlay(prediction: Prediction) -> bool:
    match prediction:
        case Detections():
            return prediction.masks is not None
        case Embedding():
            return prediction.patches is not None
    return isinstance(prediction, Segmentation | Depth)


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1
