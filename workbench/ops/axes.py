"""Arithmetic on axes and on sizes that may be open, for the operators' type rules."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from numbers import Integral

import numpy as np

from workbench.errors import ModelError, require
from workbench.graph.graph import Value
from workbench.limits import MAX_PARTS, MAX_RANK, at_most
from workbench.tensors.types import Array, Shape


def axis_of(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    require(
        isinstance(axis, Integral) and -rank <= axis < rank, f"axis {axis} is out of range for a tensor of rank {rank}"
    )
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    result = tuple(axis_of(int(axis), rank) for axis in axes)
    require(len(set(result)) == len(result), f"axes {list(result)} name an axis twice")
    return result


def integers(array: Array) -> list[int]:
    at_most(MAX_PARTS, array.size, "numbers in a list of sizes or axes")
    if array.dtype.kind in "iu":
        numbers: list[int] = array.ravel().tolist()
        return numbers
    require(array.dtype.kind == "b" or np.isfinite(array).all(), "a list of sizes or axes holds an infinity or NaN")
    return [int(item) for item in array.ravel()]


def known(value: Value) -> list[int] | None:
    """The integers in an operand that is a shape or a list of axes, if it is constant."""
    if value.dtype.kind not in "iu":
        raise ModelError(f"a shape, an index or a list of axes must hold integers, not {value.dtype}")
    data = value.data
    return None if data is None else integers(data)


def open_shape(rank: int | None) -> Shape | None:
    require((rank or 0) >= 0, "more axes are dropped than there are")
    return None if rank is None else (None,) * at_most(MAX_RANK, rank, "axes")


def length_of(value: Value) -> int | None:
    """How many numbers an operand holds, if that is known."""
    return None if value.shape is None else product(value.shape)


def one_number(value: Value, what: str) -> None:
    if length_of(value) not in (1, None):  # a loop may ask on each turn, so the message is not made beforehand
        raise ModelError(f"{what} must be one number, not {value.type}")


def product(sizes: Sequence[int | None]) -> int | None:
    return None if None in sizes else math.prod(sizes)  # type: ignore[arg-type]


def agree(sizes: Iterable[int | None], what: str) -> int | None:
    """The one size that all of `sizes` must be."""
    given = sorted({size for size in sizes if size is not None})
    require(len(given) <= 1, f"{what} differ: {' and '.join(map(str, given))}")
    return given[0] if given else None


def broadcast(*shapes: Shape | None) -> Shape | None:
    """NumPy's broadcasting rule."""
    if None in shapes:
        return None
    result: list[int | None] = []
    for sizes in zip_longest(*(reversed(shape or ()) for shape in shapes), fillvalue=1):
        given = set(sizes) - {1, None}
        if len(given) > 1:
            require(False, f"shapes {' and '.join(str(list(shape or ())) for shape in shapes)} do not broadcast")
        result.append(given.pop() if given else None if None in sizes else 1)
    return tuple(reversed(result))


def same_dtype(*values: Value) -> None:
    if any(value.dtype != values[0].dtype for value in values):
        raise ModelError(f"the inputs must have one element type, not {' and '.join(str(v.dtype) for v in values)}")
