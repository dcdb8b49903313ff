"""A pipeline as one panel: choose a picture, see the result and what the model received, and edit the preprocessing."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.tensors.types import Array
from workbench.views.prediction.picture import draw_preprocessing, draw_received
from workbench.views.prediction.settings import SCALINGS, fields_of, parse, scalings_of
from workbench.views.scene import Scene, column
from workbench.views.svg import to_svg
from workbench.vision.images import ImageSource, read_image
from workbench.vision.labels import read_labels
from workbench.vision.pipeline import Pipeline, Prepared
from workbench.vision.results import Classification, Prediction
from workbench.widgets.chooser import ImageChooser, first_image
from workbench.widgets.prediction import PredictionWidget
from workbench.widgets.sources import script, style
from workbench.widgets.uploads import Receiver

LABELS_LIMIT = 50_000_000
MOST_PIXELS = 2_100_000  # a model of open size needs hundreds of bytes for each, and a phone's photo has 12 million


def show_pipeline(pipeline: Pipeline, *, image: ImageSource | None = None) -> "PipelineWidget":
    """A panel that runs `pipeline` on pictures of the user's choice, starting with `image` or a sample."""
    return PipelineWidget(pipeline, image)


class PipelineWidget(Receiver):
    """`pipeline` has the edits made so far; the one that was given never changes. `prediction` can be observed.

    A change that fails leaves everything as it was.
    """

    _esm = script("pipeline.js")
    _css = style("redrawn.css", "uploads.css", "pipeline.css")

    pipeline: Pipeline
    prediction = traitlets.Instance(Prediction)
    prepared = traitlets.Instance(Prepared)  # the picture and the model's inputs
    chooser = WidgetTrait().tag(sync=True)
    result = WidgetTrait().tag(sync=True)

    _received = traitlets.Unicode().tag(sync=True)
    _form = traitlets.Dict().tag(sync=True)

    def __init__(self, pipeline: Pipeline, image: ImageSource | None = None) -> None:
        super().__init__(LABELS_LIMIT)
        self._given = pipeline
        self._unedited = pipeline  # with any labels that were uploaded, which undoing the edits keeps
        self.chooser, self.result = ImageChooser(pipeline, self.set_image), PredictionWidget(in_panel=True)
        self.result.observe(lambda change: setattr(self, "prediction", change.new), "prediction")
        self.result.observe(self._show, ["explained", "target"])
        try:
            self._run(pipeline, first_image(pipeline) if image is None else read_image(image))
        except BaseException:
            self.close()
            raise

    def set_image(self, image: ImageSource) -> None:
        self._run(self.pipeline, read_image(image))

    def start_again(self, image: ImageSource) -> None:
        """Run the pipeline as it was given, with no edits, on this picture."""
        self._run(self._given, read_image(image), self._given)

    def edit(self, **changes: Any) -> None:
        """Run again with the changes that `Pipeline.edit` takes."""
        self._run(self.pipeline.edit(**changes), self._plain.image)

    def on_edit(self, name: str, text: str) -> None:
        self.edit(**{name: parse(name, text)})

    def on_scaling(self, name: str) -> None:
        self.edit(**SCALINGS[name])

    def on_reset(self) -> None:
        self._run(self._unedited, self._plain.image)

    def on_remove_labels(self) -> None:
        self._relabel(self._given)

    def receive(self, paths: list[Path]) -> None:
        try:
            labels = read_labels(paths[0])
        finally:
            self.discard_uploads()
        self._relabel(self._given.edit(labels=labels))

    def scene(self) -> Scene:
        result = self.result.scene()
        return column([result, draw_preprocessing(self.prediction, result.width)])

    def close(self) -> None:
        for part in filter(None, (self.chooser, self.result)):
            part.close()
        super().close()

    def _relabel(self, unedited: Pipeline) -> None:
        """Keep the edits, and take the labels of `unedited`."""
        is_edited = self.pipeline is not self._unedited
        self._run(self.pipeline.edit(labels=unedited.labels) if is_edited else unedited, self._plain.image, unedited)

    def _run(self, pipeline: Pipeline, image: Array, unedited: Pipeline | None = None) -> None:
        with self.chooser.working("Running the model"):
            used = _within_bounds(pipeline, image)
            prepared = used.preprocess(image)
            plain = used.decode(prepared, used.run(prepared))
            if used is not pipeline:
                plain = plain.noting(
                    "this large picture was scaled down to save memory; set a size to choose for yourself"
                )
            self.pipeline, self._used, self._plain = pipeline, used, plain
            self._unedited = unedited or self._unedited
            self.chooser._error = self.result._error = ""
            self._mapped: Classification | None = None
            self.chooser.mark(image)
            with self.hold_sync():
                self._error, self._received = "", to_svg(draw_received(plain), None)
                self._form = {
                    "fields": [field._asdict() for field in fields_of(pipeline)],
                    "scalings": list(scalings_of(pipeline).items()),
                    "labels": len(pipeline.labels),
                    "outcome": re.sub("  +", " · ", "".join(plain.lines()[:1])),
                    "edited": pipeline is not self._unedited,
                    "uploaded": self._unedited is not self._given,
                }
        self.result.target = None
        self._show()
        self.prepared = prepared

    def _show(self, _: object = None) -> None:
        """Show the prediction, with a heat map if one is asked for."""
        result, shown = self.result, self._plain
        if result.explained and isinstance(shown, Classification):
            target = shown.best.class_index if result.target is None else result.target
            if self._mapped is None or self._mapped.heat_class != target:
                with result.working("Hiding each part in turn"):
                    mapped = self._used.occlusion(shown.image, target, progress=result.advance)
                self._mapped = replace(shown, heat=mapped.heat, heat_class=target)
            shown = self._mapped
        result.set_prediction(shown)


def _within_bounds(pipeline: Pipeline, image: Array) -> Pipeline:
    """The pipeline, with a height if it would otherwise take a very large picture as it is."""
    known, (height, width) = pipeline.preprocessing, image.shape[:2]
    if known.size != (None, None) or height * width <= MOST_PIXELS:
        return pipeline
    steps = height * math.sqrt(MOST_PIXELS / (height * width)) / known.multiple
    return pipeline.edit(size=(max(1, int(steps)) * known.multiple, None))
