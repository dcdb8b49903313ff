"""`wb.explore`: the graph, the prediction, tensors, layouts and the timeline, with one selection."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from statistics import median
from typing import Any

import numpy as np
import traitlets
from anywidget import WidgetTrait
from IPython.core.getipython import get_ipython
from IPython.display import display

from workbench import samples
from workbench.errors import InputError, WorkbenchError
from workbench.model import Model, load
from workbench.runtime.feeds import arrays_of, check_names
from workbench.tensors.types import Array
from workbench.views.graph.subjects import ModelSubject
from workbench.views.inspection import Inspected, Run, inspect
from workbench.views.scene import Rect, Scene, Text, column, row
from workbench.views.text import format_ns, shorten, wrap
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline
from workbench.widgets.base import Widget, script, style
from workbench.widgets.graph import GraphWidget
from workbench.widgets.layout import LayoutWidget
from workbench.widgets.profile import ProfileWidget
from workbench.widgets.redrawn import Choice
from workbench.widgets.tensor import TensorWidget

HEIGHT, GRAPH_WIDTH, PANE_WIDTH = 560, 420, 640  # the widths are those of the static picture


def explore(model: Any = None, image: Any = None) -> "Explorer":
    """Everything about a model and what it does to a picture, linked: click a node for its tensors and its time.

    Args:
        model: a `Model`, what `wb.load` takes, or a `Pipeline` with your own labels, preprocessing or backends. With
            none, a panel offers the samples, a path, a hub name and an upload.
        image: what `wb.read_image` takes, by default a sample photo; or a dict of input arrays by name.
    """
    explorer = Explorer()
    if model is not None:
        with _waiting_note("Compiling and running the model"):
            explorer.set_model(model if isinstance(model, Model | Pipeline) else load(model), image)
    elif image is not None:
        raise InputError("wb.explore was given a picture but no model; call wb.explore(model, image)")
    return explorer


class Explorer(Widget):
    """The parts are widgets too, and None while there is nothing to show. `tab` is the one beside the graph."""

    _esm = script("panel.js", "explore.js")
    _css = style("panel.css", "explore.css")

    graph = WidgetTrait().tag(sync=True)
    tensors = WidgetTrait().tag(sync=True)
    memory = WidgetTrait().tag(sync=True)
    timeline = WidgetTrait().tag(sync=True)
    tab = Choice(["details", "tensors", "memory"], "details").tag(sync=True)
    tensor = traitlets.Unicode(None, allow_none=True).tag(sync=True)  # the source tensor that shows
    problem = traitlets.Unicode().tag(sync=True)  # why the model did not run
    panel = traitlets.Dict().tag(sync=True)

    _heading = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _operands = traitlets.List().tag(sync=True)
    _absent = traitlets.Unicode().tag(sync=True)  # why no tensor shows

    def __init__(self) -> None:
        super().__init__()
        self._run: Run | None = None
        self._under: Array | None = None  # the picture as the model received it
        self._links: list[Any] = []
        self.observe(self._on_selected, "selected")
        self.observe(self._on_tensor, "tensor")

    def set_model(self, model: Model | Pipeline, image: Any = None) -> None:
        """Explore another model. One that cannot run still shows its graph and weights, and `problem` says why."""
        given = image if isinstance(image, Mapping) else samples.photo() if image is None else read_image(image)
        self._close_parts()
        self.model = model.model if isinstance(model, Pipeline) else model
        with self.working("Compiling and running the model"):
            try:
                self._run = self._first_run(model, given)
            except WorkbenchError as problem:
                self.problem = str(problem)
        profile = self._run and self._run.profile
        self.graph = GraphWidget(ModelSubject(self.model, profile=profile), height=HEIGHT)
        self.graph.has_panel = False
        self.graph.observe(lambda change: change.new and self.on_row(None, change.new), "tensor")
        self.timeline = profile and ProfileWidget(profile, tab=None)
        self._links = [
            traitlets.link((self, "selected"), (part, "selected")) for part in (self.graph, self.timeline) if part
        ]
        self._links.append(traitlets.dlink((self.graph, "panel"), (self, "panel")))
        self._describe()
        self._on_selected(None)

    def on_row(self, node: str | None, tensor: str | None) -> None:
        """Follow a link in the details."""
        if node is not None:
            self.selected = node
        elif tensor is not None:
            self.tensor, self.tab = tensor, "memory" if self.tab == "memory" else "tensors"

    def scene(self) -> Scene:
        width = GRAPH_WIDTH + PANE_WIDTH
        if self.graph is None:
            return _note("No model is open", width, 60)
        part = None if self._absent else self.memory if self.tab == "memory" else self.tensors
        pane = (
            _fitted(part.scene(), PANE_WIDTH, HEIGHT)
            if part
            else _note(self.problem or self._absent, PANE_WIDTH, HEIGHT)
        )
        title, *facts = self._heading
        heading = [
            Text(12, 18, shorten(title, 300, 14, bold=True), size=14, bold=True),
            Text(width - 12, 18, " · ".join(facts), fill="muted", anchor="end"),
            Rect(0, 35, width, 1, fill="border"),
        ]
        rows = [Scene(width, 36, heading), row([self.graph.window(GRAPH_WIDTH, HEIGHT), pane])]
        return column([*rows, _fitted(self.timeline.scene(), width)] if self.timeline else rows)

    def close(self) -> None:
        """Let go of the model, its session and every part."""
        if self.graph is not None:
            self._close_parts()
        super().close()

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> Any:
        if self.graph is not None:
            self.graph.subject.check_node(proposal.value)
        elif proposal.value is not None:
            raise InputError("no model is open, so there is no node to select")
        return proposal.value

    @traitlets.validate("tensor")
    def _check_tensor(self, proposal: Any) -> Any:
        check_names(filter(None, [proposal.value]), self.model.graph.tensors if self.graph else (), "tensor")
        return proposal.value

    def _first_run(self, model: Model | Pipeline, given: Array | Mapping[str, Array]) -> Run:
        if isinstance(given, Mapping):
            feeds = dict(zip(self.model.source.inputs, arrays_of(given, self.model.graph.inputs), strict=True))
            return Run(model.session if isinstance(model, Pipeline) else model.compile(), feeds)
        try:
            pipeline = model if isinstance(model, Pipeline) else Pipeline(model)
        except InputError as problem:
            arrays = ", ".join(f"{name!r}: array" for name in self.model.source.inputs)
            raise InputError(f"{problem}.\nTo explore it on tensors, call wb.explore(model, {{{arrays}}})") from problem
        self._under = pipeline.preprocessing.fitted(given)
        return Run(pipeline.session, pipeline.preprocess(given).feeds)

    def _describe(self) -> None:
        source, run = self.model.source, self._run
        self._heading = [source.name, source.format, f"{len(source.nodes):,} nodes"]
        if run:
            threads = f"{run.profile.threads} thread{'s' * (run.profile.threads > 1)}"
            self._heading = [*self._heading, f"{format_ns(median(run.profile.run_ns))} on {threads}"]

    def _on_selected(self, change: Any) -> None:
        if self.graph is None:
            return
        self.graph.selected = self.selected  # first, so that the graph answers a click at once
        written, source = self.graph.subject.written, self.model.source
        node = written.nodes.get(self.selected)
        results, operands = (node.outputs, node.inputs) if node else (source.inputs, source.outputs)
        names = [name for name in dict.fromkeys([*results, *operands]) if name in written.values]
        roles = {name: "weight" if name in written.constants else "input" for name in names}
        roles |= dict.fromkeys(node.outputs if node else source.outputs, "output")
        known = [name for name in names if self._run or name in written.constants]
        with self.hold_sync():
            self._operands = [[name, roles[name]] for name in known[:40]]
            before, self.tensor = self.tensor, known[0] if known else None
            if self.tensor == before:
                self._on_tensor(None)
            if change and node and self._run and change.old is None and self.tab == "details":
                self.tab = "tensors"

    def _on_tensor(self, _: object) -> None:
        self._absent = (
            "Select a node to see its tensors." if self._run else "The model did not run, so only weights have values."
        )
        if self.tensor is None:
            return
        try:
            with self.working("Computing the tensor"):
                found = inspect(self.model, self._run, self.tensor, self.graph.subject.written.nodes.get(self.selected))
                if found:
                    self._display(found)
                    self._absent = ""
        except WorkbenchError as problem:  # such as a tensor of strings, or one that only a dead branch makes
            self._absent = str(problem)

    def _display(self, found: Inspected) -> None:
        image = None if found.is_weight else self._under
        options = {"name": found.name, "axes": found.axes, "quant": found.quant, "image": image}
        if self.tensors is None:
            self.tensors = TensorWidget(found.array, **options)
        else:
            self.tensors.set_array(found.array, **options)
        place, axes = (found.view, None) if found.view else (found.array, found.axes if found.array.ndim == 4 else None)
        if self.memory is None:
            self.memory = LayoutWidget(place, name=found.name, axes=axes)
        else:
            self.memory.set_tensor(place, name=found.name, axes=axes)
        self.tensors.selected = self.memory.selected = self.selected

    def _close_parts(self) -> None:
        for link in self._links:
            link.unlink()
        parts = [self.graph, self.tensors, self.memory, self.timeline]
        self.graph = self.tensors = self.memory = self.timeline = self._run = self._under = None
        self._links, self.selected, self.tensor, self.problem, self.tab = [], None, None, "", "details"
        for part in filter(None, parts):
            part.close()


@contextmanager
def _waiting_note(label: str) -> Iterator[None]:
    """Progress in the cell's output, for work that comes before there is a widget on the page to show it."""
    if not hasattr(get_ipython(), "kernel"):
        yield
        return
    handle = display({"text/html": f"<progress></progress> {escape(label)}"}, raw=True, display_id=True)
    try:
        yield
    finally:
        handle.update({"text/html": ""}, raw=True)


def _fitted(scene: Scene, width: float, height: float = np.inf) -> Scene:
    scale = min(width / scene.width, height / scene.height)
    return Scene(width, scene.height * scale, [scene.placed((width - scene.width * scale) / 2, 0, scale)])


def _note(text: str, width: float, height: float) -> Scene:
    lines = [part for line in text.splitlines() for part in wrap(line, width - 40)]
    return Scene(width, height, [Text(20, 28 + 18 * at, line, fill="muted") for at, line in enumerate(lines)])
