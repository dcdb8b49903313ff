"""The author's own names for what an exporter calls `node_Conv_313` and `val_12`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto
from onnx_ir.passes.common import NameFixPass

from workbench.formats.modules import with_modules
from workbench.formats.onnx.modules import read_modules, write_modules
from workbench.graph.source import Module, SourceGraph, SourceNode, SourceTensor, unique_names


def name_nodes(model: Any, classes: Mapping[str, str]) -> None:
    """Name each node of an `onnx_ir.Model`, and its result, as in `layer1.0.conv1/Conv`, and record its modules.

    `classes` has each module's class by its path. Neither exporter records all of them.
    """
    nodes = list(model.graph)
    stacks = [
        [Module(path, classes.get(path, kind)) for path, kind in node.modules] for node in _with_modules(model).nodes
    ]
    paths = [stack[-1].path if stack else "" for stack in stacks]
    names = unique_names(f"{path}/{node.op_type}".lstrip("/") for path, node in zip(paths, nodes, strict=True))
    for node, stack, name in zip(nodes, stacks, names, strict=True):
        node.name = name
        for index, value in enumerate(node.outputs):
            if value.name and not value.is_graph_output():
                value.name = f"{name}:{index}" if index else name
        if stack and stack[-1].type == "Linear" and node.op_type == "MatMul":
            _name_weight(model, node.inputs[1], f"{stack[-1].path}.weight".lstrip("."))
        record = NodeProto()
        write_modules(record, stack)
        node.metadata_props.clear()
        node.metadata_props.update({entry.key: entry.value for entry in record.metadata_props})
    for node in model.graph.all_nodes():  # also those in branches
        node.metadata_props.pop("pkg.torch.onnx.stack_trace", None)  # which is full of local paths
    NameFixPass()(model)


def name_outputs(model: Any, names: Sequence[str]) -> None:
    """Any other tensor of one of these names gets a new one."""
    for value, name in zip(model.graph.outputs, names, strict=True):
        value.name = name
    NameFixPass()(model)


def _name_weight(model: Any, weight: Any, name: str) -> None:
    """A linear layer's weight lost its name when it was transposed."""
    if weight.is_initializer() and name not in model.graph.initializers:
        weight.name = name


def _with_modules(model: Any) -> SourceGraph:
    """An outline of the graph, with the modules that our ONNX reader would find."""
    nodes = []
    for node in model.graph:
        record = NodeProto(metadata_props=[{"key": key, "value": text} for key, text in node.metadata_props.items()])
        inputs = tuple(value.name if value else "" for value in node.inputs)
        outputs = tuple(value.name for value in node.outputs)
        nodes.append(SourceNode(node.name or "", node.op_type, inputs, outputs, modules=read_modules(record)[0]))
    weights = dict.fromkeys(model.graph.initializers, SourceTensor.weight(np.zeros(())))
    return with_modules(SourceGraph("", "", tuple(nodes), weights, (), ()))
