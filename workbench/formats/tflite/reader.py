"""From the bytes of a TFLite file to a source graph of one signature's subgraph."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from workbench.errors import require
from workbench.formats.files import ModelFile
from workbench.formats.flatbuffer import decode, pick
from workbench.formats.tflite.custom import as_in_tensorflow, without_scratch
from workbench.formats.tflite.metadata import read_metadata
from workbench.formats.tflite.recurrent import with_shared_states_marked
from workbench.formats.tflite.schema import MODEL, OPERATORS
from workbench.formats.tflite.signatures import choose, read_signature
from workbench.formats.tflite.tensors import read_tensor
from workbench.graph.source import SourceGraph, SourceNode, unique_names
from workbench.tensors.types import Array


def recognises(data: bytes) -> bool:
    return data[4:8] == b"TFL3"


def read(file: ModelFile) -> SourceGraph:
    """The file gives operators no names, so each takes that of its first output."""
    model = decode(file.data, MODEL, "the TFLite file")
    chosen = choose(model["signatures"], file.signature)
    main = pick(model["subgraphs"], chosen["subgraph"], "subgraph")
    buffers = [_contents(file.data, buffer) for buffer in model["buffers"]]
    names = unique_names(tensor["name"] or f"tensor_{index}" for index, tensor in enumerate(main["tensors"]))
    nodes = tuple(_node(operator, model["operator_codes"], names) for operator in main["operators"])
    inputs = _named(main["inputs"], names)
    outputs = _named(main["outputs"], names)
    nodes = with_shared_states_marked(nodes, outputs)
    computed = {*inputs, *(name for node in nodes for name in node.outputs)}
    tensors = {
        name: read_tensor(name, tensor, None if name in computed else pick(buffers, tensor["buffer"], "buffer"))
        for name, tensor in zip(names, main["tensors"], strict=True)
    }
    entries = {entry["name"]: pick(buffers, entry["buffer"], "buffer") for entry in model["metadata"]}
    metadata = read_metadata(file.data, entries, model["description"], chosen["subgraph"])
    signature = read_signature(chosen, model["signatures"], main, names)
    return without_scratch(SourceGraph(file.stem, "TFLite", nodes, tensors, inputs, outputs, metadata, signature))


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
