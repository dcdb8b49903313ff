"""`wb.explore`: the graph, the prediction, tensors, layouts and the timeline, with one selection."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from statistics import median
from typing import Any

import traitlets
from anywidget import WidgetTrait
from IPython.core.getipython import get_ipython
from IPython.display import display

from workbench.errors import InputError, WorkbenchError
from workbench.model import Model, load
from workbench.runtime.feeds import arrays_of, check_names
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.views.explorer import GRAPH_WIDTH, HEIGHT, explorer_scene
from workbench.views.graph.subjects import ModelSubject
from workbench.views.inspection import Inspected, Run, inspect, timed
from workbench.views.scene import Scene
from workbench.views.text import format_ns
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline
from workbench.widgets.base import Widget
from workbench.widgets.chooser import thumbnail
from workbench.widgets.graph import GraphWidget
from workbench.widgets.layout import LayoutWidget
from workbench.widgets.loader import ModelLoader
from workbench.widgets.pipeline import PipelineWidget
from workbench.widgets.profile import ProfileWidget
from workbench.widgets.redrawn import Choice
from workbench.widgets.sources import script, style
from workbench.widgets.tensor import TensorWidget
from workbench.wording import plural

MOST_OPERANDS = 40


def explore(model: Any = None, image: Any = None) -> "Explorer":
    """Everything about a model and what it does to a picture, linked: click a node for its tensors and its time.

    Args:
        model: a `Model`, what `wb.load` takes, or a `Pipeline` with your own labels, preprocessing or backends. With
            none, a panel offers the samples, a path, a hub name and an upload.
        image: what `wb.read_image` takes, by default a sample; or a dict of input arrays by name.
    """
    if model is None and image is not None:
        raise InputError("wb.explore was given a picture but no model; call wb.explore(model, image)")
    explorer = Explorer()
    if model is None:
        explorer.on_choose()
    else:
        with _waiting_note("Compiling and running the model"):
            explorer.set_model(model if isinstance(model, Model | Pipeline) else load(model), image)
    return explorer


class Explorer(Widget):
    """Each part is a widget too, or None while it has nothing to show. `tab` is the one beside the graph.

    `tensor` names the source tensor whose values and layout show. `problem` says why the model did not run.
    """

    _esm = script("explore.js")
    _css = style("panel.css", "explore.css")

    loader = WidgetTrait().tag(sync=True)
    graph = WidgetTrait().tag(sync=True)
    inference = WidgetTrait().tag(sync=True)
    tensors = WidgetTrait().tag(sync=True)
    memory = WidgetTrait().tag(sync=True)
    timeline = WidgetTrait().tag(sync=True)
    tab = Choice(["prediction", "details", "values", "layout"], "details").tag(sync=True)
    tensor = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    problem = traitlets.Unicode().tag(sync=True)
    panel = traitlets.Dict().tag(sync=True)

    _choosing = traitlets.Bool().tag(sync=True)  # whether the loader shows
    _heading = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _verdict = traitlets.Dict().tag(sync=True)  # the prediction in brief, which stays in sight
    _operands = traitlets.List[list[str]]().tag(sync=True)
    _absent = traitlets.Unicode().tag(sync=True)  # why no tensor shows

    def __init__(self) -> None:
        super().__init__()
        self._run: Run | None = None
        self._links: list[Any] = []
        self.observe(self._on_selected, "selected")
        self.observe(self._show_tensor, "tensor")
        self.observe(self._on_tab, "tab")

    def set_model(self, model: Model | Pipeline, image: Any = None, **options: Any) -> None:
        """Explore another model. One that cannot run still shows its graph and weights.

        With a dict of arrays as `image`, the `options` go to `Model.compile`.
        """
        given = image if image is None or isinstance(image, Mapping) else read_image(image)
        self._close_parts()
        self.model = model.model if isinstance(model, Pipeline) else model
        try:
            if isinstance(given, Mapping):
                feeds = dict(zip(self.model.source.inputs, arrays_of(given, self.model.graph.inputs), strict=True))
                self._take(model.session if isinstance(model, Pipeline) else model.compile(**options), feeds)
            else:
                self.inference = PipelineWidget(model if isinstance(model, Pipeline) else _pipeline(model), given)
                self.inference.observe(self._on_picture, "prepared")
                self.inference.observe(self._on_prediction, "prediction")
                self._on_prediction()
                self._on_picture()
        except WorkbenchError as problem:
            self.problem = str(problem)
        if self.graph is None:
            self._show_graph(ModelSubject(self.model))
        self.tab, self._choosing = "prediction" if self.inference else "details", False

    def on_choose(self) -> None:
        """Show or hide the panel that opens a model."""
        self.loader = self.loader or ModelLoader(self.set_model)
        self._choosing = not self._choosing

    def on_row(self, node: str | None, tensor: str | None) -> None:
        """Follow a link in the details."""
        if node is not None:
            self.selected = node
        elif tensor is not None:
            self.tensor, self.tab = tensor, "layout" if self.tab == "layout" else "values"

    def scene(self) -> Scene:
        if self.graph is None:
            return explorer_scene(["No model is open"], None, "", None)
        if self.inference and self.tab in ("prediction", "details"):
            pane = self.inference.result.scene()
        elif self._absent:
            pane = self.problem or self._absent
        else:
            pane = (self.memory if self.tab == "layout" else self.tensors).scene()
        heading = [*self._heading, *filter(None, [self._verdict.get("words")])]
        return explorer_scene(
            heading, self.graph.window(GRAPH_WIDTH, HEIGHT), pane, self.timeline and self.timeline.scene()
        )

    def close(self) -> None:
        """Let go of the model, its session and every part."""
        if self.graph is not None:
            self._close_parts()
        if self.loader is not None:
            self.loader.close()
        super().close()

    @traitlets.validate("selected", "tensor")
    def _check_name(self, proposal: Any) -> Any:
        if proposal.value is not None:
            if self.graph is None:
                raise InputError(f"no model is open, so there is no {proposal.value!r}")
            written, is_node = self.graph.subject.written, proposal.trait.name == "selected"
            check_names([proposal.value], *((written.nodes, "node") if is_node else (written.values, "tensor")))
        return proposal.value

    def _on_picture(self, _: object = None) -> None:
        self._take(self.inference.pipeline.session, self.inference.prepared.feeds)

    def _on_prediction(self, _: object = None) -> None:
        prediction = self.inference.prediction
        self._under, words = prediction.received, re.sub("  +", " · ", "".join(prediction.lines()[:1]))
        self._verdict = {"picture": thumbnail(self._under, 56), "words": words}

    def _take(self, session: Session, feeds: Mapping[str, Array]) -> None:
        """Bring every part up to date with new inputs. The times stand for as long as their shapes do."""
        old, self._run = self._run, None
        with self.working("Timing and tracing the model"):
            if old and all(old.feeds[name].shape == array.shape for name, array in feeds.items()):
                profile, subject = old.profile, self.graph.subject
            else:
                subject = ModelSubject(self.model, profile=(profile := timed(session, feeds)))
            del old
            self._run = Run(subject.written.model, session, feeds, profile)
        if self.timeline is None:
            self.timeline = ProfileWidget(profile, tab=None)
            self._links.append(traitlets.link((self, "selected"), (self.timeline, "selected")))
        elif subject is not self.graph.subject:
            self.timeline.set_profile(profile)
        self._show_graph(subject)

    def _show_graph(self, subject: ModelSubject) -> None:
        source = self.model.source
        heading = [source.name, source.format, f"{len(source.nodes):,} nodes"]
        if self._run:
            profile = self._run.profile
            heading.append(f"{format_ns(median(profile.run_ns))} on {plural(profile.threads, 'thread')}")
        self._heading = heading
        if self.graph is None:
            self.graph = graph = GraphWidget(subject, height=HEIGHT, has_panel=False)
            graph.observe(lambda change: self.on_row(None, change.new), "tensor")
            self._links.append(traitlets.link((self, "selected"), (graph, "selected")))
            self._links.append(traitlets.dlink((graph, "panel"), (self, "panel")))
        elif subject is not self.graph.subject:
            self.graph.set_subject(subject)
        self._list_operands(keep=True)

    def _on_selected(self, _: object) -> None:
        if self.graph is None:
            return
        self.graph.selected = self.selected  # first, so that the graph answers at once
        self._list_operands(keep=False)
        if self.selected is not None and self.tab == "prediction":
            self.tab = "values"

    def _on_tab(self, change: Any) -> None:
        if self.tab == "layout":
            self._show_tensor(change)

    def _list_operands(self, keep: bool) -> None:
        """Offer the selected node's tensors, or else the model's ends, and show the first unless one is to be kept."""
        written, source = self.graph.subject.written, self.model.source
        node = written.nodes.get(self.selected)
        inputs, outputs = (node.inputs, node.outputs) if node else (source.inputs, source.outputs)
        names = [*outputs, *inputs] if node else [*inputs, *outputs]
        known = [name for name in dict.fromkeys(names) if name in (written.values if self._run else written.constants)]
        self._operands = [
            [name, "output" if name in outputs else "weight" if name in written.constants else "input"]
            for name in known[:MOST_OPERANDS]
        ]
        wanted = self.tensor if keep and self.tensor else next(iter(known), None)
        if wanted == self.tensor:
            self._show_tensor()
        self.tensor = wanted

    def _show_tensor(self, change: Any = None) -> None:
        if self.graph is None:
            return
        written, reason = self.graph.subject.written, "The model did not run, so only its weights have values."
        try:
            with nullcontext() if self._run and self._run.holds(self.tensor) else self.working("Computing the tensor"):
                node = written.nodes.get(self.selected)
                found = inspect(written.model, self._run, self.tensor, node) if self.tensor else None
                if found and self.tab == "layout":  # out of sight, it would only slow each click down
                    self._display_layout(found)
                if found and not (change and change.name == "tab"):
                    self._display_values(found)
            self._absent = "" if found else "No tensor is chosen." if self._run else reason
        except WorkbenchError as problem:  # such as a tensor of strings, or one that no backend can make
            self._absent = str(problem)

    def _display_values(self, found: Inspected) -> None:
        image = found.under(self._under if self.inference else None)
        values = {"name": found.name, "axes": found.axes, "quant": found.quant, "image": image}
        if self.tensors is None:
            self.tensors = TensorWidget(found.array, **values)
        else:
            self.tensors.set_array(found.array, **values)
        self.tensors.selected = self.selected

    def _display_layout(self, found: Inspected) -> None:
        if self.memory is None:
            self.memory = LayoutWidget(found)
        else:
            self.memory.set_tensor(found)
        self.memory.selected = self.selected

    def _close_parts(self) -> None:
        for link in self._links:
            link.unlink()
        parts = [self.graph, self.inference, self.tensors, self.memory, self.timeline]
        self.graph = self.inference = self.tensors = self.memory = self.timeline = self._run = None
        self._links, self._verdict, self.selected, self.tensor, self.problem = [], {}, None, None, ""
        for part in filter(None, parts):
            part.close()


def _pipeline(model: Model) -> Pipeline:
    try:
        return Pipeline(model)
    except InputError as problem:
        arrays = ", ".join(f"{name!r}: array" for name in model.source.inputs)
        raise InputError(f"{problem}.\nTo explore it on tensors, call wb.explore(model, {{{arrays}}})") from problem


@contextmanager
def _waiting_note(label: str) -> Iterator[None]:
    """Progress in the cell's output, for work that comes before there is a widget on the page to show it."""
    if not hasattr(get_ipython(), "kernel"):
        yield
        return
    handle = display({"text/plain": f"{label}…"}, raw=True, display_id=True)  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        handle.update({"text/html": ""}, raw=True)
