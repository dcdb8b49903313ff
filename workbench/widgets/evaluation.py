"""An evaluation's report. A click on a mistake opens it in `wb.explore`, below."""

from typing import Any

import traitlets
from anywidget import WidgetTrait

from workbench.analysis.evaluation.report import Evaluation
from workbench.errors import InputError
from workbench.views.evaluation.confusion import classes_of
from workbench.views.evaluation.report import Card, cards_of, report_scene
from workbench.views.scene import Scene
from workbench.views.svg import to_svg
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.sources import script, style
from workbench.widgets.table import table_state


class EvaluationWidget(RedrawnWidget):
    """`part` is an index into the evaluation's `findings`, and `focus` a class to narrow the report to.

    `opened` is the name of the image in `explorer`, whose selection is this widget's.
    """

    _esm = script("evaluation.js")
    _css = style("redrawn.css", "table.css", "evaluation.css")
    controls = ("part", "focus", "opened")

    part = traitlets.Int().tag(sync=True)
    focus = traitlets.Int(None, allow_none=True).tag(sync=True)
    opened = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    order = traitlets.Unicode().tag(sync=True)  # of the table of classes
    explorer = WidgetTrait().tag(sync=True)

    _parts = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _classes = traitlets.List[list[int | str]]().tag(sync=True)
    _report = traitlets.Unicode().tag(sync=True)
    _table = traitlets.Dict().tag(sync=True)

    def __init__(self, evaluation: Evaluation, *, part: int | None = None, focus: int | None = None) -> None:
        super().__init__()
        self.evaluation, self._parts = evaluation, [findings.title for findings in evaluation.findings]
        self._cards: list[Card] = []
        self._drawn: tuple[int, int | None] | None = None
        self._explored: object = None  # the pipeline
        with self.changing():
            with_figures = (at for at, findings in enumerate(evaluation.findings) if findings.figures)
            self.part, self.focus = next(with_figures, 0) if part is None else part, focus
        self.observe(self._explore, ["opened", "part"])

    def redraw(self) -> None:
        if self._drawn != (self.part, self.focus):
            findings = self.evaluation.findings[self.part]
            with self.working("Finding the worst images"):
                self._cards, self._drawn = cards_of(findings, self.focus), (self.part, self.focus)
            label, scores = findings.results.task.label, findings.scores
            self._classes = [[index, label(index)] for index in classes_of(scores.confusion)]
            self._table = table_state(scores.classes) if scores.classes else {}
        self._report = to_svg(self.scene(), None)

    def scene(self) -> Scene:
        findings = self.evaluation.findings[self.part]
        return report_scene(self.evaluation, findings, self._cards, self._width, self.focus, self.opened)

    def close(self) -> None:
        if self.explorer is not None:
            self.explorer.close()
        super().close()

    @traitlets.validate("part")
    def _check_part(self, proposal: Any) -> Any:
        if proposal.value not in range(len(self._parts)):
            raise InputError(f"part must be from 0 to {len(self._parts) - 1}, not {proposal.value}")
        return proposal.value

    def _explore(self, _: object) -> None:
        from workbench.widgets.explore import Explorer

        if self.opened is None:
            return
        if not self.evaluation.pipelines:
            raise InputError(
                "a results file holds no model; to explore its images, call wb.evaluate with it as output="
            )
        pipeline = self.evaluation.pipelines[min(self.part, 1)]  # a comparison opens the second
        path = self.evaluation.folder / self.opened
        with self.working("Running the model"):
            if pipeline is self._explored and self.explorer.model is pipeline.model and self.explorer.inference:
                self.explorer.inference.set_image(path)
                return
            if self.explorer is None:
                self.explorer = Explorer()
                traitlets.link((self, "selected"), (self.explorer, "selected"))
            self.explorer.set_model(pipeline, path)
            self._explored = pipeline
