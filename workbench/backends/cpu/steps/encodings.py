"""How a layer wants its input stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, VNNI
from workbench.backends.cpu.kernels.integer import ITEMSIZES
from workbench.backends.memory import View
from workbench.tensors.layout import aligned_empty, dense_strides
from workbench.tensors.types import Array, DType, half_dtype

KINDS = {"float32": simd.FLOAT32, "int32": simd.INT32, "int8": simd.INT8, "uint8": simd.UINT8}
HALVES = {"float16": simd.FLOAT16, "bfloat16": simd.BFLOAT16}


class Encoding(NamedTuple):
    """A quantized number q is stored as `q - shift`, in a number of this kind. `zeros` is four bytes of real zero."""

    kind: int = simd.FLOAT32
    shift: int = 0
    zeros: int = 0

    @property
    def itemsize(self) -> int:
        return 2 if self.kind == simd.BFLOAT16_PAIRS else ITEMSIZES[self.kind]

    @property
    def is_real(self) -> bool:
        return self.kind in (simd.FLOAT32, simd.BFLOAT16_PAIRS)

    @property
    def effort(self) -> int:
        """Instructions to multiply and add a vector of them."""
        return 1 if self.is_real or VNNI else 2

    def stores_like(self, other: "Encoding") -> bool:
        return (self.kind, self.shift) == (other.kind, other.shift)


REAL = Encoding()


class Strides(NamedTuple):
    """Of an image, in bytes."""

    row: int
    pixel: int
    channel: int = FLOAT
    encoding: Encoding = REAL
    far: bool = False  # whether it is a whole tensor, where a buffer would be in cache

    @classmethod
    def of(cls, image: View) -> "Strides":
        _, row, pixel, channel = image.strides
        return cls(row, pixel, channel, Encoding(KINDS[image.dtype.name]), far=True)

    @classmethod
    def dense(cls, shape: Sequence[int], dtype: DType) -> "Strides":
        _, row, pixel, channel = dense_strides(tuple(shape), dtype.itemsize)
        return cls(row, pixel, channel, Encoding(KINDS[dtype.name]))


def as_words(weights: Array, kind: int) -> Array:
    """Weights for inputs of this kind, with their last axis packed into groups of four bytes."""
    dtype = half_dtype("bfloat16") if kind == simd.BFLOAT16_PAIRS else np.dtype("i2" if kind == simd.INT16 else "i1")
    count = weights.shape[-1]
    padded = np.zeros((*weights.shape[:-1], count + -count % (FLOAT // dtype.itemsize)), dtype)
    padded[..., :count] = weights
    return padded.view(np.float32)


def halved(panels: Array, precision: str) -> Array:
    """Packed panels with 16-bit weights. The float32 bias takes the first two rows."""
    count, rows, width = panels.shape
    result = aligned_empty((count, 1 + rows, width), half_dtype(precision))
    result[:, :2] = np.ascontiguousarray(panels[:, 0]).view(result.dtype).reshape(count, 2, width)
    result[:, 2:] = panels[:, 1:]
    return result
