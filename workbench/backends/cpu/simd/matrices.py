"""Between NumPy matrices and tiles, for kernels that users write. Unlike raw addresses, these cannot go astray."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.errors import TypingError

from workbench.backends.cpu.isa import LANES
from workbench.backends.cpu.simd.tiles import F32, FLOATS, I32, I64, Cells, Emitter, Ir, TileType, primitive
from workbench.backends.cpu.simd.transfers import branch


def _checked(result: Callable[..., Any], writes: bool = False) -> Callable[..., Any]:
    def typer(matrix: Any, row: Any, column: Any, *others: Any) -> Any:
        if not isinstance(matrix, types.Array) or (matrix.dtype, matrix.ndim, matrix.layout) != (types.float32, 2, "C"):
            raise TypingError(f"tiles need a C-ordered float32 array with two axes, not {matrix}")
        if not all(isinstance(index, types.Integer) for index in (row, column)):
            raise TypingError(f"a row and a column must be integers, not {row} and {column}")
        if writes and not (matrix.mutable and isinstance(others[0], TileType)):
            raise TypingError(f"cannot store {others[0]} in {matrix}")
        return result(*others)

    return typer


class _Patch:
    """The part of a matrix that starts at `row` and `column`, and may reach over any of its edges."""

    def __init__(self, e: Emitter, matrix: Any, row: Ir, column: Ir) -> None:
        self.e = e
        self.data = matrix.data
        self.row = row
        self.column = column
        self.height, self.width = (e.extract_value(matrix.shape, axis) for axis in (0, 1))

    def holds(self, rows: int, columns: int) -> Ir:
        e = self.e

        def along(start: Ir, count: int, size: Ir) -> Ir:
            return e.and_(e.icmp_signed(">=", start, I64(0)), e.icmp_signed("<=", start, e.sub(size, I64(count))))

        return e.and_(along(self.row, rows, self.height), along(self.column, columns, self.width))

    def pointer(self, r: int, c: int, kind: Ir) -> Ir:
        e = self.e
        index = e.add(e.mul(e.add(self.row, I64(r)), self.width), e.add(self.column, I64(c * LANES)))
        return e.bitcast(e.gep(self.data, [index]), kind.as_pointer())

    def mask(self, r: int, c: int) -> Ir:
        """Seen as unsigned, a negative index is too large."""
        e = self.e
        lanes = ir.VectorType(I64, LANES)(list(range(c * LANES, (c + 1) * LANES)))
        across = e.icmp_unsigned("<", e.add(e.splat(self.column), lanes), e.splat(self.width))
        return e.and_(across, e.splat(e.icmp_unsigned("<", e.add(self.row, I64(r)), self.height)))

    def masked_load(self, r: int, c: int) -> Ir:
        name = f"llvm.masked.load.v{LANES}f32.p0"
        return self.e.function(name, FLOATS, self.pointer(r, c, FLOATS), I32(1), self.mask(r, c), FLOATS(None))


def _cells(rows: int, cols: int, function: Callable[[int, int], Ir]) -> Cells:
    return [[function(r, c) for c in range(cols)] for r in range(rows)]


@primitive(_checked(TileType))
def load(e: Emitter, matrix: Any, row: Ir, column: Ir, ROWS: int, COLS: int) -> Cells:
    """The tile `matrix[row : row + ROWS, column : column + COLS * LANES]`, with zeros for what lies outside."""
    patch = _Patch(e, matrix, row, column)
    return branch(
        e,
        patch.holds(ROWS, COLS * LANES),
        lambda: _cells(ROWS, COLS, lambda r, c: e.load(patch.pointer(r, c, FLOATS), align=4)),
        lambda: _cells(ROWS, COLS, patch.masked_load),
    )


@primitive(_checked(lambda rows: TileType(rows, 1)))
def broadcast(e: Emitter, matrix: Any, row: Ir, column: Ir, ROWS: int) -> Cells:
    """A tile of ROWS x 1 vectors, in which vector r has `matrix[row + r, column]` in every lane, or 0 if outside."""
    patch = _Patch(e, matrix, row, column)
    return branch(
        e,
        patch.holds(ROWS, 1),
        lambda: _cells(ROWS, 1, lambda r, c: e.splat(e.load(patch.pointer(r, c, F32)))),
        lambda: _cells(ROWS, 1, lambda r, c: e.splat(e.extract_element(patch.masked_load(r, c), I32(0)))),
    )


@primitive(_checked(lambda tile: types.void, writes=True))
def store(e: Emitter, matrix: Any, row: Ir, column: Ir, tile: Cells) -> None:
    """Write a tile with its first lane at `matrix[row, column]`. What falls outside is dropped."""
    patch = _Patch(e, matrix, row, column)
    name = f"llvm.masked.store.v{LANES}f32.p0"
    for r, cells in enumerate(tile):
        for c, cell in enumerate(cells):
            e.function(name, ir.VoidType(), cell, patch.pointer(r, c, FLOATS), I32(1), patch.mask(r, c))
