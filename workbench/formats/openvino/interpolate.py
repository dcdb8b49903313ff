"""The three versions of Interpolate."""

from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.openvino.dialect import cast, choose, fixed_ints, lowers, vector, word
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.axes import axes_of
from workbench.tensors.types import FLOAT32

_MODES = {
    "nearest": ops.Resize("nearest", arithmetic="openvino"),
    "linear": ops.Resize("linear"),
    "linear_onnx": ops.Resize("linear"),
    "cubic": ops.Resize("cubic"),
    "bilinear_pillow": ops.Resize("linear", exclude_outside=True, antialias=True),
    "bicubic_pillow": ops.Resize("cubic", exclude_outside=True, antialias=True),
}
_COORDINATES: dict[str, ops.Coordinates] = {
    name: name for name in ("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners")
}
_ROUNDINGS: dict[str, ops.Rounding | None] = {
    "round_prefer_floor": "round_prefer_floor",
    "round_prefer_ceil": "round_prefer_ceil",
    "floor": "floor",
    "ceil": "ceil",
    "simple": None,  # down on an axis that grows, and up on one that shrinks
}


@lowers("Interpolate")
@takes(2, 3, 4)
def interpolate(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value) -> Value:
    op = choose(attrs, "mode", _MODES)
    antialias = attrs.get("antialias", False)
    pads = [[*attrs.ints(name, ()), *[0] * x.rank][: x.rank] for name in ("pads_begin", "pads_end")]
    if padded := bool(np.any(pads)):
        x = b.add(ops.Pad(), x, pads[0] + pads[1], 0)
    coordinates: ops.Coordinates
    if attrs.version < 4:
        axes = sorted(axes_of(attrs.ints("axes"), x.rank))
        target = vector(b, operands[0])
        rounding = None
        # The first version has no word for its coordinates; this is how OpenVINO reads it.
        centred = op.mode == "linear" and not padded and (x.rank, axes) != (4, [2, 3])
        coordinates = "align_corners" if attrs.get("align_corners", True) else "half_pixel" if centred else "asymmetric"
    else:
        by_scale = choose(attrs, "shape_calculation_mode", {"sizes": False, "scales": True})
        require(attrs.version >= 11 or len(operands) > 1, "its input 2 (scales) is missing")
        sizes, scales, *rest = operands if attrs.version < 11 else (operands[0], *operands)
        target = cast(b, scales, FLOAT32) if by_scale else vector(b, sizes)
        axes = fixed_ints(rest[0], "the axes") if rest else list(range(x.rank))
        rounding = choose(attrs, "nearest_mode", _ROUNDINGS, "round_prefer_floor")
        coordinates = choose(attrs, "coordinate_transformation_mode", _COORDINATES, "half_pixel")
        op = replace(op, cubic_a=float(attrs.number("cube_coeff", -0.75)))
        if op.antialias:  # Pillow's modes always measure from the centres of pixels
            coordinates = "half_pixel"
    op = replace(op, coordinates=coordinates, axes=axes_of(axes, x.rank))
    # The specification gives `antialias` a meaning only here, and OpenVINO's CPU device does not follow it.
    if antialias and word(attrs, "mode", *_MODES) == "linear" and _may_shrink(b, op, x, target):
        raise UnsupportedError("antialias=True is not supported in linear mode")
    if op.mode != "nearest":
        return b.add(op, x, target)
    return b.add(replace(op, rounding=rounding), x, target) if rounding else _grow_then_shrink(b, op, x, target)


def _unchanged(b: GraphBuilder, op: ops.Resize, x: Value, target: Value) -> Value:
    """The scales or sizes that would leave `x` as it is."""
    if target.dtype == FLOAT32:
        return b.constant(1, FLOAT32)
    return b.add(ops.Gather(), b.add(ops.Shape(), x), op.axes or ())


def _may_shrink(b: GraphBuilder, op: ops.Resize, x: Value, target: Value) -> bool:
    shrinks = b.add(ops.Less(), target, _unchanged(b, op, x, target)).data
    return shrinks is None or bool(shrinks.any())


def _grow_then_shrink(b: GraphBuilder, op: ops.Resize, x: Value, target: Value) -> Value:
    if not _may_shrink(b, op, x, target):
        return b.add(replace(op, rounding="floor"), x, target)
    unchanged = _unchanged(b, op, x, target)
    x = b.add(replace(op, rounding="floor"), x, b.add(ops.Max(), target, unchanged))
    rest = b.add(ops.Min(), target, unchanged) if target.dtype == FLOAT32 else target
    return b.add(replace(op, rounding="ceil"), x, rest)
