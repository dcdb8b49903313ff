"""Reading and writing a results file.

Rows are added one at a time, and each is handed to the system whole. A run that is killed can at worst leave half a
row at the end, which reading ignores. Anything else replaces the file in one step.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from workbench.analysis.evaluation.results import version1
from workbench.analysis.evaluation.results.columns import columns_of
from workbench.analysis.evaluation.results.lines import Entry, heading_line, read_entries, row_line
from workbench.analysis.evaluation.results.record import Record, found_place, read_record, record_path
from workbench.analysis.evaluation.task import Columns, Task
from workbench.analysis.evaluation.tasks import TASKS
from workbench.errors import InputError
from workbench.runtime.table import Row
from workbench.writing import replacing_together


@dataclass(frozen=True)
class Results:
    """`folder` is where the images are, as far as that is known."""

    path: Path
    record: Record
    folder: Path

    @classmethod
    def open(cls, path: Path) -> "Results":
        record = read_record(path)
        if record.version == 1:
            record = version1.with_notes(record)
        return cls(path, record, found_place(path, record.folder))

    @cached_property
    def task(self) -> Task:
        return TASKS[self.record.task](tuple(self.record.labels))

    @cached_property
    def columns(self) -> Columns:
        return columns_of(self.task.answers, self.task.verdicts, self.record.labelled, len(self.record.models))

    def entries(self) -> Iterator[Entry]:
        if self.record.version == 1:
            return version1.read_entries(self.path, self.record, self.columns)
        return read_entries(self.path, self.columns)

    def rows(self) -> Iterator[Row]:
        """An empty cell is "" in a column of text, and otherwise None."""
        rows = (entry.row for entry in self.entries())
        return version1.with_true_boxes(rows, self.path, self.record) if self.record.version == 1 else rows

    def line(self, entry: Entry) -> str:
        return row_line(self.columns, *entry)

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout as problem:
            raise InputError(f"another evaluation is writing {str(self.path)!r}; wait for it, or stop it") from problem
        except OSError as problem:
            raise self._unwritable(problem) from problem
        try:
            yield
        finally:
            lock.release()

    def replace(self, lines: Iterable[str]) -> None:
        """Write the record and these lines, or change nothing."""
        with replacing_together([record_path(self.path), self.path]) as (record, rows):
            record.write(self.record.to_bytes())
            rows.write(heading_line(self.columns).encode())
            rows.writelines(line.encode() for line in lines)

    @contextmanager
    def adding(self) -> Iterator[Callable[[Entry], None]]:
        """A function that adds a row at the end."""

        def add(entry: Entry) -> None:
            rest = self.line(entry).encode()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError as problem:
                raise self._unwritable(problem) from problem

        try:
            file = self.path.open("ab", buffering=0)
        except OSError as problem:
            raise self._unwritable(problem) from problem
        with file:
            yield add

    def put_in_order(self, images: Iterable[str]) -> None:
        lines = {entry.row["image"]: self.line(entry) for entry in self.entries()}
        self.replace(lines[image] for image in images)

    def _unwritable(self, problem: OSError) -> InputError:
        return InputError(f"cannot write {str(self.path)!r}: {problem.strerror}. The same call will resume from there")
