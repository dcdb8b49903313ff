"""The part of `Builder` that records nodes, checks each by lowering it at once, and makes the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

from workbench.authoring.tensor import Operand, Tensor
from workbench.errors import ModelError, require
from workbench.formats import dialect_named
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import lower_node
from workbench.formats.onnx.encode import node_proto, schema_of
from workbench.formats.onnx.write_emitter import element_type
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.graph.metadata import Metadata
from workbench.graph.source import SourceGraph, SourceNode, SourceTensor, arrange, unique_names
from workbench.model import Model
from workbench.ops import Foreign, OnnxNode
from workbench.ops.axes import axis_of
from workbench.tensors.types import Array, Quant, TensorType, is_float
from workbench.wording import did_you_mean

OPSET = 22


@dataclass(eq=False)
class DraftNode:
    """A source node whose own name and whose tensors' names may still change."""

    source: SourceNode
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    given_name: str

    @property
    def name(self) -> str:
        return self.given_name or self.source.name


class Draft:
    """A model in the making. Its nodes are ONNX operators."""

    def __init__(self, name: str = "model") -> None:
        self.name = name
        self._inputs: dict[Tensor, tuple[str, ...]] = {}  # with the names of their axes
        self._nodes: list[DraftNode] = []
        self._node_names: set[str] = set()
        self._tensor_names: set[str] = set()

    def input(
        self,
        name: str,
        shape: Sequence[int | str | None] | None,
        dtype: DTypeLike = "float32",
        *,
        scale: ArrayLike | None = None,
        zero_point: ArrayLike = 0,
    ) -> Tensor:
        """An input of the model. A size that is None or a name, like "batch", is open. A `scale` quantizes it."""
        for size in shape or ():
            valid = isinstance(size, str | None) or (isinstance(size, int | np.integer) and size >= -1)
            require(valid, f"input {name!r} has size {size!r}; a size is a whole number, or None or a name if open")
        sizes = None if shape is None else [None if isinstance(size, str) else size for size in shape]
        kind = _quantized(TensorType.of(_dtype(dtype), sizes), scale, zero_point, None)
        tensor = Tensor(self, Value(kind)).named(name)
        self._inputs[tensor] = tuple(size if isinstance(size, str) else "" for size in shape or ())
        return tensor

    def constant(
        self,
        data: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        scale: ArrayLike | None = None,
        zero_point: ArrayLike = 0,
        axis: int | None = None,
        name: str = "",
    ) -> Tensor:
        """A copy of `data`. Python's floats become float32, and its integers int64.

        With a `scale`, or one for each index along `axis`, the data are the integers of a quantized tensor.
        """
        array = _array(data, dtype)
        kind = _quantized(TensorType(array.dtype, array.shape), scale, zero_point, axis)
        tensor = Tensor(self, GraphBuilder().constant(array, quant=kind.quant))
        return tensor.named(name) if name else tensor

    @overload
    def op(
        self, op_type: str, /, *inputs: "Operand | None", name: str = "", outputs: None = None, **attributes: Any
    ) -> Tensor: ...
    @overload
    def op(
        self, op_type: str, /, *inputs: "Operand | None", name: str = "", outputs: int, **attributes: Any
    ) -> list[Tensor]: ...
    def op(
        self, op_type: str, /, *inputs: "Operand | None", name: str = "", outputs: int | None = None, **attributes: Any
    ) -> Tensor | list[Tensor]:
        """Any operator of ONNX's opset 22, or one from `wb.extend`, with ONNX's inputs and attributes.

        None leaves an input or an attribute out. The result is a tensor, or a list of them if `outputs` says how many.
        """
        require(outputs is None or outputs > 0, f"{op_type} must have at least one output")
        require(name not in self._node_names, f"there is already a node named {name!r}")
        require(name not in self._tensor_names, f"there is already a tensor named {name!r}")
        tensors = [None if x is None else self.tensor(x) for x in inputs]
        while tensors and tensors[-1] is None:
            tensors.pop()
        source = SourceNode(
            name or f"{op_type}_{len(self._nodes)}",
            op_type,
            tuple("" if x is None else f"input_{at}" for at, x in enumerate(tensors)),
            tuple(f"output_{at}" for at in range(outputs or 1)),
            {key: _plain(value) for key, value in attributes.items() if value is not None},
            version=OPSET,
        )
        values = _lowered(source, [None if x is None else x.value for x in tensors])
        node = DraftNode(source, tensors, [], name)
        node.outputs += [Tensor(self, value, node) for value in values]
        self._nodes.append(node)
        self._node_names.add(node.name)
        self._tensor_names.update(y.name for y in node.outputs)
        return node.outputs[0] if outputs is None else list(node.outputs)

    def quantize(
        self,
        x: Operand,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        dtype: DTypeLike = "int8",
        *,
        axis: int | None = None,
        name: str = "",
    ) -> Tensor:
        """The integers nearest to `x / scale + zero_point`, saturated to `dtype`."""
        (real,) = self.alike(x)
        kind = _quantized(TensorType(_dtype(dtype), real.shape), scale, zero_point, axis)
        scales, zeros = _parameters(kind)
        if zeros.dtype == kind.dtype:
            return self.op("QuantizeLinear", real, scales, zeros, axis=axis, name=name)
        # ONNX takes the result's type from the zero point, so one that lies outside it needs a detour.
        wide = self.op("QuantizeLinear", real, scales, zeros, axis=axis)
        limits = np.iinfo(kind.dtype)
        y = self.op("Cast", self.op("Clip", wide, np.int32(limits.min), np.int32(limits.max)), to=kind.dtype, name=name)
        y.value = replace(y.value, type=kind)
        return y

    def dequantize(self, x: Tensor, *, name: str = "") -> Tensor:
        """The float32 numbers that a quantized tensor stands for."""
        if x.quant is None:
            raise ModelError(f"{x} is not quantized; give it a scale where it is made")
        return self.op("DequantizeLinear", x, *_parameters(x.value.type), axis=x.quant.axis, name=name)

    def build(self, *outputs: Tensor, labels: Iterable[str] = ()) -> Model:
        """The model that computes `outputs`. Nodes that they do not need are left out, and the builder stays usable."""
        require(outputs, "a model needs at least one output: build(y)")
        for y in outputs:
            require(isinstance(y, Tensor), f"an output must be a tensor of this builder, not a {type(y).__name__}")
        live = set(map(self.tensor, outputs))
        nodes = list[DraftNode]()
        for node in reversed(self._nodes):
            if not live.isdisjoint(node.outputs):
                nodes.insert(0, node)
                live.update(x for x in node.inputs if x is not None)
        names = self._final_names(nodes, outputs)
        require(len(set(outputs)) == len(outputs), "a tensor is given twice as an output; pass one through Identity")
        tensors = {
            name: SourceTensor(x.value.type, None if x.producer else x.value.data, self._inputs.get(x, ()))
            for x, name in names.items()
            if not x.dtype.hasobject or x.producer is None
        }
        sources = tuple(
            replace(
                node.source,
                name=node.name,
                inputs=tuple("" if x is None else names[x] for x in node.inputs),
                outputs=tuple(names[y] for y in node.outputs),
            )
            for node in nodes
        )
        ends = tuple(names[x] for x in self._inputs), tuple(names[y] for y in outputs)
        return Model(arrange(SourceGraph(self.name, "Builder", sources, tensors, *ends, Metadata(tuple(labels)))))

    def tensor(self, x: Operand) -> Tensor:
        """`x` as a tensor of this builder: an array or a number becomes a constant."""
        if not isinstance(x, Tensor):
            return self.constant(x)
        require(x.draft is self, f"{x} belongs to another builder; to join two models, use wb.connect")
        return x

    def alike(self, *operands: Operand) -> list[Tensor]:
        """The operands of arithmetic: quantized tensors dequantized, and arrays and numbers in the tensors' dtype."""
        given = {at: self.tensor(x) for at, x in enumerate(operands) if isinstance(x, Tensor)}
        real = {at: self.dequantize(x) if x.quant else x for at, x in given.items()}
        dtype = next((x.dtype for x in real.values()), None)
        return [real[at] if at in real else self.constant(x, dtype) for at, x in enumerate(operands)]  # type: ignore[arg-type]

    def rename(self, tensor: Tensor, name: str) -> None:
        """What `tensor.named(name)` does."""
        require(isinstance(name, str) and name, f"a name must be some text, not {name!r}")
        require(name == tensor.name or name not in self._tensor_names, f"there is already a tensor named {name!r}")
        self._tensor_names.discard(tensor.name)
        self._tensor_names.add(name)
        tensor.given_name, node = name, tensor.producer
        if node is not None and len(node.outputs) == 1 and not node.given_name and name not in self._node_names:
            node.given_name = name
            self._node_names.add(name)

    def _final_names(self, nodes: Sequence[DraftNode], outputs: Sequence[Tensor]) -> dict[Tensor, str]:
        """A constant without a name is called after the first node that reads it. Given names never change."""
        wanted = {x: x.name for x in (*self._inputs, *outputs, *(y for node in nodes for y in node.outputs))}
        for node in nodes:
            for at, x in enumerate(node.inputs):
                if x is not None and not wanted.get(x):
                    wanted[x] = x.name or f"{node.name}/{at}"
        order = sorted(wanted, key=lambda x: not x.given_name)
        return dict(zip(order, unique_names(wanted[x] or "constant" for x in order), strict=True))

    def __repr__(self) -> str:
        return f"<Builder {self.name!r}: {len(self._inputs)} inputs, {len(self._nodes)} nodes>"


def _lowered(source: SourceNode, inputs: Sequence[Value | None]) -> list[Value]:
    if (schema := schema_of(source)) and not schema.min_input <= len(inputs) <= schema.max_input:
        least = schema.min_input
        most = schema.max_input
        wanted = least if least == most else f"at least {least}" if len(inputs) < least else f"at most {most}"
        raise ModelError(f"{source.op_type} takes {wanted} inputs, not {len(inputs)}")
    dialect = dialect_named("onnx")
    attrs = Attributes(source, (None,) * len(source.outputs))
    values = list(lower_node(GraphBuilder(), dialect, attrs, inputs, set(source.outputs)).values())
    producer = values[0].producer
    if producer is not None and isinstance(producer.op, Foreign) and producer.op.source is source:
        _check_foreign(producer.op, producer.inputs)
    return values


def _check_foreign(op: Foreign, inputs: tuple[Value, ...]) -> None:
    """Hold a node that did not lower to ONNX's definition. Only another domain's operator is taken on trust."""
    source = op.source
    known = dialect_named("onnx").lowerings
    if isinstance(op, OnnxNode) and "." not in source.op_type:
        context = onnx.checker.C.CheckerContext()
        context.ir_version = onnx.IR_VERSION
        context.opset_imports = {"": OPSET}
        try:
            onnx.checker.check_node(node_proto(source, source.inputs, source.outputs), context)
            onnx.shape_inference.infer_shapes(op.typed_model(inputs), check_type=True, strict_mode=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as problem:
            raise ModelError(f"node {source.name!r} ({source.op_type}): {str(problem).splitlines()[0]}") from problem
    elif source.op_type in known:
        raise ModelError(f"node {source.name!r} ({source.op_type}): {op.reason or 'an input is of unknown type'}")
    elif "." not in source.op_type:
        names = {*known, *(schema.name for schema in onnx.defs.get_all_schemas())}
        advice = did_you_mean(source.op_type, sorted(names)) or " Add it with wb.extend.register_op."
        raise ModelError(f"ONNX's opset {OPSET} has no operator {source.op_type!r}.{advice}")


def _plain(value: Any) -> Any:
    """An attribute as the ONNX reader would give it."""
    if isinstance(value, list | tuple | range):
        return tuple(map(_plain, value))
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return element_type(np.dtype(value))
    if isinstance(value, np.generic):
        value = value.item()
    return int(value) if isinstance(value, bool) else np.array(value) if isinstance(value, np.ndarray) else value


def _dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        return np.dtype(dtype)
    except TypeError as problem:
        raise ModelError(f"{dtype!r} is not an element type; use one of NumPy's, such as 'float32'") from problem


def _array(data: ArrayLike, dtype: DTypeLike | None) -> Array:
    try:
        given = np.asarray(data)
    except (TypeError, ValueError) as problem:
        raise ModelError(f"cannot make a constant of this {type(data).__name__}: {problem}") from problem
    require(given.dtype.kind in "biuf" or is_float(given.dtype), f"a constant must hold numbers, not {data!r:.60}")
    if dtype is None:
        from_python = not isinstance(data, np.ndarray | np.generic) and given.dtype.kind == "f"
        dtype = (np.float32 if given.size else np.int64) if from_python else given.dtype.newbyteorder("=")
    with np.errstate(all="ignore"):
        array = given.astype(_dtype(dtype), order="C")
    if not is_float(array.dtype) and (array != given).any():
        raise ModelError(f"{given[array != given].flat[0]} does not fit in {array.dtype}; cast the tensor first")
    array.flags.writeable = False
    return array


def _quantized(kind: TensorType, scale: ArrayLike | None, zero_point: ArrayLike, axis: int | None) -> TensorType:
    if scale is None:
        require(not np.any(zero_point) and axis is None, "a zero point or an axis needs a scale")
        return kind
    require(kind.dtype.kind in "iu", f"a quantized tensor holds integers, not {kind.dtype}")
    quant = Quant.of(scale, zero_point, axis if axis is None or kind.shape is None else axis_of(axis, kind.rank))
    require(all(0 < each < np.inf for each in quant.scale), f"a scale must be a positive number, not {scale}")
    if quant.axis is not None and kind.shape is not None:
        fit = kind.shape[quant.axis] in (None, len(quant.scale))
        require(fit, f"{len(quant.scale)} scales do not fit axis {axis} of {kind}")
    return replace(kind, quant=quant)


def _parameters(kind: TensorType) -> tuple[Array, Array]:
    """The scale and the zero point as operands. A zero point that the element type cannot hold is int32."""
    assert kind.quant is not None
    scales, zeros = kind.quant.arrays(1)
    narrow = zeros.astype(kind.dtype)
    return scales, narrow if (narrow == zeros).all() else zeros.astype(np.int32)
