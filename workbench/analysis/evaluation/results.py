"""The results file: a plain CSV with a row an image, and beside it a JSON record of what the rows were made with.

Rows are only ever added, and each is handed to the system whole. A run that is killed can at worst leave half a row
at the end, which reading ignores and resuming cuts off.
"""

import csv
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from filelock import FileLock, Timeout

from workbench.analysis.evaluation.boxes import Boxes
from workbench.analysis.evaluation.classes import Classes, Words
from workbench.analysis.evaluation.pixels import Masks, Pictures
from workbench.analysis.evaluation.task import Columns, Task
from workbench.errors import InputError
from workbench.runtime.table import Row

VERSION = 1
TASKS: Mapping[str, type[Task]] = {
    "classification": Classes,
    "segmentation": Masks,
    "image": Pictures,
    "detection": Boxes,
    "text": Words,
}
FIRST, SECOND, BETWEEN = "", "_b", "_ab"  # what ends the names of each pipeline's columns, and of their comparison's

# What a spreadsheet would run as a formula, or change into a number or a date. A plain whole number comes to no harm.
_FRAGILE = re.compile(r"\s*[=+\-@'].*|(?!(0|[1-9]\d{0,10})\Z)\d[\d.,:/eE%+-]*", re.DOTALL)


@dataclass(frozen=True)
class Record:
    """`folder` and `truth` are as in `Data`, and relative to the results, so that all can be moved together."""

    task: str
    models: Sequence[str]
    pipelines: Sequence[Mapping[str, Any]]  # their identities
    folder: str
    truth: str
    labelled: bool
    images: int
    notes: Sequence[str]
    labels: Sequence[str]


@dataclass(frozen=True)
class Results:
    path: Path
    record: Record

    @classmethod
    def open(cls, path: Path) -> "Results":
        where = _record_path(path)
        try:
            fields = json.loads(where.read_bytes())
            if fields.pop("version") > VERSION:
                raise InputError(f"{str(path)!r} was written by a newer nn-workbench; upgrade to open it")
            results = cls(path, Record(**fields))
            results.columns  # noqa: B018 (checks the record)
        except OSError as problem:
            raise InputError(
                f"cannot read {str(where)!r}, the record of {path.name!r}: {problem.strerror}"
            ) from problem
        except (ValueError, KeyError, TypeError, AttributeError) as problem:
            raise InputError(f"{str(where)!r} is damaged, or not the record of an evaluation: {problem}") from problem
        return results

    @cached_property
    def task(self) -> Task:
        return TASKS[self.record.task](tuple(self.record.labels), self._place(self.record.truth))

    @cached_property
    def columns(self) -> Columns:
        own = {**self.task.answers, **(self.task.verdicts if self.record.labelled else {})}
        parts = {FIRST: own} | ({SECOND: own, BETWEEN: self.task.verdicts} if self.record.models[1:] else {})
        cells = {name + ending: kind for ending, part in parts.items() for name, kind in part.items()}
        return {"image": str, "label": str, **cells, "problem": str}

    @property
    def folder(self) -> Path:
        return self._place(self.record.folder)

    def rows(self) -> Iterator[Row]:
        """An empty cell is "" in a column of text, and otherwise None."""
        try:
            with self.path.open("rb") as file:
                reader = csv.reader(line.decode("utf-8-sig", "surrogateescape") for line in _whole_rows(file))
                if (heading := next(reader, None)) not in (None, list(self.columns)):
                    raise ValueError(f"the heading is not {','.join(self.columns)}, but {','.join(heading or ())[:80]}")
                for cells in filter(any, reader):
                    yield self._parsed(cells)
        except OSError as problem:
            raise InputError(f"cannot read {str(self.path)!r}: {problem.strerror}") from problem
        except (ValueError, csv.Error) as problem:
            where = f"row {reader.line_num} of {str(self.path)!r}"
            raise InputError(f"{where} was changed, perhaps by saving it from a spreadsheet: {problem}") from problem

    @contextmanager
    def adding(self, labels: Mapping[str, str]) -> Iterator[tuple[set[str], Callable[[Row], None]]]:
        """The images that have a row already, and a function that adds one. A refusal changes nothing."""
        try:
            with FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=0):
                done = self._resume(labels) if self.path.exists() and self.path.stat().st_size else set()
                self._write_record()
                with self.path.open("a+b") as raw:
                    raw.seek(0)
                    raw.truncate(size := sum(map(len, _whole_rows(raw))))
                # The byte order mark tells a spreadsheet that this is UTF-8. Each line is flushed as it ends.
                with self.path.open("a", 1, "utf-8-sig", "surrogateescape", newline="") as file:
                    writer = csv.writer(file)
                    if not size:
                        writer.writerow(self.columns)
                    yield done, lambda row: writer.writerow(_cell(row.get(name)) for name in self.columns)
        except Timeout as problem:
            raise InputError(f"another evaluation is writing {str(self.path)!r}; wait for it, or stop it") from problem

    def _parsed(self, cells: Sequence[str]) -> Row:
        if len(cells) != len(self.columns):
            raise ValueError(f"it has {len(cells)} cells for {len(self.columns)} columns")
        row = {name: _value(cell, kind) for (name, kind), cell in zip(self.columns.items(), cells, strict=True)}
        if not row["problem"] and (row["label"] or not self.record.labelled) and None in row.values():
            raise ValueError("a cell that needs a number is empty")
        return row

    def _place(self, relative: str) -> Path:
        return Path(os.path.normpath(self.path.parent / relative))

    def _resume(self, labels: Mapping[str, str]) -> set[str]:
        def refuse(why: str) -> NoReturn:
            raise InputError(f"cannot resume {str(self.path)!r}: {why}. Name another output, or delete this one")

        if not _record_path(self.path).exists():
            refuse(f"there is no {_record_path(self.path).name!r} beside it to say what its rows were made with")
        before = Results.open(self.path)
        if change := next(_changes(before.record, self.record), None):
            refuse(f"it was made with {change}")
        done = set[str]()
        for row in before.rows():
            if row["image"] in done:
                refuse(f"it has two rows for {row['image']!r}")
            if (label := labels.get(row["image"])) != row["label"]:
                now = "is no longer in the data" if label is None else f"now has the label {label!r}"
                refuse(f"it has a row for {row['image']!r}, which {now}")
            done.add(row["image"])
        return done

    def _write_record(self) -> None:
        draft = self.path.with_name(f".{self.path.name}.draft")
        draft.write_text(json.dumps({"version": VERSION, **asdict(self.record)}, indent=1) + "\n", "utf-8")
        draft.replace(_record_path(self.path))


def relative_to(results: Path, place: Path) -> str:
    """`place`, as a `Record` holds it."""
    return Path(os.path.relpath(place, results.parent) if place.drive == results.drive else place).as_posix()


def _record_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _changes(old: Record, new: Record) -> Iterator[str]:
    if len(old.pipelines) != len(new.pipelines):
        yield "one pipeline, not two" if new.pipelines[1:] else "two pipelines, not one"
    for name, before, now in zip(old.models, old.pipelines, new.pipelines, strict=False):
        for key in (key for key in before if before[key] != now.get(key)):
            yield (
                f"another model, or other weights ({name})"
                if key == "model"
                else f"{key} {before[key]}, not {now.get(key)}"
            )
    for key, words in {"task": "the task", "folder": "the images in", "truth": "the truth in"}.items():
        if getattr(old, key) != getattr(new, key):
            yield f"{words} {getattr(old, key)!r}, not {getattr(new, key)!r}"
    if list(old.labels) != list(new.labels):
        yield "other names for the classes"
    if old.labelled != new.labelled:
        yield "labelled data" if old.labelled else "unlabelled data"


def _whole_rows(file: BinaryIO) -> Iterator[bytes]:
    """A row ends at a line's end that is outside quotes."""
    row, quotes = bytearray(), 0
    for line in file:
        row += line
        quotes += line.count(b'"')
        if line.endswith(b"\n") and quotes % 2 == 0:
            yield bytes(row)
            row.clear()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FRAGILE.fullmatch(value) else value
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list) else value


def _value(cell: str, kind: Callable[[str], Any]) -> Any:
    return cell.removeprefix("'") if kind is str else kind(cell) if cell else None
