"""How a layer wants its input stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, VNNI
from workbench.backends.memory import View
from workbench.tensors.layout import dense_strides
from workbench.tensors.types import DType

KINDS: dict[DType, int] = {
    np.dtype("float32"): simd.FLOAT32,
    np.dtype("int32"): simd.INT32,
    np.dtype("int8"): simd.INT8,
    np.dtype("uint8"): simd.UINT8,
}
HALF_KINDS = {"float16": simd.FLOAT16, "bfloat16": simd.BFLOAT16}


class Encoding(NamedTuple):
    """A quantized number q is stored as `q - shift`, in a number of this kind. `zeros` is four bytes of real zero."""

    kind: int = simd.FLOAT32
    shift: int = 0
    zeros: int = 0

    @property
    def itemsize(self) -> int:
        return 2 if self.kind == simd.BFLOAT16_PAIRS else simd.ITEMSIZES[self.kind]

    @property
    def is_real(self) -> bool:
        return self.kind in (simd.FLOAT32, simd.BFLOAT16_PAIRS)

    @property
    def instructions(self) -> int:
        """How many it takes to multiply and add a vector of them."""
        if self.kind == simd.UINT8_PAIRS:
            return 3
        return 1 if self.is_real or VNNI else 2

    @property
    def stored_kind(self) -> int:
        return simd.UINT8 if self.kind == simd.UINT8_PAIRS else self.kind

    def stores_like(self, other: "Encoding") -> bool:
        return (self.stored_kind, self.shift) == (other.stored_kind, other.shift)


REAL = Encoding()
BFLOAT16_PAIRS = Encoding(simd.BFLOAT16_PAIRS)  # for the processors that have dot products of bfloat16


class Strides(NamedTuple):
    """How an image is laid out: the bytes from one row, pixel or channel to the next, and how a number is stored."""

    row: int
    pixel: int
    channel: int = FLOAT
    encoding: Encoding = REAL
    far: bool = False  # whether it is a whole tensor, where a buffer would be in cache

    @classmethod
    def of(cls, image: View) -> "Strides":
        _, row, pixel, channel = image.strides
        return cls(row, pixel, channel, Encoding(KINDS[image.dtype]), far=True)

    @classmethod
    def dense(cls, shape: Sequence[int], dtype: DType) -> "Strides":
        _, row, pixel, channel = dense_strides(tuple(shape), dtype.itemsize)
        return cls(row, pixel, channel, Encoding(KINDS[dtype]))
