"""An evaluation's report. A click on a mistake opens it in `wb.explore`, in the report's place."""

import copy
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import traitlets
from anywidget import WidgetTrait

from workbench.analysis.evaluation.report import Evaluation, Findings, Mistake
from workbench.errors import InputError, WorkbenchError
from workbench.tensors.types import Array
from workbench.views.chart import MARGIN
from workbench.views.evaluation import report
from workbench.views.evaluation.confusion import classes_of
from workbench.views.prediction.parts import heading
from workbench.views.scene import Scene, column
from workbench.views.svg import to_svg
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline
from workbench.widgets.pages.privacy import public_text
from workbench.widgets.pages.saved import WIDTH, Saved, recorded
from workbench.widgets.redrawn import RedrawnWidget
from workbench.widgets.sources import script, style
from workbench.widgets.table import table_state
from workbench.wording import printable

HELD_THUMBNAILS = 200
# A saved page has as many pages of the gallery as fit in this many bytes, and the classes' own if they are few.
SAVED_GALLERY_BYTES = 4_000_000
MOST_SAVED_PAGES = 5
MOST_SAVED_CLASSES = 20


class EvaluationWidget(RedrawnWidget):
    """`part` is an index into the evaluation's `findings`, `focus` a class to narrow it to, and `page` the gallery's.

    `opened` is the name of the image in `explorer`, whose selection is this widget's.
    """

    _esm = script("evaluation.js")
    _css = style("redrawn.css", "copy.css", "table.css", "evaluation.css")
    controls = ("part", "focus", "page", "opened")

    part = traitlets.Int().tag(sync=True)
    focus = traitlets.Int(None, allow_none=True).tag(sync=True)
    page = traitlets.Int(0, min=0).tag(sync=True)
    opened = traitlets.Unicode(None, allow_none=True)
    order = traitlets.Unicode().tag(sync=True)  # of the table of classes
    explorer = WidgetTrait().tag(sync=True)

    _parts = traitlets.List[list[int | str]]().tag(sync=True)
    _classes = traitlets.List[list[int | str]]().tag(sync=True)
    _figures = traitlets.Unicode().tag(sync=True)
    _confusion = traitlets.Unicode().tag(sync=True)
    _gallery = traitlets.Unicode().tag(sync=True)
    _paging = traitlets.Dict().tag(sync=True)
    _remarks = traitlets.Unicode().tag(sync=True)
    _table = traitlets.Dict().tag(sync=True)
    _opening = traitlets.Dict().tag(sync=True)  # what is said of the opened image; empty if there is none
    _plain = traitlets.Unicode().tag(sync=True)  # the opened image, if it is not in the explorer

    def __init__(self, evaluation: Evaluation, *, part: int | None = None, focus: int | None = None) -> None:
        super().__init__()
        self.evaluation = evaluation
        self._parts = [
            [at, printable(findings.title)]
            for at, findings in enumerate(evaluation.findings)
            if findings.figures or findings.scores.classes or at == part
        ]
        self._mistakes: list[Mistake] = []
        self._listed_for: tuple[int, int | None] | None = None
        self._thumbnails: dict[Path, Array | None] = {}
        self._last_opened: str | None = None
        self._explored: Pipeline | None = None
        self._image: Array | None = None  # the opened one, if the explorer was given it
        self._problem = ""
        with self.changing():
            with_figures = (at for at, findings in enumerate(evaluation.findings) if findings.figures)
            self.part = next(with_figures, 0) if part is None else part
            self.focus = focus
        self.observe(self._open, ["opened", "part"])

    def on_open(self, number: int | None) -> None:
        """Open the mistake with this number in the gallery, or with None go back to the report."""
        self.opened = None if number is None else self._mistakes[number].image

    def redraw(self) -> None:
        if self._listed_for != (self.part, self.focus):
            self._list_mistakes()
        findings = self._findings
        room = self._room
        self._figures = self._svg_of(report.figure_parts(self.evaluation, findings, self.focus, room))
        self._confusion = self._svg_of(report.confusion_parts(findings, self.focus, room))
        self._remarks = self._svg_of(report.remark_parts(self.evaluation, room))
        shown = self._shown(len(self._mistakes), self.page)
        self._gallery = self._svg_of([self._gallery_scene(self._mistakes, shown)] if findings.figures else [])
        size = report.cards_per_page(room)
        self._paging = {
            "title": self._gallery_title(findings) if findings.figures else "",
            "extent": _extent(shown, len(self._mistakes)),
            "page": shown.start // size,
            "pages": -(-len(self._mistakes) // size),
        }

    def scene(self) -> Scene:
        """Of two models, it has every part, starting with the one on show."""
        others = [each for each in self.evaluation.findings if each is not self._findings]
        return self._scene_of([self._findings, *others])

    def preview(self) -> Scene:
        if self._image is not None and not self._problem:
            scene: Scene = self.explorer.preview()
            return scene
        return self._scene_of([self._findings])

    def for_page(self) -> Saved:
        """The report, whose pictures cannot be opened there."""
        twin = _PublicEvaluation(self.evaluation, part=self.part, focus=self.focus)
        parts = [at for at, _ in twin._parts]
        firsts = recorded(twin, ["part"], product(parts), ["_gallery", "_classes"]).cases.values()
        room = SAVED_GALLERY_BYTES // max(sum(len(each["_gallery"]) for each in firsts), 1)
        classes = {self.focus, None, *(index for each in firsts for index, _ in each["_classes"])}
        choices: dict[str, Any] = {"part": parts}
        if len(classes) <= min(room, MOST_SAVED_CLASSES + 1):
            choices["focus"] = classes
            room //= len(classes)
        twin.most_pages = min(max(room, 1), MOST_SAVED_PAGES)
        listed = ["_figures", "_confusion", "_classes", "_table", "page"]
        lists = recorded(twin, [*choices], product(*choices.values()), listed)
        pages = product(*choices.values(), range(twin.most_pages))
        galleries = recorded(twin, [*choices, "page"], pages, ["_gallery", "_paging"])
        twin.redraw()
        return Saved.of(twin, lists, galleries, title="Evaluation", order=self.order)

    @traitlets.validate("part")
    def _check_part(self, proposal: Any) -> Any:
        count = len(self.evaluation.findings)
        if proposal.value not in range(count):
            raise InputError(f"part must be from 0 to {count - 1}, not {proposal.value}")
        return proposal.value

    @property
    def _findings(self) -> Findings:
        return self.evaluation.findings[self.part]

    @property
    def _room(self) -> float:
        return self._width - 2 * MARGIN

    def _svg_of(self, parts: list[Scene]) -> str:
        return to_svg(report.page_of(parts, self._width), None) if parts else ""

    def _list_mistakes(self) -> None:
        findings = self._findings
        with self.working("Finding the worst images"):
            self._mistakes = findings.worst(sys.maxsize, self.focus)
        self._listed_for = self.part, self.focus
        self.page = 0
        table = findings.scores.classes
        classes = {*classes_of(findings.scores.confusion), *(table.column("class") if table else ())}
        classes |= set() if self.focus is None else {self.focus}
        self._classes = [[index, findings.results.task.label(index)] for index in sorted(classes)]
        self._table = table_state(table) if table else {}

    def _shown(self, count: int, page: int) -> range:
        """The numbers of the mistakes on a page, or on the last if there are fewer."""
        size = report.cards_per_page(self._room)
        first = min(page, max(count - 1, 0) // size) * size
        return range(first, min(first + size, count))

    def _gallery_title(self, findings: Findings) -> str:
        narrowed = "" if self.focus is None else f" with {findings.results.task.label(self.focus)}"
        return findings.worst_title + narrowed

    def _gallery_scene(self, mistakes: list[Mistake], shown: range) -> Scene:
        if len(self._thumbnails) > HELD_THUMBNAILS:
            self._thumbnails = {}
        cards = []
        for mistake in mistakes[shown.start : shown.stop]:
            if mistake.path not in self._thumbnails:
                self._thumbnails[mistake.path] = report.thumbnail_of(mistake.path)
            cards.append((mistake, self._thumbnails[mistake.path]))
        return report.gallery_scene(cards, self._room, shown.start, self._last_opened)

    def _scene_of(self, wanted: list[Findings]) -> Scene:
        room = self._room
        parts = report.figure_parts(self.evaluation, self._findings, self.focus, room)
        for findings in wanted:
            details = report.confusion_parts(findings, self.focus, room)
            if findings.figures:
                is_current = findings is self._findings
                mistakes = self._mistakes if is_current else findings.worst(sys.maxsize, self.focus)
                shown = self._shown(len(mistakes), self.page if is_current else 0)
                title = heading(self._gallery_title(findings), room, _extent(shown, len(mistakes)))
                details.insert(0, column([title, self._gallery_scene(mistakes, shown)]))
            if details and len(self._parts) > 1:
                parts.append(report.part_heading(findings, room))
            parts += details
        return report.page_of([*parts, *report.remark_parts(self.evaluation, room)], self._width)

    def _open(self, _: object) -> None:
        self._image = None
        self._problem = ""
        if self.opened is None:
            self._opening = {}
            return
        number = next((at for at, each in enumerate(self._mistakes) if each.image == self.opened), None)
        unlisted = Mistake(self.opened, self.evaluation.folder / self.opened, "", "")
        mistake = unlisted if number is None else self._mistakes[number]
        try:
            self._explore(mistake)
        except WorkbenchError as problem:
            self._image, self._problem = None, str(problem)
        with self.changing():
            self._last_opened = self.opened
            if number is not None:  # so that the gallery is at this one when the user comes back to it
                self.page = number // report.cards_per_page(self._room)
            is_explored = self._image is not None
            self._plain = "" if is_explored else self._svg_of(report.mistake_parts(mistake, self._problem, self._room))
            runner = f"run by {'AB'[min(self.part, 1)]}" if is_explored and self.evaluation.pipelines[1:] else ""
            self._opening = {
                "name": printable(mistake.image),
                "words": " · ".join(filter(None, (mistake.found, mistake.expected, runner))),
                "number": number,
                "count": len(self._mistakes),
                "explored": is_explored,
            }

    def _explore(self, mistake: Mistake) -> None:
        """With the pipeline as it was evaluated, whatever was edited in the explorer for the last image."""
        from workbench.widgets.explore import Explorer

        if not self.evaluation.pipelines:
            raise InputError("This report was read from a results file, which holds no model to run on the picture.")
        pipeline = self.evaluation.pipelines[min(self.part, 1)]  # a comparison opens the second
        image = read_image(mistake.path)
        with self.working("Running the model"):
            if self.explorer is None:
                self.explorer = Explorer()
                traitlets.link((self, "selected"), (self.explorer, "selected"))
            if pipeline is self._explored and self.explorer.model is pipeline.model and self.explorer.inference:
                self.explorer.inference.start_again(image)
            else:
                self.explorer.set_model(pipeline, image)
                self._explored = pipeline
                if self.explorer.inference:
                    self.explorer.inference.observe(self._on_picture, "prepared")
        self._image = image

    def _on_picture(self, change: Any) -> None:
        """The user may choose another picture in the explorer, which must not go under the mistake's name."""
        if self._image is not None and not np.array_equal(change.new.image, self._image):
            self._opening = self._opening | {"name": "Another picture", "words": ""}


class _PublicEvaluation(EvaluationWidget):
    """As a saved page shows it: with no folders of this machine, and only the first pages of the gallery."""

    most_pages = MOST_SAVED_PAGES

    def __init__(self, evaluation: Evaluation, *, part: int, focus: int | None) -> None:
        public = copy.copy(evaluation)
        public.findings = tuple(replace(each, title=public_text(each.title)) for each in evaluation.findings)
        super().__init__(public, part=part, focus=focus)
        self._width = WIDTH

    def redraw(self) -> None:
        super().redraw()
        self._remarks = self._svg_of(report.remark_parts(self.evaluation, self._room, public_text))
        self._paging = self._paging | {"pages": min(self._paging["pages"], self.most_pages)}

    def _gallery_scene(self, mistakes: list[Mistake], shown: range) -> Scene:
        public = [each._replace(image=public_text(each.image)) for each in mistakes[: shown.stop]]
        return super()._gallery_scene(public, shown)


def _extent(shown: range, count: int) -> str:
    return f"{shown.start + 1:,} to {shown.stop:,} of {count:,}" if count else ""
