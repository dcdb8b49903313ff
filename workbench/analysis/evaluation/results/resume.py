"""Which rows of an earlier run still hold.

Another pipeline, or other data, is refused: the old rows would be lost. Rows whose image or truth has changed, and
those that had a problem, are done again.
"""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from workbench.analysis.evaluation.results import version1
from workbench.analysis.evaluation.results.file import Results
from workbench.analysis.evaluation.results.identity import changed_settings, changed_values
from workbench.analysis.evaluation.results.lines import Entry, seal_of
from workbench.analysis.evaluation.results.record import found_place, record_path, stored_place
from workbench.analysis.evaluation.rows import BATCH, Sample, fingerprint_of, make_row
from workbench.analysis.evaluation.task import Task
from workbench.analysis.parallel.spread import Workers
from workbench.errors import InputError
from workbench.vision.pipeline import Pipeline
from workbench.wording import some


def lines_to_keep(
    results: Results, samples: Sequence[Sample], task: Task, workers: Workers[list[Pipeline]]
) -> dict[str, str]:
    """By image and in the samples' order, the lines that need not be made again. It changes nothing."""
    if not results.path.exists() or not results.path.stat().st_size:
        return {}
    if not record_path(results.path).exists():
        _refuse(results, f"there is no {record_path(results.path).name!r} beside it to say what it was made with")
    before = Results.open(results.path)
    if change := next(_changes(before, results), None):
        _refuse(results, f"it was made with {change}")
    candidates = _candidates(before, results, samples, task)
    known = [sample for sample in samples if sample.image in candidates]
    fingerprints = workers.map(partial(fingerprint_of, task), known, 8 * BATCH)
    kept = {}
    for sample, fingerprint in zip(known, fingerprints, strict=True):
        row, earlier = candidates.pop(sample.image)
        if earlier == fingerprint or before.record.version == 1:
            kept[sample.image] = Entry(row, fingerprint)
    identities = zip(before.record.pipelines, results.record.pipelines, strict=True)
    if changed := [name for old, new in identities for name in changed_values(old, new)]:
        # Such a value may be a threshold, or only the name of a log file. The rows themselves show which.
        again = workers.map(partial(make_row, task), (sample for sample in known if sample.image in kept), BATCH)
        for (old, _), (new, _) in zip(kept.values(), again, strict=True):
            if seal_of(results.columns, old) != seal_of(results.columns, new):
                _refuse(
                    results,
                    f"it was made with other values in the decode function ({some(changed)}), which give "
                    f"another row for {old['image']!r}",
                )
    return {image: results.line(entry) for image, entry in kept.items()}


def _candidates(before: Results, results: Results, samples: Sequence[Sample], task: Task) -> dict[str, Entry]:
    """The rows that hold unless their fingerprint has changed."""
    # Version 1 kept names as a list spelt them, so images are told by their whole paths.
    folder = before.folder if before.record.version == 1 else results.folder
    by_path = {os.path.normpath(sample.path): sample for sample in samples}
    written_ns = before.path.stat().st_mtime_ns
    candidates = {}
    for row, fingerprint in before.entries():
        sample = by_path.get(os.path.normpath(folder / row["image"]))
        if row["problem"] or before.record.labelled != results.record.labelled:
            continue
        if sample is None:
            _refuse(results, f"it has a row for {row['image']!r}, which is no longer in the data")
        if before.record.version > 1 or version1.still_holds(row, sample, task, written_ns):
            candidates[sample.image] = Entry({**row, "image": sample.image, "label": sample.label}, fingerprint)
    return candidates


def _changes(before: Results, results: Results) -> Iterator[str]:
    old = before.record
    new = results.record
    if len(old.pipelines) != len(new.pipelines):
        yield "one pipeline, not two" if new.pipelines[1:] else "two pipelines, not one"
    for name, earlier, now in zip(old.models, old.pipelines, new.pipelines, strict=False):
        yield from changed_settings(name, earlier, now)
    if old.task != new.task:
        yield f"the task {old.task!r}, not {new.task!r}"
    if not _is_same_place(before, old.folder, new.folder):
        yield f"the images in {old.folder!r}, not {new.folder!r}"
    if old.labelled and not new.labelled:
        yield "labelled data"
    if old.labelled and not _is_same_place(before, old.truth, new.truth):
        yield f"the truth in {old.truth!r}, not {new.truth!r}"
    if list(old.labels) != list(new.labels):
        yield "other names for the classes"


def _is_same_place(before: Results, old: str, new: str) -> bool:
    if before.record.version > 1:
        return old == new
    has_own_paths = any(Path(entry.row["image"]).is_absolute() for entry in before.entries())
    return has_own_paths or stored_place(before.path, found_place(before.path, old)) == new


def _refuse(results: Results, why: str) -> NoReturn:
    raise InputError(f"cannot resume {str(results.path)!r}: {why}. Name another output, or delete this one")
