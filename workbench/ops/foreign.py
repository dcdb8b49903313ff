"""A source node that did not lower to our operators."""

from dataclasses import dataclass
from typing import Any

from workbench.graph.graph import Op, Value
from workbench.graph.source import SourceNode
from workbench.tensors.types import TensorType


@dataclass(frozen=True)
class Foreign(Op):
    """Holds the node's place, so that the model still loads and displays. `reason` says what we lack.

    It has an input and a result for each of the source node's that is not absent. `types` are the results' types as far
    as they are known. `reason` is "" where the only trouble is an input of unknown type. A backend may claim a
    subclass.
    """

    source: SourceNode
    reason: str
    types: tuple[TensorType, ...]

    foldable = False

    @property
    def name(self) -> str:
        return self.source.op_type

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.source.attributes)

    def infer(self, *inputs: Value) -> tuple[TensorType, ...]:
        return self.types
