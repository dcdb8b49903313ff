"""Convolution, pooling and matrix products."""

from dataclasses import replace

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.window import Padding, paired, split_padding

DIALECT.direct({"MatMul": ops.MatMul()})

_AUTO_PADS = {"NOTSET": "given", "": "given", "VALID": "none", "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}


def _geometry(attrs: Attributes, axes: int) -> tuple[tuple[int, ...], tuple[int, ...], Padding]:
    """Strides, dilations and padding."""
    mode, pads = attrs.choose("auto_pad", _AUTO_PADS, "NOTSET"), attrs.ints("pads", (0, 0) * axes)
    padding: Padding = {"given": paired(pads), "none": ((0, 0),) * axes}.get(mode, mode)  # type: ignore[assignment]
    return attrs.ints("strides", (1,) * axes), attrs.ints("dilations", (1,) * axes), padding


def _spatial_axes(attrs: Attributes, weights: Value) -> int:
    if "kernel_shape" not in attrs:
        return weights.rank - 2
    kernel = attrs.ints("kernel_shape")
    fits = not weights.type.is_static or weights.sizes[2:] == kernel
    require(fits, f"kernel_shape is {list(kernel)} but the weights are {weights.type}")
    return len(kernel)


@lowers("Conv")
def conv(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, *bias: Value) -> Value:
    return b.add(ops.Conv(*_geometry(attrs, _spatial_axes(attrs, weights)), attrs.get("group", 1)), x, weights, *bias)


@lowers("ConvTranspose")
def conv_transpose(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, *bias: Value) -> Value:
    axes = _spatial_axes(attrs, weights)
    op = ops.ConvTranspose(*_geometry(attrs, axes), attrs.get("group", 1), attrs.ints("output_padding", (0,) * axes))
    if wanted := attrs.ints("output_shape", ())[-axes:]:
        area = x.type.with_shape(x.dims[2:]).sizes
        parts = zip(area, op.strides, op.window(weights.sizes).spans, op.output_padding, wanted, strict=True)
        totals = [(size - 1) * stride + span + extra - goal for size, stride, span, extra, goal in parts]
        side = "same_upper" if op.padding == "same_upper" else "same_lower"
        # A result that has to grow does so at its end.
        op = replace(op, padding=tuple((0, total) if total < 0 else split_padding(total, side) for total in totals))
    return b.add(op, x, weights, *bias)


@lowers("MaxPool")
def max_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.ignore("storage_order")  # of the indices, which we do not give
    kernel = attrs.ints("kernel_shape")
    return b.add(ops.MaxPool(kernel, *_geometry(attrs, len(kernel)), bool(attrs.get("ceil_mode", 0))), x)


@lowers("AveragePool")
def average_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    kernel, ceil = attrs.ints("kernel_shape"), bool(attrs.get("ceil_mode", 0))
    op = ops.AveragePool(kernel, *_geometry(attrs, len(kernel)), ceil, bool(attrs.get("count_include_pad", 0)))
    return b.add(op, x)


@lowers("GlobalAveragePool")
def global_average_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.ReduceMean(), x, range(2, x.rank))


@lowers("GlobalMaxPool")
def global_max_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.ReduceMax(), x, range(2, x.rank))


@lowers("Gemm")
def gemm(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None) -> Value:
    require(all(side.shape is None or side.rank == 2 for side in (x, weights)), "needs two matrices")
    x = b.add(ops.Transpose((1, 0)), x) if attrs.get("transA", 0) else x
    weights = b.add(ops.Transpose((1, 0)), weights) if attrs.get("transB", 0) else weights
    alpha, beta = attrs.get("alpha", 1.0), attrs.get("beta", 1.0)
    y = b.add(ops.MatMul(), x, weights)
    y = y if alpha == 1 else b.add(ops.Mul(), y, alpha)
    if bias is None or beta == 0:
        return y
    return b.add(ops.Add(), y, bias if beta == 1 else b.add(ops.Mul(), bias, beta))


@lowers("BatchNormalization")
def batch_norm(b: GraphBuilder, attrs: Attributes, x: Value, *statistics: Value) -> Value:
    attrs.ignore("momentum")
    attrs.expect("training_mode", 0)
    attrs.expect("spatial", 1)
    return b.add(ops.BatchNorm(attrs.get("epsilon", 1e-5)), x, *statistics)
