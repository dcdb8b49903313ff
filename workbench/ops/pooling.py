"""The maximum or the mean of each window of x[N, C, ...]. Global pooling is a reduction."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from workbench.graph.graph import Op, Value
from workbench.ops.window import Padding, Window
from workbench.tensors.types import Array, DType, TensorType


@dataclass(frozen=True)
class Pool(Op):
    """The fields are those of `Window`."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    ceil: bool = False

    @property
    def window(self) -> Window:
        return Window(self.kernel, self.strides, self.dilations, self.padding, self.ceil)

    def infer(self, x: Value) -> TensorType:
        shape = (None,) * (2 + len(self.kernel)) if x.shape is None else x.shape
        return x.type.with_shape((*shape[:2], *self.window.output_shape(shape[2:])))


class MaxPool(Pool):
    """Padding never wins, and a NaN always does."""

    def evaluate(self, x: Array) -> Any:
        return reduce(np.maximum, self.window.taps(x, lowest(x.dtype)))


@dataclass(frozen=True)
class AveragePool(Pool):
    """The divisor counts padding only if `count_padding`, and never what `ceil` lets overhang it."""

    count_padding: bool = False

    def divisors(self, sizes: tuple[int, ...]) -> list[Array]:
        """For each axis, the cells that count in each window. A window's divisor is the product over the axes."""
        window = self.window
        result = []
        for axis, (count, (before, after)) in enumerate(zip(window.counts(sizes), window.pads(sizes), strict=True)):
            starts = np.arange(count)[:, None] * self.strides[axis] - before
            cells = starts + np.arange(self.kernel[axis]) * self.dilations[axis]
            low, high = (-before, sizes[axis] + after) if self.count_padding else (0, sizes[axis])
            result.append(((cells >= low) & (cells < high)).sum(1))
        return result

    def evaluate(self, x: Array) -> Any:
        divisor = reduce(np.multiply.outer, self.divisors(x.shape[2:]))
        return sum(self.window.taps(x, 0)) / divisor.astype(x.dtype)


def lowest(dtype: DType) -> float:
    return int(np.iinfo(dtype).min) if dtype.kind in "iu" else False if dtype.kind == "b" else -math.inf


def highest(dtype: DType) -> float:
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else True if dtype.kind == "b" else math.inf
