"""A source node's attributes, of which none may go unread."""

from collections.abc import Mapping
from typing import Any, TypeVar

from workbench.errors import ModelError, UnsupportedError
from workbench.graph.source import SourceNode
from workbench.tensors.types import TensorType

T = TypeVar("T")
_REQUIRED: Any = object()


class Attributes:
    """What a lowering knows of its node. One that it neither reads nor ignores makes the node unsupported.

    `declared` has the type that the file records for each output, or None.
    """

    def __init__(self, node: SourceNode, declared: tuple[TensorType | None, ...]) -> None:
        self.node, self.version, self.declared = node, node.version, declared
        self.unread = set(node.attributes)

    def __contains__(self, name: str) -> bool:
        return name in self.node.attributes

    def __getitem__(self, name: str) -> Any:
        return self.get(name, _REQUIRED)

    def get(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        value = self.node.attributes.get(name, default)
        if value is _REQUIRED:
            raise ModelError(f"attribute {name!r} is missing")
        return value

    def ints(self, name: str, default: Any = _REQUIRED) -> tuple[int, ...]:
        return tuple(int(item) for item in self.get(name, default))

    def choose(self, name: str, meanings: Mapping[Any, T], default: Any = _REQUIRED) -> T:
        """What the attribute's value means to us. Any other value is unsupported."""
        value = self.get(name, default)
        if value not in meanings:
            raise UnsupportedError(f"{name}={value!r} is not supported")
        return meanings[value]

    def expect(self, name: str, *allowed: Any) -> None:
        """Support the attribute only when it is absent or has one of these values."""
        value = self.get(name, allowed[0])
        if value not in allowed:
            raise UnsupportedError(f"{name}={value!r} is not supported")

    def ignore(self, *names: str) -> None:
        """For attributes that cannot change the result of inference."""
        self.unread.difference_update(names)
