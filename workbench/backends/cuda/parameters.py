"""The types of kernels' parameters, and the check that each value fits its type.

A kernel takes one *record*: a NamedTuple whose fields are scalars, other records, or tuples of records. The driver
gets only the bits of the scalars, so a wrong value would corrupt memory in silence. It is refused here instead.
"""

import ctypes
from collections.abc import Iterator
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple, NewType, TypeAlias, get_args, get_type_hints

from workbench.backends.memory import HOST, View
from workbench.errors import InputError

FLOAT_BYTES = 4
INT32_MAX = 2**31 - 1  # kernels count and index in int32

Address: TypeAlias = View  # a plan has a view, and the kernel gets the address of its first element
OptionalAddress: TypeAlias = View | None  # the kernel gets zero for None
Unsigned = NewType("Unsigned", int)

# Each type of scalar, and how the driver is given it.
SCALARS: dict[Any, Any] = {
    Address: ctypes.c_int64,
    OptionalAddress: ctypes.c_int64,
    int: ctypes.c_int32,
    Unsigned: ctypes.c_uint32,
    bool: ctypes.c_int32,
    float: ctypes.c_float,
}
_RANGES: dict[Any, range] = {int: range(-(2**31), 2**31), Unsigned: range(2**32)}


class Divisor(NamedTuple):
    """A number to divide by, which a GPU does slowly. So `n // value` is computed as `(n * magic >> 32) + n >> shift`.

    That is exact for every n below 2 ** 31.
    """

    value: int
    magic: Unsigned
    shift: int


def divisor(value: int) -> Divisor:
    """By Granlund and Montgomery's method."""
    shift = (value - 1).bit_length()
    magic = (2**shift - value) * 2**32 // value + 1
    return Divisor(value, Unsigned(magic), shift)


@cache
def fields(kind: Any) -> dict[str, Any]:
    """The type of each part of a record or a tuple, by how that part is written: ".source" or "[0]"."""
    if items := get_args(kind):
        return {f"[{index}]": item for index, item in enumerate(items)}
    return {f".{name}": field for name, field in get_type_hints(kind).items()}


def scalars(value: Any, kind: Any) -> Iterator[tuple[Any, Any]]:
    """The declared type and the value of each scalar in a record, in the order in which the kernel takes them."""
    if kind in SCALARS:
        yield kind, value
        return
    for field, item in zip(fields(kind).values(), value, strict=True):
        yield from scalars(item, field)


def check(value: Any, kind: Any, name: str) -> None:
    """Raise an error that has the parameter's `name`, unless the value is of the declared type and in its range."""
    if kind in (Address, OptionalAddress):
        if value is not None or kind is Address:
            _check_address(value, name)
    elif kind in SCALARS:
        _check_number(value, kind, name)
    else:
        _check_record(value, kind, name)


def _check_address(view: Any, name: str) -> None:
    if not isinstance(view, View):
        raise TypeError(f"{name} must be a View, not {view!r}")
    if view.dtype.itemsize != FLOAT_BYTES:
        raise TypeError(f"{name} must have elements of 32 bits, not {view.dtype}")
    if view.buffer.device == HOST and view.buffer.role != "constant":
        raise TypeError(f"{name} must be on the device, but {view} is on the host")
    if view.buffer.nbytes > INT32_MAX * FLOAT_BYTES:  # unlike the other faults, the user's input can cause this one
        raise InputError(f"{view} lies in more memory than the cuda kernels can index; use a smaller batch")


def _check_number(value: Any, kind: Any, name: str) -> None:
    if kind is bool or isinstance(value, bool):
        fits = kind is type(value)
    elif kind is float:
        fits = isinstance(value, Real)
    else:
        fits = isinstance(value, Integral)
    if not fits:
        raise TypeError(f"{name} must be {kind.__name__}, not {value!r}")
    if kind in _RANGES and int(value) not in _RANGES[kind]:
        raise OverflowError(f"{name} is {value:,}, which does not fit in 32 bits")


def _check_record(value: Any, kind: Any, name: str) -> None:
    parts = fields(kind)
    expected = tuple if get_args(kind) else kind
    if type(value) is not expected:
        raise TypeError(f"{name} must be {expected.__name__}, not {type(value).__name__}")
    if len(value) != len(parts):
        raise TypeError(f"{name} must have {len(parts)} items, not {len(value)}")
    for (suffix, field), item in zip(parts.items(), value, strict=True):
        check(item, field, name + suffix)
