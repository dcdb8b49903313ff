"""From the bytes of a MindSpore Lite file to a source graph of its main subgraph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.errors import require
from workbench.formats.files import ModelFile
from workbench.formats.flatbuffer import decode, pick, view
from workbench.formats.mindspore.schema import DTYPES, MODEL, OPERATORS
from workbench.graph.metadata import Metadata
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor, unique_names
from workbench.tensors.types import OBJECT, TensorType


def recognises(data: bytes) -> bool:
    return data[4:8] in (b"MSL1", b"MSL2")


def read(file: ModelFile) -> SourceGraph:
    again = "convert the original model again"
    require(file.data[4:8] == b"MSL2", f"it is in the format of MindSpore Lite 1.1 or older; {again} with a newer one")
    model = decode(file.data, MODEL, "the MindSpore Lite file")
    require(not model["obfuscated"], f"it is an obfuscated MindSpore Lite model; {again} without obfuscation")
    names = unique_names(tensor["name"] or f"tensor_{index}" for index, tensor in enumerate(model["tensors"]))
    main = model
    listed = model["nodes"]
    if len(model["subgraphs"]) > 1:  # the others are the bodies of its branches and loops
        main = model["subgraphs"][0]
        listed = [pick(listed, index, "node") for index in main["nodes"]]
    nodes = tuple(_node(node, names, model["tensors"]) for node in listed)
    inputs = _named(main["inputs"], names)
    outputs = _named(main["outputs"], names)
    computed = {*inputs, *(name for node in nodes for name in node.outputs)}
    quantized = {name for node in nodes if "quant_type" in node.attributes for name in node.inputs}
    tensors = {
        name: _computed(tensor) if name in computed else _weight(name, tensor, name in quantized)
        for name, tensor in zip(names, model["tensors"], strict=True)
    }
    metadata = Metadata(properties={"producer": model["version"]} if model["version"] else {})
    return SourceGraph(file.stem, "MindSpore Lite", nodes, tensors, inputs, outputs, metadata)


def _named(indices: Sequence[int], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(pick(names, index, "tensor") for index in indices)


def _node(node: dict[str, Any], names: Sequence[str], tensors: Sequence[dict[str, Any]]) -> SourceNode:
    require(node["primitive"], f"node {node['name']!r} has no operator")
    tag, table = node["primitive"]["value"]
    attributes = {
        name: [row["data"] for row in value["data"]] if isinstance(value, dict) else value  # a table is a list of lists
        for name, value in table.items()
        if value not in (None, "", [])
    }
    if node["quant_type"] != "QUANT_NONE":
        attributes["quant_type"] = node["quant_type"]
    inputs = _named(node["inputs"], names)
    outputs = _named(node["outputs"], names)
    op_type = OPERATORS.get(tag, f"Primitive{tag}")
    if op_type == "InstanceNorm" and inputs:  # the one operator that goes by the layout recorded on its input
        attributes["format"] = tensors[node["inputs"][0]]["format"]
    return SourceNode(node["name"], op_type, inputs, outputs, attributes, "mindspore")


def _computed(tensor: dict[str, Any]) -> SourceTensor:
    """A shape that the converter could not work out is stored as [] or [-1]."""
    shape = None if tensor["dims"] in ([], [-1], [-2]) else tensor["dims"]
    return SourceTensor(TensorType.of(DTYPES.get(tensor["data_type"], OBJECT), shape))


def _weight(name: str, tensor: dict[str, Any], quantized: bool) -> SourceTensor:
    """Quantized weights are packed in many ways, and no lowering takes them, so they stay as their bytes."""
    dtype = DTYPES.get(tensor["data_type"], OBJECT)
    shape = tensor["dims"]
    raw = tensor["data"]
    require(not tensor["external_data"], f"weight {name!r} is in a separate file, which is not supported for .ms")
    if not raw.size and 0 not in shape:
        return _computed(tensor)
    if dtype.hasobject:
        return SourceTensor(TensorType.of(dtype, shape), raw)
    if tensor["compression"] or tensor["huffman_coded"] or (quantized and raw.size != np.prod(shape) * dtype.itemsize):
        return SourceTensor.weight(raw)
    return SourceTensor.weight(view(raw, dtype, shape, name))
