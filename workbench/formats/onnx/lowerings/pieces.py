"""Slicing, joining, padding and indexing."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.floor_division import floor_divide
from workbench.formats.decompositions.operands import along
from workbench.formats.decompositions.pieces import reverse_starts
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings.operands import cast, listed, positions, scalar, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axis_of
from workbench.tensors.types import INT64, is_float

DIALECT.direct({"NonZero": ops.NonZero()})

_PAD_MODES: dict[str, Any] = {mode: mode for mode in ("constant", "reflect", "edge", "wrap")}
_REDUCTIONS: dict[str, Any] = {name: name for name in ("none", "add", "mul", "max", "min")}


@lowers("Concat")
def concat(b: GraphBuilder, attrs: Attributes, *parts: Value) -> Value:
    return b.add(ops.Concat(attrs["axis"]), *parts)


@lowers("Split")
def split(b: GraphBuilder, attrs: Attributes, x: Value, lengths: Value | None = None) -> tuple[Value, ...]:
    lengths = listed(b, attrs, "split", lengths)
    parts = len(attrs.node.outputs)
    attrs.expect("num_outputs", parts)
    return b.add_many(ops.Split(attrs.get("axis", 0), parts), x, *([lengths] if lengths else []))


@lowers("Slice")
def slice_(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    starts = starts or b.constant(attrs.ints("starts"), INT64)
    axes = listed(b, attrs, "axes", axes)
    axes = axes or positions(b, starts, 0)
    steps = steps or b.add(ops.Expand(), np.ones((), INT64), sizes(b, starts))
    if _may_be_below(steps, 0) and _may_be_below(starts, -1):
        # Going backward from before the first element, ONNX takes that element, where Python takes none.
        first = b.add(ops.Neg(), b.add(ops.Gather(), sizes(b, x), axes))
        starts = b.add(ops.Max(), cast(b, starts, INT64), first)
    return b.add(ops.Slice(), x, starts, ends or attrs.ints("ends"), axes, steps)


def _may_be_below(numbers: Value, limit: int) -> bool:
    data = numbers.data
    return data is None or bool((data < limit).any())


@lowers("Pad")
def pad(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    pads: Value | None = None,
    fill: Value | None = None,
    axes: Value | None = None,
) -> Value:
    pads = pads or b.constant(attrs.ints("pads"), INT64)
    fill = b.constant(np.array(attrs.get("value", 0)).astype(x.dtype)) if fill is None else scalar(b, fill)
    if axes is not None:  # spread the pads over all the axes, as a row of starts and a row of ends
        places = b.add(ops.Expand(), axes, [2, 1])
        rows = b.add(ops.Reshape(), pads, [2, -1])
        pads = b.add(
            ops.Reshape(), b.add(ops.ScatterElements(axis=1), np.zeros((2, x.rank), INT64), places, rows), [-1]
        )
    return b.add(ops.Pad(attrs.choose("mode", _PAD_MODES, "constant")), x, pads, fill)


@lowers("Gather")
def gather(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.Gather(attrs.get("axis", 0)), x, indices)


@lowers("GatherElements")
def gather_elements(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.GatherElements(attrs.get("axis", 0)), x, indices)


@lowers("GatherND")
def gather_nd(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value) -> Value:
    return b.add(ops.GatherND(attrs.get("batch_dims", 0)), x, indices)


@lowers("Compress")
def compress(b: GraphBuilder, attrs: Attributes, x: Value, condition: Value) -> Value:
    x = x if "axis" in attrs else b.add(ops.Reshape(), x, [-1])
    return b.add(ops.Gather(attrs.get("axis", 0)), x, b.add(ops.Squeeze(), b.add(ops.NonZero(), condition), [0]))


@lowers("Scatter", "ScatterElements")
def scatter_elements(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter(b, attrs, ops.ScatterElements(axis=attrs.get("axis", 0)), x, indices, updates)


@lowers("ScatterND")
def scatter_nd(b: GraphBuilder, attrs: Attributes, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter(b, attrs, ops.ScatterND(), x, indices, updates)


def _scatter(b: GraphBuilder, attrs: Attributes, op: ops.Scatter, x: Value, indices: Value, updates: Value) -> Value:
    """A mean counts the old value as one of its terms."""
    if attrs.get("reduction") != "mean":
        return b.add(replace(op, reduction=attrs.choose("reduction", _REDUCTIONS, "none")), x, indices, updates)
    add = replace(op, reduction="add")
    dtype = x.dtype if is_float(x.dtype) else INT64  # narrow integers would overflow
    old_ones, new_ones = (b.add(ops.Expand(), np.ones((), dtype), sizes(b, each)) for each in (x, updates))
    sums = b.add(add, cast(b, x, dtype), indices, cast(b, updates, dtype))
    counts = b.add(add, old_ones, indices, new_ones)
    return b.add(ops.Div(), sums, counts) if is_float(x.dtype) else cast(b, floor_divide(b, sums, counts), x.dtype)


@lowers("TensorScatter")
def tensor_scatter(b: GraphBuilder, attrs: Attributes, x: Value, updates: Value, starts: Value | None = None) -> Value:
    """Writes the updates along one axis, from a start of its own for each item of the batch."""
    axis = axis_of(attrs.get("axis", -2), x.rank)
    places = along(b, positions(b, updates, axis), axis, x.rank)
    if starts is not None:
        places = b.add(ops.Add(), places, along(b, starts, 0, x.rank))
    if attrs.choose("mode", {"linear": False, "circular": True}, "linear"):
        places = b.add(ops.Mod(), places, sizes(b, x, axis, axis + 1))
    return b.add(ops.ScatterElements(axis=axis), x, b.add(ops.Expand(), places, sizes(b, updates)), updates)


@lowers("ReverseSequence")
def reverse_sequence(b: GraphBuilder, attrs: Attributes, x: Value, lengths: Value) -> Value:
    return reverse_starts(b, x, lengths, attrs.get("time_axis", 0), attrs.get("batch_axis", 1))


@lowers("NonMaxSuppression")
def non_max_suppression(
    b: GraphBuilder,
    attrs: Attributes,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    floor: Value | None = None,
) -> Value:
    limits = most or np.array(0, INT64), overlap or np.zeros((), np.float32), floor or np.array(-np.inf, np.float32)
    return b.add(ops.NonMaxSuppression(bool(attrs.get("center_point_box", 0))), boxes, scores, *limits)
