"""Kernels for elements of any type: comparisons, choices, casts, integer arithmetic, and the place of an extreme.

Floats have `elementwise.py`, which is built on tiles. These are plain loops, which LLVM turns into vector code itself.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import Body, inline, kernel, kernel_family
from workbench.backends.cpu.jit.params import Address, Calls, Int64Address, Numbers, Params
from workbench.backends.cpu.simd import INT64, ITEMSIZES


@inline
def floor_remainder(a: Any, b: Any, _: Any) -> Any:
    """With the sign of b. As in NumPy, dividing by zero gives zero."""
    return a % b if b != 0 and b != -1 else 0


@inline
def truncated_quotient(a: Any, b: Any, _: Any) -> Any:
    if b == -1:  # the lowest number would trap
        return -a
    return a // b + (a % b != 0 and (a < 0) != (b < 0)) if b != 0 else 0


# Each takes three numbers, and ignores those that it does not need.
OPERATIONS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "Equal": inline(lambda a, b, _: a == b),
    "Less": inline(lambda a, b, _: a < b),
    "LessOrEqual": inline(lambda a, b, _: a <= b),
    "Greater": inline(lambda a, b, _: a > b),
    "GreaterOrEqual": inline(lambda a, b, _: a >= b),
    "IsNaN": inline(lambda a, b, _: a != a),
    "IsZero": inline(lambda a, b, _: a == 0),
    "IsNotZero": inline(lambda a, b, _: a != 0),
    "Where": inline(lambda condition, a, b: a if condition else b),
    "Convert": inline(lambda a, b, _: a),
    "ConvertThroughInt32": inline(lambda a, b, _: np.int32(a)),
    "And": inline(lambda a, b, _: a & b),
    "Or": inline(lambda a, b, _: a | b),
    "Xor": inline(lambda a, b, _: a ^ b),
    "Add": inline(lambda a, b, _: a + b),
    "Sub": inline(lambda a, b, _: a - b),
    "Mul": inline(lambda a, b, _: a * b),
    "Min": inline(lambda a, b, _: a if a < b else b),
    "Max": inline(lambda a, b, _: a if a > b else b),
    "Div": truncated_quotient,
    "Mod": floor_remainder,
    "Neg": inline(lambda a, b, _: -a),
    "Abs": inline(lambda a, b, _: -a if a < 0 else a),
}


class LineParams(Params):
    pass


@kernel_family
def map_line(operation: int, first_kind: int, other_kind: int, result_kind: int, moving: int) -> Body:
    """Bit i of `moving` says that operand i has an element for each result. Otherwise it has one for all."""
    function = list(OPERATIONS.values())[operation]
    a_step, b_step, c_step = (moving >> bit & 1 for bit in range(3))

    def run(p: LineParams, target: int, first: int, second: int, third: int, count: int) -> None:
        results = simd.numbers_at(target, result_kind)
        a = simd.numbers_at(first, first_kind)
        b = simd.numbers_at(second, other_kind)
        c = simd.numbers_at(third, other_kind)
        for i in range(count):
            results[i] = function(a[i * a_step], b[i * b_step], c[i * c_step])

    return run


class MapParams(Params):
    """Lines, each cut into `chunks`; a task is `batch` of those."""

    line: Annotated[int, Calls("target, first, second, third, count")]
    target: Address
    first: Address
    second: Address
    third: Address
    loops: Numbers  # rows of a count and the four strides. The first is along a chunk, and the second across chunks.
    depth: int
    length: int
    batch: int
    total: int


@kernel
def map_lines(p: MapParams, task: int, scratch: int) -> None:
    chunk = simd.read(p.loops, 0)
    for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
        target = p.target
        first = p.first
        second = p.second
        third = p.third
        index = unit
        for loop in range(5, 5 * p.depth, 5):
            index, at = divmod(index, simd.read(p.loops, loop))
            target += at * simd.read(p.loops, loop + 1)
            first += at * simd.read(p.loops, loop + 2)
            second += at * simd.read(p.loops, loop + 3)
            third += at * simd.read(p.loops, loop + 4)
        count = min(chunk, p.length - unit % simd.read(p.loops, 5) * chunk)
        simd.invoke(p.line, (target, first, second, third, count))


PIECE = 128  # neighbouring lines that `find_extreme` follows together
_PIECE_BYTES = 8 * PIECE


class ExtremeParams(Params):
    """From a dense [outer, length, inner] to [outer, inner]. A task is `batch` pieces."""

    source: Address
    target: Int64Address
    length: int
    inner: int
    pieces: int  # in `inner`
    batch: int
    total: int


@kernel_family
def find_extreme(kind: int, largest: bool, last: bool) -> Body:
    """As in NumPy, a NaN beats every number."""
    itemsize = ITEMSIZES[kind]

    @inline
    def beats(new: Any, old: Any) -> Any:
        if last:
            return (new >= old if largest else new <= old) | (new != new)
        return (new > old if largest else new < old) | ((new != new) & (old == old))

    def run(p: ExtremeParams, task: int, scratch: int) -> None:
        length = p.length
        inner = p.inner
        best = simd.numbers_at(simd.stack_memory(_PIECE_BYTES), kind)
        found = simd.numbers_at(simd.stack_memory(_PIECE_BYTES), INT64)
        for unit in range(task * p.batch, min((task + 1) * p.batch, p.total)):
            outer = unit // p.pieces
            first = unit % p.pieces * PIECE
            count = min(PIECE, inner - first)
            places = simd.numbers_at(p.target + (outer * inner + first) * 8, INT64)
            for k in range(length):
                row = simd.numbers_at(p.source + ((outer * length + k) * inner + first) * itemsize, kind)
                for i in range(count):
                    new = row[i]
                    old = best[i]
                    place = found[i]
                    wins = (k == 0) | beats(new, old)
                    found[i] = k if wins else place
                    best[i] = new if wins else old
            for i in range(count):
                places[i] = found[i]

    return run
