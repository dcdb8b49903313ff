"""Operators that ONNX defines by a function of other operators."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx
from onnx import FunctionProto, helper

from workbench.errors import UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.bodies import with_bodies
from workbench.formats.files import ModelFile
from workbench.formats.lowering import lower_graph
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.encode import node_proto, schema_of
from workbench.formats.onnx.functions import inline_functions
from workbench.formats.onnx.read import source_graph
from workbench.graph.bodies import inlined
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Graph, Value
from workbench.ops import Foreign
from workbench.ops.onnx_node import type_proto
from workbench.tensors.types import UnknownRankError

_DEFINED_BY_FUNCTION = """
    AffineGrid Attention BlackmanWindow CausalConvWithState CenterCropPad DynamicQuantizeLinear GeGLU GroupedMatMul
    HammingWindow HannWindow Mish NegativeLogLikelihoodLoss RMSNormalization RotaryEmbedding
    Shrink SoftmaxCrossEntropyLoss Softsign SwiGLU
"""


@lowers(*_DEFINED_BY_FUNCTION.split())
def by_function(b: GraphBuilder, attrs: Attributes, *inputs: Value | None) -> list[Value | None]:
    schema = schema_of(attrs.node)
    if schema is None:
        raise UnsupportedError(f"opset {attrs.version} has no such operator")
    attrs.ignore(*schema.attributes)  # the function reads them
    names = ["" if value is None else f"<input {index}>" for index, value in enumerate(inputs)]
    call = node_proto(attrs.node, names, [name and f"<output {i}>" for i, name in enumerate(attrs.node.outputs)])
    unset = [item for name, item in schema.attributes.items() if name not in attrs and item.default_value.type]
    call.attribute.extend(item.default_value for item in unset)
    function = _function(schema, attrs.version, call, inputs)
    call.domain = function.domain = "function"
    ends = [helper.make_empty_tensor_value_info(name) for name in call.output]
    opsets = [*function.opset_import, helper.make_opsetid(function.domain, 1)]
    model = helper.make_model(helper.make_graph([call], "call", [], ends), opset_imports=opsets, functions=[function])
    return _lower_graph(b, inline_functions(model), {n: x for n, x in zip(names, inputs, strict=True) if x is not None})


def _function(
    schema: onnx.defs.OpSchema, version: int, call: onnx.NodeProto, inputs: Sequence[Value | None]
) -> FunctionProto:
    """The operator's body, in the opset that is nearest to the node's. Some depend on the attributes and types."""
    fixed_bodies: list[int] = schema.function_opset_versions  # type: ignore[attr-defined]
    opsets = [*fixed_bodies, *schema.context_dependent_function_opset_versions]  # type: ignore[attr-defined]
    if not opsets:
        raise UnsupportedError(f"this operator is not implemented for opset {version}")
    opset = max((each for each in opsets if each <= version), default=min(opsets))
    if opset in fixed_bodies:
        return FunctionProto.FromString(schema.get_function_with_opset_version(opset))  # type: ignore[attr-defined]
    types = [b"" if value is None else type_proto(value.type).SerializeToString() for value in inputs]
    types += [b""] * (len(call.input) - len(types))
    body = schema.get_context_dependent_function_with_opset_version(opset, call.SerializeToString(), types)  # type: ignore[attr-defined]
    if not body:
        raise UnsupportedError("these attributes and input types are not supported")
    return FunctionProto.FromString(body)


def _lower_graph(b: GraphBuilder, model: onnx.ModelProto, given: Mapping[str, Value]) -> list[Value | None]:
    """Lower all the model's nodes as parts of the current source node, which is declined if any of them is."""
    source = with_bodies(source_graph(model, ModelFile(b"")), lambda _: DIALECT)
    made = {name for node in source.nodes for name in node.outputs if name}
    results = tuple(name for name in source.outputs if name in made)
    whole = replace(source, inputs=tuple(given), outputs=results)
    inner = GraphBuilder()
    stand_ins = [Value(x.type, constant=x.constant) for x in given.values()]
    outputs = lower_graph(inner, whole, stand_ins, lambda _: DIALECT)
    graph = Graph(tuple(inner.nodes), tuple(stand_ins), tuple(outputs), results)
    for node in graph.all_nodes:
        if isinstance(node.op, Foreign) and node.op.lower_again is not None:
            raise UnknownRankError(f"in its {node.op.name}, the rank of an input must be known")
        if isinstance(node.op, Foreign):
            raise UnsupportedError(f"in its {node.op.name}, {node.op.reason or 'the inputs are not plain tensors'}")
        node.origin = b.origin
    for value in inner.tensors.values():
        value.name = ""
    values = dict(zip(results, inlined(b, graph, list(given.values())), strict=True))
    return [values.get(name) for name in source.outputs]
