"""A checkpoint's settings, of which none may go unread."""

import json
from collections.abc import Mapping
from typing import Any

from workbench.errors import ModelError, UnsupportedError
from workbench.formats.attributes import Attributes
from workbench.formats.impostors import explain
from workbench.graph.source import SourceNode


class Config(Attributes):
    """Read like a node's attributes. A null is as good as absent."""

    def __init__(self, title: str, entries: Mapping[str, Any]) -> None:
        given = {name: value for name, value in entries.items() if value is not None}
        super().__init__(SourceNode(title, "", (), (), given), ())

    @classmethod
    def parse(cls, title: str, data: bytes) -> "Config":
        try:
            return cls(title, json.loads(data))
        except (ValueError, AttributeError, RecursionError) as problem:
            raise ModelError(
                f"its {title} is cut short or damaged ({explain(data) or problem}); fetch it again"
            ) from problem

    def section(self, name: str) -> Mapping[str, Any]:
        """An entry that holds more entries. It is empty if absent."""
        entries: Mapping[str, Any] = self._checked(name, {}, lambda value: isinstance(value, dict), "a JSON object")
        return entries

    def _title(self, name: str) -> str:
        return f"{name!r} in its {self.node.name}"

    def close(self) -> None:
        """Refuse the options that nothing has read or ignored."""
        if unread := sorted(name for name in self.unread if not name.startswith("_")):
            listed = ", ".join(map(repr, unread))
            raise UnsupportedError(
                f"the option {listed} in {self.node.name} is not known; remove it if it has no effect"
            )
