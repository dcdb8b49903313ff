"""From source nodes and our types back to ONNX's protobuf messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, helper, numpy_helper

from workbench.errors import require
from workbench.formats.onnx.decode import Subgraph, captures_of
from workbench.graph.source import SourceNode

_LISTS = {code for name, code in AttributeProto.AttributeType.items() if name.endswith("S")}


def schema_of(node: SourceNode) -> onnx.defs.OpSchema | None:
    """The standard's definition of the node's operator, at the node's opset."""
    domain, _, op_type = node.op_type.rpartition(".")
    known = 0 < node.version < 2**31 and onnx.defs.has(op_type, node.version, domain)
    return onnx.defs.get_schema(op_type, node.version, domain) if known else None


def opsets_of(node: SourceNode) -> dict[str, int]:
    """The version of each domain that the node and its subgraphs use."""
    inner = (pair for item in node.attributes.values() if isinstance(item, Subgraph) for pair in item.opsets)
    return {**dict(inner), node.op_type.rpartition(".")[0]: node.version}


def own_inputs(node: SourceNode) -> tuple[str, ...]:
    """The operator's inputs, without the captured tensors that follow them."""
    return node.inputs[: len(node.inputs) - len(captures_of(node.attributes))]


def node_proto(node: SourceNode, inputs: Sequence[str], outputs: Sequence[str]) -> NodeProto:
    """The node with other names for its own inputs and outputs. Its subgraphs keep the names that they capture."""
    domain, _, op_type = node.op_type.rpartition(".")
    proto = helper.make_node(op_type, inputs, outputs, node.name, domain=domain)
    schema = schema_of(node)
    kinds = {name: item.type for name, item in schema.attributes.items()} if schema else {}
    proto.attribute.extend(_attribute(name, value, kinds.get(name)) for name, value in node.attributes.items())
    return proto


def _attribute(name: str, value: Any, kind: Any) -> AttributeProto:
    # Python's values do not tell 1 from 1.0, nor one empty list from another.
    kind = None if kind is None else int(kind)
    if kind in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        value = np.array(value, float).tolist()
    if isinstance(value, list | tuple):
        require(value or kind is None or kind in _LISTS, f"attribute {name!r} is an empty list, not one value")
        return helper.make_attribute(
            name, [*map(_message, value)], attr_type=None if value else kind or AttributeProto.INTS
        )
    return helper.make_attribute(name, _message(value))


def _message(value: Any) -> Any:
    if isinstance(value, int):
        require(-(2**63) <= value < 2**63, f"the attribute value {value} does not fit in int64")
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value)
    return GraphProto.FromString(value.proto) if isinstance(value, Subgraph) else value
