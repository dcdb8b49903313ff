"""Takes the large weights out of an ONNX file before protobuf sees it, so that they can be used where they lie.

Protobuf would copy them into its message, and again when they are read from that.
"""

from collections.abc import Iterator
from typing import NamedTuple

# The numbers of the fields that lead to the weights: ModelProto.graph, GraphProto.initializer, TensorProto.raw_data.
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_VARINT, _SIZED = 0, 2  # two of protobuf's wire types
_FIXED_BYTES = {1: 8, 5: 4}  # and the others
_SMALLEST_FILE = 1 << 20
_SMALLEST_TENSOR = 1 << 14


class _Field(NamedTuple):
    number: int
    whole: memoryview
    contents: memoryview | None  # if it is a message or a string of bytes


def without_raw_weights(data: bytes) -> tuple[bytes, dict[int, memoryview]]:
    """The model with no `raw_data` in its large initializers, and those bytes by the initializer's position.

    A damaged file is left as it is, for protobuf to judge.
    """
    if len(data) < _SMALLEST_FILE:
        return data, {}
    raw: dict[int, memoryview] = {}
    try:
        fields = list(_fields(memoryview(data)))
        (graph,) = (field for field in fields if field.number == _GRAPH and field.contents is not None)
        light = _sized(_GRAPH, _light_graph(graph, raw))
    except (IndexError, KeyError, ValueError):
        return data, {}
    return b"".join(light if field is graph else field.whole for field in fields), raw


def _light_graph(graph: _Field, raw: dict[int, memoryview]) -> bytes:
    pieces: list[bytes | memoryview] = []
    position = -1
    for field in _fields(graph.contents or memoryview(b"")):
        pieces.append(field.whole)
        if field.number != _INITIALIZER or field.contents is None:
            continue
        position += 1
        if len(field.contents) >= _SMALLEST_TENSOR:
            kept = []
            for part in _fields(field.contents):
                if part.number == _RAW_DATA and part.contents is not None:
                    raw[position] = part.contents
                else:
                    kept.append(part.whole)
            pieces[-1] = _sized(_INITIALIZER, b"".join(kept))
    return b"".join(pieces)


def _fields(message: memoryview) -> Iterator[_Field]:
    start = 0
    while start < len(message):
        tag, end = _varint(message, start)
        wire_type = tag & 7
        contents = None
        if wire_type == _SIZED:
            size, end = _varint(message, end)
            contents = message[end : end + size]
            end += size
        elif wire_type == _VARINT:
            _, end = _varint(message, end)
        else:
            end += _FIXED_BYTES[wire_type]
        if end > len(message):
            raise ValueError("cut short")
        yield _Field(tag >> 3, message[start:end], contents)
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
