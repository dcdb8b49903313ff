"""A frozen graph. A node's first result has the node's name, and the others `name:1`, `name:2` and so on."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from google.protobuf import text_format

from workbench.errors import ModelError, require
from workbench.formats.files import ModelFile
from workbench.formats.protobuf import VARINT, text
from workbench.formats.tensorflow.branches import live_nodes
from workbench.formats.tensorflow.schema import DTYPES, SCHEMA, attribute
from workbench.graph.metadata import Metadata
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor, arrange
from workbench.limits import MAX_PARTS
from workbench.tensors.types import OBJECT, TensorType

_BINARY = re.compile(rb"\n" + VARINT + rb"\n" + VARINT + rb"[\w.]")  # the first node, and the start of its name
_TEXT = re.compile(rb"(\xef\xbb\xbf)?(\s|#.*)*+(node|versions|library)\s*:?\s*[{<]")
# Both begin with a graph's notes, the first of which is a version or the list of operators.
_UNFROZEN = re.compile(
    rb"(\x08\x01\x12" + VARINT + rb")?\n" + VARINT + rb"(\n[\x05-\x20]v?[12]\.\d[ -~]*)?\x12" + VARINT + rb"\n"
)
_FREEZE = "freeze it with convert_variables_to_constants_v2, or convert it to TFLite or ONNX"
_RESULTS = {
    "Switch": 2,
    "TopKV2": 2,
    "NonMaxSuppressionV4": 2,
    "NonMaxSuppressionV5": 3,
    "CombinedNonMaxSuppression": 4,
}
_RESULT_COUNTS = {"Split": "num_split", "SplitV": "num_split", "Unpack": "num", "ShapeN": "N"}


def recognises(data: bytes) -> bool:
    return any(pattern.match(data) for pattern in (_BINARY, _TEXT, _UNFROZEN))


def read(file: ModelFile) -> SourceGraph:
    """The file names no outputs, so they are the results of the nodes that nothing reads."""
    graph = _parse(file.data)
    nodes = list[SourceNode]()
    tensors = dict[str, SourceTensor]()
    inputs = list[str]()
    whole = SourceGraph(file.stem, "TensorFlow", _with_results([_node(proto) for proto in graph.node]), {}, (), ())
    for node in live_nodes(arrange(whole).nodes):
        if node.op_type == "Const":
            value = node.attributes.get("value")
            require(isinstance(value, np.ndarray), f"constant {node.name!r} has no value")
            tensors[node.name] = SourceTensor.weight(np.asarray(value))
        elif node.op_type == "Placeholder":
            inputs.append(node.name)
            tensors[node.name] = SourceTensor(_input_type(node, graph.versions.producer))
        elif node.op_type in ("Variable", "VariableV2", "VarHandleOp"):
            raise ModelError(f"the graph is not frozen: variable {node.name!r} has no values in it; {_FREEZE}")
        elif node.op_type not in ("NoOp", "Assert"):  # which have no results
            nodes.append(node)
    used = {text(name).lstrip("^").partition(":")[0] for proto in graph.node for name in proto.input}
    # Each `if` leaves unread copies of its flag behind.
    switched = {name for node in nodes if node.op_type == "Switch" for name in node.outputs}
    ends = (node for node in nodes if node.name not in used and switched.isdisjoint(node.inputs + node.outputs))
    outputs = tuple(name for node in ends for name in node.outputs)
    require(outputs, "the graph computes nothing; it may be cut short")
    metadata = Metadata(properties={"graph version": str(graph.versions.producer)} if graph.versions.producer else {})
    return replace(whole, nodes=tuple(nodes), tensors=tensors, inputs=tuple(inputs), outputs=outputs, metadata=metadata)


def lone_node(data: bytes) -> SourceNode:
    """From a serialised `NodeDef`, as a TFLite file holds one, with no name."""
    proto = SCHEMA.parse("Node", data, "a TensorFlow node")
    proto.name = proto.op
    return _node(proto)


def _parse(data: bytes) -> Any:
    if _UNFROZEN.match(data):
        raise ModelError(f"it is a TensorFlow SavedModel or checkpoint graph, not a frozen graph; {_FREEZE}")
    if _BINARY.match(data):
        return SCHEMA.parse("Graph", data, "the TensorFlow graph")
    try:
        return text_format.Parse(data.decode("utf-8-sig"), SCHEMA.new("Graph"), allow_unknown_field=True)
    except (text_format.Error, UnicodeError, RecursionError) as problem:
        raise ModelError(f"the TensorFlow text graph is cut short or damaged: {problem!s:.200}") from problem


def _node(proto: Any) -> SourceNode:
    name = text(proto.name)
    op_type = text(proto.op)
    require(name and op_type, f"node {name!r} lacks a name or an operator; the file may be cut short")
    try:
        attributes = {
            text(item.key): attribute(item.value) for item in proto.attr if not text(item.key).startswith("_")
        }
    except ModelError as problem:
        raise ModelError(f"node {name!r}: {problem}") from problem
    inputs = tuple(item.removesuffix(":0") for item in map(text, proto.input))
    if op_type == "NextIteration":  # the edge that closes a loop, without which the nodes have an order
        inputs = ()
    return SourceNode(name, op_type, inputs, (), attributes, "tensorflow")


def _input_type(node: SourceNode, version: int) -> TensorType:
    shape = node.attributes.get("shape")
    unknown = not isinstance(shape, tuple) or (not shape and version <= 21)  # an empty shape once meant any
    return TensorType(DTYPES.get(str(node.attributes.get("dtype")), OBJECT), None if unknown else shape)


def _with_results(nodes: list[SourceNode]) -> tuple[SourceNode, ...]:
    """A node has the results that its operator is known for, any others that are read, and `^name` to wait for."""
    read: dict[str, set[int]] = defaultdict(set)
    for name, _, port in (item.rpartition(":") for node in nodes for item in node.inputs):
        if re.fullmatch(r"[0-9]{1,4}", port):
            read[name].add(int(port))
    finished = []
    for node in nodes:
        known = node.attributes.get(_RESULT_COUNTS.get(node.op_type, ""), _RESULTS.get(node.op_type, 1))
        require(isinstance(known, int) and 0 < known <= MAX_PARTS, f"node {node.name!r} cannot have {known} results")
        later = (f"{node.name}:{port}" for port in range(1, max([known - 1, *read[node.name]]) + 1))
        finished.append(replace(node, outputs=(node.name, *later, f"^{node.name}")))
    return tuple(finished)
