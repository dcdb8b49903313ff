"""Exercises on fast loops. None of them times anything, so a busy machine fails nobody."""

import ast
from fractions import Fraction
from inspect import isfunction, unwrap
from itertools import pairwise
from linecache import getline
from typing import Any

import numpy as np

from workbench.lessons.exercises.judging import (
    Function,
    close,
    expect,
    expect_close,
    judge,
    kind_of,
    noise,
    numbers,
    pair,
    syntax_of,
)
from workbench.tensors.types import Array

_STALE = 7  # what `out` holds at the start
_TILES_ONLY = (
    "A tile is not a NumPy array, so np.maximum and max cannot take one, and an array cannot be added to one. "
    "Get the bias as a tile with simd.load(matrix, row, column, ROWS, COLS), and use simd.maximum(tile, 0.0)."
)


class _Watched(np.ndarray[Any, Any]):
    """An array that notes which values are read singly, or multiplied a line at a time, through any view of it."""

    reads: list[float]

    def __array_finalize__(self, parent: Any) -> None:
        self.reads = getattr(parent, "reads", [])

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        if isinstance(found, np.floating):
            self.reads.append(float(found))
        return found

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.multiply and method == "__call__" and self.ndim == 1:
            self.reads.extend(self.tolist())
        if "out" in options:
            options["out"] = tuple(map(_unwatched, options["out"]))
        return getattr(ufunc, method)(*map(_unwatched, inputs), **options)


def _unwatched(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _Watched) else value


def _python_function(function: Function) -> Any:
    """The function as it was written, also if Numba has compiled it."""
    plain = unwrap(function)
    expect(isfunction(plain), f"The answer is a function that you wrote, and yours is {kind_of(plain)}.")
    return plain


def _stale(*shape: int) -> Array:
    return np.full(shape, _STALE, np.float32)


@judge
def reorder_the_loops(function: Function) -> str:
    a = noise(3, 5)
    b = noise(5, 8)
    out = _stale(3, 8)
    watched = b.copy().view(_Watched)
    _python_function(function)(a.copy(), watched, out)
    slips = {
        "It is as it was. Write into it, as in out[i, j] += ..., and make no new array.": _stale(3, 8),
        "The product was added to what `out` held before. Clear it first.": a @ b + _STALE,
        "Only the last k counts. Add to out[i, j], and clear it only once.": np.outer(a[:, -1], b[-1]),
    }
    expect_close(out, a @ b, "Afterwards, `out` is not a @ b.", slips)

    places = {float(value): place for place, value in np.ndenumerate(b)}
    reads = [places[value] for value in watched.reads if value in places]
    expect(reads, "The product is right, but NumPy chose the order. Write the three loops yourself, with b[k, j].")
    along = sum(after == (row, column + 1) for (row, column), after in pairwise(reads))
    first = ", ".join(f"b[{row}, {column}]" for row, column in reads[:3])
    expect(2 * along >= len(reads), f"The product is right, but it reads {first} and so on, which is not along a row.")
    expect(
        len(reads) >= len(a) * b.size,
        "The product is right, but the inner loop walks down a column of `out`. Which index moves along a row?",
    )
    return "The inner loop now walks along a row of b and a row of out, and no addition waits for the one before."


@judge
def best_tile(function: Function) -> str:
    def needs(rows: int, cols: int) -> int:
        return rows * cols + cols + 1

    def per_load(rows: int, cols: int) -> Fraction:
        return Fraction(rows * cols, rows + cols)

    for registers in 16, 32, 8, 11, 21:
        sizes = [numbers(size) for size in pair(function(registers), "the rows and the cols")]
        are_counts = all(size >= 1 and size % 1 == 0 for size in sizes)
        expect(are_counts, f"Rows and cols are whole numbers from 1 up, and yours are {sizes[0]} and {sizes[1]}.")
        rows, cols = map(int, sizes)
        hint = " Are rows and cols the wrong way round?" * (needs(cols, rows) <= registers)
        expect(
            needs(rows, cols) <= registers,
            f"A tile of {rows} x {cols} needs {needs(rows, cols)} registers, and there are {registers}.{hint}",
        )
        tiles = [(r, c) for r in range(1, registers) for c in range(1, registers) if needs(r, c) <= registers]
        best = max(per_load(*tile) for tile in tiles)
        expect(
            per_load(rows, cols) == best,
            f"With {registers} registers, {rows} x {cols} does {float(per_load(rows, cols)):.2f} multiply-adds for "
            f"each load, and another tile does {float(best):.2f}.",
        )
    return "The best tiles are nearly square. The runtime chooses its own by a similar sum, for each layer."


@judge
def fuse_the_tail(function: Function) -> str:
    plain = _python_function(function)
    kernel = _compiled(plain)
    for rows, depth, columns in (13, 20, 75), (4, 3, 32):
        a = noise(rows, depth)
        b = noise(depth, columns)
        bias = noise(1, columns)
        out = _stale(rows, columns)
        kernel(a.copy(), b.copy(), bias.copy(), out)
        product = a @ b
        first_row = np.arange(rows)[:, None] == 0
        slips = {
            "Nothing was stored in it.": _stale(rows, columns),
            "The bias and the Relu are both missing.": product,
            "The Relu is missing.": product + bias,
            "The bias is missing.": np.maximum(product, 0),
            "The bias must come before the Relu.": np.maximum(product, 0) + bias,
            "Only the first row got the bias. It has just row 0, so load 1 row from there.": np.maximum(
                product + bias * first_row, 0
            ),
        }
        truth = np.maximum(product + bias, 0)
        finding = "Afterwards, `out` is not relu(a @ b + bias)."
        if close(out[:, 0], truth[:, 0]) and not close(out[0], truth[0]):
            finding += (
                " Its first column is right. Each column has a bias of its own, so load a tile of it from column j."
            )
        expect_close(out, truth, finding, slips)
    expect(
        _only_stores(plain),
        "The numbers are right, but `out` is used outside simd.store, which is another trip through memory. "
        "Finish the sums before you store them.",
    )
    return "Three operators, and `out` is written once. That is what makes a fused step fast."


def _compiled(function: Any) -> Any:
    """Numba's own errors fill a screen, and speak of types that the lesson never shows."""
    import numba

    matrix = numba.float32[:, ::1]
    expect(function.__code__.co_argcount == 4, "The kernel takes a, b, bias and out.")
    try:
        return numba.njit((matrix,) * 4, boundscheck=True)(function)
    except (numba.core.errors.NumbaError, ImportError) as problem:  # `@` needs SciPy, which may be absent
        place = getattr(problem, "loc", None)
        line = getline(place.filename, place.line).strip() if place and place.line else ""
        where = f"this line: {line}" if line else "that."
        is_unknown = "is not defined" in str(problem) or "Unknown attribute" in str(problem)
        hint = "It has a name that Numba does not know. Is one misspelt?" if is_unknown else _TILES_ONLY
        raise AssertionError(f"Numba cannot compile {where}\n{hint}") from None


def _only_stores(kernel: Any) -> bool:
    """Whether its last parameter, apart from its shape, is only ever stored to."""
    nodes = list(ast.walk(syntax_of(kernel)))
    uses = {node for node in nodes if isinstance(node, ast.Name) and node.id == kernel.__code__.co_varnames[3]}
    shapes = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr == "shape"}
    calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
    harmless = {call.args[0] for call in calls if ast.unparse(call.func).endswith(("store", "len"))}
    return uses <= shapes | harmless
