"""A TFLite tensor's type, and its values, which may be packed or sparse."""

import math
from typing import Any

import numpy as np

from workbench.errors import ModelError, require
from workbench.formats.flatbuffer import view
from workbench.formats.tflite.schema import DTYPES
from workbench.graph.source import SourceTensor
from workbench.limits import require_memory
from workbench.tensors.types import OBJECT, Array, DType, Quant, TensorType

_MOST_UNSTORED = 2**28  # elements of a tensor whose size the file's own size does not bound


def read_tensor(name: str, tensor: dict[str, Any], raw: Array | None) -> SourceTensor:
    """`raw` is the tensor's buffer, or None if it is an input or is computed."""
    dtype = DTYPES.get(tensor["type"], OBJECT)
    shape = tensor["shape"]
    quantization = tensor["quantization"]
    if quantization and quantization["details"][0]:  # by blocks, or by a scheme of the author's own
        dtype = OBJECT
    quant = _quant(name, quantization, shape) if quantization and dtype.kind in "iu" else None
    if raw is None:
        sizes = tensor["shape_signature"] or shape
        return SourceTensor(TensorType.of(dtype, sizes if sizes or tensor["has_rank"] else None, quant))
    return SourceTensor(TensorType.of(dtype, shape, quant), _values(name, tensor, dtype, raw))


def _quant(name: str, quantization: dict[str, Any], shape: list[int]) -> Quant | None:
    scales = quantization["scale"]
    if not any(scales):
        return None
    require(all(0 <= scale < math.inf for scale in scales), f"tensor {name!r} has a scale that is not positive")
    axis = 0 if len(shape) == 1 else quantization["quantized_dimension"]  # older biases carry their weights' axis
    fit = len(scales) == 1 or (0 <= axis < len(shape) and shape[axis] == len(scales))
    require(fit, f"tensor {name!r} of shape {shape} has {len(scales)} scales on axis {axis}")
    return Quant.of(scales, quantization["zero_point"] or 0, axis)


def _values(name: str, tensor: dict[str, Any], dtype: DType, raw: Array) -> Array | None:
    shape = tensor["shape"]
    if dtype.hasobject:  # it stays as its bytes, and no lowering takes it
        return raw
    if not (raw.size or tensor["is_variable"] or tensor["sparsity"] or 0 in shape):
        return None  # left over from a conversion
    if tensor["type"] == "INT4":  # two to a byte, the first in the low half
        raw = (np.stack([raw << 4, raw], 1).view(np.int8) >> 4).ravel()[: math.prod(shape)]
    if raw.size and not tensor["sparsity"]:
        return view(raw, dtype, shape, name)
    try:
        require(math.prod(shape) <= _MOST_UNSTORED, f"tensor {name!r} of shape {shape} is too large")
        if tensor["sparsity"]:
            require_memory(math.prod(shape) * (2 * dtype.itemsize + 8), f"sparse tensor {name!r}")
            return _densified(raw.view(dtype), shape, tensor["sparsity"])
        return np.broadcast_to(np.zeros((), dtype), shape)  # an empty tensor, or the first state of a recurrent layer
    except (ArithmeticError, LookupError, ValueError) as problem:
        raise ModelError(f"the file is damaged: the values of {name!r} do not fit its shape {shape}") from problem


def _densified(values: Array, shape: list[int], sparsity: dict[str, Any]) -> Array:
    """The axes in `block_map` are each split in two, and the stored values walk all axes in `traversal_order`.

    Each level of that walk either visits every index, or lists those that it visits as compressed sparse rows do.
    """
    order = sparsity["traversal_order"]
    blocked = sparsity["block_map"]
    levels = sparsity["dim_metadata"]
    rank = len(shape)
    blocks = {axis: levels[order.index(rank + at)]["dense_size"] for at, axis in enumerate(blocked)}
    sizes = [*(size // blocks.get(axis, 1) for axis, size in enumerate(shape)), *blocks.values()]
    dense = np.zeros(shape, values.dtype).reshape(sizes).ravel()
    places = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level["compressed"]:
            segments, indices = (np.array(level[part][1]["values"], np.int64) for part in ("segments", "indices"))
            if segments[0] != 0 or segments[-1] != indices.size or (np.diff(segments) < 0).any():
                raise ValueError("the segments do not cover the indices")
            places = np.ravel_multi_index((places.repeat(np.diff(segments)), indices), (dense.size, sizes[axis]))
        else:
            places = (places[:, None] * sizes[axis] + np.arange(sizes[axis])).ravel()
    dense[places] = values.reshape(places.shape)
    woven = [part for axis in range(rank) for part in [axis, *([rank + blocked.index(axis)] if axis in blocks else [])]]
    return dense.reshape([sizes[axis] for axis in order]).transpose([order.index(a) for a in woven]).reshape(shape)
