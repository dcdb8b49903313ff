"""Run a float model on typical inputs, and note the values of the tensors that will be rounded."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from workbench import ops
from workbench.analysis.evaluation.data import find_data
from workbench.analysis.histogram import Histogram
from workbench.analysis.parallel.spread import spread
from workbench.analysis.progress import Progress, counted
from workbench.analysis.quantize.rounding import choose_rounding, prepared
from workbench.errors import InputError
from workbench.graph.graph import Graph, needed
from workbench.model import Model
from workbench.runtime.feeds import arrays_of
from workbench.runtime.part import Part
from workbench.runtime.session import Session
from workbench.tensors.types import Array
from workbench.vision.pipeline import Pipeline
from workbench.wording import plural


@dataclass(frozen=True, repr=False)
class Calibration:
    """What was seen over `count` inputs, by tensor name. Calibrations of one model add up, and pickle.

    `levels` has, for each tensor that a convolution reads, the sum over the inputs of each channel's mean.
    """

    histograms: Mapping[str, Histogram]
    levels: Mapping[str, Array | float]
    count: int

    def __add__(self, other: "Calibration") -> "Calibration":
        if self.histograms.keys() != other.histograms.keys():
            raise InputError("these calibrations are of different models, so they cannot be added")
        merged = {name: histogram + other.histograms[name] for name, histogram in self.histograms.items()}
        levels = {name: level + other.levels[name] for name, level in self.levels.items()}
        return Calibration(merged, levels, self.count + other.count)

    def __repr__(self) -> str:
        return f"<Calibration of {len(self.histograms)} tensors on {plural(self.count, 'input')}>"


def calibrate(model: Model | Pipeline, inputs: Any, *, client: Any = None, progress: Progress = True) -> Calibration:
    """The first half of `wb.quantize`, with the same arguments: statistics that it takes in place of the inputs.

    They add up with `+` and pickle, so they can be gathered in pieces. One input and its tensors are held at a time.
    """
    network = model_in(model)
    graph, convolved = _watched(network)
    total = Calibration(dict.fromkeys(graph.output_names, Histogram()), dict.fromkeys(convolved, 0.0), 0)
    if client is not None:
        # A task is sent a little later, by when a generator may have reused its buffer.
        copies = ([array.copy() for array in arrays] for arrays in _arrays(model, inputs, progress))
        with spread(partial(_worker_observer, network), client) as workers:
            return sum(workers.map(operator.call, copies), total)
    with network.compile(threads=model.session.threads if isinstance(model, Pipeline) else None) as session:
        return sum(map(_observer(session, graph, convolved), _arrays(model, inputs, progress)), total)


def model_in(given: Model | Pipeline) -> Model:
    if not isinstance(given, Model | Pipeline):
        raise InputError(f"quantizing needs a model or a pipeline, not a {type(given).__name__}; see wb.load")
    return given.model if isinstance(given, Pipeline) else given


def _watched(network: Model) -> tuple[Graph, set[str]]:
    """The graph whose outputs are the tensors that will be rounded, and those of them that a convolution reads."""
    graph = prepared(network)
    tensors = tuple(choose_rounding(graph).ranges)
    if not tensors:
        raise InputError(f"{network.name!r} has no float convolution or matrix product with weights to quantize")
    names = tuple(x.name for x in tensors)
    convolved = {node.inputs[0].name for node in graph.nodes if isinstance(node.op, ops.Conv)} & {*names}
    return replace(graph, nodes=needed(graph.nodes, tensors), outputs=tensors, output_names=names), convolved


def _observer(session: Session, graph: Graph, convolved: set[str]) -> Callable[[list[Array]], Calibration]:
    run = Part(session, graph)
    return lambda arrays: _observed(dict(zip(graph.output_names, run(arrays), strict=True)), convolved)


def _worker_observer(network: Model, threads: int) -> Callable[[list[Array]], Calibration]:
    return _observer(network.compile(threads=threads), *_watched(network))


def _observed(tensors: Mapping[str, Array], convolved: Iterable[str]) -> Calibration:
    def means(x: Array) -> Array | float:
        with np.errstate(invalid="ignore"):  # the histogram reports infinities
            return x.mean((0, *range(2, x.ndim)), np.float64) if x.size else 0.0

    histograms = {name: Histogram.of(x) for name, x in tensors.items()}
    return Calibration(histograms, {name: means(tensors[name]) for name in convolved}, 1)


def _arrays(model: Model | Pipeline, inputs: Any, progress: Progress) -> Iterator[list[Array]]:
    if isinstance(inputs, str | PathLike):
        if not isinstance(model, Pipeline):
            raise InputError("pictures need preprocessing; pass wb.Pipeline(model) in place of the model")
        found = find_data(inputs)
        inputs = [found.folder / name for name in found.labels]
    elif isinstance(inputs, Mapping) or (isinstance(inputs, np.ndarray) and not _is_stack_of_pictures(model, inputs)):
        inputs = [inputs]
    elif not isinstance(inputs, Iterable):
        raise InputError(f"inputs must be an iterable of the model's inputs, not a {type(inputs).__name__}")
    for number, item in enumerate(counted(inputs, "Calibrating", progress), 1):
        try:
            if isinstance(model, Pipeline):
                yield arrays_of(model.preprocess(item).feeds, model.model.graph.inputs)
            else:
                yield arrays_of(item, model.graph.inputs)
        except InputError as problem:
            among = f" of {len(inputs)}" if isinstance(inputs, Sized) else ""
            raise InputError(f"calibration input {number}{among}: {problem}") from problem


def _is_stack_of_pictures(model: Model | Pipeline, array: Array) -> bool:
    return isinstance(model, Pipeline) and (array.ndim == 4 or (array.ndim == 3 and array.shape[-1] > 4))
