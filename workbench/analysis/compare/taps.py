"""Where a model holds a tensor, and in what form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from workbench import ops
from workbench.analysis.compare.kinds import is_weight
from workbench.graph.graph import Graph, Value
from workbench.passes.patterns import made_by
from workbench.tensors.types import Array, Quant, Shape, is_float

Side: TypeAlias = Literal[0, 1]
A: Side = 0
B: Side = 1


def other_than(side: Side) -> Side:
    return B if side == A else A


@dataclass(frozen=True)
class Tap:
    """Where one model holds a tensor: as integers if there is a `quant`; `turned` if as NCHW, not NHWC."""

    value: Value
    quant: Quant | None = None
    turned: bool = False

    @property
    def form(self) -> object:
        """Equal for two taps whose arrays can stand for each other as they are."""
        return self.value.dtype, self.quant, self.turned

    @property
    def limits(self) -> tuple[float, float] | None:
        """The least and the greatest number that the integers can stand for."""
        if self.quant is None:
            return None
        (scales, zeros) = self.quant.arrays(1)
        integers = np.iinfo(self.value.dtype)
        return float(((integers.min - zeros) * scales).min()), float(((integers.max - zeros) * scales).max())

    def real(self, stored: Array) -> Array:
        """The numbers that an array of this tap stands for, in the layout that both taps share."""
        numbers = stored if self.quant is None else ops.Dequantize(self.quant).evaluate(stored)
        return np.asarray(numbers.transpose(ops.TO_CHANNELS_LAST.perm) if self.turned else numbers)

    def stored(self, real: Array) -> Array:
        """The inverse of `real`, but for rounding."""
        numbers = real.transpose(ops.TO_CHANNELS_FIRST.perm) if self.turned else real
        dtype = self.value.dtype
        return np.asarray(numbers if self.quant is None else ops.Quantize(self.quant, dtype).evaluate(numbers), dtype)


Taps: TypeAlias = tuple[Tap, Tap]  # one tensor, in the first model and in the second


def tap_of(graph: Graph, value: Value) -> Tap | None:
    """The integers that `value` comes from or is about to become, or else itself.

    None for what is no real number, and for a float on its way to being rounded, which no integer kernel ever holds.
    """
    if not is_float(value.dtype):
        return Tap(value, value.type.quant) if value.type.quant else None
    if (maker := made_by(value, ops.Dequantize)) is not None and isinstance(maker.op, ops.Dequantize):
        return Tap(maker.inputs[0], maker.op.quant)
    here = value
    only_clamps = True
    while (reader := graph.sole_reader(here)) is not None:
        if isinstance(reader.op, ops.Quantize):
            return Tap(reader.output, reader.op.quant) if only_clamps else None
        others = [x for x in reader.inputs if x is not here and x.constant is None]
        if not isinstance(reader.op, ops.Elementwise) or not all(x.producer and is_weight(x.producer) for x in others):
            break
        here = reader.output
        only_clamps = only_clamps and isinstance(reader.op, ops.Relu | ops.Clip)
    return Tap(value)


def clamped(graphs: Sequence[Graph], first: Tap, second: Tap) -> Taps:
    """A range that stops at zero does a Relu's work, so such integers are compared with what the Relu gives."""
    return _after_clamps(graphs[A], first, second), _after_clamps(graphs[B], second, first)


def _after_clamps(graph: Graph, tap: Tap, other: Tap) -> Tap:
    while tap.quant is None and other.quant is not None and (reader := graph.sole_reader(tap.value)):
        if not isinstance(reader.op, ops.Relu | ops.Clip):
            break
        tap = replace(tap, value=reader.output)
    return tap


def fit(taps: Taps) -> bool:
    """Whether the shapes can be the same."""
    shapes: list[Shape] = []
    for tap in taps:
        if (shape := tap.value.shape) is None:
            return True
        shapes.append((shape[0], *shape[2:], shape[1]) if tap.turned and len(shape) == 4 else shape)
    return len(shapes[A]) == len(shapes[B]) and all(
        None in pair or pair[0] == pair[1] for pair in zip(*shapes, strict=True)
    )
