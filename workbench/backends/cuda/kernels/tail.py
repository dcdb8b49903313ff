"""How a kernel finishes: it runs a short program of elementwise operators on results in registers, and stores them.

A thread's results are quads: four neighbouring channels, at each of a column of places in [images, rows, columns].
"""

import math
from typing import NamedTuple

from workbench.backends.cuda import simt
from workbench.backends.cuda.launch import Address
from workbench.backends.cuda.simt import Tile, inline
from workbench.backends.opcodes import Opcode

INSTRUCTIONS = 6
OPERANDS = 3
# What a layer's tail can do. The rest would triple the size of each layer's kernel, so only `elementwise` has them.
LIGHT = frozenset(Opcode) - {Opcode.DIV, Opcode.DIV_INTO, Opcode.ABS, Opcode.SQRT, Opcode.FLOOR, Opcode.ROUND}
LIGHT = frozenset(code for code in LIGHT if code <= Opcode.SILU)
SQRT_HALF = math.sqrt(0.5)
SQRT_2_OVER_PI = math.sqrt(2 / math.pi)


class Tensor(NamedTuple):
    """An address and the stride of each axis. It is `wide` if every quad is whole and can be had in one access."""

    address: Address
    image: int
    row: int
    column: int
    channel: int
    wide: int


class PackedInstruction(NamedTuple):
    code: int
    a: float
    b: float


class Tail(NamedTuple):
    """The instructions that have an operand take them in order."""

    target: Tensor
    length: int
    instructions: tuple[
        PackedInstruction, PackedInstruction, PackedInstruction, PackedInstruction, PackedInstruction, PackedInstruction
    ]
    operands: tuple[Tensor, Tensor, Tensor]


class Quads(NamedTuple):
    """Where a thread's quads are. Those not `wanted` lie outside the tensor, as do channels from `end` on."""

    image: Tile
    row: Tile
    column: Tile
    channel: int
    end: int
    wanted: Tile


@inline
def read(x: Tensor, at: Quads, fill: float) -> Tile:
    first = at.image * x.image + at.row * x.row + at.column * x.column
    if x.wide:
        return simt.load(x.address, first + at.channel, 4, at.wanted & simt.within(at.channel, at.end), fill)
    channels = simt.across(4) + at.channel
    return simt.load(x.address, first + channels * x.channel, 1, at.wanted & simt.within(channels, at.end), fill)


@inline
def write(y: Tensor, at: Quads, values: Tile) -> None:
    first = at.image * y.image + at.row * y.row + at.column * y.column
    if y.wide:
        simt.store(y.address, first + at.channel, 4, at.wanted & simt.within(at.channel, at.end), values)
    else:
        channels = simt.across(4) + at.channel
        simt.store(y.address, first + channels * y.channel, 1, at.wanted & simt.within(channels, at.end), values)


@inline
def combine(code: int, x: Tile, y: Tile) -> Tile:
    if code == Opcode.ADD:
        return x + y
    if code == Opcode.MUL:
        return x * y
    if code == Opcode.SUB:
        return x - y
    if code == Opcode.SUB_FROM:
        return y - x
    if code == Opcode.MAX:
        return simt.maximum(x, y)
    if code == Opcode.MIN:
        return simt.minimum(x, y)
    return simt.where(x < 0.0, x * y, x)


@inline
def clamp(x: Tile, low: float, high: float) -> Tile:
    """The bounds are never NaN, so this takes fewer instructions than a maximum and a minimum."""
    raised = simt.where(x < low, low, x)
    return simt.where(high < raised, high, raised)


@inline
def activate(code: int, x: Tile, a: float, b: float) -> Tile:
    if code == Opcode.CLAMP:
        return clamp(x, a, b)
    if code == Opcode.AFFINE:
        return x * a + b
    if code == Opcode.LEAKY:
        return simt.where(x < 0.0, x * a, x)
    if code == Opcode.HARD_SWISH:
        return x * clamp(x * (1 / 6) + 0.5, 0.0, 1.0)
    sigmoid = simt.reciprocal(simt.exp(0.0 - x) + 1.0)
    return sigmoid if code == Opcode.SIGMOID else x * sigmoid


@inline
def combine_any(code: int, x: Tile, y: Tile) -> Tile:
    if code == Opcode.DIV:
        return x / y
    return y / x if code == Opcode.DIV_INTO else combine(code, x, y)


@inline
def activate_any(code: int, x: Tile, a: float, b: float) -> Tile:
    if code == Opcode.ABS:
        return simt.absolute(x)
    if code == Opcode.SQRT:
        return simt.sqrt(x)
    if code == Opcode.FLOOR:
        return simt.floor(x)
    if code == Opcode.ROUND:
        return simt.rint(x)
    if code <= Opcode.SILU:
        return activate(code, x, a, b)
    if code == Opcode.GELU:
        return x * (simt.erf(x * SQRT_HALF) * 0.5 + 0.5)
    if code == Opcode.GELU_TANH:
        return x * (simt.tanh((x * x * 0.044715 + 1.0) * x * SQRT_2_OVER_PI) * 0.5 + 0.5)
    if code == Opcode.TANH:
        return simt.tanh(x)
    if code == Opcode.EXP:
        return simt.exp(x)
    if code == Opcode.ERF:
        return simt.erf(x)
    if code == Opcode.ELU:
        return simt.where(x < 0.0, simt.expm1(x) * a, x)
    if code == Opcode.LOG:
        return simt.log(x)
    return simt.log1p(simt.exp(0.0 - simt.absolute(x))) + simt.maximum(x, 0.0)


def _finisher(binary: Tile, unary: Tile) -> Tile:
    @inline
    def finish(tail: Tail, at: Quads, x: Tile) -> None:
        """Every thread takes the same branches, so interpreting costs a few instructions for all of its results."""
        used = 0
        for index in range(tail.length):
            code, a, b = simt.pick(tail.instructions, index)
            if code <= Opcode.PRELU:
                x = binary(code, x, read(simt.pick(tail.operands, used), at, 0.0))
                used += 1
            else:
                x = unary(code, x, a, b)
        write(tail.target, at, x)

    return finish


finish = _finisher(combine, activate)
finish_any = _finisher(combine_any, activate_any)
