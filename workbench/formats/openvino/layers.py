"""Convolution, pooling, matrix products and attention."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats import dialect_named
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.adaptive_pool import adaptive_pool
from workbench.formats.decompositions.deformable import deformable_conv
from workbench.formats.openvino.dialect import cast, fixed_ints, lowers, word
from workbench.formats.openvino.quantization import transposed, ungrouped
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.ops.window import Padding
from workbench.tensors.types import BOOL, INT64

P = TypeVar("P", bound=ops.Pool)


def _padding(attrs: Attributes, count: int) -> Padding:
    """Files also record the pads that an automatic mode came to for their sizes, which another size would change."""
    before = attrs.ints("pads_begin", ())
    after = attrs.ints("pads_end", ())
    match word(attrs, "auto_pad", "explicit", "notset", "valid", "same_upper", "same_lower"):
        case "same_upper":
            return "same_upper"
        case "same_lower":
            return "same_lower"
        case "valid":
            before = after = ()
    before = before or (0,) * count
    after = after or (0,) * count
    require(len(before) == len(after), f"pads_begin={list(before)} and pads_end={list(after)} differ in length")
    return tuple(zip(before, after, strict=True))


def _weights(b: GraphBuilder, attrs: Attributes, weights: Value) -> tuple[Value, int]:
    """The weights in our layout, and the number of groups."""
    return (ungrouped(b, weights), weights.sizes[0]) if attrs.node.op_type.startswith("Group") else (weights, 1)


@lowers("Convolution", "GroupConvolution")
def convolution(b: GraphBuilder, attrs: Attributes, x: Value, weights: Value) -> Value:
    strides = attrs.ints("strides")
    (weights, groups) = _weights(b, attrs, weights)
    attrs.expect("output_padding", (0,) * len(strides))  # written by old converters
    return b.add(ops.Conv(strides, attrs.ints("dilations"), _padding(attrs, len(strides)), groups), x, weights)


@lowers("DeformableConvolution")
def deformable_convolution(
    b: GraphBuilder, attrs: Attributes, x: Value, offsets: Value, weights: Value, mask: Value | None = None
) -> Value:
    if not attrs.get("bilinear_interpolation_pad"):
        raise UnsupportedError("without bilinear_interpolation_pad, it is not supported")
    attrs.ignore("deformable_group")  # which the offsets' shape shows
    strides = attrs.ints("strides")
    op = ops.Conv(strides, attrs.ints("dilations"), _padding(attrs, len(strides)), attrs.integer("group", 1))
    return deformable_conv(b, op, x, weights, offsets, mask)


@lowers("ConvolutionBackpropData", "GroupConvolutionBackpropData")
def transposed_convolution(
    b: GraphBuilder, attrs: Attributes, x: Value, weights: Value, area: Value | None = None
) -> Value:
    """An automatic padding cuts the result to `area`, and without that cuts nothing."""
    strides = attrs.ints("strides")
    (weights, groups) = _weights(b, attrs, weights)
    padding = _padding(attrs, len(strides))
    none = ((0, 0),) * len(strides)
    extra = attrs.ints("output_padding", ())
    op = ops.ConvTranspose(
        strides, attrs.ints("dilations"), none if isinstance(padding, str) else padding, groups, extra
    )
    if area is None:
        return b.add(op, x, weights)
    full = b.add(op, x, weights)
    spare = b.add(ops.Sub(), _area(b, full), cast(b, area, INT64))
    before = b.add(ops.Mul(), spare, 0)
    if isinstance(padding, str):  # unlike in ONNX, same_upper cuts the odd cell from the start
        before = b.add(ops.Div(), b.add(ops.Add(), b.add(ops.Max(), spare, 0), int(padding == "same_upper")), 2)
    cuts = b.add(ops.Concat(0), [0, 0], before, [0, 0], b.add(ops.Sub(), spare, before))
    if (numbers := cuts.data) is None:
        return b.add(ops.Pad(), full, b.add(ops.Neg(), cuts), b.constant(0, x.dtype))
    pads = numbers.reshape(2, -1).T[2:] + op.padding
    return b.add(replace(op, padding=tuple(map(tuple, pads.tolist()))), x, weights)


def _area(b: GraphBuilder, x: Value) -> Value:
    return b.add(ops.Gather(), b.add(ops.Shape(), x), range(2, x.rank))


def _pool(attrs: Attributes, kind: type[P], *, counts_overhang: bool = False) -> P:
    """Unlike "ceil_torch" and our own, OpenVINO's "ceil" keeps a last window that starts in the padding."""
    kernel = attrs.ints("kernel")
    strides = attrs.ints("strides")
    op = kind(kernel, strides, attrs.ints("dilations", ()) or (1,) * len(kernel), _padding(attrs, len(kernel)))
    rounding = word(attrs, "rounding_type", "floor", "ceil", "ceil_torch")
    if rounding == "floor" or isinstance(op.padding, str):
        return op
    ends = list(zip(op.padding, strides, op.window.spans, strict=True))
    keeps_empty = rounding == "ceil" and any(after + step > span for (_, after), step, span in ends)
    if not (keeps_empty or counts_overhang):
        return replace(op, ceil=True)
    # Rounding up is rounding down with a stride's more padding.
    grown = ((before, after + step - 1, span) for (before, after), step, span in ends)
    return replace(op, padding=tuple((a, z if keeps_empty else min(z, span - 1)) for a, z, span in grown))


@lowers("MaxPool")
def max_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    attrs.ignore("index_element_type", "axis")  # of the second output, which we do not give
    return b.add(_pool(attrs, ops.MaxPool), x)


@lowers("AvgPool")
def average_pool(b: GraphBuilder, attrs: Attributes, x: Value) -> Value:
    counts = not attrs["exclude-pad"]
    return b.add(replace(_pool(attrs, ops.AveragePool, counts_overhang=counts), count_padding=counts), x)


@lowers("AdaptiveAvgPool", "AdaptiveMaxPool")
def pool_to_size(b: GraphBuilder, attrs: Attributes, x: Value, area: Value) -> Value:
    attrs.ignore("index_element_type")  # of the second output, which we do not give
    return adaptive_pool(b, x, fixed_ints(area, "the size"), maximum=attrs.node.op_type == "AdaptiveMaxPool")


@lowers("Einsum")
def einsum(b: GraphBuilder, attrs: Attributes, *inputs: Value) -> Sequence[Value | None]:
    return dialect_named("onnx").lower(b, attrs, inputs)  # where it has the same name, attribute and meaning


@lowers("MatMul")
def matmul(b: GraphBuilder, attrs: Attributes, x: Value, y: Value) -> Value:
    x = _swapped(b, x) if attrs.get("transpose_a", False) else x
    return b.add(ops.MatMul(), x, _swapped(b, y) if attrs.get("transpose_b", False) else y)


def _swapped(b: GraphBuilder, x: Value) -> Value:
    return x if x.rank < 2 else transposed(b, x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


@lowers("ScaledDotProductAttention")
def attention(b: GraphBuilder, attrs: Attributes, query: Value, key: Value, value: Value, *options: Value) -> Value:
    """The options are a mask, of booleans or of numbers to add, and a scale."""
    if len(options) > 2:
        raise UnsupportedError("attention sinks are not supported")
    depth = cast(b, b.add(ops.Gather(), b.add(ops.Shape(), query), np.array(-1)), query.dtype)
    scale = options[1] if len(options) == 2 else b.add(ops.Pow(), depth, -0.5)
    scores = b.add(ops.Mul(), b.add(ops.MatMul(), query, _swapped(b, key)), scale)
    mask = options[0] if options else None
    if attrs.get("causal", False):
        sizes = (b.add(ops.Gather(), b.add(ops.Shape(), side), np.array(-2)) for side in (query, key))
        asking, seen = (b.add(ops.Range(), 0, size, 1) for size in sizes)
        mask = b.add(ops.LessOrEqual(), seen, b.add(ops.Unsqueeze(), asking, [1]))
    if mask is not None:
        scores = b.add(ops.Where(), mask, scores, -math.inf) if mask.dtype == BOOL else b.add(ops.Add(), scores, mask)
    return b.add(ops.MatMul(), b.add(ops.Softmax(-1), scores), value)
