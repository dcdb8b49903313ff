"""Tasks whose truth is a second image, and the one in which that is the picture that should have come out."""

import hashlib
import math
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

import numpy as np

from workbench.analysis.evaluation.data.types import Data
from workbench.analysis.evaluation.orientation import Frame
from workbench.analysis.evaluation.task import Columns, Flaw, Scores, Task
from workbench.errors import InputError
from workbench.runtime.table import Row
from workbench.tensors.types import Array
from workbench.vision.folders import is_image
from workbench.vision.images import read_image
from workbench.vision.results import Picture


class Paired(Task):
    sources = ("files", "list")

    def given(self, data: Data, label: str) -> Path:
        if not is_image(label):
            raise InputError(f"this model's truth is a second image, but the list has {label!r} beside an image")
        return data.truth / label

    def essence(self, given: Path) -> object:
        return file_digest(given)


class Pictures(Paired):
    """PSNR is over the bytes of red, green and blue, with a peak of 255."""

    kinds = (Picture,)
    worst = "Lowest PSNR"
    answers: ClassVar[Columns] = {"width": int, "height": int}
    verdicts: ClassVar[Columns] = {"psnr": float}

    def read(self, given: Path, frame: Frame) -> Array:
        try:
            return read_image(given)
        except InputError as problem:
            raise InputError(f"its reference: {problem}") from problem

    def as_truth(self, prediction: Picture) -> Array:
        return prediction.result

    def answer(self, prediction: Picture) -> Row:
        return {"width": prediction.result.shape[1], "height": prediction.result.shape[0]}

    def judge(self, prediction: Picture, truth: Array) -> Row:
        check_size("reference", truth, "model's result", prediction.result)
        error = np.square(prediction.result.astype(np.int32) - truth).mean()
        return {"psnr": round(10 * math.log10(255**2 / error), 6) if error else math.inf}

    def score(self, rows: Iterable[Row]) -> Scores:
        ratios = np.fromiter((row["psnr"] for row in rows), np.float64)
        return Scores({"psnr": float(ratios.mean()), "least_psnr": float(ratios.min())})

    def flaw(self, row: Row) -> Flaw | None:
        return Flaw(-row["psnr"], f"{row['psnr']:.2f} dB", "") if row["psnr"] < math.inf else None


def file_digest(path: Path) -> str:
    """Of a file's bytes, or "" if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""


def check_size(name: str, truth: Array, other: str, result: Array) -> None:
    if truth.shape[:2] != result.shape[:2]:
        sizes = ["{1} x {0}".format(*each.shape) for each in (truth, result)]
        raise InputError(f"its {name} is {sizes[0]} pixels but the {other} is {sizes[1]}; make them the same size")
