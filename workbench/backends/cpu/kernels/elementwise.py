"""Any chain of elementwise operators in one pass over memory.

The chain is a small program, interpreted on a tile of several vectors at a time, so no model needs a compiler.
"""

import math
from typing import Annotated

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, REGISTERS
from workbench.backends.cpu.jit.compiler import Body, inline, kernel, kernel_family, record_type
from workbench.backends.cpu.jit.params import NULL, FloatAddress, Params, TableOf
from workbench.backends.cpu.kernels import functions
from workbench.backends.cpu.kernels.contracts import ProgramKernel
from workbench.backends.cpu.simd.kinds import Tile
from workbench.backends.opcodes import BINARY_OPCODES, DEAR_OPCODES, Opcode
from workbench.tensors.layout import CACHE_LINE

TILE_VECTORS = REGISTERS // 4
WIDE = 4  # vectors in a row of a wide tile. A narrow one has one, and more rows.
TILES_AHEAD = 6  # down the columns, which is a walk that the processor cannot foresee


class PackedInstruction(Params):
    """The operand is a tensor of [images, pixels, channels], with a stride of zero along what it is broadcast over."""

    opcode: Opcode
    a: float
    b: float
    operand: FloatAddress = NULL
    image_stride: int = 0
    pixel_stride: int = 0
    channel_stride: int = 0  # 0 or FLOAT


class ProgramParams(Params):
    instructions: Annotated[int, TableOf(PackedInstruction)]
    count: int


INSTRUCTION = record_type(PackedInstruction)
INSTRUCTION_BYTES = PackedInstruction.size


@inline
def unknown(x: Tile) -> Tile:
    """The result of an opcode that has no branch here. A kernel cannot raise an exception."""
    return x + math.nan


@inline
def binary(opcode: int, x: Tile, y: Tile) -> Tile:
    if opcode == Opcode.ADD:
        return x + y
    if opcode == Opcode.MUL:
        return x * y
    if opcode == Opcode.LOAD:
        return y
    if opcode == Opcode.SUB:
        return x - y
    if opcode == Opcode.SUB_FROM:
        return y - x
    if opcode == Opcode.DIV:
        return x / y
    if opcode == Opcode.DIV_INTO:
        return y / x
    if opcode == Opcode.MAX:
        return simd.maximum(x, y)
    if opcode == Opcode.MIN:
        return simd.minimum(x, y)
    if opcode == Opcode.PRELU:
        return simd.if_negative(x, x * y, x)
    return unknown(x)


@inline
def cheap_unary(opcode: int, x: Tile, a: float, b: float) -> Tile:
    if opcode == Opcode.AFFINE:
        return x * a + b
    if opcode == Opcode.CLAMP:
        return simd.clamp(x, a, b)
    if opcode == Opcode.LEAKY:
        return simd.if_negative(x, x * a, x)
    if opcode == Opcode.HARD_SWISH:
        return functions.hard_swish(x)
    if opcode == Opcode.ABS:
        return simd.absolute(x)
    if opcode == Opcode.SQRT:
        return simd.sqrt(x)
    if opcode == Opcode.FLOOR:
        return simd.floor(x)
    if opcode == Opcode.ROUND:
        return simd.nearest(x)
    return unknown(x)


@inline
def dear_unary(opcode: int, x: Tile, a: float) -> Tile:
    if opcode == Opcode.SILU:
        return functions.silu(x)
    if opcode == Opcode.GELU:
        return functions.gelu(x)
    if opcode == Opcode.GELU_TANH:
        return functions.gelu_tanh(x)
    if opcode == Opcode.SIGMOID:
        return functions.sigmoid(x)
    if opcode == Opcode.ERF:
        return functions.erf(x)
    if opcode == Opcode.TANH:
        return functions.tanh(x)
    # The rest share one copy of exp and one of log, which keeps the kernel small.
    y = x
    if opcode == Opcode.EXP or opcode == Opcode.ELU or opcode == Opcode.SOFTPLUS:
        y = functions.exp(0.0 - simd.absolute(x) if opcode == Opcode.SOFTPLUS else x)
        if opcode == Opcode.EXP:
            return y
        if opcode == Opcode.ELU:
            return simd.if_negative(x, (y - 1.0) * a, x)
    if opcode == Opcode.LOG or opcode == Opcode.SOFTPLUS:  # softplus is log(1 + exp(-|x|)) + max(x, 0)
        y = functions.log(y if opcode == Opcode.LOG else y + 1.0)
        return y if opcode == Opcode.LOG else y + simd.maximum(x, 0.0)
    return unknown(x)


@kernel_family
def interpret(with_dear: bool, vectors: int) -> Body:
    """Without `with_dear` it lacks the dear opcodes, and compiles in a fraction of the time."""
    rows = TILE_VECTORS // vectors
    width = vectors * LANES
    ahead = TILES_AHEAD * rows
    lines = -(-width * FLOAT // CACHE_LINE)

    def run(
        p: ProgramParams, target: int, stride: int, image: int, first: int, pixels: int, channel: int, channels: int
    ) -> None:
        """Run the program in place on [pixels, channels] at `target`, which is a block of the whole result.

        `image`, `first` and `channel` say where the block begins. A program that opens with LOAD only writes it.
        """
        start = p.instructions
        end = p.instructions + p.count * INSTRUCTION_BYTES
        fresh = simd.record_at(start, INSTRUCTION).opcode == Opcode.LOAD
        zeros = simd.fill(-0.0, rows, vectors)
        pixel = 0
        while pixel < pixels:
            spread = 1 if pixel + rows <= pixels else 0  # the last few pixels go one by one, in every row of the tile
            for c in range(0, channels, width):
                where = simd.strided(target + pixel * stride + c * FLOAT, stride * spread, rows)
                simd.prefetch(simd.strided(where[0] + ahead * stride, stride, rows), lines, 2)
                x = zeros if fresh else simd.load_first(where, vectors, channels - c, 0.0)
                for at in range(start, end, INSTRUCTION_BYTES):
                    i = simd.record_at(at, INSTRUCTION)
                    if BINARY_OPCODES >> i.opcode & 1:
                        operand = i.operand + image * i.image_stride + (first + pixel) * i.pixel_stride
                        beside = simd.strided(operand + (channel + c) * i.channel_stride, i.pixel_stride * spread, rows)
                        if i.pixel_stride:
                            later = beside[0] + ahead * i.pixel_stride
                            simd.prefetch(simd.strided(later, i.pixel_stride, rows), lines, 2)
                        if i.channel_stride:
                            y = simd.load_first(beside, vectors, channels - c, 0.0)
                        else:
                            y = zeros + simd.broadcast(beside)
                        x = binary(i.opcode, x, y)
                    elif not DEAR_OPCODES >> i.opcode & 1:
                        x = cheap_unary(i.opcode, x, i.a, i.b)
                    elif with_dear:
                        x = dear_unary(i.opcode, x, i.a)
                simd.store_first(where, x, channels - c)
            pixel += rows if spread else 1

    return run


# The activations that follow most layers of today's models. A program of only one of them needs no interpreter.
ACTIVATIONS = {Opcode.SILU: functions.silu, Opcode.GELU: functions.gelu, Opcode.GELU_TANH: functions.gelu_tanh}


@kernel_family
def apply_activation(opcode: int) -> Body:
    function = ACTIVATIONS[Opcode.numbered(opcode)]

    def run(
        p: ProgramParams, target: int, stride: int, image: int, first: int, pixels: int, channel: int, channels: int
    ) -> None:
        if stride == channels * FLOAT:  # no gaps, so it is one long pixel
            channels *= pixels
            pixels = 1
        whole = channels - channels % (TILE_VECTORS * LANES)
        for _ in range(pixels):
            for c in range(0, whole, TILE_VECTORS * LANES):
                simd.store(target + c * FLOAT, function(simd.load(target + c * FLOAT, TILE_VECTORS)))
            for c in range(whole, channels, LANES):
                x = simd.load_first(target + c * FLOAT, 1, channels - c, 0.0)
                simd.store_first(target + c * FLOAT, function(x), channels - c)
            target += stride

    return run


class ElementwiseParams(Params):
    program: ProgramKernel
    target: FloatAddress
    image_stride: int
    pixel_stride: int
    pixels: int
    channels: int
    leftover: int  # channels in one more pixel, where a flat tensor was cut into pixels of a few vectors
    chunk: int  # pixels in a task
    chunks: int  # tasks in an image


@kernel
def elementwise(p: ElementwiseParams, task: int, scratch: int) -> None:
    image = task // p.chunks
    first = task % p.chunks * p.chunk
    target = p.target + image * p.image_stride
    stride = p.pixel_stride
    simd.invoke(
        p.program, (target + first * stride, stride, image, first, min(p.chunk, p.pixels - first), 0, p.channels)
    )
    if p.leftover and first + p.chunk >= p.pixels:
        simd.invoke(p.program, (target + p.pixels * stride, stride, image, p.pixels, 1, 0, p.leftover))
