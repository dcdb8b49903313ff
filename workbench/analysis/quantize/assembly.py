"""Turn a graph that was put together here into a model of its own."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench import ops
from workbench.formats.files import ModelFile
from workbench.formats.onnx.read import source_graph
from workbench.formats.onnx.write import translate
from workbench.graph.graph import Graph, Node, needed
from workbench.graph.metadata import KEPT_FLOAT_KEY, QUANTIZATION_KEY
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor, arrange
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


def as_model(graph: Graph, like: SourceGraph, kind: str, notes: Mapping[str, str] | None = None) -> Model:
    """The graph in ONNX's words, with the metadata and the names of open sizes that `like` has.

    It is named after `like` and its `kind`, as "net_int8" is, so that tables and charts tell the two apart.
    What `like` says of its quantization does not hold for another graph, so `notes` take its place.
    """
    title = f"{like.name.removesuffix(f'_{kind}')}_{kind}"
    with warnings.catch_warnings(action="ignore"):  # about the saved file, and none is saved here
        proto, weights = translate(without_transposes(graph), title, like)
    source = source_graph(proto, ModelFile(b""))
    tensors = {name: SourceTensor.weight(x.constant.array()) for name, x in weights.items() if x.constant is not None}
    for name in {*source.inputs, *source.outputs} & {*like.tensors} & {*source.tensors}:
        tensors[name] = replace(source.tensors[name], size_names=like.tensors[name].size_names)
    inputs = tuple(name for name in source.inputs if name not in weights)
    tensors = {**source.tensors, **tensors}
    outdated = (QUANTIZATION_KEY, KEPT_FLOAT_KEY)
    properties = {key: text for key, text in like.metadata.properties.items() if key not in outdated}
    metadata = replace(like.metadata, properties={**properties, **(notes or {})})
    return Model(
        arrange(
            replace(source, name=title, tensors=tensors, inputs=inputs, metadata=metadata, signature=like.signature)
        )
    )


def serving(like: SourceGraph, serves: Mapping[str, Sequence[Node]], names: Mapping[Node, str]) -> SourceGraph:
    """With a node for each new name, in the modules that the nodes which it serves have in common."""
    originals = {node.name: node for node in like.nodes}

    def original(node: Node) -> SourceNode:
        first = originals.get(names[node]) or originals[node.origin[-1]]
        last = originals[node.origin[-1]]
        is_folded = (
            isinstance(node.op, ops.Convolution)
            and last.modules
            and last.module not in {path for path, _ in first.modules}
        )
        return replace(first, folded=last.modules[-1]) if is_folded else first

    nodes = []
    for name, served in serves.items():
        sources = [original(node) for node in served if node.origin[-1] in originals]
        if sources:
            modules = tuple(module for module in sources[0].modules if all(module in each.modules for each in sources))
            folded = sources[0].folded if modules == sources[0].modules else None
            nodes.append(replace(sources[0], name=name, modules=modules, folded=folded))
    return replace(like, nodes=tuple(nodes))
