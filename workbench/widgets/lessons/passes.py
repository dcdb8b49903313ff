"""Step through the stages between a model's file and its plan."""

from collections.abc import Mapping, Sequence
from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.errors import InputError, check_choice
from workbench.model import Model
from workbench.views.chart import MARGIN
from workbench.views.lessons.stages import Stage, stages_of
from workbench.views.scene import Scene, Text, column
from workbench.views.text import shorten
from workbench.widgets.base import Widget
from workbench.widgets.graph import GraphWidget
from workbench.widgets.sources import script, style

GRAPH_HEIGHT = 480  # which leaves room for the stages above it in a laptop's window
MOST_UNFOLDED = 120  # boxes on one side; a larger graph is folded into blocks


def passes(model: Model, stage: str = "lower", *, shapes: Mapping[str, Sequence[int]] | None = None) -> "PassesWidget":
    """The graph before and after each stage of compiling, side by side, with what changed marked.

    Args:
        stage: the one to start at: "lower", "specialise", the name of a pass, or "plan".
        shapes: input shapes by name, where the model leaves sizes open.
    """
    if not isinstance(model, Model):
        raise InputError(f"passes needs a model, not {type(model).__name__}; get one from wb.load")
    return PassesWidget(stages_of(model, shapes), stage)


class PassesWidget(Widget):
    """`stage` can be read and set, and `graph` is its view."""

    _esm = script("passes.js")
    _css = style("passes.css")

    stage = traitlets.Unicode().tag(sync=True)
    graph = WidgetTrait().tag(sync=True)
    _stages = traitlets.List(traitlets.Dict()).tag(sync=True)

    def __init__(self, stages: Sequence[Stage], stage: str) -> None:
        super().__init__()
        self._named = {each.name: each for each in stages}
        self._stages = [{"name": s.name, "about": s.about, "outcome": s.outcome, "idle": s.is_idle} for s in stages]
        self.stage = stage

    def scene(self) -> Scene:
        return self._headed(self.graph.scene())

    def preview(self) -> Scene:
        return self._headed(self.graph.preview())

    def _headed(self, graph: Scene) -> Scene:
        stage = self._named[self.stage]
        marks = [
            Text(MARGIN, 16, f"{stage.name}: {stage.outcome}", size=13, bold=True),
            Text(MARGIN, 36, shorten(stage.about, graph.width - 2 * MARGIN), fill="muted"),
        ]
        return column([Scene(graph.width, 52, marks), graph])

    @traitlets.validate("stage")
    def _check_stage(self, proposal: Any) -> Any:
        check_choice("stage", proposal.value, list(self._named))
        return proposal.value

    @traitlets.observe("stage")
    def _show_stage(self, _: object) -> None:
        stage = self._named[self.stage]
        old = self.graph
        blocks = "none" if max(len(stage.before.boxes), len(stage.after.boxes)) <= MOST_UNFOLDED else "structure"
        with self.working("Preparing the graph"):
            self.graph = GraphWidget(stage, blocks=blocks, colour=stage.colours[0], height=GRAPH_HEIGHT)
        self.graph.observe(lambda change: setattr(self, "selected", change.new), "selected")
        self.selected = None
        if old is not None:
            old.close()
