"""`wb.explore`: the graph, the prediction, tensors, layouts and the timeline, with one selection."""

import ctypes
import gc
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from statistics import median
from typing import Any

import traitlets
from anywidget import WidgetTrait
from IPython.core.getipython import get_ipython
from IPython.display import display

from workbench.analysis.inspect.run import Run, timed
from workbench.errors import InputError, WorkbenchError
from workbench.model import Model, load
from workbench.runtime.feeds import arrays_of
from workbench.runtime.others import TITLES
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.views.explorer import GRAPH_WIDTH, HEIGHT, explorer_scene, with_remark
from workbench.views.graph.subjects import ModelSubject, known_name
from workbench.views.inspection import Inspected, inspect
from workbench.views.scene import Scene
from workbench.views.text import format_ns
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline
from workbench.vision.results import Keypoints
from workbench.widgets.base import Widget
from workbench.widgets.chooser import thumbnail
from workbench.widgets.graph import GraphWidget
from workbench.widgets.loader import ModelLoader, without_code
from workbench.widgets.pages.privacy import public_text
from workbench.widgets.pages.saved import Saved
from workbench.widgets.panels import PANELS, Focus
from workbench.widgets.pipeline import PipelineWidget
from workbench.widgets.profile import ProfileStrip
from workbench.widgets.redrawn import Choice
from workbench.widgets.sources import script, style
from workbench.wording import plural

MOST_OPERANDS = 40
# In a saved page, the room for the timeline and for the prediction in a laptop's window, in pixels.
SAVED_WIDTH = 1340
SAVED_PANE = 770, 330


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

    `tensor` names the source tensor whose values and layout show. `problem` says why the model did not run. `height`
    is in pixels; with None, the explorer fits the window.
    """

    _esm = script("explore.js")
    _css = style("explore.css")

    loader = WidgetTrait().tag(sync=True)
    graph = WidgetTrait().tag(sync=True)
    timeline = WidgetTrait().tag(sync=True)
    tab = Choice([panel.name for panel in PANELS], "details").tag(sync=True)
    tensor = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    problem = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int(None, allow_none=True, min=300).tag(sync=True)

    _choosing = traitlets.Bool().tag(sync=True)  # whether the loader shows
    _heading = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _verdict = traitlets.Dict().tag(sync=True)  # the prediction in brief, which stays in sight
    _operands = traitlets.List[list[str]]().tag(sync=True)
    _absent = traitlets.Unicode().tag(sync=True)  # why no tensor shows
    _remark = traitlets.Unicode().tag(sync=True)  # on the tensor that does
    _panels = traitlets.List(traitlets.Dict()).tag(sync=True)
    _panes = traitlets.Dict().tag(  # each panel's widget, by its name
        sync=True, to_json=lambda panes, _: {name: f"anywidget:{each.model_id}" for name, each in panes.items()}
    )

    def __init__(self) -> None:
        panels = [{"name": each.name, "title": each.title, "shows_tensor": each.shows_tensor} for each in PANELS]
        super().__init__(_panels=panels)
        self.inference: PipelineWidget | None = None
        self._run: Run | None = None
        self._links: list[Any] = []
        self._outdated: set[str] = set()  # the panels that have yet to show what is in focus
        self.observe(self._on_selected, "selected")
        self.observe(self._refocus, "tensor")
        self.observe(self._update_panels, "tab")

    @property
    def tensors(self) -> Any:
        """The widget of the Values tab."""
        return self._panes.get("values")

    @property
    def memory(self) -> Any:
        """The widget of the Layout tab."""
        return self._panes.get("layout")

    @property
    def attention(self) -> Any:
        """The widget of the Attention tab, brought up to date; or None if the model has no attention."""
        if widget := self._panes.get("attention"):
            widget.refresh()
        return widget

    def set_model(self, model: Model | Pipeline, image: Any = None, **options: Any) -> None:
        """Explore another model. One that cannot run still shows its graph and weights.

        With a dict of arrays as `image`, the `options` go to `Model.compile`.
        """
        given = image if image is None or isinstance(image, Mapping) else read_image(image)
        self._close_parts()
        gc.collect()  # so that an explorer that this one replaces does not hold its memory meanwhile
        self.model = model.model if isinstance(model, Pipeline) else model
        try:
            if isinstance(given, Mapping):
                feeds = dict(zip(self.model.source.inputs, arrays_of(given, self.model.graph.inputs), strict=True))
                self._take(model.session if isinstance(model, Pipeline) else model.compile(**options), feeds)
            else:
                self.inference = PipelineWidget(model if isinstance(model, Pipeline) else _pipeline(model), given)
                self.inference.observe(self._on_picture, "prepared")
                self.inference.observe(self._on_prediction, "prediction")
                self.inference.observe(self._on_relevance, "relevance")
                self.inference.result._has_graph = True
                self._on_prediction()
                self._on_picture()
        except WorkbenchError as problem:
            self.problem = str(problem)
        if self.graph is None:
            self._show_graph(ModelSubject(self.model))
        self.tab = "prediction" if self.inference else "details"
        self._choosing = False

    def on_choose(self) -> None:
        """Show or hide the panel that opens a model."""
        self.loader = self.loader or ModelLoader(self._open_chosen)
        self._choosing = not self._choosing

    def scene(self) -> Scene:
        if self.graph is None:
            return explorer_scene(["No model is open"], None, "", None)
        shows_tensor = any(panel.shows_tensor for panel in PANELS if panel.name == self.tab)
        widget = self._panes.get(self.tab)
        if widget is None or (self._absent if shows_tensor else self.problem):
            pane: Scene | str = self.problem or self._absent
        else:
            pane = with_remark(widget.scene(), self._remark if shows_tensor else "")
        heading = [*self._heading, *filter(None, [self._verdict.get("words")])]
        graph = self.graph.window(GRAPH_WIDTH, HEIGHT)
        return explorer_scene(heading, graph, pane, self.timeline and self.timeline.scene())

    def for_page(self) -> Saved:
        """Of the tabs that show a tensor or attention, it has only the one on show, and never a weight."""
        if self.graph is None:
            return super().for_page()
        graph = self.graph.for_page(with_panels=True)
        details = self._panes["details"].for_page()
        panes = {"details": replace(details, traits={**details.traits, "panel": graph.traits["panel"]})}
        if self.inference:
            panes["prediction"] = self.inference.for_page(*SAVED_PANE)
        shows_tensor = any(panel.shows_tensor for panel in PANELS if panel.name == self.tab)
        written = self.graph.subject.written
        value = written.values.get(self.tensor)  # a loop or a branch may give a weight as its result
        is_withheld = shows_tensor and (self._absent or self.tensor in written.constants or (value and value.constant))
        if self.tab in self._panes.keys() - panes.keys() and not is_withheld:
            panes[self.tab] = self._panes[self.tab].for_page()
        problem = public_text(without_code(self.problem), written.nodes)
        return Saved.of(
            self,
            title=self.model.name,
            fills_window=True,
            graph=graph,
            timeline=self.timeline and self.timeline.for_page(SAVED_WIDTH),
            tab=self.tab if self.tab in panes else "details",
            problem=problem[:1].upper() + problem[1:],
            height=None,
            _choosing=False,
            _heading=list(map(public_text, self._heading)),
            _operands=[],
            _absent="",
            _panels=[each for each in self._panels if each["name"] in panes],
            _panes=panes,
        )

    def parts(self) -> list[Widget]:
        return [*super().parts(), *self._panes.values()]

    def close(self) -> None:
        """Let go of the model, its session and every part."""
        self._close_parts()
        super().close()

    def __del__(self) -> None:
        super().__del__()
        self._run = None
        _return_freed_memory()

    @traitlets.validate("selected", "tensor")
    def _check_name(self, proposal: Any) -> Any:
        if proposal.value is None:
            return None
        if self.graph is None:
            raise InputError(f"no model is open, so there is no {proposal.value!r}")
        if proposal.trait.name == "selected":
            return self.graph.subject.check_node(proposal.value)
        written = self.graph.subject.written
        tensors = {*written.values, *written.makers}
        name = known_name(proposal.value, tensors, "tensor", written.modules)
        return written.modules.tensors([name or ""], tensors)[0]

    def _open_chosen(self, *given: Any, **options: Any) -> None:
        self.set_model(*given, **options)
        self.problem = without_code(self.problem)

    def _follow(self, node: str | None, tensor: str | None) -> None:
        """Go where a link leads."""
        if node is not None:
            self.selected = node
        elif tensor is not None:
            self.tensor = tensor
            if not any(panel.shows_tensor for panel in PANELS if panel.name == self.tab):
                self.tab = "values"

    def _on_picture(self, _: object = None) -> None:
        assert self.inference
        pipeline = self.inference.pipeline
        self._take(pipeline.session, self.inference.prepared.feeds, pipeline.preprocessing.layout)

    def _on_prediction(self, _: object = None) -> None:
        assert self.inference
        prediction = self.inference.prediction
        if isinstance(prediction, Keypoints):  # of which the first is no more important than the others
            words = plural(len(prediction.points), "point")
        else:
            words = re.sub("  +", " · ", "".join(prediction.lines()[:1]))
        self._verdict = {"picture": thumbnail(prediction.received, 56), "words": words}

    def _on_relevance(self, change: Any) -> None:
        if change.new is not None:
            self.graph.colour_by(change.new.values, change.new.title)
        if change.old is not None and (change.new is None or change.new.title != change.old.title):
            self.graph.drop_colour(change.old.title)

    def _take(self, session: Session, feeds: Mapping[str, Array], layout: str | None = None) -> None:
        """Bring every part up to date with new inputs. The times stand while their shapes do, unless it has bodies."""
        old = self._run
        self._run = None
        with self.working("Timing and tracing the model"):
            is_alike = old and all(old.feeds[name].shape == array.shape for name, array in feeds.items())
            if old and is_alike and not self.model.source.holders:
                profile = old.profile
                subject = self.graph.subject
            else:
                subject = ModelSubject(self.model, profile=(profile := timed(session, feeds)))
            del old
            self._run = Run(subject.written.model, session, feeds, profile, layout)
        if self.timeline is None:
            self.timeline = ProfileStrip(profile)
            self._links.append(traitlets.link((self, "selected"), (self.timeline, "selected")))
        elif subject is not self.graph.subject:
            self.timeline.set_profile(profile)
        self._show_graph(subject)

    def _show_graph(self, subject: ModelSubject) -> None:
        source = self.model.source
        heading = [source.name, source.format, plural(len(source.all_nodes), "node")]
        if self._run:
            profile = self._run.profile
            where = f"in {TITLES[profile.runtime]} on" if profile.runtime in TITLES else "on"
            heading.append(f"{format_ns(median(profile.run_ns))} {where} {plural(profile.threads, 'thread')}")
        self._heading = heading
        if self.graph is None:
            self.graph = graph = GraphWidget(subject, height=HEIGHT, has_panel=False)
            graph.observe(lambda change: self._follow(None, change.new), "tensor")
            self._links.append(traitlets.link((self, "selected"), (graph, "selected")))
        elif subject is not self.graph.subject:
            self.graph.set_subject(subject)
        self._list_operands(keep=True)

    def _on_selected(self, _: object) -> None:
        if self.graph is None:
            return
        self.graph.selected = self.selected  # first, so that the graph and the timeline answer at once
        if self.timeline is not None:
            self.timeline.selected = self.selected
        self._list_operands(keep=False)
        if self.tab != "prediction":
            return
        result = self.inference and self.inference.result
        if result and result.prediction.heat is not None and result.method == "gradcam":
            result.layer = self.selected
        elif self.selected is not None:
            self.tab = "values"

    def _list_operands(self, keep: bool) -> None:
        """Offer the selected node's tensors, or else the model's ends, and show the first unless one is to be kept."""
        written = self.graph.subject.written
        source = self.model.source
        node = written.node_of(self.selected)
        inputs, outputs = (node.inputs, node.outputs) if node else (source.inputs, source.outputs)
        names = [*outputs, *inputs] if node else [*inputs, *outputs]
        is_ruled_out = node is not None and written.values.keys().isdisjoint(outputs) and node.name in source.holders
        offered = (outputs if is_ruled_out else written.values) if self._run else written.constants
        known = [name for name in dict.fromkeys(names) if name and name in offered]
        self._operands = [
            [name, "output" if name in outputs else "weight" if name in written.constants else "input"]
            for name in known[:MOST_OPERANDS]
        ]
        wanted = self.tensor if keep and self.tensor else next(iter(known), None)
        if wanted == self.tensor:
            self._refocus()
        self.tensor = wanted

    def _refocus(self, _: object = None) -> None:
        self._outdated = {panel.name for panel in PANELS}
        self._update_panels()

    def _update_panels(self, _: object = None) -> None:
        self._outdated.update(each.name for each in PANELS if each.name == self.tab and not each.shows_tensor)
        due = [
            each for each in PANELS if each.name in self._outdated and (each.follows_unseen or each.name == self.tab)
        ]
        if self.graph is None or not due:
            return
        tensor, absent = self._inspect()
        focus = Focus(self.graph, self.inference, tensor, self._follow, self._run, self.tab)
        panes = dict(self._panes)
        for panel in due:
            self._outdated.remove(panel.name)
            if panel.shows_tensor and tensor is None:
                continue
            try:
                if widget := panel.show(panes.get(panel.name), focus):
                    panes[panel.name] = widget
            except WorkbenchError as problem:  # such as a tensor of strings
                absent = str(problem)
        with self.hold_sync():
            self._panes = panes
            self._absent = absent
            self._remark = tensor.remark if tensor else ""

    def _inspect(self) -> tuple[Inspected | None, str]:
        """The tensor in focus, or the reason why there is none."""
        written = self.graph.subject.written
        is_at_hand = self._run is not None and self._run.holds(self.tensor)
        try:
            with nullcontext() if is_at_hand else self.working("Computing the tensor"):
                node = written.node_of(self.selected)
                found = inspect(written.model, self._run, self.tensor, node) if self.tensor else None
        except WorkbenchError as problem:  # no backend can make it
            return None, str(problem)
        if found:
            return found, ""
        return None, "No tensor is chosen." if self._run else "The model did not run, so only its weights have values."

    def _close_parts(self) -> None:
        for link in self._links:
            link.unlink()
        self._links = []
        parts = [part for part in self.parts() if part is not self.loader]
        self.graph = self.inference = self.timeline = self._run = None
        self._panes = {}
        self._verdict = {}
        self.selected = self.tensor = None
        self.problem = ""
        for part in parts:
            part.close()


def _return_freed_memory() -> None:
    """The GNU C library keeps freed tensors for itself, where they still count against a container's limit."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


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
