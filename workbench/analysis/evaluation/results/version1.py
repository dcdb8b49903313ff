"""Results of version 1. They are read as they are, and resuming rewrites them in the present version.

Their rows have no checksum. A detector's rows do not hold the true boxes, which stayed in the COCO file, and hold the
found ones only down to a score of 0.01.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from workbench.analysis.evaluation.data.coco import read_coco
from workbench.analysis.evaluation.names import ClassNames
from workbench.analysis.evaluation.orientation import NO_TURN
from workbench.analysis.evaluation.results import lines
from workbench.analysis.evaluation.results.columns import BETWEEN, FIRST, SECOND
from workbench.analysis.evaluation.results.record import Record, found_place
from workbench.analysis.evaluation.rows import Sample
from workbench.analysis.evaluation.task import Columns, Task
from workbench.analysis.evaluation.tasks.boxes import Boxes
from workbench.analysis.evaluation.tasks.classes import Classes
from workbench.errors import InputError
from workbench.runtime.table import Row

_TRUE_BOXES = tuple(f"expected{ending}" for ending in (FIRST, SECOND, BETWEEN))


def with_notes(record: Record) -> Record:
    if record.task != "detection" or not record.labelled:
        return record
    note = "these rows hold only boxes that score 0.01 or more; evaluate again for an AP that goes down to 0.001"
    return replace(record, notes=[*record.notes, note])


def read_entries(path: Path, record: Record, columns: Columns) -> Iterator[lines.Entry]:
    absent = [name for name in columns if record.task == "detection" and name in _TRUE_BOXES]
    stored = {name: kind for name, kind in columns.items() if name not in absent}
    for row, _ in lines.read_entries(path, stored, is_sealed=False):
        if not row["problem"] and (row["label"] or not record.labelled) and None in row.values():
            raise InputError(f"in {str(path)!r}, the row of {row['image']!r} was changed: a number is missing")
        yield lines.Entry({name: row.get(name) for name in columns}, "")


def with_true_boxes(rows: Iterable[Row], path: Path, record: Record) -> Iterator[Row]:
    """A detector's rows, with the boxes from the annotation file that the record names."""
    if record.task != "detection" or not record.labelled:
        yield from rows
        return
    file = found_place(path, record.truth)
    coco = read_coco(file)
    used = {box.label for annotation in coco.annotations.values() for box in annotation.boxes}
    names = {label: coco.legend.names[at] for label, at in coco.legend.positions.items() if at is not None}
    classes = _classes({names[label] for label in used}, ClassNames(record.labels))
    task = Boxes(tuple(record.labels), {label: classes[names[label]] for label in used})
    for row in rows:
        if row["label"] not in coco.annotations:
            raise InputError(f"{str(file)!r} no longer has the image {row['image']!r}; evaluate again")
        boxes = task.translate(coco.annotations[row["label"]].boxes).boxes
        yield {**row, **{name: boxes for name in _TRUE_BOXES[:2] if name in row}}


def _classes(categories: set[str], names: ClassNames) -> dict[str, int | None]:
    """As version 1 matched them: by name, else as numbers, else in alphabetical order."""
    if all(map(names.fitting, categories)):
        return {category: names.find(category) for category in categories}
    if all(category.isdecimal() for category in categories):
        return {category: int(category) for category in categories}
    return {category: index for index, category in enumerate(sorted(categories), names.has_background)}


def still_holds(row: Row, sample: Sample, task: Task, written_ns: int) -> bool:
    """Whether the image and its truth are older than the results, and would be read today as they were then."""
    if isinstance(task, Boxes) or sample.turn != NO_TURN or row["label"].replace("\\", "/") != sample.label:
        return False
    if isinstance(task, Classes) and sample.label and row["expected"] != task.classes[sample.label]:
        return False
    if "pixels" in task.verdicts and sample.label and not _took_values_as_classes(row, task):
        return False
    try:
        files = [file for file in (sample.path, sample.given) if isinstance(file, Path)]
        return all(file.stat().st_mtime_ns <= written_ns for file in files)
    except OSError:
        return False


def _took_values_as_classes(row: Row, task: Task) -> bool:
    """With two classes, version 1 read 255 as the foreground in some masks and as void in others."""
    is_plain = all(index == int(value) or int(value) >= 255 for value, index in task.classes.items())
    return is_plain and (len(task.labels) != 2 or task.classes.get("255") == 1)
