"""From the `.xml` and `.bin` to a source graph. Parameter, Const and Result layers become tensors, not nodes."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element, ParseError, XMLPullParser, fromstring

import numpy as np

from workbench.errors import ModelError, UnsupportedError, require
from workbench.formats.files import ModelFile
from workbench.formats.openvino.bodies import with_bodies
from workbench.formats.openvino.dialect import DTYPES, HALVES
from workbench.formats.openvino.hints import read_metadata
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor, unique_names
from workbench.limits import MAX_NESTING, at_most
from workbench.tensors.types import FLOAT32, OBJECT, Array, Shape, TensorType

Port: TypeAlias = tuple[str, str]  # the ids of a layer and of one of its ports

_VERSIONS = (10, 11)
_NIBBLES = (DTYPES["i4"], DTYPES["u4"])
# The attributes that are lists even when they hold one number, or none.
_LISTS = re.compile(
    r"strides|dilations|kernel|pads_(begin|end)|output_padding|\w*mask|stride|(reduction_)?axes|anchors|width|height"
    r"|(min|max|fixed)_size|(aspect|fixed)_ratio|density|variance|activations(_alpha|_beta)?"
)


@dataclass(frozen=True)
class Layer:
    id: str
    name: str
    type: str
    element: Element
    data: dict[str, str]
    inputs: list[Element]
    outputs: list[Element]

    @classmethod
    def of(cls, element: Element) -> "Layer":
        data = element.find("data")
        head = element.attrib["id"], element.get("name", ""), element.attrib["type"]
        ports = element.findall("input/port"), element.findall("output/port")
        return cls(*head, element, {} if data is None else data.attrib, *ports)

    def port(self, port: Element) -> Port:
        return self.id, port.attrib["id"]


def recognises(data: bytes) -> bool:
    parser: XMLPullParser[Element] = XMLPullParser(["start"])
    try:
        parser.feed(data[:4096])
        return getattr(next(parser.read_events())[-1], "tag", "") == "net"
    except (ParseError, StopIteration, LookupError, ValueError):  # the last two are for an encoding that is unknown
        return False


def read(file: ModelFile) -> SourceGraph:
    try:
        return _network(fromstring(file.data), file)
    except ParseError as problem:
        raise ModelError(f"its XML is cut short or damaged ({problem}); fetch it again") from problem
    except KeyError as problem:
        raise ModelError(f"its XML is damaged: a layer, port or edge has no {problem} attribute") from problem
    except ValueError as problem:
        raise ModelError(f"its XML is damaged: {problem}") from problem


def _network(net: Element, file: ModelFile) -> SourceGraph:
    version = int(net.get("version", 0))
    if version not in _VERSIONS:
        raise UnsupportedError(f"it is OpenVINO IR version {version}; convert the model again to version 10 or 11")
    weights = cache(lambda: file.weights_file(f"{file.stem}.bin"))  # a model without weights needs no such file
    graph, _ = _graph(net, version, weights, depth=0)
    if weights.cache_info().currsize:
        file.check_all_used(f"{file.stem}.bin", len(weights()), _end_of_weights(net))
    return replace(graph, name=net.get("name") or file.stem, metadata=read_metadata(net))


def _graph(net: Element, version: int, weights: Callable[[], bytes], depth: int) -> tuple[SourceGraph, dict[str, str]]:
    """The network or a body, and the tensor of each of its Parameter and Result layers, by the layer's id."""
    at_most(MAX_NESTING, depth, "levels of subgraphs")
    layers = [Layer.of(element) for element in net.iterfind("layers/layer")]
    require(len({layer.id for layer in layers}) == len(layers), "two layers have the same id")
    feeds = _feeds(net, layers)
    results = [layer for layer in layers if layer.type == "Result"]
    require(results and all(layer.inputs for layer in results), "it has no Result layer, or one with no input")
    names = _tensor_names(layers, {feeds[layer.id][0]: layer for layer in results}, version)
    ranked = not any(layer.type == "Parameter" and layer.data["shape"] == "..." for layer in layers)

    nodes = []
    tensors = {}
    inputs = dict[str, str]()
    for layer in layers:
        outputs = tuple(names[layer.port(port)] for port in layer.outputs)
        types = [_port_type(port, ranked) for port in layer.outputs]
        if layer.type in ("Parameter", "Const"):
            require(len(outputs) == 1, f"{layer.type} layer {layer.name!r} must have one output")
            types = [TensorType(DTYPES.get(layer.data["element_type"].lower(), OBJECT), _shape(layer.data["shape"]))]
        if layer.type == "Const" and types[0].dtype != OBJECT:
            tensors[outputs[0]] = SourceTensor.weight(_constant(layer, types[0], weights))
            continue
        if version == 10:  # whose half precision is only a way to store weights: OpenVINO takes and gives float32
            types = [replace(kind, dtype=FLOAT32) if kind.dtype in HALVES else kind for kind in types]
        tensors.update(zip(outputs, map(SourceTensor, types), strict=True))
        if layer.type == "Parameter":
            inputs[layer.id] = outputs[0]
        elif layer.type != "Result":
            node = _node(layer, tuple(names[port] for port in feeds[layer.id]), outputs)
            nodes.append(with_bodies(node, layer.element, lambda body: _graph(body, version, weights, depth + 1)))
    ends = {layer.id: names[feeds[layer.id][0]] for layer in results}
    graph = SourceGraph("", f"OpenVINO IR v{version}", tuple(nodes), tensors, (*inputs.values(),), (*ends.values(),))
    return graph, inputs | ends


def _end_of_weights(net: Element) -> int:
    spans = (data.attrib for data in net.iterfind(".//layer[@type='Const']/data"))
    return max(int(span.get("offset", 0)) + int(span.get("size", 0)) for span in spans)


def _feeds(net: Element, layers: list[Layer]) -> dict[str, list[Port]]:
    """For each layer, the output ports that its inputs are wired to."""
    edges = [edge.attrib for edge in net.iterfind("edges/edge")]
    sources = {(edge["to-layer"], edge["to-port"]): (edge["from-layer"], edge["from-port"]) for edge in edges}
    existing = {layer.port(port) for layer in layers for port in layer.outputs}
    for layer in layers:
        for port in map(layer.port, layer.inputs):
            require(sources.get(port) in existing, f"no edge leads from an output to port {port[1]} of {layer.name!r}")
    return {layer.id: [sources[layer.port(port)] for port in layer.inputs] for layer in layers}


def _tensor_names(layers: list[Layer], results: dict[Port, Layer], version: int) -> dict[Port, str]:
    """A port may have many names or none. The model's inputs and outputs choose first, and weights last."""
    ports = [(layer, index, port) for layer in layers for index, port in enumerate(layer.outputs)]
    wanted: list[tuple[int, Port, str]] = []
    for layer, index, port in ports:
        own = layer.name if len(layer.outputs) == 1 else f"{layer.name}.{index}"
        listed = _names(port.get("names", ""))
        result = results.get(layer.port(port))
        if result is not None:
            listed = _names(result.element.get("output_names", "")) or listed
        outer = result is not None or layer.type == "Parameter"
        by_layer = own in listed or not listed or (version == 10 if outer else layer.type == "Const")
        turn = 0 if outer else 2 if layer.type == "Const" else 1
        wanted.append((turn, layer.port(port), (own if by_layer else listed[0]) or f"layer_{layer.id}"))
    wanted.sort(key=lambda entry: entry[0])
    return dict(zip((port for _, port, _ in wanted), unique_names(name for *_, name in wanted), strict=True))


def _names(text: str) -> list[str]:
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name]


def _node(layer: Layer, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> SourceNode:
    attributes = {name: _attribute(name, text) for name, text in layer.data.items()}
    opset = re.fullmatch(r"opset(\d+)", layer.element.get("version", ""))
    return SourceNode(layer.name, layer.type, inputs, outputs, attributes, "openvino", int(opset[1]) if opset else 0)


def _attribute(name: str, text: str) -> Any:
    return tuple(map(_scalar, _items(text))) if _LISTS.fullmatch(name) else _scalar(text)


def _items(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, text.split(",")))


def _scalar(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _shape(text: str) -> Shape | None:
    """As in `1,3,?,-1,32..640`, where the last three are open, or `...` for an unknown rank."""
    return None if text == "..." else tuple(map(_size, _items(text)))


def _size(text: str) -> int | None:
    return None if text == "?" or ".." in text or int(text) < 0 else int(text)


def _port_type(port: Element, ranked: bool) -> TensorType:
    """A port lists no sizes both for a scalar and for an unknown rank."""
    shape = tuple(_size(dim.text or "") for dim in port.iterfind("dim"))
    return TensorType(DTYPES.get(port.get("precision", "").lower(), OBJECT), shape if shape or ranked else None)


def _constant(layer: Layer, kind: TensorType, weights: Callable[[], bytes]) -> Array:
    require(kind.is_static, f"weight {layer.name!r} has an open size")
    offset = int(layer.data["offset"])
    size = int(layer.data["size"])
    data = weights()
    needed = math.ceil(kind.size / 2) if kind.dtype in _NIBBLES else kind.nbytes
    require(offset >= 0 and size >= needed, f"weight {layer.name!r} is {kind}, but has {size} bytes at {offset}")
    require(
        offset + needed <= len(data),
        f"its .bin file is cut short, or is another model's: it has {len(data):,} bytes, "
        f"and weight {layer.name!r} ends at byte {offset + needed:,}; fetch it again",
    )
    raw = np.frombuffer(data, np.uint8, needed, offset)
    if kind.dtype in _NIBBLES:  # two to a byte, the first in the low half
        raw = np.stack([raw & 15, raw >> 4], -1).ravel()[: kind.size]
    return raw.view(kind.dtype).reshape(kind.sizes)
