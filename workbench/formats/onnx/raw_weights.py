"""Takes the large weights out of an ONNX file before protobuf sees it, so that they can be used where they lie.

Protobuf would copy them into its message, and again when they are read from that.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

# The numbers of the fields that lead to the weights: ModelProto.graph, GraphProto.initializer, TensorProto.raw_data.
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_VARINT, _SIZED = 0, 2  # two of protobuf's wire types
_FIXED_BYTES = {1: 8, 5: 4}  # and the others
_SMALLEST_FILE = 1 << 20
_SMALLEST_TENSOR = 1 << 14


class _Field(NamedTuple):
    """A field that holds a message or a string of bytes. `start` and `end` are its place, with its tag."""

    start: int
    end: int
    contents: memoryview


def without_raw_weights(data: bytes) -> tuple[bytes, dict[int, memoryview]]:
    """The model with no `raw_data` in its large initializers, and those bytes by the initializer's position.

    A damaged file is left as it is, for protobuf to judge.
    """
    if len(data) < _SMALLEST_FILE:
        return data, {}
    raw: dict[int, memoryview] = {}
    model = memoryview(data)
    try:
        (graph,) = islice(_fields(model, _GRAPH), 2)
        changes = []
        for position, tensor in enumerate(_fields(graph.contents, _INITIALIZER)):
            if len(tensor.contents) >= _SMALLEST_TENSOR:
                for part in islice(_fields(tensor.contents, _RAW_DATA), 1):
                    raw[position] = part.contents
                    changes.append((tensor, _sized(_INITIALIZER, _replaced(tensor.contents, [(part, b"")]))))
    except (IndexError, KeyError, ValueError):
        return data, {}
    return _replaced(model, [(graph, _sized(_GRAPH, _replaced(graph.contents, changes)))]), raw


def _replaced(message: memoryview, changes: Sequence[tuple[_Field, bytes]]) -> bytes:
    pieces: list[bytes | memoryview] = []
    done = 0
    for field, new in changes:
        pieces += [message[done : field.start], new]
        done = field.end
    return b"".join([*pieces, message[done:]])


def _fields(message: memoryview, number: int) -> Iterator[_Field]:
    """Those with this number."""
    start = 0
    while start < len(message):
        tag, end = _varint(message, start)
        wire_type = tag & 7
        if wire_type == _VARINT:
            size = 0
            _, end = _varint(message, end)
        else:
            size, end = _varint(message, end) if wire_type == _SIZED else (_FIXED_BYTES[wire_type], end)
        end += size
        if end > len(message):
            raise ValueError("cut short")
        if tag == number << 3 | _SIZED:
            yield _Field(start, end, message[end - size : end])
        start = end


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends. Each byte has seven of its bits, and one for "more follow"."""
    number = 0
    for count in range(10):
        byte = message[at + count]
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ValueError("too long")


def _sized(number: int, contents: bytes) -> bytes:
    head = bytearray([number << 3 | _SIZED])
    size = len(contents)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + contents
