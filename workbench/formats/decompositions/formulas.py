"""Functions of one tensor that are a short formula in our operators."""

from collections.abc import Callable
from typing import TypeAlias

from workbench import ops
from workbench.graph.builder import GraphBuilder
from workbench.graph.graph import Value

Formula: TypeAlias = Callable[[GraphBuilder, Value], Value]

FORMULAS: dict[str, Formula] = {
    "square": lambda b, x: b.add(ops.Mul(), x, x),
    "reciprocal": lambda b, x: b.add(ops.Div(), 1, x),
    "rsqrt": lambda b, x: b.add(ops.Div(), 1, b.add(ops.Sqrt(), x)),
    "log1p": lambda b, x: b.add(ops.Log(), b.add(ops.Add(), x, 1)),
    "expm1": lambda b, x: b.add(ops.Sub(), b.add(ops.Exp(), x), 1),
    "softsign": lambda b, x: b.add(ops.Div(), x, b.add(ops.Add(), b.add(ops.Abs(), x), 1)),
}
