"""From an ONNX file to a source graph."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

import onnx
from google.protobuf import json_format, message, text_format

from workbench.errors import ModelError, require
from workbench.formats.files import ModelFile
from workbench.formats.onnx.decode import Decoder, type_of
from workbench.formats.onnx.functions import inline_functions
from workbench.formats.onnx.raw_weights import without_raw_weights
from workbench.graph.metadata import Metadata
from workbench.graph.source import SourceGraph, SourceTensor
from workbench.limits import MAX_NESTING, MAX_NODES, at_most
from workbench.ops.onnx_node import all_nodes

# ONNX has no signature, but each of its encodings starts with the IR version. The keys are the onnx package's.
_OPENINGS = {
    "protobuf": rb"\x08[\x02-\x1f]([\x12\x1a\x22\x28\x32\x3a\x42]|\Z)",
    "textproto": rb"(\xef\xbb\xbf)?\s*(#.*\n\s*)*ir_version\s*:",
    "onnxtxt": rb"(\xef\xbb\xbf)?\s*(#.*\n\s*)*<\s*(ir_version|opset_import)\s*:",
    "json": rb'(\xef\xbb\xbf)?\s*\{\s*"(ir_version|irVersion)"',
}
_PARSE_ERRORS = (message.Error, text_format.Error, json_format.Error, onnx.parser.ParseError, UnicodeError)


def recognises(data: bytes) -> bool:
    return _encoding(data) is not None


def read(file: ModelFile) -> SourceGraph:
    encoding = _encoding(file.data) or "protobuf"
    data, raw = without_raw_weights(file.data) if encoding == "protobuf" else (file.data, {})
    model = _parse(data[:], encoding)
    require(
        model.HasField("graph") and model.opset_import, "the ONNX file is cut short or has no graph; fetch it again"
    )
    at_most(MAX_NODES, len(model.graph.node), "nodes")
    require(all(isinstance(text, str) for text in _texts(model)), "the ONNX file is damaged: a name in it is not UTF-8")
    return source_graph(inline_functions(model), file, raw)


def source_graph(model: onnx.ModelProto, file: ModelFile, raw: Mapping[int, memoryview] | None = None) -> SourceGraph:
    """The nodes are in the model's own order, and may have no names. `raw` is from `without_raw_weights`."""
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    graph = model.graph
    decoder = Decoder(opsets, file)
    typed = [end for end in (*graph.value_info, *graph.output) if end.type.WhichOneof("value")]
    tensors = {end.name: SourceTensor(type_of(end.type), size_names=_size_names(end)) for end in (*typed, *graph.input)}
    weights = {tensor.name: decoder.array(tensor, (raw or {}).get(at)) for at, tensor in enumerate(graph.initializer)}
    weights |= {sparse.values.name: decoder.array(sparse) for sparse in graph.sparse_initializer}
    opset = opsets.get("", opsets.get("ai.onnx"))
    nodes = tuple(map(decoder.node, graph.node))
    decoder.check_all_used()
    return SourceGraph(
        name=file.stem if file.name else graph.name or file.stem,
        format="ONNX" if opset is None else f"ONNX (opset {opset})",
        nodes=nodes,
        tensors=tensors | {name: SourceTensor.weight(data) for name, data in weights.items()},
        inputs=tuple(end.name for end in graph.input if end.name not in weights),
        outputs=tuple(end.name for end in graph.output),
        metadata=_metadata(model),
    )


def _size_names(end: onnx.ValueInfoProto) -> tuple[str, ...]:
    names = tuple(str(size.dim_param) for size in end.type.tensor_type.shape.dim)
    return names if any(names) else ()


def _encoding(data: bytes) -> str | None:
    return next((name for name, opening in _OPENINGS.items() if re.match(opening, data[:4096])), None)


def _parse(data: bytes, encoding: str) -> onnx.ModelProto:
    try:
        with warnings.catch_warnings(action="ignore"):  # that the text syntax is experimental
            return onnx.load_model_from_string(data if encoding == "protobuf" else data.decode("utf-8-sig"), encoding)
    except _PARSE_ERRORS as problem:
        if re.search("(?i)depth|recursion", str(problem)):
            raise ModelError(f"its subgraphs are nested deeper than the limit of {MAX_NESTING}") from problem
        detail = "fetch it again" if encoding == "protobuf" else str(problem)
        raise ModelError(f"the ONNX file is cut short or damaged; {detail}") from problem


def _texts(model: onnx.ModelProto) -> Iterator[object]:
    """The strings that we keep. Protobuf gives bytes for one that it cannot decode."""
    nodes = [node for body in (model.graph.node, *(each.node for each in model.functions)) for node in all_nodes(body)]
    yield from (model.doc_string, *(opset.domain for opset in model.opset_import))
    yield from (text for entry in model.metadata_props for text in (entry.key, entry.value))
    yield from (text for function in model.functions for text in (function.domain, function.name))
    for node in nodes:
        yield from (node.name, node.domain, node.op_type, *node.input, *node.output, *(a.name for a in node.attribute))
    for graph in (model.graph, *(item.g for node in nodes for item in node.attribute if item.HasField("g"))):
        yield from (graph.name, *(tensor.name for tensor in graph.initializer))
        yield from (end.name for end in (*graph.input, *graph.output, *graph.value_info))


def _metadata(model: onnx.ModelProto) -> Metadata:
    header = {"producer": f"{model.producer_name} {model.producer_version}".strip(), "description": model.doc_string}
    entries = {entry.key: entry.value for entry in model.metadata_props}
    metadata = Metadata.from_properties({key: text for key, text in header.items() if text} | entries)
    return metadata if metadata.labels else replace(metadata, labels=_labels(entries))


def _labels(entries: dict[str, str]) -> tuple[str, ...]:
    """An OCR model's dictionary, one character a line, or the classes that Ultralytics writes as a Python literal."""
    if "character" in entries:
        return tuple(re.split(r"\r?\n", entries["character"].removesuffix("\n").removesuffix("\r")))
    try:
        names = ast.literal_eval(entries.get("names", "[]"))
        return () if isinstance(names, str) else tuple(str(names[index]) for index in range(len(names)))
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        return ()  # another producer's entry of the same name
