"""Running pipelines over a data set."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from workbench.analysis.evaluation import rows
from workbench.analysis.evaluation.data import Data, Place, find_data
from workbench.analysis.evaluation.numbering import Numbering, check_numbering
from workbench.analysis.evaluation.orientation import ORIENTATIONS
from workbench.analysis.evaluation.report import Evaluation
from workbench.analysis.evaluation.results.file import Results
from workbench.analysis.evaluation.results.identity import identity_of
from workbench.analysis.evaluation.results.lines import Entry
from workbench.analysis.evaluation.results.record import Record, stored_place
from workbench.analysis.evaluation.results.resume import lines_to_keep
from workbench.analysis.evaluation.rows import BATCH, Sample, Trial
from workbench.analysis.evaluation.survey import Survey, spread_out
from workbench.analysis.evaluation.task import Task
from workbench.analysis.evaluation.tasks import TASKS
from workbench.analysis.parallel.spread import MOST_COPIES, Workers, spread
from workbench.analysis.progress import Progress
from workbench.errors import InputError, check_choice
from workbench.machine import memory_limit
from workbench.model import Model
from workbench.progress_bar import progress_bar
from workbench.vision.pipeline import Pipeline

TRIALS = 50  # images that must all fail before the evaluation is given up
_TRUTHS = {"list": "a list of labels", "files": "a folder of images", "annotations": "COCO's, YOLO's or VOC's boxes"}
_LOST = "the workers that took it died, perhaps for lack of memory"


def evaluate(
    pipeline: Pipeline | Model | Sequence[Pipeline | Model],
    data: Place,
    truth: Place | Literal[False] | None = None,
    *,
    output: Place | None = None,
    client: Any = None,
    progress: Progress = True,
    numbering: Numbering = None,
    orientation: Literal["upright", "stored"] | None = None,
) -> Evaluation:
    """Run a pipeline on every image of a data set, and report how good it is and where it fails.

    Args:
        pipeline: one, or a list of two to see also where they disagree. A model gets the default pipeline.
        data: a folder of images, perhaps in a subfolder for each class; a text or CSV file of images and labels; or a
            data set of YOLO, Pascal VOC, COCO, Cityscapes or ADE20K, by its folder or its `data.yaml`.
        truth: for a folder of images: a folder of masks, clean pictures or boxes with the same names, a list of
            labels, or COCO annotations. False sets aside the labels that `data` has.
        output: a CSV file that gets a row for each image as it is done. If it exists, the evaluation resumes.
        client: a `distributed.Client`, whose workers must see the images at the same paths.
        progress: whether to show a bar, or a function that hears `(done, total)`.
        numbering: how the data's labels lead to the model's classes, where that is in doubt: "from-0", "from-1",
            "no-background", "alphabetical", "as-listed" or "cityscapes". Or a dict that gives some labels their class,
            or None to leave them out.
        orientation: whether boxes and masks were drawn on the "upright" images or on the "stored" pixels, where EXIF
            turns an image and that is in doubt.
    """
    pipelines = _pipelines(pipeline)
    check_numbering(numbering)
    if orientation is not None:
        check_choice("orientation", orientation, ORIENTATIONS)
    likely_task = pipelines[0].task
    found = _unlabelled(find_data(data)) if truth is False else find_data(data, truth, likely_task)
    scratch = None if output is not None else Path(tempfile.mkdtemp(prefix="workbench-"))
    try:
        path = scratch / "rows.csv" if scratch else _output(output)
        prepare = partial(rows.prepare, pipelines)
        with spread(prepare, client, threads=pipelines[0].threads, copies=_copies(pipelines)) as workers:
            paths = [found.folder / name for name in spread_out(list(found.labels), TRIALS)]
            (trials,) = workers.map(rows.try_out, [paths])
            trial = _common(trials, pipelines)
            if truth is not False and trial.task != likely_task:  # a decode function may give any kind of prediction
                found = find_data(data, truth, trial.task)
            found = _suited(found, trial.task)
            task, samples, notes = _surveyed(workers, found, trial, numbering, orientation)
            record = Record(
                task=trial.task,
                models=[each.model.name for each in pipelines],
                pipelines=[identity_of(each, tried.scratch) for each, tried in zip(pipelines, trials, strict=True)],
                folder=stored_place(path, found.folder),
                truth=stored_place(path, found.truth),
                labelled=any(sample.label for sample in samples),
                images=len(samples),
                notes=[*trial.notes, *found.notes, *notes],
                labels=trial.labels,
            )
            results = Results(path, record, found.folder)
            _write(results, samples, task, workers, progress)
        evaluation = Evaluation(results, pipelines)
    except BaseException:
        if scratch:
            shutil.rmtree(scratch)
        raise
    if scratch:
        weakref.finalize(results, shutil.rmtree, scratch, ignore_errors=True)
    return evaluation


def _suited(data: Data, task: str) -> Data:
    """Subfolders are labels only to a classifier. Any other truth that does not suit the task is a mistake."""
    sources = TASKS[task].sources
    if data.source in sources:
        return data
    if data.source == "subfolders" or not any(data.labels.values()):
        return _unlabelled(data)
    if not sources:
        raise InputError(f"the task is {task}, which is only compared between two pipelines; pass truth=False")
    wanted = _TRUTHS[next(source for source in sources if source in _TRUTHS)]
    raise InputError(f"the task is {task}, whose truth is {wanted}, not {_TRUTHS[data.source]}")


def _unlabelled(data: Data) -> Data:
    return replace(data, labels=dict.fromkeys(data.labels, ""))


def _surveyed(
    workers: Workers[list[Pipeline]], data: Data, trial: Trial, numbering: Numbering, orientation: str | None
) -> tuple[Task, list[Sample], list[str]]:
    """The task and the samples, with all that the data leaves open settled, and notes on how."""
    task = TASKS[trial.task](trial.labels, boxes_per_class=data.boxes_per_class)
    samples = [
        Sample(name, data.folder / name, label, task.given(data, label) if label else None)
        for name, label in data.labels.items()
    ]
    if not task.has_classes or not any(data.labels.values()):
        return task, samples, []
    survey = Survey(workers, task, data)
    samples, turning_notes = survey.turned(samples, orientation)
    classes, numbering_notes = survey.classes(samples, numbering)
    if not task.is_drawn:  # an image whose class is left out has no label
        samples = [each._replace(label="") if classes.get(each.label) is None else each for each in samples]
    return replace(task, classes=classes), samples, [*turning_notes, *numbering_notes]


def _write(
    results: Results, samples: list[Sample], task: Task, workers: Workers[list[Pipeline]], progress: Progress
) -> None:
    with results.locked():
        kept = lines_to_keep(results, samples, task, workers)
        results.replace(kept.values())
        rest = (sample for sample in samples if sample.image not in kept)
        made = workers.map(partial(rows.make_row, task), rest, BATCH, lost=partial(rows.problem_row, cause=_LOST))
        hidden = callable(progress) or not progress
        bar = progress_bar(made, "Evaluating", len(samples), initial=len(kept), unit=" images", disable=hidden)
        with results.adding() as add:
            for count, (row, fingerprint) in enumerate(bar, len(kept) + 1):
                add(Entry(row, fingerprint))
                if callable(progress):
                    progress(count, len(samples))
        if any(sample.image not in kept for sample in samples[: len(kept)]):
            results.put_in_order(sample.image for sample in samples)


def _pipelines(given: object) -> list[Pipeline]:
    each: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if len(each) not in (1, 2) or not all(isinstance(one, Pipeline | Model) for one in each):
        kinds = ", ".join(type(one).__name__ for one in each) or "nothing"
        raise InputError(f"wb.evaluate takes a pipeline or a model from wb.load, or a list of two, but got {kinds}")
    pipelines = [one if isinstance(one, Pipeline) else Pipeline(one) for one in each]
    for pipeline in pipelines:
        if pipeline.choice.doubt and pipeline.decoder is None:  # it would fail on every image
            raise InputError(pipeline.choice.doubt)
    return pipelines


def _common(trials: Sequence[Trial], pipelines: Sequence[Pipeline]) -> Trial:
    first = trials[0]
    last = trials[-1]
    if first.task != last.task:
        raise InputError(f"the two pipelines cannot be compared: their tasks are {first.task} and {last.task}")
    differ = first.labels != last.labels and (len(first.labels) != len(last.labels) or pipelines[-1].labels)
    if differ and TASKS[first.task].has_classes:
        counts = f"{len(first.labels)} and {len(last.labels)}"
        raise InputError(f"the two pipelines have different classes ({counts} of them); give both the same labels")
    return first._replace(notes=tuple(dict.fromkeys(first.notes + last.notes)))


def _output(given: Any) -> Path:
    path = Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100 (as the data's path is spelt)
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"the output is a CSV file, so its name must end in .csv, unlike {path.name!r}")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"cannot write {str(path)!r}: its folder is missing, or permission is lacking")
    return path


def _copies(pipelines: Sequence[Pipeline]) -> int:
    """As many sessions as fit in a quarter of the memory, if packing makes the weights three times as large."""
    tensors = (tensor for each in pipelines for tensor in each.model.source.all_tensors.values())
    weights = sum(tensor.data.nbytes for tensor in tensors if tensor.data is not None)
    return int(max(1, min(MOST_COPIES, memory_limit() / 4 / (3 * weights + 1))))
