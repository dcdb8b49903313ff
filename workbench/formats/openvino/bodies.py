"""The graphs inside If, Loop and TensorIterator layers, and the maps from a layer's ports to theirs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias
from xml.etree.ElementTree import Element

from workbench.errors import require
from workbench.graph.source import Body, SourceGraph, SourceNode

# From an element that has layers and edges: its graph, and the tensor of each Parameter and Result layer, by its id.
ReadGraph: TypeAlias = Callable[[Element], tuple[SourceGraph, dict[str, str]]]


def with_bodies(node: SourceNode, layer: Element, read: ReadGraph) -> SourceNode:
    """A body's outputs are put in this order: those of the layer, those of the back edges, the loop's condition."""
    if node.op_type == "If":
        return replace(node, bodies=tuple(_branch(node, layer, side, read) for side in ("then", "else")))
    if node.op_type not in ("Loop", "TensorIterator"):
        return node
    graph, tensors = read(_child(layer, "body"))
    ports = _child(layer, "port_map")
    inputs = ports.findall("input")
    outputs = _outputs(node, ports)
    edges = layer.findall("back_edges/edge")
    conditions = ports.findall("output[@purpose='execution_condition']")[:1]
    parameters = [port.attrib["internal_layer_id"] for port in inputs]
    results = [port.attrib["internal_layer_id"] for port in outputs]
    more = [*(edge.attrib["from-layer"] for edge in edges), *(port.attrib["internal_layer_id"] for port in conditions)]
    graph = replace(graph, inputs=_named(parameters, tensors), outputs=_named([*results, *more], tensors))
    gives = (*range(len(outputs)), *[None] * len(more))
    back_edges = tuple(parameters.index(edge.attrib["to-layer"]) for edge in edges)
    carries = (*[None] * len(outputs), *back_edges, *[None] * len(conditions))
    attributes = {"back_edges": back_edges, "sliced_inputs": _slices(inputs), "joined_outputs": _slices(outputs)}
    body = Body("body", graph, tuple(_feed(node, port) for port in inputs), gives, repeats=True, carries=carries)
    return replace(node, attributes={**node.attributes, **attributes}, bodies=(body,))


def _branch(node: SourceNode, layer: Element, side: str, read: ReadGraph) -> Body:
    graph, tensors = read(_child(layer, f"{side}_body"))
    ports = _child(layer, f"{side}_port_map")
    inputs = ports.findall("input")
    outputs = _outputs(node, ports)
    parameters, results = ([port.attrib["internal_layer_id"] for port in each] for each in (inputs, outputs))
    graph = replace(graph, inputs=_named(parameters, tensors), outputs=_named(results, tensors))
    return Body(side, graph, tuple(_feed(node, port) for port in inputs), tuple(range(len(outputs))))


def _child(layer: Element, tag: str) -> Element:
    child = layer.find(tag)
    require(child is not None, f"layer {layer.get('name')!r} has no {tag}")
    assert child is not None
    return child


def _outputs(node: SourceNode, ports: Element) -> list[Element]:
    """In the order of their ids, which some versions count from 0, and others from the number of inputs."""
    outputs = sorted((port for port in ports.findall("output") if _port_id(port) >= 0), key=_port_id)
    require(len(outputs) == len(node.outputs), f"the port map of layer {node.name!r} does not fit its outputs")
    return outputs


def _feed(node: SourceNode, port: Element) -> int | None:
    at = _port_id(port)
    require(at < len(node.inputs), f"layer {node.name!r} has no input port {at}")
    return None if at < 0 else at


def _port_id(port: Element) -> int:
    return int(port.attrib["external_port_id"])


def _named(layer_ids: Sequence[str], tensors: dict[str, str]) -> tuple[str, ...]:
    require(tensors.keys() >= set(layer_ids), "a port map names a layer that is no Parameter or Result of its body")
    return tuple(tensors[each] for each in layer_ids)


def _slices(ports: Sequence[Element]) -> tuple[int, ...]:
    """The fields of each port's `Slices`, one port after another."""
    usual = {"axis": 0, "start": 0, "end": -1, "stride": 1, "part_size": 1}
    sliced = ((at, port) for at, port in enumerate(ports) if "axis" in port.attrib)
    return tuple(number for at, port in sliced for number in (at, *(int(port.get(*pair)) for pair in usual.items())))
