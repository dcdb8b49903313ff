"""The heat maps that a pipeline's panel shows, as the controls of its result ask for them."""

from dataclasses import dataclass, replace
from functools import cached_property

from workbench.errors import InputError, UnsupportedError
from workbench.views.prediction.heat import TITLES
from workbench.views.text import shorten
from workbench.vision.class_names import label_of
from workbench.vision.explain.explainer import Explainer
from workbench.vision.explain.targets import AskedTarget, can_explain, find_target
from workbench.vision.pipeline import Pipeline, Prepared, explainer_of
from workbench.vision.results import Detections, Prediction
from workbench.widgets.prediction import PredictionWidget

_CODE_HINTS = ("; try pipeline.occlusion", "; use method='gradcam'")


@dataclass(frozen=True, eq=False)
class Relevance:
    """How much each tensor matters to a target, in percent of the most."""

    title: str
    values: dict[str, float]


class HeatMaps:
    """For one picture, whose prediction is `plain`. It keeps the latest map and the latest relevance."""

    def __init__(self, pipeline: Pipeline, prepared: Prepared, plain: Prediction) -> None:
        self._pipeline = pipeline
        self._prepared = prepared
        self._plain = plain
        self._mapped: dict[object, Prediction] = {}
        self._relevance: dict[object, Relevance] = {}

    def asked_by(self, result: PredictionWidget) -> tuple[Prediction, Relevance | None]:
        """What cannot be made is left out, and a note on the prediction says why."""
        if not result.explained or not can_explain(self._plain):
            return self._plain, None
        shown = self._plain
        try:
            with result.working("Making the heat map"):
                methods = [name for name in TITLES if name != "attention" or self._explainer.has_attention]
                result._methods = [[name, TITLES[name]] for name in methods]
                target = self._target(result)
                key = target, result.method, result.layer
                if key not in self._mapped:
                    self._mapped = {key: self._map(result, target)}
                shown = self._mapped[key]
            if result.colours_graph and target not in self._relevance:
                with result.working("Taking the gradient at every node"):
                    self._relevance = {target: self._relevance_to(target)}
        except (InputError, UnsupportedError) as problem:
            words = str(problem)
            for hint in _CODE_HINTS:
                words = words.replace(hint, "; choose another method")
            return shown.noting(words), None
        return shown, self._relevance[target] if result.colours_graph else None

    @cached_property
    def _explainer(self) -> Explainer:
        return explainer_of(self._pipeline, self._prepared)

    def _target(self, result: PredictionWidget) -> AskedTarget:
        """A box is counted among those that the sliders let through."""
        if not isinstance(self._plain, Detections):
            return result.target
        boxes = self._plain.with_thresholds(result.min_score, result.max_overlap).boxes
        if not boxes:
            raise InputError("there is no box to explain")
        at = result.target or 0
        return boxes[at if 0 <= at < len(boxes) else 0]

    def _map(self, result: PredictionWidget, target: AskedTarget) -> Prediction:
        explainer = self._explainer
        if result.method == "occlusion":
            mapped = explainer.occlusion(target, progress=result.advance)
        elif result.method == "attention":
            mapped = explainer.attention(target if isinstance(self._plain, Detections) else None)
        else:
            try:
                mapped = explainer.gradcam(target, result.layer)
            except InputError as problem:
                if result.layer is None:
                    raise
                mapped = explainer.gradcam(target).noting(f"{problem}. This is the default layer")
        return replace(mapped, notes=tuple(dict.fromkeys([*self._plain.notes, *mapped.notes])))

    def _relevance_to(self, target: AskedTarget) -> Relevance:
        label = label_of(self._plain.labels, find_target(self._plain, target).class_index)
        lengths = self._explainer.relevance(target)
        most = max(lengths.values(), default=0) or 1
        title = f"matters to {shorten(label.partition(',')[0], 110, 11)}"
        return Relevance(title, {name: round(100 * length / most, 1) for name, length in lengths.items()})
