"""What an evaluation found. It is all worked out from the results file, a row at a time."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

from workbench.analysis.evaluation.data import Place
from workbench.analysis.evaluation.results.columns import BETWEEN, FIRST, SECOND
from workbench.analysis.evaluation.results.file import Results
from workbench.analysis.evaluation.task import Confusion, Flaw, Scores
from workbench.display import Displayable
from workbench.errors import InputError
from workbench.runtime.table import Column, Row, Table
from workbench.vision.pipeline import Pipeline
from workbench.wording import printable

# What each figure is called against the truth, and between two pipelines if it is worth showing there.
TITLES = {
    "top1": ("top-1", "same class"),
    "top5": ("top-5", "A's class in B's top 5"),
    "mean_recall": ("mean recall", ""),
    "mean_f1": ("mean F1", ""),
    "mean_iou": ("mean IoU", "mean IoU"),
    "pixel_accuracy": ("pixel accuracy", "same pixels"),
    "psnr": ("mean PSNR", "mean PSNR"),
    "least_psnr": ("least PSNR", "least PSNR"),
    "map": ("mAP", ""),
    "map50": ("mAP at IoU 0.5", ""),
    "map75": ("mAP at IoU 0.75", ""),
    "precision": ("precision", "of B's boxes are A's"),
    "recall": ("recall", "of A's boxes are B's"),
    "exact": ("exactly right", "the same"),
    "cosine": ("", "mean cosine"),
    "least_cosine": ("", "least cosine"),
    "patch_cosine": ("", "mean cosine of patches"),
    "correlation": ("", "mean correlation"),
    "least_correlation": ("", "least correlation"),
    "relative_error": ("", "relative error"),
    "aligned_error": ("", "error after scale and shift"),
}


class Mistake(NamedTuple):
    """An image's name and file, and in words what was found and what was expected."""

    image: str
    path: Path
    found: str
    expected: str


@dataclass(frozen=True, eq=False)
class Findings:
    """One pipeline held against the truth, or the second held against the first. `ending` is that of its columns."""

    title: str
    results: Results
    ending: str

    @property
    def is_comparison(self) -> bool:
        return self.ending == BETWEEN

    @property
    def worst_title(self) -> str:
        return "Strongest disagreements" if self.is_comparison else self.results.task.worst

    @cached_property
    def scores(self) -> Scores:
        task = self.results.task
        judged = self._rows(judged=True)
        first = next(judged, None)
        return task.describe(self._rows(judged=False)) if first is None else task.score(chain([first], judged))

    @property
    def figures(self) -> dict[str, float]:
        return {name: value for name, value in self.scores.figures.items() if TITLES[name][self.is_comparison]}

    def worded(self) -> list[tuple[str, str]]:
        """The title and the value of each figure."""
        return [(TITLES[name][self.is_comparison], _in_words(name, value)) for name, value in self.figures.items()]

    def worst(self, count: int, of_class: int | None = None) -> list[Mistake]:
        flaws: Iterator[tuple[str, Flaw]] = (
            (row["image"], flaw)
            for row in self._rows(judged=True)
            if (flaw := self.results.task.flaw(row)) and of_class in (None, *flaw.classes)
        )
        worst = heapq.nlargest(count, flaws, key=lambda each: each[1].severity)
        return [Mistake(image, self.results.folder / image, flaw.found, flaw.expected) for image, flaw in worst]

    def _rows(self, judged: bool) -> Iterator[Row]:
        """With the names of the columns as the task has them."""
        task = self.results.task
        answering = SECOND if self.is_comparison else self.ending
        names = {name: name + answering for name in task.answers} | {name: name + self.ending for name in task.verdicts}
        for row in self.results.rows():
            if not row["problem"] and (not judged or row["label"] or self.is_comparison):
                cells = {name: row.get(column) for name, column in names.items()}
                yield {"image": row["image"], "label": "" if self.is_comparison else row["label"], **cells}


def _in_words(figure: str, value: float) -> str:
    if figure.endswith("psnr"):
        return f"{value:.2f} dB"
    return f"{value:.4f}" if figure.endswith(("cosine", "correlation")) else f"{value:.2%}"


class Evaluation(Displayable):
    """Prints as a summary and shows as a report. `classes`, `confusion` and `mistakes` are the first pipeline's.

    `findings` has the same for each pipeline and, if there are two, for their comparison. `problems` is a table of the
    images that were not scored, with the cause.
    """

    def __init__(self, results: Results, pipelines: Sequence[Pipeline] = ()) -> None:
        self.path = results.path
        self.pipelines = tuple(pipelines)
        self._results = results
        self.task = results.record.task
        self.labels = results.task.labels
        self.folder = results.folder
        self.images = 0
        self._unlabelled = 0
        problems = []
        for row in results.rows():
            self.images += 1
            if row["problem"]:
                problems.append({"image": row["image"], "problem": row["problem"], "nodes": ()})
            elif results.record.labelled and not row["label"]:
                self._unlabelled += 1
        self.problems = Table("Not scored", [Column("image", "Image"), Column("problem", "Cause")], problems)
        first, *second = results.record.models
        titles = {FIRST: f"A: {first}", SECOND: f"B: {second[0]}", BETWEEN: "B against A"} if second else {FIRST: first}
        self.findings = tuple(Findings(title, results, ending) for ending, title in titles.items())
        self.figures = {name + each.ending: value for each in self.findings for name, value in each.figures.items()}

    @classmethod
    def load(cls, path: Place) -> Self:
        """The evaluation in a results file, finished or not. It needs no model."""
        return cls(Results.open(Path(path).expanduser().absolute()))

    @property
    def classes(self) -> Table | None:
        """Each class's precision, recall and F1, IoU or AP. None for a task that has no classes."""
        return self.findings[0].scores.classes

    @property
    def confusion(self) -> Confusion:
        """How many images or pixels there are of each (expected, predicted) pair of classes."""
        return self.findings[0].scores.confusion

    @property
    def extent(self) -> str:
        """How many images there were, and how many of them do not count."""
        planned = self._results.record.images
        whole = f" of {planned:,}" * (self.images < planned)
        parts = {"not scored": len(self.problems), "without a label": self._unlabelled}
        rest = (f"{count:,} {words}" for words, count in parts.items() if count)
        return ", ".join([f"{self.images:,}{whole} image{'s' * (planned != 1)}", *rest])

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know before trusting the figures."""
        return tuple(self._results.record.notes)

    def mistakes(self, count: int = 20) -> list[Mistake]:
        """The worst first: for a classifier, the most confident."""
        return self.findings[0].worst(count)

    def disagreements(self, count: int = 20) -> list[Mistake]:
        """Where the second pipeline differs most from the first."""
        if not self.findings[-1].is_comparison:
            raise InputError("disagreements need two pipelines: wb.evaluate([first, second], data)")
        return self.findings[-1].worst(count)

    def rows(self) -> Iterator[Row]:
        """A dict for each image, read from the file as it is asked for."""
        return self._results.rows()

    def to_pandas(self) -> Any:
        """The rows as a `DataFrame`."""
        return Table("Rows", [Column(name, name) for name in self._results.columns], list(self.rows())).to_pandas()

    def __repr__(self) -> str:
        figures = ((each.title, ", ".join(" ".join(pair) for pair in each.worded())) for each in self.findings)
        return "\n".join([self.extent, *(printable(f"{title}: {words}") for title, words in figures if words)])
