"""Resize, and the Upsample of old opsets."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from workbench import ops
from workbench.errors import ModelError
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.crop import crop_and_resize
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.resize import Coordinates, Rounding
from workbench.tensors.types import FLOAT32, INT64

_MODES: dict[str, Any] = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic"}
_COORDINATES = {name: name for name in get_args(Coordinates)}
_ROUNDINGS = {name: name for name in get_args(Rounding)}


@lowers("Upsample")
def upsample(b: GraphBuilder, attrs: Attributes, x: Value, scales: Value | None = None) -> Value:
    op = ops.Resize(attrs.choose("mode", _MODES, "nearest"), "asymmetric", "floor")
    scales = scales or b.constant(attrs["scales"], FLOAT32)
    may_shrink = attrs.node.op_type == "Resize" and (scales.data is None or np.any(scales.data < 1))
    if op.mode == "nearest" and may_shrink:  # opset 10 rounds down on an axis that grows, and up on one that shrinks
        x = b.add(replace(op, rounding="ceil"), x, b.add(ops.Clip(high=1), scales))
        scales = b.add(ops.Clip(low=1), scales)
    return b.add(op, x, scales)


@lowers("Resize")
def resize(b: GraphBuilder, attrs: Attributes, x: Value, *operands: Value | None) -> Value:
    if attrs.version < 11:
        return upsample(b, attrs, x, *operands)
    targets = [value for value in operands[1:] if value is not None and value.shape != (0,)]
    attrs.expect("keep_aspect_ratio_policy", "stretch")
    if not targets:
        raise ModelError("needs scales or sizes")
    is_crop = attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if is_crop and operands[0] is not None and targets[-1].dtype == INT64 and "axes" not in attrs:
        return crop_and_resize(b, attrs, x, operands[0], targets[-1])
    attrs.ignore("extrapolation_value")  # which serves only a crop, as does the region of interest
    op = ops.Resize(
        attrs.choose("mode", _MODES, "nearest"),
        attrs.choose("coordinate_transformation_mode", _COORDINATES, "half_pixel"),
        attrs.choose("nearest_mode", _ROUNDINGS, "round_prefer_floor"),
        attrs.ints("axes") if "axes" in attrs else None,
        attrs.get("cubic_coeff_a", -0.75),
        bool(attrs.get("exclude_outside", 0)),
        bool(attrs.get("antialias", 0)),
    )
    return b.add(op, x, targets[-1])
