"""The ONNX forms of resizing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.formats.lowering import fixed
from workbench.formats.onnx.write_emitter import Emitter, form
from workbench.graph.graph import Value
from workbench.ops.resize import ONNXRUNTIME_TIE, Rounding
from workbench.tensors.types import FLOAT32, INT64, is_float

# TensorFlow's old coordinate is half a cell past ONNX's `half_pixel`, which another rounding makes up for.
_ROUNDED_HALF_A_CELL_ON: dict[Rounding, Rounding] = {"floor": "round_prefer_ceil", "round_prefer_floor": "ceil"}
# By mode and rank, the sets of axes that ONNX Runtime can interpolate.
_INTERPOLATED_AXES = {
    ("linear", 2): [{0, 1}],
    ("linear", 3): [{0, 1, 2}],
    ("linear", 4): [{2, 3}, {1, 2}],
    ("linear", 5): [{2, 3, 4}],
    ("cubic", 2): [{0, 1}],
    ("cubic", 4): [{2, 3}],
}


@form(ops.Resize)
def resize(e: Emitter, op: ops.Resize, x: Value, target: Value) -> Value:
    if op.mode == "nearest":
        standard = _standard_nearest(op)
        if not _picks_alike(op, standard, x, target):
            return _gather_nearest(e, op, x, target)
        op = standard
    rounded = op.mode != "nearest" and not is_float(x.dtype)  # runtimes truncate the mix of two integers
    real = e.cast(x, FLOAT32) if rounded else x
    if op.coordinates == "tf_half_pixel_for_nn" or not _interpolates(op, x, e.node.output):
        y = _resize_by_taps(e, op, real, x, target)
    else:
        target, axes = _on_all_axes(e, x, e.vector(target), op.axes)
        y = e.add(
            "Resize",
            real,
            None,
            *((target,) if is_float(target.dtype) else (None, target)),
            mode=op.mode,
            coordinate_transformation_mode=op.coordinates,
            axes=axes,
            nearest_mode=op.rounding if op.mode == "nearest" else None,
            cubic_coeff_a=float(op.cubic_a) if op.mode == "cubic" else None,
            antialias=(op.antialias and op.mode != "nearest") or None,
            exclude_outside=(op.exclude_outside and (op.mode == "cubic" or (op.mode == "linear" and op.antialias)))
            or None,
        )
    return e.cast(e.add("Round", y), x.dtype) if rounded else y


def _standard_nearest(op: ops.Resize) -> ops.Resize:
    """The nearest that ONNX has. It picks the same elements, except at some ties."""
    if op.coordinates == "tf_half_pixel_for_nn":
        op = replace(op, coordinates="half_pixel", rounding=_ROUNDED_HALF_A_CELL_ON.get(op.rounding, op.rounding))
    return replace(op, arithmetic="onnxruntime")


def _picks_alike(op: ops.Resize, standard: ops.Resize, x: Value, target: Value) -> bool:
    """Whether that is certain, at every size that `x` may have."""
    if op == standard:
        return True
    if (sizes := op.known_sizes(x, target)) is not None:
        return op.picks_like(standard, sizes, fixed(target, "the sizes or scales"))
    if op.coordinates == "align_corners" or op.coordinates != standard.coordinates:
        return False
    if target.data is not None and is_float(target.dtype):
        if all(math.log2(scale).is_integer() for scale in target.data.ravel().tolist()):
            return True  # nothing is rounded
    elif not is_float(target.dtype):
        return op.arithmetic != "tensorflow" and op.rounding in ("floor", "ceil")  # the very same operations
    return False


def _gather_nearest(e: Emitter, op: ops.Resize, x: Value, target: Value) -> Value:
    """A Gather along each axis, for when ONNX's Resize might pick other elements than the model's own runtime."""
    y = x
    if (sizes := op.known_sizes(x, target)) is not None:
        for axis, (picks, _) in op.taps(sizes, fixed(target, "the sizes or scales")).items():
            y = e.add("Gather", y, picks[:, 0], axis=axis)
        return y
    axes = list(range(x.rank) if op.axes is None else op.axes)
    lengths = e.add("Gather", e.add("Shape", x), axes)
    numbers = e.vector(target)
    if is_float(target.dtype):
        counts = e.cast(e.add("Mul", e.cast(lengths, FLOAT32), e.cast(numbers, FLOAT32)), INT64)
    else:
        counts = e.cast(numbers, INT64)
    for position, axis in enumerate(axes):
        size, count, number = (e.add("Gather", each, np.array(position)) for each in (lengths, counts, numbers))
        at = e.add("Range", 0, count, 1)
        places = _places(e, op, e.cast(at, FLOAT32), size, count, number if is_float(target.dtype) else None)
        indices = e.add("Min", e.add("Max", _rounded(e, op, places), 0), e.add("Sub", size, 1))
        if is_float(target.dtype):  # as in `Resize.taps`: a scale that changes no size is ignored
            growth = e.add("Sub", count, size) if op.arithmetic == "openvino" else e.add("Sub", counts, lengths)
            is_copy = e.add("Equal", e.add("ReduceMax", e.add("Abs", growth), keepdims=0), 0)
            indices = e.add("Where", is_copy, at, indices)
        y = e.add("Gather", y, indices, axis=axis)
    return y


def _places(e: Emitter, op: ops.Resize, at: Value, size: Value, count: Value, scale: Value | None) -> Value:
    """`Resize._places` as ONNX nodes, for sizes that are known only when the model runs."""
    size = e.cast(size, FLOAT32)
    count = e.cast(count, FLOAT32)
    if op.coordinates == "align_corners":
        input_span, output_span = (e.add("Max", e.add("Sub", each, 1), 1) for each in (size, count))
        if op.arithmetic == "mindspore":
            return e.add("Div", at, e.add("Div", output_span, input_span))
        return e.add("Mul", at, e.add("Div", input_span, output_span))
    if op.coordinates != "asymmetric":
        at = e.add("Add", at, 0.5)
    if op.arithmetic == "tensorflow":
        step = e.add("Div", size, count) if scale is None else e.cast(e.add("Div", 1, scale), FLOAT32)
        places = e.add("Mul", at, step)
    else:
        places = e.add("Div", at, e.add("Div", count, size) if scale is None else e.cast(scale, FLOAT32))
    if op.coordinates in ("asymmetric", "tf_half_pixel_for_nn"):
        return places
    places = e.add("Sub", places, 0.5)
    return e.add("Where", e.add("Equal", count, 1), 0, places) if op.coordinates == "pytorch_half_pixel" else places


def _rounded(e: Emitter, op: ops.Resize, places: Value) -> Value:
    if op.rounding in ("floor", "ceil"):
        return e.cast(e.add(op.rounding.title(), places), INT64)
    below = e.add("Floor", places)
    past_the_middle = e.add("Sub", e.add("Sub", places, below), 0.5)
    tie = ONNXRUNTIME_TIE if op.arithmetic == "onnxruntime" else 0
    if op.rounding == "round_prefer_floor":
        goes_up = e.add("Greater", past_the_middle, tie)
    else:
        goes_up = e.add("GreaterOrEqual", past_the_middle, -tie)
    return e.add("Add", e.cast(below, INT64), e.cast(goes_up, INT64))


def _on_all_axes(e: Emitter, x: Value, target: Value, axes: Sequence[int] | None) -> tuple[Value, Sequence[int] | None]:
    """ONNX Runtime forgets a Resize's `axes` when it makes a quantized model channels last, and then refuses it."""
    if axes is None or x.shape is None:
        return target, axes
    axes, first = [axis % x.rank for axis in axes], x.rank - len(axes)
    if axes != list(range(first, x.rank)):
        return target, axes
    kept = [1] * first if is_float(target.dtype) else x.shape[:first]
    if None in kept:
        return e.add("Concat", e.add("Shape", x, end=first), e.cast(target, np.int64), axis=0), None
    if target.data is None:
        return e.add("Concat", e.constant(np.array(kept, target.dtype)), target, axis=0), None
    return e.constant(np.array([*kept, *target.data], target.dtype)), None


def _interpolates(op: ops.Resize, x: Value, y: Value) -> bool:
    """False if ONNX Runtime is known to have no kernel for the axes that change."""
    if op.mode == "nearest" or not (x.type.is_static and y.type.is_static):
        return True
    changed = {axis for axis in range(x.rank) if x.dims[axis] != y.dims[axis]}
    return any(changed <= axes for axes in _INTERPOLATED_AXES.get((op.mode, x.rank), []))


def _resize_by_taps(e: Emitter, op: ops.Resize, y: Value, x: Value, target: Value) -> Value:
    """Each axis in turn, as a weighted sum of gathered cells."""
    for axis, (indices, weights) in op.taps(x.sizes, fixed(target, "the sizes or scales")).items():
        spread = weights.astype(y.dtype).reshape(*weights.shape, *[1] * (x.rank - 1 - axis))
        y = e.add("ReduceSum", e.add("Mul", e.add("Gather", y, indices, axis=axis), spread), [axis + 1], keepdims=0)
    return y
