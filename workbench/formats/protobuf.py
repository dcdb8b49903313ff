"""Protobuf message classes made at run time from small field tables, so that no framework need be installed."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from workbench.errors import ModelError

VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"  # for the patterns that tell one format's first bytes from another's

_Field = descriptor_pb2.FieldDescriptorProto


class Schema:
    """Each message is a list of fields such as `"1 name string, 2 dims int64*"`, where a star means repeated.

    A field's type is a protobuf scalar, another message, or one of `enums`. Fields that are not listed are skipped.
    """

    def __init__(self, messages: Mapping[str, str], enums: Mapping[str, Mapping[str, int]] | None = None) -> None:
        # In proto2 every field says whether it is set, and repeated numbers are read whether packed or not.
        file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto2")
        for name, values in (enums or {}).items():
            enum = file.enum_type.add(name=name)
            for label, number in values.items():
                enum.value.add(name=label, number=number)
        for name, fields in messages.items():
            file.message_type.add(name=name).field.extend(_field(*entry.split()) for entry in fields.split(","))
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.Add(file)

    def new(self, name: str) -> Any:
        """An empty message of this kind."""
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))()

    def parse(self, name: str, data: bytes | memoryview, what: str) -> Any:
        """The message in `data`. `what` names it for the user."""
        message = self.new(name)
        try:
            message.ParseFromString(memoryview(data))
        except DecodeError as problem:
            raise ModelError(f"{what} is cut short or damaged; download or export it again") from problem
        return message


def text(field: str | bytes) -> str:
    """A string field's value. Protobuf hands over bytes where a damaged file has no valid UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="replace")


def _field(number: str, name: str, kind: str) -> _Field:
    label = _Field.LABEL_REPEATED if kind.endswith("*") else _Field.LABEL_OPTIONAL
    field = _Field(name=name, number=int(number), label=label)
    kind = kind.removesuffix("*")
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type_name = f".{kind}"
    return field
