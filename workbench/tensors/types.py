"""The type of a tensor: element type, shape and quantization."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from workbench.errors import ModelError, UnsupportedError, require
from workbench.limits import MAX_ELEMENTS, MAX_RANK, at_most
from workbench.wording import both_names

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int | None, ...]  # None is a size that is open

BOOL = np.dtype(bool)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
OBJECT = np.dtype(object)  # strings, and whatever is not a plain tensor or is of unknown type


class UnknownRankError(UnsupportedError):
    """The number of axes was needed before it was known."""


@dataclass(frozen=True)
class Quant:
    """How integers stand for real numbers: `real = (q - zero_point) * scale`.

    There is one scale and one zero point, or one for each index along `axis`. A zero point may lie outside the range
    of the element type.
    """

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int | None = None

    @classmethod
    def of(cls, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None) -> "Quant":
        """From numbers or arrays. Scales are rounded to float32, and `axis` is dropped if there is only one."""
        scales = np.asarray(scale, np.float32).ravel()
        zeros = np.asarray(zero_point).astype(np.int64).ravel()
        require(zeros.size in (1, scales.size), f"{scales.size} scales come with {zeros.size} zero points")
        require(scales.size == 1 or axis is not None, f"{scales.size} scales come with no axis")
        zeros = np.broadcast_to(zeros, scales.shape)
        return cls(tuple(scales.tolist()), tuple(zeros.tolist()), axis if scales.size > 1 else None)

    def arrays(self, rank: int) -> tuple[Array, Array]:
        """The float32 scales and int64 zero points, shaped to broadcast over a tensor of this rank."""
        shape = [] if self.axis is None else [-1] + [1] * (rank - 1 - self.axis % rank)
        return np.array(self.scale, np.float32).reshape(shape), np.array(self.zero_point, np.int64).reshape(shape)

    def __repr__(self) -> str:
        if self.axis is None:
            return f"Quant(scale={self.scale[0]:.6g}, zero_point={self.zero_point[0]})"
        return f"Quant({len(self.scale)} scales from {min(self.scale):.3g} to {max(self.scale):.3g}, axis={self.axis})"


@dataclass(frozen=True, slots=True)
class TensorType:
    """`shape` is None when not even the rank is known."""

    dtype: DType
    shape: Shape | None
    quant: Quant | None = None

    @classmethod
    def of(cls, dtype: DTypeLike, shape: Iterable[int | None] | None, quant: Quant | None = None) -> "TensorType":
        """From what a file records, where a negative size is an open one."""
        sizes = None if shape is None else tuple(None if size is None or size < 0 else int(size) for size in shape)
        return cls(np.dtype(dtype), sizes, quant)

    @property
    def dims(self) -> Shape:
        """The shape, for code that cannot go on without the rank."""
        if self.shape is None:
            raise UnknownRankError("the rank of an input must be known")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for code that needs every size."""
        if not self.is_static:
            raise UnsupportedError(f"the sizes of a {self} input must be known")
        return self.shape  # type: ignore[return-value]

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def checked(self) -> "TensorType":
        """This type, once it is known that an array can have it."""
        at_most(MAX_RANK, len(self.shape or ()), "axes")
        elements = 1
        for size in filter(None, self.shape or ()):
            if not isinstance(size, int | np.integer) or size < 0:
                raise ModelError(f"a tensor cannot be {self}")
            elements *= int(size)
        if elements > MAX_ELEMENTS:
            raise ModelError(f"a tensor of {self} is larger than any machine's memory")
        return self

    def with_shape(self, shape: Iterable[int | None] | None) -> "TensorType":
        """The same elements in another arrangement, which per-axis quantization does not survive."""
        quant = self.quant if self.quant and self.quant.axis is None else None
        return TensorType(self.dtype, None if shape is None else tuple(shape), quant)

    def __str__(self) -> str:
        return describe(self.dtype, self.shape)


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model.

    `shape` has None for each open size, and is None if the rank is unknown. `layout` names the axes of an image
    tensor ("NCHW" or "NHWC") where the model shows which it is, and is None otherwise. `alias` is the author's name for
    it, if the file's signature has one, and serves wherever `name` does.
    """

    name: str
    shape: Shape | None
    dtype: DType
    layout: str | None = None
    quant: Quant | None = None
    alias: str = ""

    def __repr__(self) -> str:
        notes = "".join(f" {note}" for note in (self.layout, self.quant) if note)
        return f"{both_names(self.name, self.alias)}: {describe(self.dtype, self.shape)}{notes}"


def describe(dtype: DType, shape: Shape | None) -> str:
    """As in `float32[?,3,224,224]`."""
    sizes = "..." if shape is None else ",".join("?" if size is None else str(size) for size in shape)
    return f"{dtype.name}[{sizes}]"


def is_float(dtype: DType) -> bool:
    """Unlike NumPy's own test, this knows bfloat16 and the 8-bit floats."""
    return "float" in dtype.name if dtype.kind == "V" else dtype.kind == "f"


def half_dtype(name: str) -> DType:
    """For "float16" or "bfloat16"."""
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else np.float16)


def fits(shape: Shape, pattern: Shape | None) -> bool:
    """Whether `shape` is one of the shapes that `pattern` allows."""
    if pattern is None:
        return True
    return len(shape) == len(pattern) and all(want in (None, got) for got, want in zip(shape, pattern, strict=True))
