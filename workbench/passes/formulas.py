"""A matcher for functions of one tensor, so that a pattern can be written as the formula that it finds.

Exporters spell one function in many ways: `0.5 * x * (1 + g)`, `x * ((g + 1) / 2)`, `x * x * x` or `x ** 3`. A
`Formula` multiplies everything out, into a sum of terms. Both the pattern and a piece of the graph are put in that
form, and then only their numbers have to be compared.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from workbench import ops
from workbench.graph.graph import Node, Op, Value
from workbench.passes.patterns import near
from workbench.tensors.types import FLOAT32

ARITHMETIC = (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow)
GATES = (ops.Sigmoid, ops.Erf, ops.Tanh, ops.Clip, ops.HardSigmoid)
_MOST_NODES = 16  # in one formula
_HIGHEST_POWER = 4


class Term(NamedTuple):
    """x to this power, times the formula's gate if `gated`."""

    power: int
    gated: bool


class NoFormulaError(Exception):
    """The expression is not of the form that a `Formula` can hold."""


@dataclass(frozen=True)
class Formula:
    """A sum of terms, each with its factor. It may use one *gate*: a function such as a sigmoid, of a polynomial."""

    terms: Mapping[Term, float]
    gate: "tuple[Op, Formula] | None" = None

    @classmethod
    def of(cls, value: "Formula | float") -> "Formula":
        return value if isinstance(value, Formula) else cls({Term(0, False): value})

    def through(self, op: Op) -> "Formula":
        """The gate `op`, of this formula."""
        if self.gate is not None:
            raise NoFormulaError
        return Formula({Term(0, True): 1}, (op, self))

    def __add__(self, other: "Formula | float") -> "Formula":
        other = Formula.of(other)
        terms = {term: self.terms.get(term, 0) + other.terms.get(term, 0) for term in {*self.terms, *other.terms}}
        return Formula(terms, self._gate_with(other))

    def __mul__(self, other: "Formula | float") -> "Formula":
        other = Formula.of(other)
        terms: dict[Term, float] = {}
        for a, b in product(self.terms, other.terms):
            if (a.gated and b.gated) or a.power + b.power > _HIGHEST_POWER:
                raise NoFormulaError
            term = Term(a.power + b.power, a.gated or b.gated)
            terms[term] = terms.get(term, 0) + self.terms[a] * other.terms[b]
        return Formula(terms, self._gate_with(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, number: float) -> "Formula":
        return self * (1 / number)

    def __pow__(self, power: int) -> "Formula":
        return self if power == 1 else self * self ** (power - 1)

    def _gate_with(self, other: "Formula") -> "tuple[Op, Formula] | None":
        if self.gate and other.gate and self.gate != other.gate:
            raise NoFormulaError
        return self.gate or other.gate


X = Formula({Term(1, False): 1})


def sigmoid(x: Formula) -> Formula:
    return x.through(ops.Sigmoid())


def erf(x: Formula) -> Formula:
    return x.through(ops.Erf())


def tanh(x: Formula) -> Formula:
    return x.through(ops.Tanh())


def clip_0_to_1(x: Formula) -> Formula:
    return x.through(ops.Clip(0, 1))


class Match(NamedTuple):
    """The graph has the pattern's form, times `factor`. `misfit` is the first (found, expected) that differ."""

    factor: float
    misfit: tuple[float, float] | None


def match(found: Formula, pattern: Formula) -> Match | None:
    """None if the two do not even have the same terms and the same gate."""
    if found.gate is None or pattern.gate is None or found.terms.keys() != pattern.terms.keys():
        return None
    found_op, found_inside = found.gate
    pattern_op, pattern_inside = pattern.gate
    if found_op != pattern_op or found_inside.terms.keys() != pattern_inside.terms.keys():
        return None
    leading = max(pattern.terms)
    factor = found.terms[leading] / pattern.terms[leading]
    if factor == 0 or not math.isfinite(factor):
        return None
    pairs = [(found_inside.terms[term], number) for term, number in sorted(pattern_inside.terms.items())]
    pairs += [(found.terms[term] / factor, number) for term, number in sorted(pattern.terms.items())]
    return Match(factor, next((pair for pair in pairs if not near(*pair)), None))


class Reading(NamedTuple):
    """A node's result as a `formula` of `x`. `gated` are the values from the gate's result to the node's inputs."""

    x: Value
    formula: Formula
    gated: list[Value]


def readings(node: Node) -> Iterator[Reading]:
    """The ways to see the node as a formula with a gate. x is looked for among the values just before that gate."""
    for value in _values_before(node, depth=3):
        gate = value.producer
        if gate is None or not isinstance(gate.op, GATES):
            continue
        for x in _values_before(gate, depth=3):
            if x.dtype != FLOAT32 or x.shape != node.output.shape:
                continue
            reader = _Reader(x)
            try:
                formula = reader.of_node(node)
            except NoFormulaError:
                continue
            yield Reading(x, formula, [each for each, part in reader.known.items() if part.gate])


def _values_before(node: Node, depth: int) -> list[Value]:
    """The node's inputs, and theirs through arithmetic, the nearest first. Constants are left out."""
    found: dict[Value, None] = {}
    nodes = [node]
    for _ in range(depth):
        inputs = dict.fromkeys(x for each in nodes for x in each.inputs if x.constant is None)
        found |= inputs
        nodes = [x.producer for x in inputs if x.producer is not None and isinstance(x.producer.op, ARITHMETIC)]
    return list(found)


class _Reader:
    """Turns values into formulas of x, or raises `NoFormulaError` for one that depends on anything else."""

    def __init__(self, x: Value) -> None:
        self.known = {x: X}
        self._nodes_left = _MOST_NODES

    def of_value(self, value: Value) -> Formula:
        if value.constant is not None:
            return Formula.of(_number(value))
        if value not in self.known:
            if value.producer is None:
                raise NoFormulaError
            self.known[value] = self.of_node(value.producer)
        return self.known[value]

    def of_node(self, node: Node) -> Formula:
        self._nodes_left -= 1
        if self._nodes_left < 0 or not isinstance(node.op, ARITHMETIC + GATES):
            raise NoFormulaError
        first = self.of_value(node.inputs[0])
        match node.op:
            case ops.Add():
                return first + self.of_value(node.inputs[1])
            case ops.Sub():
                return first + -1 * self.of_value(node.inputs[1])
            case ops.Mul():
                return first * self.of_value(node.inputs[1])
            case ops.Div() if _number(node.inputs[1]) != 0:
                return first / _number(node.inputs[1])
            case ops.Pow() if _number(node.inputs[1]) in (2, 3):
                return first ** int(_number(node.inputs[1]))
            case ops.HardSigmoid(alpha, beta):
                return clip_0_to_1(alpha * first + beta)
            case ops.Clip(0, high) if 0 < high < math.inf:
                return high * clip_0_to_1(first / high)
            case ops.Sigmoid() | ops.Erf() | ops.Tanh():
                return first.through(node.op)
        raise NoFormulaError


def _number(value: Value) -> float:
    """The value, if it is a single constant number."""
    if value.constant is None or value.type.size != 1:
        raise NoFormulaError
    return float(value.constant.array().item())
