"""Exercises on fast loops. None of them times anything, so a busy machine fails nobody."""

from collections.abc import Callable
from inspect import isfunction, unwrap
from itertools import pairwise
from typing import Any

import numpy as np

from workbench.lessons.exercises.judging import UntriedError, close, expect, judge, noise, numbers
from workbench.tensors.types import Array


class _Watched(np.ndarray[Any, Any]):
    """An array that notes which single elements are read."""

    reads: list[tuple[int, ...]]

    def __getitem__(self, key: Any) -> Any:
        found = self.view(np.ndarray)[key]
        if np.isscalar(found):
            self.reads.append(key)
        return found


def _written(function: Any) -> Any:
    """The Python function of a kernel, which returns nothing and so has its three dots inside."""
    plain = unwrap(function)
    expect(isfunction(plain), f"The answer is a function, and yours is a {type(function).__name__}.")
    if any(constant is ... for constant in plain.__code__.co_consts):
        raise UntriedError
    return plain


def _dirty(*shape: int) -> Array:
    return np.full(shape, 7, np.float32)


@judge
def reorder_the_loops(function: Callable[..., Any]) -> str:
    a = noise(3, 5)
    b = noise(5, 8).view(_Watched)
    out = _dirty(3, 8)
    b.reads = []
    _written(function)(a, b, out)
    truth = a @ np.asarray(b)
    expect(not close(out - 7, truth), "That adds the product to what was in `out` before. Clear it first.")
    expect(close(out, truth), "Afterwards, `out` is not a @ b.")
    along = sum(after == (before[0], before[1] + 1) for before, after in pairwise(b.reads))
    expect(
        2 * along >= len(b.reads), f"The product is right, but b is read at {b.reads[:3]}, ... and not along its rows."
    )
    return "The inner loop now walks along a row of b and a row of out, and the compiler can use vectors for it."


@judge
def best_tile(function: Callable[..., Any]) -> str:
    def fits(rows: int, cols: int) -> bool:
        return min(rows, cols) > 0 and rows * cols + cols + 1 <= registers

    for registers in 8, 16, 32:
        rows, cols = numbers(function(registers), (2,)).tolist()
        expect(fits(rows, cols), f"A tile of {rows} x {cols} does not fit in {registers} registers.")
        best = max(r * c / (r + c) for r, c in np.ndindex(registers, registers) if fits(r, c))
        found = (
            f"With {registers} registers, {rows} x {cols} does {rows * cols / (rows + cols):.2f} multiply-adds a load"
        )
        expect(rows * cols / (rows + cols) >= best, f"{found}, and another tile does {best:.2f}.")
    return "The best tiles are nearly square. The runtime's own are close to these, in sizes that divide usual layers."


@judge
def fuse_the_tail(function: Callable[..., Any]) -> str:
    import numba

    kernel = numba.njit(boundscheck=True)(_written(function))
    for rows, depth, columns in (4, 3, 32), (13, 20, 75):
        a = noise(rows, depth)
        b = noise(depth, columns)
        bias = noise(1, columns)
        out = _dirty(rows, columns)
        kernel(a, b, bias, out)
        expect(out.min() >= 0, "Some results are negative, so the Relu is missing, or comes before the bias.")
        expect(not close(out, np.maximum(a @ b, 0)), "The bias is missing.")
        expect(close(out, np.maximum(a @ b + bias, 0)), f"For {a.shape} by {b.shape}, `out` is not relu(a @ b + bias).")
    return "Three operators, and `out` is written once. That is what the timeline means by a fused step."
