"""Tiles of integers, which take `+ - * << >>`, and the ways between them, floats and narrow memory."""

from typing import Any

from llvmlite import ir
from numba import types

from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.simd.kinds import FLOAT32, INT16, INT32, UINT8
from workbench.backends.cpu.simd.tiles import (
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    INTEGERS,
    VECTORS,
    Cells,
    Emitter,
    Ir,
    TileType,
    primitive,
)
from workbench.backends.cpu.simd.transfers import lane_masks

__all__ = [
    "bfloat16_bits",
    "bits_as",
    "bits_like",
    "high_product",
    "load_integers",
    "look_up_bytes",
    "rounded_high_product",
    "scaled",
    "store_integers",
    "truncated",
]

_PAIRS = ir.VectorType(I64, LANES // 2)


def _of_kind(kind: int) -> Any:
    return lambda tile, *_: TileType(tile.rows, tile.cols, kind)


def _stored(kind: int) -> tuple[Ir, str]:
    """The type of a vector in memory, and its name in an intrinsic's."""
    if kind == FLOAT32:
        return FLOATS, f"v{LANES}f32"
    element = {INT32: I32, INT16: I16}.get(kind, I8)
    return ir.VectorType(element, LANES), f"v{LANES}{element}"


@primitive(lambda tile, kind: TileType(tile.rows, tile.cols, kind))
def bits_as(e: Emitter, tile: Cells, KIND: int) -> Cells:
    """The same bits as another kind of number."""
    return [[e.bitcast(cell, VECTORS[KIND]) for cell in row] for row in tile]


@primitive(lambda tile, like: TileType(tile.rows, tile.cols, like.kind))
def bits_like(e: Emitter, tile: Cells, like: Cells) -> Cells:
    """The same bits as the kind of number that another tile holds."""
    return [[e.bitcast(cell, like[0][0].type) for cell in row] for row in tile]


@primitive(_of_kind(INT32))
def truncated(e: Emitter, tile: Cells) -> Cells:
    """Floats as int32, which they must fit."""
    return [[e.fptosi(cell, INTEGERS) for cell in row] for row in tile]


@primitive(_of_kind(FLOAT32))
def scaled(e: Emitter, integers: Cells, factors: Cells) -> Cells:
    """Integers times floats. The product is never part of an FMA, so it rounds the same everywhere."""
    return [
        [e.fmul(e.sitofp(a, FLOATS), b) for a, b in zip(*rows, strict=True)]
        for rows in zip(integers, factors, strict=True)
    ]


@primitive(_of_kind(INT32))
def bfloat16_bits(e: Emitter, tile: Cells) -> Cells:
    """The top halves of one vector of floats, rounded to the nearest, with ties going to the even one."""
    ((x,),) = tile
    sixteen = e.splat(I32(16))
    bits = e.bitcast(x, INTEGERS)
    nudge = e.add(e.and_(e.lshr(bits, sixteen), e.splat(I32(1))), e.splat(I32(0x7FFF)))
    return [[e.select(e.fcmp_unordered("uno", x, x), e.splat(I32(0x7FC0)), e.lshr(e.add(bits, nudge), sixteen))]]


def _wide_products(e: Emitter, a: Cells, b: Cells) -> list[Ir]:
    """In 64 bits: of the even lanes, and of the odd ones.

    Odd lanes are moved down by a shuffle. With a shift, LLVM misses x86's one instruction for this and emits seven.
    """

    def part(tile: Cells, odd: bool) -> Ir:
        ((x,),) = tile
        half = _PAIRS([32] * _PAIRS.count)
        x = e.shuffle(x, x, [lane | 1 for lane in range(LANES)]) if odd else x
        return e.ashr(e.shl(e.bitcast(x, _PAIRS), half), half)

    return [e.mul(part(a, odd), part(b, odd)) for odd in (False, True)]


def _high_halves(e: Emitter, even: Ir, odd: Ir) -> Cells:
    lanes = [lane + (LANES if lane % 2 else 1) for lane in range(LANES)]
    return [[e.shuffle(e.bitcast(even, INTEGERS), e.bitcast(odd, INTEGERS), lanes)]]


@primitive(_of_kind(INT32))
def high_product(e: Emitter, a: Cells, b: Cells, even: Cells, odd: Cells) -> Cells:
    """(a * b + addend) >> 32, for one vector. The even and the odd lanes each have a vector of int64 addends."""
    addends = (e.bitcast(tile[0][0], _PAIRS) for tile in (even, odd))
    return _high_halves(e, *map(e.add, _wide_products(e, a, b), addends))


@primitive(_of_kind(INT32))
def rounded_high_product(e: Emitter, a: Cells, b: Cells) -> Cells:
    """(a * b + 2 ** 30) >> 31, for one vector."""
    sums = (e.add(product, _PAIRS([1 << 30] * _PAIRS.count)) for product in _wide_products(e, a, b))
    return _high_halves(e, *(e.add(each, each) for each in sums))


@primitive(TileType(1, 1, INT32))
def load_integers(e: Emitter, address: Ir, KIND: int, count: Ir) -> Cells:
    """At most `count` whole numbers of any kind, as a vector of int32."""
    (vector, name) = _stored(KIND)
    (mask,) = lane_masks(e, count, 1)
    x = e.function(f"llvm.masked.load.{name}.p0", vector, e.pointer(address, vector), I32(1), mask, vector(None))
    return [[(e.fptosi if KIND == FLOAT32 else e.zext if KIND == UINT8 else e.sext)(x, INTEGERS)]]


@primitive(types.void)
def store_integers(e: Emitter, address: Ir, tile: Cells, KIND: int, count: Ir) -> None:
    """The inverse of `load_integers`. Bits that do not fit are dropped."""
    (vector, name) = _stored(KIND)
    (mask,) = lane_masks(e, count, 1)
    x = (e.sitofp if KIND == FLOAT32 else e.trunc)(tile[0][0], vector)
    e.function(f"llvm.masked.store.{name}.p0", ir.VoidType(), x, e.pointer(address, vector), I32(1), mask)


@primitive(types.void)
def look_up_bytes(e: Emitter, target: Ir, table: Ir, source: Ir, COUNT: int) -> None:
    """In a table of 256 bytes. COUNT is 1, or 64 if the processor has `BYTE_TABLES`."""
    if COUNT == 1:
        index = e.zext(e.load(e.pointer(source, I8)), I64)
        e.store(e.load(e.pointer(table, I8, index)), e.pointer(target, I8))
        return
    vector = ir.VectorType(I8, COUNT)
    indices = e.load(e.pointer(source, vector), align=1)
    quarters = [e.load(e.pointer(table, vector, quarter), align=1) for quarter in range(4)]
    name = "llvm.x86.avx512.vpermi2var.qi.512"
    low, high = (e.function(name, vector, quarters[first], indices, quarters[first + 1]) for first in (0, 2))
    e.store(e.select(e.icmp_signed("<", indices, vector(None)), high, low), e.pointer(target, vector), align=1)
