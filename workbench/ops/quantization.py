"""Between real numbers and the integers that stand for them.

Every format's quantized operator lowers to `Dequantize`, the float operator, and `Quantize`.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from workbench.errors import require
from workbench.graph.graph import Op, Value
from workbench.ops.axes import agree, axis_of
from workbench.tensors.types import FLOAT32, Array, DType, Quant, TensorType


def _check(quant: Quant, x: Value) -> None:
    if quant.axis is not None and x.shape is not None:
        agree([x.shape[axis_of(quant.axis, x.rank)], len(quant.scale)], "the number of scales and the axis's size")


@dataclass(frozen=True)
class Quantize(Op):
    """Divide by the scale, round, add the zero point, saturate.

    `rounding` is the format's: "onnx" sends halves to the even neighbour and "tflite" away from zero. It also chooses
    the arithmetic of an integer operator that ends in this node.
    """

    quant: Quant
    dtype: DType
    rounding: Literal["onnx", "tflite"] = "onnx"

    def infer(self, x: Value) -> TensorType:
        _check(self.quant, x)
        require(min(self.quant.scale) > 0, f"scale {min(self.quant.scale)} is not positive")
        return TensorType(self.dtype, x.shape, self.quant)

    def evaluate(self, x: Array) -> Any:
        scale, zero = self.quant.arrays(x.ndim)
        steps = (x / scale).astype(np.float64)
        steps = np.rint(steps) if self.rounding == "onnx" else np.trunc(steps + np.copysign(0.5, steps))
        limits = np.iinfo(self.dtype)
        return np.fmin(np.fmax(steps + zero, limits.min), limits.max)  # a NaN becomes the lowest integer


@dataclass(frozen=True)
class Dequantize(Op):
    """Subtract the zero point and multiply by the scale, giving float32."""

    quant: Quant

    foldable = False  # integer operators and exported files want the weights as integers

    def infer(self, x: Value) -> TensorType:
        _check(self.quant, x)
        return TensorType(FLOAT32, x.shape)

    def evaluate(self, x: Array) -> Any:
        scale, zero = self.quant.arrays(x.ndim)
        return (x.astype(np.int64) - zero).astype(np.float32) * scale
