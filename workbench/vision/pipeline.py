"""From a picture to a prediction, in three stages that can also be called one by one."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

from workbench.errors import InputError, NaNError
from workbench.formats.class_maps import with_plain_scores
from workbench.graph.metadata import Metadata
from workbench.limits import reports_memory
from workbench.model import Model
from workbench.runtime.nans import has_nan, refuse_nans
from workbench.runtime.others import OURS, check_runtime
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.vision.class_names import line_up
from workbench.vision.evidence import Evidence
from workbench.vision.explain.explainer import Explainer
from workbench.vision.explain.seeds import Decoding
from workbench.vision.explain.targets import AskedTarget
from workbench.vision.feeding import Feeder
from workbench.vision.frames.frame import Frame
from workbench.vision.frames.sources import Source
from workbench.vision.frames.stream import Stream
from workbench.vision.heads.choice import RAW, Choice, choose_head
from workbench.vision.heads.head import MisfitError, Task
from workbench.vision.images import ImageSource, read_image
from workbench.vision.labels import read_labels
from workbench.vision.preprocessing import SCALING, SETTINGS, Preprocessing, check_settings, dequantized
from workbench.vision.results import Custom, Detections, Prediction
from workbench.vision.settings import choose_preprocessing, hints_of

Labels: TypeAlias = Sequence[str] | str | os.PathLike[str]

_STORED = (
    "model",
    "preprocessing",
    "decoder",
    "inputs",
    "min_score",
    "max_overlap",
    "backends",
    "threads",
    "precision",
    "runtime",
    "runtime_options",
)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A picture that is ready to run. `feeds` holds every input of the model, as `session.run` takes them."""

    image: Array
    feeds: dict[str, Array]
    frame: Frame | None = None


@dataclass(frozen=True)
class _Asked:
    """What the user said about reading the outputs. None leaves it to the evidence."""

    task: str | None
    head: str | None
    labels: tuple[str, ...] | None


class Pipeline:
    """A model with the preprocessing before it and the decoding after it: `pipeline(image)` is a prediction.

    Args:
        task: "classification", "detection", "segmentation", "keypoints", "depth", "embedding", "image", "text" or
            "raw"; by default, that of the head that the evidence points to.
        head: the layout of the outputs, such as "yolo-pose", where the file does not show it.
        labels: names by class, or their file; by default, the model's own.
        decode: a function from the raw `Prediction` to a prediction or any other value, in place of the head's.
        inputs: arrays for the model's other inputs, by name.
        min_score, max_overlap: the thresholds with which detections start; by default, the head's library's.
        backends, threads, precision, runtime, runtime_options: as in `Model.compile`.
        preprocessing: a whole `Preprocessing`, in place of the recorded or guessed one.
        settings: single settings of it, such as size, fit, channels, range, mean and std.
    """

    def __init__(
        self,
        model: Model,
        task: Task | None = None,
        *,
        head: str | None = None,
        labels: Labels | None = None,
        decode: Callable[[Prediction], Any] | None = None,
        inputs: Mapping[str, Array] | None = None,
        min_score: float | None = None,
        max_overlap: float | None = None,
        backends: Sequence[str] | None = None,
        threads: int | None = None,
        precision: str = "float32",
        runtime: str = OURS,
        runtime_options: Mapping[str, Any] | None = None,
        preprocessing: Preprocessing | None = None,
        **settings: Any,
    ) -> None:
        check_settings(settings)
        check_runtime(runtime, runtime_options, backends, precision)
        if not isinstance(model, Model):
            raise InputError(f"a pipeline needs a model, not {type(model).__name__}; get one from wb.load")
        if (plain := with_plain_scores(model.source)) is not model.source:
            model = Model(plain)
        self.model = model
        self.decoder = decode
        self.inputs = dict(inputs or {})
        self.min_score = model.metadata.min_score if min_score is None else min_score
        self.max_overlap = model.metadata.max_overlap if max_overlap is None else max_overlap
        self.backends = backends
        self.threads = threads
        self.precision = precision
        self.runtime = runtime
        self.runtime_options = dict(runtime_options or {})
        layout = settings.get("layout", preprocessing.layout if preprocessing else model.metadata.image.layout)
        size = settings.get("size", preprocessing.size if preprocessing else (None, None))
        self.feeder = Feeder(model, self.inputs, layout, Preprocessing(size=size).size)
        self._asked = _Asked(task, head, _given_labels(labels))
        self._settled = frozenset(SETTINGS if preprocessing else settings)  # the settings that the user gave
        evidence = self._choose_head()
        if preprocessing is None:
            self.preprocessing = self._choose_preprocessing(evidence, settings)
        else:
            main = self.feeder.main
            self.preprocessing = replace(preprocessing.edit(**settings), dtype=main.dtype, quant=main.quant)
        self.feeder.check_fits(self.preprocessing)

    @cached_property
    def session(self) -> Session:
        """Compiled on first use, and again after unpickling."""
        return self.model.compile(**compile_options(self))

    @property
    def task(self) -> Task:
        """What the model does, such as "detection"; or "raw" if no head reads its outputs."""
        return self.choice.task

    @property
    def head(self) -> str:
        """The name of the head that reads the outputs, or "raw"."""
        return self.choice.head.name if self.choice.head else RAW

    @property
    def has_fixed_size(self) -> bool:
        """Whether the model takes pictures of only one height and width."""
        return None not in self.feeder.signature.declared_size

    def __call__(self, image: ImageSource) -> Prediction:
        self._check_settled()
        prepared = self.preprocess(image)
        return self.decode(prepared, self.run(prepared))

    def stream(self, source: Source) -> Stream:
        """An iterator of predictions over a folder, a video, an animation, or a list or any iterable of pictures.

        Each has a `frame` that says which file, frame and time it is of. Only a few pictures are in memory at once.
        Among several files, one that cannot be read is skipped with a warning, and listed in the stream's `problems`.
        `wb.show(stream)` steps through the frames.
        """
        self._check_settled()
        return Stream(self, source)

    @reports_memory
    def preprocess(self, image: ImageSource) -> Prepared:
        """The first stage: read the picture and make the model's inputs. It needs no session, and suits any thread."""
        pixels = read_image(image)
        return Prepared(pixels, self.feeder.feeds(pixels, self.preprocessing))

    def run(self, prepared: Prepared) -> dict[str, Array]:
        """The second stage: the session's outputs, by name. Raises `ModelError` if one holds NaN."""
        if not isinstance(prepared, Prepared):
            raise InputError("run takes what pipeline.preprocess gives; for a prediction, call pipeline(picture)")
        outputs = self.session.run(prepared.feeds)
        refuse_nans(self.session, prepared.feeds, outputs)
        return dict(zip((info.name for info in self.model.outputs), outputs, strict=True))

    @reports_memory
    def decode(self, prepared: Prepared, outputs: Mapping[str, Array]) -> Prediction:
        """The third stage: from the outputs to a prediction. It needs no session, and suits any thread."""
        return self._read(self._raw(prepared, outputs))

    def edit(
        self, *, task: Task | None = None, head: str | None = None, labels: Labels | None = None, **settings: Any
    ) -> Self:
        """A pipeline with another task, head, labels or preprocessing settings. It shares this one's session.

        Another `head` brings its own guesses for the settings that were guessed.
        """
        other = copy.copy(self)
        other.session = self.session
        if task is not None or head is not None:
            other._asked = replace(other._asked, task=task, head=head)
        if labels is not None:
            other._asked = replace(other._asked, labels=_given_labels(labels))
        if other._asked is not self._asked:
            evidence = other._choose_head()
            if head not in (None, RAW, self.head):
                kept = {name: getattr(self.preprocessing, name) for name in self._settled}
                other.preprocessing = other._choose_preprocessing(evidence, kept)
        other.preprocessing = other.preprocessing.edit(**settings)
        other._settled = self._settled.union(settings, SCALING if settings.keys() & set(SCALING) else ())
        self.feeder.check_fits(other.preprocessing)
        return other

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as ONNX, with the labels, preprocessing, head and thresholds that this pipeline has.

        `wb.Pipeline(wb.load(path))` then needs no options, except `decode` and `inputs`, which are not saved.
        """
        self._check_settled()
        Model(replace(self.model.source, metadata=metadata_of(self))).save(path)

    @reports_memory
    def explain(
        self, image: ImageSource, target: AskedTarget = None, method: str = "gradcam", layer: str | None = None
    ) -> Prediction:
        """The prediction, with a `heat` from 0 to 1 that says where in the picture the evidence for a target lies.

        Args:
            target: a class's index or label, or a box of this picture's prediction. For a segmenter, a class means its
                pixels; for a detector, all its boxes. By default the best class or box, or the largest segment.
            method: "gradcam", or "attention" for the attention rollout of a transformer.
            layer: the node, tensor or module at which Grad-CAM is taken. By default it is chosen from the graph.
        """
        if method not in ("gradcam", "attention"):
            hint = "; for that, call pipeline.occlusion" * (method == "occlusion")
            raise InputError(f"method must be 'gradcam' or 'attention', not {method!r}{hint}")
        if layer is not None and method == "attention":
            raise InputError("attention is rolled out through all the layers, so it takes no layer=")
        if not isinstance(layer, str | None):
            raise InputError(f"layer must be the name of a node, a tensor or a module, not {type(layer).__name__}")
        explainer = explainer_of(self, self.preprocess(image))
        return explainer.gradcam(target, layer) if method == "gradcam" else explainer.attention(target)

    def occlusion(
        self,
        image: ImageSource,
        target: AskedTarget = None,
        *,
        cells: int = 8,
        progress: Callable[[int, int], object] | None = None,
    ) -> Prediction:
        """The prediction, with a `heat` that says how far the target's score falls when each place is hidden.

        `target` is as in `explain`. The model runs `(cells + 1) ** 2` times, and `progress(done, total)` hears of each.
        """
        return explainer_of(self, self.preprocess(image)).occlusion(target, cells, progress)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """What the user chose. The rest follows from it, and is worked out again."""
        return {name: getattr(self, name) for name in _STORED} | {"asked": vars(self._asked), "settled": self._settled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = {"runtime": OURS, "runtime_options": {}} | state  # the first release had no other
        vars(self).update({name: state[name] for name in _STORED})
        if "asked" in state:
            self._asked = _Asked(**state["asked"])
        else:  # the first release's form
            is_own = state["labels"] == self.model.metadata.labels
            task = None if state["task_is_guessed"] else state["task"]
            self._asked = _Asked(task, head=None, labels=None if is_own else state["labels"])
        self._settled = state.get("settled", frozenset(SETTINGS) - self.preprocessing.guessed)
        self.feeder = Feeder(self.model, self.inputs, self.preprocessing.layout, self.preprocessing.size)
        self._choose_head(is_stored=True)
        if self.choice.doubt and state.get("task_is_guessed") and self.head == RAW:  # it keeps the task that it had
            self._asked = replace(self._asked, task=state["task"])
            self._choose_head(is_stored=True)

    def __repr__(self) -> str:
        if self.decoder:
            reading = "your decode function"
        elif self.choice.doubt:
            reading = "in doubt"
        else:
            reading = f"{self.task} by head {self.head!r}" if self.choice.head else RAW
            reading += " (guess)" if self.choice.is_guess else ""
        return f"<Pipeline of {self.model.name!r}: {reading}, {len(self.labels)} labels, {self.preprocessing}>"

    def _choose_head(self, *, is_stored: bool = False) -> Evidence:
        """Set `choice`, and `labels` as that head numbers its classes.

        Labels that do not fit are an error at once if the user has just given them, and otherwise on the first picture.
        """
        labels = self.model.metadata.labels if self._asked.labels is None else self._asked.labels
        evidence = Evidence(self.model, self.feeder, labels)
        self.choice: Choice = choose_head(evidence, self._asked.task, self._asked.head)
        self.labels = labels
        self._notes = [self.choice.note] if self.choice.note else []
        if self.decoder is None and self.choice.match and self.choice.match.classes:
            try:
                self.labels, self._notes = line_up(labels, self.choice.match.classes)
            except InputError as problem:
                if self._asked.labels is not None and not is_stored:
                    raise
                whose = "the file's own" if self._asked.labels is None else "the stored"
                self.choice = replace(self.choice, doubt=f"{whose} labels do not fit: {problem}")
        return evidence

    def _choose_preprocessing(self, evidence: Evidence, settings: dict[str, Any]) -> Preprocessing:
        likeliest = next(iter(self.choice.fitting), None) if self.choice.doubt else None
        return choose_preprocessing(evidence, self.choice.head or likeliest, settings)

    def _check_settled(self) -> None:
        if self.choice.doubt and self.decoder is None:
            raise InputError(self.choice.doubt)

    def _raw(self, prepared: Prepared, outputs: Mapping[str, Array]) -> Prediction:
        self._check_settled()
        if has_nan(outputs.values()):
            raise NaNError("the outputs hold NaN; pipeline.run names the first node that makes one")
        return Prediction(
            image=prepared.image,
            tensor=self.feeder.signature.from_feed(prepared.feeds[self.feeder.main.name]),
            preprocessing=self.preprocessing,
            outputs=dict(outputs),
            values=tuple(dequantized(outputs[info.name], info.quant) for info in self.model.outputs),
            labels=self.labels,
            feeds=prepared.feeds,
            frame=prepared.frame,
        )

    def _read(self, raw: Prediction) -> Prediction:
        result = self.decoder(raw) if self.decoder else self._read_with_head(raw)
        if isinstance(result, Detections):
            return result.with_thresholds(self.min_score, self.max_overlap)
        return result if isinstance(result, Prediction) else Custom.of(raw, result)

    def _read_with_head(self, raw: Prediction) -> Prediction:
        head = self.choice.head
        match = self.choice.match
        raw = raw.noting(*self._notes)
        if head is None or match is None:
            return raw
        try:
            return match.read(replace(raw, head=head.name, evidence=match.why))
        except MisfitError as problem:
            message = f"the outputs cannot be read as {self.task}: {problem}. Pass another head=, or decode="
            if self.choice.is_guess:
                return raw.noting(message)
            raise InputError("\n".join([f"{message}. They are:", *raw.lines()])) from problem


def explainer_of(pipeline: Pipeline, prepared: Prepared) -> Explainer:
    """Runs the model once."""
    signature = pipeline.feeder.signature

    def rerun(tensor: Array) -> Prediction:
        changed = Prepared(prepared.image, prepared.feeds | {signature.name: signature.to_feed(tensor)})
        return pipeline.decode(changed, pipeline.run(changed))

    decoding = Decoding(pipeline._raw(prepared, pipeline.run(prepared)), pipeline._read)
    return Explainer(pipeline.model, pipeline.session, signature, decoding, rerun)


def compile_options(pipeline: Pipeline) -> dict[str, Any]:
    """The arguments with which `Model.compile` makes the pipeline's session."""
    return {
        name: getattr(pipeline, name) for name in ("backends", "threads", "precision", "runtime", "runtime_options")
    }


def metadata_of(pipeline: Pipeline) -> Metadata:
    """The model's metadata, with all that a file can record of the pipeline. A doubt about the head stays open."""
    head = "" if pipeline.choice.doubt else pipeline.head
    return replace(
        pipeline.model.metadata,
        labels=pipeline.labels,
        image=hints_of(pipeline.preprocessing),
        task=pipeline.task,
        head=RAW if pipeline.decoder else head,
        min_score=pipeline.min_score,
        max_overlap=pipeline.max_overlap,
    )


def _given_labels(given: Labels | None) -> tuple[str, ...] | None:
    if isinstance(given, str | os.PathLike):
        return tuple(read_labels(given))
    if isinstance(given, Mapping):
        raise InputError("labels are a list of names by class, or the path of a file; not a dict")
    return None if given is None else tuple(map(str, given))
