"""The parameters of the `convert` kernel for each integer operator, and the layer that applies it to another's sums."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from workbench.backends.builder import ceil_div, round_up
from workbench.backends.convolutions import POINTWISE
from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES
from workbench.backends.cpu.jit import Routine
from workbench.backends.cpu.kernels import integer
from workbench.backends.cpu.steps.encodings import KINDS, Encoding, Strides
from workbench.backends.cpu.steps.layers import Layer
from workbench.backends.memory import Memory, View
from workbench.graph.graph import Node
from workbench.ops.integer import IntegerAdd, IntegerMul, Result, Rounding, fixed_point
from workbench.tensors.layout import CACHE_LINE, aligned_empty
from workbench.tensors.types import Array

MODES: dict[Rounding, int] = {"float": integer.FLOATING, "twice": integer.TWICE, "once": integer.ONCE}
SUMS_BYTES = 1 << 13  # up to twice this many wait for their conversion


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
        addends = (1 << 30 + right) + (((exponent < 0) & rectified).astype(np.int64) << 30)
        even, odd = (addends[:, lane::2].copy().view(np.int32) for lane in (0, 1))
        table[:, 2:] = np.stack([exponent + right + left, even, odd, right - 1], 1)
    return table


@dataclass(frozen=True)
class Conversion:
    """What happens to each number. It comes out counted from `zero`."""

    rescale: int = integer.KEEP
    table: Array | int = 0
    zero: int = 0
    combine: int = integer.ALONE
    other_kind: int = simd.UINT8
    fields: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def to(cls, result: Result, rescale: int, table: Array) -> "Conversion":
        return cls(
            rescale, table, result.zero, fields={"low": result.low - result.zero, "high": result.high - result.zero}
        )

    def paired(self, node: Node, position: int) -> "Conversion":
        """Followed by an addition or a multiplication, of which it gives the input at `position`."""
        op, other = node.op, 1 - position
        assert isinstance(op, IntegerAdd | IntegerMul)
        biases = self.zero - op.zeros[position], -op.zeros[other]
        if isinstance(op, IntegerMul):
            combine, tables = integer.MULTIPLY, [*(rescaling(bias, 1) for bias in biases), rescaling(0, op.factor)]
        else:
            combine, factors = integer.ADD_FLOATING if op.rounding == "float" else integer.ADD_FIXED, op.factors
            terms = zip(biases, (factors[position], factors[other]), strict=True)
            tables = [
                *(rescaling(*term, op.rounding, op.HEADROOM) for term in terms),
                rescaling(0, factors[2], op.rounding),
            ]
        result = op.result
        fields = {
            "pair": np.concatenate(tables),
            "pair_low": result.low - result.zero,
            "pair_high": result.high - result.zero,
        }
        kind = KINDS[node.inputs[other].dtype.name]
        return replace(self, zero=result.zero, combine=combine, other_kind=kind, fields=self.fields | fields)

    @property
    def step(self) -> int:
        """From the rescaling of one vector of channels to that of the next."""
        return integer.RESCALING_BYTES if isinstance(self.table, np.ndarray) and len(self.table) > 1 else 0

    @property
    def cycles(self) -> float:
        """For a vector."""
        return 3 + {integer.KEEP: 0, integer.FLOATING: 3}.get(self.rescale, 6) + (0, 7, 22, 7)[self.combine]

    def routine(self, source_kind: int, target: Encoding, **strides: int) -> Routine:
        kind = simd.UINT8 if target.kind == simd.INT8 else target.kind  # storing keeps the low byte either way
        kernel = integer.convert(source_kind, self.rescale, self.combine, self.other_kind, kind)
        return kernel(rescaling_step=self.step, shift=self.zero - target.shift, **self.fields, **strides)


@dataclass(eq=False)
class Converted(Layer):
    """An integer layer: `inner` leaves sums in scratch memory, a few channels at a time, and `conversion` ends them.

    With no `inner` it converts its input. The tail's residual is the other input of the conversion's pair.
    """

    inner: Layer | None
    conversion: Conversion

    def __post_init__(self) -> None:
        self._weights: View | None = None

    @classmethod
    def around(cls, inner: Layer, conversion: Conversion) -> "Converted":
        shared: dict[str, Any] = {"groups": inner.groups, "reads": inner.reads, "quantum": inner.quantum}
        return cls(inner.depth, inner.shape, inner.window, inner, conversion, **shared)

    @property
    def name(self) -> str:
        return self.inner.name if self.inner else ""

    @property
    def channelwise(self) -> bool:  # type: ignore[override]
        return self.inner is None or self.inner.channelwise

    @property
    def whole_vectors(self) -> bool:  # type: ignore[override]
        return self.inner is not None and self.inner.whole_vectors

    @property
    def fill(self) -> int:
        return self.inner.fill if self.inner else 0

    @property
    def columns(self) -> int:
        return self.inner.columns if self.inner else self.shape[1]

    @property
    def granule(self) -> int:
        return self.inner.granule if self.inner else LANES

    @property
    def weight_bytes(self) -> int:
        return self.inner.weight_bytes if self.inner else 0

    @property
    def batch(self) -> int:
        """Channels that are converted together. Winograd has one batch, so as to transform its input once."""
        whole = round_up(self.shape[2] // self.groups, self.granule)
        return (
            whole
            if self.inner is None or self.quantum > 1
            else min(whole, max(self.granule, 4 * LANES) // self.granule * self.granule)
        )

    def cropped(self, begin: int, end: int, left_pad: int) -> Self:
        layer = super().cropped(begin, end, left_pad)
        layer.inner = self.inner and self.inner.cropped(begin, end, left_pad)
        return layer

    def cycles(self, rows: int, channels: int) -> float:
        own = rows * self.shape[1] * ceil_div(channels, LANES) * self.conversion.cycles
        return own + (self.inner.cycles(rows, channels) if self.inner else 0)

    def workspace(self, rows: int) -> int:
        return self._sums_bytes(rows) + self.inner.workspace(self._chunk(rows)) if self.inner else 0

    def packed(self, memory: Memory) -> View | None:
        self._weights = self.inner.packed(memory) if self.inner else None
        return self._weights

    def routine(self, source: Strides, target: Strides, rows: int) -> Routine:
        """After `packed`."""
        inner, width, size, weights = self.inner, self.shape[1], target.encoding.itemsize, self._weights
        sums, kind = source, source.encoding.kind
        if inner is not None:
            sums = Strides(width * self.batch * FLOAT, self.batch * FLOAT)
            kind = simd.FLOAT32 if inner.channelwise else simd.INT32
        pixels = {"source_pixel": sums.pixel, "target_pixel": target.pixel, "other_pixel": self.residual_pixel}
        return integer.converted(
            inner=inner.routine(source, sums, self._chunk(rows)) if inner else 0,
            chunk=self._chunk(rows),
            inner_row=source.row * self.window.strides[0],
            convert=self.conversion.routine(kind, target.encoding, **pixels),
            batch=self.batch,
            source_batch=self.batch * source.encoding.itemsize if self.channelwise else 0,
            target_batch=self.batch * size,
            weights=weights or 0,
            rescaling=self.conversion.table,
            weights_granule=weights.strides[0] if weights else 0,
            rescaling_granule=self.granule // LANES * self.conversion.step,
            granules=self.batch // self.granule,
            source_row=sums.row,
            target_row=target.row,
            other_row=self.residual_row,
            width=width,
            flatten=source.pixel if inner is None and target.pixel == source.pixel * size else 0,
            rows_adjoin=int((sums.row, target.row, self.residual_row) == tuple(width * x for x in pixels.values())),
            sums_bytes=self._sums_bytes(rows),
        )

    def _chunk(self, rows: int) -> int:
        if self.inner is None or self.quantum > 1:
            return rows
        inner, channels = self.inner, min(self.batch, self.shape[2])
        fitting = max(SUMS_BYTES // (self.shape[1] * self.batch * FLOAT), 1)
        return min(rows, min(range(fitting, 2 * fitting + 1), key=lambda some: inner.cycles(some, channels) / some))

    def _sums_bytes(self, rows: int) -> int:
        return round_up(self._chunk(rows) * self.shape[1] * self.batch * FLOAT, CACHE_LINE)


def decoder(shape: tuple[int, int, int], source: Encoding) -> Layer:
    """The stage that stores an 8-bit tensor in the way that the next stage wants."""
    return Converted(shape[2], shape, POINTWISE, None, Conversion(), reads=source)
