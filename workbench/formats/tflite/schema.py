"""The tables of a TFLite file. Those of operators' options, and the enums, come from the `tflite` package."""

import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import ml_dtypes
import numpy as np
import tflite

from workbench.formats.flatbuffer import (
    BLOB,
    BOOL,
    BYTE,
    FLOAT,
    INT,
    LONG,
    TEXT,
    UBYTE,
    UINT,
    ULONG,
    UNREAD,
    Cursor,
    Kind,
    Scalar,
    Table,
    Union,
    Vector,
)
from workbench.tensors.types import DType


def _names(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


OPERATORS = _names(tflite.BuiltinOperator)
_TYPES = _names(tflite.TensorType)
DTYPES: dict[str, DType] = {
    **{name: np.dtype(name.lower()) for name in _TYPES.values() if name.lower() in np.sctypeDict and name != "INT4"},
    "BFLOAT16": np.dtype(ml_dtypes.bfloat16),
    "INT4": np.dtype(np.int8),  # unpacked as it is read
}
_ENUMS = {
    "padding": _names(tflite.Padding),
    "fused_activation_function": _names(tflite.ActivationFunctionType),
    "mode": _names(tflite.MirrorPadMode),
    "weights_format": _names(tflite.FullyConnectedOptionsWeightsFormat),
    **dict.fromkeys(
        ("output_type", "out_type", "idx_out_type", "in_data_type", "out_data_type", "quantized_bias_type"), _TYPES
    ),
}


@dataclass(frozen=True)
class Options(Kind):
    """The table of options of this name, as attributes."""

    name: str

    def read(self, cursor: Cursor, at: int) -> dict[str, Any]:
        table = getattr(tflite, self.name)()
        attributes = {}
        table.Init(cursor.data, cursor.follow(at))
        for name, getter in _getters(self.name).items():
            value: Any
            if not hasattr(table, f"{getter}AsNumpy"):
                value = getattr(table, getter)()
            elif getattr(table, f"{getter}IsNone")():
                continue
            else:
                value = getattr(table, f"{getter}AsNumpy")().tolist()
            cursor.spend(len(value) if isinstance(value, list | bytes) else 1)
            value = _ENUMS[name].get(value, value) if name in _ENUMS else value
            attributes[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
        return attributes


@cache
def _getters(table: str) -> dict[str, str]:
    """From the name of each field to that of the method that reads it. The package has a writer for each."""
    fields = [name.removeprefix("Add") for name in vars(import_module(f"tflite.{table}")) if name.startswith("Add")]
    fields = [name for name in fields if hasattr(getattr(tflite, table), name)]
    return {re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name for name in fields}


_INDICES = Union({tag: Table(values=Vector(Scalar(code))) for tag, code in enumerate("iHB", 1)})
_SPARSITY = Table(
    traversal_order=Vector(INT),
    block_map=Vector(INT),
    dim_metadata=Vector(Table(compressed=BOOL, dense_size=INT, segments=_INDICES, indices=_INDICES)),
)
_QUANTIZATION = Table(
    min=UNREAD, max=UNREAD, scale=Vector(FLOAT), zero_point=Vector(LONG), details=Union({}), quantized_dimension=INT
)
_TENSOR = Table(
    shape=Vector(INT),
    type=Scalar("b", names=list(_TYPES.values())),
    buffer=UINT,
    name=TEXT,
    quantization=_QUANTIZATION,
    is_variable=BOOL,
    sparsity=_SPARSITY,
    shape_signature=Vector(INT),
    has_rank=BOOL,
)
_OPERATOR = Table(
    opcode_index=UINT,
    inputs=Vector(INT),
    outputs=Vector(INT),
    builtin_options=Union({tag: Options(name) for tag, name in _names(tflite.BuiltinOptions).items() if tag}),
    custom_options=BLOB,
    custom_options_format=UBYTE,
    mutating_variable_inputs=UNREAD,
    intermediates=UNREAD,
    large_custom_options_offset=UNREAD,
    large_custom_options_size=UNREAD,
    builtin_options_2=Union({tag: Options(name) for tag, name in _names(tflite.BuiltinOptions2).items() if tag}),
)
_ALIASES = Vector(Table(name=TEXT, tensor=UINT))
MODEL = Table(
    version=UINT,
    operator_codes=Vector(Table(deprecated_builtin_code=BYTE, custom_code=TEXT, version=Scalar("i", 1), code=INT)),
    subgraphs=Vector(
        Table(tensors=Vector(_TENSOR), inputs=Vector(INT), outputs=Vector(INT), operators=Vector(_OPERATOR))
    ),
    description=TEXT,
    buffers=Vector(Table(data=BLOB, offset=ULONG, size=ULONG)),
    metadata_buffer=UNREAD,
    metadata=Vector(Table(name=TEXT, buffer=UINT)),
    signatures=Vector(Table(inputs=_ALIASES, outputs=_ALIASES, key=TEXT, deprecated_tag=UNREAD, subgraph=UINT)),
)
