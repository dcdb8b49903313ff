"""The protobuf messages of a frozen graph, and their values as plain Python and NumPy."""

from typing import Any

import ml_dtypes
import numpy as np

from workbench.errors import require
from workbench.formats.protobuf import Schema, text
from workbench.limits import require_memory
from workbench.tensors.types import OBJECT, Array, DType, Shape, TensorType

# In the order of their codes, from 1: each element type's name, its dtype, and the field that lists its values.
_ELEMENTS: list[tuple[str, Any, str]] = [
    ("FLOAT", np.float32, "float_val"),
    ("DOUBLE", np.float64, "double_val"),
    ("INT32", np.int32, "int_val"),
    ("UINT8", np.uint8, "int_val"),
    ("INT16", np.int16, "int_val"),
    ("INT8", np.int8, "int_val"),
    ("STRING", object, "string_val"),
    ("COMPLEX64", object, ""),
    ("INT64", np.int64, "int64_val"),
    ("BOOL", bool, "bool_val"),
    ("QINT8", np.int8, "int_val"),
    ("QUINT8", np.uint8, "int_val"),
    ("QINT32", np.int32, "int_val"),
    ("BFLOAT16", ml_dtypes.bfloat16, "half_val"),
    ("QINT16", np.int16, "int_val"),
    ("QUINT16", np.uint16, "int_val"),
    ("UINT16", np.uint16, "int_val"),
    ("COMPLEX128", object, ""),
    ("HALF", np.float16, "half_val"),
    ("RESOURCE", object, ""),
    ("VARIANT", object, ""),
    ("UINT32", np.uint32, "uint32_val"),
    ("UINT64", np.uint64, "uint64_val"),
]
_BY_CODE = dict(enumerate(_ELEMENTS, 1))
_CODES = {"DT_INVALID": 0} | {f"DT_{name}": code for code, (name, _, _) in _BY_CODE.items()}
_CODES |= {f"{name}_REF": 100 + code for name, code in _CODES.items() if code}
_NAMES = {code: name for name, code in _CODES.items()}
DTYPES: dict[str, DType] = {f"DT_{name}": np.dtype(kind) for name, kind, _ in _ELEMENTS}

SCHEMA = Schema(
    {
        "Graph": "1 node Node*, 4 versions Versions",
        "Versions": "1 producer int32",
        "Node": "1 name string, 2 op string, 3 input string*, 5 attr Entry*",
        "Entry": "1 key string, 2 value Value",
        "Value": """1 list List, 2 s bytes, 3 i int64, 4 f float, 5 b bool, 6 type DataType, 7 shape Shape,
            8 tensor Tensor, 10 func Function""",
        "List": "2 s bytes*, 3 i int64*, 4 f float*, 5 b bool*, 6 type DataType*, 7 shape Shape*, 9 func Function*",
        "Function": "1 name string",
        "Shape": "2 dim Dim*, 3 unknown_rank bool",
        "Dim": "1 size int64",
        "Tensor": """1 dtype DataType, 2 tensor_shape Shape, 4 tensor_content bytes, 5 float_val float*,
            6 double_val double*, 7 int_val int32*, 8 string_val bytes*, 10 int64_val int64*, 11 bool_val bool*,
            13 half_val int32*, 16 uint32_val uint32*, 17 uint64_val uint64*""",
    },
    {"DataType": _CODES},
)


def attribute(value: Any) -> Any:
    """From a `Value` message."""
    for field, content in value.ListFields():
        if field.name == "list":
            return [_plain(inner.name, item) for inner, items in content.ListFields() for item in items]
        return _plain(field.name, content)
    return None


def _plain(field: str, content: Any) -> Any:
    if field == "shape":
        return _shape(content)
    if field == "tensor":
        return _array(content)
    if field == "type":
        return _NAMES[content]
    return text(content) if field == "s" else text(content.name) if field == "func" else content


def _shape(shape: Any) -> Shape | None:
    return None if shape.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in shape.dim)


def _array(tensor: Any) -> Array:
    """The values are raw bytes, or a list whose last entry repeats to fill the shape."""
    _, kind, field = _BY_CODE.get(tensor.dtype, ("", OBJECT, ""))
    declared = TensorType(np.dtype(kind), _shape(tensor.tensor_shape))
    require(declared.is_static and declared.checked().size < 2**31, f"a constant cannot be {declared}")
    dtype = declared.dtype
    raw = tensor.tensor_content
    listed = getattr(tensor, field) if field else ()
    if raw and not dtype.hasobject:
        require(len(raw) == declared.nbytes, f"a constant of {declared} has {len(raw)} bytes")
        return np.frombuffer(raw, dtype).reshape(declared.sizes)
    values = np.array(listed, object if dtype.hasobject else None)
    values = values.astype(np.uint16).view(dtype) if field == "half_val" else values.astype(dtype)
    if values.size <= 1:
        return np.broadcast_to(
            values[0] if values.size and not dtype.hasobject else np.zeros((), dtype), declared.sizes
        )
    require(values.size <= declared.size, f"a constant of {declared} has {values.size} values")
    require_memory(declared.nbytes, f"a constant of {declared}")
    return np.pad(values, (0, declared.size - values.size), "edge").reshape(declared.sizes)
