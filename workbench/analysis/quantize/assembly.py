"""Turn a graph that was put together here into a model of its own."""

import warnings
from dataclasses import replace

from workbench import ops
from workbench.formats.files import ModelFile
from workbench.formats.onnx.read import source_graph
from workbench.formats.onnx.write import translate
from workbench.graph.graph import Graph, needed
from workbench.graph.source import SourceGraph, SourceTensor, arrange
from workbench.model import Model
from workbench.passes.transposes import cancel_transposes

CHANNELS_FIRST = "/nchw"  # after the name of a tensor that its author had channels last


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
        proto, weights = translate(without_transposes(graph), like.name, like)
    source = source_graph(proto, ModelFile(b""))
    tensors = {name: SourceTensor.weight(x.constant.array()) for name, x in weights.items() if x.constant is not None}
    for name in {*source.inputs, *source.outputs} & {*like.tensors} & {*source.tensors}:
        tensors[name] = replace(source.tensors[name], size_names=like.tensors[name].size_names)
    inputs = tuple(name for name in source.inputs if name not in weights)
    tensors = {**source.tensors, **tensors}
    return Model(arrange(replace(source, name=like.name, tensors=tensors, inputs=inputs, metadata=like.metadata)))
