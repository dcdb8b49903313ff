"""Run a graph that was cut from a model or put together here, and turn one into a model of its own."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace

from workbench import ops
from workbench.formats.files import ModelFile
from workbench.formats.onnx.read import source_graph
from workbench.formats.onnx.write import _translate
from workbench.graph.graph import Graph, needed
from workbench.graph.source import SourceGraph, SourceTensor, arrange
from workbench.model import Model
from workbench.passes.specialise import shape_inputs
from workbench.passes.transposes import cancel_transposes
from workbench.runtime.plan import Plan
from workbench.runtime.session import Session
from workbench.tensors.types import Array

CHANNELS_FIRST = "/nchw"  # after the name of a tensor that its author had channels last


class Part:
    """A graph that runs with a session's backends, precision and packed weights. It keeps its latest plan."""

    def __init__(self, session: Session, graph: Graph) -> None:
        self._session, self._graph, self._shape_inputs = session, graph, shape_inputs(graph)
        self._latest: tuple[Hashable, Plan] | None = None

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        shapes, values = [array.shape for array in arrays], {at: arrays[at] for at in self._shape_inputs}
        key = (*shapes, *(array.tobytes() for array in values.values()))
        with self._session._lock:
            self._session._check_open()
            if self._latest is None or self._latest[0] != key:
                self._latest = key, self._session._planner.plan(self._graph, shapes, values)
            return list(self._session._execution(self._latest[1], arrays).run())


def model_of(session: Session) -> Model:
    return Model(session._planner.source)


def outputs_of(session: Session) -> tuple[str, ...]:
    return session._graph.output_names


def without_transposes(graph: Graph) -> Graph:
    """`cancel_transposes`, with each tensor that is now channels first named after the one that it replaces."""
    named = tuple(y for node in graph.nodes for y in node.outputs if y.name)
    names = tuple(y.name for y in named)
    watched = cancel_transposes(replace(graph, outputs=named + graph.outputs, output_names=names + graph.output_names))
    for name, y in zip(names, watched.outputs, strict=False):
        if y.producer is not None and y.producer.op == ops.TO_CHANNELS_LAST:
            (x,) = y.producer.inputs
            x.name = x.name or name + CHANNELS_FIRST
    outputs = watched.outputs[len(named) :]
    return Graph(needed(watched.nodes, outputs), watched.inputs, outputs, graph.output_names)


def as_model(graph: Graph, like: SourceGraph) -> Model:
    """The graph in ONNX's words, with the name, the metadata and the names of open sizes that `like` has."""
    with warnings.catch_warnings(action="ignore"):  # about the saved file, and none is saved here
        proto, weights = _translate(without_transposes(graph), like.name, like.tensors)
    source = source_graph(proto, ModelFile(b""))
    tensors = {name: SourceTensor.weight(x.constant.array()) for name, x in weights.items() if x.constant is not None}
    for name in {*source.inputs, *source.outputs} & {*like.tensors} & {*source.tensors}:
        tensors[name] = replace(source.tensors[name], size_names=like.tensors[name].size_names)
    inputs = tuple(name for name in source.inputs if name not in weights)
    tensors = {**source.tensors, **tensors}
    return Model(arrange(replace(source, name=like.name, tensors=tensors, inputs=inputs, metadata=like.metadata)))
