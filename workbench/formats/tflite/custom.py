"""Custom operators that other tools put in a TFLite file: TensorFlow's own, and those of an accelerator's compiler."""

import struct
from dataclasses import replace

from flatbuffers import flexbuffers

from workbench.errors import ModelError
from workbench.formats.compiled import is_compiled
from workbench.graph.source import SourceGraph, SourceNode


def as_in_tensorflow(node: SourceNode) -> SourceNode:
    """A Flex operator as the TensorFlow node that its options hold, if we can lower that. Any other node stays."""
    options = node.attributes.get("custom_options")
    if not node.op_type.startswith("Flex") or not isinstance(options, bytes):
        return node
    from workbench.formats.tensorflow import DIALECT
    from workbench.formats.tensorflow.reader import lone_node

    try:
        inner = lone_node(bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes))
    except (ModelError, struct.error, AssertionError, LookupError, OverflowError, TypeError, ValueError):
        return node
    if inner.op_type not in DIALECT.lowerings:
        return node
    return replace(node, op_type=inner.op_type, attributes=inner.attributes, dialect=inner.dialect, version=0)


def without_scratch(source: SourceGraph) -> SourceGraph:
    """A compiled node reads its working memory as tensors that nothing writes. They are no part of the network."""
    filled = {*source.inputs, *(name for node in source.nodes for name in node.outputs)}
    filled |= {name for name, tensor in source.tensors.items() if tensor.data is not None}
    nodes = [
        replace(node, inputs=tuple(name for name in node.inputs if name in filled)) if is_compiled(node) else node
        for node in source.nodes
    ]
    return replace(source, nodes=tuple(nodes))
