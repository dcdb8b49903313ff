"""A safetensors file: the length of a JSON header, the header, and the tensors' bytes.

The `safetensors` package would copy each tensor. These are views, so a model is in memory once.
"""

import json
import math
from typing import Any

import ml_dtypes
import numpy as np

from workbench.errors import ModelError, UnsupportedError, require
from workbench.formats.impostors import explain
from workbench.tensors.types import Array

_DTYPES: dict[str, Any] = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16, "I64": "<i8"}


def is_safetensors(data: bytes) -> bool:
    return data[4:9] == b"\0\0\0\0{"


def read_weights(data: bytes) -> dict[str, Array]:
    if not is_safetensors(data):
        raise ModelError(f"its weights are not a safetensors file: {explain(data) or 'fetch them again'}")
    start = 8 + int.from_bytes(data[:8], "little")
    require(start <= len(data), "its safetensors file is cut short; fetch it again")
    try:
        header = json.loads(data[8:start])
        return {name: _view(data, start, name, entry) for name, entry in header.items() if name != "__metadata__"}
    except (KeyError, TypeError, ValueError, RecursionError) as problem:
        raise ModelError(f"the header of its safetensors file is damaged ({problem}); fetch it again") from problem


def _view(data: bytes, start: int, name: str, entry: dict[str, Any]) -> Array:
    if entry["dtype"] not in _DTYPES:
        raise UnsupportedError(f"weight {name!r} has the element type {entry['dtype']}, which is not supported")
    dtype = np.dtype(_DTYPES[entry["dtype"]])
    (first, last) = entry["data_offsets"]
    count = math.prod(entry["shape"])
    require(0 <= first <= last == first + count * dtype.itemsize, f"the bytes of {name!r} do not fit its shape")
    require(start + last <= len(data), f"its safetensors file is cut short, within {name!r}; fetch it again")
    return np.frombuffer(data, dtype, count, start + first).reshape(entry["shape"])
