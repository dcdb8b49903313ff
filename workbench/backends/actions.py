"""Chains of elementwise nodes as short programs, which a backend's kernels interpret on a running value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from workbench import ops
from workbench.backends.memory import Memory, View
from workbench.graph.graph import Node, Op, Value
from workbench.passes.patterns import with_scalar


class Code(IntEnum):
    """What an instruction does to the running value x, with its operand y or its numbers a and b."""

    LOAD = auto()
    ADD = auto()
    MUL = auto()
    SUB = auto()
    SUB_FROM = auto()
    DIV = auto()
    DIV_INTO = auto()
    MAX = auto()
    MIN = auto()
    PRELU = auto()

    AFFINE = auto()  # x * a + b
    CLAMP = auto()
    LEAKY = auto()
    HARD_SWISH = auto()
    ABS = auto()
    SQRT = auto()
    FLOOR = auto()
    ROUND = auto()

    SIGMOID = auto()
    SILU = auto()
    GELU = auto()
    GELU_TANH = auto()
    TANH = auto()
    EXP = auto()
    ERF = auto()
    ELU = auto()
    LOG = auto()
    SOFTPLUS = auto()


@dataclass(frozen=True)
class Action:
    """An instruction whose operand is still a view, broadcast to the result's shape."""

    code: Code
    a: float = 0
    b: float = 0
    operand: View | None = None


# The codes for when the running value is the first input, and for when it is the second.
_BINARY: dict[type[Op], tuple[Code, Code]] = {
    ops.Add: (Code.ADD, Code.ADD),
    ops.Mul: (Code.MUL, Code.MUL),
    ops.Sub: (Code.SUB, Code.SUB_FROM),
    ops.Div: (Code.DIV, Code.DIV_INTO),
    ops.Max: (Code.MAX, Code.MAX),
    ops.Min: (Code.MIN, Code.MIN),
}


_UNARY: dict[type[Op], list[Action]] = {
    ops.Relu: [Action(Code.CLAMP, 0, float("inf"))],
    ops.Neg: [Action(Code.AFFINE, -1, -0.0)],
    ops.Ceil: [Action(Code.AFFINE, -1, -0.0), Action(Code.FLOOR), Action(Code.AFFINE, -1, -0.0)],
    ops.Abs: [Action(Code.ABS)],
    ops.Sqrt: [Action(Code.SQRT)],
    ops.Floor: [Action(Code.FLOOR)],
    ops.Round: [Action(Code.ROUND)],
    ops.HardSwish: [Action(Code.HARD_SWISH)],
    ops.Sigmoid: [Action(Code.SIGMOID)],
    ops.Silu: [Action(Code.SILU)],
    ops.Tanh: [Action(Code.TANH)],
    ops.Exp: [Action(Code.EXP)],
    ops.Erf: [Action(Code.ERF)],
    ops.Log: [Action(Code.LOG)],
    ops.Softplus: [Action(Code.SOFTPLUS)],
}


SUPPORTED = (*_BINARY, *_UNARY, ops.Clip, ops.LeakyRelu, ops.HardSigmoid, ops.Elu, ops.Gelu, ops.PRelu)


def decline(node: Node) -> str | None:
    if isinstance(node.op, ops.Clip) and (node.op.low != node.op.low or node.op.high != node.op.high):
        return "a bound is NaN"
    return None


def actions_of(node: Node, running: Value, memory: Memory) -> list[Action] | None:
    """What `node` does to `running`, which is one of its inputs; None if that cannot be put in this form."""
    op, first = node.op, node.inputs[0] is running
    if len(node.inputs) == 1:
        return _unary_actions(op)
    if isinstance(op, ops.Add | ops.Sub | ops.Mul) and (pair := with_scalar(node)) and pair[0] is running:
        number = -pair[1] if isinstance(op, ops.Sub) else pair[1]
        return [Action(Code.AFFINE, number, -0.0) if isinstance(op, ops.Mul) else Action(Code.AFFINE, 1, number)]
    if isinstance(op, ops.PRelu) and not first:
        return None
    code = Code.PRELU if isinstance(op, ops.PRelu) else _BINARY[type(op)][not first]
    return [Action(code, operand=memory[node.inputs[first]].broadcast(node.output.sizes))]


def _unary_actions(op: Op) -> list[Action]:
    match op:
        case ops.Clip(low, high):
            return [Action(Code.CLAMP, low, high)]
        case ops.LeakyRelu(alpha):
            return [Action(Code.LEAKY, alpha)]
        case ops.HardSigmoid(alpha, beta):
            return [Action(Code.AFFINE, alpha, beta), Action(Code.CLAMP, 0, 1)]
        case ops.Elu(alpha):
            return [Action(Code.ELU, alpha)]
        case ops.Gelu(approximate):
            return [Action(Code.GELU_TANH if approximate else Code.GELU)]
    return _UNARY[type(op)]


def extended(actions: list[Action], more: Sequence[Action]) -> list[Action]:
    """With a scale and then a shift made one instruction, and likewise two clamps."""
    actions = list(actions)
    for new in more:
        old = actions[-1] if actions else None
        if old and old.code == new.code == Code.AFFINE and old.b == 0 and new.a == 1:
            actions[-1] = replace(old, b=new.b)
        elif old and old.code == new.code == Code.CLAMP and old.a <= old.b:
            low, high = (min(max(bound, new.a), new.b) for bound in (old.a, old.b))
            actions[-1] = Action(Code.CLAMP, low, high)
        else:
            actions.append(new)
    return actions
