"""A comparison: the curve over depth, the coloured graph and a layer's histogram, with one selection."""

from collections.abc import Iterable
from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.analysis.compare.advice import Advice
from workbench.analysis.compare.comparison import Comparison
from workbench.analysis.compare.distance import format_error
from workbench.analysis.compare.findings import LayerError
from workbench.errors import InputError
from workbench.graph.modules import Modules
from workbench.views.chart import MARGIN, note_scene
from workbench.views.comparison import ERRORS, depth_scene, layer_scene, layer_title, measured, ranking_scene
from workbench.views.graph.subjects import ModelSubject
from workbench.views.scene import Rect, Scene, Text, column, row
from workbench.views.svg import to_svg
from workbench.views.text import shorten
from workbench.widgets.graph import GraphWidget
from workbench.widgets.pages.privacy import public_text
from workbench.widgets.pages.saved import Answers, Saved
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.saving import free_file_name, new_file
from workbench.widgets.sources import script, style

GRAPH_HEIGHT = 320
WIDEST_SIDE = 400
RANKED = 6
DIFFERS = "Differs"


class ComparisonWidget(RedrawnWidget):
    """Starts at the first layer that differs, or at the worst of a quantized model.

    `advice` is None until nodes are kept in float; then its `model` is the mended one.
    """

    _esm = script("comparison.js")
    _css = style("redrawn.css", "copy.css", "saving.css", "comparison.css")
    controls = ("selected", "advice")

    graph = WidgetTrait().tag(sync=True)
    advice = traitlets.Instance(Advice, allow_none=True)

    _state = traitlets.Dict().tag(sync=True)
    _named = traitlets.Dict().tag(sync=True)  # the layer in focus; empty if there is none
    _curve = traitlets.Unicode().tag(sync=True)
    _layer = traitlets.Unicode().tag(sync=True)
    _ranking = traitlets.Unicode().tag(sync=True)
    _saving = traitlets.Dict().tag(sync=True)

    def __init__(self, comparison: Comparison, *, selected: str | None = None) -> None:
        subject = ModelSubject(comparison.model, comparison.shapes)
        titles = {key: f"{ERRORS[key][0]}, %" for key in measured(comparison)}
        for key, title in titles.items():
            subject.add_colour(title, {name: 100 * getattr(x, key) for x in comparison.layers for name in x.nodes})
        subject.colours = [*reversed(titles.values()), "type"]
        first = None if comparison.can_advise else comparison.first  # integers make every layer differ
        if first is not None and first is comparison.suspect and first.nodes:
            later = {layer.name: "later" for layer in comparison.layers if layer.differs and layer.nodes}
            subject.add_colour(DIFFERS, later | {first.name: "first"})
            subject.colours.insert(0, subject.colours.pop())
        elif not any(layer.differs for layer in comparison.layers if layer.nodes):
            subject.colours.sort(key=lambda colour: colour != titles["built_up"])
        super().__init__()
        self.comparison = comparison
        self.graph = GraphWidget(subject, colour=subject.colours[0], height=GRAPH_HEIGHT)
        self.graph.has_panel = False
        with self.changing():
            self.selected = selected or (comparison.suspect.name if comparison.suspect else None)
        self.observe(self._offer_saving, "advice")
        traitlets.link((self, "selected"), (self.graph, "selected"), (self._on_graph, lambda name: name))

    def keep_in_float(self, nodes: Iterable[str]) -> None:
        """Build, run and time the second model with just these nodes in float."""
        names = [nodes] if isinstance(nodes, str) else list(nodes)
        with self.working("Running the changed model"):
            self.advice = self.comparison.keep_in_float(names) if names else None

    def on_keep(self, name: str, in_float: bool) -> None:
        """Keep a layer in float, with its readers if they would round its result again; or return it to integers."""
        layer = self.comparison[name]
        kept = {*self._kept}
        if in_float != (layer.name in kept):
            self.keep_in_float(kept | {*layer.cure} if in_float else kept - {*layer.cure})

    def on_advise(self, percent: float | None) -> None:
        if percent is None or not percent > 0:
            raise InputError(
                "The budget is the error that you can accept, in percent. Type a number above 0, such as 5."
            )

        def tried(done: int, _: object) -> None:
            self._progress = {"label": f"Trying nodes in float: {done} tried"}

        with self.working("Trying nodes in float"):
            self.advice = self.comparison.advise(percent / 100, progress=tried)

    def on_reset(self) -> None:
        self.advice = None

    def on_save(self, name: str) -> None:
        if self.advice is not None:
            path = new_file(name)
            with self.working("Saving the model"):
                self.advice.model.save(path)
            self._saving = self._saving | {"saved": path}

    def redraw(self) -> None:
        comparison = self.comparison
        advice = self.advice
        self._state = {
            "heading": self._heading(),
            "side": self._side_width,
            "verdict": comparison.verdict(),
            "budget": float(f"{min(comparison.error, 1) * 50:.1g}") if comparison.can_advise else None,
            "advice": advice.lines() if advice else [],
            "option": f"keep_float={list(self._kept)!r}" if self._kept else None,
        }
        self._curve = to_svg(self._depth_scene(None), None)  # the script marks the layer in focus
        for name, value in self._traits_at(self.selected).items():
            setattr(self, name, value)

    def for_page(self) -> Saved:
        written = self.graph.subject.written
        layers = (layer.name for layer in self.comparison.layers)
        names = dict.fromkeys([None, *written.nodes, *written.modules.types, *layers])
        state = self._state | {"heading": list(map(public_text, self._state["heading"])), "budget": None}
        return Saved.of(
            self,
            Answers(("selected",), {(name,): self._traits_at(name) for name in names}),
            title=self.comparison.title,
            graph=self.graph.for_page(),
            _state=state,
            _saving={},
        )

    def _traits_at(self, name: str | None) -> dict[str, Any]:
        """Those that depend on what is selected."""
        layer = self._layer_of(name)
        return {
            "_named": self._layer_state(layer) if layer else {},
            "_layer": to_svg(self._layer_scene(name), None),
            "_ranking": to_svg(ranking_scene(self.comparison, self._side_width, layer, RANKED), None),
        }

    def scene(self) -> Scene:
        comparison = self.comparison
        width = self._width
        side_width = self._side_width
        focus = self._layer_of(self.selected)
        title, subtitle = self._heading()
        heading = [
            Text(MARGIN, 18, title, size=14, bold=True),
            Text(width - MARGIN, 18, shorten(subtitle, width - 260), fill="muted", anchor="end"),
        ]
        notes = note_scene([comparison.verdict(), *(self.advice.lines() if self.advice else ())], width)
        above = row([self._depth_scene(focus), ranking_scene(comparison, side_width, focus, RANKED)])
        titles = [layer_title(focus, side_width)] if focus else []
        beside = column([*titles, self._layer_scene(self.selected)])
        below = row([self.graph.window(width - side_width, GRAPH_HEIGHT), beside])
        rule = Scene(width, 1, [Rect(0, 0, width, 1, fill="border")])
        return column([Scene(width, 30, heading), notes, above, rule, below])

    def _depth_scene(self, focus: LayerError | None) -> Scene:
        return depth_scene(self.comparison, self._width - self._side_width, focus, self._kept)

    def close(self) -> None:
        if self.graph is not None:
            self.graph.close()
        super().close()

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> Any:
        name = proposal.value
        if name in self.comparison and name not in self.graph.subject.written.nodes:
            layer = self.comparison[name]
            is_live_module = name == layer.module and name not in Modules(self.comparison.model.source)
            if is_live_module or not layer.nodes:
                return layer.name
        return self.graph.subject.check_node(name)

    def _on_graph(self, name: str | None) -> str | None:
        """The preprocessing is a layer, but no node."""
        return None if name in self.comparison and not self.comparison[name or ""].nodes else name

    def _offer_saving(self, _: object) -> None:
        self._saving = {"name": free_file_name(self.comparison.model.name, "mixed")} if self._kept else {}

    @property
    def _side_width(self) -> int:
        return min(WIDEST_SIDE, round(0.46 * self._width))

    def _layer_of(self, name: str | None) -> LayerError | None:
        return self.comparison[name] if name and name in self.comparison else None

    @property
    def _kept(self) -> tuple[str, ...]:
        return self.advice.nodes if self.advice else ()

    def _heading(self) -> list[str]:
        return [f"The output is off by {format_error(self.comparison.error)}", self.comparison.title]

    def _layer_state(self, layer: LayerError) -> dict[str, Any]:
        return {
            "name": layer.name,
            "label": layer.label,
            "copied": layer.module if layer.module_type else layer.name,
            "type": layer.kind,
            "kept": layer.name in self._kept,
            "action": self._action_on(layer) if self.comparison.can_advise and layer.nodes else None,
        }

    def _action_on(self, layer: LayerError) -> str:
        if layer.name in self._kept:
            return "Return to int8"
        readers = len(layer.cure) - 1
        return "Keep in float" + (f", with its {readers} readers" if readers > 1 else ", with its reader" * readers)

    def _layer_scene(self, name: str | None) -> Scene:
        if layer := self._layer_of(name):
            return layer_scene(layer, self._side_width)
        words = "This node's result is not compared." if name else "Select a layer to see its values."
        return note_scene(["", words], self._side_width, lines=3)
