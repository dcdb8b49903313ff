"""The open sizes of a model's inputs as a form, and what the model runs on once they are chosen."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import InputError, WorkbenchError
from workbench.machine import memory_limit
from workbench.model import Model
from workbench.tensors.types import Array, TensorInfo, describe, is_float
from workbench.views.prediction.settings import parse
from workbench.vision.pipeline import Pipeline
from workbench.vision.preprocessing import Preprocessing
from workbench.vision.signature import Signature

_AXES = {"N": "batch", "T": "frames", "C": "channels", "H": "height", "W": "width", "P": "pixels"}


class Size(NamedTuple):
    """One axis, or all of them if the rank is unknown. An empty `text` leaves it to the picture."""

    label: str
    text: str
    is_open: bool


class Sizes:
    """A model takes a picture if a pipeline can be made of it; then only the height and width are to choose."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.preprocessing: Preprocessing | None = None
        self._signature: Signature | None = None
        with suppress(WorkbenchError):
            pipeline = Pipeline(model)
            self.preprocessing = pipeline.preprocessing
            self._signature = pipeline.feeder.signature
        self.form = {info.name: self._sizes(info) for info in model.inputs}

    def pipeline(self, texts: Mapping[str, Sequence[str]], **options: Any) -> Pipeline:
        """`texts` has an entry for each `Size` in the form. A size left as it was offered still counts as a guess."""
        for name, sizes in self.form.items():
            typed = {size.label: text.strip() for size, text in zip(sizes, texts[name], strict=True)}
            if typed != {size.label: size.text for size in sizes}:
                options["size"] = tuple(parse("size", typed[side] or "any") for side in ("height", "width"))
        return Pipeline(self.model, **options)

    def feeds(self, texts: Mapping[str, Sequence[str]]) -> dict[str, Array]:
        """Seeded numbers from 0 to 1; but ones for an integer input, which is often an index or a mask."""
        rng = np.random.default_rng(0)
        feeds = {}
        for info in self.model.inputs:
            words = " ".join(texts[info.name]).replace(",", " ").split()
            if not all(word.isdecimal() for word in words) or (
                info.shape is not None and len(words) != len(info.shape)
            ):
                raise InputError(
                    f"the sizes of input {info.name!r} must be whole numbers, not {list(texts[info.name])}"
                )
            shape = tuple(map(int, words))
            if math.prod(shape) * 8 > memory_limit() / 4:
                raise InputError(f"input {info.name!r} as {describe(info.dtype, shape)} is too large for this machine")
            feeds[info.name] = np.asarray(
                rng.random(shape, np.float32) if is_float(info.dtype) else np.ones(shape), info.dtype
            )
        return feeds

    def _sizes(self, info: TensorInfo) -> list[Size]:
        known = self.preprocessing
        signature = self._signature
        if known and signature and info.name != signature.name:  # the pipeline fills it
            return [Size(f"axis {at}", str(size or ""), False) for at, size in enumerate(info.shape or ())]
        if known and signature:
            usual = {"C": len(known.channels), "H": known.size[0], "W": known.size[1]}
            axes = zip(signature.axes, info.shape or (None,) * len(signature.axes), strict=True)
            return [Size(_AXES[a], str(size or usual.get(a, 1) or ""), size is None and a in "HW") for a, size in axes]
        if info.shape is None:
            return [Size("all sizes, with commas", "1", True)]
        names = self.model.source.tensors[info.name].size_names or ("",) * len(info.shape)
        named = enumerate(zip(names, info.shape, strict=True))
        return [Size(name or f"axis {at}", str(1 if n is None else n), n is None) for at, (name, n) in named]
