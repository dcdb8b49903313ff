"""Settles, before the run, the two things in which data can be read two ways: which way up, and which class."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from workbench.analysis.evaluation import rows
from workbench.analysis.evaluation.data.types import Annotation, Data
from workbench.analysis.evaluation.names import ClassNames
from workbench.analysis.evaluation.numbering import Labels, Numbering, match_classes
from workbench.analysis.evaluation.orientation import NO_TURN, stored_frame
from workbench.analysis.evaluation.rows import BATCH, FAILURES, Sample
from workbench.analysis.evaluation.task import ClassMap, Pairs, Task
from workbench.analysis.parallel.spread import Workers
from workbench.errors import InputError
from workbench.vision.pipeline import Pipeline
from workbench.wording import some

T = TypeVar("T")

SAMPLED_IMAGES = 32  # that the model is asked about
SAMPLED_MASKS = 12  # each of which tells much more


@dataclass(frozen=True)
class Survey:
    workers: Workers[list[Pipeline]]
    task: Task
    data: Data

    def turned(self, samples: list[Sample], orientation: str | None) -> tuple[list[Sample], list[str]]:
        """The samples, each with the turn that its truth needs, and notes for the user.

        The evidence is the size that a truth states; failing that, what the other images' sizes show; and the model's
        answers, which may confirm or dispute either.
        """
        if not self.task.is_drawn or orientation == "upright":
            return samples, []
        labelled = [sample for sample in samples if sample.label]
        headers = self.workers.map(partial(_turn_and_side, self.task), labelled, 8 * BATCH)
        sides: dict[str | None, list[Sample]] = {}
        for sample, (turn, side) in zip(labelled, headers, strict=True):
            if turn != NO_TURN:
                sides.setdefault(orientation or side, []).append(sample._replace(turn=turn))
        stated = [side for side in sides if side]
        if None in sides and len(stated) == 1:
            sides[stated[0]] += sides.pop(None)
        stored: dict[str, Sample] = {}
        for side, group in sides.items():
            if (orientation or self._checked_side(side, group)) == "stored":
                stored |= {sample.image: sample for sample in group}
        notes = [f"the truth of {some(stored)} is for the stored pixels, and is turned upright with them"]
        return [stored.get(sample.image, sample) for sample in samples], notes if stored else []

    def _checked_side(self, side: str | None, group: list[Sample]) -> str:
        chosen = spread_out(group, SAMPLED_MASKS)
        pairs = {
            "stored": self._pairs(chosen),
            "upright": self._pairs([sample._replace(turn=NO_TURN) for sample in chosen]),
        }
        misses = {name: _misses(each) for name, each in pairs.items()}
        best, worst = sorted(misses, key=misses.__getitem__)
        is_clear = 2 * misses[best] < misses[worst]
        if side is None and isinstance(group[0].given, Annotation) and group[0].given.in_fractions:
            side = "upright"  # as Ultralytics reads YOLO's files
        if side is not None and not (is_clear and best != side):
            return side
        if side is None and is_clear:
            return best
        raise InputError(
            f"EXIF turns {some(sample.image for sample in group)}, and it is not clear whether the truth was drawn "
            "before or after that. Pass orientation='upright' (--orientation upright) if it was drawn as viewers "
            "show the images, or orientation='stored' if it was drawn on the pixels as they are stored"
        )

    def classes(self, samples: list[Sample], numbering: Numbering) -> tuple[ClassMap, list[str]]:
        """The model's class for each of the data's labels, and notes for the user."""
        labelled = [sample for sample in samples if sample.label]
        names = ClassNames(self.task.labels)
        if "files" in self.task.sources:
            return self._mask_classes(labelled, Labels((), names, "masks", self.data.legend), numbering)

        def labels_of(sample: Sample) -> set[str]:
            return {box.label for box in sample.given.boxes} if self.task.is_drawn else {sample.label}

        def evidence(wanted: Collection[str]) -> Pairs:
            among = set(wanted)
            chosen = spread_out([sample for sample in labelled if labels_of(sample) & among], SAMPLED_IMAGES)
            return sum(self._pairs(chosen), Counter())

        used = sorted({label for sample in labelled for label in labels_of(sample)})
        kind = "boxes" if self.task.is_drawn else "images"
        return match_classes(Labels(used, names, kind, self.data.legend), numbering, evidence)

    def _mask_classes(self, samples: list[Sample], labels: Labels, numbering: Numbering) -> tuple[ClassMap, list[str]]:
        """A few masks with values that do not fit are left for their own rows to report."""
        masks = [pairs for pairs in self._pairs(spread_out(samples, SAMPLED_MASKS)) if pairs]
        usual = labels.reading(numbering if isinstance(numbering, str) else "as-listed")
        fitting = [pairs for pairs in masks if all(value in usual for value, _ in pairs)]
        pairs: Pairs = sum(fitting if 2 * len(fitting) >= len(masks) else masks, Counter())
        used = sorted({value for value, _ in pairs}, key=int)
        return match_classes(replace(labels, used=used), numbering, lambda _: pairs)

    def _pairs(self, samples: Sequence[Sample]) -> list[Pairs]:
        return list(self.workers.map(partial(_pairs_of, self.task), samples, lost=lambda _: Counter()))


def spread_out(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[step * len(items) // count] for step in range(count)]


def _turn_and_side(task: Task, pipelines: list[Pipeline], sample: Sample) -> tuple[int, str | None]:
    """The image's EXIF orientation, and "stored" or "upright" if the size of its truth fits only that.

    There is no turn if it would not change the truth.
    """
    try:
        frame = stored_frame(sample.path)
        if frame.turn == NO_TURN:
            return NO_TURN, None
        size = task.drawn_size(sample.given)
        if frame.drawn_size != frame.size and size in (frame.drawn_size, frame.size):
            return frame.turn, "upright" if size == frame.size else "stored"
        turned = task.read(sample.given, frame)
        unturned = task.read(sample.given, frame._replace(turn=NO_TURN))
    except FAILURES:
        return NO_TURN, None  # its row will say why
    is_same = np.array_equal(turned, unturned) if isinstance(turned, np.ndarray) else turned == unturned
    return NO_TURN if is_same else frame.turn, None


def _pairs_of(task: Task, pipelines: list[Pipeline], sample: Sample) -> Pairs:
    try:
        pixels = rows.read_pixels(sample.path)
        truth = task.read(sample.given, rows.frame_of(pixels, sample.turn))
        return task.pairs(rows.predict(task, pipelines[0], pixels), truth)
    except FAILURES as problem:
        rows.cause_of(problem, sample.path)  # raises what is not this image's fault
        return Counter()


def _misses(images: Sequence[Pairs]) -> float:
    """The share of boxes or pixels on which the model does not give their label's commonest class."""
    pairs: Pairs = sum(images, Counter())
    commonest = Counter[str]()
    for (label, found), count in pairs.items():
        if found is not None:
            commonest[label] = max(commonest[label], count)
    return 1 - commonest.total() / pairs.total() if pairs else 1
