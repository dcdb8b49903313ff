"""Run a float model on typical inputs, and note the values of the tensors that will be rounded."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial, reduce
from hashlib import sha256
from os import PathLike
from typing import Any

import numpy as np

from workbench.analysis.histogram import Histogram
from workbench.analysis.parallel.spread import spread
from workbench.analysis.pictures import pictures_in
from workbench.analysis.progress import Progress, counted
from workbench.analysis.quantize.rounding import choose_rounding, prepared
from workbench.errors import InputError
from workbench.graph.graph import Graph, needed
from workbench.model import Model
from workbench.runtime.feeds import arrays_of
from workbench.runtime.part import Part
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.vision.frames.sources import clip_of
from workbench.vision.pipeline import Pipeline
from workbench.wording import plural

MOST_SAMPLES = 8
SAMPLE_BYTES = 4 << 20  # a larger batch is cut down to this, for a sample


@dataclass(frozen=True, eq=False)
class Sample:
    """An input that is kept, with what was seen on it alone."""

    digest: bytes
    arrays: Sequence[Array]
    seen: "Calibration"


@dataclass(frozen=True, repr=False)
class Calibration:
    """What was seen over `count` inputs, by tensor name. Calibrations of one model add up, and pickle.

    For each tensor that a product reads, `levels` has the sum over the inputs of each channel's mean, and `extremes`
    each channel's least and greatest value. `samples` are the few inputs with the lowest digests, so their choice does
    not depend on the order of adding. `rest` is what was seen on all the others.
    """

    histograms: Mapping[str, Histogram]
    levels: Mapping[str, Array | float]
    count: int
    extremes: Mapping[str, tuple[Array, Array]] | None = None
    samples: tuple[Sample, ...] = ()
    rest: "Calibration | None" = None

    def __add__(self, other: "Calibration") -> "Calibration":
        samples = sorted([*self.samples, *other.samples], key=lambda sample: sample.digest)
        rests = [each.rest if each.samples else each for each in (self, other)]
        rest = _merged([*filter(None, rests), *(sample.seen for sample in samples[MOST_SAMPLES:])])
        total = _merged([self, other])
        assert total is not None
        return replace(total, samples=tuple(samples[:MOST_SAMPLES]), rest=rest)

    def without(self, count: int) -> "Calibration":
        """As if the first few samples had not been among the inputs."""
        samples = self.samples[count:]
        total = _merged([*filter(None, [self.rest]), *(sample.seen for sample in samples)]) if count else self
        assert total is not None
        return replace(total, samples=samples, rest=self.rest)

    def __getstate__(self) -> dict[str, Any]:
        """People pass statistics on to those who may not see their pictures, so a pickle has no sample."""
        return vars(self) | {"samples": (), "rest": None}

    def __repr__(self) -> str:
        return f"<Calibration of {len(self.histograms)} tensors on {plural(self.count, 'input')}>"


def _merged(parts: Sequence[Calibration]) -> Calibration | None:
    """The statistics alone, for the tensors that all the parts have."""
    if not parts:
        return None
    fewest = min((part.histograms.keys() for part in parts), key=len)
    if not all(fewest <= part.histograms.keys() for part in parts):
        raise InputError("these calibrations are of different models, so they cannot be added")
    histograms = {name: reduce(operator.add, (part.histograms[name] for part in parts)) for name in fewest}
    shared = set.intersection(*({*part.levels} for part in parts))
    levels = {name: sum(part.levels[name] for part in parts) for name in shared}
    extremes: dict[str, tuple[Array, Array]] = {}
    for part in parts:
        for name, (lows, highs) in (part.extremes or {}).items():
            least, greatest = extremes.get(name, (lows, highs))
            extremes[name] = np.minimum(least, lows), np.maximum(greatest, highs)
    is_whole = all(part.extremes is not None for part in parts)
    return Calibration(histograms, levels, sum(part.count for part in parts), extremes if is_whole else None)


def calibrate(model: Model | Pipeline, inputs: Any, *, client: Any = None, progress: Progress = True) -> Calibration:
    """The first half of `wb.quantize`, with the same arguments: statistics that it takes in place of the inputs.

    They add up with `+` and pickle, so they can be gathered in pieces. A pickle holds none of the inputs.
    """
    network = model_in(model)
    graph, axes = _watched(network)
    total = Calibration(dict.fromkeys(graph.output_names, Histogram()), dict.fromkeys(axes, 0.0), 0, {})
    if client is not None:
        # A task is sent a little later, by when a generator may have reused its buffer.
        copies = ([array.copy() for array in arrays] for arrays in _arrays(model, inputs, progress))
        with spread(partial(_worker_observer, network), client) as workers:
            return sum(map(_of_one, workers.map(operator.call, copies)), total)
    with network.compile(threads=model.session.threads if isinstance(model, Pipeline) else None) as session:
        samples = map(_observer(session, graph, axes), _arrays(model, inputs, progress))
        return sum(map(_of_one, samples), total)


def _of_one(sample: Sample) -> Calibration:
    return replace(sample.seen, samples=(sample,))


def model_in(given: Model | Pipeline) -> Model:
    if not isinstance(given, Model | Pipeline):
        raise InputError(f"quantizing needs a model or a pipeline, not a {type(given).__name__}; see wb.load")
    return given.model if isinstance(given, Pipeline) else given


def _watched(network: Model) -> tuple[Graph, dict[str, int]]:
    """The graph whose outputs are the tensors that will be rounded, and the channel axis of each product's input."""
    graph = prepared(network)
    rounding = choose_rounding(graph)
    tensors = tuple(rounding.ranges)
    if not tensors:
        where = " outside its branches and loops, which stay in float" if network.source.holders else ""
        raise InputError(f"{network.name!r} has no float convolution or matrix product with weights to quantize{where}")
    names = tuple(x.name for x in tensors)
    axes = {x.name: axis for x, axis in rounding.channel_axes.items()}
    return replace(graph, nodes=needed(graph.nodes, tensors), outputs=tensors, output_names=names), axes


def _observer(session: Session, graph: Graph, axes: Mapping[str, int]) -> Callable[[list[Array]], Sample]:
    run = Part(session, graph)

    def observe(arrays: list[Array]) -> Sample:
        seen = _observed(dict(zip(graph.output_names, run(arrays), strict=True)), axes)
        kept = _sample_of(graph, arrays)
        digest = sha256(b"".join(x.tobytes() for x in kept if not x.dtype.hasobject)).digest()
        return Sample(digest, kept, seen)

    return observe


def _worker_observer(network: Model, threads: int) -> Callable[[list[Array]], Sample]:
    return _observer(network.compile(threads=threads), *_watched(network))


def _observed(tensors: Mapping[str, Array], axes: Mapping[str, int]) -> Calibration:
    levels: dict[str, Array | float] = dict.fromkeys(axes, 0.0)
    extremes = {}
    for name, axis in axes.items():
        if (x := tensors[name]).size:
            others = tuple(other for other in range(x.ndim) if other != axis % x.ndim)
            with np.errstate(invalid="ignore"):  # the histogram reports infinities
                levels[name] = x.mean(others, np.float64)
            extremes[name] = x.min(others), x.max(others)
    return Calibration({name: Histogram.of(x) for name, x in tensors.items()}, levels, 1, extremes)


def _sample_of(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    """A copy, which for a large batch of pictures has only the first few."""
    is_batch = len(arrays) == 1 and arrays[0].ndim == 4 and (graph.inputs[0].shape or (None,))[0] is None
    if is_batch and arrays[0].nbytes > SAMPLE_BYTES:
        return [arrays[0][: max(SAMPLE_BYTES // arrays[0][0].nbytes, 1)].copy()]
    return [x.copy() for x in arrays]


def _arrays(model: Model | Pipeline, inputs: Any, progress: Progress) -> Iterator[list[Array]]:
    if isinstance(model, Pipeline):
        inputs = pictures_in(inputs)
    elif isinstance(inputs, str | PathLike):
        raise InputError("pictures need preprocessing; pass wb.Pipeline(model) in place of the model")
    elif isinstance(inputs, Mapping | np.ndarray):
        inputs = [inputs]
    elif not isinstance(inputs, Iterable):
        raise InputError(f"inputs must be an iterable of the model's inputs, not a {type(inputs).__name__}")
    for number, item in enumerate(counted(inputs, "Calibrating", progress), 1):
        try:
            if isinstance(model, Pipeline):
                for _, pixels in clip_of(item, number - 1).frames():  # each frame of a video or an animation counts
                    yield arrays_of(model.preprocess(pixels).feeds, model.model.graph.inputs)
            else:
                yield arrays_of(item, model.graph.inputs)
        except InputError as problem:
            among = f" of {len(inputs)}" if isinstance(inputs, Sized) else ""
            raise InputError(f"calibration input {number}{among}: {problem}") from problem
