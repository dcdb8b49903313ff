"""Running pipelines over a data set."""

import copy
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from workbench.analysis.evaluation.data import Data, Place, find_data
from workbench.analysis.evaluation.identity import identity_of
from workbench.analysis.evaluation.report import Evaluation
from workbench.analysis.evaluation.results import BETWEEN, FIRST, SECOND, TASKS, Record, Results, relative_to
from workbench.analysis.evaluation.task import Task
from workbench.analysis.progress import Progress
from workbench.analysis.spread import MOST_COPIES, Workers, spread
from workbench.errors import InputError, ModelError
from workbench.machine import memory_limit
from workbench.model import Model
from workbench.progress_bar import progress_bar
from workbench.runtime.table import Row
from workbench.tensors.types import Array
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline
from workbench.vision.results import Prediction

BATCH = 16  # images in one of a cluster's tasks
TRIALS = 50  # images that must all fail before the evaluation is given up
_TRUTHS = {"list": "a list of labels", "files": "a folder of images", "annotations": "COCO annotations"}


class _Sample(NamedTuple):
    image: str
    label: str
    truth: Any


class _Trial(NamedTuple):
    """What one prediction tells of its pipeline."""

    task: str
    labels: tuple[str, ...]
    notes: tuple[str, ...]


def evaluate(
    pipeline: Pipeline | Model | Sequence[Pipeline | Model],
    data: Place,
    truth: Place | Literal[False] | None = None,
    *,
    output: Place | None = None,
    client: Any = None,
    progress: Progress = True,
) -> Evaluation:
    """Run a pipeline on every image of a data set, and report how good it is and where it fails.

    Args:
        pipeline: one, or a list of two to see also where they disagree. A model gets the default pipeline.
        data: a folder of images, perhaps in a subfolder for each class; or a text or CSV file of images and labels.
        truth: for a folder of images: a folder of masks or clean pictures with the same names, a list of labels, or
            COCO annotations. False sets aside the labels that `data` has.
        output: a CSV file that gets a row for each image as it is done. If it exists, the evaluation resumes.
        client: a `distributed.Client`, whose workers must see the images at the same paths.
        progress: whether to show a bar, or a function that hears `(done, total)`.
    """
    pipelines, found = _pipelines(pipeline), find_data(data, None if truth is False else truth)
    if truth is False:
        found = _unlabelled(found)
    scratch = None if output is not None else Path(tempfile.mkdtemp(prefix="workbench-"))
    try:
        path = scratch / "rows.csv" if scratch else _output(output)
        threads = pipelines[0].threads
        with spread(partial(_prepare, pipelines), client, threads=threads, copies=_copies(pipelines)) as workers:
            results = _run(workers, pipelines, found, path, progress)
        evaluation = Evaluation(results, pipelines)
    except BaseException:
        if scratch:
            shutil.rmtree(scratch)
        raise
    if scratch:
        weakref.finalize(results, shutil.rmtree, scratch, ignore_errors=True)
    return evaluation


def _run(
    workers: Workers[list[Pipeline]], pipelines: list[Pipeline], data: Data, path: Path, progress: Progress
) -> Results:
    names = list(data.labels)
    (trials,) = workers.map(_try, [[data.folder / name for name in names[:: len(names) // TRIALS + 1]]])
    trial = _common(trials, pipelines)
    task = TASKS[trial.task](trial.labels, data.truth)
    if data.source not in task.sources:
        if data.source != "subfolders" and any(data.labels.values()):
            wanted = _TRUTHS[next(source for source in task.sources if source in _TRUTHS)]
            raise InputError(f"the task is {trial.task}, whose truth is {wanted}, not {_TRUTHS[data.source]}")
        data = _unlabelled(data)
    labels = set(data.labels.values()) - {""}
    truths, notes = task.truths(labels) if labels else ({}, [])
    record = Record(
        task=trial.task,
        models=[each.model.name for each in pipelines],
        pipelines=[identity_of(each) for each in pipelines],
        folder=relative_to(path, data.folder),
        truth=relative_to(path, data.truth),
        labelled=bool(labels),
        images=len(names),
        notes=[*trial.notes, *data.notes, *notes],
        labels=trial.labels,
    )
    results = Results(path, record)
    with results.adding(data.labels) as (done, add):
        samples = (_Sample(name, label, truths.get(label)) for name, label in data.labels.items() if name not in done)
        rows = workers.map(partial(_row, task, data.folder), samples, BATCH)
        hidden = callable(progress) or not progress
        bar = progress_bar(rows, "Evaluating", len(names), initial=len(done), unit=" images", disable=hidden)
        for count, row in enumerate(bar, len(done) + 1):
            add(row)
            if callable(progress):
                progress(count, len(names))
    return results


def _prepare(pipelines: list[Pipeline], threads: int) -> list[Pipeline]:
    """A worker's own copies, compiled."""
    own = [copy.copy(pipeline) for pipeline in pipelines]
    for pipeline in own:
        share = min(threads, pipeline.threads or threads)
        pipeline.session = pipeline.model.compile(None, pipeline.backends, share, pipeline.precision)
    return own


def _try(pipelines: list[Pipeline], paths: Sequence[Path]) -> list[_Trial]:
    """From the first image that works. It runs on a worker, so the caller's machine need not be able to."""
    problems = []
    for path in paths:
        try:
            return [_trial_of(pipeline(path)) for pipeline in pipelines]
        except (InputError, ModelError) as problem:
            problems.append(problem)
    raise InputError(f"no image could be evaluated, of {len(paths)} that were tried. The first: {problems[0]}")


def _trial_of(prediction: Prediction) -> _Trial:
    for name, task in TASKS.items():
        if isinstance(prediction, task.kinds):
            return _Trial(name, prediction.labels, prediction.remarks)
    advice = "there are no figures for keypoints or raw outputs; give the pipeline another task, or a decode function"
    raise InputError("; ".join([*prediction.notes, advice]))


def _row(task: Task, folder: Path, pipelines: list[Pipeline], sample: _Sample) -> Row:
    known, parts = {"image": sample.image, "label": sample.label}, dict[str, Row]()
    try:
        pixels = _read(folder / sample.image)
        predictions = [pipeline(pixels) for pipeline in pipelines]
        for ending, prediction in zip((FIRST, SECOND), predictions, strict=False):
            if not isinstance(prediction, task.kinds):
                raise InputError("; ".join(prediction.notes) or f"it was decoded as {type(prediction).__name__}")
            parts[ending] = {
                **task.answer(prediction),
                **(task.judge(prediction, sample.truth) if sample.label else {}),
            }
        if predictions[1:]:
            parts[BETWEEN] = task.judge(predictions[1], task.as_truth(predictions[0]))
    except (InputError, ModelError) as problem:  # a model may not fit an image of some size
        return known | {"problem": " ".join(str(problem).split())}
    return known | {name + ending: cell for ending, cells in parts.items() for name, cell in cells.items()}


def _read(path: Path) -> Array:
    """As `read_image`, with messages that leave out the path, so that rows are the same wherever the data lies."""
    try:
        with path.open("rb") as file:
            return read_image(file)
    except OSError as problem:
        raise InputError(f"cannot read the image: {problem.strerror}") from problem


def _pipelines(given: object) -> list[Pipeline]:
    each: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if len(each) not in (1, 2) or not all(isinstance(one, Pipeline | Model) for one in each):
        kinds = ", ".join(type(one).__name__ for one in each) or "nothing"
        raise InputError(f"wb.evaluate takes a pipeline or a model from wb.load, or a list of two, but got {kinds}")
    return [one if isinstance(one, Pipeline) else Pipeline(one) for one in each]


def _common(trials: Sequence[_Trial], pipelines: Sequence[Pipeline]) -> _Trial:
    first, last = trials[0], trials[-1]
    if first.task != last.task:
        raise InputError(f"the two pipelines cannot be compared: their tasks are {first.task} and {last.task}")
    if first.labels != last.labels and (len(first.labels) != len(last.labels) or pipelines[-1].labels):
        counts = f"{len(first.labels)} and {len(last.labels)}"
        raise InputError(f"the two pipelines have different classes ({counts} of them); give both the same labels")
    return first._replace(notes=tuple(dict.fromkeys(first.notes + last.notes)))


def _unlabelled(data: Data) -> Data:
    return replace(data, labels=dict.fromkeys(data.labels, ""))


def _output(given: Any) -> Path:
    path = Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100 (as the data's path is spelt)
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise InputError(f"the output is a CSV file, so its name must end in .csv, unlike {path.name!r}")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"cannot write {str(path)!r}: its folder is missing, or permission is lacking")
    return path


def _copies(pipelines: Sequence[Pipeline]) -> int:
    """As many sessions as fit in a quarter of the memory, if packing makes the weights three times as large."""
    tensors = (tensor for each in pipelines for tensor in each.model.source.tensors.values())
    weights = sum(tensor.data.nbytes for tensor in tensors if tensor.data is not None)
    return int(max(1, min(MOST_COPIES, memory_limit() / 4 / (3 * weights + 1))))
