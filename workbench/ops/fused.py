"""Operators that no file has. A backend that has a kernel for one puts it in the place of several nodes."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.graph.graph import Node, Op, Value
from workbench.ops.reductions import Reduce, Softmax
from workbench.tensors.types import Array, TensorType


class ScoreTerm(NamedTuple):
    """How a further input of `Attention` changes the scores, while those are seen as [*batch, queries, keys].

    Where a "mask" is negative, it takes the place of the score.
    """

    kind: Literal["add", "multiply", "mask"]
    batch: tuple[int, ...]


@dataclass(frozen=True)
class Attention(Op):
    """`softmax(scale * queries @ keys) @ values`, with one further input for each of the `terms`.

    The keys are [..., depth, keys], as the product takes them. `batch` are the leading axes of the result.
    `zeros_for_nan` gives no weights to a query whose softmax is NaN, as it is when all its keys are masked.
    """

    batch: tuple[int, ...]
    scale: float
    terms: tuple[ScoreTerm, ...]
    zeros_for_nan: bool

    def infer(self, queries: Value, keys: Value, values: Value, *terms: Value) -> TensorType:
        return TensorType(queries.dtype, (*self.batch, queries.sizes[-2], values.sizes[-1]))

    def evaluate(self, queries: Array, keys: Array, values: Array, *terms: Array) -> Any:
        scores = queries @ keys * np.float32(self.scale)
        sides = scores.shape[-2:]
        for (kind, batch), term in zip(self.terms, terms, strict=True):
            scores = scores.reshape(*batch, *sides)
            if kind == "mask":
                scores = np.where(term < 0, term, scores)
            else:
                scores = scores + term if kind == "add" else scores * term
        weights = Softmax(-1).evaluate(scores).reshape(*self.batch, *sides)
        return (np.where(np.isnan(weights), 0, weights) if self.zeros_for_nan else weights) @ values

    def macs(self, node: Node) -> int:
        queries, _, values = (x.sizes for x in node.inputs[:3])
        return math.prod(self.batch) * queries[-2] * values[-2] * (queries[-1] + values[-1])


@dataclass(frozen=True)
class ReduceSquares(Reduce):
    """The sum of the squares, or their `mean`."""

    mean: bool = False

    def combine(self, x: Array, **where: Any) -> Any:
        total = (x * x).sum(**where)
        return total / (x.size // max(total.size, 1)) if self.mean else total
