"""The parts that ONNX Runtime's attention operators share. Heads are [batch, heads, tokens, features].

They are spelt in the way that `passes/attention.py` looks for, so that they end in one fused step.
"""

import ml_dtypes
import numpy as np

from workbench import ops
from workbench.errors import UnsupportedError, require
from workbench.formats.attributes import Attributes
from workbench.formats.onnx.lowerings.operands import END, cast, scalar, sizes
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value
from workbench.tensors.types import FLOAT32, DType

SWAP_HEADS_AND_TOKENS = ops.Transpose((0, 2, 1, 3))


def head_count(attrs: Attributes, name: str = "num_heads") -> int:
    count = attrs.integer(name)
    require(count > 0, f"{name} cannot be {count}")
    return count


def split_heads(b: GraphBuilder, x: Value, heads: int) -> Value:
    """From [batch, tokens, heads * features]."""
    return b.add(SWAP_HEADS_AND_TOKENS, b.add(ops.Reshape(), x, [0, 0, heads, -1]))


def join_heads(b: GraphBuilder, x: Value) -> Value:
    return b.add(ops.Reshape(), b.add(SWAP_HEADS_AND_TOKENS, x), [0, 0, -1])


def token_count(b: GraphBuilder, heads: Value) -> Value:
    return scalar(b, sizes(b, heads, 2, 3))


def scaled(b: GraphBuilder, attrs: Attributes, scores: Value, queries: Value) -> Value:
    """A scale of 0 means the usual one, which depends on the number of features."""
    if scale := attrs.number("scale", 0.0):
        return b.add(ops.Mul(), scores, scale)
    features = cast(b, scalar(b, sizes(b, queries, -1)), FLOAT32)
    return b.add(ops.Mul(), scores, cast(b, b.add(ops.Div(), 1, b.add(ops.Sqrt(), features)), scores.dtype))


def lowest(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype).min)  # type: ignore[no-untyped-call]


def without(b: GraphBuilder, scores: Value, hidden: Value) -> Value:
    """The scores, with the lowest number wherever a key is hidden from a query."""
    return b.add(ops.Where(), hidden, np.array(lowest(scores.dtype), scores.dtype), scores)


def rotated(b: GraphBuilder, x: Value, cos: Value, sin: Value, interleaved: bool) -> Value:
    """Rotary position embedding: each pair of features is turned by an angle. Features beyond the angles stay.

    A pair is two neighbours if `interleaved`, and otherwise one feature from each half.
    """
    pairs = cos.dims[-1]
    if pairs is None:
        raise UnsupportedError("the number of angles must be known")

    def features(start: int, end: int, step: int = 1) -> Value:
        return b.add(ops.Slice(), x, [start], [end], [-1], [step])

    first = features(0, 2 * pairs, 2) if interleaved else features(0, pairs)
    second = features(1, 2 * pairs, 2) if interleaved else features(pairs, 2 * pairs)
    parts = [
        b.add(ops.Sub(), b.add(ops.Mul(), first, cos), b.add(ops.Mul(), second, sin)),
        b.add(ops.Add(), b.add(ops.Mul(), second, cos), b.add(ops.Mul(), first, sin)),
    ]
    if interleaved:
        woven = b.add(ops.Concat(4), *(b.add(ops.Unsqueeze(), part, [4]) for part in parts))
        parts = [b.add(ops.Reshape(), woven, [0, 0, 0, 2 * pairs])]
    if x.dims[-1] != 2 * pairs:
        parts.append(features(2 * pairs, END))
    return b.add(ops.Concat(3), *parts)


def angles(b: GraphBuilder, table: Value, places: Value) -> Value:
    """The rows of a table of sines or cosines for places [batch, tokens], shaped to broadcast over heads."""
    return b.add(ops.Unsqueeze(), b.add(ops.Gather(0), table, places), [1])
