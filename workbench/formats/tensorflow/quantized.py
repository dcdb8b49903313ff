"""Weights that TensorFlow's graph transforms stored as integers, each with the range of the real numbers."""

from collections.abc import Callable

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.lowering import fixed
from workbench.formats.tensorflow.dialect import lowers, typed
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of
from workbench.tensors.types import FLOAT32, Array

# Each mode gives the step between two neighbouring integers, and the real number that the integer 0 stands for.


def _min_combined(low: Array, high: Array, least: int, most: int) -> tuple[Array, Array]:
    step = (high - low) / (most - least)
    return step, low - least * step


def _min_first(low: Array, high: Array, least: int, most: int) -> tuple[Array, Array]:
    """The range is moved a little, so that zero is on the grid."""
    step = (high - low) / (most - least)
    steps = low / np.where(step == 0, 1, step)
    start = np.where(step == 0, low, np.trunc(steps + np.copysign(0.5, steps)) * step)
    return step, start - least * step


def _scaled(low: Array, high: Array, least: int, most: int) -> tuple[Array, Array]:
    step = np.maximum(low / least, high / most) if least < 0 else high / most
    return step, np.zeros_like(step)


_MODES: dict[str, Callable[[Array, Array, int, int], tuple[Array, Array]]] = {
    "MIN_COMBINED": _min_combined,
    "MIN_FIRST": _min_first,
    "SCALED": _scaled,
}


@lowers("Dequantize")
def dequantize(b: GraphBuilder, attrs: Attributes, q: Value, low: Value, high: Value) -> Value:
    """There is one range, or one for each index along `axis`. An axis of -1 means none."""
    require(q.dtype.kind in "iu", f"needs integers, not {q.type}")
    mode = attrs.choose("mode", _MODES, "MIN_COMBINED")
    axis = attrs.integer("axis", -1)
    shape = [] if axis == -1 else [-1] + [1] * (q.rank - 1 - axis_of(axis, q.rank))
    ends = [np.asarray(fixed(end, "the range"), np.float64) for end in (low, high)]
    require(ends[0].size == ends[1].size and (shape or ends[0].size == 1), "the range does not fit the axis")
    limits = np.iinfo(q.dtype)
    is_narrow = bool(attrs.get("narrow_range", False)) and mode is _scaled
    step, zero = mode(ends[0].reshape(shape), ends[1].reshape(shape), limits.min + is_narrow, limits.max)
    y = b.add(ops.Mul(), b.add(ops.Cast(FLOAT32), q), np.asarray(step, FLOAT32))
    return typed(b, attrs, "dtype", b.add(ops.Add(), y, np.asarray(zero, FLOAT32)), "DT_FLOAT")
