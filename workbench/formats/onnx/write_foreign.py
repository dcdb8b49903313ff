"""Writes an ONNX node that we do not lower back as it came, or as a later opset spells it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import onnx
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, version_converter

from workbench.errors import UnsupportedError
from workbench.formats.onnx.decode import Subgraph, captures_of, subgraphs
from workbench.formats.onnx.encode import node_proto, opsets_of, own_inputs, schema_of
from workbench.graph.source import SourceNode


def least_opsets(source: SourceNode) -> dict[str, int]:
    """For each domain that the node uses, the oldest version in which the node means what it does now."""
    schema = schema_of(source)
    if schema is None or schema.domain or any(isinstance(item, Subgraph) for item in source.attributes.values()):
        return opsets_of(source)
    return {"": schema.since_version}


def restored(
    source: SourceNode, inputs: Sequence[ValueInfoProto], outputs: Sequence[str], opset: int, taken: set[str]
) -> list[NodeProto]:
    """The nodes that compute `outputs` from `inputs`, which list no absent ones. Inner names avoid and join `taken`."""
    given = (end.name for end in inputs)
    results = iter(outputs)
    own = len(own_inputs(source))
    wired = [name and next(given) for name in source.inputs]
    proto = node_proto(source, wired[:own], [name and next(results) for name in source.outputs])
    ends = [*{end.name: end for end in inputs}.values()], [ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph([proto], "foreign", *ends)
    for body in subgraphs(graph):
        rename_within(body, dict(zip(captures_of(source.attributes), wired[own:], strict=True)), taken)
    if "." in source.op_type or least_opsets(replace(source, version=opset)) == least_opsets(source):
        return list(graph.node)
    return _converted(graph, source, opset, taken)


def _converted(graph: GraphProto, source: SourceNode, opset: int, taken: set[str]) -> list[NodeProto]:
    if source.op_type == "Scan" and source.version == 8:  # the converter drops its batch axis without a word
        raise UnsupportedError("the Scan of opset 8 has no counterpart in later ones")
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*pair) for pair in opsets_of(source).items()])
    try:
        new = version_converter.convert_version(model, opset).graph
    except (RuntimeError, ValueError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as problem:
        raise UnsupportedError(f"it cannot be moved from opset {source.version} to {opset}: {problem}") from problem
    added = set(filter(None, _defined(new))) - set(_defined(graph))
    names = {name: fresh_name(f"{graph.output[0].name}/{name}", taken) for name in sorted(added)}
    nodes = [*(helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in new.initializer), *new.node]
    for node in nodes:
        _rewire(node, names)
    return nodes


def rename_within(graph: GraphProto, outer: Mapping[str, str], taken: set[str]) -> None:
    """Follow the new names of the tensors around a subgraph, and keep its own from hiding any of them."""
    own = dict.fromkeys(filter(None, _defined(graph)))
    names = {**outer, **{name: fresh_name(name, taken) for name in own}}
    sparse = (item.values for item in graph.sparse_initializer)
    named: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for item in (*named, *sparse):
        item.name = names.get(item.name, item.name)
    for node in graph.node:
        _rewire(node, names)
    for inner in subgraphs(graph):
        rename_within(inner, names, taken)


def _defined(graph: GraphProto) -> Iterator[str]:
    yield from (item.name for item in graph.input)
    yield from (item.name for item in graph.initializer)
    yield from (item.values.name for item in graph.sparse_initializer)
    yield from (name for node in graph.node for name in node.output)


def _rewire(node: NodeProto, names: Mapping[str, str]) -> None:
    for side in (node.input, node.output):
        side[:] = [names.get(name, name) for name in side]


def fresh_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
