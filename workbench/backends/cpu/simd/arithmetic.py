"""Arithmetic on tiles, lane by lane and across lanes."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.simd.kinds import FLOAT32
from workbench.backends.cpu.simd.tiles import F32, FLOATS, I32, INTEGERS, Cells, Emitter, Ir, TileType, primitive

__all__ = [
    "absolute",
    "clamp",
    "deinterleave",
    "even_lanes",
    "exponent_of",
    "fill",
    "floor",
    "if_negative",
    "interleave",
    "max_lanes",
    "maximum",
    "minimum",
    "multiply_add",
    "nearest",
    "sqrt",
    "sum_lanes",
    "sum_rows",
    "times_power_of_two",
    "transpose",
]


def _broadcast(*kinds: Any) -> TileType:
    tiles = [kind for kind in kinds if isinstance(kind, TileType)]
    rows = max(tile.rows for tile in tiles)
    cols = max(tile.cols for tile in tiles)
    if any(tile.rows not in (1, rows) or tile.cols not in (1, cols) or tile.kind != tiles[0].kind for tile in tiles):
        raise TypeError(f"tiles {tiles} do not broadcast")
    return TileType(rows, cols, tiles[0].kind)


def _each(e: Emitter, function: Callable[..., Ir], *operands: Any) -> Cells:
    """`function` of each cell of the operands, which are tiles or numbers."""
    vector = next((x[0][0].type for x in operands if isinstance(x, list)), FLOATS)

    def spread(number: Ir) -> Ir:
        convert = e.sitofp if vector == FLOATS else e.trunc
        return e.splat(number if number.type == F32 else convert(number, vector.element), vector.count)

    tiles = [x if isinstance(x, list) else [[spread(x)]] for x in operands]
    rows = max(len(tile) for tile in tiles)
    cols = max(len(tile[0]) for tile in tiles)
    return [[function(*(t[r % len(t)][c % len(t[0])] for t in tiles)) for c in range(cols)] for r in range(rows)]


def _define_operator(function: Any, on_floats: str, on_integers: str) -> None:
    def typer(a: Any, b: Any) -> TileType | None:
        return _broadcast(a, b) if isinstance(a, TileType) or isinstance(b, TileType) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Ir:
        e = Emitter(context, builder)
        floats = signature.return_type.kind == FLOAT32
        # Only fusing a multiply with an add is allowed: other liberties would lose infinities and NaN.
        instruction = partial(getattr(e, on_floats), flags=["contract"]) if floats else getattr(e, on_integers)
        return e.pack(_each(e, instruction, *map(e.unpack, values, signature.args)), signature.return_type)

    type_callable(function)(lambda context: typer)
    for kinds in ((TileType, TileType), (TileType, types.Number), (types.Number, TileType)):
        lower_builtin(function, *kinds)(emit)


_OPERATORS = {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr"),
}
for _name, _instructions in _OPERATORS.items():
    _define_operator(getattr(operator, _name), *_instructions)
    _define_operator(getattr(operator, f"i{_name}"), *_instructions)


def _is(e: Emitter, a: Ir, test: str, b: Ir) -> Ir:
    return (e.fcmp_ordered if a.type == FLOATS else e.icmp_signed)(test, a, b)


def _unary(e: Emitter, name: str, x: Cells) -> Cells:
    return _each(e, lambda cell: e.function(f"llvm.{name}.v{LANES}f32", FLOATS, cell), x)


def _extreme(e: Emitter, test: str, a: Ir, b: Ir) -> Ir:
    return e.select(e.fcmp_unordered("uno", a, a), a, e.select(e.fcmp_ordered(test, a, b), a, b))


@primitive(lambda value, rows, cols: TileType(rows, cols))
def fill(e: Emitter, value: Ir, ROWS: int, COLS: int) -> Cells:
    """A tile with one number in every lane."""
    return [_each(e, lambda cell: cell, value)[0] * COLS] * ROWS


@primitive(_broadcast)
def multiply_add(e: Emitter, a: Any, b: Any, c: Any) -> Cells:
    """a * b + c, in one instruction a vector."""
    return _each(e, e.multiply_add, a, b, c)


@primitive(_broadcast)
def maximum(e: Emitter, a: Any, b: Any) -> Cells:
    """The larger in each lane; NaN if either is."""
    return _each(e, lambda a, b: _extreme(e, ">", a, b), a, b)


@primitive(_broadcast)
def minimum(e: Emitter, a: Any, b: Any) -> Cells:
    """The smaller in each lane; NaN if either is."""
    return _each(e, lambda a, b: _extreme(e, "<", a, b), a, b)


@primitive(_broadcast)
def clamp(e: Emitter, x: Cells, low: Any, high: Any) -> Cells:
    """A NaN in x stays one."""

    def bounded(x: Ir, low: Ir, high: Ir) -> Ir:
        x = e.select(_is(e, low, ">", x), low, x)
        return e.select(_is(e, high, "<", x), high, x)

    return _each(e, bounded, x, low, high)


@primitive(_broadcast)
def if_negative(e: Emitter, x: Cells, then: Any, otherwise: Any) -> Cells:
    """`then` in the lanes where x is below zero, and `otherwise` in the rest."""
    return _each(e, lambda x, a, b: e.select(_is(e, x, "<", x.type(None)), a, b), x, then, otherwise)


@primitive(_broadcast)
def absolute(e: Emitter, x: Cells) -> Cells:
    """Each lane without its sign."""
    return _unary(e, "fabs", x)


@primitive(_broadcast)
def sqrt(e: Emitter, x: Cells) -> Cells:
    """The square root of each lane."""
    return _unary(e, "sqrt", x)


@primitive(_broadcast)
def floor(e: Emitter, x: Cells) -> Cells:
    return _unary(e, "floor", x)


@primitive(_broadcast)
def nearest(e: Emitter, x: Cells) -> Cells:
    """The nearest whole number, with halves going to the even one."""
    return _unary(e, "rint", x)


@primitive(_broadcast)
def times_power_of_two(e: Emitter, x: Cells, n: Cells) -> Cells:
    """x * 2 ** n, for whole n within 250 of zero."""

    def scale(x: Ir, n: Ir) -> Ir:
        if LANES == 16:
            return e.function("llvm.x86.avx512.mask.scalef.ps.512", FLOATS, x, n, x, ir.IntType(16)(-1), I32(4))
        # Adding 1.5 * 2 ** 23 leaves n in the low bits. It is applied in two halves, as each must fit an exponent.
        whole = e.sub(e.bitcast(e.fadd(n, e.splat(F32(12582912.0))), INTEGERS), e.splat(I32(0x4B400000)))
        half = e.ashr(whole, e.splat(I32(1)))
        for part in (half, e.sub(whole, half)):
            x = e.fmul(x, e.bitcast(e.shl(e.add(part, e.splat(I32(127))), e.splat(I32(23))), FLOATS))
        return x

    return _each(e, scale, x, n)


@primitive(_broadcast)
def exponent_of(e: Emitter, x: Cells) -> Cells:
    """floor(log2(x)), for positive x."""

    def exponent(x: Ir) -> Ir:
        return e.sitofp(e.sub(e.lshr(e.bitcast(x, INTEGERS), e.splat(I32(23))), e.splat(I32(127))), FLOATS)

    return _each(e, exponent, x)


def _across(e: Emitter, combine: Callable[[Ir, Ir], Ir], x: Cells) -> Cells:
    def of_row(row: list[Ir]) -> Ir:
        total = reduce(combine, row)
        distance = LANES
        while distance := distance // 2:
            total = combine(total, e.shuffle(total, total, [lane ^ distance for lane in range(LANES)]))
        return total

    return [[of_row(row)] * len(row) for row in x]


@primitive(_broadcast)
def sum_lanes(e: Emitter, x: Cells) -> Cells:
    """Every lane gets the sum of its row."""
    return _across(e, e.fadd, x)


@primitive(lambda x: TileType(1, x.cols))
def sum_rows(e: Emitter, x: Cells) -> Cells:
    """One row, which is the sum of all."""
    return [[reduce(e.fadd, column) for column in zip(*x, strict=True)]]


@primitive(_broadcast)
def max_lanes(e: Emitter, x: Cells) -> Cells:
    """Every lane gets the maximum of its row."""
    return _across(e, lambda a, b: _extreme(e, ">", a, b), x)


@primitive(_broadcast)
def transpose(e: Emitter, x: Cells) -> Cells:
    """Of a tile of LANES rows and one column. Riffling the two halves log2(LANES) times does it."""
    rows = [row[0] for row in x]
    half = LANES // 2
    riffles = [[start + lane // 2 + lane % 2 * LANES for lane in range(LANES)] for start in (0, half)]
    for _ in range(LANES.bit_length() - 1):
        rows = [e.shuffle(rows[r], rows[r + half], riffle) for r in range(half) for riffle in riffles]
    return [[row] for row in rows]


@primitive(TileType(1, 1))
def even_lanes(e: Emitter, x: Cells) -> Cells:
    """Every other number of a row of two vectors."""
    return [[e.shuffle(x[0][0], x[0][1], range(0, 2 * LANES, 2))]]


@primitive(lambda x: TileType(1, x.rows))
def interleave(e: Emitter, x: Cells) -> Cells:
    """From a column of vectors to one row that has the first lane of each, then the second of each, and so on."""
    count = len(x)
    result = []
    for start in range(0, count * LANES, LANES):
        cell = x[0][0]
        for r, (other,) in enumerate(x):
            places = (divmod(start + lane, count) for lane in range(LANES))
            cell = e.shuffle(cell, other, [LANES + at if row == r else lane for lane, (at, row) in enumerate(places)])
        result.append(cell)
    return [result]


@primitive(lambda x: TileType(x.cols, 1))
def deinterleave(e: Emitter, x: Cells) -> Cells:
    """The inverse of `interleave`."""
    (row,) = x
    result = []
    for first in range(len(row)):
        cell = row[0]
        for c, other in enumerate(row):
            places = (divmod(first + lane * len(row), LANES) for lane in range(LANES))
            cell = e.shuffle(cell, other, [LANES + at if col == c else lane for lane, (col, at) in enumerate(places)])
        result.append([cell])
    return result
