"""GroupQueryAttention: the attention of a language model, with its cache of keys and values."""

from typing import Any

import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.decompositions.operands import along, swap_last_axes
from workbench.formats.onnx.dialect import lowers
from workbench.formats.onnx.lowerings import heads
from workbench.formats.onnx.lowerings.microsoft import biased
from workbench.formats.onnx.lowerings.microsoft_norms import rms_norm
from workbench.formats.onnx.lowerings.operands import cast, positions, scalar, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64


@lowers("com.microsoft.GroupQueryAttention")
def group_query_attention(
    b: GraphBuilder,
    attrs: Attributes,
    queries: Value,
    keys: Value | None,
    values: Value | None,
    past_keys: Value | None,
    past_values: Value | None,
    last_places: Value,
    total: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    given_places: Value | None = None,
    score_bias: Value | None = None,
    sinks: Value | None = None,
    *later: Any,
) -> list[Value]:
    """Several heads of queries share each head of keys and values.

    `last_places` has the place of each sequence's last token, and `total` the length of the longest. If that is the
    number of queries, they are a prompt, which is padded at its end.
    """
    attrs.expect("sliding_window_cache", 0)
    attrs.expect("qk_output", 0)
    attrs.expect("k_quant_type", "NONE")
    attrs.expect("v_quant_type", "NONE")
    attrs.ignore("kv_cache_bit_width")
    key_scale, value_scale, query_norm, key_norm, *others = (*later, None, None, None, None)
    if key_scale or value_scale or any(others):
        raise UnsupportedError("a quantized cache, and chunks of queries with padding, are not supported")
    queries, keys, values = _as_heads(b, attrs, queries, keys, values)
    queries = _normalised(b, attrs, queries, query_norm, "q_norm_epsilon")
    keys = _normalised(b, attrs, keys, key_norm, "k_norm_epsilon")

    total = scalar(b, cast(b, total, INT64))
    last_places = b.add(ops.Reshape(), cast(b, last_places, INT64), [-1, 1])
    count = heads.token_count(b, queries)
    earlier = b.add(ops.Sub(), b.add(ops.Add(), last_places, 1), count)
    earlier = b.add(ops.Mul(), earlier, cast(b, b.add(ops.Less(), count, total), INT64))  # a prompt has none
    places = b.add(ops.Add(), earlier, positions(b, queries, 2))

    interleaved = bool(attrs.get("rotary_interleaved", 0))
    if attrs.get("do_rotary", 0):
        require(cos and sin, "do_rotary needs the tables of cosines and sines")
        turns = places if given_places is None else cast(b, given_places, INT64)
        tables = [heads.angles(b, table, turns) for table in (cos, sin) if table is not None]
        queries, keys = (heads.rotated(b, x, tables[0], tables[1], interleaved) for x in (queries, keys))
    keys = _cached(b, past_keys, keys, earlier, total)
    values = _cached(b, past_values, values, earlier, total)

    scores = heads.scaled(b, attrs, _shared_product(b, attrs, queries, swap_last_axes(b, keys)), queries)
    if cap := attrs.number("softcap", 0.0):
        scores = b.add(ops.Mul(), b.add(ops.Tanh(), b.add(ops.Div(), scores, cap)), cap)
    scores = biased(b, scores, score_bias and _widened(b, score_bias, keys))
    scores = heads.without(b, scores, _hidden(b, attrs, places, last_places, keys))
    y = _shared_product(b, attrs, _softmax(b, attrs, scores, sinks), values)
    return [heads.join_heads(b, y), keys, values]


def _as_heads(
    b: GraphBuilder, attrs: Attributes, queries: Value, keys: Value | None, values: Value | None
) -> list[Value]:
    """With no keys and values, the queries' tensor holds all three."""
    shared = heads.head_count(attrs, "kv_num_heads")
    counts = [heads.head_count(attrs), shared, shared]
    require(counts[0] % shared == 0, "num_heads must be a multiple of kv_num_heads")
    if keys is None or values is None:
        require(keys is values, "it has keys or values, but not both")
        return list(b.add_many(ops.Split(1, 3), heads.split_heads(b, queries, sum(counts)), counts))
    return [heads.split_heads(b, x, count) for x, count in zip((queries, keys, values), counts, strict=True)]


def _normalised(b: GraphBuilder, attrs: Attributes, x: Value, scale: Value | None, own_epsilon: str) -> Value:
    epsilon = attrs.number(own_epsilon, attrs.number("qk_norm_epsilon", 1e-6))
    return x if scale is None else rms_norm(b, x, scale, -1, epsilon)


def _cached(b: GraphBuilder, past: Value | None, new: Value, earlier: Value, total: Value) -> Value:
    """For each sequence: its `earlier` rows of the past, the new rows, and then zeros.

    The result has `total` rows, or as many as the past if that is a buffer with room to spare.
    """
    if past is None:
        return new
    room = heads.token_count(b, past)
    zero_row = b.add(ops.Add(), room, heads.token_count(b, new))
    rows = b.add(ops.Pad(), b.add(ops.Concat(2), past, new), [0, 0, 0, 0, 0, 0, 1, 0], b.constant(0, new.dtype))
    places = b.add(ops.Range(), 0, b.add(ops.Max(), total, room), 1)
    among_new = b.add(ops.Min(), b.add(ops.Add(), b.add(ops.Sub(), places, earlier), room), zero_row)
    sources = b.add(ops.Where(), b.add(ops.Less(), places, earlier), places, among_new)
    for_each_head = b.add(ops.Concat(0), sizes(b, new, 0, 2), [1])
    sources = b.add(ops.Expand(), b.add(ops.Unsqueeze(), sources, [1]), for_each_head)
    return b.add(ops.GatherND(2), rows, b.add(ops.Unsqueeze(), sources, [3]))


def _shared_product(b: GraphBuilder, attrs: Attributes, own: Value, shared: Value) -> Value:
    """The product of each head of `own` with the head of `shared` that its group has. Nothing is repeated."""
    count = heads.head_count(attrs)
    groups = heads.head_count(attrs, "kv_num_heads")
    if count == groups:
        return b.add(ops.MatMul(), own, shared)

    def regrouped(x: Value, *counts: int) -> Value:
        return b.add(ops.Reshape(), x, b.add(ops.Concat(0), [0, *counts], sizes(b, x, -2)))

    product = b.add(ops.MatMul(), regrouped(own, groups, count // groups), b.add(ops.Unsqueeze(), shared, [2]))
    return regrouped(product, count)


def _widened(b: GraphBuilder, score_bias: Value, keys: Value) -> Value:
    """With a column for each row of a cache that has room to spare."""
    extra = b.add(ops.Sub(), sizes(b, keys, 2, 3), sizes(b, score_bias, -1))
    return b.add(ops.Pad(), score_bias, b.add(ops.Concat(0), [0] * 7, extra), b.constant(0, score_bias.dtype))


def _hidden(b: GraphBuilder, attrs: Attributes, places: Value, last_places: Value, keys: Value) -> Value:
    """Which keys each query may not see, as [batch, 1, queries, keys]. Padding sees what the last token does."""
    newest = b.add(ops.Min(), places, last_places) if attrs.get("causal", 1) else last_places
    ages = b.add(ops.Sub(), b.add(ops.Unsqueeze(), newest, [1, 3]), positions(b, keys, 2))
    hidden = b.add(ops.Less(), ages, 0)
    window = attrs.integer("local_window_size", -1)
    return b.add(ops.Or(), hidden, b.add(ops.GreaterOrEqual(), ages, window)) if window > 0 else hidden


def _softmax(b: GraphBuilder, attrs: Attributes, scores: Value, sinks: Value | None) -> Value:
    """A sink is one more score for each head, whose weight goes to no value. `smooth_softmax` has one of 0."""
    if attrs.get("smooth_softmax", 0) != 1 and sinks is None:
        return b.add(ops.Softmax(-1), scores)
    column = np.zeros((), scores.dtype) if sinks is None else along(b, sinks, 1, 4)
    column = b.add(ops.Expand(), column, b.add(ops.Concat(0), sizes(b, scores, 0, 3), [1]))
    weights = b.add(ops.Softmax(-1), b.add(ops.Concat(3), scores, column))
    return b.add(ops.Slice(), weights, [0], [-1], [3], [1])
