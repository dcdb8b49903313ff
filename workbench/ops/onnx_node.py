"""An ONNX operator that we leave to the `onnx` backend. The onnx package is imported only when one is met."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from workbench.graph.constant import SMALL
from workbench.graph.graph import Value
from workbench.ops.foreign import Foreign
from workbench.ops.sequences import SequenceType, sequence_of
from workbench.tensors.types import OBJECT, TensorType

if TYPE_CHECKING:
    import onnx

__all__ = ["OnnxNode"]


@dataclass(frozen=True, slots=True)
class OpaqueType(TensorType):
    """To us an object of unknown shape, such as a map. `proto` is its serialised `TypeProto`."""

    proto: bytes = b""


@dataclass(frozen=True)
class OnnxNode(Foreign):
    """`model` is a serialised ONNX model of this one node, with its inputs and results in order, and with no types.

    ONNX's own shape inference gives the results' types, so they sharpen as the inputs' do. `types` fill its gaps.
    """

    model: bytes = field(repr=False)

    def typed_model(self, inputs: Sequence[Value]) -> "onnx.ModelProto":
        import onnx

        model = onnx.ModelProto.FromString(self.model)
        for end, value in zip(model.graph.input, inputs, strict=True):
            end.type.CopyFrom(type_proto(value.type))
        return model

    def infer(self, *inputs: Value) -> tuple[TensorType, ...]:
        import onnx

        model = self.typed_model(inputs)
        for end, value in zip(model.graph.input, inputs, strict=True):
            if value.constant is not None and value.type.size <= SMALL and not value.dtype.hasobject:
                model.graph.initializer.append(onnx.numpy_helper.from_array(value.constant.array(), end.name))
        results = onnx.shape_inference.infer_shapes(model).graph.output
        return tuple(_result_type(end.type, declared) for end, declared in zip(results, self.types, strict=True))


def all_nodes(nodes: "Iterable[onnx.NodeProto]") -> "Iterator[onnx.NodeProto]":
    """These nodes, and those in their subgraphs at any depth."""
    for node in nodes:
        yield node
        for item in node.attribute:
            if item.HasField("g"):
                yield from all_nodes(item.g.node)


def type_proto(kind: TensorType) -> "onnx.TypeProto":
    """Empty for an object of which nothing is known. One with a shape is a tensor of strings."""
    import onnx

    if isinstance(kind, OpaqueType):
        return onnx.TypeProto.FromString(kind.proto)
    if isinstance(kind, SequenceType):
        return onnx.helper.make_sequence_type_proto(type_proto(kind.item))
    if kind.dtype.hasobject and kind.shape is None:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(kind.dtype), kind.shape)


def tensor_type(proto: "onnx.TypeProto") -> TensorType:
    """The inverse of `type_proto`."""
    import onnx

    if proto.sequence_type.elem_type.tensor_type.elem_type not in (0, onnx.TensorProto.STRING):
        return sequence_of(tensor_type(proto.sequence_type.elem_type))
    tensor = proto.tensor_type
    if not tensor.elem_type or (tensor.elem_type == onnx.TensorProto.STRING and not tensor.HasField("shape")):
        return OpaqueType(OBJECT, None, proto=proto.SerializeToString())
    sizes = [size.dim_value if size.HasField("dim_value") else None for size in tensor.shape.dim]
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return TensorType.of(dtype, sizes if tensor.HasField("shape") else None)


def _result_type(proto: "onnx.TypeProto", declared: TensorType) -> TensorType:
    """A file's declared sizes may be those of one example input, so only its dtype and rank are trusted."""
    unknown = proto.WhichOneof("value") in (None, "tensor_type") and not proto.tensor_type.elem_type
    inferred = tensor_type(proto)
    if unknown or (inferred.shape is None and declared.shape is not None and inferred.dtype == declared.dtype):
        return declared if declared.shape is None else declared.with_shape([None] * declared.rank)
    return inferred
