"""Greedy CTC decoding, which text recognisers end in."""

import numpy as np

from workbench import ops
from workbench.formats.attributes import Attributes
from workbench.formats.openvino.dialect import DTYPES, cast, choose, lowers
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import INT64


@lowers("CTCGreedyDecoder")
def decode_by_mask(b: GraphBuilder, attrs: Attributes, scores: Value, mask: Value) -> Value:
    """From scores [T, B, classes] and a mask [T, B] to [B, T, 1, 1]."""
    scores = b.add(ops.Transpose((1, 0, 2)), scores)
    gaps = cast(b, b.add(ops.Equal(), b.add(ops.Transpose((1, 0)), mask), 0), INT64)
    live = b.add(ops.Equal(), b.add(ops.CumSum(), gaps, np.array(1)), 0)
    classes, _ = _decode(b, scores, live, None, attrs.get("ctc_merge_repeated", True))
    return b.add(ops.Unsqueeze(), cast(b, classes, scores.dtype), [2, 3])


@lowers("CTCGreedyDecoderSeqLen")
def decode_by_length(
    b: GraphBuilder, attrs: Attributes, scores: Value, lengths: Value, blank: Value | None = None
) -> list[Value]:
    """From scores [B, T, classes] to the classes [B, T] and how many each row has."""
    times = b.add(ops.Range(), 0, b.add(ops.Gather(), b.add(ops.Shape(), scores), np.array(1)), 1)
    live = b.add(ops.Less(), times, b.add(ops.Unsqueeze(), cast(b, lengths, INT64), [1]))
    results = _decode(b, scores, live, blank, attrs.get("merge_repeated", True))
    dtypes = (choose(attrs, name, DTYPES, "i32") for name in ("classes_index_type", "sequence_length_type"))
    return [cast(b, result, dtype) for result, dtype in zip(results, dtypes, strict=True)]


def _decode(b: GraphBuilder, scores: Value, live: Value, blank: Value | None, merge: bool) -> tuple[Value, Value]:
    """The best classes without blanks (by default the last class) and repeats, padded with -1; and their count."""
    shape = b.add(ops.Shape(), scores)
    best = b.add(ops.ArgMax(2, keepdims=False), scores)
    blank = cast(b, blank, INT64) if blank else b.add(ops.Sub(), b.add(ops.Gather(), shape, [2]), 1)
    dropped = b.add(ops.Or(), b.add(ops.Not(), live), b.add(ops.Equal(), best, blank))
    if merge:
        dropped = b.add(ops.Or(), dropped, b.add(ops.Equal(), best, b.add(ops.Pad(), best, [0, 1, 0, -1], -1)))
    kept = cast(b, b.add(ops.Not(), dropped), INT64)
    order = b.add_many(ops.TopK(1), kept, b.add(ops.Gather(), shape, [1]))[1]  # a stable sort, the kept first
    classes = b.add(ops.GatherElements(1), b.add(ops.Where(), dropped, -1, best), order)
    return classes, b.add(ops.ReduceSum(keepdims=False), kept, [1])
