"""The one table of the elementwise instructions that kernels interpret.

A chain of elementwise nodes runs as a short program on a running value x. Each backend has a branch for each opcode,
and a test that holds every row of this table to its formula. The order of the rows means nothing.
"""

from collections.abc import Callable
from enum import IntEnum

CHEAP = 1  # an instruction or two for each vector
DEAR = 4  # a polynomial, which takes about so many times as long as a cheap instruction and its memory traffic


class Opcode(IntEnum):
    """`arity` is 2 if it reads a tensor y besides x. `a` and `b` are two numbers in the instruction."""

    arity: int
    cost: int

    def __new__(cls, arity: int, cost: int = CHEAP) -> "Opcode":
        number = len(cls.__members__) + 1
        member = int.__new__(cls, number)
        member._value_ = number
        member.arity = arity
        member.cost = cost
        return member

    LOAD = 2, CHEAP  # y
    ADD = 2, CHEAP  # x + y
    MUL = 2, CHEAP  # x * y
    SUB = 2, CHEAP  # x - y
    SUB_FROM = 2, CHEAP  # y - x
    DIV = 2, CHEAP  # x / y
    DIV_INTO = 2, CHEAP  # y / x
    MAX = 2, CHEAP
    MIN = 2, CHEAP
    PRELU = 2, CHEAP  # x * y where x is negative
    AFFINE = 1, CHEAP  # x * a + b
    CLAMP = 1, CHEAP  # between a and b
    LEAKY = 1, CHEAP  # x * a where x is negative
    HARD_SWISH = 1, CHEAP
    ABS = 1, CHEAP
    SQRT = 1, CHEAP
    FLOOR = 1, CHEAP
    ROUND = 1, CHEAP  # halves go to the even number
    SIGMOID = 1, DEAR
    SILU = 1, DEAR
    GELU = 1, DEAR
    GELU_TANH = 1, DEAR
    TANH = 1, DEAR
    EXP = 1, DEAR
    ERF = 1, DEAR
    ELU = 1, DEAR  # (exp(x) - 1) * a where x is negative
    LOG = 1, DEAR
    SOFTPLUS = 1, DEAR

    @classmethod
    def numbered(cls, number: int) -> "Opcode":
        return list(cls)[number - 1]

    @property
    def is_dear(self) -> bool:
        return self.cost > CHEAP


def opcode_set(wanted: Callable[[Opcode], bool]) -> int:
    """Some opcodes as the bits of a number, which a kernel can test with `bits >> opcode & 1`."""
    return sum(1 << opcode for opcode in Opcode if wanted(opcode))


BINARY_OPCODES = opcode_set(lambda opcode: opcode.arity == 2)
DEAR_OPCODES = opcode_set(lambda opcode: opcode.is_dear)
