"""What evaluation needs to know of one kind of prediction."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

from workbench.analysis.evaluation.data.types import Data, Size, Source
from workbench.analysis.evaluation.orientation import Frame
from workbench.runtime.table import Column, Row, Table
from workbench.vision.class_names import label_of
from workbench.vision.results import Prediction

Columns: TypeAlias = Mapping[str, Callable[[str], Any]]  # each with the function that reads its cells
Confusion: TypeAlias = Counter[tuple[int, int]]  # how often each (expected, predicted) pair of classes came up
ClassMap: TypeAlias = Mapping[str, int | None]  # from a label in the data to the model's class, or None if not counted
Pairs: TypeAlias = Counter[tuple[str, int | None]]  # how often a label in the data met a predicted class, or nothing


@dataclass(frozen=True)
class Scores:
    figures: Mapping[str, float] = field(default_factory=dict)
    classes: Table | None = None
    confusion: Confusion = field(default_factory=Counter)


class Flaw(NamedTuple):
    """What is wrong with one row, in two short phrases, and the classes that it concerns."""

    severity: float
    found: str
    expected: str
    classes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Task(ABC):
    """`answer` and `judge` run on the workers and fill a row. `score` and `flaw` see nothing but rows.

    An image's truth goes from `given`, which is small enough to send to a worker, through `read` and `translate` to
    `judge`. Two pipelines are compared by judging the second with the first one's prediction as the truth.

    Attributes:
        labels: the names of the model's classes.
        classes: the model's class for each that the data has.
        boxes_per_class: as in `Data`.
    """

    labels: tuple[str, ...]
    classes: ClassMap = field(default_factory=dict)
    boxes_per_class: int | None = None

    kinds: ClassVar[tuple[type[Prediction], ...]]
    sources: ClassVar[tuple[Source, ...]] = ()  # where its truth can come from
    answers: ClassVar[Columns]
    verdicts: ClassVar[Columns]
    worst: ClassVar[str]  # what to call the most severe flaws
    has_classes: ClassVar[bool] = False
    is_drawn: ClassVar[bool] = False  # whether its truth has places in the image

    def given(self, data: Data, label: str) -> Any:
        """What a label stands for: itself, the path of a file, or an annotation."""
        return label

    def read(self, given: Any, frame: Frame) -> Any:
        """The truth on the upright image, with the data's own labels."""
        return given

    def translate(self, truth: Any) -> Any:
        """What `read` gave, with the model's classes."""
        return truth

    def essence(self, given: Any) -> object:
        """All of the truth that bears on a row, in a form whose `repr` is the same on another day."""
        return given

    def drawn_size(self, given: Any) -> Size | None:
        """The size of the image on which the truth was drawn, if that is known."""
        return None

    def pairs(self, prediction: Any, truth: Any) -> Pairs:
        """Which class the model gives to the things that have each label in what `read` gave."""
        return Counter()

    def check_comparable(self, first: Any, second: Any) -> None:
        """Raise `InputError` if the pipelines that made these two predictions cannot be compared on any image."""
        return

    @abstractmethod
    def as_truth(self, prediction: Any) -> Any:
        """What `judge` needs to hold another prediction against this one."""

    @abstractmethod
    def answer(self, prediction: Any) -> Row:
        """The cells named in `answers`."""

    @abstractmethod
    def judge(self, prediction: Any, truth: Any) -> Row:
        """The cells named in `verdicts`."""

    @abstractmethod
    def score(self, rows: Iterable[Row]) -> Scores:
        """The figures of some judged rows, of which there is at least one."""

    def describe(self, rows: Iterable[Row]) -> Scores:
        """What can be said of rows that were not judged."""
        return Scores()

    @abstractmethod
    def flaw(self, row: Row) -> Flaw | None:
        """Of a judged row."""

    def label(self, index: int) -> str:
        return label_of(self.labels, index)

    def class_table(self, confusion: Confusion, counted: str, overall: Column) -> Table:
        """Each class that was expected or predicted. A ratio of nothing to nothing is None."""
        expected = Counter[int]()
        predicted = Counter[int]()
        for (truth, guess), count in confusion.items():
            expected[truth] += count
            predicted[guess] += count
        rows = []
        for index in sorted({*expected, *predicted}):
            hits = confusion[index, index]
            both = expected[index] + predicted[index]
            ratios = {"precision": ratio(hits, predicted[index]), "recall": ratio(hits, expected[index])}
            ratios |= {"f1": 2 * hits / both, "iou": hits / (both - hits)}
            counts = {"expected": expected[index], "predicted": predicted[index]}
            rows.append({"class": index, "label": self.label(index), **counts, **ratios, "nodes": ()})
        sizes = Column("expected", counted, "count"), Column("predicted", "Predicted", "count")
        shares = Column("precision", "Precision", "fraction"), Column("recall", "Recall", "fraction")
        return Table("Classes", [*CLASS_COLUMNS, *sizes, *shares, overall], rows)


CLASS_COLUMNS = Column("class", "Class", "integer"), Column("label", "Label")


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
