"""The epilogue: a short program of elementwise instructions, which a kernel runs on its results before it stores them.

There are two interpreters. That of the layers (the GEMM and depthwise kernels) has only the common opcodes, because the
rest would triple the size of each of those kernels. That of the elementwise kernel has them all. An opcode that has no
branch gives NaN, so it can never pass for another function.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from workbench.backends.cuda import simt
from workbench.backends.cuda.kernels.quads import Quads, Tensor, read, write
from workbench.backends.cuda.simt import Tile, inline
from workbench.backends.opcodes import BINARY_OPCODES, Opcode

MAX_INSTRUCTIONS = 6
MAX_OPERANDS = 3
LAYER_OPCODES = frozenset(
    {
        Opcode.ADD,
        Opcode.MUL,
        Opcode.SUB,
        Opcode.SUB_FROM,
        Opcode.MAX,
        Opcode.MIN,
        Opcode.PRELU,
        Opcode.CLAMP,
        Opcode.AFFINE,
        Opcode.LEAKY,
        Opcode.HARD_SWISH,
        Opcode.SIGMOID,
        Opcode.SILU,
    }
)
SQRT_HALF = math.sqrt(0.5)
SQRT_2_OVER_PI = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715  # the weight of x ** 3 in the definition of tanh GELU


class PackedInstruction(NamedTuple):
    opcode: int
    a: float
    b: float


class EpilogueParams(NamedTuple):
    """The first `length` instructions run. Those with a binary opcode take the `operands` in order."""

    target: Tensor
    length: int
    instructions: tuple[
        PackedInstruction, PackedInstruction, PackedInstruction, PackedInstruction, PackedInstruction, PackedInstruction
    ]
    operands: tuple[Tensor, Tensor, Tensor]


@inline
def clamp(x: Tile, low: float, high: float) -> Tile:
    """The bounds are never NaN, so this takes fewer instructions than a maximum and a minimum."""
    raised = simt.where(x < low, low, x)
    return simt.where(high < raised, high, raised)


@inline
def layer_binary(opcode: int, x: Tile, y: Tile) -> Tile:
    if opcode == Opcode.ADD:
        return x + y
    if opcode == Opcode.MUL:
        return x * y
    if opcode == Opcode.SUB:
        return x - y
    if opcode == Opcode.SUB_FROM:
        return y - x
    if opcode == Opcode.MAX:
        return simt.maximum(x, y)
    if opcode == Opcode.MIN:
        return simt.minimum(x, y)
    if opcode == Opcode.PRELU:
        return simt.where(x < 0.0, x * y, x)
    return x * math.nan


@inline
def layer_unary(opcode: int, x: Tile, a: float, b: float) -> Tile:
    if opcode == Opcode.CLAMP:
        return clamp(x, a, b)
    if opcode == Opcode.AFFINE:
        return x * a + b
    if opcode == Opcode.LEAKY:
        return simt.where(x < 0.0, x * a, x)
    if opcode == Opcode.HARD_SWISH:
        return x * clamp(x * (1 / 6) + 0.5, 0.0, 1.0)
    if (opcode == Opcode.SIGMOID) | (opcode == Opcode.SILU):  # one branch, so that exp is compiled once
        sigmoid = simt.reciprocal(simt.exp(0.0 - x) + 1.0)
        return sigmoid if opcode == Opcode.SIGMOID else x * sigmoid
    return x * math.nan


@inline
def any_binary(opcode: int, x: Tile, y: Tile) -> Tile:
    if opcode == Opcode.DIV:
        return x / y
    if opcode == Opcode.DIV_INTO:
        return y / x
    if opcode == Opcode.LOAD:
        return y
    return layer_binary(opcode, x, y)


@inline
def any_unary(opcode: int, x: Tile, a: float, b: float) -> Tile:
    if opcode == Opcode.ABS:
        return simt.absolute(x)
    if opcode == Opcode.SQRT:
        return simt.sqrt(x)
    if opcode == Opcode.FLOOR:
        return simt.floor(x)
    if opcode == Opcode.ROUND:
        return simt.rint(x)
    if opcode == Opcode.GELU:
        return x * (simt.erf(x * SQRT_HALF) * 0.5 + 0.5)
    if opcode == Opcode.GELU_TANH:
        return x * (simt.tanh((x * x * GELU_CUBIC + 1.0) * x * SQRT_2_OVER_PI) * 0.5 + 0.5)
    if opcode == Opcode.TANH:
        return simt.tanh(x)
    if opcode == Opcode.EXP:
        return simt.exp(x)
    if opcode == Opcode.ERF:
        return simt.erf(x)
    if opcode == Opcode.ELU:
        return simt.where(x < 0.0, simt.expm1(x) * a, x)
    if opcode == Opcode.LOG:
        return simt.log(x)
    if opcode == Opcode.SOFTPLUS:
        return simt.log1p(simt.exp(0.0 - simt.absolute(x))) + simt.maximum(x, 0.0)
    return layer_unary(opcode, x, a, b)


def _interpreter(
    binary: Callable[[int, Tile, Tile], Tile], unary: Callable[[int, Tile, float, float], Tile]
) -> Callable[[EpilogueParams, Quads, Tile], None]:
    @inline
    def run_and_store(epilogue: EpilogueParams, at: Quads, x: Tile) -> None:
        """Every thread takes the same branches, so interpreting costs a few instructions for all of its results."""
        operands_used = 0
        for index in range(epilogue.length):
            opcode, a, b = simt.pick(epilogue.instructions, index)
            if BINARY_OPCODES >> opcode & 1:
                y = read(simt.pick(epilogue.operands, operands_used), at, 0.0)
                x = binary(opcode, x, y)
                operands_used += 1
            else:
                x = unary(opcode, x, a, b)
        write(epilogue.target, at, x)

    return run_and_store


run_layer_epilogue = _interpreter(layer_binary, layer_unary)
run_any_epilogue = _interpreter(any_binary, any_unary)
