"""A kernel, its parameters, and one launch of it. A kernel takes a single record, which Numba passes field by field."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias, get_args, get_type_hints

from workbench.backends.memory import View

Address: TypeAlias = View | None  # what a plan has; the kernel gets the first element's address, or zero
LARGEST = 2**31 - 1  # kernels count and index in int32
SCALARS: dict[Any, Any] = {Address: ctypes.c_int64, int: ctypes.c_int32, float: ctypes.c_float}


class Divisor(NamedTuple):
    """A GPU cannot divide integers quickly. Below 2 ** 31, `n // value` is `(n * magic >> 32) + n >> shift`."""

    value: int
    magic: int
    shift: int


def divisor(value: int) -> Divisor:
    """By Granlund and Montgomery's method."""
    shift = (value - 1).bit_length()
    return Divisor(value, ((1 << shift) - value << 32) // value + 1, shift)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A block has at most `threads`. The compiler spares registers so that `resident` blocks fit a multiprocessor."""

    name: str
    function: Callable[[Any], None]
    threads: int
    resident: int = 1
    shared_floats: int = 0

    @property
    def record(self) -> Any:
        """The class of its parameters."""
        return get_type_hints(self.function)["p"]


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    threads: int
    parameters: Any


def spread(kernel: Kernel, count: int, parameters: Any) -> Launch:
    """A launch with a thread for each of `count` pieces of work, in whole warps."""
    threads = min(kernel.threads, count + -count % 32)
    return Launch(kernel, -(-count // threads), threads, parameters)


@cache
def fields(kind: Any) -> tuple[Any, ...]:
    """The types in a record, or in a tuple of records."""
    return get_args(kind) or tuple(get_type_hints(kind).values())


def scalars(record: Any, kind: Any = None) -> Iterator[tuple[Any, Any]]:
    """Each number and address in a record, in order, after its declared type."""
    kind = kind or type(record)
    for inner, value in zip(fields(kind), record, strict=True):
        if inner in SCALARS:
            yield inner, value
        else:
            yield from scalars(value, inner)


def views_of(launch: Launch) -> Iterator[View]:
    return (value for _, value in scalars(launch.parameters) if isinstance(value, View))
