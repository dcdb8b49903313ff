"""Convolution, pooling and matrix products."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.deformable import deformable_conv
from workbench.formats.onnx.dialect import DIALECT, lowers
from workbench.formats.onnx.lowerings.operands import axes_from, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.window import Padding, Window, paired, split_padding
from workbench.tensors.types import INT64

_MOST_BLOCK_CELLS = 256  # of Col2Im, whose filters have the square of this many weights

DIALECT.direct({"MatMul": ops.MatMul()})


def _geometry(attrs: Attributes, axes: int) -> tuple[tuple[int, ...], tuple[int, ...], Padding]:
    """Strides, dilations and padding."""
    given = paired(attrs.ints("pads", (0, 0) * axes))
    modes: dict[str, Padding] = {"NOTSET": given, "": given, "VALID": ((0, 0),) * axes}
    modes |= {"SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
    padding = attrs.choose("auto_pad", modes, "NOTSET")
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


@lowers("DeformConv")
def deform_conv(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
) -> Value:
    attrs.ignore("offset_group")  # which the offsets' shape shows
    op = ops.Conv(*_geometry(attrs, _spatial_axes(attrs, weights)), attrs.get("group", 1))
    return deformable_conv(b, op, x, weights, offsets, mask, *([bias] if bias else []))


@lowers("ConvTranspose")
def conv_transpose(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, *bias: Value) -> Value:
    axes = _spatial_axes(attrs, weights)
    op = ops.ConvTranspose(*_geometry(attrs, axes), attrs.get("group", 1), attrs.ints("output_padding", (0,) * axes))
    if wanted := attrs.ints("output_shape", ())[-axes:]:
        area = x.type.with_shape(x.dims[2:]).sizes
        lists = area, op.strides, op.output_padding, wanted, weights.sizes[2:]
        require(all(len(each) == axes for each in lists), f"each of its lists of sizes must have {axes} numbers")
        parts = zip(area, op.strides, op.window(weights.sizes).spans, op.output_padding, wanted, strict=True)
        totals = [(size - 1) * stride + span + extra - goal for size, stride, span, extra, goal in parts]
        side = "same_upper" if op.padding == "same_upper" else "same_lower"
        # A result that has to grow does so at its end.
        op = replace(op, padding=tuple((0, total) if total < 0 else split_padding(total, side) for total in totals))
    return b.add(op, x, weights, *bias)


@lowers("Col2Im")
def col2im(b: GraphBuilder, attrs: Attributes, x: Value, image_shape: Value, block_shape: Value) -> Value:
    """A transposed convolution, each of whose filters puts one cell of a block in its place."""
    if image_shape.data is None or block_shape.data is None or x.dtype.kind != "f":
        raise UnsupportedError("only floats, with sizes that are constants, are supported")
    image = tuple(int(size) for size in image_shape.data.ravel())
    block = tuple(int(size) for size in block_shape.data.ravel())
    strides, dilations, padding = _geometry(attrs, len(block))
    spans = Window(block, strides, dilations, padding).spans
    require(len(image) == len(block), "image_shape and block_shape differ in length")
    cells = math.prod(block)
    if cells > _MOST_BLOCK_CELLS or isinstance(padding, str):
        raise UnsupportedError(f"blocks of more than {_MOST_BLOCK_CELLS} cells are not supported")
    rooms = [size + sum(pads) - span for size, pads, span in zip(image, padding, spans, strict=True)]
    require(min(rooms) >= 0, "a block is larger than the image")
    grid = [room // stride + 1 for room, stride in zip(rooms, strides, strict=True)]
    uncovered = tuple(room % stride for room, stride in zip(rooms, strides, strict=True))
    blocks = b.add(ops.Reshape(), x, [-1, cells, *grid])
    filters = b.constant(np.eye(cells, dtype=x.dtype).reshape(cells, 1, *block))
    planes = b.add(ops.ConvTranspose(strides, dilations, padding, 1, uncovered), blocks, filters)
    shape = b.add(ops.Concat(0), sizes(b, x, 0, 1), b.constant([-1, *image], INT64))
    return b.add(ops.Reshape(), planes, shape)


@lowers("MaxPool")
def max_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.ignore("storage_order")  # of the indices, which we do not give
    kernel = attrs.ints("kernel_shape")
    return b.add(ops.MaxPool(kernel, *_geometry(attrs, len(kernel)), bool(attrs.get("ceil_mode", 0))), x)


@lowers("AveragePool")
def average_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    kernel = attrs.ints("kernel_shape")
    ceil = bool(attrs.get("ceil_mode", 0))
    op = ops.AveragePool(kernel, *_geometry(attrs, len(kernel)), ceil, bool(attrs.get("count_include_pad", 0)))
    # Runtimes disagree on whether the cells by which a last window overhangs count. We leave them out, as PyTorch does,
    # from which such nodes come. It has no dilated average, so that is left to the standard's evaluator, which counts.
    if op.ceil and op.count_padding and max(op.dilations, default=1) > 1:
        raise UnsupportedError("dilations with both ceil_mode and count_include_pad are not supported")
    return b.add(op, x)


@lowers("GlobalAveragePool")
def global_average_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.ReduceMean(), x, axes_from(b, x, 2))


@lowers("GlobalMaxPool")
def global_max_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return b.add(ops.ReduceMax(), x, axes_from(b, x, 2))


def _lp_norm(b: GraphBuilder, attrs: Attributes, x: Value, add_up: Callable[[Value], Value]) -> Value:
    p = attrs.get("p", 2)
    require(p != 0, "p cannot be 0")
    return b.add(ops.Pow(), add_up(b.add(ops.Pow(), b.add(ops.Abs(), x), p)), 1 / p)


@lowers("GlobalLpPool")
def global_lp_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    return _lp_norm(b, attrs, x, lambda powers: b.add(ops.ReduceSum(), powers, axes_from(b, x, 2)))


@lowers("LpPool")
def lp_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.expect("ceil_mode", 0)  # with which the windows would differ in their divisor
    kernel = attrs.ints("kernel_shape")
    mean = ops.AveragePool(kernel, *_geometry(attrs, len(kernel)), count_padding=True)
    return _lp_norm(b, attrs, x, lambda powers: b.add(ops.Mul(), b.add(mean, powers), math.prod(kernel)))


def _transposed(b: GraphBuilder, x: Value) -> Value:
    """With the last two axes swapped."""
    rank = 2 if x.shape is None else x.rank
    return x if rank < 2 else b.add(ops.Transpose((*range(rank - 2), rank - 1, rank - 2)), x)


@lowers("Gemm")
def gemm(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, bias: Value | None = None) -> Value:
    x = _transposed(b, x) if attrs.get("transA", 0) else x
    weights = _transposed(b, weights) if attrs.get("transB", 0) else weights
    alpha = attrs.get("alpha", 1.0)
    beta = attrs.get("beta", 1.0)
    if x.dtype.kind in "iu" and (alpha % 1 or beta % 1):
        raise UnsupportedError("a fractional alpha or beta is not supported for integers")
    y = b.add(ops.MatMul(), x, weights)
    y = y if alpha == 1 else b.add(ops.Mul(), y, alpha)
    if bias is None or beta == 0:
        return y
    return b.add(ops.Add(), y, bias if beta == 1 else b.add(ops.Mul(), bias, beta))
