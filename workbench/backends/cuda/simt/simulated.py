"""The meaning of each tile function. An access that would fault on a GPU, or leave its tensor, raises here."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from workbench.tensors.types import Array

Tile: TypeAlias = Any  # or a plain number, which counts as a tile of one element
F = TypeVar("F", bound=Callable[..., Any])


class Pointer(NamedTuple):
    """An address in the simulator: element `at` of the `words` that a tensor spans, the first of them at `start`."""

    words: Array
    at: int
    start: int


shared_memory: list[Pointer] = []  # that of the launch in progress
_ZERO = np.zeros((1, 1), int)


def inline(function: F) -> F:
    """Marks a function that kernels call."""
    return function


def down(count: int) -> Tile:
    """0, 1, ... as a column."""
    return np.arange(count)[:, None]


def across(count: int) -> Tile:
    """0, 1, ... as a row."""
    return np.arange(count)[None]


def full(rows: int, columns: int, value: Tile) -> Tile:
    return np.full((rows, columns), value, np.float32)


def rows_of(tile: Tile, first: int, step: int, count: int) -> Tile:
    """`count` rows, `step` apart. The three numbers must be constants."""
    return tile[first::step][:count]


def corner(tile: Tile) -> Tile:
    """The first 4 x 4 elements."""
    return tile[:4, :4]


def rotated(tile: Tile) -> Tile:
    """Each 4 x 4 block moved to the place of the one before it, in C order. Registers cannot be indexed, only moved."""
    blocks = tile.reshape(-1, 4, tile.shape[1] // 4, 4).swapaxes(1, 2)
    return np.roll(blocks, -16).swapaxes(1, 2).reshape(tile.shape)


def pick(records: tuple[Any, ...], at: int) -> Any:
    """`records[at]`, for a tuple among a kernel's parameters."""
    return records[at]


def split(x: Tile, divisor: Any) -> tuple[Tile, Tile]:
    """`divmod` of what is not negative, by a constant or a `Divisor`."""
    return divmod(x, divisor if isinstance(divisor, int) else divisor.value)  # type: ignore[no-any-return]


def within(x: Tile, size: Tile) -> Tile:
    """Whether x is an index into an axis of this size."""
    return (x >= 0) & (x < size)


def load(address: Any, index: Tile, width: int, wanted: Tile, fill: float) -> Tile:
    """For each index, the `width` (1 or 4) floats from there on, or `fill` if it is not wanted. Four are one access."""
    wanted, places = _places(address, index, width, wanted)
    result = np.full((*wanted.shape, width), fill, np.float32)
    if len(places):
        result[wanted] = address.words[places]
    return result.reshape(len(result), -1)


def load_integer(address: Any, index: int) -> int:
    return int(load(address, index, 1, True, 0).view(np.int32).item())


def store(address: Any, index: Tile, width: int, wanted: Tile, values: Tile) -> None:
    wanted, places = _places(address, index, width, wanted)
    if len(places):
        address.words[places] = values.reshape(*wanted.shape, width)[wanted]


def load_shared(index: Tile, width: int) -> Tile:
    return load(shared_memory[0], index, width, True, 0)


def store_shared(index: Tile, width: int, wanted: Tile, values: Tile) -> None:
    store(shared_memory[0], index, width, wanted, values)


def add_product(sums: Tile, depth: int, left: Tile, left_row: int, right: Tile, right_row: int) -> Tile:
    """`sums + A.T @ B`, for matrices of `depth` rows in shared memory.

    The first row of A is the quads at the indices `left`, and each other is `left_row` further on. Likewise B.
    """
    return sums + load_shared(down(depth) * left_row + left, 4).T @ load_shared(down(depth) * right_row + right, 4)


def where(condition: Tile, a: Tile, b: Tile) -> Tile:
    """NumPy's `where`, for floats only."""
    return np.asarray(np.where(condition, a, b), np.float32)


def reciprocal(x: Tile) -> Tile:
    """To within a unit in the last place, and far quicker than a division."""
    return 1 / x


def erf(x: Tile) -> Tile:
    return np.vectorize(math.erf, [np.float32])(x)


maximum = np.maximum  # a NaN wins
minimum = np.minimum
absolute = np.abs
sqrt = np.sqrt
floor = np.floor
rint = np.rint
tanh = np.tanh
exp = np.exp
expm1 = np.expm1
log = np.log
log1p = np.log1p


def _places(address: Pointer, index: Tile, width: int, wanted: Tile) -> tuple[Array, Array]:
    """`wanted` for each index, and a row of positions in `address.words` for each that is."""
    index = _ZERO + index * wanted  # broadcast to a tile
    wanted = np.full(index.shape, True) & wanted
    first = index[wanted]
    if not len(first):
        return wanted, first
    numbers = first.tolist()
    if min(numbers) + address.at < 0:  # NumPy checks the other end
        raise IndexError("an access before the start of a tensor")
    if width > 1 and any((address.start // 4 + address.at + number) % width for number in numbers):
        raise IndexError("a misaligned access")
    return wanted, first[:, None] + np.arange(address.at, address.at + width)
