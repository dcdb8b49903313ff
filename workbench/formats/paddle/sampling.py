"""Operators that read a map between its pixels."""

from typing import Any

import numpy as np

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.deformable import deformable_conv
from workbench.formats.paddle.dialect import cast, lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64

_MODES: dict[str, Any] = {"nearest": "nearest", "bilinear": "linear"}
_PADDINGS: dict[str, Any] = {name: name for name in ("zeros", "border", "reflection")}


@lowers("grid_sample", "X Grid -> Output", old="grid_sampler")
def grid_sample(b: GraphBuilder, attrs: Attributes, x: Value, grid: Value) -> Value:
    op = ops.GridSample(
        mode=attrs.choose("mode", _MODES, "bilinear"),
        padding=attrs.choose("padding_mode", _PADDINGS, "zeros"),
        align_corners=bool(attrs.integer("align_corners", 1)),
    )
    return b.add(op, x, grid)


@lowers("roi_align", "X ROIs RoisNum")
def roi_align(b: GraphBuilder, attrs: Attributes, x: Value, boxes: Value, counts: Value | None) -> Value:
    """The boxes come image by image, and `counts` says how many each has. Without it there is one image."""
    op = ops.RoiAlign(
        size=(attrs.integer("pooled_height"), attrs.integer("pooled_width")),
        samples=max(attrs.integer("sampling_ratio", -1), 0),
        scale=float(attrs.number("spatial_scale")),
        aligned=bool(attrs.integer("aligned", 0)),
    )
    total = b.add(ops.Gather(), b.add(ops.Shape(), boxes), np.array(0))
    ends = total if counts is None else b.add(ops.CumSum(), cast(b, counts, INT64), np.array(0))
    positions = b.add(ops.Unsqueeze(), b.add(ops.Range(), 0, total, 1), [1])
    passed = cast(b, b.add(ops.GreaterOrEqual(), positions, ends), INT64)
    return b.add(op, x, boxes, b.add(ops.ReduceSum(keepdims=False), passed, [1]))


@lowers("deformable_conv", "Input Offset Filter Mask -> Output", old="deformable_conv deformable_conv_v1")
def deformable(
    b: GraphBuilder, attrs: Attributes, x: Value, offsets: Value, weights: Value, mask: Value | None
) -> Value:
    attrs.ignore("im2col_step", "deformable_groups")  # how many images go at once; what the offsets' shape shows
    padding = tuple((pad, pad) for pad in attrs.ints("paddings"))
    op = ops.Conv(attrs.ints("strides"), attrs.ints("dilations"), padding, attrs.integer("groups"))
    return deformable_conv(b, op, x, weights, offsets, mask)
