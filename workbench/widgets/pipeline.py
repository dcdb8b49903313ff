"""A pipeline as one panel: choose a picture, see the result and what the model received, and edit the preprocessing."""

import copy
import math
import re
from pathlib import Path
from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.analysis.inspect.footprint import require_room
from workbench.errors import NaNError
from workbench.tensors.types import Array
from workbench.views.prediction.picture import draw_preprocessing, draw_received
from workbench.views.prediction.settings import SCALINGS, fields_of, parse, scalings_of
from workbench.views.scene import Scene, column
from workbench.views.svg import to_svg
from workbench.vision.heads.choice import RAW
from workbench.vision.images import ImageSource, read_image
from workbench.vision.labels import read_labels
from workbench.vision.pipeline import Pipeline, Prepared
from workbench.vision.preprocessing import dequantized
from workbench.vision.results import Detections, Prediction
from workbench.widgets.chooser import ImageChooser, first_image
from workbench.widgets.heat_maps import HeatMaps, Relevance
from workbench.widgets.pages.privacy import public_text
from workbench.widgets.pages.saved import WIDTH, Saved
from workbench.widgets.prediction import PredictionWidget
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.remedies import for_panel
from workbench.widgets.saving import free_file_name, new_file
from workbench.widgets.sources import script, style
from workbench.widgets.uploads import Receiver

LABELS_LIMIT = 50_000_000
RESULT_TOOLBAR, LEAST_PHOTO = 40, 170  # heights, in pixels
TOOLBAR_ROW = 26  # in a pane, the controls of a heat map take one more row, and so do the sliders of boxes
MOST_PIXELS = 2_100_000  # a model of open size needs hundreds of bytes for each, and a phone's photo has 12 million


def show_pipeline(pipeline: Pipeline, *, image: ImageSource | None = None) -> "PipelineWidget":
    """A panel that runs `pipeline` on pictures of the user's choice, starting with `image` or a sample."""
    return PipelineWidget(pipeline, image)


class PipelineWidget(Receiver, RedrawnWidget):
    """`pipeline` has the edits made so far; the one that was given never changes. `prediction` can be observed.

    A change that fails leaves everything as it was. Outputs that hold NaN, or whose head is in doubt, show raw.
    """

    _esm = script("pipeline.js")
    _css = style("redrawn.css", "uploads.css", "saving.css", "pipeline.css")

    pipeline: Pipeline
    prediction = traitlets.Instance(Prediction)
    prepared = traitlets.Instance(Prepared)  # the picture and the model's inputs
    relevance = traitlets.Instance(Relevance, allow_none=True)  # if the result asks to colour a graph
    chooser = WidgetTrait().tag(sync=True)
    result = WidgetTrait().tag(sync=True)

    _received = traitlets.Unicode().tag(sync=True)
    _form = traitlets.Dict().tag(sync=True)
    _saving = traitlets.Dict().tag(sync=True)

    def __init__(self, pipeline: Pipeline, image: ImageSource | None = None) -> None:
        super().__init__(LABELS_LIMIT)
        self._given = pipeline
        self._unedited = pipeline  # with any labels that were uploaded, which undoing the edits keeps
        self.chooser = ImageChooser(pipeline, self.set_image)
        self.result = PredictionWidget(in_panel=True)
        self.result.observe(lambda change: setattr(self, "prediction", change.new), "prediction")
        self.result.observe(self._show, ["explained", "target", "method", "layer", "colours_graph"])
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

    def on_save(self, name: str) -> None:
        """With the thresholds as the sliders have them."""
        path = new_file(name)
        pipeline = copy.copy(self.pipeline)
        if isinstance(self.prediction, Detections):
            pipeline.min_score = self.prediction.min_score
            pipeline.max_overlap = self.prediction.max_overlap
        with self.working("Saving the model"):
            pipeline.save(path)
        self._saving = self._saving | {"saved": path}

    def redraw(self) -> None:
        """The height is what a pane leaves under the chooser."""
        result = self.result
        rows = (2 if result._offers.get("boxes") else 1) if result.explained else 0
        result._height = self._height and max(self._height - RESULT_TOOLBAR - rows * TOOLBAR_ROW, LEAST_PHOTO)

    def receive(self, paths: list[Path]) -> None:
        try:
            labels = read_labels(paths[0])
        finally:
            self.discard_uploads()
        self._relabel(self._given.edit(labels=labels))

    def scene(self) -> Scene:
        result = self.result.scene()
        return column([result, draw_preprocessing(self.prediction, result.width)])

    def for_page(self, width: int = WIDTH, height: int = 0) -> Saved:
        """The settings are a picture there, and no form."""
        return Saved.of(
            self,
            title=self.pipeline.model.name,
            result=self.result.for_page(width, height),
            _width=width,
            _received=to_svg(draw_preprocessing(self.prediction, width), None),
            _form={"doubt": public_text(self._form["doubt"]), "heads": []},
            _saving={},
        )

    def close(self) -> None:
        for part in filter(None, (self.chooser, self.result)):
            part.close()
        super().close()

    @traitlets.validate("_error")
    def _speak_of_controls(self, proposal: Any) -> str:
        return for_panel(proposal.value)

    def _relabel(self, unedited: Pipeline) -> None:
        """Keep the edits, and take the labels of `unedited`."""
        is_edited = self.pipeline is not self._unedited
        self._run(self.pipeline.edit(labels=unedited.labels) if is_edited else unedited, self._plain.image, unedited)

    def _run(self, pipeline: Pipeline, image: Array, unedited: Pipeline | None = None) -> None:
        with self.chooser.working("Running the model"):
            used = _within_bounds(pipeline, image)
            _check_room(used, image)
            prepared = used.preprocess(image)
            plain, doubt = _predicted(used, prepared)
            if used is not pipeline:
                plain = plain.noting(
                    "this large picture was scaled down to save memory; set a size to choose for yourself"
                )
            self.pipeline = pipeline
            self._plain = plain
            self._heat_maps = HeatMaps(_settled(used), prepared, plain)
            self._unedited = unedited or self._unedited
            self.chooser._error = self.result._error = ""
            self.chooser.mark(image)
            with self.hold_sync():
                self._error, self._received = "", to_svg(draw_received(plain), None)
                self._saving = {"name": free_file_name(pipeline.model.name, "pipeline")}
                self._form = {
                    "fields": [field._asdict() for field in fields_of(pipeline)],
                    "scalings": list(scalings_of(pipeline).items()),
                    "labels": len(pipeline.labels),
                    "outcome": re.sub("  +", " · ", "".join(plain.lines()[:1])),
                    "doubt": doubt,
                    "heads": _heads_to_offer(pipeline),
                    "edited": pipeline is not self._unedited,
                    "uploaded": self._unedited is not self._given,
                }
        self.result.target = None
        self._show()
        self.prepared = prepared

    def _show(self, _: object = None) -> None:
        """Show the prediction, with a heat map if one is asked for."""
        result = self.result
        shown, relevance = self._heat_maps.asked_by(result)
        result.set_prediction(shown)
        self.redraw()
        self.relevance = relevance


def _settled(pipeline: Pipeline) -> Pipeline:
    """One that can run now: with no labels if those are what does not fit, and else with no head."""
    if not pipeline.choice.doubt or pipeline.decoder:
        return pipeline
    return pipeline.edit(labels=()) if pipeline.choice.head else pipeline.edit(head=RAW)


def _heads_to_offer(pipeline: Pipeline) -> list[str]:
    """Those that the doubt names."""
    choice = pipeline.choice
    return [] if pipeline.decoder else [head.name for head in choice.fitting if f"head={head.name!r}" in choice.doubt]


def _predicted(pipeline: Pipeline, prepared: Prepared) -> tuple[Prediction, str]:
    """The prediction; and if it is less than the pipeline should give, why."""
    settled = _settled(pipeline)
    try:
        prediction = settled.decode(prepared, settled.run(prepared))
        doubt = "" if settled is pipeline else for_panel(pipeline.choice.doubt)
    except NaNError as problem:  # which is when people most need to look inside
        prediction, doubt = _undecoded(pipeline, prepared), str(problem)
    return prediction, doubt[:1].upper() + doubt[1:]


def _undecoded(pipeline: Pipeline, prepared: Prepared) -> Prediction:
    outputs = dict(zip(pipeline.model.outputs, pipeline.session.run(prepared.feeds), strict=True))
    return Prediction(
        image=prepared.image,
        tensor=pipeline.feeder.signature.from_feed(prepared.feeds[pipeline.feeder.main.name]),
        preprocessing=pipeline.preprocessing,
        outputs={info.name: array for info, array in outputs.items()},
        values=tuple(dequantized(array, info.quant) for info, array in outputs.items()),
    )


def _check_room(pipeline: Pipeline, image: Array) -> None:
    """Refuse a size that would take the kernel's memory, before any of that is taken."""
    signature = pipeline.feeder.signature
    size = pipeline.preprocessing.place(image.shape).input_size
    if not pipeline.has_fixed_size and math.prod(size) > MOST_PIXELS:
        require_room(pipeline.model, {signature.name: signature.shape(size, signature.axes)})


def _within_bounds(pipeline: Pipeline, image: Array) -> Pipeline:
    """The pipeline, with a height if it would otherwise take a very large picture as it is."""
    known = pipeline.preprocessing
    (height, width) = image.shape[:2]
    if known.size != (None, None) or not known.follows_picture or height * width <= MOST_PIXELS:
        return pipeline
    steps = height * math.sqrt(MOST_PIXELS / (height * width)) / known.multiple
    return pipeline.edit(size=(max(1, int(steps)) * known.multiple, None))
