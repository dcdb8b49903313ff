"""A comparison: the curve over depth, the coloured graph and a layer's histogram, with one selection."""

from collections.abc import Iterable
from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.analysis.advice import Advice
from workbench.analysis.compare import Comparison, LayerError
from workbench.analysis.distance import format_error
from workbench.views.chart import MARGIN
from workbench.views.comparison import ERRORS, depth_scene, layer_scene, measured, note_scene, ranking_scene
from workbench.views.graph.subjects import ModelSubject
from workbench.views.scene import Rect, Scene, Text, column, row
from workbench.views.svg import to_svg
from workbench.views.text import shorten
from workbench.widgets.graph import GraphWidget
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.sources import script, style

HEIGHT, SIDE_WIDTH, RANKED = 480, 400, 5


class ComparisonWidget(RedrawnWidget):
    """Starts at the worst layer. `advice` is None until nodes are kept in float; then its `model` is the mended one."""

    _esm = script("comparison.js")
    _css = style("redrawn.css", "comparison.css")
    controls = ("selected", "advice")

    graph = WidgetTrait().tag(sync=True)
    advice = traitlets.Instance(Advice, allow_none=True)

    _state = traitlets.Dict().tag(sync=True)
    _curve = traitlets.Unicode().tag(sync=True)
    _layer = traitlets.Unicode().tag(sync=True)
    _ranking = traitlets.Unicode().tag(sync=True)

    def __init__(self, comparison: Comparison, *, selected: str | None = None) -> None:
        subject = ModelSubject(comparison.a, comparison.shapes)
        titles = {key: f"{ERRORS[key][0]}, %" for key in measured(comparison)}
        for key, title in titles.items():
            subject.add_colour(title, {name: 100 * getattr(x, key) for x in comparison.layers for name in x.nodes})
        subject.colours = [*reversed(titles.values()), "type"]
        subject.check_node(selected)
        super().__init__()
        self.comparison = comparison
        self.graph = GraphWidget(subject, colour=subject.colours[0], height=HEIGHT)
        self.graph.has_panel = False
        with self.changing():
            self.selected = selected or next((layer.name for layer in comparison.ranked), None)
        traitlets.link((self, "selected"), (self.graph, "selected"))

    def keep_in_float(self, nodes: Iterable[str]) -> None:
        """Build, run and time the second model with just these nodes in float."""
        names = [nodes] if isinstance(nodes, str) else list(nodes)
        with self.working("Running the changed model"):
            self.advice = self.comparison.keep_in_float(names) if names else None

    def on_toggle(self) -> None:
        """Keep the selected layer in float, with its readers if they would round its result again; or undo that."""
        if (layer := self._focus) is not None:
            kept = {*self._kept}
            self.keep_in_float(kept - {*layer.cure} if layer.name in kept else kept | {*layer.cure})

    def on_advise(self, percent: float | None) -> None:
        with self.working("Trying nodes in float"):
            self.advice = self.comparison.advise((percent or 0) / 100, progress=False)

    def on_reset(self) -> None:
        self.advice = None

    def redraw(self) -> None:
        comparison, layer = self.comparison, self._focus
        self._state = {
            "heading": self._heading(),
            "verdict": comparison.verdict(),
            "advice": self.advice.lines() if self.advice else [],
            "budget": float(f"{min(comparison.error, 1) * 50:.1g}") if comparison.can_advise else None,
            "toggle": self._toggle_label(layer) if layer and comparison.can_advise else None,
        }
        self._curve = to_svg(depth_scene(comparison, self._width, layer, self._kept), None)
        self._layer = to_svg(self._layer_scene(), None)
        self._ranking = to_svg(ranking_scene(comparison, SIDE_WIDTH, layer, RANKED), None)

    def scene(self) -> Scene:
        comparison, width = self.comparison, self._width
        title, subtitle = self._heading()
        heading = [
            Text(MARGIN, 18, title, size=14, bold=True),
            Text(width - MARGIN, 18, shorten(subtitle, width - 260), fill="muted", anchor="end"),
        ]
        notes = note_scene([comparison.verdict(), *(self.advice.lines() if self.advice else ())], width)
        side = column([self._layer_scene(), ranking_scene(comparison, SIDE_WIDTH, self._focus, RANKED + 2)])
        below = row([self.graph.window(width - SIDE_WIDTH, max(side.height, HEIGHT - 40)), side])
        rule = Scene(width, 1, [Rect(0, 0, width, 1, fill="border")])
        curve = depth_scene(comparison, width, self._focus, self._kept)
        return column([Scene(width, 30, heading), notes, curve, rule, below])

    def close(self) -> None:
        if self.graph is not None:
            self.graph.close()
        super().close()

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> Any:
        self.graph.subject.check_node(proposal.value)
        return proposal.value

    @property
    def _focus(self) -> LayerError | None:
        return self.comparison[self.selected] if self.selected and self.selected in self.comparison else None

    @property
    def _kept(self) -> tuple[str, ...]:
        return self.advice.nodes if self.advice else ()

    def _heading(self) -> list[str]:
        return [f"The output is off by {format_error(self.comparison.error)}", self.comparison.title]

    def _toggle_label(self, layer: LayerError) -> str:
        if layer.name in self._kept:
            return "Return to int8"
        readers = len(layer.cure) - 1
        return "Keep in float" + (f", with its {readers} readers" if readers > 1 else ", with its reader" * readers)

    def _layer_scene(self) -> Scene:
        if self._focus is not None:
            return layer_scene(self._focus, SIDE_WIDTH)
        words = "This node's result is not compared." if self.selected else "Select a layer to see its values."
        return note_scene(["", words], SIDE_WIDTH, lines=3)
