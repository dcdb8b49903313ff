"""Small questions that rules ask of a graph."""

import math

from workbench import ops
from workbench.graph.graph import Node, Op, Value
from workbench.tensors.types import FLOAT32


def made_by(value: Value, *kinds: type[Op]) -> Node | None:
    """The node that computes `value`, if its operator is one of these."""
    node = value.producer
    return node if node is not None and isinstance(node.op, kinds) else None


def with_constant(node: Node | None) -> tuple[Value, Value] | None:
    """For `x op constant` (or `constant op x`, if the order is free) with a result shaped as x: x and the constant."""
    if node is None or len(node.inputs) != 2:
        return None
    x, constant = node.inputs
    if x.constant is not None and isinstance(node.op, ops.Add | ops.Mul | ops.Min | ops.Max):
        x, constant = constant, x
    if constant.constant is None or x.shape is None or x.shape != node.output.shape:
        return None
    return x, constant


def with_scalar(node: Node | None) -> tuple[Value, float] | None:
    """`with_constant`, for a single float32 number."""
    pair = with_constant(node)
    if pair is None or pair[0].dtype != FLOAT32 or pair[1].type.size != 1:
        return None
    data = pair[1].data
    return None if data is None else (pair[0], float(data.item()))


def scaled(node: Node | None) -> tuple[Value, float] | None:
    """x and k, if the node computes `x * k` by a multiplication or a division."""
    pair = with_scalar(node) if node is not None and isinstance(node.op, ops.Mul | ops.Div) else None
    if node is None or pair is None or pair[1] == 0 or not math.isfinite(pair[1]):
        return None
    return pair if isinstance(node.op, ops.Mul) else (pair[0], 1 / pair[1])


def near(number: float, target: float) -> bool:
    """Equal but for the digits that a file's float32, or its author, left out."""
    return math.isclose(number, target, rel_tol=1e-5)
