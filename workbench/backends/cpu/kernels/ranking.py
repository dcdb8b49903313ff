"""The best few of many numbers, found with a binary heap: a list in which entry i stays above 2i + 1 and 2i + 2."""

from collections.abc import Callable
from typing import Any

from workbench.backends.cpu import simd
from workbench.backends.cpu.jit.compiler import Body, inline, kernel_family
from workbench.backends.cpu.jit.params import Address, Int64Address, Params
from workbench.backends.cpu.simd import INT64, ITEMSIZES


@inline
def exceeds(a: Any, b: Any) -> Any:
    """As NumPy sorts: a NaN is larger than every number."""
    return (a > b) | ((a != a) & (b == b))


def sifter(largest: bool, best_on_top: bool) -> Callable[..., None]:
    """The function that puts a value and its index into a heap's entry `at`, and lets them sink as far as they must.

    The best value is the `largest` or the smallest. Of equal ones, it is that with the lowest index.
    """
    rises_by_size = largest == best_on_top

    @inline
    def is_above(a: Any, a_index: int, b: Any, b_index: int) -> Any:
        rises = exceeds(a, b) if rises_by_size else exceeds(b, a)
        sinks = exceeds(b, a) if rises_by_size else exceeds(a, b)
        return rises | ((not sinks) & (a_index < b_index if best_on_top else a_index > b_index))

    @inline
    def sift(values: Any, indices: Any, count: int, at: int, value: Any, index: int) -> None:
        while 2 * at + 1 < count:
            child = 2 * at + 1
            if child + 1 < count:
                child += is_above(values[child + 1], indices[child + 1], values[child], indices[child])
            if not is_above(values[child], indices[child], value, index):
                break
            values[at] = values[child]
            indices[at] = indices[child]
            at = child
        values[at] = value
        indices[at] = index

    return sift


class TopParams(Params):
    """From dense rows of `length` to rows of `count`. A task is `batch` rows."""

    source: Address
    values: Address
    indices: Int64Address
    length: int
    count: int
    batch: int
    total: int


@kernel_family
def top_k(kind: int, largest: bool) -> Body:
    """The results are themselves the heap. It has the worst of the best on top, so most numbers meet only that one."""
    itemsize = ITEMSIZES[kind]
    sift = sifter(largest, best_on_top=False)

    def run(p: TopParams, task: int, scratch: int) -> None:
        count = p.count
        for row in range(task * p.batch, min((task + 1) * p.batch, p.total)):
            line = simd.numbers_at(p.source + row * p.length * itemsize, kind)
            values = simd.numbers_at(p.values + row * count * itemsize, kind)
            indices = simd.numbers_at(p.indices + row * count * 8, INT64)
            for at in range(count - 1, -1, -1):
                sift(values, indices, count, at, line[at], at)
            worst = values[0]
            for at in range(count, p.length):
                if line[at] <= worst if largest else line[at] >= worst:  # a quick test, which lets a NaN through
                    continue
                if exceeds(line[at], worst) if largest else exceeds(worst, line[at]):
                    sift(values, indices, count, 0, line[at], at)
                    worst = values[0]
            for last in range(count - 1, 0, -1):
                value = values[last]
                index = indices[last]
                values[last] = values[0]
                indices[last] = indices[0]
                sift(values, indices, last, 0, value, index)

    return run
