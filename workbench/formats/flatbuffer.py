"""FlatBuffers, decoded into dicts by a schema written as Python tables, with every offset and size checked.

A table's schema maps each field's name to its kind, in slot order. Fields after the last one needed may be left off.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import flatbuffers
import numpy as np

from workbench.errors import ModelError, require
from workbench.tensors.types import Array, DType

T = TypeVar("T")


class Cursor:
    """The file, and how much more may be decoded from it.

    Any number of offsets may point at one table, so without that limit a small file could decode to a huge one.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.allowance = 4 * len(data)

    def spend(self, count: int) -> None:
        self.allowance -= count
        if self.allowance < 0:
            raise ValueError("its tables refer to one another too often")

    def number(self, code: str, at: int) -> Any:
        return struct.unpack_from(f"<{code}", self.data, at)[0]

    def follow(self, at: int) -> int:
        """Where the offset stored at `at` leads."""
        return at + int(self.number("I", at))

    def array(self, code: str, at: int) -> Array:
        """A view of the vector to which the offset at `at` leads."""
        start = self.follow(at)
        return np.frombuffer(self.data, f"<{code}", self.number("I", start), start + 4)


class Kind:
    """How one field is stored."""

    slots = 1

    def absent(self) -> Any:
        return None

    def read(self, cursor: Cursor, at: int) -> Any:
        raise NotImplementedError

    def field(self, cursor: Cursor, places: Sequence[int]) -> Any:
        """The field's value, from where each of its slots is stored; 0 is nowhere."""
        return self.read(cursor, places[0]) if places[0] else self.absent()


@dataclass(frozen=True)
class Scalar(Kind):
    """`code` is as in `struct`. The value of an enum is its name, if it has one in `names`."""

    code: str
    default: float = 0
    names: Sequence[str] = ()

    def absent(self) -> Any:
        return self._named(self.default)

    def read(self, cursor: Cursor, at: int) -> Any:
        return self._named(cursor.number(self.code, at))

    def _named(self, value: Any) -> Any:
        return self.names[value] if self.names and 0 <= value < len(self.names) else value


class Text(Kind):
    def absent(self) -> str:
        return ""

    def read(self, cursor: Cursor, at: int) -> str:
        raw = cursor.array("B", at)
        cursor.spend(raw.size)
        return raw.tobytes().decode(errors="replace")


class Blob(Kind):
    """Bytes, as a view of the file."""

    def absent(self) -> Array:
        return np.empty(0, np.uint8)

    def read(self, cursor: Cursor, at: int) -> Array:
        return cursor.array("B", at)


@dataclass(frozen=True)
class Vector(Kind):
    """A list of numbers or of tables."""

    item: "Scalar | Table"

    def absent(self) -> list[Any]:
        return []

    def read(self, cursor: Cursor, at: int) -> list[Any]:
        entries = cursor.array(self.item.code if isinstance(self.item, Scalar) else "I", at)
        cursor.spend(entries.size)
        if isinstance(self.item, Scalar):
            return list(entries.tolist())
        first = cursor.follow(at) + 4
        return [self.item.read(cursor, first + 4 * index) for index in range(entries.size)]


class Table(Kind):
    def __init__(self, /, **fields: Kind) -> None:
        self.fields = fields

    def read(self, cursor: Cursor, at: int) -> dict[str, Any]:
        table = flatbuffers.Table(cursor.data, cursor.follow(at))
        result = {}
        slot = 0
        cursor.spend(len(self.fields))
        for name, kind in self.fields.items():
            offsets = [table.Offset(4 + 2 * (slot + part)) for part in range(kind.slots)]
            result[name] = kind.field(cursor, [offset and table.Pos + offset for offset in offsets])
            slot += kind.slots
        return result


@dataclass(frozen=True)
class Union(Kind):
    """One of several tables, chosen by a tag. Its value is (tag, table), with {} for a table that is not listed."""

    members: Mapping[int, Kind]

    slots = 2

    def field(self, cursor: Cursor, places: Sequence[int]) -> tuple[int, Any]:
        tag = UBYTE.field(cursor, places)
        return tag, self.members[tag].read(cursor, places[1]) if tag in self.members and places[1] else {}


class Unread(Kind):
    """Holds the slot of a field that we have no use for."""

    def read(self, cursor: Cursor, at: int) -> None:
        return None


BOOL = Scalar("?", False)
FLOAT = Scalar("f", 0.0)
BYTE, UBYTE, INT, UINT, LONG, ULONG = map(Scalar, "bBiIqQ")
TEXT = Text()
BLOB = Blob()
UNREAD = Unread()


def decode(data: bytes, root: Table, what: str) -> dict[str, Any]:
    """The root table. `what` names the data in the error for a damaged file."""
    try:
        return root.read(Cursor(data), 0)
    except (struct.error, TypeError, ValueError) as problem:
        raise ModelError(f"{what} is cut short or damaged; download or convert it again") from problem


def pick(items: Sequence[T], index: int, what: str) -> T:
    """The item at an index that the file gave."""
    if not 0 <= index < len(items):
        raise ModelError(f"the file is damaged: it refers to {what} {index}, but has {len(items)}; fetch it again")
    return items[index]


def view(raw: Array, dtype: DType, shape: Sequence[int], name: str) -> Array:
    """The bytes of the tensor of this name as an array, without copying them."""
    try:
        require(min(shape, default=0) >= 0, f"weight {name!r} has shape {list(shape)}")
        return raw.view(dtype).reshape(shape)
    except ValueError as problem:
        raise ModelError(f"weight {name!r} has {raw.size} bytes, which is not {dtype.name}{list(shape)}") from problem
