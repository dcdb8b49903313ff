"""From a picture to a prediction, in three stages that can also be called one by one."""

import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from workbench.errors import InputError
from workbench.model import Model
from workbench.runtime.session import Session
from workbench.tensors.types import Array, TensorInfo
from workbench.vision.decoders import DECODERS
from workbench.vision.explain.occlusion import occlusion_map
from workbench.vision.guesses import Task, check_fits, choose_preprocessing, guess_task
from workbench.vision.images import ImageSource, read_image
from workbench.vision.labels import read_labels
from workbench.vision.preprocessing import Preprocessing, check_settings, dequantized
from workbench.vision.results import Classification, Custom, Detections, Prediction
from workbench.vision.signature import find_signature, readings

Labels: TypeAlias = Sequence[str] | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Prepared:
    """A picture that is ready to run. `feeds` holds every input of the model, as `session.run` takes them."""

    image: Array
    feeds: dict[str, Array]


class Pipeline:
    """A model with the preprocessing before it and the decoding after it: `pipeline(image)` is a prediction.

    Args:
        task: "classification", "detection", "segmentation", "keypoints", "image", "text" or "raw"; by default, a guess
            from the model's outputs.
        labels: names by class, or their file; by default, the model's own.
        decode: a function from the raw `Prediction` to a prediction or any other value, in place of the task's.
        inputs: arrays for the model's other inputs, by name.
        min_score, max_overlap: the thresholds with which detections start.
        backends, threads, precision: as in `Model.compile`.
        preprocessing: a whole `Preprocessing`, in place of the recorded or guessed one.
        settings: single settings of it: size, multiple, fit, crop_fraction, interpolation, channels, range, mean, std
            and layout.
    """

    def __init__(
        self,
        model: Model,
        task: Task | None = None,
        *,
        labels: Labels | None = None,
        decode: Callable[[Prediction], Any] | None = None,
        inputs: Mapping[str, Array] | None = None,
        min_score: float | None = None,
        max_overlap: float | None = None,
        backends: Sequence[str] | None = None,
        threads: int | None = None,
        precision: str = "float32",
        preprocessing: Preprocessing | None = None,
        **settings: Any,
    ) -> None:
        check_settings(settings)
        if not isinstance(model, Model):
            raise InputError(f"a pipeline needs a model, not {type(model).__name__}; get one from wb.load")
        self.model = model
        self.labels = _labels(model, labels)
        self.decoder, self.inputs, self.min_score, self.max_overlap = decode, dict(inputs or {}), min_score, max_overlap
        self.backends, self.threads, self.precision = backends, threads, precision
        self._input, *self._other_pictures = _picture_inputs(model, self.inputs)
        layout = settings.get("layout", preprocessing and preprocessing.layout)
        self._signature = find_signature(model, self._input, layout)
        self.task: Task = guess_task(model.name, self._signature) if task is None else _checked(task)
        self.task_is_guessed = task is None
        if preprocessing is None:
            self.preprocessing = choose_preprocessing(model, self._input, self._signature, self.task, settings)
        else:
            self.preprocessing = replace(
                preprocessing.edit(**settings), dtype=self._input.dtype, quant=self._input.quant
            )
        check_fits(self.preprocessing, self._input, self._signature)

    @cached_property
    def session(self) -> Session:
        """Compiled on first use, and again after unpickling."""
        return self.model.compile(backends=self.backends, threads=self.threads, precision=self.precision)

    def __call__(self, image: ImageSource) -> Prediction:
        prepared = self.preprocess(image)
        return self.decode(prepared, self.run(prepared))

    def preprocess(self, image: ImageSource) -> Prepared:
        """The first stage: read the picture and make the model's inputs. It needs no session, and suits any thread."""
        pixels = read_image(image)
        feeds = {**self.inputs, self._input.name: self.preprocessing(pixels)}
        for info in self._other_pictures:  # such as the plain enlargement that a super-resolution model improves on
            size = tuple((info.shape or ())[self.preprocessing.layout.index(axis)] for axis in "HW")
            enlarge = self.preprocessing.edit(size=size, fit="stretch", interpolation="bicubic")
            feeds[info.name] = enlarge(self.preprocessing.fitted(pixels))
        return Prepared(pixels, feeds)

    def run(self, prepared: Prepared) -> dict[str, Array]:
        """The second stage: the session's outputs, by name."""
        return dict(zip((info.name for info in self.model.outputs), self.session.run(prepared.feeds), strict=True))

    def decode(self, prepared: Prepared, outputs: Mapping[str, Array]) -> Prediction:
        """The third stage: from the outputs to a prediction. It needs no session, and suits any thread."""
        raw = Prediction(
            image=prepared.image,
            tensor=prepared.feeds[self._input.name],
            preprocessing=self.preprocessing,
            outputs=dict(outputs),
            values=tuple(dequantized(outputs[info.name], info.quant) for info in self.model.outputs),
            labels=self.labels,
        )
        if any(value.dtype.kind == "f" and np.isnan(value).any() for value in raw.values):
            raw = raw.noting("the outputs hold NaN; session.trace shows where it starts")
        result = self.decoder(raw) if self.decoder else self._decode_as_task(raw)
        if isinstance(result, Detections):
            return result.with_thresholds(self.min_score, self.max_overlap)
        return result if isinstance(result, Prediction) else Custom.of(raw, result)

    def edit(self, *, task: Task | None = None, labels: Labels | None = None, **settings: Any) -> Self:
        """A pipeline with another task, other labels or other preprocessing settings. It shares this one's session."""
        other = copy.copy(self)
        if task is not None:
            other.task, other.task_is_guessed = _checked(task), False
        if labels is not None:
            other.labels = _labels(self.model, labels)
        other.session, other.preprocessing = self.session, self.preprocessing.edit(**settings)
        check_fits(other.preprocessing, self._input, self._signature)
        return other

    def occlusion(
        self,
        image: ImageSource,
        target: int | str | None = None,
        *,
        cells: int = 8,
        progress: Callable[[int, int], object] | None = None,
    ) -> Classification:
        """The classification, with a heat map of where the evidence for a class lies: by default, for the best.

        `target` is a class's index or label. The model runs `(cells + 1) ** 2` times, and `progress(done, total)`
        hears of each.
        """
        prepared = self.preprocess(image)

        def classify(tensor: Array) -> Classification:
            changed = Prepared(prepared.image, prepared.feeds | {self._input.name: tensor})
            prediction = self.decode(changed, self.run(changed))
            if not isinstance(prediction, Classification):
                raise InputError(f"an occlusion map needs a classifier, but this pipeline's task is {self.task}")
            return prediction

        if cells < 3:
            raise InputError(f"an occlusion map needs at least 3 cells a side, not {cells}")
        whole = classify(prepared.feeds[self._input.name])
        index = whole.best.class_index if target is None else whole.class_of(target)
        layout = self.preprocessing.layout
        falls = occlusion_map(whole.tensor, layout, lambda x: float(classify(x).scores[index]), cells, progress)
        return replace(whole, heat=whole.placement.lay_over_image(falls, 0), heat_class=index)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "session"}

    def __repr__(self) -> str:
        task = "your decode function" if self.decoder else f"{self.task}{' (guess)' * self.task_is_guessed}"
        return f"<Pipeline of {self.model.name!r}: {task}, {len(self.labels)} labels, {self.preprocessing}>"

    def _decode_as_task(self, raw: Prediction) -> Prediction:
        try:
            return DECODERS[self.task](raw)
        except InputError as problem:
            message = f"the outputs cannot be read as {self.task}: {problem}. Pass another task=, or decode="
            if self.task_is_guessed:
                return raw.noting(message)
            raise InputError("\n".join([f"{message}. They are:", *raw.lines()])) from problem


def _checked(task: Task) -> Task:
    if task not in DECODERS:
        raise InputError(f"there is no task {task!r}; choose from {', '.join(DECODERS)}")
    return task


def _labels(model: Model, given: Labels | None) -> tuple[str, ...]:
    if isinstance(given, str | os.PathLike):
        return tuple(read_labels(given))
    if isinstance(given, Mapping):
        raise InputError("labels are a list of names by class, or the path of a file; not a dict")
    if given is not None:
        return tuple(map(str, given))
    alphabet = model.metadata.properties.get("character")  # where PaddleOCR's ONNX exports keep theirs
    return model.metadata.labels or (tuple(alphabet.removesuffix("\n").split("\n")) if alphabet else ())


def _picture_inputs(model: Model, given: Mapping[str, Array]) -> list[TensorInfo]:
    """The inputs that the user has not filled. All receive the picture; the smallest comes first, and decides how."""
    names = [info.name for info in model.inputs]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"the model has no input {unknown[0]!r}; its inputs are {', '.join(map(repr, names))}")
    pictures = [info for info in model.inputs if info.name not in given]
    pictures.sort(key=lambda info: (not readings(info), math.prod(side or 1 for side in info.shape or ())))
    if not pictures:
        raise InputError("the model has no input left for the picture")
    for info in pictures[1:]:
        if None in (info.shape or (None,))[1:] or readings(info)[:1] != readings(pictures[0])[:1] or not readings(info):
            raise InputError(f"the model also needs input {info}; pass inputs={{{info.name!r}: array}}")
    return pictures
