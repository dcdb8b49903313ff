"""Reading a map between its pixels."""

from typing import Any

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value

_MODES: dict[str, Any] = {
    "nearest": "nearest",
    **dict.fromkeys(("linear", "bilinear"), "linear"),
    **dict.fromkeys(("cubic", "bicubic"), "cubic"),
}
_PADDINGS: dict[str, Any] = {name: name for name in ("zeros", "border", "reflection")}
_POOLINGS: dict[str, Any] = {"avg": "average", "max": "max_corner"}


@lowers("GridSample", "com.microsoft.GridSample")
def grid_sample(b: GraphBuilder, attrs: Attributes, x: Value, grid: Value) -> Value:
    op = ops.GridSample(
        mode=attrs.choose("mode", _MODES, "linear"),
        padding=attrs.choose("padding_mode", _PADDINGS, "zeros"),
        align_corners=bool(attrs.integer("align_corners", 0)),
    )
    return b.add(op, x, grid)


@lowers("RoiAlign")
def roi_align(b: GraphBuilder, attrs: Attributes, x: Value, boxes: Value, images: Value) -> Value:
    usual = "half_pixel" if attrs.version >= 16 else "output_half_pixel"
    op = ops.RoiAlign(
        size=(attrs.get("output_height", 1), attrs.get("output_width", 1)),
        samples=attrs.get("sampling_ratio", 0),
        scale=float(attrs.get("spatial_scale", 1)),
        aligned=attrs.choose("coordinate_transformation_mode", {"half_pixel": True, "output_half_pixel": False}, usual),
        mode=attrs.choose("mode", _POOLINGS, "avg"),
    )
    return b.add(op, x, boxes, images)
