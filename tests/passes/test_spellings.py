"""A spelt-out function is recognised in any order of its arithmetic. One that only looks like it says why not."""

import math

import pytest

from tests.graphs import Sketch, assert_close, meaning
from tests.passes.test_passes import optimised
from workbench import ops


class Expression:
    """Python's operators add nodes to a sketch."""

    def __init__(self, sketch, value):
        self.sketch, self.value = sketch, value

    def __call__(self, op, *others):
        operands = (other.value if isinstance(other, Expression) else other for other in others)
        return Expression(self.sketch, self.sketch.add(op, self.value, *operands))

    def __add__(self, other):
        return self(ops.Add(), other)

    def __sub__(self, other):
        return self(ops.Sub(), other)

    def __mul__(self, other):
        return self(ops.Mul(), other)

    def __truediv__(self, other):
        return self(ops.Div(), other)

    def __pow__(self, other):
        return self(ops.Pow(), other)

    def __rmul__(self, number):
        return Expression(self.sketch, self.sketch.add(ops.Mul(), number, self.value))

    __radd__ = __add__


def nodes_of(spell):
    """`optimised` also checks that the passes left the results as they were."""
    s = Sketch()
    results = spell(Expression(s, s.input(2, 5, 7)))
    return optimised(s, *(y.value for y in (results if isinstance(results, tuple) else [results]))).nodes


def erf(x):
    return x(ops.Erf())


def relu(x):
    return x(ops.Relu())


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: 0.5 * x * (1 + erf(x / math.sqrt(2))),
        lambda x: x * (erf(x * math.sqrt(0.5)) + 1) * 0.5,
        lambda x: x * (0.5 * (1 + erf(x / math.sqrt(2)))),
        lambda x: (erf(x / math.sqrt(2)) / 2 + 0.5) * x,
    ],
)
def test_gelu_in_any_order(spell):
    assert [node.op for node in nodes_of(spell)] == [ops.Gelu()]


def test_x_may_itself_be_a_product():
    def spell(x):
        y = x * 3
        return 0.5 * y * (1 + erf(y / math.sqrt(2)))

    assert [node.op for node in nodes_of(spell)] == [ops.Mul(), ops.Gelu()]


def shared_gate(x):
    gate = x(ops.Sigmoid())
    return x * gate, gate


def layer_norm(x, axis, variance_axis):
    centred = x - x(ops.ReduceMean(), [axis])
    return centred / ((centred * centred)(ops.ReduceMean(), [variance_axis]) + 1e-5)(ops.Sqrt())


@pytest.mark.parametrize(
    ("spell", "note"),
    [
        (lambda x: x * (1 + erf(x * 0.7)), "as GELU: it has the number 0.7 in the place of 0.7071068"),
        (lambda x: 0.5 * x * (2 + erf(x / math.sqrt(2))), "as GELU: it has the number 1 in the place of 0.5"),
        (lambda x: x * (x * 1.702)(ops.Sigmoid()), "as SiLU: it has the number 1.702 in the place of 1"),
        (shared_gate, "as SiLU: a part of it is needed elsewhere"),
        (lambda x: layer_norm(x, 2, 1), "as a layer norm: its mean and its variance are over different axes"),
    ],
)
def test_a_near_miss_says_why(spell, note):
    nodes = nodes_of(spell)
    assert [each for node in nodes for each in node.notes] == [f"not recognised {note}"]
    assert not {"Gelu", "Silu", "Normalize"} & {node.op.name for node in nodes}


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: 0.5 * relu(x) * (1 + erf(x / math.sqrt(2))),
        lambda x: 0.5 * x * (1 + erf(x * x / math.sqrt(2))),
        lambda x: relu(x) + 0.2 * (x - relu(x)(ops.Abs())),
        lambda x: relu(x) + 0.2 * (x(ops.Abs()) - x),
        lambda x: relu(x) + 0.2 * relu((x + 1)(ops.Neg())),
        lambda x: relu(x + 1) + 0.2 * relu(x(ops.Neg())),
    ],
)
def test_what_is_neither_gelu_nor_prelu_is_left_alone(spell):
    assert not {"Gelu", "PRelu"} & {node.op.name for node in nodes_of(spell)}


@pytest.mark.parametrize(
    "inside",
    [
        lambda x: math.sqrt(2 / math.pi) * (x + 0.044715 * x**3),
        lambda x: math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)),
        lambda x: x * 0.7978845608 * (1 + 0.044715 * x * x),
    ],
)
def test_tanh_gelu_becomes_the_epilogue_of_a_product(inside):
    s = Sketch()
    x = Expression(s, s.add(ops.MatMul(), s.input(5, 8), s.random(8, 32)))
    y = (0.5 * x * (1 + inside(x)(ops.Tanh()))).value
    session = s.session(y)
    assert [(step.backend, step.ops) for step in session.plan.steps] == [("cpu", ("MatMul", "Gelu"))]
    assert_close(session.run(s.feed)[0], meaning(s.graph(y), s.feed)[0])
