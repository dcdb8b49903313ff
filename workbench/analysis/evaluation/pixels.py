"""Tasks whose truth is a second image: a mask of classes, or the picture that should have come out."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import ClassVar

import numpy as np
from PIL import Image, ImageOps

from workbench.analysis.evaluation.data.folders import is_image
from workbench.analysis.evaluation.task import Columns, Confusion, Flaw, Scores, Task
from workbench.errors import InputError
from workbench.runtime.table import Column, Row
from workbench.tensors.types import Array
from workbench.vision.images import read_image
from workbench.vision.results import UNSEEN, Picture, Segmentation
from workbench.wording import some

VOID = 255  # in a mask, a pixel that is not to be counted
_IOU = Column("iou", "IoU", "fraction")


class _Paired(Task):
    sources = ("files", "list")

    def truths(self, labels: set[str]) -> tuple[Mapping[str, str], list[str]]:
        if others := sorted(label for label in labels if not is_image(label)):
            raise InputError(f"this model's truth is a second image, but the list has {some(others)} beside its images")
        return {label: label.replace("\\", "/") for label in labels}, []


class Masks(_Paired):
    """`pixels` is the image's confusion matrix, as a list of [expected class, predicted class, count]."""

    kinds, worst = (Segmentation,), "Lowest IoU"
    answers: ClassVar[Columns] = {"prediction": str}
    verdicts: ClassVar[Columns] = {"mean_iou": float, "pixels": json.loads}

    def as_truth(self, prediction: Segmentation) -> Array:
        return prediction.classes

    def answer(self, prediction: Segmentation) -> Row:
        return {"prediction": "; ".join(f"{label} {share:.1%}" for _, label, share in prediction.shares[:5])}

    def judge(self, prediction: Segmentation, truth: str | Array) -> Row:
        found, expected = prediction.classes, self._mask(truth) if isinstance(truth, str) else truth
        _check_size("mask", expected, "image", found)
        counted = (expected != UNSEEN) & (found != UNSEEN)
        if not counted.any():
            raise InputError(f"its mask has no pixel to count: all that the model saw are {VOID}, which means void")
        base = int(found.max()) + 1
        counts = np.bincount(expected[counted].astype(np.int64) * base + found[counted])
        confusion = Counter({divmod(int(pair), base): int(counts[pair]) for pair in np.flatnonzero(counts)})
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

    def _mask(self, name: str) -> Array:
        """A class for each pixel, or UNSEEN."""
        classes, count = _read_indices(self.truth / name), len(self.labels)
        if count == 2 and not (classes == 1).any():  # black and white
            classes[classes == VOID] = 1
        if count <= VOID:
            classes[classes == VOID] = UNSEEN
        if count and classes.max() >= count:
            raise InputError(f"its mask {name!r} has the value {classes.max()}, but the classes are 0 to {count - 1}")
        return classes


class Pictures(_Paired):
    """PSNR is over the bytes of red, green and blue, with a peak of 255."""

    kinds, worst = (Picture,), "Lowest PSNR"
    answers: ClassVar[Columns] = {"width": int, "height": int}
    verdicts: ClassVar[Columns] = {"psnr": float}

    def as_truth(self, prediction: Picture) -> Array:
        return prediction.result

    def answer(self, prediction: Picture) -> Row:
        return {"width": prediction.result.shape[1], "height": prediction.result.shape[0]}

    def judge(self, prediction: Picture, truth: str | Array) -> Row:
        expected = read_image(self.truth / truth) if isinstance(truth, str) else truth
        _check_size("reference", expected, "model's result", prediction.result)
        error = np.square(prediction.result.astype(np.int32) - expected).mean()
        return {"psnr": round(10 * math.log10(255**2 / error), 6) if error else math.inf}

    def score(self, rows: Iterable[Row]) -> Scores:
        total, count, least = 0.0, 0, math.inf
        for row in rows:
            total, count, least = total + row["psnr"], count + 1, min(least, row["psnr"])
        return Scores({"psnr": total / count, "least_psnr": least})

    def flaw(self, row: Row) -> Flaw | None:
        return Flaw(-row["psnr"], f"{row['psnr']:.2f} dB", "") if row["psnr"] < math.inf else None


def _read_indices(path: Path) -> Array:
    """The samples of a grey or palette image as they are stored, which `read_image` would turn into colours."""
    try:
        with Image.open(path, formats=["PNG", "TIFF", "BMP", "GIF", "PPM", "WEBP"]) as image:
            samples = np.atleast_3d(np.asarray(ImageOps.exif_transpose(image), np.int32))
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as problem:
        cause = getattr(problem, "strerror", None) or "it is damaged, or not in a lossless format such as PNG"
        raise InputError(f"cannot read its mask {path.name!r}: {cause}") from problem
    if samples.min() < UNSEEN or (samples.shape[2] > 2 and (samples[..., :3] != samples[..., :1]).any()):
        raise InputError(f"its mask {path.name!r} holds colours; save class numbers as a grey or palette PNG")
    return samples[..., 0]


def _check_size(name: str, truth: Array, other: str, result: Array) -> None:
    if truth.shape[:2] != result.shape[:2]:
        sizes = ["{1} x {0}".format(*each.shape) for each in (truth, result)]
        raise InputError(f"its {name} is {sizes[0]} pixels but the {other} is {sizes[1]}; make them the same size")
