"""The protobuf messages of `.pdmodel` and `.pdiparams` files, and Paddle's element types."""

from typing import Any

import ml_dtypes
import numpy as np

from workbench.formats.protobuf import Schema
from workbench.tensors.types import OBJECT, TensorType

SCHEMA = Schema(
    {
        "Program": "1 blocks Block*, 4 version Version",
        "Version": "1 number int64",
        "Block": "3 variables Variable*, 4 operators Operator*",
        "Variable": "1 name string, 2 type VariableType, 3 persistable bool, 4 need_check_feed bool",
        "VariableType": "1 kind int32, 3 dense Dense",
        "Dense": "1 tensor Tensor",
        "Tensor": "1 dtype int32, 2 dims int64*",
        "Operator": "1 inputs Port*, 2 outputs Port*, 3 type string, 4 attributes Attribute*",
        "Port": "1 name string, 2 variables string*",
        "Attribute": """1 name string, 2 kind int32, 3 int int32, 4 float float, 5 string string, 6 ints int32*,
            7 floats float*, 8 strings string*, 10 bool bool, 11 bools bool*, 12 block int32, 13 long int64,
            14 blocks int32*, 15 longs int64*, 16 doubles double*, 17 variable string, 18 variables string*,
            19 double double, 20 scalar Scalar, 21 scalars Scalar*""",
        "Scalar": "1 kind int32, 2 bool bool, 3 integer int64, 4 real double",
    }
)
DENSE_TENSOR = 7  # the kind of variable that is a plain tensor

# Each element type's code in protobuf, and its name in JSON.
_ELEMENTS: list[tuple[int, str, Any]] = [
    (0, "bool", bool),
    (1, "i16", np.int16),
    (2, "i32", np.int32),
    (3, "i64", np.int64),
    (4, "f16", np.float16),
    (5, "f32", np.float32),
    (6, "f64", np.float64),
    (20, "ui8", np.uint8),
    (21, "i8", np.int8),
    (22, "bf16", ml_dtypes.bfloat16),
    (23, "c64", np.complex64),
    (24, "c128", np.complex128),
]
DTYPE_BY_CODE = {code: np.dtype(kind) for code, _, kind in _ELEMENTS}
DTYPE_BY_TAG = {f"0.t_{tag}": np.dtype(kind) for _, tag, kind in _ELEMENTS}
DTYPE_BY_NAME = {dtype.name: dtype for dtype in DTYPE_BY_CODE.values()}


def tensor_type(tensor: Any) -> TensorType:
    """From a `Tensor` message."""
    return TensorType.of(DTYPE_BY_CODE.get(tensor.dtype, OBJECT), tensor.dims)
