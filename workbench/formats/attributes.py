"""A source node's attributes, of which none may go unread."""

from collections.abc import Callable, Hashable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from workbench.errors import ModelError, UnsupportedError
from workbench.graph.source import SourceNode
from workbench.tensors.types import TensorType

T = TypeVar("T")
_REQUIRED: Any = object()


class Attributes:
    """What a lowering knows of its node. One that it neither reads nor ignores makes the node unsupported.

    `declared` has the type that the file records for each output, or None. `ints`, `numbers`, `integer`, `number` and
    `text` raise `ModelError` for a value of another kind.
    """

    def __init__(self, node: SourceNode, declared: tuple[TensorType | None, ...]) -> None:
        self.node = node
        self.version = node.version
        self.declared = declared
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
        return tuple(int(item) for item in self._list(name, default, _is_whole, "integers"))

    def numbers(self, name: str, default: Any = _REQUIRED) -> tuple[float, ...]:
        return tuple(self._list(name, default, _is_number, "numbers"))

    def integer(self, name: str, default: Any = _REQUIRED) -> int:
        return int(self._checked(name, default, _is_whole, "an integer"))

    def number(self, name: str, default: Any = _REQUIRED) -> float:
        """An integer stays one."""
        value: float = self._checked(name, default, _is_number, "a number")
        return value

    def text(self, name: str, default: Any = _REQUIRED) -> str:
        return str(self._checked(name, default, lambda value: isinstance(value, str), "text"))

    def choose(self, name: str, meanings: Mapping[Any, T], default: Any = _REQUIRED) -> T:
        """What the attribute's value means to us. Any other value is unsupported."""
        value = self.get(name, default)
        if not isinstance(value, Hashable) or value not in meanings:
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

    def _title(self, name: str) -> str:
        return f"attribute {name!r}"

    def _checked(self, name: str, default: Any, fits: Callable[[Any], bool], kind: str) -> Any:
        value = self.get(name, default)
        if not fits(value):
            raise ModelError(f"{self._title(name)} must be {kind}, not {value!r:.60}")
        return value

    def _list(self, name: str, default: Any, fits: Callable[[Any], bool], kind: str) -> Any:
        return self._checked(name, default, lambda value: is_list(value) and all(map(fits, value)), f"a list of {kind}")


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_)


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) or (_is_number(value) and float(value).is_integer())
