"""From our graph to a standard ONNX file."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.defs import onnx_opset_version

from workbench import ops
from workbench.errors import InputError, UnsupportedError
from workbench.formats.onnx import write_elementwise, write_resize, write_tensors, write_windows  # noqa: F401  (FORMS)
from workbench.formats.onnx.modules import write_modules
from workbench.formats.onnx.write_control import BodyAttribute
from workbench.formats.onnx.write_emitter import FORMS, OPSET, Emitted, Emitter
from workbench.formats.onnx.write_foreign import least_opsets, restored
from workbench.formats.onnx.write_layer_norm import join_layer_norms
from workbench.formats.onnx.write_names import node_names, tensor_names
from workbench.formats.onnx.write_recurrent import join_recurrent_layers
from workbench.graph.graph import Graph, Node, Value
from workbench.graph.metadata import Metadata
from workbench.graph.source import SourceGraph, SourceTensor
from workbench.ops.onnx_node import type_proto
from workbench.passes.specialise import specialise
from workbench.passes.transposes import cancel_transposes
from workbench.tensors.types import Array, Shape
from workbench.writing import replacing_together, write_file

EXTERNAL_PAST = 2**31 - 2**27  # bytes of weights; a protobuf message must stay under 2 GB, nodes and all
ALWAYS_INSIDE = 1024  # bytes; runtimes want to find shapes and axes in the model itself
PAGE = 4096  # external weights start on one, so that a runtime can map them
_FIRST_OPSET_WITH = {"int4": 21, "uint4": 21, "float4_e2m1fn": 23, "float8_e8m0fnu": 24, "int2": 25, "uint2": 25}


def write(
    graph: Graph,
    name: str,
    metadata: Metadata,
    path: str | PathLike[str],
    source: SourceGraph | None = None,
) -> None:
    """Save a lowered graph. `source` has its modules and the declared types. A failure changes no file."""
    target = Path(path).expanduser()
    if target.suffix.lower() != ".onnx":
        raise InputError(f"cannot save {str(target)!r}: models are saved as ONNX, so the name must end in .onnx")
    model, weights = translate(graph, name, source)
    helper.set_model_props(model, metadata.to_properties())
    if sum(value.type.nbytes for value in weights.values()) <= EXTERNAL_PAST:
        for tensor_name, value in weights.items():
            model.graph.initializer.append(numpy_helper.from_array(_array_of(value), tensor_name))
        write_file(target, model.SerializeToString())
        return
    beside = target.with_name(f"{target.name}.data")
    with replacing_together([beside, target]) as (weights_file, model_file):
        _store_externally(model, weights, weights_file, beside.name)
        model_file.write(model.SerializeToString())


def translate(lowered: Graph, name: str, like: SourceGraph | None) -> tuple[ModelProto, dict[str, Value]]:
    """The model without its weights, and those by name. Each node is in the modules of its origin in `like`."""
    model, weights = _translate(lowered, name, like, OPSET)
    _warn_of_unknown_ranks([*model.graph.input, *model.graph.output])
    return model, weights


def _translate(
    lowered: Graph, name: str, like: SourceGraph | None, least_opset: int
) -> tuple[ModelProto, dict[str, Value]]:
    declared = like.all_tensors if like else {}
    originals = {node.name: node for node in like.all_nodes} if like else {}
    graph = specialise(lowered, [x.shape or _implied_shape(lowered, x) for x in lowered.inputs])
    graph = join_layer_norms(cancel_transposes(join_recurrent_layers(graph)))
    e = Emitter()
    e.needs(least_opset)
    refusals = []
    for node in graph.nodes:
        try:
            _emit(e, node)
        except UnsupportedError as refusal:
            refusals.append((node, refusal))
    _refuse(name, refusals)
    ends, outputs = _ends(e, graph)
    nodes = node_names(e.emitted)
    names = tensor_names(ends, e.emitted, nodes, lowered)

    def described(value: Value) -> ValueInfoProto:
        return _value_info(names[value], value, declared.get(names[value]))

    opsets = _opsets(graph, e.opset, names)
    if opsets[""] > onnx_opset_version():
        raise UnsupportedError(f"cannot save {name!r}: the installed onnx package does not know opset {opsets['']}")
    model = helper.make_model_gen_version(
        helper.make_graph([], name or "model", [*map(described, graph.inputs)], [*map(described, outputs)]),
        opset_imports=[helper.make_opsetid("", opsets.pop(""))],
        producer_name="nn-workbench",
    )
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in opsets.items())
    opset = model.opset_import[0].version
    taken = set(names.values())
    for each, node_name in zip(e.emitted, nodes, strict=True):
        results = [names[y] for y in each.outputs]
        op = each.node.op
        first = len(model.graph.node)
        if isinstance(op, ops.Foreign) and each.op_type == op.name:
            source = replace(op.source, name=node_name)
            operands = [*map(described, each.node.inputs)]
            try:
                model.graph.node.extend(restored(source, operands, results, opset, taken))
            except UnsupportedError as refusal:
                refusals.append((each.node, refusal))
        else:
            inputs = ["" if x is None else names[x] for x in each.inputs]
            while inputs and not inputs[-1]:
                inputs.pop()
            attributes = dict(each.attributes)
            for role, body in each.attributes.items():
                if isinstance(body, BodyAttribute):
                    inner_model, weights = _translate(body.named(), name, like, opset)
                    if inner_model.opset_import[0].version > opset:  # all the graphs of a model have one opset
                        return _translate(lowered, name, like, inner_model.opset_import[0].version)
                    attributes[role] = body.within(model, inner_model, weights, names, taken)
            model.graph.node.append(helper.make_node(each.op_type, inputs, results, node_name, **attributes))
        original = originals.get(each.node.origin[-1]) if each.node.origin else None
        for proto in model.graph.node[first:]:
            write_modules(proto, original.modules if original else (), original.folded if original else None)
    _refuse(name, refusals)
    inner = (y for each in e.emitted for y in each.outputs if y not in ends and y.shape is not None)
    model.graph.value_info.extend(map(described, inner))
    return model, {text: value for value, text in names.items() if value.constant is not None}


def _implied_shape(graph: Graph, value: Value) -> Shape | None:
    """ONNX wants the rank of an input. Where the file had none, the first operator that needs one shows it."""
    waiting = [value]
    seen = {value}
    while waiting and value.shape is None:
        here = waiting.pop(0)
        for node in graph.readers[here]:
            if isinstance(node.op, ops.Transpose | ops.Convolution | ops.Pool | ops.Pad) and node.inputs[0] is here:
                if node.output.shape is not None:
                    return (None,) * node.output.rank
            elif isinstance(node.op, ops.Elementwise | ops.Identity | ops.Concat) and node.output not in seen:
                seen.add(node.output)
                waiting.append(node.output)
    return value.shape


def _emit(e: Emitter, node: Node) -> None:
    op = node.op
    if isinstance(op, ops.Foreign) and op.source.dialect == "onnx":
        e.emitted.append(Emitted(op.name, list(node.inputs), list(node.outputs), {}, node))
    elif type(op) in FORMS:
        e.write(node, FORMS[type(op)])
    elif not isinstance(op, ops.Foreign):
        raise UnsupportedError("ONNX has no such operator")
    elif op.reason:  # one without a reason only follows another that has one
        raise UnsupportedError(op.reason)
    else:
        raise UnsupportedError("it reads a tensor of unknown type")


def _refuse(name: str, refusals: Sequence[tuple[Node, UnsupportedError]]) -> None:
    causes = [(node, why) for node, why in refusals if getattr(node.op, "reason", None) != ""] or refusals
    lines = dict.fromkeys(f"  node {node.origin[-1]!r} ({node.op.name}): {why}" for node, why in causes)
    if lines:
        advice = "Give each a lowering with wb.extend.register_lowering, and load the model again."
        raise UnsupportedError("\n".join([f"cannot save {name!r} as ONNX:", *lines, advice]))


def _ends(e: Emitter, graph: Graph) -> tuple[dict[Value, str], list[Value]]:
    """The names of the inputs and outputs, and the outputs. One that is a weight, or has a second name, is a copy."""
    ends = {x: x.name for x in graph.inputs}
    outputs = dict[str, Value]()
    for name, value in zip(graph.output_names, graph.outputs, strict=True):
        if name not in outputs and (value.constant is not None or ends.get(value, name) != name):
            copy = Node(ops.Identity(), (value,), (Value(value.type),))
            e.write(copy, FORMS[ops.Identity])
            value = copy.output
        ends[outputs.setdefault(name, value)] = name
    return ends, [outputs[name] for name in graph.output_names]


def _opsets(graph: Graph, least: int, values: Iterable[Value]) -> dict[str, int]:
    opsets = {"": max([least, *(_FIRST_OPSET_WITH.get(dtype.name, 0) for dtype in {x.dtype for x in values})])}
    for node in graph.nodes:
        for domain, version in least_opsets(node.op.source).items() if isinstance(node.op, ops.Foreign) else ():
            opsets[domain] = max(version, opsets.get(domain, 0))
    return opsets


def _value_info(name: str, value: Value, declared: SourceTensor | None) -> ValueInfoProto:
    """The source adds the names of open sizes, and a rank that was not inferred. Its sizes may be only an example's."""
    kind = value.type
    if declared and kind.shape is None and declared.type.shape is not None and kind.dtype == declared.type.dtype:
        kind = kind.with_shape([None] * declared.type.rank)
    info = ValueInfoProto(name=name, type=type_proto(kind))
    if declared and len(declared.size_names) == len(kind.shape or ()):
        for size, size_name in zip(info.type.tensor_type.shape.dim, declared.size_names, strict=True):
            if size_name and not size.HasField("dim_value"):
                size.dim_param = size_name
    return info


def _warn_of_unknown_ranks(ends: Iterable[ValueInfoProto]) -> None:
    plain = (end for end in ends if end.type.WhichOneof("value") in (None, "tensor_type"))
    if unknown := [repr(end.name) for end in plain if not end.type.tensor_type.HasField("shape")]:
        message = f"the rank of {', '.join(unknown)} is unknown, so onnx.checker will object to the saved file"
        warnings.warn(message, stacklevel=5)


def _array_of(weight: Value) -> Array:
    assert weight.constant is not None
    return weight.constant.array()


def _store_externally(model: ModelProto, weights: Mapping[str, Value], file: BinaryIO, location: str) -> None:
    """Put the larger weights in `file`, which the model calls `location`, and the rest in the model."""
    for name, value in weights.items():
        array = _array_of(value)
        if array.nbytes <= ALWAYS_INSIDE or array.dtype.hasobject:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
            continue
        tensor = model.graph.initializer.add(name=name, dims=array.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        file.write(bytes(-file.tell() % PAGE))
        start = file.tell()
        if array.dtype.kind == "V":  # some of these pack several elements in a byte
            file.write(numpy_helper.from_array(array).raw_data)
        else:
            file.write(np.ascontiguousarray(array).data)
        for key, text in {"location": location, "offset": start, "length": file.tell() - start}.items():
            tensor.external_data.add(key=key, value=str(text))
