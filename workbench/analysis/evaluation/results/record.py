"""The JSON file beside the rows, which says what they were made with."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from workbench.analysis.evaluation.tasks import TASKS
from workbench.errors import InputError

VERSION = 2
_ELSEWHERE = "…/"  # stands for the folders that a stored path leaves out


@dataclass(frozen=True)
class Record:
    """`folder` and `truth` are as in `Data`, in the form that `stored_place` gives."""

    task: str
    models: Sequence[str]
    pipelines: Sequence[Mapping[str, Any]]  # their identities
    folder: str
    truth: str
    labelled: bool
    images: int
    notes: Sequence[str]
    labels: Sequence[str]
    version: int = VERSION

    def to_bytes(self) -> bytes:
        return (json.dumps({"version": self.version, **asdict(self)}, indent=1) + "\n").encode()


def record_path(results: Path) -> Path:
    return results.with_name(f"{results.name}.json")


def read_record(results: Path) -> Record:
    path = record_path(results)
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > VERSION:
            raise InputError(f"{str(results)!r} was written by a newer nn-workbench; upgrade to open it")
        record = Record(**{field.name: stored[field.name] for field in fields(Record)})
        _check(record)
    except OSError as problem:
        raise InputError(f"cannot read {str(path)!r}, the record of {results.name!r}: {problem.strerror}") from problem
    except (ValueError, KeyError, TypeError, RecursionError) as problem:
        raise InputError(f"{str(path)!r} is damaged, or not the record of an evaluation: {problem}") from problem
    return record


def _check(record: Record) -> None:
    texts = [record.folder, record.truth, *record.models, *record.notes, *record.labels]
    if record.task not in TASKS:
        raise ValueError(f"there is no task {record.task!r}")
    if not (
        all(isinstance(text, str) for text in texts)
        and all(isinstance(identity, dict) for identity in record.pipelines)
        and len(record.pipelines) == len(record.models) in (1, 2)
        and isinstance(record.images, int)
    ):
        raise ValueError("a field has the wrong type")


def stored_place(results: Path, place: Path) -> str:
    """The way from the results to `place`, so that all can be moved together.

    Results are passed on to others. So a way that would spell out the path from the root, or a user's name, starts
    at "~" if it can, and otherwise keeps only its last name.
    """
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (does not raise if there is none)
    shared = next((above for above in results.parents if place.is_relative_to(above)), None)
    is_at_home = bool(home.name) and place.is_relative_to(home)
    if shared and (shared.is_relative_to(home) if is_at_home else shared.name and shared != home.parent):
        return Path(os.path.relpath(place, results.parent)).as_posix()
    if is_at_home:
        return f"~/{place.relative_to(home).as_posix()}"
    return _ELSEWHERE + place.name


def found_place(results: Path, stored: str) -> Path:
    """Where `stored_place` leads."""
    place = Path.home() / stored[2:] if stored.startswith("~/") else results.parent / stored.removeprefix(_ELSEWHERE)
    return Path(os.path.normpath(place))
