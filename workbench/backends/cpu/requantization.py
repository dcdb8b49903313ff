"""The parameters of the `requantize` kernel, for each integer operator."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from workbench.backends.cpu import simd
from workbench.backends.cpu.encodings import KINDS, Encoding
from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.jit.params import BoundKernel
from workbench.backends.cpu.kernels import requantize
from workbench.graph.graph import Node
from workbench.ops.integer import IntegerAdd, IntegerMul, Result, Rounding, fixed_point
from workbench.tensors.layout import aligned_empty
from workbench.tensors.types import Array

MODES: dict[Rounding, int] = {"float": requantize.FLOATING, "twice": requantize.TWICE, "once": requantize.ONCE}


def rescaling(
    bias: ArrayLike, factors: ArrayLike, rounding: Rounding = "float", left: int = 0, *, rectified: bool = False
) -> Array:
    """The kernel's table, as [vectors, 6, LANES], from numbers for each of a multiple of LANES channels or for all.

    Where nothing is negative, rounding twice is rounding once with a larger addend. `rectified` asks for that table.
    """
    count = max(np.size(bias), np.size(factors), LANES)
    bias, factors = (np.broadcast_to(each, count).reshape(-1, LANES) for each in (bias, factors))
    table = aligned_empty((len(bias), 6, LANES), np.int32)
    table[:, 0] = bias.astype(np.int64)
    if rounding == "float":
        table[:, 1:] = factors.astype(np.float32).view(np.int32)[:, None]
        return table
    table[:, 1], exponent = fixed_point(factors)
    if rounding == "twice" and not rectified:
        right = np.maximum(-exponent, 0)
        half = 1 << right >> 1
        table[:, 2:] = np.stack([exponent + right + left, half, half - (right > 0), right], 1)
    else:
        right = np.maximum(-exponent, 1)  # taking the high half of a product is the first of these
        addends = 1 << (30 + right)  # a half of the last place that is kept
        if rectified:  # the half that the first rounding would add
            addends += (exponent < 0).astype(np.int64) << 30
        if is_short(bias, factors):
            addends += bias.astype(np.int64) * table[:, 1]
        even, odd = (addends[:, lane::2].copy().view(np.int32) for lane in (0, 1))
        table[:, 2:] = np.stack([exponent + right + left, even, odd, right - 1], 1)
    return table


def is_short(bias: ArrayLike, factors: ArrayLike) -> bool:
    """Whether the table for rounding once is that of `requantize.SHORT`."""
    return bool(np.max(factors) < 0.499 and np.abs(bias).max() < 2**30)


@dataclass(frozen=True)
class Requantization:
    """What happens to each number: it is rescaled by `table`, and then perhaps combined with one of a residual.

    It comes out counted from `zero`. `bounds` has the kernel's fields that clamp it, and those of the combination.
    """

    rescale: int = requantize.KEEP
    table: Array | None = None
    zero: int = 0
    combine: int = requantize.ALONE
    residual_kind: int = simd.UINT8
    bounds: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def to(cls, result: Result, rescale: int, table: Array) -> "Requantization":
        bounds = {"low": result.low - result.zero, "high": result.high - result.zero}
        return cls(rescale, table, result.zero, bounds=bounds)

    def paired(self, node: Node, position: int) -> "Requantization":
        """This, followed by a quantized addition or multiplication. It gives that node's input at `position`."""
        op = node.op
        assert isinstance(op, IntegerAdd | IntegerMul)
        other = 1 - position
        own_bias = self.zero - op.zeros[position]
        other_bias = -op.zeros[other]
        if isinstance(op, IntegerMul):
            combine = requantize.MULTIPLY
            tables = [rescaling(own_bias, 1), rescaling(other_bias, 1), rescaling(0, op.factor)]
        else:
            combine = requantize.ADD_FLOATING if op.rounding == "float" else requantize.ADD_FIXED
            tables = [
                rescaling(own_bias, op.factors[position], op.rounding, op.HEADROOM),
                rescaling(other_bias, op.factors[other], op.rounding, op.HEADROOM),
                rescaling(0, op.factors[2], op.rounding),
            ]
        result = op.result
        pair = {
            "pair": np.concatenate(tables),
            "pair_low": result.low - result.zero,
            "pair_high": result.high - result.zero,
        }
        kind = KINDS[node.inputs[other].dtype]
        return replace(self, zero=result.zero, combine=combine, residual_kind=kind, bounds=self.bounds | pair)

    @property
    def step(self) -> int:
        """The bytes from the rescaling of one vector of channels to that of the next; 0 if all share one."""
        return requantize.RESCALING_BYTES if self.table is not None and len(self.table) > 1 else 0

    def bind(self, source_kind: int, target: Encoding, **strides: int) -> BoundKernel:
        kind = simd.UINT8 if target.kind == simd.INT8 else target.stored_kind  # storing keeps the low byte either way
        kernel = requantize.requantize(source_kind, self.rescale, self.combine, self.residual_kind, kind)
        return kernel(rescaling_step=self.step, shift=self.zero - target.shift, **self.bounds, **strides)
