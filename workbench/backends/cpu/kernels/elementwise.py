"""Any chain of elementwise operators in one pass over memory.

The chain is a small program, interpreted on a tile of several vectors at a time, so no model needs a compiler.
"""

from workbench.backends.cpu import simd
from workbench.backends.cpu.isa import FLOAT, LANES, REGISTERS
from workbench.backends.cpu.jit import Body, Params, inline, kernel, kernel_family
from workbench.backends.cpu.kernels import functions
from workbench.backends.cpu.simd.tiles import Tile
from workbench.backends.opcodes import Opcode

ROWS = REGISTERS // 4
AHEAD = 4 * ROWS  # pixels; the processor cannot foresee a walk that goes down columns


class PackedInstruction(Params):
    """The operand is a tensor of [images, pixels, channels], with a stride of zero along what it is broadcast over."""

    code: int
    a: float
    b: float
    operand: int
    image_stride: int
    pixel_stride: int
    channel_stride: int  # 0 or FLOAT


class Program(Params):
    instructions: int
    count: int


INSTRUCTION, INSTRUCTION_BYTES = PackedInstruction.record, PackedInstruction.size


@inline
def combine(code: int, x: Tile, y: Tile) -> Tile:
    if code == Opcode.ADD:
        return x + y
    if code == Opcode.MUL:
        return x * y
    if code == Opcode.LOAD:
        return y
    if code == Opcode.SUB:
        return x - y
    if code == Opcode.SUB_FROM:
        return y - x
    if code == Opcode.DIV:
        return x / y
    if code == Opcode.DIV_INTO:
        return y / x
    if code == Opcode.MAX:
        return simd.maximum(x, y)
    if code == Opcode.MIN:
        return simd.minimum(x, y)
    return simd.if_negative(x, x * y, x)


@inline
def algebraic(code: int, x: Tile, a: float, b: float) -> Tile:
    if code == Opcode.AFFINE:
        return x * a + b
    if code == Opcode.CLAMP:
        return simd.clamp(x, a, b)
    if code == Opcode.LEAKY:
        return simd.if_negative(x, x * a, x)
    if code == Opcode.HARD_SWISH:
        return functions.hard_swish(x)
    if code == Opcode.ABS:
        return simd.absolute(x)
    if code == Opcode.SQRT:
        return simd.sqrt(x)
    return simd.floor(x) if code == Opcode.FLOOR else simd.nearest(x)


@inline
def transcendental(code: int, x: Tile, a: float) -> Tile:
    if code <= Opcode.SILU:
        y = functions.sigmoid(x)
        return y if code == Opcode.SIGMOID else x * y
    if code == Opcode.GELU or code == Opcode.ERF:
        y = functions.erf(x * (functions.SQRT_HALF if code == Opcode.GELU else 1.0))
        return y if code == Opcode.ERF else x * (y * 0.5 + 0.5)
    if code <= Opcode.TANH:
        y = functions.tanh(x if code == Opcode.TANH else (x * x * 0.044715 + 1.0) * x * functions.SQRT_2_OVER_PI)
        return y if code == Opcode.TANH else x * (y * 0.5 + 0.5)
    y = x if code == Opcode.LOG else functions.exp(0.0 - simd.absolute(x) if code == Opcode.SOFTPLUS else x)
    if code <= Opcode.ELU:
        return y if code == Opcode.EXP else simd.if_negative(x, (y - 1.0) * a, x)
    y = functions.log(y if code == Opcode.LOG else y + 1.0)
    return y if code == Opcode.LOG else y + simd.maximum(x, 0.0)


@kernel_family
def evaluate(heavy: bool) -> Body:
    """Without `heavy` it lacks the transcendental functions, and compiles in a fraction of the time."""

    def run(
        p: Program, target: int, stride: int, image: int, first: int, pixels: int, channel: int, channels: int
    ) -> None:
        """Run the program in place on [pixels, channels] at `target`, which is a block of the whole result.

        `image`, `first` and `channel` say where the block begins. A program that opens with LOAD only writes it.
        """
        start, end = p.instructions, p.instructions + p.count * INSTRUCTION_BYTES
        fresh, pixel = simd.record_at(start, INSTRUCTION).code == Opcode.LOAD, 0
        while pixel < pixels:
            spread = 1 if pixel + ROWS <= pixels else 0  # the last few pixels go one by one, in every row of the tile
            for c in range(0, channels, LANES):
                where = simd.strided(target + pixel * stride + c * FLOAT, stride * spread, ROWS)
                simd.prefetch(simd.strided(where[0] + AHEAD * stride, stride, ROWS), 1, 2)
                x = simd.fill(0.0, ROWS, 1) if fresh else simd.load_first(where, 1, channels - c, 0.0)
                for at in range(start, end, INSTRUCTION_BYTES):
                    i = simd.record_at(at, INSTRUCTION)
                    if i.code <= Opcode.PRELU:
                        operand = i.operand + image * i.image_stride + (first + pixel) * i.pixel_stride
                        rows = simd.strided(operand + (channel + c) * i.channel_stride, i.pixel_stride * spread, ROWS)
                        if i.pixel_stride:
                            simd.prefetch(simd.strided(rows[0] + AHEAD * i.pixel_stride, i.pixel_stride, ROWS), 1, 2)
                        y = simd.load_first(rows, 1, channels - c, 0.0) if i.channel_stride else simd.broadcast(rows)
                        x = combine(i.code, x, y)
                    elif i.code <= Opcode.ROUND:
                        x = algebraic(i.code, x, i.a, i.b)
                    elif heavy:
                        x = transcendental(i.code, x, i.a)
                simd.store_first(where, x, channels - c)
            pixel += ROWS if spread else 1

    return run


class Elementwise(Params):
    program: int
    target: int
    image_stride: int
    pixel_stride: int
    pixels: int
    channels: int
    leftover: int  # channels in one more pixel, where a flat tensor was cut into pixels of one vector
    chunk: int  # pixels in a task
    chunks: int  # tasks in an image


@kernel
def elementwise(p: Elementwise, task: int, scratch: int) -> None:
    image, first = task // p.chunks, task % p.chunks * p.chunk
    target, stride = p.target + image * p.image_stride, p.pixel_stride
    simd.invoke(
        p.program, (target + first * stride, stride, image, first, min(p.chunk, p.pixels - first), 0, p.channels)
    )
    if p.leftover and first + p.chunk >= p.pixels:
        simd.invoke(p.program, (target + p.pixels * stride, stride, image, p.pixels, 1, 0, p.leftover))
