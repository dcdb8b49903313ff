"""From ONNX's protobuf messages to plain Python and NumPy."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from workbench.errors import ModelError, require
from workbench.formats.files import ModelFile
from workbench.formats.onnx.modules import read_modules
from workbench.graph.source import SourceNode
from workbench.limits import require_memory
from workbench.ops.onnx_node import tensor_type
from workbench.tensors.types import Array, DType, TensorType


@dataclass(frozen=True)
class Subgraph:
    """The attribute value for a branch or a loop body: a serialised `GraphProto` that needs no other file.

    `captures` are the tensors that it reads from the graphs around it. `opsets` are its model's, by domain.
    """

    proto: bytes
    captures: tuple[str, ...]
    opsets: tuple[tuple[str, int], ...]

    def __repr__(self) -> str:
        graph = GraphProto.FromString(self.proto)
        return f"graph {graph.name!r} of {len(graph.node)} nodes"


def captures_of(attributes: Mapping[str, Any]) -> tuple[str, ...]:
    """What a node's subgraphs read from outside. The node's inputs end with one for each, in this order."""
    return tuple(sorted({name for item in attributes.values() if isinstance(item, Subgraph) for name in item.captures}))


def dtype_of(code: int) -> DType:
    require(code and code in TensorProto.DataType.values(), f"element type {code} is not one of ONNX's")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def type_of(proto: TypeProto) -> TensorType:
    if code := proto.tensor_type.elem_type or proto.sequence_type.elem_type.tensor_type.elem_type:
        dtype_of(code)  # which checks it
    return tensor_type(proto)


class Decoder:
    """Decodes the nodes and tensors of one model, reading each of its external files once."""

    def __init__(self, opsets: Mapping[str, int], file: ModelFile) -> None:
        self._opsets = {_domain(domain): version for domain, version in opsets.items()}
        self._file = file
        self._external: dict[str, bytes] = {}
        self._end = 0  # of the last external tensor

    def check_all_used(self) -> None:
        """Once all is decoded. `weights=` could not stand for several files, so only a lone one is judged."""
        for name, data in self._external.items() if len(self._external) == 1 else ():
            self._file.check_all_used(name, len(data), self._end)

    def node(self, proto: NodeProto) -> SourceNode:
        domain = _domain(proto.domain)
        attributes = {item.name: self._attribute(item) for item in proto.attribute}
        op_type = f"{domain}.{proto.op_type}" if domain else proto.op_type
        inputs = (*proto.input, *captures_of(attributes))
        version = self._opsets.get(domain, 1)
        modules, folded = read_modules(proto)
        return SourceNode(
            proto.name, op_type, inputs, tuple(proto.output), attributes, "onnx", version, modules, folded
        )

    def array(self, proto: TensorProto | SparseTensorProto, raw: memoryview | None = None) -> Array:
        """`raw` is the tensor's `raw_data`, if that was taken out of the message."""
        if isinstance(proto, SparseTensorProto):
            return self._dense(proto)
        dtype = dtype_of(proto.data_type)
        require(min(proto.dims, default=0) >= 0, f"tensor {proto.name!r} has a negative size")
        try:
            data = self._external_bytes(proto, dtype) if proto.data_location == TensorProto.EXTERNAL else raw
            if data is None:
                return numpy_helper.to_array(proto)
            if dtype.kind == "V":  # some of these pack several elements in a byte
                return numpy_helper.to_array(
                    TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=bytes(data))
                )
            return np.frombuffer(data, dtype).reshape(proto.dims)
        except (ValueError, TypeError, OverflowError) as problem:
            wanted = TensorType.of(dtype, proto.dims)
            raise ModelError(f"the data of tensor {proto.name!r} does not make a {wanted}: {problem}") from problem

    def _external_bytes(self, proto: TensorProto, dtype: DType) -> memoryview:
        entries = {entry.key: entry.value for entry in proto.external_data}
        name = entries.get("location", "")
        start = int(entries.get("offset") or 0)
        if name not in self._external:
            alone = self._file.weights is None or not self._external
            require(alone, "its weights are in several files, so weights= cannot stand for them; load it from a path")
            self._external[name] = self._file.weights_file(name, named_by_model=True)
        data = self._external[name]
        end = max(start, len(data)) if dtype.kind == "V" else start + math.prod(proto.dims) * dtype.itemsize
        end = start + int(entries["length"]) if entries.get("length") else end
        require(
            0 <= start <= end <= len(data),
            f"its weights file {name!r} is cut short: it has {len(data):,} bytes, and tensor {proto.name!r} ends at"
            f" {end:,}; fetch it again",
        )
        self._end = max(self._end, end)
        return memoryview(data)[start:end]

    def _dense(self, proto: SparseTensorProto) -> Array:
        values = self.array(proto.values)
        indices = self.array(proto.indices)
        require_memory(math.prod(proto.dims) * values.itemsize, f"sparse tensor {proto.values.name!r}")
        try:
            dense = np.zeros(proto.dims, values.dtype)
            dense.put(np.ravel_multi_index(tuple(indices.T), proto.dims) if indices.ndim == 2 else indices, values)
        except (ValueError, TypeError, IndexError) as problem:
            raise ModelError(f"sparse tensor {proto.values.name!r} is damaged: {problem}") from problem
        return dense

    def _attribute(self, proto: AttributeProto) -> Any:
        require(proto.type, f"attribute {proto.name!r} has no type")
        value = helper.get_attribute_value(proto)
        return tuple(map(self._plain, value)) if isinstance(value, list) else self._plain(value)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        if isinstance(value, TensorProto | SparseTensorProto):
            return self.array(value)
        if isinstance(value, GraphProto):
            self._embed_weights(value)
            return Subgraph(value.SerializeToString(), tuple(sorted(_captured(value))), tuple(self._opsets.items()))
        return value

    def _embed_weights(self, graph: GraphProto) -> None:
        for tensor in (*graph.initializer, *(item.t for node in graph.node for item in node.attribute)):
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor.CopyFrom(numpy_helper.from_array(self.array(tensor), tensor.name))
        for inner in subgraphs(graph):
            self._embed_weights(inner)


def subgraphs(graph: GraphProto) -> Iterator[GraphProto]:
    return (item.g for node in graph.node for item in node.attribute if item.HasField("g"))


def _captured(graph: GraphProto) -> set[str]:
    read = {name for node in graph.node for name in node.input} | {end.name for end in graph.output}
    made = {name for node in graph.node for name in node.output} | {end.name for end in graph.input}
    weights = {tensor.name for tensor in (*graph.initializer, *(item.values for item in graph.sparse_initializer))}
    return read.union(*map(_captured, subgraphs(graph))) - made - weights - {""}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name
