"""The table of rules. A rule is a vector-Jacobian product: from the gradient of a node's result to that of an input."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from workbench.errors import UnsupportedError
from workbench.graph.graph import Node, Op, Value
from workbench.ops.axes import known
from workbench.passes.gradients.terms import Term


@dataclass(frozen=True)
class Site:
    """What a rule is asked: the gradient of input number `at` of `node`, given the `gradients` of its results.

    `real` gives a value of the forward graph in the gradients' float type.
    """

    node: Node
    at: int
    gradients: Sequence[Term]
    real: Callable[[Value], Term]

    @property
    def op(self) -> Any:
        return self.node.op

    @property
    def g(self) -> Term:
        """The gradient of the result."""
        return self.gradients[0]

    @property
    def x(self) -> Term:
        """The first input."""
        return self.input(0)

    @property
    def y(self) -> Term:
        """The result."""
        return self.real(self.node.output)

    def input(self, at: int) -> Term:
        return self.real(self.node.inputs[at])

    def operand(self, at: int) -> Term:
        """An input as it is, such as indices or a condition."""
        return Term(self.g.builder, self.node.inputs[at])

    def numbers(self, at: int) -> list[int]:
        """The integers in an input that is a shape or a list of axes."""
        numbers = known(self.node.inputs[at])
        if numbers is None:
            raise UnsupportedError("its sizes depend on the data")
        return numbers


# A rule may leave its result broadcast against the input: the pass sums it, or expands it, to the input's shape.
Rule: TypeAlias = Callable[[Site], Term]
EVERY_INPUT = -1

# For each operator, a rule for each input that its result varies smoothly with. The other inputs get no gradient.
RULES: dict[type[Op], dict[int, Rule]] = {}


def gradient(*ops: type[Op], of: Iterable[int] = (0,)) -> Callable[[Rule], Rule]:
    """Make a function the rule for these inputs of these operators."""

    def enter(rule: Rule) -> Rule:
        for op in ops:
            RULES.setdefault(op, {}).update(dict.fromkeys(of, rule))
        return rule

    return enter


def define(op: type[Op], *rules: Rule) -> None:
    """Give an operator one rule for each of its inputs, in order. With none, its gradient is zero."""
    RULES[op] = dict(enumerate(rules))


def rules_of(node: Node) -> dict[int, Rule] | None:
    """By the position of the input; or None if the operator is not in the table."""
    rules = next((RULES[kind] for kind in type(node.op).__mro__ if kind in RULES), None)
    if rules is None:
        return None
    return {at: rule for at in range(len(node.inputs)) if (rule := rules.get(at, rules.get(EVERY_INPUT)))}
