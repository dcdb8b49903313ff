"""Segmentation: a class for each pixel, against a mask."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import ClassVar

import numpy as np

from workbench.analysis.evaluation.data.types import Size
from workbench.analysis.evaluation.orientation import NO_TURN, Frame, stored_frame
from workbench.analysis.evaluation.task import Columns, Confusion, Flaw, Pairs, Scores
from workbench.analysis.evaluation.tasks.pictures import Paired, check_size, file_digest
from workbench.errors import InputError
from workbench.runtime.table import Column, Row
from workbench.tensors.types import Array
from workbench.vision.images import exif_orientation, open_image, upright
from workbench.vision.results import UNSEEN, Segmentation

LARGEST_VALUE = 2**16 - 1  # in a mask
_IOU = Column("iou", "IoU", "fraction")


class Masks(Paired):
    """`pixels` is the image's confusion matrix, as a list of [expected class, predicted class, count]."""

    kinds = (Segmentation,)
    worst = "Lowest IoU"
    answers: ClassVar[Columns] = {"prediction": str}
    verdicts: ClassVar[Columns] = {"mean_iou": float, "pixels": json.loads}
    has_classes = True
    is_drawn = True

    def read(self, given: Path, frame: Frame) -> Array:
        """The samples of a grey or palette image as they are stored, which `read_image` would turn into colours."""
        try:
            with open_image(given) as image:
                is_lossy = image.format in ("JPEG", "MPO")
                has_own_turn = exif_orientation(image) != NO_TURN
                samples = np.atleast_3d(np.asarray(upright(image)))
        except InputError as problem:
            raise InputError(f"its mask: {problem}") from problem
        what = f"its mask {given.name!r}"
        if is_lossy:
            raise InputError(f"{what} is a JPEG, which blurs class numbers; save masks as PNG")
        if samples.shape[2] > 2 and (samples[..., :3] != samples[..., :1]).any():
            raise InputError(f"{what} holds colours; save class numbers as a grey or palette PNG")
        values = samples[..., 0].astype(np.int32)
        if values.min() < UNSEEN or values.max() > LARGEST_VALUE or (samples.dtype.kind == "f" and (samples % 1).any()):
            raise InputError(f"{what} runs from {samples.min()} to {samples.max()}, which are not class numbers")
        values[values == UNSEEN] = LARGEST_VALUE  # both mean void
        return values if has_own_turn else frame.turn_mask(values)

    def translate(self, truth: Array) -> Array:
        """A class for each pixel, or UNSEEN."""
        counts = np.bincount(truth.ravel())
        table = np.full(len(counts), UNSEEN, np.int32)
        for value in np.flatnonzero(counts):
            if str(value) not in self.classes:
                raise InputError(
                    f"its mask has the value {value}, which is no class of the model; if that means void, pass "
                    f"numbering={{{value}: None}}"
                )
            if (index := self.classes[str(value)]) is not None:
                table[value] = index
        return table[truth]

    def essence(self, given: Path) -> object:
        return file_digest(given), sorted(self.classes.items())

    def drawn_size(self, given: Path) -> Size:
        return stored_frame(given).size

    def pairs(self, prediction: Segmentation, truth: Array) -> Pairs:
        return Counter({(str(value), found): n for (value, found), n in _confusion(truth, prediction.classes).items()})

    def as_truth(self, prediction: Segmentation) -> Array:
        return prediction.classes

    def answer(self, prediction: Segmentation) -> Row:
        return {"prediction": "; ".join(f"{label} {share:.1%}" for _, label, share in prediction.shares[:5])}

    def judge(self, prediction: Segmentation, truth: Array) -> Row:
        confusion = _confusion(truth, prediction.classes)
        if not confusion:
            raise InputError("its mask has no pixel to count: all that the model saw are void")
        mean_iou = fmean(self.class_table(confusion, "Pixels", _IOU).column("iou"))
        return {"mean_iou": round(mean_iou, 6), "pixels": [[*pair, count] for pair, count in confusion.items()]}

    def score(self, rows: Iterable[Row]) -> Scores:
        confusion: Confusion = Counter()
        for row in rows:
            confusion.update({(expected, found): count for expected, found, count in row["pixels"]})
        table = self.class_table(confusion, "Pixels", _IOU)
        accuracy = sum(confusion[index, index] for index in table.column("class")) / confusion.total()
        return Scores({"mean_iou": fmean(table.column("iou")), "pixel_accuracy": accuracy}, table, confusion)

    def flaw(self, row: Row) -> Flaw | None:
        wrong = [(count, expected, found) for expected, found, count in row["pixels"] if expected != found]
        if not wrong:
            return None
        _, expected, found = max(wrong)
        classes = tuple({index for _, *pair in wrong for index in pair})
        words = f"{self.label(found)}, not {self.label(expected)}"
        return Flaw(-row["mean_iou"], f"IoU {row['mean_iou']:.1%}", words, classes)


def _confusion(expected: Array, found: Array) -> Confusion:
    check_size("mask", expected, "image", found)
    counted = (expected != UNSEEN) & (found != UNSEEN)
    base = max(int(found.max()), 0) + 1
    counts = np.bincount(expected[counted].astype(np.int64) * base + found[counted])
    return Counter({divmod(int(pair), base): int(counts[pair]) for pair in np.flatnonzero(counts)})
