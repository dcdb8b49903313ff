"""Layers that read a map between its pixels."""

from typing import Any

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.openvino.dialect import choose, lowers, word
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value

_MODES: dict[str, Any] = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}
_PADDINGS: dict[str, Any] = {name: name for name in ("zeros", "border", "reflection")}
_POOLINGS: dict[str, Any] = {"avg": "average", "max": "max"}


@lowers("GridSample")
def grid_sample(b: GraphBuilder, attrs: Attributes, x: Value, grid: Value) -> Value:
    op = ops.GridSample(
        mode=choose(attrs, "mode", _MODES, "bilinear"),
        padding=choose(attrs, "padding_mode", _PADDINGS, "zeros"),
        align_corners=bool(attrs.integer("align_corners", 0)),
    )
    return b.add(op, x, grid)


@lowers("ROIAlign")
def roi_align(b: GraphBuilder, attrs: Attributes, x: Value, boxes: Value, images: Value) -> Value:
    alignment = word(attrs, "aligned_mode", "asymmetric", "half_pixel_for_nn", "half_pixel")
    op = ops.RoiAlign(
        size=(attrs.integer("pooled_h"), attrs.integer("pooled_w")),
        samples=attrs.integer("sampling_ratio"),
        scale=float(attrs.number("spatial_scale")),
        aligned=alignment != "asymmetric",
        mode=choose(attrs, "mode", _POOLINGS),
    )
    y = b.add(op, x, b.add(ops.Add(), boxes, 0.5) if alignment == "half_pixel" else boxes, images)
    return b.add(ops.Relu(), y) if op.mode == "max" else y  # OpenVINO's maximum starts from zero
