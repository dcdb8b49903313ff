"""Between memory and tiles. `where` is the address of a tile's one row, or a tuple with the address of each."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from workbench.backends.cpu.isa import LANES, X86, has
from workbench.backends.cpu.simd.dots import add_dot_products
from workbench.backends.cpu.simd.kinds import BFLOAT16, BFLOAT16_PAIRS, FLOAT16, INT16, UINT8, UINT8_PAIRS
from workbench.backends.cpu.simd.tiles import (
    F32,
    FLOATS,
    I8,
    I16,
    I32,
    I64,
    INTEGERS,
    Cells,
    Emitter,
    Ir,
    TileType,
    primitive,
)

__all__ = [
    "add_outer",
    "add_sliding",
    "broadcast",
    "first_lanes",
    "load",
    "load_first",
    "looked_up",
    "prefetch",
    "store",
    "store_first",
    "strided",
    "strided_up_to",
]

_DOT_PRODUCTS = (INT16, UINT8, UINT8_PAIRS, BFLOAT16_PAIRS)


def _rows(where: Any) -> list[Ir]:
    return where if isinstance(where, list) else [where]


def _tile_at(where: Any, cols: int = 1, *_: Any) -> TileType:
    return TileType(len(where) if isinstance(where, types.BaseTuple) else 1, cols)


def _addresses(*kinds: Any) -> Any:
    return types.UniTuple(types.int64, kinds[-1])


def _at_most(e: Emitter, a: Ir, b: Ir) -> Ir:
    return e.select(e.icmp_signed("<", a, b), a, b)


def _load(e: Emitter, where: Any, cols: int) -> Cells:
    return [[e.load(e.pointer(row, FLOATS, c), align=1) for c in range(cols)] for row in _rows(where)]


def _weights(e: Emitter, address: Ir, cols: int, kind: int) -> list[Ir]:
    if kind not in (FLOAT16, BFLOAT16):
        return _load(e, address, cols)[0]
    halves = [e.load(e.pointer(address, ir.VectorType(I16, LANES), c), align=1) for c in range(cols)]
    if kind == FLOAT16 and (has("f16c") or not X86):
        return [e.fpext(e.bitcast(x, ir.VectorType(ir.HalfType(), LANES)), FLOATS) for x in halves]
    tops = [e.shl(e.zext(x, INTEGERS), e.splat(I32(16))) for x in halves]
    if kind == BFLOAT16:
        return [e.bitcast(x, FLOATS) for x in tops]
    # Widen the exponent by three bits, and make up for its bias.
    moved = (e.and_(e.ashr(x, e.splat(I32(3))), e.splat(I32(-0x70000001))) for x in tops)
    return [e.fmul(e.bitcast(x, FLOATS), e.splat(F32(2.0**112))) for x in moved]


def _store(e: Emitter, where: Any, tile: Cells, put: Callable[[Ir, Ir, int], Any]) -> None:
    for address, row in reversed(list(zip(_rows(where), tile, strict=True))):
        for c, cell in enumerate(row):
            put(e.bitcast(cell, FLOATS), e.pointer(address, FLOATS, c), c)


def lane_masks(e: Emitter, count: Ir, cols: int) -> list[Ir]:
    limit = e.splat(e.trunc(_at_most(e, count, I64(cols * LANES)), I32))
    return [e.icmp_signed("<", INTEGERS(list(range(c * LANES, (c + 1) * LANES))), limit) for c in range(cols)]


def branch(e: Emitter, usual: Ir, whole: Callable[[], Cells], partly: Callable[[], Cells]) -> Cells:
    """Emit a choice between the usual case and the one at an edge."""
    results = []
    with e.if_else(usual, likely=True) as sides:
        for side, emit in zip(sides, (whole, partly), strict=True):
            with side:
                results.append((emit(), e.block))
    merged = [[e.phi(cell.type) for cell in row] for row in results[0][0]]
    for cells, block in results:
        for phis, row in zip(merged, cells, strict=True):
            for phi, cell in zip(phis, row, strict=True):
                phi.add_incoming(cell, block)
    return merged


def _whole_or_masked(
    e: Emitter, count: Ir, cols: int, whole: Callable[[], Cells], masked: Callable[[], Cells]
) -> Cells:
    """Masks cost nothing with AVX-512. Elsewhere they are slow, and worth a branch to avoid."""
    return masked() if LANES == 16 else branch(e, e.icmp_signed(">=", count, I64(cols * LANES)), whole, masked)


def _existing_rows(e: Emitter, count: Ir, rows: int, address_of: Callable[[Ir], Ir]) -> list[Ir]:
    def clamped() -> Cells:
        return [[address_of(_at_most(e, I64(r), e.sub(count, I64(1)))) for r in range(rows)]]

    enough = e.icmp_signed(">=", count, I64(rows))
    return branch(e, enough, lambda: [[address_of(I64(r)) for r in range(rows)]], clamped)[0]


@primitive(_addresses)
def strided(e: Emitter, address: Ir, stride: Ir, ROWS: int) -> list[Ir]:
    """The addresses of rows that lie `stride` bytes apart."""
    return [e.add(address, e.mul(stride, I64(r))) for r in range(ROWS)]


@primitive(_addresses)
def strided_up_to(e: Emitter, address: Ir, stride: Ir, count: Ir, ROWS: int) -> list[Ir]:
    """`strided`, where only `count` rows exist: the others get the address of the last that does."""
    return _existing_rows(e, count, ROWS, lambda r: e.add(address, e.mul(stride, r)))


@primitive(_addresses)
def looked_up(e: Emitter, address: Ir, table: Ir, count: Ir, ROWS: int) -> list[Ir]:
    """`strided_up_to` for rows whose distances from `address` are the int64 numbers at `table`."""
    return _existing_rows(e, count, ROWS, lambda r: e.add(address, e.load(e.pointer(table, I64, r))))


@primitive(_tile_at)
def load(e: Emitter, where: Any, COLS: int) -> Cells:
    return _load(e, where, COLS)


@primitive(_tile_at)
def load_first(e: Emitter, where: Any, COLS: int, count: Ir, rest: Ir) -> Cells:
    """Read at most `count` numbers of each row. The other lanes get the float `rest`, and touch no memory."""

    def masked() -> Cells:
        name = f"llvm.masked.load.v{LANES}f32.p0"
        other = e.splat(rest)
        masks = list(enumerate(lane_masks(e, count, COLS)))
        return [
            [e.function(name, FLOATS, e.pointer(row, FLOATS, c), I32(1), mask, other) for c, mask in masks]
            for row in _rows(where)
        ]

    return _whole_or_masked(e, count, COLS, lambda: _load(e, where, COLS), masked)


@primitive(lambda tile, count: tile)
def first_lanes(e: Emitter, x: Cells, count: Ir) -> Cells:
    """The tile with zeros in all but the first `count` numbers of each row."""
    masks = lane_masks(e, count, len(x[0]))
    return [[e.select(mask, cell, FLOATS(None)) for mask, cell in zip(masks, row, strict=True)] for row in x]


@primitive(_tile_at)
def broadcast(e: Emitter, where: Any) -> Cells:
    """One vector a row, filled with the number at that row's address."""
    return [[e.splat(e.load(e.pointer(row, F32), align=1))] for row in _rows(where)]


@primitive(types.void)
def store(e: Emitter, where: Any, tile: Cells) -> None:
    """Where rows share an address, the first of them wins."""
    _store(e, where, tile, lambda cell, pointer, _: e.store(cell, pointer, align=1))


@primitive(types.void)
def store_first(e: Emitter, where: Any, tile: Cells, count: Ir) -> None:
    """`store`, of at most `count` numbers of each row."""

    def whole() -> Cells:
        _store(e, where, tile, lambda cell, pointer, _: e.store(cell, pointer, align=1))
        return []

    def masked() -> Cells:
        name = f"llvm.masked.store.v{LANES}f32.p0"
        masks = lane_masks(e, count, len(tile[0]))
        _store(
            e, where, tile, lambda cell, pointer, c: e.function(name, ir.VoidType(), cell, pointer, I32(1), masks[c])
        )
        return []

    _whole_or_masked(e, count, len(tile[0]), whole, masked)


@primitive(types.void)
def prefetch(e: Emitter, where: Any, LINES: int, LEVEL: int) -> None:
    """Ask for cache lines from each address on, into cache level 1 or 2. Any address is harmless."""
    for row in _rows(where):
        for line in range(LINES):
            e.function("llvm.prefetch.p0", ir.VoidType(), e.pointer(row, I8, 64 * line), I32(0), I32(4 - LEVEL), I32(1))


@primitive(lambda tile, *_: tile)
def add_outer(e: Emitter, sums: Cells, where: Any, k: Ir, weights: Ir, KIND: int) -> Cells:
    """The heart of a matrix product: sums[r, c] + (number k of row r) * (vector c at `weights`).

    With a KIND of INT16, or UINT8 or UINT8_PAIRS against int8 weights, each four bytes hold several numbers whose
    products are added up, and the tile holds the bits of int32 sums; BFLOAT16_PAIRS is alike, with float32 sums.
    With FLOAT16 or BFLOAT16 only the weights are of that kind.
    """
    right = _weights(e, weights, len(sums[0]), KIND)
    result = []
    add = partial(add_dot_products, e, KIND) if KIND in _DOT_PRODUCTS else e.multiply_add
    for address, row in zip(_rows(where), sums, strict=True):
        left = e.splat(e.load(e.pointer(address, F32, k), align=1))
        result.append([add(left, weight, cell) for weight, cell in zip(right, row, strict=True)])
    return result


@primitive(lambda tile, *_: tile)
def add_sliding(
    e: Emitter, sums: Cells, address: Ir, step: Ir, weights: Ir, TAPS: int, STRIDE: int, GROUP: int
) -> Cells:
    """The heart of a depthwise filter: sums[r] + the sum over t of x[r * STRIDE + t] * (vector t at `weights`).

    x[i] is the vector at `address + i * step`. Each is loaded once, however many rows it serves.
    With a GROUP above 1, a tap has so many vectors of weights. In vector j, lane c multiplies lane `c ^ j` of x.
    """
    cells = [row[0] for row in sums]
    for j in range(GROUP):
        taps = [e.load(e.pointer(weights, FLOATS, t * GROUP + j), align=1) for t in range(TAPS)]
        for i in range((len(cells) - 1) * STRIDE + TAPS):
            x = e.load(e.pointer(e.add(address, e.mul(step, I64(i))), FLOATS), align=1)
            x = e.shuffle(x, x, [lane ^ j for lane in range(LANES)]) if j else x
            for r, cell in enumerate(cells):
                if 0 <= i - r * STRIDE < TAPS:
                    cells[r] = e.multiply_add(x, taps[i - r * STRIDE], cell)
    return [[cell] for cell in cells]
