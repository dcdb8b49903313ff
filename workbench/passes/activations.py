"""Activations that exporters spell out as arithmetic. To add one, add its formula to `SPELLINGS`."""

import math
from functools import partial, reduce
from typing import NamedTuple

from workbench import ops
from workbench.graph.graph import Node, Op, Value
from workbench.graph.rewriter import Declined, Replacement, Rewriter, rule
from workbench.passes.formulas import Formula, X, clip_0_to_1, erf, match, readings, sigmoid, tanh
from workbench.passes.patterns import made_by, near, scaled, with_constant
from workbench.tensors.types import FLOAT32


class Spelling(NamedTuple):
    """`any_factor` also accepts a constant times the formula. That constant becomes a Mul after the operator."""

    name: str
    op: Op
    formula: Formula
    any_factor: bool = True


SPELLINGS = (
    Spelling("SiLU", ops.Silu(), X * sigmoid(X)),
    Spelling("hard-swish", ops.HardSwish(), X * clip_0_to_1(X / 6 + 0.5)),
    Spelling("hard sigmoid", ops.HardSigmoid(1 / 6), clip_0_to_1(X / 6 + 0.5), any_factor=False),
    Spelling("GELU", ops.Gelu(), 0.5 * X * (1 + erf(X / math.sqrt(2)))),
    Spelling("tanh GELU", ops.Gelu(True), 0.5 * X * (1 + tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3)))),
)


@rule(ops.Mul, ops.Div)
def recognise_spelling(b: Rewriter, node: Node) -> Replacement:
    """The operator for a node that ends one of the `SPELLINGS`, or why a node that looks like one does not."""
    if node.output.dtype != FLOAT32:
        return None
    declined = None
    for reading in readings(node):
        for spelling in SPELLINGS:
            found = match(reading.formula, spelling.formula)
            if found is None or not (spelling.any_factor or near(found.factor, 1)):
                continue
            if found.misfit is not None:
                reason = "it has the number {:.7g} in the place of {:.7g}".format(*found.misfit)
            elif any(map(b.is_shared, reading.gated)):
                reason = "a part of it is needed elsewhere"
            else:
                return _times(b, b.add(spelling.op, reading.x), found.factor)
            if spelling.any_factor:
                declined = declined or Declined(f"not recognised as {spelling.name}: {reason}")
    return declined


@rule(ops.Mul, ops.Div)
def merge_factors(b: Rewriter, node: Node) -> Replacement:
    """Merge the factor that `recognise_spelling` left over with the one that the author wrote after it."""
    outer = scaled(node)
    inner = scaled(outer[0].producer) if outer is not None else None
    if outer is None or inner is None or not made_by(inner[0], ops.HardSwish, ops.Gelu):
        return None
    return _times(b, inner[0], inner[1] * outer[1])


def _times(b: Rewriter, x: Value, factor: float) -> Value:
    return x if near(factor, 1) else b.add(ops.Mul(), x, factor)


@rule(ops.Add)
def recognise_prelu(b: Rewriter, node: Node) -> Replacement:
    """`relu(x) + slopes * (x - abs(x))` or `relu(x) + slopes * relu(-x)`, as TensorFlow and Keras write PReLU.

    The slopes differ from channel to channel, so this is no `Formula`.
    """
    for positive, rest in (node.inputs, node.inputs[::-1]):
        relu = made_by(positive, ops.Relu)
        if relu is None or positive.dtype != FLOAT32:
            continue
        x = relu.inputs[0]
        slopes: list[Value] = []
        while (pair := with_constant(made_by(rest, ops.Mul))) is not None:
            rest = pair[0]
            slopes.append(pair[1])
        if slopes and (factor := _negative_part(rest, x)) is not None:
            merged = reduce(partial(b.add, ops.Mul()), slopes)
            return b.add(ops.PRelu(), x, b.add(ops.Mul(), merged, factor))
    return None


def _negative_part(value: Value, x: Value) -> int | None:
    """k, if the value is `k * min(x, 0)`."""

    def is_of_x(inner: Value, op: type[Op]) -> bool:
        node = made_by(inner, op)
        return node is not None and node.inputs[0] is x

    if (sub := made_by(value, ops.Sub)) and sub.inputs[0] is x and is_of_x(sub.inputs[1], ops.Abs):
        return 2
    if (relu := made_by(value, ops.Relu)) and is_of_x(relu.inputs[0], ops.Neg):
        return -1
    return None
