"""The attention of encoders, as ONNX Runtime's transformer optimiser writes it, and its rotary embedding."""

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.operands import along, swap_last_axes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings import heads
from workbench.formats.onnx.lowerings.microsoft import biased
from workbench.formats.onnx.lowerings.microsoft_quantized import matmul_integer_to_float
from workbench.formats.onnx.lowerings.operands import cast, positions, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64

_SHARED_BUFFER = "a cache that is written in place is not supported; export without past_present_share_buffer"


@lowers("com.microsoft.Attention")
def attention(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    past_length: Value | None = None,
) -> list[Value | None]:
    if past_length is not None:
        raise UnsupportedError(_SHARED_BUFFER)
    return _self_attention(b, attrs, biased(b, b.add(ops.MatMul(), x, weights), bias), mask, past, score_bias)


@lowers("com.microsoft.QAttention")
def quantized_attention(
    b: GraphBuilder,
    attrs: Attributes,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    w_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    w_zero: Value | None = None,
    past: Value | None = None,
) -> list[Value | None]:
    """Only the product with the weights is in integers."""
    packed = matmul_integer_to_float(b, attrs, x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _self_attention(b, attrs, packed, mask, past, None)


def _self_attention(
    b: GraphBuilder, attrs: Attributes, packed: Value, mask: Value | None, past: Value | None, score_bias: Value | None
) -> list[Value | None]:
    """`packed` has the queries, keys and values side by side. `past` is a stack of the earlier keys and values."""
    attrs.expect("past_present_share_buffer", 0)
    attrs.expect("do_rotary", 0)
    attrs.ignore("rotary_embedding_dim")
    widths = [attrs.ints("qkv_hidden_sizes")] if "qkv_hidden_sizes" in attrs else []
    parts = b.add_many(ops.Split(-1, 3), packed, *widths)
    queries, keys, values = (heads.split_heads(b, part, heads.head_count(attrs)) for part in parts)
    past_keys = past and b.add(ops.Gather(0), past, np.array(0))
    past_values = past and b.add(ops.Gather(0), past, np.array(1))
    keys = _after(b, past_keys, keys)
    values = _after(b, past_values, values)
    y, _ = _attend(b, attrs, queries, keys, values, mask, score_bias, past_keys)
    if not any(attrs.node.outputs[1:]):
        return [y]
    return [y, b.add(ops.Concat(0), *(b.add(ops.Unsqueeze(), each, [0]) for each in (keys, values)))]


@lowers("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    b: GraphBuilder,
    attrs: Attributes,
    queries: Value,
    keys: Value | None = None,
    values: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_keys: Value | None = None,
    past_values: Value | None = None,
    past_length: Value | None = None,
    beams: Value | None = None,
) -> list[Value]:
    """Keys and values that come as heads are those that a decoder kept of its encoder, and already have their bias."""
    if past_length is not None or beams is not None:
        raise UnsupportedError(_SHARED_BUFFER)
    if keys is None:
        queries, keys, values = _unpacked(b, queries, 3)
    elif values is None:
        keys, values = _unpacked(b, keys, 2)
    biases: list[Value | None] = [None, None, None]
    if bias is not None:
        width = sizes(b, queries, -1)
        rest = b.add(ops.Sub(), sizes(b, bias), b.add(ops.Mul(), width, 2))
        biases = list(b.add_many(ops.Split(0, 3), bias, b.add(ops.Concat(0), width, width, rest)))
    count = heads.head_count(attrs)
    queries = heads.split_heads(b, biased(b, queries, biases[0]), count)
    if keys.rank == 3:
        keys = heads.split_heads(b, biased(b, keys, biases[1]), count)
        values = heads.split_heads(b, biased(b, values, biases[2]), count)
    keys = _after(b, past_keys, keys)
    values = _after(b, past_values, values)
    y, scores = _attend(b, attrs, queries, keys, values, mask, score_bias, past_keys)
    return [y, keys, values, scores]


def _unpacked(b: GraphBuilder, x: Value, count: int) -> list[Value]:
    """From [batch, tokens, heads, count, features] to `count` of [batch, tokens, heads * features]."""
    require(x.rank == 5, f"an input is missing, and {x.type} does not hold it")
    return [b.add(ops.Reshape(), part, [0, 0, -1]) for part in b.add_many(ops.Split(3, count), x)]


def _after(b: GraphBuilder, past: Value | None, new: Value) -> Value:
    return new if past is None else b.add(ops.Concat(2), past, new)


def _attend(
    b: GraphBuilder,
    attrs: Attributes,
    queries: Value,
    keys: Value,
    values: Value,
    mask: Value | None,
    score_bias: Value | None,
    past_keys: Value | None,
) -> tuple[Value, Value]:
    """The result with its heads joined, and the scores before the softmax."""
    scores = heads.scaled(b, attrs, b.add(ops.MatMul(), queries, swap_last_axes(b, keys)), queries)
    scores = biased(b, scores, score_bias)
    penalty = max(attrs.number("mask_filter_value", -10000.0), heads.lowest(scores.dtype))
    if mask is not None:
        choices = (np.array(number, scores.dtype) for number in (0, penalty))
        scores = b.add(ops.Add(), scores, b.add(ops.Where(), _kept(b, mask, keys), *choices))
    if attrs.get("unidirectional", 0):
        places = biased(b, positions(b, queries, 2), past_keys and heads.token_count(b, past_keys))
        is_later = b.add(ops.Greater(), positions(b, keys, 2), along(b, places, 0, 2))
        is_one_of_many = b.add(ops.Greater(), heads.token_count(b, queries), 1)  # a lone query sees every key
        scores = heads.without(b, scores, b.add(ops.And(), is_later, is_one_of_many))
    return heads.join_heads(b, b.add(ops.MatMul(), b.add(ops.Softmax(-1), scores), values)), scores


def _kept(b: GraphBuilder, mask: Value, keys: Value) -> Value:
    """Which keys count, shaped to broadcast over the scores.

    A mask has a flag for each key, or for each query and key. A vector begins with where each sequence's keys end.
    If it has two numbers for each sequence, the rest is where they start.
    """
    if mask.rank in (2, 3):
        return b.add(ops.Unsqueeze(), b.add(ops.Greater(), mask, 0), [1, 2] if mask.rank == 2 else [1])
    if mask.rank != 1:
        raise UnsupportedError(f"a mask of {mask.rank} axes is not supported")
    mask = cast(b, mask, INT64)
    batch = sizes(b, keys, 0, 1)
    ends = along(b, b.add(ops.Slice(), mask, [0], batch, [0], [1]), 0, 4)
    has_starts = cast(b, b.add(ops.Equal(), sizes(b, mask), b.add(ops.Mul(), batch, 2)), INT64)
    last = b.add(ops.Slice(), mask, b.add(ops.Neg(), batch), sizes(b, mask), [0], [1])
    starts = along(b, b.add(ops.Mul(), last, has_starts), 0, 4)
    places = positions(b, keys, 2)
    return b.add(ops.And(), b.add(ops.Less(), places, ends), b.add(ops.GreaterOrEqual(), places, starts))


@lowers("com.microsoft.RotaryEmbedding")
def rotary_embedding(b: GraphBuilder, attrs: Attributes, x: Value, places: Value, cos: Value, sin: Value) -> Value:
    """`x` is heads, or [batch, tokens, heads * features]. `places` may be just that of the first token."""
    attrs.expect("is_packed_batching", 0)
    attrs.expect("scale", 1.0)
    count = attrs.integer("num_heads", 0)
    turned = attrs.integer("rotary_embedding_dim", 0)
    if not turned and cos.dims[-1] is None:
        raise UnsupportedError("the number of angles must be known")
    if turned and cos.dims[-1] not in (None, turned // 2):
        raise UnsupportedError(f"the tables must have {turned // 2} angles in a row, not {cos.dims[-1]}")
    y = x
    if x.rank == 3:
        shape = [0, 0, count, -1] if turned else [0, 0, -1, 2 * (cos.dims[-1] or 0)]
        y = b.add(heads.SWAP_HEADS_AND_TOKENS, b.add(ops.Reshape(), x, shape))
    places = cast(b, places, INT64)
    if places.rank < 2:
        places = b.add(ops.Add(), b.add(ops.Reshape(), places, [1, 1]), positions(b, y, 2))
    tables = [heads.angles(b, table, places) for table in (cos, sin)]
    y = heads.rotated(b, y, tables[0], tables[1], bool(attrs.get("interleaved", 0)))
    return heads.join_heads(b, y) if x.rank == 3 else y
