"""Tasks with one right answer for an image: a class, or a piece of text."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean
from typing import ClassVar

import numpy as np

from workbench.analysis.evaluation.task import CLASS_COLUMNS, Columns, Confusion, Flaw, Pairs, Scores, Task
from workbench.errors import NaNError
from workbench.runtime.table import Column, Row, Table
from workbench.vision.results import Classification, Custom, Text


class Classes(Task):
    """`rank` is the expected class's place among the scores, from 1. Of equal scores, the lower class comes first."""

    kinds = (Classification,)
    sources = ("subfolders", "list")
    worst = "Most confident mistakes"
    answers: ClassVar[Columns] = {"prediction": str, "class": int, "score": float, "top5": str}
    verdicts: ClassVar[Columns] = {"expected": int, "rank": int}
    has_classes = True

    def translate(self, truth: str) -> int | None:
        return self.classes[truth]

    def essence(self, given: str) -> object:
        return given, self.classes[given]

    def pairs(self, prediction: Classification, truth: str) -> Pairs:
        return Counter({(truth, self.as_truth(prediction)): 1})

    def as_truth(self, prediction: Classification) -> int:
        return int(prediction.scores.argmax())

    def answer(self, prediction: Classification) -> Row:
        if np.isnan(prediction.scores).any():
            raise NaNError("the scores hold NaN, though the model's outputs do not; check the decode function")
        top = prediction.top(5)
        cells = {"prediction": top[0].label, "class": top[0].class_index, "score": round(top[0].score, 6)}
        return cells | {"top5": " ".join(str(each.class_index) for each in top)}

    def judge(self, prediction: Classification, truth: int) -> Row:
        scores = prediction.scores
        ahead = np.count_nonzero(scores > scores[truth]) + np.count_nonzero(scores[:truth] == scores[truth])
        return {"expected": truth, "rank": int(ahead) + 1}

    def score(self, rows: Iterable[Row]) -> Scores:
        confusion: Confusion = Counter()
        ranks = Counter[int]()
        for row in rows:
            confusion[row["expected"], row["class"]] += 1
            ranks[row["rank"]] += 1
        table = self.class_table(confusion, "Images", Column("f1", "F1", "fraction"))
        tops = {f"top{k}": sum(ranks[rank] for rank in range(1, k + 1)) / ranks.total() for k in (1, 5)}
        recalls = [recall for recall in table.column("recall") if recall is not None]
        return Scores(tops | {"mean_recall": fmean(recalls), "mean_f1": fmean(table.column("f1"))}, table, confusion)

    def describe(self, rows: Iterable[Row]) -> Scores:
        counts = Counter(row["class"] for row in rows)
        found = [
            {"class": index, "label": self.label(index), "predicted": n, "share": n / counts.total(), "nodes": ()}
            for index, n in counts.most_common()
        ]
        columns = [*CLASS_COLUMNS, Column("predicted", "Predicted", "count"), Column("share", "Share", "fraction")]
        return Scores(classes=Table("Classes", columns, found))

    def flaw(self, row: Row) -> Flaw | None:
        if row["rank"] == 1:
            return None
        found = f"{row['score']:.0%}: {self.label(row['class'])}"
        return Flaw(row["score"], found, f"not {self.label(row['expected'])}", (row["expected"], row["class"]))


class Words(Task):
    """Text that was read, or whatever a user's `decode` function returns, as text."""

    kinds = (Text, Custom)
    sources = ("list",)
    worst = "Mistakes"
    answers: ClassVar[Columns] = {"prediction": str}
    verdicts: ClassVar[Columns] = {"expected": str, "correct": int}

    def as_truth(self, prediction: Text | Custom) -> str:
        return prediction.text if isinstance(prediction, Text) else str(prediction.value)

    def answer(self, prediction: Text | Custom) -> Row:
        return {"prediction": self.as_truth(prediction)}

    def judge(self, prediction: Text | Custom, truth: str) -> Row:
        return {"expected": truth, "correct": int(self.as_truth(prediction) == truth)}

    def score(self, rows: Iterable[Row]) -> Scores:
        return Scores({"exact": fmean(row["correct"] for row in rows)})

    def flaw(self, row: Row) -> Flaw | None:
        return None if row["correct"] else Flaw(0, row["prediction"], f"not {row['expected']}")
