"""Collects the ONNX nodes that stand for ours, and sees to it that their element types are ones that can run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import onnx
from numpy.typing import DTypeLike

from workbench.errors import UnsupportedError
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Node, Op, Value
from workbench.tensors.types import BOOL, FLOAT32, INT64, Array, DType, TensorType, is_float

OPSET = 20  # unless the model needs a later one; an older opset reaches more runtimes

# Called as form(emitter, op, *inputs). It returns a value for each output, or raises `UnsupportedError`.
Form: TypeAlias = Callable[..., Value | Sequence[Value]]
F = TypeVar("F", bound=Form)
FORMS: dict[type[Op], Form] = {}
Operand: TypeAlias = Value | Array | Sequence[int] | float | None

# Where ONNX Runtime's kernels lack some element types, those that they have, narrowest first. It runs float16 wherever
# it runs float32.
_KERNEL_TYPES = {
    op_type: [np.dtype(name) for name in dtypes.split()]
    for dtypes, op_types in {
        "float32": "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Elu Erf Gelu HardSigmoid"
        " GridSample HardSwish LeakyRelu PRelu Sinh Softplus Tan",
        "float32 float64": "BatchNormalization Ceil Cos Exp Floor IsNaN LayerNormalization Log LogSoftmax Round Sigmoid"
        " Sin Softmax Sqrt Tanh",
        "uint8 int8 int32 float32": "Resize",
        "uint8 int8 float32 float64": "DepthToSpace MaxPool SpaceToDepth",
        "int8 int32 float32 float64": "Relu",
        "int32 int64 float32 float64": "CumSum MatMul Pow Range ReduceMean ReduceProd ReduceSum",
        "bool uint8 int32 int64 float32": "NonZero",
        "int8 int16 int32 int64 float32 float64": "Neg",
        "uint8 int8 int32 int64 float32 float64": "ArgMax ArgMin ReduceMax ReduceMin TopK Where",
        "uint8 int8 int32 uint32 int64 uint64 float32 float64": "Clip Max Min Pad",
        "uint8 int8 uint16 int16 int32 uint32 int64 uint64 float32 float64": "Abs Add Div Greater"
        " GreaterOrEqual Less LessOrEqual Mod Mul Sign Sub",
        "bool uint8 int8 uint16 int16 int32 uint32 int64 uint64 float32 float64": "Equal Expand Tile",
    }.items()
    for op_type in op_types.split()
}
_ONE_TYPE: dict[str, DType] = {"tensor(int64)": INT64, "tensor(float)": FLOAT32, "tensor(bool)": BOOL}


def form(*op_classes: type[Op]) -> Callable[[F], F]:
    """Make a function the ONNX form of these operators."""

    def register(function: F) -> F:
        FORMS.update(dict.fromkeys(op_classes, function))
        return function

    return register


def element_type(dtype: DType) -> int:
    """ONNX's number for a dtype."""
    try:
        return int(onnx.helper.np_dtype_to_tensor_dtype(dtype))
    except (KeyError, ValueError) as problem:
        raise UnsupportedError(f"ONNX has no tensors of {dtype}") from problem


@dataclass(eq=False)
class Emitted:
    """An ONNX node that has no names yet. `node` is the one of ours that it is written for."""

    op_type: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any]
    node: Node


class Emitter:
    """What a form writes with. The values that it makes have a dtype, but no shape."""

    def __init__(self) -> None:
        self.emitted: list[Emitted] = []
        self.opset = OPSET
        self.constant = GraphBuilder().constant

    def write(self, node: Node, function: Form) -> None:
        """Emit the nodes of one form, with the node's own values as their results."""
        self.node, first = node, len(self.emitted)
        results = function(self, node.op, *node.inputs)
        for result, value in zip([results] if isinstance(results, Value) else results, node.outputs, strict=True):
            if not any(result in each.outputs for each in self.emitted[first:]):
                result = self.add("Identity", result)
            for each in self.emitted[first:]:
                each.inputs = [value if x is result else x for x in each.inputs]
                each.outputs = [value if y is result else y for y in each.outputs]

    def needs(self, opset: int) -> None:
        self.opset = max(self.opset, opset)

    def add(self, op_type: str, *inputs: Operand, **attributes: Any) -> Value:
        """The result of an ONNX operator. Numbers take the dtype of the data, lists are int64, and None is absent."""
        return self.add_many(op_type, 1, *inputs, **attributes)[0]

    def add_many(self, op_type: str, count: int, *inputs: Operand, **attributes: Any) -> list[Value]:
        """`add` with `count` results. Data of a type that has no kernel is widened, and the results narrowed again."""
        schema = onnx.defs.get_schema(op_type, OPSET)
        wanted = [_fixed_type(schema.inputs, at) for at in range(len(inputs))]
        data = [x for x, fixed in zip(inputs, wanted, strict=True) if fixed is None and isinstance(x, Value)]
        dtype = data[0].dtype if data else BOOL
        wide = _runnable(op_type, dtype)
        values = [self._operand(x, fixed, dtype, wide) for x, fixed in zip(inputs, wanted, strict=True)]
        made = [_fixed_type(schema.outputs, at) for at in range(count)]
        results = self.emit(op_type, values, [wide if fixed is None else fixed for fixed in made], attributes)
        return [self.cast(y, dtype) if fixed is None else y for y, fixed in zip(results, made, strict=True)]

    def emit(
        self, op_type: str, inputs: Sequence[Value | None], dtypes: Sequence[DType], attributes: dict[str, Any]
    ) -> list[Value]:
        """A node exactly as given."""
        outputs = [Value(TensorType(dtype, None)) for dtype in dtypes]
        given = {key: value for key, value in attributes.items() if value is not None}
        self.emitted.append(Emitted(op_type, list(inputs), list(outputs), given, self.node))
        return outputs

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        to = np.dtype(dtype)
        if x.dtype == to:
            return x
        if (data := x.data) is not None:
            return self.constant(data.astype(to))
        return self.emit("Cast", [x], [to], {"to": element_type(to)})[0]

    def scalar(self, x: Value) -> Value:
        """One number with no axes. Our operators are not as particular about that as ONNX's."""
        return self._reshaped(x, [])

    def vector(self, x: Value) -> Value:
        return self._reshaped(x, [-1])

    def size(self, x: Value, axis: int) -> Value:
        """The size of one axis, as an int64 scalar."""
        size = None if x.shape is None else x.shape[axis]
        return self.add("Gather", self.add("Shape", x), axis) if size is None else self.constant(size, INT64)

    def _reshaped(self, x: Value, shape: list[int]) -> Value:
        if x.shape is not None and x.rank == len(shape):
            return x
        return self.add("Reshape", x, shape) if (data := x.data) is None else self.constant(data.reshape(shape))

    def _operand(self, x: Operand, fixed: DType | None, dtype: DType, wide: DType) -> Value | None:
        if x is None:
            return None
        if not isinstance(x, Value):
            x = self.constant(x if isinstance(x, np.ndarray) else np.array(x, dtype if fixed is None else fixed))
        return self.cast(x, fixed) if fixed is not None else self.cast(x, wide) if x.dtype == dtype else x


def _fixed_type(parameters: Sequence[Any], at: int) -> DType | None:
    """The one dtype that we write for an input or output, or None if it is the data's."""
    types = parameters[min(at, len(parameters) - 1)].types
    if types == {"tensor(int32)", "tensor(int64)"}:
        return INT64
    return _ONE_TYPE.get(next(iter(types))) if len(types) == 1 else None


def _runnable(op_type: str, dtype: DType) -> DType:
    """`dtype` if the operator has a kernel for it, else the narrowest that holds its values, else the widest."""
    kernels = _KERNEL_TYPES.get(op_type, [dtype])
    if dtype in kernels or (dtype == np.float16 and op_type != "Range"):
        return dtype
    holding = (wide for wide in kernels if (wide == FLOAT32 if is_float(dtype) else np.can_cast(dtype, wide)))
    return next(holding, kernels[-1])
