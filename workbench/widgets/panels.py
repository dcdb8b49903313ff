"""The tabs beside the explorer's graph. To add one, write a class that meets `Panel` and put it in `PANELS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import traitlets

from workbench.analysis.inspect.run import Run
from workbench.tensors.types import Array
from workbench.views.explorer import details_scene
from workbench.views.inspection import Inspected
from workbench.views.scene import Scene
from workbench.widgets.attention import AttentionWidget
from workbench.widgets.base import Widget
from workbench.widgets.graph import GraphWidget
from workbench.widgets.layout import LayoutWidget
from workbench.widgets.pages.saved import Saved
from workbench.widgets.pipeline import PipelineWidget
from workbench.widgets.sources import script, style
from workbench.widgets.tensor import TensorWidget


@dataclass(frozen=True)
class Focus:
    """What the explorer is looking at."""

    graph: GraphWidget
    inference: PipelineWidget | None  # None if the model runs on tensors, or does not run
    tensor: Inspected | None
    follow: Callable[[str | None, str | None], None]  # goes to a node, or to a tensor
    run: Run | None
    tab: str

    @property
    def photo(self) -> Array | None:
        """The picture as the model received it."""
        return None if self.inference is None else self.inference.prediction.received


class Panel(Protocol):
    name: str  # the value of `Explorer.tab`
    title: str
    shows_tensor: bool  # then the list of tensors stands beside the tabs, and `show` is called only if there is one
    follows_unseen: bool  # whether it is kept up to date behind another tab, which slows each click down

    def show(self, widget: Any, focus: Focus) -> Widget | None:
        """Bring up to date the `widget` that it gave last time, or make one. With None, the tab is not offered."""


class PredictionPanel:
    name = "prediction"
    title = "Prediction"
    shows_tensor = False
    follows_unseen = True

    def show(self, widget: PipelineWidget | None, focus: Focus) -> Widget | None:
        return focus.inference


class DetailsPanel:
    name = "details"
    title = "Details"
    shows_tensor = False
    follows_unseen = True

    def show(self, widget: "DetailsWidget | None", focus: Focus) -> Widget:
        return widget or DetailsWidget(focus.graph, focus.follow)


class ValuesPanel:
    name = "values"
    title = "Values"
    shows_tensor = True
    follows_unseen = True

    def show(self, widget: TensorWidget | None, focus: Focus) -> Widget:
        found = focus.tensor
        assert found
        options: dict[str, Any] = {
            "name": found.name,
            "axes": found.axes,
            "quant": found.quant,
            "image": found.under(focus.photo),
            "grid": found.grid,
        }
        if widget is None:
            widget = TensorWidget(found.array, **options)
        else:
            widget.set_array(found.array, **options)
        widget.selected = focus.graph.selected
        return widget


class LayoutPanel:
    name = "layout"
    title = "Layout"
    shows_tensor = True
    follows_unseen = False

    def show(self, widget: LayoutWidget | None, focus: Focus) -> Widget:
        assert focus.tensor
        if widget is None:
            widget = LayoutWidget(focus.tensor)
        else:
            widget.set_tensor(focus.tensor)
        widget.selected = focus.graph.selected
        return widget


class AttentionPanel:
    name = "attention"
    title = "Attention"
    shows_tensor = False
    follows_unseen = True  # but traces nothing until it is seen

    def show(self, widget: AttentionWidget | None, focus: Focus) -> Widget | None:
        if focus.run is None or not focus.run.tokens.attentions:
            return None
        prediction = focus.inference and focus.inference.prediction
        widget = widget or AttentionWidget(focus.run)
        widget.set_run(focus.run, prediction)
        widget.follow(focus.graph.selected)
        if focus.tab == self.name:
            widget.refresh()
        return widget


PANELS: list[Panel] = [PredictionPanel(), DetailsPanel(), ValuesPanel(), LayoutPanel(), AttentionPanel()]


class DetailsWidget(Widget):
    """A graph's side panel, by itself. A click on a node or a tensor in it calls `follow`."""

    _esm = script("details.js")
    _css = style("copy.css", "panel.css")

    panel = traitlets.Dict().tag(sync=True)

    def __init__(self, graph: GraphWidget, follow: Callable[[str | None, str | None], None]) -> None:
        super().__init__()
        self.on_row = follow
        traitlets.dlink((graph, "panel"), (self, "panel"))

    def scene(self) -> Scene:
        return details_scene(self.panel)

    def for_page(self) -> Saved:
        """It is blank until the page's graph fills it."""
        return Saved.of(self, panel={})
