"""The table of ONNX lowerings, and what becomes of the nodes that they decline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import onnx
from onnx import helper

from workbench.errors import ModelError, UnsupportedError, require
from workbench.formats.attributes import Attributes, is_list
from workbench.formats.lowering import Dialect
from workbench.formats.onnx.bodies import bodies_of
from workbench.formats.onnx.decode import Subgraph
from workbench.formats.onnx.encode import node_proto, opsets_of, own_inputs, schema_of
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.graph.source import Body, SourceNode
from workbench.ops import Foreign, OnnxNode
from workbench.tensors.types import DType

OLDEST_OPSET = 7
NEWEST_OPSET = 29

# These do no arithmetic in the type of their input, so it may be a 4-bit integer, an 8-bit float or a complex number.
_ANY_DTYPE = {"Cast", "CastLike", "DequantizeLinear", "Identity", "QuantizeLinear", "Reshape", "Shape", "Transpose"}
_ANY_DTYPE |= {"com.microsoft.DequantizeLinear", "com.microsoft.GatherBlockQuantized"}
# What an attribute may hold, by its type in the standard. A list's type ends in S.
_KINDS: dict[str, Any] = {
    "INT": Integral,
    "FLOAT": Real,
    "STRING": str,
    "TENSOR": (np.ndarray, Real),
    "GRAPH": Subgraph,
}


class OnnxDialect(Dialect):
    def lower(self, b: GraphBuilder, attrs: Attributes, inputs: Sequence[Value | None]) -> Sequence[Value | None]:
        if problem := _opset_problem(attrs.node):
            raise UnsupportedError(problem)
        _check_inputs(attrs.node)
        _check_attributes(attrs)
        takes_any = attrs.node.op_type in _ANY_DTYPE or attrs.node.op_type in self.takes_objects
        for value in inputs:
            if value is not None and not is_ordinary(value.dtype) and not takes_any:
                raise UnsupportedError(f"an input of {value.dtype} is not supported")
        return super().lower(b, attrs, inputs)

    def bodies(self, node: SourceNode) -> tuple[Body, ...]:
        return bodies_of(node)

    def foreign(self, attrs: Attributes, inputs: Sequence[Value], reason: str) -> Foreign:
        """An operator that the standard defines is left to the `onnx` backend."""
        node = attrs.node
        plain = super().foreign(attrs, inputs, reason)
        if schema_of(node) is None or _opset_problem(node) or node.bodies:
            return plain
        _check_inputs(node)
        _check_attributes(attrs)
        return OnnxNode(node, reason, plain.types, _lone_model(node).SerializeToString())


DIALECT = OnnxDialect("onnx")
lowers = DIALECT.lowers


def is_ordinary(dtype: DType) -> bool:
    """Whether our operators compute in this type."""
    return dtype.kind in "biu" or dtype.name in ("float16", "bfloat16", "float32", "float64")


def _check_inputs(node: SourceNode) -> None:
    """Refuse a node that has fewer or more inputs than the standard allows."""
    if (schema := schema_of(node)) is None:
        return
    names = own_inputs(node)
    require(all(node.inputs[len(names) :]), "a tensor that its subgraphs read is missing")
    for at, formal in enumerate(schema.inputs):
        needed = formal.option == schema.FormalParameterOption.Single
        require(not needed or (at < len(names) and names[at]), f"its input {at} ({formal.name}) is missing")
    require(not any(names[schema.max_input :]), f"it has {len(names)} inputs, but takes at most {schema.max_input}")


def _check_attributes(attrs: Attributes) -> None:
    """Refuse an attribute that is not of the kind that the standard gives it."""
    node = attrs.node
    if not node.attributes or (schema := schema_of(node)) is None:
        return
    formals: Mapping[str, Any] = schema.attributes
    for name, value in node.attributes.items():
        kind = formals[name].type.name if name in formals else ""
        if kind in _KINDS:
            fits = isinstance(value, _KINDS[kind])
        elif kind.removesuffix("S") in _KINDS:
            fits = is_list(value) and all(isinstance(item, _KINDS[kind.removesuffix("S")]) for item in value)
        else:
            continue
        if not fits:
            raise ModelError(f"attribute {name!r} must be of ONNX's type {kind}, not {value!r:.60}")


def _opset_problem(node: SourceNode) -> str | None:
    if "." in node.op_type or OLDEST_OPSET <= node.version <= NEWEST_OPSET:
        return None
    if node.version < OLDEST_OPSET:
        then = schema_of(node)
        later = schema_of(replace(node, version=OLDEST_OPSET))
        if then and later and then.since_version == later.since_version:
            return None
    return (
        f"opset {node.version} is not among those that are supported, {OLDEST_OPSET} to {NEWEST_OPSET};"
        " export the model again, or use onnx.version_converter"
    )


def _lone_model(node: SourceNode) -> onnx.ModelProto:
    """The names are by position, since one tensor may be two inputs."""
    inputs = [name and f"<input {index}>" for index, name in enumerate(node.inputs)]
    outputs = [name and f"<output {index}>" for index, name in enumerate(node.outputs)]
    proto = node_proto(node, inputs, outputs)
    ends = [[helper.make_empty_tensor_value_info(name) for name in side if name] for side in (inputs, outputs)]
    # An operator of another domain may be defined in terms of the standard ones.
    opsets = {"": NEWEST_OPSET} | opsets_of(node)
    graph = helper.make_graph([proto], "node", ends[0], ends[1])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()])
