"""What the workers do: compile the pipelines, and turn one image into one row."""

import copy
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.analysis.evaluation.orientation import NO_TURN, Frame
from workbench.analysis.evaluation.results.columns import BETWEEN, FIRST, SECOND
from workbench.analysis.evaluation.results.identity import values_of
from workbench.analysis.evaluation.task import Task
from workbench.analysis.evaluation.tasks import TASKS
from workbench.analysis.evaluation.tasks.pictures import file_digest
from workbench.errors import InputError, NaNError, UnsupportedError, WorkbenchError
from workbench.runtime.table import Row
from workbench.tensors.types import Array
from workbench.vision.images import read_image
from workbench.vision.pipeline import Pipeline, compile_options
from workbench.vision.results import Detections, Prediction
from workbench.wording import without_folder

BATCH = 16  # images in one of a cluster's tasks
FAILURES = (WorkbenchError, MemoryError)  # with which one image may fail, and others succeed


class Sample(NamedTuple):
    """`given` is from `Task.given`, or None if the image has no label. `turn` is as in `Frame`."""

    image: str
    path: Path
    label: str = ""
    given: Any = None
    turn: int = NO_TURN


class Trial(NamedTuple):
    """What one prediction tells of its pipeline. `scratch` names the values that its decode function itself changes."""

    task: str
    labels: tuple[str, ...]
    notes: tuple[str, ...]
    scratch: frozenset[str]


def prepare(pipelines: list[Pipeline], threads: int) -> list[Pipeline]:
    """A worker's own copies, compiled."""
    own = [copy.copy(pipeline) for pipeline in pipelines]
    for pipeline in own:
        options = compile_options(pipeline)
        options["threads"] = min(threads, pipeline.threads or threads)
        pipeline.session = pipeline.model.compile(**options)
    return own


def try_out(pipelines: list[Pipeline], paths: Sequence[Path]) -> list[Trial]:
    """From the first image that works. It runs on a worker, so the caller's machine need not be able to."""
    before = [values_of(pipeline.decoder) for pipeline in pipelines]
    causes = []
    for path in paths:
        try:
            predictions = [pipeline(path) for pipeline in pipelines]
        except FAILURES as problem:
            causes.append(cause_of(problem, path))
            continue
        after = [values_of(pipeline.decoder) for pipeline in pipelines]
        trials = list(map(_trial_of, predictions, before, after))
        if trials[1:] and trials[0].task == trials[1].task:
            TASKS[trials[0].task](()).check_comparable(*predictions)
        return trials
    raise InputError(
        f"no image could be evaluated, of {len(paths)} that were tried. The first, {str(paths[0])!r}: {causes[0]}"
    )


def _trial_of(prediction: Prediction, before: dict[str, str], after: dict[str, str]) -> Trial:
    scratch = frozenset(name for name, _ in before.items() ^ after.items())
    if isinstance(prediction, Detections) and prediction.angles is not None:
        prediction = prediction.noting("a turned box counts as the upright box around it")
    for name, task in TASKS.items():
        if isinstance(prediction, task.kinds):
            return Trial(name, prediction.labels, prediction.remarks, scratch)
    advice = "there are no figures for keypoints or raw outputs; give the pipeline another task, or a decode function"
    raise InputError("; ".join([*prediction.notes, advice]))


def make_row(task: Task, pipelines: list[Pipeline], sample: Sample) -> tuple[Row, str]:
    """The image's row, and the fingerprint of what it was made from."""
    fingerprint = fingerprint_of(task, pipelines, sample)  # first, so that an edit while it is read is noticed later
    try:
        parts = _cells(task, pipelines, sample)
    except FAILURES as problem:
        return problem_row(sample, cause_of(problem, sample.path, sample.given))
    cells = {name + ending: cell for ending, part in parts.items() for name, cell in part.items()}
    return {"image": sample.image, "label": sample.label, **cells}, fingerprint


def problem_row(sample: Sample, cause: str) -> tuple[Row, str]:
    return {"image": sample.image, "label": sample.label, "problem": cause}, ""


def _cells(task: Task, pipelines: list[Pipeline], sample: Sample) -> dict[str, Row]:
    pixels = read_pixels(sample.path)
    truth = task.translate(task.read(sample.given, frame_of(pixels, sample.turn))) if sample.label else None
    predictions = [predict(task, pipeline, pixels) for pipeline in pipelines]
    parts: dict[str, Row] = {}
    for ending, prediction in zip((FIRST, SECOND), predictions, strict=False):
        parts[ending] = {**task.answer(prediction), **(task.judge(prediction, truth) if sample.label else {})}
    if predictions[1:]:
        parts[BETWEEN] = task.judge(predictions[1], task.as_truth(predictions[0]))
    return parts


def fingerprint_of(task: Task, pipelines: list[Pipeline], sample: Sample) -> str:
    """It changes with the image's bytes and with its truth."""
    truth = (sample.label, task.essence(sample.given), sample.turn) if sample.label else None
    return hashlib.sha256(ascii((file_digest(sample.path), truth)).encode()).hexdigest()[:12]


def predict(task: Task, pipeline: Pipeline, pixels: Array) -> Prediction:
    prediction = pipeline(pixels)
    if not isinstance(prediction, task.kinds):
        raise InputError("; ".join(prediction.notes) or f"it was decoded as {type(prediction).__name__}")
    return prediction


def frame_of(pixels: Array, turn: int) -> Frame:
    return Frame((pixels.shape[1], pixels.shape[0]), turn)


def read_pixels(path: Path) -> Array:
    """As `read_image`, with messages that say "the image", since the row names it."""
    try:
        with path.open("rb") as file:
            return read_image(file)
    except OSError as problem:
        raise InputError(f"cannot read the image: {problem.strerror}") from problem


def cause_of(problem: BaseException, path: Path, truth: object = None) -> str:
    """Why an image failed, in one line and with no folders, so that rows are the same wherever the data lies.

    A fault of the model that is not this image's is raised again.
    """
    if isinstance(problem, UnsupportedError):
        raise problem
    if isinstance(problem, NaNError):
        raise NaNError(f"on the image {path.name!r}, {problem}") from problem
    if isinstance(problem, MemoryError):
        return "memory ran out; make the image smaller, or use fewer threads"
    cause = str(problem)
    for file in (path, truth):
        if isinstance(file, Path) and file.parent.name:
            cause = without_folder(cause, str(file.parent))
    return " ".join(cause.split())
