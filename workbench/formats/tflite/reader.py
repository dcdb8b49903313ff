"""From the bytes of a TFLite file to a source graph of one signature's subgraph."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from workbench.errors import require
from workbench.formats.files import ModelFile
from workbench.formats.flatbuffer import decode, pick
from workbench.formats.tflite.control import with_bodies
from workbench.formats.tflite.custom import as_in_tensorflow, without_scratch
from workbench.formats.tflite.metadata import read_metadata
from workbench.formats.tflite.recurrent import with_shared_states_marked
from workbench.formats.tflite.schema import MODEL, OPERATORS
from workbench.formats.tflite.signatures import choose, read_signature
from workbench.formats.tflite.tensors import read_tensor
from workbench.graph.source import SourceGraph, SourceNode, unique_names
from workbench.limits import MAX_NESTING, MAX_NODES, at_most
from workbench.tensors.types import Array


def recognises(data: bytes) -> bool:
    return data[4:8] == b"TFL3"


def read(file: ModelFile) -> SourceGraph:
    model = decode(file.data, MODEL, "the TFLite file")
    chosen = choose(model["signatures"], file.signature)
    main = pick(model["subgraphs"], chosen["subgraph"], "subgraph")
    buffers = [_contents(file.data, buffer) for buffer in model["buffers"]]
    graph = _Subgraphs(model, buffers).read(chosen["subgraph"])
    entries = {entry["name"]: pick(buffers, entry["buffer"], "buffer") for entry in model["metadata"]}
    metadata = read_metadata(file.data, entries, model["description"], chosen["subgraph"])
    signature = read_signature(chosen, model["signatures"], main, _tensor_names(main))
    return replace(graph, name=file.stem, metadata=metadata, signature=signature)


class _Subgraphs:
    """Reads each subgraph once, however many operators run it."""

    def __init__(self, model: dict[str, Any], buffers: Sequence[Array]) -> None:
        self._model = model
        self._buffers = buffers
        self._read: dict[int, SourceGraph] = {}
        self._node_counts: dict[SourceGraph, int] = {}  # with those of their bodies

    def read(self, index: int, depth: int = 0) -> SourceGraph:
        at_most(MAX_NESTING, depth, "levels of subgraphs")  # which also ends one that runs itself
        if index not in self._read:
            graph = self._graph(pick(self._model["subgraphs"], index, "subgraph"), depth)
            inner = sum(self._node_counts[body.graph] for node in graph.nodes for body in node.bodies)
            self._node_counts[graph] = at_most(MAX_NODES, len(graph.nodes) + inner, "nodes")
            self._read[index] = graph
        return self._read[index]

    def _graph(self, subgraph: dict[str, Any], depth: int) -> SourceGraph:
        """The file gives operators no names, so each takes that of its first output."""
        names = _tensor_names(subgraph)
        plain = (_node(operator, self._model["operator_codes"], names) for operator in subgraph["operators"])
        nodes = tuple(with_bodies(node, lambda index: self.read(index, depth + 1)) for node in plain)
        inputs = _named(subgraph["inputs"], names)
        outputs = _named(subgraph["outputs"], names)
        nodes = with_shared_states_marked(nodes, outputs)
        computed = {*inputs, *(name for node in nodes for name in node.outputs)}
        tensors = {
            name: read_tensor(name, each, None if name in computed else pick(self._buffers, each["buffer"], "buffer"))
            for name, each in zip(names, subgraph["tensors"], strict=True)
        }
        return without_scratch(SourceGraph("", "TFLite", nodes, tensors, inputs, outputs))


def _tensor_names(subgraph: dict[str, Any]) -> list[str]:
    return unique_names(tensor["name"] or f"tensor_{index}" for index, tensor in enumerate(subgraph["tensors"]))


def _contents(data: bytes, buffer: dict[str, Any]) -> Array:
    """Large models keep their buffers after the FlatBuffer, where an offset above 1 finds them."""
    offset = buffer["offset"]
    size = buffer["size"]
    if offset <= 1:
        return np.asarray(buffer["data"])
    require(offset + size <= len(data), "the TFLite file is cut short; download or convert it again")
    return np.frombuffer(data, np.uint8, size, offset)


def _named(indices: Sequence[int], names: Sequence[str]) -> tuple[str, ...]:
    return tuple("" if index == -1 else pick(names, index, "tensor") for index in indices)


def _node(operator: dict[str, Any], codes: Sequence[dict[str, Any]], names: Sequence[str]) -> SourceNode:
    code = pick(codes, operator["opcode_index"], "operator code")
    number = max(code["code"], code["deprecated_builtin_code"])  # the older field is one byte, and stops at 127
    op_type = OPERATORS.get(number, f"BUILTIN_{number}")
    attributes = operator["builtin_options"][1] | operator["builtin_options_2"][1]
    if op_type == "CUSTOM":
        op_type = code["custom_code"] or op_type
        attributes = _custom_options(op_type, operator["custom_options"].tobytes())
    inputs = _named(operator["inputs"], names)
    outputs = _named(operator["outputs"], names)
    node = SourceNode(next(iter(outputs), ""), op_type, inputs, outputs, attributes, "tflite", code["version"])
    return as_in_tensorflow(node)


def _custom_options(op_type: str, raw: bytes) -> dict[str, Any]:
    """The options of a custom operator are whatever its author chose, and most chose a FlexBuffer map."""
    try:
        if op_type == "Convolution2DTransposeBias":  # a C struct
            padding, stride_w, stride_h = struct.unpack_from("<3i", raw)
            return {"padding": {1: "SAME", 2: "VALID"}[padding], "stride_w": stride_w, "stride_h": stride_h}
        options = flexbuffers.GetRoot(raw).AsMap
        items = {key.AsKey: options[key.AsKey] for key in options.Keys}
        return {key: "..." if item.IsMap or item.IsVector else item.Value for key, item in items.items()}
    except (struct.error, AssertionError, LookupError, OverflowError, TypeError, ValueError):
        return {"custom_options": raw} if raw else {}
