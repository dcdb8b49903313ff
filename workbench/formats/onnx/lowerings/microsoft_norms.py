"""The normalisations that ONNX Runtime's optimisers fuse with the sums before them."""

from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.normalization import group_norm, layer_norm
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings.microsoft import biased, to_channels_first, to_channels_last
from workbench.formats.onnx.lowerings.operands import axes_from, cast, positions, sizes
from workbench.formats.onnx.lowerings.quantized import Scaling
from workbench.formats.signatures import takes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32, INT64

_INT32 = np.dtype(np.int32)
_EPSILON = 1e-12  # the default of those that were made for BERT


def rms_norm(b: GraphBuilder, x: Value, scale: Value, axis: int, epsilon: float) -> Value:
    """Over `axis` and all later axes. The squares of 16-bit floats are taken in float32, where they have room."""
    wide = cast(b, x, FLOAT32) if x.dtype.itemsize == 2 else x
    mean_square = b.add(ops.ReduceMean(), b.add(ops.Mul(), wide, wide), axes_from(b, x, axis))
    y = b.add(ops.Div(), wide, b.add(ops.Sqrt(), b.add(ops.Add(), mean_square, epsilon)))
    return cast(b, b.add(ops.Mul(), y, cast(b, scale, y.dtype)), scale.dtype)


@lowers("SimplifiedLayerNormalization")
def simplified_layer_norm(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value) -> Value:
    """It is ONNX Runtime's own, though it is in the standard's domain."""
    attrs.expect("stash_type", 1)  # float32
    return rms_norm(b, x, scale, attrs.integer("axis", -1), attrs.number("epsilon", 1e-5))


@lowers("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
) -> list[Value | None]:
    total = b.add(ops.Add(), biased(b, x, bias), skip)
    return [layer_norm(b, total, scale, shift, -1, attrs.number("epsilon", _EPSILON)), None, None, total]


@lowers("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    b: GraphBuilder, attrs: Attributes, x: Value, skip: Value, scale: Value, bias: Value | None = None
) -> list[Value | None]:
    total = b.add(ops.Add(), biased(b, x, bias), skip)
    return [rms_norm(b, total, scale, -1, attrs.number("epsilon", _EPSILON)), None, None, total]


@lowers("com.microsoft.GroupNorm", "com.microsoft.SkipGroupNorm")
def fused_group_norm(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    scale: Value,
    shift: Value,
    skip: Value | None = None,
    bias: Value | None = None,
) -> list[Value]:
    """The scale and the shift may be float32 in a float16 model. `skip` may have one number for each channel."""
    channels_last = attrs.get("channels_last", 1)
    require(channels_last or skip is None, "a skip input must be channels-last")
    if skip is not None and skip.rank == 2:
        skip = b.add(ops.Unsqueeze(), skip, [1, 2])
    total = biased(b, biased(b, x, bias), skip)
    y = to_channels_first(b, total, 4) if channels_last else total
    epsilon = attrs.number("epsilon", 1e-5)
    y = group_norm(b, y, cast(b, scale, x.dtype), cast(b, shift, x.dtype), attrs.integer("groups"), epsilon)
    if attrs.choose("activation", {0: False, 1: True}):
        y = b.add(ops.Silu(), y)
    return [to_channels_last(b, y) if channels_last else y, total]


@lowers("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(
    b: GraphBuilder,
    attrs: Attributes,
    tokens: Value,
    segments: Value | None,
    token_table: Value,
    position_table: Value,
    segment_table: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    places: Value | None = None,
) -> list[Value]:
    """The sum of a token's embeddings, normalised; the length of each sequence; and the sum itself."""
    attrs.ignore("mask_index_type")  # which says only whether the lengths are wanted
    total = b.add(ops.Add(), _rows(b, token_table, tokens), _rows(b, position_table, places or positions(b, tokens, 1)))
    if segments is not None and segment_table is not None:
        total = b.add(ops.Add(), total, _rows(b, segment_table, segments))
    y = layer_norm(b, total, scale, shift, -1, attrs.number("epsilon", _EPSILON))
    return [y, _lengths(b, tokens, mask), total]


@lowers("com.microsoft.QEmbedLayerNormalization")
@takes(18)
def quantized_embed_layer_norm(
    b: GraphBuilder, attrs: Attributes, tokens: Value, segments: Value | None, *inputs: Any
) -> list[Value]:
    """After the ids come the five tensors of the float operator, the mask, their five scales and their zero points."""
    needed = [x for at, x in enumerate(inputs) if at != 5 and (segments is not None or at not in (2, 8, 13))]
    require(all(x is not None for x in needed), "a table, or its scale or zero point, is missing")

    def real(at: int, ids: Value | None = None) -> Value:
        stored = inputs[at] if ids is None else _rows(b, inputs[at], ids)
        return Scaling(inputs[6 + at], inputs[11 + at]).dequantize(b, stored)

    total = b.add(ops.Add(), real(0, tokens), real(1, positions(b, tokens, 1)))
    if segments is not None:
        total = b.add(ops.Add(), total, real(2, segments))
    y = layer_norm(b, total, real(3), real(4), -1, attrs.number("epsilon", _EPSILON))
    return [y, _lengths(b, tokens, inputs[5])]


def _rows(b: GraphBuilder, table: Value, ids: Value) -> Value:
    return b.add(ops.Gather(0), table, cast(b, ids, INT64))


def _lengths(b: GraphBuilder, tokens: Value, mask: Value | None) -> Value:
    """How many ones each row of the mask has. With no mask, ONNX Runtime gives zeros."""
    if mask is None:
        return b.add(ops.Expand(), np.zeros((), _INT32), sizes(b, tokens, 0, 1))
    return cast(b, b.add(ops.ReduceSum(False), cast(b, b.add(ops.Equal(), mask, 1), FLOAT32), [1]), _INT32)
