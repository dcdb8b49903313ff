"""Chains of elementwise nodes as short programs, which a backend's kernels interpret on a running value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from workbench import ops
from workbench.backends.memory import Memory, View
from workbench.backends.opcodes import Opcode
from workbench.graph.graph import Node, Op, Value
from workbench.passes.patterns import with_scalar


@dataclass(frozen=True)
class Instruction:
    """One line of a program. A binary opcode's `operand` is a view, broadcast to the result's shape."""

    opcode: Opcode
    a: float = 0
    b: float = 0
    operand: View | None = None


# The opcodes for when the running value is the first input, and for when it is the second.
_BINARY: dict[type[Op], tuple[Opcode, Opcode]] = {
    ops.Add: (Opcode.ADD, Opcode.ADD),
    ops.Mul: (Opcode.MUL, Opcode.MUL),
    ops.Sub: (Opcode.SUB, Opcode.SUB_FROM),
    ops.Div: (Opcode.DIV, Opcode.DIV_INTO),
    ops.Max: (Opcode.MAX, Opcode.MAX),
    ops.Min: (Opcode.MIN, Opcode.MIN),
}


_UNARY: dict[type[Op], list[Instruction]] = {
    ops.Relu: [Instruction(Opcode.CLAMP, 0, float("inf"))],
    ops.Neg: [Instruction(Opcode.AFFINE, -1, -0.0)],
    ops.Ceil: [Instruction(Opcode.AFFINE, -1, -0.0), Instruction(Opcode.FLOOR), Instruction(Opcode.AFFINE, -1, -0.0)],
    ops.Abs: [Instruction(Opcode.ABS)],
    ops.Sqrt: [Instruction(Opcode.SQRT)],
    ops.Floor: [Instruction(Opcode.FLOOR)],
    ops.Round: [Instruction(Opcode.ROUND)],
    ops.HardSwish: [Instruction(Opcode.HARD_SWISH)],
    ops.Sigmoid: [Instruction(Opcode.SIGMOID)],
    ops.Silu: [Instruction(Opcode.SILU)],
    ops.Tanh: [Instruction(Opcode.TANH)],
    ops.Exp: [Instruction(Opcode.EXP)],
    ops.Erf: [Instruction(Opcode.ERF)],
    ops.Log: [Instruction(Opcode.LOG)],
    ops.Softplus: [Instruction(Opcode.SOFTPLUS)],
}


# The elementwise operators that have instructions. Others, such as Sin, have no kernel.
ELEMENTWISE = (*_BINARY, *_UNARY, ops.Clip, ops.LeakyRelu, ops.HardSigmoid, ops.Elu, ops.Gelu, ops.PRelu)


def decline(node: Node) -> str | None:
    if isinstance(node.op, ops.Clip) and (node.op.low != node.op.low or node.op.high != node.op.high):
        return "a bound is NaN"
    return None


def instructions_of(node: Node, running: Value, memory: Memory) -> list[Instruction] | None:
    """What `node` does to `running`, which is one of its inputs; None if that cannot be put in this form."""
    op = node.op
    if len(node.inputs) == 1:
        return _unary_instructions(op)
    if isinstance(op, ops.Add | ops.Sub | ops.Mul) and (pair := with_scalar(node)) and pair[0] is running:
        number = pair[1]
        if isinstance(op, ops.Mul):
            return [Instruction(Opcode.AFFINE, number, -0.0)]  # adding minus zero changes no number
        return [Instruction(Opcode.AFFINE, 1, -number if isinstance(op, ops.Sub) else number)]
    is_first = node.inputs[0] is running
    other = node.inputs[1] if is_first else node.inputs[0]
    if isinstance(op, ops.PRelu):
        if not is_first:
            return None
        opcode = Opcode.PRELU
    else:
        as_first, as_second = _BINARY[type(op)]
        opcode = as_first if is_first else as_second
    return [Instruction(opcode, operand=memory[other].broadcast(node.output.sizes))]


def _unary_instructions(op: Op) -> list[Instruction]:
    match op:
        case ops.Clip(low, high):
            return [Instruction(Opcode.CLAMP, low, high)]
        case ops.LeakyRelu(alpha):
            return [Instruction(Opcode.LEAKY, alpha)]
        case ops.HardSigmoid(alpha, beta):
            return [Instruction(Opcode.AFFINE, alpha, beta), Instruction(Opcode.CLAMP, 0, 1)]
        case ops.Elu(alpha):
            return [Instruction(Opcode.ELU, alpha)]
        case ops.Gelu(approximate):
            return [Instruction(Opcode.GELU_TANH if approximate else Opcode.GELU)]
    return _UNARY[type(op)]


def merged(program: list[Instruction], more: Sequence[Instruction]) -> list[Instruction]:
    """The program with more instructions. A scale and then a shift become one, and so do two clamps."""
    program = list(program)
    for new in more:
        old = program[-1] if program else None
        if old and old.opcode == new.opcode == Opcode.AFFINE and old.b == 0 and new.a == 1:
            program[-1] = replace(old, b=new.b)
        elif old and old.opcode == new.opcode == Opcode.CLAMP and old.a <= old.b:
            low, high = (min(max(bound, new.a), new.b) for bound in (old.a, old.b))
            program[-1] = Instruction(Opcode.CLAMP, low, high)
        else:
            program.append(new)
    return program
